//! All that one session can reach at one moment. It is replaced, never changed.

use super::Hub;
use super::policy::Policy;
use super::view::{Source, View};
use crate::supervisor::{Caller, Link, Server, Workspace};
use crate::wire::RpcError;
use futures_util::future::join_all;
use std::sync::Arc;

const KEPT_VIEWS: usize = 4;

pub struct Reach {
    pub caller: Arc<Caller>,
    pub workspace: Option<Arc<Workspace>>,
    /// In the order of the view's sources.
    pub links: Vec<Arc<Link>>,
    pub view: Arc<View>,
    /// The supervisor's count of changes when this was made.
    pub change_count: u64,
    /// Why it is not known what this caller may do. It then reaches nothing.
    fault: Option<String>,
}

impl Reach {
    /// Links that still hold are taken over from `earlier`, with the instances that they use.
    pub fn new(hub: &Hub, caller: Arc<Caller>, is_attached: bool, earlier: Option<&Self>) -> Self {
        let (workspace, policy) = hub.standing(&caller);
        let servers = policy
            .as_ref()
            .map(|policy| hub.servers(policy, workspace.as_deref()))
            .unwrap_or_default();
        let (fault, policy) = (policy.as_ref().err().cloned(), policy.unwrap_or_default());
        let is_same_caller = earlier.is_some_and(|earlier| Arc::ptr_eq(&earlier.caller, &caller));
        let kept: foldhash::HashMap<_, _> = earlier
            .iter()
            .flat_map(|earlier| &earlier.links)
            .map(|link| (Arc::as_ptr(&link.server), link))
            .collect();
        let link = |server: Arc<Server>| match kept.get(&Arc::as_ptr(&server)) {
            Some(link) if is_same_caller => Arc::clone(link),
            Some(link) => Arc::new(link.succeeded_by(caller.clone())),
            None => Arc::new(Link::new(server, caller.clone(), is_attached)),
        };
        let links: Vec<_> = servers.into_iter().map(link).collect();
        let source = |link: &Arc<Link>| Source {
            server: link.server.settings(),
            catalog: link.catalog(),
            approved: link.server.approvals.approved(),
        };
        let view = hub.view_of(policy, links.iter().map(source).collect());
        Self { caller, workspace, links, view, change_count: hub.supervisor.change_count(), fault }
    }

    pub fn check(&self) -> Result<(), RpcError> {
        self.fault.as_ref().map_or(Ok(()), |fault| Err(RpcError::internal(fault)))
    }

    /// Waits, briefly, for catalogs that are on their way.
    pub async fn settled(&self) {
        join_all(self.links.iter().map(|link| link.settled())).await;
    }
}

impl Hub {
    /// The servers that a caller can reach, for work that needs no view of their catalogs.
    pub fn servers_for(&self, caller: &Caller) -> Result<Vec<Arc<Server>>, String> {
        let (workspace, policy) = self.standing(caller);
        Ok(self.servers(&policy?, workspace.as_deref()))
    }

    fn standing(&self, caller: &Caller) -> (Option<Arc<Workspace>>, Result<Policy, String>) {
        let workspace = caller.workspace.as_ref().and_then(|path| self.supervisor.workspace(path));
        let policy = self.policy(caller, workspace.as_deref());
        (workspace, policy)
    }

    fn policy(&self, caller: &Caller, workspace: Option<&Workspace>) -> Result<Policy, String> {
        self.settings_fault().map_or(Ok(()), Err)?;
        let home = self.supervisor.settings();
        let agent = caller.agent.as_ref().map(|agent| agent.terms.clone());
        let profile = match &agent {
            Some(terms) => Some(terms.profile.clone()),
            None => caller.profile.as_ref().map(|name| home.profile(name)).transpose()?,
        };
        let exposure = caller
            .exposure
            .or(profile.as_ref().map(|profile| profile.exposure))
            .unwrap_or_default();
        Ok(Policy {
            is_for_token: !caller.is_owner(),
            hub_id: self.supervisor.hub_id().clone(),
            exposure,
            home,
            workspace: workspace.map(Workspace::settings).transpose()?,
            trusted: workspace.map(Workspace::trusted_settings).unwrap_or_default(),
            agent,
            profile,
        })
    }

    /// A workspace's servers win by name.
    fn servers(&self, policy: &Policy, workspace: Option<&Workspace>) -> Vec<Arc<Server>> {
        let (mut servers, local) =
            (self.supervisor.servers(), workspace.map(Workspace::servers).unwrap_or_default());
        servers.retain(|server| local.iter().all(|own| own.name != server.name));
        servers.extend(local);
        // A server of which the caller can have nothing is not even discovered.
        let wants_all = policy.profile.as_ref().is_some_and(|profile| profile.names_resources());
        let has_built_ins = policy.profile.as_ref().is_none_or(|profile| profile.has_built_ins);
        servers.retain(|server| {
            let settings = server.settings();
            settings.enabled
                && !settings.is_internal
                && (has_built_ins || !settings.is_built_in())
                && (wants_all || policy.may_name(&settings))
        });
        servers
    }

    pub(super) fn live_views(&self) -> Vec<Arc<View>> {
        self.views.lock().iter().filter_map(|view| view.upgrade()).collect()
    }

    /// It takes the place of an older one for the same kind of caller, once it has as much.
    pub(super) fn keep_view(&self, view: &Arc<View>) {
        let kind = |Policy { profile, agent, exposure, .. }: &Policy| {
            (profile.clone(), agent.as_ref().map(|terms| terms.name.clone()), *exposure)
        };
        let mut kept = self.kept_views.lock();
        kept.retain(|other| {
            kind(&other.policy) != kind(&view.policy)
                || (other.searched.initialized() && !view.searched.initialized())
        });
        kept.insert(0, view.clone());
        kept.truncate(KEPT_VIEWS);
    }

    fn view_of(&self, policy: Policy, sources: Vec<Source>) -> Arc<View> {
        let mut views = self.views.lock();
        views.retain(|view| view.strong_count() > 0);
        let mut live = views.iter().filter_map(|view| view.upgrade());
        if let Some(view) = live.find(|view| view.is_made_of(&policy, &sources)) {
            return view;
        }
        let view = Arc::new(View::new(policy, sources));
        views.push(Arc::downgrade(&view));
        self.keep_view(&view);
        view
    }
}
