//! Whether two values are the same: exactly, or by one of the named equivalences.

use std::cell::OnceCell;
use std::rc::Rc;

use super::context::{Context, Side};
use super::findings::{DifferenceKind, Tolerance};
use crate::plan::{Action, is_token};
use crate::rules::{Applicable, Equivalence, Rule};
use crate::value::document::Format;
use crate::value::{Path, Segment, Step, Value, segments, side_by_side};

pub type Slot<'a> = Option<&'a Value>;

/// Which two values are being compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The `before` of each plan.
    Befores,
    /// The `after` of each plan.
    Afters,
    /// The two ends of an edit in the approved effect, or else in the current one.
    Edit { approved: bool },
    /// The approved `after`, and the object as it is now.
    Proof,
    /// No equivalence applies.
    Exact,
}

pub struct Mismatch<'a> {
    pub path: Path,
    pub kind: DifferenceKind,
    pub values: [Slot<'a>; 2],
}

/// Compares the values of two effects, and gathers what differs.
pub struct Walk<'a, 's> {
    pub context: &'a Context<'a, 's>,
    pub approved: Side<'a>,
    pub current: Side<'a>,
    pub path: Path,
    pub mismatches: Vec<Mismatch<'a>>,
    pub tolerated: Vec<(Path, Tolerance<'s>)>,
    /// Values that were unknown at review and are known now. Their sources are judged later.
    pub now_known: Vec<Mismatch<'a>>,
    /// Set while comparing attributes that neither plan edits.
    pub untouched: bool,
    rules: OnceCell<Rc<Applicable<'s>>>,
}

const NULL_IS_ABSENT: Tolerance = Tolerance("null_is_absent", "A null attribute is the same as an absent one.");
const NULL_IS_EMPTY: Tolerance = Tolerance("null_is_empty", "A refresh turns null into an empty value.");
const NEW_IN_SCHEMA: Tolerance = Tolerance("new_in_schema", "Only one provider version has this attribute.");
const COMPUTED: Tolerance = Tolerance("computed", "The provider computes it anew.");

impl<'a, 's> Walk<'a, 's> {
    pub fn new(context: &'a Context<'a, 's>, approved: Side<'a>, current: Side<'a>) -> Self {
        let (mismatches, tolerated, now_known) = Default::default();
        let (path, rules) = Default::default();
        Self { context, approved, current, path, mismatches, tolerated, now_known, untouched: false, rules }
    }

    pub fn rules(&self) -> &Applicable<'s> {
        self.rules.get_or_init(|| self.context.shared.rules_about(self.current.effect.subject()))
    }

    pub fn below<T>(&mut self, step: Step, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(step);
        let result = visit(self);
        self.path.pop();
        result
    }

    pub fn differ(&mut self, kind: DifferenceKind, approved: Slot<'a>, current: Slot<'a>) {
        self.mismatches.push(Mismatch { path: self.path.clone(), kind, values: [approved, current] });
    }

    pub fn tolerate(&mut self, tolerance: impl Into<Tolerance<'s>>) {
        self.tolerated.push((self.path.clone(), tolerance.into()));
    }

    /// Whether two values are the same, without recording anything.
    pub fn agree(&self, a: Slot, b: Slot, mode: Mode) -> bool {
        a == b || {
            let mut trial = Walk::new(self.context, self.approved, self.current);
            (trial.path, trial.untouched, trial.rules) = (self.path.clone(), self.untouched, self.rules.clone());
            trial.compare(a, b, mode);
            trial.mismatches.is_empty()
        }
    }

    pub fn compare(&mut self, a: Slot<'a>, b: Slot<'a>, mode: Mode) {
        if a == b || self.same_secret(a, b) || mode == Mode::Proof && a == Some(&Value::Unknown) {
            return;
        }
        if let Some(tolerance) = (mode != Mode::Exact).then(|| self.equivalence(a, b, mode)).flatten() {
            return self.tolerate(tolerance);
        }
        match (a, b) {
            (Some(Value::Unknown), _) if mode == Mode::Afters && !self.context.done.is_empty() => {
                self.now_known.push(Mismatch { path: self.path.clone(), kind: DifferenceKind::Value, values: [a, b] });
            }
            (Some(Value::Object(_)), Some(Value::Object(_))) => {
                for (key, [a, b]) in side_by_side([a, b]).filter(|(_, [a, b])| a != b) {
                    self.below(Step::Key(key.clone()), |walk| walk.compare(a, b, mode));
                }
            }
            (Some(x @ Value::Array(xs)), Some(y @ Value::Array(ys))) if xs.len() == ys.len() => self.arrays(x, y, mode),
            _ => self.differ(kind(mode), a, b),
        }
    }

