//! JSON that is passed on without being interpreted.
//!
//! A typed model would drop unknown fields, round large numbers and reject lone surrogates.

use super::scan::Scanner;
use bytestring::ByteString;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;

/// The text of one valid JSON value. Clones share their bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Raw(ByteString);

impl Raw {
    pub const NULL: Self = Self::literal("null");
    pub const EMPTY: Self = Self::literal("{}");

    /// `text` must be valid JSON.
    pub const fn literal(text: &'static str) -> Self {
        Self(ByteString::from_static(text))
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_string(value).expect("khabot's own types have string keys").into())
    }

    pub fn number(value: u64) -> Self {
        Self(itoa::Buffer::new().format(value).into())
    }

    pub fn array<'a>(items: impl IntoIterator<Item = &'a Raw>) -> Self {
        let items: Vec<_> = items.into_iter().map(Raw::text).collect();
        Self(["[", &items.join(","), "]"].concat().into())
    }

    /// Parses a document, which may span several lines.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<&RawValue>(text).map(Self::from)
    }

    /// The part of `source` that the parser found to be `value`.
    pub(super) fn within(source: &ByteString, value: &str) -> Self {
        Self(source.slice_ref(value))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_true(&self) -> bool {
        self.text() == "true"
    }

    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        serde_json::from_str(&self.0).ok()
    }

    pub fn string(&self) -> Option<Cow<'_, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') { self.decode().map(Cow::Owned) } else { Some(inner.into()) }
    }

    /// A string's content, or any other value's JSON.
    pub fn plain(&self) -> Cow<'_, str> {
        self.string().unwrap_or(self.text().into())
    }

    /// As bytes, a string can be decoded even if it has a lone surrogate.
    pub fn lossy_string(&self) -> Option<String> {
        self.0
            .starts_with('"')
            .then(|| Some(String::from_utf8_lossy(&self.decode::<bytes::Bytes>()?).into()))?
    }

    pub fn object(&self) -> Option<Object> {
        Scanner::whole(&self.0, &self.0, Scanner::object)
    }

    pub fn items(&self) -> Option<Vec<Raw>> {
        Scanner::whole(&self.0, &self.0, Scanner::items)
    }

    /// One member of an object. Most results lack the key asked for, and a byte search shows
    /// that many times faster than a parse.
    pub fn member(&self, key: &str) -> Option<Raw> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if key.is_empty() || !key.bytes().all(is_plain) {
            // Encoders differ on which other characters they escape.
            let quoted = Self::of(key);
            return self.object()?.get(&quoted.0[1..quoted.size() - 1]).cloned();
        }
        self.may_have(key, |_| true).then_some(())?;
        self.object()?.get(key).cloned()
    }

    /// The value at a path of keys.
    pub fn at(&self, path: &[&str]) -> Option<Raw> {
        path.iter().try_fold(self.clone(), |value, key| value.member(key))
    }

    pub fn is_text(&self, plain: &str) -> bool {
        self.string().is_some_and(|text| text == plain)
    }

    /// The object with the member `key` replaced, if it has one. Otherwise it is untouched.
    pub fn changing(self, key: &'static str, change: impl FnOnce(Raw) -> Raw) -> Self {
        let Some(old) = self.member(key) else { return self };
        match change(old.clone()) {
            new if new == old => self,
            new => self.object().unwrap_or_default().with(key, new).into(),
        }
    }

    /// The array with each item replaced. Anything else is untouched.
    pub fn each(self, change: impl FnMut(Raw) -> Raw) -> Self {
        let Some(old) = self.items() else { return self };
        let new: Vec<_> = old.iter().cloned().map(change).collect();
        if new == old { self } else { Self::array(&new) }
    }

    /// Whether `key` occurs, at any depth, with a value whose text passes `starts_so`. This does
    /// not parse, so a yes needs confirming.
    pub fn may_have(&self, key: &str, starts_so: impl Fn(&str) -> bool) -> bool {
        let text = self.text();
        let value = |at: usize| {
            Some(
                text[at + key.len()..]
                    .strip_prefix('"')?
                    .trim_start()
                    .strip_prefix(':')?
                    .trim_start(),
            )
        };
        // On a short text, setting up the fast search costs more than a plain one.
        (text.len() > 512 || text.contains(key))
            && memchr::memmem::find_iter(text.as_bytes(), key).filter_map(value).any(starts_so)
    }

    /// Whether an object has `key: true`.
    pub fn has_flag(&self, key: &str) -> bool {
        self.may_have(key, |value| value.starts_with("true"))
            && self.member(key).is_some_and(|value| value.is_true())
    }

    /// An object with `members` (such as `"a":1,"b":2`) added after its own, unparsed.
    pub fn extended(&self, members: &str) -> Self {
        let Some(open) = self.0.strip_suffix('}') else { return self.clone() };
        let comma = if open.trim_end() == "{" { "" } else { "," };
        Self([open, comma, members, "}"].concat().into())
    }

    /// Whether arrays and objects nest more than `limit` levels.
    pub(super) fn nests_deeper_than(&self, limit: usize) -> bool {
        let bytes = self.text().as_bytes();
        if bytes.len() <= limit || memchr::memchr2_iter(b'[', b'{', bytes).nth(limit).is_none() {
            return false;
        }
        let (mut depth, mut in_string, mut bytes) = (0, false, bytes.iter());
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => _ = bytes.next(),
                b'"' => in_string = !in_string,
                b'[' | b'{' if !in_string && depth == limit => return true,
                b'[' | b'{' if !in_string => depth += 1,
                b']' | b'}' if !in_string => depth -= 1,
                _ => {}
            }
        }
        false
    }
}

