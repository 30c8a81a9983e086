//! The routes that need the admin token. Each write is audited.

use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;

use super::auth::Admin;
use super::extract::{Json, Path, Query, RepositoryPath};
use super::{Shared, encode};
use crate::api::{Check, CreatedToken, Job, Justification, Label, NewToken, Page, Plan, Scope, Token, default_stack};
use crate::error::{Error, Result};
use crate::ids::{CheckId, PlanId, TokenId};
use crate::store::audit::{self, About};
use crate::store::{jobs, unanswered};

/// Approve a plan
#[utoipa::path(post, path = "/v1/plans/{id}/approvals", tag = "Admin", params(("id" = Uuid, Path)), request_body = Justification,
    responses((status = 201, description = "Approved.", body = Plan)))]
pub async fn approve_plan(
    State(service): State<Shared>,
    Admin(admin): Admin,
    Path(id): Path<PlanId>,
    Json(body): Json<Justification>,
) -> Result<(StatusCode, axum::Json<Plan>)> {
    let plan = service.gate.access.plan(&admin, id).await?;
    let approved = service.gate.approvals.approve_plan_as_admin(plan, &body.reason).await?;
    Ok((StatusCode::CREATED, axum::Json(approved.into())))
}

/// Approve the plan of a denied check, for that stack and commit, for 24 hours
#[utoipa::path(post, path = "/v1/checks/{id}/approvals", tag = "Admin", params(("id" = Uuid, Path)), request_body = Justification,
    responses((status = 201, description = "Approved.", body = Check)))]
pub async fn approve_check(
    State(service): State<Shared>,
    Admin(admin): Admin,
    Path(id): Path<CheckId>,
    Json(body): Json<Justification>,
) -> Result<(StatusCode, axum::Json<Check>)> {
    let check = service.gate.access.check(&admin, Scope::Read, id).await?;
    let approved = service.gate.approvals.approve_denial_as_admin(&check, &body.reason).await?;
    Ok((StatusCode::CREATED, axum::Json(approved.into())))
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
        service.gate.repositories.known(&path.name()).await?.ok_or_else(|| Error::not_found("repository"))?;
    service.gate.outcomes.reset(&admin, &repository, &query.stack, &body.reason).await.map(|()| StatusCode::NO_CONTENT)
}

/// Create an API token
#[utoipa::path(post, path = "/v1/tokens", tag = "Admin", request_body = NewToken,
    responses((status = 201, description = "Created.", body = CreatedToken)))]
pub async fn create_token(
    State(service): State<Shared>,
    _: Admin,
    Json(new): Json<NewToken>,
) -> Result<(StatusCode, axum::Json<CreatedToken>)> {
    let created = service.gate.tokens.create(new).await?;
    Ok((StatusCode::CREATED, axum::Json(CreatedToken { details: created.row.into(), token: created.secret })))
}

/// List API tokens
#[utoipa::path(get, path = "/v1/tokens", tag = "Admin", responses((status = 200, description = "Newest first.", body = Page<Token>)))]
pub async fn tokens(State(service): State<Shared>, _: Admin) -> Result<axum::Json<Page<Token>>> {
    Ok(encode::page(service.gate.tokens.list().await?, None))
}

/// Revoke an API token
#[utoipa::path(delete, path = "/v1/tokens/{id}", tag = "Admin", params(("id" = Uuid, Path)),
    responses((status = 200, description = "Revoked.", body = Token)))]
pub async fn revoke_token(
    State(service): State<Shared>,
    _: Admin,
    Path(id): Path<TokenId>,
) -> Result<axum::Json<Token>> {
    Ok(axum::Json(service.gate.tokens.revoke(id).await?.into()))
}

/// List background jobs
#[utoipa::path(get, path = "/v1/jobs", tag = "Admin", responses((status = 200, description = "Failing ones first.", body = Page<Job>)))]
pub async fn jobs(State(service): State<Shared>, _: Admin) -> Result<axum::Json<Page<Job>>> {
    Ok(encode::page(jobs::list(&mut *service.gate.store.db().await?).await?, None))
}

/// Run every job now: those that are backing off, the reconcile and retention
#[utoipa::path(post, path = "/v1/jobs/run", tag = "Admin", responses((status = 202, description = "They are due.")))]
pub async fn run_jobs(State(service): State<Shared>, Admin(admin): Admin) -> Result<StatusCode> {
    let mut tx = service.gate.store.begin().await?;
    unanswered::hurry(&mut tx, None).await?;
    jobs::hurry(&mut tx).await?;
    audit::record(&mut tx, &admin.name(), "jobs.hurried", About::default(), "").await?;
    tx.commit().await?;
    service.gate.notifier.new_jobs.notify_one();
    Ok(StatusCode::ACCEPTED)
}
