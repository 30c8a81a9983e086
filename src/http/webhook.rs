//! Receives GitHub's deliveries.

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};

use super::Shared;
use crate::error::{Code, Result};
use crate::gate::compute;
use crate::github::webhook::{Payload, is_signed};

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
    gate.apps.load().await?;
    let app = gate.apps.get().ok_or_else(unsigned)?;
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
    gate.deliveries.receive(guid, event, &payload).await?;
    Ok(StatusCode::ACCEPTED)
}
