//! Keeps one comment and one check run on a pull request. Only this job writes them, and only one
//! worker at a time has it.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::comment::{self, Status};
use crate::error::{Code, Error, Result};
use crate::gate::Gate;
use crate::gate::overview::PullOverview;
use crate::github::webhook::MARKER;
use crate::github::{CHECK_NAME, Remote};
use crate::store::pulls::{Pull, PullKey};
use crate::store::repositories::Repository;
use crate::store::{commits, plans};

struct Publisher<'a> {
    gate: &'a Gate,
    remote: &'a Remote,
    key: PullKey,
    app: u64,
}

pub async fn pull(gate: &Gate, repository: &Repository, remote: &Remote, number: i64) -> Result<()> {
    let key = PullKey { repository: repository.id, number };
    match gate.refresh_pull(repository, remote, number).await {
        Err(error) if error.code == Code::NotFound => return Ok(()),
        other => other?,
    }
    gate.obey_commands(repository, remote, key).await?;
    let overview = gate.overview(repository, number).await?;
    let (Some(pull), Some(app)) = (&overview.pull, gate.app()) else { return Ok(()) };
    let publisher = Publisher { gate, remote, key, app: app.credentials.id };
    let refusal = key.commands(&mut *gate.store.db().await?).await?.pop().and_then(|(_, refusal)| refusal);
    let (status, body) = (Status::of(&overview, pull), comment::render(gate, &overview, refusal.as_deref()).await?);

    // The check run first: a new plan must hold the merge even if the comment can't be written.
    let queued = commits::queued(&mut *gate.store.db().await?, repository.id, number).await?;
    let announced = !overview.stacks.is_empty()
        || pull.changes_policy
        || pull.expected_commit.is_some()
        || !overview.plans.is_empty();
    for commit in queued.iter().chain(Some(&pull.head).filter(|_| announced)) {
        publisher.check_run(&overview, commit, &status, &body).await?;
    }
    if !overview.stacks.is_empty() || pull.comment_id.is_some() {
        publisher.comment(&overview, pull, &body).await?;
    }
    Ok(())
}

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

impl Publisher<'_> {
    async fn comment(&self, overview: &PullOverview, pull: &Pull, body: &str) -> Result<()> {
        // With the ids in it, the text changes for each new plan, even for one that is left out.
        let (plans, number) = (overview.current_plans(), self.key.number);
        let body = format!("{MARKER} {} -->\n{body}", digest(&format!("{plans:?}")));
        if pull.comment_digest == Some(digest(&body)) {
            return Ok(());
        }
        let mut written = match pull.comment_id {
            Some(id) => self.remote.write_comment(number, Some(id), &body).await?,
            None => None,
        };
        if written.is_none() {
            // An earlier attempt may have added it, and died before it could say so.
            let by_app = |id: i64| id as u64 == self.app;
            let mut comments = self.remote.comments(number).await?.into_iter();
            let ours = comments.find(|it| {
                it.body.starts_with(MARKER) && it.performed_via_github_app.as_ref().is_some_and(|app| by_app(app.id))
            });
            written = match ours {
                Some(ours) if ours.body == body => Some(ours),
                ours => self.remote.write_comment(number, ours.map(|it| it.id), &body).await?,
            };
        }
        let written = written.ok_or_else(gone)?;
        let mut tx = self.gate.store.begin().await?;
        self.key.save_comment(&mut tx, written.id, &digest(&body)).await?;
        plans::mark_published(&mut tx, &plans, written.updated_at).await?;
        Ok(tx.commit().await?)
    }

    async fn check_run(&self, overview: &PullOverview, commit: &str, status: &Status, body: &str) -> Result<()> {
        // Always completed: GitHub doesn't reopen a run, and `neutral` would satisfy a required check.
        let mut run = json!({
            "name": CHECK_NAME,
            "external_id": self.key.number.to_string(),
            "details_url": comment::page_url(self.gate, overview),
            "status": "completed",
            "conclusion": status.conclusion,
            "output": { "title": status.title, "summary": body },
        });
        let content = digest(&run.to_string());
        let known = match self.key.check_run(&mut *self.gate.store.db().await?, commit).await? {
            Some((_, written)) if written == content => return Ok(()),
            known => known.map(|(id, _)| id),
        };
        let known = match known {
            None => self.remote.find_check_run(self.app, commit, &self.key.number.to_string()).await?,
            known => known,
        };
        let mut id = if known.is_some() { self.remote.write_check_run(known, &run).await? } else { None };
        if id.is_none() {
            run["head_sha"] = commit.into();
            id = self.remote.write_check_run(None, &run).await?;
        }
        Ok(self.key.save_check_run(&mut *self.gate.store.db().await?, commit, id.ok_or_else(gone)?, &content).await?)
    }
}

fn gone() -> Error {
    Code::GithubUnavailable.because("GitHub answered a write with 404. Check the App's permissions.")
}
