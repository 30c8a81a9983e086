//! The text of the comment and the check run.

use std::collections::BTreeMap;
use std::fmt::Write;

use sha2::{Digest, Sha256};

use crate::decision::{PullState, StackState};
use crate::error::Result;
use crate::gate::{Gate, PullOverview, StackOverview, compute};
use crate::github::webhook::COMMAND;
use crate::policy;
use crate::report::changes::{Change, by_risk};
use crate::report::count;
use crate::report::markdown::{MAX_BYTES, block, cell, code, fitting, prose};
use crate::store::checks::CheckRow;
use crate::store::plans::PlanRow;
use crate::store::pulls::PullKey;

/// Fewer bytes than this show nothing useful of a plan or a denial.
const LEAST_PART: usize = 1500;

/// To tell whether a text has been written already.
pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

pub fn title(state: PullState, overview: &PullOverview) -> String {
    let checks: Vec<_> = overview.stacks.iter().filter_map(|stack| stack.check.as_ref()).collect();
    let denied = checks.iter().filter(|check| check.awaits_approval()).count();
    let merged = overview.is_merged();
    match state {
        PullState::InvalidPolicy => "The policy file is invalid".to_owned(),
        _ if denied > 0 => format!("The apply was denied for {}", count(denied, "stack")),
        _ if merged && !checks.is_empty() => "Merged and checked".to_owned(),
        PullState::AwaitingPlans { .. } | PullState::NeedsApproval { .. } if merged => {
            "Merged without approval".to_owned()
        }
        PullState::AwaitingFirstPlan => format!("Waiting for the plans of pull request {}", overview.number),
        PullState::AwaitingPlans { stacks } => format!("Waiting for the plan of {}", count(stacks, "stack")),
        PullState::NeedsApproval { stacks } => format!("Approval needed for {}", count(stacks, "stack")),
        PullState::Approved => "Approved".to_owned(),
        PullState::NothingToApprove => "Nothing to approve".to_owned(),
    }
}

pub fn page_url(gate: &Gate, overview: &PullOverview) -> String {
    format!("{}/repos/{}/pulls/{}", gate.options.public_url, overview.repository, overview.number)
}

/// At most [`MAX_BYTES`] long. What needs attention comes first, and what is left out is counted.
pub async fn render(gate: &Gate, key: PullKey, overview: &PullOverview) -> Result<String> {
    let Some(pull) = &overview.pull else { return Ok(String::new()) };
    let mut stacks: Vec<_> = overview.stacks.iter().collect();
    stacks.sort_by_key(|it| {
        let destroys = it.plan.as_ref().is_some_and(|plan| plan.summary.destroy > 0);
        (
            !it.check.as_ref().is_some_and(CheckRow::awaits_approval),
            !destroys,
            it.state.is_ready(),
            it.state == StackState::NoChanges,
        )
    });
    let mut out = format!("## planparity: {}\n\n", title(overview.state(), overview));
    match &pull.policy_problem {
        Some(problem) => _ = write!(out, "`{}` is invalid: {}\n\n", policy::FILE, code(problem)),
        None if pull.changes_policy => {
            _ = write!(out, "`{}` is valid. The change holds from the next pull request on.\n\n", policy::FILE)
        }
        None => {}
    }
    out.push_str(&table(overview, &stacks));
    let refusal = key.commands(&mut *gate.store.db().await?).await?.pop().and_then(|command| command.refusal);
    out.push_str(&advice(overview, &stacks, refusal.as_deref()));

    let denials: Vec<_> =
        stacks.iter().filter_map(|stack| stack.check.as_ref()).filter(|it| it.awaits_approval()).collect();
    let plans: Vec<_> =
        stacks.iter().filter_map(|stack| stack.plan.as_ref()).filter(|it| !it.summary.is_empty()).collect();
    let total = denials.len() + plans.len();
    let share = |out: &String, done: usize| {
        let left = (MAX_BYTES - 500).saturating_sub(out.len());
        Some((left / (total - done).max(1)).max(LEAST_PART)).filter(|share| *share <= left)
    };
    let mut shown = 0;
    for check in &denials {
        let Some(budget) = share(&out, shown) else { break };
        out.push_str(&denial(gate, check, budget).await?);
        shown += 1;
    }
    for plan in &plans {
        let Some(budget) = share(&out, shown) else { break };
        out.push_str(&changes(gate, plan, budget, total <= 3 && !overview.is_merged()).await?);
        shown += 1;
    }
    if shown < total {
        let _ = write!(out, "The details of {} are left out for size. ", count(total - shown, "more stack"));
    }
    let _ = write!(out, "[All plans and checks]({})", page_url(gate, overview));
    Ok(out)
}

