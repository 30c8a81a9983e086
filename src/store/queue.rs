//! The commits that wait in a repository's merge queue.

use sqlx::{query, query_as, query_scalar};
use time::OffsetDateTime;

use super::{Db, Result};
use crate::ids::{GitHubId, PullNumber, RepositoryId, Sha};

/// A queue commit, and the pull request that it adds.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueRow {
    pub commit: Sha,
    pub pull: PullNumber,
}

pub async fn entries(db: &mut Db, repository: RepositoryId) -> Result<Vec<QueueRow>> {
    let entries = query_as!(QueueRow, "SELECT commit, pull FROM queue_entries WHERE repository_id = $1", repository.0);
    entries.fetch_all(db).await
}

/// The commits that a webhook has told of.
pub async fn announced(db: &mut Db, repository: RepositoryId) -> Result<Vec<Sha>> {
    let commits = query_scalar!(
        r#"SELECT commit AS "commit: Sha" FROM queue_entries WHERE repository_id = $1 AND announced_at IS NOT NULL"#,
        repository.0,
    );
    commits.fetch_all(db).await
}

/// Replaces the entries with those that GitHub lists, but keeps any that a webhook announced after `announced_after`
/// and that no list has shown yet.
pub async fn replace(
    db: &mut Db,
    repository: RepositoryId,
    listed: &[QueueRow],
    announced_after: OffsetDateTime,
) -> Result<()> {
    let (commits, pulls): (Vec<_>, Vec<_>) =
        listed.iter().map(|entry| (entry.commit.to_string(), entry.pull.0)).unzip();
    let replace = query!(
        "WITH gone AS (
             DELETE FROM queue_entries
             WHERE repository_id = $1 AND commit <> ALL ($2) AND (listed OR announced_at < $4))
         INSERT INTO queue_entries SELECT DISTINCT ON (commit) $1, * FROM unnest($2::text[], $3::bigint[]) listed (commit, pull)
         ON CONFLICT (repository_id, commit) DO UPDATE SET listed = true",
        repository.0,
        &commits,
        &pulls,
        announced_after,
    );
    replace.execute(db).await.map(drop)
}

pub async fn announce(db: &mut Db, repository: GitHubId, entry: &QueueRow) -> Result<()> {
    let announce = query!(
        "INSERT INTO queue_entries SELECT id, $2, $3, now(), false FROM repositories WHERE github_id = $1
         ON CONFLICT (repository_id, commit) DO UPDATE SET pull = $3, announced_at = now()",
        repository.0,
        entry.commit.as_str(),
        entry.pull.0,
    );
    announce.execute(db).await.map(drop)
}

pub async fn remove(db: &mut Db, repository: GitHubId, commit: &Sha) -> Result<()> {
    let remove = query!(
        "DELETE FROM queue_entries WHERE repository_id = (SELECT id FROM repositories WHERE github_id = $1) AND commit = $2",
        repository.0,
        commit.as_str(),
    );
    remove.execute(db).await.map(drop)
}
