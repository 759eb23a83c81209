//! Puts khabot's entry in an editor's file, and notes all that it takes to undo that.

use super::file::File;
use super::import::{is_khabot, servers_in, stands_for};
use super::{Editor, Keys};
use crate::config::{Home, digest};
use crate::platform::files;
use crate::store::document::{self, Document};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

const ENTRY: &str = "khabot";

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    file: PathBuf,
    /// Each place that was changed, with what it had before, in order.
    changes: Vec<(Keys, Option<Value>)>,
    /// The whole text before, which is of use while the file's digest is `written`.
    original: Option<String>,
    written: Option<String>,
    made_folders: Vec<PathBuf>,
}

impl Document for Receipt {
    const FORMAT: u32 = 1;
    const IS_PRECIOUS: bool = true;
}

/// Changes to one editor's file, which are made by `save`.
pub struct Installation<'a> {
    home: &'a Home,
    editor: &'a Editor,
    before: File,
    after: File,
    receipt: Option<Receipt>,
}

impl<'a> Installation<'a> {
    pub fn open(home: &'a Home, editor: &'a Editor) -> Result<Self> {
        let receipt: Option<Receipt> = document::load(&receipt_path(home, editor))?;
        let before = File::read(
            &receipt
                .as_ref()
                .map_or_else(|| editor.own_file(), |receipt| Ok(receipt.file.clone()))?,
        )?;
        before.value()?;
        Ok(Self { home, editor, after: before.clone(), before, receipt })
    }

    pub fn path(&self) -> &Path {
        &self.before.path
    }

    pub fn is_changed(&self) -> bool {
        self.before.text != self.after.text
    }

    /// With no lines around the changes, as other servers' keys may be there.
    pub fn diff(&self) -> String {
        let [before, after] =
            [&self.before, &self.after].map(|file| file.text.as_deref().unwrap_or_default());
        let patch =
            diffy::DiffOptions::new().set_context_len(0).create_patch(before, after).to_string();
        patch.splitn(3, '\n').last().unwrap_or_default().into()
    }

