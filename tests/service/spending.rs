//! Every allow names its authority, and an approval is used once.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::plans::{plan, resources, with_drift};
use crate::support::server::Server;
use crate::support::world::{REPO, World};

/// The plan to make `a=1` again, after someone has deleted it by hand.
fn after_deletion() -> Value {
    with_drift(plan("", "a=1"), &resources("a=1"), &resources(""))
}

#[tokio::test]
async fn the_authority_is_in_the_answer_the_stored_check_and_the_audit_log() {
    let world = World::new().await;
    let (pull, commit) = world.merged(plan("", "a=1")).await;
    assert_eq!(world.check(&commit, plan("", "a=2")).await.verdict("mismatch").json["authority"], Value::Null);
    let allowed = world.check(&commit, plan("", "a=1")).await.verdict("match");
    let uploaded = &world.overview(pull).await["plans"][0]["id"];
    let expected = json!({ "kind": "review", "plans": [uploaded], "approvers": ["reviewer"] });
    assert_eq!(allowed.json["authority"], expected);
    for route in ["checks", "audit"] {
        assert_eq!(world.server.get(&format!("/v1/{route}/{}", allowed.id())).await.json["authority"], expected);
    }
    world.check(&commit, plan("a=1", "a=1")).await.verdict("no_changes").authority("no_changes");
}

#[tokio::test]
async fn a_merge_and_report_mode_are_authorities_too() {
    let world = World::with("[[policy]]\nrequired_approvals = 0\nmode = 'report'", &[]).await;
    let commit = world.merge(world.proposed(plan("", "a=1")).await).await;
    world.check(&commit, plan("", "a=1")).await.verdict("match").authority("merge author");
    world.check(&commit, plan("", "a=2")).await.is(200).has("mismatch").authority("report_mode");
}

#[tokio::test]
async fn an_apply_spends_the_plan_that_its_approval_was_carried_from() {
    let (server, _database) = Server::plain("").await;
    let upload = async |plan: Value| server.post(&format!("{REPO}/plans?pr=1&commit=c1"), plan).await.is(201).id();
    let check = async |plan: Value| server.post(&format!("{REPO}/checks?commit=c1"), plan).await;
    server.approve("plans", &upload(plan("", "a=1")).await).await.is(201);
    upload(plan("", "a=1")).await;
    let allowed = check(plan("", "a=1")).await.verdict("match").authority("admin (admin)");
    server.outcome(&allowed, "applied").await.is(200);
    upload(plan("", "a=1")).await;
    check(plan("", "a=1")).await.verdict("not_approved");
}

#[tokio::test]
async fn a_newer_approved_denial_ends_the_older_and_an_apply_ends_all() {
    let world = World::new().await;
    let (_, commit) = world.merged(plan("", "a=1")).await;
    let older = world.check(&commit, plan("", "a=2")).await.verdict("mismatch").id();
    let newer = world.check(&commit, plan("", "a=3")).await.verdict("mismatch").id();
    for id in [&older, &newer] {
        world.server.approve("checks", id).await.is(201);
    }
    world.check(&commit, plan("", "a=2")).await.verdict("mismatch");
    world.server.approve("checks", &older).await.problem(409, "not_approvable");
    world.server.outcome(&world.check(&commit, plan("", "a=3")).await.verdict("match"), "applied").await.is(200);
    for again in ["a=1", "a=2", "a=3"] {
        world.check(&commit, plan("", again)).await.verdict("no_plan");
    }
}

#[tokio::test]
async fn the_reviewed_plans_apply_ends_an_approved_denial() {
    let world = World::new().await;
    let (_, commit) = world.merged(plan("", "a=1")).await;
    let denial = world.check(&commit, plan("", "a=1 b=1")).await.verdict("mismatch").id();
    world.server.approve("checks", &denial).await.is(201);
    let reviewed = world.check(&commit, plan("", "a=1")).await.verdict("match").authority("review reviewer");
    world.server.outcome(&reviewed, "applied").await.is(200);
    world.check(&commit, plan("a=1", "a=1 b=1")).await.verdict("no_plan");
}

#[tokio::test]
async fn without_an_outcome_drift_shows_that_a_plan_was_used() {
    let world = World::new().await;
    let (_, commit) = world.merged(plan("", "a=1")).await;
    world.check(&commit, plan("", "a=1")).await.verdict("match");
    // The apply may not have happened, so the plan still holds.
    let later = world.push("cowboy", "README.md").await;
    world.check(&later, plan("", "a=1")).await.verdict("match");
    world.check(&later, after_deletion()).await.verdict("no_plan");
    // A refresh removes the drift, but not what it showed.
    world.check(&later, plan("", "a=1")).await.verdict("no_plan");
}

#[tokio::test]
async fn drift_ends_an_approved_denial_too() {
    let world = World::new().await;
    let commit = world.push("cowboy", "main.tf").await;
    let denial = world.final_check(&commit, plan("", "a=1")).await.verdict("no_plan").id();
    world.server.approve("checks", &denial).await.is(201);
    world.check(&commit, plan("", "a=1")).await.verdict("match");
    world.check(&commit, after_deletion()).await.verdict("no_plan");
    world.check(&commit, plan("", "a=1")).await.verdict("no_plan");
}

#[tokio::test]
async fn six_approvals_at_once_make_one_audit_entry() {
    let world = World::new().await;
    let (_, commit) = world.merged(plan("", "a=1")).await;
    let denial = world.check(&commit, plan("", "a=2")).await.verdict("mismatch").id();
    for answer in join_all((0..6).map(|_| world.server.approve("checks", &denial))).await {
        answer.is(201);
    }
    assert_eq!(world.database.count("audit WHERE action LIKE 'check.%approved%'").await, 1);
}

#[tokio::test]
async fn an_empty_upload_in_between_does_not_hide_that_a_plan_was_applied() {
    let (server, _database) = Server::plain("").await;
    let upload = async |plan: Value| server.post(&format!("{REPO}/plans?pr=1&commit=c1"), plan).await.is(201).id();
    let check = async |plan: Value| server.post(&format!("{REPO}/checks?commit=c1"), plan).await;
    server.approve("plans", &upload(plan("", "a=1")).await).await.is(201);
    check(plan("", "a=1")).await.verdict("match");
    upload(plan("a=1", "a=1")).await;
    check(plan("a=1", "a=1")).await.verdict("no_changes");
    upload(plan("", "a=1")).await;
    check(plan("", "a=1")).await.verdict("not_approved");
}

#[tokio::test]
async fn the_rest_of_a_plan_can_follow_an_approved_apply_of_a_part() {
    let world = World::new().await;
    let (pull, commit) = world.merged(plan("", "a=1 b=1")).await;
    let mut targeted = plan("", "a=1");
    targeted["complete"] = false.into();
    world.command(pull, "reviewer", &world.check(&commit, &targeted).await.verdict("mismatch").id()).await;
    world.server.outcome(&world.check(&commit, &targeted).await.verdict("match"), "applied").await.is(200);
    assert_eq!(world.server.get("/v1/outstanding").await.items().len(), 1);
    world.check(&commit, plan("a=1", "a=1 b=1")).await.verdict("remainder");
}
