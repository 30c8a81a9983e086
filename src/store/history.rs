//! The rows that a check's decision is made from. Hold the stack's lock while reading them.

use sqlx::types::Json;
use sqlx::{query_as, query_scalar};
use time::OffsetDateTime;

use super::commits::BranchKey;
use super::stacks::StackRow;
use super::{Db, Result};
use crate::decision::{Approval, CodeReview};
use crate::ids::{CheckId, PlanId, Position, PullNumber, Sha, StackId};

/// Where a commit and a stack stand on a branch.
#[derive(Clone, Debug, PartialEq)]
pub struct PositionsRow {
    pub commit: Option<Position>,
    pub last_apply: Option<Position>,
    pub cleared_through: Option<Position>,
    /// Set if the allowed commit that a force-push removed is back.
    pub removed: Option<Position>,
    /// The first later commit that the stack was allowed at.
    pub later_allowed: Option<Position>,
    pub followed_after: Option<Position>,
}

pub async fn positions(db: &mut Db, branch: BranchKey<'_>, stack: &StackRow, commit: &Sha) -> Result<PositionsRow> {
    let positions = query_as!(
        PositionsRow,
        r#"WITH line AS NOT MATERIALIZED (SELECT position, sha FROM commits WHERE repository_id = $1 AND branch = $2)
           SELECT (SELECT position FROM line WHERE sha = $4) AS "commit: _",
               (SELECT position FROM line WHERE sha = $5) AS "last_apply: _",
               (SELECT position FROM line WHERE sha = $6) AS "removed: _",
               (SELECT position FROM line WHERE sha = $7) AS "cleared_through: _",
               (SELECT position FROM line WHERE position > (SELECT position FROM line WHERE sha = $4)
                    AND (SELECT true FROM allowed_commits WHERE stack_id = $3 AND commit = line.sha)
                ORDER BY position LIMIT 1) AS "later_allowed: _",
               (SELECT followed_after FROM branches WHERE repository_id = $1 AND name = $2) AS "followed_after: _""#,
        branch.repository.0,
        branch.name,
        stack.id.0,
        commit.as_str(),
        stack.last_apply.as_ref().map(Sha::as_str),
        stack.removed.as_ref().map(Sha::as_str),
        stack.cleared_through.as_ref().map(Sha::as_str),
    );
    positions.fetch_one(db).await
}

/// An unspent plan, with its pull request and its positions on the branch.
#[derive(Clone, Debug, PartialEq)]
pub struct UnspentRow {
    pub id: PlanId,
    pub pull: PullNumber,
    pub commit: Sha,
    pub base: Option<Sha>,
    pub approved: bool,
    pub approvals: Json<Vec<Approval>>,
    pub notes: Vec<String>,
    pub empty: bool,
    pub blind: bool,
    pub uploaded_at: OffsetDateTime,
    pub allowed_commit: Option<Sha>,
    pub merge_commit: Option<Sha>,
    pub code_review: Option<Json<CodeReview>>,
    pub changes_policy: Option<bool>,
    pub frozen_policy: Option<String>,
    pub frozen_valid_policy: Option<String>,
    pub position: Option<Position>,
    pub base_position: Option<Position>,
    pub reviewed_position: Option<Position>,
}

