//! Runs `tofu`, `terraform` or `terragrunt`.

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    Tofu,
    Terraform,
    Terragrunt,
}

impl Tool {
    fn command(self, arguments: &[&str], options: &[String], plan: &Path) -> std::io::Result<Command> {
        let mut command = Command::new(self.to_string());
        // Absolute, since Terragrunt runs the tool in its cache folder.
        command.args(arguments).args(options).arg(std::path::absolute(plan)?).stdin(Stdio::null());
        command.env("TG_TF_FORWARD_STDOUT", "true");
        Ok(command)
    }

    /// The JSON of a saved plan. The two programs share version numbers and can then read each other's
    /// plans, so the lock file decides. Without one, no provider is at stake.
    pub fn render(chosen: Option<Self>, plan: &Path, folder: &Path) -> anyhow::Result<(Self, Vec<u8>)> {
        let lock = std::fs::read_to_string(folder.join(".terraform.lock.hcl")).unwrap_or_default();
        let initialised =
            [Self::Tofu, Self::Terraform].into_iter().find(|tool| lock.contains(&format!("\"{tool} init\"")));
        let chosen = chosen.or(folder.join("terragrunt.hcl").exists().then_some(Self::Terragrunt)).or(initialised);
        let candidates = chosen.map_or(vec![Self::Tofu, Self::Terraform], |tool| vec![tool]);
        let mut failures = Vec::new();
        for tool in candidates {
            match tool.command(&["show", "-json", "-no-color"], &[], plan)?.current_dir(folder).output() {
                Ok(output) if output.status.success() => return Ok((tool, output.stdout)),
                Ok(output) => {
                    failures.push(format!("`{tool} show` failed:\n{}", String::from_utf8_lossy(&output.stderr).trim()))
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    failures.push(format!("`{tool}` is not on the PATH."))
                }
                Err(error) => return Err(error).context(format!("can't run {tool}")),
            }
        }
        bail!(
            "The saved plan can't be rendered. Run this in the folder where it was planned, after `init`.\n{}",
            failures.join("\n")
        )
    }

    /// Waits for the apply to end, and passes signals on so that it can stop cleanly.
    pub async fn apply(self, plan: &Path, options: &[String], folder: &Path) -> anyhow::Result<ExitStatus> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut hangup = signal(SignalKind::hangup())?;
        let mut command = tokio::process::Command::from(self.command(&["apply", "-input=false"], options, plan)?);
        // In a group of its own, or Ctrl-C would reach it twice, and the second one aborts without saving state.
        let mut child =
            command.current_dir(folder).process_group(0).spawn().with_context(|| format!("can't run {self}"))?;
        loop {
            let received = tokio::select! {
                status = child.wait() => return Ok(status?),
                _ = interrupt.recv() => Signal::SIGINT,
                _ = hangup.recv() => Signal::SIGINT,
                _ = terminate.recv() => Signal::SIGTERM,
            };
            if let Some(id) = child.id() {
                // Terragrunt expects the whole group to get a signal, and passes it on only 15 seconds later.
                let id = if matches!(self, Self::Terragrunt) { -(id as i32) } else { id as i32 };
                let _ = kill(Pid::from_raw(id), received);
            }
        }
    }
}
