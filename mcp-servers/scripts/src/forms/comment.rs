//! A documentation comment: a description, and then lines that start with `@tag`.

use super::{Language, Source};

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
        let is_python = source.language() == Language::Python;
        while let Some((line, number)) = numbered.next() {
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
            } else if is_preamble(line)
                || (is_python && (line.starts_with("import ") || line.starts_with("from ")))
            {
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
        Self::of_lines(lines.zip(first..))
    }

    fn of_lines<'a>(lines: impl Iterator<Item = (&'a str, usize)>) -> Self {
        let (mut comment, mut is_in_tag) = (Self::default(), false);
        for (text, line) in
            lines.flat_map(|(text, line)| split_at_tags(text).map(move |part| (part, line)))
        {
            let is_rule = text.len() > 2 && text.chars().all(|letter| "-=*#~".contains(letter));
            let lower = text.to_lowercase();
            if is_rule || PRAGMAS.iter().any(|pragma| lower.starts_with(pragma)) {
                continue;
            }
            is_in_tag &= !text.is_empty();
            match (text.strip_prefix('@'), comment.tags.last_mut()) {
                (Some(tag), _) => {
                    let (name, text) = tag.split_at(
                        tag.find(|letter: char| letter.is_whitespace() || letter == '{')
                            .unwrap_or(tag.len()),
                    );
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

    pub fn is_read_only(&self) -> bool {
        let is_denial =
            |text: &str| ["false", "no", "0"].iter().any(|word| text.eq_ignore_ascii_case(word));
        self.tags.iter().any(|tag| tag.name == "readonly" && !is_denial(&tag.text))
    }
}

/// Lines that people put above a script's description.
fn is_preamble(line: &str) -> bool {
    let starts = ["<?php", "set -", "shopt ", "IFS=", "use ", "'use ", "\"use "];
    line.is_empty() || starts.iter().any(|start| line.starts_with(start))
}

/// One line may hold several tags.
fn split_at_tags(line: &str) -> impl Iterator<Item = &str> {
    let is_tag = |at: &usize| {
        ["@param ", "@return", "@readonly"].iter().any(|tag| line[*at..].starts_with(tag))
    };
    let (ends, mut start) = (line.match_indices(" @").map(|(at, _)| at + 1).filter(is_tag), 0);
    Vec::from_iter(
        ends.chain([line.len()]).map(|end| line[std::mem::replace(&mut start, end)..end].trim()),
    )
    .into_iter()
}
