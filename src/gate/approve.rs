//! What people and jobs say after the fact: approvals by hand, outcomes and resets.

use time::OffsetDateTime;
use uuid::Uuid;

use super::Gate;
use super::access::{Caller, Scope, forbidden};
use crate::error::{Code, Error, Result};
use crate::github::Remote;
use crate::github::webhook::COMMAND;
use crate::policy::Quorum;
use crate::store::approvals::{self, ADMIN, Approval, ApprovalKind};
use crate::store::audit::{self, About};
use crate::store::checks::{self, CheckRow, Outcome};
use crate::store::plans::{self, PlanRow};
use crate::store::pulls::PullKey;
use crate::store::repositories::{self, Repository};

pub(super) fn approval(kind: ApprovalKind, approver: &str, reason: &str) -> Approval {
    let reason = Some(crate::store::storable(reason.trim())).filter(|reason| !reason.is_empty());
    Approval { kind, approver: approver.to_owned(), reason, at: OffsetDateTime::now_utc() }
}

impl Gate {
    pub async fn approve_plan(&self, caller: &Caller, id: Uuid, reason: &str) -> Result<PlanRow> {
        caller.require_admin()?;
        let (plan, repository) = self.plan_row(caller, id).await?;
        if plan.late {
            return Err(Code::NotApprovable
                .because("This plan came after the merge, so no check answers to it. Approve the denied check."));
        }
        self.plan(id).await?;
        let mut tx = self.store.begin().await?;
        repositories::touch_stack(&mut tx, repository.id, &plan.stack).await?;
        if approvals::add(&mut tx, id, &approval(ApprovalKind::Admin, ADMIN, reason)).await? {
            plans::approve(&mut tx, id).await?;
            audit::record(&mut tx, &caller.name(), "plan.approved", &plan, reason).await?;
        }
        self.announce(tx, &repository, [plan.pull]).await?;
        Ok(self.plan_row(caller, id).await?.0)
    }

    /// Approves exactly the plan that a check denied. The caller is the admin, or a person.
    pub async fn approve_check(&self, caller: &Caller, id: Uuid, reason: &str) -> Result<CheckRow> {
        if !matches!(caller, Caller::Person { .. }) {
            caller.require_admin()?;
        }
        let (check, repository) = self.check_row(caller, Scope::Read, id).await?;
        let not_denied =
            || Code::NotApprovable.because(format!("This check is {}, which can't be approved.", check.status_text()));
        let quorum = check.quorum.as_ref().ok_or_else(not_denied)?;
        self.plan(id).await?;
        let (approval, alone) = match (caller, self.remote(&repository)) {
            (Caller::Person { login, .. }, remote) => {
                let remote = remote?.ok_or_else(|| forbidden("There is no GitHub App."))?;
                (
                    approval(ApprovalKind::Difference, login, reason),
                    suffices_alone(&remote, quorum, login, reason).await?,
                )
            }
            _ => (approval(ApprovalKind::Admin, ADMIN, reason), true),
        };
        let mut tx = self.store.begin().await?;
        repositories::touch_stack(&mut tx, repository.id, &check.stack).await?;
        let is_new = approvals::add(&mut tx, id, &approval).await?;
        let enough = alone || approvals::count(&mut tx, id).await? >= quorum.required as i64;
        if enough {
            checks::approve(&mut tx, id).await?;
        }
        if is_new || enough && check.approved_at.is_none() {
            let action = match caller {
                Caller::Person { .. } if alone => "check.approved_in_emergency",
                _ if enough => "check.approved",
                _ => "check.partly_approved",
            };
            audit::record(&mut tx, &caller.name(), action, &check, reason).await?;
        }
        self.announce(tx, &repository, check.pull).await?;
        Ok(self.check_row(caller, Scope::Read, id).await?.0)
    }

