//! Uploaded plans, and the encrypted contents of plans and of denied checks.

use sqlx::types::Json;
use sqlx::{query, query_as, query_scalar};
use time::OffsetDateTime;
use uuid::Uuid;

use super::commits::BranchKey;
use super::pulls::PullKey;
use super::{Db, Result, json};
use crate::decision::Approval;
use crate::ids::{CheckId, PlanId, Position, PullNumber, RepositoryId, Sha, StackId};
use crate::report::changes::Summary;

#[derive(Clone, Debug)]
pub struct PlanRow {
    pub id: PlanId,
    pub fingerprint: String,
    /// Of the whole upload, to recognise a retry.
    pub digest: Vec<u8>,
    pub repository_id: RepositoryId,
    pub repository: String,
    pub stack_id: StackId,
    pub stack: String,
    pub pull: PullNumber,
    pub commit: Sha,
    pub base: Option<Sha>,
    pub base_branch: Option<String>,
    pub summary: Json<Summary>,
    pub blind: bool,
    /// Uploaded after the merge.
    pub late: bool,
    pub uploaded_by: String,
    pub uploaded_at: OffsetDateTime,
    pub published_at: Option<OffsetDateTime>,
    pub approved: bool,
    pub approvals: Json<Vec<Approval>>,
    pub carried_from: Option<PlanId>,
    pub notes: Vec<String>,
    pub merged: bool,
    pub allowed_commit: Option<Sha>,
    pub last_check: Option<CheckId>,
    pub spent_at: Option<OffsetDateTime>,
    /// False once retention has removed its contents.
    pub kept: bool,
}

impl PlanRow {
    pub fn has_admins_approval(&self) -> bool {
        self.approvals.iter().any(Approval::is_admins)
    }
}

macro_rules! select {
    ($condition:literal, $($argument:expr),+) => {
        query_as!(
            PlanRow,
            r#"SELECT id, fingerprint, digest, repository_id, stack_id, pull, commit, base AS "base: _", base_branch,
                   summary AS "summary: _", blind, late, uploaded_by, uploaded_at, published_at, approved,
                   carried_from AS "carried_from: _", notes, merged, allowed_commit AS "allowed_commit: _",
                   last_check AS "last_check: _", spent_at,
                   (SELECT name FROM repositories WHERE id = p.repository_id) AS "repository!",
                   (SELECT name FROM stacks WHERE id = p.stack_id) AS "stack!",
                   (SELECT coalesce(jsonb_agg(a ORDER BY at, approver), '[]') FROM approvals a WHERE subject = p.id)
                       AS "approvals!: _",
                   (SELECT true FROM contents WHERE id = p.id) IS NOT NULL AS "kept!"
               FROM plans p WHERE "# + $condition,
            $($argument),+
        )
    };
}

/// In the order of their ids.
pub async fn by_ids(db: &mut Db, ids: &[Uuid]) -> Result<Vec<PlanRow>> {
    select!("id = ANY ($1) ORDER BY id", ids).fetch_all(db).await
}

pub async fn get(db: &mut Db, id: PlanId) -> Result<Option<PlanRow>> {
    Ok(by_ids(db, &[id.0]).await?.pop())
}

/// Oldest first.
pub async fn of_pull(db: &mut Db, pull: PullKey) -> Result<Vec<PlanRow>> {
    select!("repository_id = $1 AND pull = $2 ORDER BY id", pull.repository.0, pull.number.0).fetch_all(db).await
}

/// A pull request's uploads for one stack, oldest first.
pub async fn of_stack_in_pull(db: &mut Db, pull: PullKey, stack: StackId) -> Result<Vec<PlanRow>> {
    let plans = select!(
        "repository_id = $1 AND pull = $2 AND stack_id = $3 ORDER BY id",
        pull.repository.0,
        pull.number.0,
        stack.0
    );
    plans.fetch_all(db).await
}

pub async fn latest_for_commit(db: &mut Db, stack: StackId, commit: &Sha) -> Result<Option<PlanRow>> {
    select!("stack_id = $1 AND commit = $2 ORDER BY id DESC LIMIT 1", stack.0, commit.as_str()).fetch_optional(db).await
}

/// Of the plans that are approved or have nothing to approve, the one that was merged last, up to a position.
pub async fn last_merged(
    db: &mut Db,
    branch: BranchKey<'_>,
    stack: StackId,
    through: Position,
) -> Result<Option<PlanId>> {
    let id = query_scalar!(
        r#"SELECT id AS "id: PlanId" FROM plans p, LATERAL (
               SELECT position FROM commits WHERE repository_id = $1 AND branch = $2
                   AND sha = (SELECT merge_commit FROM pulls WHERE repository_id = $1 AND number = p.pull) LIMIT 1) merge
           WHERE stack_id = $3 AND merged AND (approved OR empty) AND position <= $4
           ORDER BY position DESC, id DESC LIMIT 1"#,
        branch.repository.0,
        branch.name,
        stack.0,
        through.0,
    );
    id.fetch_optional(db).await
}

