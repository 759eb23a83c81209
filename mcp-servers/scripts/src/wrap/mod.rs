//! Drafts a `tool.json` for a script or a program that lives elsewhere.

mod help;

use crate::argv::{Slot, as_text};
use crate::entry::{Entry, MANIFEST};
use crate::forms::{self, Language, Source, command_line};
use crate::run::Launcher;
use crate::script::{Invocation, Program, Tool};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt};

const MAX_HELP: u64 = 1 << 20;
const HELP_WAIT: Duration = Duration::from_secs(20);

pub struct Draft {
    pub name: String,
    pub manifest: Value,
    /// Why the script's source was not enough, so that its `--help` was read.
    pub fallback: Option<String>,
    /// For a module of functions: the name of a link to it, and where that leads.
    link: Option<(&'static str, PathBuf)>,
}

impl Draft {
    /// `words` are a script, or a program and any arguments that every call starts with.
    pub async fn of(words: &[String], name: Option<String>) -> Result<Self> {
        let (first, fixed) = words.split_first().context("there is nothing to wrap")?;
        let is_file = first.contains('/') || Path::new(first).is_file();
        let path = is_file.then(|| std::path::absolute(first)).transpose()?;
        let name = name.unwrap_or_else(|| usual_name(words));
        ensure!(
            name.starts_with(char::is_alphanumeric) && !name.contains(['/', '.']),
            "`{name}` cannot be a tool's name\nhint: choose one with --name"
        );
        let mut fallback = None;
        if let Some(path) = path.as_ref().filter(|_| fixed.is_empty()) {
            ensure!(path.is_file(), "{first} is not a file");
            match Self::of_script(name.clone(), path) {
                Ok(draft) => return Ok(draft),
                Err(problem) => fallback = problem.to_string().lines().next().map(String::from),
            }
        }
        // The tool will run in other folders.
        let anchored = |word: &String| match Path::new(word).is_file() {
            true => {
                std::path::absolute(word).map_or(word.clone(), |path| path.to_string_lossy().into())
            }
            false => word.clone(),
        };
        let words: Vec<_> = words.iter().map(anchored).collect();
        let program = path.map_or(Program::Named(first.clone(), PathBuf::new()), Program::File);
        let help = help_text(&program, &words[1..]).await?;
        Ok(Self { fallback, ..Self::of_help(name, &words, &help)? })
    }

    /// `words` are the command that printed `help`.
    pub fn of_help(name: String, words: &[String], help: &str) -> Result<Self> {
        let tools = command_line::tools(&name, &[help::parse(help, words)?], 0, true);
        Ok(Self { manifest: manifest(words, &tools)?, name, fallback: None, link: None })
    }

    /// It reads the script, and runs nothing.
    pub fn of_script(name: String, path: &Path) -> Result<Self> {
        let script = forms::read(&Entry { name: name.clone(), ..Entry::at(path.into()) })?;
        let is_module =
            script.tools.iter().any(|tool| matches!(tool.invocation, Invocation::Function(_)));
        if is_module {
            let is_python = Source::read(path)?.language() == Language::Python;
            let link = Some((if is_python { "main.py" } else { "index.js" }, path.into()));
            return Ok(Self { manifest: json!({"name": name}), name, fallback: None, link });
        }
        let mut manifest = manifest(&[path.to_string_lossy().into()], &script.tools)?;
        let options = script.options;
        let more = [
            ("readOnly", options.is_read_only.then_some(true.into())),
            ("timeoutSeconds", options.time_limit.map(|limit| limit.as_secs_f64().into())),
            ("sandbox", options.sandbox.map(|policy| json!({"network": policy.network}))),
        ];
        for (key, value) in more.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            manifest[key] = value;
        }
        Ok(Self { name, manifest, fallback: None, link: None })
    }

    /// Makes the script's folder in `tools`, whole or not at all, and gives its `tool.json`.
    pub fn install(&self, tools: &Path) -> Result<PathBuf> {
        let draft = tempfile::Builder::new().prefix(".draft-").tempdir_in(tools)?;
        std::fs::write(draft.path().join(MANIFEST), format!("{:#}\n", self.manifest))?;
        if let Some((name, target)) = &self.link {
            std::os::unix::fs::symlink(target, draft.path().join(name))?;
        }
        let folder = tools.join(&self.name);
        std::fs::rename(draft.path(), &folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder.join(MANIFEST))
    }
}

