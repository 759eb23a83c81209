//! Holds an answer to the agent's `output_schema`.

use crate::wire::Raw;
use khabot_kit::Validator;
use serde_json::Value;

/// With a schema the output is the JSON alone, on one line. The error is a clause.
pub fn checked(answer: &str, schema: Option<&Value>) -> Result<String, String> {
    let answer = answer.trim_end();
    let Some(schema) = schema else {
        return if answer.is_empty() { Err("it is empty".into()) } else { Ok(answer.into()) };
    };
    // Models fence their JSON whatever they are told.
    let fenced =
        || answer.split_once("```")?.1.split_once('\n')?.1.rsplit_once("```").map(|(json, _)| json);
    let json = Raw::parse(answer).or_else(|error| fenced().map_or(Err(error), Raw::parse));
    let json = json.map_err(|error| format!("it is not one JSON value: {error}"))?;
    let value = json.decode().ok_or("it has a number or a character that JSON cannot hold")?;
    match Validator::new(schema)?.faults(&value) {
        Some(faults) => Err(format!("it does not fit the schema:{faults}")),
        None => Ok(json.text().into()),
    }
}
