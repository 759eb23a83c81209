//! What reading a script gives, whatever its form.

use crate::argv::Argv;
use khabot_sandbox::Policy;
use serde_json::{Map, Value, json};
use std::path::PathBuf;
use std::time::Duration;

pub struct Script {
    pub name: String,
    pub program: Program,
    pub tools: Vec<Tool>,
    pub options: Options,
}

#[derive(Clone, PartialEq)]
pub enum Program {
    File(PathBuf),
    /// A program on the PATH, and the script's folder.
    Named(String, PathBuf),
}

/// What a script says of how it should run.
#[derive(Default)]
pub struct Options {
    pub is_read_only: bool,
    pub time_limit: Option<Duration>,
    pub sandbox: Option<Policy>,
}

pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Map<String, Value>,
    pub is_read_only: bool,
    /// False where the program knows its defaults better than the schema does.
    pub fills_defaults: bool,
    pub invocation: Invocation,
}

pub enum Invocation {
    /// These fixed arguments, with JSON on stdin and `ARG_NAME` variables.
    Json(Argv),
    Arguments {
        argv: Argv,
        /// The parameter whose text goes to stdin.
        stdin: Option<String>,
    },
    /// How the worker arranges the arguments, where the language cannot pass them by name.
    Function(Value),
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub schema: Value,
    pub is_required: bool,
}

impl Parameter {
    pub fn new(name: impl Into<String>, schema: Value, is_required: bool) -> Self {
        Self { name: name.into(), schema, is_required }
    }

    pub fn described(mut self, text: Option<&str>) -> Self {
        let words = Vec::from_iter(text.unwrap_or_default().split_whitespace());
        if !words.is_empty() {
            self.schema["description"] = words.join(" ").into();
        }
        self
    }

    /// A default that is not of the parameter's type is a marker for the script alone.
    pub fn with_default(mut self, default: Option<Value>) -> Self {
        if let Some(default) = default.filter(|default| is_of_type(default, &self.schema)) {
            self.schema["default"] = default;
        }
        self
    }
}

fn is_of_type(value: &Value, schema: &Value) -> bool {
    let is_choice = schema["enum"].as_array().is_none_or(|choices| choices.contains(value));
    is_choice
        && !value.is_null()
        && schema["type"].as_str().is_none_or(|wanted| {
            wanted == type_of(value) || (wanted == "number" && value.is_number())
        })
}

pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

pub fn typed(name: &str) -> Value {
    json!({"type": name})
}

pub fn array_of(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

pub fn one_of_values(values: Vec<Value>) -> Value {
    match values.first().map(type_of) {
        Some(kind) if values.iter().all(|value| type_of(value) == kind) => {
            json!({"type": kind, "enum": values})
        }
        _ => json!({"enum": values}),
    }
}

/// Joins choices into one list, and several plain types into one `type`.
pub fn union(mut schemas: Vec<Value>) -> Value {
    let choices = schemas.iter().map(|schema| match schema["type"] == "null" {
        true => Some(vec![Value::Null]),
        false => schema["enum"].as_array().cloned(),
    });
    let is_plain =
        |schema: &Value| schema["type"].is_string() && *schema == json!({"type": schema["type"]});
    match choices.collect::<Option<Vec<_>>>() {
        _ if schemas.contains(&json!({})) => json!({}),
        _ if schemas.len() == 1 => schemas.remove(0),
        Some(choices) => one_of_values(choices.concat()),
        None if schemas.iter().all(is_plain) => {
            let mut types = Vec::from_iter(schemas.iter().filter_map(|one| one["type"].as_str()));
            types.sort_by_key(|name| (*name == "null", *name));
            types.dedup();
            json!({"type": types})
        }
        None => json!({"anyOf": schemas}),
    }
}

pub fn object_of(parameters: impl IntoIterator<Item = Parameter>) -> Map<String, Value> {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for Parameter { name, schema, is_required } in parameters {
        if properties.insert(name.clone(), schema).is_none() && is_required {
            required.push(name);
        }
    }
    let mut schema = Map::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
    ]);
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema.insert("additionalProperties".into(), false.into());
    schema
}
