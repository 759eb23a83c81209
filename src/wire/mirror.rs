//! `x-mcp-header`: arguments that a tool wants repeated in `Mcp-Param-*` headers.

use super::{Raw, RpcError, code, headers};
use http::{HeaderMap, HeaderName};
use serde_json::Value;

const KEYWORD: &str = "x-mcp-header";

#[derive(Clone, Default)]
pub struct Mirrors(Vec<(HeaderName, Vec<String>)>);

impl Mirrors {
    /// The error says why a client on HTTP must drop the tool.
    pub fn of(schema: Option<&Raw>) -> Result<Self, String> {
        let mut mirrors = Self::default();
        if let Some(schema) = schema.filter(|schema| schema.text().contains(KEYWORD)) {
            let schema: Value = schema.decode().ok_or("its schema cannot be read")?;
            mirrors.collect(&schema, Some(&[]))?;
        }
        Ok(mirrors)
    }

    /// `path` is None once the way here has led through anything but `properties`.
    fn collect(&mut self, schema: &Value, path: Option<&[String]>) -> Result<(), String> {
        if let Value::Array(items) = schema {
            return items.iter().try_for_each(|item| self.collect(item, None));
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match keyword.as_str() {
                KEYWORD => self.add(value, &schema["type"], path)?,
                "properties" => {
                    for (name, property) in value.as_object().into_iter().flatten() {
                        let path = path.map(|path| [path, std::slice::from_ref(name)].concat());
                        self.collect(property, path.as_deref())?;
                    }
                }
                "const" | "default" | "enum" | "examples" => {}
                _ => self.collect(value, None)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &Value, types: &Value, path: Option<&[String]>) -> Result<(), String> {
        let fault = |what| format!("its `{KEYWORD}` {name} {what}");
        let header = name.as_str().filter(|name| !name.is_empty());
        let header = header.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
        let header = header.ok_or_else(|| fault("is no header name"))?;
        let is_primitive =
            |name: &Value| ["string", "integer", "boolean"].iter().any(|known| name == known);
        let is_primitive = match types {
            Value::Array(types) => types.iter().all(|name| name == "null" || is_primitive(name)),
            name => is_primitive(name),
        };
        let path = path.filter(|path| !path.is_empty() && is_primitive);
        let path = path.ok_or_else(|| fault("is not on a string, integer or boolean property"))?;
        if self.0.iter().any(|(earlier, _)| *earlier == header) {
            return Err(fault("occurs twice"));
        }
        self.0.push((header, path.into()));
        Ok(())
    }

    fn values<'a>(
        &'a self,
        arguments: Option<&'a Raw>,
    ) -> impl Iterator<Item = (&'a HeaderName, Option<Raw>)> {
        self.0.iter().map(move |(header, path)| {
            let path: Vec<_> = path.iter().map(String::as_str).collect();
            (
                header,
                arguments
                    .and_then(|arguments| arguments.at(&path))
                    .filter(|value| *value != Raw::NULL),
            )
        })
    }

    pub(super) fn describe(&self, arguments: Option<&Raw>, headers: &mut HeaderMap) {
        for (header, value) in self.values(arguments) {
            headers.extend(value.map(|value| (header.clone(), headers::encode(&value.plain()))));
        }
    }

    pub fn verify(&self, arguments: Option<&Raw>, headers: &HeaderMap) -> Result<(), RpcError> {
        self.values(arguments).try_for_each(|(header, value)| {
            let sent = headers.get(header);
            let as_number = sent.and_then(|sent| sent.to_str().ok()?.parse::<f64>().ok());
            match value {
                Some(value) if as_number.is_some() && value.decode() == as_number => Ok(()),
                Some(value) => headers::expect(headers, header, &value.plain()),
                None if sent.is_none() => Ok(()),
                None => Err(RpcError::new(
                    code::HEADER_MISMATCH,
                    format!("the body has no value for the `{header}` header"),
                )),
            }
        })
    }
}
