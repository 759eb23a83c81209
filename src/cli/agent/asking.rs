//! Puts what a task waits for to the person at the terminal. None stands for Ctrl-C.

use crate::agents::Answer;
use crate::cli::output;
use crate::store::shelf::{Need, Waiting};
use anyhow::Result;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, DefaultEditor};
use serde_json::{Map, Value};

pub fn editor(is_terminal: bool) -> Result<DefaultEditor> {
    // It writes to the terminal itself, as stdout may be redirected.
    let behavior = if is_terminal { Behavior::PreferTerm } else { Behavior::Stdio };
    Ok(DefaultEditor::with_config(rustyline::Config::builder().behavior(behavior).build())?)
}

fn read(prompt: &str) -> Result<Option<String>> {
    match editor(true)?.readline(&output::inert(prompt)) {
        Err(ReadlineError::Interrupted | ReadlineError::Eof) => Ok(None),
        line => Ok(Some(line?.trim().into())),
    }
}

pub fn ask(waiting: &Waiting) -> Result<Option<Answer>> {
    output::note(&waiting.message);
    // What was typed before the question appeared is no answer to it.
    _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
    match (waiting.kind, &waiting.schema) {
        (Need::Ask, _) => approval(waiting),
        (Need::Question, _) => {
            Ok(read("> ")?
                .map(|text| if text.is_empty() { Answer::No } else { Answer::Text(text) }))
        }
        (_, Some(schema)) => form(schema),
        (_, None) => Ok(None),
    }
}

fn approval(ask: &Waiting) -> Result<Option<Answer>> {
    let rules = ask.rules.join("`, `");
    let always = match ask.can_be_allowed {
        _ if rules.is_empty() => String::new(),
        true => format!(", [a]lways (saves `{rules}` under `allow`)"),
        false => ", [a]lways in this chat".into(),
    };
    while let Some(line) = read(&format!("[y]es once{always}, or [N]o? "))? {
        match &*line.to_lowercase() {
            "y" | "yes" | "o" | "once" => return Ok(Some(Answer::Once)),
            "a" | "always" if !always.is_empty() => return Ok(Some(Answer::Always)),
            "" | "n" | "no" => return Ok(Some(Answer::No)),
            _ => {}
        }
    }
    Ok(None)
}

/// Leaving every field empty declines.
fn form(schema: &Value) -> Result<Option<Answer>> {
    let fields = schema["properties"].as_object().cloned().unwrap_or_default();
    if fields.is_empty() {
        return Ok(read("Accept? [y/N] ")?.map(|line| {
            if line.starts_with(['y', 'Y']) { Answer::Form(Map::new().into()) } else { Answer::No }
        }));
    }
    loop {
        let mut content = Map::new();
        for (name, field) in &fields {
            let kind = field.get("enum").unwrap_or(&field["type"]).to_string().replace('"', "");
            let Some(line) =
                read(&format!("{} ({kind}): ", field["title"].as_str().unwrap_or(name)))?
            else {
                return Ok(None);
            };
            if !line.is_empty() {
                let typed = serde_json::from_str(&line).ok().filter(|_| field["type"] != "string");
                content.insert(name.clone(), typed.unwrap_or(line.into()));
            }
        }
        if content.is_empty() {
            return Ok(Some(Answer::No));
        }
        let content = content.into();
        match khabot_kit::Validator::new(schema)
            .ok()
            .and_then(|validator| validator.faults(&content))
        {
            Some(faults) => output::note(faults),
            None => return Ok(Some(Answer::Form(content))),
        }
    }
}
