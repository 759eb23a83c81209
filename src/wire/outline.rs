//! Finding a frame's id without reading all of it.
//!
//! An oversized or broken frame should fail its own call alone, and that takes its id.

use super::Raw;
use super::message::is_id;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::fmt;

#[derive(Debug, Default)]
pub struct Outline {
    pub id: Option<Raw>,
    pub method: Option<String>,
    pub is_response: bool,
    /// Tells a broken message from a log line that happens to have an `id`.
    pub is_json_rpc: bool,
}

impl Outline {
    /// Reads members from the front, until the id and the kind are known or the text breaks off.
    pub fn of(frame: &[u8]) -> Self {
        let mut outline = Self::default();
        // Stopping early is an error to the parser; what was found until then stands.
        _ = serde_json::Deserializer::from_slice(frame).deserialize_map(&mut outline);
        outline
    }

    /// Also looks at the end of the frame, where the TypeScript SDK puts the id.
    pub(super) fn salvage(head: &[u8], tail: &[u8]) -> Self {
        let mut outline = Self::of(head);
        let tail = &tail[tail.len().saturating_sub(512)..];
        for comma in memchr::memrchr_iter(b',', tail) {
            // The members after a comma form an object only if they are the outermost ones.
            let closing = [b"{", &tail[comma + 1..]].concat();
            if serde_json::from_slice::<IgnoredAny>(&closing).is_ok() {
                let found = Self::of(&closing);
                outline.id = outline.id.or(found.id);
                outline.is_json_rpc |= found.is_json_rpc;
            }
        }
        outline
    }
}

impl<'de> Visitor<'de> for &mut Outline {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<&str>()? {
            self.is_json_rpc |= key == "jsonrpc";
            self.is_response |= matches!(key, "result" | "error");
            if self.is_json_rpc && self.id.is_some() && (self.is_response || self.method.is_some())
            {
                break;
            }
            match key {
                "id" => {
                    let id = map.next_value::<&RawValue>()?;
                    self.id = is_id(id.get()).then(|| id.into());
                }
                "method" => self.method = Some(map.next_value()?),
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
