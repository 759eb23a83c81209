//! Checks a call's arguments against the tool's schema.

use crate::script::Tool;
use anyhow::{Result, anyhow, ensure};
use serde_json::{Map, Value};
use std::sync::OnceLock;

/// Compiled at the first call.
#[derive(Default)]
pub struct Validator(OnceLock<Result<khabot_kit::Validator, String>>);

impl Validator {
    pub fn check(
        &self,
        tool: &Tool,
        mut arguments: Map<String, Value>,
    ) -> Result<Map<String, Value>> {
        let compile = || khabot_kit::Validator::new(&tool.schema.clone().into());
        let validator = self
            .0
            .get_or_init(compile)
            .as_ref()
            .map_err(|why| anyhow!("its schema is not valid: {why}"))?;
        let properties = tool.schema.get("properties").and_then(Value::as_object);
        let required =
            tool.schema.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        // Models write `null` for what they mean to leave out.
        arguments.retain(|name, value| {
            !value.is_null()
                || required.iter().any(|other| other == name)
                || properties.and_then(|all| all.get(name)).is_some_and(accepts_null)
        });
        if tool.fills_defaults {
            for (name, schema) in properties.into_iter().flatten() {
                if let Some(default) = schema.get("default").filter(|default| !default.is_null()) {
                    arguments.entry(name).or_insert_with(|| default.clone());
                }
            }
        }
        let mut arguments = Value::Object(arguments);
        if let Some(faults) = validator.faults(&arguments) {
            let names =
                Vec::from_iter(properties.into_iter().flat_map(Map::keys).map(String::as_str))
                    .join(", ");
            return Err(anyhow!(
                "the arguments are not valid:{faults}\nThe parameters are: {names}"
            ));
        }
        let arguments = arguments.as_object_mut().map(std::mem::take).unwrap_or_default();
        for (name, value) in &arguments {
            let schema = properties.and_then(|all| all.get(name)).unwrap_or(&Value::Null);
            let wants_whole = schema["type"] == "integer" || schema["items"]["type"] == "integer";
            ensure!(
                !(wants_whole && may_be_rounded(value)),
                "`{name}` is beyond 64 bits, and would lose digits"
            );
        }
        Ok(arguments)
    }
}

fn accepts_null(schema: &Value) -> bool {
    let has = |key: &str, is_null: fn(&Value) -> bool| {
        schema[key].as_array().is_some_and(|all| all.iter().any(is_null))
    };
    schema["type"] == "null"
        || has("type", |kind| kind == "null")
        || has("enum", Value::is_null)
        || has("anyOf", accepts_null)
}

/// An integer that does not fit in 64 bits is read as a float.
pub fn may_be_rounded(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|real| real.abs() >= 2f64.powi(63))
        }
        Value::Array(items) => items.iter().any(may_be_rounded),
        Value::Object(members) => members.values().any(may_be_rounded),
        _ => false,
    }
}
