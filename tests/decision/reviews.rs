//! Whose review approves a plan, and what the check run says.

use planparity::decision::{PullState, ReviewState, StackState};

use crate::pull::Pull;
use crate::stack::reviewed;
use crate::{invalid_after, policy, table};

/// The approvals that count, or `no`.
fn under(keys: &str, pull: Pull) -> String {
    let assessment = pull.assess(&policy(keys));
    let approvals: Vec<_> = assessment.approvals.iter().map(|it| format!("{} {}", it.kind, it.approver)).collect();
    match assessment.approved {
        true => approvals.join(", "),
        false => "no".to_owned(),
    }
}

fn usually(pull: Pull) -> String {
    under("", pull)
}

fn planned() -> Pull {
    Pull::by("author").plan("a")
}

#[test]
fn a_plan_takes_a_review_by_a_second_person() {
    table([
        ("a writer's review", usually(reviewed("a")), "review reviewer"),
        ("no review", usually(planned()), "no"),
        ("the author's, in any letter case", usually(planned().approve("Author")), "no"),
        ("a reader's", usually(planned().approve("reader")), "no"),
        ("a bot's", usually(planned().approve("ci[bot]")), "no"),
        (
            "a bot's that the policy names",
            under("approvers = ['ci[bot]']", planned().approve("ci[bot]")),
            "review ci[bot]",
        ),
        ("before the plan was posted", usually(Pull::by("author").approve("reviewer").plan("a")), "no"),
        ("after the merge", usually(planned().merge().approve("reviewer")), "no"),
        ("dismissed", usually(reviewed("a").review("reviewer", ReviewState::Dismissed)), "no"),
        (
            "dismissed after the merge",
            usually(reviewed("a").merge().review("reviewer", ReviewState::Dismissed)),
            "review reviewer",
        ),
        (
            "another writer requests changes",
            usually(reviewed("a").review("other", ReviewState::ChangesRequested)),
            "no",
        ),
        (
            "a reader requests changes",
            usually(reviewed("a").review("reader", ReviewState::ChangesRequested)),
            "review reviewer",
        ),
    ]);
}

#[test]
fn the_people_behind_a_bot_are_authors() {
    let by_agent = || Pull::by("agent[bot]").asked_for_by("asker").plan("a");
    table([
        ("whoever asked for it", usually(by_agent().approve("asker")), "no"),
        ("someone else", usually(by_agent().approve("reviewer")), "review reviewer"),
    ]);
}

#[test]
fn a_review_does_not_count_if_the_reviewer_made_the_last_push_that_changed_the_plan() {
    let fixed = || planned().push("reviewer", &["main.tf"]).plan("b");
    let blind = || Pull::by("author").plan("a?");
    table([
        ("they changed the plan", usually(fixed().approve("reviewer")), "no"),
        ("someone else reviews it", usually(fixed().approve("other")), "review other"),
        (
            "the author changed it again",
            usually(fixed().push("author", &["main.tf"]).plan("c").approve("reviewer")),
            "review reviewer",
        ),
        (
            "the author pushed, but changed nothing",
            usually(fixed().push("author", &["main.tf"]).plan("b").approve("reviewer")),
            "no",
        ),
        (
            "they pushed before any plan",
            usually(Pull::by("author").push("reviewer", &["a.tf"]).plan("a").approve("reviewer")),
            "no",
        ),
        (
            "they pushed the whole branch",
            usually(Pull::pushed_by("author", "reviewer", &["a.tf"]).plan("a").approve("reviewer")),
            "no",
        ),
        (
            "they pushed a comment",
            usually(planned().push("reviewer", &["main.tf"]).plan("a").approve("reviewer")),
            "review reviewer",
        ),
        (
            "they pushed into a blind spot",
            usually(blind().push("reviewer", &["main.tf"]).plan("a?").approve("reviewer")),
            "no",
        ),
        (
            "they pushed Markdown",
            usually(blind().push("reviewer", &["README.md"]).plan("a?").approve("reviewer")),
            "review reviewer",
        ),
        (
            "their Markdown was a template",
            usually(planned().push("reviewer", &["motd.md"]).plan("b").approve("reviewer")),
            "no",
        ),
        (
            "they updated the branch",
            usually(planned().push("reviewer", &[]).plan("b").approve("reviewer")),
            "review reviewer",
        ),
        ("a bot pushed on top", usually(fixed().push("bump[bot]", &["main.tf"]).plan("c").approve("reviewer")), "no"),
        (
            "their push had no plan, so the next one seems to change it",
            usually(planned().push("reviewer", &["a.tf"]).push("author", &["notes.txt"]).plan("b").approve("reviewer")),
            "no",
        ),
        (
            "they worked on what was merged into it",
            usually(planned().push("x", &["a.tf"]).merged_from("reviewer").plan("b").approve("reviewer")),
            "no",
        ),
        (
            "in a promotion, someone else's merge came later",
            usually(
                Pull::pushed_by("release[bot]", "reviewer", &["a.tf"])
                    .push("x", &["b.tf"])
                    .merged_from("x")
                    .plan("a")
                    .approve("reviewer"),
            ),
            "review reviewer",
        ),
        ("the pusher is unknown", usually(planned().push("", &["main.tf"]).plan("b").approve("reviewer")), "no"),
        (
            "one of two reviewers can't be the unknown pusher",
            usually(planned().push("", &["main.tf"]).plan("b").approve("one").approve("two")),
            "review one, review two",
        ),
    ]);
}

