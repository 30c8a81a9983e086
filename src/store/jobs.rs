//! The job queue. A job only reads GitHub again and writes what is still to be written, so running one twice does no harm.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{query, query_as, query_scalar};
use time::OffsetDateTime;
use uuid::Uuid;

use super::{Db, Result, json, storable};
use crate::ids::{GitHubId, InstallationId, PullNumber, Sha};

/// A repository by GitHub's ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub installation: InstallationId,
    pub repository: GitHubId,
    /// As a webhook gave it, for a repository that is new or was renamed.
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// Assess a pull request, and show the result in its comment.
    Pull(Installed, PullNumber),
    CheckRun(Installed, Sha),
    /// Write a pull request's comment and check runs again, since someone else has touched them.
    Rewrite(Installed, PullNumber),
    Branch(Installed, String),
    Queue(Installed),
    /// Repair whatever a lost webhook left stale.
    Repository(Installed),
    Reconcile,
    Retention,
}

impl Job {
    /// Jobs with one key never run at the same time, and requests for them merge.
    fn key(&self) -> String {
        match self {
            Self::Pull(at, number) => format!("pull {} {number}", at.repository),
            Self::CheckRun(at, commit) => format!("check-run {} {commit}", at.repository),
            Self::Rewrite(at, number) => format!("rewrite {} {number}", at.repository),
            Self::Branch(at, name) => format!("branch {} {name}", at.repository),
            Self::Queue(at) => format!("queue {}", at.repository),
            Self::Repository(at) => format!("repository {}", at.repository),
            Self::Reconcile => "reconcile".to_owned(),
            Self::Retention => "retention".to_owned(),
        }
    }
}

/// Jobs to enqueue. While requests keep coming, a job waits for a pause of `delay`, but no longer
/// than fifteen times that, so that a burst of uploads leads to one write.
#[derive(Clone, Default)]
pub struct Batch {
    pub jobs: Vec<Job>,
    pub delay: Duration,
}

impl Batch {
    pub fn now(jobs: impl IntoIterator<Item = Job>) -> Self {
        Self { jobs: jobs.into_iter().collect(), delay: Duration::ZERO }
    }

    pub async fn enqueue(&self, db: &mut Db) -> Result<()> {
        let mut jobs: Vec<_> = self.jobs.iter().collect();
        // In one order, so that two transactions can't deadlock.
        jobs.sort_by_cached_key(|job| job.key());
        jobs.dedup();
        for job in jobs {
            let enqueue = query!(
                "INSERT INTO jobs (key, job, run_at) VALUES ($1, $2, now() + make_interval(secs => $3))
                 ON CONFLICT (key) DO UPDATE SET job = excluded.job, generation = jobs.generation + 1,
                     run_at = CASE
                         WHEN jobs.attempts > 0 THEN least(jobs.run_at, now() + interval '10 seconds')
                         WHEN jobs.run_at <= now() AND jobs.lease IS NULL THEN jobs.run_at
                         ELSE least(excluded.run_at, jobs.first_asked_at + make_interval(secs => $3 * 15)) END",
                job.key(),
                json(job),
                self.delay.as_secs_f64(),
            );
            enqueue.execute(&mut *db).await?;
        }
        Ok(())
    }
}

pub struct Claim {
    pub key: String,
    pub job: Json<Job>,
    generation: i64,
    lease: Uuid,
    pub attempts: i32,
}

/// Takes the job that has been due longest. If its worker dies, it is free again after `lease`.
pub async fn claim(db: &mut Db, lease: Duration) -> Result<Option<Claim>> {
    let claim = query_as!(
        Claim,
        r#"UPDATE jobs SET lease = $1, leased_until = now() + make_interval(secs => $2), first_asked_at = now()
           WHERE key = (SELECT key FROM jobs WHERE run_at <= now() AND (leased_until IS NULL OR leased_until < now())
                        ORDER BY run_at LIMIT 1 FOR UPDATE SKIP LOCKED)
           RETURNING key, job AS "job: _", generation, lease AS "lease!", attempts"#,
        Uuid::now_v7(),
        lease.as_secs_f64(),
    );
    claim.fetch_optional(db).await
}

/// How long until some job is due.
pub async fn next_due(db: &mut Db) -> Result<Option<Duration>> {
    let seconds =
        query_scalar!("SELECT extract(epoch FROM min(greatest(run_at, leased_until)) - now())::float8 FROM jobs");
    Ok(seconds.fetch_one(db).await?.map(|seconds| Duration::from_secs_f64(seconds.max(0.0))))
}

impl Claim {
    /// False if the lease was lost.
    pub async fn renew(&self, db: &mut Db, lease: Duration) -> Result<bool> {
        let renew = query!(
            "UPDATE jobs SET leased_until = now() + make_interval(secs => $3) WHERE key = $1 AND lease = $2",
            self.key,
            self.lease,
            lease.as_secs_f64(),
        );
        Ok(renew.execute(db).await?.rows_affected() > 0)
    }

    /// Removes the job, unless it is to run `again` or was asked for while it ran.
    pub async fn finish(&self, db: &mut Db, again: Option<Duration>) -> Result<()> {
        if again.is_none() {
            let remove = query!(
                "DELETE FROM jobs WHERE key = $1 AND lease = $2 AND generation = $3",
                self.key,
                self.lease,
                self.generation
            );
            remove.execute(&mut *db).await?;
        }
        let release = query!(
            "UPDATE jobs SET lease = NULL, leased_until = NULL, attempts = 0, last_error = NULL,
                 run_at = CASE WHEN generation = $3 THEN now() + make_interval(secs => $4) ELSE run_at END
             WHERE key = $1 AND lease = $2",
            self.key,
            self.lease,
            self.generation,
            again.unwrap_or_default().as_secs_f64(),
        );
        release.execute(db).await.map(drop)
    }

    pub async fn fail(&self, db: &mut Db, error: &str, retry: Duration) -> Result<()> {
        let fail = query!(
            "UPDATE jobs SET lease = NULL, leased_until = NULL, attempts = attempts + 1, last_error = $3,
                 run_at = now() + make_interval(secs => $4)
             WHERE key = $1 AND lease = $2",
            self.key,
            self.lease,
            storable(error),
            retry.as_secs_f64(),
        );
        fail.execute(db).await.map(drop)
    }
}

pub struct JobRow {
    pub key: String,
    pub run_at: OffsetDateTime,
    pub running: bool,
    pub attempts: i32,
    pub last_error: Option<String>,
}

/// The failing ones come first.
pub async fn list(db: &mut Db) -> Result<Vec<JobRow>> {
    let jobs = query_as!(
        JobRow,
        r#"SELECT key, run_at, coalesce(leased_until > now(), false) AS "running!", attempts, last_error FROM jobs
           ORDER BY attempts DESC, run_at LIMIT 1000"#,
    );
    jobs.fetch_all(db).await
}

#[derive(Clone, Copy)]
pub struct JobCounts {
    pub all: i64,
    pub failing: i64,
}

pub async fn counts(db: &mut Db) -> Result<JobCounts> {
    query_as!(JobCounts, r#"SELECT count(*) AS "all!", count(*) FILTER (WHERE attempts > 0) AS "failing!" FROM jobs"#)
        .fetch_one(db)
        .await
}

/// Makes every job due now, the periodic ones too.
pub async fn hurry(db: &mut Db) -> Result<()> {
    let hurry = query!(
        "UPDATE jobs SET run_at = now(), generation = generation + 1
         WHERE key IN (SELECT key FROM jobs ORDER BY key FOR UPDATE)"
    );
    hurry.execute(db).await.map(drop)
}
