//! Turns rows into the API's types, so that a new column is not a new field by accident.

use uuid::Uuid;

use crate::api;
use crate::decision::Approval;
use crate::gate::{PullOverview, StackOverview};
use crate::store::audit::AuditRow;
use crate::store::checks::CheckRow;
use crate::store::credentials::TokenRow;
use crate::store::jobs::JobRow;
use crate::store::lists::DenialCauseRow;
use crate::store::plans::PlanRow;
use crate::store::pulls::PullRow;
use crate::store::repositories::RepositoryRow;

pub fn page<T>(rows: Vec<impl Into<T>>, next: Option<Uuid>) -> axum::Json<api::Page<T>> {
    axum::Json(api::Page { items: all(rows), next })
}

fn all<T>(rows: Vec<impl Into<T>>) -> Vec<T> {
    rows.into_iter().map(Into::into).collect()
}

impl From<RepositoryRow> for api::Repository {
    fn from(row: RepositoryRow) -> Self {
        Self {
            name: row.name,
            github_id: row.github_id,
            installation: row.installation,
            default_branch: row.default_branch,
        }
    }
}

impl From<Approval> for api::Approval {
    fn from(row: Approval) -> Self {
        Self { kind: row.kind, approver: row.approver, reason: row.reason, at: row.at }
    }
}

impl From<PlanRow> for api::Plan {
    fn from(row: PlanRow) -> Self {
        Self {
            id: row.id,
            fingerprint: row.fingerprint,
            repository: row.repository,
            stack: row.stack,
            pr: row.pull,
            commit: row.commit,
            base: row.base,
            base_branch: row.base_branch,
            summary: row.summary.0,
            blind: row.blind,
            late: row.late,
            uploaded_by: row.uploaded_by,
            uploaded_at: row.uploaded_at,
            published_at: row.published_at,
            approved: row.approved,
            approvals: all(row.approvals.0),
            notes: row.notes,
            merged: row.merged,
            allowed_commit: row.allowed_commit,
            last_check: row.last_check,
            spent_at: row.spent_at,
            kept: row.kept,
        }
    }
}

impl From<CheckRow> for api::Check {
    fn from(row: CheckRow) -> Self {
        Self {
            id: row.id,
            repository: row.repository,
            stack: row.stack,
            commit: row.commit,
            pr: row.pull,
            verdict: row.verdict,
            allowed: row.allowed,
            enforced: row.enforced,
            authority: row.authority.map(|json| json.0),
            plans: row.plans,
            approved_check: row.approved_check,
            asked_by: row.asked_by,
            asked_at: row.asked_at,
            outcome: row.outcome,
            approvals: all(row.approvals.0),
            approved_at: row.approved_at,
        }
    }
}

impl From<AuditRow> for api::AuditEntry {
    fn from(row: AuditRow) -> Self {
        Self {
            id: row.id,
            at: row.at,
            actor: row.actor,
            action: row.action,
            repository: row.repository,
            stack: row.stack,
            pr: row.pull,
            commit: row.commit,
            verdict: row.verdict,
            authority: row.authority.map(|json| json.0),
            subject: row.subject,
            detail: row.detail,
        }
    }
}

impl From<DenialCauseRow> for api::DenialCause {
    fn from(row: DenialCauseRow) -> Self {
        Self {
            repository: row.repository,
            address: row.address,
            path: row.path,
            denials: row.denials,
            stacks: row.stacks,
        }
    }
}

impl From<PullRow> for api::Pull {
    fn from(row: PullRow) -> Self {
        Self {
            number: row.number,
            title: row.title,
            author: row.author,
            open: row.open,
            head: row.head,
            base_branch: row.base_branch,
            merged_at: row.merged_at,
            frozen_at: row.frozen_at,
            merge_commit: row.merge_commit,
            unreviewed_source: row.unreviewed_source,
            changes_policy: row.changes_policy,
            policy_problem: row.policy_problem,
        }
    }
}

impl From<StackOverview> for api::StackOverview {
    fn from(row: StackOverview) -> Self {
        Self { stack: row.stack, state: row.state, plan: row.plan.map(Into::into), check: row.check.map(Into::into) }
    }
}

impl From<PullOverview> for api::PullOverview {
    fn from(row: PullOverview) -> Self {
        Self {
            repository: row.repository,
            number: row.number,
            pull: row.pull.map(Into::into),
            stacks: all(row.stacks),
            plans: all(row.plans),
            checks: all(row.checks),
            timeline: all(row.timeline),
        }
    }
}

impl From<TokenRow> for api::Token {
    fn from(row: TokenRow) -> Self {
        Self {
            id: row.id,
            name: row.name,
            scopes: row.scopes,
            repositories: row.repositories,
            created_at: row.created_at,
            expires_at: row.expires_at,
            revoked_at: row.revoked_at,
        }
    }
}

impl From<JobRow> for api::Job {
    fn from(row: JobRow) -> Self {
        Self {
            key: row.key,
            run_at: row.run_at,
            running: row.running,
            attempts: row.attempts,
            last_error: row.last_error,
        }
    }
}