macro_rules! select_unspent {
    ($branch:expr, $condition:literal, $argument:expr) => {
        query_as!(
            UnspentRow,
            r#"WITH line AS NOT MATERIALIZED (SELECT position, sha FROM commits WHERE repository_id = $1 AND branch = $2)
               SELECT p.id, p.pull, p.commit, p.base AS "base: _",
                   p.approved, p.notes, p.empty, p.blind, p.uploaded_at,
                   p.allowed_commit AS "allowed_commit: _", u.merge_commit AS "merge_commit?: _",
                   u.code_review AS "code_review?: _", u.changes_policy AS "changes_policy?",
                   u.frozen_policy AS "frozen_policy?", u.frozen_valid_policy AS "frozen_valid_policy?",
                   (SELECT coalesce(jsonb_agg(a ORDER BY at, approver), '[]') FROM approvals a WHERE subject = p.id)
                       AS "approvals!: _",
                   (SELECT position FROM line WHERE sha = u.merge_commit) AS "position: _",
                   (SELECT position FROM line WHERE sha = p.anchor) AS "base_position: _",
                   (SELECT position FROM line WHERE sha = (SELECT anchor FROM plans WHERE id = coalesce(p.carried_from, p.id)))
                       AS "reviewed_position: _"
               FROM plans p LEFT JOIN LATERAL (
                   SELECT * FROM pulls WHERE repository_id = p.repository_id AND number = p.pull LIMIT 1) u ON true
               WHERE p.spent_at IS NULL AND "# + $condition,
            $branch.repository.0,
            $branch.name,
            $argument
        )
    };
}

pub async fn merged_plans(db: &mut Db, branch: BranchKey<'_>, stack: StackId) -> Result<Vec<UnspentRow>> {
    select_unspent!(branch, "p.stack_id = $3 AND p.merged", stack.0).fetch_all(db).await
}

pub async fn plan_if_unspent(db: &mut Db, branch: BranchKey<'_>, id: PlanId) -> Result<Option<UnspentRow>> {
    select_unspent!(branch, "p.id = $3", id.0).fetch_optional(db).await
}

/// Where the stack's checks were denied on the branch before `commit`, since the last one that was allowed.
pub async fn denied_before(
    db: &mut Db,
    branch: BranchKey<'_>,
    stack: StackId,
    commit: Position,
) -> Result<Vec<Position>> {
    let positions = query_scalar!(
        r#"SELECT position AS "position: Position" FROM commits
           WHERE repository_id = $1 AND branch = $2 AND position < $4 AND sha = ANY (ARRAY(
               SELECT commit FROM checks WHERE stack_id = $3 AND id > coalesce(
                   (SELECT id FROM checks WHERE stack_id = $3 AND allowed ORDER BY id DESC LIMIT 1),
                   '00000000-0000-0000-0000-000000000000')))
           ORDER BY position"#,
        branch.repository.0,
        branch.name,
        stack.0,
        commit.0,
    );
    positions.fetch_all(db).await
}

/// The plans that were allowed at other commits, and were not yet spent at `since`.
pub async fn allowed_since(db: &mut Db, stack: StackId, commit: &Sha, since: OffsetDateTime) -> Result<Vec<PlanId>> {
    let ids = query_scalar!(
        r#"SELECT id AS "id: PlanId" FROM plans WHERE stack_id = $1 AND allowed_commit <> $2
               AND (spent_at > $3 OR merged AND spent_at IS NULL) ORDER BY id DESC LIMIT 20"#,
        stack.0,
        commit.as_str(),
        since,
    );
    ids.fetch_all(db).await
}

#[derive(Clone, Debug, PartialEq)]
pub struct DenialRow {
    pub id: CheckId,
    pub approved_at: OffsetDateTime,
    pub approvals: Json<Vec<Approval>>,
    /// Whether a check has been allowed by it.
    pub is_used: bool,
}

/// The denial of this commit that was approved last, unless it has ended.
pub async fn approved_denial(db: &mut Db, stack: StackId, commit: &Sha) -> Result<Option<DenialRow>> {
    let denial = query_as!(
        DenialRow,
        r#"SELECT id, approved_at AS "approved_at!",
               (SELECT coalesce(jsonb_agg(a ORDER BY at, approver), '[]') FROM approvals a WHERE subject = c.id)
                   AS "approvals!: _",
               EXISTS (SELECT FROM checks WHERE commit = $2 AND id > c.id AND approved_check = c.id) AS "is_used!"
           FROM checks c WHERE stack_id = $1 AND commit = $2 AND approved_at IS NOT NULL AND NOT ended
           ORDER BY approved_at DESC LIMIT 1"#,
        stack.0,
        commit.as_str(),
    );
    denial.fetch_optional(db).await
}
