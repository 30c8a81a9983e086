//! Writes checks, each with all that follows from it, in one statement.

use sqlx::types::Json;
use sqlx::{Row, query};
use uuid::Uuid;

use super::group::Grouped;
use super::jobs::{Batch, bind_batches, enqueue_from};
use super::{Db, Result, column};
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

impl Grouped for NewCheck {
    /// False, with nothing written, if the stack has moved on since the verdict was reached, or is
    /// about to: this is what serializes a stack's checks.
    type Answer = bool;

    async fn run(db: &mut Db, checks: &[Self]) -> Result<Vec<bool>> {
        // A locked stack is skipped, so that it holds up no other, and no two groups can deadlock on stacks.
        let sql = concat!(
            "WITH new AS (
                 UPDATE stacks s SET version = s.version + 1,
                     last_allowed = CASE WHEN advances THEN commit ELSE last_allowed END,
                     settled = CASE WHEN settles THEN commit ELSE settled END
                 FROM unnest($5::uuid[], $6::bigint[], $7::bigint[], $8::bigint[], $9::text[], $10::bigint[], $11::text[],
                         $12::bool[], $13::bool[], $14::bytea[], $15::text[], $16::bytea[], $17::jsonb[], $18::uuid[],
                         $19::text[], $20::bool[], $21::text[], $22::bool[], $23::bool[])
                     WITH ORDINALITY AS n (id, repository_id, stack_id, version, commit, pull, verdict,
                         allowed, enforced, report, asked_by, digest, quorum, approved_check,
                         plan_list, allows_plans, spend_list, advances, settles, request)
                 WHERE s.ctid = (SELECT ctid FROM stacks WHERE id = n.stack_id AND version = n.version FOR NO KEY UPDATE SKIP LOCKED)
                 RETURNING n.*, plan_list::uuid[] AS plans, spend_list::uuid[] AS spends),
             commits AS (INSERT INTO allowed_commits SELECT stack_id, commit FROM new WHERE advances ON CONFLICT DO NOTHING),
             touched AS (
                 UPDATE plans p SET last_check = CASE WHEN p.id = ANY (n.plans) THEN n.id ELSE last_check END,
                     last_verdict = CASE WHEN p.id = ANY (n.plans) THEN n.verdict ELSE last_verdict END,
                     allowed_commit = coalesce(allowed_commit, CASE WHEN allows_plans AND p.id = ANY (n.plans) THEN n.commit END),
                     spent_at = coalesce(spent_at, CASE WHEN p.id = ANY (n.spends) THEN now() END)
                 FROM new n WHERE p.id = ANY (n.plans || n.spends)),
             audited AS (
                 INSERT INTO audit (id, actor, action, repository_id, stack_id, pull, commit, verdict, subject)
                 SELECT id, asked_by, CASE WHEN allowed THEN 'check.allowed' WHEN enforced THEN 'check.denied' ELSE 'check.reported' END,
                     repository_id, stack_id, pull, commit, verdict, id FROM new),
             queued AS (",
            enqueue_from!("new"),
            ")
             INSERT INTO checks (id, repository_id, stack_id, commit, pull, verdict, allowed, enforced, report, asked_by,
                 digest, quorum, approved_check, plans)
             SELECT id, repository_id, stack_id, commit, pull, verdict, allowed, enforced, report, asked_by,
                 digest, quorum, approved_check, plans FROM new
             RETURNING id"
        );
        let rows = bind_batches(query(sql), checks.iter().map(|it| &it.jobs))
            .bind(column(checks, |it| it.id))
            .bind(column(checks, |it| it.repository_id))
            .bind(column(checks, |it| it.stack_id))
            .bind(column(checks, |it| it.version))
            .bind(column(checks, |it| &it.commit))
            .bind(column(checks, |it| it.pull))
            .bind(column(checks, |it| it.verdict.to_string()))
            .bind(column(checks, |it| it.allowed))
            .bind(column(checks, |it| it.enforced))
            .bind(column(checks, |it| &it.report))
            .bind(column(checks, |it| &it.asked_by))
            .bind(column(checks, |it| it.digest))
            .bind(column(checks, |it| it.quorum.as_ref().map(Json)))
            .bind(column(checks, |it| it.approved_check))
            .bind(column(checks, |it| array_literal(&it.plans)))
            .bind(column(checks, |it| it.allows_plans))
            .bind(column(checks, |it| array_literal(&it.spends)))
            .bind(column(checks, |it| it.advances))
            .bind(column(checks, |it| it.settles))
            .fetch_all(db)
            .await?;
        let written = rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<Uuid>>>()?;
        Ok(checks.iter().map(|check| written.contains(&check.id)).collect())
    }
}

/// Postgres has no array of arrays that differ in length.
fn array_literal(ids: &[Uuid]) -> String {
    format!("{{{}}}", ids.iter().map(Uuid::to_string).collect::<Vec<_>>().join(","))
}

/// Returns when no transaction is changing the stack.
pub async fn wait_for_stack(db: &mut Db, stack: i64) -> Result<()> {
    query("SELECT FROM stacks WHERE id = $1 FOR SHARE").bind(stack).execute(db).await.map(drop)
}
