//! `read_result`: a path picks a part, a pattern picks lines of that, and offset and limit a page.

use super::cutting::{PAGE, key};
use super::{json_path, mistake, text_result};
use crate::hub::Session;
use crate::hub::relay::Setback;
use crate::store::results::{self, StoredResult};
use crate::supervisor::Caller;
use crate::wire::{Object, Raw};
use anyhow::{Context, Result, ensure};
use std::fmt::Write;

const MAX_MATCHES: usize = 10_000;
/// How much of a long line is shown on each side of a match, and of the match, in bytes.
const AROUND: usize = 150;
const MAX_MATCH: usize = 2000;

impl Session {
    pub(super) async fn read_result(
        &self,
        caller: &Caller,
        arguments: Object,
    ) -> Result<Raw, Setback> {
        let (folder, name) = (
            self.hub.home.results(),
            key(caller, arguments.string("id").unwrap_or_default().trim()),
        );
        let read = move || {
            let stored = results::load(&folder, &name)?;
            page(
                stored.context("there is no result with that id; old ones make room for new")?,
                &arguments,
            )
        };
        let text = crate::store::blocking(read).await;
        text.map(|text| text_result(&text)).map_err(|error| mistake(format!("{error:#}")))
    }
}

fn page(StoredResult { mut text, structured }: StoredResult, arguments: &Object) -> Result<String> {
    let given = |name| arguments.string(name).filter(|text| !text.is_empty());
    if let Some(path) = given("path") {
        // The text is what the preview showed, so a path most likely means that.
        let mut outcomes = Raw::parse(&text)
            .ok()
            .into_iter()
            .chain(structured.as_deref().map(Raw::from))
            .map(|json| json_path::select(&json, &path));
        let first = outcomes.next().context("the result is not JSON, so it has no paths")?;
        let part = first.or_else(|error| outcomes.find(Result::is_ok).unwrap_or(Err(error)))?;
        text = part.plain().into();
    }
    if let Some(pattern) = given("pattern") {
        text = matches(&text, &pattern)?;
    }
    let number =
        |name| arguments.get(name).and_then(Raw::decode::<f64>).map(|number| number as usize);
    let (offset, limit) =
        (number("offset").unwrap_or(0), number("limit").unwrap_or(PAGE).min(PAGE));
    let (length, end) = (text.chars().count(), offset.saturating_add(limit));
    ensure!(offset == 0 || offset < length, "there are only {length} characters");
    let mut part: String = text.chars().skip(offset).take(limit).collect();
    if end < length {
        write!(part, "\n[Cut at {end} of {length} characters. Go on with offset {end}.]")?;
    }
    Ok(part)
}

/// A line for each, with the offset at which its excerpt starts.
fn matches(text: &str, pattern: &str) -> Result<String> {
    let regex = regex::RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build()
        .context("the pattern is not valid")?;
    // Where the last excerpt ended, in bytes and in characters.
    let (mut lines, mut shown, mut characters) = (String::new(), 0, 0);
    for _ in 0..MAX_MATCHES {
        let Some(found) = (shown < text.len()).then(|| regex.find_at(text, shown)).flatten() else {
            return Ok(if lines.is_empty() { "Nothing matches.".into() } else { lines });
        };
        let earliest = text.ceil_char_boundary(found.start().saturating_sub(AROUND).max(shown));
        let start =
            text[earliest..found.start()].rfind('\n').map_or(earliest, |at| earliest + at + 1);
        let matched = text.floor_char_boundary(found.end().min(found.start() + MAX_MATCH));
        let latest = text.floor_char_boundary(matched + AROUND);
        let end = text[matched..latest].find('\n').map_or(latest, |at| matched + at + 1);
        characters += text[shown..start].chars().count();
        writeln!(lines, "{characters}: {}", text[start..end].trim_end())?;
        // Searching again inside a long match would read the rest of its line each time.
        shown = end.max(found.end());
        characters += text[start..shown].chars().count();
    }
    Ok(lines + "[There are more matches.]")
}
