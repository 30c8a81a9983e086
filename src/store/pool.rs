//! Connections to Postgres.

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, PgPool};

/// The limits end what a vanished replica left behind, so that its locks don't stay. Planning a
/// check's statements takes longer than running them, so it is done once, for tables that will grow.
const SESSION: &str = "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '30s';
                       SET jit = off; SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off";
/// Longer than any statement, so that a connection which is merely slow is not replaced.
const CUT_OFF_AFTER: Duration = Duration::from_secs(35);
/// A connection that was used this recently is not tested before its next use.
const RECENTLY: Duration = Duration::from_millis(500);

pub fn new(options: PgConnectOptions, connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(Duration::from_secs(5))
        .test_before_acquire(false)
        .before_acquire(|db, used| Box::pin(async move { Ok(used.idle_for < RECENTLY || db.ping().await.is_ok()) }))
        .after_connect(|db, _| Box::pin(async move { sqlx::raw_sql(SESSION).execute(db).await.map(drop) }))
        .after_release(|db, _| Box::pin(still_answers(db)))
        .connect_lazy_with(options)
}

/// sqlx waits without a limit for a released connection to answer. After a failover it never does,
/// and would keep its place in the pool until TCP gives up.
async fn still_answers(db: &mut PgConnection) -> sqlx::Result<bool> {
    let answer = tokio::time::timeout(CUT_OFF_AFTER, db.ping()).await;
    answer.map_err(|_| sqlx::Error::PoolTimedOut)?.map(|()| true)
}