    fn entries(&self) -> Result<Vec<(Keys, Value)>> {
        let root = self.after.value()?;
        let (keys, section) = self.editor.section(&root).unwrap_or((Keys::new(), &Value::Null));
        Ok(section
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, entry)| ([&keys[..], std::slice::from_ref(name)].concat(), entry.clone()))
            .collect())
    }

    /// khabot's entry, under whatever name.
    pub fn own_entry(&self) -> Result<Option<(Keys, Value)>> {
        Ok(self
            .entries()?
            .into_iter()
            .find(|(keys, entry)| is_khabot(&keys[keys.len() - 1], entry)))
    }

    fn change(&mut self, keys: Keys, value: Option<&Value>) -> Result<()> {
        let (root, before) = (self.after.value()?, &self.before);
        let at =
            |keys: &[String]| keys.iter().try_fold(&root, |within, key| within.get(key)).cloned();
        if at(&keys).as_ref() == value {
            return Ok(());
        }
        let new = || {
            let made_folders = before
                .path
                .ancestors()
                .skip(1)
                .take_while(|folder| !folder.exists())
                .map(PathBuf::from)
                .collect();
            Receipt {
                file: before.path.clone(),
                original: before.text.clone(),
                written: Some(fingerprint(before)),
                made_folders,
                ..Receipt::default()
            }
        };
        let receipt = self.receipt.get_or_insert_with(new);
        for length in 1..=keys.len() {
            let (place, old) = (keys[..length].to_vec(), at(&keys[..length]));
            if (old.is_none() || length == keys.len())
                && receipt.changes.iter().all(|(known, _)| *known != place)
            {
                receipt.changes.push((place, old));
            }
        }
        self.after.set(&keys, value)
    }

    /// `variables` are those that khabot's servers and models need from the editor.
    pub fn add_entry(&mut self, options: &[String], variables: &[String]) -> Result<()> {
        let exposure = self
            .editor
            .exposure
            .iter()
            .filter(|_| !options.iter().any(|option| option == "--exposure"))
            .flat_map(|exposure| ["--exposure", exposure]);
        let (command, args) = (
            own_command()?,
            Vec::from_iter(
                ["mcp"].into_iter().chain(exposure).chain(options.iter().map(String::as_str)),
            ),
        );
        let fill = |value: &Value| match value.as_str() {
            Some("{command}") => json!(command),
            Some("{args}") => json!(args),
            Some("{words}") => json!([&[&*command], &args[..]].concat()),
            Some("{env}") if self.home.is_usual() => json!({}),
            Some("{env}") => json!({Home::VARIABLE: self.home.path().to_string_lossy()}),
            Some("{variables}") => json!(variables),
            _ => value.clone(),
        };
        let filled = self
            .editor
            .entry
            .iter()
            .map(|(key, value)| (key.clone(), fill(value)))
            .filter(|(_, value)| *value != json!({}) && *value != json!([]));
        let found = self
            .editor
            .section(&self.after.value()?)
            .map(|(keys, _)| keys)
            .filter(|keys| self.editor.sections.contains(keys));
        let section = found.or(self.editor.sections.last().cloned()).unwrap_or_default();
        let (keys, old) =
            self.own_entry()?.unwrap_or(([section, vec![ENTRY.into()]].concat(), Value::Null));
        // What the user has added to the entry stays, unless it was another kind of entry.
        let mut entry: Map<_, _> =
            old.as_object().filter(|old| old.contains_key("command")).cloned().unwrap_or_default();
        for (key, value) in filled {
            match (entry.get_mut(&key), value) {
                (Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
                (_, value) => _ = entry.insert(key, value),
            }
        }
        self.change(keys, Some(&entry.into()))
    }

    /// The editor's servers that khabot has too. Their names come last.
    pub fn imported(&self) -> Result<Vec<Keys>> {
        let known = servers_in(&self.home.settings())?;
        let is_known = |(keys, entry): &(Keys, Value)| {
            let name = &keys[keys.len() - 1];
            !is_khabot(name, entry)
                && self
                    .editor
                    .translate(name, entry)
                    .is_ok_and(|(_, server)| known.iter().any(|known| stands_for(known, &server)))
        };
        Ok(self.entries()?.into_iter().filter(is_known).map(|(keys, _)| keys).collect())
    }

    pub fn remove_imported(&mut self) -> Result<()> {
        self.imported()?.into_iter().try_for_each(|keys| self.change(keys, None))
    }

    /// A file that nothing else has changed since gets its old text back, and any other its old entries.
    pub fn undo(&mut self) -> Result<()> {
        let receipt = self.receipt.take().unwrap_or_default();
        if receipt.written == Some(fingerprint(&self.before)) {
            self.after.text = receipt.original.clone();
        } else if self.before.text.is_some() {
            self.own_entry()?.into_iter().try_for_each(|(keys, _)| self.after.set(&keys, None))?;
            for (keys, old) in receipt.changes.iter().rev() {
                match (
                    old,
                    keys.iter().try_fold(&self.after.value()?, |within, key| within.get(key)),
                ) {
                    (Some(old), None) => self.after.set(keys, Some(old))?,
                    (None, Some(now)) if *now == json!({}) => self.after.set(keys, None)?,
                    _ => {}
                }
            }
        }
        self.receipt = Some(Receipt { made_folders: receipt.made_folders, ..Receipt::default() });
        Ok(())
    }

    /// The receipt is stored first and removed last, so no entry is ever in neither file.
    pub fn save(mut self) -> Result<()> {
        let (receipt_path, path) = (receipt_path(self.home, self.editor), self.before.path.clone());
        let (is_changed, Some(mut receipt)) = (self.is_changed(), self.receipt.take()) else {
            return Ok(());
        };
        ensure!(
            File::read(&path)?.text == self.before.text,
            "{} has changed meanwhile\nhint: run this again",
            path.display()
        );
        if !receipt.changes.is_empty() {
            receipt.written = receipt
                .written
                .filter(|digest| *digest == fingerprint(&self.before))
                .map(|_| fingerprint(&self.after));
            files::create_private_folder(&self.home.editors())?;
            document::save(&receipt_path, &receipt)?;
        }
        match &self.after.text {
            _ if !is_changed => {}
            Some(text) => {
                path.parent()
                    .map_or(Ok(()), std::fs::create_dir_all)
                    .with_context(|| format!("cannot make the folder of {}", path.display()))?;
                files::replace_durably(&path, text.as_bytes())?;
            }
            None => {
                std::fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
                receipt.made_folders.iter().for_each(|folder| _ = std::fs::remove_dir(folder));
            }
        }
        if receipt.changes.is_empty() {
            _ = std::fs::remove_file(receipt_path);
        }
        Ok(())
    }
}

fn receipt_path(home: &Home, editor: &Editor) -> PathBuf {
    home.editors().join(format!("{}.json", editor.name))
}

fn fingerprint(file: &File) -> String {
    file.text.as_deref().map(digest).unwrap_or_default()
}

/// A full path, as desktop editors have little on theirs. A link on the PATH outlasts an upgrade.
pub fn own_command() -> Result<String> {
    let real = std::env::current_exe()?.canonicalize()?;
    let linked = which::which("khabot").ok().filter(|path| {
        path.is_absolute() && path.canonicalize().is_ok_and(|target| target == real)
    });
    Ok(linked.unwrap_or(real).to_str().context("khabot's own path is not UTF-8")?.into())
}
