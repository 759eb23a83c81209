//! Finds the server that a name or a URI belongs to.

use super::audit::Verdict;
use super::entry::Entry;
use super::meta::MetaTool;
use super::reach::Reach;
use super::relay::Setback;
use super::road::Stop;
use super::view::View;
use super::{Session, names, uris};
use crate::config::{Rule, ServerSettings, did_you_mean};
use crate::supervisor::{Failure, Kind, Link};
use crate::wire::{RpcError, code};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::sync::Arc;

/// Where a resource is read.
pub enum Location {
    Backend { source: usize, own_uri: String },
    Instructions(String),
}

/// A tool or a prompt, in the reach that has it.
pub struct Found {
    pub(super) reach: Arc<Reach>,
    kind: Kind,
    index: usize,
    /// If so, `index` is among the meta-tools, and there is no server.
    is_meta: bool,
}

impl Found {
    pub fn entry(&self) -> &Entry {
        if self.is_meta {
            &self.reach.view.meta[self.index].1
        } else {
            self.reach.view.at(self.kind, self.index)
        }
    }

    pub(super) fn meta(&self) -> Option<MetaTool> {
        self.is_meta.then(|| self.reach.view.meta[self.index].0)
    }

    pub(super) fn link(&self) -> &Arc<Link> {
        &self.reach.links[self.entry().source]
    }

    pub(super) fn settings(&self) -> &ServerSettings {
        &self.reach.view.sources[self.entry().source].server
    }
}

impl Session {
    pub(super) fn known(&self, kind: Kind, name: &str) -> Option<Found> {
        let reach = self.reach();
        let own = reach.view.position(kind, name);
        let meta = || {
            reach.view.meta.iter().position(|(_, entry)| kind == Kind::Tools && entry.name == name)
        };
        Some(Found { index: own.or_else(meta)?, is_meta: own.is_none(), reach, kind })
    }

    /// If it is not known, only the servers that could have it are woken.
    pub async fn find(&self, kind: Kind, name: &str) -> Result<Found, Stop> {
        match self.known(kind, name) {
            Some(found) => Ok(found),
            None => Box::pin(self.search(kind, name)).await,
        }
    }

    async fn search(&self, kind: Kind, name: &str) -> Result<Found, Stop> {
        let reach = self.reach();
        reach.check()?;
        let is_denied = kind == Kind::Tools
            && reach.view.policy.rules_for(&[name]).deny.iter().any(Rule::covers_every_call);
        let wake = async |link: &Arc<Link>| {
            let prefix = &link.server.settings().prefix;
            if prefix.is_empty() {
                link.discover();
                link.discovered().await;
            } else if names::suggests(name, prefix) {
                link.lease(false).await?;
            } else {
                return Ok(());
            }
            link.settled().await;
            Ok::<_, Failure>(())
        };
        let mut waking = FuturesUnordered::new();
        for link in reach
            .links
            .iter()
            .filter(|link| !is_denied && reach.view.policy.may_name(&link.server.settings()))
        {
            waking.push(wake(link));
        }
        let mut down = None;
        while let Some(outcome) = waking.next().await {
            down = down.or(outcome.err());
            if let Some(found) = self.known(kind, name) {
                return Ok(found);
            }
        }
        Err(match down {
            Some(failure) => Setback::new(Verdict::Failed, failure).into(),
            None => self.unknown(kind, name).into(),
        })
    }

    /// An MCP App calls its server's tools by their own names, not knowing of the hub.
    pub(super) fn called_by_app(&self, view: &View, own_name: &str) -> Option<String> {
        let has_app = |source| {
            view.all(Kind::Tools)
                .any(|tool| tool.source == source && !tool.mentions(Kind::Tools).is_empty())
        };
        let state = self.state.lock();
        let last_use = |source: usize| Some(state.used.get(&view.sources[source].server.name)?.at);
        let namesakes = view.all(Kind::Tools).filter(|tool| tool.own_name.is_text(own_name));
        let in_use =
            namesakes.filter(|tool| last_use(tool.source).is_some() && has_app(tool.source));
        in_use.max_by_key(|tool| last_use(tool.source)).map(|tool| tool.name.clone())
    }

