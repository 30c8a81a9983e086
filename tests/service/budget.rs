//! What the service costs of GitHub's rate limit. A 304 is free.

use futures_util::future::join_all;

use crate::support::plans::plan;
use crate::support::postgres::Database;
use crate::support::until;
use crate::support::world::{REPO, World};

/// Twenty jobs wait for a push of twenty commits. Returns the counted calls.
async fn cost_of_a_push(world: &World, is_listed: bool) -> usize {
    world.hub().page_size = 100;
    let (_, applied) = world.merged(plan("", "a=1")).await;
    for stack in 0..20 {
        world.check_stack(&format!("s{stack}"), &applied, plan("", "")).await.verdict("no_changes");
    }
    world.idle().await;
    let before = world.hub().quota_used;
    world.hub().activity_lags = !is_listed;
    let commits = world.hub().push_many("main", "cowboy", 20, "main.tf");
    let job = async |(stack, commit): (usize, &String)| {
        let route = format!("{REPO}/checks?stack=s{stack}&commit={commit}&wait=6");
        world.server.post(&route, plan("", "b=1")).await.verdict("no_plan");
    };
    tokio::join!(join_all(commits.iter().enumerate().map(job)), world.settle());
    world.idle().await;
    let cost = world.hub().quota_used - before;
    println!("{cost} counted calls");
    cost
}

#[tokio::test]
async fn a_push_of_twenty_commits_with_twenty_waiting_jobs_costs_under_a_hundred_calls() {
    assert!(cost_of_a_push(&World::new().await, true).await < 100);
}

#[tokio::test]
async fn so_it_does_while_github_does_not_list_the_push() {
    let world = World::on(Database::new().await, "[github]\npublish_delay_ms = 5\ndirect_push_seconds = 2", &[]).await;
    assert!(cost_of_a_push(&world, false).await < 100);
}

#[tokio::test]
async fn a_waiting_check_makes_no_call() {
    let world = World::with("[[policy]]\napply_before_merge = true", &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.settle().await;
    let head = world.hub().head(pull);
    let current = plan("", "a=1");
    world.check(&head, &current).await.verdict("not_approved");
    world.idle().await;
    world.hub().calls.clear();

    let route = format!("{REPO}/checks?stack=prod&commit={head}&wait=5");
    let other_changes = async {
        until("the check has asked", async || (world.hub().calls.len() >= 3).then_some(())).await;
        for _ in 0..5 {
            world.database.execute("SELECT pg_notify('planparity', id::text) FROM repositories").await;
        }
    };
    tokio::join!(world.server.post(&route, &current), other_changes).0.verdict("not_approved");
    let calls = world.hub().calls.clone();
    assert_eq!(calls.len(), 3, "{calls:#?}");
}

#[tokio::test]
async fn a_waiting_head_goes_on_when_its_review_comes() {
    let world = World::with("[[policy]]\napply_before_merge = true", &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    let route = format!("{REPO}/checks?stack=prod&commit={}&wait=60", world.hub().head(pull));
    let review = async {
        until("it is denied", async || (world.database.count("checks").await == 1).then_some(())).await;
        world.hub().approve(pull, "reviewer");
        world.settle().await;
    };
    tokio::join!(world.server.post(&route, plan("", "a=1")), review).0.verdict("match");
}

#[tokio::test]
async fn an_idle_repository_costs_nothing_but_three_calls_for_each_new_token() {
    let world = World::new().await;
    world.merged(plan("", "a=1")).await;
    world.proposed(plan("", "b=1")).await;
    world.settle().await;
    world.reconcile().await;
    let before = world.hub().quota_used;
    world.hub().calls.clear();
    for _ in 0..12 {
        world.reconcile().await;
    }
    assert_eq!(world.hub().quota_used, before);
    // GitHub ties an ETag to the token, which lasts an hour. Then each distinct question counts once.
    let distinct = std::collections::BTreeSet::from_iter(world.hub().calls.clone());
    assert_eq!(distinct.len(), 3, "{distinct:#?}");
}
