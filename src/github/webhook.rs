//! Verifies a delivery, and reads the few fields that say what to look at again.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::model::Id;
use crate::store::jobs::{Installed, Job};

pub const COMMAND: &str = "/planparity";

/// `header` is `X-Hub-Signature-256`.
pub fn is_signed(secret: &str, header: &str, body: &[u8]) -> bool {
    let Some(signature) = header.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok()) else {
        return false;
    };
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update(body).verify_slice(&signature).is_ok()
}

/// Deliveries come late, twice, out of order or never, so none is believed. Each only makes the service
/// read GitHub again, but for the commit of a review, which only its first delivery has for sure.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Payload {
    action: Option<String>,
    installation: Option<Id>,
    repository: Option<Id>,
    #[serde(alias = "issue")]
    pull_request: Option<Pull>,
    review: Option<Review>,
    #[serde(rename = "ref")]
    git_ref: Option<String>,
    #[serde(skip_serializing)]
    comment: Option<Comment>,
    #[serde(skip_serializing)]
    sender: Option<Account>,
    #[serde(skip_serializing, alias = "check_suite")]
    check_run: Option<CheckRun>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Pull {
    number: i64,
    /// Set on an issue that is a pull request.
    #[serde(skip_serializing)]
    pull_request: Option<serde::de::IgnoredAny>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Review {
    id: i64,
    commit_id: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Comment {
    body: Option<String>,
    user: Option<Account>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Account {
    id: i64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct CheckRun {
    external_id: Option<String>,
    pull_requests: Vec<Pull>,
}

/// Starts the App's comment.
pub const MARKER: &str = "<!-- planparity";

impl Payload {
    /// Takes JSON, or a form with the JSON in `payload`.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let form = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
        let payload: Self = serde_json::from_slice(form.as_ref().map_or(body, |(_, json)| json.as_bytes())).ok()?;
        let texts = [&payload.action, &payload.git_ref]
            .into_iter()
            .chain(payload.review.as_ref().map(|review| &review.commit_id));
        let storable = texts.flatten().all(|text| !text.contains('\0') && text.len() < 1024);
        storable.then_some(payload)
    }

    pub fn submitted_review(&self) -> Option<(i64, &str)> {
        let review = self.review.as_ref().filter(|_| self.action.as_deref() == Some("submitted"))?;
        Some((review.id, review.commit_id.as_deref()?))
    }

    pub fn jobs(&self, event: &str) -> Vec<Job> {
        if matches!(event, "installation" | "installation_repositories" | "installation_target") {
            return vec![Job::Reconcile];
        }
        let (Some(installation), Some(repository)) = (&self.installation, &self.repository) else { return Vec::new() };
        let at = Installed { installation: installation.id, repository: repository.id };
        let action = self.action.as_deref().unwrap_or_default();
        let job = match (event, &self.pull_request) {
            ("pull_request" | "pull_request_review", Some(pull)) => Some(Job::Pull(at, pull.number)),
            ("issue_comment", Some(issue)) if issue.pull_request.is_some() => {
                self.comment_job(at, issue.number, action)
            }
            ("push", _) => {
                self.git_ref.as_ref().and_then(|it| it.strip_prefix("refs/heads/")).map(|it| Job::Branch(at, it.into()))
            }
            ("merge_group", _) => Some(Job::Queue(at)),
            ("repository", _) => Some(Job::Repository(at)),
            ("check_run" | "check_suite", _) if action == "rerequested" => {
                let own = self.check_run.iter().filter_map(|run| run.external_id.as_ref()?.parse().ok());
                let listed = self.check_run.iter().flat_map(|run| &run.pull_requests).map(|pull| pull.number);
                return own.chain(listed).map(|number| Job::Rewrite(at, number)).collect();
            }
            _ => None,
        };
        job.into_iter().collect()
    }

    fn comment_job(&self, at: Installed, pull: i64, action: &str) -> Option<Job> {
        let comment = self.comment.as_ref()?;
        let body = comment.body.as_deref().unwrap_or_default();
        match action {
            "created" => body.trim_start().starts_with(COMMAND).then_some(Job::Pull(at, pull)),
            // Writers can edit the App's comment, to show reviewers another plan.
            "edited" => (comment.user != self.sender).then_some(Job::Rewrite(at, pull)),
            _ => body.starts_with(MARKER).then_some(Job::Rewrite(at, pull)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_githubs_test_vector_and_nothing_else() {
        let header = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert!(is_signed("It's a Secret to Everybody", header, b"Hello, World!"));
        assert!(!is_signed("It's a Secret to Everybody", header, b"Hello, World"));
        assert!(!is_signed("It's a Secret to Everybody", &header[..9], b"Hello, World!"));
    }

    #[test]
    fn a_form_reads_like_json() {
        let json = r#"{"action":"new_kind","installation":{"id":1},"repository":{"id":2},"pull_request":{"number":3}}"#;
        let form = serde_urlencoded::to_string([("payload", json)]).unwrap();
        for body in [json, &form] {
            let jobs = Payload::decode(body.as_bytes()).unwrap().jobs("pull_request");
            assert_eq!(jobs, [Job::Pull(Installed { installation: 1, repository: 2 }, 3)]);
        }
    }
}
