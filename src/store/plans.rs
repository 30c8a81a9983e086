//! Uploaded plans, and the encrypted contents of plans and of denied checks.

use serde::Serialize;
use sqlx::types::Json;
use sqlx::{FromRow, query, query_as, query_scalar};
use time::OffsetDateTime;
use utoipa::ToSchema;
use uuid::Uuid;

use super::approvals::{ADMIN, Approval};
use super::commits::Branch;
use super::pulls::PullKey;
use super::{Db, Result};
use crate::report::changes::Summary;

#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
#[schema(as = Plan)]
pub struct PlanRow {
    pub id: Uuid,
    pub fingerprint: String,
    pub repository: String,
    pub stack: String,
    #[serde(rename = "pr")]
    pub pull: i64,
    pub commit: String,
    pub base: Option<String>,
    pub base_branch: Option<String>,
    #[sqlx(json)]
    pub summary: Summary,
    /// Whether it has blind spots.
    pub blind: bool,
    /// Uploaded after the merge, so it changes nothing.
    pub late: bool,
    pub uploaded_by: String,
    #[serde(with = "time::serde::rfc3339")]
    pub uploaded_at: OffsetDateTime,
    /// When it appeared on the pull request, by GitHub's clock.
    #[serde(with = "time::serde::rfc3339::option")]
    pub published_at: Option<OffsetDateTime>,
    pub approved: bool,
    #[sqlx(json)]
    pub approvals: Vec<Approval>,
    /// Why it is not approved, and why any review did not count.
    pub notes: Vec<String>,
    /// It was the current plan at the merge into the stack's deploy branch.
    pub merged: bool,
    /// The first commit at which its apply was allowed.
    pub allowed_commit: Option<String>,
    pub last_check: Option<Uuid>,
    /// Since when it authorizes nothing.
    #[serde(with = "time::serde::rfc3339::option")]
    pub spent_at: Option<OffsetDateTime>,
    /// False once retention has removed its contents.
    pub kept: bool,
    #[serde(skip)]
    pub repository_id: i64,
    #[serde(skip)]
    pub stack_id: i64,
    #[serde(skip)]
    pub digest: Vec<u8>,
}

/// Selects from `$table` as `t`, with the names and approvals that each row refers to.
macro_rules! described {
    ($table:literal, $columns:literal, $rest:literal) => {
        concat!(
            "SELECT ", $columns, ",
                 (SELECT name FROM repositories WHERE id = t.repository_id) AS repository,
                 (SELECT name FROM stacks WHERE id = t.stack_id) AS stack,
                 (SELECT coalesce(jsonb_agg(a ORDER BY a.at, a.approver), '[]') FROM approvals a WHERE subject = t.id) AS approvals
             FROM ", $table, " t ", $rest
        )
    };
}
pub(super) use described;

macro_rules! select {
    ($rest:literal) => {
        described!(
            "plans",
            "id, fingerprint, pull, commit, base, base_branch, summary, blind, late, uploaded_by, uploaded_at,
             published_at, approved, notes, merged, allowed_commit, last_check, spent_at, repository_id, stack_id, digest,
             (SELECT true FROM contents WHERE id = t.id) IS NOT NULL AS kept",
            $rest
        )
    };
}

pub(super) const SELECT: &str = select!("");

pub async fn get(db: &mut Db, id: Uuid) -> Result<Option<PlanRow>> {
    query_as(select!("WHERE id = $1")).bind(id).fetch_optional(db).await
}

/// Oldest first.
pub async fn of_pull(db: &mut Db, pull: PullKey) -> Result<Vec<PlanRow>> {
    let sql = select!("WHERE repository_id = $1 AND pull = $2 ORDER BY id");
    query_as(sql).bind(pull.repository).bind(pull.number).fetch_all(db).await
}

/// The latest upload for a pull request and stack.
pub async fn latest(db: &mut Db, pull: PullKey, stack: i64) -> Result<Option<PlanRow>> {
    let sql = select!("WHERE repository_id = $1 AND pull = $2 AND stack_id = $3 ORDER BY id DESC LIMIT 1");
    query_as(sql).bind(pull.repository).bind(pull.number).bind(stack).fetch_optional(db).await
}

