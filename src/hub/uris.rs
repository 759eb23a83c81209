//! Resource URIs stay as they are, unless two servers claim the same one.

use url::form_urlencoded::byte_serialize;
use wildmatch::WildMatchPattern;

/// The start of every URI that names `server`.
fn stem(server: &str) -> String {
    format!("khabot://{}/", byte_serialize(server.as_bytes()).collect::<String>())
}

pub fn qualify(server: &str, uri: &str) -> String {
    stem(server) + uri
}

/// The server's own URI, if `uri` was qualified for it.
pub fn unqualify(server: &str, uri: &str) -> Option<String> {
    uri.strip_prefix(&stem(server)).map(String::from)
}

/// No URI lacks a colon, so this cannot clash with a qualified one.
pub fn instructions(server: &str) -> String {
    qualify(server, "instructions")
}

/// How closely a URI template fits `uri`: the length of its fixed text, or None if it cannot.
pub fn fit(template: &str, uri: &str) -> Option<usize> {
    let mut pieces = template.split('{');
    let first = pieces.next()?;
    let fixed = pieces.map(|piece| piece.split_once('}').map_or(piece, |(_, after)| after));
    // Braces cannot occur in what is left, so they serve as the wildcards.
    let pattern = [first].into_iter().chain(fixed).collect::<Vec<_>>().join("{");
    WildMatchPattern::<'{', '}'>::new(&pattern).matches(uri).then_some(pattern.len())
}
