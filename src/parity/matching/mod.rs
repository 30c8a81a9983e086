//! Matches the effects of the current plan with the approved ones, and reaches the verdict.

mod missing;
mod present;

use foldhash::HashSet;

use super::context::{Context, Shared, Side};
use super::findings::{Difference, DifferenceKind, Findings, Shown, Tolerance};
use super::phantom::is_phantom;
use super::proof::Prover;
use super::saved::{report_provider_versions, state_differences, why_no_code};
use super::{Approved, Comparison, Current, Standing, Usage, Verdict, blind_spots, effect};
use crate::plan::{Effect, Plan};
use crate::rules::{Equivalence, Subject};
use crate::value::{Path, Segment, lookup, segments};

#[derive(Clone, Copy)]
struct ApprovedEffect<'a> {
    /// Its plan's index in the baseline.
    plan: usize,
    effect: &'a Effect,
}

/// Each list has one entry for each plan of the baseline.
struct Matcher<'a, 's> {
    baseline: &'a [Approved<'a>],
    current: &'a Plan,
    prover: Option<Prover<'a>>,
    /// The approved plan against the current one, before any effect is known to be done.
    initial: &'a [Context<'a, 's>],
    /// Each plan that was allowed earlier, against the approved plan.
    earlier: &'a [Vec<Context<'a, 's>>],
    usage: Vec<Usage>,
    /// Whether the current plan does only the rest of the approved one.
    is_remainder: Vec<bool>,
    findings: Findings,
}

pub fn run<'a>(shared: &'a Shared, baseline: &'a [Approved<'a>], current: Current<'a>) -> Comparison {
    let plan = current.plan;
    let nothing_done = HashSet::default();
    let context = |approved, current| Context::new(shared, approved, current, &nothing_done);
    let allowed_earlier = || baseline.iter().filter(|it| it.standing != Standing::Pending);
    let initial: Vec<_> = baseline.iter().map(|approved| context(approved.plan, plan)).collect();
    let earlier: Vec<_> =
        baseline.iter().map(|approved| allowed_earlier().map(|it| context(it.plan, approved.plan)).collect()).collect();
    let current_only = context(plan, plan);
    let mut matcher = Matcher {
        baseline,
        current: plan,
        prover: current.state.map(Prover::new),
        initial: &initial,
        earlier: &earlier,
        usage: vec![Usage::default(); baseline.len()],
        is_remainder: vec![false; baseline.len()],
        findings: Findings::default(),
    };

    let (phantoms, real): (Vec<_>, Vec<_>) =
        plan.effects.iter().partition(|effect| is_phantom(&current_only, Side { plan, effect }));
    let done = matcher.judge_missing(&phantoms);
    if plan.effects.is_empty() {
        // An empty plan of another state doesn't show that anything was applied.
        for (usage, approved) in matcher.usage.iter_mut().zip(baseline) {
            usage.outstanding |=
                !approved.plan.effects.is_empty() && !state_differences(approved.plan, plan).is_empty();
        }
        return Comparison::without_findings(Verdict::NoChanges, matcher.usage);
    }

    let knowing_done = |(approved, initial): (&Approved<'a>, _)| Context {
        commits: approved.commits,
        baseline_plans: baseline.iter().map(|it| it.plan).collect(),
        for_causes: Some(initial),
        ..Context::new(shared, approved.plan, plan, &done)
    };
    let contexts: Vec<_> = baseline.iter().zip(&initial).map(knowing_done).collect();
    for effect in &real {
        matcher.judge_present(effect, &contexts, &current_only);
    }
    matcher.tolerate_phantoms(&phantoms);
    for context in &contexts {
        context.variables_behind_locals(&mut matcher.findings);
    }
    matcher.compare_checks();
    matcher.compare_saved_plans();
    matcher.finish(&real, &phantoms)
}

