//! The MCP server for one script, or for a folder of them.

use crate::entry::{self, Entry, Listing};
use crate::forms;
use crate::problem::Problem;
use crate::run::{Defaults, Runner};
use khabot_kit::{Call, FIXED_LIST_TTL, server_info, unknown_tool};
use parking_lot::Mutex;
use rmcp::model::*;
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;

/// How often a folder is looked at for changes.
const RECHECK: Duration = Duration::from_millis(300);
/// Editors cut longer ones.
const MAX_DESCRIPTION: usize = 2000;

#[derive(Clone)]
pub struct Server(Arc<State>);

struct State {
    /// None for one script, which its hub restarts when it changes.
    folder: Option<PathBuf>,
    defaults: Defaults,
    served: Mutex<Served>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct Served {
    listing: Listing,
    /// By path. None for a script that has a problem.
    runners: HashMap<PathBuf, (u64, Option<Arc<Runner>>)>,
    tools: Vec<Tool>,
    routes: HashMap<String, (Arc<Runner>, usize)>,
}

impl Server {
    /// A folder that is no script itself is served as a folder of scripts, and is reloaded.
    pub fn open(path: &Path, defaults: Defaults) -> Result<Self, Problem> {
        let is_script = !path.is_dir()
            || khabot_kit::folder::find(path, entry::MANIFEST).or(entry::main_file(path)).is_some();
        if is_script {
            return Self::of_script(path, defaults);
        }
        let server = Self::new(Some(path.into()), defaults);
        server.reload();
        Ok(server)
    }

    /// It reads the script, and runs nothing until a tool is called.
    pub fn of_script(path: &Path, defaults: Defaults) -> Result<Self, Problem> {
        let runner = Runner::new(forms::read(&Entry::at(path.into()))?, &defaults);
        let server = Self::new(None, defaults);
        server.0.served.lock().add(&Arc::new(runner), false);
        Ok(server)
    }

    fn new(folder: Option<PathBuf>, defaults: Defaults) -> Self {
        Self(Arc::new(State {
            folder,
            defaults,
            served: Mutex::default(),
            changes: watch::Sender::new(()),
        }))
    }

    pub fn tools(&self) -> Vec<Tool> {
        self.reload();
        self.0.served.lock().tools.clone()
    }

    pub async fn serve_stdio(self) -> anyhow::Result<()> {
        let reloading = async {
            while self.0.folder.is_some() {
                tokio::time::sleep(RECHECK).await;
                self.reload();
            }
            std::future::pending().await
        };
        tokio::select! {
            outcome = khabot_kit::serve_stdio(self.clone()) => outcome,
            never = reloading => never,
        }
    }

    fn reload(&self) {
        let Some(listing) = self.0.folder.as_deref().map(Listing::of) else { return };
        let mut served = self.0.served.lock();
        if listing == served.listing {
            return;
        }
        let mut former = std::mem::take(&mut *served);
        let warn = |problem: &Problem| _ = writeln!(std::io::stderr(), "warning: {problem}");
        listing.problems.iter().for_each(warn);
        for entry in &listing.entries {
            let kept = former
                .runners
                .remove(&entry.path)
                .filter(|(revision, _)| *revision == entry.revision);
            let read = || {
                Some(Arc::new(Runner::new(
                    forms::read(entry).inspect_err(warn).ok()?,
                    &self.0.defaults,
                )))
            };
            let runner = kept.map_or_else(read, |(_, runner)| runner);
            runner.iter().for_each(|runner| served.add(runner, true));
            served.runners.insert(entry.path.clone(), (entry.revision, runner));
        }
        served.listing = listing;
        if served.tools != former.tools {
            self.0.changes.send_replace(());
        }
    }
}

impl Served {
    /// `among_others` names the tools as a hub would: `SCRIPT__TOOL`.
    fn add(&mut self, runner: &Arc<Runner>, among_others: bool) {
        let script = &runner.script;
        for (index, tool) in script.tools.iter().enumerate() {
            let mut name = match among_others {
                true if tool.name != script.name => format!("{}__{}", script.name, tool.name),
                _ => tool.name.clone(),
            };
            if among_others {
                name = name
                    .replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
            }
            while self.routes.contains_key(&name) {
                name.push('_');
            }
            let description = match tool.description.trim() {
                "" => format!("Runs {}.", tool.name),
                text => format!("{text:.MAX_DESCRIPTION$}"),
            };
            let mut definition = Tool::new(name.clone(), description, tool.schema.clone());
            if tool.is_read_only || script.options.is_read_only {
                definition = definition.with_annotations(ToolAnnotations::new().read_only(true));
            }
            self.tools.push(definition);
            self.routes.insert(name, (runner.clone(), index));
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let tools = ServerCapabilities::builder().enable_tools();
        server_info(
            "scripts",
            if self.0.folder.is_some() {
                tools.enable_tool_list_changed().build()
            } else {
                tools.build()
            },
        )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let ttl = if self.0.folder.is_some() { 0 } else { FIXED_LIST_TTL };
        Ok(ListToolsResult::with_all_items(self.tools()).with_ttl_ms(ttl))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let route = || self.0.served.lock().routes.get(&*request.name).cloned();
        let found = route().or_else(|| {
            self.reload();
            route()
        });
        let ((runner, index), call) =
            (found.ok_or_else(|| unknown_tool(&request.name))?, Call::new(context));
        Ok(call
            .answer(runner.call(index, request.arguments.unwrap_or_default(), &call))
            .await
            .into())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.0.changes.subscribe();
        tokio::spawn(async move {
            while changes.changed().await.is_ok()
                && context.peer.notify_tool_list_changed().await.is_ok()
            {}
        });
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.0.changes.subscribe();
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                _ = changes.changed() => drop(context.sink().notify_tool_list_changed().await),
            }
        }
    }
}
