//! All the SQL. It loads rows and writes transitions, and decides nothing.
//!
//! Functions take a connection, so the caller decides on the transaction. Queries are checked at compile time, but for
//! the filters of lists: after changing one, run `scripts/describe-sql`.

pub mod approvals;
pub mod audit;
pub mod changes;
pub mod check_runs;
pub mod checks;
mod columns;
pub mod commits;
pub mod credentials;
pub mod deliveries;
pub mod history;
pub mod jobs;
pub mod lists;
pub mod plans;
mod pool;
pub mod pulls;
pub mod queue;
pub mod repositories;
pub mod retention;
pub mod signals;
pub mod stacks;
pub mod transitions;
pub mod unanswered;

use sqlx::pool::PoolConnection;
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection, PgPool, Postgres};

pub static MIGRATOR: sqlx::migrate::Migrator = sqlx::migrate!();

pub type Db = PgConnection;
pub type Result<T> = sqlx::Result<T>;

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
}

impl Store {
    /// Connects and migrates. Replicas that start together take turns.
    pub async fn open(options: PgConnectOptions, connections: u32) -> anyhow::Result<Self> {
        let mut first = PgConnection::connect_with(&options).await?;
        MIGRATOR.run(&mut first).await?;
        first.close().await?;
        Ok(Self { pool: pool::new(options, connections) })
    }

    pub async fn db(&self) -> Result<PoolConnection<Postgres>> {
        // Boxed, or every future that might use the database would carry its four kilobytes.
        Box::pin(self.pool.acquire()).await
    }

    pub async fn begin(&self) -> Result<sqlx::PgTransaction<'static>> {
        sqlx::Transaction::begin(self.db().await?, None).await
    }

    /// Fails unless the database can take a write. With so little memory the query needs a temporary
    /// file, which a full disk refuses, and which leaves nothing behind.
    pub async fn probe(&self) -> Result<()> {
        let sql = "SET LOCAL work_mem = '64kB'; SELECT count(*) FROM generate_series(1, 10000);
                   UPDATE keyring SET only_row = true WHERE false";
        sqlx::raw_sql(sql).execute(&mut *self.db().await?).await.map(drop)
    }
}

/// Postgres text can't hold a NUL.
pub fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

fn json(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::to_value(value).expect("stored types have only string keys")
}
