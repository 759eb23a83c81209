//! A command line with places for a tool's arguments. No shell ever sees it.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};
use std::fmt;

#[derive(Clone, Default)]
pub struct Argv {
    pub slots: Vec<Slot>,
    /// The program takes no options, so any text is safe anywhere.
    pub takes_any_text: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Slot {
    Word(String),
    Argument(String, Style),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Style {
    /// `{name}`
    Alone,
    /// `--option={name}`
    Joined(String),
    /// `{name:--option}`: the option and then the value, or for `true` the option alone.
    After(String),
    /// `{name:--option...}`: the option once, and then every item.
    Spread(String),
    /// `{name:-v*}`: the flag that many times.
    Count(String),
    /// `{name:--yes/--no}`
    Either(String, String),
}

const MAX_COUNT: u64 = 100;

impl Slot {
    /// Braces that name no parameter are text, as in an awk program. None if a parameter would be
    /// part of a longer text, where it could turn into code.
    pub fn parse(word: &str, is_parameter: impl Fn(&str) -> bool) -> Option<Self> {
        let mut names = word.split('{').skip(1).filter_map(|rest| rest.split(['}', ':']).next());
        if !names.any(&is_parameter) {
            return Some(Self::Word(word.into()));
        }
        let (before, inside) = word.strip_suffix('}')?.split_once('{')?;
        let is_option =
            |text: &str| text.starts_with(['-', '+']) && !text.contains([' ', '=', '{', '}']);
        let (name, style) = match inside.split_once(':') {
            None if before.is_empty() => (inside, Style::Alone),
            None => {
                (inside, Style::Joined(before.strip_suffix('=').filter(|it| is_option(it))?.into()))
            }
            Some((_, flag)) if !before.is_empty() || !is_option(flag) => return None,
            Some((name, flag)) => (name, Style::of_flag(flag)),
        };
        is_parameter(name).then(|| Self::Argument(name.into(), style))
    }
}

impl Style {
    fn of_flag(flag: &str) -> Self {
        match (flag.strip_suffix("..."), flag.strip_suffix('*'), flag.split_once('/')) {
            (Some(option), ..) => Self::Spread(option.into()),
            (_, Some(flag), _) => Self::Count(flag.into()),
            (.., Some((yes, no))) => Self::Either(yes.into(), no.into()),
            _ => Self::After(flag.into()),
        }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Word(word) => formatter.write_str(word),
            Self::Argument(name, style) => match style {
                Style::Alone => write!(formatter, "{{{name}}}"),
                Style::Joined(option) => write!(formatter, "{option}={{{name}}}"),
                Style::After(option) => write!(formatter, "{{{name}:{option}}}"),
                Style::Spread(option) => write!(formatter, "{{{name}:{option}...}}"),
                Style::Count(flag) => write!(formatter, "{{{name}:{flag}*}}"),
                Style::Either(yes, no) => write!(formatter, "{{{name}:{yes}/{no}}}"),
            },
        }
    }
}

impl Argv {
    pub fn has_arguments(&self) -> bool {
        self.slots.iter().any(|slot| matches!(slot, Slot::Argument(..)))
    }

    /// Refuses an optional positional whose value would land in the place of an earlier one.
    fn check_places(
        &self,
        arguments: &Map<String, Value>,
        schema: &Map<String, Value>,
    ) -> Result<()> {
        let required = schema.get("required").map(items).unwrap_or_default();
        let mut open = None;
        for slot in &self.slots {
            match slot {
                Slot::Argument(name, Style::Alone)
                    if !required.iter().any(|other| other == name) =>
                {
                    let value = arguments.get(name).filter(|value| !value.is_null());
                    if let (Some(earlier), Some(_)) = (open, value) {
                        bail!(
                            "`{name}` would be taken for `{earlier}`, unless that is given as one value"
                        );
                    }
                    open = open.or(value.is_none_or(Value::is_array).then_some(name));
                }
                Slot::Word(_) => open = None,
                Slot::Argument(..) => {}
            }
        }
        Ok(())
    }

