//! Repositories.

use sqlx::{query, query_as};
use time::OffsetDateTime;

use super::jobs::Installed;
use super::{Db, Result};
use crate::ids::{GitHubId, InstallationId, RepositoryId};

#[derive(Clone, Debug)]
pub struct RepositoryRow {
    pub id: RepositoryId,
    /// `owner/name`.
    pub name: String,
    pub github_id: Option<GitHubId>,
    /// The App's installation, while it covers this repository.
    pub installation: Option<InstallationId>,
    pub default_branch: String,
    /// GitHub's time of the latest push, when the reconcile last looked.
    pub pushed_at: Option<OffsetDateTime>,
    /// The policy file at the default branch's tip, and the last one there that was valid.
    pub policy: String,
    pub valid_policy: String,
}

/// The policy file at some commit. An absent file is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PolicyText {
    pub text: String,
    /// Set if `text` is invalid, and an earlier version is known.
    pub last_valid: Option<String>,
}

impl RepositoryRow {
    /// `None` unless the App is installed on it.
    pub fn installed(&self) -> Option<Installed> {
        Some(Installed { installation: self.installation?, repository: self.github_id?, name: None })
    }

    pub fn latest_policy(&self) -> PolicyText {
        PolicyText { text: self.policy.clone(), last_valid: None }
    }
}

macro_rules! select {
    ($start:literal, $rest:literal $(, $argument:expr)*) => {
        query_as!(
            RepositoryRow,
            $start + r#" id, name, github_id AS "github_id: _", installation AS "installation: _", default_branch,
                pushed_at, policy, valid_policy "# + $rest
            $(, $argument)*
        )
    };
}

pub async fn by_name(db: &mut Db, name: &str) -> Result<Option<RepositoryRow>> {
    select!("SELECT", "FROM repositories WHERE lower(name) = lower($1)", name).fetch_optional(db).await
}

pub async fn by_id(db: &mut Db, id: RepositoryId) -> Result<RepositoryRow> {
    select!("SELECT", "FROM repositories WHERE id = $1", id.0).fetch_one(db).await
}

pub async fn by_github_id(db: &mut Db, id: GitHubId) -> Result<Option<RepositoryRow>> {
    select!("SELECT", "FROM repositories WHERE github_id = $1", id.0).fetch_optional(db).await
}

pub async fn all(db: &mut Db) -> Result<Vec<RepositoryRow>> {
    select!("SELECT", "FROM repositories ORDER BY lower(name)").fetch_all(db).await
}

/// Those that have a stack, and so need to be kept up to date.
pub async fn in_use(db: &mut Db) -> Result<Vec<RepositoryRow>> {
    select!("SELECT", "FROM repositories r WHERE EXISTS (SELECT FROM stacks WHERE repository_id = r.id)")
        .fetch_all(db)
        .await
}

/// Without a GitHub App, a repository exists as soon as a job names it.
pub async fn named(db: &mut Db, name: &str) -> Result<RepositoryRow> {
    let repository = select!(
        "INSERT INTO repositories (name) VALUES ($1) ON CONFLICT (lower(name)) DO UPDATE SET name = repositories.name
         RETURNING",
        "",
        name
    );
    repository.fetch_one(db).await
}

/// What GitHub said of a repository.
pub struct RepositoryReading<'a> {
    pub name: &'a str,
    pub github_id: GitHubId,
    pub installation: InstallationId,
    pub default_branch: &'a str,
}

/// The id decides, so a rename or a transfer keeps the history, and a new repository under an old name gets none of
/// it. Call it in a transaction.
pub async fn save(db: &mut Db, reading: &RepositoryReading<'_>) -> Result<RepositoryId> {
    query!("SELECT FROM pg_advisory_xact_lock(0, 0)").execute(&mut *db).await?;
    // A repository that was used by name, before there was an App, is adopted.
    let adopt = query!(
        "UPDATE repositories SET github_id = $2 WHERE lower(name) = lower($1) AND github_id IS NULL
             AND NOT EXISTS (SELECT FROM repositories WHERE github_id = $2)",
        reading.name,
        reading.github_id.0,
    );
    adopt.execute(&mut *db).await?;
    let vacate = query!(
        "UPDATE repositories SET name = name || '.former-' || id WHERE lower(name) = lower($1) AND github_id IS DISTINCT FROM $2",
        reading.name,
        reading.github_id.0,
    );
    vacate.execute(&mut *db).await?;
    let save = query!(
        "INSERT INTO repositories (name, github_id, installation, default_branch) VALUES ($1, $2, $3, $4)
         ON CONFLICT (github_id) DO UPDATE SET name = $1, installation = $3, default_branch = $4, pushed_at = NULL
         RETURNING id",
        reading.name,
        reading.github_id.0,
        reading.installation.0,
        reading.default_branch,
    );
    Ok(save.fetch_one(db).await?.id.into())
}

/// With no `valid` text, the last valid one stays.
pub async fn save_policy(db: &mut Db, id: RepositoryId, text: &str, valid: Option<&str>) -> Result<()> {
    let save = query!(
        "UPDATE repositories SET policy = $2, valid_policy = coalesce($3, valid_policy) WHERE id = $1",
        id.0,
        text,
        valid
    );
    save.execute(db).await.map(drop)
}

pub async fn save_pushed_at(db: &mut Db, id: RepositoryId, pushed_at: Option<OffsetDateTime>) -> Result<()> {
    query!("UPDATE repositories SET pushed_at = $2 WHERE id = $1", id.0, pushed_at).execute(db).await.map(drop)
}

pub async fn uninstall(db: &mut Db, id: GitHubId, installation: InstallationId) -> Result<()> {
    let uninstall = query!(
        "UPDATE repositories SET installation = NULL WHERE github_id = $1 AND installation = $2",
        id.0,
        installation.0,
    );
    uninstall.execute(db).await.map(drop)
}
