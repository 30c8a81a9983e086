//! The line of commits that each deploy branch has pointed to.

use sqlx::{query, query_as, query_scalar};
use time::OffsetDateTime;

use super::{Db, Result, stacks};
use crate::ids::{Position, RepositoryId, Sha};

#[derive(Clone, Copy)]
pub struct BranchKey<'a> {
    pub repository: RepositoryId,
    pub name: &'a str,
}

#[derive(Clone, Debug)]
pub struct CommitRow {
    pub position: Position,
    pub sha: Sha,
    /// The commit before it on the line.
    pub parent: Option<Sha>,
    pub is_merge: bool,
    /// When the service first saw it, or for one that was there long before, its date.
    pub pushed_at: OffsetDateTime,
}

macro_rules! select {
    ($branch:expr, $rest:literal $(, $argument:expr)*) => {
        query_as!(
            CommitRow,
            r#"SELECT position, sha, parent AS "parent: _", is_merge, pushed_at FROM commits c
               WHERE repository_id = $1 AND branch = $2 "# + $rest,
            $branch.repository.0,
            $branch.name
            $(, $argument)*
        )
    };
}

impl BranchKey<'_> {
    pub async fn tip(self, db: &mut Db) -> Result<Option<CommitRow>> {
        select!(self, "ORDER BY position DESC LIMIT 1").fetch_optional(db).await
    }

    pub async fn oldest(self, db: &mut Db) -> Result<Option<CommitRow>> {
        select!(self, "ORDER BY position LIMIT 1").fetch_optional(db).await
    }

    pub async fn find(self, db: &mut Db, sha: &Sha) -> Result<Option<CommitRow>> {
        select!(self, "AND sha = $3", sha.as_str()).fetch_optional(db).await
    }

    /// Those of these commits that are on the line, oldest first.
    pub async fn find_all(self, db: &mut Db, shas: &[Sha]) -> Result<Vec<CommitRow>> {
        select!(self, "AND sha = ANY ($3) ORDER BY position", shas as &[Sha]).fetch_all(db).await
    }

    /// The commits in a range that no change accounts for, oldest first.
    pub async fn of_unknown_origin(self, db: &mut Db, after: Position, through: Position) -> Result<Vec<CommitRow>> {
        let commits = select!(
            self,
            "AND position > $3 AND position <= $4 AND coalesce(position < (
                 SELECT first_position FROM changes WHERE repository_id = $1 AND branch = $2 AND last_position >= c.position
                 ORDER BY last_position LIMIT 1), true)
             ORDER BY position",
            after.0,
            through.0
        );
        commits.fetch_all(db).await
    }

    pub async fn followed_after(self, db: &mut Db) -> Result<Option<Position>> {
        let position = query_scalar!(
            r#"SELECT followed_after AS "followed_after: Position" FROM branches WHERE repository_id = $1 AND name = $2"#,
            self.repository.0,
            self.name,
        );
        position.fetch_optional(db).await
    }

    pub async fn follow_after(self, db: &mut Db, position: Position) -> Result<()> {
        let follow = query!(
            "INSERT INTO branches VALUES ($1, $2, $3) ON CONFLICT (repository_id, name) DO UPDATE SET followed_after = $3",
            self.repository.0,
            self.name,
            position.0,
        );
        follow.execute(db).await.map(drop)
    }

    /// Lets one transaction at a time change the line.
    pub async fn lock(self, db: &mut Db) -> Result<()> {
        let lock = query!("SELECT FROM pg_advisory_xact_lock(hashtextextended($2, $1))", self.repository.0, self.name);
        lock.execute(db).await.map(drop)
    }

    pub async fn insert(self, db: &mut Db, commits: &[CommitRow]) -> Result<()> {
        let positions: Vec<_> = commits.iter().map(|commit| commit.position.0).collect();
        let shas: Vec<_> = commits.iter().map(|commit| commit.sha.to_string()).collect();
        let parents: Vec<_> = commits.iter().map(|commit| commit.parent.as_ref().map(Sha::to_string)).collect();
        let merges: Vec<_> = commits.iter().map(|commit| commit.is_merge).collect();
        let times: Vec<_> = commits.iter().map(|commit| commit.pushed_at).collect();
        let insert = query!(
            "INSERT INTO commits (repository_id, branch, position, sha, parent, is_merge, pushed_at)
             SELECT $1, $2, * FROM unnest($3::bigint[], $4::text[], $5::text[], $6::bool[], $7::timestamptz[])",
            self.repository.0,
            self.name,
            &positions,
            &shas,
            &parents as &[Option<String>],
            &merges,
            &times,
        );
        insert.execute(db).await.map(drop)
    }

    /// Drops what a force-push removed: all after `kept`, or everything. A stack that was allowed at such a commit
    /// remembers it, and one that was last applied there goes back to `kept`.
    pub async fn truncate(self, db: &mut Db, kept: Option<&CommitRow>) -> Result<()> {
        stacks::lock_all(db, self.repository).await?;
        let truncate = query!(
            "WITH gone AS (DELETE FROM commits WHERE repository_id = $1 AND branch = $2 AND position > $3 RETURNING *),
                  changes AS (DELETE FROM changes WHERE repository_id = $1 AND branch = $2 AND last_position > $3),
                  branch AS (UPDATE branches SET followed_after = least(followed_after, $3)
                             WHERE repository_id = $1 AND name = $2)
             UPDATE stacks s SET
                 last_apply = CASE WHEN last_apply IN (SELECT sha FROM gone) THEN $4 ELSE last_apply END,
                 cleared_through = CASE WHEN cleared_through IN (SELECT sha FROM gone) THEN $4 ELSE cleared_through END,
                 removed = coalesce((
                     SELECT sha FROM allowed_commits a JOIN gone ON gone.sha = a.commit WHERE a.stack_id = s.id
                     ORDER BY position DESC LIMIT 1), removed)
             WHERE repository_id = $1",
            self.repository.0,
            self.name,
            kept.map_or(i64::MIN, |commit| commit.position.0),
            kept.map(|commit| commit.sha.as_str()),
        );
        truncate.execute(db).await.map(drop)
    }
}
