//! A private Postgres cluster, reached only through a socket in its own directory.

use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use nix::unistd::{Uid, User};
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const STEP: Duration = Duration::from_millis(20);

/// Runs Postgres until standard input closes, which it does however this process ends. Standard
/// output arrives as the cluster's directory, locked: the lock lasts as long as Postgres does.
/// The arguments are the folder of binaries, and a path to that directory.
const SUPERVISOR: &str = r#"
exec 3<&1 4<&0 1>&2
if [ ! -d "$2/data" ]; then
    rm -rf "$2/new"
    "$1/initdb" -D "$2/new" -U planparity -A trust -E UTF8 --no-locale && mv "$2/new" "$2/data" || exit 1
fi
"$1/postgres" -D "$2/data" -k "$2" -c listen_addresses= -c max_connections=300 &
server=$!
(read -r _ <&4; kill -INT "$server") 3<&- &
wait "$server"
"#;

pub struct Cluster {
    supervisor: Child,
    directory: PathBuf,
    log: PathBuf,
}

impl Cluster {
    pub async fn start(data_dir: &Path, binaries: Option<&Path>) -> anyhow::Result<Self> {
        let (directory, log) = (data_dir.join("postgres"), data_dir.join("postgres.log"));
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&directory)
            .with_context(|| format!("can't create {}", directory.display()))?;
        let version = fs::read_to_string(directory.join("data/PG_VERSION")).ok();
        let binaries = find_binaries(binaries, version.as_deref().map(str::trim))?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SUPERVISOR, "planparity-postgres"]).arg(binaries).env_clear().env("PATH", "/usr/bin:/bin");
        if Uid::effective().is_root() {
            // Postgres refuses root. Its user may not get through the parents of the directory, as
            // under /root, but can reach it by the descriptor.
            let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?);
            let user = user.context("Postgres can't run as root, and there is no user `postgres` or `nobody`")?;
            chown(&directory, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
            command.arg(if cfg!(target_os = "linux") { Path::new("/dev/fd/3") } else { &directory });
        } else {
            command.arg(&directory);
        }
        // In a group of its own, so that Ctrl-C lets the service drain before Postgres stops.
        command.current_dir("/").process_group(0).stdin(Stdio::piped()).stdout(lock(&directory).await?);
        let mut cluster = Self { supervisor: command.stderr(File::create(&log)?).spawn()?, directory, log };
        let deadline = Instant::now() + START_TIMEOUT;
        while PgConnection::connect_with(&cluster.options()).await.is_err() {
            cluster.ensure_running()?;
            ensure!(Instant::now() < deadline, "Postgres did not get ready; see {}", cluster.log.display());
            tokio::time::sleep(STEP).await;
        }
        Ok(cluster)
    }

    pub fn options(&self) -> PgConnectOptions {
        let options = PgConnectOptions::new_without_pgpass().socket(&self.directory).port(5432);
        options.username("planparity").database("postgres").ssl_mode(sqlx::postgres::PgSslMode::Disable)
    }

    pub fn ensure_running(&mut self) -> anyhow::Result<()> {
        if self.supervisor.try_wait()?.is_some() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let last: Vec<_> = log.lines().rev().take(5).collect();
            bail!(
                "Postgres stopped. {} ends:\n{}",
                self.log.display(),
                last.into_iter().rev().collect::<Vec<_>>().join("\n")
            );
        }
        Ok(())
    }
}

impl Drop for Cluster {
    /// `wait` closes the supervisor's standard input first.
    fn drop(&mut self) {
        let _ = self.supervisor.wait();
    }
}

/// The Postgres of a service that was just killed needs a moment to stop.
async fn lock(directory: &Path) -> anyhow::Result<File> {
    let (file, deadline) = (File::open(directory)?, Instant::now() + Duration::from_secs(10));
    while file.try_lock().is_err() {
        ensure!(
            Instant::now() < deadline,
            "another planparity uses {}. Stop it, or set PLANPARITY_DATA_DIR",
            directory.display()
        );
        tokio::time::sleep(STEP).await;
    }
    Ok(file)
}

/// A data directory opens only with the major version that made it.
pub fn find_binaries(given: Option<&Path>, needed: Option<&str>) -> anyhow::Result<PathBuf> {
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let mut packaged: Vec<_> =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin")).collect();
    packaged.sort_by(|a, b| b.cmp(a));
    let folders = given.map_or_else(|| [on_path, packaged].concat(), |given| vec![given.to_owned()]);
    let fits = |folder: &PathBuf| {
        let output = Command::new(folder.join("initdb")).arg("--version").output().ok()?;
        let major =
            String::from_utf8_lossy(&output.stdout).split([' ', '.']).find_map(|word| word.parse::<u32>().ok())?;
        needed
            .map_or(major >= 15, |needed| needed == major.to_string())
            .then(|| fs::canonicalize(folder.join("initdb")).ok())?
    };
    let wanted = needed.map_or("15 or later".to_owned(), |needed| format!("{needed}, which made this data directory,"));
    let missing = || {
        format!(
            "Postgres {wanted} was not found. Install it, set PLANPARITY_POSTGRES_BIN to its folder, or set DATABASE_URL"
        )
    };
    folders.iter().find_map(fits).and_then(|initdb| Some(initdb.parent()?.to_owned())).with_context(missing)
}
