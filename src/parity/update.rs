//! Whether two updates make the same edits.

use super::context::{Origins, Side, Which};
use super::findings::{DifferenceKind, Tolerance};
use super::walk::{Mode, Walk};
use crate::plan::{Edit, Kind, edits, walks_elementwise};
use crate::value::{Step, Value, side_by_side};

/// What one update has at one path.
#[derive(Clone, Copy, PartialEq)]
struct Change<'a> {
    before: Option<&'a Value>,
    after: Option<&'a Value>,
}

impl<'a> Change<'a> {
    fn of(side: Side<'a>) -> Self {
        Self { before: Some(&side.effect.before), after: Some(&side.effect.after) }
    }

    fn child(self, step: &Step) -> Self {
        Self { before: self.before.and_then(|it| it.child(step)), after: self.after.and_then(|it| it.child(step)) }
    }

    /// Whether it sets an object, where there was an object or nothing.
    fn is_object(self) -> bool {
        self.after.is_some_and(Value::is_object) && matches!(self.before, None | Some(Value::Null | Value::Object(_)))
    }

    /// How many elements there are, if it keeps the length of an array of objects.
    fn elements(self) -> Option<usize> {
        walks_elementwise(self.before?, self.after?).then_some(self.after?.items().len())
    }

    fn holds_object(self) -> bool {
        self.before.into_iter().chain(self.after).any(|value| value.any(&Value::is_object))
    }
}

/// Whether a value counts even when neither update edits it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    /// A scalar beside an edit in an element of an array. It says which rule or container is edited.
    NamesElement,
}

impl<'a> Walk<'a, '_> {
    pub fn updates(&mut self) {
        self.changes(Change::of(self.approved), Change::of(self.current), Role::Plain);
    }

    fn changes(&mut self, approved: Change<'a>, current: Change<'a>, role: Role) {
        if approved == current {
            return;
        }
        if approved.is_object() && current.is_object() {
            self.objects(approved, current);
        } else if let Some(ours) = approved.elements()
            && let Some(theirs) = current.elements()
        {
            for step in (0..ours.max(theirs)).map(Step::Index) {
                self.below(step.clone(), |walk| walk.changes(approved.child(&step), current.child(&step), Role::Plain));
            }
        } else if self.leaves_alone(approved, Which::Approved) && self.leaves_alone(current, Which::Current) {
            self.untouched_values(approved, current, role);
        } else {
            self.edited_values(approved, current);
        }
    }

    fn objects(&mut self, approved: Change<'a>, current: Change<'a>) {
        let is_edited_element = matches!(self.path.last(), Some(Step::Index(_)))
            && (self.owns_edit(approved, Which::Approved) || self.owns_edit(current, Which::Current));
        for (key, fields) in side_by_side([approved.before, approved.after, current.before, current.after]) {
            let [approved_before, approved_after, current_before, current_after] = fields;
            let approved = Change { before: approved_before, after: approved_after };
            let current = Change { before: current_before, after: current_after };
            let names_element = is_edited_element && !approved.holds_object() && !current.holds_object();
            let role = if names_element { Role::NamesElement } else { Role::Plain };
            self.below(Step::Key(key.clone()), |walk| walk.changes(approved, current, role));
        }
    }

    /// Whether this element is the innermost one around some edit.
    fn owns_edit(&mut self, Change { before, after }: Change<'a>, which: Which) -> bool {
        match (before, after) {
            _ if before == after => false,
            (Some(Value::Object(_)), Some(Value::Object(_))) => {
                side_by_side([before, after]).any(|(key, [before, after])| {
                    self.below(Step::Key(key.clone()), |walk| walk.owns_edit(Change { before, after }, which))
                })
            }
            (Some(old), Some(new)) if walks_elementwise(old, new) => false,
            _ => !self.agree(before, after, Mode::Edit(which)),
        }
    }

    fn leaves_alone(&self, change: Change, which: Which) -> bool {
        !change.after.is_some_and(Value::has_unknown) && self.agree(change.before, change.after, Mode::Edit(which))
    }

    fn edited_values(&mut self, approved: Change<'a>, current: Change<'a>) {
        self.compare(approved.after, current.after, Mode::Afters);
        match (approved.after, current.after) {
            // A computed attribute that one plan lacks has no `before` to compare.
            (None, Some(Value::Unknown)) | (Some(Value::Unknown), None) => {}
            _ => self.compare(approved.before, current.before, Mode::Befores),
        }
    }

    fn untouched_values(&mut self, approved: Change<'a>, current: Change<'a>, role: Role) {
        let mismatches = self.mismatches.len();
        let tolerated = self.tolerated.len();
        self.untouched = true;
        self.compare(approved.before, current.before, Mode::Befores);
        self.untouched = false;
        if self.mismatches.len() == mismatches || role == Role::NamesElement {
            return;
        }
        // The apply doesn't write this value, so it counts only if its code differs too.
        self.mismatches.truncate(mismatches);
        self.tolerated.truncate(tolerated);
        if self.configured_differently() {
            self.differ(DifferenceKind::Configuration, approved.after, current.after);
        } else {
            self.tolerate(Tolerance::LEFT_ALONE);
        }
    }

    fn configured_differently(&self) -> bool {
        if self.current.effect.kind == Kind::Drift {
            return false;
        }
        let origins = self.origins(&self.path);
        let Origins { approved, current } = &origins;
        self.context.memo.rewritten_origins.get(&origins, || {
            approved.source_count() != current.source_count()
                || approved.moved_in(current)
                || origins.source_pairs().any(|(approved, current)| self.context.written_differently(approved, current))
        })
    }

    /// The edits of the approved effect that are not between equivalent values.
    pub fn real_edits(&mut self) -> Vec<Edit<'a>> {
        let effect = self.approved.effect;
        let mut found = edits(&effect.before, &effect.after);
        found.retain(|edit| {
            self.path.clone_from(&edit.path);
            !self.agree(edit.before, edit.after, Mode::Edit(Which::Approved))
        });
        self.path.clear();
        found
    }
}

/// Whether the provider fills this edit in, so that it says nothing of its own.
pub fn is_computed(side: Side, edit: &Edit) -> bool {
    edit.after == Some(&Value::Unknown) && !side.configures(&edit.path)
}
