//! Background work: each replica's workers take jobs from the shared queue.

mod check_run;
mod comment;
mod pull;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::error::{Code, Error, Result};
use crate::gate::Gate;
use crate::store::jobs::{self, Batch, Claim, Job};

const WORKERS: usize = 4;
/// How soon a worker notices a job that another replica enqueued and did not take.
const POLL: Duration = Duration::from_secs(1);
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
/// For something that GitHub doesn't know yet.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A pull request that is still not found after so many, over four minutes, has been deleted.
const ATTEMPTS_TO_FIND: i32 = 8;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub reconcile: Duration,
    pub retention: Duration,
    /// How long a job of a dead replica stays taken.
    pub lease: Duration,
}

/// Returns once `stop` is cancelled and the running jobs have ended.
pub async fn run(gate: Arc<Gate>, schedule: Schedule, stop: CancellationToken) {
    let workers = (0..WORKERS).map(|_| {
        let (gate, stop) = (gate.clone(), stop.clone());
        tokio::spawn(async move {
            while !stop.is_cancelled() {
                let idle = work_once(&gate, schedule).await.unwrap_or(POLL);
                tokio::select! {
                    () = tokio::time::sleep(idle) => {}
                    () = gate.notifier.new_jobs.notified() => {}
                    () = stop.cancelled() => {}
                }
            }
        })
    });
    futures_util::future::join_all(workers).await;
}

/// Enqueues the periodic jobs, each of which then schedules its own next run.
pub async fn start(gate: &Gate) -> Result<()> {
    Ok(Batch::now([Job::Reconcile, Job::Retention]).enqueue(&mut *gate.store.db().await?).await?)
}

/// Runs one job, if one is due. Returns how long to rest.
async fn work_once(gate: &Arc<Gate>, schedule: Schedule) -> Result<Duration> {
    let mut db = gate.store.db().await?;
    let Some(claim) = in_time(jobs::claim(&mut db, schedule.lease)).await? else {
        return Ok(in_time(jobs::next_due(&mut db)).await?.unwrap_or(POLL).clamp(Duration::from_millis(5), POLL));
    };
    drop(db);
    // There may be more, for another worker.
    gate.notifier.new_jobs.notify_one();
    // In a task of its own, so that a panic fails the job and not the worker.
    let (own, job) = (gate.clone(), claim.job.0.clone());
    let mut task =
        tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move { perform(&own, job, schedule).await }));
    let result = tokio::select! {
        ended = &mut task => ended.map_err(Error::internal).flatten(),
        () = keep_lease(gate, &claim, schedule.lease) => return Ok(Duration::ZERO),
    };
    let db = &mut *gate.store.db().await?;
    match result {
        Ok(again) => in_time(claim.finish(db, again)).await?,
        Err(error) if error.code == Code::NotKnownYet => {
            in_time(claim.finish(db, error.retry_after.map(|pause| pause.min(LONGEST_WAIT)))).await?
        }
        Err(error) if error.code == Code::NotFound && claim.attempts >= ATTEMPTS_TO_FIND => {
            in_time(claim.finish(db, None)).await?
        }
        Err(error) => {
            tracing::warn!(job = claim.key, attempts = claim.attempts + 1, %error, "a job failed");
            let backoff = Duration::from_secs(1 << claim.attempts.min(10));
            in_time(claim.fail(db, &error.message, backoff.max(error.retry_after.unwrap_or_default()))).await?;
        }
    }
    Ok(Duration::ZERO)
}

/// A connection that was cut off silently would otherwise hold its worker until TCP gives up.
async fn in_time<T>(query: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    tokio::time::timeout(QUERY_TIMEOUT, query).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
}

/// Returns when the lease can't be shown to hold, and the job must stop before another worker starts it.
async fn keep_lease(gate: &Gate, claim: &Claim, lease: Duration) {
    loop {
        tokio::time::sleep(lease / 4).await;
        let renew = async { claim.renew(&mut *gate.store.db().await?, lease).await };
        if !matches!(tokio::time::timeout(lease / 4, renew).await, Ok(Ok(true))) {
            return;
        }
    }
}

/// Returns when to run the job again, if ever.
async fn perform(gate: &Gate, job: Job, schedule: Schedule) -> Result<Option<Duration>> {
    gate.apps.load().await?;
    let at = match &job {
        Job::Reconcile => return upkeep::reconcile(gate).await.map(|()| Some(schedule.reconcile)),
        Job::Retention => {
            return upkeep::retention(gate, schedule.retention).await.map(|()| Some(Duration::from_hours(1)));
        }
        // The App may be installed on many repositories that have no stack.
        Job::Repository(at) | Job::Branch(at, _) if !gate.repositories.is_known(at).await? => return Ok(None),
        Job::Repository(at) => return upkeep::repository(gate, at).await.map(|()| None),
        Job::Pull(at, _) | Job::CheckRun(at, _) | Job::Rewrite(at, _) | Job::Branch(at, _) | Job::Queue(at) => at,
    };
    let Some(repository) = gate.repositories.of_job(at).await? else { return Ok(None) };
    match job {
        Job::Pull(_, number) => return pull::update(gate, &repository, number).await,
        Job::CheckRun(_, commit) => check_run::write(gate, &repository, &commit).await?,
        Job::Rewrite(_, number) => pull::rewrite(gate, &repository, number).await?,
        Job::Branch(_, name) => upkeep::branch(gate, repository, &name).await?,
        Job::Queue(_) => upkeep::queue(gate, &repository).await?,
        Job::Repository(_) | Job::Reconcile | Job::Retention => {}
    }
    Ok(None)
}
