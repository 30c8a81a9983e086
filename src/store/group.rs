//! Lets requests that arrive together share one statement and one commit.
//!
//! Starting a statement costs Postgres about ten times as much as one more row. A request that
//! finds no statement running starts one at once; a group is what arrives meanwhile.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::pool::{Connection, Pool};
use super::{Db, Result};

/// So many requests gain little from more company, so they start at once, on another connection.
const FULL: usize = 16;
/// Fewer wait no longer than this for a slow statement. After as long without a request, connections go back.
const PATIENCE: Duration = Duration::from_millis(10);
/// Unused connections that are kept, as long as the pool has others to give.
const KEPT: usize = 2;
/// Ends a group whose connection was silently cut off. Postgres ends any other statement sooner.
const GIVE_UP: Duration = Duration::from_secs(40);

/// A request whose statement can serve many at once.
pub trait Grouped: Sized + Send + Sync + 'static {
    type Answer: Send;

    /// One answer for each request, in order. If Postgres refuses the statement, each request is run again alone.
    fn run(db: &mut Db, requests: &[Self]) -> impl Future<Output = Result<Vec<Self::Answer>>> + Send;
}

type Asked<T> = (T, oneshot::Sender<Result<<T as Grouped>::Answer>>);

pub struct Group<T: Grouped>(mpsc::UnboundedSender<Asked<T>>);

impl<T: Grouped> Group<T> {
    pub(super) fn start(pool: &Arc<Pool>) -> Self {
        let (sender, arriving) = mpsc::unbounded_channel();
        tokio::spawn(dispatch(pool.clone(), arriving));
        Self(sender)
    }

    /// Returns once the statement is committed. Its snapshot is never older than this call.
    pub async fn ask(&self, request: T) -> Result<T::Answer> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send((request, reply));
        answer.await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
    }
}

async fn dispatch<T: Grouped>(pool: Arc<Pool>, mut arriving: mpsc::UnboundedReceiver<Asked<T>>) {
    let (mut waiting, mut running, mut last_start) = (Vec::new(), JoinSet::new(), Instant::now());
    // The pool would hand out each connection in turn, and each backend would start with cold caches.
    let mut warm: Vec<Connection> = Vec::new();
    loop {
        let (room, mut overdue) = (FULL - waiting.len(), false);
        tokio::select! {
            biased;
            count = arriving.recv_many(&mut waiting, room) => if count == 0 { return },
            Some(ended) = running.join_next() => warm.extend(ended.ok().flatten()),
            () = sleep_until(last_start + PATIENCE), if !waiting.is_empty() || !warm.is_empty() => overdue = true,
        }
        let is_idle = overdue && waiting.is_empty();
        if !warm.is_empty() {
            warm.truncate(if is_idle || !pool.has_room() { 0 } else { KEPT });
        }
        if !waiting.is_empty() && (running.is_empty() || waiting.len() == FULL || overdue) {
            // Requests that have just been read get their chance to join.
            if waiting.len() < FULL {
                tokio::task::yield_now().await;
                waiting.extend(std::iter::from_fn(|| arriving.try_recv().ok()).take(FULL - waiting.len()));
            }
            let served = serve(pool.clone(), warm.pop(), std::mem::take(&mut waiting));
            running.spawn(async { timeout(GIVE_UP, served).await.ok()? });
            last_start = Instant::now();
        }
    }
}

/// Returns the connection, if all went well.
async fn serve<T: Grouped>(pool: Arc<Pool>, warm: Option<Connection>, group: Vec<Asked<T>>) -> Option<Connection> {
    let run = async |warm: Option<Connection>, requests: &[T]| {
        let mut db = if let Some(db) = warm { db } else { pool.db().await? };
        Ok((T::run(&mut db, requests).await?, db))
    };
    let (requests, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
    match run(warm, &requests).await {
        Ok((answers, db)) => {
            replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(Ok(answer))));
            return Some(db);
        }
        Err(error) if requests.len() == 1 => drop(replies.into_iter().next()?.send(Err(error))),
        // The statement may have been committed, so the callers are told that the database is away.
        Err(error @ (sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut)) => {
            tracing::warn!(%error, "a statement was cut off")
        }
        // One bad request must not fail the others, nor hold them up.
        Err(_) => {
            let alone = requests.chunks(1).zip(replies).map(async |(request, reply)| {
                drop(reply.send(run(None, request).await.map(|(mut answers, _)| answers.remove(0))));
            });
            join_all(alone).await;
        }
    }
    None
}
