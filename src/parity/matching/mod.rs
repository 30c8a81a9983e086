//! Matches the effects of the current plan with the approved ones, and reaches the verdict.

mod coverage;
mod missing;
mod present;
mod state;

use foldhash::HashSet;

use super::context::{Context, Shared, Side};
use super::findings::{Difference, DifferenceKind, Findings, Shown, Tolerance};
use super::phantom::is_phantom;
use super::proof::Prover;
use super::saved::{report_provider_versions, state_differences};
use super::{Approved, Comparison, Current, Standing, Usage, Verdict, blind_spots, effect};
use crate::plan::{Effect, Plan};
use crate::value::lookup;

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
    matcher.compare_states();
    for approved in matcher.plans_in_use().collect::<Vec<_>>() {
        report_provider_versions(approved, plan, &mut matcher.findings);
    }
    matcher.finish(&real, &phantoms)
}

impl<'a> Matcher<'a, '_> {
    /// The plans that authorize something, with their indexes.
    fn unspent(&self) -> impl Iterator<Item = (usize, &'a Plan)> + use<'a> {
        let unspent = self.baseline.iter().enumerate().filter(|(_, it)| it.standing != Standing::Spent);
        unspent.map(|(index, approved)| (index, approved.plan))
    }

    /// The plans that the current one answers to. One that was applied earlier may be from before the state was moved.
    fn plans_in_use(&self) -> impl Iterator<Item = &'a Plan> {
        let is_in_use = |index: usize| match self.baseline[index].standing {
            Standing::Pending => self.usage[index].appears || self.usage[index].outstanding || self.is_remainder[index],
            Standing::Allowed | Standing::Spent => self.usage[index].appears,
        };
        self.unspent().filter(move |(index, _)| is_in_use(*index)).map(|(_, plan)| plan)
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
        let blind_spots = self.blind_spots(real, phantoms);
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