/// Valid JSON has line breaks only between tokens, and a frame must stay on one line.
pub(super) fn on_one_line(valid_json: &str) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', valid_json.as_bytes()) {
        Some(_) => valid_json.replace(['\n', '\r'], " ").into(),
        None => valid_json.into(),
    }
}

impl From<&RawValue> for Raw {
    fn from(value: &RawValue) -> Self {
        Self(on_one_line(value.get()).into_owned().into())
    }
}

impl From<serde_json::Value> for Raw {
    fn from(value: serde_json::Value) -> Self {
        Self::of(&value)
    }
}

impl From<Object> for Raw {
    fn from(object: Object) -> Self {
        let mut text = String::with_capacity(object.size());
        object.write(&mut text);
        Self(text.into())
    }
}

impl Serialize for Raw {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value: &RawValue = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        value.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(Self::from)
    }
}

impl fmt::Debug for Raw {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// An object opened one level deep: members keep their order, and values stay raw.
#[derive(Clone, Default, Debug, PartialEq, Hash)]
pub struct Object(pub(super) Vec<(ByteString, Raw)>);

impl Object {
    pub fn get(&self, key: &str) -> Option<&Raw> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn string(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.string()
    }

    pub fn object(&self, key: &str) -> Option<Object> {
        self.get(key)?.object()
    }

    /// `key` must need no escaping.
    pub fn set(&mut self, key: &'static str, value: impl Into<Raw>) {
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((ByteString::from_static(key), value.into())),
        }
    }

    /// Adds a member whose key comes from outside, spelled as `iter` gives it.
    pub fn push(&mut self, key: &str, value: Raw) {
        self.0.push((key.into(), value));
    }

    pub fn with(mut self, key: &'static str, value: impl Into<Raw>) -> Self {
        self.set(key, value);
        self
    }

    pub fn remove(&mut self, key: &str) -> Option<Raw> {
        let index = self.0.iter().position(|(name, _)| name == key)?;
        Some(self.0.remove(index).1)
    }

    /// `keep` may also change the value.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &mut Raw) -> bool) {
        self.0.retain_mut(|(name, value)| keep(name, value));
    }

    /// Keys are given without their quotes, escaped as JSON requires and no further.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Raw)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    /// A copy that takes one more member without moving.
    pub fn clone_with_room(&self) -> Self {
        let mut members = Vec::with_capacity(self.0.len() + 1);
        members.extend_from_slice(&self.0);
        Self(members)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A key that occurs twice. Some parsers ignore letter case, so this does too.
    pub fn repeated_key(&self) -> Option<&str> {
        let seen_before = |index: usize, key: &str| {
            self.iter().take(index).any(|(earlier, _)| earlier.eq_ignore_ascii_case(key))
        };
        self.iter().enumerate().find(|(at, (key, _))| seen_before(*at, key)).map(|found| found.1.0)
    }

    pub(super) fn size(&self) -> usize {
        (1 + self.iter().map(|(key, value)| key.len() + value.size() + 4).sum::<usize>()).max(2)
    }

    pub(super) fn write(&self, out: &mut String) {
        out.push('{');
        for (index, (key, value)) in self.iter().enumerate() {
            if index > 0 {
                out.push(',');
            }
            out.push('"');
            out.push_str(key);
            out.push_str("\":");
            out.push_str(value.text());
        }
        out.push('}');
    }
}
