//! The answer to a check: may this plan be applied at this commit?

use super::transitions::{after_allow, after_denial};
use super::{
    Approval, ApprovedDenial, Authority, AuthorityKind, Baseline, Change, MergedPlan, Order, Origin, Placement,
    PolicyInForce, Quorum, Reason, StackHistory, Transition, Unreviewed,
};
use crate::parity::{Comparison, Usage, Verdict};
use crate::policy::{Mode, StackFiles};

/// The plan that is being checked, and how it compares.
#[derive(Clone, Debug)]
pub struct CurrentPlan {
    pub with_baseline: Compared,
    /// With the plan of the baseline's approved denial, if there is one.
    pub with_denial: Option<Compared>,
    /// It did not look at the whole stack, as with `-target`.
    pub is_partial: bool,
    pub destroys: bool,
}

/// What a decision needs of a comparison.
#[derive(Clone, Debug)]
pub struct Compared {
    pub verdict: Verdict,
    /// For each of the baseline's approved plans, in order.
    pub usage: Vec<Usage>,
    pub has_blind_spots: bool,
    pub has_phantom: bool,
}

impl From<&Comparison> for Compared {
    fn from(comparison: &Comparison) -> Self {
        Self {
            verdict: comparison.verdict,
            usage: comparison.usage.clone(),
            has_blind_spots: comparison.depends_on_code,
            has_phantom: comparison.has_phantom,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Allow {
        authority: Authority,
        /// In report mode, why it would have been denied.
        despite: Option<Reason>,
        transitions: Vec<Transition>,
    },
    Deny {
        reason: Reason,
        /// `None` if nobody may.
        who_may_approve: Option<Quorum>,
        transitions: Vec<Transition>,
    },
    /// Nothing is recorded, and the job asks again.
    NotKnownYet,
}

/// Why a plan has no authority.
pub(super) enum Obstacle {
    Denied(Reason),
    NotKnownYet,
}

impl From<Reason> for Obstacle {
    fn from(reason: Reason) -> Self {
        Self::Denied(reason)
    }
}

/// What is decided on.
pub(super) struct Check<'a> {
    pub history: &'a StackHistory,
    pub policy: &'a PolicyInForce,
    pub baseline: &'a Baseline<'a>,
    pub plan: &'a CurrentPlan,
}

pub fn decide(history: &StackHistory, policy: &PolicyInForce, baseline: &Baseline, plan: &CurrentPlan) -> Decision {
    let check = Check { history, policy, baseline, plan };
    match (check.authority(), policy.mode()) {
        (Ok(authority), _) => {
            let transitions = after_allow(&check, &authority);
            Decision::Allow { authority, despite: None, transitions }
        }
        (Err(Obstacle::Denied(reason)), Mode::Report) => {
            let authority = Authority::without_approval(AuthorityKind::ReportMode);
            let transitions = after_allow(&check, &authority);
            Decision::Allow { authority, despite: Some(reason), transitions }
        }
        (Err(Obstacle::Denied(reason)), Mode::Enforce) => {
            let who_may_approve = Quorum::for_denial(&check, &reason);
            Decision::Deny { reason, who_may_approve, transitions: after_denial(&check) }
        }
        (Err(Obstacle::NotKnownYet), _) => Decision::NotKnownYet,
    }
}

impl Check<'_> {
    /// The rules, in the order in which they hold.
    fn authority(&self) -> Result<Authority, Obstacle> {
        let verdict = self.plan.with_baseline.verdict;
        if verdict == Verdict::Errored {
            return Err(Reason::Errored.into());
        }
        if verdict == Verdict::NoChanges {
            return Ok(Authority::without_approval(AuthorityKind::NoChanges));
        }
        match self.history.order {
            Order::Latest => {}
            Order::LaterCommitAllowed => return Err(Reason::LaterCommitAllowed.into()),
            Order::AllowedCommitRemoved => return Err(Reason::AllowedCommitRemoved.into()),
        }
        if let (Some(denial), Some(compared)) = (self.baseline.denial, &self.plan.with_denial)
            && compared.verdict.allows()
            && self.holds_here(denial)
        {
            return Ok(Authority::of_plan(denial.id.plan(), &denial.approvals));
        }
        match self.history.placement {
            Placement::WithoutApp | Placement::OnBranch(_) | Placement::BeforeMerge => {}
            Placement::OffBranch(why) => return Err(Reason::OffBranch(why).into()),
            Placement::Unknown => return Err(self.unanswered()),
        }
        self.require_known(self.history.changes_in_question())?;
        if let Some(problem) = self.policy.problem() {
            return Err(Reason::InvalidPolicy { problem: problem.clone() }.into());
        }
        if !verdict.allows() {
            return Err(self.why_no_match().into());
        }
        self.require_reviewed_code()?;
        self.require_second_person()?;
        let authorities = self.plans_carried_out().map(|plan| Authority::of_plan(plan.id, &plan.approvals));
        // A matching plan that carries out no approved one holds nothing but phantoms.
        Ok(authorities
            .reduce(Authority::together_with)
            .unwrap_or(Authority::without_approval(AuthorityKind::NoChanges)))
    }

