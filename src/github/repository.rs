//! What the service asks of one repository on GitHub.

use std::sync::Arc;

use base64::Engine;
use hyper::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::Api;
use super::model::{Comment, Commit, Comparison, File, Id, Pull, Ref, Review, Sha, User};
use crate::error::{Code, Error, Result};

pub const CHECK_NAME: &str = "planparity";
const QUEUE_PREFIX: &str = "heads/gh-readonly-queue/";

/// Encodes a name for a path or a query. Slashes stay, as branch names need them.
fn encoded(name: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, RESERVED)
}

#[derive(Clone)]
pub struct Remote {
    api: Arc<Api>,
    id: i64,
    root: String,
}

impl Remote {
    pub fn new(api: Arc<Api>, id: i64, name: &str) -> Self {
        Self { api, id, root: format!("/repos/{name}") }
    }

    /// Calls go by name, and a name can pass to another repository before the service hears of it.
    fn verify(&self, id: Option<i64>) -> Result<()> {
        let passed_on =
            || Code::GithubUnavailable.because("This repository's name has just changed. Try again shortly.");
        if id == Some(self.id) { Ok(()) } else { Err(passed_on()) }
    }

    pub async fn verify_name(&self) -> Result<()> {
        self.verify(self.api.find::<Id>(&self.root).await?.map(|repository| repository.id))
    }

    pub async fn pull(&self, number: i64) -> Result<Pull> {
        let missing =
            || Code::NotFound.because(format!("GitHub has no pull request {number} in this repository. Check `pr`."));
        let pull: Pull = self.api.find(&format!("{}/pulls/{number}", self.root)).await?.ok_or_else(missing)?;
        self.verify(pull.base.repo.as_ref().map(|repository| repository.id)).map(|()| pull)
    }

    /// The hundred that changed last.
    pub async fn recent_pulls(&self) -> Result<Vec<Pull>> {
        self.api.get(&format!("{}/pulls?state=all&sort=updated&direction=desc&per_page=100", self.root)).await
    }

    /// This lags behind a merge, so an empty list proves nothing.
    pub async fn pulls_with(&self, sha: &str) -> Result<Vec<Pull>> {
        let pages = self.api.pages::<Vec<Pull>>(&format!("{}/commits/{sha}/pulls", self.root)).await?;
        Ok(pages.into_iter().flatten().flatten().collect())
    }

    pub async fn reviews(&self, pull: i64) -> Result<Vec<Review>> {
        self.api.list(&format!("{}/pulls/{pull}/reviews", self.root)).await
    }

    /// `None` if there are too many for GitHub to list, or it gives up on the diff.
    pub async fn pull_files(&self, pull: i64) -> Result<Option<Vec<File>>> {
        let pages = self.api.pages::<Vec<File>>(&format!("{}/pulls/{pull}/files", self.root)).await?;
        Ok(pages.map(|pages| pages.concat()).filter(|files| files.len() < 3000))
    }

    pub async fn can_write(&self, login: &str) -> Result<bool> {
        let found =
            self.api.find::<Value>(&format!("{}/collaborators/{}/permission", self.root, encoded(login))).await?;
        Ok(found.is_some_and(|found| matches!(found["permission"].as_str(), Some("admin" | "write"))))
    }