#[test]
fn an_approval_is_carried_to_an_equal_plan() {
    table([
        ("the job ran again", usually(reviewed("a?").plan("a?")), "carried reviewer"),
        ("the plan changed", usually(reviewed("a").plan("b")), "no"),
        (
            "the code changed, with no blind spot",
            usually(reviewed("a").push("author", &["b.tf"]).plan("a")),
            "carried reviewer",
        ),
        ("the code changed, with a blind spot", usually(reviewed("a?").push("author", &["b.sh"]).plan("a?")), "no"),
        ("Markdown changed", usually(reviewed("a?").push("author", &["README.md"]).plan("a?")), "carried reviewer"),
        (
            "another stack's files changed",
            under("files = 'main.tf'", reviewed("a?").push("author", &["other/main.tf"]).plan("a?")),
            "carried reviewer",
        ),
        ("a rebase", usually(reviewed("a?").push("author", &[]).plan("a?")), "carried reviewer"),
        ("GitHub can't say what changed", usually(reviewed("a?").push("author", &[]).plan("a?").without_diffs()), "no"),
        (
            "GitHub moved the review",
            usually(reviewed("a").push("author", &["b.tf"]).plan("b").move_reviews_to_the_head()),
            "no",
        ),
        ("code moved up from the branch below", usually(reviewed("a?").base_drops("locals.tf")), "no"),
        ("another base branch", usually(reviewed("a").retarget().plan("a")), "no"),
        ("the approved plan was applied", usually(reviewed("a").applied().plan("a")), "no"),
    ]);
}

#[test]
fn the_policy_sets_the_count_and_the_approvers() {
    const BOT: &str = "required_approvals_by_author = { 'bump[bot]' = 0 }";
    let by_bot = || Pull::by("bump[bot]");
    table([
        ("two are needed", under("required_approvals = 2", reviewed("a")), "no"),
        ("one person twice", under("required_approvals = 2", reviewed("a").approve("Reviewer")), "no"),
        (
            "two people",
            under("required_approvals = 2", reviewed("a").approve("other")),
            "review reviewer, review other",
        ),
        ("none is needed", under("required_approvals = 0", planned().merge()), "merge merger"),
        ("not in the team", under("approvers = ['acme/sre']", reviewed("a")), "no"),
        ("in the team", under("approvers = ['acme/sre']", planned().approve("sre-1")), "review sre-1"),
        ("one more to destroy", under("extra_approvals_to_destroy = 1", reviewed("-a")), "no"),
        ("an author's own count", under(BOT, by_bot().plan("a").merge()), "merge merger"),
        ("someone else pushed", under(BOT, by_bot().push("cowboy", &["a.tf"]).plan("a").merge()), "no"),
        ("it was opened against another branch", under(BOT, by_bot().retarget().plan("a").merge()), "no"),
        ("too old", under("max_age_hours = 1", reviewed("a").wait_hours(2)), "no"),
        ("planned again", under("max_age_hours = 1", reviewed("a").wait_hours(2).plan("a")), "carried reviewer"),
        ("an invalid file", reviewed("a").assess(&invalid_after("")).approved.to_string(), "false"),
    ]);
}

#[test]
fn the_check_run_shows_the_worst() {
    use StackState::{Approved, AwaitingPlan, NoChanges, NotApproved};
    let conclusion = |pulls: &[&[StackState]]| {
        let states = pulls.iter().map(|stacks| (PullState::of_stacks(stacks), ()));
        PullState::worst(states).unwrap().0.conclusion().to_string()
    };
    table([
        ("no stack", conclusion(&[&[]]), "success"),
        ("all are ready", conclusion(&[&[Approved, NoChanges]]), "success"),
        ("one is not approved", conclusion(&[&[Approved, NotApproved]]), "action_required"),
        ("one has no plan yet", conclusion(&[&[Approved, AwaitingPlan]]), "action_required"),
        ("two pull requests have one head", conclusion(&[&[NotApproved], &[Approved]]), "action_required"),
    ]);
}
