//! Arguments given as `key=value`, where only the tool's schema knows what `007` or `true` means.

use crate::wire::Raw;
use serde_json::Value;

/// Adds `pairs` to the object `arguments`. A key that repeats fills a list.
pub fn with_pairs(
    arguments: Raw,
    pairs: &[(String, String)],
    schema: &Value,
) -> Result<Raw, String> {
    let mut keys: Vec<&str> = Vec::new();
    for (key, _) in pairs {
        if !keys.contains(&key.as_str()) {
            keys.push(key);
        }
    }
    let given = arguments.object().unwrap_or_default();
    keys.into_iter().try_fold(arguments, |arguments, key| {
        let property = &schema["properties"][key];
        let texts: Vec<_> =
            pairs.iter().filter(|pair| pair.0 == key).map(|pair| pair.1.as_str()).collect();
        let value = match texts[..] {
            _ if given.get(key).is_some() => return Err(format!("`{key}` is given twice")),
            [text]
                if !allows(property, "array")
                    || allows(property, "string")
                    || is_json_list(text) =>
            {
                typed(text, property)
            }
            _ if allows(property, "array") => {
                let items = variants(property)
                    .map(|variant| &variant["items"])
                    .find(|items| !items.is_null());
                Raw::array(
                    &texts
                        .iter()
                        .map(|text| typed(text, items.unwrap_or(&Value::Null)))
                        .collect::<Vec<_>>(),
                )
            }
            _ => return Err(format!("`{key}` is given twice")),
        };
        Ok(arguments.extended(&format!("{}:{}", Raw::of(key).text(), value.text())))
    })
}

fn typed(text: &str, schema: &Value) -> Raw {
    let json = Raw::parse(text).ok().filter(|_| !allows(schema, "string"));
    json.unwrap_or_else(|| Raw::of(text))
}

fn is_json_list(text: &str) -> bool {
    Raw::parse(text).is_ok_and(|value| value.text().starts_with('['))
}

fn variants(schema: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array());
    [schema].into_iter().chain(lists.flatten())
}

fn allows(schema: &Value, wanted: &str) -> bool {
    variants(schema).any(|variant| match &variant["type"] {
        Value::Array(types) => types.iter().any(|name| name == wanted),
        name => name == wanted,
    })
}
