//! What a check or an outcome does to the stack and its plans.

use planparity::decision::{ApprovalKind, Decision, Order, Outcome, Placement, Stage, Transition, after_outcome};
use planparity::ids::PlanId;
use planparity::parity::{Undone, Verdict};

use crate::checks::{approved, differing, docs_by, matching, unreviewed};
use crate::stack::{Current, Stack, current, reviewed};
use crate::table;

fn in_words(transitions: &[Transition]) -> String {
    let numbers = |plans: &[PlanId]| plans.iter().map(|id| id.0.as_u128().to_string()).collect::<Vec<_>>().join("+");
    let words = transitions.iter().filter_map(|transition| match transition {
        Transition::AnswerTo(_) | Transition::ClearCode => None,
        Transition::AllowCommit => Some("allow commit".to_owned()),
        Transition::RecordApply => Some("last apply".to_owned()),
        Transition::AllowPlans(plans) => Some(format!("allow {}", numbers(plans))),
        Transition::SpendPlans(plans) => Some(format!("spend {}", numbers(plans))),
        Transition::EndDenials => Some("end denials".to_owned()),
    });
    words.collect::<Vec<_>>().join(", ")
}

fn after(stack: Stack, current: Current) -> String {
    match stack.decide(&current) {
        Decision::Allow { transitions, .. } | Decision::Deny { transitions, .. } => in_words(&transitions),
        Decision::NotKnownYet => "not known yet".to_owned(),
    }
}

#[test]
fn a_check_allows_and_spends_plans() {
    let empty = || current(Verdict::NoChanges);
    let with_denial = || Stack::new().merge(unreviewed("a")).with_denial(ApprovalKind::Difference, "other");
    table([
        ("a match", after(approved(), matching()), "allow 1, allow commit, last apply"),
        ("a denial", after(approved(), differing()), ""),
        (
            "plans made side by side",
            after(approved().merge_planned_on(0, reviewed("b")), matching()),
            "allow 1+2, allow commit, last apply",
        ),
        (
            "a plan made on top of another",
            after(approved().merge(reviewed("b")), matching()),
            "allow 2, allow commit, last apply, spend 1",
        ),
        (
            "an unapproved plan replaces none",
            after(approved().merge(unreviewed("b")), matching()),
            "allow 1, allow commit, last apply, spend 2",
        ),
        (
            "an allowed plan of which nothing is left",
            after(approved().allowed().merge_planned_on(0, reviewed("b")), matching().without(1)),
            "allow 1+2, allow commit, last apply, spend 1",
        ),
        ("an empty plan", after(approved(), empty()), "allow commit, last apply, spend 1"),
        ("an empty plan of a part of the stack", after(approved(), empty().partial().without(1)), "allow commit"),
        ("an empty plan at an old commit", after(approved().ordered(Order::LaterCommitAllowed), empty()), ""),
        ("before the merge", after(Stack::new().before_merge(reviewed("a"), Stage::Open), matching()), "allow 1"),
        (
            "an empty plan, once that was allowed",
            after(Stack::new().before_merge(reviewed("a"), Stage::Open).allowed(), empty()),
            "spend 1",
        ),
        (
            "an approved part of a plan",
            after(
                approved().with_denial(ApprovalKind::Difference, "other"),
                differing().equal_to_denial().partial().without(1),
            ),
            "allow commit",
        ),
        ("without an App", after(approved().placed(Placement::WithoutApp), matching()), "allow 1, allow commit"),
        (
            "an approved denial",
            after(with_denial(), differing().equal_to_denial()),
            "allow 1, allow commit, last apply, spend 1",
        ),
        ("nothing is left of it", after(with_denial(), empty()), "allow commit, last apply, spend 1, end denials"),
        (
            "drift shows an apply",
            after(approved().allowed().merge(docs_by("x")).undone(Undone::Yes), matching()),
            "spend 1",
        ),
        (
            "or that of a denial",
            after(with_denial().denial_used().undone(Undone::Yes), differing().equal_to_denial()),
            "end denials",
        ),
    ]);
}

#[test]
fn an_empty_plan_does_not_clear_unreviewed_code() {
    let clears = |stack: Stack, current: Current| match stack.decide(&current) {
        Decision::Allow { transitions, .. } => transitions.contains(&Transition::ClearCode).to_string(),
        _ => "not allowed".to_owned(),
    };
    let empty = || current(Verdict::NoChanges);
    let pushed = || Stack::new().push("cowboy", "a.tf");
    table([
        ("an apply", clears(pushed().merge(reviewed("a")), matching()), "true"),
        ("an empty plan", clears(pushed(), empty()), "false"),
        ("an empty plan with none", clears(approved(), empty()), "true"),
        ("a part of the stack", clears(pushed().merge(reviewed("a")), matching().partial()), "false"),
    ]);
}

#[test]
fn a_successful_apply_spends_its_plans_and_ends_every_denial_of_the_commit() {
    let after = |outcome, verdict| in_words(&after_outcome(outcome, verdict, &[PlanId(uuid::Uuid::from_u128(1))]));
    table([
        ("applied", after(Outcome::Applied, Verdict::Match), "spend 1, end denials"),
        ("applied in report mode", after(Outcome::Applied, Verdict::Mismatch), "spend 1, end denials"),
        ("failed", after(Outcome::Failed, Verdict::Match), ""),
        ("an empty plan carries nothing out", after(Outcome::Applied, Verdict::NoChanges), ""),
    ]);
}