fn table(overview: &PullOverview, stacks: &[&StackOverview]) -> String {
    if stacks.is_empty() {
        return String::new();
    }
    let checked = stacks.iter().any(|stack| stack.check.is_some());
    let row = |stack: &&StackOverview| {
        let plan = stack.plan.as_ref().map(|plan| format!("{} (`{}`)", plan.summary.0, plan.fingerprint));
        let approvals = stack.plan.iter().flat_map(|plan| plan.approvals.iter()).take(10);
        let by: Vec<_> = approvals.map(|it| format!("{} ({})", cell(&it.approver), it.kind)).collect();
        let by = if by.is_empty() { String::new() } else { format!(": {}", by.join(", ")) };
        let apply = if checked {
            format!(" {} |", stack.check.as_ref().map(apply_cell).unwrap_or_default())
        } else {
            String::new()
        };
        format!(
            "| {} | {} | {}{by} |{apply}\n",
            cell(&stack.stack),
            plan.unwrap_or_default(),
            stack.phrase(overview.is_merged())
        )
    };
    let (rows, shown) = fitting(stacks.iter().map(row), MAX_BYTES / 2);
    let header = if checked {
        "| Stack | Plan | Review | Apply |\n|---|---|---|---|"
    } else {
        "| Stack | Plan | Review |\n|---|---|---|"
    };
    match stacks.len() - shown {
        0 => format!("{header}\n{rows}\n"),
        more => format!("{header}\n{rows}\n{} left out for size.\n\n", count(more, "more stack")),
    }
}

/// An approved denial's approvers are named, since the review beside them doesn't explain the apply.
fn apply_cell(check: &CheckRow) -> String {
    match check.authority.as_ref().filter(|_| check.approved_check.is_some()) {
        Some(authority) => format!("{}: {}", check.status_text(), cell(&authority.to_string())),
        None => check.status_text(),
    }
}

/// Why approvals don't count, and what to do.
fn advice(overview: &PullOverview, stacks: &[&StackOverview], refusal: Option<&str>) -> String {
    let mut notes: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for stack in stacks.iter().filter(|stack| stack.state == StackState::NotApproved) {
        stack
            .plan
            .iter()
            .flat_map(|plan| &plan.notes)
            .for_each(|note| notes.entry(note).or_default().push(&stack.stack));
    }
    let note = |(note, names): (&str, Vec<&str>)| {
        let whose = if let [name] = names[..] { code(name) } else { count(names.len(), "stack") };
        format!("- {whose}: {}\n", prose(note))
    };
    let mut lines = vec![fitting(notes.into_iter().map(note), MAX_BYTES / 10).0];
    let any = |state| !overview.is_merged() && stacks.iter().any(|stack| stack.state == state);
    if any(StackState::NotApproved) {
        lines.push("**Next:** read the changes below, then approve this pull request. Only a review after this comment's last plan counts.\n".to_owned());
    }
    if any(StackState::AwaitingPlan) {
        let text = "**Next:** run the plan job for the latest commit. After a change of base branch, push or update the \
                    branch, since running an old job again keeps the old base. If a stack is no longer touched, name the \
                    others with `planparity expect`.\n";
        lines.push(text.to_owned());
    }
    lines.extend(refusal.map(|refusal| format!("{}\n", prose(refusal))));
    lines.into_iter().filter(|line| !line.is_empty()).map(|line| line + "\n").collect()
}

