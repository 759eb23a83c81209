//! Brings editors' servers into khabot's settings: the user's into the home's, and a project's into its own.

use super::file::File;
use super::{EDITORS, Editor, Keys};
use crate::config::{Home, ServerSettings, Settings, edit};
use crate::platform::files;
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Source {
    editor: &'static Editor,
    path: PathBuf,
    project: Option<PathBuf>,
}

#[derive(Default, Serialize)]
pub struct Plan {
    pub servers: Vec<Step>,
    /// Files that cannot be read.
    pub problems: Vec<String>,
    /// On what the files say beside their servers.
    pub notes: Vec<String>,
    /// By settings file, with those that are to be added.
    #[serde(skip)]
    known: BTreeMap<PathBuf, Vec<Arc<ServerSettings>>>,
}

#[derive(Serialize)]
pub struct Step {
    pub name: String,
    pub editor: &'static str,
    pub file: PathBuf,
    pub project: Option<PathBuf>,
    #[serde(flatten)]
    pub fate: Fate,
    pub notes: Vec<String>,
    /// It may hold keys, so it is not shown.
    #[serde(skip)]
    entry: Value,
    #[serde(skip)]
    denied: Vec<String>,
    /// It is a project's, but was in a file of the user's own, so it must not be committed.
    #[serde(skip)]
    is_private: bool,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Fate {
    Add { r#as: String },
    Duplicate { of: String },
    Skip { reason: String },
}

impl Source {
    /// Every editor's, for the user and for that project.
    pub fn all(project: Option<&Path>) -> Vec<Self> {
        let of_user = EDITORS.iter().flat_map(|editor| {
            editor.user_files().map(move |path| Self { editor, path, project: None })
        });
        let of_project = EDITORS.iter().flat_map(|editor| {
            editor.project.iter().filter_map(move |name| {
                Some(Self {
                    editor,
                    path: project?.join(name),
                    project: project.map(PathBuf::from),
                })
            })
        });
        of_user.chain(of_project).filter(|source| source.path.exists()).collect()
    }

    pub fn is_of(&self, editor: &Editor) -> bool {
        self.editor.name == editor.name
    }

    /// Its dialect is told by where it is, or else by its keys.
    pub fn at(path: &Path, chosen: Option<&'static Editor>) -> Result<Self> {
        ensure!(path.is_file(), "there is no file {}", path.display());
        let path = std::path::absolute(path)?
            .with_file_name("")
            .canonicalize()?
            .join(path.file_name().unwrap_or_default());
        let by_place = EDITORS
            .iter()
            .find(|editor| {
                editor.user_files().any(|own| own.canonicalize().ok() == path.canonicalize().ok())
            })
            .map(|editor| (editor, None))
            .or_else(|| {
                let names = EDITORS
                    .iter()
                    .flat_map(|editor| editor.project.iter().map(move |name| (editor, name)));
                let (editor, name) = names
                    .filter(|(_, name)| path.ends_with(name))
                    .max_by_key(|(_, name)| name.iter().count())?;
                Some((editor, path.ancestors().nth(name.iter().count()).map(PathBuf::from)))
            });
        let root = File::read(&path)?.value()?;
        let has_servers = |editor: &&Editor| editor.section(&root).is_some();
        let by_name = || {
            EDITORS.iter().filter(has_servers).find(|editor| {
                editor.user.iter().any(|own| Path::new(own).file_name() == path.file_name())
            })
        };
        let by_key = |is_exact: bool| {
            EDITORS.iter().find(|editor| {
                editor
                    .section(&root)
                    .is_some_and(|(keys, _)| !is_exact || editor.sections.contains(&keys))
            })
        };
        let editor = chosen
            .or(by_place.as_ref().map(|(editor, _)| *editor))
            .or_else(by_name)
            .or_else(|| by_key(true))
            .or_else(|| by_key(false));
        let editor = editor.with_context(|| {
            format!("{} lists no MCP servers in a way that khabot knows", path.display())
        })?;
        Ok(Self { editor, path, project: by_place.and_then(|(_, project)| project) })
    }
}

/// `khabot server …` is a server like any other.
pub(super) fn is_khabot(name: &str, entry: &Value) -> bool {
    let words = words(entry);
    name.eq_ignore_ascii_case("khabot")
        || matches!(&words[..], [command, "mcp", ..] if Path::new(command).ends_with("khabot"))
}

/// An entry's program and arguments.
pub fn words(entry: &Value) -> Vec<&str> {
    let entry = Some(&entry["command"]).filter(|inner| inner.is_object()).unwrap_or(entry);
    let all = ["command", "path", "args"].into_iter().flat_map(|key| {
        entry[key].as_array().map_or(std::slice::from_ref(&entry[key]), |list| list)
    });
    all.filter_map(Value::as_str).collect()
}

/// What git ignores may hold keys, and its copy must be ignored too.
fn is_kept_from_git(file: &Path) -> bool {
    let mut git = std::process::Command::new("git");
    git.current_dir(file.with_file_name(""))
        .args(["check-ignore", "--quiet", "--no-index"])
        .arg(file)
        .output()
        .is_ok_and(|done| done.status.success())
}

pub(super) fn servers_in(settings: &Path) -> Result<Vec<Arc<ServerSettings>>> {
    let text = File::read(settings)?.text.unwrap_or_default();
    Ok(Settings::parse(&text, &Settings::default())
        .with_context(|| format!("cannot read {}", settings.display()))?
        .0
        .servers)
}

/// A copy that is switched off does not stand in for one that is on.
pub(super) fn stands_for(known: &ServerSettings, server: &ServerSettings) -> bool {
    known.definition.transport == server.definition.transport && (known.enabled || !server.enabled)
}

fn settings_of(home: &Home, project: Option<&Path>) -> PathBuf {
    project.map_or(home.settings(), |folder| folder.join(".khabot/settings.json"))
}

impl Plan {
    pub fn of(home: &Home, sources: &[Source]) -> Result<Self> {
        let mut plan = Self::default();
        plan.known.insert(home.settings(), servers_in(&home.settings())?);
        for source in sources {
            if let Err(error) = plan.read(home, source) {
                plan.problems.push(format!("{error:#}"));
            }
        }
        Ok(plan)
    }

    fn read(&mut self, home: &Home, Source { editor, path, project }: &Source) -> Result<()> {
        let root = File::read(path)?.value()?;
        let projects = editor.projects.iter().filter_map(|key| root[key].as_object()).flatten();
        let scopes = projects.map(|(folder, within)| (Some(PathBuf::from(folder)), within, true));
        for (project, within, is_private) in
            [(project.clone(), &root, project.is_some() && is_kept_from_git(path))]
                .into_iter()
                .chain(scopes)
        {
            let at = |keys: &Keys| keys.iter().fold(within, |within, key| &within[key]);
            let restrictions = editor
                .restrictions
                .iter()
                .filter(|keys| ![json!(null), json!([]), json!({})].contains(at(keys)));
            self.notes.extend(restrictions.map(|keys| {
                format!(
                    "{}: `{}` is not carried over; rules and profiles can do the same",
                    path.display(),
                    keys.join(".")
                )
            }));
            let Some((keys, section)) = editor.section(within) else { continue };
            let section = section.as_object().with_context(|| {
                format!("{}: `{}` is not an object", path.display(), keys.join("."))
            })?;
            // What an editor keeps for the home folder belongs to no project.
            let project = project.filter(|folder| Some(folder) != std::env::home_dir().as_ref());
            for (name, written) in
                section.iter().filter(|(name, written)| !is_khabot(name, written))
            {
                let (fate, notes, entry, denied) =
                    (Fate::Skip { reason: String::new() }, Vec::new(), Value::Null, Vec::new());
                let mut step = Step {
                    name: name.clone(),
                    editor: &editor.name,
                    file: path.clone(),
                    project: project.clone(),
                    fate,
                    notes,
                    entry,
                    denied,
                    is_private,
                };
                let mut written = written.clone();
                let lists = |keys: &Keys| {
                    let names = at(keys).as_array().filter(|names| !names.is_empty())?;
                    Some(names.contains(&json!(name)))
                };
                let is_off = editor.switched_off.iter().any(|keys| lists(keys) == Some(true))
                    || editor.allowed.as_ref().and_then(lists) == Some(false);
                written
                    .as_object_mut()
                    .filter(|_| is_off)
                    .map(|entry| entry.insert("enabled".into(), false.into()));
                step.fate = self
                    .decide(home, editor, &written, &mut step)
                    .unwrap_or_else(|reason| Fate::Skip { reason });
                self.servers.push(step);
            }
        }
        Ok(())
    }

    fn decide(
        &mut self,
        home: &Home,
        editor: &Editor,
        written: &Value,
        step: &mut Step,
    ) -> Result<Fate, String> {
        let (translation, server) = editor.translate(&step.name, written)?;
        let target = settings_of(home, step.project.as_deref());
        if let Entry::Vacant(slot) = self.known.entry(target.clone()) {
            slot.insert(servers_in(&target).map_err(|error| format!("{error:#}"))?);
        }
        step.notes = translation.notes;
        let twin = self.known[&target]
            .iter()
            .chain(&self.known[&home.settings()])
            .find(|known| stands_for(known, &server));
        let is_free = |name: &String| {
            self.known[&target].iter().all(|known| !known.name.eq_ignore_ascii_case(name))
        };
        let others = (2..).map(|number| format!("{}-{}{number}", step.name, editor.name));
        let free = || {
            [step.name.clone(), format!("{}-{}", step.name, editor.name)]
                .into_iter()
                .chain(others)
                .find(is_free)
                .unwrap_or_default()
        };
        let name = twin.map_or_else(free, |twin| twin.name.clone());
        step.denied = translation.excluded.iter().map(|tool| format!("{name}__{tool}")).collect();
        step.notes.extend(step.denied.iter().map(|rule| format!("`{rule}` goes under `deny`")));
        if twin.is_some() {
            return Ok(Fate::Duplicate { of: name });
        }
        match &step.project {
            Some(folder) if !folder.is_dir() => {
                return Err(format!("its project {} is gone", folder.display()));
            }
            Some(_) if step.is_private && target.exists() && !is_ignored(&target) => {
                return Err(format!(
                    "it is your own, and {} may be shared\nhint: list settings.json in a .gitignore beside it",
                    target.display()
                ));
            }
            _ => {}
        }
        step.entry = translation.entry.into();
        self.known
            .entry(target)
            .or_default()
            .push(ServerSettings { name: name.clone(), ..(*server).clone() }.into());
        Ok(Fate::Add { r#as: name })
    }

    pub fn additions(&self) -> impl Iterator<Item = (&str, &Step)> {
        self.servers.iter().filter_map(|step| {
            if let Fate::Add { r#as } = &step.fate { Some((&**r#as, step)) } else { None }
        })
    }

    /// Each file is changed once, so the copy that is kept beside it has all that it had.
    pub fn apply(&self, home: &Home) -> Result<()> {
        for target in self.known.keys() {
            let is_here = |step: &Step| settings_of(home, step.project.as_deref()) == *target;
            let added = Vec::from_iter(self.additions().filter(|(_, step)| is_here(step)));
            let denied = Vec::from_iter(
                self.servers
                    .iter()
                    .filter(|step| is_here(step) && !matches!(step.fate, Fate::Skip { .. }))
                    .flat_map(|step| step.denied.clone()),
            );
            let Some(folder) = target.parent().filter(|_| !added.is_empty() || !denied.is_empty())
            else {
                continue;
            };
            files::create_private_folder(folder)?;
            if added.iter().any(|(_, step)| step.is_private && step.project.is_some())
                && !is_ignored(target)
            {
                std::io::Write::write_all(
                    &mut files::open_for_appending(&folder.join(".gitignore"))?,
                    b"\n/settings.json*\n",
                )?;
            }
            edit::add_servers(
                target,
                &Vec::from_iter(added.iter().map(|(name, step)| (*name, &step.entry))),
                &denied,
            )?;
        }
        Ok(())
    }
}

fn is_ignored(settings: &Path) -> bool {
    let rules = std::fs::read_to_string(settings.with_file_name(".gitignore")).unwrap_or_default();
    rules.lines().any(|rule| {
        ["", "settings.json"].contains(&rule.trim().trim_start_matches('/').trim_end_matches('*'))
            && !rule.trim().is_empty()
    })
}
