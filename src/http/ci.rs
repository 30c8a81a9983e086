//! The routes that plan and apply jobs call.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use super::extract::{Json, Path, PullPath, Query, RepositoryPath};
use crate::api::{
    ApprovedValues, Check, CommitId, Expectation, Expected, Label, Number, OutcomeReport, Scope, Uploaded,
    default_stack,
};
use crate::error::{Code, Result};
use crate::gate::access::Caller;
use crate::ids::CheckId;
use crate::report::{Report, values};

const MAX_WAIT: u64 = 60;
/// A larger body takes long enough to read that the approved plan can be opened meanwhile.
const WORTH_WARMING: u64 = 32 << 10;

/// The output of `terraform show -json PLANFILE`: plain, gzip or zstd, under any content type.
#[derive(Serialize, ToSchema)]
pub struct PlanJson {
    pub format_version: String,
    #[schema(value_type = Object)]
    pub planned_values: (),
}

/// The JSON together with the saved plan, whose code and backend are then compared too.
#[derive(Serialize, ToSchema)]
pub struct PlanForm {
    /// The output of `terraform show -json PLANFILE`: plain, gzip or zstd.
    #[schema(format = Binary)]
    pub plan: String,
    /// The file that `terraform plan -out=PLANFILE` wrote.
    #[schema(format = Binary, nullable = false)]
    pub saved: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// One root module with one state. The default is `default`.
    #[serde(default = "default_stack")]
    stack: Label,
    #[param(minimum = 1, value_type = u32)]
    pr: Number,
    /// The pull request's head.
    commit: CommitId,
    /// The commit of the base branch that the plan was made on.
    base: Option<CommitId>,
    /// The variables that the apply job may ask for, separated by commas.
    #[serde(default)]
    export: String,
}

/// Upload a pull request's plan
#[utoipa::path(post, path = "/v1/repos/{owner}/{repo}/plans", tag = "CI", params(RepositoryPath, UploadQuery),
    request_body(content((PlanJson = "application/json"), (PlanForm = "multipart/form-data"))), responses((status = 201, description = "Stored. A repeat gives the same id.", body = Uploaded)))]
pub async fn upload(
    State(service): State<Shared>,
    caller: Caller,
    Path(path): Path<RepositoryPath>,
    Query(query): Query<UploadQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, axum::Json<Uploaded>)> {
    let gate = &service.gate;
    let admitted = gate.access.admit(&caller, Scope::Upload, &path.name()).await?;
    let target =
        gate.uploads.target(admitted, query.pr.get(), query.commit.get(), query.base.map(CommitId::get)).await?;
    let (reading, _share) = service.bodies.plan(&headers, body, &gate.vault.digests).await?;
    let export: Vec<_> = query.export.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    let plan = gate.uploads.upload(target, &query.stack, &export, reading).await?;
    let url = format!("{}/plans/{}", gate.options.public_url, plan.id);
    let uploaded =
        Uploaded { id: plan.id, fingerprint: plan.fingerprint, summary: plan.summary.0, late: plan.late, url };
    Ok((StatusCode::CREATED, axum::Json(uploaded)))
}

/// Name the stacks that a pull request's check run must wait for
#[utoipa::path(post, path = "/v1/repos/{owner}/{repo}/pulls/{number}/expected", tag = "CI", params(RepositoryPath, PullPath),
    request_body = Expectation, responses((status = 200, description = "All that are expected for the commit.", body = Expected)))]
