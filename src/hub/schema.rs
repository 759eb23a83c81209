//! Rewrites a tool's schema in the plainer form that every model provider accepts.
//!
//! Between them providers reject `anyOf` and its kin at the root, `$ref`, and arrays with no
//! `items`. The arguments keep their shape, and the original alone decides what is valid.

use crate::wire::Raw;
use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Keywords whose value is a schema or a list of them, and those whose members are.
const NESTED: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const NAMED: [&str; 4] = ["dependencies", "dependentSchemas", "patternProperties", "properties"];
/// Copies of definitions can multiply, so past this many times its size a `$ref` says only its type.
const MAX_GROWTH: usize = 3;
const LEAST_ROOM: usize = 4000;
const MAX_DEPTH: usize = 32;

/// Gives the very same schema if nothing in it needs repair.
pub fn repaired(schema: &Raw) -> Raw {
    let signs =
        ["\"$ref\"", "\"$defs\"", "\"definitions\"", "\"array\"", "Of\"", "\"not\"", "\"enum\""];
    let may_need_it = signs.iter().any(|sign| schema.text().contains(sign));
    let Some(original) = may_need_it.then(|| schema.decode::<Value>()).flatten() else {
        return schema.clone();
    };
    let mut plain =
        Repair { root: &original, open: vec!["#"], room: LEAST_ROOM + MAX_GROWTH * schema.size() }
            .part(&original, 0);
    if let Some(root) = plain.as_object_mut() {
        flatten(root);
        root.retain(|keyword, _| !["not", "enum"].contains(&keyword.as_str()));
    }
    if plain == original { schema.clone() } else { plain.into() }
}

struct Repair<'a> {
    root: &'a Value,
    /// The references that are being followed.
    open: Vec<&'a str>,
    /// How many more bytes of definitions may be copied.
    room: usize,
}

impl<'a> Repair<'a> {
    fn part(&mut self, schema: &'a Value, depth: usize) -> Value {
        let members = match schema {
            Value::Array(list) => {
                return list.iter().map(|item| self.part(item, depth + 1)).collect();
            }
            Value::Object(members) => members,
            other => return other.clone(),
        };
        let mut plain = members
            .get("$ref")
            .and_then(Value::as_str)
            .map(|target| self.follow(target, depth))
            .unwrap_or_default();
        for (keyword, value) in members {
            let value = match (keyword.as_str(), value) {
                ("$ref" | "$defs" | "definitions" | "discriminator", _) => continue,
                ("required", Value::Array(names)) => {
                    let inherited =
                        plain.get("required").and_then(Value::as_array).into_iter().flatten();
                    inherited.filter(|name| !names.contains(name)).chain(names).cloned().collect()
                }
                // A definition that says less could match twice, or fail to exclude.
                ("not" | "if" | "then" | "else", _) if has_reference(value) => {
                    continue;
                }
                (keyword, Value::Object(named)) if NAMED.contains(&keyword) => {
                    let mut all =
                        plain.shift_remove(keyword).and_then(into_map).unwrap_or_default();
                    all.extend(
                        named.iter().map(|(name, item)| (name.clone(), self.part(item, depth + 1))),
                    );
                    all.into()
                }
                (keyword, _) if NESTED.contains(&keyword) => self.part(value, depth + 1),
                _ => value.clone(),
            };
            let is_loosened = keyword == "oneOf"
                && has_reference(&members[keyword])
                && !members.contains_key("anyOf");
            plain.insert(if is_loosened { "anyOf".into() } else { keyword.clone() }, value);
        }
        let is_array = |kind: &Value| {
            kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()))
        };
        if plain.get("type").is_some_and(is_array) {
            plain.entry("items").or_insert(json!({}));
        }
        plain.into()
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Map<String, Value> {
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
        let Some(whole @ Value::Object(target)) =
            pointer.and_then(|pointer| self.root.pointer(&pointer))
        else {
            return Map::new();
        };
        let is_open = self.open.contains(&reference) || depth > MAX_DEPTH || self.room == 0;
        self.room = self.room.saturating_sub(if is_open { 0 } else { whole.to_string().len() });
        if is_open || self.room == 0 {
            let outline = target.iter().filter(|(keyword, _)| *keyword == "type");
            return outline.map(|(keyword, value)| (keyword.clone(), value.clone())).collect();
        }
        self.open.push(reference);
        let plain = self.part(whole, depth + 1);
        self.open.pop();
        into_map(plain).unwrap_or_default()
    }
}

fn has_reference(schema: &Value) -> bool {
    schema.to_string().contains("\"$ref\"")
}

fn into_map(value: Value) -> Option<Map<String, Value>> {
    if let Value::Object(members) = value { Some(members) } else { None }
}

