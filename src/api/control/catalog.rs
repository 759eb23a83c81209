//! What `khabot tools` reports: the tools, what is wrong, and what listing them costs a model.

use super::{Cost, ExposureCost, Tools};
use crate::config::{BYTES_PER_TOKEN, Exposure, Profile};
use crate::hub::{Entry, Session, ToolSummary, View};
use crate::supervisor::Kind;
use crate::wire::Raw;
use crate::wire::era::Era;

/// `editor` is the session of a client with the profile whose exposure is reported.
pub fn report(view: &View, server: Option<&str>, editor: &Session, problems: Vec<String>) -> Tools {
    let is_wanted =
        |source: usize| server.is_none_or(|name| view.sources[source].server.name == name);
    let entries: Vec<_> =
        view.listed(Kind::Tools).filter(|entry| is_wanted(entry.source)).collect();
    let of_server = |entries: &[&Entry]| {
        cost(
            &view.sources[entries[0].source].server.name,
            entries.iter().map(|entry| entry.offered(Kind::Tools, Era::Legacy)),
        )
    };
    let seen = editor.reach();
    let profile = seen.caller.profile.as_deref().unwrap_or(Profile::DEFAULT);
    let everything = cost(
        profile,
        seen.view.listed(Kind::Tools).map(|entry| entry.offered(Kind::Tools, Era::Legacy)),
    );
    let listed = cost(
        profile,
        seen.view.exposed(Era::Legacy, seen.view.policy.exposure != Exposure::Direct).into_iter(),
    );
    Tools {
        tools: entries.iter().map(|entry| ToolSummary::of(view, entry)).collect(),
        servers: entries.chunk_by(|a, b| a.source == b.source).map(of_server).collect(),
        exposure: ExposureCost {
            profile: profile.into(),
            exposure: seen.view.policy.exposure,
            tools: listed.tools,
            tokens: listed.tokens,
            saved_tokens: everything.tokens as i64 - listed.tokens as i64,
        },
        problems,
    }
}

fn cost(name: &str, definitions: impl Iterator<Item = Raw>) -> Cost {
    let (tools, bytes) = definitions
        .fold((0, 0), |(tools, bytes), definition| (tools + 1, bytes + definition.size()));
    Cost { name: name.into(), tools, tokens: bytes.div_ceil(BYTES_PER_TOKEN) }
}
