//! The history of each deploy branch, and where each commit in it came from.

use sqlx::{FromRow, query, query_as, query_scalar};
use time::OffsetDateTime;

use super::{Db, Result, column};

#[derive(Clone, Copy)]
pub struct Branch<'a> {
    pub repository: i64,
    pub name: &'a str,
}

#[derive(Clone, Debug, FromRow)]
pub struct Commit {
    pub position: i64,
    pub sha: String,
    pub parent: Option<String>,
    pub is_merge: bool,
    pub pushed_at: OffsetDateTime,
    pub pull: Option<i64>,
    pub direct: bool,
}

macro_rules! select {
    ($branch:expr, $rest:literal) => {
        query_as(concat!("SELECT * FROM commits c WHERE repository_id = $1 AND branch = $2 ", $rest))
            .bind($branch.repository)
            .bind($branch.name)
    };
}

impl Branch<'_> {
    pub async fn tip(self, db: &mut Db) -> Result<Option<Commit>> {
        select!(self, "ORDER BY position DESC LIMIT 1").fetch_optional(db).await
    }

    pub async fn oldest(self, db: &mut Db) -> Result<Option<Commit>> {
        select!(self, "ORDER BY position LIMIT 1").fetch_optional(db).await
    }

    pub async fn find(self, db: &mut Db, sha: &str) -> Result<Option<Commit>> {
        select!(self, "AND sha = $3").bind(sha).fetch_optional(db).await
    }

    pub async fn first_of_pull(self, db: &mut Db, pull: i64) -> Result<Option<Commit>> {
        select!(self, "AND pull = $3 ORDER BY position LIMIT 1").bind(pull).fetch_optional(db).await
    }

    /// The commits in a range of positions that are neither a direct push nor from a frozen pull request.
    pub async fn unresolved(self, db: &mut Db, after: i64, through: i64) -> Result<Vec<Commit>> {
        let commits = select!(
            self,
            "AND position > $3 AND position <= $4 AND NOT direct AND NOT EXISTS (
                 SELECT FROM pulls WHERE repository_id = $1 AND number = c.pull AND frozen_at IS NOT NULL)
             ORDER BY position"
        );
        commits.bind(after).bind(through).fetch_all(db).await
    }

    /// Lets one transaction at a time change the history.
    pub async fn lock(self, db: &mut Db) -> Result<()> {
        let sql = "SELECT pg_advisory_xact_lock(hashtextextended($2, $1))";
        query(sql).bind(self.repository).bind(self.name).execute(db).await.map(drop)
    }

    pub async fn insert(self, db: &mut Db, commits: &[Commit]) -> Result<()> {
        let sql = "INSERT INTO commits (repository_id, branch, position, sha, parent, is_merge, pushed_at)
                   SELECT $1, $2, * FROM unnest($3::bigint[], $4::text[], $5::text[], $6::bool[], $7::timestamptz[])";
        let insert = query(sql).bind(self.repository).bind(self.name).bind(column(commits, |it| it.position));
        let insert =
            insert.bind(column(commits, |it| it.sha.as_str())).bind(column(commits, |it| it.parent.as_deref()));
        insert
            .bind(column(commits, |it| it.is_merge))
            .bind(column(commits, |it| it.pushed_at))
            .execute(db)
            .await
            .map(drop)
    }

    /// Drops what a force-push removed, and stops each stack that had been allowed at such a commit.
    pub async fn truncate(self, db: &mut Db, after: i64) -> Result<()> {
        let sql =
            "WITH gone AS (DELETE FROM commits WHERE repository_id = $1 AND branch = $2 AND position > $3 RETURNING *)
                   UPDATE stacks s SET version = version + 1, removed = coalesce((
                       SELECT sha FROM allowed_commits a JOIN gone ON gone.sha = a.commit WHERE a.stack_id = s.id
                       ORDER BY position DESC LIMIT 1), removed)
                   WHERE repository_id = $1 AND EXISTS (SELECT FROM gone)";
        query(sql).bind(self.repository).bind(self.name).bind(after).execute(db).await.map(drop)
    }

    /// This also corrects a commit that was taken for a direct push because GitHub lagged.
    pub async fn attribute(self, db: &mut Db, sha: &str, pull: i64) -> Result<()> {
        let sql = "UPDATE commits SET pull = $4, direct = false, author = NULL, policy = NULL
                   WHERE repository_id = $1 AND branch = $2 AND sha = $3 AND (pull IS NULL OR pull = $4)";
        query(sql).bind(self.repository).bind(self.name).bind(sha).bind(pull).execute(db).await.map(drop)
    }

    /// For a pull request that GitHub has deleted.
    pub async fn forget_pull(self, db: &mut Db, pull: i64) -> Result<Vec<Commit>> {
        let sql = "UPDATE commits SET pull = NULL WHERE repository_id = $1 AND branch = $2 AND pull = $3 RETURNING *";
        query_as(sql).bind(self.repository).bind(self.name).bind(pull).fetch_all(db).await
    }

    pub async fn mark_direct(
        self,
        db: &mut Db,
        sha: &str,
        author: Option<&str>,
        touches_source: bool,
        policy: &str,
    ) -> Result<()> {
        let sql = "UPDATE commits SET direct = true, author = $4, touches_source = $5, policy = $6
                   WHERE repository_id = $1 AND branch = $2 AND sha = $3 AND pull IS NULL";
        let mark = query(sql).bind(self.repository).bind(self.name).bind(sha);
        mark.bind(author).bind(touches_source).bind(policy).execute(db).await.map(drop)
    }
}

/// Replaces the commits that wait in the merge queue. Returns the pull requests of the new ones.
pub async fn set_queue(db: &mut Db, repository: i64, entries: &[(String, i64)]) -> Result<Vec<i64>> {
    let (commits, pulls): (Vec<_>, Vec<_>) = entries.iter().cloned().unzip();
    let sql = "WITH gone AS (DELETE FROM queue_entries WHERE repository_id = $1 AND commit <> ALL ($2))
               INSERT INTO queue_entries SELECT $1, * FROM unnest($2::text[], $3::bigint[])
               ON CONFLICT DO NOTHING RETURNING pull";
    query_scalar(sql).bind(repository).bind(commits).bind(pulls).fetch_all(db).await
}

pub async fn queued(db: &mut Db, repository: i64, pull: i64) -> Result<Vec<String>> {
    let sql = "SELECT commit FROM queue_entries WHERE repository_id = $1 AND pull = $2";
    query_scalar(sql).bind(repository).bind(pull).fetch_all(db).await
}
