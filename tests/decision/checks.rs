//! What a commit may apply.

use planparity::decision::{ADMIN, ApprovalKind, Files, OffBranch, Order, Origin, Placement, Stage};
use planparity::parity::{Undone, Verdict};

use crate::pull::Pull;
use crate::stack::{Current, Stack, current, reviewed};
use crate::{invalid_after, policy, table};

const REVIEWED: &str = "allow: review, by reviewer";

pub fn matching() -> Current {
    current(Verdict::Match)
}

pub fn differing() -> Current {
    current(Verdict::Mismatch)
}

fn only_phantoms() -> Current {
    matching().with_phantom()
}

pub fn approved() -> Stack {
    Stack::new().merge(reviewed("a"))
}

pub fn unreviewed(plan: &'static str) -> Pull {
    Pull::by("author").plan(plan)
}

pub fn docs_by(author: &str) -> Pull {
    Pull::pushed_by(author, author, &["README.md"]).approve("reviewer")
}

#[test]
fn every_allow_names_its_authority() {
    let alone = || Stack::under("required_approvals = 0");
    let denied = |kind, approver| approved().with_denial(kind, approver).check(differing().equal_to_denial());
    table([
        ("a review", approved().check(matching()), REVIEWED),
        ("the rest of an approved plan", approved().check(current(Verdict::Remainder)), REVIEWED),
        ("a merge", alone().merge(unreviewed("a")).check(matching()), "allow: merge, by merger"),
        ("an admin", Stack::new().merge(unreviewed("a")).approved_by_admin().check(matching()), "allow: admin"),
        ("an approved denial", denied(ApprovalKind::Difference, "other"), "allow: difference, by other"),
        ("an emergency", denied(ApprovalKind::Emergency, "on-call"), "allow: emergency, by on-call"),
        ("an admin's approval of a denial", denied(ApprovalKind::Admin, ADMIN), "allow: admin"),
        ("an empty plan", Stack::new().push("cowboy", "a.tf").check(current(Verdict::NoChanges)), "allow: no_changes"),
        ("report mode", Stack::under("mode = 'report'").check(differing()), "allow: report_mode"),
        (
            "the weakest of several",
            approved().merge_planned_on(0, unreviewed("b")).approved_by_admin().check(matching()),
            "allow: admin, by reviewer, (admin)",
        ),
        (
            "only the plans that it carries out",
            approved().merge_planned_on(0, unreviewed("b")).approved_by_admin().check(matching().without(2)),
            REVIEWED,
        ),
    ]);
}

#[test]
fn without_an_authority_a_check_is_denied() {
    table([
        ("the plan differs", approved().check(differing()), "mismatch"),
        ("the reviewed plan was empty", Stack::new().merge(reviewed("")).check(differing()), "mismatch"),
        ("no plan", Stack::new().push("cowboy", "a.tf").check(matching()), "no_plan"),
        ("the plan is spent", approved().applied().check(matching()), "no_plan"),
        ("nobody approved", Stack::new().merge(unreviewed("a")).check(matching()), "not_approved"),
        (
            "too old",
            Stack::under("max_age_hours = 1").merge(reviewed("a")).hours_later(2).check(matching()),
            "not_approved",
        ),
        (
            "a reviewer's approval of a head that no longer is one",
            approved()
                .with_denial(ApprovalKind::Difference, "other")
                .placed(Placement::OffBranch(OffBranch::BehindTip))
                .check(differing().equal_to_denial()),
            "no_plan",
        ),
        ("planning failed", approved().check(current(Verdict::Errored)), "errored"),
        ("a later commit was allowed", approved().ordered(Order::LaterCommitAllowed).check(matching()), "superseded"),
        ("a force-push", approved().ordered(Order::AllowedCommitRemoved).check(matching()), "superseded"),
        (
            "not on the branch",
            approved().placed(Placement::OffBranch(OffBranch::NotMerged)).check(matching()),
            "no_plan",
        ),
        (
            "another plan than the approved denial",
            approved().with_denial(ApprovalKind::Admin, ADMIN).check(differing()),
            "mismatch",
        ),
        (
            "an approved denial that is superseded",
            approved()
                .with_denial(ApprovalKind::Admin, ADMIN)
                .ordered(Order::LaterCommitAllowed)
                .check(differing().equal_to_denial()),
            "superseded",
        ),
    ]);
}

