//! Repairs what lost webhooks left stale, and removes what is old.

use std::time::Duration;

use time::OffsetDateTime;

use crate::error::Result;
use crate::gate::{Gate, installed};
use crate::github::Remote;
use crate::store::jobs::{Batch, Installed, Job};
use crate::store::pulls::{self, PullKey};
use crate::store::repositories::{self, Repository};
use crate::store::{commits, retention};

pub async fn reconcile(gate: &Gate) -> Result<()> {
    let db = &mut *gate.store.db().await?;
    let all = repositories::in_use(db).await?;
    Ok(Batch::now(all.iter().filter_map(installed).map(Job::Repository)).enqueue(db).await?)
}

pub async fn repository(gate: &Gate, repository: &Repository, remote: &Remote) -> Result<()> {
    let branches = gate.deploy_branches(repository).await?;
    let Some(at) = installed(repository).filter(|_| !branches.is_empty()) else { return Ok(()) };
    let listed: Vec<_> = remote.recent_pulls().await?.iter().map(|pull| (pull.number, pull.updated_at)).collect();
    let db = &mut *gate.store.db().await?;
    let stale = pulls::stale(db, repository.id, &listed).await?.into_iter().map(|number| Job::Pull(at, number));
    let branches = branches.into_iter().map(|name| Job::Branch(at, name));
    Ok(Batch::now(stale.chain(branches).chain([Job::Queue(at)])).enqueue(db).await?)
}

/// A queue commit waits until the check run is reported on it too.
pub async fn queue(gate: &Gate, repository: &Repository, remote: &Remote, at: Installed) -> Result<()> {
    let entries = remote.queue().await?;
    let mut tx = gate.store.begin().await?;
    let new = commits::set_queue(&mut tx, repository.id, &entries).await?;
    Batch::now(new.into_iter().map(|number| Job::Pull(at, number))).enqueue(&mut tx).await?;
    Ok(tx.commit().await?)
}

pub async fn rewrite(gate: &Gate, repository: &Repository, at: Installed, number: i64) -> Result<()> {
    let mut tx = gate.store.begin().await?;
    PullKey { repository: repository.id, number }.forget_written(&mut tx).await?;
    Batch::now([Job::Pull(at, number)]).enqueue(&mut tx).await?;
    Ok(tx.commit().await?)
}

pub async fn retention(gate: &Gate, keep: Duration) -> Result<()> {
    let db = &mut *gate.store.db().await?;
    retention::remove_expired(db).await?;
    loop {
        let removed = retention::remove_contents(db, OffsetDateTime::now_utc() - keep).await?;
        if removed.is_empty() {
            return Ok(());
        }
        gate.forget_plans(&removed);
    }
}
