//! What a backend offers: its four lists, and its instructions.

use crate::store::document::Document;
use crate::wire::Raw;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub fn listed_by(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.method() == method)
    }

    pub fn method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list"][self as usize]
    }

    /// The member of the result that holds the list.
    pub fn field(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    /// The member of an item by which it is called.
    pub fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }

    pub fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    /// The flag in a `subscriptions/listen` filter that asks for `change_notification`.
    pub fn listen_flag(self) -> &'static str {
        match self {
            Self::Tools => "toolsListChanged",
            Self::Prompts => "promptsListChanged",
            Self::Resources | Self::Templates => "resourcesListChanged",
        }
    }

    pub fn change_notification(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources | Self::Templates => "notifications/resources/list_changed",
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub capabilities: Raw,
    pub instructions: Option<String>,
    /// In the order of [`Kind::ALL`].
    pub(super) lists: [Vec<Raw>; 4],
}

impl Catalog {
    pub fn list(&self, kind: Kind) -> &[Raw] {
        &self.lists[kind as usize]
    }

    pub fn declares(&self, capability: &str) -> bool {
        self.capabilities.member(capability).is_some_and(|value| value.is_object())
    }
}

impl Document for Catalog {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = false;
}
