//! Judges the approved effects that the current plan lacks.

use foldhash::HashSet;

use super::{ApprovedEffect, Matcher};
use crate::parity::dependencies::{Claim, upheld};
use crate::parity::findings::{DifferenceKind, Tolerance};
use crate::parity::names::first_few;
use crate::parity::proof::Planned;
use crate::parity::unmatched::unmatched;
use crate::plan::Effect;

impl<'a> Matcher<'a, '_> {
    /// Returns the addresses of the effects that are done. `phantoms` are those of the current plan, in its order.
    pub(super) fn judge_missing(&mut self, phantoms: &[&Effect]) -> HashSet<&'a str> {
        let mut done = HashSet::default();
        let mut not_done = Vec::new();
        // Each effect that needs proof, with the index of its claim if state has evidence for it.
        let mut missing = Vec::new();
        let mut claims = Vec::new();

        for (index, plan) in self.unspent() {
            for effect in &plan.effects {
                let approved = ApprovedEffect { plan: index, effect };
                let address = effect.address.as_str();
                match self.planned(effect, phantoms) {
                    Planned::Effect => not_done.push(address),
                    Planned::Phantom if self.is_phantom(approved) => {}
                    Planned::Nothing if self.is_phantom(approved) => {
                        self.findings.tolerate(address, String::new(), Tolerance::PHANTOM);
                    }
                    // Version 1 of the stored form has these as effects.
                    Planned::Nothing if self.current.check_reads.binary_search(&effect.address).is_ok() => {}
                    _ if self.was_allowed(approved) => {
                        done.insert(address);
                        if self.is_pending(approved) {
                            self.tolerate_missing(approved, Tolerance::ALLOWED_BEFORE);
                        }
                    }
                    planned => {
                        match self.prover.as_ref().and_then(|it| it.evidence(&self.initial[index], effect, planned)) {
                            Some(evidence) => {
                                missing.push((approved, Some(claims.len())));
                                claims.push(Claim { plan, effect, evidence });
                            }
                            None => {
                                missing.push((approved, None));
                                not_done.push(address);
                            }
                        }
                    }
                }
            }
        }

        let is_upheld = upheld(&claims, not_done);
        for (approved, claim) in missing {
            if claim.is_some_and(|claim| is_upheld[claim]) {
                done.insert(approved.effect.address.as_str());
                self.tolerate_missing(approved, Tolerance::DONE);
            } else {
                self.report_missing(approved);
            }
        }
        done
    }

    fn planned(&self, approved: &Effect, phantoms: &[&Effect]) -> Planned {
        match self.current.effect(approved) {
            None => Planned::Nothing,
            Some(_) if phantoms.binary_search_by(|it| it.key().cmp(&approved.key())).is_ok() => Planned::Phantom,
            Some(_) => Planned::Effect,
        }
    }

    fn tolerate_missing(&mut self, approved: ApprovedEffect, tolerance: Tolerance) {
        self.is_remainder[approved.plan] = true;
        self.findings.tolerate(&approved.effect.address, String::new(), tolerance);
    }

    fn report_missing(&mut self, approved: ApprovedEffect<'a>) {
        self.usage[approved.plan].outstanding = true;
        // An empty plan is allowed whatever it lacks.
        if !self.current.effects.is_empty() {
            let context = &self.initial[approved.plan];
            let mut differences = unmatched(context, self.side(approved), DifferenceKind::Missing);
            let unmet = self.prover.as_ref().map_or(Vec::new(), |it| it.unmet_attributes(context, approved.effect));
            if let Some(first) = differences.first_mut().filter(|_| !unmet.is_empty()) {
                first.cause = Some(format!("It is in state, but with another {}.", first_few(unmet.iter())));
            }
            self.findings.differences.extend(differences);
        }
    }
}
