//! Tells every replica that something changed. A signal only saves waiting: each waiter also polls.

use sqlx::postgres::PgListener;

use super::{Db, Result, Store};
use crate::ids::RepositoryId;

const CHANNEL: &str = "planparity";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    /// A check of this repository may have another answer now.
    Repository(RepositoryId),
    /// The GitHub App was set up.
    App,
}

/// Delivered when the transaction commits.
pub async fn send(db: &mut Db, signal: Signal) -> Result<()> {
    let payload = match signal {
        Signal::Repository(id) => id.to_string(),
        Signal::App => "app".to_owned(),
    };
    sqlx::query!("SELECT FROM pg_notify($1, $2)", CHANNEL, payload).execute(db).await.map(drop)
}

pub struct Listener(PgListener);

impl Listener {
    pub async fn new(store: &Store) -> Result<Self> {
        let mut listener = PgListener::connect_with(&store.pool).await?;
        listener.listen(CHANNEL).await?;
        Ok(Self(listener))
    }

    pub async fn next(&mut self) -> Result<Signal> {
        Ok(self.0.recv().await?.payload().parse().map_or(Signal::App, |id| Signal::Repository(RepositoryId(id))))
    }
}
