//! Reads JSON with comments as people write it, and says where each fault is.
//!
//! Keys match in any letter case. A key that nobody asks for is reported, since it is usually a
//! misspelling of one that matters.

use super::nearest;
use jsonc_parser::ast::{self, ObjectProp};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use khabot_kit::same_key;
use std::cell::RefCell;
use std::fmt;
use std::time::Duration;

/// Ten years: longer than anyone means, and short enough to add to any clock.
const MAX_SECONDS: f64 = 315_360_000.0;

const MAX_MEMBERS: usize = 2000;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// Line and column, from 1.
    pub place: Option<(usize, usize)>,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.place {
            Some((line, column)) => write!(formatter, "settings.json:{line}:{column}: "),
            None => write!(formatter, "settings.json: "),
        }?;
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

impl From<jsonc_parser::errors::ParseError> for Problem {
    fn from(error: jsonc_parser::errors::ParseError) -> Self {
        let place = Some((error.line_display(), error.column_display()));
        Self { place, message: error.kind().to_string() }
    }
}

pub type Result<T> = std::result::Result<T, Problem>;

/// A missing comma could mean two things, as in `["a" "b"]`, so it is an error.
pub fn syntax() -> ParseOptions {
    ParseOptions { allow_missing_commas: false, ..ParseOptions::default() }
}

pub struct Document<'a> {
    text: &'a str,
    root: Option<ast::Value<'a>>,
    warnings: RefCell<Vec<Problem>>,
    /// If it is set, what each value has been read as, by its offset.
    pub readings: Option<RefCell<Vec<(usize, Reading)>>>,
}

pub enum Reading {
    Fields(Vec<&'static str>),
    Entries,
    Choice(Vec<String>),
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let root = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &syntax())?.value;
        Ok(Self { text, root, warnings: RefCell::default(), readings: None })
    }

    pub fn root(&self) -> Option<Node<'_>> {
        Some(Node { document: self, key: "settings", value: self.root.as_ref()? })
    }

    pub fn warn(&self, problem: Problem) {
        self.warnings.borrow_mut().push(problem);
    }

    pub fn warnings(&self) -> Vec<Problem> {
        self.warnings.take()
    }

    fn problem(&self, offset: usize, message: String) -> Problem {
        let before = &self.text[..offset];
        let line = &before[memchr::memrchr(b'\n', before.as_bytes()).map_or(0, |end| end + 1)..];
        let place =
            (memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1, line.chars().count() + 1);
        Problem { place: Some(place), message }
    }
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document<'a>,
    pub key: &'a str,
    value: &'a ast::Value<'a>,
}

impl<'a> Node<'a> {
    pub fn problem(self, message: impl Into<String>) -> Problem {
        self.document.problem(self.value.start(), message.into())
    }

    fn note(self, reading: impl FnOnce() -> Reading) {
        if let Some(readings) = &self.document.readings {
            readings.borrow_mut().push((self.value.start(), reading()));
        }
    }

    pub fn must_be(self, what: &str) -> Problem {
        self.problem(format!("`{}` must be {what}", self.key))
    }

