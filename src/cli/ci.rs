//! The commands that plan and apply jobs run.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};

use super::args::{Apply, Approved, Check, Expect, Input, Upload, Where};
use super::{json_line, print, print_report, status};
use crate::api::Code;
use crate::client::input::{self, Named, Unit};
use crate::client::{Client, Refusal, actions, git};
use crate::decision::Outcome;
use crate::report::markdown::code;
use crate::report::values::printable;
use crate::report::{Report, count};

/// Under the idle timeout of common proxies.
const LONG_POLL: Duration = Duration::from_secs(30);
/// GitHub shows no more annotations for a step.
const MAX_ANNOTATIONS: usize = 9;

fn connect(to: &Where) -> anyhow::Result<Client> {
    let commit = to.commit.clone().or_else(actions::commit).or_else(git::head);
    let commit = commit.context("The commit is not known. Pass --commit.")?;
    Client::new(&to.url, &to.repo, commit, Duration::from_secs(to.timeout.into()))
}

fn pull(given: Option<u32>) -> anyhow::Result<u32> {
    given.or_else(actions::pull).context("This is not a pull request's run in GitHub Actions. Pass --pr.")
}

fn units(input: &Input) -> anyhow::Result<Vec<Unit>> {
    let stack = input.stack.as_deref().filter(|stack| !stack.is_empty());
    input::units(&Named {
        file: &input.file,
        saved: input.saved.as_deref(),
        folder: &input.dir,
        stack,
        tool: input.tool,
    })
}

pub async fn upload(args: &Upload) -> anyhow::Result<()> {
    let (client, pull, units) = (connect(&args.to)?, pull(args.pr)?, units(&args.input)?);
    let base = args.base.clone().or_else(|| git::base_of_test_merge(&client.commit));
    if units.len() > 1 {
        // Or the check run could pass after the first unit. Without an App there is none.
        let expected = client.expect(pull, &units.iter().map(|unit| unit.stack.clone()).collect::<Vec<_>>()).await;
        expected.or_else(|error| {
            if error.downcast_ref().is_some_and(|Refusal(it)| it.code == Code::NotInstalled) {
                Ok(())
            } else {
                Err(error)
            }
        })?;
    }
    let mut has_changes = false;
    for unit in &units {
        let plan = client
            .upload(unit, pull, base.as_deref(), &args.export)
            .await
            .with_context(|| format!("stack {}", unit.stack))?;
        let stack = printable(&unit.stack);
        print(&format!(
            "Uploaded plan {} for stack {stack} ({}): {}\n{}\n",
            plan.id, plan.fingerprint, plan.summary, plan.url
        ))?;
        if plan.late {
            let late = "The pull request is merged already, so this plan changes nothing.";
            eprintln!("planparity: {late}");
            actions::annotate("warning", "planparity", late);
        }
        actions::summarize(&format!("{}: [{}](<{}>)\n", code(&unit.stack), plan.summary, plan.url))?;
        has_changes |= !plan.summary.is_empty();
        if units.len() == 1 {
            actions::set_outputs(&[
                ("id", &plan.id.to_string()),
                ("fingerprint", &plan.fingerprint),
                ("url", &plan.url),
            ])?;
        }
    }
    actions::set_outputs(&[("has-changes", &has_changes.to_string())])
}

pub async fn expect(args: &Expect) -> anyhow::Result<()> {
    connect(&args.to)?.expect(pull(args.pr)?, &args.stacks).await?;
    Ok(print(&format!("The pull request's check waits for {}.\n", count(args.stacks.len(), "stack")))?)
}