/// The latest plan for a commit and stack that an admin approved.
pub async fn admin_approved(db: &mut Db, pull: PullKey, stack: &str, commit: &str) -> Result<Option<PlanRow>> {
    let sql = select!(
        "WHERE repository_id = $1 AND pull = $2 AND commit = $4 AND spent_at IS NULL
             AND stack_id = (SELECT id FROM stacks WHERE repository_id = $1 AND name = $3)
             AND EXISTS (SELECT FROM approvals WHERE subject = t.id AND approver = $5)
         ORDER BY id DESC LIMIT 1"
    );
    query_as(sql).bind(pull.repository).bind(pull.number).bind(stack).bind(commit).bind(ADMIN).fetch_optional(db).await
}

pub struct NewPlan<'a> {
    pub id: Uuid,
    pub pull: PullKey,
    pub stack_id: i64,
    pub commit: &'a str,
    pub base: Option<&'a str>,
    pub base_branch: Option<&'a str>,
    pub anchor: Option<&'a str>,
    pub fingerprint: &'a str,
    pub digest: &'a [u8],
    pub summary: Summary,
    pub blind: bool,
    pub late: bool,
    pub exports: &'a [u8],
    pub uploaded_by: &'a str,
}

pub async fn insert(db: &mut Db, plan: &NewPlan<'_>) -> Result<()> {
    let sql = "INSERT INTO plans (id, repository_id, pull, stack_id, commit, base, base_branch, anchor, fingerprint,
                   digest, summary, empty, blind, late, exports, uploaded_by)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)";
    let insert = query(sql).bind(plan.id).bind(plan.pull.repository).bind(plan.pull.number).bind(plan.stack_id);
    let insert =
        insert.bind(plan.commit).bind(plan.base).bind(plan.base_branch).bind(plan.anchor).bind(plan.fingerprint);
    let insert = insert.bind(plan.digest).bind(Json(plan.summary)).bind(plan.summary.is_empty()).bind(plan.blind);
    insert.bind(plan.late).bind(plan.exports).bind(plan.uploaded_by).execute(db).await.map(drop)
}

pub async fn save_contents(db: &mut Db, id: Uuid, sealed: &[u8]) -> Result<()> {
    query("INSERT INTO contents VALUES ($1, $2)").bind(id).bind(sealed).execute(db).await.map(drop)
}

pub async fn contents(db: &mut Db, id: Uuid) -> Result<Option<Vec<u8>>> {
    query_scalar("SELECT sealed FROM contents WHERE id = $1").bind(id).fetch_optional(db).await
}

pub async fn exports(db: &mut Db, id: Uuid) -> Result<Vec<u8>> {
    query_scalar("SELECT exports FROM plans WHERE id = $1").bind(id).fetch_one(db).await
}

pub async fn mark_published(db: &mut Db, ids: &[Uuid], at: OffsetDateTime) -> Result<()> {
    let sql = "UPDATE plans SET published_at = $2 WHERE id = ANY ($1) AND published_at IS NULL";
    query(sql).bind(ids).bind(at).execute(db).await.map(drop)
}

/// An admin's approval holds whatever the reviews say.
pub async fn save_assessment(db: &mut Db, id: Uuid, approved: bool, notes: &[String], merged: bool) -> Result<()> {
    let sql = "UPDATE plans SET notes = $3, merged = $4,
                   approved = $2 OR EXISTS (SELECT FROM approvals WHERE subject = $1 AND approver = $5)
               WHERE id = $1";
    query(sql).bind(id).bind(approved).bind(notes).bind(merged).bind(ADMIN).execute(db).await.map(drop)
}

/// A plan that checks passed over while it was unapproved counts again.
pub async fn approve(db: &mut Db, id: Uuid) -> Result<()> {
    let sql = "UPDATE plans SET approved = true, spent_at = CASE WHEN approved OR allowed_commit IS NOT NULL THEN spent_at END
               WHERE id = $1";
    query(sql).bind(id).execute(db).await.map(drop)
}

