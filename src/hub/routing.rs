//! Finds the server that a name or a URI belongs to.

use super::reach::Reach;
use super::view::View;
use super::{Session, names, uris};
use crate::config::did_you_mean;
use crate::supervisor::{Failure, Kind, Link};
use crate::wire::{RpcError, code};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use std::sync::Arc;

pub enum Miss {
    Unknown(RpcError),
    /// It probably belongs to a server that is down.
    Down(Failure),
}

impl From<RpcError> for Miss {
    fn from(error: RpcError) -> Self {
        Self::Unknown(error)
    }
}

/// Where a resource is read.
pub enum Location {
    Backend { source: usize, own_uri: String },
    Instructions(String),
}

impl Session {
    /// A reach whose view has the tool or prompt `name`. If the present one lacks it, only the
    /// servers that could have it are woken.
    pub async fn reach_with(&self, kind: Kind, name: &str) -> Result<Arc<Reach>, Miss> {
        let reach = self.reach();
        match reach.view.find(kind, name) {
            Some(_) => Ok(reach),
            None => Box::pin(self.search(reach, kind, name)).await,
        }
    }

    async fn search(&self, reach: Arc<Reach>, kind: Kind, name: &str) -> Result<Arc<Reach>, Miss> {
        if let Some(fault) = self.hub.settings_fault() {
            return Err(RpcError::internal(fault).into());
        }
        let is_denied = kind == Kind::Tools
            && reach
                .view
                .settings
                .deny
                .iter()
                .any(|rule| rule.covers_every_call() && rule.names(name));
        let wake = async |link: &Arc<Link>| {
            let prefix = &link.server.settings().prefix;
            if prefix.is_empty() {
                link.discover();
                link.discovered().await;
            } else if names::suggests(name, prefix) {
                link.lease().await?;
            } else {
                return Ok(());
            }
            link.settled().await;
            Ok(())
        };
        let mut waking = FuturesUnordered::new();
        for link in reach.links.iter().filter(|_| !is_denied) {
            waking.push(wake(link));
        }
        let mut down = None;
        while let Some(outcome) = waking.next().await {
            down = down.or(outcome.err());
            let reach = self.reach();
            if reach.view.find(kind, name).is_some() {
                return Ok(reach);
            }
        }
        Err(down.map_or_else(|| Miss::Unknown(unknown(&self.reach().view, kind, name)), Miss::Down))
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
            for entry in view.listed(kind) {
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
            _ if uri == uris::instructions(server) => {
                Some(Location::Instructions(found.instructions()?.into()))
            }
            own_uri => Some(Location::Backend { source, own_uri }),
        }
    })
}

fn unknown(view: &View, kind: Kind, name: &str) -> RpcError {
    let what = if kind == Kind::Tools { "tool" } else { "prompt" };
    let hint = did_you_mean(name, view.listed(kind).map(|entry| entry.name.as_str()));
    RpcError::invalid_params(format!("there is no {what} called `{name:.200}`{hint}"))
}
