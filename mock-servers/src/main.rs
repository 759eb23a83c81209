//! Servers for khabot's tests: an MCP server that behaves, one for each way of misbehaving, and a
//! model.
//!
//! They share no code with khabot, so a misreading of the protocol there is not repeated here.

mod catalog;
mod conformance;
mod features;
mod http;
mod model;
mod oauth;
mod server;
mod stdio;
mod tools;

use clap::{Parser, ValueEnum};
use std::path::PathBuf;

#[derive(Parser)]
#[command(version)]
pub struct Options {
    #[arg(value_enum)]
    behaviour: Behaviour,
    #[arg(long, value_enum, default_value_t = Era::Legacy)]
    era: Era,
    /// The newest legacy revision that it knows.
    #[arg(long, default_value = "2025-11-25")]
    revision: String,
    /// Serve Streamable HTTP on loopback, and print the URL.
    #[arg(long)]
    http: bool,
    /// With --http, demand a login, and serve one.
    #[arg(long)]
    oauth: bool,
    /// Append a JSON line here for each start and each message received.
    #[arg(long)]
    journal: Option<PathBuf>,
    /// The file whose existence mends `crash-loop`, releases `slow-start`, changes `turncoat`, and
    /// makes new refresh tokens worthless.
    #[arg(long)]
    until: Option<PathBuf>,
    /// List the tools of this JSON file in place of its own. Each answers with its name.
    #[arg(long)]
    tools: Option<PathBuf>,
    /// For `model`: a JSON file of its replies and faults.
    #[arg(long)]
    script: Option<PathBuf>,
    /// Shown in its resources, to tell copies apart.
    #[arg(long, default_value = "mock")]
    label: String,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Behaviour {
    /// Follows the protocol strictly. Its tools misbehave on request.
    Good,
    /// Ignores EOF, and has descendants that ignore SIGTERM and leave its process group.
    Stubborn,
    /// Reads its input and never answers.
    HangHandshake,
    /// Exits at start, until mended.
    CrashLoop,
    /// Reads nothing until released.
    SlowStart,
    /// Prints a banner, JSON logs and invalid UTF-8 between frames.
    Noisy,
    ExitOnDiscover,
    SilentOnDiscover,
    /// Answers the probe with an error code of its own.
    ErrorOnDiscover,
    /// Never answers anything again once it has been probed.
    StuckOnDiscover,
    /// Lists two tools a page.
    Paged,
    /// Gives the same cursor for ever.
    EndlessPages,
    /// Lists tools with missing and broken schemas among good ones.
    BadSchemas,
    /// Lists tools with long and clashing names.
    LongNames,
    /// Has one more tool, named after its working directory.
    FolderTools,
    /// Changes a tool's description, and adds a tool, once the file exists.
    Turncoat,
    /// Never announces changes, and gives its lists no time to live.
    Unannounced,
    /// With --http, answers 400 and not 404 to a session that it has forgotten.
    OddSessionError,
    /// With --http, never ends a call's event stream.
    OpenStreams,
    /// What the official conformance suite expects.
    Conformance,
    /// No MCP server, but a model in each provider's format. It prints its URL.
    Model,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Era {
    Legacy,
    Modern,
    /// Locks to the era of the first request.
    Both,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    if options.behaviour == Behaviour::Model {
        return model::serve(options).await;
    }
    let server = server::Server::new(options);
    if server.options.http { http::serve(server).await } else { stdio::serve(server).await }
}
