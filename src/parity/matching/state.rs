//! Whether the current plan is for the state that was reviewed.

use super::Matcher;
use crate::parity::findings::{Difference, DifferenceKind, Shown};
use crate::parity::saved::state_differences;
use crate::rules::{Equivalence, Subject};
use crate::value::{Path, Segment, segments};

impl Matcher<'_, '_> {
    pub(super) fn compare_states(&mut self) {
        let Some(context) = self.initial.first() else { return };
        let rules = context.shared.rules_about(Subject::untyped("state"));
        let named: Vec<_> =
            self.plans_in_use().flat_map(|approved| state_differences(approved, self.current)).collect();
        let mut differences = Vec::new();
        for difference in named {
            let path: Path = segments(&difference.path).map(Segment::step).collect();
            match rules.find(&path, Equivalence::Ignore) {
                Some(rule) => self.findings.tolerate("state", difference.path, rule.into()),
                None => differences.push(difference),
            }
        }
        if differences.is_empty() {
            differences.extend(self.lacks_untouched_objects());
        }
        // First, since another state explains all other differences.
        self.findings.differences.splice(0..0, differences);
    }

    /// Against an empty or foreign state, every delete would look done. A backend that the environment sets shows no other way.
    fn lacks_untouched_objects(&self) -> Option<Difference> {
        let prover = self.prover.as_ref()?;
        let mut remainders = self.initial.iter().zip(&self.is_remainder).filter(|(_, is_remainder)| **is_remainder);
        remainders.find(|(context, _)| !prover.is_same_state(context))?;
        let approved = Shown::Nothing("(has objects that the plan leaves alone)");
        let current = Shown::Nothing("(has none of them)");
        Some(Difference {
            cause: Some("The job may use another backend or workspace.".to_owned()),
            ..Difference::new("state", DifferenceKind::State, approved, current)
        })
    }
}
