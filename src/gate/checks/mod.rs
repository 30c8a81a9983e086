//! Answers an apply job: may this plan go ahead?
//!
//! A check is one transaction under its stack's lock: [`rows`] loads, [`history`] and [`compare`] prepare the decision,
//! [`explain`] words it, and [`record`] writes it. If the rows lack something, [`locate`] first asks GitHub for it,
//! outside the transaction.

mod compare;
mod explain;
mod folders;
mod history;
mod locate;
mod record;
mod request;
mod rows;
mod values;

use std::sync::Arc;
use std::time::Duration;

pub use request::Request;
use sqlx::PgTransaction;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use self::locate::Location;
use self::rows::Rows;
use super::branches::Branches;
use super::contents::Contents;
use super::merge_queue::MergeQueue;
use super::notifier::Notifier;
use super::policies::Policies;
use super::questions::{Answer, Pending, Questions};
use super::reviews::Reviews;
use crate::decision::{Baseline, Decision, PolicyInForce, StackHistory, decide};
use crate::error::{Code, Error, Result};
use crate::ids::RepositoryId;
use crate::locks::Locks;
use crate::plan::Reading;
use crate::report::Report;
use crate::store::Store;

/// How often a waiting check looks at the database when no signal comes.
const POLL: Duration = Duration::from_secs(2);
/// Past this, an attempt is stuck on the database.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(45);
/// Freezing a pull request can reveal an older base, and with it more commits to ask about.
const MOST_ROUNDS: usize = 5;

pub struct Checks {
    pub(super) store: Store,
    pub(super) policies: Arc<Policies>,
    pub(super) questions: Arc<Questions>,
    pub(super) contents: Arc<Contents>,
    pub(super) branches: Arc<Branches>,
    pub(super) reviews: Arc<Reviews>,
    pub(super) merge_queue: MergeQueue,
    pub(super) notifier: Arc<Notifier>,
    /// Checks of one stack queue here, and not for its row, where each would hold a connection.
    pub(super) locks: Locks<(RepositoryId, String)>,
}

/// All that is known, with the stack locked.
struct Loaded {
    tx: PgTransaction<'static>,
    rows: Rows,
    /// What GitHub said of a commit that is not on the branch.
    location: Option<Location>,
    /// Why something in the rows is unknown.
    pending: Option<Pending>,
    _turn: OwnedMutexGuard<()>,
}

/// An answer, and what it was made from.
struct Attempt {
    answer: Result<Report>,
    rows: Rows,
    location: Option<Location>,
}

fn not_known_yet(pending: Option<Pending>) -> Error {
    pending.map_or_else(|| Code::NotKnownYet.because("The branch is still changing. Try again."), |it| it.error)
}

impl Checks {
    /// For up to `wait`, waits for an answer that is not known yet, or for a denial to be approved.
    pub async fn check(
        &self,
        request: &Request<'_>,
        reading: &Reading,
        wait: Duration,
        stopping: impl Future<Output = ()>,
    ) -> Result<Report> {
        let deadline = Instant::now() + wait;
        let mut changes = self.notifier.subscribe(request.repository.id);
        let mut last = None;
        tokio::pin!(stopping);
        loop {
            let stuck = |_| Code::NotKnownYet.because("Reaching a verdict is taking too long. Try again.");
            let attempt = tokio::time::timeout(LONGEST_ATTEMPT, self.attempt(request, reading, last.take()));
            let attempt = attempt.await.map_err(stuck).flatten();
            let may_change = match attempt.as_ref().and_then(|attempt| attempt.answer.as_ref()) {
                Ok(report) => !report.goes_ahead() && report.verdict.is_approvable(),
                Err(error) => error.retry_after.is_some(),
            };
            if !may_change || Instant::now() >= deadline {
                return attempt?.answer;
            }
            tokio::select! {
                () = changes.next_change() => {}
                () = tokio::time::sleep_until(deadline.min(Instant::now() + POLL)) => {}
                () = &mut stopping => return attempt?.answer,
            }
            last = attempt.ok();
        }
    }