#[test]
fn before_the_merge_a_head_always_needs_an_approval() {
    let alone = || Stack::under("required_approvals = 0");
    table([
        ("a reviewed head", Stack::new().before_merge(reviewed("a"), Stage::Open).check(matching()), REVIEWED),
        (
            "a head, where the merge approves",
            alone().before_merge(unreviewed("a"), Stage::Open).check(matching()),
            "not_approved",
        ),
        (
            "the queue stands for the merge",
            alone().before_merge(unreviewed("a"), Stage::Queued).check(matching()),
            "allow: merge",
        ),
        (
            "a head with only a phantom",
            alone().before_merge(unreviewed(""), Stage::Open).check(only_phantoms()),
            "unreviewed_code",
        ),
    ]);
}

#[test]
fn a_phantom_needs_no_approval_but_unreviewed_code_denies_it() {
    let code = || Pull::by("author");
    table([
        ("reviewed code", Stack::new().merge(code().approve("reviewer")).check(only_phantoms()), "allow: no_changes"),
        (
            "before an empty plan",
            Stack::new().push("cowboy", "a.tf").with_empty_plan().check(only_phantoms()),
            "unreviewed_code",
        ),
        ("a direct push", Stack::new().push("cowboy", "lambda.tf").check(only_phantoms()), "unreviewed_code"),
        ("an unreviewed merge", Stack::new().merge(code()).check(only_phantoms()), "unreviewed_code"),
        (
            "a push after the review",
            Stack::new().merge(code().approve("reviewer").push("author", &["lambda.tf"])).check(only_phantoms()),
            "unreviewed_code",
        ),
        (
            "an earlier direct push",
            Stack::new().push("cowboy", "a.tf").merge(docs_by("x")).check(only_phantoms()),
            "unreviewed_code",
        ),
        (
            "beside an approved change",
            Stack::new().push("cowboy", "a.tf").merge(reviewed("a")).check(only_phantoms()),
            "unreviewed_code",
        ),
        (
            "before the last apply",
            Stack::new().push("cowboy", "a.tf").applied().merge(docs_by("x")).check(only_phantoms()),
            "allow: no_changes",
        ),
    ]);
}

#[test]
fn unreviewed_code_denies_a_plan_with_blind_spots() {
    const BOT: &str = "required_approvals_by_author = { 'bump[bot]' = 0 }";
    let blind_under = |keys| Stack::under(keys).merge(Pull::by("author").plan("a?").approve("sre-1"));
    let blind = || Stack::new().merge(reviewed("a?"));
    let by_sre = "allow: review, by sre-1";
    table([
        ("none", blind().check(matching()), REVIEWED),
        ("no blind spot", approved().push("cowboy", "locals.tf").check(matching()), REVIEWED),
        ("Terraform source", blind().push("cowboy", "locals.tf").check(matching()), "unreviewed_code"),
        ("a script", blind().push("cowboy", "init.sh").check(matching()), "unreviewed_code"),
        ("a template", blind().push("cowboy", "values.yaml").check(matching()), "unreviewed_code"),
        ("Markdown", blind().push("cowboy", "README.md").check(matching()), REVIEWED),
        (
            "before the plan was made",
            Stack::new().push("cowboy", "a.tf").merge(reviewed("a?")).check(matching()),
            REVIEWED,
        ),
        (
            "between the plan and its merge",
            Stack::new().push("cowboy", "a.tf").merge_planned_on(0, reviewed("a?")).check(matching()),
            "unreviewed_code",
        ),
        (
            "pushed after a review of the README",
            blind().merge(docs_by("x").push("x", &["locals.tf"])).check(matching()),
            "unreviewed_code",
        ),
        (
            "rebased after its review",
            blind().merge(Pull::by("x").approve("reviewer").push("x", &[])).check(matching()),
            REVIEWED,
        ),
        (
            "retargeted after its review",
            blind().merge(Pull::by("x").approve("reviewer").retarget()).check(matching()),
            "unreviewed_code",
        ),
        (
            "reviewed by its last pusher",
            blind().merge(Pull::by("x").push("reviewer", &["a.tf"]).approve("reviewer")).check(matching()),
            "unreviewed_code",
        ),
        (
            "reviewed by someone who is no approver of this stack",
            blind_under("approvers = ['acme/sre']").merge(Pull::by("x").approve("reviewer")).check(matching()),
            "unreviewed_code",
        ),
        ("a merge that the policy permits", blind_under(BOT).merge(Pull::by("bump[bot]")).check(matching()), by_sre),
        (
            "another stack's files",
            blind_under("files = 'main.tf'").push("cowboy", "other/a.tf").check(matching()),
            by_sre,
        ),
        (
            "files that GitHub can't list",
            blind().change(Origin::DirectPush { pushers: vec![None] }, Files::Unknown).check(matching()),
            "unreviewed_code",
        ),
    ]);
}

