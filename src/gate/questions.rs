//! Retries what GitHub has not answered. A failure is not a fact, so it is asked again: once for all who wait, with
//! growing pauses, and with one deadline for all replicas.

use std::time::Duration;

use time::OffsetDateTime;

use crate::decision::Unanswered;
use crate::error::{Code, Error, Result};
use crate::ids::GitHubId;
use crate::locks::Locks;
use crate::store::Store;
use crate::store::unanswered::{self, UnansweredRow};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// A caller sits out a pause as short as this.
const WORTH_WAITING: Duration = Duration::from_secs(1);
/// What was learned by then is kept, and the next attempt goes on from there.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(30);
/// A failure that nobody has retried for this long says nothing about the next one.
const FORGOTTEN_AFTER: Duration = Duration::from_hours(1);

pub struct Questions {
    store: Store,
    pub give_up_after: Duration,
    locks: Locks<(GitHubId, String)>,
}

pub enum Answer<T> {
    Known(T),
    Pending(Pending),
}

#[derive(Clone, Debug)]
pub struct Pending {
    pub unanswered: Unanswered,
    /// It has gone unanswered for `github.give_up_seconds`.
    pub is_overdue: bool,
    /// A 503 that says why, and when to ask again.
    pub error: Error,
}

impl<T> Answer<T> {
    pub fn known(self) -> Result<T> {
        match self {
            Self::Known(answer) => Ok(answer),
            Self::Pending(pending) => Err(pending.error),
        }
    }

    /// For a fact whose absence has a safe meaning. `None` once the answer is overdue.
    pub fn unless_overdue(self) -> Result<Option<T>> {
        match self {
            Self::Pending(pending) if pending.is_overdue => Ok(None),
            answer => answer.known().map(Some),
        }
    }
}

fn between(earlier: OffsetDateTime, later: OffsetDateTime) -> Duration {
    Duration::try_from(later - earlier).unwrap_or_default()
}

impl Questions {
    pub fn new(store: Store, give_up_after: Duration) -> Self {
        Self { store, give_up_after, locks: Locks::default() }
    }

    /// Runs `attempt`, unless it has just failed. `question` completes "GitHub has not said", and names the work.
    pub async fn ask<T>(
        &self,
        repository: GitHubId,
        question: String,
        attempt: impl Future<Output = Result<T>>,
    ) -> Result<Answer<T>> {
        let arrived = OffsetDateTime::now_utc();
        let _turn = self.locks.lock((repository, question.clone())).await;
        let earlier = unanswered::get(&mut *self.store.db().await?, repository, &question).await?;
        if let Some(earlier) = &earlier {
            let pause = between(OffsetDateTime::now_utc(), self.due(earlier));
            let was_asked_meanwhile = earlier.asked_at >= arrived && !earlier.hurried;
            if was_asked_meanwhile || pause > WORTH_WAITING {
                return Ok(Answer::Pending(self.pending(question, earlier)));
            }
            tokio::time::sleep(pause).await;
        }

        let began = OffsetDateTime::now_utc();
        let too_slow = |_| Code::NotKnownYet.because("GitHub's answers are taking long. Try again.");
        let error = match tokio::time::timeout(LONGEST_ATTEMPT, Box::pin(attempt)).await.map_err(too_slow).flatten() {
            Ok(answer) => {
                if earlier.is_some() {
                    self.forget(repository, &question).await?;
                }
                return Ok(Answer::Known(answer));
            }
            Err(error) if error.awaits_github() => error,
            Err(error) => return Err(error),
        };
        let now = OffsetDateTime::now_utc();
        let since = earlier.map_or(now, |row| self.failing_since(&row, now));
        // An attempt that began before the deadline is not the last: the questions within it were not overdue yet.
        let deadline = since + self.give_up_after;
        let asked_at = if since < began && began < deadline && deadline <= now { began } else { now };
        let failed = error.code != Code::NotKnownYet;
        let row = UnansweredRow { since, asked_at, failed, cause: error.message, hurried: false };
        unanswered::save(&mut *self.store.db().await?, repository, &question, &row).await?;
        let mut pending = self.pending(question, &row);
        // A rate limit lasts longer.
        pending.error.retry_after = pending.error.retry_after.max(error.retry_after.filter(|_| row.failed));
        Ok(Answer::Pending(pending))
    }

    /// It has been answered.
    pub async fn forget(&self, repository: GitHubId, question: &str) -> Result<()> {
        Ok(unanswered::remove(&mut *self.store.db().await?, repository, question).await?)
    }

    /// When the failures in a row began, now that there is another.
    fn failing_since(&self, earlier: &UnansweredRow, now: OffsetDateTime) -> OffsetDateTime {
        match (between(earlier.asked_at, now) < FORGOTTEN_AFTER, self.is_overdue(earlier)) {
            (true, _) => earlier.since,
            // It may be a misspelt team, which must not hold up every morning's first review for long.
            (false, true) => now - self.give_up_after.saturating_sub(LONGEST_PAUSE),
            (false, false) => now,
        }
    }

    fn is_overdue(&self, row: &UnansweredRow) -> bool {
        between(row.since, row.asked_at) >= self.give_up_after
    }

    /// When to ask again. There is always an attempt at the deadline.
    fn due(&self, row: &UnansweredRow) -> OffsetDateTime {
        let after_pause = row.asked_at + (between(row.since, row.asked_at) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        match (row.hurried, self.is_overdue(row)) {
            (true, _) => row.asked_at,
            (false, true) => after_pause,
            (false, false) => after_pause.min(row.since + self.give_up_after),
        }
    }

    fn pending(&self, question: String, row: &UnansweredRow) -> Pending {
        let is_overdue = self.is_overdue(row);
        let waited = between(row.since, OffsetDateTime::now_utc());
        // The waits grow so that five retries by curl reach the deadline.
        let until_deadline = self.give_up_after.saturating_sub(waited) + Duration::from_secs(1);
        let retry_after =
            if is_overdue { LONGEST_PAUSE } else { (waited * 2).max(Duration::from_secs(3)).min(until_deadline) };
        let code = if row.failed { Code::GithubUnavailable } else { Code::NotKnownYet };
        let error = code.because(&row.cause).retry_after(retry_after);
        Pending { unanswered: Unanswered { question, since: row.since }, is_overdue, error }
    }
}
