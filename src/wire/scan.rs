//! Splits JSON text into slices of itself.
//!
//! serde_json checks the values. Its own `RawValue` gives slices too, but reads each one twice.

use super::{Object, Raw};
use bytestring::ByteString;
use serde::de::IgnoredAny;

/// Past this, serde_json finds the end of a string sooner.
const SHORT: usize = 64;

/// Each method gives None at text that is not what it reads.
pub(super) struct Scanner<'a> {
    source: &'a ByteString,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    /// `read` must take all of `text`, which is a part of `source`.
    pub fn whole<T>(
        source: &'a ByteString,
        text: &'a str,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let mut scanner = Self { source, rest: after_space(text) };
        read(&mut scanner).filter(|_| scanner.rest.is_empty())
    }

    pub fn is_at_object(&self) -> bool {
        self.rest.starts_with('{')
    }

    /// The text of any one value.
    pub fn value(&mut self) -> Option<&'a str> {
        let size = plain(self.rest.as_bytes()).or_else(|| checked_value(self.rest))?;
        let (value, rest) = self.rest.split_at(size);
        self.rest = after_space(rest);
        Some(value)
    }

    pub fn items(&mut self) -> Option<Vec<Raw>> {
        let mut items = Vec::new();
        self.list('[', ']', |scanner| scanner.raw().map(|item| items.push(item)))?;
        Some(items)
    }

    pub fn object(&mut self) -> Option<Object> {
        let (mut object, source) = (Object(Vec::with_capacity(4)), self.source);
        self.members(|key, scanner| {
            let key = match unquoted(key) {
                // Every call has these, and a copy of a static one counts no references.
                "name" => ByteString::from_static("name"),
                "arguments" => ByteString::from_static("arguments"),
                plain => respelt(key).unwrap_or_else(|| source.slice_ref(plain)),
            };
            scanner.raw().map(|value| object.0.push((key, value)))
        })?;
        Some(object)
    }

    /// `read` is given each key, in its quotes, and must take the value.
    pub fn members(
        &mut self,
        mut read: impl FnMut(&'a str, &mut Self) -> Option<()>,
    ) -> Option<()> {
        self.list('{', '}', |scanner| {
            let key = scanner.value().filter(|key| key.starts_with('"'))?;
            scanner.mark(':')?;
            read(key, scanner)
        })
    }

    fn raw(&mut self) -> Option<Raw> {
        self.value().map(|value| Raw::within(self.source, value))
    }

    fn list(
        &mut self,
        open: char,
        close: char,
        mut read: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.mark(open)?;
        if !self.rest.starts_with(close) {
            read(self)?;
            while self.mark(',').is_some() {
                read(self)?;
            }
        }
        self.mark(close)
    }

    fn mark(&mut self, mark: char) -> Option<()> {
        self.rest = after_space(self.rest.strip_prefix(mark)?);
        Some(())
    }
}

/// The size of a short string with no escapes or of a counting number, as keys, names and ids are.
fn plain(text: &[u8]) -> Option<usize> {
    match &text[..text.len().min(SHORT)] {
        [b'"', inner @ ..] => {
            let end = inner.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
            (inner[end] == b'"').then_some(end + 2)
        }
        number @ [b'1'..=b'9', ..] => {
            let end = number.iter().position(|byte| !byte.is_ascii_digit())?;
            matches!(number[end], b',' | b'}').then_some(end)
        }
        _ => None,
    }
}

fn checked_value(text: &str) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}

fn after_space(mut text: &str) -> &str {
    while let [b' ' | b'\n' | b'\r' | b'\t', ..] = text.as_bytes() {
        text = &text[1..];
    }
    text
}

pub(super) fn unquoted(string: &str) -> &str {
    &string[1..string.len() - 1]
}

/// A key that has escapes, with no more of them than it needs, so that none can hide a repeat.
pub(super) fn respelt(quoted: &str) -> Option<ByteString> {
    let decoded: String =
        quoted.bytes().any(|byte| byte == b'\\').then(|| serde_json::from_str(quoted))?.ok()?;
    Some(unquoted(Raw::of(&decoded).text()).into())
}
