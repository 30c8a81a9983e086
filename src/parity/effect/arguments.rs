//! What two effects' JSON doesn't show, compared by the code that both plans have.

use super::EffectPair;
use crate::parity::findings::{BlindSpot, Difference, DifferenceKind, Shown};
use crate::parity::forms::{Codes, FormPair};
use crate::parity::names::{shown_address, visible_path};
use crate::parity::places::Description;
use crate::parity::sources::CODE_CHANGED;
use crate::plan::{Argument, EffectCode, FormId, Purpose};
use crate::value::{Path, Value};

const NOT_SET: Shown = Shown::Nothing("(not set)");

impl<'a> EffectPair<'a, '_> {
    fn effect_codes(&self, codes: &Codes<'a>) -> [&'a EffectCode; 2] {
        [&codes.approved.effects[self.walk.approved.effect.code], &codes.current.effects[self.walk.current.effect.code]]
    }

    /// Each value that is hidden in either plan must have the same form in both.
    pub(super) fn hidden_arguments(&mut self, codes: &Codes<'a>) {
        let [approved, current] = self.effect_codes(codes);
        // A known value against an unknown one is a difference in the JSON, which says more.
        let is_shown =
            |after: &Value, path: &Path| after.at(path).is_some_and(|it| *it != Value::Null && !it.has_unknown());
        if self.walk.current.effect.after == Value::Null {
            return;
        }
        for argument in approved.with_purpose(Purpose::Hidden) {
            let was_unknown = self.walk.approved.effect.after.at(&argument.path).is_some_and(Value::has_unknown);
            if !was_unknown || !is_shown(&self.walk.current.effect.after, &argument.path) {
                self.same_argument(codes, argument, counterpart(current, &argument.path));
            }
        }
        for argument in current.with_purpose(Purpose::Hidden) {
            let is_unknown = self.walk.current.effect.after.at(&argument.path).is_some_and(Value::has_unknown);
            let is_reported = is_unknown && is_shown(&self.walk.approved.effect.after, &argument.path);
            if approved.hidden_around(&argument.path).is_none() && !is_reported {
                self.newly_set(codes, argument);
            }
        }
        self.local_files(codes);
    }

    /// Whether a value that was unknown at review has the same form now. `None` if the provider computes it.
    pub(super) fn keeps_its_form(&mut self, codes: &Codes<'a>, path: &Path) -> Option<bool> {
        let [approved, current] = self.effect_codes(codes);
        let Some(argument) = approved.hidden_around(path) else {
            // The code has set it since.
            return current.may_set(path).then_some(false);
        };
        Some(counterpart(current, &argument.path).is_some_and(|form| self.same_argument(codes, argument, Some(form))))
    }

    pub(super) fn provisioner_arguments(&mut self, codes: &Codes<'a>) {
        let [approved, current] = self.effect_codes(codes);
        // The current effect may be one half of an approved replacement.
        let action = &self.walk.current.effect.action;
        let running =
            [action.creates().then_some(Purpose::Creation), action.destroys().then_some(Purpose::Destruction)];
        for purpose in running.into_iter().flatten() {
            for argument in approved.with_purpose(purpose) {
                self.same_argument(codes, argument, current.argument(&argument.path, purpose).map(|it| it.form));
            }
            for argument in current.with_purpose(purpose).filter(|it| approved.argument(&it.path, purpose).is_none()) {
                self.newly_set(codes, argument);
            }
        }
    }

    /// Under one path, the provider may find another file. Builds often differ, so only the review of the code covers it.
    fn local_files(&mut self, codes: &Codes<'a>) {
        let effect = self.walk.current.effect;
        for argument in self.effect_codes(codes)[1].with_purpose(Purpose::LocalFile) {
            if self.walk.same_file(&argument.path) == Some(false) {
                let path = visible_path(&argument.path, &effect.marks);
                let address = shown_address(&effect.address);
                self.findings.blind_spots.push(BlindSpot { address, path, kind: "local_path".to_owned() });
            }
        }
    }

    /// Reports a difference, unless a rule covers it. Returns whether there was none.
    fn same_argument(&mut self, codes: &Codes, approved: &Argument, current: Option<FormId>) -> bool {
        let context = self.walk.context;
        let compared = current.map(|current| context.same_form(codes, FormPair { approved: approved.form, current }));
        if compared == Some(Ok(())) || self.tolerate_if_ignored(&approved.path) {
            return true;
        }
        let difference = self.difference_at(approved);
        self.findings.differences.push(match compared {
            Some(Err(differing)) => codes.explain(differing, difference),
            _ => Difference { approved: Description::of(codes.approved, approved.form).shown(), ..difference },
        });
        false
    }

    fn newly_set(&mut self, codes: &Codes, current: &Argument) {
        if !self.tolerate_if_ignored(&current.path) {
            let difference = Description::of(codes.current, current.form).as_current(self.difference_at(current));
            self.findings.differences.push(difference);
        }
    }

    fn difference_at(&self, argument: &Argument) -> Difference {
        let kind = match argument.purpose {
            Purpose::Creation | Purpose::Destruction => DifferenceKind::Provisioner,
            Purpose::Hidden | Purpose::Known | Purpose::LocalFile => DifferenceKind::Source,
        };
        let path = visible_path(&argument.path, &self.walk.current.effect.marks);
        Difference { is_in_code: true, ..self.difference(kind, path, NOT_SET, NOT_SET, Some(CODE_CHANGED.to_owned())) }
    }
}

/// The current form at the path of an argument that was hidden at review.
fn counterpart(current: &EffectCode, path: &Path) -> Option<FormId> {
    Some(current.argument(path, Purpose::Hidden).or_else(|| current.argument(path, Purpose::Known))?.form)
}
