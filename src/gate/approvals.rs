//! Approvals by hand: of a plan by an admin, and of a denial by whoever its quorum admits.

use std::sync::Arc;

use time::OffsetDateTime;

use super::Linked;
use super::access::{Found, forbidden};
use super::contents::{Contents, removed};
use super::notifier::Notifier;
use super::policies::Policies;
use super::questions::Questions;
use super::reviews::team_members;
use crate::decision::{ADMIN, Access, Applicant, Approval, ApprovalKind, DENIAL_APPROVAL_LASTS, Quorum, Transition};
use crate::error::{Code, Error, Result};
use crate::ids::Person;
use crate::store::checks::{self, CheckRow};
use crate::store::plans::{self, PlanRow};
use crate::store::repositories::RepositoryRow;
use crate::store::transitions::{self, Cause};
use crate::store::{Store, approvals, audit, stacks};

pub struct Approvals {
    pub(super) store: Store,
    pub(super) policies: Arc<Policies>,
    pub(super) questions: Arc<Questions>,
    pub(super) contents: Arc<Contents>,
    pub(super) notifier: Arc<Notifier>,
}

fn given_now(kind: ApprovalKind, by: &Person, reason: &str) -> Approval {
    let reason = Some(reason.trim().to_owned()).filter(|reason| !reason.is_empty());
    Approval { reason, ..Approval::new(kind, by, OffsetDateTime::now_utc()) }
}

pub(super) fn by_admin(kind: ApprovalKind, reason: &str) -> Approval {
    given_now(kind, &Person::new(ADMIN, None), reason)
}

impl Approvals {
    pub async fn approve_plan_as_admin(&self, plan: Found<PlanRow>, reason: &str) -> Result<PlanRow> {
        let Found { row: plan, repository } = plan;
        if plan.late {
            return Err(Code::NotApprovable
                .because("This plan came after the merge, so no check answers to it. Approve the denied check."));
        }
        if !plan.kept {
            return Err(removed());
        }
        let missing = || Error::not_found("plan");
        let mut tx = self.store.begin().await?;
        stacks::lock(&mut tx, repository.id, &plan.stack).await?;
        let plan = plans::get(&mut tx, plan.id).await?.ok_or_else(missing)?;
        if approvals::add(&mut tx, plan.id, &by_admin(ApprovalKind::Admin, reason)).await? {
            // A plan that checks passed over while it was unapproved counts again.
            if !plan.approved && plan.allowed_commit.is_none() {
                plans::unspend(&mut tx, plan.id).await?;
            }
            plans::set_approved(&mut tx, plan.id, true, &plan.notes).await?;
            audit::record(&mut tx, "admin", "plan.approved", &plan, reason).await?;
        }
        let approved = plans::get(&mut tx, plan.id).await?.ok_or_else(missing)?;
        self.notifier.commit_and_announce(tx, &repository, [plan.pull]).await?;
        Ok(approved)
    }

    pub async fn approve_denial_as_admin(&self, check: &Found<CheckRow>, reason: &str) -> Result<CheckRow> {
        let quorum = self.quorum_of(&check.row).await?;
        self.record(&check.repository, &check.row, quorum, &by_admin(ApprovalKind::Admin, reason)).await
    }

    pub async fn approve_denial(
        &self,
        repository: &Linked,
        check: &CheckRow,
        person: &Person,
        reason: &str,
    ) -> Result<CheckRow> {
        let quorum = self.quorum_of(check).await?;
        if quorum.is_outdated_by(&self.policies.latest(repository, &check.stack)) {
            return Err(Code::NotApprovable.because("The policy on who approves has changed since. Run the job again."));
        }
        let approval = self.admit(repository, quorum, person, reason).await?;
        self.record(repository, check, quorum, &approval).await
    }

    async fn quorum_of<'a>(&self, check: &'a CheckRow) -> Result<&'a Quorum> {
        let not_denied =
            || Code::NotApprovable.because(format!("This check is {}, which can't be approved.", check.status_text()));
        let quorum = check.quorum.as_ref().ok_or_else(not_denied)?;
        self.contents.plan(check.id.plan()).await?.ok_or_else(removed)?;
        Ok(quorum)
    }

    /// Asks GitHub no more than it must, since an emergency approver may be needed because GitHub is failing.
    async fn admit(&self, repository: &Linked, quorum: &Quorum, person: &Person, reason: &str) -> Result<Approval> {
        let gives_reason = !reason.trim().is_empty();
        let admit = |access: &Access| quorum.admit(&Applicant { person, access, gives_reason });
        let mut access = Access::default();
        let mut unanswered = None;
        for team in quorum.teams() {
            if admit(&access) == Ok(ApprovalKind::Emergency) {
                break;
            }
            match team_members(&self.questions, repository, &team).await {
                Ok(members) if person.is_among(&members) => access.teams.push(team),
                Ok(_) => {}
                Err(error) => unanswered = Some(error),
            }
        }
        if admit(&access) != Ok(ApprovalKind::Emergency) && quorum.admits_writers() {
            access.can_write = repository.remote.can_write(person).await?;
        }
        match admit(&access) {
            Ok(kind) => Ok(Approval { teams: access.teams, ..given_now(kind, person, reason) }),
            Err(refusal) => Err(unanswered.unwrap_or_else(|| forbidden(refusal))),
        }
    }

    async fn record(
        &self,
        repository: &RepositoryRow,
        check: &CheckRow,
        quorum: &Quorum,
        approval: &Approval,
    ) -> Result<CheckRow> {
        let missing = || Error::not_found("check");
        let mut tx = self.store.begin().await?;
        stacks::lock(&mut tx, repository.id, &check.stack).await?;
        let check = checks::get(&mut tx, check.id).await?.ok_or_else(missing)?;
        if let Some(approved_at) = check.approved_at {
            if check.ended || OffsetDateTime::now_utc() - approved_at > DENIAL_APPROVAL_LASTS {
                return Err(Code::NotApprovable.because(
                    "This denial's approval was used, was replaced or has expired. Run the job again for a new one.",
                ));
            }
            return Ok(check);
        }
        if !approvals::add(&mut tx, check.id.plan(), approval).await? {
            return Ok(check);
        }
        let approvals = checks::get(&mut tx, check.id).await?.ok_or_else(missing)?.approvals;
        let action = match (quorum.missing(&approvals), approval.kind) {
            (0, ApprovalKind::Emergency) => "check.approved_in_emergency",
            (0, _) => "check.approved",
            (_, _) => "check.partly_approved",
        };
        if quorum.missing(&approvals) == 0 {
            // A newer approved denial ends the older.
            transitions::write(&mut tx, &Cause::from(&check), &[Transition::EndDenials]).await?;
            checks::mark_approved(&mut tx, check.id).await?;
        }
        let actor = if approval.is_admins() { "admin".to_owned() } else { format!("user:{}", approval.approver) };
        audit::record(&mut tx, &actor, action, &check, approval.reason.as_deref().unwrap_or_default()).await?;
        let approved = checks::get(&mut tx, check.id).await?.ok_or_else(missing)?;
        self.notifier.commit_and_announce(tx, repository, check.pull).await?;
        Ok(approved)
    }
}
