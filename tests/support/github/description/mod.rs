//! Holds the fake, and whoever calls it, to GitHub's own OpenAPI description.
//!
//! Answers and webhooks may leave out fields, even required ones: the fake has little more than what the service reads.
//! What they do hold must be in the description. Requests must also be complete.

mod document;
mod routes;
mod schema;

use std::sync::LazyLock;

use axum::http::StatusCode;
use document::DOCUMENT;
use routes::Operation;
use schema::Completeness;
use serde_json::{Value, json};

use super::api::Call;

/// How something departs from the description.
pub type Breach = String;

/// The benchmarks share the fake, and must neither need the description nor pay for it.
fn is_enforced() -> bool {
    env!("CARGO_CRATE_NAME") != "speed"
}

/// Reads the description now, so that no call has to wait for it.
pub(super) fn load() {
    if is_enforced() {
        LazyLock::force(&DOCUMENT);
    }
}

/// Checks a call to the REST API, and its answer if that is a success. So the failures that tests inject are exempt.
pub(super) fn check_call(call: &Call, status: StatusCode, answer: &[u8]) -> Result<(), Breach> {
    let Some(path) = call.uri.path().strip_prefix("/api/v3").filter(|_| is_enforced()) else { return Ok(()) };
    let check = || {
        let operation = Operation::find(call.method.as_str(), path)?;
        check_query(&operation, call)?;
        check_body(&operation, &call.body)?;
        if status.is_success() {
            let answer = serde_json::from_slice(answer).unwrap_or_default();
            check_answer(call.method.as_str(), path, status.as_u16(), &answer)?;
        }
        Ok(())
    };
    check().map_err(|breach: Breach| format!("{} {}: {breach}", call.method, call.uri))
}

fn check_query(operation: &Operation, call: &Call) -> Result<(), Breach> {
    for (name, text) in &call.query {
        let parameter = operation.parameter("query", name).ok_or(format!("the parameter `{name}` is not declared"))?;
        let value = match parameter["schema"]["type"].as_str() {
            Some("integer" | "boolean") => text.parse().unwrap_or(json!(text)),
            _ => json!(text),
        };
        schema::check(&parameter["schema"], &value, name, Completeness::Whole)?;
    }
    Ok(())
}

fn check_body(operation: &Operation, text: &str) -> Result<(), Breach> {
    let described = &operation.json["requestBody"];
    if text.is_empty() {
        return if described["required"] == true { Err("the request needs a body".into()) } else { Ok(()) };
    }
    let body: Value = serde_json::from_str(text).map_err(|error| format!("the request is not JSON: {error}"))?;
    match json_schema(described) {
        Some(schema) => schema::check(schema, &body, "request", Completeness::Whole),
        None if body == json!({}) => Ok(()),
        None => Err("the request takes no body".into()),
    }
}

/// `path` is below the API's root.
pub fn check_answer(method: &str, path: &str, status: u16, answer: &Value) -> Result<(), Breach> {
    let operation = Operation::find(method, path)?;
    let described = operation.json["responses"].get(status.to_string());
    let described = described.ok_or(format!("the status {status} is not documented"))?;
    match json_schema(described) {
        Some(schema) => schema::check(schema, answer, "answer", Completeness::Partial),
        None if answer.is_null() => Ok(()),
        None => Err(format!("the status {status} has no body")),
    }
}

pub fn check_webhook(event: &str, payload: &Value) -> Result<(), Breach> {
    if !is_enforced() {
        return Ok(());
    }
    let name = match payload["action"].as_str() {
        Some(action) => format!("{event}-{action}").replace('_', "-"),
        None => event.replace('_', "-"),
    };
    let webhook = DOCUMENT.webhooks.get(&name).ok_or(format!("there is no webhook {name}"))?;
    let schema = json_schema(&webhook.json()["post"]["requestBody"]).unwrap();
    let checked = schema::check(schema, payload, "payload", Completeness::Partial);
    checked.map_err(|breach| format!("webhook {name}: {breach}"))
}

/// The schema of a request's or an answer's JSON.
fn json_schema(message: &'static Value) -> Option<&'static Value> {
    document::resolve(message)["content"]["application/json"].get("schema")
}
