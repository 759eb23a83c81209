//! What a backend offers: its lists, and its instructions.

use crate::store::document::Document;
use crate::wire::{Raw, era};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Tools,
    Prompts,
    Resources,
    Templates,
    Skills,
}

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::Tools, Self::Prompts, Self::Resources, Self::Templates, Self::Skills];

    pub fn listed_by(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.method() == method)
    }

    pub fn method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list", "skills/list"]
            [self as usize]
    }

    /// The member of the result that holds the list.
    pub fn field(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates", "skills"][self as usize]
    }

    /// The member of an item by which it is called.
    pub fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate", "uri"][self as usize]
    }

    /// Where among its capabilities a server declares this list.
    pub fn capability(self) -> &'static [&'static str] {
        match self {
            Self::Tools => &["tools"],
            Self::Prompts => &["prompts"],
            Self::Resources | Self::Templates => &["resources"],
            Self::Skills => &["extensions", era::SKILLS],
        }
    }

    /// The flag in a `subscriptions/listen` filter that asks for `change_notification`.
    pub fn listen_flag(self) -> &'static str {
        match self {
            Self::Tools => "toolsListChanged",
            Self::Prompts => "promptsListChanged",
            _ => "resourcesListChanged",
        }
    }

    pub fn change_notification(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            _ => "notifications/resources/list_changed",
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub capabilities: Raw,
    pub instructions: Option<String>,
    /// In the order of [`Kind::ALL`].
    pub(super) lists: [Vec<Raw>; 5],
    /// One for each tool, to tell when its definition changes.
    pub fingerprints: Vec<String>,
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
