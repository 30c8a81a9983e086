//! `planparity diff`: the service's reader, comparison and report, on two files.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};

use super::args::Diff;
use crate::client::checkout::Checkout;
use crate::client::input::{MAX_BYTES, PlanFiles, read_file};
use crate::parity::{self, Approved};
use crate::plan::unpack::unpack;
use crate::plan::{self, Reading};
use crate::policy::{Policy, PolicyFile};
use crate::report::Report;
use crate::rules::{Rules, Subject};
use crate::source;
use crate::value::DigestKey;

pub fn run(args: &Diff) -> anyhow::Result<ExitCode> {
    ensure!(
        args.approved != args.current || args.approved != Path::new("-"),
        "Only one plan can come from standard input."
    );
    let key = DigestKey::new(&crate::vault::random());
    let (approved, current) = std::thread::scope(|scope| {
        let current = scope.spawn(|| read(args, &args.current, 1, &key));
        // The built-in rules are parsed on first use, and both readers would wait for that.
        scope.spawn(|| Rules::built_in().about(Subject::untyped("")));
        (read(args, &args.approved, 0, &key), current.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (approved, current, rules) = (approved?, current?, rules(args)?);
    let errored =
        "Planning failed, so this plan is incomplete and can't be the approved one. Fix the error, and plan again.";
    ensure!(!approved.plan.errored, "{}: {errored}", args.approved.display());
    let baseline = [Approved { commits: &args.commits, ..Approved::pending(&approved.plan) }];
    let comparison = parity::compare(&baseline, (&current).into(), &rules, &key);
    let suggested_rule = parity::suggest_rule(&comparison.differences, &baseline, (&current).into(), &rules, &key);
    let report = Report { suggested_rule, ..Report::new(comparison) };
    super::print_report(&report, args.format)?;
    let status = super::status(report.allowed);
    // The process ends here, and the system frees its memory faster.
    std::mem::forget((approved, current, report));
    Ok(status)
}

/// `side` is its place among the values of `--saved` and `--dirs`.
fn read(args: &Diff, file: &Path, side: usize, key: &DigestKey) -> anyhow::Result<Reading> {
    let name = || file.display().to_string();
    let folder = args.dirs.get(side);
    if let Some(folder) = folder {
        ensure!(folder.is_dir(), "{} is not a folder. Give --dirs the root module of each checkout.", folder.display());
    }
    // A checkout that was never initialised can't render.
    let initialised = folder.map(PathBuf::as_path).filter(|folder| folder.join(".terraform").is_dir());
    let saved = args.saved.get(side).map(PathBuf::as_path);
    let files = PlanFiles::read(file, saved, args.tool, initialised.unwrap_or(Path::new(".")))?;
    let json = unpack(files.json, MAX_BYTES).with_context(name)?.into();
    let Some(saved) = files.saved else { return plan::read(json, key).with_context(name) };
    let checkout = folder.map(|folder| Checkout::copied_to(folder));
    saved.plan.read(json, checkout.as_ref().map(|it| it as _), key).map_err(|error| match error {
        source::Error::Json(error) => anyhow!(error).context(name()),
        source::Error::Saved(error) => anyhow!(error).context(saved.path.display().to_string()),
    })
}

fn rules(args: &Diff) -> anyhow::Result<Rules> {
    let Some(file) = &args.policy else { return Ok(Rules::default()) };
    let own = PolicyFile::parse(&encoding_rs::UTF_8.decode(&read_file(file)?).0);
    let own = own.map_err(|problem| anyhow!("{} is invalid: {problem}", file.display()))?;
    Ok(Policy::resolve(&PolicyFile::default(), &own, &args.repo, &args.stack).rules)
}
