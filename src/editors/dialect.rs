//! From one server in an editor's words to the same in khabot's.

use super::Editor;
use crate::config::{ServerSettings, Settings};
use khabot_kit::same_key;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::sync::{Arc, LazyLock};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    None,
    Shell,
    Bare,
    Braces,
}

#[derive(Default)]
pub struct Translation {
    pub entry: Map<String, Value>,
    /// The tools that the editor was told to leave out.
    pub excluded: Vec<String>,
    /// What could not be carried over, or needs something from the user.
    pub notes: Vec<String>,
    /// It would have tools that it did not have in the editor.
    pub is_wider: bool,
    fault: Option<String>,
}

/// khabot's key for each of the editors' that mean the same.
const SAME: [(&str, &[&str]); 9] = [
    ("command", &["command", "path"]),
    ("args", &["args"]),
    ("env", &["env", "environment"]),
    ("envFile", &["envFile"]),
    ("cwd", &["cwd"]),
    ("url", &["httpUrl", "url", "serverUrl"]),
    ("headers", &["headers", "http_headers"]),
    ("startupSeconds", &["startup_timeout_sec"]),
    ("timeoutSeconds", &["tool_timeout_sec"]),
];
const OAUTH: [&str; 4] = ["clientId", "clientSecret", "scopes", "callbackPort"];
/// They say nothing that the rest does not.
const IDLE: [&str; 8] =
    ["type", "transport", "transportType", "description", "name", "source", "gallery", "version"];

impl Editor {
    /// The error says why khabot cannot run the server.
    pub(super) fn translate(
        &self,
        name: &str,
        written: &Value,
    ) -> Result<(Translation, Arc<ServerSettings>), String> {
        let mut done = Translation::default();
        self.take_members(written.as_object().ok_or("it is not an object")?, &mut done);
        done.fault.take().map_or(Ok(()), Err)?;
        let alone = json!({"mcpServers": {name: done.entry}}).to_string();
        let (settings, problems) =
            Settings::parse(&alone, &Settings::default()).map_err(|problem| problem.message)?;
        match (settings.servers.into_iter().next(), problems.first()) {
            (Some(server), None) => Ok((done, server)),
            (_, problem) => Err(problem
                .map_or("", |problem| {
                    problem
                        .message
                        .split_once("is skipped: ")
                        .map_or(&problem.message, |(_, why)| why)
                })
                .into()),
        }
    }

    fn take_members(&self, members: &Map<String, Value>, done: &mut Translation) {
        for (key, value) in members.iter().filter(|(_, value)| !value.is_null()) {
            let is = |names: &[&str]| names.iter().any(|name| same_key(name, key));
            let texts = || value.as_array().into_iter().flatten().filter_map(Value::as_str);
            let seconds = |ms: &Value| ms.as_f64().map(|ms| json!(ms / 1000.0));
            match (SAME.iter().find(|(_, names)| is(names)), value) {
                (None, Value::Array(_))
                    if is(&["enabled_tools", "includeTools", "tools"])
                        && *value != json!(["*"]) =>
                {
                    done.is_wider = true;
                    done.add("enabled", false.into());
                    done.notes.push(format!("`{key}` is not carried over, so it is switched off; limit its tools in a profile, and then set `enabled`"));
                }
                _ if [json!([]), json!({})].contains(value) => {}
                (Some(("command", _)), Value::Object(inner)) => self.take_members(inner, done),
                (Some(("url", _)), _) if done.entry.contains_key("url") && !is(&["httpUrl"]) => {}
                (Some((own, _)), _) => {
                    let converted = self.converted(value, done);
                    done.add(own, converted);
                }
                _ if is(&IDLE) || *value == json!(["*"]) && is(&["tools"]) => {}
                (_, Value::Bool(flag)) if is(&["enabled", "disabled"]) => done
                    .entry
                    .extend((*flag != is(&["enabled"])).then(|| ("enabled".into(), false.into()))),
                (_, Value::Array(items))
                    if is(&["env_vars"]) && items.iter().all(Value::is_string) =>
                {
                    done.add("inheritEnv", value.clone())
                }
                (_, Value::String(name)) if is(&["bearer_token_env_var"]) => {
                    done.add("headers", json!({"Authorization": format!("Bearer ${{{name}}}")}))
                }
                (_, Value::Object(names)) if is(&["env_http_headers"]) => {
                    let reference = |(header, name): (&String, &Value)| {
                        Some((header.clone(), format!("${{{}}}", name.as_str()?)))
                    };
                    done.add("headers", names.iter().filter_map(reference).collect());
                }
                (_, Value::Array(_)) if is(&["disabled_tools", "excludeTools"]) => {
                    done.excluded.extend(texts().map(String::from))
                }
                (_, Value::Number(_)) if is(&["startup_timeout_ms"]) => {
                    seconds(value).into_iter().for_each(|limit| done.add("startupSeconds", limit))
                }
                _ if is(&["timeout"]) && self.has_timeout_in_ms => {
                    let limits = [
                        ("timeoutSeconds", value),
                        ("timeoutSeconds", &value["request"]),
                        ("startupSeconds", &value["startup"]),
                    ];
                    done.entry.extend(
                        limits.into_iter().filter_map(|(own, ms)| Some((own.into(), seconds(ms)?))),
                    );
                }
                (_, Value::Object(oauth)) if is(&["oauth"]) => self.take_oauth(oauth, done),
                (_, Value::Bool(false)) => {}
                _ => done.notes.push(format!("`{key}` is not carried over")),
            }
        }
    }

