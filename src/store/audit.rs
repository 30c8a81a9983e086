//! The append-only audit log. An entry is written in the same transaction as what it records.

use sqlx::types::Json;
use sqlx::{query, query_as};
use time::OffsetDateTime;
use uuid::Uuid;

use super::checks::CheckRow;
use super::plans::PlanRow;
use super::pulls::PullKey;
use super::{Db, Result, storable};
use crate::decision::Authority;
use crate::ids::{PullNumber, RepositoryId, Sha, StackId};

#[derive(Clone, Debug)]
pub struct AuditRow {
    pub id: Uuid,
    pub at: OffsetDateTime,
    pub actor: String,
    pub action: String,
    pub repository_id: Option<RepositoryId>,
    pub repository: Option<String>,
    pub stack: Option<String>,
    pub pull: Option<PullNumber>,
    pub commit: Option<Sha>,
    pub verdict: Option<String>,
    pub authority: Option<Json<Authority>>,
    /// The plan, check or token.
    pub subject: Option<Uuid>,
    pub detail: Option<String>,
}

/// In the order of their ids.
pub async fn by_ids(db: &mut Db, ids: &[Uuid]) -> Result<Vec<AuditRow>> {
    let rows = query_as!(
        AuditRow,
        r#"SELECT id, at, actor, action, repository_id AS "repository_id: _", pull AS "pull: _", commit AS "commit: _",
               verdict, authority AS "authority: _", subject, detail,
               (SELECT name FROM repositories WHERE id = a.repository_id) AS repository,
               (SELECT name FROM stacks WHERE id = a.stack_id) AS stack
           FROM audit a WHERE id = ANY ($1) ORDER BY id"#,
        ids,
    );
    rows.fetch_all(db).await
}

/// What an entry is about.
#[derive(Clone, Copy, Default)]
pub struct About<'a> {
    pub repository: Option<RepositoryId>,
    pub stack: Option<StackId>,
    pub pull: Option<PullNumber>,
    pub commit: Option<&'a Sha>,
    pub subject: Option<Uuid>,
}

impl<'a> About<'a> {
    pub fn pull(key: PullKey, commit: &'a Sha) -> Self {
        Self { repository: Some(key.repository), pull: Some(key.number), commit: Some(commit), ..Self::default() }
    }
}

impl<'a> From<&'a PlanRow> for About<'a> {
    fn from(plan: &'a PlanRow) -> Self {
        Self {
            repository: Some(plan.repository_id),
            stack: Some(plan.stack_id),
            pull: Some(plan.pull),
            commit: Some(&plan.commit),
            subject: Some(plan.id.0),
        }
    }
}

impl<'a> From<&'a CheckRow> for About<'a> {
    fn from(check: &'a CheckRow) -> Self {
        Self {
            repository: Some(check.repository_id),
            stack: Some(check.stack_id),
            pull: check.pull,
            commit: Some(&check.commit),
            subject: Some(check.id.0),
        }
    }
}

pub async fn record(db: &mut Db, actor: &str, action: &str, about: impl Into<About<'_>>, detail: &str) -> Result<()> {
    let about = about.into();
    let record = query!(
        "INSERT INTO audit (id, actor, action, repository_id, stack_id, pull, commit, subject, detail)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, nullif($9, ''))",
        Uuid::now_v7(),
        actor,
        action,
        about.repository.map(|id| id.0),
        about.stack.map(|id| id.0),
        about.pull.map(|number| number.0),
        about.commit.map(Sha::as_str),
        about.subject,
        storable(detail),
    );
    record.execute(db).await.map(drop)
}
