//! `schedules` and `alertChannels`.

use super::reader::{Fields, Node, Result};
use super::server::{path, template, templates};
use super::{Retention, Rule, Template};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub agent: String,
    pub cron: Cron,
    /// None for the system's.
    pub timezone: Option<TimeZone>,
    pub input: String,
    pub workspace: Option<Template>,
    pub on_conflict: Conflict,
    /// Ticks that were missed are made up for with one.
    pub catches_up: bool,
    pub heartbeat: bool,
    pub alert_channel: Option<String>,
    pub allow: Vec<String>,
    pub retention: Option<Retention>,
    pub enabled: bool,
}

/// What a tick does while the task of the last is still there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conflict {
    Skip,
    Queue,
    Replace,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlertChannel {
    Webhook {
        url: Template,
        headers: BTreeMap<String, Template>,
    },
    /// A program and its arguments.
    Command(Vec<String>),
    Tool {
        name: String,
        arguments: Map<String, Value>,
    },
}

impl Schedule {
    pub(super) fn read(node: Node) -> Result<Self> {
        let text = |node: Node| Ok(node.text()?.trim().to_owned());
        let zone = |name: &str| {
            TimeZone::get(name.trim())
                .map_err(|_| format!("`{name}` is not a time zone such as Europe/Paris"))
        };
        let input = |node: Node| {
            text(node).or_else(|_| {
                Ok(node.fields(|input| input.get("prompt", text))?.unwrap_or_default())
            })
        };
        let conflicts =
            [("skip", Conflict::Skip), ("queue", Conflict::Queue), ("replace", Conflict::Replace)];
        node.strict_fields(|fields| {
            let schedule = Self {
                agent: fields.get("agent", text)?.unwrap_or("default".into()),
                timezone: fields.get("timezone", |node| node.parsed(zone))?,
                input: fields.any(&["input", "prompt"], input)?.unwrap_or_default(),
                workspace: fields.get("workspace", path)?,
                on_conflict: fields
                    .get("onConflict", |node| node.choice(&conflicts))?
                    .unwrap_or(Conflict::Skip),
                catches_up: fields
                    .get("missed", |node| node.choice(&[("once", true), ("skip", false)]))?
                    .unwrap_or(true),
                heartbeat: fields.get("heartbeat", Node::flag)?.unwrap_or(false),
                alert_channel: fields.get("alertChannel", text)?,
                allow: fields.list("allow", |rule| Ok(rule.parsed(Rule::parse)?.text))?,
                retention: fields.get("retention", |node| node.fields(Retention::read))?,
                enabled: fields.get("enabled", Node::flag)?.unwrap_or(true),
                cron: fields
                    .get("cron", |node| node.parsed(cron))?
                    .ok_or_else(|| node.problem("it needs a `cron`"))?,
            };
            Ok(schedule)
        })
    }

    pub fn zone(&self) -> TimeZone {
        self.timezone.clone().unwrap_or_else(TimeZone::system)
    }

    pub fn tick_after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone());
        Some(self.cron.find_next_occurrence(&whole, false).ok()?.timestamp())
    }

    /// The last tick that is not after `time`.
    pub fn tick_until(&self, time: Timestamp) -> Option<Timestamp> {
        let whole = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone());
        Some(self.cron.find_previous_occurrence(&whole, true).ok()?.timestamp())
    }
}

/// As in Vixie cron, a list of hours is as fixed as one hour when the clocks change.
fn cron(text: &str) -> std::result::Result<Cron, String> {
    let parser = CronParser::builder()
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .year(Year::Disallowed)
        .build();
    let cron = parser
        .parse(text.trim())
        .map_err(|error| format!("`{text}` is not a cron line of five or six fields: {error}"))?;
    let start = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
    cron.find_next_occurrence(&start, false)
        .map(|_| cron)
        .map_err(|_| format!("`{text}` never comes"))
}

/// Puts a variable for `{message}`, quoted as its place needs, so the message cannot become a command.
fn with_variable(line: &str) -> String {
    let (mut quote, mut is_escaped) = (None, false);
    let parts = line.split_inclusive("{message}").map(|part| {
        for letter in part.chars() {
            match (quote, letter) {
                _ if std::mem::take(&mut is_escaped) => {}
                (None | Some('"'), '\\') => is_escaped = true,
                (None, '"' | '\'') => quote = Some(letter),
                (Some(open), _) if open == letter => quote = None,
                _ => {}
            }
        }
        let outside = quote.map(String::from).unwrap_or_default();
        part.replace("{message}", &format!("{outside}\"$KHABOT_MESSAGE\"{outside}"))
    });
    parts.collect()
}

impl AlertChannel {
    pub(super) fn read(node: Node) -> Result<Self> {
        node.strict_fields(|fields: &mut Fields| {
            let command = |node: Node| match node.is_list() {
                true => node.list(|word| word.text().map(String::from)),
                false => Ok(vec!["/bin/sh".into(), "-c".into(), with_variable(node.text()?)]),
            };
            let (headers, arguments) =
                (fields.get("headers", templates)?, fields.get("arguments", Node::object)?);
            match (
                fields.get("webhook", template)?,
                fields.get("command", command)?,
                fields.get("tool", Node::text)?,
            ) {
                (Some(url), None, None) => {
                    Ok(Self::Webhook { url, headers: headers.unwrap_or_default() })
                }
                (None, Some(words), None) if !words.is_empty() => Ok(Self::Command(words)),
                (None, None, Some(name)) => Ok(Self::Tool {
                    name: name.trim().into(),
                    arguments: arguments.unwrap_or_default(),
                }),
                _ => Err(node.problem("it needs one of `webhook`, `command` and `tool`")),
            }
        })
    }
}
