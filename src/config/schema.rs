//! The settings' JSON Schema. It is made by watching the real reader read a file that has every setting.

use super::Settings;
use super::reader::{Document, Reading};
use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde_json::{Value, json};

const SPECIMEN: &str = include_str!("../../manifests/every-setting.jsonc");

pub fn generate() -> Value {
    let mut document = Document::parse(SPECIMEN).expect("it is tested");
    document.readings = Some(Default::default());
    let (_, problems) = Settings::read(&document, &Settings::default()).expect("it is tested");
    debug_assert!(problems.is_empty(), "{problems:?}");
    let root = jsonc_parser::parse_to_ast(SPECIMEN, &Default::default(), &Default::default())
        .ok()
        .and_then(|parsed| parsed.value);
    let mut schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "khabot's settings", "allowComments": true, "allowTrailingCommas": true});
    let readings = document.readings.take().unwrap_or_default().into_inner();
    root.iter().for_each(|root| widen(&mut schema, root, &readings));
    schema
}

/// Makes `schema` take in what `value` was read as.
fn widen(schema: &mut Value, value: &ast::Value, readings: &[(usize, Reading)]) {
    let kind = match value {
        ast::Value::StringLit(_) => "string",
        ast::Value::NumberLit(_) => "number",
        ast::Value::BooleanLit(_) => "boolean",
        ast::Value::Array(_) => "array",
        ast::Value::Object(_) => "object",
        ast::Value::NullKeyword(_) => "null",
    };
    let mut kinds = schema["type"].as_array().cloned().unwrap_or_default();
    kinds.extend(Some(json!(kind)).filter(|kind| !kinds.contains(kind)));
    schema["type"] = kinds.into();
    value
        .as_array()
        .into_iter()
        .flat_map(|list| &list.elements)
        .for_each(|item| widen(&mut schema["items"], item, readings));
    let members = || value.as_object().into_iter().flat_map(|object| &object.properties);
    for (_, reading) in readings.iter().filter(|(offset, _)| *offset == value.start()) {
        match reading {
            Reading::Choice(names) if kind == "string" => schema["enum"] = json!(names),
            Reading::Choice(_) => {}
            Reading::Entries => members().for_each(|member| {
                widen(&mut schema["additionalProperties"], &member.value, readings)
            }),
            Reading::Fields(keys) => {
                schema["additionalProperties"] = false.into();
                for key in keys {
                    let known = &mut schema["properties"][key];
                    *known = Some(known.take()).filter(Value::is_object).unwrap_or(json!({}));
                }
                for member in members() {
                    let own = &mut schema["properties"][member.name.as_str()];
                    comment_above(member.start())
                        .into_iter()
                        .for_each(|text| own["description"] = text.into());
                    widen(own, &member.value, readings);
                }
            }
        }
    }
}

fn comment_above(offset: usize) -> Option<&'static str> {
    let mut lines = SPECIMEN[..offset].rsplit('\n');
    lines.next().filter(|start| start.trim().is_empty())?;
    lines.next()?.trim().strip_prefix("// ")
}
