//! Checks a model's arguments against a tool's schema, where that is safe and sure.

use super::mistake;
use crate::hub::entry::Entry;
use crate::hub::relay::Setback;
use crate::wire::{Object, Raw};
use khabot_kit::Validator;
use serde_json::Value;

/// Larger arguments would hold up the daemon, so their server alone judges them.
const MAX_SIZE: usize = 1 << 20;
/// Under a schema that refers to itself, the work can multiply with each level of the arguments.
const MAX_DEPTH_WITH_REFERENCES: usize = 4;

impl Entry {
    /// The error has the schema, which a model that came by search may not have at hand.
    pub(in crate::hub) fn check_arguments(&self, arguments: &Raw) -> Result<(), Setback> {
        let schema = self.definition.get("inputSchema").cloned().unwrap_or(Raw::EMPTY);
        let wrong = |faults| {
            format!(
                "the arguments for `{}` are not valid:{faults}\nIts schema is: {}",
                self.name,
                schema.text()
            )
        };
        self.faults(&schema, arguments).map_or(Ok(()), |faults| Err(mistake(wrong(faults))))
    }

    fn faults(&self, schema: &Raw, arguments: &Raw) -> Option<String> {
        // Lone surrogates and endless numbers are JSON that only the server may be able to read.
        let mut arguments: Value = (arguments.size() <= MAX_SIZE).then(|| arguments.decode())??;
        let has_references = ["$ref\"", "Ref\""].iter().any(|sign| schema.text().contains(sign));
        (!has_references || depth(&arguments) <= MAX_DEPTH_WITH_REFERENCES).then_some(())?;
        // Many servers take `null` for an argument that is left out.
        let required: Vec<String> =
            schema.member("required").and_then(|names| names.decode()).unwrap_or_default();
        if let Some(members) = arguments.as_object_mut() {
            members.retain(|name, value| !value.is_null() || required.contains(name));
        }
        let compile =
            || Some(Validator::new(&without_ascii_patterns(schema.decode()?)).ok()?.into());
        self.validator.get_or_init(compile).as_ref()?.faults(&arguments)
    }
}

fn depth(value: &Value) -> usize {
    let inside = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|members| members.values()));
    inside.map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}

/// `\w` is any letter to a server in Python, and an ASCII one to JSON Schema.
fn without_ascii_patterns(schema: Value) -> Value {
    let is_ambiguous = |key: &str, value: &Value| {
        key == "pattern" && value.as_str().is_some_and(|text| text.contains("\\w"))
    };
    match schema {
        Value::Array(items) => items.into_iter().map(without_ascii_patterns).collect(),
        Value::Object(members) => {
            let kept = members.into_iter().filter(|(key, value)| !is_ambiguous(key, value));
            kept.map(|(key, value)| (key, without_ascii_patterns(value))).collect()
        }
        other => other,
    }
}

/// Less what models write for "none", and with an object that came as a JSON string decoded.
pub fn of_meta_tool(tool: &Entry, params: &Object) -> Result<Object, Setback> {
    let given =
        params.get("arguments").filter(|given| **given != Raw::NULL).map_or(Raw::EMPTY, decoded);
    let Some(mut arguments) = given.object().filter(|members| members.repeated_key().is_none())
    else {
        return Err(mistake("the arguments must be an object, with each key once"));
    };
    arguments.retain(|key, value| {
        match key {
            "arguments" => *value = decoded(value),
            "limit" | "offset"
                if let Some(Ok(number)) = value.string().map(|text| text.parse()) =>
            {
                *value = Raw::number(number)
            }
            _ => {}
        }
        *value != Raw::NULL
    });
    tool.check_arguments(&arguments.clone().into())?;
    Ok(arguments)
}

fn decoded(value: &Raw) -> Raw {
    let inside = value.string().and_then(|text| {
        if text.trim().is_empty() { Some(Raw::EMPTY) } else { Raw::parse(&text).ok() }
    });
    inside.filter(Raw::is_object).unwrap_or_else(|| value.clone())
}
