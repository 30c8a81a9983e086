//! Shows where two long values differ: by structure if they have one, or else by line.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::values::{LINE, brief, clip, printable};
use crate::parity::{Difference, Shown, visible};
use crate::plan::{Marks, edits};
use crate::value::Value;
use crate::value::document::Format;

pub const MAX_EXPLAINED: usize = 200;
const MAX_LINES: usize = 30;

pub fn of(difference: &Difference) -> Vec<String> {
    match (&difference.approved, &difference.current, difference.values()) {
        (.., [Some(approved), Some(current)]) => between(approved, current),
        (Shown::Edit { from: Some(from), to: Some(to) }, ..)
        | (_, Shown::Edit { from: Some(from), to: Some(to) }, _) => between(from, to),
        _ => Vec::new(),
    }
}

/// Nothing, if one line for each value already shows it.
pub fn between(old: &Value, new: &Value) -> Vec<String> {
    let is_short =
        |value| brief(Some(value)).len() < LINE / 2 && !value.as_str().is_some_and(|text| text.contains('\n'));
    let mut lines = match (old, new) {
        _ if is_short(old) && is_short(new) => return Vec::new(),
        (Value::String(old), Value::String(new)) => documents(old, new).unwrap_or_else(|| by_line(old, new)),
        (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => by_structure(old, new),
        _ => Vec::new(),
    };
    if lines.len() > MAX_LINES {
        let more = lines.len() - MAX_LINES;
        lines.truncate(MAX_LINES);
        lines.push(format!("  ... and {more} more lines"));
    }
    lines
}

fn documents(old: &str, new: &str) -> Option<Vec<String>> {
    // Most scripts parse as YAML too, by accident, but few as a mapping of several lines.
    let parse = |format: Format, text: &str| {
        format.parse(text).filter(|it| format == Format::Json || it.is_object() && text.trim().contains('\n'))
    };
    let (old, new) = [Format::Json, Format::Yaml].into_iter().find_map(|it| parse(it, old).zip(parse(it, new)))?;
    Some(by_structure(&old, &new)).filter(|lines| {
        !lines.is_empty() && old.get("!no-final-newline").is_none() && new.get("!no-final-newline").is_none()
    })
}

fn by_structure(old: &Value, new: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for edit in edits(old, new).into_iter().take(MAX_LINES * 4) {
        let marks = Marks::default();
        let ((path, before), (_, after)) =
            (visible(&edit.path, edit.before, &marks), visible(&edit.path, edit.after, &marks));
        let path = printable(&clip(&path, LINE)).into_owned();
        let heading = (!path.is_empty()).then(|| format!("  {path}:"));
        match (&before, &after) {
            (Some(Value::Array(old)), Some(Value::Array(new))) => {
                let [old, new] = [old, new]
                    .map(|items| items.iter().map(|it| super::values::line(it, 2000) + "\n").collect::<String>());
                lines.extend(heading.into_iter().chain(diff_lines(&old, &new)));
            }
            (Some(Value::String(old)), Some(Value::String(new)))
                if old.len().max(new.len()) > LINE - 2 || old.contains('\n') =>
            {
                lines.extend(heading.into_iter().chain(by_line(old, new)));
            }
            _ => {
                let ends = [('-', before), ('+', after)].into_iter().filter(|(_, value)| value.is_some());
                lines.extend(ends.map(|(sign, value)| format!("{sign} {path} = {}", brief(value.as_ref()))));
            }
        }
    }
    lines
}

fn by_line(old: &str, new: &str) -> Vec<String> {
    let mut lines = diff_lines(old, new);
    if old.ends_with('\n') != new.ends_with('\n') {
        lines.push(format!("  (only {} ends with a newline)", if old.ends_with('\n') { "-" } else { "+" }));
    }
    lines
}

fn diff_lines(old: &str, new: &str) -> Vec<String> {
    let diff = TextDiff::configure().timeout(Duration::from_millis(20)).diff_lines(old, new);
    let mut lines = Vec::new();
    for (index, group) in diff.grouped_ops(1).iter().enumerate() {
        lines.extend((index > 0).then(|| "  ...".to_owned()));
        for operation in group {
            let changes: Vec<_> = diff.iter_changes(operation).map(|change| (change.tag(), change.value())).collect();
            // Of one long line that was edited, show the part where the edit starts.
            let skip = match changes[..] {
                [(ChangeTag::Delete, old), (ChangeTag::Insert, new)] if old.len().max(new.len()) > LINE => {
                    old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count().saturating_sub(LINE / 3)
                }
                _ => 0,
            };
            lines.extend(changes.into_iter().map(|(tag, line)| format!("{tag} {}", excerpt(line, skip))));
        }
    }
    lines
}

fn excerpt(line: &str, skip: usize) -> String {
    let line = line.strip_suffix('\n').unwrap_or(line);
    let rest = &line[line.char_indices().nth(skip).map_or(line.len(), |(start, _)| start)..];
    let text = rest.trim_end_matches(' ');
    let shown = format!("{}{}", printable(&clip(text, LINE)), "\\u{20}".repeat((rest.len() - text.len()).min(8)));
    if skip > 0 { format!("...{shown}") } else { shown }
}
