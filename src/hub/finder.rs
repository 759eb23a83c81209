//! Ties views to their search indexes, which are built off the daemon's thread when first needed.

use super::Hub;
use super::entry::Entry;
use super::reach::Reach;
use super::view::View;
use crate::search::{Document, SearchStatus, Searchable};
use crate::supervisor::{Caller, Kind};
use std::sync::Arc;

pub struct Searched {
    pub catalog: Arc<Searchable>,
    /// For each of its tools, the index in the view.
    pub positions: Vec<usize>,
}

impl View {
    /// The same for views whose tools differ in nothing that is searched.
    fn searches_like(&self, other: &Self) -> bool {
        let tools = |view| {
            Self::all(view, Kind::Tools).map(|entry| {
                (
                    &entry.name,
                    &entry.definition,
                    entry.standing,
                    entry.is_listed(),
                    &view.sources[entry.source].server.name,
                )
            })
        };
        tools(self).eq(tools(other))
    }

    fn analyse(&self) -> Searched {
        let (positions, entries): (Vec<_>, Vec<_>) =
            self.all(Kind::Tools).enumerate().filter(|(_, entry)| entry.is_listed()).unzip();
        let document = |entry: &Entry| Document {
            name: entry.name.clone(),
            server: self.sources[entry.source].server.name.clone(),
            own_name: entry.own_name.string().unwrap_or_default().into(),
            description: entry.definition.string("description").unwrap_or_default().into(),
            is_read_only: entry.is_read_only(),
            schema: entry.definition.get("inputSchema").cloned(),
        };
        Searched { catalog: Searchable::new(entries.into_iter().map(document)).into(), positions }
    }
}

impl Hub {
    pub(super) async fn searched(&self, view: &Arc<View>) -> Arc<Searched> {
        let build = || async {
            let (view, others) = (view.clone(), self.live_views());
            let work = move || {
                let twin = others
                    .iter()
                    .find_map(|other| other.searched.get().filter(|_| other.searches_like(&view)));
                twin.cloned().unwrap_or_else(|| view.analyse().into())
            };
            tokio::task::spawn_blocking(work).await.expect("analysing text does not panic")
        };
        let searched = view.searched.get_or_init(build).await.clone();
        self.keep_view(view);
        searched.catalog.learn(&self.search);
        searched
    }

    /// Gets a view ready in the background, so that its first search need not wait.
    pub(super) fn prepare_search(self: &Arc<Self>, view: &Arc<View>) {
        let (hub, view) = (self.clone(), view.clone());
        match view.searched.get() {
            Some(searched) => searched.catalog.learn(&self.search),
            None => _ = tokio::spawn(async move { hub.searched(&view).await }),
        }
    }

    /// For the owner's whole catalog, as far as it is saved, and for what clients have searched.
    pub fn search_status(self: &Arc<Self>, caller: Caller) -> SearchStatus {
        if !self.search.has_model() {
            return self.search.status(&[]);
        }
        let own = Reach::new(self, caller.into(), false, None);
        let mut views = self.live_views();
        views.retain(|view| Arc::ptr_eq(view, &own.view) || view.searched.initialized());
        views.iter().for_each(|view| self.prepare_search(view));
        let mut catalogs: Vec<_> =
            views.iter().map(|view| Some(view.searched.get()?.catalog.clone())).collect();
        catalogs.extend(own.links.iter().any(|link| link.is_being_discovered()).then_some(None));
        self.search.status(&catalogs)
    }
}
