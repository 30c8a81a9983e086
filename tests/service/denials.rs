//! Approving a denial.

use crate::support::plans::plan;
use crate::support::until;
use crate::support::world::{REPO, World};

/// A merged pull request, its commit, and the id of a denial of `a=2` there.
async fn denied(policy: &str) -> (World, i64, String, String) {
    let world = World::with(policy, &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    ["reviewer", "sre-1", "sre-2"].iter().for_each(|login| _ = world.hub().approve(pull, login));
    let commit = world.merge(pull).await;
    let id = world.check(&commit, plan("", "a=2")).await.verdict("mismatch").id();
    (world, pull, commit, id)
}

#[tokio::test]
async fn only_someone_who_could_approve_the_pull_request_approves_exactly_that_plan() {
    let (world, pull, commit, id) = denied("").await;
    for (login, rest, why) in
        [("Author", &*id, "author of a change"), ("reader", &id, "write access"), ("reviewer", "it", "CHECK_ID")]
    {
        world.command(pull, login, rest).await;
        world.comment_has(pull, why);
    }
    let innocent = world.hub().comment(pull, "reviewer", "Thanks!");
    world.hub().edit_comment(innocent, Some("author"), &format!("/planparity approve {id}"));
    world.settle().await;
    world.comment_has(pull, "An edited comment doesn't count");
    world.check(&commit, plan("", "a=2")).await.verdict("mismatch");

    world.hub().comment(pull, "reviewer", &format!("  /planparity approve {id} the image was rebuilt\r\n"));
    world.take_webhooks();
    world.reconcile().await;
    world.check(&commit, plan("", "a=3")).await.verdict("mismatch");
    world.check(&commit, plan("", "a=2")).await.verdict("match");
    let check = world.server.get(&format!("/v1/checks/{id}")).await.json;
    assert_eq!(
        [&check["approvals"][0]["kind"], &check["approvals"][0]["reason"]],
        ["difference", "the image was rebuilt"]
    );
    world.server.get("/v1/audit").await.has("check.approved").has("user:reviewer");
    assert_eq!(world.hub().app_comments(pull).len(), 1);
}

#[tokio::test]
async fn an_approved_denial_holds_for_one_stack_and_commit_for_a_day_and_one_apply() {
    let (world, _, commit, id) = denied("").await;
    world.server.approve("checks", &id).await.is(201);
    world.server.post(&format!("{REPO}/checks?stack=other&commit={commit}"), plan("", "a=2")).await.verdict("no_plan");
    world.database.execute("UPDATE checks SET approved_at = approved_at - interval '25 hours'").await;
    let again = world.check(&commit, plan("", "a=2")).await.verdict("mismatch");
    world.server.approve("checks", &again.id()).await.is(201);
    let docs = world.hub().open("author", &[("README.md", "Words.")]);
    world.check(&world.merge(docs).await, plan("", "a=2")).await.verdict("mismatch");
    let allowed = world.check(&commit, plan("", "a=2")).await.verdict("match");
    world.server.outcome(&allowed, "applied").await.is(200);
    world.check(&commit, plan("", "a=2")).await.verdict("no_plan");
}

#[tokio::test]
async fn a_denial_needs_as_many_approvers_as_the_pull_request_did() {
    let (world, pull, commit, id) = denied("[[policy]]\nrequired_approvals = 2\napprovers = ['acme/sre']").await;
    for login in ["reviewer", "sre-1", "SRE-1"] {
        world.command(pull, login, &id).await;
    }
    world.comment_has(pull, "1 of 2 approvals so far");
    world.check(&commit, plan("", "a=2")).await.verdict("mismatch");
    world.command(pull, "sre-2", &id).await;
    world.check(&commit, plan("", "a=2")).await.verdict("match");
}

#[tokio::test]
async fn an_emergency_approver_suffices_but_must_give_a_reason() {
    let (world, pull, commit, id) =
        denied("[[policy]]\nrequired_approvals = 2\nemergency_approvers = ['@Author']").await;
    world.command(pull, "author", &id).await;
    world.comment_has(pull, "needs a reason");
    world.command(pull, "author", &format!("{id}\nThe site is down.")).await;
    world.check(&commit, plan("", "a=2")).await.verdict("match");
    world.server.get("/v1/audit").await.has("check.approved_in_emergency").has("The site is down.");
}

#[tokio::test]
async fn someone_who_works_alone_approves_their_own_denial() {
    let (world, pull, commit, id) = denied("[[policy]]\nrequired_approvals = 0").await;
    world.command(pull, "author", &id).await;
    world.check(&commit, plan("", "a=2")).await.verdict("match");
}

#[tokio::test]
async fn a_job_that_waits_on_one_replica_goes_on_when_another_hears_the_approval() {
    let (world, pull, commit, _) = denied("").await;
    let (replica, route, current) =
        (world.replica().await, format!("{REPO}/checks?stack=prod&commit={commit}"), plan("", "a=3"));
    let waiting = format!("{route}&wait=60");
    let approve = async {
        until("the denial is recorded", async || (world.database.count("checks").await == 2).then_some(())).await;
        // Asking again with the same plan gives the same denial.
        let id = world.server.post(&route, &current).await.verdict("mismatch").id();
        world.command(pull, "reviewer", &id).await;
    };
    tokio::join!(replica.post(&waiting, &current), approve).0.verdict("match");
    assert_eq!(world.database.count("checks").await, 3);
}

#[tokio::test]
async fn an_errored_plan_is_refused_and_cannot_be_approved() {
    let (world, pull, commit, _) = denied("").await;
    let mut errored = plan("", "a=1");
    errored["errored"] = true.into();
    world.send_plan(pull, "prod", &errored).await.problem(400, "errored_plan");
    let id = world.check(&commit, errored).await.verdict("errored").id();
    world.server.approve("checks", &id).await.problem(409, "not_approvable");
}

#[tokio::test]
async fn an_author_cannot_approve_their_unreviewed_change_at_someone_elses_commit() {
    let world = World::new().await;
    let (_, applied) = world.merged(plan("", "")).await;
    world.check(&applied, plan("", "")).await.verdict("no_changes");
    let sneaked = world.hub().open("sneak", &[("evil.tf", "a")]);
    world.merge(sneaked).await;
    let docs = world.hub().open("author", &[("README.md", "Words.")]);
    world.hub().approve(docs, "reviewer");
    let commit = world.merge(docs).await;
    let id = world.check(&commit, plan("", "evil=1")).await.verdict("no_plan").id();
    world.command(docs, "sneak", &id).await;
    world.comment_has(docs, "author of a change");
    world.check(&commit, plan("", "evil=1")).await.verdict("no_plan");
}
