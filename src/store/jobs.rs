//! The job queue. A job only reads GitHub again, so running one twice does no harm.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{FromRow, query, query_as};
use time::OffsetDateTime;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Db, Result, storable};

/// A repository by GitHub's ids.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    pub installation: i64,
    pub repository: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// Assess a pull request, and show the result on it.
    Pull(Installed, i64),
    /// Write a pull request's comment and check runs again, since someone else has touched them.
    Rewrite(Installed, i64),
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
            let sql = "INSERT INTO jobs (key, job, run_at) VALUES ($1, $2, now() + make_interval(secs => $3))
                       ON CONFLICT (key) DO UPDATE SET job = excluded.job, generation = jobs.generation + 1,
                           run_at = CASE
                               WHEN jobs.attempts > 0 THEN least(jobs.run_at, now() + interval '10 seconds')
                               WHEN jobs.run_at <= now() AND jobs.lease IS NULL THEN jobs.run_at
                               ELSE least(excluded.run_at, jobs.first_asked_at + make_interval(secs => $3 * 15)) END";
            query(sql).bind(job.key()).bind(Json(job)).bind(self.delay.as_secs_f64()).execute(&mut *db).await?;
        }
        Ok(())
    }
}

#[derive(FromRow)]
pub struct Claim {
    pub key: String,
    #[sqlx(json)]
    pub job: Job,
    generation: i64,
    lease: Uuid,
    pub attempts: i32,
}

/// Takes the job that has been due longest. If its worker dies, it is free again after `lease`.
pub async fn claim(db: &mut Db, lease: Duration) -> Result<Option<Claim>> {
    let sql = "UPDATE jobs SET lease = $1, leased_until = now() + make_interval(secs => $2), first_asked_at = now()
               WHERE key = (SELECT key FROM jobs WHERE run_at <= now() AND (leased_until IS NULL OR leased_until < now())
                            ORDER BY run_at LIMIT 1 FOR UPDATE SKIP LOCKED)
               RETURNING *";
    query_as(sql).bind(Uuid::now_v7()).bind(lease.as_secs_f64()).fetch_optional(db).await
}

/// How long until some job is due.
pub async fn next_due(db: &mut Db) -> Result<Option<Duration>> {
    let sql = "SELECT extract(epoch FROM min(greatest(run_at, leased_until)) - now())::float8 FROM jobs";
    let seconds: Option<f64> = sqlx::query_scalar(sql).fetch_one(db).await?;
    Ok(seconds.map(|seconds| Duration::from_secs_f64(seconds.max(0.0))))
}

impl Claim {
    /// False if the lease was lost.
    pub async fn renew(&self, db: &mut Db, lease: Duration) -> Result<bool> {
        let sql = "UPDATE jobs SET leased_until = now() + make_interval(secs => $3) WHERE key = $1 AND lease = $2";
        Ok(query(sql).bind(&self.key).bind(self.lease).bind(lease.as_secs_f64()).execute(db).await?.rows_affected() > 0)
    }

    /// Removes the job, unless it is to run `again` or was asked for while it ran.
    pub async fn finish(&self, db: &mut Db, again: Option<Duration>) -> Result<()> {
        let sql = "DELETE FROM jobs WHERE key = $1 AND lease = $2 AND generation = $3";
        if again.is_none() {
            query(sql).bind(&self.key).bind(self.lease).bind(self.generation).execute(&mut *db).await?;
        }
        let sql = "UPDATE jobs SET lease = NULL, leased_until = NULL, attempts = 0, last_error = NULL,
                       run_at = CASE WHEN generation = $3 THEN now() + make_interval(secs => $4) ELSE run_at END
                   WHERE key = $1 AND lease = $2";
        let release = query(sql).bind(&self.key).bind(self.lease).bind(self.generation);
        release.bind(again.unwrap_or_default().as_secs_f64()).execute(db).await.map(drop)
    }

    pub async fn fail(&self, db: &mut Db, error: &str, retry: Duration) -> Result<()> {
        let sql = "UPDATE jobs SET lease = NULL, leased_until = NULL, attempts = attempts + 1, last_error = $3,
                       run_at = now() + make_interval(secs => $4)
                   WHERE key = $1 AND lease = $2";
        query(sql)
            .bind(&self.key)
            .bind(self.lease)
            .bind(storable(error))
            .bind(retry.as_secs_f64())
            .execute(db)
            .await
            .map(drop)
    }
}

#[derive(FromRow, Serialize, ToSchema)]
#[schema(as = Job)]
pub struct JobRow {
    /// The kind of job, then GitHub's id of the repository, then the pull request or branch.
    pub key: String,
    #[serde(with = "time::serde::rfc3339")]
    pub run_at: OffsetDateTime,
    pub running: bool,
    /// Failures in a row.
    pub attempts: i32,
    pub last_error: Option<String>,
}

/// The failing ones come first.
pub async fn list(db: &mut Db) -> Result<Vec<JobRow>> {
    let sql = "SELECT *, coalesce(leased_until > now(), false) AS running FROM jobs ORDER BY attempts DESC, run_at LIMIT 1000";
    query_as(sql).fetch_all(db).await
}

/// How many jobs there are, and how many of them are failing.
pub async fn counts(db: &mut Db) -> Result<(i64, i64)> {
    query_as("SELECT count(*), count(*) FILTER (WHERE attempts > 0) FROM jobs").fetch_one(db).await
}

/// Makes every job due now, the periodic ones too.
pub async fn hurry(db: &mut Db) -> Result<()> {
    let sql = "UPDATE jobs SET run_at = now(), generation = generation + 1
               WHERE key IN (SELECT key FROM jobs ORDER BY key FOR UPDATE)";
    query(sql).execute(db).await.map(drop)
}
