//! Tells waiting checks and workers that something has changed.

use std::time::Duration;

use sqlx::PgTransaction;
use tokio::sync::{Notify, broadcast};

use crate::error::Result;
use crate::ids::{PullNumber, RepositoryId};
use crate::store::jobs::{Batch, Job};
use crate::store::repositories::RepositoryRow;
use crate::store::signals::{self, Signal};

pub struct Notifier {
    /// Wakes this replica's workers. Those of other replicas find new jobs by polling.
    pub new_jobs: Notify,
    changed: broadcast::Sender<RepositoryId>,
    pub(super) publish_delay: Duration,
}

/// The changes to one repository, from the time of subscribing.
pub(super) struct Subscription {
    repository: RepositoryId,
    changed: broadcast::Receiver<RepositoryId>,
}

impl Subscription {
    pub async fn next_change(&mut self) {
        while self.changed.recv().await.is_ok_and(|repository| repository != self.repository) {}
        self.changed = self.changed.resubscribe();
    }
}

impl Notifier {
    pub(super) fn new(publish_delay: Duration) -> Self {
        Self { new_jobs: Notify::new(), changed: broadcast::channel(256).0, publish_delay }
    }

    pub(super) fn subscribe(&self, repository: RepositoryId) -> Subscription {
        Subscription { repository, changed: self.changed.subscribe() }
    }

    /// Passes on a signal from any replica.
    pub fn wake_checks_of(&self, repository: RepositoryId) {
        // It fails only if nobody is waiting.
        let _ = self.changed.send(repository);
    }

    /// The jobs that bring these pull requests up to date on GitHub.
    pub(super) fn publications(
        &self,
        repository: &RepositoryRow,
        pulls: impl IntoIterator<Item = PullNumber>,
    ) -> Batch {
        let job = |pull| Some(Job::Pull(repository.installed()?, pull));
        Batch { jobs: pulls.into_iter().filter_map(job).collect(), delay: self.publish_delay }
    }

    pub async fn commit_with_jobs(&self, mut tx: PgTransaction<'_>, batch: Batch) -> Result<()> {
        batch.enqueue(&mut tx).await?;
        tx.commit().await?;
        // Waking a worker costs two queries, so jobs that have time are left to the workers' polling.
        if !batch.jobs.is_empty() && batch.delay < Duration::from_millis(500) {
            self.new_jobs.notify_one();
        }
        Ok(())
    }

    /// Ends a transaction that may change what checks answer, and what these pull requests show.
    pub(super) async fn commit_and_announce(
        &self,
        mut tx: PgTransaction<'_>,
        repository: &RepositoryRow,
        pulls: impl IntoIterator<Item = PullNumber>,
    ) -> Result<()> {
        let publications = self.publications(repository, pulls);
        signals::send(&mut tx, Signal::Repository(repository.id)).await?;
        self.commit_with_jobs(tx, publications).await
    }
}
