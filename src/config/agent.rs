//! What an agent's front matter says.

use super::reader::{Document, Fields, Node, Result};
use super::settings::without_misspelt_guards;
use super::{Hook, Permissions, Profile};
use serde_json::{Map, Value};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct AgentSettings {
    pub name: Option<String>,
    pub description: String,
    pub model: Option<String>,
    pub terms: Terms,
    pub max_iterations: usize,
    pub max_duration: Duration,
    pub max_tokens: Option<usize>,
    pub output_schema: Option<Value>,
}

/// What the hub holds an agent's calls to.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    pub name: String,
    /// It has the tool that asks a question.
    pub may_ask: bool,
    pub profile: Arc<Profile>,
    pub permissions: Permissions,
    pub hooks: Vec<Hook>,
}

impl AgentSettings {
    /// Gives the warnings too. Their places are of no use, as they are not the YAML's.
    pub fn parse(
        front_matter: Map<String, Value>,
    ) -> std::result::Result<(Self, Vec<String>), String> {
        let text = Value::Object(front_matter).to_string();
        let read = || {
            let document = Document::parse(&text)?;
            let settings = document.root().expect("an object is there").fields(Self::read)?;
            let guards = ["tools", "skills", "permissions", "hooks", "PreToolUse"];
            Result::Ok((settings, without_misspelt_guards(document.warnings(), &guards)?))
        };
        let (settings, warnings) = read().map_err(|problem| problem.message)?;
        Ok((settings, warnings.into_iter().map(|warning| warning.message).collect()))
    }

    fn read(fields: &mut Fields) -> Result<Self> {
        let text = |node: Node| Ok(node.text()?.trim().to_owned());
        let names = |node: Node| match node.is_list() {
            true => node.list(text),
            false => Ok(node
                .text()?
                .split([',', ' '])
                .filter(|name| !name.is_empty())
                .map(String::from)
                .collect()),
        };
        let schema = |node: Node| {
            let schema = Value::Object(node.object()?);
            let invalid =
                |why| node.problem(format!("`output_schema` is not a JSON Schema: {why}"));
            khabot_kit::Validator::new(&schema).map(|_| schema).map_err(invalid)
        };
        let profile = Profile::of_agent(
            fields.get("tools", names)?,
            fields.any(&["disallowedTools", "hide"], names)?.unwrap_or_default(),
            fields.get("preload", names)?.unwrap_or_default(),
            fields.get("skills", names)?,
        );
        Ok(Self {
            name: fields.get("name", text)?,
            description: fields.get("description", text)?.unwrap_or_default(),
            model: fields.get("model", text)?.filter(|model| model != "inherit"),
            terms: Terms {
                name: String::new(),
                may_ask: false,
                profile: profile.into(),
                permissions: fields.get("permissions", Permissions::read)?.unwrap_or_default(),
                hooks: fields.get("hooks", Hook::read_all)?.unwrap_or_default(),
            },
            max_iterations: fields.get("max_iterations", Node::count)?.unwrap_or(200),
            max_duration: fields
                .get("max_duration_seconds", Node::seconds)?
                .unwrap_or(Duration::from_secs(3600)),
            max_tokens: fields.get("max_tokens", Node::count)?,
            output_schema: fields.get("output_schema", schema)?,
        })
    }
}
