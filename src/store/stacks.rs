//! Stacks. Whatever could change a stack's verdicts is written under the lock on its row.

use sqlx::{query, query_as, query_scalar};

use super::{Db, Result};
use crate::ids::{RepositoryId, Sha, StackId};

#[derive(Clone, Debug, PartialEq)]
pub struct StackRow {
    pub id: StackId,
    /// The commit that was allowed last.
    pub last_allowed: Option<Sha>,
    /// The last commit of the deploy branch at which a plan of the whole stack went ahead.
    pub last_apply: Option<Sha>,
    /// Unreviewed code up to this commit no longer counts.
    pub cleared_through: Option<Sha>,
    /// An allowed commit that left the branch.
    pub removed: Option<Sha>,
}

/// Creates the stack if it is new. Its row stays locked until the transaction ends.
pub async fn lock(db: &mut Db, repository: RepositoryId, name: &str) -> Result<StackRow> {
    loop {
        let stack = query_as!(
            StackRow,
            r#"SELECT id, last_allowed AS "last_allowed: _", last_apply AS "last_apply: _",
                   cleared_through AS "cleared_through: _", removed AS "removed: _"
               FROM stacks WHERE repository_id = $1 AND name = $2 FOR NO KEY UPDATE"#,
            repository.0,
            name,
        );
        if let Some(stack) = stack.fetch_optional(&mut *db).await? {
            return Ok(stack);
        }
        let create = query!(
            "INSERT INTO stacks (repository_id, name) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            repository.0,
            name
        );
        create.execute(&mut *db).await?;
    }
}

/// In the order in which a pull request's assessment locks them, so that the two can't deadlock.
pub async fn lock_all(db: &mut Db, repository: RepositoryId) -> Result<()> {
    let locked = query_scalar!(
        r#"SELECT id FROM stacks WHERE repository_id = $1 ORDER BY name COLLATE "C" FOR NO KEY UPDATE"#,
        repository.0,
    );
    locked.fetch_all(db).await.map(drop)
}

pub async fn names(db: &mut Db, repository: RepositoryId) -> Result<Vec<String>> {
    query_scalar!("SELECT name FROM stacks WHERE repository_id = $1 ORDER BY name", repository.0).fetch_all(db).await
}

pub async fn was_allowed_at(db: &mut Db, stack: StackId, commit: &Sha) -> Result<bool> {
    let allowed = query_scalar!(
        r#"SELECT EXISTS (SELECT FROM allowed_commits WHERE stack_id = $1 AND commit = $2) AS "allowed!""#,
        stack.0,
        commit.as_str(),
    );
    allowed.fetch_one(db).await
}

/// Forgets which commits were allowed, and spends the plans that were.
pub async fn reset(db: &mut Db, stack: StackId) -> Result<()> {
    let reset = query!(
        "WITH forgotten AS (DELETE FROM allowed_commits WHERE stack_id = $1),
              spent AS (UPDATE plans SET spent_at = now()
                        WHERE stack_id = $1 AND allowed_commit IS NOT NULL AND spent_at IS NULL)
         UPDATE stacks SET removed = NULL, last_allowed = NULL WHERE id = $1",
        stack.0,
    );
    reset.execute(db).await.map(drop)
}

/// The other stacks that have a plan waiting to be applied, or one for this commit.
pub async fn others_with_plans(
    db: &mut Db,
    repository: RepositoryId,
    stack: StackId,
    commit: &Sha,
) -> Result<Vec<String>> {
    let names = query_scalar!(
        "SELECT name FROM stacks s WHERE repository_id = $1 AND id <> $2 AND (
             EXISTS (SELECT FROM plans WHERE stack_id = s.id AND merged AND spent_at IS NULL AND NOT empty)
             OR EXISTS (SELECT FROM plans WHERE stack_id = s.id AND commit = $3 AND NOT empty))
         ORDER BY name LIMIT 20",
        repository.0,
        stack.0,
        commit.as_str(),
    );
    names.fetch_all(db).await
}

pub struct Root {
    pub folder: String,
    pub is_reviewed: bool,
}

pub async fn other_roots(db: &mut Db, repository: RepositoryId, stack: StackId) -> Result<Vec<Root>> {
    let roots = query_as!(
        Root,
        r#"SELECT root_folder AS "folder!", root_is_reviewed AS is_reviewed
           FROM stacks WHERE repository_id = $1 AND id <> $2 AND root_folder IS NOT NULL"#,
        repository.0,
        stack.0,
    );
    roots.fetch_all(db).await
}

/// A root stays reviewed for as long as it is the same folder.
pub async fn set_root(db: &mut Db, stack: StackId, root: &Root) -> Result<()> {
    let set = query!(
        "UPDATE stacks SET root_is_reviewed = $3 OR root_is_reviewed AND root_folder IS NOT DISTINCT FROM $2, root_folder = $2
         WHERE id = $1",
        stack.0,
        root.folder,
        root.is_reviewed,
    );
    set.execute(db).await.map(drop)
}
