//! Pull requests that are stacked, retargeted, or share a head.

use crate::support::github::Style;
use crate::support::github::keys::FIRST;
use crate::support::plans::plan;
use crate::support::world::{REPO, World};

#[tokio::test]
async fn a_stacked_pull_request_goes_into_the_stacks_trunk() {
    for style in [Style::Merge, Style::Squash, Style::Rebase] {
        let world = World::new().await;
        let lower = world.proposed(plan("", "a=?")).await;
        let upper = world.hub().open_on_top(lower, "author", &[("upper.tf", "a")]);
        world.upload(upper, plan("", "a=? b=1")).await;
        for pull in [lower, upper] {
            world.hub().approve(pull, "reviewer");
        }
        world.settle().await;
        assert_eq!(world.conclusion(upper), "success");
        let commit = world.hub().merge_stack(upper, style);
        world.final_check(&commit, plan("", "a=? b=1")).await.verdict("match");
    }
}

#[tokio::test]
async fn a_run_from_before_the_base_branch_changed_is_refused() {
    let world = World::new().await;
    let main = world.hub().tip("main");
    world.hub().set_branch("staging", &main, "founder");
    let old_base = world.hub().push("staging", "founder", &[("staging.tf", "a")]);
    let pull = world.hub().open("author", &[("main.tf", "a")]);
    world.hub().retarget(pull, "staging");
    let test_merge = world.hub().test_merge(pull);
    let claims = world.hub().claims(&world.server.url, "pull_request", &format!("refs/pull/{pull}/merge"), &test_merge);
    let route = format!("{REPO}/plans?stack=prod&pr={pull}&commit={}&base={old_base}", world.hub().head(pull));
    let token = FIRST.sign("first", &claims);
    world.server.post_as(&token, &route, plan("", "a=1")).await.is(201);

    world.hub().retarget(pull, "main");
    world.settle().await;
    world.comment_has(pull, "push or update the");
    let again = world.server.post_as(&token, &route, plan("", "a=1")).await;
    again.problem(403, "forbidden").has("push or update the branch");
    world.server.post(&route, plan("", "a=1")).await.problem(403, "forbidden");
    world.upload(pull, plan("", "a=1")).await;
}

#[tokio::test]
async fn a_review_from_before_the_base_branch_changed_vouches_for_no_code() {
    let world = World::new().await;
    world.merged(plan("", "a=?")).await;
    let main = world.hub().tip("main");
    world.hub().set_branch("scratch", &main, "author");
    let hidden = world.hub().push("scratch", "author", &[("locals.tf", "a")]);
    world.hub().set_branch("docs", &hidden, "author");
    world.hub().push("docs", "author", &[("README.md", "Words.")]);
    let pull = world.hub().open_between("author", "docs", "scratch");
    world.hub().approve(pull, "reviewer");
    world.hub().retarget(pull, "main");
    world.check(&world.merge(pull).await, plan("", "a=?")).await.verdict("unreviewed_code");
}

#[tokio::test]
async fn pull_requests_with_one_head_share_a_check_run_that_shows_the_worse() {
    let world = World::new().await;
    let first = world.proposed(plan("", "a=1")).await;
    world.hub().approve(first, "reviewer");
    world.settle().await;
    assert_eq!(world.conclusion(first), "success");

    let head = world.hub().head(first);
    world.hub().set_branch("copy", &head, "author");
    let second = world.hub().open_between("author", "copy", "main");
    world.settle().await;
    assert_eq!(world.conclusion(second), "action_required");
    world.upload(second, plan("", "a=2")).await;
    world.hub().approve(first, "colleague");
    world.settle().await;
    assert_eq!(world.conclusion(second), "action_required");
    world.hub().close_unmerged(second);
    world.settle().await;
    assert_eq!(world.conclusion(first), "success");
}

#[tokio::test]
async fn rewriting_a_lower_layer_moves_no_code_past_the_upper_layers_review() {
    let world = World::new().await;
    world.start_applied().await;
    let main = world.hub().tip("main");
    let lower = world.hub().open("author", &[("locals.tf", "a")]);
    let upper = world.hub().open_on_top(lower, "author", &[("main.tf", "a")]);
    world.upload(upper, plan("", "a=?")).await;
    world.hub().approve(upper, "reviewer");
    world.hub().set_branch("clean", &main, "author");
    let clean = world.hub().push("clean", "author", &[("README.md", "Words.")]);
    world.hub().set_branch("topic/1", &clean, "author");
    world.hub().approve(lower, "reviewer");
    world.settle().await;
    let commit = world.hub().merge_stack(upper, Style::Squash);
    world.final_check(&commit, plan("", "a=?")).await.verdict("not_approved").has("the code has changed");
}

#[tokio::test]
async fn the_author_of_an_unreviewed_lower_layer_cannot_approve_the_plan_of_the_upper() {
    let world = World::new().await;
    world.start_applied().await;
    let lower = world.hub().open("cowboy", &[("evil.tf", "a")]);
    let upper = world.hub().open_on_top(lower, "colleague", &[("README.md", "Words.")]);
    world.upload(upper, plan("", "evil=1")).await;
    world.hub().approve(upper, "cowboy");
    let commit = world.hub().merge_stack(upper, Style::Squash);
    world.final_check(&commit, plan("", "evil=1")).await.verdict("unreviewed_code");
}

#[tokio::test]
async fn an_upper_layer_is_not_applied_before_the_merge() {
    let world = World::with("[[policy]]\napply_before_merge = true", &[]).await;
    let lower = world.hub().open("author", &[("locals.tf", "a")]);
    let upper = world.hub().open_on_top(lower, "author", &[("main.tf", "a")]);
    world.upload(upper, plan("", "a=?")).await;
    world.hub().approve(upper, "reviewer");
    let head = world.hub().head(upper);
    world.check(&head, plan("", "a=?")).await.verdict("no_plan").has("is stacked on");
}

#[tokio::test]
async fn a_branch_that_is_named_like_a_queue_entry_is_none() {
    let world = World::with("[[policy]]\napply_before_merge = true", &[]).await;
    let pull = world.proposed(plan("", "a=?")).await;
    world.hub().approve(pull, "reviewer");
    let name = format!("gh-readonly-queue/main/pr-{pull}-{}", world.hub().tip("main"));
    let head = world.hub().head(pull);
    world.hub().set_branch(&name, &head, "cowboy");
    let imitation = world.hub().push(&name, "cowboy", &[("locals.tf", "a")]);
    world.check(&imitation, plan("", "a=?")).await.problem(503, "not_known_yet");
    let real = world.hub().enqueue(pull);
    world.check(&real, plan("", "a=?")).await.verdict("match");
}
