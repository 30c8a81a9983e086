//! When a plan is approved.

use crate::support::github::Style;
use crate::support::plans::plan;
use crate::support::world::{REPO, World};

#[tokio::test]
async fn a_writers_review_of_the_posted_plan_approves_it() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    assert_eq!(world.conclusion(pull), "action_required");
    // Enough reviews for a second page.
    (0..4).for_each(|_| _ = world.hub().review(pull, "reviewer", "COMMENTED"));
    world.hub().approve(pull, "reviewer");
    world.hub().review(pull, "reviewer", "COMMENTED");
    world.settle().await;
    assert_eq!(world.approvals(pull).await, ["reviewer (review)"]);
    assert_eq!(world.conclusion(pull), "success");
    world.comment_has(pull, "approved: `reviewer` (review)");
    let commit = world.merge(pull).await;
    world.check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn reviews_by_readers_and_the_author_and_dismissed_ones_do_not_count() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    ["reader", "stranger", "AUTHOR"].into_iter().for_each(|login| _ = world.hub().approve(pull, login));
    let review = world.hub().approve(pull, "reviewer");
    world.settle().await;
    assert_eq!(world.conclusion(pull), "success");
    world.hub().dismiss(pull, review);
    world.settle().await;
    assert_eq!(world.conclusion(pull), "action_required");
    for why in
        ["by reader doesn't count: they have no write access", "they are the author", "by reviewer was dismissed"]
    {
        world.comment_has(pull, why);
    }
    let commit = world.merge(pull).await;
    world.check(&commit, plan("", "a=1")).await.verdict("not_approved").has("It has 0 of 1 required approval");
}

#[tokio::test]
async fn a_writers_request_for_changes_stands_until_they_approve() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    ["critic", "reader"].into_iter().for_each(|login| _ = world.hub().review(pull, login, "CHANGES_REQUESTED"));
    world.settle().await;
    assert_eq!(world.conclusion(pull), "action_required");
    world.comment_has(pull, "critic requested changes");
    world.hub().approve(pull, "critic");
    world.settle().await;
    assert_eq!(world.conclusion(pull), "success");
}

#[tokio::test]
async fn a_review_before_the_plan_or_after_the_merge_does_not_count() {
    let world = World::new().await;
    let pull = world.hub().open("author", &[("main.tf", "a")]);
    world.hub().approve(pull, "early");
    world.upload(pull, plan("", "a=1")).await;
    world.comment_has(pull, "reviewed before this plan was posted");
    let commit = world.hub().merge(pull, Style::Squash);
    world.hub().approve(pull, "late");
    world.settle().await;
    let denial = world.check(&commit, plan("", "a=1")).await.verdict("not_approved");
    denial.has("reviewed before this plan was posted").has("it came after the merge");
}

#[tokio::test]
async fn a_plan_swapped_after_the_review_starts_unapproved() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    world.upload(pull, plan("", "a=evil")).await;
    world.send_plan(pull, "staging", plan("", "a=1")).await.is(201);
    world.settle().await;
    let story = world.overview(pull).await;
    assert_eq!([&story["stacks"][0]["state"], &story["stacks"][1]["state"]], ["not_approved"; 2]);
    let commit = world.merge(pull).await;
    world.check(&commit, plan("", "a=evil")).await.verdict("not_approved").has("the plan has changed since");
    world.check(&commit, plan("", "a=1")).await.verdict("not_approved");
}

#[tokio::test]
async fn a_review_counts_only_for_the_plan_that_was_showing() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=evil")).await;
    world.upload(pull, plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    world.upload(pull, plan("", "a=evil")).await;
    assert!(world.approvals(pull).await.is_empty());
    world.upload(pull, plan("", "a=1")).await;
    assert_eq!(world.approvals(pull).await, ["reviewer (carried)"]);
}

#[tokio::test]
async fn an_approval_is_carried_only_while_nothing_could_hide_in_the_plan() {
    let world = World::new().await;
    for (code, carried_over_new_code) in [("a=1", true), ("a=?", false)] {
        let pull = world.proposed(plan("", code)).await;
        world.hub().approve(pull, "reviewer");
        world.settle().await;

        let other = world.hub().open("colleague", &[("README.md", code)]);
        world.merge(other).await;
        world.hub().rebase(pull);
        world.upload(pull, plan("", code)).await;
        assert_eq!(world.approvals(pull).await, ["reviewer (carried)"], "after a rebase");

        world.hub().push_to(pull, "author", &[("main.tf", "other code")]);
        world.hub().move_approvals(pull);
        world.upload(pull, plan("", code)).await;
        assert_eq!(world.approvals(pull).await.len(), usize::from(carried_over_new_code));
        assert_eq!(world.hub().status_comment(pull).contains("blind spots that could hide it"), !carried_over_new_code);
    }
}

