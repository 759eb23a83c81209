//! Finds what runs a script: its interpreter, its virtual environment, and its sandbox.

use crate::entry::extension;
use crate::forms::{Language, Source};
use crate::script::Program;
use anyhow::{Context, Result, ensure};
use khabot_sandbox::{Policy, Sandbox};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Runs the text in `CODE_VARIABLE`. `-c` puts the working directory on Python's path, from which
/// a workspace could supply any module, so that goes first.
const PYTHON_STUB: &str = "import sys; sys.path[:] = filter(None, sys.path); \
    import os; exec(os.environ.pop('KHABOT_CODE'), {'__name__': 'khabot'})";
const NODE_STUB: &str =
    "import(`data:text/javascript,${encodeURIComponent(process.env.KHABOT_CODE)}`)";
/// Node takes a shebang that follows a byte order mark for a syntax error.
const NODE_WITHOUT_BOM: &str = "--import=data:text/javascript,import M from 'node:module'; \
    const compile = M.prototype._compile; M.prototype._compile = function (text, ...rest) \
    { return compile.call(this, text.replace(/^\\uFEFF/, ''), ...rest) }";
const CODE_VARIABLE: &str = "KHABOT_CODE";

pub fn interpreter_for(file: &Path) -> Option<&'static str> {
    Some(match &*extension(file) {
        "py" => "python3",
        "js" | "mjs" | "cjs" | "ts" | "mts" => "node",
        "sh" | "bash" => "bash",
        "zsh" => "zsh",
        "fish" => "fish",
        "rb" => "ruby",
        "pl" => "perl",
        "php" => "php",
        "lua" => "lua",
        "r" => "Rscript",
        "ps1" => "pwsh",
        _ => return None,
    })
}

pub struct Launcher {
    executable: PathBuf,
    /// The interpreter's own arguments.
    flags: Vec<OsString>,
    /// None for a program that is not interpreted.
    source: Option<Source>,
    folder: PathBuf,
    sandbox: Option<Policy>,
}

impl Launcher {
    pub async fn find(program: &Program, mut sandbox: Option<Policy>) -> Result<Self> {
        let (mut words, source, folder) = match program {
            Program::Named(name, folder) => (vec![name.clone()], None, folder.clone()),
            Program::File(file) => {
                let real = file.canonicalize().with_context(|| file.display().to_string())?;
                let source =
                    Source::read(file).ok().filter(|source| !source.interpreter().is_empty());
                let words = source
                    .as_ref()
                    .map_or(vec![real.to_string_lossy().into()], Source::interpreter);
                (words, source, real.parent().unwrap_or(&real).into())
            }
        };
        let name = words.remove(0);
        let python = source.as_ref().filter(|source| source.language() == Language::Python);
        let environment = match python {
            Some(source) if source.text.lines().any(|line| line == "# /// script") => {
                Some(with_uv(&source.path).await?)
            }
            Some(source) => environment_python(source.path.parent().unwrap_or(&folder))
                .or(environment_python(&folder)),
            None if ["python", "python3"].contains(&&*name) => environment_python(&folder),
            None => None,
        };
        let is_uv = python.is_some() && name.rsplit('/').next() == Some("uv");
        words.retain(|_| !is_uv);
        let is_marked =
            |source: &Source| source.language() == Language::JavaScript && !source.is_clean;
        words.extend(source.as_ref().is_some_and(is_marked).then(|| NODE_WITHOUT_BOM.into()));
        let executable =
            environment.map_or_else(|| on_path(if is_uv { "python3" } else { &name }), Ok)?;
        if let Some(policy) = &mut sandbox {
            let link = source.iter().filter_map(|source| source.path.parent().map(PathBuf::from));
            policy.read.extend(link.chain([folder.clone()]));
        }
        Ok(Self {
            executable,
            flags: words.into_iter().map(Into::into).collect(),
            source,
            folder,
            sandbox,
        })
    }

