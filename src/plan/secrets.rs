//! Recognises copies of secrets in other strings, without holding the secrets.
//!
//! Each spelling of a secret is kept as its length, a keyed digest, and short keyed tags of its
//! two ends. The tags rule out nearly every position in a string before a digest is needed.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::value::{DigestKey, Value};

/// Shorter secrets are recognised only as whole strings: `1` is inside too many.
const WINDOW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Needle {
    head: u16,
    length: u32,
    tail: u8,
    digest: [u8; 4],
    /// Whether it counts inside longer strings too.
    embedded: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecretIndex(Vec<Needle>);

impl SecretIndex {
    fn new(mut needles: Vec<Needle>) -> Self {
        needles.sort();
        needles.dedup();
        Self(needles)
    }

    pub fn union<'a>(indexes: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::new(indexes.into_iter().flat_map(|index| &index.0).copied().collect())
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().all(|needle| other.0.binary_search(needle).is_ok())
    }
}

#[derive(Clone, Copy)]
struct Tagger<'a> {
    key: &'a DigestKey,
    multiplier: u64,
}

impl<'a> Tagger<'a> {
    fn new(key: &'a DigestKey) -> Self {
        Self { key, multiplier: u128::from_le_bytes(key.bytes(b"tag").0) as u64 | 1 }
    }

    fn tag(self, window: [u8; WINDOW]) -> u16 {
        (u64::from_le_bytes(window).wrapping_mul(self.multiplier) >> 48) as u16
    }

    fn head(self, text: &[u8]) -> u16 {
        let mut window = [0; WINDOW];
        window.iter_mut().zip(text).for_each(|(slot, byte)| *slot = *byte);
        self.tag(window)
    }

    fn tail(self, text: &[u8]) -> u8 {
        (self.head(&text[text.len().saturating_sub(WINDOW)..]) >> 8) as u8
    }

    fn digest(self, text: &[u8]) -> [u8; 4] {
        (u128::from_le_bytes(self.key.bytes(text).0) as u32).to_le_bytes()
    }
}

/// Gathers the secrets of a plan.
pub(super) struct Collector<'a> {
    tagger: Tagger<'a>,
    needles: Vec<Needle>,
}

impl<'a> Collector<'a> {
    pub fn new(key: &'a DigestKey) -> Self {
        Self { tagger: Tagger::new(key), needles: Vec::new() }
    }

    pub fn finish(self) -> SecretIndex {
        SecretIndex::new(self.needles)
    }

    /// Adds the keys and leaves of a secret value.
    pub fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) | Value::Number(text) => self.add_string(text),
            _ => value.items().iter().for_each(|item| self.add(item)),
        }
        for (key, field) in value.fields() {
            self.push(key, false);
            self.add(field);
        }
    }

    fn add_string(&mut self, text: &str) {
        if text.len() < WINDOW {
            return self.push(text, false);
        }
        let quoted = serde_json::Value::from(text).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let go_escaped = ['&', '<', '>', '\u{2028}', '\u{2029}']
            .into_iter()
            .filter(|special| text.contains(*special))
            .fold(escaped.to_owned(), |text, special| text.replace(special, &format!("\\u{:04x}", special as u32)));
        let mut spellings = vec![text, escaped, &go_escaped];
        spellings.dedup();
        for spelling in spellings {
            self.push(spelling, true);
            (0..3).for_each(|offset| self.add_base64(spelling, offset));
        }
    }

    /// Adds the characters that `text` alone decides, when it starts `offset` bytes into a group of three.
    fn add_base64(&mut self, text: &str, offset: usize) {
        let bytes = [&[0; 2][..offset], text.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        let standard = STANDARD_NO_PAD.encode(&bytes);
        self.push(&standard[own.clone()], true);
        if standard.contains(['+', '/']) {
            self.push(&URL_SAFE_NO_PAD.encode(&bytes)[own], true);
        }
    }

    fn push(&mut self, text: &str, embedded: bool) {
        let (tagger, text) = (self.tagger, text.as_bytes());
        if !text.is_empty() {
            let (head, tail, digest) = (tagger.head(text), tagger.tail(text), tagger.digest(text));
            self.needles.push(Needle { head, length: text.len() as u32, tail, digest, embedded });
        }
    }
}

pub(super) struct Scanner<'a> {
    tagger: Tagger<'a>,
    needles: &'a [Needle],
    /// One bit for each head tag.
    heads: Vec<u64>,
}

impl<'a> Scanner<'a> {
    pub fn new(key: &'a DigestKey, index: &'a SecretIndex) -> Self {
        let mut heads = vec![0; if index.0.is_empty() { 0 } else { 1 << 10 }];
        for needle in &index.0 {
            heads[usize::from(needle.head >> 6)] |= 1 << (needle.head & 63);
        }
        Self { tagger: Tagger::new(key), needles: &index.0, heads }
    }

    /// Whether `text` equals or contains a secret.
    pub fn holds_secret(&self, text: &str) -> bool {
        let text = text.as_bytes();
        if self.needles.is_empty() {
            return false;
        }
        if text.len() < WINDOW {
            return self.starting(self.tagger.head(text), text, true);
        }
        let mut tags = text.array_windows().map(|window| self.tagger.tag(*window)).enumerate();
        tags.any(|(at, head)| self.starting(head, &text[at..], at == 0))
    }

    #[inline]
    fn starting(&self, head: u16, text: &[u8], at_start: bool) -> bool {
        self.heads[usize::from(head >> 6)] >> (head & 63) & 1 == 1 && self.confirm(head, text, at_start)
    }

    fn confirm(&self, head: u16, text: &[u8], at_start: bool) -> bool {
        let mut rest = &self.needles[self.needles.partition_point(|needle| needle.head < head)..];
        while let Some(first) = rest.first().filter(|needle| needle.head == head) {
            let (group, later) = rest.split_at(rest.partition_point(|n| (n.head, n.length) == (head, first.length)));
            rest = later;
            let Some(candidate) = text.get(..first.length as usize) else { return false };
            let tail = self.tagger.tail(candidate);
            if group.binary_search_by_key(&tail, |needle| needle.tail).is_err() {
                continue;
            }
            let wanted = (tail, self.tagger.digest(candidate));
            let from = group.partition_point(|needle| (needle.tail, needle.digest) < wanted);
            let mut equal = group[from..].iter().take_while(|needle| (needle.tail, needle.digest) == wanted);
            if equal.any(|needle| needle.embedded || at_start && candidate.len() == text.len()) {
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    #[test]
    fn finds_every_spelling_and_nothing_else() {
        let key = DigestKey::new(&[7; 32]);
        let mut collector = Collector::new(&key);
        collector.add(&Value::object([("long-secret-key".into(), Value::string("p&ss\"word-1"))]));
        collector.add(&Value::string("1"));
        let index = collector.finish();
        let found = |text: &str| Scanner::new(&key, &index).holds_secret(text);

        for text in ["1", "long-secret-key", "x p&ss\"word-1 y", r#"{"a":"p\u0026ss\"word-1"}"#, r#"p&ss\"word-1"#] {
            assert!(found(text), "{text}");
        }
        for prefix in ["", "a", "ab", "user:"] {
            assert!(found(&STANDARD.encode(format!("{prefix}p&ss\"word-1 and more"))), "{prefix}");
        }
        for text in ["", "v1", "a long-secret-key", "p&ss\"word-2"] {
            assert!(!found(text), "{text}");
        }
    }
}
