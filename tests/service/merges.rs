//! From a commit to its pull request, whatever happens to the webhooks.

use crate::support::github::{Fault, Style};
use crate::support::plans::plan;
use crate::support::postgres::Database;
use crate::support::server::send;
use crate::support::world::{REPO, World, webhook};

async fn approved(world: &World, code: &str) -> i64 {
    let pull = world.hub().open("author", &[(&format!("{code}.tf"), code)]);
    (0..4)
        .for_each(|step| _ = world.hub().push_to(pull, "author", &[(&format!("{code}.tf"), &format!("step {step}"))]));
    world.upload(pull, plan("", code)).await;
    world.hub().approve(pull, "reviewer");
    pull
}

#[tokio::test]
async fn each_merge_style_is_found_with_every_webhook_dropped() {
    let world = World::new().await;
    for hidden in [false, true] {
        world.hub().hides_merge_commits = hidden;
        for style in [Style::Merge, Style::Squash, Style::Rebase] {
            let code = format!("{style:?}{hidden}=1");
            let pull = approved(&world, &code).await;
            let commit = world.hub().merge(pull, style);
            world.check(&commit, plan("", &code)).await.verdict("match");
        }
        let (first, second) = (format!("first{hidden}=1"), format!("second{hidden}=1"));
        for pull in [approved(&world, &first).await, approved(&world, &second).await] {
            world.hub().enqueue(pull);
        }
        let commit = world.hub().land_queue();
        world.check(&commit, plan("", &format!("{first} {second}"))).await.verdict("match");
    }
}

#[tokio::test]
async fn a_commit_that_github_has_not_tied_yet_is_a_503_and_wait_outlasts_it() {
    let world = World::on(Database::new().await, "[github]\npublish_delay_ms = 5", &[]).await;
    let pull = approved(&world, "a=1").await;
    world.hub().lagging = true;
    world.hub().hides_merge_commits = true;
    let commit = world.hub().merge(pull, Style::Squash);
    world.check(&commit, plan("", "a=1")).await.problem(503, "not_known_yet");
    world.check(&commit, plan("a=1", "a=1")).await.verdict("no_changes");

    let route = format!("{REPO}/checks?stack=prod&commit={commit}&wait=60");
    let calls = world.hub().calls.len();
    let catch_up = async {
        crate::support::until("the check has asked", async || (world.hub().calls.len() > calls).then_some(())).await;
        world.hub().lagging = false;
    };
    tokio::join!(world.server.post(&route, plan("", "a=1")), catch_up).0.verdict("match");
}