    /// Whether `login` is one of `names`, or a member of a team among them (`org/team`).
    pub async fn is_among(&self, login: &str, names: &[String]) -> Result<bool> {
        if names.iter().any(|name| name.eq_ignore_ascii_case(login)) {
            return Ok(true);
        }
        for (org, team) in names.iter().filter_map(|name| name.split_once('/')) {
            let path = format!("/orgs/{}/teams/{}/memberships/{}", encoded(org), encoded(team), encoded(login));
            if self.api.find::<Value>(&path).await?.is_some_and(|membership| membership["state"] == "active") {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the author made every push that led to the pull request's head. Commits can't tell:
    /// anyone can put any name in them.
    pub async fn author_made_every_push(&self, pull: &Pull) -> Result<bool> {
        #[derive(Deserialize)]
        struct Activity {
            activity_type: String,
            after: String,
            actor: Option<User>,
        }
        if pull.head.repo.as_ref().is_none_or(|repository| repository.id != self.id) {
            return Ok(false);
        }
        let path = format!("{}/activity?ref=refs/heads/{}&per_page=100", self.root, encoded(&pull.head.branch));
        let newest_first: Vec<Activity> = self.api.find(&path).await?.unwrap_or_default();
        let by_author = |it: &Activity| it.actor.as_ref().zip(pull.user.as_ref()).is_some_and(|(a, b)| a.id == b.id);
        let mut pushes = newest_first.iter().skip_while(|it| it.after != pull.head.sha);
        let decisive = pushes.find(|it| !by_author(it) || it.activity_type == "branch_creation");
        Ok(decisive.is_some_and(by_author))
    }

    pub async fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        let found: Option<Ref> = self.api.find(&format!("{}/git/ref/heads/{}", self.root, encoded(branch))).await?;
        Ok(found.map(|found| found.object.sha))
    }

    pub async fn branch_tip_at(&self, branch: &str, time: OffsetDateTime) -> Result<Option<String>> {
        let Some(tip) = self.branch_tip(branch).await? else { return Ok(None) };
        let until = time.format(&Rfc3339).map_err(Error::internal)?;
        let commits: Vec<Sha> =
            self.api.get(&format!("{}/commits?sha={tip}&until={}&per_page=1", self.root, encoded(&until))).await?;
        Ok(Some(commits.into_iter().next().map_or(tip, |commit| commit.sha)))
    }

    /// Each commit in the merge queue, with the pull request that it adds.
    pub async fn queue(&self) -> Result<Vec<(String, i64)>> {
        let refs: Vec<Ref> =
            self.api.find(&format!("{}/git/matching-refs/{QUEUE_PREFIX}", self.root)).await?.unwrap_or_default();
        let number = |name: &str| name.rsplit('/').next()?.strip_prefix("pr-")?.split('-').next()?.parse().ok();
        Ok(refs.into_iter().filter_map(|entry| Some((entry.object.sha, number(&entry.name)?))).collect())
    }

    pub async fn commit(&self, sha: &str) -> Result<Option<Commit>> {
        self.api.find(&format!("{}/commits/{}", self.root, encoded(sha))).await
    }

    /// `None` if either commit is unknown, or they share no history.
    pub async fn compare(&self, base: &str, head: &str) -> Result<Option<Comparison>> {
        let pages = self
            .api
            .pages::<Comparison>(&format!("{}/compare/{}...{}", self.root, encoded(base), encoded(head)))
            .await?;
        Ok(pages.into_iter().flatten().reduce(|mut all, page| {
            all.commits.extend(page.commits);
            all
        }))
    }

    /// The text of a file at a commit. A file that is absent reads as empty, and one that isn't
    /// plain text reads as a NUL.
    pub async fn text_file(&self, path: &str, sha: &str) -> Result<String> {
        let Some(file) = self.api.find::<Value>(&format!("{}/contents/{path}?ref={sha}", self.root)).await? else {
            return Ok(String::new());
        };
        let content = file["content"].as_str().filter(|_| file["encoding"] == "base64");
        let bytes = content
            .and_then(|content| base64::engine::general_purpose::STANDARD.decode(content.replace('\n', "")).ok());
        Ok(bytes.map_or_else(|| "\0".to_owned(), |bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }

    pub async fn comments(&self, pull: i64) -> Result<Vec<Comment>> {
        self.api.list(&format!("{}/issues/{pull}/comments", self.root)).await
    }

    /// Edits the comment `id`, or adds one. `None` if that comment is gone.
    pub async fn write_comment(&self, pull: i64, id: Option<i64>, body: &str) -> Result<Option<Comment>> {
        let (method, path) = match id {
            Some(id) => (Method::PATCH, format!("{}/issues/comments/{id}", self.root)),
            None => (Method::POST, format!("{}/issues/{pull}/comments", self.root)),
        };
        self.api.write(method, &path, &serde_json::json!({ "body": body })).await
    }

    /// This App's check run on a commit that has `external_id`.
    pub async fn find_check_run(&self, app: u64, sha: &str, external_id: &str) -> Result<Option<i64>> {
        let path = format!("{}/commits/{sha}/check-runs?check_name={CHECK_NAME}&app_id={app}&filter=all", self.root);
        let pages = self.api.pages::<Value>(&path).await?.unwrap_or_default();
        let mut runs = pages.iter().filter_map(|page| page["check_runs"].as_array()).flatten();
        Ok(runs.find(|run| run["external_id"] == external_id).and_then(|run| run["id"].as_i64()))
    }

    /// Updates the run `id`, or adds one. `None` if that run is gone.
    pub async fn write_check_run(&self, id: Option<i64>, run: &Value) -> Result<Option<i64>> {
        let (method, path) = match id {
            Some(id) => (Method::PATCH, format!("{}/check-runs/{id}", self.root)),
            None => (Method::POST, format!("{}/check-runs", self.root)),
        };
        Ok(self.api.write::<Id>(method, &path, run).await?.map(|run| run.id))
    }
}
