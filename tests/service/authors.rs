//! Nobody vouches for their own change.

use crate::support::github::Style;
use crate::support::github::keys::FIRST;
use crate::support::plans::plan;
use crate::support::world::{REPO, World};

const STRICT: &str = "[[policy]]\nrequired_approvals = 2\napprovers = ['acme/sre']\n\
                      required_approvals_by_author = { 'renovate[bot]' = 0 }";

#[tokio::test]
async fn an_author_stays_one_after_someone_elses_merge() {
    let world = World::new().await;
    world.merged(plan("", "a=1")).await;
    let docs = world.hub().open("colleague", &[("README.md", "Words.")]);
    world.hub().approve(docs, "reviewer");
    let commit = world.merge(docs).await;
    let id = world.check(&commit, plan("", "a=2")).await.verdict("mismatch").id();
    world.command(docs, "author", &id).await;
    world.comment_has(docs, "author of a change");
    world.check(&commit, plan("", "a=2")).await.verdict("mismatch");
    world.command(docs, "colleague", &id).await;
    world.check(&commit, plan("", "a=2")).await.verdict("match").authority("difference colleague");
}

#[tokio::test]
async fn a_bots_merge_leaves_the_stacks_count_and_approvers_in_force() {
    let world = World::with(STRICT, &[]).await;
    world.start_applied().await;
    let bump = world.hub().open("renovate[bot]", &[("versions.tf", "a")]);
    let commit = world.merge(bump).await;
    let id = world.check(&commit, plan("", "a=1")).await.verdict("no_plan").id();
    for login in ["writer", "sre-1"] {
        world.command(bump, login, &id).await;
        world.check(&commit, plan("", "a=1")).await.verdict("no_plan");
    }
    world.command(bump, "sre-2", &id).await;
    world.check(&commit, plan("", "a=1")).await.verdict("match").authority("difference sre-1 sre-2");
}

#[tokio::test]
async fn two_authors_vouch_for_each_other() {
    let world = World::new().await;
    let (pull, _) = world.merged(plan("", "a=1")).await;
    let commit = world.push("cowboy", "locals.tf").await;
    let id = world.check(&commit, plan("", "a=2")).await.verdict("mismatch").id();
    world.command(pull, "author", &id).await;
    world.comment_has(pull, "doesn't count for their own change");
    world.check(&commit, plan("", "a=2")).await.verdict("mismatch");
    world.command(pull, "cowboy", &id).await;
    world.check(&commit, plan("", "a=2")).await.verdict("match").authority("difference author cowboy");
}

#[tokio::test]
async fn a_pusher_is_who_github_says_and_not_a_name_in_the_commit() {
    for name_in_commit in ["", "colleague"] {
        let world = World::new().await;
        let (pull, _) = world.merged(plan("", "a=1")).await;
        let commit = world.hub().push_as("main", "cowboy", name_in_commit, &[("evil.tf", "a")]);
        let id = world.check(&commit, plan("", "a=1 evil=1")).await.verdict("mismatch").id();
        world.command(pull, "cowboy", &id).await;
        world.check(&commit, plan("", "a=1 evil=1")).await.verdict("mismatch");
        world.command(pull, "colleague", &id).await;
        world.check(&commit, plan("", "a=1 evil=1")).await.verdict("match");
    }
}

#[tokio::test]
async fn an_unknown_pusher_takes_an_emergency_approver() {
    let world = World::with("[[policy]]\nemergency_approvers = ['on-call']", &[]).await;
    let (pull, _) = world.merged(plan("", "a=1")).await;
    let commit = world.push("", "evil.tf").await;
    let id = world.check(&commit, plan("", "a=2")).await.verdict("mismatch").has("an admin approves it").id();
    world.command(pull, "reviewer", &id).await;
    world.comment_has(pull, "only an admin or an emergency approver");
    world.command(pull, "on-call", &format!("{id} I have read it")).await;
    world.check(&commit, plan("", "a=2")).await.verdict("match").authority("emergency on-call");
}

#[tokio::test]
async fn whoever_starts_a_run_by_hand_is_an_author() {
    let world = World::new().await;
    let (pull, commit) = world.merged(plan("", "a=1")).await;
    let mut claims = world.hub().claims(&world.server.url, "workflow_dispatch", "refs/heads/main", &commit);
    claims["actor"] = "starter".into();
    let route = format!("{REPO}/checks?stack=prod&commit={commit}");
    let check = async || world.server.post_as(&FIRST.sign("first", &claims), &route, plan("", "a=2")).await;
    world.command(pull, "starter", &check().await.verdict("mismatch").id()).await;
    check().await.verdict("mismatch");
}

#[tokio::test]
async fn the_people_behind_a_bots_pull_request_are_its_authors() {
    let world = World::new().await;
    let pull = world.hub().open("Copilot", &[("main.tf", "a")]);
    world.hub().ask_agent(pull, "asker");
    world.hub().assign(pull, "assignee");
    world.hub().unassign(pull, "assignee");
    world.upload(pull, plan("", "a=1")).await;
    for login in ["asker", "assignee"] {
        world.hub().approve(pull, login);
    }
    world.settle().await;
    assert_eq!(world.conclusion(pull), "action_required");
    world.comment_has(pull, "they asked a bot for this change");
    world.hub().approve(pull, "reviewer");
    world.check(&world.merge(pull).await, plan("", "a=1")).await.verdict("match").authority("review reviewer");
}

