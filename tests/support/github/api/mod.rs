//! The fake's HTTP side. The REST API is under `/api/v3`, as on Enterprise Server.

mod commits;
mod paging;
mod pulls;
mod refs;
mod routes;
mod writes;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Fault, State, description};

pub struct Call {
    pub method: Method,
    pub uri: Uri,
    /// Percent-decoded.
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub token: String,
    pub body: String,
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Call {
    pub fn path_and_query(&self) -> String {
        decoded(&self.uri.to_string())
    }

    fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }
}

pub async fn answer(
    axum::extract::State(state): axum::extract::State<Arc<Mutex<State>>>,
    method: Method,
    uri: Uri,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let token = headers.get("authorization").and_then(|it| it.to_str().ok()?.rsplit(' ').next()).unwrap_or_default();
    let call = Call { method, path: decoded(uri.path()), uri, query, token: token.to_owned(), body };
    let fault = state.lock().unwrap().fault;
    if let Fault::Slow(delay) = fault {
        tokio::time::sleep(delay).await;
    }
    let response = state.lock().unwrap().respond(&call, fault);
    let (mut head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    if let Err(breach) = description::check_call(&call, head.status, &body) {
        state.lock().unwrap().breaches.push(breach);
    }
    if call.method == Method::GET && head.status == StatusCode::OK {
        head.headers.insert("etag", etag(&call, &head.headers, &body).parse().unwrap());
        if headers.get("if-none-match") == head.headers.get("etag") {
            return StatusCode::NOT_MODIFIED.into_response();
        }
    }
    state.lock().unwrap().quota_used += usize::from(call.token.starts_with("ghs_"));
    (head, body).into_response()
}

/// As on GitHub, a tag holds only for the token that it was given to.
fn etag(call: &Call, headers: &HeaderMap, body: &[u8]) -> String {
    let mut digest = Sha256::new().chain_update(&call.token).chain_update(body);
    if let Some(link) = headers.get("link") {
        digest.update(link);
    }
    format!("\"{}\"", hex::encode(digest.finalize()))
}

impl State {
    fn respond(&mut self, call: &Call, fault: Fault) -> Response {
        self.calls.push(format!("{} {}", call.method, call.path));
        self.publish_activity();
        if let Some(status) = self.injected_failure(call) {
            return refusal(status, StatusCode::from_u16(status).unwrap().canonical_reason().unwrap_or_default());
        }
        let Some(path) = call.path.strip_prefix("/api/v3/") else {
            return self.website(call).unwrap_or_else(not_found);
        };
        if fault == Fault::Down {
            return refusal(500, "Server Error");
        }
        if let Fault::Limited(seconds) = fault {
            let refusal = refusal(403, "You have exceeded a secondary rate limit");
            return ([("retry-after", seconds.to_string())], refusal).into_response();
        }
        let writes_before = self.writes;
        let segments: Vec<_> = path.split('/').collect();
        let response = self.route(call, &segments).unwrap_or_else(not_found);
        if fault == Fault::LostReplies && self.writes > writes_before { refusal(502, "Bad Gateway") } else { response }
    }
}

fn refusal(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "message": message }))).into_response()
}

fn not_found() -> Response {
    refusal(404, "Not Found")
}

/// Handlers return an `Option`, in which `None` is a 404.
pub fn ok(value: Value) -> Option<Response> {
    Some(Json(value).into_response())
}

pub fn created(value: Value) -> Option<Response> {
    Some((StatusCode::CREATED, Json(value)).into_response())
}
