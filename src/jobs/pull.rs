//! Brings a pull request up to date, and keeps one comment on it. Only this job writes the comment, and only one worker
//! at a time has it.

use std::time::Duration;

use super::comment::{self, digest};
use crate::error::{Code, Error, Result};
use crate::gate::{Gate, Linked, PullOverview, Refreshed};
use crate::github::model::Comment;
use crate::github::webhook::MARKER;
use crate::ids::{PullNumber, Sha};
use crate::store::jobs::{Batch, Job};
use crate::store::pulls::{PullKey, PullRow};
use crate::store::{Db, check_runs, plans, queue};

/// Returns when to run again. Each step is taken even if the one before fails: a new plan must hold the merge, and an
/// emergency approver's command must work, while GitHub can't list the reviews.
pub async fn update(gate: &Gate, repository: &Linked, number: PullNumber) -> Result<Option<Duration>> {
    let key = PullKey { repository: repository.id, number };
    let earlier_head = key.get(&mut *gate.store.db().await?).await?.and_then(|pull| pull.assessed_head);
    let assessed = assess(gate, repository, number).await;
    let carried_out = gate.commands.carry_out(repository, number).await;
    let published = publish(gate, repository, key, earlier_head).await;
    published.and(carried_out).and(assessed)
}

async fn assess(gate: &Gate, repository: &Linked, number: PullNumber) -> Result<Option<Duration>> {
    match gate.reviews.refresh(repository, number).await? {
        Refreshed::Assessed { again, .. } => Ok(again),
        Refreshed::Merged(pull) => gate.branches.freeze(repository, &pull).await.map(|()| None),
        Refreshed::Frozen => Ok(None),
    }
}

/// The commits that carry a pull request's check run.
async fn commits_of(db: &mut Db, key: PullKey, pull: &PullRow) -> Result<Vec<Sha>> {
    let queued = queue::entries(db, key.repository).await?.into_iter().filter(|entry| entry.pull == key.number);
    Ok(queued.map(|entry| entry.commit).chain([pull.head.clone()]).collect())
}

/// Another pull request may share `earlier_head`, whose check run then no longer speaks for this one.
async fn publish(gate: &Gate, repository: &Linked, key: PullKey, earlier_head: Option<Sha>) -> Result<()> {
    let mut tx = gate.store.begin().await?;
    let Some(pull) = key.get(&mut tx).await? else { return Ok(()) };
    let commits = commits_of(&mut tx, key, &pull).await?.into_iter().chain(earlier_head);
    let check_runs = Batch::now(commits.map(|commit| Job::CheckRun(repository.installed.clone(), commit)));
    gate.notifier.commit_with_jobs(tx, check_runs).await?;

    let overview = gate.overviews.of_pull(repository, key.number).await?;
    if overview.stacks.is_empty() && pull.comment_id.is_none() {
        return Ok(());
    }
    write_comment(gate, repository, key, &pull, &overview).await
}

async fn write_comment(
    gate: &Gate,
    repository: &Linked,
    key: PullKey,
    pull: &PullRow,
    overview: &PullOverview,
) -> Result<()> {
    // With the ids in it, the text changes for each new plan, even for one that is left out.
    let plans = overview.current_plans();
    let ids: Vec<_> = plans.iter().map(|id| id.0).collect();
    let body = format!("{MARKER} {} -->\n{}", digest(&format!("{ids:?}")), comment::render(gate, key, overview).await?);
    if pull.comment_digest == Some(digest(&body)) {
        return Ok(());
    }
    let edited = match pull.comment_id {
        Some(id) => repository.remote.edit_comment(id, &body).await?,
        None => None,
    };
    let written = match edited {
        Some(edited) => edited,
        None => add_comment(gate, repository, key.number, &body).await?,
    };
    let mut tx = gate.store.begin().await?;
    key.save_comment(&mut tx, Some(written.id), Some(&digest(&body))).await?;
    plans::mark_published(&mut tx, &plans, written.updated_at).await?;
    Ok(tx.commit().await?)
}

/// An earlier attempt may have added it, and died before it could say so.
async fn add_comment(gate: &Gate, repository: &Linked, number: PullNumber, body: &str) -> Result<Comment> {
    let app = gate.apps.get().map(|app| app.credentials.id);
    let is_ours =
        |it: &Comment| it.body.starts_with(MARKER) && it.performed_via_github_app.as_ref().map(|app| app.id) == app;
    let written = match repository.remote.comments(number).await?.into_iter().find(is_ours) {
        Some(ours) if ours.body == body => Some(ours),
        Some(ours) => repository.remote.edit_comment(ours.id, body).await?,
        None => repository.remote.add_comment(number, body).await?,
    };
    written.ok_or_else(write_not_found)
}

pub fn write_not_found() -> Error {
    Code::GithubUnavailable.because("GitHub answered a write with 404. Check the App's permissions.")
}

/// Forgets what was written, since someone else has touched it.
pub async fn rewrite(gate: &Gate, repository: &Linked, number: PullNumber) -> Result<()> {
    let key = PullKey { repository: repository.id, number };
    let mut tx = gate.store.begin().await?;
    if let Some(pull) = key.get(&mut tx).await? {
        key.save_comment(&mut tx, None, None).await?;
        let commits = commits_of(&mut tx, key, &pull).await?;
        check_runs::forget_contents(&mut tx, repository.id, &commits).await?;
    }
    gate.notifier.commit_with_jobs(tx, Batch::now([Job::Pull(repository.installed.clone(), number)])).await
}
