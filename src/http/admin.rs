//! The routes that need the admin token. Each write is audited.

use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::Shared;
use super::auth::Admin;
use super::extract::{Json, Label, Path, Query, Reason, RepositoryPath, default_stack};
use crate::error::{Code, Error, Result};
use crate::gate::access::Scope;
use crate::store::audit::{self, About};
use crate::store::checks::CheckRow;
use crate::store::credentials::{self, Token};
use crate::store::jobs::{self, JobRow};
use crate::store::lists::Page;
use crate::store::plans::PlanRow;

const MAX_DAYS: u16 = 3650;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Justification {
    reason: Reason,
}

/// Approve a plan
#[utoipa::path(post, path = "/v1/plans/{id}/approvals", tag = "Admin", params(("id" = Uuid, Path)), request_body = Justification,
    responses((status = 201, description = "Approved.", body = PlanRow)))]
pub async fn approve_plan(
    State(service): State<Shared>,
    Admin(admin): Admin,
    Path(id): Path<Uuid>,
    Json(body): Json<Justification>,
) -> Result<(StatusCode, axum::Json<PlanRow>)> {
    Ok((StatusCode::CREATED, axum::Json(service.gate.approve_plan(&admin, id, &body.reason).await?)))
}

/// Approve the plan of a denied check, for that stack and commit, for 24 hours
#[utoipa::path(post, path = "/v1/checks/{id}/approvals", tag = "Admin", params(("id" = Uuid, Path)), request_body = Justification,
    responses((status = 201, description = "Approved.", body = CheckRow)))]
pub async fn approve_check(
    State(service): State<Shared>,
    Admin(admin): Admin,
    Path(id): Path<Uuid>,
    Json(body): Json<Justification>,
) -> Result<(StatusCode, axum::Json<CheckRow>)> {
    Ok((StatusCode::CREATED, axum::Json(service.gate.approve_check(&admin, id, &body.reason).await?)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StackQuery {
    #[serde(default = "default_stack")]
    stack: Label,
}

/// Reset a stack: forget which commits were allowed
#[utoipa::path(post, path = "/v1/repos/{owner}/{repo}/reset", tag = "Admin", params(RepositoryPath, StackQuery),
    request_body = Justification, responses((status = 204, description = "Reset.")))]
pub async fn reset(
    State(service): State<Shared>,
    Admin(admin): Admin,
    Path(path): Path<RepositoryPath>,
    Query(query): Query<StackQuery>,
    Json(body): Json<Justification>,
) -> Result<StatusCode> {
    let repository =
        service.gate.known_repository(&path.name()).await?.ok_or_else(|| Error::not_found("repository"))?;
    service.gate.reset(&admin, &repository, &query.stack, &body.reason).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    name: Label,
    #[schema(min_items = 1)]
    scopes: Vec<Scope>,
    /// Patterns such as `acme/*`.
    #[schema(min_items = 1)]
    repositories: Vec<Label>,
    /// The default is 90.
    #[schema(minimum = 1, maximum = 3650)]
    expires_in_days: Option<u16>,
}

#[derive(Serialize, ToSchema)]
pub struct CreatedToken {
    #[serde(flatten)]
    details: Token,
    /// Shown only this once.
    token: String,
}

/// Create an API token
#[utoipa::path(post, path = "/v1/tokens", tag = "Admin", request_body = NewToken,
    responses((status = 201, description = "Created.", body = CreatedToken)))]
pub async fn create_token(
    State(service): State<Shared>,
    _: Admin,
    Json(new): Json<NewToken>,
) -> Result<(StatusCode, axum::Json<CreatedToken>)> {
    let days = new.expires_in_days.unwrap_or(90);
    if new.scopes.is_empty() || new.repositories.is_empty() || !(1..=MAX_DAYS).contains(&days) {
        return Err(Code::InvalidRequest
            .because(format!("Give at least one scope and one repository pattern, and 1 to {MAX_DAYS} days.")));
    }
    let repositories = new.repositories.into_iter().map(|pattern| pattern.0).collect();
    let (details, token) = service.gate.create_token(new.name.0, &new.scopes, repositories, days).await?;
    Ok((StatusCode::CREATED, axum::Json(CreatedToken { details, token })))
}

/// List API tokens
#[utoipa::path(get, path = "/v1/tokens", tag = "Admin", responses((status = 200, description = "Newest first.", body = Page<Token>)))]
pub async fn tokens(State(service): State<Shared>, _: Admin) -> Result<axum::Json<Page<Token>>> {
    Ok(axum::Json(Page { items: credentials::tokens(&mut *service.gate.store.db().await?).await?, next: None }))
}

/// Revoke an API token
#[utoipa::path(delete, path = "/v1/tokens/{id}", tag = "Admin", params(("id" = Uuid, Path)),
    responses((status = 200, description = "Revoked.", body = Token)))]
pub async fn revoke_token(State(service): State<Shared>, _: Admin, Path(id): Path<Uuid>) -> Result<axum::Json<Token>> {
    service.gate.revoke_token(id).await.map(axum::Json)
}

/// List background jobs
#[utoipa::path(get, path = "/v1/jobs", tag = "Admin", responses((status = 200, description = "Failing ones first.", body = Page<JobRow>)))]
pub async fn jobs(State(service): State<Shared>, _: Admin) -> Result<axum::Json<Page<JobRow>>> {
    Ok(axum::Json(Page { items: jobs::list(&mut *service.gate.store.db().await?).await?, next: None }))
}

/// Run every job now: those that are backing off, the reconcile and retention
#[utoipa::path(post, path = "/v1/jobs/run", tag = "Admin", responses((status = 202, description = "They are due.")))]
pub async fn run_jobs(State(service): State<Shared>, Admin(admin): Admin) -> Result<StatusCode> {
    let mut tx = service.gate.store.begin().await?;
    jobs::hurry(&mut tx).await?;
    audit::record(&mut tx, &admin.name(), "jobs.hurried", About::default(), "").await?;
    tx.commit().await?;
    service.gate.new_jobs.notify_one();
    Ok(StatusCode::ACCEPTED)
}
