//! Reads a program's options and positionals from its `--help`.

use crate::argv::Style;
use crate::forms::command_line::{Argument, Command, key_for, main_flag};
use crate::script::{Parameter, array_of, one_of_values, typed};
use anyhow::{Result, ensure};
use serde_json::Value;
use std::collections::HashSet;

/// `words` are the command that printed `text`.
pub fn parse(text: &str, words: &[String]) -> Result<Command> {
    // Some programs show their manual page.
    let text = &text.replace("\nSYNOPSIS\n", "\nusage:\n");
    let lines: Vec<_> = text.lines().collect();
    let is_usage = |line: &&str| line.trim_start().to_lowercase().starts_with("usage:");
    let usage = lines.iter().position(is_usage);
    // argparse cannot take a value that starts with `-` in a word of its own.
    let is_argparse = text.contains("show this help message");
    let entries = entries(
        &lines,
        usage.map_or(0..0, |start| start..start + usage_lines(&lines[start..]).len()),
    );
    let mut arguments: Vec<_> =
        entries.iter().filter_map(|(head, help)| option(head, help, is_argparse)).collect();
    let mut seen = HashSet::new();
    arguments.retain(|argument| seen.insert(argument.parameter.name.clone()));
    ensure!(
        usage.is_some() || !arguments.is_empty(),
        "its --help shows no usage and no options:\n{:.500}\nhint: write its tool.json yourself",
        text.trim()
    );
    let synopsis = usage.map(|start| usage_lines(&lines[start..]).join(" "));
    let synopsis = synopsis.as_deref().and_then(|line| Some(line.split_once(':')?.1));
    for mut positional in synopsis.map_or_else(
        || vec![Parameter::new("args", array_of(typed("string")), false)],
        |line| positionals(line, words),
    ) {
        let has_list = lines
            .iter()
            .any(|line| line.trim_end().to_lowercase().trim_end_matches(':').ends_with("commands"))
            || text.contains("} ...")
            || text.contains("<command>");
        ensure!(
            !(["command", "subcommand"].contains(&&*positional.name) && has_list),
            "it has subcommands\nhint: wrap one of them, as in `khabot wrap {} SUBCOMMAND`",
            words.join(" ")
        );
        let entry = entries
            .iter()
            .find(|(head, _)| name_of(head) == positional.name && !head.starts_with('-'));
        positional = positional.described(entry.map(|(_, help)| help.as_str()));
        arguments.push(Argument { parameter: positional, style: Style::Alone });
    }
    // Where the usage places `--` itself, what precedes it means something else after it.
    let takes_the_rest = synopsis.is_some_and(|line| line.contains("[--]"));
    Ok(Command { help: summary(&lines), arguments, takes_the_rest, ..Command::default() })
}

/// The first sentence of prose, or what a manual page says after the name.
fn summary(lines: &[&str]) -> String {
    let named = lines.iter().skip_while(|line| **line != "NAME").nth(1);
    if let Some((_, text)) = named.and_then(|line| line.split_once(" - ")) {
        return text.into();
    }
    let is_prose = |line: &&&str| {
        let text = line.trim();
        indent(line) <= 2
            && text.starts_with(char::is_alphabetic)
            && !text.contains(['[', ':', '@'])
            && !text.contains("  ")
    };
    let prose =
        lines.iter().take(40).skip_while(|line| !is_prose(line)).take_while(is_prose).take(5);
    let text = Vec::from_iter(prose.map(|line| line.trim())).join(" ");
    text.split_inclusive(". ").next().unwrap_or_default().trim().into()
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The first form of the usage, which may run on over lines of brackets and lower-case names.
fn usage_lines<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let program =
        lines.iter().take(2).flat_map(|line| line.split_whitespace()).nth(1).unwrap_or_default();
    let first = if lines[0].trim().len() == "usage:".len() { 2 } else { 1 };
    let runs_on = |line: &&&str| {
        indent(line) > 6
            && !line.trim_start().starts_with(program)
            && !line.trim_start().starts_with("or:")
    };
    lines.iter().take(first).chain(lines.iter().skip(first).take_while(runs_on)).copied().collect()
}

