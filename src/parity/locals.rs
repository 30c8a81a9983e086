//! What stands in for the expression of a local, which the JSON leaves out: the plans'
//! `relevant_attributes`, and all variables of the local's module.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashSet;

use super::context::Context;
use super::findings::{Difference, DifferenceKind, Findings, Shown};
use super::names::{shown_address, shown_path};
use super::sources::{Sameness, instances};
use crate::plan::{Plan, Source, Term};
use crate::value::{Path, Segment, Text, segments};

impl Context<'_, '_> {
    /// Whether a local of `module` may have the same source in both plans. The module's variables
    /// are compared at the end, by [`Self::variables_behind_locals`].
    pub fn through_local(&self, module: &Text) -> Sameness {
        self.memo.locals_read.borrow_mut().insert(module.clone());
        self.memo.relevant_effects.get_or_init(|| self.same_relevant_effects()).clone()?;
        let mut memo = self.memo.relevant_values.borrow_mut();
        memo.entry(module.clone()).or_insert_with(|| self.same_relevant_values(module)).clone()
    }

    /// Whether both plans read the same attributes of the resources that they change.
    fn same_relevant_effects(&self) -> Sameness {
        let is_changed = |address: &str| {
            self.approved.changes(address) && (self.current.changes(address) || self.done.contains(address))
        };
        let has_effect = |plan: &Plan, reference: &Text| instances(&plan.inputs, reference).any(is_changed);
        let is_gained = |it: &&Text| !self.was_relevant(it) && has_effect(self.current, it);
        // Effects that are done no longer make their inputs relevant.
        let is_lost =
            |it: &&Text| self.done.is_empty() && !is_relevant(self.current, it) && has_effect(self.approved, it);

        let gained = self.current.inputs.relevant.iter().find(is_gained);
        match gained.or_else(|| self.approved.inputs.relevant.iter().find(is_lost)) {
            Some(reference) => {
                Err(format!("Only one plan reads {}, perhaps through a local.", shown_address(reference)))
            }
            None => Ok(()),
        }
    }

    /// Whether the attributes that both plans read, in this module or below it, have the same values.
    fn same_relevant_values(&self, module: &str) -> Sameness {
        let prefix = if module.is_empty() { String::new() } else { format!("{module}.") };
        // `[*]` stands for every instance.
        let prefix = prefix.split("*]").next().unwrap_or_default();
        let relevant = &self.current.inputs.relevant;
        let first = relevant.partition_point(|it| it.as_str() < prefix);
        let reachable = relevant[first..].iter().take_while(|it| it.starts_with(prefix));
        let mut in_both = reachable.filter(|it| is_relevant(self.approved, it));
        match in_both.find(|reference| !self.same_referents(reference) && !self.is_read_directly(reference)) {
            Some(reference) => {
                Err(format!("The value of {} changed, and a local may read it.", shown_address(reference)))
            }
            None => Ok(()),
        }
    }

    /// Whether an effect's own expression accounts for this entry of `relevant_attributes`.
    fn is_read_directly(&self, relevant: &Text) -> bool {
        let steps = |reference: &Text| segments(reference).map(Segment::step).collect::<Path>();
        let direct = self.memo.read_directly.get_or_init(|| {
            let mut direct = HashSet::default();
            for settings in self.current.configs.iter().map(|config| &config.settings) {
                settings.expressions(&mut Path::new(), &mut |_, source| direct.extend(source.objects().map(steps)));
            }
            direct
        });
        direct.contains(&steps(relevant))
    }

    pub fn was_relevant(&self, reference: &Text) -> bool {
        is_relevant(self.approved, reference) || self.baseline_plans.iter().any(|plan| is_relevant(plan, reference))
    }

    /// The variables of a module that differ, by the names of the root variables behind them.
    pub fn changed_variables(&self, module: &Text) -> Rc<[Text]> {
        if let Some(known) = self.memo.changed_variables.borrow().get(module) {
            return known.clone();
        }
        let approved = self.approved.inputs.variables_of(module);
        let mut changed = Vec::new();
        for (name, current) in self.current.inputs.variables_of(module) {
            let Some(approved) = approved.get(&name) else { continue };
            if self.same_source(approved, &current).is_err() {
                let roots = self.changed_root_variables(approved, &current);
                if roots.is_empty() { changed.push(name) } else { changed.extend(roots) }
            }
        }
        changed.retain(|name| !self.use_waiver(name) && !self.is_credential(name));
        let changed = Rc::<[Text]>::from(changed);
        self.memo.changed_variables.borrow_mut().insert(module.clone(), changed.clone());
        changed
    }

    fn changed_root_variables(&self, approved: &Source, current: &Source) -> Vec<Text> {
        let name = |term: &Term| if let Term::Variable { name, .. } = term { Some(name.clone()) } else { None };
        self.extra_terms(current, approved).into_iter().filter_map(name).collect()
    }

    /// Reports each variable that differs and that a local may have read, and the rules that let others differ.
    pub fn variables_behind_locals(&self, findings: &mut Findings) {
        let mut seen = BTreeSet::new();
        // Comparing a module's variables may show that its caller's locals are read too.
        let next = || self.memo.locals_read.borrow_mut().pop_last();
        for module in std::iter::from_fn(next).filter(|module| seen.insert(module.clone())) {
            findings.differences.extend(self.changed_variables(&module).iter().map(changed_variable));
        }
        for ignored in self.memo.ignored.take().iter().filter_map(|reference| self.ignore_rule(reference)) {
            findings.tolerate(&ignored.instance, shown_path(&ignored.path), ignored.rule.into());
        }
        for name in self.memo.waived.take() {
            if let Some(rule) = self.waiver(&name) {
                findings.tolerate(&format!("variable.{name}"), String::new(), rule.into());
            }
        }
    }
}

fn changed_variable(name: &Text) -> Difference {
    let approved = Shown::Nothing("(not shown)");
    let current = Shown::Nothing("(another value, not shown)");
    Difference {
        cause: Some(format!("The variable {name} differs, and a value that is not known yet may depend on it.")),
        ..Difference::new(&format!("variable.{name}"), DifferenceKind::Variable, approved, current)
    }
}

fn is_relevant(plan: &Plan, reference: &Text) -> bool {
    plan.inputs.relevant.binary_search(reference).is_ok()
}
