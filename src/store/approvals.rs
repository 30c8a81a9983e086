//! Who accepted which plan or denied check, when and how.

use serde::{Deserialize, Serialize};
use sqlx::{query, query_scalar};
use time::OffsetDateTime;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Db, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalKind {
    Review,
    Carried,
    Merge,
    Difference,
    Admin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub kind: ApprovalKind,
    /// A GitHub login, or `(admin)`.
    pub approver: String,
    pub reason: Option<String>,
    #[serde(with = "time::serde::rfc3339")]
    pub at: OffsetDateTime,
}

/// No GitHub login has brackets.
pub const ADMIN: &str = "(admin)";

/// False if this approver had already approved.
pub async fn add(db: &mut Db, subject: Uuid, approval: &Approval) -> Result<bool> {
    let sql = "INSERT INTO approvals VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
    let add = query(sql).bind(subject).bind(&approval.approver).bind(approval.kind.to_string());
    Ok(add.bind(&approval.reason).bind(approval.at).execute(db).await?.rows_affected() > 0)
}

/// Replaces the approvals that come from GitHub. An admin's stays.
pub async fn replace(db: &mut Db, plan: Uuid, approvals: &[Approval]) -> Result<()> {
    query("DELETE FROM approvals WHERE subject = $1 AND approver <> $2")
        .bind(plan)
        .bind(ADMIN)
        .execute(&mut *db)
        .await?;
    for approval in approvals {
        add(db, plan, approval).await?;
    }
    Ok(())
}

pub async fn count(db: &mut Db, subject: Uuid) -> Result<i64> {
    query_scalar("SELECT count(*) FROM approvals WHERE subject = $1").bind(subject).fetch_one(db).await
}
