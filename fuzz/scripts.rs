//! Each form of script. Whatever is read has valid schemas, and can be wrapped. Nothing is run.

use crate::HOME;
use khabot_kit::Validator;
use khabot_scripts::{Defaults, Draft, Server};
use rmcp::model::Tool;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub fn file(name: &str, input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let found = tools(&write(name, text));
    if !text.contains('\r') {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(tools(&write(name, &from_windows)).ok().as_ref(), found.as_ref().ok());
    }
    let draft = Draft::of_script("a".into(), &write(name, text));
    let is_refused = draft.as_ref().is_err_and(|why| why.to_string().contains("cannot hold"));
    assert_eq!(draft.is_ok() || is_refused, found.is_ok());
    assert_eq!(outline(&installed(&draft.ok()?)), outline(&found.unwrap()));
    Some(())
}

pub fn manifest(input: &[u8]) -> Option<()> {
    write("a/run.sh", "# Runs.");
    let file = write("a/tool.json", str::from_utf8(input).ok()?);
    tools(file.parent()?).ok().map(drop)
}

pub fn help(input: &[u8]) -> Option<()> {
    let draft = Draft::of_help("a".into(), &["a".into()], str::from_utf8(input).ok()?).ok()?;
    assert_eq!(installed(&draft).len(), 1);
    Some(())
}

fn write(name: &str, text: &str) -> PathBuf {
    let path = HOME.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, text).unwrap();
    path
}

fn tools(path: &Path) -> Result<Vec<Tool>, String> {
    let server = Server::of_script(path, Defaults::default()).map_err(|it| it.to_string())?;
    let tools = server.tools();
    for tool in &tools {
        let schema = Value::Object((*tool.input_schema).clone());
        assert!(!tool.name.is_empty() && schema["type"] == "object", "{tool:?}");
        Validator::new(&schema).unwrap_or_else(|fault| panic!("{fault}\n{schema}"));
    }
    Ok(tools)
}

fn installed(draft: &Draft) -> Vec<Tool> {
    let folder = tempfile::tempdir_in(HOME.path()).unwrap();
    let manifest = draft.install(folder.path()).unwrap();
    tools(manifest.parent().unwrap()).unwrap_or_else(|it| panic!("{it}\n{}", draft.manifest))
}

/// Each tool's name, parameters, and those that it requires.
fn outline(tools: &[Tool]) -> Vec<(&str, Vec<&String>, Option<&Value>)> {
    let outline = tools.iter().map(|Tool { name, input_schema, .. }| {
        let parameters = input_schema["properties"].as_object().unwrap().keys();
        (&**name, parameters.collect(), input_schema.get("required"))
    });
    outline.collect()
}
