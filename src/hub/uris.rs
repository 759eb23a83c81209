//! Resource URIs stay as they are, unless two servers claim the same one.

use crate::wire::Raw;
use url::form_urlencoded::byte_serialize;
use wildmatch::WildMatchPattern;

/// Clients know apps and skills by these schemes, so a qualified URI keeps them.
const KEPT_SCHEMES: [&str; 2] = ["ui://", "skill://"];

/// The start of a URI that names `server`, in place of `scheme`.
fn stem(scheme: &str, server: &str) -> String {
    let server: String = byte_serialize(server.as_bytes()).collect();
    if scheme.is_empty() {
        format!("khabot://{server}/")
    } else {
        format!("{scheme}khabot.{server}/")
    }
}

pub fn qualify(server: &str, uri: &str) -> String {
    let scheme =
        KEPT_SCHEMES.into_iter().find(|scheme| uri.starts_with(scheme)).unwrap_or_default();
    stem(scheme, server) + &uri[scheme.len()..]
}

pub fn qualify_json(server: &str, uri: Raw) -> Raw {
    uri.string().map_or(uri.clone(), |text| Raw::of(&qualify(server, &text)))
}

/// The server's own URI, if `uri` was qualified for it.
pub fn unqualify(server: &str, uri: &str) -> Option<String> {
    let mut schemes = KEPT_SCHEMES.into_iter().chain([""]);
    schemes.find_map(|scheme| Some([scheme, uri.strip_prefix(&stem(scheme, server))?].concat()))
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
