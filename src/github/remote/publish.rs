//! Comments and check runs.

use hyper::Method;
use serde_json::{Value, json};

use super::Remote;
use crate::error::Result;
use crate::github::model::{CheckRun, CheckRuns, Comment};
use crate::ids::{PullNumber, Sha};

pub const CHECK_NAME: &str = "planparity";

impl Remote {
    /// `None` if the pull request is gone.
    pub async fn add_comment(&self, pull: PullNumber, body: &str) -> Result<Option<Comment>> {
        self.api.write(Method::POST, &format!("{}/issues/{pull}/comments", self.root), &json!({ "body": body })).await
    }

    /// `None` if the comment is gone.
    pub async fn edit_comment(&self, id: i64, body: &str) -> Result<Option<Comment>> {
        self.api.write(Method::PATCH, &format!("{}/issues/comments/{id}", self.root), &json!({ "body": body })).await
    }

    /// This App's newest check run on a commit, which is the one that GitHub goes by.
    pub async fn find_check_run(&self, app: u64, commit: &Sha) -> Result<Option<i64>> {
        let path = format!("{}/commits/{commit}/check-runs?check_name={CHECK_NAME}&app_id={app}", self.root);
        let runs = self.api.list_within(&path, |page: CheckRuns| page.check_runs).await?;
        Ok(runs.iter().map(|run| run.id).max())
    }

    pub async fn add_check_run(&self, commit: &Sha, run: &Value) -> Result<Option<CheckRun>> {
        let mut run = run.clone();
        run["head_sha"] = commit.as_str().into();
        self.api.write(Method::POST, &format!("{}/check-runs", self.root), &run).await
    }

    /// `None` if the run is gone.
    pub async fn edit_check_run(&self, id: i64, run: &Value) -> Result<Option<CheckRun>> {
        self.api.write(Method::PATCH, &format!("{}/check-runs/{id}", self.root), run).await
    }
}