async fn denial(gate: &Gate, check: &CheckRow, budget: usize) -> Result<String> {
    let report = gate.contents.report(check.id).await?;
    let link = format!("[this very plan]({})", report.url.as_deref().unwrap_or_default());
    let command = format!("{COMMAND} approve {}", check.id);
    let footer = match check.quorum.as_ref().filter(|quorum| quorum.admits_writers()) {
        Some(quorum) => {
            let counted = quorum.required().saturating_sub(quorum.missing(&check.approvals));
            let required = count(quorum.required(), "approval");
            let authors: Vec<_> = quorum.authors().take(10).map(|author| code(&author.login)).collect();
            let authors = match &authors[..] {
                [] => String::new(),
                names => format!("An approval by {} doesn't count for their own change.\n\n", names.join(" or ")),
            };
            let command = block("text", &command);
            format!("To apply {link}, a reviewer comments ({counted} of {required} so far):\n\n{command}\n{authors}")
        }
        None => format!(
            "It isn't known who wrote all of this change. To apply {link}, an admin approves it, or an emergency \
             approver comments:\n\n{}\n",
            block("text", &format!("{command} REASON")),
        ),
    };
    let heading = format!("### Denied: {} (`{}`)\n\n", code(&check.stack), report.verdict);
    let mut left = budget.saturating_sub(heading.len() + footer.len() + 100);
    let mut part = |text: String| {
        let (text, _) = fitting([text], left / 2);
        left -= text.len();
        text
    };
    let (message, rule) = (part(format!("{}\n\n", prose(&report.message))), part(report.markdown_rule()));
    Ok([heading, message, report.markdown_differences(left), footer, rule].concat())
}

async fn changes(gate: &Gate, row: &PlanRow, budget: usize, open: bool) -> Result<String> {
    let Some(plan) = gate.contents.plan(row.id).await? else { return Ok(String::new()) };
    let url = format!("{}/plans/{}", gate.options.public_url, row.id);
    let heading = format!("<details{}><summary>{}</summary>\n\n", if open { " open" } else { "" }, plan_title(row));
    let budget = budget.saturating_sub(heading.len() + url.len() + 250);
    let (text, shown, detailed) = compute(plan.is_large(), || {
        let effects = by_risk(&plan);
        let all = || effects.iter().map(|effect| Change::new(&plan, effect));
        // Every address comes before any attribute, so that a long value can't push a destroy out of sight.
        let (_, listed) = fitting(all().map(|change| change.heading()), budget);
        let mut spare = budget - all().take(listed).map(|change| change.heading().len()).sum::<usize>();
        let (mut text, mut detailed) = (String::new(), 0);
        for change in all().take(listed) {
            let lines = change.attribute_lines();
            text.push_str(&change.heading());
            if lines.len() <= spare {
                (spare, detailed) = (spare - lines.len(), detailed + 1);
                text.push_str(&lines);
            }
        }
        (text, listed, detailed)
    });
    let mut left_out = Vec::new();
    left_out.extend((shown < plan.effects.len()).then(|| count(plan.effects.len() - shown, "more change")));
    left_out.extend((detailed < shown).then(|| format!("the attributes of {}", count(shown - detailed, "change"))));
    let note =
        if left_out.is_empty() { String::new() } else { format!("Left out for size: {}. ", left_out.join(" and ")) };
    Ok(format!("{heading}{}\n{note}[The whole plan]({url})\n\n</details>\n\n", block("diff", &text)))
}

/// Inside `<summary>` only HTML holds, so the name is spelled as character references in code.
fn plan_title(plan: &PlanRow) -> String {
    let safe = |it: char| {
        if it.is_ascii_alphanumeric() || "/-_.".contains(it) { it.to_string() } else { format!("&#{};", it as u32) }
    };
    let name: String = crate::report::values::clip(&plan.stack, 60).chars().map(safe).collect();
    format!("<code>{name}</code>: {}", plan.summary.0)
}