/// The final answer for one stack, after any wait for people to approve a denial.
async fn verdict(client: &Client, unit: &Unit, args: &Check) -> anyhow::Result<Report> {
    let deadline = Instant::now() + Duration::from_secs(args.wait.into());
    let mut report = client.check(unit, Duration::ZERO).await?;
    let mut shown = None;
    while !report.goes_ahead()
        && report.verdict.is_approvable()
        && deadline.duration_since(Instant::now()).as_secs() > 0
    {
        if shown != report.id {
            eprint!("{report}");
            shown = report.id;
        }
        let left = deadline.duration_since(Instant::now());
        eprintln!("planparity: waiting for an approval, for up to {} more seconds", left.as_secs());
        report = client.check(unit, left.min(LONG_POLL)).await?;
    }
    print_report(&report, args.format)?;
    actions::summarize(&format!("## Stack {}\n\n{}", code(&unit.stack), report.markdown()))?;
    if !report.allowed {
        let level = if report.enforced { "error" } else { "warning" };
        let title = format!("{}: {} ({})", unit.stack, report.outcome_word(), report.verdict);
        actions::annotate(
            level,
            &title,
            &format!("{}\n{}", report.message, report.remedy.as_deref().unwrap_or_default()),
        );
        for difference in report.differences.iter().take(MAX_ANNOTATIONS) {
            actions::annotate(level, &difference.location(), &difference.to_string());
        }
    }
    Ok(report)
}

fn set_outputs(report: &Report) -> anyhow::Result<()> {
    actions::set_outputs(&[
        ("id", &report.id.map(|id| id.to_string()).unwrap_or_default()),
        ("url", report.url.as_deref().unwrap_or_default()),
        ("allowed", &report.goes_ahead().to_string()),
        ("verdict", &report.verdict.to_string()),
    ])
}

pub async fn check(args: &Check) -> anyhow::Result<ExitCode> {
    let (client, units) = (connect(&args.to)?, units(&args.input)?);
    let mut worst: Option<Report> = None;
    for unit in &units {
        if units.len() > 1 {
            eprintln!("planparity: stack {}", printable(&unit.stack));
        }
        let report = verdict(&client, unit, args).await?;
        worst = worst.filter(|worst| !worst.goes_ahead()).or(Some(report));
    }
    let worst = worst.context("There is no plan to check.")?;
    set_outputs(&worst)?;
    Ok(status(worst.goes_ahead()))
}

pub async fn apply(args: &Apply) -> anyhow::Result<ExitCode> {
    let (client, input) = (connect(&args.check.to)?, &args.check.input);
    let saved = input.file.is_file().then(|| input::read_file(&input.file)).transpose()?;
    let units = if saved.is_some() { units(input)? } else { Vec::new() };
    let [unit @ Unit { tool: Some(tool), .. }] = &units[..] else {
        bail!("`apply` needs the saved plan that `plan -out=FILE` writes, not JSON or a folder.");
    };
    ensure!(args.options.iter().all(|it| it.starts_with('-')), "Write each option for `apply` as -name=value.");
    let report = verdict(&client, unit, &args.check).await?;
    set_outputs(&report)?;
    let Some(id) = report.id.filter(|_| report.goes_ahead()) else { return Ok(status(false)) };
    ensure!(
        Some(input::read_file(&input.file)?) == saved,
        "The plan file changed after it was checked, so nothing was applied."
    );
    let ended = tool.apply(&input.file, &args.options, &unit.folder).await?;
    let outcome = if ended.success() { Outcome::Applied } else { Outcome::Failed };
    actions::set_outputs(&[("outcome", &outcome.to_string())])?;
    // The apply has happened either way, and the gate works without knowing how it ended.
    if let Err(error) = client.report_outcome(id, outcome).await {
        eprintln!("planparity: the outcome was not recorded: {}", printable(&format!("{error:#}")));
    }
    ensure!(
        ended.success(),
        "The apply failed ({ended}). Plan again and rerun: the rest of an approved plan is allowed."
    );
    Ok(ExitCode::SUCCESS)
}

pub async fn approved(args: &Approved) -> anyhow::Result<()> {
    let values = connect(&args.to)?.approved(&args.stack).await?;
    let (variables, outputs) = (serde_json::to_string(&values.variables)?, serde_json::to_string(&values.outputs)?);
    actions::set_outputs(&[("variables", &variables), ("outputs", &outputs)])?;
    let json = match &args.name {
        None if args.tfvars => variables,
        None => serde_json::to_string(&values)?,
        Some(name) => {
            let missing = || {
                format!("The approved plan has no output or exported variable {name}. Upload it with --export {name}.")
            };
            let value = values.variables.get(name).or(values.outputs.get(name)).with_context(missing)?.get();
            return Ok(print(&(serde_json::from_str::<String>(value).unwrap_or_else(|_| value.to_owned()) + "\n"))?);
        }
    };
    Ok(print(&json_line(&json))?)
}
