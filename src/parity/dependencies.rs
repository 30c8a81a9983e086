//! An effect with an unknown value is done only if the effects that the value refers to are.

use foldhash::HashMap;

use super::proof::Evidence;
use super::sources::instances;
use crate::plan::{Effect, Plan};
use crate::value::Text;

/// A missing effect whose own values show that it is done.
pub struct Claim<'a> {
    pub plan: &'a Plan,
    pub effect: &'a Effect,
    pub evidence: Evidence,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Dependency<'a> {
    Reference(*const Plan, &'a Text),
    /// All of a plan's `relevant_attributes`.
    Relevant(*const Plan),
}

impl Claim<'_> {
    fn dependencies(&self) -> impl Iterator<Item = Dependency<'_>> {
        let references = self.evidence.awaits.iter().map(|reference| Dependency::Reference(self.plan, reference));
        references.chain(self.evidence.awaits_relevant.then_some(Dependency::Relevant(self.plan)))
    }
}

/// Whether each claim holds. One that depends on an address that is `not_done`, or on a claim that fails, does not.
pub fn upheld<'a>(claims: &[Claim<'a>], mut not_done: Vec<&'a str>) -> Vec<bool> {
    // Two steps, from addresses to dependencies to claims, because many claims may share a
    // dependency on many addresses.
    let mut dependencies_on: HashMap<&str, Vec<Dependency>> = HashMap::default();
    let mut claims_with: HashMap<Dependency, Vec<usize>> = HashMap::default();
    for (index, claim) in claims.iter().enumerate() {
        let inputs = &claim.plan.inputs;
        for dependency in claim.dependencies() {
            let dependents = claims_with.entry(dependency).or_default();
            if dependents.is_empty() {
                let references = match dependency {
                    Dependency::Reference(_, reference) => std::slice::from_ref(reference),
                    Dependency::Relevant(_) => &inputs.relevant,
                };
                let addresses = references.iter().flat_map(|reference| instances(inputs, reference));
                for address in addresses.filter(|address| claim.plan.changes(address)) {
                    dependencies_on.entry(address).or_default().push(dependency);
                }
            }
            dependents.push(index);
        }
    }

    let mut holds = vec![true; claims.len()];
    while let Some(address) = not_done.pop() {
        for dependency in dependencies_on.remove(address).unwrap_or_default() {
            for index in claims_with.remove(&dependency).unwrap_or_default() {
                holds[index] = false;
                not_done.push(&claims[index].effect.address);
            }
        }
    }
    holds
}
