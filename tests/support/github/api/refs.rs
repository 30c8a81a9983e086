//! Reads of branches, and of the pushes to them.

use axum::response::Response;
use serde_json::{Value, json};

use super::{Call, State, ok};
use crate::support::github::branches::Activity;
use crate::support::github::people::user;
use crate::support::github::stamp;

fn ref_json(name: &str, sha: &str) -> Value {
    json!({ "ref": name, "object": { "type": "commit", "sha": sha } })
}

fn activity_json(entry: &Activity) -> Value {
    json!({
        "id": entry.id,
        "ref": format!("refs/heads/{}", entry.branch),
        "before": entry.before,
        "after": entry.after,
        "timestamp": stamp(entry.at),
        "activity_type": entry.kind,
        "actor": user(&entry.actor),
    })
}

impl State {
    fn all_refs(&self) -> impl Iterator<Item = Value> {
        let branches = self.git.branches.iter().map(|(name, sha)| ref_json(&format!("refs/heads/{name}"), sha));
        branches.chain(self.queue.iter().map(|entry| ref_json(&entry.git_ref(), &entry.sha)))
    }

    pub(super) fn get_branch(&self, branch: &str) -> Option<Response> {
        let name = format!("refs/heads/{branch}");
        ok(self.all_refs().find(|json| json["ref"] == name)?)
    }

    pub(super) fn matching_refs(&self, prefix: &str) -> Option<Response> {
        if self.queue_refs_lag {
            return ok(json!([]));
        }
        let prefix = format!("refs/{prefix}");
        ok(self.all_refs().filter(|json| json["ref"].as_str().unwrap().starts_with(&prefix)).collect())
    }

    /// A deleted branch has no activity, until a branch of that name is made again.
    pub(super) fn list_activity(&self, call: &Call) -> Option<Response> {
        let branch = call.parameter("ref").map(|name| name.strip_prefix("refs/heads/").unwrap_or(name));
        if branch.is_some_and(|branch| !self.git.branches.contains_key(branch)) {
            return ok(json!([]));
        }
        let cursor = call.parameter("after").map_or(i64::MAX, |id| id.parse().unwrap());
        let kind = call.parameter("activity_type");
        let entries = self.activity[..self.published_activity]
            .iter()
            .rev()
            .filter(|entry| entry.id < cursor)
            .filter(|entry| branch.is_none_or(|branch| entry.branch == branch))
            .filter(|entry| kind.is_none_or(|kind| json!(entry.kind) == kind));
        self.cursor_page(call, entries.map(activity_json)).answer()
    }
}