/// `git log` is `git_log`, and `python3 -m json.tool` is `json_tool`.
fn usual_name(words: &[String]) -> String {
    let stem = |word: &String| {
        let path = Path::new(word);
        let name = match path.file_stem() {
            Some(stem) if stem == "__main__" => path.parent().and_then(Path::file_name),
            stem if path.is_file() => stem,
            _ => path.file_name(),
        };
        command_line::key_for(
            name.unwrap_or_default().to_string_lossy().trim_start_matches(['_', '.']),
        )
    };
    let is_runner = words.len() > 1
        && ["python", "python3", "node", "npx", "uvx", "bash", "sh"].contains(&&*stem(&words[0]));
    let named = words.iter().skip(is_runner.into()).filter(|word| !word.starts_with('-'));
    named.map(stem).collect::<Vec<_>>().join("_")
}

async fn help_text(program: &Program, fixed: &[String]) -> Result<String> {
    let launcher = Launcher::find(program, None).await?;
    let mut command = tokio::process::Command::from(launcher.command(None)?);
    // Wide, plain, and with no pager.
    let plain = [
        ("COLUMNS", "200"),
        ("NO_COLOR", "1"),
        ("TERM", "dumb"),
        ("PAGER", "cat"),
        ("LC_MESSAGES", "C"),
        ("TYPER_USE_RICH", "0"),
    ];
    command.args(fixed).arg("--help").envs(plain).stdin(Stdio::null()).kill_on_drop(true);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let printed =
        async { tokio::try_join!(all_of(child.stdout.take()), all_of(child.stderr.take())) };
    let (stdout, stderr) = tokio::time::timeout(HELP_WAIT, printed)
        .await
        .ok()
        .with_context(|| format!("its --help did not end within {} s", HELP_WAIT.as_secs()))??;
    Ok(String::from_utf8_lossy(&[stdout, stderr].concat()).into())
}

async fn all_of(output: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let size = output.context("it is piped")?.take(MAX_HELP + 1).read_to_end(&mut text).await?;
    ensure!(size as u64 <= MAX_HELP, "its --help printed more than {} MiB", MAX_HELP >> 20);
    Ok(text)
}

/// A flag with a space in it, say, would be read back as something else.
fn check_slots(tool: &Tool) -> Result<()> {
    let Invocation::Arguments { argv, .. } = &tool.invocation else { return Ok(()) };
    for slot in &argv.slots {
        let word = slot.to_string();
        let read = Slot::parse(&word, |name| tool.schema["properties"].get(name).is_some());
        ensure!(read.as_ref() == Some(slot), "a tool.json cannot hold its argument `{word}`");
    }
    Ok(())
}

fn manifest(program: &[String], tools: &[Tool]) -> Result<Value> {
    tools.iter().try_for_each(check_slots)?;
    let describe = |tool: &Tool| {
        let mut object =
            json!({"name": tool.name, "description": tool.description, "inputSchema": tool.schema});
        if let Invocation::Json(argv) | Invocation::Arguments { argv, .. } = &tool.invocation {
            object["command"] =
                program.iter().cloned().chain(argv.slots.iter().map(ToString::to_string)).collect();
        }
        if let Invocation::Arguments { stdin, .. } = &tool.invocation {
            stdin.iter().for_each(|name| object["stdin"] = name.as_str().into());
            // A manifest's defaults are passed on, and the program knows its own.
            let properties = object["inputSchema"]["properties"].as_object_mut();
            properties
                .into_iter()
                .flat_map(|all| all.values_mut())
                .for_each(move_default_to_description);
        }
        object
    };
    Ok(match tools {
        [only] => describe(only),
        several => json!({"tools": Value::from_iter(several.iter().map(describe))}),
    })
}

fn move_default_to_description(schema: &mut Value) {
    let default = schema.as_object_mut().and_then(|keys| keys.shift_remove("default"));
    let text = schema["description"].as_str().unwrap_or_default();
    if let Some(default) = default.filter(|default| *default != false && !text.contains("default"))
    {
        schema["description"] = format!("{text} (default: {})", as_text(&default)).trim().into();
    }
}
