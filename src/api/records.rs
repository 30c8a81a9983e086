//! What queries return.

use serde::Serialize;
use time::OffsetDateTime;
use time::serde::rfc3339;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::decision::{ApprovalKind, Authority, Outcome, StackState};
use crate::ids::{CheckId, GitHubId, InstallationId, PlanId, PullNumber, Sha};
use crate::parity::Verdict;
use crate::report::Report;
use crate::report::changes::{Change, Summary};

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page. Null on the last.
    pub next: Option<Uuid>,
}

#[derive(Serialize, ToSchema)]
pub struct Repository {
    /// `owner/name`.
    pub name: String,
    pub github_id: Option<GitHubId>,
    /// The App's installation, while it covers this repository.
    pub installation: Option<InstallationId>,
    pub default_branch: String,
}

#[derive(Serialize, ToSchema)]
pub struct Approval {
    pub kind: ApprovalKind,
    /// A GitHub login, or `(admin)`.
    pub approver: String,
    pub reason: Option<String>,
    #[serde(with = "rfc3339")]
    pub at: OffsetDateTime,
}

#[derive(Serialize, ToSchema)]
pub struct Plan {
    pub id: PlanId,
    pub fingerprint: String,
    pub repository: String,
    pub stack: String,
    pub pr: PullNumber,
    pub commit: Sha,
    pub base: Option<Sha>,
    pub base_branch: Option<String>,
    pub summary: Summary,
    /// Whether it has blind spots.
    pub blind: bool,
    /// Uploaded after the merge, so it changes nothing.
    pub late: bool,
    pub uploaded_by: String,
    #[serde(with = "rfc3339")]
    pub uploaded_at: OffsetDateTime,
    /// When it appeared on the pull request, by GitHub's clock.
    #[serde(with = "rfc3339::option")]
    pub published_at: Option<OffsetDateTime>,
    pub approved: bool,
    pub approvals: Vec<Approval>,
    /// Why it is not approved, and why any review did not count.
    pub notes: Vec<String>,
    /// It was the current plan at the merge into the stack's deploy branch.
    pub merged: bool,
    /// The first commit at which its apply was allowed.
    pub allowed_commit: Option<Sha>,
    pub last_check: Option<CheckId>,
    /// Since when it authorizes nothing.
    #[serde(with = "rfc3339::option")]
    pub spent_at: Option<OffsetDateTime>,
    /// False once retention has removed its contents.
    pub kept: bool,
}

#[derive(Serialize, ToSchema)]
pub struct PlanDetail {
    #[serde(flatten)]
    pub plan: Plan,
    /// Destroys first. Null once retention has removed the contents.
    pub changes: Option<Vec<Change>>,
}

#[derive(Serialize, ToSchema)]
pub struct Check {
    pub id: CheckId,
    pub repository: String,
    pub stack: String,
    pub commit: Sha,
    pub pr: Option<PullNumber>,
    pub verdict: Verdict,
    pub allowed: bool,
    pub enforced: bool,
    /// Why the apply may go ahead. Null for a denial, and for a check from before authorities were recorded.
    pub authority: Option<Authority>,
    /// The plans that it answered to.
    pub plans: Vec<PlanId>,
    /// The approved denial that it answered to.
    pub approved_check: Option<CheckId>,
    pub asked_by: String,
    #[serde(with = "rfc3339")]
    pub asked_at: OffsetDateTime,
    pub outcome: Option<Outcome>,
    pub approvals: Vec<Approval>,
    /// When this denial had all the approvals that it needs.
    #[serde(with = "rfc3339::option")]
    pub approved_at: Option<OffsetDateTime>,
}

#[derive(Serialize, ToSchema)]
pub struct CheckDetail {
    #[serde(flatten)]
    pub check: Check,
    pub report: Report,
}

#[derive(Serialize, ToSchema)]
pub struct AuditEntry {
    pub id: Uuid,
    #[serde(with = "rfc3339")]
    pub at: OffsetDateTime,
    pub actor: String,
    pub action: String,
    pub repository: Option<String>,
    pub stack: Option<String>,
    pub pr: Option<PullNumber>,
    pub commit: Option<Sha>,
    pub verdict: Option<String>,
    /// Of a check that let an apply go ahead.
    pub authority: Option<Authority>,
    /// The plan, check or token.
    pub subject: Option<Uuid>,
    pub detail: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct DenialCause {
    pub repository: String,
    /// Without instance keys.
    pub address: String,
    pub path: String,
    pub denials: i64,
    pub stacks: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Pull {
    pub number: PullNumber,
    pub title: String,
    pub author: String,
    pub open: bool,
    pub head: Sha,
    /// For a stacked pull request, the branch that the whole stack goes into.
    pub base_branch: String,
    #[serde(with = "rfc3339::option")]
    pub merged_at: Option<OffsetDateTime>,
    /// When its approvals were fixed for good.
    #[serde(with = "rfc3339::option")]
    pub frozen_at: Option<OffsetDateTime>,
    pub merge_commit: Option<Sha>,
    /// It changed some stack's files, and was merged without the review that the stack's policy asks for.
    pub unreviewed_source: bool,
    pub changes_policy: bool,
    /// What is wrong with the policy file that it proposes.
    pub policy_problem: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct StackOverview {
    pub stack: String,
    pub state: StackState,
    /// The current plan.
    pub plan: Option<Plan>,
    /// The latest check.
    pub check: Option<Check>,
}

#[derive(Serialize, ToSchema)]
pub struct PullOverview {
    pub repository: String,
    pub number: PullNumber,
    /// Null without a GitHub App.
    pub pull: Option<Pull>,
    pub stacks: Vec<StackOverview>,
    /// Every upload, oldest first.
    pub plans: Vec<Plan>,
    /// The latest 1,000 checks, oldest first.
    pub checks: Vec<Check>,
    /// The latest 1,000 audit entries, oldest first.
    pub timeline: Vec<AuditEntry>,
}
