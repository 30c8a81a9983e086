//! Whether two effects on one address are the same.

mod arguments;
mod provisioners;
mod unknowns;

use std::borrow::Cow;
use std::cell::OnceCell;

use super::cause::likely_cause;
use super::context::{Context, Side};
use super::findings::{Difference, DifferenceKind, Findings, Shown, hidden, visible_end};
use super::names::{shown_address, visible_path};
use super::walk::{Mismatch, Mode, Walk};
use crate::plan::{Action, Effect, Kind, Plan};
use crate::rules::{Equivalence, Rule};
use crate::value::{Path, Value};

/// The part of the approved effect that the current one is compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    /// The create of a replacement whose old object is gone.
    Create,
    /// The delete of a replacement's old object, which is deposed by now.
    Delete,
}

impl Part {
    pub fn of(approved: &Effect, current: &Effect) -> Self {
        match current.action {
            Action::Create if approved.action.replaces() && current.kind == Kind::Resource => Self::Create,
            Action::Delete if approved.variant != current.variant => Self::Delete,
            _ => Self::Whole,
        }
    }
}

pub fn compare(context: &Context, approved: &Effect, current: &Effect) -> Findings {
    let (approved, current) = marked_alike(context, approved, current);
    compare_marked_alike(context, &approved, &current)
}

fn compare_marked_alike(context: &Context, approved: &Effect, current: &Effect) -> Findings {
    let walk = Walk::new(
        context,
        Side { plan: context.approved, effect: approved },
        Side { plan: context.current, effect: current },
    );
    let mut pair = EffectPair { walk, findings: Findings::default(), address: OnceCell::new() };
    let part = Part::of(approved, current);
    if part == Part::Whole && approved.action != current.action {
        pair.note(DifferenceKind::Action, "", approved.action.name(), current.action.name());
        return pair.findings;
    }
    pair.metadata(part);
    pair.values(part);
    match &context.codes {
        Some(codes) => {
            pair.hidden_arguments(codes);
            pair.provisioner_arguments(codes);
        }
        None if context.same_configuration(approved, current) => {}
        None => {
            pair.still_unknown();
            pair.write_only();
            pair.provisioners();
        }
    }
    pair.now_known();
    pair.finish()
}

/// Both effects, concealed under the marks of either.
pub fn marked_alike<'e>(
    context: &Context,
    approved: &'e Effect,
    current: &'e Effect,
) -> (Cow<'e, Effect>, Cow<'e, Effect>) {
    if approved.marks == current.marks {
        return (Cow::Borrowed(approved), Cow::Borrowed(current));
    }
    let marks = approved.marks.union(&current.marks);
    let conceal = |plan: &Plan, effect: &Effect| {
        let mut marked = effect.clone();
        context.shared.concealer.marked(&mut marked, marks.clone(), &plan.config(effect).settings);
        Cow::Owned(marked)
    };
    (conceal(context.approved, approved), conceal(context.current, current))
}

struct EffectPair<'a, 's> {
    walk: Walk<'a, 's>,
    findings: Findings,
    /// As it is shown. It is shortened once, and not for each finding.
    address: OnceCell<String>,
}

impl EffectPair<'_, '_> {
    fn difference(
        &self,
        kind: DifferenceKind,
        path: String,
        approved: Shown,
        current: Shown,
        cause: Option<String>,
    ) -> Difference {
        let effect = self.walk.current.effect;
        let address = self.address.get_or_init(|| shown_address(&effect.address));
        let difference = Difference::new(address, kind, approved, current);
        Difference { type_name: effect.type_name.clone(), instance: effect.address.clone(), path, cause, ..difference }
    }

    fn push(&mut self, kind: DifferenceKind, path: String, approved: Shown, current: Shown, cause: Option<String>) {
        self.findings.differences.push(self.difference(kind, path, approved, current, cause));
    }

    fn note(&mut self, kind: DifferenceKind, path: &str, approved: &str, current: &str) {
        let note = |text| Shown::Note(shown_address(text));
        self.push(kind, path.to_owned(), note(approved), note(current), None);
    }

    /// Returns whether an `ignore` or a `credential` rule covers the path.
    fn tolerate_if_ignored(&mut self, path: &Path) -> bool {
        let frees = |rule: &&Rule| matches!(rule.equivalence, Equivalence::Ignore | Equivalence::Credential);
        let Some(rule) = self.walk.rules().at(path).find(frees) else { return false };
        self.walk.tolerated.push((path.clone(), rule.into()));
        true
    }