    /// Carries out the `/planparity approve` comments that are new. Reading them all again makes a
    /// lost webhook harmless.
    pub async fn obey_commands(&self, repository: &Repository, remote: &Remote, key: PullKey) -> Result<()> {
        let handled = key.commands(&mut *self.store.db().await?).await?;
        let denials = checks::of_pull(&mut *self.store.db().await?, key).await?;
        if !denials.iter().any(CheckRow::awaits_approval) {
            return Ok(());
        }
        for comment in remote.comments(key.number).await? {
            let line = comment.body.trim_start().lines().next().unwrap_or_default();
            let mut words = line.split_whitespace();
            let is_new = words.next() == Some(COMMAND) && handled.iter().all(|(id, _)| *id != comment.id);
            let Some(user) = comment.user.as_ref().filter(|_| is_new) else { continue };
            let id =
                words.next().filter(|verb| *verb == "approve").and(words.next()).and_then(|id| id.parse::<Uuid>().ok());
            let reason = words.chain(comment.body.trim_start().lines().skip(1)).collect::<Vec<_>>().join(" ");
            let person =
                Caller::Person { login: user.login.clone(), repositories: repository.github_id.into_iter().collect() };
            let done = match id.filter(|id| denials.iter().any(|check| check.id == *id)) {
                // Writers can edit other people's comments.
                _ if comment.updated_at != comment.created_at => {
                    Err(forbidden("An edited comment doesn't count. Write a new one."))
                }
                Some(id) => self.approve_check(&person, id, &reason).await.map(drop),
                None => Err(forbidden(format!(
                    "Write \"{COMMAND} approve CHECK_ID\", with the id of a denial on this pull request."
                ))),
            };
            let refusal = match done {
                Err(error) if error.code.status() >= 500 => return Err(error),
                done => done.err().map(|error| format!("The command by {} was refused. {error}", user.login)),
            };
            key.save_command(&mut *self.store.db().await?, comment.id, refusal.as_deref()).await?;
        }
        Ok(())
    }

    /// Repeating an outcome changes nothing.
    pub async fn report_outcome(&self, caller: &Caller, id: Uuid, outcome: Outcome) -> Result<CheckRow> {
        let (check, repository) = self.check_row(caller, Scope::Check, id).await?;
        self.question(caller, &repository, &check.stack, &check.commit).await?;
        let mut tx = self.store.begin().await?;
        repositories::touch_stack(&mut tx, repository.id, &check.stack).await?;
        let check = checks::get(&mut tx, id).await?.unwrap_or(check);
        if check.outcome == Some(outcome) {
            return Ok(check);
        }
        if check.outcome.is_some() || !check.allowed && check.enforced {
            return Err(Code::OutcomeConflict
                .because(format!("This check is {}. Ask for a new check before each apply.", check.status_text())));
        }
        let pulls = checks::save_outcome(&mut tx, &check, outcome).await?;
        audit::record(&mut tx, &caller.name(), &format!("check.{outcome}"), &check, "").await?;
        self.announce(tx, &repository, pulls.into_iter().chain(check.pull)).await?;
        Ok(CheckRow { outcome: Some(outcome), ..check })
    }

    /// After a force-push, or to roll back on purpose: forgets which commits were allowed.
    pub async fn reset(&self, caller: &Caller, repository: &Repository, stack: &str, reason: &str) -> Result<()> {
        let mut tx = self.store.begin().await?;
        if !repositories::stack_names(&mut tx, repository.id).await?.iter().any(|name| name == stack) {
            return Err(Error::not_found("stack"));
        }
        let id = repositories::touch_stack(&mut tx, repository.id, stack).await?;
        repositories::reset_stack(&mut tx, id).await?;
        let about = About { repository: Some(repository.id), stack: Some(id), ..About::default() };
        audit::record(&mut tx, &caller.name(), "stack.reset", about, reason).await?;
        self.announce(tx, repository, []).await
    }
}

/// Whether this person may approve: `true` as an emergency approver, `false` as one of the quorum.
async fn suffices_alone(remote: &Remote, quorum: &Quorum, login: &str, reason: &str) -> Result<bool> {
    let emergency = remote.is_among(login, &quorum.emergency_approvers).await?;
    let why = if emergency && !reason.trim().is_empty() {
        return Ok(true);
    } else if quorum.excluded.contains(&login.to_lowercase()) {
        "The author of a change can't approve it."
    } else if !remote.can_write(login).await? {
        "Approving needs write access."
    } else if !quorum.approvers.is_empty() && !remote.is_among(login, &quorum.approvers).await? {
        "Only this stack's approvers can approve."
    } else {
        return Ok(false);
    };
    Err(forbidden(if emergency { "An emergency approval needs a reason." } else { why }))
}
