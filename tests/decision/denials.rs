//! Who may approve a denial.

use planparity::decision::{Applicant, Approval, Decision, Files, OffBranch, Order, Origin, Placement};

use crate::checks::{approved, differing, docs_by, matching};
use crate::pull::Pull;
use crate::stack::{Current, Stack, reviewed};
use crate::{access, at, invalid_after, person, policy, table};

const STRICT: &str =
    "required_approvals = 2\napprovers = ['acme/sre']\nrequired_approvals_by_author = { 'bump[bot]' = 0 }";
const ON_CALL: &str = "emergency_approvers = ['on-call']";

/// Whether these people together approve the denial. A `!` after a login gives a reason.
fn outcome(stack: Stack, current: Current, logins: &[&str]) -> String {
    let Decision::Deny { who_may_approve, .. } = stack.decide(&current) else { return "not denied".to_owned() };
    let Some(quorum) = who_may_approve else { return "nobody may".to_owned() };
    let approve = |word: &&str| {
        let login = word.trim_end_matches('!');
        let applicant =
            Applicant { person: &person(login)?, access: &access(login), gives_reason: word.ends_with('!') };
        let kind = quorum.admit(&applicant).ok()?;
        Some(Approval { teams: access(login).teams, ..Approval::new(kind, applicant.person, at(0)) })
    };
    let approvals: Vec<_> = logins.iter().filter_map(approve).collect();
    if quorum.missing(&approvals) == 0 { "approved" } else { "still denied" }.to_owned()
}

fn by(stack: Stack, logins: &[&str]) -> String {
    outcome(stack, differing(), logins)
}

#[test]
fn nobody_vouches_for_their_own_change() {
    let two_authors = || approved().push("cowboy", "a.tf");
    let with_pusher = || Stack::new().merge(Pull::by("author").push("helper", &["a.tf"]).plan("a").approve("reviewer"));
    let blind = Stack::new().push("cowboy", "a.tf").applied().merge_planned_on(0, reviewed("a?"));
    table([
        ("a reviewer", by(approved(), &["reviewer"]), "approved"),
        ("the author", by(approved(), &["author"]), "still denied"),
        ("the author, after someone else's merge", by(approved().merge(docs_by("other")), &["author"]), "still denied"),
        ("the author of a reviewed README", by(approved().merge(docs_by("other")), &["other"]), "approved"),
        (
            "the author of a plan that was allowed",
            by(approved().allowed().merge(docs_by("x")), &["author"]),
            "still denied",
        ),
        ("the author of a spent plan", by(approved().applied().push("cowboy", "a.tf"), &["author"]), "approved"),
        ("someone who pushed to the pull request", by(with_pusher(), &["helper"]), "still denied"),
        (
            "who asked a bot",
            by(Stack::new().merge(Pull::by("a[bot]").asked_for_by("asker")), &["asker"]),
            "still denied",
        ),
        ("who pushed directly", by(two_authors(), &["cowboy"]), "still denied"),
        (
            "who pushed Markdown that nobody reviewed",
            by(approved().push("cowboy", "motd.md"), &["cowboy"]),
            "still denied",
        ),
        ("who pushed into a blind spot before the last apply", outcome(blind, matching(), &["cowboy"]), "still denied"),
        (
            "who pushed before an empty plan",
            by(Stack::new().push("cowboy", "a.tf").with_empty_plan().merge(docs_by("x")), &["cowboy"]),
            "still denied",
        ),
        (
            "a workflow started the run, perhaps theirs",
            by(approved().started_by("github-actions[bot]"), &["one"]),
            "still denied",
        ),
        ("it was not that of both", by(approved().started_by("github-actions[bot]"), &["one", "author"]), "approved"),
        ("a workflow pushed", by(approved().push("github-actions[bot]", "a.tf"), &["one"]), "still denied"),
        ("who started the run", by(approved().started_by("starter"), &["starter"]), "still denied"),
        ("two authors for each other", by(two_authors(), &["author", "cowboy"]), "approved"),
        ("one outsider for both", by(two_authors(), &["reviewer"]), "approved"),
        ("a reader", by(approved(), &["reader"]), "still denied"),
        ("a bot", by(approved(), &["ci[bot]"]), "still denied"),
        (
            "who pushed to another stack",
            by(Stack::under("files = 'main.tf'").merge(reviewed("a")).push("cowboy", "other/a.tf"), &["cowboy"]),
            "approved",
        ),
    ]);
}

#[test]
fn the_count_and_the_approvers_are_the_stacks_own() {
    let bumped = || Stack::under(STRICT).merge(Pull::by("bump[bot]"));
    let typo = || Stack::under(STRICT).push("x", "x.toml").now_under(invalid_after(STRICT)).merge(docs_by("x"));
    let loosened = || Stack::under(STRICT).merge(reviewed("a")).now_under(policy("")).merge(docs_by("x"));
    let handed_over =
        || Stack::under("approvers = ['old']").merge(reviewed("a")).now_under(policy("approvers = ['new']"));
    let to_destroy = || Stack::under("extra_approvals_to_destroy = 1").merge(reviewed("a"));
    table([
        ("after a bot's merge, any writer", by(bumped(), &["one", "two"]), "still denied"),
        ("one approver", by(bumped(), &["sre-1", "SRE-1"]), "still denied"),
        ("two approvers", by(bumped(), &["sre-1", "sre-2"]), "approved"),
        ("with a typo in the file, any writer", by(typo(), &["one", "two"]), "still denied"),
        ("the last valid approvers", by(typo(), &["sre-1", "sre-2"]), "approved"),
        ("a looser policy that is not applied yet", by(loosened(), &["one"]), "still denied"),
        ("only the former approver", by(handed_over(), &["old"]), "still denied"),
        ("only the new approver", by(handed_over(), &["new"]), "still denied"),
        ("both", by(handed_over(), &["old", "new"]), "approved"),
        ("one more to destroy", outcome(to_destroy(), differing().destroying(), &["one"]), "still denied"),
        ("working alone", by(Stack::under("required_approvals = 0").push("author", "a.tf"), &["author"]), "approved"),
        (
            "which still takes one approval",
            by(Stack::under("required_approvals = 0").push("author", "a.tf"), &[]),
            "still denied",
        ),
    ]);
}

#[test]
fn what_is_unknown_takes_an_emergency_approver() {
    let unknown_pusher = || Stack::under(ON_CALL).push("", "a.tf");
    let unanswered = || Stack::under(ON_CALL).change(Origin::Unknown, Files::Unknown).unanswered_for(240);
    let off_branch = || Stack::under(ON_CALL).placed(Placement::OffBranch(OffBranch::NotMerged));
    let self_appointed = Stack::new().push("on-call", "x.toml").now_under(policy(ON_CALL));
    table([
        ("an unknown pusher", by(unknown_pusher(), &["one", "two"]), "still denied"),
        ("an emergency approver", by(unknown_pusher(), &["on-call!"]), "approved"),
        ("without a reason", by(unknown_pusher(), &["on-call"]), "still denied"),
        ("unknown history", by(unanswered(), &["reviewer"]), "still denied"),
        ("an emergency approver", by(unanswered(), &["on-call!"]), "approved"),
        ("off the branch", by(off_branch(), &["reviewer"]), "still denied"),
        ("their own change", by(Stack::under(ON_CALL).push("on-call", "a.tf"), &["on-call!"]), "approved"),
        ("who has just made themselves one", by(self_appointed, &["on-call!"]), "still denied"),
        ("a superseded commit", by(unknown_pusher().ordered(Order::LaterCommitAllowed), &["on-call!"]), "nobody may"),
    ]);
}
