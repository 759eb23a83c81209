//! The `agents` server: a tool for each agent.

use crate::agents::definition::{Definition, Roster};
use crate::agents::{Agents, Source, Submission};
use crate::hub::desk::{LINEAGE_KEY, ROLE_KEY};
use crate::store::shelf::Job;
use crate::supervisor::Caller;
use anyhow::Context;
use khabot_kit::{Call, Effect, FIXED_LIST_TTL, server_info};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Server {
    pub agents: Arc<Agents>,
    pub workspace: Option<PathBuf>,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Arguments {
    /// The job, with all that the agent needs to know
    prompt: String,
    /// Goes on with an earlier conversation
    #[serde(alias = "sessionId")]
    session_id: Option<String>,
    /// Work that takes longer goes on (default 45)
    wait_seconds: Option<f64>,
    /// A repeat with the same key gets the first run
    #[serde(alias = "requestKey")]
    request_key: Option<String>,
}

fn tool(agent: Definition) -> Tool {
    let mut tool = khabot_kit::definition::<Arguments>("", Effect::Anything);
    let description = Some(agent.settings.description).filter(|text| !text.is_empty());
    tool.description = Some(
        description.unwrap_or_else(|| format!("Gives a job to the agent {}", agent.name)).into(),
    );
    tool.name = agent.name.into();
    tool.meta.get_or_insert_default().insert(ROLE_KEY.into(), "agent".into());
    tool
}

impl Server {
    async fn delegate(
        &self,
        request: CallToolRequestParams,
        call: &Call,
    ) -> anyhow::Result<CallToolResult> {
        let ticket = self.agents.ticket(call)?;
        let Arguments { prompt, session_id, wait_seconds, request_key } =
            serde_json::from_value(request.arguments.unwrap_or_default().into())
                .context("the arguments are not valid")?;
        let lineage = call
            .meta(LINEAGE_KEY)
            .map(Deserialize::deserialize)
            .transpose()
            .context("the call's lineage is not valid")?;
        // Models write an empty text for what they mean to leave out.
        let given = |text: Option<String>| {
            text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let job = Job {
            agent: Some(request.name.into()),
            session_id: given(session_id),
            input: prompt,
            key: given(request_key),
            traceparent: call
                .meta("traceparent")
                .and_then(|trace| Some(format!("{:.200}", trace.as_str()?))),
            can_ask: true,
            is_detached: true,
            ..Job::default()
        };
        let submission = Submission {
            job,
            lineage: lineage.unwrap_or_default(),
            is_call: true,
            ..Submission::default()
        };
        let task = self.agents.submit(Caller::clone(&ticket.caller), submission).await?;
        Ok(self.agents.attend(&task, &ticket, call, wait_seconds).await)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        server_info("agents", ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let hub = &self.agents.hub;
        let workspace = self.workspace.as_ref().and_then(|path| hub.supervisor.workspace(path));
        let has_model = workspace
            .iter()
            .map(|own| own.trusted_settings())
            .chain([hub.supervisor.settings()])
            .any(|settings| settings.model.is_some());
        let roster = Roster::of(&hub.home, workspace.as_deref());
        let agents = roster
            .all()
            .filter_map(|agent| agent.inspect_err(|error| tracing::warn!("{error:#}")).ok());
        let tools = agents.filter(|agent| has_model || agent.source != Source::Builtin).map(tool);
        Ok(ListToolsResult::with_all_items(tools.collect()).with_ttl_ms(FIXED_LIST_TTL))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = Call::new(context);
        Ok(call.answer(self.delegate(request, &call)).await.into())
    }
}
