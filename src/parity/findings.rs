//! What a comparison finds. Everything in here may be shown to people.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::names::{shown_address, visible_length, visible_path};
use crate::plan::{Edit, Marks};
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
            Self::Source => "a value that the plan doesn't show has another source",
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
    /// Where the current code differs. The path starts at the root module.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The value is certain to come from other code, and no plan shows it.
    pub(super) is_in_code: bool,
    /// Tells apart addresses that read the same because their keys are secret. It is never shown.
    pub(super) instance: Text,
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
            file: None,
            line: None,
            is_in_code: false,
            instance: address.into(),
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

/// Why a difference doesn't count.
#[derive(Clone, Copy)]
pub(super) struct Tolerance<'a> {
    rule: &'static str,
    reason: &'a str,
}

/// Those that no row of the rules states.
impl Tolerance<'static> {
    pub const NULL_IS_ABSENT: Self = Self::new("null_is_absent", "A null attribute is the same as an absent one.");
    pub const NULL_IS_EMPTY: Self = Self::new("null_is_empty", "A refresh turns null into an empty value.");
    pub const NEW_IN_SCHEMA: Self = Self::new("new_in_schema", "Only one provider version has this attribute.");
    pub const COMPUTED: Self = Self::new("computed", "The provider computes it anew.");
    pub const LEFT_ALONE: Self = Self::new("left_alone", "Neither plan changes it.");
    pub const NOW_KNOWN: Self = Self::new("now_known", "It comes from an approved change that is proven done.");
    pub const PHANTOM: Self = Self::new("phantom", "This update changes nothing.");
    pub const DONE: Self = Self::new("done", "The current plan proves that this has happened.");
    pub const ALLOWED_BEFORE: Self =
        Self::new("allowed_before", "An apply of this change was allowed at an earlier commit.");
    pub const UNFINISHED_REPLACE: Self =
        Self::new("unfinished_replace", "This is the unfinished half of an approved replacement.");

    pub const SAME_FILE: Self = Self::new("same_file", "The two paths name files with the same content.");
    pub const UNSET: Self = Self::new("unset", "The code leaves it to the provider.");

    const fn new(rule: &'static str, reason: &'static str) -> Self {
        Self { rule, reason }
    }
}

impl<'a> Tolerance<'a> {
    pub fn provider_version(reason: &'a str) -> Self {
        Self { rule: "provider_version", reason }
    }
}

impl<'a> From<&'a Rule> for Tolerance<'a> {
    fn from(rule: &'a Rule) -> Self {
        Self { rule: rule.equivalence.into(), reason: &rule.reason }
    }
}

/// Something that equal plans can't promise.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BlindSpot {
    pub address: String,
    pub path: String,
    /// `provisioner`, `runs`, `phantom`, `unreadable` or `local_path`. With code also `ephemeral`, `read` or `file`, and in JSON alone `unknown`,
    /// `write_only`, `provider` or `removed`.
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
    pub fn tolerate(&mut self, address: &str, path: String, Tolerance { rule, reason }: Tolerance) {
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
        self.differences.retain(|it| seen.insert((it.instance.clone(), it.path.clone())));
        let mut seen: HashSet<_> = self.differences.iter().map(|it| (it.address.clone(), it.path.clone())).collect();
        self.tolerated.retain(|it| seen.insert((it.address.clone(), it.path.clone())));
    }
}

pub(super) fn hidden() -> Value {
    Value::Secret(Box::new(Secret { digest: Digest([0; 16]), documents: Vec::new() }))
}

/// The path and value as people may see them: a marked collection doesn't even show its shape.
pub fn visible(path: &[Step], value: Option<&Value>, marks: &Marks) -> (String, Option<Value>) {
    (visible_path(path, marks), visible_value(path, value, marks))
}

/// An edit as people may see it.
pub struct VisibleEdit {
    pub path: String,
    pub from: Option<Value>,
    pub to: Option<Value>,
}

impl VisibleEdit {
    pub fn new(edit: &Edit, marks: &Marks) -> Self {
        let ends = [edit.before, edit.after];
        let [from, to] = ends.map(|end| visible_end(&edit.path, end, &ends, marks));
        Self { path: visible_path(&edit.path, marks), from, to }
    }
}

/// One of the `versions` of an edited value.
pub(super) fn visible_end(
    path: &[Step],
    end: Option<&Value>,
    versions: &[Option<&Value>],
    marks: &Marks,
) -> Option<Value> {
    visible_value(path, without_unchanged(end.cloned(), versions).as_ref(), marks)
}

pub(super) fn visible_value(path: &[Step], value: Option<&Value>, marks: &Marks) -> Option<Value> {
    fn collapse(value: &mut Value, path: &mut Path, marks: &Marks) {
        let marked = !matches!(value, Value::Null | Value::Unknown) && marks.depth_in(path).is_some();
        if marked || matches!(value, Value::Secret(_)) {
            *value = hidden();
        }
        value.children_mut(path, |path, child| collapse(child, path, marks));
    }
    if visible_length(path, marks) < path.len() {
        return Some(hidden());
    }
    let mut value = value?.clone();
    collapse(&mut value, &mut path.to_vec(), marks);
    Some(value)
}

/// Hides the objects that every one of these lists has. No plan changes them, and one may hold an unmarked secret.
fn without_unchanged(value: Option<Value>, versions: &[Option<&Value>]) -> Option<Value> {
    let Some(Value::Array(items)) = value else { return value };
    let lists: Vec<_> = versions.iter().map(|version| version.map_or(&[][..], Value::items)).collect();
    let sets: Vec<BTreeSet<_>> = lists.iter().map(|list| list.iter().collect()).collect();
    let is_unchanged = |item: &&Value| item.is_object() && sets.iter().all(|set| set.contains(item));
    let keep_their_order =
        lists.windows(2).all(|pair| pair[0].iter().filter(is_unchanged).eq(pair[1].iter().filter(is_unchanged)));
    let first_indexes: BTreeMap<_, _> = lists.first().into_iter().flat_map(|list| list.iter().zip(0..)).collect();
    let shown = |item: Value| match first_indexes.get(&item).filter(|_| is_unchanged(&&item)) {
        None => item,
        Some(_) if keep_their_order => Value::string("(unchanged)"),
        Some(index) => Value::string(format!("(the old element {index})")),
    };
    Some(Value::Array(items.into_iter().map(shown).collect()))
}
