//! Which plan a commit answers to.

use crate::support::github::Style;
use crate::support::plans::plan;
use crate::support::server::Server;
use crate::support::until;
use crate::support::world::{REPO, World};

const EARLY: &str = "[[policy]]\napply_before_merge = true";

#[tokio::test]
async fn plans_are_united_and_different_effects_on_one_address_deny() {
    for (second_code, current, verdict) in
        [("a=2 b=1", "a=2 b=1", "match"), ("a=2 b=1", "a=2", "mismatch"), ("a=3", "a=3", "mismatch")]
    {
        let world = World::new().await;
        let pulls = [world.proposed(plan("a=1", "a=2")).await, world.proposed(plan("a=1", second_code)).await];
        pulls.iter().for_each(|pull| _ = world.hub().approve(*pull, "reviewer"));
        world.merge(pulls[0]).await;
        let check = world.check(&world.merge(pulls[1]).await, plan("a=1", current)).await.verdict(verdict);
        assert_eq!(check.text.contains("\"conflict\""), second_code == "a=3");
    }
}

#[tokio::test]
async fn a_plan_that_is_merged_later_or_elsewhere_authorizes_nothing() {
    let world = World::new().await;
    let (_, first) = world.merged(plan("", "a=1")).await;
    let (_, second) = world.merged(plan("", "a=1 b=1")).await;
    world.check(&first, plan("", "a=1 b=1")).await.verdict("mismatch");
    let other_stack =
        world.server.post(&format!("{REPO}/checks?stack=Prod&commit={second}"), plan("", "a=1 b=1")).await;
    other_stack.verdict("no_plan").has("These stacks have one: prod.");
    let open = world.proposed(plan("", "c=1")).await;
    world.hub().approve(open, "reviewer");
    let head = world.hub().head(open);
    world.check(&head, plan("", "c=1")).await.verdict("no_plan");
    world.check(&"f".repeat(40), plan("", "c=1")).await.verdict("no_plan");
    world.check(&second[..7], plan("", "c=1")).await.problem(400, "invalid_request");
}

#[tokio::test]
async fn an_applied_plan_is_spent_and_outcomes_are_told_once() {
    let world = World::new().await;
    let (_, commit) = world.merged(plan("a=1", "")).await;
    let check = world.check(&commit, plan("a=1", "")).await.verdict("match");
    world.check(&commit, plan("a=1", "")).await.verdict("match");
    for _ in 0..2 {
        world.server.outcome(&check, "applied").await.is(200);
    }
    world.server.outcome(&check, "failed").await.problem(409, "outcome_conflict");
    let denial = world.check(&commit, plan("a=1", "")).await.verdict("no_plan");
    world.server.outcome(&denial, "applied").await.problem(409, "outcome_conflict");
}

#[tokio::test]
async fn an_empty_targeted_plan_does_not_use_up_the_approval() {
    let world = World::new().await;
    let (_, commit) = world.merged(plan("old=1", "new=1")).await;
    let mut targeted = plan("old=1", "old=1");
    (targeted["resource_changes"], targeted["complete"]) = (serde_json::json!([]), false.into());
    let check = world.check(&commit, targeted).await.verdict("no_changes");
    world.server.outcome(&check, "applied").await.is(200);
    let docs = world.hub().open("author", &[("README.md", "Words.")]);
    let later = world.merge(docs).await;
    world.check(&later, plan("old=1", "")).await.verdict("mismatch");
    world.check(&later, plan("old=1", "new=1")).await.verdict("match");
}

