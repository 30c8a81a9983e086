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
    Instance(&'a Text),
}

impl Claim<'_> {
    fn dependencies(&self) -> impl Iterator<Item = Dependency<'_>> {
        let references = self.evidence.awaits.iter().map(|reference| Dependency::Reference(self.plan, reference));
        let instances = self.evidence.awaits_instances.iter().map(Dependency::Instance);
        references.chain(instances).chain(self.evidence.awaits_relevant.then_some(Dependency::Relevant(self.plan)))
    }
}

/// Whether each claim holds. One that depends on an address that is `not_done`, or on a claim that fails, does not.
pub fn upheld<'c>(claims: &'c [Claim], mut not_done: Vec<&'c str>) -> Vec<bool> {
    // Two steps, from addresses to dependencies to claims, because many claims may share a
    // dependency on many addresses.
    let mut dependencies_on: HashMap<&str, Vec<Dependency>> = HashMap::default();
    let mut claims_with: HashMap<Dependency, Vec<usize>> = HashMap::default();
    for (index, claim) in claims.iter().enumerate() {
        let inputs = &claim.plan.inputs;
        for dependency in claim.dependencies() {
            let dependents = claims_with.entry(dependency).or_default();
            if dependents.is_empty() {
                let named_by =
                    |references: &'c [Text]| references.iter().flat_map(|it| instances(inputs, it)).collect();
                let addresses: Vec<_> = match dependency {
                    Dependency::Reference(_, reference) => named_by(std::slice::from_ref(reference)),
                    Dependency::Relevant(_) => named_by(&inputs.relevant),
                    Dependency::Instance(instance) => vec![instance.as_str()],
                };
                for address in addresses.into_iter().filter(|address| claim.plan.changes(address)) {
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
