//! The REST API. Handlers only decode, authorize, call the gate and encode.

mod admin;
mod auth;
mod body;
mod ci;
mod encode;
pub mod extract;
mod memory;
mod observe;
mod openapi;
mod operations;
mod plan_form;
mod problem;
mod queries;
mod webhook;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderValue, header};
use axum::routing::get;
use axum::{Router, middleware};
use governor::{DefaultKeyedRateLimiter, Quota};
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};
use tower_http::set_header::SetResponseHeaderLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::{Code, Error};
use crate::gate::{Gate, token_hash};
use crate::github::oidc;

#[derive(Clone, Copy)]
pub struct Limits {
    /// After decompression.
    pub plan_bytes: usize,
    pub memory_bytes: usize,
    /// For each caller.
    pub requests_per_second: NonZeroU32,
    pub client_timeout: Duration,
}

pub struct Service {
    pub gate: Arc<Gate>,
    admin_token_hash: [u8; 32],
    oidc: oidc::Verifier,
    limits: Limits,
    rates: DefaultKeyedRateLimiter<String>,
    bodies: body::Bodies,
    metrics: observe::Metrics,
    stop: CancellationToken,
}

pub type Shared = Arc<Service>;

impl Service {
    pub fn new(
        gate: Arc<Gate>,
        admin_token: &str,
        oidc: oidc::Verifier,
        limits: Limits,
        stop: CancellationToken,
    ) -> Self {
        Self {
            gate,
            admin_token_hash: token_hash(admin_token),
            oidc,
            limits,
            rates: DefaultKeyedRateLimiter::keyed(Quota::per_second(limits.requests_per_second)),
            bodies: body::Bodies::new(limits),
            metrics: observe::Metrics::new(),
            stop,
        }
    }
}

/// The API, together with `pages`.
pub fn router(service: Shared, pages: Router<Shared>) -> Router {
    let (api, description) = OpenApiRouter::with_openapi(openapi::outline())
        .routes(routes!(webhook::receive))
        .routes(routes!(ci::upload))
        .routes(routes!(ci::expect))
        .routes(routes!(ci::check))
        .routes(routes!(ci::outcome))
        .routes(routes!(ci::approved))
        .routes(routes!(queries::repositories))
        .routes(routes!(queries::pull))
        .routes(routes!(queries::plans))
        .routes(routes!(queries::plan))
        .routes(routes!(queries::diff))
        .routes(routes!(queries::checks))
        .routes(routes!(queries::check))
        .routes(routes!(queries::outstanding))
        .routes(routes!(queries::denials))
        .routes(routes!(queries::audit))
        .routes(routes!(queries::audit_entry))
        .routes(routes!(queries::audit_export))
        .routes(routes!(admin::approve_plan))
        .routes(routes!(admin::approve_check))
        .routes(routes!(admin::reset))
        .routes(routes!(admin::create_token, admin::tokens))
        .routes(routes!(admin::revoke_token))
        .routes(routes!(admin::jobs))
        .routes(routes!(admin::run_jobs))
        .routes(routes!(operations::live))
        .routes(routes!(operations::ready))
        .routes(routes!(operations::metrics))
        .split_for_parts();
    let description = Arc::new(openapi::finish(description));
    let always = |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    api.route("/openapi.json", get(async move || axum::Json(description)))
        .merge(pages)
        .fallback(async || Error::not_found("route"))
        .method_not_allowed_fallback(async || {
            Code::MethodNotAllowed.because("This route takes another method. See /openapi.json.")
        })
        .layer((
            SetRequestIdLayer::x_request_id(MakeRequestUuid),
            PropagateRequestIdLayer::x_request_id(),
            middleware::from_fn_with_state(service.clone(), observe::observe),
            CatchPanicLayer::custom(problem::from_panic),
            always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            always(header::CACHE_CONTROL, "no-store"),
        ))
        .with_state(service)
}
