//! The App's writes: comments and check runs.

use axum::response::Response;
use serde_json::Value;

use super::{Call, Fault, State, created, ok, refusal};

/// In bytes.
const MAX_TEXT: usize = 65_535;

impl State {
    pub(super) fn write(&mut self, call: &Call, path: &[&str]) -> Option<Response> {
        let Ok(body) = serde_json::from_str::<Value>(&call.body) else {
            return Some(refusal(400, "Problems parsing JSON"));
        };
        let text = body["body"].as_str().or(body["output"]["summary"].as_str()).unwrap_or_default();
        if text.len() > MAX_TEXT {
            return Some(refusal(422, "Body is too long"));
        }
        self.writes += 1;
        match (call.method.as_str(), path) {
            ("POST", ["issues", number, "comments"]) if self.fault == Fault::Locked(number.parse().ok()?) => {
                Some(refusal(403, "Unable to create comment because issue is locked"))
            }
            ("POST", ["issues", number, "comments"]) => created(self.add_comment(number.parse().ok()?, None, text)),
            ("PATCH", ["issues", "comments", id]) => ok(self.edit_comment(id.parse().ok()?, None, text)?),
            ("POST", ["check-runs"]) => created(self.add_check_run(body)),
            ("PATCH", ["check-runs", id]) => ok(self.patch_check_run(id.parse().ok()?, &body)?),
            _ => None,
        }
    }
}
