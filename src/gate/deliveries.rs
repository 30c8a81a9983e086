//! Stores a webhook delivery together with the jobs that it calls for. The jobs read GitHub again, so order and loss
//! don't matter. Only what no later reading could tell is taken from the delivery itself.

use std::sync::Arc;
use std::time::Duration;

use super::notifier::Notifier;
use crate::decision::Push;
use crate::error::Result;
use crate::github::webhook::{Event, Payload};
use crate::store::jobs::{Batch, Installed, Job};
use crate::store::pulls::ReviewRow;
use crate::store::queue::{self, QueueRow};
use crate::store::{Db, Store, deliveries, unanswered};

pub struct Deliveries {
    pub(super) store: Store,
    pub(super) notifier: Arc<Notifier>,
}

impl Deliveries {
    /// `kind` is `X-GitHub-Event`.
    pub async fn receive(&self, guid: &str, kind: &str, payload: &Payload) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let is_new = deliveries::insert(&mut tx, guid, kind, payload).await?;
        let event = payload.event(kind).filter(|_| is_new);
        // One push or merge sends several deliveries. A command is what a job is waiting for.
        let delay = if kind == "issue_comment" { Duration::ZERO } else { self.notifier.publish_delay / 4 };
        let jobs = match (event, installed(payload)) {
            (Some(Event::InstallationsChanged), _) => vec![Job::Reconcile],
            (Some(event), Some(at)) => take_in(&mut tx, event, at).await?,
            (None, _) | (_, None) => Vec::new(),
        };
        self.notifier.commit_with_jobs(tx, Batch { jobs, delay }).await
    }
}

fn installed(payload: &Payload) -> Option<Installed> {
    let repository = payload.repository.as_ref()?;
    let installation = payload.installation.as_ref()?.id;
    Some(Installed { installation, repository: repository.id, name: repository.full_name.clone() })
}

async fn take_in(db: &mut Db, event: Event, at: Installed) -> Result<Vec<Job>> {
    unanswered::hurry(db, Some(at.repository)).await?;
    let job = match event {
        Event::InstallationsChanged => Job::Reconcile,
        Event::RepositoryChanged => Job::Repository(at),
        Event::BranchPushed { name } => Job::Branch(at, name),
        Event::PullChanged { pull } | Event::Command { pull } => Job::Pull(at, pull),
        Event::PullPushed { pull, by, before, after } => {
            deliveries::save_push(
                db,
                at.repository,
                pull,
                &Push { by: Some(by), merged_from: Vec::new(), before, after, at: None },
            )
            .await?;
            Job::Pull(at, pull)
        }
        Event::Reviewed { pull, review, commit, base } => {
            let base_branch = base.as_ref().and_then(|base| base.branch.clone());
            let row = ReviewRow { id: review, commit, base: base.and_then(|base| base.sha), base_branch };
            deliveries::save_review(db, &row).await?;
            Job::Pull(at, pull)
        }
        Event::RewriteNeeded { pulls } => {
            return Ok(pulls.into_iter().map(|pull| Job::Rewrite(at.clone(), pull)).collect());
        }
        Event::Enqueued { pull, commit } => {
            queue::announce(db, at.repository, &QueueRow { commit, pull }).await?;
            return Ok(vec![Job::Pull(at.clone(), pull), Job::Queue(at)]);
        }
        Event::Dequeued { commit } => {
            queue::remove(db, at.repository, &commit).await?;
            return Ok(Vec::new());
        }
        Event::QueueChanged => Job::Queue(at),
    };
    Ok(vec![job])
}