#[tokio::test]
async fn a_force_push_stops_the_stack_until_an_admin_resets_it() {
    let world = World::new().await;
    let root = world.hub().tip("main");
    let (_, removed) = world.merged(plan("", "a=1")).await;
    world.check(&removed, plan("", "a=1")).await.verdict("match");
    world.hub().set_branch("main", &root, "cowboy");
    world.settle().await;
    let (_, commit) = world.merged(plan("a=1", "b=1")).await;
    world.check(&commit, plan("a=1", "b=1")).await.verdict("superseded").has("force-push");
    world.server.post(&format!("{REPO}/reset?stack=prod"), r#"{"reason": "history was cleaned"}"#).await.is(204);
    world.check(&removed, plan("", "a=1")).await.verdict("no_plan");
    world.check(&commit, plan("a=1", "b=1")).await.verdict("match");
    world.server.get("/v1/audit").await.has("stack.reset").has("history was cleaned");
}

#[tokio::test]
async fn a_pull_and_push_that_makes_the_old_tip_a_second_parent_is_no_force_push() {
    let world = World::new().await;
    let root = world.hub().tip("main");
    let (_, first) = world.merged(plan("", "a=1")).await;
    world.check(&first, plan("", "a=1")).await.verdict("match");
    {
        let (mut hub, now) = (world.hub(), time::OffsetDateTime::now_utc());
        let local = hub.git.commit(&[&root], [("README.md".into(), "Words.".into())].into(), "cowboy", now);
        let merge = hub.git.commit(&[&local, &first], Default::default(), "cowboy", now);
        hub.set_branch("main", &merge, "cowboy");
    }
    world.settle().await;
    let (_, commit) = world.merged(plan("a=1", "a=2")).await;
    world.check(&commit, plan("a=1", "a=2")).await.verdict("match");
    world.check(&first, plan("", "a=1")).await.verdict("superseded");
}

#[tokio::test]
async fn a_pull_request_from_before_the_service_was_installed_works() {
    let world = World::new().await;
    let old = world.hub().open("author", &[("old.tf", "a")]);
    let (old_head, old_base) = {
        let hub = world.hub();
        (hub.head(old), hub.tip("main"))
    };
    for step in 0..5 {
        let pull = world.hub().open("author", &[("README.md", &step.to_string())]);
        world.hub().merge(pull, Style::Merge);
    }
    world.take_webhooks();
    let (_, first) = world.merged(plan("", "a=1")).await;
    world
        .server
        .post(&format!("{REPO}/plans?stack=prod&pr={old}&commit={old_head}&base={old_base}"), plan("", "b=1"))
        .await
        .is(201);
    world.idle().await;
    world.hub().approve(old, "reviewer");
    world.check(&world.merge(old).await, plan("", "a=1 b=1")).await.verdict("match");
    world.check(&first, plan("", "a=1")).await.verdict("superseded");
}

#[tokio::test]
async fn a_head_may_be_applied_before_the_merge_while_it_is_approved_and_up_to_date() {
    let world = World::with(EARLY, &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    let head = world.hub().head(pull);
    world.check(&head, plan("", "a=1")).await.verdict("not_approved");
    // No webhook is delivered: the reviews are read afresh.
    let review = world.hub().approve(pull, "reviewer");
    world.check(&head, plan("", "a=1")).await.verdict("match");
    world.hub().dismiss(pull, review);
    world.check(&head, plan("", "a=1")).await.verdict("not_approved");
    world.hub().approve(pull, "reviewer");
    world.merged(plan("", "")).await;
    world.check(&head, plan("", "a=1")).await.verdict("no_plan").has("doesn't contain the tip");
}

#[tokio::test]
async fn a_queue_commit_answers_to_every_pull_request_ahead_of_it() {
    let world = World::with(EARLY, &[]).await;
    let pulls = [world.proposed(plan("", "a=1")).await, world.proposed(plan("", "b=1")).await];
    pulls.iter().for_each(|pull| _ = world.hub().approve(*pull, "reviewer"));
    let [first, second] = pulls.map(|pull| world.hub().enqueue(pull));
    world.settle().await;
    world.check(&first, plan("", "a=1 b=1")).await.verdict("mismatch");
    let check = world.check(&second, plan("", "a=1 b=1")).await.verdict("match");
    world.server.outcome(&check, "applied").await.is(200);
    let commit = world.hub().land_queue();
    world.settle().await;
    world.check(&commit, plan("a=1 b=1", "a=1 b=1")).await.verdict("no_changes");
    assert!(world.server.get("/v1/outstanding").await.items().is_empty());
}

#[tokio::test]
async fn without_an_app_an_admin_approves_and_a_check_names_the_uploaded_commit() {
    let (server, _) = Server::plain("").await;
    let upload = async |commit: &str, code| {
        server.post(&format!("{REPO}/plans?pr=1&commit={commit}"), plan("", code)).await.is(201).id()
    };
    let check = async |commit: &str, code| server.post(&format!("{REPO}/checks?commit={commit}"), plan("", code)).await;
    check("c1", "a=1").await.verdict("no_plan");
    check("c1", "").await.verdict("no_changes");
    let id = upload("c1", "a=1").await;
    check("c1", "a=1").await.verdict("not_approved").has(&id);
    server.approve("plans", &id).await.is(201);
    check("c1", "a=1").await.verdict("match");
    check("c1", "a=2").await.verdict("mismatch");
    upload("c1", "a=2").await;
    check("c1", "a=2").await.verdict("not_approved");
    upload("c1", "a=1").await;
    check("c1", "a=1").await.verdict("match");

    server.approve("plans", &upload("c2", "b=1").await).await.is(201);
    check("c2", "b=1").await.verdict("match");
    check("c1", "").await.verdict("no_changes");
    check("c1", "a=1").await.verdict("superseded");
    check("c2", "b=1").await.verdict("match");
}

#[tokio::test]
async fn opening_a_pull_request_is_not_the_merge_that_approves_it() {
    let world = World::with(&format!("{EARLY}\nrequired_approvals = 0"), &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    let head = world.hub().head(pull);
    let queued = world.hub().enqueue(pull);
    world.check(&head, plan("", "a=1")).await.verdict("not_approved");
    world.check(&queued, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn an_unreviewed_pull_request_cannot_hide_in_a_blind_spot() {
    for (reviewer, verdict) in [("reviewer", "match"), ("reader", "unreviewed_code")] {
        let world = World::new().await;
        let blind = world.proposed(plan("", "a=?")).await;
        world.hub().approve(blind, "reviewer");
        let quiet = world.hub().open("colleague", &[("locals.tf", "port = 22")]);
        world.hub().approve(quiet, reviewer);
        world.merge(quiet).await;
        world.check(&world.merge(blind).await, plan("", "a=?")).await.verdict(verdict);
    }
}

#[tokio::test]
async fn a_review_dismissed_just_before_the_merge_does_not_vouch_for_the_source() {
    let world = World::new().await;
    let blind = world.proposed(plan("", "a=?")).await;
    world.hub().approve(blind, "reviewer");
    let quiet = world.hub().open("colleague", &[("locals.tf", "port = 22")]);
    world.send_plan(quiet, "other", plan("", "b=1")).await.is(201);
    let review = world.hub().approve(quiet, "reviewer");
    world.settle().await;
    world.hub().dismiss(quiet, review);
    world.merge(quiet).await;
    world.check(&world.merge(blind).await, plan("", "a=?")).await.verdict("unreviewed_code");
}

#[tokio::test]
async fn a_stale_or_missing_answer_from_github_is_no_force_push() {
    let world = World::new().await;
    let root = world.hub().tip("main");
    let (_, first) = world.merged(plan("", "a=1")).await;
    world.check(&first, plan("", "a=1")).await.verdict("match");
    for tip in [&root, &first] {
        world.hub().set_branch("main", tip, "stale-replica");
        world.settle().await;
    }
    let pull = world.proposed(plan("a=1", "a=2")).await;
    world.hub().approve(pull, "reviewer");
    world.hub().broken = Some(("/compare/", 404));
    let second = world.merge(pull).await;
    world.hub().broken = None;
    world.check(&second, plan("a=1", "a=2")).await.verdict("match");

    let pull = world.proposed(plan("a=2", "a=3")).await;
    world.hub().approve(pull, "reviewer");
    let third = world.hub().merge(pull, Style::Squash);
    world.hub().git.branches.insert("main".into(), second);
    world.check(&third, plan("a=2", "a=3")).await.problem(503, "not_known_yet");
    world.hub().git.branches.insert("main".into(), third.clone());
    world.check(&third, plan("a=2", "a=3")).await.verdict("match");
}

#[tokio::test]
async fn a_diff_that_github_gives_up_on_is_no_dead_end() {
    let world = World::new().await;
    world.hub().broken = Some(("/files", 422));
    let (_, commit) = world.merged(plan("", "a=1")).await;
    world.check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn two_pull_requests_may_share_a_merge_commit() {
    let world = World::new().await;
    let pulls = [world.proposed(plan("", "a=1")).await, world.proposed(plan("", "a=1 b=1")).await];
    pulls.iter().for_each(|pull| _ = world.hub().approve(*pull, "reviewer"));
    let commit = {
        let mut hub = world.hub();
        let commit = hub.merge(pulls[1], Style::Merge);
        let (outer, inner) = (hub.pulls[&pulls[1]].clone(), hub.pulls.get_mut(&pulls[0]).unwrap());
        (inner.merged_at, inner.landed) = (outer.merged_at, outer.landed);
        commit
    };
    world.check(&commit, plan("", "a=1 b=1")).await.verdict("match");
}

#[tokio::test]
async fn approved_values_come_from_the_last_merge_however_long_the_stack_was_idle() {
    let world = World::new().await;
    // Uploaded in one order, and merged in the other.
    let (last, first) = (world.proposed(plan("", "a=1")).await, world.proposed(plan("", "b=1")).await);
    let mut merges = Vec::new();
    for pull in [first, last] {
        world.hub().approve(pull, "reviewer");
        let commit = world.merge(pull).await;
        merges.push((commit, world.overview(pull).await["plans"][0]["id"].clone()));
    }
    let tip =
        (0..210).map(|number| world.hub().push("main", "author", &[("notes", &number.to_string())])).last().unwrap();
    merges.push((tip, merges[1].1.clone()));
    world.merged(plan("", "later=1")).await;
    for (commit, id) in merges {
        let route = format!("{REPO}/approved?stack=prod&commit={commit}");
        let answer =
            until("the history is known", async || Some(world.server.get(&route).await).filter(|it| it.status != 503));
        assert_eq!(answer.await.is(200).json["plan"], id);
    }
}
