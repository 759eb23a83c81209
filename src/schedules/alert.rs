//! Sends a tick that needs attention to its schedule's channel.

use super::{Delivery, Schedules, Tick};
use crate::config::{AlertChannel, Schedule, Template, did_you_mean};
use crate::hub::{Attachment, Consent, Session};
use crate::supervisor::{Caller, Origin, Resolver};
use crate::wire::Raw;
use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// The seconds between tries.
const PAUSES: [u64; 5] = [1, 2, 8, 60, 300];
const TIME_LIMIT: Duration = Duration::from_secs(30);

impl Schedules {
    fn channel(&self, name: &str) -> Result<AlertChannel> {
        let all = &self.hub.supervisor.settings().alert_channels;
        let missing = || {
            format!(
                "`alertChannels` has no `{name}`{}",
                did_you_mean(name, all.keys().map(String::as_str))
            )
        };
        all.get(name)
            .with_context(missing)?
            .clone()
            .map_err(|problem| anyhow!("{}", problem.message))
    }

    pub(super) async fn check_channel(&self, schedule: &Schedule, caller: &Caller) -> Result<()> {
        if let Some(AlertChannel::Webhook { url, .. }) =
            schedule.alert_channel.as_ref().map(|name| self.channel(name)).transpose()?
        {
            address(
                &url,
                &mut self.hub.supervisor.resolver(url.references().collect(), caller).await?,
            )?;
        }
        Ok(())
    }

    pub(super) async fn deliver(self: &Arc<Self>, name: &str, mut tick: Tick) {
        for pause in PAUSES.map(Some).into_iter().chain([None]) {
            let sent = tokio::time::timeout(TIME_LIMIT, self.send(name, &tick))
                .await
                .context("it did not answer")
                .flatten();
            let error = sent.err().map(|error| format!("{error:#}"));
            error.iter().for_each(|error| {
                tracing::warn!("schedule `{name}`: cannot send its alert: {error}")
            });
            tick.alert = Some(match (error, pause) {
                (None, _) => Delivery::Sent,
                (Some(error), None) => Delivery::Failed { error },
                (error, Some(_)) => Delivery::Pending { error },
            });
            self.keep(name, &tick).await;
            let Some(pause) = pause.filter(|_| tick.is_open()) else { return };
            tokio::time::sleep(Duration::from_secs(pause)).await;
        }
    }

    async fn send(&self, name: &str, tick: &Tick) -> Result<()> {
        let schedule = self.schedule(name)?;
        let channel = self.channel(
            schedule.alert_channel.as_ref().context("it no longer has an `alertChannel`")?,
        )?;
        // It may be the workspace that the alert is about.
        let nowhere =
            || Caller::owner(Origin { environment: self.environment.clone(), ..Origin::default() });
        let caller = self.caller(&schedule).await.unwrap_or_else(|_| nowhere());
        let text =
            format!("khabot schedule {name}: {}", tick.message.as_deref().unwrap_or_default());
        // Slack reads `text`, and takes `<!channel>` in it for a command. Discord reads `content`.
        let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let facts = json!({
            "text": escaped, "content": format!("{text:.2000}"), "allowed_mentions": {"parse": []},
            "schedule": name, "agent": schedule.agent, "result": tick.result, "message": tick.message, "taskId": tick.task_id, "at": tick.at,
        });
        match channel {
            AlertChannel::Webhook { url, headers } => {
                self.post(&caller, &url, &headers, &facts).await
            }
            AlertChannel::Command(words) => {
                let words =
                    Vec::from_iter(words.iter().map(|word| word.replace("{message}", &text)));
                let variables = [("KHABOT_MESSAGE", &*text), ("KHABOT_SCHEDULE", name)];
                let finished = self
                    .hub
                    .supervisor
                    .run_command(&caller, &words, &variables, &facts.to_string())
                    .await?;
                if finished.how == "status 0" { Ok(()) } else { Err(finished.failure()) }
            }
            AlertChannel::Tool { name: tool, arguments } => {
                let session = Session::new(self.hub.clone(), caller, Attachment::None);
                let result = session
                    .call(&tool, Raw::of(&filled(arguments.into(), &text)), Consent::Given)
                    .await
                    .map_err(|error| anyhow!("{error}"))?;
                ensure!(
                    !result.has_flag("isError"),
                    "`{tool}` failed: {:.500}",
                    result.member("content").unwrap_or(Raw::NULL).text()
                );
                Ok(())
            }
        }
    }

    async fn post(
        &self,
        caller: &Caller,
        url: &Template,
        headers: &BTreeMap<String, Template>,
        facts: &Value,
    ) -> Result<()> {
        let references = headers.values().chain([url]).flat_map(Template::references).collect();
        let mut resolver = self.hub.supervisor.resolver(references, caller).await?;
        let url = address(url, &mut resolver)?;
        let request = resolver.client(&url)?.post(url).header("content-type", "application/json");
        let status = resolver.send(request.body(facts.to_string()), headers).await?;
        ensure!(status.is_success(), "the webhook answered {status}");
        Ok(())
    }
}

fn address(written: &Template, resolver: &mut Resolver) -> Result<url::Url> {
    let url = url::Url::parse(resolver.text(written)?.trim())
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    url.context("its `webhook` is not an HTTP URL")
}

fn filled(value: Value, message: &str) -> Value {
    match value {
        Value::String(text) => text.replace("{message}", message).into(),
        Value::Array(items) => items.into_iter().map(|item| filled(item, message)).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(key, value)| (key, filled(value, message))).collect()
        }
        other => other,
    }
}
