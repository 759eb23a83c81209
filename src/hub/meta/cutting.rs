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
    pub(super) async fn cut(&self, caller: &Caller, result: Raw) -> Raw {
        if result.size() <= LIMIT {
            return result;
        }
        let mut fields = result.object().unwrap_or_default();
        let blocks = fields.get("content").and_then(Raw::items).unwrap_or_default();
        let text_in = |block: &Raw| {
            let text = block.member("resource").as_ref().unwrap_or(block).member("text");
            // The hub's own note would be lost at the end, and would spoil JSON.
            text.filter(|text| text.size() > 500 || !text.text().starts_with("\"[khabot] "))
        };
        // Text that cannot be decoded, for a lone surrogate, is kept with its escapes.
        let texts = blocks
            .iter()
            .filter_map(text_in)
            .map(|text| text.string().unwrap_or(text.text().into()).into_owned());
        let (mut text, structured) =
            (Vec::from_iter(texts).join("\n"), fields.get("structuredContent").cloned());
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
        let saving = tokio::task::spawn_blocking(move || {
            results::save(
                &folder,
                &name,
                &StoredResult { text, structured: structured.and_then(|data| data.decode()) },
            )
        });
        let rest = match saving.await.map_err(anyhow::Error::from).flatten() {
            Ok(()) => {
                format!("Use read_result with id \"{id}\" and offset {PAGE}, a pattern or a path.")
            }
            Err(error) => format!("The rest could not be kept: {error:#}."),
        };
        let note = format!("[Cut at {PAGE} of {length} characters. {rest}]");
        let others = blocks.into_iter().filter(|block| text_in(block).is_none());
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
