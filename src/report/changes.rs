//! What a plan does, as Terraform users expect to read it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::values::{LINE, UNKNOWN, brief, clip, key_text, line, printable};
use super::{count, detail};
use crate::parity::{VisibleEdit, visible};
use crate::plan::{Action, Effect, Kind, Plan, edits, without_tokens};
use crate::value::{Step, Value};

const MAX_LINES: usize = 200;

/// How many effects of each sort a plan has. A replacement counts as an add and a destroy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub add: usize,
    pub change: usize,
    pub destroy: usize,
    /// Moves, imports, reads, outputs, actions and the like.
    pub other: usize,
}

impl Summary {
    pub fn of(plan: &Plan) -> Self {
        let mut summary = Self::default();
        for effect in &plan.effects {
            let action = if effect.kind == Kind::Resource { &effect.action } else { &Action::Keep };
            let (add, change, destroy) = (action.creates(), *action == Action::Update, action.destroys());
            summary.add += usize::from(add);
            summary.change += usize::from(change);
            summary.destroy += usize::from(destroy);
            summary.other += usize::from(!(add || change || destroy));
        }
        summary
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { add, change, destroy, other } = *self;
        match other {
            _ if self.is_empty() => write!(out, "no changes"),
            0 => write!(out, "{add} to add, {change} to change, {destroy} to destroy"),
            _ => write!(out, "{add} to add, {change} to change, {destroy} to destroy, {other} other"),
        }
    }
}

/// The effects, with what destroys first.
pub fn by_risk(plan: &Plan) -> Vec<&Effect> {
    let mut effects: Vec<_> = plan.effects.iter().collect();
    effects.sort_by_key(|effect| match (effect.kind, &effect.action) {
        (Kind::Output, _) => 5,
        (Kind::Resource, Action::Delete) => 0,
        (_, action) if action.replaces() || *action == Action::Forget => 1,
        (_, Action::Other(_)) => 2,
        (_, Action::Update) => 3,
        _ => 4,
    });
    effects
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Change {
    pub address: String,
    pub action: String,
    pub destroys: bool,
    /// The attributes. Lines start with `+`, `-`, `!` (changed) or a space.
    pub lines: Vec<String>,
}

impl Change {
    pub fn new(plan: &Plan, effect: &Effect) -> Self {
        let mut lines = match effect.action {
            Action::Keep => Vec::new(),
            Action::Delete | Action::Forget => attributes(effect, &effect.before, '-'),
            Action::Update => edited(effect),
            _ if effect.action.replaces() => edited(effect),
            _ => attributes(effect, &effect.after, '+'),
        };
        if lines.len() > MAX_LINES {
            let more = count(lines.len() - MAX_LINES, "more line");
            lines.truncate(MAX_LINES);
            lines.push(format!("    # {more} left out"));
        }
        if let Some(importing) = &effect.importing {
            lines.insert(0, format!("    # imported from {}", brief(Some(importing))));
        }
        if effect.action.creates() || effect.action == Action::Delete {
            let provisioners = plan.config(effect).provisioners.iter();
            lines.extend(provisioners.map(|(name, _)| format!("    # has a {} provisioner", printable(name))));
        }
        let (address, action) = (without_tokens(&effect.address), effect.describe());
        Self {
            address: printable(&address).into(),
            action: printable(&action).into(),
            destroys: effect.destroys_resource(),
            lines,
        }
    }

    /// As a line of a `diff` block, where the first column sets the colour.
    pub fn heading(&self) -> String {
        let sign = match self.action.as_str() {
            _ if self.destroys => '-',
            "create" => '+',
            _ => '!',
        };
        format!("{sign} {}: {}\n", clip(&self.address, 300), clip(&self.action, 300))
    }

    pub fn attribute_lines(&self) -> String {
        self.lines.iter().flat_map(|line| [line, "\n"]).collect()
    }
}

fn attributes(effect: &Effect, whole: &Value, sign: char) -> Vec<String> {
    let mut lines = Vec::new();
    match visible(&[], Some(whole), &effect.marks).1.unwrap_or_default() {
        Value::Object(fields) => {
            let (unknown, known): (Vec<_>, Vec<_>) = fields.iter().partition(|(_, field)| *field == Value::Unknown);
            for (key, field) in known.into_iter().filter(|(_, field)| !field.is_empty()) {
                nested(&format!("{} = ", key_text(key)), field, (sign, 1), &mut lines);
            }
            let names: Vec<_> = unknown.iter().map(|(key, _)| key_text(key)).collect();
            lines.extend(names.chunks(6).map(|names| format!("{sign}   {} = {UNKNOWN}", names.join(", "))));
        }
        value => nested("", &value, (sign, 1), &mut lines),
    }
    lines
}

/// Spreads a value over several lines if it doesn't fit on one.
fn nested(label: &str, value: &Value, (sign, depth): (char, usize), lines: &mut Vec<String>) {
    let (start, one_line) = (format!("{sign} {}", "  ".repeat(depth)), line(value, LINE + 1));
    let (open, close) = match value {
        _ if one_line.chars().count() <= LINE || lines.len() > MAX_LINES => {
            return lines.push(format!("{start}{label}{one_line}"));
        }
        Value::Array(_) => ("[", "]"),
        Value::Object(_) => ("{", "}"),
        Value::String(text) if text.contains('\n') => ("<<EOT", "EOT"),
        _ => return lines.push(format!("{start}{label}{}", line(value, 2000))),
    };
    lines.push(format!("{start}{label}{open}"));
    value.items().iter().for_each(|item| nested("", item, (sign, depth + 1), lines));
    for (key, field) in value.fields().iter().filter(|(_, field)| *field != Value::Null) {
        nested(&format!("{} = ", key_text(key)), field, (sign, depth + 1), lines);
    }
    let text = value.as_str().unwrap_or_default().split_terminator('\n');
    lines.extend(text.map(|text| format!("{start}  {}", printable(&clip(text, 500)))));
    lines.push(format!("{start}{close}"));
}

fn edited(effect: &Effect) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for edit in edits(&effect.before, &effect.after) {
        let VisibleEdit { path, from, to } = VisibleEdit::new(&edit, &effect.marks);
        let label = if path.is_empty() { String::new() } else { format!("{} = ", printable(&clip(&path, 300))) };
        let forces = matches!(edit.path.first(), Some(Step::Key(name)) if effect.forced_by.contains(name));
        let note = if forces { " # forces replacement" } else { "" };
        match (&from, &to) {
            (None | Some(Value::Null), Some(to)) if !forces => nested(&label, to, ('+', 1), &mut lines),
            _ => lines.push(format!("!   {label}{} -> {}{note}", brief(from.as_ref()), brief(to.as_ref()))),
        }
        if let (Some(from), Some(to), true) = (&from, &to, lines.len() <= MAX_LINES) {
            lines.extend(detail::between(from, to).iter().map(|line| format!("{}     {}", &line[..1], &line[2..])));
        }
    }
    lines.dedup();
    lines
}
