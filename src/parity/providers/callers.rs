//! The account and the region that data sources such as `aws_caller_identity` reveal.

use super::{ProviderPair, has_instances};
use crate::parity::findings::{Findings, Shown};
use crate::parity::names::shown_path;
use crate::plan::{Plan, Provider};
use crate::rules::Equivalence;
use crate::value::{Step, Text, Value, lookup};

impl ProviderPair<'_, '_> {
    /// What data sources reveal about a provider's account. A configuration that reads none, and
    /// assumes no role, has the credentials of any sibling that assumes none either.
    fn callers_of<'p>(&self, plan: &'p Plan, provider: &'p Provider) -> &'p [(Text, Value)] {
        let ambient = |provider: &Provider| {
            let rules = self.context.rules_for(provider);
            provider.settings.iter().all(|setting| rules.find(&setting.path, Equivalence::Role).is_none())
        };
        if !provider.callers.is_empty() || !ambient(provider) {
            return &provider.callers;
        }
        let find_sibling = || {
            plan.providers.iter().position(|it| it.source == provider.source && !it.callers.is_empty() && ambient(it))
        };
        let mut memo = self.context.memo.ambient_providers.borrow_mut();
        let sibling = *memo.entry((std::ptr::from_ref(plan), provider.source.clone())).or_insert_with(find_sibling);
        sibling.map_or(&[], |index| &plan.providers[index].callers)
    }

    /// With several instances, the data source may have used another one than the effect does.
    pub(super) fn same_known_caller(&self) -> bool {
        let is_one_instance = !has_instances(self.approved) && !has_instances(self.current);
        is_one_instance && !self.approved.callers.is_empty() && self.approved.callers == self.current.callers
    }

    pub(super) fn callers(&self, findings: &mut Findings) {
        let approved = self.callers_of(self.context.approved, self.approved);
        let current = self.callers_of(self.context.current, self.current);
        self.revealed(approved, current, findings);
        self.revealed(&self.approved.targets, &self.current.targets, findings);
    }

    /// Compares what data sources reveal in both plans.
    fn revealed(&self, approved: &[(Text, Value)], current: &[(Text, Value)], findings: &mut Findings) {
        for (name, approved) in approved {
            let Some(current) = lookup(current, name).filter(|current| *current != approved) else { continue };
            let path = [Step::Key(name.clone())];
            if let Some(rule) = self.rules.find(&path, Equivalence::Ignore) {
                findings.tolerate(self.address, shown_path(&path), rule.into());
            } else {
                let shown = |value: &Value| Shown::Value(Some(value.clone()));
                let cause = "The two jobs ran with different credentials or environments.".to_owned();
                findings.differences.push(self.difference(&path, shown(approved), shown(current), cause));
            }
        }
    }
}
