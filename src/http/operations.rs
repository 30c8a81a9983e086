//! Health and metrics. They name no repository and no person, so they need no token.

use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::Shared;
use crate::error::{Code, Result};
use crate::store::jobs;

const TIMEOUT: Duration = Duration::from_secs(2);

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "Operations", security(()), responses((status = 200, description = "Alive.", body = String)))]
pub async fn live() -> &'static str {
    "ok\n"
}

/// Whether the service can answer checks
#[utoipa::path(get, path = "/readyz", tag = "Operations", security(()), responses((status = 200, description = "Ready.", body = String)))]
pub async fn ready(State(service): State<Shared>) -> Result<&'static str> {
    let silent = |_| Code::DatabaseUnavailable.because("The database doesn't answer.");
    tokio::time::timeout(TIMEOUT, service.gate.store.probe()).await.map_err(silent)??;
    Ok("ok\n")
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "Operations", security(()),
    responses((status = 200, description = "The metrics.", body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(State(service): State<Shared>) -> impl IntoResponse {
    let counts =
        tokio::time::timeout(TIMEOUT, async { jobs::counts(&mut *service.gate.store.db().await?).await }).await;
    let text = service.metrics.encode(counts.ok().and_then(Result::ok));
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
