//! `tool_search`, and the nearest tools to a wrong name.

use super::directory::tools_by_server;
use super::{mistake, text_result};
use crate::config::{did_you_mean, nearest};
use crate::hub::Session;
use crate::hub::entry::Entry;
use crate::hub::road::Stop;
use crate::hub::view::View;
use crate::supervisor::Kind;
use crate::wire::{Object, Raw};
use serde::{Deserialize, Serialize};

const USUAL_LIMIT: usize = 5;
const MAX_LIMIT: usize = 50;
const MAX_COPIES: usize = 20;
const MAX_LISTED: usize = 18_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolSummary {
    pub name: String,
    pub server: String,
    /// The backend's own name for it.
    pub tool: Raw,
    pub description: String,
    pub input_schema: Option<Raw>,
    pub read_only: bool,
    /// The names of the same tool on other servers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Matches {
    pub tools: Vec<ToolSummary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl ToolSummary {
    pub fn of(view: &View, entry: &Entry) -> Self {
        Self {
            name: entry.name.clone(),
            server: view.sources[entry.source].server.name.clone(),
            tool: entry.own_name.clone(),
            description: entry.definition.string("description").unwrap_or_default().into(),
            input_schema: entry.definition.get("inputSchema").cloned(),
            read_only: entry.is_read_only(),
            also: Vec::new(),
        }
    }
}

impl Session {
    pub(super) async fn search_tool(&self, arguments: &Object) -> Result<Raw, Stop> {
        let limit = arguments.get("limit").and_then(Raw::decode::<f64>).map(|limit| limit as usize);
        let (query, server) =
            (arguments.string("query").unwrap_or_default(), arguments.string("server"));
        let matches = Raw::of(&self.find_tools(&query, server.as_deref(), limit).await?);
        Ok(text_result(matches.text())
            .object()
            .unwrap_or_default()
            .with("structuredContent", matches)
            .into())
    }

    /// With no query it lists a server's tools, or the servers.
    pub async fn find_tools(
        &self,
        query: &str,
        server: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Matches, Stop> {
        let mut reach = self.reach();
        reach.check()?;
        if reach.view.unknown() > 0 {
            reach = self.survey().await?;
        }
        let (view, limit) = (&reach.view, limit.unwrap_or(USUAL_LIMIT).clamp(1, MAX_LIMIT));
        let server = server
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(|name| server_called(view, name))
            .transpose()?;
        if query.trim().is_empty() {
            return Ok(browse(view, server, limit));
        }
        let searched = self.hub.searched(view).await;
        let ranking = searched.catalog.find(query, server, limit).await;
        let entry = |tool: &usize| view.at(Kind::Tools, searched.positions[*tool]);
        let tools = ranking.hits.iter().map(|hit| ToolSummary {
            also: hit.copies.iter().take(MAX_COPIES).map(|copy| entry(copy).name.clone()).collect(),
            ..ToolSummary::of(view, entry(&hit.tool))
        });
        let absent = reach
            .links
            .iter()
            .filter(|link| link.catalog().is_none())
            .take(if view.unknown() > 0 { MAX_COPIES } else { 0 });
        let absent = Vec::from_iter(absent.map(|link| link.server.name.as_str())).join(", ");
        let notes = [
            ranking.is_guess.then(|| {
                "No tool has these words, so these are the nearest names. Try other words."
                    .to_owned()
            }),
            (!absent.is_empty()).then(|| {
                format!("These servers have not started, and were not searched: {absent}.")
            }),
        ];
        let note = notes.into_iter().flatten().reduce(|first, second| format!("{first} {second}"));
        Ok(Matches { tools: tools.collect(), note })
    }

    /// For a model that named a tool that is not there.
    pub(in crate::hub) async fn nearest_tools(&self, name: &str) -> Stop {
        let view = self.reach().view.clone();
        let meta = did_you_mean(name, view.meta.iter().map(|(_, entry)| entry.name.as_str()));
        let misspelt = nearest(name, view.listed(Kind::Tools).map(|entry| entry.name.as_str()));
        let found = self
            .find_tools(&format!("{} {name}", misspelt.unwrap_or_default()), None, Some(3))
            .await;
        let line = |tool: ToolSummary| {
            format!(
                "\n- {}: {:.150}",
                tool.name,
                tool.description.lines().next().unwrap_or_default()
            )
        };
        let lines: String = found.into_iter().flat_map(|matches| matches.tools).map(line).collect();
        mistake(format!("there is no tool called `{name:.200}`. `tool_search` gives the schemas of the nearest:{lines}{meta}")).into()
    }
}

/// By its name or its prefix. Only servers that the caller has tools of are known.
fn server_called<'a>(view: &'a View, name: &str) -> Result<&'a str, Stop> {
    let servers = || view.listed(Kind::Tools).map(|entry| &view.sources[entry.source].server);
    let found = servers().find(|server| server.name == name);
    let found = found.or_else(|| {
        servers().find(|server| {
            [&server.name, &server.prefix].iter().any(|own| own.eq_ignore_ascii_case(name))
        })
    });
    found.map(|server| server.name.as_str()).ok_or_else(|| {
        let hint = did_you_mean(name, tools_by_server(view).into_keys());
        mistake(format!(
            "there is no server called `{name:.200}`; a search with no arguments lists them{hint}"
        ))
        .into()
    })
}

fn browse(view: &View, server: Option<&str>, limit: usize) -> Matches {
    let Some(server) = server else {
        let counted = tools_by_server(view)
            .into_iter()
            .map(|(name, tools)| format!("{name} ({})", tools.len()));
        let note = format!(
            "Give a `query`, or one of these as `server`: {:.MAX_LISTED$}",
            Vec::from_iter(counted).join(", ")
        );
        return Matches { tools: Vec::new(), note: Some(note) };
    };
    let mut entries =
        view.listed(Kind::Tools).filter(|entry| view.sources[entry.source].server.name == server);
    let tools = entries.by_ref().take(limit).map(|entry| ToolSummary::of(view, entry)).collect();
    let rest = Vec::from_iter(entries.map(|entry| entry.name.as_str())).join(", ");
    Matches {
        tools,
        note: (!rest.is_empty()).then(|| format!("Its other tools: {rest:.MAX_LISTED$}")),
    }
}