    /// A number or a boolean counts as its text, as in `"env": {"PORT": 8080}`.
    pub fn text(self) -> Result<&'a str> {
        match self.value {
            ast::Value::StringLit(text) => Ok(&text.value),
            ast::Value::NumberLit(number) => Ok(number.value),
            ast::Value::BooleanLit(flag) => Ok(if flag.value { "true" } else { "false" }),
            _ => Err(self.must_be("text")),
        }
    }

    pub fn parsed<T>(
        self,
        parse: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Result<T> {
        parse(self.text()?).map_err(|message| self.problem(message))
    }

    /// For a value whose default is the safe one, so that a fault in it need stop nothing else.
    pub fn or_warn<T: Default>(self, read: impl FnOnce(Self) -> Result<T>) -> T {
        read(self).map_err(|problem| self.document.warn(problem)).unwrap_or_default()
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text().unwrap_or_default().trim();
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found
            .inspect(|_| {
                self.note(|| {
                    Reading::Choice(choices.iter().map(|(name, _)| (*name).into()).collect())
                })
            })
            .map(|(_, value)| *value)
            .ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                self.must_be(&format!("one of: {}", names.join(", ")))
            })
    }

    pub fn flag(self) -> Result<bool> {
        self.choice(&[("true", true), ("false", false)])
    }

    pub fn count(self) -> Result<usize> {
        let count = self.text().ok().and_then(|text| text.trim().parse().ok());
        count.filter(|count| *count > 0).ok_or_else(|| self.must_be("a whole number above 0"))
    }

    pub fn seconds(self) -> Result<Duration> {
        let seconds = self.text().ok().and_then(|text| text.trim().parse::<f64>().ok());
        let seconds = seconds.filter(|seconds| *seconds > 0.0);
        let seconds = seconds.ok_or_else(|| self.must_be("a number of seconds above 0"))?;
        Ok(Duration::from_secs_f64(seconds.min(MAX_SECONDS)))
    }

    /// An object that khabot passes on.
    pub fn object(self) -> Result<serde_json::Map<String, serde_json::Value>> {
        match self.value.clone().into() {
            serde_json::Value::Object(members) => Ok(members),
            _ => Err(self.must_be("an object, in { }")),
        }
    }

    pub fn is_null(self) -> bool {
        self.value.as_null_keyword().is_some()
    }

    pub fn is_list(self) -> bool {
        self.value.as_array().is_some()
    }

    pub fn list<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        let array = self.value.as_array().ok_or_else(|| self.must_be("a list, in [ ]"))?;
        array.elements.iter().map(|value| Self { value, ..self }).map(read).collect()
    }

    /// The members of an object whose keys the user chooses.
    pub fn entries(self) -> Result<Vec<Self>> {
        self.note(|| Reading::Entries);
        let mut seen = std::collections::HashSet::new();
        let entry = |member: &'a ObjectProp| match seen.insert(member.name.as_str()) {
            true => Ok(self.child(member)),
            false => Err(self.repeated(member)),
        };
        self.members()?.iter().map(entry).collect()
    }

    /// Reads an object whose keys khabot chooses.
    pub fn fields<T>(self, read: impl FnOnce(&mut Fields<'a>) -> Result<T>) -> Result<T> {
        let mut fields = Fields { node: self, asked: vec!["$schema", "description"] };
        let value = read(&mut fields);
        self.note(|| Reading::Fields(fields.asked.clone()));
        let is_known = |key: &str| fields.asked.iter().any(|known| same_key(known, key));
        for member in self.members()?.iter().filter(|_| value.is_ok()) {
            let key = member.name.as_str();
            if !is_known(key) && self.document.warnings.borrow().len() < MAX_MEMBERS {
                let guess = nearest(key, fields.asked.iter().copied());
                let guess = guess.map_or(String::new(), |key| format!("; did you mean `{key}`?"));
                let message = format!("`{key}` is not a setting{guess}");
                self.document.warn(self.document.problem(member.start(), message));
            }
        }
        value
    }

    /// The same where a misspelt key would leave something open, and so is an error.
    pub fn strict_fields<T>(self, read: impl FnOnce(&mut Fields<'a>) -> Result<T>) -> Result<T> {
        let earlier = self.document.warnings.take();
        let value = self.fields(read);
        let strays = self.document.warnings.replace(earlier);
        strays.into_iter().next().map_or(value, Err)
    }

    fn members(self) -> Result<&'a [ObjectProp<'a>]> {
        let members =
            &self.value.as_object().ok_or_else(|| self.must_be("an object, in { }"))?.properties;
        if members.len() > MAX_MEMBERS {
            return Err(self.must_be(&format!("an object of at most {MAX_MEMBERS} keys")));
        }
        Ok(members)
    }

    fn child(self, member: &'a ObjectProp<'a>) -> Self {
        Self { document: self.document, key: member.name.as_str(), value: &member.value }
    }

    fn repeated(self, member: &ObjectProp) -> Problem {
        let message = format!("`{}` is given twice; merge the two", member.name.as_str());
        self.document.problem(member.start(), message)
    }
}

pub struct Fields<'a> {
    pub node: Node<'a>,
    asked: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    /// The value under any of one setting's names. `null` counts as absent.
    pub fn any<T>(
        &mut self,
        names: &[&'static str],
        read: impl FnOnce(Node<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.ignore(names);
        let mut found = self.node.members()?.iter().filter(|member| {
            names.iter().any(|name| same_key(name, member.name.as_str()))
                && member.value.as_null_keyword().is_none()
        });
        match (found.next(), found.next()) {
            (_, Some(second)) => Err(self.node.repeated(second)),
            (first, None) => first.map(|member| read(self.node.child(member))).transpose(),
        }
    }

    pub fn get<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(Node<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.any(&[name], read)
    }

    pub fn list<T>(
        &mut self,
        name: &'static str,
        read: impl FnMut(Node<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.get(name, |node| node.list(read))?.unwrap_or_default())
    }

    /// Overwrites a default with the value given, if there is one.
    pub fn fill<T>(
        &mut self,
        name: &'static str,
        target: &mut T,
        read: impl FnOnce(Node<'a>) -> Result<T>,
    ) -> Result<()> {
        if let Some(value) = self.get(name, read)? {
            *target = value;
        }
        Ok(())
    }

    /// Accepts keys that mean nothing to khabot.
    pub fn ignore(&mut self, names: &[&'static str]) {
        self.asked.extend(names);
    }
}
