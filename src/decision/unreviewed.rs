//! When a plan matches what was approved, and is denied all the same for code that nobody reviewed.

use super::check::{Check, Obstacle};
use super::{Approval, ApprovalKind, Change, Files, MergedPlan, Origin, PlanState, Reason, Unreviewed};
use crate::policy;

impl Check<'_> {
    /// What a plan doesn't show is covered only by the review of the code.
    pub(super) fn require_reviewed_code(&self) -> Result<(), Obstacle> {
        let compared = &self.plan.with_baseline;
        if compared.has_phantom
            && let Some(unreviewed) = self.history.uncleared_changes().find_map(|change| self.unreviewed(change))
        {
            return Err(Reason::UnreviewedSinceApply(unreviewed).into());
        }
        for plan in self.plans_carried_out().filter(|plan| plan.has_blind_spots || compared.has_blind_spots) {
            let reviewed_on = plan.reviewed_position.unwrap_or(self.history.followed_after);
            self.require_known(self.history.changes_after(reviewed_on))?;
            // A plan with blind spots is approved only together with its own pull request's code.
            let is_covered = |change: &Change| {
                plan.has_blind_spots && matches!(change.origin, Origin::Pull { number, .. } if number == plan.pull)
            };
            let mut since_review = self.history.changes_after(reviewed_on).filter(|change| !is_covered(change));
            if let Some(unreviewed) = since_review.find_map(|change| self.unreviewed(change)) {
                return Err(Reason::UnreviewedSinceReview(unreviewed).into());
            }
        }
        Ok(())
    }

    /// A plan also holds what was merged or pushed before it and never applied. Where that had no review of its own, the
    /// plan's reviewers stand in, so they must be enough, and must not be its authors.
    pub(super) fn require_second_person(&self) -> Result<(), Obstacle> {
        for plan in self.plans_carried_out().filter(|plan| !plan.approvals.iter().any(Approval::is_admins)) {
            for change in self.history.uncleared_changes().filter(|change| plan.is_on_top_of(change)) {
                if let Some(unreviewed) = self.unapproved(change).filter(|_| !self.stands_in_for(plan, change)) {
                    return Err(Reason::UnreviewedBeneath { change: unreviewed, pull: plan.pull }.into());
                }
            }
        }
        Ok(())
    }

    /// Names a change whose code or whose plan lacks its review.
    fn unapproved(&self, change: &Change) -> Option<Unreviewed> {
        if matches!(&change.files, Files::Listed(files) if files[..] == [policy::FILE]) {
            return None;
        }
        let is_its_plan = |plan: &&MergedPlan| Some(plan.pull) == change.pull() && plan.has_changes;
        let unapproved_plan =
            self.history.plans.iter().filter(is_its_plan).find(|it| it.state == PlanState::Unapproved);
        self.unreviewed(change).or(unapproved_plan.map(|plan| Unreviewed::Pull(plan.pull)))
    }

    fn stands_in_for(&self, plan: &MergedPlan, change: &Change) -> bool {
        let reviews = plan.approvals.iter().filter(|approval| approval.kind != ApprovalKind::Merge);
        let reviewers: Vec<_> = reviews.map(Approval::person).collect();
        let count_then = change.policy.as_ref().map_or(u8::MAX, |policy| policy.required_approvals);
        let mut required = usize::from(count_then.min(self.policy.required_approvals()));
        // An empty plan has shown that the change does nothing so far, so a bot's merge needs no reviewer for it.
        if self.history.last_apply.is_some_and(|empty_plan| change.position <= empty_plan) {
            required = required.min(reviewers.len());
        }
        let has_enough_others =
            |author| reviewers.iter().filter(|reviewer| !reviewer.is_among(author)).count() >= required;
        change.authors().into_iter().all(has_enough_others)
    }

    /// Whether a change that still counts is unreviewed, or may be.
    pub(super) fn has_uncleared_code(&self) -> bool {
        self.history.uncleared_changes().any(|change| self.unreviewed(change).is_some())
    }
}
