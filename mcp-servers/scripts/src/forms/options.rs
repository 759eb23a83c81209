//! `@sandbox` and `@timeout`. They count wherever they stand, so that neither is lost unnoticed.

use super::Source;
use crate::problem::{Problem, Result};
use crate::script::Options;
use khabot_sandbox::Policy;
use std::time::Duration;

pub fn of(source: &Source) -> Result<Options> {
    let mut options = Options::default();
    for (line, number) in source.text.lines().zip(1..) {
        let is_mark = |letter: char| letter.is_whitespace() || "#/*-;\"'".contains(letter);
        let Some(tag) = line.trim_matches(is_mark).strip_prefix('@') else { continue };
        let (name, text) = tag.split_once(char::is_whitespace).unwrap_or((tag, ""));
        let (name, text) = (name.trim_end_matches(':').to_lowercase(), text.trim());
        let problem =
            |fix: &str| Problem::new(format!("`@{tag}` is not valid"), fix).on_line(number);
        // Or else it may be a decorator.
        let is_comment = !line.trim_start().starts_with('@');
        match name.as_str() {
            "timeout" if is_comment || !text.is_empty() => {
                let limit = text.trim_end_matches('s').trim().parse().ok().and_then(time_limit);
                let limit = limit.ok_or_else(|| problem("give seconds, as in `@timeout 600`"))?;
                options.time_limit = options.time_limit.max(Some(limit));
            }
            "sandbox" => {
                let network = text.eq_ignore_ascii_case("network");
                if !network && !text.is_empty() {
                    return Err(problem("write `@sandbox` or `@sandbox network`"));
                }
                options.sandbox = Some(Policy { network, ..Policy::default() });
            }
            // A slip here would lose a parameter, or the sandbox.
            _ if is_comment
                && let Some(meant) =
                    ["param", "sandbox"].iter().find(|known| is_slip_for(&name, known)) =>
            {
                return Err(problem(&format!("did you mean `@{meant}`?")));
            }
            _ => {}
        }
    }
    Ok(options)
}

fn is_slip_for(name: &str, known: &str) -> bool {
    name != known
        && name.len() < 2 * known.len()
        && strsim::damerau_levenshtein(name, known) <= known.len() / 3
}

/// Up to a day.
pub fn time_limit(seconds: f64) -> Option<Duration> {
    (seconds > 0.0 && seconds <= 86_400.0).then(|| Duration::from_secs_f64(seconds))
}
