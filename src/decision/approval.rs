//! Approvals, and the authority that they give an apply.

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use crate::ids::{Person, PlanId};

/// The approver's name for the admin token. No GitHub login has round brackets.
pub const ADMIN: &str = "(admin)";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalKind {
    Review,
    /// It was given to an earlier upload of the same plan.
    Carried,
    /// The policy asks for no review, so the merge is the approval.
    Merge,
    /// One of the approvals that a denial needs.
    Difference,
    Emergency,
    Admin,
}

/// One person's approval of a plan or of a denial.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Approval {
    pub kind: ApprovalKind,
    /// A GitHub login, or [`ADMIN`].
    pub approver: String,
    pub approver_id: Option<i64>,
    /// For a denial: the policy's teams that they were in when they approved.
    pub teams: Vec<String>,
    pub reason: Option<String>,
    #[serde(with = "time::serde::rfc3339")]
    pub at: OffsetDateTime,
}

impl Approval {
    pub fn new(kind: ApprovalKind, by: &Person, at: OffsetDateTime) -> Self {
        Self { kind, approver: by.login.clone(), approver_id: by.id, teams: Vec::new(), reason: None, at }
    }

    pub fn person(&self) -> Person {
        Person::new(&self.approver, self.approver_id)
    }

    pub fn is_admins(&self) -> bool {
        self.approver == ADMIN
    }

    /// For a denial.
    pub(super) fn suffices_alone(&self) -> bool {
        matches!(self.kind, ApprovalKind::Admin | ApprovalKind::Emergency)
    }

    fn authority_kind(&self) -> AuthorityKind {
        match self.kind {
            ApprovalKind::Carried if self.is_admins() => AuthorityKind::Admin,
            ApprovalKind::Review | ApprovalKind::Carried => AuthorityKind::Review,
            ApprovalKind::Merge => AuthorityKind::Merge,
            ApprovalKind::Difference => AuthorityKind::Difference,
            ApprovalKind::Emergency => AuthorityKind::Emergency,
            ApprovalKind::Admin => AuthorityKind::Admin,
        }
    }
}

/// From the strongest to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuthorityKind {
    Review,
    Merge,
    Difference,
    Admin,
    Emergency,
    NoChanges,
    ReportMode,
}

/// Why an apply may go ahead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Authority {
    /// With several plans, the weakest of theirs.
    pub kind: AuthorityKind,
    /// The approved plans that the checked one carries out. The plan of an approved denial has that check's id.
    pub plans: Vec<PlanId>,
    /// GitHub logins, or `(admin)`.
    pub approvers: Vec<String>,
}

impl Authority {
    pub(super) fn without_approval(kind: AuthorityKind) -> Self {
        Self { kind, plans: Vec::new(), approvers: Vec::new() }
    }

    /// An approved plan has no approvals only while it waits in the merge queue, which stands for the merge.
    pub(super) fn of_plan(plan: PlanId, approvals: &[Approval]) -> Self {
        Self {
            kind: approvals.iter().map(Approval::authority_kind).max().unwrap_or(AuthorityKind::Merge),
            plans: vec![plan],
            approvers: approvals.iter().map(|approval| approval.approver.clone()).collect(),
        }
    }

    pub(super) fn together_with(mut self, other: Self) -> Self {
        self.kind = self.kind.max(other.kind);
        self.plans.extend(other.plans);
        for approver in other.approvers {
            if !self.approvers.contains(&approver) {
                self.approvers.push(approver);
            }
        }
        self
    }
}

impl std::fmt::Display for Authority {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.approvers[..] {
            [] => write!(out, "{}", self.kind),
            [only] if only == ADMIN => write!(out, "{}", self.kind),
            approvers => write!(out, "{}, by {}", self.kind, approvers.join(", ")),
        }
    }
}