#[test]
fn a_plan_that_holds_an_unreviewed_change_needs_a_reviewer_who_is_not_its_author() {
    const BOT: &str = "required_approvals_by_author = { 'bump[bot]' = 0 }";
    let pushed = || Stack::under(BOT).push("cowboy", "evil.tf");
    let bump = || Pull::by("bump[bot]").plan("a");
    let reviewed_too_early = Pull::by("cowboy").approve("reviewer").plan("-a");
    let by_merge = "allow: merge, by merger";
    table([
        ("someone else reviews it", pushed().merge(bump().approve("reviewer")).check(matching()), REVIEWED),
        ("the pusher reviews it", pushed().merge(bump().approve("cowboy")).check(matching()), "unreviewed_code"),
        ("a bot's merge takes it along", pushed().merge(bump()).check(matching()), "unreviewed_code"),
        (
            "or an unapproved plan",
            Stack::under(BOT).merge(reviewed_too_early).merge(bump()).check(matching()),
            "unreviewed_code",
        ),
        ("whatever base the plan names", pushed().merge_planned_on(0, bump()).check(matching()), "unreviewed_code"),
        ("it came after the merge", Stack::under(BOT).merge(bump()).push("cowboy", "a.tf").check(matching()), by_merge),
        (
            "it had an effect later",
            pushed().with_empty_plan().denied().merge(bump()).check(matching()),
            "unreviewed_code",
        ),
        ("from before the first apply", pushed().never_applied().merge(bump()).check(matching()), by_merge),
        ("but denied", pushed().never_applied().denied().merge(bump()).check(matching()), "unreviewed_code"),
        (
            "or reviewed by its pusher",
            pushed().never_applied().merge(bump().approve("cowboy")).check(matching()),
            "unreviewed_code",
        ),
        ("Markdown", Stack::under(BOT).push("x", "a.md").merge(bump()).check(matching()), by_merge),
        (
            "Markdown that was denied",
            Stack::under(BOT).push("x", "a.md").denied().merge(bump()).check(matching()),
            "unreviewed_code",
        ),
        (
            "its author needs more approvals than others",
            Stack::under("required_approvals = 0\nrequired_approvals_by_author = { intern = 1 }")
                .merge(Pull::by("intern").plan("a"))
                .merge(unreviewed("b"))
                .check(matching()),
            "unreviewed_code",
        ),
        (
            "its approval was carried past a new push",
            Stack::new()
                .merge(reviewed("a").push("author", &["main.tf"]).plan("a"))
                .merge(Pull::by("reviewer").plan("b").approve("author"))
                .check(matching()),
            "allow: review, by author",
        ),
        (
            "it was applied",
            pushed().applied().merge(bump().approve("cowboy")).check(matching()),
            "allow: review, by cowboy",
        ),
        ("it had no effect", pushed().with_empty_plan().merge(bump()).check(matching()), by_merge),
        (
            "but it may have one now",
            pushed().with_empty_plan().merge(bump().approve("cowboy")).check(matching()),
            "unreviewed_code",
        ),
        (
            "only the policy file",
            Stack::under(BOT).push("x", ".github/planparity.toml").merge(bump()).check(matching()),
            by_merge,
        ),
        (
            "working alone",
            Stack::under("required_approvals = 0").push("author", "a.tf").merge(unreviewed("a")).check(matching()),
            by_merge,
        ),
        (
            "an admin approves the plan",
            pushed().merge(unreviewed("a")).approved_by_admin().check(matching()),
            "allow: admin",
        ),
    ]);
}