/// The plan that a check of this stack most likely answers to.
pub async fn newest_pending(db: &mut Db, repository: RepositoryId, stack: &str) -> Result<Option<PlanId>> {
    let id = query_scalar!(
        r#"SELECT id AS "id: PlanId" FROM plans
           WHERE stack_id = (SELECT id FROM stacks WHERE repository_id = $1 AND name = $2)
               AND approved AND spent_at IS NULL AND (merged OR base_branch IS NULL) ORDER BY id DESC LIMIT 1"#,
        repository.0,
        stack,
    );
    id.fetch_optional(db).await
}

pub struct NewPlan<'a> {
    pub id: PlanId,
    pub pull: PullKey,
    pub stack: StackId,
    pub commit: &'a Sha,
    pub base: Option<&'a Sha>,
    pub base_branch: Option<&'a str>,
    /// The newest commit of the deploy branch that `base` contains.
    pub anchor: Option<&'a Sha>,
    pub fingerprint: &'a str,
    pub digest: &'a [u8],
    pub summary: Summary,
    pub blind: bool,
    pub late: bool,
    pub sealed_exports: &'a [u8],
    pub uploaded_by: &'a str,
}

pub async fn insert(db: &mut Db, plan: &NewPlan<'_>) -> Result<()> {
    let insert = query!(
        "INSERT INTO plans (id, repository_id, pull, stack_id, commit, base, base_branch, anchor, fingerprint, digest,
             summary, empty, blind, late, exports, uploaded_by)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)",
        plan.id.0,
        plan.pull.repository.0,
        plan.pull.number.0,
        plan.stack.0,
        plan.commit.as_str(),
        plan.base.map(Sha::as_str),
        plan.base_branch,
        plan.anchor.map(Sha::as_str),
        plan.fingerprint,
        plan.digest,
        json(&plan.summary),
        plan.summary.is_empty(),
        plan.blind,
        plan.late,
        plan.sealed_exports,
        plan.uploaded_by,
    );
    insert.execute(db).await.map(drop)
}

pub async fn save_contents(db: &mut Db, id: PlanId, sealed: &[u8]) -> Result<()> {
    query!("INSERT INTO contents VALUES ($1, $2)", id.0, sealed).execute(db).await.map(drop)
}

pub async fn sealed_contents(db: &mut Db, id: PlanId) -> Result<Option<Vec<u8>>> {
    query_scalar!("SELECT sealed FROM contents WHERE id = $1", id.0).fetch_optional(db).await
}

pub async fn sealed_exports(db: &mut Db, id: PlanId) -> Result<Vec<u8>> {
    query_scalar!("SELECT exports FROM plans WHERE id = $1", id.0).fetch_one(db).await
}

pub async fn mark_published(db: &mut Db, ids: &[PlanId], at: OffsetDateTime) -> Result<()> {
    let mark =
        query!("UPDATE plans SET published_at = $2 WHERE id = ANY ($1) AND published_at IS NULL", ids as &[PlanId], at);
    mark.execute(db).await.map(drop)
}

pub async fn set_approved(db: &mut Db, id: PlanId, approved: bool, notes: &[String]) -> Result<()> {
    query!("UPDATE plans SET approved = $2, notes = $3 WHERE id = $1", id.0, approved, notes)
        .execute(db)
        .await
        .map(drop)
}

/// A copy has been allowed wherever its original was.
pub async fn set_carried_from(db: &mut Db, id: PlanId, original: Option<PlanId>) -> Result<()> {
    let set = query!(
        "UPDATE plans SET carried_from = $2,
             allowed_commit = coalesce(allowed_commit, (SELECT allowed_commit FROM plans WHERE id = $2))
         WHERE id = $1",
        id.0,
        original.map(|id| id.0),
    );
    set.execute(db).await.map(drop)
}

pub async fn mark_merged(db: &mut Db, id: PlanId) -> Result<()> {
    query!("UPDATE plans SET merged = true WHERE id = $1", id.0).execute(db).await.map(drop)
}

pub async fn unspend(db: &mut Db, id: PlanId) -> Result<()> {
    query!("UPDATE plans SET spent_at = NULL WHERE id = $1", id.0).execute(db).await.map(drop)
}
