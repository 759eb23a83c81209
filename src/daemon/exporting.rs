//! Sends traces to the collector that the settings or the daemon's environment name.

use crate::api::control::Control;
use crate::config::{Template, TraceSettings};
use anyhow::{Context, Result, ensure};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(1);
const TIME_LIMIT: Duration = Duration::from_secs(5);

fn settings(control: &Control) -> Option<TraceSettings> {
    let usual =
        || control.environment.get("OTEL_EXPORTER_OTLP_ENDPOINT").filter(|url| !url.is_empty());
    control.hub.supervisor.settings().traces.clone().or_else(|| {
        Some(TraceSettings { endpoint: Template::literal(usual()?), headers: Default::default() })
    })
}

pub struct Exporter<'a> {
    control: &'a Control,
    client: Option<(url::Url, reqwest::Client)>,
    is_failing: bool,
}

impl<'a> Exporter<'a> {
    pub fn new(control: &'a Control) -> Self {
        control.hub.tracer.switch(settings(control).is_some());
        Self { control, client: None, is_failing: false }
    }

    pub async fn run(&mut self) {
        let mut changes = self.control.hub.supervisor.changes();
        loop {
            _ = tokio::time::timeout(INTERVAL, changes.changed()).await;
            self.control.hub.tracer.switch(settings(self.control).is_some());
            self.flush().await;
        }
    }

    /// What cannot be sent is dropped, and an outage is logged once.
    pub async fn flush(&mut self) {
        let Some((body, settings)) = self.control.hub.tracer.take().zip(settings(self.control))
        else {
            return;
        };
        let error = self.send(&settings, body).await.err();
        if !std::mem::replace(&mut self.is_failing, error.is_some()) {
            error.iter().for_each(|error| tracing::warn!("cannot send traces: {error:#}"));
        }
    }

    async fn send(
        &mut self,
        TraceSettings { endpoint, headers }: &TraceSettings,
        body: Vec<u8>,
    ) -> Result<()> {
        let (caller, references) = (
            self.control.owner(),
            headers.values().chain([endpoint]).flat_map(Template::references).collect(),
        );
        let mut resolver = self.control.hub.supervisor.resolver(references, &caller).await?;
        let base = resolver.text(endpoint)?;
        let url = url::Url::parse(&format!(
            "{}/v1/traces",
            base.trim().trim_end_matches('/').trim_end_matches("/v1/traces")
        ))
        .context("the `endpoint` is not a URL")?;
        let client = match self.client.take().filter(|(known, _)| *known == url) {
            Some((_, client)) => client,
            None => resolver.client(&url)?,
        };
        let request = client
            .post(url.clone())
            .header("content-type", "application/x-protobuf")
            .body(body)
            .timeout(TIME_LIMIT);
        self.client = Some((url, client));
        let status = resolver.send(request, headers).await?;
        ensure!(status.is_success(), "the collector answered {status}");
        Ok(())
    }
}