/// The newest plan that is approved, or has nothing to approve, among those that `$commits` merged.
macro_rules! newest_approved_in {
    ($commits:literal) => {
        concat!(
            "(SELECT p.id FROM (", $commits, ") c, LATERAL (
                 SELECT id FROM plans
                 WHERE pull = ANY (c.pull || ARRAY(SELECT number FROM pulls WHERE repository_id = $1 AND merge_commit = c.sha))
                     AND repository_id = $1 AND stack_id = $3 AND merged AND (approved OR empty) ORDER BY id DESC LIMIT 1) p
             ORDER BY c.position DESC LIMIT 1)"
        )
    };
}

/// The newest such plan that was merged up to a position. A busy stack has one among the last commits.
/// For an idle one it is quicker to start from its plans than to walk the whole branch.
pub async fn newest_approved(db: &mut Db, branch: Branch<'_>, stack: i64, position: i64) -> Result<Option<Uuid>> {
    let sql = concat!(
        "SELECT coalesce(",
        newest_approved_in!(
            "SELECT * FROM commits WHERE repository_id = $1 AND branch = $2 AND position <= $4 ORDER BY position DESC LIMIT 200"
        ),
        ", ",
        newest_approved_in!(
            "SELECT merge.* FROM plans own, LATERAL (
                 SELECT position, sha, pull FROM commits WHERE repository_id = $1 AND branch = $2 AND pull = own.pull
                 UNION ALL
                 SELECT position, sha, pull FROM commits WHERE repository_id = $1 AND branch = $2
                     AND sha = (SELECT merge_commit FROM pulls WHERE repository_id = $1 AND number = own.pull)
                 OFFSET 0) merge
             WHERE own.stack_id = $3 AND own.merged AND position <= $4 ORDER BY position DESC OFFSET 0"
        ),
        ")"
    );
    query_scalar(sql).bind(branch.repository).bind(branch.name).bind(stack).bind(position).fetch_one(db).await
}

/// The plans that were allowed at other commits, and were not yet spent at `since`.
pub async fn allowed_since(db: &mut Db, stack: i64, commit: &str, since: OffsetDateTime) -> Result<Vec<Uuid>> {
    let sql = "SELECT id FROM plans WHERE stack_id = $1 AND allowed_commit <> $2
                   AND (spent_at > $3 OR merged AND spent_at IS NULL) ORDER BY id DESC LIMIT 20";
    query_scalar(sql).bind(stack).bind(commit).bind(since).fetch_all(db).await
}

/// The other stacks that have a plan waiting to be applied, or one for this commit.
pub async fn stacks_with_plans(db: &mut Db, repository: i64, stack: i64, commit: &str) -> Result<Vec<String>> {
    let sql = "SELECT name FROM stacks s WHERE repository_id = $1 AND id <> $2 AND (
                   EXISTS (SELECT FROM plans WHERE stack_id = s.id AND merged AND spent_at IS NULL)
                   OR EXISTS (SELECT FROM plans WHERE stack_id = s.id AND commit = $3))
               ORDER BY name LIMIT 20";
    query_scalar(sql).bind(repository).bind(stack).bind(commit).fetch_all(db).await
}

/// Without GitHub: the latest plan for a commit, if it is approved or has nothing to approve.
pub async fn approved_for(db: &mut Db, stack: i64, commit: &str) -> Result<Option<Uuid>> {
    let sql = "SELECT id FROM (SELECT * FROM plans WHERE stack_id = $1 AND commit = $2 ORDER BY id DESC LIMIT 1) p WHERE approved OR empty";
    query_scalar(sql).bind(stack).bind(commit).fetch_optional(db).await
}

pub async fn newest_pending(db: &mut Db, repository: i64, stack: &str) -> Result<Option<Uuid>> {
    let sql = "SELECT id FROM plans WHERE stack_id = (SELECT id FROM stacks WHERE repository_id = $1 AND name = $2)
                   AND approved AND spent_at IS NULL AND (merged OR base_branch IS NULL) ORDER BY id DESC LIMIT 1";
    query_scalar(sql).bind(repository).bind(stack).fetch_optional(db).await
}
