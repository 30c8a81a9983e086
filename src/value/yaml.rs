//! YAML as a [`Value`] that keeps whatever some YAML reader could tell apart.
//!
//! Tags, anchors and aliases become one-key objects whose key starts with `!`, `&` or `*`. Aliases
//! are never expanded, so the result is no larger than the text.

use granit_parser::{Event, Parser, ScalarStyle, Tag};

use super::{MAX_DEPTH, Text, Value};

pub fn parse(text: &str) -> Option<Value> {
    if !text.contains([':', '-', '[', '{']) {
        return None;
    }
    let mut reader = Reader { events: Parser::new_from_str(text), text, open_block: false };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            Event::StreamEnd { .. } => break,
            Event::DocumentStart { version: Some(_), .. } => return None,
            Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {}
            event => documents.push(reader.node(event, 0)?),
        }
    }
    let document = match <[Value; 1]>::try_from(documents) {
        Ok([only]) => only,
        Err(several) => labelled("!documents".into(), Value::Array(several)),
    };
    // Readers disagree on a block scalar that the end of the text cuts off, so it equals no other.
    let document = if reader.open_block { labelled("!no-final-newline".into(), document) } else { document };
    matches!(document, Value::Object(_) | Value::Array(_)).then_some(document)
}

struct Reader<'a, P> {
    events: P,
    text: &'a str,
    /// Whether the last scalar is a block that keeps its final newline, and the text has none.
    open_block: bool,
}

impl<'a, P, S, E> Reader<'a, P>
where
    P: Iterator<Item = Result<(Event<'a>, S), E>>,
{
    fn next(&mut self) -> Option<Event<'a>> {
        loop {
            match self.events.next()?.ok()?.0 {
                Event::Comment { .. } | Event::Anchor { .. } => {}
                event => return Some(event),
            }
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Option<Value> {
        let (value, anchor, tag) = match event {
            _ if depth > MAX_DEPTH => return None,
            Event::Alias { anchor_id, .. } => return Some(labelled(format!("*{anchor_id}"), Value::Null)),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let block = matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
                self.open_block = block && value.ends_with('\n') && {
                    let last_line = self.text.rsplit('\n').next().unwrap_or_default().trim();
                    !last_line.is_empty() && value.trim_end().ends_with(last_line)
                };
                let typed = matches!(style, ScalarStyle::Plain { .. }) && !is_surely_string(&value);
                (if typed { Value::Number(value.into()) } else { Value::string(value) }, anchor_id, tag)
            }
            Event::SequenceStart { anchor_id, tag, .. } => (Value::Array(self.children(depth)?), anchor_id, tag),
            Event::MappingStart { anchor_id, tag, .. } => (mapping(self.children(depth)?)?, anchor_id, tag),
            _ => return None,
        };
        let value = match tag.as_deref().map(Tag::to_string) {
            Some(tag) if tag.starts_with('!') && tag.len() > 1 => labelled(format!("{tag} "), value),
            Some(tag) => labelled(format!("!<{tag}> "), value),
            None => value,
        };
        Some(if anchor == 0 { value } else { labelled(format!("&{anchor}"), value) })
    }

    fn children(&mut self, depth: usize) -> Option<Vec<Value>> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Some(children),
                event => children.push(self.node(event, depth + 1)?),
            }
        }
    }
}

fn labelled(label: String, value: Value) -> Value {
    Value::Object(vec![(label.into(), value)])
}

/// Key order is free, unless a repeated key or a merge key could make it count.
fn mapping(children: Vec<Value>) -> Option<Value> {
    let keys = children.iter().step_by(2).map(|key| match key {
        Value::String(key) if key.starts_with(['!', '&', '*', '\\']) => Some(format!("\\{key}").into()),
        Value::String(key) => Some(key.clone()),
        Value::Number(key) => Some(format!("!plain {key}").into()),
        _ => None,
    });
    let keys: Vec<Text> = keys.collect::<Option<_>>()?;
    let mut distinct: Vec<_> = keys.iter().map(|key| key.trim_start_matches("!plain ")).collect();
    distinct.sort_unstable();
    distinct.dedup();
    if distinct.len() < keys.len() || distinct.contains(&"<<") {
        return Some(labelled("!ordered".into(), Value::Array(children)));
    }
    Some(Value::object(keys.into_iter().zip(children.into_iter().skip(1).step_by(2))))
}

/// Whether every version of YAML reads this plain scalar as a string.
fn is_surely_string(plain: &str) -> bool {
    const WORDS: [&str; 11] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf"];
    plain.starts_with(|first: char| first.is_alphabetic() || first == '/')
        && !WORDS.iter().any(|word| plain.eq_ignore_ascii_case(word))
}
