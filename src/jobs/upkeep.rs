//! Follows branches and the merge queue, repairs what lost webhooks left stale, and removes what is old.

use std::time::Duration;

use time::OffsetDateTime;

use crate::error::Result;
use crate::gate::{Gate, Linked};
use crate::store::jobs::{Batch, Installed, Job};
use crate::store::pulls::{self, ListedPull};
use crate::store::repositories::{self, RepositoryRow};
use crate::store::{check_runs, retention};

pub async fn reconcile(gate: &Gate) -> Result<()> {
    let db = &mut *gate.store.db().await?;
    let all = repositories::in_use(db).await?;
    Ok(Batch::now(all.iter().filter_map(RepositoryRow::installed).map(Job::Repository)).enqueue(db).await?)
}

/// For an idle repository GitHub answers each call with a 304, which it doesn't count.
pub async fn repository(gate: &Gate, at: &Installed) -> Result<()> {
    let Some(reread) = gate.repositories.reread(at).await? else { return Ok(()) };
    let repository = &reread.repository;
    let mut branches = gate.repositories.deploy_branches(repository).await?;
    if branches.is_empty() {
        return Ok(());
    }
    branches.insert(repository.default_branch.clone());
    let updates = repository.remote.recent_updates().await?.into_iter();
    let listed: Vec<_> = updates.map(|pull| ListedPull { number: pull.number, updated_at: pull.updated_at }).collect();

    let at = || repository.installed.clone();
    let mut tx = gate.store.begin().await?;
    let mut jobs = vec![Job::Queue(at())];
    if reread.pushed_at.is_none() || reread.pushed_at != repository.pushed_at {
        repositories::save_pushed_at(&mut tx, repository.id, reread.pushed_at).await?;
        jobs.extend(branches.into_iter().map(|name| Job::Branch(at(), name)));
    }
    let changed = pulls::record_updates(&mut tx, repository.id, &listed).await?;
    jobs.extend(changed.into_iter().map(|number| Job::Pull(at(), number)));
    gate.notifier.commit_with_jobs(tx, Batch::now(jobs)).await
}

pub async fn branch(gate: &Gate, mut repository: Linked, name: &str) -> Result<()> {
    if name == repository.default_branch {
        repository = gate.repositories.reread_policy(repository).await?;
    }
    if gate.repositories.deploy_branches(&repository).await?.contains(name) {
        gate.branches.get(&repository, name).follow().await?;
    }
    Ok(())
}

/// A queue commit waits until the check run is reported on it too.
pub async fn queue(gate: &Gate, repository: &Linked) -> Result<()> {
    let entries = gate.merge_queue.refresh(repository).await?;
    let mut tx = gate.store.begin().await?;
    let mut jobs = Vec::new();
    for entry in entries {
        if check_runs::get(&mut tx, repository.id, &entry.commit).await?.is_none() {
            jobs.push(Job::Pull(repository.installed.clone(), entry.pull));
        }
    }
    gate.notifier.commit_with_jobs(tx, Batch::now(jobs)).await
}

pub async fn retention(gate: &Gate, keep: Duration) -> Result<()> {
    let db = &mut *gate.store.db().await?;
    retention::remove_expired(db).await?;
    loop {
        let removed = retention::remove_contents(db, OffsetDateTime::now_utc() - keep).await?;
        if removed.is_empty() {
            return Ok(());
        }
        gate.contents.forget(&removed);
    }
}
