//! One process for one call.

use super::Launcher;
use super::outcome::{self, MAX_OUTPUT, too_much};
use super::stderr::Stderr;
use crate::argv::as_text;
use crate::script::{Invocation, Tool};
use anyhow::{Context, Result, bail, ensure};
use khabot_kit::{CallToolResult, Clip, Group, content};
use serde_json::{Map, Value};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

/// Names a folder whose files become part of the result.
const OUTPUT_VARIABLE: &str = "KHABOT_OUTPUT";
const MAX_FILES: usize = 100;
/// Linux takes at most 128 KiB in one variable.
const MAX_VARIABLE: usize = 120 << 10;
/// How long a process that has left the group may keep the output open.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub fn variable_for(parameter: &str) -> String {
    format!(
        "ARG_{}",
        parameter.to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    )
}

/// Gives the command pipes for its stdout and stderr.
pub fn capture(command: &mut Command) -> io::Result<(Receiver, Receiver)> {
    let (stdout, stderr) = (io::pipe()?, io::pipe()?);
    command.stdout(stdout.1).stderr(stderr.1);
    Ok((Receiver::from_owned_fd(stdout.0.into())?, Receiver::from_owned_fd(stderr.0.into())?))
}

pub async fn call(
    launcher: &Launcher,
    tool: &Tool,
    arguments: &Map<String, Value>,
    stderr: &mut Stderr<'_>,
) -> Result<CallToolResult> {
    let folder = tempfile::Builder::new().prefix("khabot-output-").tempdir()?;
    let mut command = launcher.command(Some(folder.path()))?;
    command.env(OUTPUT_VARIABLE, folder.path());
    let input = pass(&mut command, launcher, tool, arguments)?;
    let mut stdout = Vec::new();
    let exit = run(command, input, &mut stdout, stderr).await?;
    if !exit.is_success() {
        let mut printed = Clip::default();
        printed.push(if content::binary_type(&stdout).is_none() { &stdout } else { &[] });
        bail!(
            "{}",
            format!("it failed with {exit}\n{}{}", stderr.take(), printed.take()).trim_end()
        );
    }
    let files = files_in(folder.path())?;
    let mut result = match (stdout.is_empty(), files.is_empty()) {
        (true, true) => content::text(format!("{}[{exit}]", stderr.take()))?,
        (true, false) => CallToolResult::success(Vec::new()),
        (false, _) => outcome::of_bytes(&stdout),
    };
    let mut room = MAX_OUTPUT - stdout.len();
    files.iter().try_for_each(|file| outcome::attach(&mut result, file, &mut room))?;
    Ok(result)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder)?.flatten() {
            if entry.file_type()?.is_dir() { &mut folders } else { &mut files }.push(entry.path());
            ensure!(files.len() <= MAX_FILES, "it returned more than {MAX_FILES} files");
        }
    }
    files.sort();
    Ok(files)
}

/// Gives what goes to stdin.
fn pass(
    command: &mut Command,
    launcher: &Launcher,
    tool: &Tool,
    arguments: &Map<String, Value>,
) -> Result<String> {
    if let Invocation::Json(argv) | Invocation::Arguments { argv, .. } = &tool.invocation {
        command.args(argv.fill(arguments, &tool.schema)?);
    }
    if let Invocation::Arguments { stdin, .. } = &tool.invocation {
        return Ok(stdin
            .as_ref()
            .and_then(|name| arguments.get(name))
            .map(as_text)
            .unwrap_or_default());
    }
    // An argument that is left out must not get a value from elsewhere.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ARG_"))
    {
        command.env_remove(name);
    }
    for (name, value) in arguments.iter().filter(|(_, value)| !value.is_null()) {
        let (variable, text) = (variable_for(name), as_text(value));
        if text.len() <= MAX_VARIABLE && !text.contains('\0') {
            command.env(variable, text);
        } else {
            let limit = MAX_VARIABLE >> 10;
            ensure!(
                !launcher.mentions(&variable),
                "`{name}` is over {limit} KiB or holds a NUL, so it cannot be the variable {variable}"
            );
        }
    }
    Ok(serde_json::to_string(arguments)? + "\n")
}

async fn run(
    mut command: Command,
    input: String,
    stdout: &mut Vec<u8>,
    stderr: &mut Stderr<'_>,
) -> Result<khabot_kit::Exit> {
    let (reader, writer) = io::pipe()?;
    // ripgrep and others would search an empty pipe in place of their folder.
    command.stdin(if input.is_empty() { std::process::Stdio::null() } else { reader.into() });
    let (output, mut errors) = capture(&mut command)?;
    let program = command.get_program().display().to_string();
    let group = Group::start(command).with_context(|| format!("cannot start {program}"))?;
    let mut writer = Sender::from_owned_fd(writer.into())?;
    // A script need not read its input.
    let _feeding =
        AbortOnDropHandle::new(tokio::spawn(
            async move { writer.write_all(input.as_bytes()).await },
        ));
    let read_output = async {
        output.take(MAX_OUTPUT as u64 + 1).read_to_end(stdout).await?;
        ensure!(stdout.len() <= MAX_OUTPUT, "{}, so it was stopped", too_much());
        Ok(())
    };
    let read_errors = async {
        let mut buffer = vec![0; 16 << 10];
        while let count @ 1.. = errors.read(&mut buffer).await? {
            stderr.push(&buffer[..count]).await;
        }
        Ok(())
    };
    let mut reading = std::pin::pin!(async { tokio::try_join!(read_output, read_errors) });
    tokio::select! {
        read = &mut reading => read.map(drop)?,
        _ = group.exited() => timeout(LAST_WORDS, reading).await.ok().transpose().map(drop)?,
    }
    Ok(group.exited().await)
}
