//! The home folder, and the settings that the user writes there.

mod agent;
mod command;
pub mod edit;
mod environment;
mod file;
mod home;
mod hook;
mod objection;
mod own;
mod profile;
mod provider;
mod reader;
mod rule;
mod sandbox;
mod schedule;
pub mod schema;
mod server;
mod settings;
mod telemetry;
mod template;

pub use agent::{AgentSettings, Terms};
pub use command::{CommandSettings, Inside, Program};
pub use environment::Environment;
pub use file::SettingsFile;
pub use home::Home;
pub use hook::{Hook, HookEvent};
pub use objection::Objection;
pub use profile::{Exposure, Profile};
pub use provider::{Api, ModelSettings, Provider, USUAL_PROVIDERS};
pub use reader::Problem;
pub use rule::{Permissions, Rule};
pub use sandbox::SandboxSettings;
pub use schedule::{AlertChannel, Conflict, Schedule};
pub use server::{Definition, Limits, RemoteSettings, Roots, Scope, ServerSettings, Transport};
pub use settings::{DaemonSettings, ModelChoice, Retention, Settings, listen_address};
pub use telemetry::TraceSettings;
pub use template::{Reference, Template};

/// Tokenizers differ, and most take about this many bytes to a token.
pub const BYTES_PER_TOKEN: usize = 4;

/// A short, stable name for some content.
pub fn digest(content: &(impl serde::Serialize + ?Sized)) -> String {
    let json = serde_json::to_vec(content).expect("khabot's own types have string keys");
    digest_bytes(&json)
}

pub fn digest_bytes(content: &[u8]) -> String {
    use sha2::Digest;
    hex::encode(&sha2::Sha256::digest(content)[..16])
}

/// An unguessable name.
pub fn random_id() -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

/// The candidate that `wanted` is most likely a misspelling of.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted: String = wanted.chars().take(128).flat_map(char::to_lowercase).collect();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let is_its_last_part = candidate.strip_suffix(&wanted).is_some_and(|r| r.ends_with("__"));
        if is_its_last_part {
            0.99
        } else {
            strsim::normalized_damerau_levenshtein(&wanted, &candidate)
        }
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    let best = scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, candidate)| candidate)
}

/// A hint line that names the nearest candidate, or nothing.
pub fn did_you_mean<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(wanted, candidates)
        .map_or(String::new(), |name| format!("\nhint: did you mean `{name}`?"))
}
