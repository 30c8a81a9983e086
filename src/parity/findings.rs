//! What a comparison finds. Everything in here may be shown to people.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::names::{shown_address, shown_path, visible_length};
use crate::plan::Marks;
use crate::rules::{Equivalence, Rule};
use crate::value::{Digest, Path, Secret, Step, Text, Value};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    Added,
    Missing,
    Action,
    Value,
    Before,
    Identity,
    Configuration,
    Source,
    Provisioner,
    Provider,
    Variable,
    Check,
    Conflict,
    State,
}

impl DifferenceKind {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Added => "a change that was not approved",
            Self::Missing => "approved, but missing, and not proven done",
            Self::Action => "another action",
            Self::Value => "another value",
            Self::Before => "it starts from another value",
            Self::Identity => "another object",
            Self::Configuration => "changed in code by someone else",
            Self::Source => "an unknown value with another source",
            Self::Provisioner => "another provisioner",
            Self::Provider => "another provider setting",
            Self::Variable => "a variable that a local may read",
            Self::Check => "a check that fails now",
            Self::Conflict => "two approved plans change it differently",
            Self::State => "another state",
        }
    }
}

/// One side of a difference. `None` is an absent value.
#[derive(Clone, Debug, PartialEq)]
pub enum Shown {
    Nothing(&'static str),
    Note(String),
    Value(Option<Value>),
    Edit { from: Option<Value>, to: Option<Value> },
}

#[derive(Clone, Debug)]
pub struct Difference {
    pub address: String,
    pub type_name: Text,
    pub path: String,
    pub kind: DifferenceKind,
    pub approved: Shown,
    pub current: Shown,
    pub cause: Option<String>,
}

impl Difference {
    pub(super) fn new(address: &str, kind: DifferenceKind, approved: Shown, current: Shown) -> Self {
        Self {
            address: shown_address(address),
            type_name: Text::default(),
            path: String::new(),
            kind,
            approved,
            current,
            cause: None,
        }
    }

    /// The two values that differ: the starts of two edits, or else their ends.
    pub fn values(&self) -> [Option<&Value>; 2] {
        [&self.approved, &self.current].map(|shown| match shown {
            Shown::Edit { from, .. } if self.kind == DifferenceKind::Before => from.as_ref(),
            Shown::Edit { to: value, .. } | Shown::Value(value) => value.as_ref(),
            Shown::Nothing(_) | Shown::Note(_) => None,
        })
    }
}

/// A difference that doesn't count, and the rule that says so.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Tolerated {
    pub address: String,
    pub path: String,
    pub rule: String,
    pub reason: String,
}

/// A rule's name and its reason.
#[derive(Clone, Copy)]
pub(super) struct Tolerance<'a>(pub &'static str, pub &'a str);

impl<'a> From<&'a Rule> for Tolerance<'a> {
    fn from(rule: &'a Rule) -> Self {
        Self(rule.equivalence.into(), &rule.reason)
    }
}

/// Something that equal plans can't promise.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BlindSpot {
    pub address: String,
    pub path: String,
    /// `unknown`, `write_only`, `provisioner`, `provider`, `removed`, `phantom` or `local_path`.
    pub kind: String,
}

#[derive(Default)]
pub(super) struct Findings {
    pub differences: Vec<Difference>,
    pub tolerated: Vec<Tolerated>,
    /// Those that only two plans together show.
    pub blind_spots: Vec<BlindSpot>,
}

impl Findings {
    pub fn tolerate(&mut self, address: &str, path: String, Tolerance(rule, reason): Tolerance) {
        let address = shown_address(address);
        // Nothing shows that the hash beside the two paths was taken from these files.
        if rule == <&str>::from(Equivalence::LocalPath) {
            self.blind_spots.push(BlindSpot { address: address.clone(), path: path.clone(), kind: rule.to_owned() });
        }
        self.tolerated.push(Tolerated { address, path, rule: rule.to_owned(), reason: reason.to_owned() });
    }

    pub fn add(&mut self, other: Self) {
        self.differences.extend(other.differences);
        self.tolerated.extend(other.tolerated);
        self.blind_spots.extend(other.blind_spots);
    }

    /// Keeps the first finding for each attribute. A difference outranks a tolerance.
    pub fn once_each(&mut self) {
        let mut seen = HashSet::default();
        // Addresses that differ only in a secret key read the same, and both must be told.
        let mut is_new = |address: &String, path: &String, whole: bool| {
            seen.insert((address.clone(), path.clone())) || whole && path.is_empty()
        };
        self.differences.retain(|it| is_new(&it.address, &it.path, it.address.contains("(sensitive)")));
        self.tolerated.retain(|it| is_new(&it.address, &it.path, false));
        let mut seen = HashSet::default();
        self.blind_spots.retain(|it| seen.insert((it.address.clone(), it.path.clone())));
    }
}

pub(super) fn hidden() -> Value {
    Value::Secret(Box::new(Secret { digest: Digest([0; 16]), documents: Vec::new() }))
}

/// The path and value as people may see them: a marked collection doesn't even show its shape.
pub fn visible(path: &[Step], value: Option<&Value>, marks: &Marks) -> (String, Option<Value>) {
    fn collapse(value: &mut Value, path: &mut Path, marks: &Marks) {
        let marked = !matches!(value, Value::Null | Value::Unknown) && marks.depth_in(path).is_some();
        if marked || matches!(value, Value::Secret(_)) {
            *value = hidden();
        }
        value.children_mut(path, |path, child| collapse(child, path, marks));
    }
    let length = visible_length(path, marks);
    let mut value = if length < path.len() { Some(hidden()) } else { value.cloned() };
    if let Some(value) = value.as_mut() {
        collapse(value, &mut path.to_vec(), marks);
    }
    (shown_path(&path[..length]), value)
}
