//! The routes that only read.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use time::{OffsetDateTime, UtcOffset};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::Shared;
use super::extract::{CommitId, FullName, Label, Number, Path, PullPath, Query, RepositoryPath};
use crate::error::{Code, Error, Result};
use crate::gate::access::{Caller, Scope};
use crate::gate::overview::PullOverview;
use crate::gate::{Gate, compute};
use crate::parity::Verdict;
use crate::report::Report;
use crate::report::changes::{Change, by_risk};
use crate::store::audit::{self, AuditEntry};
use crate::store::checks::CheckRow;
use crate::store::lists::{self, DenialCause, Filter, Page};
use crate::store::plans::PlanRow;
use crate::store::repositories::Repository;

const MAX_LIMIT: usize = 1000;

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    #[serde(alias = "repo")]
    repository: Option<FullName>,
    stack: Option<Label>,
    #[param(minimum = 1, value_type = Option<u32>)]
    pr: Option<Number>,
    commit: Option<CommitId>,
    /// For a plan, that of its latest check.
    verdict: Option<Verdict>,
    /// From this time on.
    #[serde(default, with = "time::serde::rfc3339::option")]
    since: Option<OffsetDateTime>,
    /// Before this time.
    #[serde(default, with = "time::serde::rfc3339::option")]
    until: Option<OffsetDateTime>,
    /// The `next` of the page before.
    cursor: Option<Uuid>,
    /// The default is 50.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

impl ListQuery {
    async fn filter(self, gate: &Gate, caller: &Caller) -> Result<Filter> {
        let limit = Some(self.limit.unwrap_or(50)).filter(|limit| (1..=MAX_LIMIT).contains(limit));
        Ok(Filter {
            limit: limit.ok_or_else(|| Code::InvalidRequest.because(format!("`limit` is from 1 to {MAX_LIMIT}.")))?,
            repositories: gate.readable_ids(caller, self.repository.as_deref()).await?,
            stack: self.stack.map(|stack| stack.0),
            pull: self.pr.map(Number::get),
            commit: self.commit.map(|commit| commit.0),
            verdict: self.verdict,
            since: self.since.map(in_utc).transpose()?,
            until: self.until.map(in_utc).transpose()?,
            cursor: self.cursor,
            oldest_first: false,
        })
    }
}

fn in_utc(time: OffsetDateTime) -> Result<OffsetDateTime> {
    let too_late = || Code::InvalidRequest.because("In UTC, `since` and `until` must be before the year 10000.");
    time.checked_to_offset(UtcOffset::UTC).ok_or_else(too_late)
}

macro_rules! list {
    ($(#[$doc:meta])* $name:ident, $path:literal, $row:ty) => {
        $(#[$doc])*
        #[utoipa::path(get, path = $path, tag = "Queries", params(ListQuery),
            responses((status = 200, description = "Newest first.", body = Page<$row>)))]
        pub async fn $name(State(service): State<Shared>, caller: Caller, Query(query): Query<ListQuery>) -> Result<Json<Page<$row>>> {
            let filter = query.filter(&service.gate, &caller).await?;
            Ok(Json(lists::$name(&mut *service.gate.store.db().await?, &filter).await?))
        }
    };
}

list!(
    #[doc = "List plans"]
    plans,
    "/v1/plans",
    PlanRow
);
list!(
    #[doc = "List checks"]
    checks,
    "/v1/checks",
    CheckRow
);
list!(
    #[doc = "List the audit log"]
    audit,
    "/v1/audit",
    AuditEntry
);
list!(
    #[doc = "List the plans that are merged but not applied"]
    outstanding,
    "/v1/outstanding",
    PlanRow
);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DenialsQuery {
    #[serde(alias = "repo")]
    repository: Option<FullName>,
    stack: Option<Label>,
    /// From this day on. The default is 30 days ago.
    #[serde(default, with = "time::serde::rfc3339::option")]
    since: Option<OffsetDateTime>,
    /// Up to this day.
    #[serde(default, with = "time::serde::rfc3339::option")]
    until: Option<OffsetDateTime>,
    /// The default is 50.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

/// List the attributes that most often caused denials
#[utoipa::path(get, path = "/v1/denials", tag = "Queries", params(DenialsQuery),
    responses((status = 200, description = "Most frequent first.", body = Page<DenialCause>)))]
pub async fn denials(
    State(service): State<Shared>,
    caller: Caller,
    Query(DenialsQuery { repository, stack, since, until, limit }): Query<DenialsQuery>,
) -> Result<Json<Page<DenialCause>>> {
    let query = ListQuery { repository, stack, since, until, limit, ..ListQuery::default() };
    let filter = query.filter(&service.gate, &caller).await?;
    Ok(Json(Page { items: lists::denial_causes(&mut *service.gate.store.db().await?, &filter).await?, next: None }))
}

/// List repositories
#[utoipa::path(get, path = "/v1/repos", tag = "Queries", responses((status = 200, description = "By name.", body = Page<Repository>)))]
pub async fn repositories(State(service): State<Shared>, caller: Caller) -> Result<Json<Page<Repository>>> {
    Ok(Json(Page { items: service.gate.readable(&caller, None).await?, next: None }))
}

