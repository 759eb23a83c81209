//! Finds agents' files. They are read for each turn, so a save takes effect at the next.

use crate::config::{AgentSettings, Home, Objection, did_you_mean};
use crate::supervisor::Workspace;
use anyhow::{Result, anyhow, bail, ensure};
use khabot_kit::{Markdown, folder};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const DEFAULT_AGENT: &str = "default";

pub struct Definition {
    pub name: String,
    /// None for the `default` that is there without a file.
    pub path: Option<PathBuf>,
    pub source: Source,
    pub settings: AgentSettings,
    pub instructions: String,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Builtin,
    Home,
    Workspace,
}

struct Found {
    name: String,
    source: Source,
    /// Two of them are a fault.
    files: Vec<PathBuf>,
}

/// The agents that one caller has, by their names in lower case.
pub struct Roster {
    found: BTreeMap<String, Found>,
    /// Why the workspace's are not among them.
    pub withheld: Vec<String>,
    /// The home's agent of the same name may have more tools, so it does not stand in for one of these.
    is_lapsed: bool,
}

impl Roster {
    pub fn of(home: &Home, workspace: Option<&Workspace>) -> Self {
        Self::among(home, workspace, &|_| true)
    }

    /// Looks into the other agents' folders only to word an error.
    pub fn find(home: &Home, workspace: Option<&Workspace>, name: &str) -> Result<Definition> {
        let wanted = name.trim().to_lowercase();
        let may_be_it = |path: &Path| {
            path.file_name()
                .is_some_and(|own| own.to_string_lossy().to_lowercase().starts_with(&wanted))
        };
        Self::among(home, workspace, &may_be_it)
            .get(name)
            .or_else(|_| Self::of(home, workspace).get(name))
    }

    fn among(
        home: &Home,
        workspace: Option<&Workspace>,
        is_wanted: &dyn Fn(&Path) -> bool,
    ) -> Self {
        let default =
            Found { name: DEFAULT_AGENT.into(), source: Source::Builtin, files: Vec::new() };
        let mut roster = Self {
            found: [(DEFAULT_AGENT.into(), default)].into(),
            withheld: Vec::new(),
            is_lapsed: false,
        };
        roster.add(home.agents(), Source::Home, is_wanted);
        if let Some(workspace) = workspace {
            workspace.refresh();
            roster.withheld = workspace.problems();
            roster.is_lapsed = !workspace.is_trusted() && workspace.was_ever_trusted();
            if workspace.is_trusted() || roster.is_lapsed {
                roster.add(workspace.folder("agents"), Source::Workspace, is_wanted);
            }
        }
        roster
    }

    fn add(&mut self, root: PathBuf, source: Source, is_wanted: &dyn Fn(&Path) -> bool) {
        for path in folder::children(&root).into_iter().filter(|path| is_wanted(path)) {
            let is_markdown =
                path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
            let (name, file) = match path.is_dir() {
                true => (
                    path.file_name(),
                    folder::find(&path, "AGENT.md").or_else(|| folder::find(&path, "AGENTS.md")),
                ),
                false => (path.file_stem(), is_markdown.then(|| path.clone())),
            };
            let name = name.and_then(|name| name.to_str()).filter(|name| {
                !name.eq_ignore_ascii_case("README") && !name.contains(char::is_control)
            });
            let Some((name, file)) = name.zip(file) else { continue };
            match self.found.get_mut(&name.to_lowercase()).filter(|found| found.source == source) {
                Some(found) => found.files.push(file),
                None => {
                    _ = self.found.insert(
                        name.to_lowercase(),
                        Found { name: name.into(), source, files: vec![file] },
                    )
                }
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = Result<Definition>> {
        self.found.values().filter(|found| !self.withholds(found)).map(Found::read)
    }

    pub fn get(&self, name: &str) -> Result<Definition> {
        let found = self.found.get(&name.trim().to_lowercase()).ok_or_else(|| {
            let hint = did_you_mean(name, self.found.values().map(|found| &*found.name));
            let hint =
                if hint.is_empty() { "\nhint: `khabot agents` lists them".into() } else { hint };
            let text = format!("there is no agent called `{name:.100}`{hint}");
            Objection::NotFound
                .because(self.withheld.iter().fold(text, |text, why| text + "\n" + why))
        })?;
        ensure!(
            !self.withholds(found),
            "the agent `{}` cannot run: {}",
            found.name,
            self.withheld.join("\n")
        );
        found.read()
    }

    fn withholds(&self, found: &Found) -> bool {
        self.is_lapsed && found.source == Source::Workspace
    }
}

impl Found {
    fn read(&self) -> Result<Definition> {
        let Self { name, source, files } = self;
        let markdown = match &files[..] {
            [] => Markdown::default(),
            [file] => Markdown::read(file)?,
            [first, second, ..] => bail!(
                "both {} and {} define the agent `{name}`\nhint: remove one",
                first.display(),
                second.display()
            ),
        };
        let place = files.first().map_or(String::new(), |file| file.display().to_string());
        // Its rules would be lifted without a word.
        let rest = markdown.body.split("```").next().unwrap_or_default().lines().take(40);
        let is_key = |line: &str| {
            ["description:", "model:", "tools:", "permissions:"]
                .iter()
                .any(|key| line.starts_with(key))
        };
        let is_astray = markdown.fields.is_empty()
            && rest.skip_while(|line| !is_key(line)).any(|line| line.trim() == "---");
        ensure!(
            !is_astray,
            "{place}: its front matter must be at the very top, between two lines of `---`"
        );
        let (mut settings, mut warnings) =
            AgentSettings::parse(markdown.fields).map_err(|why| anyhow!("{place}: {why}"))?;
        let other_name =
            settings.name.as_ref().filter(|written| !written.eq_ignore_ascii_case(name));
        warnings.extend(other_name.map(|other| {
            format!("the agent is called `{name}`, after its file, and not `{other}`")
        }));
        if files.is_empty() {
            settings.description = "A general assistant with every tool".into();
        }
        Ok(Definition {
            name: name.clone(),
            path: files.first().cloned(),
            source: *source,
            settings,
            instructions: markdown.body,
            warnings: warnings.iter().map(|warning| format!("{place}: {warning}")).collect(),
        })
    }
}

impl Definition {
    /// An agent that is a single file has its others under the home.
    pub fn folder(&self, home: &Home) -> PathBuf {
        let own = self
            .path
            .as_ref()
            .and_then(|path| path.parent())
            .filter(|folder| folder.ends_with(&self.name));
        own.map_or_else(|| home.agents().join(&self.name), PathBuf::from)
    }

    pub fn file(&self, home: &Home, name: &str) -> Option<PathBuf> {
        folder::find(&self.folder(home), name)
    }
}
