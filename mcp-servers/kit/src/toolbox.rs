//! A server made of typed functions. Each tool is a struct: its doc comment is the description, and
//! its fields are the schema.

use crate::{Call, CallToolResult};
use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::Arc;

/// The most that a tool can do, as its annotations tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    Adds,
    /// Repeating it changes nothing more.
    Sets,
    Changes,
    /// It sends something out, and changes nothing here.
    Sends,
    Anything,
}

impl Effect {
    pub fn annotations(self) -> ToolAnnotations {
        ToolAnnotations::new()
            .read_only(self == Self::Reads)
            .destructive(matches!(self, Self::Sets | Self::Changes | Self::Anything))
            .idempotent(matches!(self, Self::Reads | Self::Sets))
            .open_world(matches!(self, Self::Sends | Self::Anything))
    }
}

type Runner = Box<dyn Fn(Value, Call) -> BoxFuture<'static, Result<CallToolResult>> + Send + Sync>;

pub struct Toolbox<State> {
    name: &'static str,
    state: Arc<State>,
    tools: Vec<(Tool, Runner)>,
}

impl<State: Send + Sync + 'static> Toolbox<State> {
    pub fn new(name: &'static str, state: State) -> Self {
        Self { name, state: Arc::new(state), tools: Vec::new() }
    }

    pub fn tool<Arguments, Work>(
        mut self,
        name: &'static str,
        effect: Effect,
        run: impl Fn(Arguments, Arc<State>, Call) -> Work + Send + Sync + 'static,
    ) -> Self
    where
        Arguments: JsonSchema + DeserializeOwned,
        Work: Future<Output = Result<CallToolResult>> + Send + 'static,
    {
        let state = self.state.clone();
        let runner = move |arguments: Value, call| {
            let work = serde_path_to_error::deserialize(arguments)
                .context("the arguments are not valid")
                .map(|arguments| run(arguments, state.clone(), call));
            async { work?.await }.boxed()
        };
        self.tools.push((definition::<Arguments>(name, effect), Box::new(runner)));
        self
    }

    /// A tool that waits for the disk, and so runs on a thread of its own.
    pub fn blocking<Arguments: JsonSchema + DeserializeOwned + Send + 'static>(
        self,
        name: &'static str,
        effect: Effect,
        run: fn(Arguments, &State, &Call) -> Result<CallToolResult>,
    ) -> Self {
        self.tool(name, effect, move |arguments, state, call| async move {
            tokio::task::spawn_blocking(move || run(arguments, &state, &call)).await?
        })
    }

    /// Gives the tool that was added last a member of `_meta`.
    pub fn marked(mut self, key: &str, value: &str) -> Self {
        if let Some((tool, _)) = self.tools.last_mut() {
            tool.meta.get_or_insert_default().insert(key.into(), value.into());
        }
        self
    }

    pub async fn serve_stdio(self) -> Result<()> {
        crate::serve_stdio(self).await
    }
}

/// Kept terse, since a model reads it with every request.
pub fn definition<Arguments: JsonSchema>(name: &'static str, effect: Effect) -> Tool {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    let mut schema = settings.into_generator().into_root_schema_for::<Arguments>();
    let mut schema = std::mem::take(schema.ensure_object());
    schema.shift_remove("title");
    let description = schema.shift_remove("description").unwrap_or_default();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(|all| all.values_mut()) {
        if let Some(kind) = property["type"].get(0).cloned() {
            property["type"] = kind;
        }
        if let Some(keys) = property.as_object_mut() {
            keys.retain(|key, value| key != "format" && *value != false);
        }
    }
    let description = description.as_str().unwrap_or_default().replace('\n', " ");
    Tool::new(name, description, schema).with_annotations(effect.annotations())
}

pub fn server_info(name: &str, capabilities: ServerCapabilities) -> ServerConfig {
    let identity = Implementation::new(format!("khabot-{name}"), env!("CARGO_PKG_VERSION"));
    ServerConfig::new(capabilities).with_server_info(identity)
}

impl<State: Send + Sync + 'static> ServerHandler for Toolbox<State> {
    fn get_info(&self) -> ServerConfig {
        server_info(self.name, ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.tools.iter().map(|(tool, _)| tool.clone()).collect();
        Ok(ListToolsResult::with_all_items(tools).with_ttl_ms(FIXED_LIST_TTL))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let found = self.tools.iter().find(|(tool, _)| tool.name == request.name);
        let (_, run) = found.ok_or_else(|| unknown_tool(&request.name))?;
        let mut arguments = request.arguments.unwrap_or_default();
        // Models write `null` for what they mean to leave out.
        arguments.retain(|_, value| !value.is_null());
        let call = Call::new(context);
        Ok(call.answer(run(arguments.into(), call.clone())).await.into())
    }
}

/// A day, in milliseconds.
pub const FIXED_LIST_TTL: u64 = 86_400_000;

pub fn unknown_tool(name: &str) -> ErrorData {
    ErrorData::invalid_params(format!("there is no tool called `{name:.200}`"), None)
}
