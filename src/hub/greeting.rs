//! How the hub introduces itself, in either era.

use super::inquiry::Client;
use super::{Session, uris};
use crate::wire::era::{self, Era};
use crate::wire::{Object, Outcome, Raw, RpcError};
use serde_json::json;
use std::fmt::Write;

/// The same whatever servers there are, since they can change while a client is attached.
fn capabilities(era: Era, hub_id: &str) -> serde_json::Value {
    let mut extensions = json!({era::SKILLS: {}, "io.modelcontextprotocol/ui": {}});
    if era == Era::Modern {
        extensions[era::TASKS] = json!({});
    }
    let mut capabilities = json!({
        "experimental": {"khabot": {"id": hub_id}},
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
        "extensions": extensions,
    });
    if era == Era::Legacy {
        capabilities["tasks"] =
            json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
    }
    capabilities
}

/// Instructions go into every prompt. Servers' own are quoted while they fit in this many bytes,
/// or in a sixth of that where their tools are not listed either.
const INSTRUCTIONS_BUDGET: usize = 6000;

impl Session {
    pub(super) fn initialize(&self, params: &Object) -> Outcome {
        let wanted = params.string("protocolVersion");
        let wanted = wanted
            .ok_or_else(|| RpcError::invalid_params("`initialize` needs a `protocolVersion`"))?;
        let version =
            era::LEGACY.into_iter().find(|known| *known == wanted).unwrap_or(era::LEGACY[0]);
        let client = Client::new(version, params.get("clientInfo"), params.get("capabilities"));
        {
            let mut state = self.state.lock();
            state.needs_roots = client.declares(&["roots"]) && state.caller.is_owner();
            state.legacy = Some(client.into());
        }
        let result = Object::default()
            .with("protocolVersion", Raw::of(version))
            .with("serverInfo", era::IDENTITY);
        Ok(self.introduce(Era::Legacy, result).into())
    }

    pub(super) fn discover(&self) -> Raw {
        let result =
            Object::default().with("supportedVersions", Raw::of(&era::supported_versions()));
        Era::Modern.authored("server/discover", self.introduce(Era::Modern, result))
    }

    fn introduce(&self, era: Era, result: Object) -> Object {
        result
            .with("capabilities", capabilities(era, self.hub.supervisor.hub_id()))
            .with("instructions", Raw::of(&self.instructions()))
    }

    /// What matters most comes first, because some editors cut instructions short.
    fn instructions(&self) -> String {
        let reach = self.reach();
        let mut text = format!(
            "khabot serves several MCP servers as one; a tool is named SERVER__TOOL. A server's own \
             instructions, if it has any, are the resource {}.",
            uris::instructions("SERVER")
        );
        if reach.caller.workspace.is_none() && !self.state.lock().needs_roots {
            let scratch = self.hub.home.scratch();
            _ = write!(
                text,
                "\nThis client is in no project, so servers run in the scratch folder {}.",
                scratch.display()
            );
        }
        // The file is not trusted, so none of its words go into a prompt.
        if reach
            .workspace
            .as_ref()
            .is_some_and(|workspace| !workspace.is_trusted() && !workspace.problems().is_empty())
        {
            text += "\nThis project has files in .khabot/ that are not in use. The user can review them with `khabot trust`.";
        }
        let budget =
            if reach.view.is_searched() { INSTRUCTIONS_BUDGET / 6 } else { INSTRUCTIONS_BUDGET };
        for (server, instructions) in reach.view.instructed() {
            let body = match text.len() + instructions.len() <= budget {
                true => instructions.trim().into(),
                false if text.len() > budget => break,
                false => format!("See {}.", uris::instructions(server)),
            };
            _ = write!(text, "\n\n# {server}\n{body}");
        }
        text
    }
}
