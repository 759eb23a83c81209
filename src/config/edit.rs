//! Changes to `settings.json` that leave the user's comments and layout as they are.

pub use super::reader::syntax;
use super::settings::SERVERS_KEYS;
use super::{Problem, Settings, did_you_mean, file};
use crate::platform::files;
use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use khabot_kit::same_key;
use serde_json::{Value, json};
use std::path::Path;

pub fn add_server(path: &Path, name: &str, entry: &Value) -> Result<()> {
    let alone = json!({"mcpServers": {name: entry}}).to_string();
    if let Some(problem) = Settings::parse(&alone, &Settings::default())?.1.first() {
        bail!("{}", problem.message.replace("is skipped", "was not added"));
    }
    add_servers(path, &[(name, entry)], &[])
}

pub fn add_servers(path: &Path, entries: &[(&str, &Value)], denied: &[String]) -> Result<()> {
    edit(path, |root| {
        let servers = section(root, &SERVERS_KEYS)?;
        for (name, entry) in entries {
            ensure!(
                servers.get(name).is_none(),
                "there is already a server called `{name}`\nhint: run `khabot remove {name}` first"
            );
            servers.append(name, input(entry));
        }
        add_rules(root, "deny", denied)
    })
}

pub fn remove_server(path: &Path, name: &str) -> Result<()> {
    edit(path, |root| {
        let servers = section(root, &SERVERS_KEYS)?;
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
    edit(path, |root| add_rules(root, "allow", rules))
}

fn add_rules(root: &CstObject, kind: &str, rules: &[String]) -> Result<()> {
    for rule in rules {
        let permissions = section(root, &["permissions"])?;
        let list = permissions.array_value_or_create(&as_spelt(&permissions, &[kind]));
        let list = list.with_context(|| format!("`{kind}` in settings.json must be a list"))?;
        if list
            .elements()
            .iter()
            .all(|known| known.to_serde_value().is_none_or(|known| known != *rule))
        {
            list.append(CstInputValue::String(rule.clone()));
        }
    }
    Ok(())
}

/// The user's spelling of a key that has these names, or else the first.
fn as_spelt(object: &CstObject, names: &[&str]) -> String {
    let mut keys = object.properties().into_iter().filter_map(|member| member.decoded_name());
    keys.find(|key| names.iter().any(|name| same_key(name, key))).unwrap_or(names[0].into())
}

fn section(root: &CstObject, names: &[&str]) -> Result<CstObject> {
    let key = as_spelt(root, names);
    root.object_value_or_create(&key)
        .with_context(|| format!("`{key}` in settings.json must be an object"))
}

/// The file as it was is kept beside it.
fn edit(path: &Path, change: impl FnOnce(&CstObject) -> Result<()>) -> Result<()> {
    let before = if path.exists() { file::read(path)? } else { String::new() };
    let body = before.trim_start_matches('\u{feff}');
    let document = CstRootNode::parse(body, &syntax()).map_err(Problem::from)?;
    change(&document.object_value_or_create().context("settings.json must hold an object")?)?;
    let after = format!("{}{document}", &before[..before.len() - body.len()]);
    Settings::parse(&after, &Settings::default())?;
    if path.exists() {
        files::replace_durably(&path.with_extension("json.bak"), before.as_bytes())?;
    }
    files::replace_durably(path, after.as_bytes())
}

pub fn input(value: &Value) -> CstInputValue {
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
