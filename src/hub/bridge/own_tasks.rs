//! Agents' tasks as MCP tasks, of either generation. They are on disk, so a handle outlives the daemon.

use crate::hub::Session;
use crate::hub::desk::{Desk, Handle, Stage};
use crate::hub::inquiry::Inquiry;
use crate::hub::road::Via;
use crate::wire::era::{self, Era};
use crate::wire::{Object, Outcome, Raw, Request, RpcError};
use serde_json::json;
use std::sync::Arc;

const POLL_MS: u64 = 200;
const RELATED_KEY: &str = "io.modelcontextprotocol/related-task";

impl Inquiry {
    /// Whether a call to an agent is to be answered with an MCP task.
    pub(in crate::hub) fn takes_task(&self, params: &Object, via: Via) -> bool {
        match self.era {
            Era::Modern => !via.is_in_code && self.client.declares(&["extensions", era::TASKS]),
            Era::Legacy => via.is_direct() && params.get("task").is_some_and(Raw::is_object),
        }
    }
}

impl Handle {
    /// A modern client that cannot be asked anything sees a task that is still working.
    fn describe(&self, inquiry: &Inquiry) -> Object {
        let is_legacy = inquiry.era == Era::Legacy;
        let status = match &self.stage {
            Stage::Asking(..) if inquiry.client.declares(&["elicitation"]) => "input_required",
            Stage::Working | Stage::Asking(..) => "working",
            Stage::Over { was_canceled: true, .. } => "cancelled",
            Stage::Over { result, .. } if is_legacy && result.has_flag("isError") => "failed",
            Stage::Over { .. } => "completed",
        };
        let (life, poll) =
            if is_legacy { ("ttl", "pollInterval") } else { ("ttlMs", "pollIntervalMs") };
        let fields = json!({
            "taskId": self.id, "status": status, "statusMessage": self.message, "createdAt": self.created,
            "lastUpdatedAt": self.updated, life: null, poll: POLL_MS,
        });
        Raw::from(fields).object().unwrap_or_default()
    }
}

impl Session {
    fn desk(&self) -> Result<&Arc<dyn Desk>, RpcError> {
        self.hub.desk.get().ok_or_else(|| RpcError::internal("the daemon is starting"))
    }

    async fn own_task(&self, id: &str) -> Result<Handle, RpcError> {
        let caller = self.caller();
        let gone =
            || RpcError::invalid_params("there is no such task; it may have ended with its server");
        self.desk()?.handle(&caller, id).await.ok_or_else(gone)
    }

    /// Makes an MCP task of an agent's answer. One that names no task is a refusal, and stays.
    pub(in crate::hub) async fn as_task(&self, inquiry: &Inquiry, result: Raw) -> Outcome {
        let Some(id) =
            result.at(&["structuredContent", "task_id"]).and_then(|id| id.lossy_string())
        else {
            let reason =
                || result.member("content")?.items()?.first()?.member("text")?.lossy_string();
            // A legacy client that asked for a task can read nothing else.
            return if inquiry.era == Era::Legacy {
                Err(RpcError::invalid_params(reason().unwrap_or_default()))
            } else {
                Ok(result)
            };
        };
        let mut handle = self.own_task(&id).await?;
        // Its questions and its result come with the next poll.
        handle.stage = Stage::Working;
        Ok(match inquiry.era {
            Era::Modern => handle.describe(inquiry).with("resultType", Raw::of("task")).into(),
            Era::Legacy => Object::default().with("task", handle.describe(inquiry)).into(),
        })
    }

    /// `tasks/get`, `tasks/update` and `tasks/cancel` of the extension.
    pub(super) async fn steer_own_task(
        &self,
        inquiry: &Inquiry,
        method: &str,
        id: &str,
        params: &Object,
    ) -> Outcome {
        let (handle, caller) = (self.own_task(id).await?, self.caller());
        let described = handle.describe(inquiry);
        let result = match (method, handle.stage) {
            ("tasks/get", Stage::Over { result, was_canceled: false }) => {
                described.with("result", result)
            }
            ("tasks/get", Stage::Asking(key, params))
                if inquiry.client.declares(&["elicitation"]) =>
            {
                let mut requests = Object::default();
                requests.push(
                    &key,
                    Object::default()
                        .with("method", Raw::of("elicitation/create"))
                        .with("params", params)
                        .into(),
                );
                described.with("inputRequests", requests)
            }
            ("tasks/get", _) => described,
            ("tasks/update", _) => {
                for (key, response) in params.object("inputResponses").unwrap_or_default().iter() {
                    self.desk()?.respond(&caller, id, key, response);
                }
                Object::default()
            }
            _ => {
                self.desk()?.cancel(&caller, id).await;
                Object::default()
            }
        };
        Ok(Era::Modern.authored(method, result))
    }

    /// The four methods of revision 2025-11-25.
    pub(in crate::hub) async fn steer_legacy_task(
        &self,
        inquiry: &Inquiry,
        Request { method, params, .. }: Request,
    ) -> Outcome {
        let (caller, id) = (self.caller(), params.string("taskId").unwrap_or_default());
        match &*method {
            "tasks/list" => {
                let listed =
                    self.desk()?.handles(&caller, params.string("cursor").map(String::from)).await;
                let (handles, cursor) = listed.map_err(RpcError::invalid_params)?;
                let tasks =
                    Vec::from_iter(handles.iter().map(|handle| handle.describe(inquiry).into()));
                let mut page = Object::default().with("tasks", Raw::array(&tasks));
                cursor.iter().for_each(|cursor| page.set("nextCursor", Raw::of(cursor)));
                return Ok(page.into());
            }
            "tasks/result" => return self.await_own_task(inquiry, &id).await,
            "tasks/cancel" if matches!(self.own_task(&id).await?.stage, Stage::Over { .. }) => {
                return Err(RpcError::invalid_params("the task has already ended"));
            }
            "tasks/cancel" => self.desk()?.cancel(&caller, &id).await,
            _ => {}
        }
        Ok(self.own_task(&id).await?.describe(inquiry).into())
    }

    async fn await_own_task(&self, inquiry: &Inquiry, id: &str) -> Outcome {
        let (desk, caller) = (self.desk()?, self.caller());
        let related = |owner: Object| {
            let meta =
                owner.object("_meta").unwrap_or_default().with(RELATED_KEY, json!({"taskId": id}));
            owner.with("_meta", meta)
        };
        loop {
            match self.own_task(id).await?.stage {
                Stage::Over { result, .. } => {
                    return Ok(related(result.object().unwrap_or_default()).into());
                }
                Stage::Working => desk.change(id, None).await,
                Stage::Asking(key, params) => {
                    let asking = async {
                        let response =
                            self.ask(inquiry, None, "elicitation/create", related(params)).await;
                        response
                            .iter()
                            .for_each(|response| desk.respond(&caller, id, &key, response));
                        std::future::pending().await
                    };
                    tokio::select! {
                        () = desk.change(id, Some(&key)) => {}
                        () = asking => {}
                    }
                }
            }
        }
    }
}
