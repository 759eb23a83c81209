//! `khabot tools` and `khabot call`.

use super::control_client;
use super::{Consent, Format, Place, output, success_if};
use crate::api::control::{ControlApiClient, ExposureCost, NEEDS_CONFIRMATION, Tools};
use crate::config::Home;
use crate::hub::ToolSummary;

use crate::wire::{MAX_FRAME, Raw, too_large};
use anyhow::{Context, Result, ensure};
use jsonrpsee::core::client::Error;
use std::io::Read;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct List {
    /// Only this server's tools.
    server: Option<String>,
    /// Only what this profile allows.
    #[arg(long)]
    profile: Option<String>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Call {
    /// The name that `khabot tools` shows.
    tool: String,
    /// A JSON object, `-` to read one from stdin, or key=value pairs.
    #[arg(value_name = "JSON | key=value")]
    arguments: Vec<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    format: Format,
}

pub async fn list(home: &Home, List { server, profile, place, format }: List) -> Result<ExitCode> {
    let listed = control_client::or_start(home)?.tools(place.origin()?, server, profile).await?;
    if format.json {
        output::json(&listed)?;
    } else {
        show(&listed.tools)?;
        show_costs(&listed)?;
    }
    output::warnings(&listed.problems);
    if listed.tools.is_empty() && listed.problems.is_empty() {
        output::note(format_args!(
            "There are no tools. Run `khabot add`, or put a script in {}.",
            home.tools().display()
        ));
    }
    Ok(ExitCode::SUCCESS)
}

pub fn show(tools: &[ToolSummary]) -> Result<()> {
    output::table(tools.iter().map(|tool| [tool.name.clone(), summary(tool)]))
}

fn show_costs(Tools { servers, exposure, .. }: &Tools) -> Result<()> {
    if servers.is_empty() {
        return Ok(());
    }
    let rows = servers.iter().map(|cost| {
        [
            cost.name.clone(),
            output::count(cost.tools, "tool"),
            format!("about {} tokens", cost.tokens),
        ]
    });
    output::line("")?;
    output::table(rows)?;
    let ExposureCost { profile, exposure, tools, tokens, saved_tokens } = exposure;
    let (exposure, tools) = (format!("{exposure:?}").to_lowercase(), output::count(*tools, "tool"));
    let saving =
        if *saved_tokens > 0 { format!(", which saves {saved_tokens}") } else { String::new() };
    output::line(format_args!(
        "\nWith `{exposure}` exposure, profile `{profile}` lists {tools} in about {tokens} tokens{saving}."
    ))
}

fn summary(tool: &ToolSummary) -> String {
    output::clipped(tool.description.trim().lines().next().unwrap_or_default(), 80)
}

pub async fn call(
    home: &Home,
    Call { tool, arguments, consent, place, format }: Call,
) -> Result<ExitCode> {
    let (mut object, mut pairs) = (None, Vec::new());
    for argument in arguments {
        if argument == "-" || argument.trim_start().starts_with(['{', '[']) {
            ensure!(
                object.replace(json_object(argument)?).is_none(),
                "give one JSON object, not several"
            );
        } else {
            let (key, value) = argument
                .split_once('=')
                .with_context(|| format!("`{argument}` is neither a JSON object nor key=value"))?;
            pairs.push((key.into(), value.into()));
        }
    }
    let origin = place.origin()?;
    super::note_scratch(home, &origin, "servers run");
    let client = control_client::or_start(home)?;
    let call = |confirmed| {
        client.call(
            origin.clone(),
            tool.clone(),
            object.clone(),
            Some(pairs.clone()),
            Some(confirmed),
        )
    };
    let result = match call(consent.yes).await {
        Err(Error::Call(error)) if error.code() == NEEDS_CONFIRMATION => {
            consent.require(error.message())?;
            call(true).await
        }
        outcome => outcome,
    }?;
    let is_error = result.has_flag("isError");
    match readable(&result) {
        _ if format.json => output::line(result.text())?,
        text if is_error => output::note(format_args!("error: {text}")),
        text => output::line(text.strip_suffix('\n').unwrap_or(&text))?,
    }
    success_if(!is_error)
}

fn json_object(argument: String) -> Result<Raw> {
    let text = match &*argument {
        "-" => std::io::read_to_string(std::io::stdin().take(MAX_FRAME as u64))?,
        _ => argument,
    };
    ensure!(text.len() < MAX_FRAME, too_large());
    let value = Raw::parse(text.trim_start_matches('\u{feff}'))
        .context("the arguments are not valid JSON")?;
    ensure!(value.is_object(), "the arguments must be a JSON object");
    Ok(value)
}

fn readable(result: &Raw) -> String {
    let block = |block: &Raw| {
        let block = block.member("resource").as_ref().unwrap_or(block).object().unwrap_or_default();
        match block.get("text") {
            Some(text) => text.plain().into_owned(),
            None => {
                let labels =
                    ["type", "mimeType", "uri"].into_iter().filter_map(|key| block.string(key));
                format!("[{}; --json shows it]", labels.collect::<Vec<_>>().join(" "))
            }
        }
    };
    let blocks = result.member("content").and_then(|content| content.items()).unwrap_or_default();
    match result.member("structuredContent").filter(|_| blocks.is_empty()) {
        Some(structured) => structured.text().into(),
        None => blocks.iter().map(block).collect::<Vec<_>>().join("\n"),
    }
}
