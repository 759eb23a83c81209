//! The skills in some folders.

use anyhow::{Context, Result, ensure};
use khabot_kit::{Markdown, folder};
use rmcp::model::{SKILL_MD, SkillFrontmatter};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The limits of the skills extension.
const MAX_FILES: usize = 512;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Library {
    pub(crate) skills: BTreeMap<String, Skill>,
    pub problems: Vec<String>,
}

pub(crate) struct Skill {
    pub about: SkillFrontmatter,
    pub body: String,
    /// Only the user may bring it in, so it is no tool.
    pub is_manual: bool,
    /// By their paths in the skill's folder.
    pub files: BTreeMap<String, PathBuf>,
}

impl Library {
    /// An earlier folder wins by name.
    pub fn open(folders: &[PathBuf]) -> Self {
        let mut library = Self::default();
        for root in folders {
            let mut names = Vec::new();
            for path in folder::children(root) {
                let is_stray =
                    path.extension().is_some_and(|end| end == "md") && !path.ends_with("README.md");
                match (path.is_dir() || is_stray).then(|| Skill::read(&path)) {
                    Some(Ok(skill)) if names.contains(&skill.about.name) => {
                        library.problems.push(format!(
                            "{}: another skill there is called `{}`",
                            path.display(),
                            skill.about.name
                        ));
                    }
                    Some(Ok(skill)) => {
                        names.push(skill.about.name.clone());
                        library.skills.entry(skill.about.name.clone()).or_insert(skill);
                    }
                    Some(Err(error)) => library.problems.push(format!("{error:#}")),
                    None => {}
                }
            }
        }
        library
    }

    pub fn is_empty(&self) -> bool {
        self.skills.is_empty()
    }
}

impl Skill {
    fn read(path: &Path) -> Result<Self> {
        let file = folder::find(path, SKILL_MD).with_context(|| {
            format!("{} is no skill, which is a folder with a {SKILL_MD}", path.display())
        })?;
        let markdown = Markdown::read(&file)?;
        let name = markdown
            .field("name")
            .unwrap_or_else(|| path.file_name().unwrap_or_default().to_string_lossy().into());
        let description = markdown.field("description").filter(|text| !text.is_empty());
        let description = description.with_context(|| {
            format!(
                "{}: it needs a `description` in its front matter, which says when to use it",
                file.display()
            )
        })?;
        let is_manual = markdown
            .field("disable-model-invocation")
            .is_some_and(|flag| ["true", "yes", "on", "y"].contains(&&*flag.to_lowercase()));
        let mut about = SkillFrontmatter::new(name, description);
        about.extra = markdown.fields;
        about.extra.retain(|key, _| !["name", "description"].contains(&&*key.to_lowercase()));
        let mut files = files_in(path)?;
        files.retain(|_, other| *other != file);
        files.insert(SKILL_MD.into(), file);
        Ok(Self { about, body: markdown.body, is_manual, files })
    }

    /// The body, with the names of the files that it may refer to.
    pub fn instructions(&self) -> String {
        let others =
            Vec::from_iter(self.files.keys().map(String::as_str).filter(|name| *name != SKILL_MD));
        match others.is_empty() {
            true => self.body.clone(),
            false => format!(
                "{}\n\nThe skill's tool gives its other files, by `file`: {}",
                self.body,
                others.join(", ")
            ),
        }
    }
}

/// Links are left out: one in a cloned repository could lead to any file of the user's.
fn files_in(root: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let (mut files, mut waiting, mut bytes) = (BTreeMap::new(), folder::children(root), 0);
    while let Some(path) = waiting.pop() {
        let found = path.symlink_metadata()?;
        if found.is_file() {
            bytes += found.len();
            files.insert(path.strip_prefix(root)?.to_string_lossy().into(), path);
        } else if found.is_dir() && !folder::is_installed_packages(&path) {
            waiting.extend(folder::children(&path));
        }
        ensure!(
            files.len() <= MAX_FILES && bytes <= MAX_BYTES,
            "{} holds more than a skill may: {MAX_FILES} files or {} MiB",
            root.display(),
            MAX_BYTES >> 20
        );
    }
    Ok(files)
}