/// Get a pull request's stacks, plans, checks and timeline
#[utoipa::path(get, path = "/v1/repos/{owner}/{repo}/pulls/{number}", tag = "Queries", params(RepositoryPath, PullPath),
    responses((status = 200, description = "Its stacks, plans, checks and timeline.", body = PullOverview)))]
pub async fn pull(
    State(service): State<Shared>,
    caller: Caller,
    Path(path): Path<RepositoryPath>,
    Path(pull): Path<PullPath>,
) -> Result<Json<PullOverview>> {
    service.gate.overview_with_timeline(&caller, &path.name(), pull.number.get()).await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub struct PlanDetail {
    #[serde(flatten)]
    plan: PlanRow,
    /// Destroys first. Null once retention has removed the contents.
    changes: Option<Vec<Change>>,
}

/// Get a plan, with its changes
#[utoipa::path(get, path = "/v1/plans/{id}", tag = "Queries", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The plan.", body = PlanDetail)))]
pub async fn plan(State(service): State<Shared>, caller: Caller, Path(id): Path<Uuid>) -> Result<Response> {
    let (row, _) = service.gate.plan_row(&caller, id).await?;
    let contents = service.gate.plan_if_kept(id).await?;
    Ok(compute(contents.as_ref().is_some_and(|plan| plan.is_large()), || {
        let changes =
            contents.map(|plan| by_risk(&plan).into_iter().map(|effect| Change::new(&plan, effect)).collect());
        Json(PlanDetail { plan: row, changes }).into_response()
    }))
}

/// Compare two stored plans
///
/// Either may be the plan of a denied check. State is not stored, so the verdict is never `remainder`.
#[utoipa::path(get, path = "/v1/plans/{id}/diff/{other}", tag = "Queries",
    params(("id" = Uuid, Path, description = "Taken as approved."), ("other" = Uuid, Path, description = "Taken as current.")),
    responses((status = 200, description = "The report.", content((Report = "application/json"), (String = "text/plain")))))]
pub async fn diff(
    State(service): State<Shared>,
    caller: Caller,
    Path(ids): Path<(Uuid, Uuid)>,
    headers: HeaderMap,
) -> Result<Response> {
    Ok(super::ci::negotiated(&headers, &service.gate.diff(&caller, ids.0, ids.1).await?))
}

#[derive(Serialize, ToSchema)]
pub struct CheckDetail {
    #[serde(flatten)]
    check: CheckRow,
    report: Report,
}

/// Get a check, with its report
#[utoipa::path(get, path = "/v1/checks/{id}", operation_id = "get_check", tag = "Queries", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The check.", body = CheckDetail)))]
pub async fn check(State(service): State<Shared>, caller: Caller, Path(id): Path<Uuid>) -> Result<Json<CheckDetail>> {
    let (check, _) = service.gate.check_row(&caller, Scope::Read, id).await?;
    Ok(Json(CheckDetail { check, report: service.gate.report(id).await? }))
}

/// Get an entry of the audit log
#[utoipa::path(get, path = "/v1/audit/{id}", tag = "Queries", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The entry.", body = AuditEntry)))]
pub async fn audit_entry(
    State(service): State<Shared>,
    caller: Caller,
    Path(id): Path<Uuid>,
) -> Result<Json<AuditEntry>> {
    let readable = service.gate.readable_ids(&caller, None).await?;
    let entry = audit::get(&mut *service.gate.store.db().await?, id).await?;
    let may_see =
        |entry: &AuditEntry| readable.is_none_or(|ids| entry.repository_id.is_some_and(|id| ids.contains(&id)));
    entry.filter(may_see).map(Json).ok_or_else(|| Error::not_found("entry"))
}

/// Export the audit log as JSON Lines
///
/// Every matching entry, oldest first. `cursor` is the id to go on after; `limit` has no effect.
#[utoipa::path(get, path = "/v1/audit/export", tag = "Queries", params(ListQuery),
    responses((status = 200, description = "One entry on each line.", body = String, content_type = "application/jsonl")))]
pub async fn audit_export(
    State(service): State<Shared>,
    caller: Caller,
    Query(query): Query<ListQuery>,
) -> Result<Response> {
    let filter = Filter { oldest_first: true, limit: 5000, ..query.filter(&service.gate, &caller).await? };
    // A failure breaks the response off, so that a part can't pass for the whole.
    let pages = futures_util::stream::try_unfold((service, Some(filter)), async |(service, filter)| {
        let Some(filter) = filter else { return Ok(None) };
        let page = lists::audit(&mut *service.gate.store.db().await?, &filter).await?;
        let mut lines = Vec::new();
        for entry in &page.items {
            serde_json::to_writer(&mut lines, entry).map_err(Error::internal)?;
            lines.push(b'\n');
        }
        Ok::<_, Error>(Some((lines, (service, page.next.map(|next| Filter { cursor: Some(next), ..filter })))))
    });
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(pages)).into_response())
}
