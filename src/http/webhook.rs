//! Receives GitHub's deliveries.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};

use super::Shared;
use crate::error::{Code, Error, Result};
use crate::gate::compute;
use crate::github::webhook::{Payload, is_signed};
use crate::store::deliveries::{self, Delivery};
use crate::store::jobs::Batch;

/// Receive a webhook from GitHub
#[utoipa::path(post, path = "/webhooks/github", tag = "GitHub", security(()), request_body(content = Object),
    params(("X-Hub-Signature-256" = String, Header), ("X-GitHub-Event" = String, Header), ("X-GitHub-Delivery" = String, Header)),
    responses((status = 202, description = "Stored.")))]
pub async fn receive(State(service): State<Shared>, headers: HeaderMap, body: Body) -> Result<StatusCode> {
    let gate = &service.gate;
    let header =
        |name| headers.get(name).and_then(|value| value.to_str().ok()).filter(|value| (1..200).contains(&value.len()));
    let unsigned = || {
        Code::BadSignature
            .because("X-Hub-Signature-256 is missing or wrong. Give the App and the service the same webhook secret.")
    };
    let signature = header("x-hub-signature-256").ok_or_else(unsigned)?;
    gate.load_app().await?;
    let app = gate.app().ok_or_else(unsigned)?;
    let (body, _share) = service.bodies.webhook(body).await?;
    let payload = compute(body.len() > 1 << 18, || {
        is_signed(&app.credentials.webhook_secret, signature, &body).then(|| Payload::decode(&body))
    });
    let (Some(payload), Some(event), Some(guid)) =
        (payload.ok_or_else(unsigned)?, header("x-github-event"), header("x-github-delivery"))
    else {
        return Err(
            Code::InvalidRequest.because("A delivery needs X-GitHub-Event, X-GitHub-Delivery and a JSON object.")
        );
    };
    // One push or merge sends several deliveries. A command is what a job is waiting for.
    let delay = if event == "issue_comment" { Duration::ZERO } else { gate.options.publish_delay / 4 };
    let jobs = Batch { jobs: payload.jobs(event), delay };
    let delivery = Delivery {
        guid: guid.to_owned(),
        event: event.to_owned(),
        payload: serde_json::value::to_raw_value(&payload).map_err(Error::internal)?,
        review: payload.submitted_review().map(|(id, commit)| (id, commit.to_owned())),
        jobs: jobs.clone(),
    };
    let mut tx = gate.store.begin().await?;
    deliveries::save(&mut tx, &delivery).await?;
    tx.commit().await?;
    gate.wake_for(&jobs);
    Ok(StatusCode::ACCEPTED)
}
