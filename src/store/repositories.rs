//! Repositories and their stacks.

use serde::Serialize;
use sqlx::{FromRow, query, query_as, query_scalar};
use utoipa::ToSchema;

use super::{Db, Result};

#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
pub struct Repository {
    #[serde(skip)]
    pub id: i64,
    /// `owner/name`.
    pub name: String,
    pub github_id: Option<i64>,
    /// The App's installation, while it covers this repository.
    pub installation: Option<i64>,
    pub default_branch: String,
    #[serde(skip)]
    pub policy: String,
    #[serde(skip)]
    pub valid_policy: String,
}

pub async fn by_name(db: &mut Db, name: &str) -> Result<Option<Repository>> {
    query_as("SELECT * FROM repositories WHERE lower(name) = lower($1)").bind(name).fetch_optional(db).await
}

pub async fn by_id(db: &mut Db, id: i64) -> Result<Repository> {
    query_as("SELECT * FROM repositories WHERE id = $1").bind(id).fetch_one(db).await
}

pub async fn by_github_id(db: &mut Db, id: i64) -> Result<Option<Repository>> {
    query_as("SELECT * FROM repositories WHERE github_id = $1").bind(id).fetch_optional(db).await
}

pub async fn all(db: &mut Db) -> Result<Vec<Repository>> {
    let sql = "SELECT id, name, github_id, installation, default_branch, '' AS policy, '' AS valid_policy
               FROM repositories ORDER BY lower(name)";
    query_as(sql).fetch_all(db).await
}

/// Those that have a stack, and so need to be kept up to date.
pub async fn in_use(db: &mut Db) -> Result<Vec<Repository>> {
    let sql = "SELECT * FROM repositories r WHERE github_id IS NOT NULL AND EXISTS (SELECT FROM stacks WHERE repository_id = r.id)";
    query_as(sql).fetch_all(db).await
}

pub async fn named(db: &mut Db, name: &str) -> Result<Repository> {
    let sql = "INSERT INTO repositories (name) VALUES ($1)
               ON CONFLICT (lower(name)) DO UPDATE SET name = repositories.name RETURNING *";
    query_as(sql).bind(name).fetch_one(db).await
}

/// Records what GitHub says. The id decides, so a rename or a transfer keeps the history, and a new
/// repository under an old name gets none of it. Call it in a transaction.
pub async fn save(db: &mut Db, seen: &Repository, policy_is_valid: bool) -> Result<Repository> {
    query("SELECT pg_advisory_xact_lock(0, 0)").execute(&mut *db).await?;
    // A repository that was used by name, before there was an App, is adopted.
    let adopt = "UPDATE repositories SET github_id = $2 WHERE lower(name) = lower($1) AND github_id IS NULL
                 AND NOT EXISTS (SELECT FROM repositories WHERE github_id = $2)";
    let vacate = "UPDATE repositories SET name = name || '.former-' || id
                  WHERE lower(name) = lower($1) AND github_id IS DISTINCT FROM $2";
    for sql in [adopt, vacate] {
        query(sql).bind(&seen.name).bind(seen.github_id).execute(&mut *db).await?;
    }
    let sql = "INSERT INTO repositories AS r (name, github_id, installation, default_branch, policy, valid_policy)
               VALUES ($1, $2, $3, $4, $5, CASE WHEN $6 THEN $5 ELSE '' END)
               ON CONFLICT (github_id) DO UPDATE SET name = $1, installation = $3, default_branch = $4, policy = $5,
                   valid_policy = CASE WHEN $6 THEN $5 ELSE r.valid_policy END
               RETURNING *";
    let save = query_as(sql).bind(&seen.name).bind(seen.github_id).bind(seen.installation).bind(&seen.default_branch);
    save.bind(&seen.policy).bind(policy_is_valid).fetch_one(db).await
}

pub async fn uninstall(db: &mut Db, github_id: i64, installation: i64) -> Result<()> {
    let sql = "UPDATE repositories SET installation = NULL WHERE github_id = $1 AND installation = $2";
    query(sql).bind(github_id).bind(installation).execute(db).await.map(drop)
}

/// The stack's id. Its row stays locked until the transaction ends, and running checks start over.
pub async fn touch_stack(db: &mut Db, repository: i64, name: &str) -> Result<i64> {
    let sql = "INSERT INTO stacks (repository_id, name) VALUES ($1, $2)
               ON CONFLICT (repository_id, name) DO UPDATE SET version = stacks.version + 1 RETURNING id";
    query_scalar(sql).bind(repository).bind(name).fetch_one(db).await
}

pub async fn stack_names(db: &mut Db, repository: i64) -> Result<Vec<String>> {
    query_scalar("SELECT name FROM stacks WHERE repository_id = $1 ORDER BY name").bind(repository).fetch_all(db).await
}

/// Forgets which commits were allowed, and spends the plans that were.
pub async fn reset_stack(db: &mut Db, stack: i64) -> Result<()> {
    let sql = "WITH forgotten AS (DELETE FROM allowed_commits WHERE stack_id = $1),
                    spent AS (UPDATE plans SET spent_at = now()
                              WHERE stack_id = $1 AND allowed_commit IS NOT NULL AND spent_at IS NULL)
               UPDATE stacks SET removed = NULL, last_allowed = NULL WHERE id = $1";
    query(sql).bind(stack).execute(db).await.map(drop)
}