    fn arrays(&mut self, a: &'a Value, b: &'a Value, mode: Mode) {
        let start = self.mismatches.len();
        for (index, (x, y)) in a.items().iter().zip(b.items()).enumerate().filter(|(_, (x, y))| x != y) {
            self.below(Step::Index(index), |walk| walk.compare(Some(x), Some(y), mode));
        }
        // Only arrays of objects have elements of their own, but one long string still reads best alone.
        let is_text = |slot: Slot| slot.and_then(Value::as_str).is_some_and(|text| text.contains('\n'));
        if self.mismatches.len() > start
            && mode == Mode::Proof
            && a.has_unknown()
            && self.same_set(a.items(), b.items())
        {
            self.mismatches.truncate(start);
        }
        match &self.mismatches[start..] {
            [] => {}
            _ if a.is_blocks() && b.is_blocks() => {}
            [only] if only.values.into_iter().any(is_text) => {}
            _ => {
                self.mismatches.truncate(start);
                self.differ(kind(mode), Some(a), Some(b));
            }
        }
    }

    /// A set is ordered by its values, so members that become known may move. The others keep their order.
    fn same_set(&mut self, approved: &[Value], now: &[Value]) -> bool {
        const MAX_MEMBERS: usize = 200;
        let mut members: Vec<_> = approved.iter().enumerate().collect();
        members.sort_by_key(|(_, member)| (**member == Value::Unknown, member.has_unknown()));
        let (mut taken, mut earliest) = (vec![false; now.len()], 0);
        members.len() <= MAX_MEMBERS
            && members.into_iter().all(|(index, member)| {
                let from = if member.has_unknown() { 0 } else { earliest };
                let fits = |walk: &mut Self| {
                    (from..now.len()).find(|at| !taken[*at] && walk.agree(Some(member), Some(&now[*at]), Mode::Proof))
                };
                self.below(Step::Index(index), fits).map(|at| (taken[at], earliest) = (true, at)).is_some()
            })
    }

    fn same_secret(&self, a: Slot, b: Slot) -> bool {
        let (Some(a), Some(b)) = (a, b) else { return false };
        let key = self.context.shared.key;
        (matches!(a, Value::Secret(_)) || matches!(b, Value::Secret(_))) && key.value(a) == key.value(b)
    }

    /// The effects that the two values come from.
    fn sides(&self, mode: Mode) -> [Side<'a>; 2] {
        match mode {
            Mode::Edit { approved: true } | Mode::Proof => [self.approved; 2],
            Mode::Edit { approved: false } => [self.current; 2],
            _ => [self.approved, self.current],
        }
    }

