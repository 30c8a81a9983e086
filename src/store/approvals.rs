//! Who accepted which plan or denied check, when and how.

use sqlx::query;

use super::{Db, Result, storable};
use crate::decision::{ADMIN, Approval};
use crate::ids::PlanId;

/// False if this approver had already approved in this way.
pub async fn add(db: &mut Db, subject: PlanId, approval: &Approval) -> Result<bool> {
    let added = query!(
        "INSERT INTO approvals (subject, approver, approver_id, kind, teams, reason, at)
         VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (subject, approver) DO UPDATE SET kind = $4, teams = $5, reason = $6, at = $7
         WHERE (approvals.kind, approvals.teams) <> ($4, $5)",
        subject.0,
        approval.approver,
        approval.approver_id,
        approval.kind.to_string(),
        &approval.teams,
        approval.reason.as_deref().map(storable),
        approval.at,
    );
    Ok(added.execute(db).await?.rows_affected() > 0)
}

/// Replaces the approvals that come from GitHub. An admin's stays.
pub async fn replace(db: &mut Db, plan: PlanId, approvals: &[Approval]) -> Result<()> {
    query!("DELETE FROM approvals WHERE subject = $1 AND approver <> $2", plan.0, ADMIN).execute(&mut *db).await?;
    for approval in approvals {
        add(db, plan, approval).await?;
    }
    Ok(())
}
