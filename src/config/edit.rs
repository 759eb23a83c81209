//! Changes to `settings.json` that leave the user's comments and layout as they are.

use super::reader::{same_key, syntax};
use super::settings::SERVERS_KEYS;
use super::{Problem, Settings, did_you_mean, file};
use crate::platform::files;
use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Value, json};
use std::path::Path;

pub fn add_server(path: &Path, name: &str, entry: &Value) -> Result<()> {
    let alone = json!({"mcpServers": {name: entry}}).to_string();
    if let Some(problem) = Settings::parse(&alone, &Settings::default())?.1.first() {
        bail!("{}", problem.message.replace("is skipped", "was not added"));
    }
    edit_section(path, &SERVERS_KEYS, |servers| {
        ensure!(
            servers.get(name).is_none(),
            "there is already a server called `{name}`\nhint: run `khabot remove {name}` first"
        );
        servers.append(name, input(entry));
        Ok(())
    })
}

pub fn remove_server(path: &Path, name: &str) -> Result<()> {
    edit_section(path, &SERVERS_KEYS, |servers| {
        let names: Vec<_> = servers.properties().iter().filter_map(|p| p.decoded_name()).collect();
        let hint = did_you_mean(name, names.iter().map(String::as_str));
        servers
            .get(name)
            .with_context(|| format!("there is no server called `{name}`{hint}"))?
            .remove();
        Ok(())
    })
}

pub fn add_allow_rules(path: &Path, rules: &[String]) -> Result<()> {
    edit_section(path, &["permissions"], |permissions| {
        let allow = permissions.array_value_or_create(&as_spelt(permissions, &["allow"]));
        let allow = allow.context("`allow` in settings.json must be a list")?;
        rules.iter().for_each(|rule| _ = allow.append(CstInputValue::String(rule.clone())));
        Ok(())
    })
}

/// The user's spelling of a key that has these names, or else the first.
fn as_spelt(object: &CstObject, names: &[&str]) -> String {
    let mut keys = object.properties().into_iter().filter_map(|member| member.decoded_name());
    keys.find(|key| names.iter().any(|name| same_key(name, key))).unwrap_or(names[0].into())
}

/// The file as it was is kept beside it.
fn edit_section(
    path: &Path,
    names: &[&str],
    change: impl FnOnce(&CstObject) -> Result<()>,
) -> Result<()> {
    let before = file::read(path)?;
    let body = before.trim_start_matches('\u{feff}');
    let document = CstRootNode::parse(body, &syntax()).map_err(Problem::from)?;
    let root = document.object_value_or_create().context("settings.json must hold an object")?;
    let key = as_spelt(&root, names);
    let section = root.object_value_or_create(&key);
    change(&section.with_context(|| format!("`{key}` in settings.json must be an object"))?)?;
    let after = format!("{}{document}", &before[..before.len() - body.len()]);
    Settings::parse(&after, &Settings::default())?;
    files::replace_durably(&path.with_extension("json.bak"), before.as_bytes())?;
    files::replace_durably(path, after.as_bytes())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, v)| (key.clone(), input(v))).collect())
        }
    }
}
