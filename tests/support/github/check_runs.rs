//! The App's check runs. Each is kept as the App wrote it, with an `id` added.

use serde_json::{Value, json};

use super::{APP_ID, State};

/// A run as GitHub gives it back.
pub fn check_run_json(run: &Value) -> Value {
    let status = match (&run["conclusion"], &run["status"]) {
        (Value::String(_), _) => "completed",
        (_, Value::String(status)) => status,
        _ => "queued",
    };
    json!({
        "id": run["id"],
        "name": run["name"],
        "head_sha": run["head_sha"],
        "external_id": run["external_id"],
        "details_url": run["details_url"],
        "status": status,
        "conclusion": run["conclusion"],
        "output": { "title": run["output"]["title"], "summary": run["output"]["summary"] },
        "app": { "id": APP_ID },
    })
}

impl State {
    pub(super) fn add_check_run(&mut self, mut run: Value) -> Value {
        run["id"] = self.next_id().into();
        let json = check_run_json(&run);
        self.check_runs.push(run);
        json
    }

    pub(super) fn patch_check_run(&mut self, id: i64, patch: &Value) -> Option<Value> {
        let run = self.check_runs.iter_mut().find(|run| run["id"] == id)?;
        let mut patch = patch.as_object()?.clone();
        if self.ignores_check_run_patches && run["conclusion"].is_string() {
            patch.remove("status");
            patch.remove("conclusion");
        }
        run.as_object_mut()?.extend(patch);
        Some(check_run_json(run))
    }

    /// The conclusion of the App's one check run on a commit.
    #[track_caller]
    pub fn conclusion(&self, sha: &str) -> String {
        assert_eq!(self.check_runs.iter().filter(|run| run["head_sha"] == sha).count(), 1);
        self.latest_conclusion(sha)
    }

    /// The conclusion of the newest check run on a commit.
    #[track_caller]
    pub fn latest_conclusion(&self, sha: &str) -> String {
        let run = self.check_runs.iter().rfind(|run| run["head_sha"] == sha).expect("the commit has a check run");
        run["conclusion"].as_str().expect("the check run has a conclusion").to_owned()
    }
}
