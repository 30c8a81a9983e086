//! When a plan matches what was approved, and is denied all the same for code that nobody reviewed.

use super::check::{Check, Obstacle};
use super::{Approval, ApprovalKind, Change, Files, MergedPlan, Origin, PlanState, Reason, Unreviewed};
use crate::policy::{self, Policy};

/// What earlier checks show about the effects of a change.
#[derive(Clone, Copy)]
enum Evidence {
    Denied,
    NotChecked,
    /// A plan with it was empty, or it is from before the stack's first apply.
    Harmless,
}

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
        let history = self.history;
        for plan in self.plans_carried_out().filter(|plan| !plan.approvals.iter().any(Approval::is_admins)) {
            let uncleared = history.changes_after(history.cleared_through.unwrap_or(history.followed_after));
            for change in uncleared.filter(|it| it.position <= plan.position && it.pull() != Some(plan.pull)) {
                let was_denied = history.denied_at.iter().any(|at| (change.position..plan.position).contains(at));
                let evidence = match history.last_apply {
                    _ if was_denied => Evidence::Denied,
                    Some(last_apply) if change.position > last_apply => Evidence::NotChecked,
                    Some(_) | None => Evidence::Harmless,
                };
                if let Some(unreviewed) = self.unapproved(change, evidence)
                    && !self.stands_in_for(plan, change, evidence)
                {
                    return Err(Reason::UnreviewedBeneath { change: unreviewed, pull: plan.pull }.into());
                }
            }
        }
        Ok(())
    }

    /// Names a change whose code or whose plan lacks its review.
    fn unapproved(&self, change: &Change, evidence: Evidence) -> Option<Unreviewed> {
        let is_only_the_policy = matches!(&change.files, Files::Listed(files) if files[..] == [policy::FILE]);
        let its_plan = self.history.plans.iter().find(|plan| Some(plan.pull) == change.pull() && plan.has_changes);
        match (its_plan, evidence) {
            (Some(plan), _) if plan.state == PlanState::Unapproved => Some(Unreviewed::Pull(plan.pull)),
            // Its effects were reviewed, whatever became of its code.
            (Some(_), _) => None,
            (None, _) if is_only_the_policy => None,
            (None, Evidence::Denied) => change.unreviewed(&self.files_for(change).with_markdown()),
            (None, Evidence::NotChecked | Evidence::Harmless) => self.unreviewed(change),
        }
    }

    fn stands_in_for(&self, plan: &MergedPlan, change: &Change, evidence: Evidence) -> bool {
        let reviews = plan.approvals.iter().filter(|approval| approval.kind != ApprovalKind::Merge);
        let reviewers: Vec<_> = reviews.map(Approval::person).collect();
        let required_by = |policy: &Policy| {
            let to_destroy = if self.plan.destroys { policy.extra_approvals_to_destroy } else { 0 };
            let usual = match &change.origin {
                Origin::Pull { review, .. } | Origin::PartOfPull { review, .. } => review.required_approvals(policy),
                Origin::DirectPush { .. } | Origin::Unknown | Origin::Skipped => policy.required_approvals.into(),
            };
            usual + usize::from(to_destroy)
        };
        let required_then = change.policy.as_deref().map_or(usize::MAX, required_by);
        let required = required_then.min(required_by(self.policy.before_commit()));
        let required = match evidence {
            Evidence::Denied | Evidence::NotChecked => required,
            // A bot's merge needs no reviewer for it. But its authors can't be the reviewers.
            Evidence::Harmless => required.min(reviewers.len()),
        };
        let has_enough_others =
            |author| reviewers.iter().filter(|reviewer| !reviewer.is_among(author)).count() >= required;
        change.authors().into_iter().all(has_enough_others)
    }

    /// Whether a change that still counts is unreviewed, or may be.
    pub(super) fn has_uncleared_code(&self) -> bool {
        self.history.uncleared_changes().any(|change| self.unreviewed(change).is_some())
    }
}
