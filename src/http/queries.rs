//! The routes that only read.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use time::{OffsetDateTime, UtcOffset};
use utoipa::IntoParams;
use uuid::Uuid;

use super::extract::{Path, PullPath, Query, RepositoryPath};
use super::{Shared, encode};
use crate::api::{
    AuditEntry, Check, CheckDetail, CommitId, DenialCause, FullName, Label, Number, Page, Plan, PlanDetail,
    PullOverview, Repository, Scope,
};
use crate::error::{Code, Error, Result};
use crate::gate::access::Caller;
use crate::gate::{Gate, compute};
use crate::ids::{CheckId, PlanId};
use crate::parity::Verdict;
use crate::report::Report;
use crate::report::changes::{Change, by_risk};
use crate::store::audit::{self, AuditRow};
use crate::store::lists::{self, Filter};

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
            repositories: gate.access.readable_ids(caller, self.repository.as_deref()).await?,
            stack: self.stack.map(|stack| stack.0),
            pull: self.pr.map(Number::get),
            commit: self.commit.map(CommitId::get),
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
            let rows = lists::$name(&mut *service.gate.store.db().await?, &filter).await?;
            Ok(encode::page(rows.items, rows.next))
        }
    };
}

list!(
    #[doc = "List plans"]
    plans,
    "/v1/plans",
    Plan
);
list!(
    #[doc = "List checks"]
    checks,
    "/v1/checks",
    Check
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
    Plan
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
    Ok(encode::page(lists::denial_causes(&mut *service.gate.store.db().await?, &filter).await?, None))
}

/// List repositories
#[utoipa::path(get, path = "/v1/repos", tag = "Queries", responses((status = 200, description = "By name.", body = Page<Repository>)))]
pub async fn repositories(State(service): State<Shared>, caller: Caller) -> Result<Json<Page<Repository>>> {
    Ok(encode::page(service.gate.access.readable(&caller, None).await?, None))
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
    Ok(Json(service.gate.overviews.with_timeline(&caller, &path.name(), pull.number.get()).await?.into()))
}

/// Get a plan, with its changes
#[utoipa::path(get, path = "/v1/plans/{id}", tag = "Queries", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The plan.", body = PlanDetail)))]
pub async fn plan(State(service): State<Shared>, caller: Caller, Path(id): Path<PlanId>) -> Result<Response> {
    let row = service.gate.access.plan(&caller, id).await?.row;
    let contents = service.gate.contents.plan(id).await?;
    Ok(compute(contents.as_ref().is_some_and(|plan| plan.is_large()), || {
        let changes =
            contents.map(|plan| by_risk(&plan).into_iter().map(|effect| Change::new(&plan, effect)).collect());
        Json(PlanDetail { plan: row.into(), changes }).into_response()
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
    Path((approved, current)): Path<(PlanId, PlanId)>,
    headers: HeaderMap,
) -> Result<Response> {
    Ok(super::ci::negotiated(&headers, &service.gate.overviews.diff(&caller, approved, current).await?))
}

/// Get a check, with its report
#[utoipa::path(get, path = "/v1/checks/{id}", operation_id = "get_check", tag = "Queries", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The check.", body = CheckDetail)))]
pub async fn check(
    State(service): State<Shared>,
    caller: Caller,
    Path(id): Path<CheckId>,
) -> Result<Json<CheckDetail>> {
    let check = service.gate.access.check(&caller, Scope::Read, id).await?.row.into();
    Ok(Json(CheckDetail { check, report: service.gate.contents.report(id).await? }))
}

/// Get an entry of the audit log
#[utoipa::path(get, path = "/v1/audit/{id}", tag = "Queries", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The entry.", body = AuditEntry)))]
pub async fn audit_entry(
    State(service): State<Shared>,
    caller: Caller,
    Path(id): Path<Uuid>,
) -> Result<Json<AuditEntry>> {
    let readable = service.gate.access.readable_ids(&caller, None).await?;
    let entry = audit::by_ids(&mut *service.gate.store.db().await?, &[id]).await?.pop();
    let may_see = |entry: &AuditRow| readable.is_none_or(|ids| entry.repository_id.is_some_and(|id| ids.contains(&id)));
    entry.filter(may_see).map(|entry| Json(entry.into())).ok_or_else(|| Error::not_found("entry"))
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
        for entry in page.items {
            serde_json::to_writer(&mut lines, &AuditEntry::from(entry)).map_err(Error::internal)?;
            lines.push(b'\n');
        }
        Ok::<_, Error>(Some((lines, (service, page.next.map(|next| Filter { cursor: Some(next), ..filter })))))
    });
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(pages)).into_response())
}
