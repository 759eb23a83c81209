//! An editor's file, in JSON with comments or in TOML. A change leaves the rest of its text as it is.

use crate::config::edit::{input, syntax};
use anyhow::{Context, Result, anyhow, bail, ensure};
use jsonc_parser::cst::CstRootNode;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use toml_edit::{DocumentMut, Item, Table, TableLike};

/// Claude Code's file holds its history too.
const MAX_SIZE: u64 = 256 << 20;
const BOM: &str = "\u{feff}";

#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    /// None if there is no such file.
    pub text: Option<String>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let text = path
            .exists()
            .then(|| khabot_kit::file::text(path, MAX_SIZE))
            .transpose()
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.into(), text })
    }

    fn is_toml(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    }

    fn body(&self) -> &str {
        self.text.as_deref().unwrap_or_default().trim_start_matches(BOM)
    }

    pub fn value(&self) -> Result<Value> {
        let parsed: Result<Value> = match self.is_toml() {
            true => toml_edit::de::from_str(self.body()).map_err(|error| {
                // Its own text quotes the line, which may hold a key.
                let before =
                    error.span().and_then(|span| self.body().get(..span.start)).unwrap_or_default();
                anyhow!("{} on line {}", error.message().trim(), before.matches('\n').count() + 1)
            }),
            false => jsonc_parser::parse_to_serde_value(self.body(), &syntax()).map_err(Into::into),
        };
        match parsed.with_context(|| format!("cannot read {}", self.path.display()))? {
            Value::Null => Ok(json!({})),
            object @ Value::Object(_) => Ok(object),
            _ => bail!("{} does not hold an object", self.path.display()),
        }
    }

    pub fn get(&self, keys: &[String]) -> Result<Option<Value>> {
        Ok(keys.iter().try_fold(&self.value()?, |within, key| within.get(key)).cloned())
    }

    /// None removes what is there.
    pub fn set(&mut self, keys: &[String], value: Option<&Value>) -> Result<()> {
        let (name, parents) = keys.split_last().context("there is no key")?;
        let body = if self.is_toml() {
            set_toml(self.body(), parents, name, value)
        } else {
            set_json(self.body(), parents, name, value)
        };
        let body = body.with_context(|| format!("cannot change {}", self.path.display()))?;
        let bom =
            if self.text.as_ref().is_some_and(|text| text.starts_with(BOM)) { BOM } else { "" };
        self.text = Some(format!("{bom}{body}"));
        let is_done = self.get(keys)?.as_ref() == value;
        ensure!(
            is_done,
            "{} has a part of `{}` twice; merge the two",
            self.path.display(),
            keys.join(".")
        );
        Ok(())
    }
}

fn set_json(text: &str, parents: &[String], name: &str, value: Option<&Value>) -> Result<String> {
    let document = CstRootNode::parse(text, &syntax())?;
    let mut object = document.object_value_or_set();
    for key in parents {
        let is_null = object
            .get(key)
            .and_then(|member| member.value())
            .is_some_and(|value| value.as_null_keyword().is_some());
        let inner = if is_null {
            Some(object.object_value_or_set(key))
        } else {
            object.object_value_or_create(key)
        };
        object = inner.with_context(|| format!("`{key}` is not an object"))?;
    }
    match (object.get(name), value) {
        (Some(member), Some(value)) => member.set_value(input(value)),
        (None, Some(value)) => _ = object.append(name, input(value)),
        (member, None) => member.into_iter().for_each(|member| member.remove()),
    }
    Ok(document.to_string())
}

fn set_toml(text: &str, parents: &[String], name: &str, value: Option<&Value>) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in parents {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        table = table
            .entry(key)
            .or_insert(Item::Table(implicit))
            .as_table_like_mut()
            .with_context(|| format!("`{key}` is not a table"))?;
    }
    let old = match value {
        Some(value) => table.insert(
            name,
            Item::Table(Table::from_iter(toml_edit::ser::to_document(value)?.into_table())),
        ),
        None => table.remove(name),
    };
    // toml_edit counts all the comments above a table as a part of it.
    let above = old
        .as_ref()
        .and_then(|old| old.as_table()?.decor().prefix()?.as_str())
        .filter(|text| text.contains('#'));
    let trailing = [document.trailing().as_str(), above].map(Option::unwrap_or_default).concat();
    document.set_trailing(trailing);
    // toml_edit ends every line in LF.
    let written = document.to_string();
    Ok(if text.contains("\r\n") {
        written.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        written
    })
}
