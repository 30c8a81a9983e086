//! What the tests and the benchmarks share: real Postgres, the real binary, and a fake GitHub.

pub mod browser;
pub mod github;
pub mod plans;
pub mod postgres;
pub mod server;
pub mod tofu;
pub mod world;

use std::time::{Duration, Instant};

pub const BINARY: &str = env!("CARGO_BIN_EXE_planparity");

/// Polls until `condition` gives something.
pub async fn until<T>(what: &str, mut condition: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = condition().await {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// A command that sees nothing of this environment but its `PATH`.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> tokio::process::Command {
    // Given a bare name and its own `PATH`, Rust would fork this whole process, which benchmarks would time.
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).map(|folder| folder.join(program.as_ref())).find(|file| file.is_file());
    let mut command = tokio::process::Command::new(found.unwrap_or_else(|| program.as_ref().into()));
    command.env_clear().env("PATH", path).env("CHECKPOINT_DISABLE", "1").kill_on_drop(true);
    command
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub async fn run(command: &mut tokio::process::Command) -> Ran {
    let output =
        command.output().await.unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs the tools"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ran { status: output.status.code().unwrap_or(-1), stdout, stderr }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.stdout, self.stderr);
        self
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
