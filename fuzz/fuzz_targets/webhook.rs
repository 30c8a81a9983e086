//! Whatever decodes as a delivery can be stored, and nothing unsigned passes as signed.
#![no_main]

use planparity::github::webhook::{Payload, is_signed};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(!is_signed("secret", &format!("sha256={}", String::from_utf8_lossy(bytes)), b"body"));
    let Some(payload) = Payload::decode(bytes) else { return };
    let events = ["pull_request", "pull_request_review", "issue_comment", "push", "merge_group", "check_run"];
    events.iter().filter_map(|event| payload.event(event)).for_each(drop);
    let stored = serde_json::to_string(&payload).unwrap();
    assert!(!stored.replace("\\\\", "").contains("\\u0000"), "Postgres refuses a NUL");
});