    /// An argument that is absent leaves nothing, and a list fills its place once for each item.
    pub fn fill(
        &self,
        arguments: &Map<String, Value>,
        schema: &Map<String, Value>,
    ) -> Result<Vec<String>> {
        let (mut words, mut end_of_options) = (Vec::<String>::new(), None);
        self.check_places(arguments, schema)?;
        for slot in &self.slots {
            let (name, style) = match slot {
                Slot::Argument(name, style) => (name, style),
                Slot::Word(word) => {
                    words.push(word.clone());
                    end_of_options = end_of_options.or((word == "--").then_some(words.len()));
                    continue;
                }
            };
            let Some(value) = arguments.get(name).filter(|value| !value.is_null()) else {
                continue;
            };
            let property = schema.get("properties").map_or(&Value::Null, |all| &all[name]);
            let is_choice = property["enum"].is_array() || property["items"]["enum"].is_array();
            // `may_stand_alone` is false where a leading `-` would make an option of it.
            let word = |value: &Value, may_stand_alone: bool| {
                let text = as_text(value);
                ensure!(!text.contains('\0'), "`{name}` holds a NUL, which no command line can");
                let looks_like_option = text.starts_with('-') && text != "-" && !value.is_number();
                // Python's argparse drops `--` wherever it stands.
                let is_safe = text != "--" && (may_stand_alone || !looks_like_option);
                if !(is_safe || is_choice || self.takes_any_text) {
                    bail!("`{name}` starts with `-`, so the program would take it for an option");
                }
                Ok(text)
            };
            match style {
                Style::Alone => {
                    for item in items(value) {
                        words.push(word(item, end_of_options.is_some())?);
                    }
                }
                Style::Joined(option) => {
                    for item in items(value) {
                        words.push(format!("{option}={}", word(item, true)?));
                    }
                }
                Style::After(flag) if value.is_boolean() => {
                    words.extend((value == true).then(|| flag.clone()));
                }
                Style::After(option) | Style::Spread(option) => {
                    let is_spread = matches!(style, Style::Spread(_));
                    for group in if is_spread { std::slice::from_ref(value) } else { items(value) }
                    {
                        words.push(option.clone());
                        for item in items(group) {
                            words.push(word(item, !group.is_array())?);
                        }
                    }
                }
                Style::Count(flag) => {
                    let count = as_text(value).parse().ok().filter(|count| *count <= MAX_COUNT);
                    let Some(count) = count else {
                        bail!("`{name}` must be from 0 to {MAX_COUNT}")
                    };
                    words.extend((0..count).map(|_| flag.clone()));
                }
                Style::Either(yes, no) => {
                    words.extend(
                        Some(if value == true { yes } else { no })
                            .filter(|flag| !flag.is_empty())
                            .cloned(),
                    );
                }
            }
        }
        // Some parsers refuse a `--` that nothing follows.
        if end_of_options == Some(words.len()) {
            words.pop();
        }
        Ok(words)
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Text as it is, and anything else as JSON. `3.0` passes for an integer, so it is written as one.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string().trim_end_matches(".0").into(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_slot_is_written_as_it_was_read(word in r"(-[a-]=?|x )?\{[ab](:[-a/*.]{0,6})?\}x?") {
            if let Some(slot) = Slot::parse(&word, |name| name == "a") {
                prop_assert_eq!(slot.to_string(), word);
            }
        }

        #[test]
        fn text_arrives_whole_or_is_refused_and_never_becomes_an_option(text in r#"[-a $'"\n{}]{0,6}"#) {
            let slots = ["{a}", "--o={a}", "--", "{a}"].map(|word| Slot::parse(word, |name| name == "a").unwrap());
            let argv = Argv { slots: slots.into(), takes_any_text: false };
            let filled = argv.fill(json!({"a": text}).as_object().unwrap(), &Map::new()).ok();
            let expected = vec![text.clone(), format!("--o={text}"), "--".into(), text.clone()];
            prop_assert_eq!(filled, (text == "-" || !text.starts_with('-')).then_some(expected));
        }
    }
}
