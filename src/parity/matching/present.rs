//! Judges each real effect of the current plan by the approved effects on its address.

use super::{ApprovedEffect, Matcher};
use crate::parity::context::{Context, Side};
use crate::parity::effect::{self, Part};
use crate::parity::findings::{Difference, DifferenceKind, Findings, Shown, Tolerance};
use crate::parity::unmatched::unmatched;
use crate::plan::{Action, Effect, Kind, Plan};

/// An approved effect, and how the current one differs from it.
struct Candidate<'a> {
    approved: ApprovedEffect<'a>,
    findings: Findings,
}

impl<'a> Matcher<'a, '_> {
    pub(super) fn judge_present(&mut self, effect: &Effect, contexts: &[Context], current_only: &Context) {
        let current = Side { plan: self.current, effect };
        let candidates = self.unspent().filter_map(|(index, plan)| {
            let counterpart = self.counterpart(plan, effect)?;
            let findings = effect::compare(&contexts[index], counterpart, effect);
            Some(Candidate { approved: ApprovedEffect { plan: index, effect: counterpart }, findings })
        });
        let (equal, mut unequal): (Vec<_>, Vec<_>) = candidates.partition(|it| it.findings.differences.is_empty());
        let is_approved = !equal.is_empty();

        unequal.retain(|it| !self.is_phantom(it.approved));
        if is_approved {
            // An approved effect may follow one that was allowed earlier.
            unequal.retain(|it| !self.was_allowed(it.approved));
        }
        // The report is against the newest pending plan, or else the newest plan.
        unequal.sort_by_key(|it| self.is_pending(it.approved));

        match (is_approved, unequal.pop()) {
            (true, None) => equal.into_iter().for_each(|it| self.accept(it, current, contexts)),
            (false, None) => self.findings.differences.extend(unmatched(current_only, current, DifferenceKind::Added)),
            (true, Some(newest)) => {
                self.report_conflict(effect);
                self.reject(newest, current, contexts);
            }
            (false, Some(newest)) => {
                let has_pending_rival = unequal.iter().any(|it| self.is_pending(it.approved));
                // A report has one difference for a whole address, and that of the action says more.
                let differs_as_a_whole = newest.findings.differences.iter().any(|it| it.path.is_empty());
                if has_pending_rival && !differs_as_a_whole {
                    self.report_conflict(effect);
                }
                self.reject(newest, current, contexts);
            }
        }
    }

    /// The effect of `approved` that `effect` may be, or be the unfinished half of.
    fn counterpart(&self, approved: &'a Plan, effect: &Effect) -> Option<&'a Effect> {
        if let Some(same_object) = approved.effect(effect) {
            return Some(same_object);
        }
        let deletes_deposed =
            effect.kind == Kind::Resource && effect.action == Action::Delete && !effect.variant.is_empty();
        if !deletes_deposed {
            return None;
        }
        let replacement =
            approved.resource(&effect.address).filter(|it| it.action.replaces() && it.action.destroys())?;
        // One approved replacement destroys one object.
        let destroys_another = self.current.effect(replacement).is_some_and(|it| it.action.destroys());
        (!destroys_another).then_some(replacement)
    }

    fn accept(&mut self, candidate: Candidate<'a>, current: Side, contexts: &[Context]) {
        let approved = candidate.approved;
        self.usage[approved.plan].appears = true;
        self.add_findings(candidate, current, contexts);
        if Part::of(approved.effect, current.effect) != Part::Whole {
            self.is_remainder[approved.plan] = true;
            self.findings.tolerate(&current.effect.address, String::new(), Tolerance::UNFINISHED_REPLACE);
        }
    }

    fn reject(&mut self, candidate: Candidate<'a>, current: Side, contexts: &[Context]) {
        self.usage[candidate.approved.plan].outstanding = true;
        self.add_findings(candidate, current, contexts);
    }

    fn add_findings(&mut self, Candidate { approved, findings }: Candidate<'a>, current: Side, contexts: &[Context]) {
        self.findings.add(findings);
        contexts[approved.plan].providers(self.side(approved), current, &mut self.findings);
    }

    fn report_conflict(&mut self, effect: &Effect) {
        let approved = Shown::Note("two pull requests, each without the other".to_owned());
        let current = Shown::Note(effect.describe());
        self.findings.differences.push(Difference::new(&effect.address, DifferenceKind::Conflict, approved, current));
    }
}