/// Indented lines as a head and its help, which starts after two spaces or on deeper lines.
fn entries<'a>(lines: &[&'a str], usage: std::ops::Range<usize>) -> Vec<(&'a str, String)> {
    let (mut entries, mut open_at) = (Vec::<(&str, String)>::new(), None);
    for (_, line) in lines.iter().enumerate().filter(|(index, _)| !usage.contains(index)) {
        let text = line.trim();
        // A long option with no short one is indented to line up with the others.
        let runs_on = open_at
            .is_some_and(|at| indent(line) > at + if text.starts_with("--") { 4 } else { 0 });
        match entries.last_mut() {
            Some((_, help)) if runs_on => help.extend([" ", text]),
            _ if !text.is_empty() && (indent(line) > 0 || text.starts_with('-')) => {
                let is_gap = |at: &usize| {
                    !text[..*at].ends_with(',') && !text[*at..].trim_start().starts_with("--")
                };
                let gap = text
                    .match_indices("  ")
                    .map(|(at, _)| at)
                    .chain(text.find('\t'))
                    .filter(is_gap)
                    .min();
                let (head, help) = text.split_at(gap.unwrap_or(text.len()));
                entries.push((head.trim(), help.trim().into()));
                open_at = Some(indent(line));
            }
            _ => open_at = None,
        }
    }
    entries
}

/// `-o, --output=FILE`, `--color[=WHEN]`, `-n NUM`, `--fast / --slow` and the like.
fn option(head: &str, help: &str, is_argparse: bool) -> Option<Argument> {
    head.starts_with('-').then_some(())?;
    let (mut flags, mut value, mut is_joined, mut help) =
        (Vec::new(), None, is_argparse, help.to_owned());
    let is_flag_letter = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    let head = head.replace("[no-]", "").replace("/-", " -");
    let mut words = head.split_whitespace().map(|word| word.trim_end_matches(',')).peekable();
    while let Some(word) = words.next() {
        if word.starts_with('-') {
            let (flag, rest) =
                word.split_at(word.find(|letter| !is_flag_letter(letter)).unwrap_or(word.len()));
            flags.extend((!flag.trim_start_matches('-').is_empty()).then_some(flag));
            is_joined |= rest.contains('=');
            value = Some(rest.trim_start_matches("[=").trim_start_matches('='))
                .filter(|rest| !["", "...", ":"].contains(rest))
                .or(value);
        } else if word.starts_with(['<', '[', '{'])
            || word == word.to_uppercase()
            || (!help.is_empty() && words.peek().is_none_or(|next| next.starts_with('-')))
        {
            value = value.or(Some(word).filter(|word| !["/", "|", ":"].contains(word)));
        } else {
            // Only one space parts it from its help.
            help.insert_str(
                0,
                &String::from_iter(
                    [word].into_iter().chain(words.by_ref()).flat_map(|word| [word, " "]),
                ),
            );
        }
    }
    let flag = main_flag(&flags)
        .filter(|flag| !["--help", "-help", "--version"].contains(flag))?
        .to_owned();
    let is_repeated = head.ends_with("...")
        || ["multiple times", "more than once", "be repeated"]
            .iter()
            .any(|sign| help.contains(sign));
    let repeated = |item| if is_repeated { array_of(item) } else { item };
    let (schema, style) = match value.map(value_schema) {
        None if head.contains(" / ") => {
            (typed("boolean"), Style::Either(flag.clone(), (*flags.last()?).into()))
        }
        None => (typed("boolean"), Style::After(flag.clone())),
        Some(item) if head.contains(" ...]") => (array_of(item), Style::Spread(flag.clone())),
        Some(item) if is_joined && (flag.len() > 2 || is_argparse) => {
            (repeated(item), Style::Joined(flag.clone()))
        }
        Some(item) => (repeated(item), Style::After(flag.clone())),
    };
    let help = help.trim();
    let summary = help.split_inclusive(". ").next().filter(|_| help.len() > 200).unwrap_or(help);
    Some(Argument {
        parameter: Parameter::new(key_for(&flag), schema, help.contains("[required]"))
            .described(Some(summary)),
        style,
    })
}

