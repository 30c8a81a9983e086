//! Recognises copies of secrets in other strings, without holding the secrets.
//!
//! Each spelling of a secret is kept as its length, a keyed digest, and short keyed tags of its
//! two ends. The tags rule out nearly every position in a string before a digest is needed.
//! With many secrets, most short tags are taken. The reader has the secrets in the clear, so it also
//! builds a [`Filter`] that grows with their number, and is never stored.

use std::cell::OnceCell;
use std::ops::Range;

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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The secrets that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        let mut theirs = other.0.iter().peekable();
        let is_lacking = |needle: &&Needle| {
            while theirs.next_if(|it| it < needle).is_some() {}
            theirs.peek() != Some(needle)
        };
        Self(self.0.iter().filter(is_lacking).copied().collect())
    }
}

/// A set of hashes, as one bit for each value of their top bits. It may hold others by chance.
struct HashBits {
    words: Vec<u64>,
    shift: u32,
}

impl HashBits {
    fn new(width: u32, hashes: impl IntoIterator<Item = u64>) -> Self {
        let mut bits = Self { words: vec![0; 1 << (width - 6)], shift: 64 - width };
        for hash in hashes {
            let bit = (hash >> bits.shift) as usize;
            bits.words[bit / 64] |= 1 << (bit % 64);
        }
        bits
    }

    /// Wide enough that about one other hash in 128 passes.
    fn sparse(hashes: Vec<u64>) -> Self {
        Self::new(hashes.len().next_power_of_two().ilog2() + 7, hashes)
    }

    #[inline]
    fn may_hold(&self, hash: u64) -> bool {
        let bit = (hash >> self.shift) as usize;
        self.words[bit / 64] >> (bit % 64) & 1 == 1
    }
}

/// Rules out more than the stored tags can, so that a scan takes no longer when there are more secrets.
pub(super) struct Filter {
    starts: HashBits,
    /// Both ends and the length together, which tell apart secrets that share a prefix.
    outlines: HashBits,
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

    fn hash(self, window: [u8; WINDOW]) -> u64 {
        u64::from_le_bytes(window).wrapping_mul(self.multiplier)
    }

    fn start(self, text: &[u8]) -> u64 {
        self.hash(text.first_chunk().copied().unwrap_or_else(|| {
            let mut window = [0; WINDOW];
            window[..text.len()].copy_from_slice(text);
            window
        }))
    }

    fn end(self, text: &[u8]) -> u64 {
        self.start(&text[text.len().saturating_sub(WINDOW)..])
    }

    fn outline(self, start: u64, end: u64, length: usize) -> u64 {
        (start.rotate_left(21) ^ end.rotate_left(42) ^ length as u64).wrapping_mul(self.multiplier)
    }

    fn digest(self, text: &[u8]) -> [u8; 4] {
        (u128::from_le_bytes(self.key.bytes(text).0) as u32).to_le_bytes()
    }
}

fn head_tag(start: u64) -> u16 {
    (start >> 48) as u16
}

fn tail_tag(end: u64) -> u8 {
    (end >> 56) as u8
}

/// Gathers the secrets of a plan.
pub(super) struct Collector<'a> {
    tagger: Tagger<'a>,
    needles: Vec<Needle>,
    starts: Vec<u64>,
    outlines: Vec<u64>,
}

impl<'a> Collector<'a> {
    pub fn new(key: &'a DigestKey) -> Self {
        Self { tagger: Tagger::new(key), needles: Vec::new(), starts: Vec::new(), outlines: Vec::new() }
    }

    pub fn finish(self) -> (SecretIndex, Filter) {
        let filter = Filter { starts: HashBits::sparse(self.starts), outlines: HashBits::sparse(self.outlines) };
        (SecretIndex::new(self.needles), filter)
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
        let text = text.as_bytes();
        if text.is_empty() {
            return;
        }
        let start = self.tagger.start(text);
        let end = self.tagger.end(text);
        self.starts.push(start);
        self.outlines.push(self.tagger.outline(start, end, text.len()));
        self.needles.push(Needle {
            head: head_tag(start),
            length: text.len() as u32,
            tail: tail_tag(end),
            digest: self.tagger.digest(text),
            embedded,
        });
    }
}

