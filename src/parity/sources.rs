//! Whether two expressions have the same source.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashSet;

use super::context::Context;
use super::findings::{Difference, DifferenceKind, Findings, Shown};
use super::names::{first_few, shown_address};
use crate::plan::{Inputs, Origin, Plan, Referent, Source, Term, without_tokens};
use crate::rules::{Equivalence, Rule, Subject};
use crate::value::{Path, Segment, Text, lookup, segments};

/// `Err` holds the likely cause.
pub type Sameness = Result<(), String>;

const CODE_CHANGED: &str = "The code changed after the review.";

impl<'s> Context<'_, 's> {
    fn waiver(&self, variable: &str) -> Option<&'s Rule> {
        let shared = self.shared;
        let address = format!("variable.{variable}");
        (!shared.rules.own.is_empty())
            .then(|| shared.rules_about(Subject::untyped(&address)).find(&[], Equivalence::Ignore))?
    }

    /// The terms of `one` that `other` lacks, less waived variables whose value is all that differs.
    fn extra<'t>(&self, one: &'t Source, other: &Source) -> Vec<&'t Term> {
        let waived = |term: &Term| match term {
            Term::Variable { name, .. } if has_name(&other.0, term) => {
                self.waiver(name).inspect(|_| _ = self.memo.waived.borrow_mut().insert(name.clone())).is_some()
            }
            _ => false,
        };
        one.0.iter().filter(|term| other.0.binary_search(term).is_err() && !waived(term)).collect()
    }

    /// Whether the code, or a variable traced to it, differs.
    pub fn written_differently(&self, approved: &Source, current: &Source) -> bool {
        let same_value = approved.value().is_some() && approved.value() == current.value();
        !same_value && (!self.extra(approved, current).is_empty() || !self.extra(current, approved).is_empty())
    }

    pub fn same_source(&self, approved: &Source, current: &Source) -> Sameness {
        if approved.value().is_some() && approved.value() == current.value() {
            return Ok(());
        }
        let (mut lost, mut gained) = (self.extra(approved, current), self.extra(current, approved));
        if is_renaming(&lost, &gained) {
            (lost, gained) = Default::default();
        }
        if let Some(term) = gained.iter().find(|term| has_name(&lost, term)) {
            return Err(match term {
                Term::Variable { name, .. } => format!("The variable {} differs.", shown_address(name)),
                _ => CODE_CHANGED.to_owned(),
            });
        }
        let (was_local, is_local) = (approved.locals().next().is_some(), current.locals().next().is_some());
        [&mut lost, &mut gained].into_iter().for_each(|terms| terms.retain(|term| !matches!(term, Term::Local { .. })));
        // References may have moved into a local, or out of one. A literal or a swap is another source.
        let explained = (lost.is_empty() || is_local && !approved.is_literal())
            && (gained.is_empty() || was_local && !current.is_literal())
            && (lost.is_empty() || gained.is_empty());
        if !explained {
            return Err(CODE_CHANGED.to_owned());
        }
        if let Some(object) = current.objects().find(|object| !self.same_referents(object)) {
            return Err(format!("The value of {} changed.", shown_address(object)));
        }
        approved.locals().chain(current.locals()).try_for_each(|module| self.through_local(module))
    }

    /// For providers and provisioners, which `relevant_attributes` doesn't cover: nothing stands in
    /// for a reference that went into a local, nor for another local.
    pub fn same_spelled_source(&self, approved: &Source, current: &Source) -> Sameness {
        self.same_source(approved, current)?;
        let through_local = approved.locals().chain(current.locals()).next().is_some();
        if through_local && self.written_differently(approved, current) { Err(CODE_CHANGED.to_owned()) } else { Ok(()) }
    }

    pub fn same_origin(&self, origins @ [approved, current]: &[Origin; 2], module: &Text) -> Sameness {
        let dynamic = approved.dynamic || current.dynamic;
        if approved.source_count() == current.source_count() {
            if approved.moved_in(current) {
                return Err(CODE_CHANGED.to_owned());
            }
            let same = || approved.sources().zip(current.sources()).try_for_each(|(a, c)| self.same_source(a, c));
            self.memo.same_origins.get(origins, same)?;
        } else if !dynamic || approved.dynamic == current.dynamic {
            return Err(CODE_CHANGED.to_owned());
        }
        if dynamic { self.through_local(module) } else { Ok(()) }
    }

    fn same_referents(&self, reference: &Text) -> bool {
        let (Some(approved), Some(current)) =
            (self.approved.inputs.referents.get(reference), self.current.inputs.referents.get(reference))
        else {
            return true;
        };
        // An instance that a plan makes anew has no value here: it is compared as an effect.
        let covered = |one: &[Referent], other: &[Referent]| {
            one.iter().all(|(instance, value)| {
                let theirs = lookup(other, instance);
                value.is_none()
                    || theirs == Some(value)
                    || theirs == Some(&None)
                    || self.done.contains(instance.as_str())
            })
        };
        let mut memo = self.memo.referents.borrow_mut();
        *memo.entry(reference.clone()).or_insert_with(|| covered(approved, current) && covered(current, approved))
    }

    /// A local hides its references, so the plans' `relevant_attributes` stand in for them.
    fn through_local(&self, module: &Text) -> Sameness {
        self.memo.locals_read.borrow_mut().insert(module.clone());
        self.memo.relevant_effects.get_or_init(|| self.same_relevant_effects()).clone()?;
        let mut memo = self.memo.relevant_values.borrow_mut();
        let same_values = || {
            let prefix = if module.is_empty() { String::new() } else { format!("{module}.") };
            let prefix = prefix.split("*]").next().unwrap_or_default();
            let relevant = &self.current.inputs.relevant;
            let reachable = relevant[relevant.partition_point(|it| it.as_str() < prefix)..].iter();
            let mut shared =
                reachable.take_while(|it| it.starts_with(prefix)).filter(|it| is_relevant(self.approved, it));
            match shared.find(|reference| !self.same_referents(reference) && !self.is_read_directly(reference)) {
                Some(reference) => {
                    Err(format!("The value of {} changed, and a local may read it.", shown_address(reference)))
                }
                None => Ok(()),
            }
        };
        memo.entry(module.clone()).or_insert_with(same_values).clone()
    }

    /// Whether an effect's own expression accounts for this entry of `relevant_attributes`.
    fn is_read_directly(&self, relevant: &Text) -> bool {
        let steps = |reference: &Text| segments(reference).map(Segment::step).collect::<Path>();
        let direct = self.memo.read_directly.get_or_init(|| {
            let mut direct = HashSet::default();
            for config in &self.current.configs {
                config
                    .settings
                    .expressions(&mut Path::new(), &mut |_, source| direct.extend(source.objects().map(steps)));
            }
            direct
        });
        direct.contains(&steps(relevant))
    }

    fn same_relevant_effects(&self) -> Sameness {
        let (approved, current) = (self.approved, self.current);
        let has_effect = |plan: &Plan, reference: &Text| {
            instances(&plan.inputs, reference)
                .any(|it| approved.changes(it) && (current.changes(it) || self.done.contains(it)))
        };
        let gained =
            current.inputs.relevant.iter().filter(|it| !self.was_relevant(it)).find(|it| has_effect(current, it));
        // Effects that are done no longer make their inputs relevant.
        let mut lost = approved.inputs.relevant.iter().filter(|it| self.done.is_empty() && !is_relevant(current, it));
        match gained.or(lost.find(|it| has_effect(approved, it))) {
            Some(reference) => {
                Err(format!("Only one plan reads {}, perhaps through a local.", shown_address(reference)))
            }
            None => Ok(()),
        }
    }

    fn was_relevant(&self, reference: &Text) -> bool {
        is_relevant(self.approved, reference) || self.baseline_plans.iter().any(|plan| is_relevant(plan, reference))
    }

    /// Whether a value of this origin can have become known by effects that are proven done.
    pub fn follows_from_done(&self, origin: &Origin) -> bool {
        let inputs = &self.approved.inputs;
        let is_done = |reference: &Text| {
            let mut memo = self.memo.references_done.borrow_mut();
            *memo
                .entry(reference.clone())
                .or_insert_with(|| instances(inputs, reference).any(|it| self.done.contains(it)))
        };
        let through_local = || {
            let still_relevant = &self.current.inputs.relevant;
            still_relevant.iter().any(is_done) && still_relevant.iter().all(|it| self.was_relevant(it))
        };
        origin.sources().any(|source| source.objects().any(is_done))
            || reads_local(origin) && *self.memo.local_done.get_or_init(through_local)
    }

    /// The variables of a module that differ, by the names of the root variables behind them.
    pub fn changed_variables(&self, module: &Text) -> Rc<[Text]> {
        if let Some(known) = self.memo.changed_variables.borrow().get(module) {
            return known.clone();
        }
        let variables = |plan: &'_ Plan| plan.inputs.variables_of(module);
        let (approved, mut changed) = (variables(self.approved), Vec::new());
        for (name, current) in &variables(self.current) {
            let Some(approved) = approved.get(name).filter(|it| self.same_source(it, current).is_err()) else {
                continue;
            };
            let roots = self.extra(current, approved).into_iter().filter_map(|term| match term {
                Term::Variable { name, .. } => Some(name.clone()),
                _ => None,
            });
            let before = changed.len();
            changed.extend(roots);
            if changed.len() == before {
                changed.push(name.clone());
            }
        }
        changed.retain(|name| {
            let waived = self.waiver(name).inspect(|_| _ = self.memo.waived.borrow_mut().insert(name.clone()));
            waived.is_none() && !self.is_credential(name)
        });
        let changed = Rc::<[Text]>::from(changed);
        self.memo.changed_variables.borrow_mut().insert(module.clone(), changed.clone());
        changed
    }

    /// Reports each variable that differs and that a local may have read.
    pub fn variables_behind_locals(&self, findings: &mut Findings) {
        let mut seen = BTreeSet::new();
        // Comparing a module's variables may show that its caller's locals are read too.
        let next = || self.memo.locals_read.borrow_mut().pop_last();
        for module in std::iter::from_fn(next).filter(|module| seen.insert(module.clone())) {
            for name in &*self.changed_variables(&module) {
                let (approved, current) = (Shown::Nothing("(not shown)"), Shown::Nothing("(another value, not shown)"));
                let cause = format!("The variable {name} differs, and a value that is not known yet may depend on it.");
                let difference =
                    Difference::new(&format!("variable.{name}"), DifferenceKind::Variable, approved, current);
                findings.differences.push(Difference { cause: Some(cause), ..difference });
            }
        }
        for name in self.memo.waived.take() {
            if let Some(rule) = self.waiver(&name) {
                findings.tolerate(&format!("variable.{name}"), String::new(), rule.into());
            }
        }
    }
}

