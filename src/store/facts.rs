//! Everything that a check's verdict depends on, read in one statement so that it is consistent.

use serde::Deserialize;
use sqlx::query_scalar;
use sqlx::types::Json;
use time::OffsetDateTime;
use uuid::Uuid;

use super::{Db, Result};
use crate::policy::Author;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StackHistory {
    pub stack_id: i64,
    pub version: i64,
    /// An allowed commit that a force-push removed from the branch.
    pub removed: Option<String>,
    pub superseded: bool,
    /// `None` if the commit is not known to be on the branch.
    pub position: Option<i64>,
    pub pull: Option<i64>,
    pub author: Option<Author>,
    /// The policy file as it stood before this commit was merged.
    pub policy: Option<String>,
    /// The origins of the commits after this position must be known.
    pub floor: Option<i64>,
    /// The youngest of those commits whose origin is not.
    #[serde(with = "time::serde::rfc3339::option")]
    pub unresolved: Option<OffsetDateTime>,
    /// Those of them that changed Terraform source without a review.
    pub unreviewed: Vec<Unreviewed>,
    /// Unspent plans that were merged up to this commit, oldest first.
    pub candidates: Vec<Candidate>,
    /// The latest denial of this commit that was approved in the past 24 hours.
    pub approved_check: Option<Uuid>,
}

#[derive(Debug, Deserialize)]
pub struct Unreviewed {
    pub position: i64,
    pub sha: String,
    /// `None` for a direct push.
    pub pull: Option<i64>,
    #[serde(flatten)]
    pub author: Author,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Candidate {
    pub id: Uuid,
    pub pull: i64,
    pub commit: String,
    pub approved: bool,
    pub empty: bool,
    pub blind: bool,
    pub notes: Vec<String>,
    #[serde(with = "time::serde::rfc3339")]
    pub uploaded_at: OffsetDateTime,
    pub allowed_commit: Option<String>,
    #[serde(default)]
    pub position: i64,
    pub merge_commit: Option<String>,
    pub base_position: Option<i64>,
    pub author: Option<Author>,
    /// The policy from before its pull request, if that changed the policy file.
    pub policy_before: Option<String>,
}

macro_rules! approved_check {
    () => {
        "(SELECT id FROM checks WHERE stack_id = s.id AND commit = q.commit
              AND approved_at > now() - interval '24 hours' AND NOT spent ORDER BY approved_at DESC LIMIT 1)"
    };
}

/// Asks for the facts about a commit of a deploy branch. The answer is `None` if the stack is new.
pub struct OnBranch {
    pub repository: i64,
    pub branch: String,
    pub stack: String,
    /// The commit on the branch. Before a merge it is the branch's tip, and otherwise `commit`.
    pub sha: String,
    pub commit: String,
}

