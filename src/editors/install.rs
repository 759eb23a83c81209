//! Puts khabot's entry in an editor's file, and notes all that it takes to undo that.

use super::file::File;
use super::import::{is_khabot, servers_in, stands_for, words};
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
        let path = editor
            .user_files()
            .find(|path| receipt_path(home, editor, path).exists())
            .map_or_else(|| editor.own_file(), Ok)?;
        let (receipt, before) =
            (document::load(&receipt_path(home, editor, &path))?, File::read(&path)?);
        before.value()?;
        Ok(Self { home, editor, after: before.clone(), before, receipt })
    }

    pub fn path(&self) -> &Path {
        &self.before.path
    }

    pub fn is_changed(&self) -> bool {
        self.before.text != self.after.text
    }

    /// The entries that go and come, with no values but khabot's own command, as they may hold keys.
    pub fn outline(&self) -> Result<Vec<String>> {
        let (before, after) = (self.entries_of(&self.before)?, self.entries_of(&self.after)?);
        let line = |sign, (keys, entry): &(Keys, Value)| {
            let command =
                Some(words(entry).join(" ")).filter(|_| is_khabot(&keys[keys.len() - 1], entry));
            format!(
                "{sign} {}{}",
                keys.join("."),
                command.map_or(String::new(), |command| format!(": {command}"))
            )
        };
        let gone = before.iter().filter(|old| !after.contains(old)).map(|old| line('-', old));
        Ok(gone
            .chain(after.iter().filter(|new| !before.contains(new)).map(|new| line('+', new)))
            .collect())
    }

    fn entries_of(&self, file: &File) -> Result<Vec<(Keys, Value)>> {
        let root = file.value()?;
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
            .entries_of(&self.after)?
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
        // An entry that the user has put back is newer than the one that was taken out before.
        receipt.changes.retain(|(known, _)| value.is_some() || *known != keys);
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
    pub fn add_entry(&mut self, options: &[[String; 2]], variables: &[String]) -> Result<()> {
        let own = self.own_entry()?;
        // An option stays until it is given anew, as dropping a profile would open everything.
        let known = own.iter().flat_map(|(_, entry)| {
            words(entry).into_iter().skip_while(|word| *word != "mcp").skip(1)
        });
        let mut args = Vec::from_iter(["mcp"].into_iter().chain(
            known.flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '=')),
        ));
        let usual = self
            .editor
            .exposure
            .iter()
            .filter(|_| own.is_none())
            .map(|exposure| ["--exposure", exposure]);
        for [flag, value] in
            usual.chain(options.iter().map(|option| option.each_ref().map(String::as_str)))
        {
            let at = args.iter().position(|word| *word == flag).unwrap_or(args.len());
            args.splice(at..args.len().min(at + 2), [flag, value]);
        }
        let command = own_command()?;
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
            own.clone().unwrap_or(([section, vec![ENTRY.into()]].concat(), Value::Null));
        // What the user has added to the entry stays, unless it was another kind of entry.
        let mut entry: Map<_, _> =
            old.as_object().filter(|old| old.contains_key("command")).cloned().unwrap_or_default();
        entry.retain(|key, _| key != "enabled" && key != "disabled");
        for (key, value) in filled {
            match (entry.get_mut(&key), value) {
                (Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
                (Some(Value::Array(known)), Value::Array(more))
                    if self.editor.entry[&key] == "{variables}" =>
                {
                    known.extend(Vec::from_iter(
                        more.into_iter().filter(|name| !known.contains(name)),
                    ))
                }
                (_, value) => _ = entry.insert(key, value),
            }
        }
        self.change(keys, Some(&entry.into()))
    }

    /// The editor's servers that khabot has too, with no more tools, and that are not `failing` there. Their names come last.
    pub fn imported(&self, failing: &[String]) -> Result<Vec<Keys>> {
        let mut known = servers_in(&self.home.settings())?;
        known.retain(|server| !failing.contains(&server.name));
        let is_known = |(keys, entry): &(Keys, Value)| {
            let name = &keys[keys.len() - 1];
            !is_khabot(name, entry)
                && self.editor.translate(name, entry).is_ok_and(|(own, server)| {
                    !own.is_wider && known.iter().any(|known| stands_for(known, &server))
                })
        };
        Ok(self
            .entries_of(&self.after)?
            .into_iter()
            .filter(is_known)
            .map(|(keys, _)| keys)
            .collect())
    }

    pub fn remove_imported(&mut self, failing: &[String]) -> Result<()> {
        self.imported(failing)?.into_iter().try_for_each(|keys| self.change(keys, None))
    }

    /// A file that nothing else has changed since gets its old text back, and any other its old entries.
    pub fn undo(&mut self) -> Result<()> {
        let receipt = self.receipt.take().unwrap_or_default();
        if receipt.written == Some(fingerprint(&self.before)) {
            self.after.text = receipt.original.clone();
        } else if self.before.text.is_some() {
            self.own_entry()?.into_iter().try_for_each(|(keys, _)| self.after.set(&keys, None))?;
            for (keys, old) in receipt.changes.iter().rev() {
                match (old, self.after.get(keys)?) {
                    (Some(old), None) => self.after.set(keys, Some(old))?,
                    (None, Some(now)) if now == json!({}) => self.after.set(keys, None)?,
                    _ => {}
                }
            }
        }
        self.receipt = Some(Receipt { made_folders: receipt.made_folders, ..Receipt::default() });
        Ok(())
    }

    /// The receipt is stored first and removed last, so no entry is ever in neither file.
    pub fn save(mut self) -> Result<()> {
        let (receipt_path, path) =
            (receipt_path(self.home, self.editor, self.path()), self.before.path.clone());
        let (is_changed, Some(mut receipt)) = (self.is_changed(), self.receipt.take()) else {
            return Ok(());
        };
        ensure!(
            File::read(&path)?.text == self.before.text,
            "{} has changed meanwhile\nhint: run this again",
            path.display()
        );
        let is_writable =
            path.metadata().map_or(!path.is_symlink(), |file| !file.permissions().readonly());
        ensure!(
            is_writable || !is_changed,
            "{} is read-only, or a link to nothing\nhint: --dry-run shows the change, to make by hand",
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

fn receipt_path(home: &Home, editor: &Editor, file: &Path) -> PathBuf {
    home.editors().join(format!("{}-{:.8}.json", editor.name, digest(&file.to_string_lossy())))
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
