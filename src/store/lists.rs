//! Filtered lists, newest first, paged by id.

use sqlx::{Connection, Postgres, QueryBuilder, query_as, query_scalar};
use time::OffsetDateTime;
use uuid::Uuid;

use super::audit::{self, AuditRow};
use super::checks::{self, CheckRow};
use super::plans::{self, PlanRow};
use super::{Db, Result};
use crate::ids::{PullNumber, RepositoryId, Sha};
use crate::parity::Verdict;

#[derive(Clone, Default)]
pub struct Filter {
    /// `None` means all.
    pub repositories: Option<Vec<RepositoryId>>,
    pub stack: Option<String>,
    pub pull: Option<PullNumber>,
    pub commit: Option<Sha>,
    pub verdict: Option<Verdict>,
    pub since: Option<OffsetDateTime>,
    pub until: Option<OffsetDateTime>,
    pub cursor: Option<Uuid>,
    pub limit: usize,
    pub oldest_first: bool,
}

pub struct Rows<T> {
    pub items: Vec<T>,
    /// The cursor of the next page, if there is one.
    pub next: Option<Uuid>,
}

/// Ids start with their time, so the index on ids also serves ranges of time.
pub fn first_id_at(time: OffsetDateTime) -> Uuid {
    Uuid::from_u128(((time.unix_timestamp_nanos() / 1_000_000).clamp(0, (1 << 48) - 1) as u128) << 80)
}

/// What a list is made from.
struct Source {
    /// A table as `t`, and a condition on it.
    rows: &'static str,
    verdict_column: &'static str,
}

pub async fn plans(db: &mut Db, filter: &Filter) -> Result<Rows<PlanRow>> {
    let ids = find(db, Source { rows: "plans t WHERE true", verdict_column: "last_verdict" }, filter).await?;
    Ok(in_order(plans::by_ids(db, &ids.items).await?, ids.next, filter))
}

/// Merged plans with changes that are not known to be applied or replaced.
pub async fn outstanding(db: &mut Db, filter: &Filter) -> Result<Rows<PlanRow>> {
    let rows = "plans t WHERE merged AND spent_at IS NULL AND NOT empty AND (allowed_commit IS NULL
                    OR (SELECT outcome = 'failed' OR NOT allowed AND enforced FROM checks WHERE id = t.last_check))";
    let ids = find(db, Source { rows, verdict_column: "last_verdict" }, filter).await?;
    Ok(in_order(plans::by_ids(db, &ids.items).await?, ids.next, filter))
}

pub async fn checks(db: &mut Db, filter: &Filter) -> Result<Rows<CheckRow>> {
    let ids = find(db, Source { rows: "checks t WHERE true", verdict_column: "verdict" }, filter).await?;
    Ok(in_order(checks::by_ids(db, &ids.items).await?, ids.next, filter))
}

pub async fn audit(db: &mut Db, filter: &Filter) -> Result<Rows<AuditRow>> {
    let ids = find(db, Source { rows: "audit t WHERE true", verdict_column: "verdict" }, filter).await?;
    Ok(in_order(audit::by_ids(db, &ids.items).await?, ids.next, filter))
}

fn in_order<T>(mut oldest_first: Vec<T>, next: Option<Uuid>, filter: &Filter) -> Rows<T> {
    if !filter.oldest_first {
        oldest_first.reverse();
    }
    Rows { items: oldest_first, next }
}

async fn find(db: &mut Db, source: Source, filter: &Filter) -> Result<Rows<Uuid>> {
    let mut sql = QueryBuilder::<Postgres>::new(format!("SELECT id FROM {}", source.rows));
    match (&filter.stack, &filter.repositories) {
        (Some(name), _) => push_any_of(&mut sql, "stack_id", stack_ids(db, filter, name).await?),
        (None, Some(ids)) => push_any_of(&mut sql, "repository_id", ids.iter().map(|id| id.0).collect()),
        (None, None) => {}
    }
    if let Some(pull) = filter.pull {
        sql.push(" AND pull = ").push_bind(pull);
    }
    if let Some(commit) = &filter.commit {
        sql.push(" AND commit = ").push_bind(commit);
    }
    if let Some(verdict) = filter.verdict {
        sql.push(format!(" AND {} = ", source.verdict_column)).push_bind(verdict.to_string());
    }
    if let Some(since) = filter.since {
        sql.push(" AND id >= ").push_bind(first_id_at(since));
    }
    if let Some(until) = filter.until {
        sql.push(" AND id < ").push_bind(first_id_at(until));
    }
    if let Some(cursor) = filter.cursor {
        sql.push(if filter.oldest_first { " AND id > " } else { " AND id < " }).push_bind(cursor);
    }
    sql.push(if filter.oldest_first { " ORDER BY id" } else { " ORDER BY id DESC" });
    sql.push(" LIMIT ").push_bind(filter.limit as i64 + 1);

    // Planned each time, since the best index depends on the values.
    let mut tx = db.begin_with("BEGIN; SET LOCAL plan_cache_mode = force_custom_plan").await?;
    let mut ids: Vec<Uuid> = sql.build_query_scalar().fetch_all(&mut *tx).await?;
    tx.commit().await?;
    let has_more = ids.len() > filter.limit;
    ids.truncate(filter.limit);
    Ok(Rows { next: ids.last().copied().filter(|_| has_more), items: ids })
}

/// With one value, and not a list of one, an index gives the rows in order.
fn push_any_of(sql: &mut QueryBuilder<Postgres>, column: &str, ids: Vec<i64>) {
    match ids[..] {
        [id] => sql.push(format!(" AND {column} = ")).push_bind(id),
        _ => sql.push(format!(" AND {column} = ANY (")).push_bind(ids).push(")"),
    };
}

async fn stack_ids(db: &mut Db, filter: &Filter, name: &str) -> Result<Vec<i64>> {
    let ids = query_scalar!(
        "SELECT id FROM stacks WHERE name = $1 AND ($2::bigint[] IS NULL OR repository_id = ANY ($2))",
        name,
        filter.repositories.as_deref() as Option<&[RepositoryId]>,
    );
    ids.fetch_all(db).await
}

pub struct DenialCauseRow {
    pub repository: String,
    pub address: String,
    pub path: String,
    pub denials: i64,
    pub stacks: Vec<String>,
}

/// The attributes that most often caused denials, enforced or not. Times count by whole days.
pub async fn denial_causes(db: &mut Db, filter: &Filter) -> Result<Vec<DenialCauseRow>> {
    let causes = query_as!(
        DenialCauseRow,
        r#"SELECT r.name AS repository, address, path, sum(denials)::bigint AS "denials!", array_agg(DISTINCT s.name) AS "stacks!"
           FROM denial_causes d JOIN stacks s ON s.id = d.stack_id JOIN repositories r ON r.id = s.repository_id
           WHERE ($1::bigint[] IS NULL OR r.id = ANY ($1)) AND ($2::text IS NULL OR s.name = $2)
               AND day >= coalesce($3, now() - interval '30 days')::date AND day <= coalesce($4, now())::date
           GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT $5"#,
        filter.repositories.as_deref() as Option<&[RepositoryId]>,
        filter.stack,
        filter.since,
        filter.until,
        filter.limit as i64,
    );
    causes.fetch_all(db).await
}