pub fn reads_local(origin: &Origin) -> bool {
    origin.dynamic || origin.sources().any(|source| source.locals().next().is_some())
}

pub fn instances<'p>(inputs: &'p Inputs, reference: &Text) -> impl Iterator<Item = &'p str> + use<'p> {
    inputs.referents.get(reference).into_iter().flatten().map(|(instance, _)| instance.as_str())
}

fn is_relevant(plan: &Plan, reference: &Text) -> bool {
    plan.inputs.relevant.binary_search(reference).is_ok()
}

/// Whether the same constants merely arrive through module variables of other names.
fn is_renaming(lost: &[&Term], gained: &[&Term]) -> bool {
    let constants = |terms: &[&Term]| {
        let value = |term: &&Term| term.value().filter(|_| matches!(term, Term::Constant { .. }));
        terms.iter().map(value).collect::<Option<BTreeSet<_>>>()
    };
    constants(lost).is_some_and(|values| Some(values) == constants(gained))
        && !lost.iter().any(|term| has_name(gained, term))
}

/// Whether the sorted terms have this constant or variable, with whatever value.
fn has_name(terms: &[impl Borrow<Term>], term: &Term) -> bool {
    // In the order of the terms themselves.
    fn name(term: &Term) -> (u8, &str, &str) {
        match term {
            Term::Constant { via, .. } => (0, via, ""),
            Term::Variable { name, part, .. } => (1, name, part),
            _ => (2, "", ""),
        }
    }
    term.value().is_some() && terms.binary_search_by(|it| name(it.borrow()).cmp(&name(term))).is_ok()
}

/// Names what an expression reads. Its values are never shown.
pub fn describe<'t>(sources: impl IntoIterator<Item = &'t Source>) -> String {
    let name = |term: &Term| match term {
        Term::Constant { .. } => "a constant".to_owned(),
        Term::Variable { name, .. } => format!("var.{name}"),
        Term::Object(name) | Term::Other(name) => without_tokens(name).into_owned(),
        Term::Local { name, .. } => name.to_string(),
    };
    let names: BTreeSet<_> = sources.into_iter().flat_map(|source| source.0.iter()).map(name).collect();
    if names.is_empty() { "no reference".to_owned() } else { first_few(names.iter()) }
}
