//! Bytes as the content block that suits them.

use crate::{CallToolResult, ContentBlock};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::ResourceContents;

/// The kinds of image that models accept.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub fn text(text: impl Into<String>) -> anyhow::Result<CallToolResult> {
    Ok(CallToolResult::success(vec![ContentBlock::text(text)]))
}

/// The media type of bytes that are not text. The start of a file is enough.
pub fn binary_type(bytes: &[u8]) -> Option<&'static str> {
    let start = &bytes[..bytes.len().min(8192)];
    let has_nul = start.contains(&0);
    // Signatures are short, and text may begin with one: "BM", "MZ", "ID3".
    let is_utf8 = str::from_utf8(start).err().is_none_or(|error| error.error_len().is_none());
    let known = infer::get(start).filter(|kind| kind.matcher_type() != infer::MatcherType::Text);
    match known.map(|kind| kind.mime_type()) {
        Some(kind) if has_nul || !is_utf8 || memchr::memmem::find(start, b" 0 obj").is_some() => {
            Some(kind)
        }
        _ => has_nul.then_some("application/octet-stream"),
    }
}

pub fn is_image(media_type: &str) -> bool {
    IMAGES.contains(&media_type)
}

/// An image, a sound, or else a resource called `name`.
pub fn file(name: &str, bytes: &[u8]) -> ContentBlock {
    let name = percent_encoding::utf8_percent_encode(name, UNSAFE_IN_URI);
    let (uri, data) = (format!("output:///{name}"), || BASE64_STANDARD.encode(bytes));
    match binary_type(bytes) {
        Some(kind) if is_image(kind) => ContentBlock::image(data(), kind),
        Some(kind) if kind.starts_with("audio/") => ContentBlock::audio(data(), kind),
        None if let Ok(text) = str::from_utf8(bytes) => ContentBlock::embedded_text(uri, text),
        kind => ContentBlock::resource(
            ResourceContents::blob(data(), uri).with_mime_type(kind.unwrap_or("text/plain")),
        ),
    }
}

pub const UNSAFE_IN_URI: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
