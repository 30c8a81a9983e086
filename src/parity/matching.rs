//! Pairs the effects of the current plan with approved ones, and reaches the verdict.

use foldhash::HashSet;

use super::context::{Context, Shared, Side};
use super::effect::{self, Part};
use super::findings::{Difference, DifferenceKind, Findings, Shown, Tolerance};
use super::proof::{self, Prover};
use super::update::is_phantom;
use super::{Approved, Comparison, Current, Standing, Usage, Verdict, blind_spots};
use crate::plan::{Action, Effect, Kind, Plan};
use crate::value::lookup;

const PHANTOM: Tolerance = Tolerance("phantom", "This update changes nothing.");
const DONE: Tolerance = Tolerance("done", "The current plan proves that this has happened.");
const ALLOWED_BEFORE: Tolerance =
    Tolerance("allowed_before", "An apply of this change was allowed at an earlier commit.");
const UNFINISHED: Tolerance =
    Tolerance("unfinished_replace", "This is the unfinished half of an approved replacement.");

/// An approved effect, with the index of its plan.
type Owned<'a> = (usize, &'a Effect);

struct Matcher<'a, 's> {
    baseline: &'a [Approved<'a>],
    current: &'a Plan,
    prover: Option<Prover<'a>>,
    /// Contexts in which nothing is done yet, one for each approved plan.
    plain: &'a [Context<'a, 's>],
    /// For each approved plan, the plans that were allowed before, against it.
    allowed_against: &'a [Vec<Context<'a, 's>>],
    findings: Findings,
    usage: Vec<Usage>,
    /// For each approved plan, whether the current one does only a part of it.
    partial: Vec<bool>,
}

pub fn run<'a>(shared: &'a Shared, baseline: &'a [Approved<'a>], current: Current<'a>) -> Comparison {
    let nothing = HashSet::default();
    let plain: Vec<_> = baseline.iter().map(|it| Context::new(shared, it.plan, current.plan, &nothing)).collect();
    let allowed = || baseline.iter().filter(|it| it.standing != Standing::Pending);
    let against =
        |owner: &Approved<'a>| allowed().map(|it| Context::new(shared, it.plan, owner.plan, &nothing)).collect();
    let allowed_against: Vec<_> = baseline.iter().map(against).collect();
    let alone = Context::new(shared, current.plan, current.plan, &nothing);
    let mut matcher = Matcher {
        baseline,
        current: current.plan,
        prover: current.state.map(Prover::new),
        plain: &plain,
        allowed_against: &allowed_against,
        findings: Findings::default(),
        usage: vec![Usage::default(); baseline.len()],
        partial: vec![false; baseline.len()],
    };
    let (phantoms, real): (Vec<_>, Vec<_>) =
        current.plan.effects.iter().partition(|effect| is_phantom(&alone, Side { plan: current.plan, effect }));
    let done = matcher.missing(&phantoms);
    if current.plan.effects.is_empty() {
        return Comparison::without_findings(Verdict::NoChanges, matcher.usage);
    }
    let context = |(approved, for_causes): (&Approved<'a>, _)| Context {
        commits: approved.commits,
        baseline_plans: baseline.iter().map(|other| other.plan).collect(),
        for_causes: Some(for_causes),
        ..Context::new(shared, approved.plan, current.plan, &done)
    };
    let contexts: Vec<_> = baseline.iter().zip(&plain).map(context).collect();
    for effect in &real {
        matcher.present(effect, &contexts, &alone);
    }
    for phantom in phantoms.iter().filter(|it| baseline.iter().all(|approved| approved.plan.effect(it) != Some(it))) {
        matcher.findings.tolerate(&phantom.address, String::new(), PHANTOM);
    }
    contexts.iter().for_each(|context| context.variables_behind_locals(&mut matcher.findings));
    matcher.checks();
    matcher.same_state();
    matcher.findings.once_each();
    let Matcher { findings: Findings { differences, tolerated, blind_spots: between_plans }, usage, partial, .. } =
        matcher;
    let verdict = match differences.is_empty() {
        false => Verdict::Mismatch,
        true if partial.contains(&true) => Verdict::Remainder,
        true => Verdict::Match,
    };
    let mut blind_spots = blind_spots::list(current.plan, &real, &phantoms);
    blind_spots.extend(between_plans);
    Comparison { verdict, differences, tolerated, blind_spots, has_phantom: !phantoms.is_empty(), usage }
}