fn value_schema(placeholder: &str) -> Value {
    let inside = placeholder.trim_matches(['<', '>', '[', ']', '{', '}', '.']);
    let separator = if placeholder.starts_with('{') && inside.contains(',') { ',' } else { '|' };
    match &*inside.to_uppercase() {
        _ if inside.contains(separator) && inside == inside.to_lowercase() => {
            one_of_values(inside.split(separator).map(Value::from).collect())
        }
        "INT" | "INTEGER" => typed("integer"),
        "FLOAT" => typed("number"),
        // These often take a sign or a unit.
        _ => serde_json::json!({"type": ["string", "number"]}),
    }
}

fn name_of(placeholder: &str) -> String {
    key_for(&placeholder.trim_matches(['<', '>', '[', ']', '.', ' ']).to_lowercase())
        .trim_matches('_')
        .into()
}

fn positionals(synopsis: &str, command: &[String]) -> Vec<Parameter> {
    let is_fixed = |word: &&str| command.iter().any(|fixed| fixed.ends_with(*word));
    // A name in angle brackets may have spaces.
    let joined = |part: &str| {
        part.split_once('>')
            .map_or(part.into(), |(name, rest)| format!("{}>{rest}", name.replace(' ', "_")))
    };
    let synopsis = Vec::from_iter(synopsis.split('<').map(joined)).join("<");
    let spaced =
        synopsis.replace(['[', '('], " [ ").replace([']', ')'], " ] ").replace("...", " ... ");
    let mut words = spaced.split_whitespace().skip(1).skip_while(is_fixed).peekable();
    let (mut parameters, mut depth) = (Vec::<Parameter>::new(), 0usize);
    // The depth of the bracket that an option opened, and whether the last name was kept.
    let (mut in_option, mut was_kept) = (None, false);
    while let Some(word) = words.next() {
        match word {
            "[" => depth += 1,
            "]" => {
                depth = depth.saturating_sub(1);
                in_option = in_option.filter(|at| depth >= *at);
            }
            "..."
                if was_kept
                    && let Some(last) = parameters.last_mut()
                    && last.schema["type"] != "array" =>
            {
                last.schema = array_of(last.schema.take());
            }
            "..." | "|" | "--" => {}
            _ if word.starts_with('-') || in_option.is_some() => {
                was_kept = false;
                in_option = in_option.or((depth > 0).then_some(depth));
                words.next_if(|value| {
                    depth == 0
                        && *value == value.to_uppercase()
                        && value.starts_with(char::is_alphabetic)
                });
            }
            _ => {
                let has_choices = word.starts_with('{');
                let name = if has_choices { "command".into() } else { name_of(word) };
                was_kept = !["", "option", "options", "flags"].contains(&&*name)
                    && !name.ends_with("_options");
                if was_kept && parameters.last().is_none_or(|last| last.name != name) {
                    let schema = match () {
                        () if has_choices => value_schema(word),
                        () if word == "FILES" => array_of(typed("string")),
                        () if word.starts_with('+') => {
                            serde_json::json!({"type": "string", "pattern": "^\\+"})
                        }
                        () => typed("string"),
                    };
                    parameters.push(Parameter::new(name, schema, depth == 0));
                }
            }
        }
    }
    parameters
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_help_gives_a_command_that_can_be_read_back(text in r"(usage: |  -|--| |\n|\.\.\.|[ab=\[\]{},|<é]){0,40}") {
            for argument in super::parse(&text, &["a".into()]).iter().flat_map(|command| &command.arguments) {
                let slot = crate::argv::Slot::Argument(argument.parameter.name.clone(), argument.style.clone());
                prop_assert_eq!(crate::argv::Slot::parse(&slot.to_string(), |name| name == argument.parameter.name), Some(slot));
            }
        }
    }
}
