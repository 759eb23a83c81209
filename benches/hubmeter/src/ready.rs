//! Time from spawning a command to its first complete tool list.

use crate::client::{Client, Target};
use crate::{Result, backend, process, round1};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

#[derive(clap::Args)]
pub struct Args {
    /// Keep asking until the list has at least this many tools.
    #[arg(long, default_value_t = 1)]
    expect_tools: usize,
    /// For hubs that hide their catalogue: call this tool in place of tools/list, and count
    /// the `hubmeter backend` tools in its answer.
    #[arg(long)]
    list_tool: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Serialize)]
struct Report {
    initialize_ms: f64,
    ready_ms: f64,
    tools: usize,
    attempts: u32,
    relist_ms: f64,
    cpu_ms: Option<f64>,
    #[serde(flatten)]
    memory: process::Memory,
}

pub async fn run(args: Args) -> Result<()> {
    let millis = |since: Instant| round1(since.elapsed().as_secs_f64() * 1e3);
    let started = Instant::now();
    let mut spawned = args.target.spawn()?;
    let pid = spawned.as_ref().ok_or("ready needs a command to start")?.pid;
    let mut last = String::from("no answer yet");
    let measure = async {
        let client = args.target.connect(&mut spawned).await?;
        let initialize_ms = millis(started);
        let mut attempts = 0;
        let tools = loop {
            attempts += 1;
            match count(&client, args.list_tool.as_deref()).await {
                Ok(tools) if tools >= args.expect_tools => break tools,
                Ok(tools) => last = format!("{tools} tools listed"),
                Err(error) => last = error.to_string(),
            }
            // Back off, so that polling does not slow a slow start further.
            sleep((started.elapsed() / 20).max(Duration::from_millis(2))).await;
        };
        let ready_ms = millis(started);
        let cpu_ms = process::cpu_micros(pid).map(|micros| round1(micros / 1e3));
        let memory = process::memory(Some(pid));
        let again = Instant::now();
        count(&client, args.list_tool.as_deref()).await?;
        let relist_ms = millis(again);
        Result::Ok(Report { initialize_ms, ready_ms, tools, attempts, relist_ms, cpu_ms, memory })
    };
    let report = timeout(args.target.timeout(), measure).await;
    if let Some(spawned) = spawned {
        spawned.stop().await;
    }
    let report = report.map_err(|_| format!("timed out: {last}"))??;
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}

/// The number of tools on offer, over all pages.
async fn count(client: &Client, list_tool: Option<&str>) -> Result<usize> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        tools: Vec<IgnoredAny>,
        next_cursor: Option<String>,
    }
    #[derive(Deserialize)]
    struct Answer {
        content: Box<serde_json::value::RawValue>,
    }
    if let Some(name) = list_tool {
        let params = json!({"name": name, "arguments": {}}).to_string();
        let reply = client.request("tools/call", Some(name), &params).await?;
        let answer: Answer = serde_json::from_str(&reply.result)?;
        return Ok(answer.content.get().matches(backend::MARKER).count());
    }
    let (mut total, mut params) = (0, json!({}));
    loop {
        let reply = client.request("tools/list", None, &params.to_string()).await?;
        let page: Page = serde_json::from_str(&reply.result)?;
        total += page.tools.len();
        match page.next_cursor {
            Some(cursor) => params = json!({"cursor": cursor}),
            None => return Ok(total),
        }
    }
}
