//! Connections to Postgres.

use std::sync::RwLock;
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection as _, PgPool, Postgres};

use super::Result;

/// The limits end what a vanished replica left behind, so that its locks don't stay. Planning a
/// check's statements takes longer than running them, so it is done once, for tables that will grow.
const SESSION: &str = "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '30s';
                       SET jit = off; SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off";

pub type Connection = PoolConnection<Postgres>;

pub struct Pool(RwLock<PgPool>);

impl Pool {
    pub fn new(options: PgConnectOptions, connections: u32) -> Self {
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_secs(5))
            .test_before_acquire(false)
            .before_acquire(|db, used| {
                Box::pin(async move { Ok(used.idle_for.as_millis() < 500 || db.ping().await.is_ok()) })
            })
            .after_connect(|db, _| Box::pin(async move { sqlx::raw_sql(SESSION).execute(db).await.map(drop) }));
        Self(pool.connect_lazy_with(options).into())
    }

    pub fn current(&self) -> PgPool {
        self.0.read().expect("nothing panics under this lock").clone()
    }

    pub async fn db(&self) -> Result<Connection> {
        let pool = self.current();
        // Boxed, or every future that might use the database would carry its four kilobytes.
        let connection = Box::pin(pool.acquire()).await;
        // After a failover, connections can hang until TCP gives up, and sqlx keeps their seats.
        if matches!(connection, Err(sqlx::Error::PoolTimedOut)) {
            let mut current = self.0.write().expect("nothing panics under this lock");
            if std::ptr::eq(current.options(), pool.options()) {
                *current = pool.options().clone().connect_lazy_with((*pool.connect_options()).clone());
            }
        }
        connection
    }
}
