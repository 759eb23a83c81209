//! Takes credentials out of text that is stored or shown.

pub const REDACTED: &str = "[redacted]";
/// A shorter value, such as `true`, would blot out plain text.
pub const SHORTEST_SECRET: usize = 6;

/// The longest goes first, as one secret may hold another.
pub fn redacted<'a>(text: &str, secrets: impl IntoIterator<Item = &'a String>) -> String {
    let mut found = Vec::from_iter(secrets.into_iter().filter(|secret| text.contains(*secret)));
    found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    found.into_iter().fold(text.into(), |text, secret| text.replace(secret, REDACTED))
}