    /// While the rows stay as they were at the `last` attempt, nothing is compared, and a denial costs GitHub no call.
    async fn attempt(&self, request: &Request<'_>, reading: &Reading, last: Option<Attempt>) -> Result<Attempt> {
        let rows_while_unknown = match last {
            Some(denied @ Attempt { answer: Ok(_), .. }) => {
                let now = self.load(request, denied.location.clone()).await?;
                now.tx.commit().await?;
                if now.rows == denied.rows {
                    return Ok(denied);
                }
                None
            }
            last => last.map(|attempt| attempt.rows),
        };
        let Loaded { tx, rows, location, pending, _turn } = self.load_and_ask(request).await?;
        let still_waits = pending.as_ref().is_some_and(|pending| !pending.is_overdue);
        let answer = if still_waits && rows_while_unknown.as_ref() == Some(&rows) {
            Err(not_known_yet(pending))
        } else {
            self.answer(tx, request, reading, &rows, pending).await
        };
        Ok(Attempt { answer, rows, location })
    }

    async fn answer(
        &self,
        mut tx: PgTransaction<'static>,
        request: &Request<'_>,
        reading: &Reading,
        rows: &Rows,
        pending: Option<Pending>,
    ) -> Result<Report> {
        let mut history = self.history(request, rows, pending.as_ref());
        self.note_undone(&mut tx, &mut history, reading).await?;
        let policy = PolicyInForce::new(&history);
        let baseline = Baseline::new(&history, &policy);
        let compared = self.compare(&mut tx, rows.stack.id, &history, &baseline, reading, policy.rules()).await?;
        let others =
            folders::other_stacks(&mut tx, request.repository.id, rows.stack.id, reading, &compared.with_baseline);
        let history = StackHistory { other_stacks: Arc::new(others.await?), ..history.clone() };
        let decision = decide(&history, &policy, &baseline, &compared.summary(reading));
        if decision == Decision::NotKnownYet {
            return Err(not_known_yet(pending));
        }
        let case = record::Case { request, reading, rows, history: &history, mode: policy.mode(), decision };
        self.record(tx, case, compared).await
    }

    async fn load(&self, request: &Request<'_>, location: Option<Location>) -> Result<Loaded> {
        let _turn = self.locks.lock((request.repository.id, request.stack.to_owned())).await;
        let mut tx = self.store.begin().await?;
        let rows = Rows::load(&mut tx, request, location.as_ref()).await?;
        Ok(Loaded { tx, rows, location, pending: None, _turn })
    }

    /// Loads the rows, and asks GitHub for what they lack until they are whole or GitHub has no answer.
    async fn load_and_ask(&self, request: &Request<'_>) -> Result<Loaded> {
        let mut loaded = self.load(request, None).await?;
        let Some(repository) = &request.linked else { return Ok(loaded) };
        for _ in 0..MOST_ROUNDS {
            request.require_unmerged_if_bound(&loaded.rows)?;
            let needs_location = loaded.location.is_none() && loaded.rows.needs_location();
            if loaded.pending.is_some() || !needs_location && loaded.rows.unknown.is_empty() {
                break;
            }
            let Loaded { tx, rows, mut location, _turn, .. } = loaded;
            tx.commit().await?;
            drop(_turn);

            let pending = if needs_location {
                match Box::pin(self.locate(request, repository)).await? {
                    Answer::Known(found) => {
                        location = Some(found);
                        None
                    }
                    Answer::Pending(pending) => Some(pending),
                }
            } else {
                let branch = self.branches.get(repository, &request.branch);
                match Box::pin(branch.learn_origins(rows.after, rows.through)).await? {
                    Answer::Known(()) => None,
                    Answer::Pending(pending) => Some(pending),
                }
            };
            loaded = Loaded { pending, ..self.load(request, location).await? };
        }
        request.require_unmerged_if_bound(&loaded.rows)?;
        Ok(loaded)
    }
}