impl<'a> Matcher<'a, '_> {
    /// The plans that authorize something, with their indexes.
    fn unspent(&self) -> impl Iterator<Item = (usize, &'a Plan)> + use<'a> {
        let unspent = self.baseline.iter().enumerate().filter(|(_, it)| it.standing != Standing::Spent);
        unspent.map(|(index, approved)| (index, approved.plan))
    }

    fn side(&self, approved: ApprovedEffect<'a>) -> Side<'a> {
        Side { plan: self.baseline[approved.plan].plan, effect: approved.effect }
    }

    fn is_pending(&self, approved: ApprovedEffect) -> bool {
        self.baseline[approved.plan].standing == Standing::Pending
    }

    fn is_phantom(&self, approved: ApprovedEffect<'a>) -> bool {
        is_phantom(&self.initial[approved.plan], self.side(approved))
    }

    /// Whether this effect was allowed at an earlier commit, in its own plan or as part of another.
    fn was_allowed(&self, approved: ApprovedEffect) -> bool {
        let effect = approved.effect;
        let has_it = |earlier: &Context| {
            let theirs = earlier.approved.effect(effect).filter(|it| it.action == effect.action);
            theirs.is_some_and(|theirs| effect::compare(earlier, theirs, effect).differences.is_empty())
        };
        !self.is_pending(approved) || self.earlier[approved.plan].iter().any(has_it)
    }

    fn tolerate_phantoms(&mut self, phantoms: &[&Effect]) {
        for phantom in phantoms {
            if self.baseline.iter().all(|approved| approved.plan.effect(phantom) != Some(phantom)) {
                self.findings.tolerate(&phantom.address, String::new(), Tolerance::PHANTOM);
            }
        }
    }

    fn compare_checks(&mut self) {
        if self.unspent().next().is_none() {
            return;
        }
        for (address, messages) in &self.current.failing_checks {
            let failed_at_review = self.unspent().any(|(_, plan)| lookup(&plan.failing_checks, address).is_some());
            if !failed_at_review {
                let approved = Shown::Nothing("(not failing)");
                let current = Shown::Value(Some(messages.clone()));
                self.findings.differences.push(Difference::new(address, DifferenceKind::Check, approved, current));
            }
        }
    }

    /// The plans that the current one answers to. One that was applied earlier may be from before the state was moved.
    fn plans_in_use(&self) -> impl Iterator<Item = &'a Plan> {
        let is_used =
            |index: usize| self.usage[index].appears || self.usage[index].outstanding || self.is_remainder[index];
        let is_pending = |index: usize| self.baseline[index].standing == Standing::Pending;
        let in_use = move |(index, _): &(usize, _)| self.usage[*index].appears || is_pending(*index) && is_used(*index);
        self.unspent().filter(in_use).map(|(_, plan)| plan)
    }

    fn compare_saved_plans(&mut self) {
        let mut differences = Vec::new();
        for approved in self.plans_in_use().collect::<Vec<_>>() {
            differences.extend(state_differences(approved, self.current));
            report_provider_versions(approved, self.current, &mut self.findings);
        }
        let rules = self.initial.first().map(|context| context.shared.rules_about(Subject::untyped("state")));
        differences.retain(|difference| {
            let path: Path = segments(&difference.path).map(Segment::step).collect();
            let rule = rules.as_ref().and_then(|rules| rules.find(&path, Equivalence::Ignore));
            rule.inspect(|rule| self.findings.tolerate("state", difference.path.clone(), (*rule).into())).is_none()
        });
        if differences.is_empty() {
            self.compare_states();
        }
        // It explains all the others.
        self.findings.differences.splice(0..0, differences);
    }

    fn why_json_alone(&self) -> Option<String> {
        let approved = self.plans_in_use().find_map(why_no_code);
        match (approved, why_no_code(self.current)) {
            (None, None) => None,
            (Some(approved), Some(current)) if approved == current => Some(format!("Of each plan, {current}.")),
            (_, Some(why)) => Some(format!("Of the current plan, {why}.")),
            (Some(why), None) => Some(format!("Of the approved plan, {why}.")),
        }
    }

    /// Against an empty or foreign state, every delete would look done.
    fn compare_states(&mut self) {
        let Some(prover) = &self.prover else { return };
        let mut remainders = self.initial.iter().zip(&self.is_remainder).filter(|(_, is_remainder)| **is_remainder);
        if remainders.any(|(context, _)| !prover.is_same_state(context)) {
            let approved = Shown::Nothing("(has objects that the plan leaves alone)");
            let current = Shown::Nothing("(has none of them)");
            self.findings.differences.push(Difference {
                cause: Some("The job may use another backend or workspace.".to_owned()),
                ..Difference::new("state", DifferenceKind::State, approved, current)
            });
        }
    }

    fn finish(mut self, real: &[&Effect], phantoms: &[&Effect]) -> Comparison {
        self.findings.once_each();
        let verdict = if !self.findings.differences.is_empty() {
            Verdict::Mismatch
        } else if self.is_remainder.contains(&true) {
            Verdict::Remainder
        } else {
            Verdict::Match
        };
        let json_alone = self.why_json_alone();
        let has_saved_plan = self.plans_in_use().chain([self.current]).any(|plan| plan.saved.is_some());
        let mut blind_spots =
            blind_spots::list(self.current, self.current.code().filter(|_| json_alone.is_none()), real, phantoms);
        for (index, approved) in self.unspent() {
            let had_no_files = approved.code().is_some_and(|code| !code.has_files) && self.usage[index].appears;
            if self.is_remainder[index] || had_no_files {
                blind_spots.extend(blind_spots::left_from_review(approved, self.current));
            }
        }
        let lost_its_code = self.current.saved.is_some() && self.current.code().is_none();
        if lost_its_code && self.plans_in_use().any(|plan| plan.code().is_some()) {
            blind_spots.push(blind_spots::of_unreadable_code());
        }
        blind_spots.extend(self.findings.blind_spots);
        let mut seen = HashSet::default();
        blind_spots.retain(|it| seen.insert((it.address.clone(), it.path.clone())));
        let depends_on_code = !blind_spots.is_empty() || blind_spots::has_hidden_values(self.current, real);
        Comparison {
            verdict,
            differences: self.findings.differences,
            tolerated: self.findings.tolerated,
            blind_spots,
            depends_on_code,
            json_alone: json_alone.filter(|_| has_saved_plan || depends_on_code),
            has_phantom: !phantoms.is_empty(),
            usage: self.usage,
        }
    }
}
