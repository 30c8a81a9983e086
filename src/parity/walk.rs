//! Walks two values side by side, and gathers where they differ.

use std::cell::OnceCell;
use std::rc::Rc;

use super::context::{Context, Origins, Side, Which};
use super::findings::{DifferenceKind, Tolerance};
use crate::rules::Applicable;
use crate::value::{Path, Step, Value, side_by_side};

/// Which two values are being compared. It decides which equivalences apply.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The `before` of each plan.
    Befores,
    /// The `after` of each plan.
    Afters,
    /// The `before` and the `after` of one effect.
    Edit(Which),
    /// The approved `after`, and the object as it is in state.
    Proof,
    /// No equivalence applies.
    Exact,
}

impl Mode {
    fn difference(self) -> DifferenceKind {
        if self == Self::Befores { DifferenceKind::Before } else { DifferenceKind::Value }
    }
}

/// `None` is an absent value, here and throughout the walk.
pub struct Mismatch<'a> {
    pub path: Path,
    pub kind: DifferenceKind,
    pub approved: Option<&'a Value>,
    pub current: Option<&'a Value>,
}

pub struct Walk<'a, 's> {
    pub context: &'a Context<'a, 's>,
    pub approved: Side<'a>,
    pub current: Side<'a>,
    /// Where the walk is.
    pub path: Path,
    pub mismatches: Vec<Mismatch<'a>>,
    pub tolerated: Vec<(Path, Tolerance<'s>)>,
    /// Values that were unknown at review and are known now. Their sources are judged later.
    pub now_known: Vec<Mismatch<'a>>,
    /// Set while comparing attributes that neither plan edits.
    pub untouched: bool,
    rules: OnceCell<Rc<Applicable<'s>>>,
}

impl<'a, 's> Walk<'a, 's> {
    pub fn new(context: &'a Context<'a, 's>, approved: Side<'a>, current: Side<'a>) -> Self {
        Self {
            context,
            approved,
            current,
            path: Path::new(),
            mismatches: Vec::new(),
            tolerated: Vec::new(),
            now_known: Vec::new(),
            untouched: false,
            rules: OnceCell::new(),
        }
    }

    pub fn rules(&self) -> &Applicable<'s> {
        self.rules.get_or_init(|| self.context.shared.rules_about(self.current.effect.subject()))
    }

    /// The effects whose configurations describe the first value and the second.
    pub fn sides(&self, mode: Mode) -> (Side<'a>, Side<'a>) {
        match mode {
            Mode::Edit(Which::Approved) | Mode::Proof => (self.approved, self.approved),
            Mode::Edit(Which::Current) => (self.current, self.current),
            Mode::Befores | Mode::Afters | Mode::Exact => (self.approved, self.current),
        }
    }

    pub fn origins(&self, path: &[Step]) -> Origins<'a> {
        Origins { approved: self.approved.origin(path), current: self.current.origin(path) }
    }

    pub fn below<T>(&mut self, step: Step, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(step);
        let result = visit(self);
        self.path.pop();
        result
    }

    pub fn differ(&mut self, kind: DifferenceKind, approved: Option<&'a Value>, current: Option<&'a Value>) {
        self.mismatches.push(Mismatch { path: self.path.clone(), kind, approved, current });
    }

    pub fn tolerate(&mut self, tolerance: Tolerance<'s>) {
        self.tolerated.push((self.path.clone(), tolerance));
    }

    /// Whether two values are the same, without recording anything.
    pub fn agree(&self, first: Option<&Value>, second: Option<&Value>, mode: Mode) -> bool {
        if first == second {
            return true;
        }
        let mut trial = Walk {
            path: self.path.clone(),
            untouched: self.untouched,
            rules: self.rules.clone(),
            ..Walk::new(self.context, self.approved, self.current)
        };
        trial.compare(first, second, mode);
        trial.mismatches.is_empty()
    }

    pub fn compare(&mut self, first: Option<&'a Value>, second: Option<&'a Value>, mode: Mode) {
        if first == second || self.same_secret(first, second) {
            return;
        }
        if mode == Mode::Proof && first == Some(&Value::Unknown) {
            return;
        }
        if let Some(tolerance) = self.equivalence(first, second, mode) {
            return self.tolerate(tolerance);
        }
        match (first, second) {
            (Some(Value::Unknown), _) if mode == Mode::Afters && !self.context.done.is_empty() => {
                let path = self.path.clone();
                self.now_known.push(Mismatch { path, kind: DifferenceKind::Value, approved: first, current: second });
            }
            (Some(Value::Object(_)), Some(Value::Object(_))) => {
                for (key, [first, second]) in side_by_side([first, second]) {
                    if first != second {
                        self.below(Step::Key(key.clone()), |walk| walk.compare(first, second, mode));
                    }
                }
            }
            (Some(first @ Value::Array(ours)), Some(second @ Value::Array(theirs))) if ours.len() == theirs.len() => {
                self.arrays(first, second, mode);
            }
            _ => self.differ(mode.difference(), first, second),
        }
    }

    /// The arrays have equal lengths.
    fn arrays(&mut self, first: &'a Value, second: &'a Value, mode: Mode) {
        let start = self.mismatches.len();
        for (index, (first, second)) in first.items().iter().zip(second.items()).enumerate() {
            if first != second {
                self.below(Step::Index(index), |walk| walk.compare(Some(first), Some(second), mode));
            }
        }
        if self.mismatches.len() == start {
            return;
        }
        if mode == Mode::Proof && first.has_unknown() && self.same_set(first.items(), second.items()) {
            return self.mismatches.truncate(start);
        }
        // Other arrays are reported whole, since an index says little about a scalar.
        let is_multiline = |value: Option<&Value>| value.and_then(Value::as_str).is_some_and(|it| it.contains('\n'));
        let by_element = match &self.mismatches[start..] {
            _ if first.is_blocks() && second.is_blocks() => true,
            [only] => is_multiline(only.approved) || is_multiline(only.current),
            _ => false,
        };
        if !by_element {
            self.mismatches.truncate(start);
            self.differ(mode.difference(), Some(first), Some(second));
        }
    }

    /// A set is ordered by its values, so members that become known may move. The others keep their order.
    fn same_set(&mut self, approved: &[Value], now: &[Value]) -> bool {
        const MAX_MEMBERS: usize = 200;
        if approved.len() > MAX_MEMBERS {
            return false;
        }
        // The members that are best known choose first.
        let mut members: Vec<_> = approved.iter().enumerate().collect();
        members.sort_by_key(|(_, member)| (**member == Value::Unknown, member.has_unknown()));
        let mut taken = vec![false; now.len()];
        let mut last_taken = 0;
        for (index, member) in members {
            let from = if member.has_unknown() { 0 } else { last_taken };
            let counterpart = self.below(Step::Index(index), |walk| {
                (from..now.len()).find(|at| !taken[*at] && walk.agree(Some(member), Some(&now[*at]), Mode::Proof))
            });
            let Some(at) = counterpart else { return false };
            taken[at] = true;
            last_taken = at;
        }
        true
    }

    /// One of the two may be in the clear.
    pub fn same_secret(&self, first: Option<&Value>, second: Option<&Value>) -> bool {
        let key = self.context.shared.key;
        match (first, second) {
            (Some(secret @ Value::Secret(_)), Some(other)) | (Some(other), Some(secret @ Value::Secret(_))) => {
                key.value(secret) == key.value(other)
            }
            _ => false,
        }
    }
}