    fn take_oauth(&self, oauth: &Map<String, Value>, done: &mut Translation) {
        for (key, value) in oauth.iter().filter(|(key, _)| *key != "enabled") {
            let own = OAUTH.iter().find(|own| same_key(own, key));
            match (own, value.as_str().filter(|_| key == "scope")) {
                (Some(own), _) => {
                    let converted = self.converted(value, done);
                    done.add("oauth", json!({*own: converted}));
                }
                (None, Some(scopes)) => {
                    done.add("oauth", json!({"scopes": Vec::from_iter(scopes.split_whitespace())}))
                }
                (None, None) => done.notes.push(format!("`oauth.{key}` is not carried over")),
            }
        }
    }

    fn converted(&self, value: &Value, done: &mut Translation) -> Value {
        match value {
            Value::String(text) => self.variables.converted(text, done).into(),
            Value::Array(items) => items.iter().map(|item| self.converted(item, done)).collect(),
            Value::Object(members) => members
                .iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(key, value)| (key, self.converted(value, done)))
                .collect(),
            other => other.clone(),
        }
    }
}

impl Translation {
    fn add(&mut self, key: &str, value: Value) {
        match (self.entry.get_mut(key), value) {
            (Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
            (_, value) => _ = self.entry.insert(key.into(), value),
        }
    }
}

impl Syntax {
    /// References stay references, and what the editor took for plain text stays that.
    fn converted(self, text: &str, done: &mut Translation) -> String {
        static MARKS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$\{input:(?<input>[^}]*)\}|(?<project>\$\{(CLAUDE_PROJECT_DIR(:-[^}]*)?|workspaceRoot)\})|\$\{|\{(?<kind>env|file):(?<name>[^}]*)\}|\$(?<bare>[A-Za-z_][A-Za-z0-9_]*)").expect("it is tested")
        });
        let convert = |found: &Captures| match (
            self,
            found.name("input"),
            found.name("kind"),
            found.name("bare"),
        ) {
            (Self::Shell, Some(id), ..) => {
                let name = id.as_str().replace(
                    |letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter),
                    "_",
                );
                done.notes.push(format!(
                    "the editor asked you for `{}`, so run `khabot secret set {name}`",
                    id.as_str()
                ));
                format!("${{secret:{name}}}")
            }
            (Self::Shell, ..) if found.name("project").is_some() => "${workspaceFolder}".into(),
            (Self::Bare, _, _, Some(name)) => format!("${{{}}}", name.as_str()),
            (Self::Braces, _, Some(kind), _) => {
                done.fault = done.fault.take().or((kind.as_str() == "file").then(|| {
                    format!("khabot cannot fill in `{}`; use `${{secret:NAME}}`", &found[0])
                }));
                format!("${{{}}}", &found["name"])
            }
            (Self::None | Self::Braces, ..) if found[0].starts_with("${") => {
                format!("${}", &found[0])
            }
            _ => found[0].into(),
        };
        MARKS.replace_all(text, convert).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Template;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn text_of_an_editor_with_no_variables_stays_text(text in r"(\$\{|\$|\{|\}|input:|env:|A|é){0,12}") {
            let converted = Syntax::None.converted(&text, &mut Translation::default());
            prop_assert_eq!(Template::parse(&converted).unwrap().expand(|_| Err(())), Ok(text));
        }
    }
}
