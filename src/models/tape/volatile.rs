//! What differs from run to run and means nothing: paths, clocks and ids.

use regex::{Captures, Regex};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

static ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12,})\b")
        .expect("it is tested")
});
/// As ISO 8601 and JavaScript write them.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:[A-Z][a-z]+day )?\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:\d\d)?)?|\w{3} \w{3} \d\d \d{4} [\d:]{8}").expect("it is tested")
});
/// In khabot's own prompts. A summary's length follows from the length of the paths.
static FILLED_IN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)[A-Z][a-z]+day \d{4}-\d\d-\d\d|^System: \w+$|^Use at most \d+ words")
        .expect("it is tested")
});

/// This machine's paths, each with the name that it has in a recording.
pub struct Places(Vec<(String, &'static str)>);

impl Places {
    pub fn new(workspace: &Path, home: &Path, user: Option<&str>) -> Self {
        let all = [
            (workspace.to_str(), "<workspace>"),
            (home.to_str(), "<khabot home>"),
            (user, "<user home>"),
        ];
        let whole = |(path, name): (Option<&str>, _)| {
            Some((path.filter(|path| path.len() > 1)?.to_owned(), name))
        };
        let mut places = Vec::from_iter(all.into_iter().filter_map(whole));
        places.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        Self(places)
    }

    pub fn named(&self, text: &str) -> String {
        let goes_on = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
        self.0.iter().fold(text.into(), |text, (path, name)| {
            let mut parts = text.split(path);
            let first = parts.next().unwrap_or_default().to_owned();
            parts.fold(first, |done, after| {
                done + if after.starts_with(goes_on) { path } else { name } + after
            })
        })
    }

    pub fn filled(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (path, name)| text.replace(name, path))
    }
}

/// A number or a date that the user has put in a prompt is meant.
pub fn masked(text: &str, is_prompt: bool) -> String {
    if is_prompt {
        return FILLED_IN.replace_all(text, "<varies>").into();
    }
    CLOCK.replace_all(&ID.replace_all(text, "<id>"), "<clock>").into()
}

/// The ids that this run has in place of the recording's, so that a recorded reply names the right thing.
#[derive(Default)]
pub struct Ids(BTreeMap<String, String>);

impl Ids {
    /// The two must be the same when they are masked.
    pub fn learn(&mut self, recorded: &str, now: &str) {
        let pairs = ID
            .find_iter(recorded)
            .zip(ID.find_iter(now))
            .filter(|(old, new)| old.as_str() != new.as_str());
        self.0.extend(pairs.map(|(old, new)| (old.as_str().into(), new.as_str().into())));
    }

    pub fn renewed(&self, text: &str) -> String {
        ID.replace_all(text, |found: &Captures| {
            self.0.get(&found[0]).map_or(&found[0], |new| new).to_owned()
        })
        .into()
    }
}
