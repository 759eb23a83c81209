//! A case's YAML file.

use super::check::Check;
use crate::config::Rule;
use anyhow::{Context, Result, ensure};
use khabot_kit::{Markdown, folder};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// With none, its path in the suite.
    #[serde(default)]
    pub name: String,
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(default, rename = "description")]
    _description: String,
    #[serde(alias = "prompt")]
    pub input: String,
    pub agent: Option<String>,
    pub model: Option<String>,
    /// From the case's folder.
    #[serde(alias = "workspace")]
    pub fixture: Option<PathBuf>,
    #[serde(default)]
    pub allow: Vec<String>,
    pub repeats: Option<std::num::NonZeroU16>,
    pub checks: Vec<Check>,
}

fn is_case(path: &Path) -> bool {
    path.is_file()
        && path.extension().is_some_and(|extension| {
            ["yaml", "yml"].iter().any(|own| extension.eq_ignore_ascii_case(own))
        })
}

impl Case {
    /// The YAML files in a fixture are no cases.
    pub fn find(root: &Path) -> Result<Vec<Self>> {
        ensure!(root.exists(), "there is no file or folder {}", root.display());
        let (mut cases, mut level) = (Vec::<Self>::new(), vec![std::path::absolute(root)?]);
        let base = if root.is_dir() { level[0].clone() } else { level[0].with_file_name("") };
        for depth in 0..MAX_DEPTH {
            for path in level.iter().filter(|path| is_case(path) || (depth == 0 && path.is_file()))
            {
                cases.push(Self::read(path, &base).with_context(|| path.display().to_string())?);
            }
            let is_fixture = |path: &Path| {
                path.ends_with("fixtures")
                    || cases.iter().any(|case| case.fixture == path.canonicalize().ok())
            };
            level = level
                .iter()
                .filter(|path| path.is_dir() && (depth == 0 || !is_fixture(path)))
                .flat_map(|path| folder::children(path))
                .collect();
        }
        ensure!(
            !cases.is_empty(),
            "{} has no case in YAML\nhint: `khabot eval --from SESSION` drafts one",
            root.display()
        );
        cases.sort_by(|one, other| one.name.cmp(&other.name));
        let twin =
            cases.windows(2).find(|pair| pair[0].name == pair[1].name).map(|pair| &pair[0].name);
        ensure!(twin.is_none(), "two cases are called `{}`", twin.map_or("", |name| name));
        Ok(cases)
    }

    fn read(path: &Path, base: &Path) -> Result<Self> {
        let written: Map<String, Value> = khabot_kit::parse_yaml(&Markdown::text(path)?)?;
        let mut written = in_snake_case(written);
        for check in written
            .get_mut("checks")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            *check = in_snake_case(std::mem::take(check));
        }
        let mut case: Self = serde_path_to_error::deserialize(written)?;
        ensure!(
            !case.input.trim().is_empty() && !case.checks.is_empty(),
            "it needs an `input`, and at least one of `checks`"
        );
        case.checks.iter().try_for_each(Check::validate)?;
        case.allow
            .iter()
            .try_for_each(|rule| Rule::parse(rule).map(drop))
            .map_err(anyhow::Error::msg)?;
        if let Some(fixture) = &mut case.fixture {
            let found = path
                .with_file_name("")
                .join(&fixture)
                .canonicalize()
                .ok()
                .filter(|folder| folder.is_dir());
            *fixture = found
                .with_context(|| format!("its fixture {} is not a folder", fixture.display()))?;
        }
        if case.name.is_empty() {
            case.name =
                path.strip_prefix(base).unwrap_or(path).with_extension("").to_string_lossy().into();
        }
        Ok(Self { path: path.into(), ..case })
    }

    pub fn recording(&self) -> PathBuf {
        self.path.with_extension("recording.json")
    }
}

/// `Max Steps`, `max-steps` and `maxSteps` are `max_steps`.
fn in_snake_case(members: Map<String, Value>) -> Map<String, Value> {
    members
        .into_iter()
        .map(|(key, value)| (crate::search::phrase(&key).to_lowercase().replace(' ', "_"), value))
        .collect()
}
