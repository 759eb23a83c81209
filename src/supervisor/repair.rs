//! Strict clients reject a whole listing over one bad entry, so each is mended or left out.

use super::Kind;
use crate::wire::{Object, Raw};

const OBJECT: Raw = Raw::literal(r#""object""#);

/// Gives the entry's name or URI with the entry, or the reason for withholding it.
pub fn entry(kind: Kind, entry: &Raw) -> Result<(String, Raw), String> {
    let mut entry = entry.object().ok_or("it is not an object")?;
    if entry.iter().len() > 128 || entry.repeated_key().is_some() {
        return Err("it has a field twice, or too many fields".into());
    }
    let key = entry.string(kind.key()).filter(|key| !key.is_empty());
    let key = key.ok_or_else(|| format!("it has no `{}`", kind.key()))?.into_owned();
    entry.retain(|field, value| match field {
        "name" | "title" | "description" | "mimeType" => value.text().starts_with('"'),
        "annotations" => {
            *value = value.object().map_or(Raw::EMPTY, without_nulls);
            true
        }
        "inputSchema" | "outputSchema" | "_meta" | "execution" => value.is_object(),
        "arguments" | "icons" => value.text().starts_with('['),
        _ => *value != Raw::NULL,
    });
    if entry.get("name").is_none() && kind != Kind::Skills {
        entry.set("name", Raw::of(&key));
    }
    if kind == Kind::Tools {
        let mut input = entry.object("inputSchema").unwrap_or_default();
        match input.get("type") {
            Some(declared) if !declared.text().contains(OBJECT.text()) => {
                return Err(format!("the `inputSchema` of `{key}` is not of type object"));
            }
            _ => input.set("type", OBJECT),
        }
        entry.set("inputSchema", schema(input));
        if let Some(output) = entry.object("outputSchema") {
            entry.set("outputSchema", schema(output));
        }
    }
    Ok((key, entry.into()))
}

fn without_nulls(mut object: Object) -> Raw {
    object.retain(|_, value| *value != Raw::NULL);
    object.into()
}

/// PHP writes an empty `properties` as `[]`, and Go an empty `required` as `null`.
fn schema(mut schema: Object) -> Raw {
    schema.retain(|keyword, value| match keyword {
        "required" => value.decode::<Vec<String>>().is_some(),
        "properties" => {
            let mut properties = value.object().unwrap_or_default();
            properties.retain(|_, property| {
                if !property.is_object() {
                    *property = Raw::literal(if property.text() == "false" {
                        r#"{"not":{}}"#
                    } else {
                        "{}"
                    });
                }
                true
            });
            *value = properties.into();
            true
        }
        _ => true,
    });
    schema.into()
}