    /// Reviewers can approve a pull request's head under `apply_before_merge`. That ends when it is no longer one.
    fn holds_here(&self, denial: &ApprovedDenial) -> bool {
        match self.history.placement {
            Placement::WithoutApp | Placement::OnBranch(_) | Placement::BeforeMerge => true,
            Placement::OffBranch(_) | Placement::Unknown => denial.approvals.iter().any(Approval::suffices_alone),
        }
    }

    pub(super) fn plans_carried_out(&self) -> impl Iterator<Item = &MergedPlan> {
        let with_usage = self.baseline.approved.iter().zip(&self.plan.with_baseline.usage);
        with_usage.filter(|(_, usage)| usage.appears).map(|(approved, _)| approved.plan)
    }

    fn why_no_match(&self) -> Reason {
        // A plan without changes was reviewed too, and this one differs from it.
        let has_empty_plan = self.history.plans.iter().any(|plan| !plan.has_changes);
        match self.baseline.unapproved.last() {
            Some(it) => Reason::NotApproved { plan: it.plan.id, pull: it.plan.pull, why: it.why.clone() },
            None if !self.baseline.approved.is_empty() || has_empty_plan => Reason::Mismatch,
            None => match self.history.plans.iter().rfind(|plan| self.baseline.undone.contains(&plan.id)) {
                Some(plan) => Reason::AlreadyUsed { pull: plan.pull },
                None => Reason::NoPlan,
            },
        }
    }

    fn unanswered(&self) -> Obstacle {
        let clock = self.history.clock;
        match &self.history.unanswered {
            Some(it) if clock.now - it.since >= clock.give_up_after => {
                Reason::Unanswered { question: it.question.clone() }.into()
            }
            _ => Obstacle::NotKnownYet,
        }
    }

    pub(super) fn require_known<'c>(&self, mut changes: impl Iterator<Item = &'c Change>) -> Result<(), Obstacle> {
        changes.try_for_each(|change| match change.origin {
            Origin::Pull { .. } | Origin::PartOfPull { .. } | Origin::DirectPush { .. } => Ok(()),
            Origin::Skipped => Err(Reason::CommitsSkipped { through: change.commit.clone() }.into()),
            Origin::Unknown => Err(self.unanswered()),
        })
    }

    /// A change can't narrow the stack's files for itself, nor can a later one for it.
    pub(super) fn files_for(&self, change: &Change) -> StackFiles {
        let in_force = self.policy.files();
        let files = change.policy.as_ref().map_or(in_force.clone(), |before| before.files.union(&in_force));
        files.without(&self.history.other_stacks)
    }

    pub(super) fn unreviewed(&self, change: &Change) -> Option<Unreviewed> {
        change.unreviewed(&self.files_for(change))
    }
}
