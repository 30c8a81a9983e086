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
pub mod pulls;
pub mod repositories;
pub mod retention;
pub mod signals;

use std::sync::RwLock;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, PgPool};

pub static MIGRATOR: sqlx::migrate::Migrator = sqlx::migrate!();

pub type Db = PgConnection;
pub type Result<T> = sqlx::Result<T>;

pub struct Store(RwLock<PgPool>);

impl Store {
    /// Connects and migrates. Replicas that start together take turns.
    pub async fn open(options: PgConnectOptions, connections: u32) -> anyhow::Result<Self> {
        let mut first = PgConnection::connect_with(&options).await?;
        MIGRATOR.run(&mut first).await?;
        first.close().await?;
        // The limits end what a vanished replica left behind, so that its locks don't stay. Planning a
        // check's statements takes longer than running them, so it is done once, for tables that will grow.
        let session = "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '30s';
                       SET jit = off; SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off";
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_secs(5))
            .test_before_acquire(false)
            .before_acquire(|db, used| {
                Box::pin(async move { Ok(used.idle_for.as_millis() < 500 || db.ping().await.is_ok()) })
            })
            .after_connect(move |db, _| Box::pin(async move { sqlx::raw_sql(session).execute(db).await.map(drop) }));
        Ok(Self(pool.connect_lazy_with(options).into()))
    }

    fn pool(&self) -> PgPool {
        self.0.read().expect("nothing panics under this lock").clone()
    }

    pub async fn db(&self) -> Result<sqlx::pool::PoolConnection<sqlx::Postgres>> {
        let pool = self.pool();
        let connection = pool.acquire().await;
        // After a failover, connections can hang until TCP gives up, and sqlx keeps their seats.
        if matches!(connection, Err(sqlx::Error::PoolTimedOut)) {
            let mut current = self.0.write().expect("nothing panics under this lock");
            if std::ptr::eq(current.options(), pool.options()) {
                *current = pool.options().clone().connect_lazy_with((*pool.connect_options()).clone());
            }
        }
        connection
    }

    pub async fn begin(&self) -> Result<sqlx::PgTransaction<'static>> {
        sqlx::Transaction::begin(self.db().await?, None).await
    }

    pub async fn ping(&self) -> Result<()> {
        self.db().await?.ping().await
    }
}

/// Postgres text can't hold a NUL.
pub fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