    fn equivalence(&self, a: Slot, b: Slot, mode: Mode) -> Option<Tolerance<'s>> {
        let named = self.rules().at(&self.path).find(|rule| self.rule_holds(rule, a, b, mode));
        named.map(Tolerance::from).or_else(|| self.computed_anew(mode)).or_else(|| self.absence(a, b, mode))
    }

    fn rule_holds(&self, rule: &Rule, a: Slot, b: Slot, mode: Mode) -> bool {
        // A rule that held between the two ends of an edit could hide a whole update.
        let between_plans = !matches!(mode, Mode::Edit { .. });
        match rule.equivalence {
            Equivalence::Ignore => between_plans,
            Equivalence::MergeCommit => between_plans && self.same_but_for_commit(a, b),
            Equivalence::Bookkeeping => between_plans || !self.sides(mode)[0].configures(&self.path),
            Equivalence::Autoscaled => self.untouched,
            Equivalence::LocalPath => between_plans && is_text(a) && is_text(b) && self.same_hash(rule, mode),
            Equivalence::StateOnly => mode == Mode::Befores && self.is_state_only(),
            other => other.format().is_some_and(|format| self.same_document(format, a, b)),
        }
    }

    fn same_document(&self, format: Format, a: Slot, b: Slot) -> bool {
        let digest = |slot: Slot| match slot? {
            Value::String(text) => Some(self.context.shared.key.value(&format.parse(text)?)),
            Value::Secret(secret) => secret.documents.iter().find(|it| it.0 == format).map(|it| it.1),
            _ => None,
        };
        digest(a).is_some_and(|digest_a| Some(digest_a) == digest(b))
    }

    fn same_hash(&self, rule: &Rule, mode: Mode) -> bool {
        let [a, b] = self.sides(mode);
        let (first, second) = match mode {
            Mode::Befores => (&a.effect.before, &b.effect.before),
            Mode::Proof => (&a.effect.after, &self.current.effect.after),
            _ => (&a.effect.after, &b.effect.after),
        };
        rule.beside.iter().any(|name| {
            let path = [&self.path[..self.path.len().saturating_sub(1)], &[Step::Key(name.into())]].concat();
            let (x, y) = (first.at(&path), second.at(&path));
            // A hash that the configuration doesn't set describes the old upload, not the file.
            let describes_file = mode == Mode::Befores || a.configures(&path) && b.configures(&path);
            is_text(x) && (x == y || self.same_secret(x, y)) && describes_file
        })
    }

    fn same_but_for_commit(&self, a: Slot, b: Slot) -> bool {
        let (Some(a), Some(b)) = (a.and_then(Value::as_str), b.and_then(Value::as_str)) else { return false };
        let Some((reviewed, merged)) = self.context.commits.split_first() else { return false };
        merged.iter().any(|merged| {
            let runs = a.as_bytes().chunk_by(|x, y| x.is_ascii_hexdigit() == y.is_ascii_hexdigit());
            let is_commit = |run: &[u8]| run.len() >= 7 && reviewed.as_bytes().starts_with(run);
            let swapped =
                runs.flat_map(|run| merged.as_bytes().get(..run.len()).filter(|_| is_commit(run)).unwrap_or(run));
            swapped.eq(b.as_bytes())
        })
    }

    fn unknown_in_both(&self) -> bool {
        [self.approved, self.current].iter().all(|side| side.effect.after.at(&self.path) == Some(&Value::Unknown))
    }

    pub fn is_state_only(&self) -> bool {
        self.current.effect.action.replaces() && self.unknown_in_both() && !self.provisioner_reads()
    }

    /// Whether a provisioner reads this path, or something above or below it, through `self`.
    fn provisioner_reads(&self) -> bool {
        let mut reads = false;
        for (_, settings) in &self.current.config().provisioners {
            settings.expressions(&mut Path::new(), &mut |_, source| {
                reads |= source.others().any(|reference| {
                    let mut parts = segments(reference);
                    parts.next() == Some(Segment::Name("self"))
                        && parts.zip(&self.path).all(|(part, step)| match step {
                            Step::Key(key) if is_token(key) => true,
                            _ => part.step() == *step,
                        })
                });
            });
        }
        reads
    }

    fn computed_anew(&self, mode: Mode) -> Option<Tolerance<'s>> {
        let moot = mode == Mode::Befores
            && self.unknown_in_both()
            && !self.approved.configures(&self.path)
            && !self.current.configures(&self.path)
            && !(self.current.effect.action.replaces() && self.provisioner_reads());
        moot.then_some(COMPUTED)
    }

    /// The equivalences in which one value is null or absent.
    fn absence(&self, a: Slot, b: Slot, mode: Mode) -> Option<Tolerance<'s>> {
        let sides = self.sides(mode);
        let (lacking, other, holder) = match (a, b) {
            (None, Some(other)) | (Some(Value::Null), Some(other)) => (a, other, sides[1]),
            (Some(other), None | Some(Value::Null)) => (b, other, sides[0]),
            _ => return None,
        };
        let origins = sides.map(|side| side.origin(&self.path));
        let inside = origins.iter().any(|origin| origin.inside);
        let configured = origins.iter().any(|origin| origin.is_configured());
        // Providers store a zero value for what was null, but never null for what was written.
        let filled_in = mode == Mode::Proof && lacking == a && !inside;
        let refreshed = mode == Mode::Befores || filled_in;
        // In a computed map such as `tags_all`, an absent key is not an unset attribute.
        let attribute = matches!(self.path[..], [_] | [.., Step::Index(_), _]);
        let updated = holder.effect.action == Action::Update;
        match other {
            Value::Null => (!inside).then_some(NULL_IS_ABSENT),
            Value::Unknown => {
                (mode == Mode::Afters && !configured && (lacking.is_none() || !updated)).then_some(COMPUTED)
            }
            _ if other.is_empty() && (lacking.is_some() || attribute && !inside) => {
                (refreshed || !configured).then_some(NULL_IS_EMPTY)
            }
            _ if filled_in && (is_zero(other) || !configured && holder.effect.action == Action::Read) => {
                Some(NULL_IS_EMPTY)
            }
            _ if lacking.is_none() && self.path.len() == 1 && !configured => {
                let after = holder.effect.after.at(&self.path);
                let edited = updated && after != Some(&Value::Unknown) && after != holder.effect.before.at(&self.path);
                (mode == Mode::Proof
                    || mode == Mode::Befores && !edited
                    || mode != Mode::Befores && self.is_default(other, holder))
                .then_some(NEW_IN_SCHEMA)
            }
            _ => None,
        }
    }

    /// Whether `value` is what an attribute gets when nobody asked for anything.
    fn is_default(&self, value: &Value, holder: Side) -> bool {
        let before = holder.effect.before.at(&self.path).filter(|_| holder.effect.action == Action::Update);
        if before.is_some_and(|before| !before.is_empty()) {
            return before == Some(value);
        }
        let provider = holder.config().provider.as_ref().and_then(|key| holder.plan.provider(key));
        let setting = provider.and_then(|provider| provider.settings.iter().find(|it| it.path == self.path));
        is_zero(value)
            || setting.is_some_and(|setting| setting.source.value() == Some(self.context.shared.key.value(value)))
    }
}

fn kind(mode: Mode) -> DifferenceKind {
    if mode == Mode::Befores { DifferenceKind::Before } else { DifferenceKind::Value }
}

fn is_zero(value: &Value) -> bool {
    matches!(value, Value::Bool(false)) || matches!(value, Value::Number(number) if number == "0")
}

fn is_text(slot: Slot) -> bool {
    matches!(slot, Some(value @ (Value::String(_) | Value::Secret(_))) if !value.is_empty())
}
