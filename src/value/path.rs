//! Paths into values, and the syntax that they share with addresses and references.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::Text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Step {
    Key(Text),
    Index(usize),
}

pub type Path = Vec<Step>;

/// `spec[0].replicas`, or `labels["app.kubernetes.io/name"]`.
pub fn show_path(path: &[Step]) -> String {
    let mut shown = String::new();
    for step in path {
        let _ = match step {
            Step::Index(index) => write!(shown, "[{index}]"),
            Step::Key(key) if !is_name(key) => write!(shown, "[{}]", serde_json::Value::from(key.as_str())),
            Step::Key(key) if shown.is_empty() => write!(shown, "{key}"),
            Step::Key(key) => write!(shown, ".{key}"),
        };
    }
    shown
}

/// The length of a path's keys together.
pub fn key_bytes(path: &[Step]) -> usize {
    path.iter().map(|step| if let Step::Key(key) = step { key.len() } else { 0 }).sum()
}

fn is_name(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
}

/// One part of `module.app["eu.west"].aws_instance.web[0]`, as it is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Segment<'a> {
    Name(&'a str),
    /// With its brackets.
    Key(&'a str),
}

impl<'a> Segment<'a> {
    pub fn text(self) -> &'a str {
        let (Self::Name(text) | Self::Key(text)) = self;
        text
    }

    pub fn step(self) -> Step {
        let Self::Key(key) = self else { return Step::Key(self.text().into()) };
        let inner = key.trim_start_matches('[').trim_end_matches(']');
        if let Ok(index) = inner.parse() {
            return Step::Index(index);
        }
        if !inner.contains(['\\', '{']) {
            return Step::Key(inner.trim_matches('"').into());
        }
        // Addresses quote as JSON does, and also double the sign that would open a template.
        let quoted = inner.replace("$${", "${").replace("%%{", "%{");
        Step::Key(serde_json::from_str(&quoted).unwrap_or_else(|_| inner.trim_matches('"').into()))
    }
}

pub fn segments(mut text: &str) -> impl Iterator<Item = Segment<'_>> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches('.');
        let bracketed = *text.as_bytes().first()? == b'[';
        let length = if bracketed { key_length(text) } else { memchr::memchr2(b'.', b'[', text.as_bytes()) };
        let (segment, rest) = text.split_at(length.unwrap_or(text.len()));
        text = rest;
        Some(if bracketed { Segment::Key(segment) } else { Segment::Name(segment) })
    })
}

fn key_length(text: &str) -> Option<usize> {
    let (mut quoted, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b']' if !quoted => return Some(at + 1),
            _ => {}
        }
    }
    None
}

/// An address as the configuration has it: `module.app.aws_instance.web`.
pub fn without_keys(address: &str) -> String {
    let names = segments(address).filter(|segment| matches!(segment, Segment::Name(_)));
    names.map(Segment::text).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_may_hold_any_text() {
        let address = r#"module.a["x.y]\""].aws_instance.web[0]"#;
        assert_eq!(without_keys(address), "module.a.aws_instance.web");
        let path: Path = segments(address).map(Segment::step).collect();
        assert_eq!(path[2], Step::Key("x.y]\"".into()));
        assert_eq!(show_path(&path), address);
    }
}
