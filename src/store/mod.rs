//! All the SQL. Functions take a connection, so the caller decides on the transaction.

pub mod approvals;
pub mod audit;
pub mod checks;
pub mod commits;
pub mod credentials;
pub mod deliveries;
pub mod facts;
pub mod jobs;
pub mod lists;
pub mod plans;
mod pool;
pub mod pulls;
pub mod recording;
pub mod repositories;
pub mod retention;
pub mod signals;

use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgBindIterExt, PgConnectOptions, PgHasArrayType};
use sqlx::{Connection, Encode, PgConnection, PgPool, Postgres, Type};

pub static MIGRATOR: sqlx::migrate::Migrator = sqlx::migrate!();

pub type Db = PgConnection;
pub type Result<T> = sqlx::Result<T>;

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

/// One field of each row, as an array for `unnest`.
fn column<'r, Row, T>(
    rows: &'r [Row],
    field: impl Fn(&'r Row) -> T + Send,
) -> impl Encode<'r, Postgres> + Type<Postgres>
where
    T: Encode<'r, Postgres> + Type<Postgres> + PgHasArrayType,
    Row: Sync,
{
    rows.iter().map(field).bind_iter()
}