const ON_BRANCH: &str = concat!(
    "SELECT (SELECT json_build_object(
             'stack_id', s.id, 'version', s.version, 
             'removed', CASE WHEN NOT EXISTS (
                 SELECT FROM commits WHERE repository_id = q.repository AND branch = q.branch AND sha = s.removed) THEN s.removed END,
             'position', here.position, 'pull', here.pull, 'policy', coalesce(u.frozen_policy, here.policy),
             'author', CASE WHEN coalesce(u.author, here.author) IS NOT NULL THEN json_build_object(
                 'login', coalesce(u.author, here.author), 'sole_pusher', coalesce(u.sole_pusher, false)) END,
             'candidates', coalesce(merged.plans, '[]'), 'floor', floor.position,
             'unresolved', recent.unresolved, 'unreviewed', coalesce(recent.unreviewed, '[]'),
             'superseded', EXISTS (
                 SELECT FROM commits c WHERE c.repository_id = q.repository AND c.branch = q.branch AND c.position > here.position
                     AND (SELECT true FROM allowed_commits WHERE stack_id = s.id AND commit = c.sha)),
             'approved_check', ",
        approved_check!(),
        ")
         FROM stacks s
         LEFT JOIN commits here ON here.repository_id = q.repository AND here.branch = q.branch AND here.sha = q.sha
         LEFT JOIN LATERAL (SELECT * FROM pulls WHERE repository_id = q.repository AND number = here.pull LIMIT 1) u ON true,
         LATERAL (
             SELECT json_agg(it ORDER BY it.position) AS plans, min(it.base_position) AS earliest_base FROM (
                 SELECT p.id, p.pull, p.commit, p.approved, p.empty, p.blind, p.notes, p.uploaded_at, p.allowed_commit,
                     m.position, m.sha AS merge_commit, pu.author, pu.policy_before,
                     (SELECT position FROM commits WHERE repository_id = q.repository AND branch = q.branch AND sha = p.anchor) AS base_position
                 FROM plans p,
                 LATERAL (SELECT json_build_object('login', author, 'sole_pusher', sole_pusher) AS author, merge_commit,
                              CASE WHEN changes_policy THEN frozen_policy END AS policy_before
                          FROM pulls WHERE repository_id = q.repository AND number = p.pull LIMIT 1) pu,
                 LATERAL ((SELECT position, sha FROM commits WHERE repository_id = q.repository AND branch = q.branch AND sha = pu.merge_commit)
                          UNION ALL
                          (SELECT position, sha FROM commits WHERE repository_id = q.repository AND branch = q.branch AND pull = p.pull
                           ORDER BY position DESC LIMIT 1)
                          LIMIT 1) m
                 WHERE p.stack_id = s.id AND p.merged AND p.spent_at IS NULL AND m.position <= here.position
                 OFFSET 0) it) merged,
         LATERAL (
             SELECT least(here.position - 1, merged.earliest_base, coalesce(
                 (SELECT position FROM commits WHERE repository_id = q.repository AND branch = q.branch AND sha = s.settled),
                 (SELECT min((SELECT position FROM commits WHERE repository_id = q.repository AND branch = q.branch AND sha = p.anchor))
                  FROM plans p WHERE p.stack_id = s.id))) AS position
             OFFSET 0) floor,
         LATERAL (
             SELECT max(c.pushed_at) FILTER (WHERE NOT c.direct AND cu.frozen_at IS NULL) AS unresolved,
                 json_agg(json_build_object('position', c.position, 'sha', c.sha, 'pull', c.pull,
                     'login', coalesce(cu.author, c.author, ''), 'sole_pusher', coalesce(cu.sole_pusher, false)))
                     FILTER (WHERE c.direct AND c.touches_source OR cu.unreviewed_source) AS unreviewed
             FROM commits c
             LEFT JOIN LATERAL (SELECT * FROM pulls WHERE repository_id = q.repository AND number = c.pull LIMIT 1) cu ON true
             WHERE c.repository_id = q.repository AND c.branch = q.branch AND c.position > floor.position AND c.position <= here.position) recent
         WHERE s.repository_id = q.repository AND s.name = q.stack)
         FROM (VALUES ($1::bigint, $2::text, $3::text, $4::text, $5::text)) q (repository, branch, stack, sha, commit)");

impl OnBranch {
    pub async fn read(&self, db: &mut Db) -> Result<Option<StackHistory>> {
        let facts = query_scalar(ON_BRANCH).bind(self.repository).bind(&self.branch).bind(&self.stack);
        facts.bind(&self.sha).bind(&self.commit).fetch_one(db).await.map(unwrapped)
    }
}

/// Without GitHub there is no history: a commit answers to the latest plan that was uploaded for it.
pub struct ByCommit {
    pub repository: i64,
    pub stack: String,
    pub commit: String,
}

const BY_COMMIT: &str = concat!(
    "SELECT (SELECT json_build_object(
             'stack_id', s.id, 'version', s.version, 'pull', p.pull,
             'superseded', s.last_allowed IS DISTINCT FROM q.commit
                 AND EXISTS (SELECT FROM allowed_commits WHERE stack_id = s.id AND commit = q.commit),
             'candidates', CASE WHEN p.id IS NOT NULL AND p.spent_at IS NULL THEN json_build_array(p) ELSE '[]' END,
             'approved_check', ",
    approved_check!(),
    ")
         FROM stacks s LEFT JOIN LATERAL (
             SELECT id, pull, commit, approved, empty, blind, notes, uploaded_at, allowed_commit, spent_at FROM plans
             WHERE stack_id = s.id AND commit = q.commit ORDER BY id DESC LIMIT 1) p ON true
         WHERE s.repository_id = q.repository AND s.name = q.stack)
         FROM (VALUES ($1::bigint, $2::text, $3::text)) q (repository, stack, commit)"
);

impl ByCommit {
    pub async fn read(&self, db: &mut Db) -> Result<Option<StackHistory>> {
        let facts = query_scalar(BY_COMMIT).bind(self.repository).bind(&self.stack).bind(&self.commit);
        facts.fetch_one(db).await.map(unwrapped)
    }
}

fn unwrapped(row: Option<Json<StackHistory>>) -> Option<StackHistory> {
    row.map(|Json(facts)| facts)
}
