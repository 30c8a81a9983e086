//! A log line and metrics for each request. Labels come from small fixed sets.

use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tracing::Instrument;

use super::Shared;
use super::body::PAUSES;
use crate::error::Code;
use crate::report::Report;
use crate::store::jobs::JobCounts;

/// Longer than any request may take by its own limits. It ends one whose database went silent.
const LAST_RESORT: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct RequestLabels {
    route: String,
    status: u16,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct CheckLabels {
    verdict: String,
    enforced: bool,
}

pub struct Metrics {
    registry: Registry,
    requests: Family<RequestLabels, Histogram>,
    checks: Family<CheckLabels, Counter>,
    jobs: Gauge,
    failing_jobs: Gauge,
    database_up: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("planparity"),
            requests: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            checks: Family::default(),
            jobs: Gauge::default(),
            failing_jobs: Gauge::default(),
            database_up: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("request_duration_seconds", "Time to answer a request", metrics.requests.clone());
        registry.register("checks", "Checks that were answered", metrics.checks.clone());
        registry.register("jobs", "Background jobs in the queue", metrics.jobs.clone());
        registry.register("failing_jobs", "Jobs whose last run failed", metrics.failing_jobs.clone());
        registry.register("database_up", "Whether the database answers", metrics.database_up.clone());
        metrics
    }

    pub fn count_check(&self, report: &Report) {
        self.checks
            .get_or_create(&CheckLabels { verdict: report.verdict.to_string(), enforced: report.enforced })
            .inc();
    }

    /// `jobs` is `None` if the database didn't answer.
    pub fn encode(&self, jobs: Option<JobCounts>) -> String {
        self.database_up.set(jobs.is_some().into());
        if let Some(JobCounts { all, failing }) = jobs {
            self.jobs.set(all);
            self.failing_jobs.set(failing);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("writing to a string can't fail");
        text
    }
}

pub async fn observe(State(service): State<Shared>, request: Request, next: Next) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().map_or("unmatched", MatchedPath::as_str).to_owned();
    let request_id = request.headers().get("x-request-id").and_then(|id| id.to_str().ok()).unwrap_or_default();
    let span = tracing::info_span!("request", request_id);
    let answer = tokio::time::timeout(LAST_RESORT + service.limits.client_timeout * PAUSES, next.run(request));
    let stuck = |_| Code::DatabaseUnavailable.because("The request got stuck. Try again.").into_response();
    let response = answer.instrument(span.clone()).await.unwrap_or_else(stuck);
    let (status, seconds) = (response.status().as_u16(), started.elapsed().as_secs_f64());
    if !matches!(route.as_str(), "/healthz" | "/readyz" | "/metrics") {
        tracing::info!(parent: &span, method = method.as_str(), route, status, seconds, "answered");
    }
    service.metrics.requests.get_or_create(&RequestLabels { route, status }).observe(seconds);
    response
}
