//! A documentation comment: a description, and then lines that start with `@tag`.

use super::{Language, Source};
use crate::problem::{Problem, Result};
use crate::script::Options;
use khabot_sandbox::Policy;
use std::time::Duration;

/// Openers and closers. PowerShell has the second.
const BLOCKS: [(&str, &str); 4] =
    [("/*", "*/"), ("<#", "#>"), ("\"\"\"", "\"\"\""), ("'''", "'''")];
const LINE_MARKS: [&str; 4] = ["#", "//", "--", ";"];
/// How comments begin that are meant for other programs.
const PRAGMAS: [&str; 12] = [
    "-*-",
    "coding:",
    "coding=",
    "copyright",
    "eslint",
    "frozen_string_literal",
    "mypy:",
    "pylint:",
    "ruff:",
    "shellcheck ",
    "spdx-",
    "vim:",
];

#[derive(Default)]
pub struct Comment {
    pub description: String,
    pub tags: Vec<Tag>,
}

pub struct Tag {
    /// In lower case.
    pub name: String,
    pub text: String,
    pub line: usize,
}

impl Comment {
    /// The comments before the first code. A module's docstring counts, and outranks the others.
    pub fn leading(source: &Source) -> Self {
        let (mut lines, mut docstring) = (Vec::new(), None);
        let mut numbered = source.text.lines().map(str::trim).zip(1..);
        while let Some((line, number)) = numbered.next() {
            let is_python = source.language() == Language::Python;
            let opening = if is_python { line.strip_prefix('r').unwrap_or(line) } else { line };
            if let Some((open, close)) = BLOCKS.iter().find(|(open, _)| opening.starts_with(open)) {
                let start = lines.len();
                for (line, number) in
                    [(&opening[open.len()..], number)].into_iter().chain(&mut numbered)
                {
                    let text = line.split(close).next().unwrap_or_default();
                    lines.push((text.trim_start_matches('*').trim(), number));
                    if line.contains(close) {
                        break;
                    }
                }
                docstring = docstring.or(is_python.then_some(start..lines.len()));
            } else if line == "# /// script" {
                numbered.find(|(line, _)| *line == "# ///");
            } else if let Some(mark) = LINE_MARKS.iter().find(|mark| line.starts_with(**mark)) {
                let text = line.trim_start_matches(|letter| mark.contains(letter)).trim();
                lines.extend((!line.starts_with("#!")).then_some((text, number)));
            } else if is_preamble(line) {
                lines.push(("", number));
            } else {
                break;
            }
        }
        let mut comment = Self::of_lines(lines.iter().copied());
        if let Some(docstring) = docstring {
            comment.description = Self::of_lines(lines[docstring].iter().copied()).description;
        }
        comment
    }

    /// A `/** … */` comment that starts on line `first`.
    pub fn of_block(text: &str, first: usize) -> Self {
        let inside = text.trim_start_matches("/*").trim_end_matches("*/");
        let lines = inside.lines().map(|line| line.trim().trim_start_matches('*').trim());
        // One line may hold several tags.
        Self::of_lines(lines.zip(first..).flat_map(|(line, number)| {
            let mut starts: Vec<_> = line.match_indices(" @").map(|(at, _)| at + 1).collect();
            starts.retain(|at| {
                ["@param ", "@return", "@readonly"].iter().any(|tag| line[*at..].starts_with(tag))
            });
            let ends = starts.clone().into_iter().chain([line.len()]);
            [0].into_iter()
                .chain(starts)
                .zip(ends)
                .map(move |(start, end)| (line[start..end].trim(), number))
        }))
    }

    fn of_lines<'a>(lines: impl Iterator<Item = (&'a str, usize)>) -> Self {
        let (mut comment, mut is_in_tag) = (Self::default(), false);
        for (text, line) in lines {
            let is_rule = text.len() > 2 && text.chars().all(|letter| "-=*#~".contains(letter));
            let lower = text.to_lowercase();
            if is_rule || PRAGMAS.iter().any(|pragma| lower.starts_with(pragma)) {
                continue;
            }
            is_in_tag &= !text.is_empty();
            match (text.strip_prefix('@'), comment.tags.last_mut()) {
                (Some(tag), _) => {
                    let (name, text) =
                        tag.split_at(tag.find([' ', '\t', '{']).unwrap_or(tag.len()));
                    let name = name.trim_end_matches(':').to_lowercase().replace(['-', '_'], "");
                    comment.tags.push(Tag { name, text: text.trim().into(), line });
                    // Only these have text that runs on.
                    is_in_tag = !text.is_empty()
                        && !["sandbox", "timeout"].iter().any(|name| lower[1..].starts_with(name));
                }
                (None, Some(tag)) if is_in_tag => tag.text.extend([" ", text]),
                (None, _) if text.is_empty() && comment.description.ends_with("\n\n") => {}
                (None, _) => comment.description.extend([text, "\n"]),
            }
        }
        let tagged = comment.tags.iter().find(|tag| tag.name == "description");
        comment.description = tagged.map_or(&comment.description, |tag| &tag.text).trim().into();
        comment
    }

    pub fn has(&self, name: &str) -> bool {
        self.tags.iter().any(|tag| tag.name == name)
    }

    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        for Tag { name, text, line } in &self.tags {
            let problem = |fix: &str| {
                Problem::new(format!("`@{name} {text}` is not valid"), fix).on_line(*line)
            };
            match name.as_str() {
                "readonly" => options.is_read_only = !text.eq_ignore_ascii_case("false"),
                "timeout" => {
                    let limit = text.trim_end_matches('s').trim().parse().ok().and_then(time_limit);
                    options.time_limit =
                        Some(limit.ok_or_else(|| problem("give seconds, as in `@timeout 600`"))?);
                }
                "sandbox" => {
                    let network = text.eq_ignore_ascii_case("network");
                    if !network && !text.is_empty() {
                        return Err(problem("write `@sandbox` or `@sandbox network`"));
                    }
                    options.sandbox = Some(Policy { network, ..Policy::default() });
                }
                // A slip here would lose a parameter, or the sandbox.
                _ if let Some(meant) =
                    ["param", "sandbox"].iter().find(|known| is_slip_for(name, known)) =>
                {
                    return Err(problem(&format!("did you mean `@{meant}`?")));
                }
                _ => {}
            }
        }
        Ok(options)
    }
}

fn is_slip_for(name: &str, known: &str) -> bool {
    name != known && strsim::damerau_levenshtein(name, known) <= known.len() / 3
}

/// Lines that people put above a script's description.
fn is_preamble(line: &str) -> bool {
    line.is_empty() || line == "<?php" || line.starts_with("set -") || line.contains("use strict")
}

/// Up to a day.
pub fn time_limit(seconds: f64) -> Option<Duration> {
    (seconds > 0.0 && seconds <= 86_400.0).then(|| Duration::from_secs_f64(seconds))
}
