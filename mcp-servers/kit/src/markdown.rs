//! A Markdown file that people write, with YAML front matter or without.

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};
use std::path::Path;

const MAX_SIZE: u64 = 2 << 20;

#[derive(Debug, Default, PartialEq)]
pub struct Markdown {
    pub fields: Map<String, Value>,
    pub body: String,
}

/// As in YAML 1.2, `no` and `n` are text.
pub fn parse_yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true })
}

impl Markdown {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&Self::text(path)?).with_context(|| path.display().to_string())
    }

    /// All of a file, with Unix line ends.
    pub fn text(path: &Path) -> Result<String> {
        let text = crate::file::text(path, MAX_SIZE).with_context(|| path.display().to_string())?;
        Ok(text
            .trim_start_matches('\u{feff}')
            .replace("\r\n", "\n")
            .replace('\r', "\n")
            .trim_end()
            .into())
    }

    pub fn parse(text: &str) -> Result<Self> {
        let is_fence = |line: &&str| line.trim_end() == "---";
        let mut lines = text.trim_start().split_inclusive('\n');
        let Some(opening) = lines.next().filter(is_fence) else {
            return Ok(Self { fields: Map::new(), body: text.trim().into() });
        };
        // Blank lines stand in for what came before, so that an error has the file's line number.
        let before = text.len() - text.trim_start().len() + opening.len();
        let mut yaml = "\n".repeat(text[..before].matches('\n').count());
        loop {
            match lines.next().context("the front matter has no closing `---`")? {
                line if is_fence(&line) => break,
                line => yaml += line,
            }
        }
        let fields = match parse_yaml(&yaml) {
            Ok(Value::Object(fields)) => fields,
            Ok(Value::Null) => Map::new(),
            Ok(_) => bail!("the front matter must be lines of `key: value`"),
            Err(error) => {
                let hint =
                    "hint: put quotes around a value that has `: ` in it, or starts with `*`";
                return Err(anyhow!(
                    "the front matter is not valid YAML: {}\n{hint}",
                    error.without_snippet()
                ));
            }
        };
        Ok(Self { fields, body: lines.collect::<String>().trim().into() })
    }

    /// A field's text, whatever the letter case of its key.
    pub fn field(&self, key: &str) -> Option<String> {
        let (_, value) = self
            .fields
            .iter()
            .find(|(own, value)| own.eq_ignore_ascii_case(key) && !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn fields_and_body_come_apart(lead in "\n{0,2}", value in "\\PC{0,20}", body in "([a-z#]{1,5}|---|\n){0,12}") {
            let text = format!("{lead}--- \nkey: {}\n---\n{body}", Value::from(value.clone()));
            let read = Markdown::parse(&text).unwrap();
            prop_assert_eq!((&read.fields["key"], &*read.body), (&Value::from(value), body.trim()));
        }

        #[test]
        fn no_text_panics(text in "(---|\n|[a-z:*&\\[\\]{} é-]){0,40}") {
            _ = Markdown::parse(&text);
        }
    }
}
