//! The append-only audit log. An entry is written in the same transaction as what it records.

use serde::Serialize;
use sqlx::{FromRow, query, query_as};
use time::OffsetDateTime;
use utoipa::ToSchema;
use uuid::Uuid;

use super::checks::CheckRow;
use super::plans::PlanRow;
use super::{Db, Result, storable};

#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
pub struct AuditEntry {
    pub id: Uuid,
    #[serde(with = "time::serde::rfc3339")]
    pub at: OffsetDateTime,
    pub actor: String,
    pub action: String,
    pub repository: Option<String>,
    pub stack: Option<String>,
    #[serde(rename = "pr")]
    pub pull: Option<i64>,
    pub commit: Option<String>,
    pub verdict: Option<String>,
    /// The plan, check or token.
    pub subject: Option<Uuid>,
    pub detail: Option<String>,
    #[serde(skip)]
    pub repository_id: Option<i64>,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT t.*, (SELECT name FROM repositories WHERE id = t.repository_id) AS repository,
                 (SELECT name FROM stacks WHERE id = t.stack_id) AS stack FROM audit t ",
            $rest
        )
    };
}

pub(super) const SELECT: &str = select!("");

pub async fn get(db: &mut Db, id: Uuid) -> Result<Option<AuditEntry>> {
    query_as(select!("WHERE id = $1")).bind(id).fetch_optional(db).await
}

/// What an entry is about.
#[derive(Clone, Copy, Default)]
pub struct About<'a> {
    pub repository: Option<i64>,
    pub stack: Option<i64>,
    pub pull: Option<i64>,
    pub commit: Option<&'a str>,
    pub subject: Option<Uuid>,
}

impl<'a> From<&'a PlanRow> for About<'a> {
    fn from(plan: &'a PlanRow) -> Self {
        let (repository, stack) = (Some(plan.repository_id), Some(plan.stack_id));
        Self { repository, stack, pull: Some(plan.pull), commit: Some(&plan.commit), subject: Some(plan.id) }
    }
}

impl<'a> From<&'a CheckRow> for About<'a> {
    fn from(check: &'a CheckRow) -> Self {
        let (repository, stack) = (Some(check.repository_id), Some(check.stack_id));
        Self { repository, stack, pull: check.pull, commit: Some(&check.commit), subject: Some(check.id) }
    }
}

pub async fn record(db: &mut Db, actor: &str, action: &str, about: impl Into<About<'_>>, detail: &str) -> Result<()> {
    let about = about.into();
    let sql = "INSERT INTO audit (id, actor, action, repository_id, stack_id, pull, commit, subject, detail)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, nullif($9, ''))";
    let record = query(sql).bind(Uuid::now_v7()).bind(actor).bind(action).bind(about.repository).bind(about.stack);
    record.bind(about.pull).bind(about.commit).bind(about.subject).bind(storable(detail)).execute(db).await.map(drop)
}