    fn unknown(&self, kind: Kind, name: &str) -> RpcError {
        let (reach, what) = (self.reach(), if kind == Kind::Tools { "tool" } else { "prompt" });
        let mut hint = did_you_mean(name, reach.view.listed(kind).map(|entry| entry.name.as_str()));
        let has_problems = !self.hub.settings_problems().is_empty()
            || reach.workspace.iter().any(|workspace| !workspace.problems().is_empty());
        if hint.is_empty() && has_problems {
            hint = "\nhint: some settings are not in force; `khabot tools` says why".into();
        }
        RpcError::invalid_params(format!("there is no {what} called `{name:.200}`{hint}"))
    }

    pub(super) fn is_still_reachable(&self, uri: &str) -> bool {
        let view = &self.reach().view;
        listed_location(view, uri).or_else(|| self.likely_location(view, uri)).is_some()
    }

    pub(super) async fn locate(&self, uri: &str) -> Result<(Arc<Reach>, Location), RpcError> {
        let reach = self.reach();
        if let Some(location) = listed_location(&reach.view, uri) {
            return Ok((reach, location));
        }
        let reach = self.survey().await?;
        match listed_location(&reach.view, uri).or_else(|| self.likely_location(&reach.view, uri)) {
            Some(location) => Ok((reach, location)),
            None => Err(RpcError::new(
                code::RESOURCE_NOT_FOUND,
                format!("no server has the resource {uri}"),
            )
            .with("data", serde_json::json!({"uri": uri}))),
        }
    }

    /// A tool can link to a resource that no list has, or that several servers have under one URI.
    /// The best claim wins, and between equals the server that this client called last.
    fn likely_location(&self, view: &View, uri: &str) -> Option<Location> {
        let mut claims = vec![None; view.sources.len()];
        for kind in [Kind::Resources, Kind::Templates] {
            for entry in view.all(kind) {
                let own = entry.own_name.string()?;
                let fit = if own == uri { Some(usize::MAX) } else { uris::fit(&own, uri) };
                claims[entry.source] = claims[entry.source].max(fit);
            }
        }
        let state = self.state.lock();
        let has_resources = |source: &usize| {
            view.sources[*source]
                .catalog
                .as_ref()
                .is_some_and(|catalog| catalog.declares("resources"))
                && view.allows_resource(*source, uri)
        };
        let rank = |source: &usize| {
            (
                claims[*source],
                state.used.get(&view.sources[*source].server.name).map(|used| used.at),
            )
        };
        let candidates: Vec<_> = (0..view.sources.len()).rev().filter(has_resources).collect();
        let source = candidates.iter().copied().max_by_key(rank)?;
        let has_grounds = candidates.len() == 1 || rank(&source) != (None, None);
        has_grounds.then(|| Location::Backend { source, own_uri: uri.into() })
    }
}

fn listed_location(view: &View, uri: &str) -> Option<Location> {
    if let Some(entry) = view.find(Kind::Resources, uri).or_else(|| view.find(Kind::Templates, uri))
    {
        return Some(Location::Backend {
            source: entry.source,
            own_uri: entry.own_name.string()?.into(),
        });
    }
    view.sources.iter().enumerate().find_map(|(source, found)| {
        let server = &found.server.name;
        match uris::unqualify(server, uri)? {
            _ if uri == uris::instructions(server) => view
                .instructed()
                .find(|(name, _)| name == server)
                .map(|(_, text)| Location::Instructions(text.into())),
            own_uri => {
                let is_mentioned = view
                    .all(Kind::Resources)
                    .any(|entry| entry.source == source && entry.own_name.is_text(&own_uri));
                (is_mentioned || view.allows_resource(source, &own_uri))
                    .then_some(Location::Backend { source, own_uri })
            }
        }
    })
}
