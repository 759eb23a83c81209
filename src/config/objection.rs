//! Why a request is turned down, for doors that tell kinds of error apart.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Objection {
    NotFound,
    Invalid,
    Forbidden,
    Busy,
}

#[derive(Debug)]
struct Stated(Objection, String);

impl Objection {
    pub fn because(self, text: impl Into<String>) -> anyhow::Error {
        Stated(self, text.into()).into()
    }

    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<Stated>().map(|stated| stated.0)
    }
}

impl fmt::Display for Stated {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.1)
    }
}

impl std::error::Error for Stated {}
