//! Checks, with their verdicts and outcomes.

use sqlx::types::Json;
use sqlx::{query, query_as, query_scalar};
use time::OffsetDateTime;
use uuid::Uuid;

use super::commits::BranchKey;
use super::plans::PlanRow;
use super::pulls::PullKey;
use super::{Db, Result, json};
use crate::decision::{Approval, Authority, Outcome, Quorum};
use crate::ids::{CheckId, PlanId, PullNumber, RepositoryId, Sha, StackId};
use crate::parity::Verdict;

#[derive(Clone, Debug)]
pub struct CheckRow {
    pub id: CheckId,
    pub repository_id: RepositoryId,
    pub repository: String,
    pub stack_id: StackId,
    pub stack: String,
    pub commit: Sha,
    pub pull: Option<PullNumber>,
    pub verdict: Verdict,
    pub allowed: bool,
    pub enforced: bool,
    pub authority: Option<Json<Authority>>,
    /// The plans that it answered to.
    pub plans: Vec<PlanId>,
    /// The approved denial that it answered to.
    pub approved_check: Option<CheckId>,
    pub asked_by: String,
    pub asked_at: OffsetDateTime,
    pub outcome: Option<Outcome>,
    /// The rest describes a denial.
    pub quorum: Option<Json<Quorum>>,
    pub approvals: Json<Vec<Approval>>,
    pub approved_at: Option<OffsetDateTime>,
    pub ended: bool,
}

impl CheckRow {
    pub fn awaits_approval(&self) -> bool {
        self.quorum.is_some() && self.approved_at.is_none()
    }

    /// The verdict and what came of it, in a few words.
    pub fn status_text(&self) -> String {
        let verdict = self.verdict;
        match self.outcome {
            Some(Outcome::Applied) => format!("applied ({verdict})"),
            Some(Outcome::Failed) => format!("apply failed ({verdict})"),
            None if self.allowed => format!("allowed ({verdict})"),
            None if !self.enforced => format!("would be denied ({verdict}), not enforced"),
            None if self.approved_at.is_some() => format!("denied ({verdict}), then approved"),
            None => format!("denied ({verdict})"),
        }
    }
}

/// In the order of their ids.
pub async fn by_ids(db: &mut Db, ids: &[Uuid]) -> Result<Vec<CheckRow>> {
    let rows = query_as!(
        CheckRow,
        r#"SELECT id, repository_id, stack_id, commit, pull AS "pull: _", verdict AS "verdict: _", allowed, enforced,
               authority AS "authority: _", plans AS "plans: _", approved_check AS "approved_check: _", asked_by, asked_at,
               outcome AS "outcome: _", quorum AS "quorum: _", approved_at, ended,
               (SELECT name FROM repositories WHERE id = c.repository_id) AS "repository!",
               (SELECT name FROM stacks WHERE id = c.stack_id) AS "stack!",
               (SELECT coalesce(jsonb_agg(a ORDER BY at, approver), '[]') FROM approvals a WHERE subject = c.id)
                   AS "approvals!: _"
           FROM checks c WHERE id = ANY ($1) ORDER BY id"#,
        ids,
    );
    rows.fetch_all(db).await
}

pub async fn get(db: &mut Db, id: CheckId) -> Result<Option<CheckRow>> {
    Ok(by_ids(db, &[id.0]).await?.pop())
}

/// The latest checks of a pull request's commits and of its plans, oldest first.
pub async fn of_pull(db: &mut Db, pull: PullKey) -> Result<Vec<CheckRow>> {
    let ids = query_scalar!(
        r#"(SELECT id AS "id!" FROM checks WHERE repository_id = $1 AND pull = $2 ORDER BY id DESC LIMIT 1000)
           UNION SELECT last_check FROM plans WHERE repository_id = $1 AND pull = $2 AND last_check IS NOT NULL"#,
        pull.repository.0,
        pull.number.0,
    );
    let ids = ids.fetch_all(&mut *db).await?;
    by_ids(db, &ids).await
}

pub async fn sealed_report(db: &mut Db, id: CheckId) -> Result<Vec<u8>> {
    query_scalar!("SELECT report FROM checks WHERE id = $1", id.0).fetch_one(db).await
}

