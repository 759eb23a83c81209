//! `khabot agents` and `khabot prompt`.

use crate::agents::{DEFAULT_AGENT, tokens};
use crate::api::control::AgentsApiClient;
use crate::cli::control_client;
use crate::cli::{Format, Place, output};
use crate::config::Home;
use crate::store::shelf::Mode;
use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Prompt {
    #[arg(default_value = DEFAULT_AGENT)]
    agent: String,
    /// How the agent is invoked.
    #[arg(long, value_enum, default_value_t)]
    mode: Mode,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

pub async fn list(home: &Home, List { place, format }: List) -> Result<ExitCode> {
    let list = control_client::or_start(home)?.agents(place.origin()?).await?;
    if format.json {
        output::json(&list)?;
    } else {
        output::table(list.agents.iter().map(|agent| {
            let (source, model) = (
                format!("{:?}", agent.source).to_lowercase(),
                agent.model.clone().unwrap_or("no model".into()),
            );
            [
                agent.name.clone(),
                source,
                model,
                output::clipped(agent.description.lines().next().unwrap_or_default(), 80),
            ]
        }))?;
    }
    output::warnings(&list.problems);
    Ok(ExitCode::SUCCESS)
}

pub async fn prompt(
    home: &Home,
    Prompt { agent, mode, place, format }: Prompt,
) -> Result<ExitCode> {
    let prompt = control_client::or_start(home)?.prompt(place.origin()?, agent, mode).await?;
    if format.json {
        output::json(&prompt)?;
    } else {
        for layer in &prompt.layers {
            let files = Vec::from_iter(layer.sources.iter().map(|path| path.display().to_string()))
                .join(", ");
            let source = if files.is_empty() { "built in" } else { &files };
            output::line(format_args!(
                "── {} · {source} · {} of {} tokens\n{}\n",
                layer.name, layer.tokens, layer.budget, layer.text
            ))?;
        }
        let (names, for_tools) = (
            prompt.tools.iter().map(|tool| &*tool.name),
            tokens(&serde_json::to_string(&prompt.tools)?),
        );
        output::line(format_args!(
            "── tools in context · {for_tools} tokens\n{}\n",
            Vec::from_iter(names).join(", ")
        ))?;
        output::line(format_args!("About {} tokens in all.", tokens(&prompt.text()) + for_tools))?;
    }
    output::warnings(&prompt.warnings);
    Ok(ExitCode::SUCCESS)
}