#[tokio::test]
async fn a_lagging_lookup_is_no_obstacle_while_github_names_the_merge_commit() {
    let world = World::new().await;
    let pull = approved(&world, "a=1").await;
    world.hub().lagging = true;
    let commit = world.hub().merge(pull, Style::Squash);
    world.check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn a_known_commit_needs_no_github_and_an_unknown_one_is_never_allowed_without_it() {
    let world = World::new().await;
    let (_, known) = world.merged(plan("", "a=1")).await;
    let pull = approved(&world, "b=1").await;
    let unknown = world.hub().merge(pull, Style::Squash);
    for fault in [Fault::Down, Fault::Limited(2)] {
        world.hub().fault = fault;
        world.check(&known, plan("", "a=1")).await.verdict("match");
        world.check(&unknown, plan("a=1", "a=1 b=1")).await.problem(503, "github_unavailable");
        world.send_plan(pull, "prod", plan("", "c=1")).await.problem(503, "github_unavailable");
    }
    world.hub().fault = Fault::None;
    let route = format!("{REPO}/checks?stack=prod&commit={unknown}&wait=30");
    world.server.post(&route, plan("a=1", "a=1 b=1")).await.verdict("match");
}

#[tokio::test]
async fn a_rate_limit_is_obeyed() {
    let world = World::new().await;
    let pull = approved(&world, "a=1").await;
    let commit = world.hub().merge(pull, Style::Squash);
    world.hub().fault = Fault::Limited(600);
    let refused = world.check(&commit, plan("", "a=1")).await.problem(503, "github_unavailable");
    assert_eq!(refused.headers["retry-after"], "600");
    let calls = world.hub().calls.len();
    world.check(&commit, plan("", "a=1")).await.problem(503, "github_unavailable");
    world.hub().outbox.retain(|delivery| delivery.event == "pull_request");
    world.settle().await;
    assert_eq!(world.hub().calls.len(), calls);
    assert_eq!(world.database.count("jobs WHERE key LIKE 'pull%' AND last_error LIKE '%rate limit%'").await, 1);
}

#[tokio::test]
async fn renames_and_transfers_keep_the_history_and_a_new_repository_gets_none() {
    let world = World::new().await;
    let (_, commit) = world.merged(plan("", "a=1")).await;
    let check = async |name: &str| {
        world.server.post(&format!("/v1/repos/{name}/checks?stack=prod&commit={commit}"), plan("", "a=1")).await
    };
    world.hub().rename("Acme/Platform", 7);
    world.take_webhooks();
    check("acme/platform").await.verdict("match");
    world.hub().rename("Globex/Platform", 8);
    world.settle().await;
    check("globex/platform").await.verdict("match");
    world.idle().await;

    world.hub().id = 2002;
    world.hub().pulls.clear();
    world.hub().rename("Globex/Platform", 8);
    world.hub().former_names.clear();
    world.settle().await;
    let route = format!("/v1/repos/globex/platform/checks?stack=prod&commit={commit}&wait=3");
    world.server.post(&route, plan("", "a=1")).await.verdict("no_plan");
    check("acme/unknown").await.problem(404, "not_installed");
}

#[tokio::test]
async fn a_delivery_is_stored_with_its_job_before_the_202_and_only_if_signed() {
    let world = World::new().await;
    world.hub().fault = Fault::Down;
    world.hub().open("author", &[("main.tf", "a")]);
    let delivery = world.take_webhooks().pop().unwrap();
    send(webhook(&world.server, &delivery).body("{}")).await.problem(401, "bad_signature");
    send(world.server.http.post(format!("{}/webhooks/github", world.server.url)).body("{}"))
        .await
        .problem(401, "bad_signature");
    assert_eq!(world.database.count("deliveries").await, 0);
    for _ in 0..2 {
        send(webhook(&world.server, &delivery)).await.is(202);
        assert_eq!(world.database.count("deliveries").await, 1);
        assert_eq!(world.database.count("jobs WHERE key = 'pull 1001 1' AND generation = 0").await, 1);
    }
}

#[tokio::test]
async fn shuffled_repeated_and_dropped_deliveries_freeze_the_same_approvals() {
    let world = World::with("[[policy]]\nrequired_approvals = 2", &[]).await;
    for seed in 0..12 {
        let (mut random, mut held) = (fastrand::Rng::with_seed(seed), Vec::new());
        let mut deliver_some = async || {
            held.extend(world.take_webhooks().into_iter().flat_map(|it| vec![it; random.usize(0..3)]));
            random.shuffle(&mut held);
            for delivery in held.split_off(random.usize(0..=held.len())) {
                send(webhook(&world.server, &delivery)).await.is(202);
            }
        };
        let code = format!("r{seed}=1");
        let pull = world.proposed(plan("", "other=1")).await;
        world.hub().approve(pull, "outdated");
        world.hub().push_to(pull, "author", &[("main.tf", &code)]);
        deliver_some().await;
        world.upload(pull, plan("", &code)).await;
        let dismissed = world.hub().approve(pull, "dismissed");
        world.hub().approve(pull, "carried");
        world.hub().review(pull, "convinced", "CHANGES_REQUESTED");
        deliver_some().await;
        world.hub().push_to(pull, "author", &[("README.md", &code)]);
        world.upload(pull, plan("", &code)).await;
        world.hub().move_approvals(pull);
        world.hub().dismiss(pull, dismissed);
        world.hub().approve(pull, "convinced");
        deliver_some().await;
        let commit = world.hub().merge(pull, [Style::Merge, Style::Squash, Style::Rebase][seed as usize % 3]);
        world.hub().approve(pull, "late");
        deliver_some().await;
        world.reconcile().await;
        deliver_some().await;
        assert!(world.overview(pull).await["pull"]["frozen_at"].is_string(), "seed {seed}");
        assert_eq!(world.approvals(pull).await, ["carried (carried)", "convinced (review)"], "seed {seed}");
        world.check(&commit, plan("", &code)).await.verdict("match");
        world.idle().await;
        assert_eq!(world.hub().app_comments(pull).len(), 1);
    }
}
