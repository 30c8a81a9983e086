//! Which commits wait in a repository's merge queue.

use std::time::Duration;

use time::OffsetDateTime;

use super::Linked;
use crate::error::Result;
use crate::github::model::{Ref, queued_pull};
use crate::store::Store;
use crate::store::queue::{self, QueueRow};

/// How long GitHub's list of refs may lack an entry that a webhook announced.
const REFS_MAY_LAG: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct MergeQueue {
    pub(super) store: Store,
}

impl MergeQueue {
    /// Reads the entries from GitHub, and stores them.
    pub async fn refresh(&self, repository: &Linked) -> Result<Vec<QueueRow>> {
        let entry = |found: Ref| Some(QueueRow { pull: queued_pull(&found.name)?, commit: found.object.sha });
        let listed: Vec<_> = repository.remote.queue_refs().await?.into_iter().filter_map(entry).collect();
        let db = &mut *self.store.db().await?;
        queue::replace(db, repository.id, &listed, OffsetDateTime::now_utc() - REFS_MAY_LAG).await?;
        Ok(queue::entries(db, repository.id).await?)
    }
}
