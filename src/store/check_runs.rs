//! The check run that the service keeps on each commit.

use sqlx::{query, query_as};

use super::{Db, Result};
use crate::ids::{RepositoryId, Sha};

pub struct CheckRunRow {
    pub run_id: i64,
    /// Of what it says.
    pub digest: String,
}

pub async fn get(db: &mut Db, repository: RepositoryId, commit: &Sha) -> Result<Option<CheckRunRow>> {
    let run = query_as!(
        CheckRunRow,
        "SELECT run_id, digest FROM check_runs WHERE repository_id = $1 AND commit = $2",
        repository.0,
        commit.as_str(),
    );
    run.fetch_optional(db).await
}

pub async fn save(db: &mut Db, repository: RepositoryId, commit: &Sha, run: &CheckRunRow) -> Result<()> {
    let save = query!(
        "INSERT INTO check_runs (repository_id, commit, run_id, digest) VALUES ($1, $2, $3, $4)
         ON CONFLICT (repository_id, commit) DO UPDATE SET run_id = $3, digest = $4",
        repository.0,
        commit.as_str(),
        run.run_id,
        run.digest,
    );
    save.execute(db).await.map(drop)
}

/// Makes the next publication write the runs of these commits again.
pub async fn forget_contents(db: &mut Db, repository: RepositoryId, commits: &[Sha]) -> Result<()> {
    let forget = query!(
        "UPDATE check_runs SET digest = '' WHERE repository_id = $1 AND commit = ANY ($2)",
        repository.0,
        commits as &[Sha],
    );
    forget.execute(db).await.map(drop)
}