#[test]
fn no_change_gains_from_its_own_change_to_the_policy() {
    let blind = || Stack::new().merge(reviewed("a?"));
    let report = || policy("mode = 'report'");
    table([
        ("report mode, for itself", approved().now_under(report()).check(differing()), "mismatch"),
        ("nor at a later commit", approved().now_under(report()).merge(docs_by("x")).check(differing()), "mismatch"),
        (
            "once it is applied",
            approved().now_under(report()).applied().merge(docs_by("x")).check(differing()),
            "allow: report_mode",
        ),
        (
            "an old commit, after report mode has ended",
            Stack::under("mode = 'report'").push("cowboy", "a.tf").later_under(policy("")).check(differing()),
            "no_plan",
        ),
        (
            "narrower files",
            blind().push("cowboy", "a.tf").now_under(policy("files = 'b'")).merge(docs_by("x")).check(matching()),
            "unreviewed_code",
        ),
        (
            "an invalid file",
            approved().push("cowboy", "x.toml").now_under(invalid_after("")).merge(docs_by("x")).check(matching()),
            "not_approved",
        ),
        (
            "an invalid file ends report mode",
            Stack::under("mode = 'report'")
                .push("x", "x.toml")
                .now_under(invalid_after("mode = 'report'"))
                .check(differing()),
            "no_plan",
        ),
    ]);
}

#[test]
fn a_failure_is_not_a_fact() {
    let unknown = || Stack::new().merge(reviewed("a?")).change(Origin::Unknown, Files::Unknown);
    let nowhere = || Stack::new().placed(Placement::Unknown);
    table([
        ("an unknown origin", unknown().unanswered_for(239).check(matching()), "not known yet"),
        ("it is overdue", unknown().unanswered_for(240).check(matching()), "history_unknown"),
        ("an earlier commit's", unknown().merge(docs_by("x")).unanswered_for(1).check(matching()), "not known yet"),
        ("a commit that can't be placed", nowhere().unanswered_for(1).check(matching()), "not known yet"),
        ("that is overdue", nowhere().unanswered_for(240).check(matching()), "history_unknown"),
        (
            "an empty plan needs no history",
            unknown().unanswered_for(1).check(current(Verdict::NoChanges)),
            "allow: no_changes",
        ),
        (
            "the denial was approved",
            unknown().unanswered_for(300).with_denial(ApprovalKind::Admin, ADMIN).check(differing().equal_to_denial()),
            "allow: admin",
        ),
        (
            "before the last apply",
            unknown().applied().merge(reviewed("b?")).unanswered_for(300).check(matching()),
            REVIEWED,
        ),
        ("too many commits", approved().change(Origin::Skipped, Files::Unknown).check(matching()), "history_unknown"),
    ]);
}

#[test]
fn drift_shows_that_an_approval_was_used() {
    let later = |stack: Stack| stack.merge(docs_by("x"));
    let denial = || Stack::new().push("cowboy", "a.tf").with_denial(ApprovalKind::Difference, "other");
    table([
        ("allowed, and perhaps not applied", later(approved().allowed()).check(matching()), REVIEWED),
        ("applied and undone", later(approved().allowed()).undone(Undone::Yes).check(matching()), "no_plan"),
        ("at the same commit", approved().allowed().undone(Undone::Yes).check(matching()), "no_plan"),
        ("never allowed", approved().undone(Undone::Yes).check(matching()), REVIEWED),
        (
            "it corrects that drift, and is asked again",
            approved().allowed().undone(Undone::Possibly).check(matching()),
            REVIEWED,
        ),
        ("but not at later commits", later(approved().allowed()).undone(Undone::Possibly).check(matching()), "no_plan"),
        (
            "a denial that was used",
            denial().denial_used().undone(Undone::Yes).check(differing().equal_to_denial()),
            "no_plan",
        ),
        (
            "one that was not",
            denial().undone(Undone::Yes).check(differing().equal_to_denial()),
            "allow: difference, by other",
        ),
    ]);
}
