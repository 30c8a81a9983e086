//! Whether two expressions have the same source.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use super::context::{Context, Origins};
use super::names::{first_few, shown_address};
use crate::plan::{Address, Inputs, Origin, Referent, Setting, Source, Term, share_a_digest, without_tokens};
use crate::rules::{Equivalence, Rule, Subject};
use crate::value::{Path, Segment, Text, lookup, segments};

/// `Err` holds the likely cause.
pub type Sameness = Result<(), String>;

pub const CODE_CHANGED: &str = "The code changed after the review.";

pub struct IgnoredAttribute<'s> {
    pub instance: Text,
    pub path: Path,
    pub rule: &'s Rule,
}

impl<'s> Context<'_, 's> {
    /// The user's rule that says to ignore a variable.
    pub fn waiver(&self, variable: &str) -> Option<&'s Rule> {
        if self.shared.rules.own.is_empty() {
            return None;
        }
        self.shared.rules_about(Subject::untyped(&format!("variable.{variable}"))).find(&[], Equivalence::Ignore)
    }

    /// Whether a variable is waived. If so, the report will list it as tolerated.
    pub fn use_waiver(&self, variable: &Text) -> bool {
        let is_waived = self.waiver(variable).is_some();
        if is_waived {
            self.memo.waived.borrow_mut().insert(variable.clone());
        }
        is_waived
    }

    /// Whether a rule says to ignore this attribute of a data source. If so, the report will list it as tolerated.
    pub fn use_ignore_rule(&self, reference: &str) -> bool {
        let is_ignored = self.ignore_rule(reference).is_some();
        if is_ignored {
            self.memo.ignored.borrow_mut().insert(reference.into());
        }
        is_ignored
    }

    pub fn ignore_rule(&self, reference: &str) -> Option<IgnoredAttribute<'s>> {
        let address = Some(Address::parse(reference)).filter(Address::is_data)?;
        let mut steps = segments(address.rest).peekable();
        let key = steps.next_if(|step| matches!(step, Segment::Key(_))).map_or("", Segment::text);
        let instance = &reference[..reference.len() - address.rest.len() + key.len()];
        let path: Path = steps.map(Segment::step).collect();
        let rules = self.shared.rules_about(Subject { type_name: address.type_name, address: instance });
        Some(IgnoredAttribute { rule: rules.find(&path, Equivalence::Ignore)?, instance: instance.into(), path })
    }

    /// The terms of `one` that `other` lacks, less waived variables whose value is all that differs.
    pub fn extra_terms<'t>(&self, one: &'t Source, other: &Source) -> Vec<&'t Term> {
        let is_waived = |term: &Term| match term {
            Term::Variable { name, .. } => has_name(&other.0, term) && self.use_waiver(name),
            _ => false,
        };
        one.0.iter().filter(|term| other.0.binary_search(term).is_err() && !is_waived(term)).collect()
    }

    /// Whether the code, or a variable traced to it, differs.
    pub fn written_differently(&self, approved: &Source, current: &Source) -> bool {
        if same_known_value(approved, current) {
            return false;
        }
        !self.extra_terms(approved, current).is_empty() || !self.extra_terms(current, approved).is_empty()
    }

    pub fn same_source(&self, approved: &Source, current: &Source) -> Sameness {
        if same_known_value(approved, current) {
            return Ok(());
        }
        self.same_terms(approved, current)?;
        if let Some(object) = current.objects().find(|object| !self.same_referents(object)) {
            return Err(format!("The value of {} changed.", shown_address(object)));
        }
        current.others().try_for_each(|reference| self.same_ephemeral_resource(reference))?;
        approved.locals().chain(current.locals()).try_for_each(|module| self.through_local(module))
    }

    /// The reference doesn't say which module it is in, so each resource of that name counts.
    fn same_ephemeral_resource(&self, reference: &Text) -> Sameness {
        if !reference.starts_with("ephemeral.") {
            return Ok(());
        }
        let resource = Text::from(Address::parse(reference).resource);
        // Noted first, since its arguments may lead back to one of its name.
        match self.memo.ephemeral_resources.borrow_mut().entry(resource.clone()) {
            Entry::Occupied(known) => return known.get().clone(),
            Entry::Vacant(entry) => entry.insert(Ok(())),
        };
        let is_same = |(address, current): &(Text, Setting)| {
            let Some(approved) = lookup(&self.approved.inputs.ephemeral_resources, address) else { return true };
            let [approved, current] = [approved, current].map(Setting::all_expressions);
            approved.len() == current.len()
                && approved.iter().zip(&current).all(|(a, b)| a.0 == b.0 && self.same_spelled_source(a.1, b.1).is_ok())
        };
        let mut named = self.current.inputs.ephemeral_resources.iter().filter(|it| it.0.ends_with(&*resource));
        let changed = || format!("The arguments of {} changed.", shown_address(&resource));
        let sameness = if named.all(|it| stacker::maybe_grow(256 << 10, 1 << 20, || is_same(it))) {
            Ok(())
        } else {
            Err(changed())
        };
        self.memo.ephemeral_resources.borrow_mut().insert(resource, sameness.clone());
        sameness
    }

    fn same_terms(&self, approved: &Source, current: &Source) -> Sameness {
        let lost = self.extra_terms(approved, current);
        let gained = self.extra_terms(current, approved);
        if is_renaming(&lost, &gained) {
            return Ok(());
        }
        // A term that is both lost and gained has another value.
        match gained.iter().find(|term| has_name(&lost, term)) {
            Some(Term::Variable { name, .. }) => return Err(format!("The variable {} differs.", shown_address(name))),
            Some(_) => return Err(CODE_CHANGED.to_owned()),
            None => {}
        }
        // Locals may come and go: what they hide is compared in `through_local`.
        let has_reference = |terms: &[&Term]| terms.iter().any(|term| !matches!(term, Term::Local { .. }));
        let has_local = |terms: &[&Term]| terms.iter().any(|term| matches!(term, Term::Local { .. }));
        let moved_into_a_local = has_local(&gained) && !approved.is_literal();
        let moved_out_of_a_local = has_local(&lost) && !current.is_literal();
        let explained = match (has_reference(&lost), has_reference(&gained)) {
            (false, false) => true,
            (true, false) => moved_into_a_local,
            (false, true) => moved_out_of_a_local,
            (true, true) => false,
        };
        if explained { Ok(()) } else { Err(CODE_CHANGED.to_owned()) }
    }

    /// For providers and provisioners, which `relevant_attributes` doesn't cover: nothing stands in
    /// for a reference that went into a local, nor for another local.
    pub fn same_spelled_source(&self, approved: &Source, current: &Source) -> Sameness {
        self.same_source(approved, current)?;
        let through_local = approved.reads_local() || current.reads_local();
        if through_local && self.written_differently(approved, current) { Err(CODE_CHANGED.to_owned()) } else { Ok(()) }
    }

    pub fn same_origin(&self, origins: &Origins, module: &Text) -> Sameness {
        let Origins { approved, current } = origins;
        match approved.source_count() == current.source_count() {
            true if approved.moved_in(current) => return Err(CODE_CHANGED.to_owned()),
            true => self.memo.same_origins.get(origins, || {
                origins.source_pairs().try_for_each(|(approved, current)| self.same_source(approved, current))
            })?,
            // Blocks that were written out have become a `dynamic` block, or the reverse.
            false if approved.dynamic != current.dynamic => {}
            false => return Err(CODE_CHANGED.to_owned()),
        }
        if approved.dynamic || current.dynamic { self.through_local(module) } else { Ok(()) }
    }

    /// Whether a reference reads the same values in both plans.
    pub fn same_referents(&self, reference: &Text) -> bool {
        let Some(approved) = self.approved.inputs.referents.get(reference) else { return true };
        let Some(current) = self.current.inputs.referents.get(reference) else { return true };
        let covered = |one: &[Referent], other: &[Referent]| {
            one.iter().all(|(instance, ours)| match lookup(other, instance) {
                // An instance that a plan makes anew has no value here: it is compared as an effect.
                _ if ours.is_empty() => true,
                Some(theirs) if theirs.is_empty() || share_a_digest(ours, theirs) => true,
                _ => self.done.contains(instance.as_str()),
            })
        };
        let mut memo = self.memo.referents.borrow_mut();
        *memo.entry(reference.clone()).or_insert_with(|| {
            covered(approved, current) && covered(current, approved) || self.use_ignore_rule(reference)
        })
    }

    /// Whether a value of this origin can have become known by effects that are proven done.
    pub fn follows_from_done(&self, origin: &Origin) -> bool {
        let inputs = &self.approved.inputs;
        // What is still to be made may have more known values now. They are compared as part of its own effect.
        let is_accounted_for = |it| self.done.contains(it) || self.approved.changes(it) && self.current.changes(it);
        let is_done = |reference: &Text| {
            let mut memo = self.memo.references_done.borrow_mut();
            *memo.entry(reference.clone()).or_insert_with(|| instances(inputs, reference).any(is_accounted_for))
        };
        let through_local = || {
            let still_relevant = &self.current.inputs.relevant;
            still_relevant.iter().any(is_done) && still_relevant.iter().all(|it| self.was_relevant(it))
        };
        origin.sources().any(|source| source.objects().any(is_done))
            || origin.reads_local() && *self.memo.local_done.get_or_init(through_local)
    }
}

pub fn instances<'p>(inputs: &'p Inputs, reference: &Text) -> impl Iterator<Item = &'p str> + use<'p> {
    inputs.referents.get(reference).into_iter().flatten().map(|(instance, _)| instance.as_str())
}

fn same_known_value(approved: &Source, current: &Source) -> bool {
    approved.value().is_some() && approved.value() == current.value()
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
