//! An MCP server that fetches public pages as Markdown.

#![cfg_attr(not(test), deny(clippy::unwrap_used))]

mod addresses;
mod download;
mod markdown;
mod page;

pub use addresses::Exception;
pub use markdown::{CONVERTER, converter_main};

use anyhow::{Context, Result};
use khabot_kit::{Call, CallToolResult, Effect, ServerHandler, Toolbox};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const USUAL_LENGTH: usize = 18_000;

pub fn server(exceptions: Vec<Exception>) -> impl ServerHandler {
    Toolbox::new("web", exceptions).tool("fetch", Effect::Sends, Fetch::run)
}

/// Fetch a public web page as Markdown, or a text file or an image.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fetch {
    url: String,
    /// The first character, for a long page.
    offset: Option<usize>,
    /// How many characters (18000).
    limit: Option<usize>,
}

impl Fetch {
    async fn run(self, exceptions: Arc<Vec<Exception>>, _: Call) -> Result<CallToolResult> {
        let fetch = async {
            let url = self.url.trim().parse().context("it is not a full URL")?;
            let download = download::get(url, &exceptions).await?;
            let (offset, limit) = (self.offset.unwrap_or(0), self.limit.unwrap_or(USUAL_LENGTH));
            page::present(&download, offset, limit).await
        };
        let late = format!("it took more than {} s", TIME_LIMIT.as_secs());
        let outcome = tokio::time::timeout(TIME_LIMIT, fetch).await.ok().context(late).flatten();
        outcome.with_context(|| format!("cannot fetch {:.200}", self.url))
    }
}
