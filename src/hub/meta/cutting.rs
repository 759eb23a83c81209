//! A result that is too long for a model becomes a preview, and a handle to the rest.

use crate::config::random_id;
use crate::hub::Session;
use crate::hub::bridge::text_block;
use crate::store::results::{self, StoredResult};
use crate::supervisor::Caller;
use crate::wire::Raw;
use serde_json::json;

/// In characters.
const LIMIT: usize = 20_000;
/// Leaves room for the note that follows.
pub const PAGE: usize = LIMIT - 500;

/// Only the caller that a result was cut for can name its file.
pub fn key(caller: &Caller, id: &str) -> String {
    crate::config::digest(&(&caller.principal, &caller.profile, id))
}

impl Session {
    /// Images and other blocks that are not text stay as they are.
    pub(in crate::hub) async fn cut(&self, caller: &Caller, result: Raw) -> Raw {
        if result.size() <= LIMIT {
            return result;
        }
        let mut fields = result.object().unwrap_or_default();
        let blocks = fields.get("content").and_then(Raw::items).unwrap_or_default();
        let (mut texts, mut others) = (Vec::new(), Vec::new());
        blocks.into_iter().for_each(|block| {
            text_of(&block).map_or_else(|| others.push(block), |text| texts.push(text))
        });
        let (mut text, structured) = (texts.join("\n"), fields.get("structuredContent").cloned());
        let is_long = |text: &str| text.chars().nth(LIMIT).is_some();
        match &structured {
            _ if is_long(&text) => {}
            Some(data) if is_long(data.text()) => {
                text.extend([if text.is_empty() { "" } else { "\n" }, data.text()])
            }
            _ => return result,
        }
        let (id, length, preview) =
            (random_id()[..16].to_owned(), text.chars().count(), format!("{text:.PAGE$}"));
        let (folder, name) = (self.hub.home.results(), key(caller, &id));
        let small = structured.clone().filter(|data| data.size() <= LIMIT);
        let reach =
            if structured.is_some() { " A path also reaches the structured content." } else { "" };
        let structured = structured.or_else(|| json_blocks(&texts));
        let saving = crate::store::blocking(move || {
            results::save(
                &folder,
                &name,
                &StoredResult { text, structured: structured.and_then(|data| data.decode()) },
            )
        });
        let rest = match saving.await {
            Ok(()) => {
                format!(
                    "Use read_result with id \"{id}\" and offset {PAGE}, a pattern or a path.{reach}"
                )
            }
            Err(error) => format!("The rest could not be kept: {error:#}."),
        };
        let note = format!("[Cut at {PAGE} of {length} characters. {rest}]");
        let blocks: Vec<_> =
            [text_block(&format!("{preview}\n{note}")).into()].into_iter().chain(others).collect();
        // Some clients show a model only the structured content.
        let mut handle =
            Raw::from(json!({"id": id, "characters": length, "note": note, "preview": preview}))
                .object()
                .unwrap_or_default();
        small.into_iter().for_each(|data| handle.set("data", data));
        fields.set("content", Raw::array(&blocks));
        fields.with("structuredContent", handle).into()
    }
}

/// What a model would read of a block. None for media, and for the hub's own note, which would be
/// lost at the end.
fn text_of(block: &Raw) -> Option<String> {
    let field = |owner: &Raw, key| owner.member(key)?.lossy_string();
    match block.member("resource") {
        Some(resource) => {
            Some(format!("[{}]\n{}", field(&resource, "uri")?, field(&resource, "text")?))
        }
        None if block.member("type")?.is_text("resource_link") => Some(block.text().into()),
        None => {
            field(block, "text").filter(|text| text.len() > 500 || !text.starts_with("[khabot] "))
        }
    }
}

/// Of several blocks, the one that is JSON, or a list of those that are.
fn json_blocks(texts: &[String]) -> Option<Raw> {
    let parsed: Vec<_> =
        texts.iter().filter(|_| texts.len() > 1).filter_map(|text| Raw::parse(text).ok()).collect();
    if parsed.len() > 1 { Some(Raw::array(&parsed)) } else { parsed.into_iter().next() }
}
