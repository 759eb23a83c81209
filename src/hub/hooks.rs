//! Runs the user's hooks: JSON on stdin, status 2 to block, and optional JSON on stdout.

use super::Session;
use super::reach::Reach;
use crate::config::{Hook, HookEvent};
use crate::wire::{Object, Raw};
use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};

/// How much of what a hook says goes on to a model, in characters.
const SHOWN: usize = 10_000;

/// What the hooks of one event say.
#[derive(Default)]
pub struct Ruling {
    /// Why one of them blocks. Those after it are not run.
    pub block: Option<String>,
    /// Why one wants the user asked.
    pub ask: Option<String>,
    /// Text for the model.
    pub context: Vec<String>,
    /// Other arguments for the tool.
    pub arguments: Option<Raw>,
    /// How hooks failed, where that does not block.
    pub faults: Vec<String>,
}

impl Session {
    /// `names` are what matchers are held against, and `facts` what this event adds to the input.
    pub async fn run_hooks(&self, event: HookEvent, names: &[&str], facts: Object) -> Ruling {
        let (reach, mut ruling) = (self.reach(), Ruling::default());
        let mut input = self.hook_input(&reach, event, facts);
        for hook in
            reach.view.policy.hooks().filter(|hook| hook.event == event && hook.matches(names))
        {
            let late = |_| anyhow!("it passed its time limit of {} s", hook.timeout.as_secs_f64());
            let run = tokio::time::timeout(
                hook.timeout,
                self.run_hook(&reach, hook, input.clone().into()),
            )
            .await;
            if let Err(error) =
                run.map_err(late).flatten().and_then(|said| ruling.hear(event, said))
            {
                let fault =
                    format!("the {} hook `{:.200}` failed: {error:#}", event.name(), hook.command);
                tracing::warn!("{fault}");
                // A guard that is broken must not let everything through.
                if event == HookEvent::PreToolUse {
                    ruling.block = Some(fault)
                } else {
                    ruling.faults.push(fault)
                }
            }
            if ruling.block.is_some() {
                break;
            }
            ruling.arguments.iter().for_each(|changed| input.set("tool_input", changed.clone()));
        }
        ruling
    }

    fn hook_input(&self, reach: &Reach, event: HookEvent, facts: Object) -> Object {
        let (caller, agent) = (&reach.caller, reach.caller.agent.as_deref());
        let session = agent
            .map_or_else(|| format!("client-{}", caller.client), |agent| agent.session.clone());
        facts
            .with("hook_event_name", json!(event.name()))
            .with("session_id", json!(session))
            .with("transcript_path", json!(agent.map(|agent| agent.transcript.to_string_lossy())))
            .with("cwd", json!(caller.folder(&self.hub.home).to_string_lossy()))
            .with("agent", json!(agent.map(|agent| &agent.name)))
            .with("principal", json!(caller.principal))
    }

    async fn run_hook(&self, reach: &Reach, hook: &Hook, input: Raw) -> Result<Said> {
        let folder = reach.caller.folder(&self.hub.home).to_string_lossy().into_owned();
        let (words, more) = (
            ["/bin/sh", "-c", &hook.command].map(String::from),
            [("KHABOT_PROJECT_DIR", &*folder), ("CLAUDE_PROJECT_DIR", &folder)],
        );
        let finished =
            self.hub.supervisor.run_command(&reach.caller, &words, &more, input.text()).await?;
        match &*finished.how {
            "status 0" => Ok(Said::Output(finished.stdout)),
            "status 2" => Ok(Said::Objection(finished.stderr)),
            _ => Err(finished.failure()),
        }
    }
}

enum Said {
    Output(String),
    Objection(String),
}

impl Ruling {
    fn hear(&mut self, event: HookEvent, said: Said) -> Result<()> {
        let worded = |reason: &str| {
            format!("{:.SHOWN$}", if reason.is_empty() { "it gave no reason" } else { reason })
        };
        let output = match said {
            Said::Objection(reason) => {
                self.block = Some(worded(&reason));
                return Ok(());
            }
            Said::Output(output) => output,
        };
        // A shell's profile may have printed something first.
        let last_line = output.lines().next_back().unwrap_or_default();
        let Some(json) = [&*output, last_line]
            .into_iter()
            .find_map(|text| serde_json::from_str(text).ok().filter(Value::is_object))
        else {
            ensure!(
                !output.starts_with('{') || event != HookEvent::PreToolUse,
                "it printed JSON that is not valid"
            );
            let is_context = matches!(
                event,
                HookEvent::UserPromptSubmit | HookEvent::SessionStart | HookEvent::PreCompact
            );
            self.context.extend((is_context && !output.is_empty()).then(|| worded(&output)));
            return Ok(());
        };
        let specific = json.get("hookSpecificOutput").unwrap_or(&json);
        let reasons = [&specific["permissionDecisionReason"], &json["reason"], &json["stopReason"]];
        let reason = worded(reasons.into_iter().find_map(Value::as_str).unwrap_or_default());
        let decision = specific["permissionDecision"].as_str().or(json["decision"].as_str());
        match decision.map(str::to_lowercase).as_deref() {
            // For `Stop`, to block is to go on.
            _ if json["continue"] == false => {
                self.block = (event != HookEvent::Stop).then_some(reason)
            }
            Some("deny" | "block") => self.block = Some(reason),
            Some("ask") => self.ask = Some(reason),
            Some("allow" | "approve") | None => {}
            Some(other) => bail!("`{other}` is not a decision"),
        }
        self.context.extend(specific["additionalContext"].as_str().map(worded));
        if let Some(arguments) =
            specific.get("updatedInput").filter(|arguments| arguments.is_object())
        {
            self.arguments = Some(Raw::of(arguments));
        }
        Ok(())
    }
}