pub(super) struct Scanner<'a> {
    tagger: Tagger<'a>,
    needles: &'a [Needle],
    starts: HashBits,
    outlines: Option<HashBits>,
    /// Built for the first scan that needs it: most comparisons make none.
    directory: OnceCell<Directory>,
}

/// Where the needles of each range of head tags begin.
struct Directory {
    offsets: Vec<u32>,
    shift: u32,
}

impl Directory {
    fn new(needles: &[Needle]) -> Self {
        let width = needles.len().next_power_of_two().ilog2().min(u16::BITS);
        let shift = u16::BITS - width;
        let mut offsets = vec![0; (1 << width) + 1];
        for needle in needles {
            offsets[(usize::from(needle.head) >> shift) + 1] += 1;
        }
        for range in 1..offsets.len() {
            offsets[range] += offsets[range - 1];
        }
        Self { offsets, shift }
    }

    fn around(&self, head: u16) -> Range<usize> {
        let range = usize::from(head) >> self.shift;
        self.offsets[range] as usize..self.offsets[range + 1] as usize
    }
}

impl<'a> Scanner<'a> {
    pub fn new(key: &'a DigestKey, index: &'a SecretIndex, filter: Option<Filter>) -> Self {
        let heads = index.0.iter().map(|needle| u64::from(needle.head) << 48);
        let (starts, outlines) = match filter {
            Some(filter) => (filter.starts, Some(filter.outlines)),
            None if index.is_empty() => (HashBits::sparse(Vec::new()), None),
            None => (HashBits::new(u16::BITS, heads), None),
        };
        Self { tagger: Tagger::new(key), needles: &index.0, starts, outlines, directory: OnceCell::new() }
    }

    /// Whether `text` equals or contains a secret.
    pub fn holds_secret(&self, text: &str) -> bool {
        let text = text.as_bytes();
        if self.needles.is_empty() {
            return false;
        }
        let is_at = |at: usize, start| self.starts.may_hold(start) && self.confirm(start, &text[at..], at == 0);
        if text.len() < WINDOW {
            return is_at(0, self.tagger.start(text));
        }
        text.array_windows().enumerate().any(|(at, window)| is_at(at, self.tagger.hash(*window)))
    }

    /// Whether `text` starts with a secret. `is_whole` says that nothing stands before it.
    fn confirm(&self, start: u64, text: &[u8], is_whole: bool) -> bool {
        let head = head_tag(start);
        let nearby = &self.needles[self.directory.get_or_init(|| Directory::new(self.needles)).around(head)];
        let mut rest = &nearby[nearby.partition_point(|needle| needle.head < head)..];
        while let Some(first) = rest.first().filter(|needle| needle.head == head) {
            let Some(candidate) = text.get(..first.length as usize) else { return false };
            let (group, later) = rest.split_at(rest.partition_point(|n| (n.head, n.length) == (head, first.length)));
            rest = later;
            let end = self.tagger.end(candidate);
            let outline = self.tagger.outline(start, end, candidate.len());
            let tail = tail_tag(end);
            if self.outlines.as_ref().is_some_and(|outlines| !outlines.may_hold(outline))
                || group.binary_search_by_key(&tail, |needle| needle.tail).is_err()
            {
                continue;
            }
            let wanted = (tail, self.tagger.digest(candidate));
            let from = group.partition_point(|needle| (needle.tail, needle.digest) < wanted);
            let mut equal = group[from..].iter().take_while(|needle| (needle.tail, needle.digest) == wanted);
            if equal.any(|needle| needle.embedded || is_whole && candidate.len() == text.len()) {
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
        let (index, filter) = collector.finish();
        let when_read = Scanner::new(&key, &index, Some(filter));
        let once_stored = Scanner::new(&key, &index, None);
        let found = |text: &str| {
            assert_eq!(when_read.holds_secret(text), once_stored.holds_secret(text), "{text}");
            when_read.holds_secret(text)
        };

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
