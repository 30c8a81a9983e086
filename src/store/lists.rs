//! Filtered lists, newest first, paged by id.

use serde::Serialize;
use sqlx::postgres::PgRow;
use sqlx::{Connection, FromRow, Postgres, QueryBuilder, query_as};
use time::OffsetDateTime;
use utoipa::ToSchema;
use uuid::Uuid;

use super::audit::{self, AuditEntry};
use super::checks::{self, CheckRow};
use super::plans::{self, PlanRow};
use super::{Db, Result};
use crate::parity::Verdict;

#[derive(Clone, Default)]
pub struct Filter {
    /// `None` means all.
    pub repositories: Option<Vec<i64>>,
    pub stack: Option<String>,
    pub pull: Option<i64>,
    pub commit: Option<String>,
    pub verdict: Option<Verdict>,
    pub since: Option<OffsetDateTime>,
    pub until: Option<OffsetDateTime>,
    pub cursor: Option<Uuid>,
    pub limit: usize,
    pub oldest_first: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page. Null on the last.
    pub next: Option<Uuid>,
}

/// Ids start with their time, so the index on ids also serves ranges of time.
pub fn first_id_at(time: OffsetDateTime) -> Uuid {
    Uuid::from_u128(((time.unix_timestamp_nanos() / 1_000_000).clamp(0, (1 << 48) - 1) as u128) << 80)
}

pub async fn plans(db: &mut Db, filter: &Filter) -> Result<Page<PlanRow>> {
    page(db, plans::SELECT, "true", filter, "t.last_verdict", |it: &PlanRow| it.id).await
}

/// Merged plans with changes that are not known to be applied or replaced.
pub async fn outstanding(db: &mut Db, filter: &Filter) -> Result<Page<PlanRow>> {
    let unapplied = "t.merged AND t.spent_at IS NULL AND NOT t.empty AND (t.allowed_commit IS NULL
                         OR (SELECT outcome = 'failed' OR NOT allowed AND enforced FROM checks WHERE id = t.last_check))";
    page(db, plans::SELECT, unapplied, filter, "t.last_verdict", |it: &PlanRow| it.id).await
}

pub async fn checks(db: &mut Db, filter: &Filter) -> Result<Page<CheckRow>> {
    page(db, checks::SELECT, "true", filter, "t.verdict", |it: &CheckRow| it.id).await
}

pub async fn audit(db: &mut Db, filter: &Filter) -> Result<Page<AuditEntry>> {
    page(db, audit::SELECT, "true", filter, "t.verdict", |it: &AuditEntry| it.id).await
}

async fn page<T>(
    db: &mut Db,
    select: &str,
    condition: &str,
    filter: &Filter,
    verdict: &str,
    id: fn(&T) -> Uuid,
) -> Result<Page<T>>
where
    T: for<'r> FromRow<'r, PgRow> + Send + Unpin,
{
    let mut sql = QueryBuilder::<Postgres>::new(format!("{select} WHERE {condition}"));
    let stacks = match &filter.stack {
        Some(name) => Some(stack_ids(db, filter, name).await?),
        None => None,
    };
    // With one value, and not a list of one, an index gives the rows in order.
    match stacks
        .as_ref()
        .map(|ids| ("stack_id", ids))
        .or(filter.repositories.as_ref().map(|ids| ("repository_id", ids)))
    {
        Some((column, ids)) if ids.len() == 1 => _ = sql.push(format!(" AND t.{column} = ")).push_bind(ids[0]),
        Some((column, ids)) => _ = sql.push(format!(" AND t.{column} = ANY (")).push_bind(ids).push(")"),
        None => {}
    }
    if let Some(pull) = filter.pull {
        sql.push(" AND t.pull = ").push_bind(pull);
    }
    if let Some(commit) = &filter.commit {
        sql.push(" AND t.commit = ").push_bind(commit);
    }
    if let Some(wanted) = filter.verdict {
        sql.push(format!(" AND {verdict} = ")).push_bind(wanted.to_string());
    }
    let (onward, order) = if filter.oldest_first { (">", "ASC") } else { ("<", "DESC") };
    for (operator, bound) in
        [(">=", filter.since.map(first_id_at)), ("<", filter.until.map(first_id_at)), (onward, filter.cursor)]
    {
        if let Some(bound) = bound {
            sql.push(format!(" AND t.id {operator} ")).push_bind(bound);
        }
    }
    sql.push(format!(" ORDER BY t.id {order} LIMIT ")).push_bind(filter.limit as i64 + 1);
    // Planned each time, since the best index depends on the values.
    let mut tx = db.begin_with("BEGIN; SET LOCAL plan_cache_mode = force_custom_plan").await?;
    let mut items: Vec<T> = sql.build_query_as().fetch_all(&mut *tx).await?;
    tx.commit().await?;
    let more = items.len() > filter.limit;
    items.truncate(filter.limit);
    Ok(Page { next: items.last().filter(|_| more).map(id), items })
}

async fn stack_ids(db: &mut Db, filter: &Filter, name: &str) -> Result<Vec<i64>> {
    let sql = "SELECT id FROM stacks WHERE name = $1 AND ($2::bigint[] IS NULL OR repository_id = ANY ($2))";
    sqlx::query_scalar(sql).bind(name).bind(&filter.repositories).fetch_all(db).await
}

#[derive(FromRow, Serialize, ToSchema)]
pub struct DenialCause {
    pub repository: String,
    /// Without instance keys.
    pub address: String,
    pub path: String,
    pub denials: i64,
    pub stacks: Vec<String>,
}

/// The attributes that most often caused denials, enforced or not. Times count by whole days.
pub async fn denial_causes(db: &mut Db, filter: &Filter) -> Result<Vec<DenialCause>> {
    let sql = "SELECT r.name AS repository, address, path, sum(denials)::bigint AS denials, array_agg(DISTINCT s.name) AS stacks
               FROM denial_causes d JOIN stacks s ON s.id = d.stack_id JOIN repositories r ON r.id = s.repository_id
               WHERE ($1::bigint[] IS NULL OR r.id = ANY ($1)) AND ($2::text IS NULL OR s.name = $2)
                   AND day >= coalesce($3, now() - interval '30 days')::date AND day <= coalesce($4, now())::date
               GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT $5";
    let causes = query_as(sql).bind(&filter.repositories).bind(&filter.stack).bind(filter.since).bind(filter.until);
    causes.bind(filter.limit as i64).fetch_all(db).await
}
