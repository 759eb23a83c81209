//! What an expression is known to be, without running it.

use ruff_python_ast::{StmtClassDef, StmtFunctionDef};
use serde_json::Value as Json;
use std::cell::RefCell;
use std::rc::Rc;

/// Stands for the part of a text that is known only when the script runs.
pub const GAP: char = '…';
/// The most items in a list, a default or a set of choices.
pub const MAX_ITEMS: usize = 1000;

#[derive(Clone, Default)]
pub enum Value<'a> {
    #[default]
    Unknown,
    /// Text, a number, a boolean or `None`.
    Plain(Json),
    List(Rc<[Self]>),
    Dict(Rc<[(Self, Self)]>),
    /// Something built in or imported, by its dotted name.
    Named(Rc<str>),
    /// The result of calling such a thing, as in `click.Choice([…])`.
    Made(Rc<str>, Rc<Arguments<'a>>),
    /// Such a thing with a subscript, as in `list[int]`.
    Generic(Rc<str>, Rc<[Self]>),
    Function(Rc<Function<'a>>),
    Class(&'a StmtClassDef),
    Instance(&'a StmtClassDef),
    /// An index into the reader's commands: a parser, a click command or a typer app.
    Command(usize),
    /// A method of a value, and its arguments once it has been called to make a decorator.
    Method(Rc<Self>, Rc<str>, Option<Rc<Arguments<'a>>>),
}

pub struct Function<'a> {
    pub definition: &'a StmtFunctionDef,
    /// The click options and arguments that decorate it, the innermost first.
    pub decorations: RefCell<Vec<(Rc<str>, Rc<Arguments<'a>>)>>,
}

#[derive(Clone, Default)]
pub struct Arguments<'a> {
    pub positional: Vec<Value<'a>>,
    pub named: Vec<(String, Value<'a>)>,
    /// Where the call is in the source.
    pub offset: usize,
}

impl<'a> Value<'a> {
    pub fn of_text(text: impl Into<String>) -> Self {
        Some(text.into())
            .filter(|text| text.len() <= 64 << 10)
            .map_or(Self::Unknown, |text| Self::Plain(text.into()))
    }

    /// What it costs to handle, in fuel.
    pub fn weight(&self) -> usize {
        let of_text = |value: &Self| value.text().map_or(0, |text| text.len() / 256);
        match self {
            Self::List(items) => items.len() / 8 + items.iter().map(of_text).sum::<usize>(),
            Self::Dict(pairs) => {
                pairs.len() / 8
                    + pairs.iter().map(|(key, value)| of_text(key) + of_text(value)).sum::<usize>()
            }
            other => of_text(other),
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Plain(Json::String(text)) = self { Some(text) } else { None }
    }

    /// Text with no gaps.
    pub fn exact_text(&self) -> Option<&str> {
        self.text().filter(|text| !text.contains(GAP))
    }

    pub fn is(&self, expected: impl Into<Json>) -> bool {
        matches!(self, Self::Plain(value) if *value == expected.into())
    }

    /// The last part of the name of something from outside: `Path`, for `pathlib.Path` or `click.Path()`.
    pub fn short_name(&self) -> &str {
        match self {
            Self::Named(name) | Self::Made(name, _) | Self::Generic(name, _) => last_part(name),
            _ => "",
        }
    }

    /// What a loop over it would see.
    pub fn items(&self) -> Option<Vec<Self>> {
        match self {
            Self::List(items) => Some(items.to_vec()),
            Self::Dict(pairs) => Some(pairs.iter().map(|(key, _)| key.clone()).collect()),
            _ => None,
        }
    }

    /// None unless all of it is known.
    pub fn json(&self) -> Option<Json> {
        self.json_within(&mut MAX_ITEMS.clone())
    }

    fn json_within(&self, room: &mut usize) -> Option<Json> {
        *room = room.checked_sub(1)?;
        match self {
            Self::Plain(Json::String(_)) => self.exact_text().map(Json::from),
            Self::Plain(value) => Some(value.clone()),
            Self::List(items) => items.iter().map(|item| item.json_within(room)).collect(),
            Self::Dict(pairs) => pairs
                .iter()
                .map(|(key, value)| Some((key.text()?, value.json_within(room)?)))
                .collect(),
            _ => None,
        }
    }
}

impl<'a> Arguments<'a> {
    pub fn get(&self, name: &str) -> Option<&Value<'a>> {
        let found = self.named.iter().rev().find(|(key, _)| key == name);
        found.map(|(_, value)| value).filter(|value| !value.is(()))
    }

    /// The first argument, which may also be given by name.
    pub fn first(&self, name: &str) -> Option<&Value<'a>> {
        self.positional.first().filter(|value| !value.is(())).or(self.get(name))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.text()
    }

    pub fn json(&self, name: &str) -> Option<Json> {
        self.get(name)?.json()
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.is(true))
    }
}

pub fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
