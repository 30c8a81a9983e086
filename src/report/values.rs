//! Values as text that shows every character for what it is.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::value::RawValue;
use unicode_general_category::{GeneralCategory as Category, get_general_category};

use crate::plan::is_token;
use crate::value::Value;

pub const SECRET: &str = "(sensitive value)";
pub const SECRET_CHANGED: &str = "(sensitive value changed)";
pub const UNKNOWN: &str = "(known after apply)";
/// The most characters of a value that one line shows.
pub const LINE: usize = 100;

fn is_invisible(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_control();
    }
    matches!(
        get_general_category(character),
        Category::Control
            | Category::Format
            | Category::SpaceSeparator
            | Category::LineSeparator
            | Category::ParagraphSeparator
            | Category::PrivateUse
            | Category::Unassigned
    ) || matches!(
        character,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}'
    )
}

/// Spells out control, bidirectional and zero-width characters. The result is one line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) && !text.contains("##[") {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            // GitHub Actions runs `##[command]` anywhere in a line of a log.
            '[' if shown.ends_with("##") => shown.push_str("\\u{5b}"),
            _ if is_invisible(character) => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown.into()
}

/// At most `limit` characters, with `...` in place of the rest.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    text.char_indices().nth(limit).map_or(text.into(), |(end, _)| format!("{}...", &text[..end]).into())
}

/// The value on one short line.
pub fn brief(value: Option<&Value>) -> String {
    value.map_or_else(|| "(absent)".to_owned(), |value| line(value, LINE))
}

pub fn line(value: &Value, limit: usize) -> String {
    let mut text = String::new();
    write_line(value, &mut text, limit);
    clip(&text, limit).into_owned()
}

fn write_line(value: &Value, out: &mut String, limit: usize) {
    let mut list = |open, close, members: &mut dyn Iterator<Item = (Option<&str>, &Value)>| {
        out.push_str(open);
        for (index, (key, member)) in members.enumerate() {
            if out.len() > limit * 4 {
                break;
            }
            out.push_str(if index == 0 { "" } else { ", " });
            if let Some(key) = key {
                let _ = write!(out, "{} = ", key_text(key));
            }
            write_line(member, out, limit);
        }
        out.push_str(close);
    };
    match value {
        Value::Array(items) => list("[", "]", &mut items.iter().map(|item| (None, item))),
        Value::Object(fields) => list("{", "}", &mut fields.iter().map(|(key, field)| (Some(key.as_str()), field))),
        Value::Null => out.push_str("null"),
        Value::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
        Value::Number(text) => out.push_str(&printable(text)),
        Value::String(text) => out.push_str(&quoted(&clip(text, limit))),
        Value::Unknown => out.push_str(UNKNOWN),
        Value::Secret(_) => out.push_str(SECRET),
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

pub fn key_text(key: &str) -> Cow<'_, str> {
    match key {
        _ if is_token(key) => "(sensitive key)".into(),
        _ if !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) => {
            key.into()
        }
        _ => quoted(&clip(key, LINE)).into(),
    }
}

/// The value as JSON, with exact numbers. Unknown and secret values become the strings that say so.
pub fn json(value: &Value) -> Box<RawValue> {
    serde_json::value::to_raw_value(&Json(value)).expect("values have string keys and valid numbers")
}

struct Json<'a>(&'a Value);

impl serde::Serialize for Json<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(flag) => serializer.serialize_bool(*flag),
            Value::Number(text) => {
                serde_json::from_str::<&RawValue>(text).map_err(serde::ser::Error::custom)?.serialize(serializer)
            }
            Value::String(text) => serializer.serialize_str(text),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Json)),
            Value::Object(fields) => serializer.collect_map(
                fields
                    .iter()
                    .map(|(key, field)| (if is_token(key) { "(sensitive key)" } else { key.as_str() }, Json(field))),
            ),
            Value::Unknown => serializer.serialize_str(UNKNOWN),
            Value::Secret(_) => serializer.serialize_str(SECRET),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invisible_characters_are_spelled_out() {
        let value = Value::string("a\u{200b}\u{a0}\u{202e}\t\u{1b}[0m é\\n\n");
        assert_eq!(brief(Some(&value)), r#""a\u{200b}\u{a0}\u{202e}\t\u{1b}[0m é\\n\n""#);
    }
}
