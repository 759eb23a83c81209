//! Schema repair, held against the jsonschema crate. The input steers a generator.

use khabot::fuzzing::{Raw, schema::repaired};
use libfuzzer_sys::arbitrary::Unstructured;
use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const NAMES: [&str; 2] = ["a", "b"];
const TYPES: [&str; 4] = ["array", "object", "integer", "string"];
const TARGETS: [&str; 5] = ["#/$defs/a", "#/$defs/b", "#/%24defs/a", "#", "#/properties/a"];
const HOLDERS: [&str; 10] = [
    "additionalProperties",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

pub fn repair(input: &[u8]) -> Option<()> {
    let mut choices = Choices(Unstructured::new(input));
    let arguments = [(); 3].map(|()| json!({"a": choices.value(2), "b": choices.value(1)}));
    let mut original = Value::from(choices.keywords(3));
    original["type"] = "object".into();
    original["$defs"] = json!({"a": choices.schema(2), "b": choices.schema(2)});
    let raw = Raw::of(&original);
    let plain = repaired(&raw);
    let (root, context) = (plain.decode::<Value>().unwrap(), format!("\n{raw:?}\n{plain:?}"));
    assert!(is_plain(&root), "not plain{context}");
    let is_at_root = |keyword: &&str| root.get(keyword).is_some();
    assert!(!COMBINATORS.iter().chain(&["not", "enum"]).any(is_at_root), "not flat{context}");
    assert!(plain.size() < 5000 + 8 * raw.size(), "too large{context}");
    assert_eq!(repaired(&plain), plain, "not settled{context}");
    assert!(jsonschema::meta::is_valid(&root), "not a schema{context}");
    // Merging the root's branches gives each the others' properties, which is meant to say more.
    (!may_merge(&original)).then_some(())?;
    let (before, after) =
        (jsonschema::validator_for(&original).ok()?, jsonschema::validator_for(&root).unwrap());
    for given in arguments.iter().filter(|given| before.is_valid(given)) {
        assert!(after.is_valid(given), "refuses {given}{context}");
    }
    Some(())
}

fn may_merge(root: &Value) -> bool {
    COMBINATORS.iter().chain(&["$ref"]).any(|keyword| root.get(keyword).is_some())
}

/// No reference, and no array without `items`. No generated name or value looks like a keyword.
fn is_plain(schema: &Value) -> bool {
    let members = schema.as_object().into_iter().flat_map(Map::values);
    schema.get("$ref").is_none()
        && (schema["type"] != "array" || schema.get("items").is_some())
        && members.chain(schema.as_array().into_iter().flatten()).all(is_plain)
}

struct Choices<'a>(Unstructured<'a>);

impl Choices<'_> {
    /// It is 0 once the input has run out.
    fn below(&mut self, end: usize) -> usize {
        self.0.choose_index(end).unwrap_or_default()
    }

    fn of(&mut self, all: &[&'static str]) -> &'static str {
        all[self.below(all.len())]
    }

    fn value(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 3 } else { 5 }) {
            0 => json!(1),
            1 => json!("a"),
            2 => json!([]),
            3 => json!([self.value(depth - 1), self.value(depth - 1)]),
            _ => json!({self.of(&NAMES): self.value(depth - 1)}),
        }
    }

    fn schema(&mut self, depth: usize) -> Value {
        if self.below(16) == 15 { (self.below(2) == 0).into() } else { self.keywords(depth).into() }
    }

    fn keywords(&mut self, depth: usize) -> Map<String, Value> {
        (0..self.below(4)).map(|_| self.keyword(depth)).map(|(key, it)| (key.into(), it)).collect()
    }

    fn keyword(&mut self, depth: usize) -> (&'static str, Value) {
        match self.below(if depth == 0 { 4 } else { 10 }) {
            0 => ("type", self.of(&TYPES).into()),
            1 => ("$ref", self.of(&TARGETS).into()),
            2 => ("required", json!([self.of(&NAMES)])),
            3 => ("enum", json!([self.value(0)])),
            4 | 5 => ("properties", json!({self.of(&NAMES): self.schema(depth - 1)})),
            6 => (self.of(&COMBINATORS), json!([self.schema(depth - 1), self.schema(depth - 1)])),
            7 => ("prefixItems", json!([self.schema(depth - 1)])),
            8 => (
                self.of(&["patternProperties", "dependentSchemas"]),
                json!({self.of(&NAMES): self.schema(depth - 1)}),
            ),
            _ => (self.of(&HOLDERS), self.schema(depth - 1)),
        }
    }
}
