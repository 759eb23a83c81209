//! All that one session can reach at one moment. It is replaced, never changed.

use super::Hub;
use super::view::{Source, View};
use crate::supervisor::{Caller, Failure, Link};
use futures_util::future::join_all;
use std::sync::Arc;

pub struct Reach {
    pub caller: Arc<Caller>,
    /// In the order of the view's sources.
    pub links: Vec<Arc<Link>>,
    pub view: Arc<View>,
    /// The supervisor's count of changes when this was made.
    pub change_count: u64,
}

impl Reach {
    /// Links that still hold are taken over from `earlier`, with the instances that they use.
    pub fn new(hub: &Hub, caller: Arc<Caller>, is_attached: bool, earlier: Option<&Self>) -> Self {
        let earlier = earlier.filter(|earlier| Arc::ptr_eq(&earlier.caller, &caller));
        let kept: foldhash::HashMap<_, _> = (earlier.iter().flat_map(|earlier| &earlier.links))
            .map(|link| (Arc::as_ptr(&link.server), link))
            .collect();
        let servers =
            hub.supervisor.servers().into_iter().filter(|server| server.settings().enabled);
        let links: Vec<_> = servers
            .map(|server| match kept.get(&Arc::as_ptr(&server)) {
                Some(link) => Arc::clone(link),
                None => Arc::new(Link::new(server, caller.clone(), is_attached)),
            })
            .collect();
        let source =
            |link: &Arc<Link>| Source { server: link.server.settings(), catalog: link.catalog() };
        let view = hub.view_of(links.iter().map(source).collect());
        Self { caller, links, view, change_count: hub.supervisor.change_count() }
    }

    /// Waits, briefly, for catalogs that are on their way.
    pub async fn settled(&self) {
        join_all(self.links.iter().map(|link| link.settled())).await;
    }

    /// Why each server that is missing from the view is missing.
    pub fn absences(&self) -> Vec<Failure> {
        self.links.iter().filter_map(|link| link.absence()).collect()
    }
}

impl Hub {
    fn view_of(&self, sources: Vec<Source>) -> Arc<View> {
        let settings = self.supervisor.settings();
        let mut views = self.views.lock();
        views.retain(|view| view.strong_count() > 0);
        let mut live = views.iter().filter_map(|view| view.upgrade());
        if let Some(view) = live.find(|view| view.is_made_of(&settings, &sources)) {
            return view;
        }
        let view = Arc::new(View::new(settings, sources));
        views.push(Arc::downgrade(&view));
        view
    }
}
