//! Writes a check, with all that follows from it.

use sqlx::query;
use sqlx::types::Json;
use uuid::Uuid;

use super::jobs::Batch;
use super::{Db, Result};
use crate::parity::Verdict;
use crate::policy::Quorum;

pub struct NewCheck {
    pub id: Uuid,
    pub repository_id: i64,
    pub stack_id: i64,
    /// The stack's version that the verdict was reached on.
    pub version: i64,
    pub commit: String,
    pub pull: Option<i64>,
    pub verdict: Verdict,
    pub allowed: bool,
    pub enforced: bool,
    pub report: Vec<u8>,
    pub asked_by: String,
    pub digest: Option<[u8; 16]>,
    pub quorum: Option<Quorum>,
    pub approved_check: Option<Uuid>,
    /// The plans that it answered to.
    pub plans: Vec<Uuid>,
    /// Whether those plans now count as allowed.
    pub allows_plans: bool,
    pub spends: Vec<Uuid>,
    /// Whether the commit now counts as allowed, and whether every origin up to it is known.
    pub advances: bool,
    pub settles: bool,
    pub jobs: Batch,
}

impl NewCheck {
    /// False, with nothing written, if the stack has moved on since the verdict was reached.
    pub async fn insert(&self, db: &mut Db) -> Result<bool> {
        let sql = "UPDATE stacks SET version = version + 1, last_allowed = CASE WHEN $4 THEN $3 ELSE last_allowed END,
                       settled = CASE WHEN $5 THEN $3 ELSE settled END
                   WHERE id = $1 AND version = $2";
        let stack = query(sql).bind(self.stack_id).bind(self.version).bind(&self.commit);
        if stack.bind(self.advances).bind(self.settles).execute(&mut *db).await?.rows_affected() == 0 {
            return Ok(false);
        }
        if self.advances {
            let sql = "INSERT INTO allowed_commits VALUES ($1, $2) ON CONFLICT DO NOTHING";
            query(sql).bind(self.stack_id).bind(&self.commit).execute(&mut *db).await?;
        }
        let sql = "UPDATE plans SET last_check = $2, last_verdict = $3,
                       allowed_commit = coalesce(allowed_commit, CASE WHEN $4 THEN $5 END) WHERE id = ANY ($1)";
        let plans = query(sql).bind(&self.plans).bind(self.id).bind(self.verdict.to_string());
        plans.bind(self.allows_plans).bind(&self.commit).execute(&mut *db).await?;
        let sql = "UPDATE plans SET spent_at = coalesce(spent_at, now()) WHERE id = ANY ($1)";
        query(sql).bind(&self.spends).execute(&mut *db).await?;
        let sql = "WITH new AS (
                       INSERT INTO checks (id, repository_id, stack_id, commit, pull, verdict, allowed, enforced, report,
                           asked_by, digest, quorum, approved_check, plans)
                       VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) RETURNING *)
                   INSERT INTO audit (id, actor, action, repository_id, stack_id, pull, commit, verdict, subject)
                   SELECT id, asked_by,
                       CASE WHEN allowed THEN 'check.allowed' WHEN enforced THEN 'check.denied' ELSE 'check.reported' END,
                       repository_id, stack_id, pull, commit, verdict, id FROM new";
        let check = query(sql).bind(self.id).bind(self.repository_id).bind(self.stack_id).bind(&self.commit);
        let check = check.bind(self.pull).bind(self.verdict.to_string()).bind(self.allowed).bind(self.enforced);
        let check =
            check.bind(&self.report).bind(&self.asked_by).bind(self.digest).bind(self.quorum.as_ref().map(Json));
        check.bind(self.approved_check).bind(&self.plans).execute(&mut *db).await?;
        self.jobs.enqueue(db).await.map(|()| true)
    }
}
