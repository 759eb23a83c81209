//! A server that is a process on this machine.

use super::reader::{Fields, Node, Result};
use super::server::{path, template, templates};
use super::{Environment, SandboxSettings, Template};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use wildmatch::WildMatch;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CommandSettings {
    pub program: Program,
    pub args: Vec<Template>,
    pub env: BTreeMap<String, Template>,
    pub env_file: Option<Template>,
    /// Patterns for names of the caller's variables.
    pub inherit_env: Vec<String>,
    pub cwd: Option<Template>,
    pub is_sandboxed: bool,
    /// khabot's own servers apply it to what they run, and not to themselves.
    pub sandbox: SandboxSettings,
}

/// A revision is not serialized, so that all of a server's revisions share one folder of catalogs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Program {
    Named(Template),
    BuiltIn {
        #[serde(skip)]
        name: String,
        #[serde(skip)]
        revision: u64,
    },
    Script {
        /// It is among the arguments too.
        #[serde(skip)]
        path: PathBuf,
        #[serde(skip)]
        revision: u64,
    },
    Inside {
        #[serde(skip)]
        server: Inside,
        #[serde(skip)]
        revision: u64,
    },
    Skills {
        #[serde(skip)]
        folders: Vec<PathBuf>,
        #[serde(skip)]
        revision: u64,
    },
}

/// A server that needs the store, and so runs inside the daemon.
#[derive(Clone, Debug, PartialEq)]
pub enum Inside {
    /// Those of the home, and of this workspace.
    Agents(Option<PathBuf>),
    Tasks,
}

impl CommandSettings {
    pub(super) fn new(program: Program, args: Vec<Template>) -> Self {
        let (env, inherit_env, sandbox) = Default::default();
        Self {
            program,
            args,
            env,
            env_file: None,
            inherit_env,
            cwd: None,
            is_sandboxed: false,
            sandbox,
        }
    }

    pub(super) fn read(node: Node, fields: &mut Fields) -> Result<Self> {
        let words = if node.is_list() { node.list(Ok)? } else { vec![node] };
        let command =
            words.first().filter(|word| word.text().is_ok_and(|text| !text.trim().is_empty()));
        let mut args = words.iter().skip(1).copied().map(template).collect::<Result<Vec<_>>>()?;
        args.extend(fields.list("args", template)?);
        let command = path(*command.ok_or_else(|| node.must_be("the program to run"))?)?;
        Ok(Self { cwd: fields.get("cwd", path)?, ..Self::new(Program::Named(command), args) })
    }

    pub(super) fn adjust(
        &mut self,
        fields: &mut Fields,
        usual: Option<&SandboxSettings>,
    ) -> Result<()> {
        let inherited = |node: Node| match node.flag() {
            Ok(all) => Ok(Vec::from_iter(all.then(|| "*".into()))),
            Err(_) => node.list(|name| name.text().map(String::from)),
        };
        self.env.extend(fields.any(&["env", "environment"], templates)?.unwrap_or_default());
        self.inherit_env.extend(fields.get("inheritEnv", inherited)?.unwrap_or_default());
        fields.fill("envFile", &mut self.env_file, |node| path(node).map(Some))?;
        if let Some(usual) = usual
            && let Some(own) =
                fields.get("sandbox", |node| SandboxSettings::of_server(node, usual))?
        {
            (self.is_sandboxed, self.sandbox) = (own.is_some(), own.unwrap_or_default());
        }
        Ok(())
    }

    /// The arguments, and the program if the user named it.
    pub(super) fn words(&self) -> impl Iterator<Item = &Template> {
        let program = if let Program::Named(name) = &self.program { Some(name) } else { None };
        self.args.iter().chain(program)
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        let paths = self
            .env_file
            .iter()
            .chain(&self.cwd)
            .chain(&self.sandbox.read)
            .chain(&self.sandbox.write);
        self.words().chain(self.env.values()).chain(paths)
    }

    pub fn inherits_everything(&self) -> bool {
        self.inherit_env.iter().any(|pattern| pattern == "*")
    }

    /// The caller's variables that `inheritEnv` names.
    pub fn inherited(&self, environment: &Environment) -> BTreeMap<String, String> {
        let named = self.inherit_env.iter().filter(|pattern| *pattern != "*");
        named
            .map(|pattern| WildMatch::new(pattern))
            .flat_map(|pattern| environment.matching(|name| pattern.matches(name)))
            .collect()
    }
}
