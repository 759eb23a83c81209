//! Applies permission rules to a call.

use crate::config::Rule;
use crate::wire::Raw;

/// The first of a tool's rules that covers a call with these arguments.
pub fn covering<'a>(rules: &'a [Rule], arguments: Option<&Raw>) -> Option<&'a Rule> {
    rules.iter().find(|rule| {
        rule.covers_every_call()
            || arguments.is_some_and(|value| any_text(value, &|text| rule.covers(text)))
    })
}

/// Works on raw JSON so that both values of a repeated key are seen. The wire bounds the depth.
fn any_text(value: &Raw, matches: &impl Fn(&str) -> bool) -> bool {
    match value.text().as_bytes().first() {
        // Text that cannot be decoded, for a lone surrogate, cannot be shown to be harmless.
        Some(b'"') => value.string().is_none_or(|text| matches(&text)),
        Some(b'{') => {
            value.object().unwrap_or_default().iter().any(|(_, item)| any_text(item, matches))
        }
        Some(b'[') => value.items().unwrap_or_default().iter().any(|item| any_text(item, matches)),
        _ => matches(value.text()),
    }
}
