//! Verifies a delivery, and reads what it says has happened.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::model::{Id, Object, User, queued_pull};
use crate::ids::{GitHubId, InstallationId, Person, PullNumber, Sha};

pub const COMMAND: &str = "/planparity";

/// `header` is `X-Hub-Signature-256`.
pub fn is_signed(secret: &str, header: &str, body: &[u8]) -> bool {
    let Some(signature) = header.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok()) else {
        return false;
    };
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update(body).verify_slice(&signature).is_ok()
}

/// Starts the App's comment.
pub const MARKER: &str = "<!-- planparity";

/// What a delivery says has happened.
#[derive(Debug, PartialEq)]
pub enum Event {
    InstallationsChanged,
    RepositoryChanged,
    BranchPushed {
        name: String,
    },
    PullChanged {
        pull: PullNumber,
    },
    /// `before` is `None` when the pull request was opened.
    PullPushed {
        pull: PullNumber,
        by: Person,
        before: Option<Sha>,
        after: Sha,
    },
    Reviewed {
        pull: PullNumber,
        review: i64,
        commit: Sha,
        base: Option<Base>,
    },
    Command {
        pull: PullNumber,
    },
    /// Someone changed or removed the App's comment, or asked for its check again.
    RewriteNeeded {
        pulls: Vec<PullNumber>,
    },
    Enqueued {
        pull: PullNumber,
        commit: Sha,
    },
    Dequeued {
        commit: Sha,
    },
    QueueChanged,
}

/// The fields of a delivery that the service reads.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Payload {
    action: Option<String>,
    pub installation: Option<Id<InstallationId>>,
    pub repository: Option<Repository>,
    #[serde(alias = "issue")]
    pull_request: Option<Pull>,
    review: Option<Review>,
    #[serde(rename = "ref")]
    git_ref: Option<String>,
    before: Option<Sha>,
    after: Option<Sha>,
    sender: Option<User>,
    merge_group: Option<MergeGroup>,
    #[serde(skip_serializing)]
    comment: Option<Comment>,
    #[serde(skip_serializing, alias = "check_suite")]
    check_run: Option<CheckRun>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Repository {
    pub id: GitHubId,
    pub full_name: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Pull {
    number: PullNumber,
    head: Option<Object>,
    base: Option<Base>,
    /// Set on an issue that is a pull request.
    #[serde(skip_serializing)]
    pull_request: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub sha: Option<Sha>,
    #[serde(rename = "ref")]
    pub branch: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Review {
    id: i64,
    commit_id: Option<Sha>,
}

#[derive(Debug, Serialize, Deserialize)]
struct MergeGroup {
    head_sha: Sha,
    head_ref: String,
}

#[derive(Debug, Deserialize)]
struct Comment {
    body: Option<String>,
    user: Option<Id>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct CheckRun {
    external_id: Option<String>,
    pull_requests: Vec<Pull>,
}

impl Payload {
    /// Takes JSON, or a form with the JSON in `payload`.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let form = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
        let payload: Self = serde_json::from_slice(form.as_ref().map_or(body, |(_, json)| json.as_bytes())).ok()?;
        // Postgres takes neither a NUL nor a long key, and GitHub sends neither.
        let kept = serde_json::to_string(&payload).ok()?;
        (kept.len() < 2000 && !kept.contains("\\u0000")).then_some(payload)
    }

    /// `kind` is `X-GitHub-Event`.
    pub fn event(&self, kind: &str) -> Option<Event> {
        let action = self.action.as_deref().unwrap_or_default();
        match (kind, &self.pull_request) {
            ("installation" | "installation_repositories" | "installation_target", _) => {
                Some(Event::InstallationsChanged)
            }
            ("repository", _) => Some(Event::RepositoryChanged),
            ("push", _) => {
                Some(Event::BranchPushed { name: self.git_ref.as_ref()?.strip_prefix("refs/heads/")?.into() })
            }
            ("pull_request", Some(pull)) => self.push(pull, action).or(Some(Event::PullChanged { pull: pull.number })),
            ("pull_request_review", Some(pull)) => {
                self.review(pull, action).or(Some(Event::PullChanged { pull: pull.number }))
            }
            ("issue_comment", Some(issue)) if issue.pull_request.is_some() => self.comment(issue.number, action),
            ("merge_group", _) => self.merge_group(action).or(Some(Event::QueueChanged)),
            ("check_run" | "check_suite", _) if action == "rerequested" => {
                let run = self.check_run.as_ref()?;
                let own = run.external_id.as_ref().and_then(|id| id.parse().ok()).map(PullNumber);
                let listed = run.pull_requests.iter().map(|pull| pull.number);
                Some(Event::RewriteNeeded { pulls: own.into_iter().chain(listed).collect() })
            }
            _ => None,
        }
    }

    fn push(&self, pull: &Pull, action: &str) -> Option<Event> {
        let by = self.sender.as_ref()?.person();
        match action {
            "opened" => Some(Event::PullPushed { pull: pull.number, by, before: None, after: pull.head.clone()?.sha }),
            "synchronize" => {
                let before = Some(self.before.clone()?);
                Some(Event::PullPushed { pull: pull.number, by, before, after: self.after.clone()? })
            }
            _ => None,
        }
    }

    fn review(&self, pull: &Pull, action: &str) -> Option<Event> {
        let review = self.review.as_ref().filter(|_| action == "submitted")?;
        Some(Event::Reviewed {
            pull: pull.number,
            base: pull.base.clone(),
            review: review.id,
            commit: review.commit_id.clone()?,
        })
    }

    fn merge_group(&self, action: &str) -> Option<Event> {
        let group = self.merge_group.as_ref()?;
        let commit = group.head_sha.clone();
        match action {
            "checks_requested" => Some(Event::Enqueued { pull: queued_pull(&group.head_ref)?, commit }),
            "destroyed" => Some(Event::Dequeued { commit }),
            _ => None,
        }
    }

    fn comment(&self, pull: PullNumber, action: &str) -> Option<Event> {
        let comment = self.comment.as_ref()?;
        let body = comment.body.as_deref().unwrap_or_default();
        let by_its_writer = comment.user.as_ref().map(|user| user.id) == self.sender.as_ref().map(|user| user.id);
        let rewrite = Event::RewriteNeeded { pulls: vec![pull] };
        match action {
            "created" => body.trim_start().starts_with(COMMAND).then_some(Event::Command { pull }),
            // Writers can edit the App's comment, to show reviewers another plan.
            "edited" => (!by_its_writer).then_some(rewrite),
            _ => body.starts_with(MARKER).then_some(rewrite),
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
            let event = Payload::decode(body.as_bytes()).unwrap().event("pull_request");
            assert_eq!(event, Some(Event::PullChanged { pull: PullNumber(3) }));
        }
    }
}
