//! One private cluster for each test process, and a database in it for each test.

use std::path::PathBuf;

use planparity::server::cluster::{Cluster, find_binaries};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::sync::OnceCell;

const PREFIX: &str = "planparity-tests-";

static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();

fn data_dir() -> PathBuf {
    std::env::temp_dir().join(format!("{PREFIX}{}", std::process::id()))
}

/// A static is never dropped, so each run removes the folders of the runs that have ended.
fn remove_leftovers() {
    for entry in std::fs::read_dir(std::env::temp_dir()).unwrap().flatten() {
        let owner = entry.file_name().to_string_lossy().strip_prefix(PREFIX).and_then(|id| id.parse().ok());
        if owner.is_some_and(|id| nix::sys::signal::kill(nix::unistd::Pid::from_raw(id), None).is_err()) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

pub fn tool(name: &str) -> PathBuf {
    find_binaries(None, None).unwrap().join(name)
}

#[derive(Clone)]
pub struct Database {
    pub name: String,
    /// The folder of the cluster's socket.
    pub socket: PathBuf,
}

impl Database {
    pub async fn new() -> Self {
        let start = async || {
            remove_leftovers();
            Cluster::start(&data_dir(), None).await.unwrap()
        };
        Self::in_cluster(CLUSTER.get_or_init(start).await).await
    }

    pub async fn in_cluster(cluster: &Cluster) -> Self {
        let (name, options) = (format!("test_{}", fastrand::u64(..)), cluster.options());
        let mut admin = PgConnection::connect_with(&options).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut admin).await.unwrap();
        Self { name, socket: options.get_socket().unwrap().clone() }
    }

    pub fn url(&self) -> String {
        format!("postgres://planparity@localhost/{}?host={}", self.name, self.socket.display())
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url()).await.unwrap()
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).execute(&mut self.connect().await).await.unwrap();
    }

    pub async fn count(&self, rest: &str) -> i64 {
        let sql = AssertSqlSafe(format!("SELECT count(*) FROM {rest}"));
        sqlx::query_scalar(sql).fetch_one(&mut self.connect().await).await.unwrap()
    }
}