pub async fn expect(
    State(service): State<Shared>,
    caller: Caller,
    Path(path): Path<RepositoryPath>,
    Path(pull): Path<PullPath>,
    Json(expectation): Json<Expectation>,
) -> Result<axum::Json<Expected>> {
    let gate = &service.gate;
    let admitted = gate.access.admit(&caller, Scope::Upload, &path.name()).await?;
    let target = gate.uploads.target(admitted, pull.number.get(), expectation.commit.get(), None).await?;
    let stacks: Vec<_> = expectation.stacks.into_iter().map(|stack| stack.0).collect();
    Ok(axum::Json(Expected { stacks: gate.uploads.expect(target, &stacks).await? }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CheckQuery {
    #[serde(default = "default_stack")]
    stack: Label,
    /// The commit that the job checked out.
    commit: CommitId,
    /// Seconds to wait for an answer that is not known yet, or for a denial to be approved.
    #[serde(default)]
    #[param(maximum = 60)]
    wait: u64,
}

/// Ask whether a plan may be applied
#[utoipa::path(post, path = "/v1/repos/{owner}/{repo}/checks", tag = "CI", params(RepositoryPath, CheckQuery), request_body(content((PlanJson = "application/json"), (PlanForm = "multipart/form-data"))),
    responses(
        (status = 200, description = "The apply may go ahead.", content((Report = "application/json"), (String = "text/plain"))),
        (status = 409, description = "Denied.", content((Report = "application/json"), (String = "text/plain")))))]
pub async fn check(
    State(service): State<Shared>,
    caller: Caller,
    Path(path): Path<RepositoryPath>,
    Query(query): Query<CheckQuery>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    if query.wait > MAX_WAIT {
        return Err(Code::InvalidRequest.because(format!("`wait` is at most {MAX_WAIT}. To wait longer, ask again.")));
    }
    let gate = &service.gate;
    let admitted = gate.access.admit(&caller, Scope::Check, &path.name()).await?;
    let request = gate.checks.request(admitted, &query.stack, query.commit.get()).await?;
    if body.size_hint().lower() > WORTH_WARMING {
        tokio::spawn(gate.contents.clone().warm(request.repository.id, query.stack.to_string()));
    }
    let (reading, _share) = service.bodies.plan(&headers, body, &gate.vault.digests).await?;
    let report =
        gate.checks.check(&request, &reading, Duration::from_secs(query.wait), service.stop.cancelled()).await?;
    service.metrics.count_check(&report);
    if reading.is_large() {
        // Freeing a large plan takes milliseconds, which the caller need not wait for.
        tokio::task::spawn_blocking(move || drop(reading));
    }
    let status = if report.goes_ahead() { StatusCode::OK } else { StatusCode::CONFLICT };
    Ok((status, negotiated(&headers, &report)).into_response())
}

/// The report as JSON or, for `Accept: text/plain`, as `planparity diff` prints it.
pub fn negotiated(headers: &HeaderMap, report: &Report) -> Response {
    let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if accepted.starts_with("text/plain") {
        report.to_string().into_response()
    } else {
        axum::Json(report).into_response()
    }
}

/// Say how the apply of an allowed check ended
#[utoipa::path(post, path = "/v1/checks/{id}/outcome", tag = "CI", params(("id" = Uuid, Path)), request_body = OutcomeReport,
    responses((status = 200, description = "Recorded.", body = Check)))]
pub async fn outcome(
    State(service): State<Shared>,
    caller: Caller,
    Path(id): Path<CheckId>,
    Json(report): Json<OutcomeReport>,
) -> Result<axum::Json<Check>> {
    let gate = &service.gate;
    let check = gate.access.check(&caller, Scope::Check, id).await?;
    let admitted = gate.access.admit_to(&caller, &check.repository)?;
    let request = gate.checks.request(admitted, &check.row.stack, check.row.commit.clone()).await?;
    Ok(axum::Json(gate.outcomes.report(&request, id, report.status).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ApprovedQuery {
    #[serde(default = "default_stack")]
    stack: Label,
    commit: CommitId,
}

/// Get values of the newest approved plan that was merged up to a commit
#[utoipa::path(get, path = "/v1/repos/{owner}/{repo}/approved", tag = "CI", params(RepositoryPath, ApprovedQuery),
    responses((status = 200, description = "The values.", body = ApprovedValues)))]
pub async fn approved(
    State(service): State<Shared>,
    caller: Caller,
    Path(path): Path<RepositoryPath>,
    Query(query): Query<ApprovedQuery>,
) -> Result<axum::Json<ApprovedValues>> {
    let gate = &service.gate;
    let admitted = gate.access.admit(&caller, Scope::Check, &path.name()).await?;
    let request = gate.checks.request(admitted, &query.stack, query.commit.get()).await?;
    let approved = gate.checks.approved_values(&request).await?;
    let [variables, outputs] = [approved.exports.variables, approved.exports.outputs]
        .map(|named| named.iter().map(|(name, value)| (name.to_string(), values::json(value))).collect());
    Ok(axum::Json(ApprovedValues { plan: approved.plan, variables, outputs }))
}
