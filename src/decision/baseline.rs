//! Sorts a stack's merged plans by what they may still authorize.

use super::{ApprovedDenial, MergedPlan, PlanState, PolicyInForce, StackHistory, Stage};
use crate::ids::{PlanId, Sha};
use crate::parity::{Standing, Undone};

#[derive(Default)]
pub struct Baseline<'a> {
    /// What the current plan is compared with, oldest first.
    pub approved: Vec<ApprovedPlan<'a>>,
    /// Plans with changes that nobody accepted.
    pub(super) unapproved: Vec<UnapprovedPlan<'a>>,
    /// Plans without changes, and those that a later one replaces.
    pub(super) replaced: Vec<PlanId>,
    /// Plans that were applied, though nobody reported it.
    pub(super) undone: Vec<PlanId>,
    /// The approved denial, unless it was applied too.
    pub denial: Option<&'a ApprovedDenial>,
}

pub struct ApprovedPlan<'a> {
    pub plan: &'a MergedPlan,
    pub standing: Standing,
    /// The pull request's head, then the commits that it became.
    pub commits: Vec<String>,
}

pub(super) struct UnapprovedPlan<'a> {
    pub plan: &'a MergedPlan,
    pub why: String,
}

impl<'a> Baseline<'a> {
    pub fn new(history: &'a StackHistory, policy: &PolicyInForce) -> Self {
        let too_old = |plan: &MergedPlan| policy.too_old(plan.uploaded_at, history.clock.now);
        let is_valid = |plan: &&MergedPlan| !plan.has_changes || is_accepted(plan) && too_old(plan).is_none();
        let valid: Vec<_> = history.plans.iter().filter(is_valid).collect();
        let denial = history.approved_denial.as_ref().filter(|it| !(it.is_used && it.undone == Undone::Yes));

        let mut baseline = Self { denial, ..Self::default() };
        for plan in &history.plans {
            if !plan.has_changes || valid.iter().any(|later| replaces(later, plan)) {
                baseline.replaced.push(plan.id);
                continue;
            }
            match (state_now(plan, &history.commit), too_old(plan)) {
                (PlanState::Spent, _) => baseline.undone.push(plan.id),
                (_, Some(why)) => baseline.unapproved.push(UnapprovedPlan { plan, why }),
                (PlanState::Unapproved, None) => {
                    baseline.unapproved.push(UnapprovedPlan { plan, why: plan.notes.join(" ") });
                }
                (PlanState::Allowed { at }, None) if at != history.commit => {
                    baseline.approved.push(ApprovedPlan::new(plan, Standing::Allowed, &history.commit));
                }
                (PlanState::Allowed { .. } | PlanState::Pending, None) => {
                    baseline.approved.push(ApprovedPlan::new(plan, Standing::Pending, &history.commit));
                }
            }
        }
        baseline
    }

    pub(super) fn approved_ids(&self) -> Vec<PlanId> {
        self.approved.iter().map(|it| it.plan.id).collect()
    }

    pub(super) fn unapproved_ids(&self) -> Vec<PlanId> {
        self.unapproved.iter().map(|it| it.plan.id).collect()
    }
}

impl<'a> ApprovedPlan<'a> {
    fn new(plan: &'a MergedPlan, standing: Standing, checked: &Sha) -> Self {
        let commits = [&plan.head].into_iter().chain(&plan.merge_commit).chain([checked]);
        Self { plan, standing, commits: commits.map(Sha::to_string).collect() }
    }
}

/// Where the merge is the approval, the merge queue stands for it. An open pull request doesn't.
fn is_accepted(plan: &MergedPlan) -> bool {
    plan.state != PlanState::Unapproved && (plan.stage != Stage::Open || !plan.approvals.is_empty())
}

/// A plan that was made on top of another's change already holds whatever is left of that one.
fn replaces(later: &MergedPlan, earlier: &MergedPlan) -> bool {
    let contains_its_merge = later.base_position.is_some_and(|base| base >= earlier.position);
    let is_stacked_on_it = later.base.as_ref() == Some(&earlier.head);
    earlier.position < later.position && contains_its_merge || earlier.id != later.id && is_stacked_on_it
}

fn state_now(plan: &MergedPlan, commit: &Sha) -> PlanState {
    match (&plan.state, plan.undone) {
        _ if !is_accepted(plan) => PlanState::Unapproved,
        (PlanState::Allowed { .. }, Undone::Yes) => PlanState::Spent,
        // A plan that corrects drift shows that drift until it is applied, and a job may ask twice before that.
        (PlanState::Allowed { at }, Undone::Possibly) if at != commit => PlanState::Spent,
        (state, _) => state.clone(),
    }
}
