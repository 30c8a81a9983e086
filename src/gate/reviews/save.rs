//! Writes an assessment, unless what it was made from has changed meanwhile.

use super::{Assessed, AssessedPlan, Assessor, Landing};
use crate::decision::{Assessment, CodeReview, Stage, after_late_merge};
use crate::error::Result;
use crate::store::audit::{self, About};
use crate::store::commits::BranchKey;
use crate::store::plans::{self, PlanRow};
use crate::store::pulls::{Freeze, PullAssessment};
use crate::store::transitions::{self, Cause};
use crate::store::{Db, approvals, checks, stacks};

const ACTOR: &str = "github";

#[derive(PartialEq)]
pub(super) enum Saved {
    Done,
    /// Nothing was written, and the assessment must be made again.
    Outdated,
}

fn count_in_time(uploads: &[PlanRow]) -> usize {
    uploads.iter().filter(|plan| !plan.late).count()
}

fn has_same_approvals(plan: &PlanRow, assessment: &Assessment) -> bool {
    let from_github: Vec<_> = plan.approvals.iter().filter(|approval| !approval.is_admins()).collect();
    from_github.len() == assessment.approvals.len() && from_github.iter().all(|it| assessment.approvals.contains(it))
}

/// An admin's approval stands whatever the reviews say.
fn is_approved(plan: &PlanRow, assessment: &Assessment) -> bool {
    assessment.approved || plan.has_admins_approval()
}

fn is_saved(plan: &PlanRow, assessment: &Assessment) -> bool {
    has_same_approvals(plan, assessment)
        && plan.approved == is_approved(plan, assessment)
        && plan.notes == assessment.notes
        && (plan.has_admins_approval() || plan.carried_from == assessment.carried_from)
}

impl Assessor<'_> {
    pub(super) async fn save(&self, assessed: &Assessed) -> Result<Saved> {
        let mut tx = self.reviews.store.begin().await?;
        let stored = self.read.save(&mut tx, self.key).await?;
        let uploads_now = plans::of_pull(&mut tx, self.key).await?;
        let was_overtaken = stored.assessed_at > Some(self.read.asked_at);
        let is_outdated = match self.landing {
            _ if stored.frozen_at.is_some() => return Ok(Saved::Done),
            Some(_) => count_in_time(&uploads_now) != count_in_time(&assessed.uploads),
            None if was_overtaken => return Ok(Saved::Done),
            None => {
                stored.merged_at.is_some()
                    || stored.head != assessed.record.head
                    || stored.base_branch != self.pull().target_branch()
            }
        };
        if is_outdated {
            return Ok(Saved::Outdated);
        }

        let mut accepted_for = Vec::new();
        for AssessedPlan { plan, assessment } in &assessed.current_plans {
            let now = uploads_now.iter().find(|it| it.id == plan.id).unwrap_or(plan);
            accepted_for.extend(now.has_admins_approval().then(|| now.stack.clone()));
            let needs_writing = self.landing.is_some() || !is_saved(now, assessment);
            if needs_writing && self.save_plan(&mut tx, assessed, plan, assessment).await? == Saved::Outdated {
                return Ok(Saved::Outdated);
            }
        }
        let code_review = CodeReview::new(&assessed.record, accepted_for);
        let assessment = PullAssessment {
            began_at: self.read.asked_at,
            head: &assessed.record.head,
            changes_policy: assessed.policy_change.is_proposed,
            policy_problem: assessed.policy_change.problem.as_deref(),
            code_review: Some(&code_review),
            pushes: &assessed.record.pushes,
        };
        self.key.save_assessment(&mut tx, &assessment).await?;

        let mut to_publish = None;
        if let Some(landing) = self.landing {
            self.freeze(&mut tx, landing, &code_review).await?;
            if !uploads_now.is_empty() {
                audit::record(&mut tx, ACTOR, "pull.frozen", About::pull(self.key, &assessed.record.head), "").await?;
                to_publish = Some(self.key.number);
            }
        }
        self.reviews.notifier.commit_and_announce(tx, self.repository, to_publish).await?;
        Ok(Saved::Done)
    }

    async fn save_plan(
        &self,
        db: &mut Db,
        assessed: &Assessed,
        plan: &PlanRow,
        assessment: &Assessment,
    ) -> Result<Saved> {
        // Without the lock, this could undo an admin's approval, or carry one that an apply has just used.
        stacks::lock(db, self.key.repository, &plan.stack).await?;
        let uploads = plans::of_stack_in_pull(db, self.key, plan.stack_id).await?;
        let was_unspent =
            |now: &PlanRow| assessed.uploads.iter().any(|then| then.id == now.id && then.spent_at.is_none());
        if uploads.iter().any(|now| now.spent_at.is_some() && was_unspent(now)) {
            return Ok(Saved::Outdated);
        }
        let plan = uploads.iter().find(|it| it.id == plan.id).unwrap_or(plan);

        let approved = is_approved(plan, assessment);
        plans::set_approved(db, plan.id, approved, &assessment.notes).await?;
        if !plan.has_admins_approval() {
            plans::set_carried_from(db, plan.id, assessment.carried_from).await?;
        }
        let deploy_branch = self.reviews.policies.deploy_branch(self.repository, &plan.stack);
        if let Some(landing) = self.landing.filter(|_| deploy_branch == self.pull().target_branch()) {
            self.mark_merged(db, plan, landing).await?;
        }
        if !has_same_approvals(plan, assessment) || approved != plan.approved {
            approvals::replace(db, plan.id, &assessment.approvals).await?;
            let given: Vec<_> =
                assessment.approvals.iter().map(|it| format!("{} ({})", it.approver, it.kind)).collect();
            let action = if approved { "plan.approved" } else { "plan.unapproved" };
            audit::record(db, ACTOR, action, plan, &given.join(", ")).await?;
        }
        Ok(Saved::Done)
    }

    async fn mark_merged(&self, db: &mut Db, plan: &PlanRow, landing: &Landing<'_>) -> Result<()> {
        plans::mark_merged(db, plan.id).await?;
        let Some(merge_commit) = landing.merge_commit else { return Ok(()) };
        let branch = BranchKey { repository: self.key.repository, name: self.pull().target_branch() };
        for check in checks::went_ahead_without(db, branch, plan, merge_commit).await? {
            if !check.plans.contains(&plan.id) {
                checks::add_plan(db, check.id, plan.id).await?;
                transitions::write(db, &Cause::from(&check), &after_late_merge(plan.id, check.outcome)).await?;
            }
        }
        Ok(())
    }

    async fn freeze(&self, db: &mut Db, landing: &Landing<'_>, code_review: &CodeReview) -> Result<()> {
        let lacks_review_for = |stack: &String| {
            let policy = self.reviews.policies.resolve(self.repository, stack, landing.policy_before);
            landing.files.touch(&policy.files) && !code_review.is_permitted(&policy, &policy.files, Stage::Merged)
        };
        let unreviewed_source = stacks::names(db, self.key.repository).await?.iter().any(lacks_review_for);
        let freeze = Freeze { merge_commit: landing.merge_commit, policy: landing.policy_before, unreviewed_source };
        Ok(self.key.freeze(db, &freeze).await?)
    }
}