/// Merges the branches of an object's combinators into it, and says in words what that loses.
fn flatten(object: &mut Map<String, Value>) {
    for combinator in COMBINATORS {
        let Some(Value::Array(branches)) = object.shift_remove(combinator) else { continue };
        let mut branches: Vec<_> = branches.into_iter().filter_map(into_map).collect();
        branches.iter_mut().for_each(flatten);
        object.shift_remove("unevaluatedProperties");
        let mut properties =
            object.shift_remove("properties").and_then(into_map).unwrap_or_default();
        let own: Vec<_> = properties.keys().cloned().collect();
        for (name, schema) in
            branches.iter().filter_map(|branch| branch.get("properties")?.as_object()).flatten()
        {
            match properties.get_mut(name) {
                None => _ = properties.insert(name.clone(), schema.clone()),
                Some(known) if known == schema || own.contains(name) => {}
                Some(known) => *known = either(known.take(), schema),
            }
        }
        let required = |schema: &Map<String, Value>| {
            schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default()
        };
        let choices: Vec<_> = branches.iter().map(required).collect();
        let mut needed = required(object);
        for name in choices.concat() {
            if (combinator == "allOf" || choices.iter().all(|choice| choice.contains(&name)))
                && !needed.contains(&name)
            {
                needed.push(name);
            }
        }
        let rest = choices.iter().map(|choice| {
            Vec::from_iter(
                choice.iter().filter(|name| !needed.contains(name)).filter_map(Value::as_str),
            )
            .join(" and ")
        });
        let rest: Vec<_> = rest.collect();
        if !rest.is_empty() && !rest.contains(&String::new()) {
            let said = object.get("description").and_then(Value::as_str).unwrap_or_default();
            object.insert(
                "description".into(),
                format!("{said} Give {}.", rest.join(", or ")).trim().into(),
            );
        }
        object.insert("properties".into(), properties.into());
        if !needed.is_empty() {
            object.insert("required".into(), needed.into());
        }
    }
}

fn either(known: Value, other: &Value) -> Value {
    let mut choices = match known.get("anyOf").and_then(Value::as_array) {
        Some(choices) if known.as_object().is_some_and(|members| members.len() == 1) => {
            choices.clone()
        }
        _ => vec![known],
    };
    if !choices.contains(other) {
        choices.push(other.clone());
    }
    json!({"anyOf": choices})
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::select;

    fn schemas() -> impl Strategy<Value = Value> {
        let leaves = vec![
            json!({"type": "integer"}),
            json!({"type": "array"}),
            json!({"const": 1}),
            json!({"$ref": "#/$defs/node"}),
        ];
        select(leaves).prop_recursive(3, 12, 2, |inner| {
            prop_oneof![
                (select(&COMBINATORS[..]), inner.clone(), inner.clone())
                    .prop_map(|(keyword, a, b)| json!({keyword: [a, b]})),
                (select(&["a", "b"][..]), inner)
                    .prop_map(|(name, a)| json!({"properties": {name: a}, "required": [name]})),
            ]
        })
    }

    #[test]
    fn copies_of_a_definition_are_bounded_and_no_reference_is_left() {
        let reference = json!({"$ref": "#/$defs/big"});
        let properties = Map::from_iter(
            (0..300).map(|name| (name.to_string(), json!({"propertyNames": reference}))),
        );
        let big = json!({"type": "integer", "enum": Vec::from_iter(0..600)});
        let schema = Raw::from(json!({"properties": properties, "$defs": {"big": big}}));
        let plain = repaired(&schema);
        assert!(plain.size() < 5 * schema.size() && !plain.text().contains('$'));
    }

    #[test]
    fn an_array_in_a_condition_gets_items_and_the_condition_keeps_its_meaning() {
        let schema = |list: Value| json!({"if": {"oneOf": [list, {}]}, "then": false});
        let plain = repaired(&schema(json!({"type": "array"})).into());
        assert_eq!(plain.decode(), Some(schema(json!({"type": "array", "items": {}}))));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_repaired_schema_is_plain_and_stays_as_it_is(mut schema in schemas(), inner in schemas()) {
            schema["$defs"] = json!({"node": {"type": "object", "properties": {"a": inner}}});
            let plain = repaired(&schema.into());
            let root: Value = plain.decode().unwrap();
            prop_assert!(!plain.text().contains('$') && !plain.text().contains(r#"{"type":"array"}"#), "{:?}", plain);
            prop_assert!(COMBINATORS.iter().all(|keyword| root.get(keyword).is_none()));
            prop_assert!(jsonschema::meta::is_valid(&root));
            prop_assert_eq!(repaired(&plain), plain);
        }
    }
}