pub struct NewCheck<'a> {
    pub id: CheckId,
    pub repository: RepositoryId,
    pub stack: StackId,
    pub commit: &'a Sha,
    pub pull: Option<PullNumber>,
    pub verdict: Verdict,
    pub allowed: bool,
    pub enforced: bool,
    pub authority: Option<&'a Authority>,
    pub approved_check: Option<CheckId>,
    pub sealed_report: &'a [u8],
    pub asked_by: &'a str,
    pub audit_action: &'a str,
    /// Of a denial that can be approved: who may, and a digest by which a retry is recognised.
    pub quorum: Option<&'a Quorum>,
    pub digest: Option<&'a [u8]>,
    pub plans: &'a [PlanId],
}

/// Its audit entry has the same id.
pub async fn insert(db: &mut Db, check: &NewCheck<'_>) -> Result<()> {
    let insert = query!(
        "WITH new AS (
             INSERT INTO checks (id, repository_id, stack_id, commit, pull, verdict, allowed, enforced, authority,
                 approved_check, report, asked_by, quorum, digest, plans)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15))
         INSERT INTO audit (id, actor, action, repository_id, stack_id, commit, pull, verdict, authority, subject)
         VALUES ($1, $12, $16, $2, $3, $4, $5, $6, $9, $1)",
        check.id.0,
        check.repository.0,
        check.stack.0,
        check.commit.as_str(),
        check.pull.map(|number| number.0),
        check.verdict.to_string(),
        check.allowed,
        check.enforced,
        check.authority.map(json),
        check.approved_check.map(|id| id.0),
        check.sealed_report,
        check.asked_by,
        check.quorum.map(json),
        check.digest,
        check.plans as &[PlanId],
        check.audit_action,
    );
    insert.execute(db).await.map(drop)
}

/// The latest denials with this digest that are recent, and still await approval.
pub async fn open_denials(db: &mut Db, digest: &[u8]) -> Result<Vec<CheckId>> {
    let ids = query_scalar!(
        r#"SELECT id AS "id: CheckId" FROM checks
           WHERE digest = $1 AND approved_at IS NULL AND asked_at > now() - interval '24 hours'
           ORDER BY asked_at DESC LIMIT 3"#,
        digest,
    );
    ids.fetch_all(db).await
}

/// The checks that let an apply go ahead at a plan's merge or after it, before the service knew of that merge.
pub async fn went_ahead_without(
    db: &mut Db,
    branch: BranchKey<'_>,
    plan: &PlanRow,
    merge: &Sha,
) -> Result<Vec<CheckRow>> {
    let ids = query_scalar!(
        "WITH line AS NOT MATERIALIZED (SELECT position, sha FROM commits WHERE repository_id = $1 AND branch = $2)
         SELECT id FROM checks c WHERE stack_id = $3 AND id > $4 AND authority IS NOT NULL AND verdict <> 'no_changes'
             AND (SELECT position FROM line WHERE sha = c.commit) >= (SELECT position FROM line WHERE sha = $5)",
        branch.repository.0,
        branch.name,
        plan.stack_id.0,
        plan.id.0,
        merge.as_str(),
    );
    let ids = ids.fetch_all(&mut *db).await?;
    by_ids(db, &ids).await
}

pub async fn add_plan(db: &mut Db, id: CheckId, plan: PlanId) -> Result<()> {
    query!("UPDATE checks SET plans = plans || $2::uuid WHERE id = $1", id.0, plan.0).execute(db).await.map(drop)
}

pub struct DenialCause {
    pub address: String,
    pub path: String,
}

/// Counts one denial for each of these.
pub async fn count_causes(db: &mut Db, stack: StackId, causes: Vec<DenialCause>) -> Result<()> {
    let (addresses, paths): (Vec<_>, Vec<_>) = causes.into_iter().map(|it| (it.address, it.path)).unzip();
    let count = query!(
        "INSERT INTO denial_causes SELECT DISTINCT current_date, $1::bigint, *, 1 FROM unnest($2::text[], $3::text[])
         ON CONFLICT (day, stack_id, address, path) DO UPDATE SET denials = denial_causes.denials + 1",
        stack.0,
        &addresses,
        &paths,
    );
    count.execute(db).await.map(drop)
}

pub async fn mark_approved(db: &mut Db, id: CheckId) -> Result<()> {
    query!("UPDATE checks SET approved_at = now() WHERE id = $1", id.0).execute(db).await.map(drop)
}

pub async fn save_outcome(db: &mut Db, id: CheckId, outcome: Outcome) -> Result<()> {
    query!("UPDATE checks SET outcome = $2 WHERE id = $1", id.0, outcome.to_string()).execute(db).await.map(drop)
}
