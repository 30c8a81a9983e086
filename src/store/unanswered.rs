//! The questions that GitHub has not answered.

use sqlx::{query, query_as};
use time::OffsetDateTime;

use super::{Db, Result, storable};
use crate::ids::GitHubId;

#[derive(Clone, Debug)]
pub struct UnansweredRow {
    pub since: OffsetDateTime,
    pub asked_at: OffsetDateTime,
    /// False if GitHub answered, but doesn't know yet.
    pub failed: bool,
    pub cause: String,
    /// Something has happened since it was asked.
    pub hurried: bool,
}

pub async fn get(db: &mut Db, repository: GitHubId, question: &str) -> Result<Option<UnansweredRow>> {
    let row = query_as!(
        UnansweredRow,
        "SELECT since, asked_at, failed, cause, hurried FROM unanswered WHERE github_id = $1 AND question = $2",
        repository.0,
        question,
    );
    row.fetch_optional(db).await
}

pub async fn save(db: &mut Db, repository: GitHubId, question: &str, row: &UnansweredRow) -> Result<()> {
    let save = query!(
        "INSERT INTO unanswered VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (github_id, question) DO UPDATE SET since = $3, asked_at = $4, failed = $5, cause = $6, hurried = $7",
        repository.0,
        question,
        row.since,
        row.asked_at,
        row.failed,
        storable(&row.cause),
        row.hurried,
    );
    save.execute(db).await.map(drop)
}

pub async fn remove(db: &mut Db, repository: GitHubId, question: &str) -> Result<()> {
    let remove = query!("DELETE FROM unanswered WHERE github_id = $1 AND question = $2", repository.0, question);
    remove.execute(db).await.map(drop)
}

/// Lets the questions about one repository, or about all, be asked again at once.
pub async fn hurry(db: &mut Db, repository: Option<GitHubId>) -> Result<()> {
    let hurry = query!(
        "UPDATE unanswered SET hurried = true WHERE (github_id, question) IN (
             SELECT github_id, question FROM unanswered WHERE NOT hurried AND coalesce(github_id = $1, true)
             FOR UPDATE SKIP LOCKED)",
        repository.map(|id| id.0),
    );
    hurry.execute(db).await.map(drop)
}
