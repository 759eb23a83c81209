//! Past reports, for the dashboard.

use super::Report;
use crate::config::Home;
use crate::store::document;
use anyhow::{Context, Result};

/// Its name starts with its time, so names sort as reports do.
pub fn save(home: &Home, report: &Report) -> Result<()> {
    let suite = report.suite.file_stem().unwrap_or_default().to_string_lossy();
    let name = format!(
        "{}-{:.60}.json",
        report.at.strftime("%Y%m%dT%H%M%S%.3f"),
        suite.replace(|letter: char| !letter.is_alphanumeric(), "-")
    );
    document::save(&home.evals().join(name), report)
}

pub fn names(home: &Home) -> Vec<String> {
    let files = khabot_kit::folder::children(&home.evals());
    files
        .iter()
        .rev()
        .filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".json")?.to_owned()))
        .collect()
}

pub fn load(home: &Home, name: &str) -> Result<Report> {
    let found = (!name.contains('/'))
        .then(|| document::load(&home.evals().join(format!("{name}.json"))))
        .transpose()?;
    found.flatten().with_context(|| format!("there is no report `{name:.100}`"))
}
