//! Settings for the servers that khabot itself provides: the built-ins, skills, and one for each script.

use super::reader::{Document, Fields, Node, Result};
use super::{
    CommandSettings, Inside, Program, SandboxSettings, Scope, ServerSettings, Template, Transport,
};
use khabot_scripts::Entry;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

/// The key whose settings every script starts from.
const EVERY_SCRIPT: &str = "*";
/// A script's server keeps its time limit, which the script may raise to a day.
const LONGEST_CALL: Duration = Duration::from_secs(86_460);

/// Another build may have other tools.
static BUILD: LazyLock<u64> = LazyLock::new(|| {
    let program = crate::platform::process::running_executable().and_then(|path| path.metadata());
    program.map_or(0, |file| file.len() ^ (file.ctime() as u64).rotate_left(32))
});

static BUILT_INS: LazyLock<Vec<ServerSettings>> = LazyLock::new(|| {
    let read = |entry: Node| {
        let base = ServerSettings::of_program(
            entry.key,
            Program::BuiltIn { name: entry.key.into(), revision: *BUILD },
        );
        entry.strict_fields(|fields| base.adjusted(fields, None))
    };
    let manifest = Document::parse(include_str!("../../manifests/builtins.jsonc"));
    let entries = |manifest: Document| {
        manifest.root().map_or(Ok(Vec::new()), Node::entries)?.into_iter().map(read).collect()
    };
    manifest.and_then(entries).expect("it is tested")
});

/// What the user has said of them, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnServers {
    /// The usual sandbox.
    pub(super) sandbox: SandboxSettings,
    built_ins: BTreeMap<String, ServerSettings>,
    scripts: BTreeMap<String, ServerSettings>,
}

impl OwnServers {
    pub(super) fn read(fields: &mut Fields) -> Result<Self> {
        let mut own = Self::default();
        fields.fill("sandbox", &mut own.sandbox, |node| Ok(node.or_warn(SandboxSettings::read)))?;
        for entry in fields.get("builtins", Node::entries)?.into_iter().flatten() {
            let base = BUILT_INS.iter().find(|base| base.name.eq_ignore_ascii_case(entry.key));
            let base = base.ok_or_else(|| {
                entry.problem(format!("`{}` is not a built-in server", entry.key))
            })?;
            own.built_ins
                .insert(base.name.clone(), entry.fields(|fields| adjusted_built_in(base, fields))?);
        }
        let mut entries = fields.get("scripts", Node::entries)?.unwrap_or_default();
        entries.sort_by_key(|entry| entry.key != EVERY_SCRIPT);
        for entry in entries {
            let base = ServerSettings { prefix: entry.key.into(), ..own.for_script(EVERY_SCRIPT) };
            let settings = entry.fields(|fields| base.adjusted(fields, Some(&own.sandbox)))?;
            own.scripts.insert(entry.key.into(), settings);
        }
        Ok(own)
    }

    pub fn built_ins(&self) -> impl Iterator<Item = ServerSettings> {
        BUILT_INS.iter().map(|base| {
            let mut server = self.built_ins.get(&base.name).unwrap_or(base).clone();
            server.is_internal = base.name == "embed";
            server.change_command(|command| {
                command.args.splice(..0, ["server", &base.name].map(Template::literal));
                if base.name == "shell" {
                    command.sandbox = self.sandbox.clone();
                }
            });
            server
        })
    }

    pub fn adjusts_built_ins(&self) -> bool {
        !self.built_ins.is_empty()
    }

    pub fn names_script(&self, name: &str) -> bool {
        self.scripts.contains_key(name)
    }

    pub fn script(&self, entry: &Entry) -> ServerSettings {
        self.script_as(&entry.name, entry)
    }

    /// A workspace's script does not get the keys of the home's script of that name.
    pub fn foreign_script(&self, entry: &Entry) -> ServerSettings {
        self.script_as(EVERY_SCRIPT, entry)
    }

    fn script_as(&self, key: &str, Entry { name, path, revision }: &Entry) -> ServerSettings {
        let mut server = ServerSettings { name: name.clone(), ..self.for_script(key) };
        if server.prefix == EVERY_SCRIPT {
            server.prefix = name.clone();
        }
        let seconds =
            std::mem::replace(&mut server.timeout, LONGEST_CALL).as_secs_f64().to_string();
        server.change_command(|command| {
            command.program = Program::Script { path: path.clone(), revision: *revision };
            let args =
                ["server", "scripts", "--one", "--timeout", &seconds, &path.to_string_lossy()];
            let args = args.into_iter().chain(command.is_sandboxed.then_some("--sandbox"));
            command.args = args.map(Template::literal).collect();
            if !command.is_sandboxed {
                command.sandbox = self.sandbox.clone();
            }
        });
        server
    }

    fn for_script(&self, name: &str) -> ServerSettings {
        let program = Program::Script { path: Default::default(), revision: 0 };
        let given = self.scripts.get(name).or(self.scripts.get(EVERY_SCRIPT));
        given.cloned().unwrap_or_else(|| ServerSettings::of_program(EVERY_SCRIPT, program))
    }
}

fn adjusted_built_in(base: &ServerSettings, fields: &mut Fields) -> Result<ServerSettings> {
    let mut server = base.clone().adjusted(fields, None)?;
    if base.name == "web" {
        let flag = |text: &str| {
            text.parse::<khabot_web::Exception>()
                .map(|_| Template::literal(&format!("--allow={text}")))
        };
        let flags = fields.list("allow", |node| node.parsed(flag))?;
        server.change_command(|command| command.args.extend(flags));
    }
    Ok(server)
}

impl ServerSettings {
    pub fn inside(server: Inside, revision: u64) -> Self {
        let name = if server == Inside::Tasks { "tasks" } else { "agents" };
        let mut settings =
            Self::of_program(name, Program::Inside { server, revision: revision ^ *BUILD });
        (settings.definition.scope, settings.timeout) = (Scope::Shared, LONGEST_CALL);
        settings
    }

    pub fn of_skills(folders: Vec<PathBuf>, revision: u64) -> Self {
        let words = ["server".into(), "skills".into()]
            .into_iter()
            .chain(folders.iter().map(|path| path.to_string_lossy()));
        let args = words.map(|word| Template::literal(&word)).collect();
        let mut server = Self::new(
            "skills",
            Transport::Command(CommandSettings::new(
                Program::Skills { folders, revision: revision ^ *BUILD },
                args,
            )),
        );
        server.definition.scope = Scope::Shared;
        server
    }

    fn of_program(name: &str, program: Program) -> Self {
        Self::new(name, Transport::Command(CommandSettings::new(program, Vec::new())))
    }

    fn change_command(&mut self, change: impl FnOnce(&mut CommandSettings)) {
        if let Transport::Command(command) = &mut self.definition.transport {
            change(command);
        }
    }
}
