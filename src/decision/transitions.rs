//! What follows for a stack and its plans from a check, or from the outcome of an apply.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check::Check;
use super::{Authority, AuthorityKind, Order, Placement, PlanState, Stage};
use crate::ids::PlanId;
use crate::parity::{Standing, Verdict};

/// Each is about the stack and the commit of the check.
#[derive(Clone, Debug, PartialEq)]
pub enum Transition {
    /// Earlier commits are superseded from now on.
    AllowCommit,
    /// This commit becomes the stack's last apply.
    RecordApply,
    /// Unreviewed code up to this commit no longer counts.
    ClearCode,
    /// These plans are what the check answered to.
    AnswerTo(Vec<PlanId>),
    /// These plans, and their carried copies, become `Allowed`.
    AllowPlans(Vec<PlanId>),
    /// These plans, and their carried copies, become `Spent`.
    SpendPlans(Vec<PlanId>),
    /// No approved denial of this commit allows anything any more.
    EndDenials,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Applied,
    Failed,
}

/// `verdict` and `plans` are those of the check that allowed the apply.
pub fn after_outcome(outcome: Outcome, verdict: Verdict, plans: &[PlanId]) -> Vec<Transition> {
    match (outcome, verdict) {
        (Outcome::Failed, _) => vec![],
        // An empty plan, as with `-target`, carries nothing out. What it proves done was spent by its check.
        (Outcome::Applied, Verdict::NoChanges | Verdict::Errored | Verdict::Superseded) => vec![],
        (Outcome::Applied, _) => vec![Transition::SpendPlans(plans.to_vec()), Transition::EndDenials],
    }
}

/// For a plan whose merge became known only after an apply that contains it went ahead, as in an outage of GitHub.
pub fn after_late_merge(plan: PlanId, outcome: Option<Outcome>) -> Vec<Transition> {
    let mut transitions = vec![Transition::AnswerTo(vec![plan]), Transition::AllowPlans(vec![plan])];
    if outcome == Some(Outcome::Applied) {
        transitions.push(Transition::SpendPlans(vec![plan]));
    }
    transitions
}

pub(super) fn after_denial(check: &Check) -> Vec<Transition> {
    let baseline = check.baseline;
    let mut transitions = vec![Transition::AnswerTo([baseline.approved_ids(), baseline.unapproved_ids()].concat())];
    transitions.extend(after_drift(check));
    without_empty(transitions)
}

pub(super) fn after_allow(check: &Check, authority: &Authority) -> Vec<Transition> {
    use Transition::{AllowCommit, AllowPlans, AnswerTo, RecordApply, SpendPlans};
    let Check { history, baseline, plan, .. } = check;
    let verdict = plan.with_baseline.verdict;
    if verdict == Verdict::Errored || history.order != Order::Latest {
        return without_empty(after_drift(check));
    }

    // An apply that goes ahead without the baseline's authority may carry out the unapproved plans too.
    let by_denial = baseline.denial.is_some_and(|denial| authority.plans == [denial.id.plan()]);
    let mut answered = baseline.approved_ids();
    if by_denial && plan.is_partial {
        // What `-target` leaves out of a reviewed plan is still to be applied.
        let with_usage = baseline.approved.iter().zip(&plan.with_baseline.usage);
        answered = with_usage.filter(|(_, usage)| !usage.outstanding).map(|(approved, _)| approved.plan.id).collect();
    }
    if by_denial || authority.kind == AuthorityKind::ReportMode {
        answered.extend(baseline.unapproved_ids());
    }
    let mut transitions = vec![AnswerTo(answered.clone())];
    if verdict != Verdict::NoChanges {
        transitions.push(AllowPlans(answered));
    }
    transitions.extend(match (history.placement, plan.is_partial) {
        (Placement::OnBranch(_), false) => vec![AllowCommit, RecordApply, SpendPlans(finished_plans(check, authority))],
        // A plan of a part of the stack says nothing about the rest.
        (Placement::OnBranch(_), true) => vec![AllowCommit, SpendPlans(baseline.replaced.clone())],
        (Placement::WithoutApp, false) => vec![AllowCommit, SpendPlans(done_plans(check))],
        (Placement::WithoutApp, true) | (Placement::OffBranch(_) | Placement::Unknown, _) => vec![AllowCommit],
        // The merge may never come.
        (Placement::BeforeMerge, false) if verdict == Verdict::NoChanges => {
            vec![SpendPlans(applied_before_merge(check))]
        }
        (Placement::BeforeMerge, _) => vec![],
    });
    // A stack's first apply is where its history starts.
    let leaves_code = verdict == Verdict::NoChanges && history.last_apply.is_some() && check.has_uncleared_code();
    if transitions.contains(&RecordApply) && !leaves_code {
        transitions.push(Transition::ClearCode);
    }
    if verdict == Verdict::NoChanges && !plan.is_partial && baseline.denial.is_some() {
        transitions.push(Transition::EndDenials);
    }
    transitions.extend(after_drift(check));
    without_empty(transitions)
}

/// The drift that shows a plan as applied is gone after the next refresh, so even a denial records it.
fn after_drift(check: &Check) -> Vec<Transition> {
    let mut transitions = vec![Transition::SpendPlans(check.baseline.undone.clone())];
    if check.history.approved_denial.is_some() && check.baseline.denial.is_none() {
        transitions.push(Transition::EndDenials);
    }
    transitions
}

/// The plans that have no part in any later check.
fn finished_plans(check: &Check, authority: &Authority) -> Vec<PlanId> {
    let mut finished = [check.baseline.replaced.clone(), done_plans(check)].concat();
    if authority.kind != AuthorityKind::ReportMode {
        finished.extend(check.baseline.unapproved_ids());
    }
    finished
}

fn applied_before_merge(check: &Check) -> Vec<PlanId> {
    let unmerged = check.history.plans.iter().filter(|plan| plan.stage != Stage::Merged);
    unmerged.filter(|plan| matches!(plan.state, PlanState::Allowed { .. })).map(|plan| plan.id).collect()
}

/// The approved plans of which nothing is left to do.
fn done_plans(check: &Check) -> Vec<PlanId> {
    let compared = &check.plan.with_baseline;
    let mut done = Vec::new();
    for (approved, usage) in check.baseline.approved.iter().zip(&compared.usage) {
        let is_absent = !usage.appears && !usage.outstanding;
        if is_absent && (approved.standing == Standing::Allowed || compared.verdict == Verdict::NoChanges) {
            done.push(approved.plan.id);
        }
    }
    done
}

fn without_empty(mut transitions: Vec<Transition>) -> Vec<Transition> {
    transitions.retain(|transition| match transition {
        Transition::AnswerTo(plans) | Transition::AllowPlans(plans) | Transition::SpendPlans(plans) => {
            !plans.is_empty()
        }
        Transition::AllowCommit | Transition::RecordApply | Transition::ClearCode | Transition::EndDenials => true,
    });
    transitions
}
