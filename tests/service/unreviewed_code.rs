//! What a plan doesn't show is covered only by the review of the code.

use serde_json::Value;

use crate::support::plans::{pair, plan, with_phantom};
use crate::support::world::World;

fn only_a_phantom() -> Value {
    with_phantom(plan("", ""))
}

#[tokio::test]
async fn another_zip_under_the_same_hash_needs_an_approved_plan() {
    let world = World::new().await;
    let swapped = pair("lambda-filename-in-empty-plan", "current");
    let commit = world.push("cowboy", "lambda.tf").await;
    world.final_check(&commit, &swapped).await.verdict("no_plan");
    let (_, commit) = world.merged(pair("lambda-filename-in-empty-plan", "approved")).await;
    world.check(&commit, &swapped).await.verdict("mismatch");
}

#[tokio::test]
async fn a_phantom_needs_no_approval_until_there_is_unreviewed_code() {
    let world = World::new().await;
    world.start_applied().await;
    let reviewed = world.hub().open("author", &[("main.tf", "a")]);
    world.hub().approve(reviewed, "reviewer");
    world.merge(reviewed).await;
    let commit = world.push("cowboy", "README.md").await;
    world.check(&commit, only_a_phantom()).await.verdict("match").authority("no_changes");

    world.push("cowboy", "policy.json").await;
    let later = world.push("cowboy", "README.md").await;
    let denial = world.check(&later, only_a_phantom()).await.verdict("unreviewed_code").has("a direct push");
    world.server.approve("checks", &denial.id()).await.is(201);
    world.check(&later, only_a_phantom()).await.verdict("match").authority("admin (admin)");
    world.check(&world.push("cowboy", "README.md").await, only_a_phantom()).await.verdict("match");

    let unreviewed = world.hub().open("author", &[("main.tf", "b")]);
    world.check(&world.merge(unreviewed).await, only_a_phantom()).await.verdict("unreviewed_code");
}

#[tokio::test]
async fn any_file_but_markdown_can_fill_a_blind_spot() {
    for (file, verdict) in [
        ("init.sh", "unreviewed_code"),
        ("policy.json", "unreviewed_code"),
        ("values.yaml", "unreviewed_code"),
        ("docs/README.md", "match"),
    ] {
        let world = World::new().await;
        world.merged(plan("", "a=?")).await;
        world.check(&world.push("cowboy", file).await, plan("", "a=?")).await.verdict(verdict);
    }
}

#[tokio::test]
async fn the_policy_narrows_a_stacks_files() {
    let world = World::with("[[policy]]\nstacks = 'prod'\nfiles = ['main.tf', 'modules']", &[]).await;
    world.merged(plan("", "a=?")).await;
    let elsewhere = world.push("cowboy", "staging/main.tf").await;
    let inside = world.push("cowboy", "modules/app/init.sh").await;
    world.check(&inside, plan("", "a=?")).await.verdict("unreviewed_code");
    world.check(&elsewhere, plan("", "a=?")).await.verdict("match");
}

#[tokio::test]
async fn a_review_vouches_only_for_the_code_that_it_saw() {
    for (pushed_later, verdict) in [("locals.tf", "unreviewed_code"), ("CHANGES.md", "match")] {
        let world = World::new().await;
        world.merged(plan("", "a=?")).await;
        let other = world.hub().open("colleague", &[("README.md", "Words."), ("outputs.tf", "a")]);
        world.hub().approve(other, "reviewer");
        world.hub().push_to(other, "colleague", &[(pushed_later, "a")]);
        world.hub().move_approvals(other);
        world.check(&world.merge(other).await, plan("", "a=?")).await.verdict(verdict);
    }
}

#[tokio::test]
async fn a_merge_that_the_policy_permits_is_not_unreviewed() {
    let policy = "[[policy]]\nrequired_approvals_by_author = { 'renovate[bot]' = 0 }";
    let world = World::with(policy, &[]).await;
    world.merged(plan("", "a=?")).await;
    let bump = world.hub().open("renovate[bot]", &[("other/.terraform.lock.hcl", "a")]);
    let bumped = world.merge(bump).await;
    let hijacked = world.hub().open("renovate[bot]", &[("other/.terraform.lock.hcl", "b")]);
    world.hub().push_to(hijacked, "cowboy", &[("locals.tf", "a")]);
    world.check(&world.merge(hijacked).await, plan("", "a=?")).await.verdict("unreviewed_code");
    world.check(&bumped, plan("", "a=?")).await.verdict("match");
}

#[tokio::test]
async fn a_merge_by_hand_is_a_direct_push_if_it_holds_anything_else() {
    for (slipped_in, verdict) in [(&[][..], "match"), (&[("locals.tf", "a")], "unreviewed_code")] {
        let world = World::new().await;
        let pull = world.proposed(plan("", "a=?")).await;
        world.hub().approve(pull, "reviewer");
        let commit = world.hub().merge_by_hand(pull, "author", slipped_in);
        world.final_check(&commit, plan("", "a=?")).await.verdict(verdict);
    }
}

#[tokio::test]
async fn a_push_cannot_narrow_the_files_for_itself() {
    let world = World::new().await;
    world.merged(plan("", "a=?")).await;
    let narrowed = (".github/planparity.toml", "[[policy]]\nfiles = 'nothing'");
    world.hub().push("main", "cowboy", &[narrowed, ("locals.tf", "a")]);
    world.check(&world.push("cowboy", "README.md").await, plan("", "a=?")).await.verdict("unreviewed_code");
}

#[tokio::test]
async fn an_admin_who_approves_one_stacks_plan_accepts_no_code_for_another() {
    let world = World::new().await;
    world.merged(plan("", "a=?")).await;
    let pull = world.hub().open("cowboy", &[("prod/locals.tf", "a"), ("dev/main.tf", "a")]);
    world.server.approve("plans", &world.send_plan(pull, "dev", plan("", "d=1")).await.is(201).id()).await.is(201);
    let commit = world.merge(pull).await;
    world.check(&commit, plan("", "a=?")).await.verdict("unreviewed_code");
    world.check_stack("dev", &commit, plan("", "d=1")).await.verdict("match");
}

#[tokio::test]
async fn a_merge_that_a_git_pull_made_a_second_parent_is_still_followed() {
    let world = World::new().await;
    world.start_applied().await;
    let before = world.hub().tip("main");
    let pull = world.proposed(plan("", "a=?")).await;
    world.hub().approve(pull, "reviewer");
    let pushed = {
        let mut hub = world.hub();
        let merged = hub.merge(pull, crate::support::github::Style::Squash);
        hub.set_branch("local", &before, "writer");
        let own = hub.push("local", "writer", &[("README.md", "Words.")]);
        let files = hub.tree(&merged);
        let pulled = hub.git.commit(&[&own, &merged], files, "writer", time::OffsetDateTime::now_utc());
        hub.set_branch("main", &pulled, "writer");
        pulled
    };
    world.check(&pushed, plan("", "a=?")).await.verdict("match");
}
