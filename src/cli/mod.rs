//! The `planparity` command.

mod args;
mod ci;
mod diff;

use std::io::Write;
use std::process::ExitCode;

use args::{Cli, Command, Format};
use clap::{CommandFactory, Parser};

use crate::client::actions;
use crate::report::Report;
use crate::report::values::printable;
use crate::server::{self, settings::Settings};

const DENIED: u8 = 2;

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // clap's own status for a usage error is 2, which here means "denied".
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    run(cli.command).unwrap_or_else(|error| {
        let message = format!("{error:#}");
        message.lines().for_each(|line| eprintln!("planparity: {}", printable(line)));
        actions::annotate("error", "planparity", &message);
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let client = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match command {
        Command::Diff(args) => return diff::run(&args),
        Command::Check(args) => return client()?.block_on(ci::check(&args)),
        Command::Apply(args) => return client()?.block_on(ci::apply(&args)),
        Command::Upload(args) => client()?.block_on(ci::upload(&args))?,
        Command::Expect(args) => client()?.block_on(ci::expect(&args))?,
        Command::Approved(args) => client()?.block_on(ci::approved(&args))?,
        Command::Serve { config } => {
            tokio::runtime::Runtime::new()?.block_on(server::run(Settings::load(config.as_deref())?))?
        }
        Command::Ready { url } => _ = client()?.block_on(reqwest::get(url.join("readyz")?))?.error_for_status()?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "planparity", &mut script);
            print(&String::from_utf8(script)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A reader that has seen enough, such as `head`, must not change the exit status.
fn print(text: &str) -> std::io::Result<()> {
    std::io::stdout().write_all(text.as_bytes()).or_else(|error| match error.kind() {
        std::io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

fn print_report(report: &Report, format: Format) -> anyhow::Result<()> {
    Ok(print(&match format {
        Format::Text => report.to_string(),
        Format::Json => json_line(&serde_json::to_string(report)?),
        Format::Markdown => report.markdown(),
    })?)
}

/// The same JSON, but a CI runner finds no `##[command]` in it.
fn json_line(json: &str) -> String {
    json.replace("##[", "##\\u005b") + "\n"
}

fn status(goes_ahead: bool) -> ExitCode {
    if goes_ahead { ExitCode::SUCCESS } else { DENIED.into() }
}