    /// The script as a program. It may write to `output`, even in a sandbox.
    pub fn command(&self, output: Option<&Path>) -> Result<Command> {
        let mut command = self.interpreter(output)?;
        match &self.source {
            Some(source) if source.language() == Language::Python => {
                self.run_python(&mut command, source, "run")?
            }
            // A shell takes the CR of a CRLF for part of a word.
            Some(source) if source.language() == Language::Shell && !source.is_clean => {
                command.args(["-c", "--", &source.text]).arg(&source.path);
            }
            Some(source) => _ = command.arg(source.path.canonicalize()?),
            None => {}
        }
        Ok(command)
    }

    /// A process that loads the script and calls its functions.
    pub fn worker(&self) -> Result<Command> {
        let (mut command, source) =
            (self.interpreter(None)?, self.source.as_ref().context("the script is gone")?);
        if source.language() == Language::Python {
            self.run_python(&mut command, source, "serve")?;
        } else {
            command.args(["-e", NODE_STUB]).env(CODE_VARIABLE, include_str!("worker.mjs"));
            command.env("KHABOT_MODULE", source.path.canonicalize()?);
        }
        Ok(command)
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.source.as_ref().is_some_and(|source| source.text.contains(text))
    }

    fn interpreter(&self, output: Option<&Path>) -> Result<Command> {
        let mut command = match self.sandbox.clone() {
            None => Command::new(&self.executable),
            Some(mut policy) => {
                policy.write.extend(output.map(PathBuf::from));
                Sandbox { policy, workspace: std::env::current_dir()?, temp: None }
                    .command(&self.executable)?
            }
        };
        command.args(&self.flags).env_remove(Policy::VARIABLE);
        Ok(command)
    }

    fn run_python(&self, command: &mut Command, source: &Source, mode: &str) -> Result<()> {
        // In a package, relative imports need its name, and the folder above it on the path.
        let is_package = |folder: &&Path| folder.join("__init__.py").exists();
        let root =
            self.folder.ancestors().find(|folder| !is_package(folder)).unwrap_or(&self.folder);
        let package = self.folder.strip_prefix(root)?.to_string_lossy().replace('/', ".");
        command
            .args(["-c", PYTHON_STUB, mode])
            .arg(root)
            .arg(package)
            .arg(source.path.canonicalize()?);
        command.env(CODE_VARIABLE, include_str!("launch.py"));
        Ok(())
    }
}

/// A shebang's full path may be another machine's, so its name is tried too.
fn on_path(program: &str) -> Result<PathBuf> {
    let name = program.rsplit('/').next().unwrap_or(program);
    let is_there = program.contains('/') && Path::new(program).exists();
    let found = which::which(if is_there { program } else { name });
    let found =
        found.or_else(|error| if name == "python" { which::which("python3") } else { Err(error) });
    found.ok().with_context(|| match is_there {
        true => {
            format!("{program} is not executable\nhint: give it a first line such as `#!/bin/sh`")
        }
        false => format!(
            "`{name}` was not found\n  looked in: {}\nhint: install it",
            std::env::var("PATH").unwrap_or_default()
        ),
    })
}

/// The Python of a virtual environment in `folder`, or of the one that `folder` is installed in.
fn environment_python(folder: &Path) -> Option<PathBuf> {
    let beside = [".venv", "venv"].map(|name| folder.join(name));
    let around =
        folder.ancestors().filter(|above| above.join("pyvenv.cfg").exists()).map(PathBuf::from);
    beside
        .into_iter()
        .chain(around)
        .map(|environment| environment.join("bin/python"))
        .find(|python| python.exists())
}

/// Has uv make the environment that the script's inline metadata asks for.
async fn with_uv(script: &Path) -> Result<PathBuf> {
    let uv = on_path("uv").context("the script lists its dependencies, so it needs uv")?;
    let run = async |words: &[&str]| {
        let mut command = tokio::process::Command::new(&uv);
        // uv reads its settings from the working directory, and a workspace's are not trusted.
        command
            .args(words)
            .arg("--script")
            .arg(script)
            .current_dir(script.parent().unwrap_or(script));
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await?;
        ensure!(output.status.success(), "uv failed:\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    run(&["sync", "--quiet"]).await?;
    Ok(run(&["python", "find"]).await?.trim().into())
}
