//! `@param {type} name text` lines, and JSDoc's types.

use super::comment::{Comment, Tag};
use crate::problem::{Problem, Result};
use crate::script::{Parameter, array_of, object_of, one_of_values, typed, union};
use serde_json::{Value, json};

const MAX_PARAMETERS: usize = 500;
const MAX_DEPTH: usize = 16;

/// What to make of a type that has no schema.
#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    Refuse,
    /// JavaScript has classes and typedefs, and may leave the type out.
    AcceptAnything,
}

pub fn parameters(comment: &Comment, unknown: Unknown) -> Result<Vec<Parameter>> {
    let (mut parameters, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for tag in comment.tags.iter().filter(|tag| tag.name == "param") {
        let parameter = parameter(tag, unknown).map_err(|problem| problem.on_line(tag.line))?;
        let key = match unknown {
            Unknown::Refuse => crate::run::variable_for(&parameter.name),
            Unknown::AcceptAnything => parameter.name.clone(),
        };
        if !seen.insert(key) {
            let what = format!("`{}` is given twice", parameter.name);
            return Err(Problem::new(what, "rename or remove one").on_line(tag.line));
        }
        if parameters.len() == MAX_PARAMETERS {
            return Err(Problem::new(
                format!("it has more than {MAX_PARAMETERS} parameters"),
                "split it up",
            )
            .on_line(tag.line));
        }
        parameters.push(parameter);
    }
    Ok(nest(parameters))
}

/// Moves `options.size` into `options`, and `rows[].id` into the items of `rows`.
fn nest(mut parameters: Vec<Parameter>) -> Vec<Parameter> {
    let mut nested = Vec::new();
    while let Some(mut parent) = parameters.pop() {
        for prefix in [format!("{}.", parent.name), format!("{}[].", parent.name)] {
            let members =
                nested.extract_if(.., |member: &mut Parameter| member.name.starts_with(&prefix));
            let mut members: Vec<_> = members.collect();
            members.reverse();
            members.iter_mut().for_each(|member| _ = member.name.drain(..prefix.len()));
            let target = if prefix.ends_with("[].") && !members.is_empty() {
                &mut parent.schema["items"]
            } else {
                &mut parent.schema
            };
            for (key, value) in
                (!members.is_empty()).then(|| object_of(members)).into_iter().flatten()
            {
                target[key] = value;
            }
        }
        nested.push(parent);
    }
    nested.reverse();
    nested
}

fn parameter(tag: &Tag, unknown: Unknown) -> Result<Parameter> {
    let fix =
        "write `@param {type} name text`, with `[name]` or `[name=default]` if it is optional";
    let malformed = || Problem::new(format!("`@param {}` cannot be read", tag.text), fix);
    let (kind, rest) = match tag.text.starts_with('{') {
        true => enclosed(&tag.text).ok_or_else(malformed)?,
        false if unknown == Unknown::Refuse => return Err(malformed()),
        false => ("*", tag.text.as_str()),
    };
    let is_bracketed = rest.starts_with('[');
    let (name, text) = match is_bracketed {
        true => enclosed(rest).ok_or_else(malformed)?,
        false => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
    };
    let (name, default) =
        name.split_once('=').map_or((name, None), |(name, value)| (name, Some(value.trim())));
    let name = name.trim().trim_end_matches(':');
    if name.is_empty()
        || name.contains(|letter: char| !letter.is_alphanumeric() && !"_-.$[]".contains(letter))
    {
        return Err(malformed());
    }
    let schema = schema(kind.trim_end_matches('='), unknown, 0).ok_or_else(|| {
        let fix = "use string, number, integer, boolean, object, a list such as string[], or choices such as 'a'|'b'";
        Problem::new(format!("`{kind}` is not a type"), fix)
    })?;
    let is_required =
        !(is_bracketed || kind.ends_with('=') || kind.starts_with("...") || default.is_some());
    let value = default.map(|text| match literal(text) {
        Some(value) if value.is_string() || schema["type"] != "string" => value,
        _ if schema["type"] == "boolean" => literal(&text.to_lowercase()).unwrap_or(text.into()),
        _ => text.into(),
    });
    let text = text.trim().trim_start_matches("- ");
    let parameter =
        Parameter::new(name, schema, is_required).described(Some(text)).with_default(value.clone());
    let is_lost =
        value.is_some_and(|value| !value.is_null()) && parameter.schema.get("default").is_none();
    if is_lost && unknown == Unknown::Refuse {
        return Err(Problem::new(
            format!("the default of `{name}` is not a {{{kind}}}"),
            "change one of them",
        ));
    }
    Ok(parameter)
}

/// JSON, or text in any of JavaScript's quotes.
pub fn literal(text: &str) -> Option<Value> {
    let unquoted = |quote| {
        text.strip_prefix(quote)?
            .strip_suffix(quote)
            .filter(|inside| !inside.contains([quote, '\\', '$']))
    };
    serde_json::from_str(text).ok().or_else(|| Some(unquoted('\'').or(unquoted('`'))?.into()))
}

fn schema(text: &str, unknown: Unknown, depth: usize) -> Option<Value> {
    let text = Some(text.trim()).filter(|text| depth < MAX_DEPTH && !text.is_empty())?;
    let inner = |text| schema(text, unknown, depth + 1);
    let choices = split_outside_brackets(text, '|');
    if choices.len() > 1 {
        let given = choices.into_iter().filter(|choice| choice.trim() != "undefined");
        return Some(union(given.map(inner).collect::<Option<_>>()?));
    }
    if let Some(item) = text.strip_suffix("[]").or(text.strip_prefix("...")) {
        return inner(item).map(array_of);
    }
    match (text.as_bytes()[0], literal(text)) {
        (b'?', _) if text.len() > 1 => return Some(union(vec![inner(&text[1..])?, typed("null")])),
        (b'!', _) => return inner(&text[1..]),
        (b'(', _) => return inner(enclosed(text)?.0),
        (b'{', _) => return record(enclosed(text)?.0, unknown, depth + 1),
        (_, Some(value)) if !value.is_null() && !value.is_array() => {
            return Some(one_of_values(vec![value]));
        }
        _ => {}
    }
    let (name, rest) = text.split_at(text.find(['<', '[']).unwrap_or(text.len()));
    let last = enclosed(rest).and_then(|(inside, _)| split_outside_brackets(inside, ',').pop());
    let member = || last.map_or(Some(json!({})), inner);
    Some(match &*name.trim_end_matches('.').to_lowercase() {
        "string" | "str" | "text" | "path" | "file" => typed("string"),
        "number" | "float" => typed("number"),
        "integer" | "int" => typed("integer"),
        "boolean" | "bool" => typed("boolean"),
        "null" => typed("null"),
        "array" | "list" => array_of(member()?),
        "object" | "record" | "dict" if last.is_none() => typed("object"),
        "object" | "record" | "dict" => {
            json!({"type": "object", "additionalProperties": member()?})
        }
        "*" | "any" => json!({}),
        _ => (unknown == Unknown::AcceptAnything).then(|| json!({}))?,
    })
}

/// The inside of `{name: string, size?: number}`.
fn record(text: &str, unknown: Unknown, depth: usize) -> Option<Value> {
    let member = |text: &str| {
        let (name, kind) = text.split_once(':')?;
        let (name, schema) = (name.trim(), schema(kind, unknown, depth)?);
        Some(Parameter::new(name.trim_end_matches('?'), schema, !name.ends_with('?')))
    };
    let members = split_outside_brackets(text, ',')
        .into_iter()
        .flat_map(|part| split_outside_brackets(part, ';'));
    let members = members.filter(|part| !part.trim().is_empty()).map(member);
    Some(object_of(members.collect::<Option<Vec<_>>>()?).into())
}

/// Each character outside quotes, with its offset and the depth of brackets after it.
fn depths(text: &str) -> impl Iterator<Item = (usize, char, isize)> {
    let (mut depth, mut quote) = (0, None);
    text.char_indices().filter_map(move |(at, letter)| {
        let opens_word = text[..at].ends_with(|before: char| !before.is_alphanumeric()) || at == 0;
        match (quote, letter) {
            (Some(open), _) => quote = (open != letter).then_some(open),
            (None, '\'' | '"') if opens_word => quote = Some(letter),
            (None, '{' | '[' | '(' | '<') => depth += 1,
            (None, '}' | ']' | ')') => depth -= 1,
            (None, '>') if !text[..at].ends_with('=') => depth -= 1,
            _ => {}
        }
        quote.is_none().then_some((at, letter, depth))
    })
}

/// What is inside the bracket that `text` starts with, and what follows it.
fn enclosed(text: &str) -> Option<(&str, &str)> {
    let (end, ..) = depths(text).find(|(.., depth)| *depth == 0)?;
    Some((text.get(1..end)?, text[end + 1..].trim_start()))
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let cuts = depths(text).filter(|(_, letter, depth)| *letter == separator && *depth == 0);
    let mut start = 0;
    let ends = cuts.map(|(at, ..)| at).chain([text.len()]);
    ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).collect()
}
