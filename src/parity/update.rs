//! Whether two updates make the same edits.

use super::context::{Context, Side};
use super::findings::{DifferenceKind, Tolerance};
use super::walk::{Mode, Slot, Walk};
use crate::plan::{Action, Edit, Kind, edits, every_edit, walks_elementwise};
use crate::rules::Equivalence;
use crate::value::{Step, Value, side_by_side};

const LEFT_ALONE: Tolerance = Tolerance("left_alone", "Neither plan changes it.");

/// What each plan has at one path: `before`, then `after`.
#[derive(Clone, Copy)]
struct EditPair<'a> {
    approved: [Slot<'a>; 2],
    current: [Slot<'a>; 2],
}

impl<'a> EditPair<'a> {
    fn slots(self) -> [Slot<'a>; 4] {
        [self.approved[0], self.approved[1], self.current[0], self.current[1]]
    }

    fn child(self, step: &Step) -> Self {
        let child = |slot: Slot<'a>| slot?.child(step);
        Self { approved: self.approved.map(child), current: self.current.map(child) }
    }

    fn is_objects(self) -> bool {
        [self.approved, self.current].iter().all(|[before, after]| {
            after.is_some_and(Value::is_object) && before.is_none_or(|it| it.is_object() || *it == Value::Null)
        })
    }

    /// How many elements there are to walk, if each plan keeps the length of its array of objects.
    fn elements(self) -> Option<usize> {
        let length = |[before, after]: [Slot; 2]| walks_elementwise(before?, after?).then_some(after?.items().len());
        Some(length(self.approved)?.max(length(self.current)?))
    }
}

impl<'a> Walk<'a, '_> {
    pub fn updates(&mut self) {
        let ends = |side: Side<'a>| [Some(&side.effect.before), Some(&side.effect.after)];
        self.square(EditPair { approved: ends(self.approved), current: ends(self.current) }, false);
    }

    /// `names_element` is set for the scalars that say which element of an array is being edited.
    fn square(&mut self, square: EditPair<'a>, names_element: bool) {
        if square.approved == square.current {
            return;
        }
        if square.is_objects() {
            let element = matches!(self.path.last(), Some(Step::Index(_)));
            let edited = element && (self.owns_edit(square.approved, true) || self.owns_edit(square.current, false));
            for (key, [a0, a1, c0, c1]) in side_by_side(square.slots()) {
                let child = EditPair { approved: [a0, a1], current: [c0, c1] };
                let names_element = edited && child.slots().iter().flatten().all(|value| !value.any(&Value::is_object));
                self.below(Step::Key(key.clone()), |walk| walk.square(child, names_element));
            }
        } else if let Some(length) = square.elements() {
            for step in (0..length).map(Step::Index) {
                let child = square.child(&step);
                self.below(step, |walk| walk.square(child, false));
            }
        } else {
            self.leaf(square, names_element);
        }
    }

    /// Whether this element is the innermost one around some edit.
    fn owns_edit(&mut self, [before, after]: [Slot<'a>; 2], approved: bool) -> bool {
        match (before, after) {
            _ if before == after => false,
            (Some(Value::Object(_)), Some(Value::Object(_))) => side_by_side([before, after])
                .any(|(key, ends)| self.below(Step::Key(key.clone()), |walk| walk.owns_edit(ends, approved))),
            (Some(old), Some(new)) if walks_elementwise(old, new) => false,
            _ => !self.agree(before, after, Mode::Edit { approved }),
        }
    }

    fn leaf(&mut self, EditPair { approved, current }: EditPair<'a>, names_element: bool) {
        let left_alone = |[before, after]: [Slot; 2], approved| {
            !after.is_some_and(Value::has_unknown) && self.agree(before, after, Mode::Edit { approved })
        };
        if !left_alone(approved, true) || !left_alone(current, false) {
            self.compare(approved[1], current[1], Mode::Afters);
            // A computed attribute that one plan lacks has no `before` to compare.
            let lacking =
                matches!([approved[1], current[1]], [None, Some(Value::Unknown)] | [Some(Value::Unknown), None]);
            if !lacking {
                self.compare(approved[0], current[0], Mode::Befores);
            }
            return;
        }
        self.untouched = true;
        let (found, tolerated) = (self.mismatches.len(), self.tolerated.len());
        self.compare(approved[0], current[0], Mode::Befores);
        self.untouched = false;
        if self.mismatches.len() > found && !names_element {
            self.mismatches.truncate(found);
            self.tolerated.truncate(tolerated);
            if self.configured_differently() {
                self.differ(DifferenceKind::Configuration, approved[1], current[1]);
            } else {
                self.tolerate(LEFT_ALONE);
            }
        }
    }

    fn configured_differently(&self) -> bool {
        let origins @ [approved, current] = &[self.approved, self.current].map(|side| side.origin(&self.path));
        let rewritten = || {
            approved.source_count() != current.source_count()
                || approved.moved_in(current)
                || approved.sources().zip(current.sources()).any(|(a, c)| self.context.written_differently(a, c))
        };
        self.current.effect.kind != Kind::Drift && self.context.memo.rewritten_origins.get(origins, rewritten)
    }

    /// The edits of the approved effect that are not between equivalent values.
    pub fn real_edits(&mut self) -> Vec<Edit<'a>> {
        let effect = self.approved.effect;
        let mut found = edits(&effect.before, &effect.after);
        found.retain(|edit| {
            self.path.clone_from(&edit.path);
            !self.agree(edit.before, edit.after, Mode::Edit { approved: true })
        });
        self.path.clear();
        found
    }

    pub fn identities(&mut self) {
        let (approved, current) = (self.approved.effect, self.current.effect);
        if approved.before != current.before {
            for path in self.rules().paths(Equivalence::Identity).collect::<Vec<_>>() {
                let (a, c) = (approved.before.at(&path), current.before.at(&path));
                self.path = path;
                let waived = self.rules().at(&self.path).any(|rule| match rule.equivalence {
                    Equivalence::StateOnly => self.is_state_only(),
                    other => other == Equivalence::Ignore,
                });
                let both_empty = [a, c].iter().flatten().all(|value| value.is_empty());
                if a.is_some() && c.is_some() && !both_empty && !waived && !self.agree(a, c, Mode::Exact) {
                    self.differ(DifferenceKind::Identity, a, c);
                }
            }
        }
        if let (Some(a), Some(c)) = (&approved.identity, &current.identity) {
            // A provider upgrade may add parts to an identity, or fill in empty ones.
            for (key, part) in a.fields().iter().filter(|(_, part)| !part.is_empty()) {
                self.path = vec![Step::Key("identity".into()), Step::Key(key.clone())];
                if c.get(key)
                    .is_some_and(|other| !other.is_empty() && !self.agree(Some(part), Some(other), Mode::Exact))
                {
                    self.differ(DifferenceKind::Identity, Some(part), c.get(key));
                }
            }
        }
        self.path.clear();
    }
}

/// Whether the provider fills this edit in, so that it says nothing of its own.
pub fn is_computed(side: Side, edit: &Edit) -> bool {
    edit.after == Some(&Value::Unknown) && !side.configures(&edit.path)
}

/// Whether this update does nothing, so that it may be in one plan and not in the other.
pub fn is_phantom(context: &Context, side: Side) -> bool {
    let effect = side.effect;
    let plain = effect.previous_address.is_none() && effect.importing.is_none() && effect.unrecognised.is_none();
    if !plain || effect.action != Action::Update || !matches!(effect.kind, Kind::Resource | Kind::Drift) {
        return false;
    }
    let (mut walk, mut any_written) = (Walk::new(context, side, side), false);
    walk.rules();
    let all_equivalent = every_edit(&effect.before, &effect.after, |edit| {
        is_computed(side, &edit) || {
            (any_written, walk.path) = (true, edit.path);
            walk.agree(edit.before, edit.after, Mode::Edit { approved: true })
        }
    });
    all_equivalent && (any_written || effect.marks_change && effect.before == effect.after)
}