#[tokio::test]
async fn a_review_stays_on_its_commit_when_github_moves_it() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    let old = world.hub().head(pull);
    world.hub().push_to(pull, "author", &[("main.tf", "evil")]);
    world.upload(pull, plan("", "a=evil")).await;
    // From a tab that still shows the old commit, and so after the new plan was posted.
    world.take_webhooks();
    let new = std::mem::replace(&mut world.hub().pulls.get_mut(&pull).unwrap().head, old);
    world.hub().approve(pull, "reviewer");
    world.hub().pulls.get_mut(&pull).unwrap().head = new;
    world.hub().move_approvals(pull);
    world.settle().await;
    assert!(world.approvals(pull).await.is_empty());
}

#[tokio::test]
async fn a_late_upload_for_an_older_head_is_never_current() {
    let world = World::new().await;
    let pull = world.hub().open("author", &[("main.tf", "old")]);
    let old = world.hub().head(pull);
    world.hub().push_to(pull, "author", &[("main.tf", "new")]);
    let current = world.upload(pull, plan("", "a=new")).await.id();
    world.server.post(&format!("{REPO}/plans?stack=prod&pr={pull}&commit={old}"), plan("", "a=old")).await.is(201);
    world.settle().await;
    assert_eq!(world.overview(pull).await["stacks"][0]["plan"]["id"], current);
}

#[tokio::test]
async fn the_merge_freezes_uploads_reviews_and_dismissals() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    let review = world.hub().approve(pull, "reviewer");
    let commit = world.hub().merge(pull, Style::Squash);
    // Before the service has heard of the merge.
    assert_eq!(world.upload(pull, plan("", "a=evil")).await.json["late"], true);
    world.hub().dismiss(pull, review);
    world.hub().approve(pull, "accomplice");
    world.settle().await;
    world.check(&commit, plan("", "a=evil")).await.verdict("mismatch");
    world.check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn a_new_base_branch_needs_a_new_plan_and_review() {
    let world = World::new().await;
    let tip = world.hub().tip("main");
    world.hub().set_branch("sandbox", &tip, "author");
    let pull = world.hub().open("author", &[("main.tf", "a")]);
    world.hub().retarget(pull, "sandbox");
    world.upload(pull, plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    world.settle().await;
    assert_eq!(world.conclusion(pull), "success");
    world.hub().retarget(pull, "main");
    world.settle().await;
    assert_eq!(world.conclusion(pull), "action_required");
    world.comment_has(pull, "waiting for a plan");
    world.upload(pull, plan("", "a=1")).await;
    world.comment_has(pull, "it was for another base branch");
}

#[tokio::test]
async fn two_required_approvals_take_two_people() {
    let world = World::with("[[policy]]\nrequired_approvals = 2", &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    (0..2).for_each(|_| _ = world.hub().approve(pull, "reviewer"));
    world.settle().await;
    world.comment_has(pull, "It has 1 of 2 required approvals");
    world.hub().approve(pull, "second");
    world.settle().await;
    assert_eq!(world.conclusion(pull), "success");
}

#[tokio::test]
async fn with_none_required_the_merge_approves_the_plan_that_was_current() {
    let world = World::with("[[policy]]\nrequired_approvals = 0", &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.upload(pull, plan("", "a=2")).await;
    assert_eq!(world.conclusion(pull), "success");
    let commit = world.merge(pull).await;
    assert_eq!(world.approvals(pull).await, ["author (merge)"]);
    world.check(&commit, plan("", "a=1")).await.verdict("mismatch");
    world.check(&commit, plan("", "a=2")).await.verdict("match");
}

#[tokio::test]
async fn a_bot_needs_no_approval_only_for_its_own_pushes() {
    let world = World::with("[[policy]]\nrequired_approvals_by_author = { 'Renovate[bot]' = 0 }", &[]).await;
    for (pusher, code, verdict) in [("renovate[bot]", "a=1", "match"), ("intruder", "b=1", "not_approved")] {
        let pull = world.hub().open("renovate[bot]", &[("main.tf", code)]);
        world.hub().push_to(pull, pusher, &[("other.tf", code)]);
        world.hub().push_to(pull, "renovate[bot]", &[("lock.tf", code)]);
        world.upload(pull, plan("", code)).await;
        let commit = world.merge(pull).await;
        world.check(&commit, plan("", code)).await.verdict(verdict);
    }
}