#[tokio::test]
async fn asking_a_bot_to_review_makes_nobody_an_author() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().ask_agent(pull, "reviewer");
    world.hub().approve(pull, "reviewer");
    world.check(&world.merge(pull).await, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn a_review_does_not_count_if_the_reviewer_pushed_the_last_change_of_the_plan() {
    for from_fork in [false, true] {
        let world = World::new().await;
        let files = [("main.tf", "a")];
        let pull =
            if from_fork { world.hub().open_from_fork("author", &files) } else { world.hub().open("author", &files) };
        world.upload(pull, plan("", "a=1")).await;
        world.hub().push_to(pull, "reviewer", &[("main.tf", "b")]);
        world.upload(pull, plan("", "a=2")).await;
        // Neither a later push that leaves the plan as it is, nor its pusher, changes that.
        world.hub().push_to(pull, "author", &[("README.md", "Words.")]);
        world.upload(pull, plan("", "a=2")).await;
        world.hub().approve(pull, "reviewer");
        world.settle().await;
        world.comment_has(pull, "they made the last push that changed the plan");
        world.check(&world.merge(pull).await, plan("", "a=2")).await.verdict("not_approved");
    }
}

#[tokio::test]
async fn a_reviewer_may_fix_a_typo_or_update_the_branch() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=?")).await;
    world.hub().push_to(pull, "reviewer", &[("README.md", "Words.")]);
    world.upload(pull, plan("", "a=?")).await;
    world.hub().approve(pull, "reviewer");
    world.check(&world.merge(pull).await, plan("", "a=?")).await.verdict("match");
}

#[tokio::test]
async fn whoever_pushed_a_branch_cannot_approve_a_colleagues_pull_request_of_it() {
    let world = World::new().await;
    let main = world.hub().tip("main");
    world.hub().set_branch("feature", &main, "reviewer");
    world.hub().push("feature", "reviewer", &[("main.tf", "a")]);
    let pull = world.hub().open_between("colleague", "feature", "main");
    world.upload(pull, plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    let commit = world.hub().merge(pull, Style::Squash);
    world.check(&commit, plan("", "a=1")).await.verdict("not_approved").has("they made the last push");
}

#[tokio::test]
async fn a_denied_push_does_not_ride_along_with_a_bots_plan() {
    let policy = "[[policy]]\nrequired_approvals_by_author = { 'renovate[bot]' = 0 }";
    for (reviewer, verdict) in
        [(None, "unreviewed_code"), (Some("cowboy"), "unreviewed_code"), (Some("reviewer"), "match")]
    {
        let world = World::with(policy, &[]).await;
        world.start_applied().await;
        world.push("cowboy", "evil.tf").await;
        let bump = world.hub().open("renovate[bot]", &[("versions.tf", "a")]);
        world.upload(bump, plan("", "evil=1")).await;
        reviewer.map(|login| world.hub().approve(bump, login));
        world.check(&world.merge(bump).await, plan("", "evil=1")).await.verdict(verdict);
    }
}

#[tokio::test]
async fn an_empty_plan_does_not_end_a_pushers_part() {
    let world = World::new().await;
    world.start_applied().await;
    world.check(&world.push("cowboy", "dormant.tf").await, plan("", "")).await.verdict("no_changes");
    let empty = world.hub().open("cowboy", &[]);
    let commit = world.merge(empty).await;
    world.command(empty, "cowboy", &world.check(&commit, plan("", "evil=1")).await.verdict("no_plan").id()).await;
    world.check(&commit, plan("", "evil=1")).await.verdict("no_plan");
}

#[tokio::test]
async fn in_a_promotion_the_change_is_its_authors_and_not_the_mergers() {
    for (reviewer, conclusion) in [("merger", "success"), ("author", "action_required"), ("helper", "action_required")]
    {
        let world = World::with("[[policy]]\ndeploy_branch = 'prod'", &[]).await;
        let first = world.hub().tip("main");
        world.hub().set_branch("prod", &first, "founder");
        let change = world.hub().open("author", &[("main.tf", "a")]);
        world.hub().push_to(change, "helper", &[("main.tf", "b")]);
        world.settle().await;
        world.merge(change).await;
        let promotion = world.hub().open_between("release[bot]", "main", "prod");
        world.upload(promotion, plan("", "a=1")).await;
        world.hub().approve(promotion, reviewer);
        world.settle().await;
        assert_eq!(world.conclusion(promotion), conclusion);
    }
}

#[tokio::test]
async fn a_denial_keeps_its_approvals_when_the_job_runs_again_but_not_when_the_policy_changes() {
    let world = World::with("", &[(".github/planparity.toml", "[[policy]]\nrequired_approvals = 2")]).await;
    let (pull, commit) = world.merged(plan("", "a=1")).await;
    let id = world.check(&commit, plan("", "a=2")).await.is(409).has("2 reviewers comment").id();
    world.command(pull, "one", &id).await;
    assert_eq!(world.check(&commit, plan("", "a=2")).await.is(409).id(), id);
    world.hub().push("main", "founder", &[(".github/planparity.toml", STRICT)]);
    world.settle().await;
    world.command(pull, "two", &id).await;
    world.comment_has(pull, "The policy on who approves has changed");
    assert_ne!(world.check(&commit, plan("", "a=2")).await.is(409).id(), id);
}