    /// Everything about a change but its action and its values.
    fn metadata(&mut self, part: Part) {
        let approved = self.walk.approved.effect;
        let current = self.walk.current.effect;
        if approved.provider != current.provider {
            self.note(DifferenceKind::Provider, "provider", &approved.provider, &current.provider);
        }
        // The half of a replacement that is done has made the move too.
        let move_is_done = part != Part::Whole && current.previous_address.is_none();
        if approved.previous_address != current.previous_address && !move_is_done {
            self.note(DifferenceKind::Action, "previous_address", moved_from(approved), moved_from(current));
        }
        self.exactly("importing", &approved.importing, &current.importing);
        self.exactly("unrecognised", &approved.unrecognised, &current.unrecognised);
        // The masks of an output are true if it was or is sensitive, so only the configuration tells.
        let is_exposed = self.walk.approved.config().sensitive && !self.walk.current.config().sensitive;
        if is_exposed && current.action != Action::Delete {
            self.note(DifferenceKind::Configuration, "sensitive", "true", "false: the apply prints the value");
        }
    }

    fn exactly(&mut self, name: &str, approved: &Option<Value>, current: &Option<Value>) {
        if approved != current {
            let shown = |value: &Option<Value>| Shown::Value(value.clone());
            self.push(DifferenceKind::Action, name.to_owned(), shown(approved), shown(current), None);
        }
    }

    fn values(&mut self, part: Part) {
        if part != Part::Create {
            self.walk.identities();
        }
        let current = self.walk.current.effect;
        match &current.action {
            Action::Keep => {}
            Action::Update => self.walk.updates(),
            Action::Create | Action::Read => self.afters(Mode::Afters),
            Action::Delete | Action::Forget => self.befores(Mode::Befores),
            Action::DeleteThenCreate
            | Action::CreateThenDelete
            | Action::ForgetThenCreate
            | Action::CreateThenForget => {
                self.afters(Mode::Afters);
                self.befores(Mode::Befores);
            }
            Action::Other(_) if current.kind == Kind::Invocation => self.afters(Mode::Afters),
            Action::Other(_) => {
                self.afters(Mode::Exact);
                self.befores(Mode::Exact);
            }
        }
    }

    fn afters(&mut self, mode: Mode) {
        self.walk.compare(Some(&self.walk.approved.effect.after), Some(&self.walk.current.effect.after), mode);
    }

    fn befores(&mut self, mode: Mode) {
        self.walk.compare(Some(&self.walk.approved.effect.before), Some(&self.walk.current.effect.before), mode);
    }

    fn finish(mut self) -> Findings {
        let effect = self.walk.current.effect;
        for mismatch in std::mem::take(&mut self.walk.mismatches) {
            let cause = likely_cause(&self.walk, &mismatch);
            let approved = self.shown(&mismatch, self.walk.approved.effect, mismatch.approved);
            let current = self.shown(&mismatch, effect, mismatch.current);
            self.push(mismatch.kind, visible_path(&mismatch.path, &effect.marks), approved, current, cause);
        }
        for (path, tolerance) in &self.walk.tolerated {
            let address = self.address.get_or_init(|| shown_address(&effect.address));
            self.findings.tolerate(address, visible_path(path, &effect.marks), *tolerance);
        }
        self.findings
    }

    /// One side of a mismatch: both ends of its edit, or else its `value`.
    fn shown(&self, mismatch: &Mismatch, effect: &Effect, value: Option<&Value>) -> Shown {
        let current = self.walk.current.effect;
        let path = &mismatch.path;
        // A value that replaces a secret is one too.
        let is_secret = [mismatch.approved, mismatch.current].iter().any(|it| matches!(it, Some(Value::Secret(_))));
        let approved = self.walk.approved.effect;
        let versions = [&approved.before, &approved.after, &current.before, &current.after].map(|it| it.at(path));
        let show = |value: Option<&Value>| match value {
            Some(value) if is_secret && !value.is_empty() && *value != Value::Unknown => Some(hidden()),
            _ => visible_end(path, value, &versions, &current.marks),
        };
        match (&current.action, mismatch.kind) {
            (Action::Update, DifferenceKind::Value | DifferenceKind::Before) => {
                Shown::Edit { from: show(effect.before.at(path)), to: show(effect.after.at(path)) }
            }
            _ => Shown::Value(show(value)),
        }
    }
}

fn moved_from(effect: &Effect) -> &str {
    effect.previous_address.as_deref().unwrap_or("(not moved)")
}