impl<'a> Matcher<'a, '_> {
    fn is_phantom(&self, (plan, effect): Owned) -> bool {
        is_phantom(&self.plain[plan], Side { plan: self.baseline[plan].plan, effect })
    }

    /// Whether this effect was allowed at an earlier commit, in this plan or as part of another.
    fn was_allowed(&self, (index, effect): Owned) -> bool {
        let owner = &self.baseline[index];
        owner.standing != Standing::Pending
            || self.allowed_against[index].iter().any(|context| {
                let theirs = context.approved.effect(effect).filter(|it| it.action == effect.action);
                theirs.is_some_and(|theirs| effect::compare(context, theirs, effect).differences.is_empty())
            })
    }

    /// Judges the approved effects that the current plan lacks. Returns the addresses of those that are done.
    fn missing(&mut self, phantoms: &[&Effect]) -> HashSet<&'a str> {
        let is_idle = |effect: &Effect| phantoms.binary_search_by(|it| it.key().cmp(&effect.key())).is_ok();
        let (mut missing, mut claims, mut pending, mut done) = (Vec::new(), Vec::new(), Vec::new(), HashSet::default());
        for (index, approved) in self.baseline.iter().enumerate().filter(|(_, it)| it.standing != Standing::Spent) {
            for effect in &approved.plan.effects {
                let present = self.current.effect(effect);
                if present.is_some() && !is_idle(effect) {
                    pending.push(effect.address.as_str());
                } else if self.is_phantom((index, effect)) {
                    if present.is_none() {
                        self.findings.tolerate(&effect.address, String::new(), PHANTOM);
                    }
                } else if self.was_allowed((index, effect)) {
                    done.insert(effect.address.as_str());
                    if approved.standing == Standing::Pending {
                        self.partial[index] = true;
                        self.findings.tolerate(&effect.address, String::new(), ALLOWED_BEFORE);
                    }
                } else {
                    missing.push((index, effect));
                    match self.prover.as_ref().and_then(|it| it.evidence(&self.plain[index], effect, present.is_some()))
                    {
                        Some(evidence) => claims.push((approved.plan, effect, evidence)),
                        None => pending.push(effect.address.as_str()),
                    }
                }
            }
        }
        proof::drop_waiting(&mut claims, pending);
        let proven: HashSet<_> = claims.iter().map(|(_, effect, _)| std::ptr::from_ref(*effect)).collect();
        for (index, effect) in missing {
            if proven.contains(&std::ptr::from_ref(effect)) {
                done.insert(effect.address.as_str());
                self.partial[index] = true;
                self.findings.tolerate(&effect.address, String::new(), DONE);
                continue;
            }
            self.usage[index].outstanding = true;
            if !self.current.effects.is_empty() {
                let side = Side { plan: self.baseline[index].plan, effect };
                self.findings.differences.extend(effect::unmatched(&self.plain[index], side, DifferenceKind::Missing));
            }
        }
        done
    }

    /// The approved effects that `effect` may be, or be the unfinished half of.
    fn candidates(&self, effect: &Effect) -> Vec<Owned<'a>> {
        let deposed = effect.kind == Kind::Resource && effect.action == Action::Delete && !effect.variant.is_empty();
        let candidate = |(index, approved): (usize, &Approved<'a>)| {
            let replacement = || {
                let replaced =
                    approved.plan.resource(&effect.address).filter(|it| it.action.replaces() && it.action.destroys());
                // One approved replacement destroys one object.
                replaced.filter(|it| deposed && !self.current.effect(it).is_some_and(|now| now.action.destroys()))
            };
            Some((index, approved.plan.effect(effect).or_else(replacement)?))
                .filter(|_| approved.standing != Standing::Spent)
        };
        self.baseline.iter().enumerate().filter_map(candidate).collect()
    }

    fn present(&mut self, effect: &Effect, contexts: &[Context], alone: &Context) {
        let current = Side { plan: self.current, effect };
        let judge = |owned: Owned<'a>| (owned, effect::compare(&contexts[owned.0], owned.1, effect));
        let (equal, mut unequal): (Vec<_>, Vec<_>) =
            self.candidates(effect).into_iter().map(judge).partition(|(_, findings)| findings.differences.is_empty());
        unequal.retain(|(owned, _)| !self.is_phantom(*owned) && (equal.is_empty() || !self.was_allowed(*owned)));
        unequal.sort_by_key(|((index, _), _)| self.baseline[*index].standing == Standing::Pending);
        let Some(((index, approved), findings)) = unequal.pop() else {
            if equal.is_empty() {
                self.findings.differences.extend(effect::unmatched(alone, current, DifferenceKind::Added));
            }
            for ((index, approved), findings) in equal {
                self.usage[index].appears = true;
                self.findings.add(findings);
                contexts[index].providers(
                    Side { plan: self.baseline[index].plan, effect: approved },
                    current,
                    &mut self.findings,
                );
                if Part::of(approved, effect) != Part::Whole {
                    self.partial[index] = true;
                    self.findings.tolerate(&effect.address, String::new(), UNFINISHED);
                }
            }
            return;
        };
        self.usage[index].outstanding = true;
        if !equal.is_empty()
            || unequal.iter().any(|((other, _), _)| self.baseline[*other].standing == Standing::Pending)
        {
            let shown =
                (Shown::Note("two pull requests, each without the other".to_owned()), Shown::Note(effect.describe()));
            let conflict = Difference::new(&effect.address, DifferenceKind::Conflict, shown.0, shown.1);
            if !equal.is_empty() || findings.differences.iter().all(|it| !it.path.is_empty()) {
                self.findings.differences.push(conflict);
            }
        }
        self.findings.add(findings);
        contexts[index].providers(
            Side { plan: self.baseline[index].plan, effect: approved },
            current,
            &mut self.findings,
        );
    }

    fn checks(&mut self) {
        for (address, messages) in &self.current.failing_checks {
            let mut reviewed = self.baseline.iter().filter(|it| it.standing != Standing::Spent).peekable();
            if reviewed.peek().is_some() && reviewed.all(|it| lookup(&it.plan.failing_checks, address).is_none()) {
                let (approved, current) = (Shown::Nothing("(not failing)"), Shown::Value(Some(messages.clone())));
                self.findings.differences.push(Difference::new(address, DifferenceKind::Check, approved, current));
            }
        }
    }

    /// Against an empty or foreign state, every delete would look done.
    fn same_state(&mut self) {
        let Some(prover) = &self.prover else { return };
        if self.plain.iter().zip(&self.partial).any(|(context, partial)| *partial && !prover.is_same_state(context)) {
            let approved = Shown::Nothing("(has objects that the plan leaves alone)");
            let difference =
                Difference::new("state", DifferenceKind::State, approved, Shown::Nothing("(has none of them)"));
            let cause = Some("The job may use another backend or workspace.".to_owned());
            self.findings.differences.push(Difference { cause, ..difference });
        }
    }
}
