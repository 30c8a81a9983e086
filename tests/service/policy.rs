//! Policy, in the server's configuration and in the repository.

use crate::support::plans::plan;
use crate::support::world::World;

const FILE: &str = ".github/planparity.toml";

#[tokio::test]
async fn approvers_are_users_and_teams_and_destroys_need_more() {
    let policy = "[[policy]]\nstacks = 'pro*'\napprovers = ['Lead', 'acme/sre']\nextra_approvals_to_destroy = 1";
    let world = World::with("", &[(FILE, policy)]).await;
    let pull = world.proposed(plan("a=1", "a=2")).await;
    world.hub().approve(pull, "reviewer");
    world.settle().await;
    world.comment_has(pull, "not among this stack's approvers");
    world.hub().approve(pull, "sre-1");
    world.settle().await;
    assert_eq!(world.conclusion(pull), "success");

    let pull = world.proposed(plan("a=1", "")).await;
    world.hub().approve(pull, "sre-1");
    world.settle().await;
    world.comment_has(pull, "It has 1 of 2 required approvals");
    world.hub().approve(pull, "lead");
    world.settle().await;
    assert_eq!(world.conclusion(pull), "success");
}

#[tokio::test]
async fn a_plan_past_the_maximum_age_is_not_approved() {
    let world = World::with("[[policy]]\nmax_age_hours = 48", &[]).await;
    let (_, commit) = world.merged(plan("", "a=1")).await;
    world.database.execute("UPDATE plans SET uploaded_at = now() - interval '49 hours'").await;
    world.check(&commit, plan("", "a=1")).await.verdict("not_approved").has("older than the 48 hours");
    world.database.execute("UPDATE plans SET uploaded_at = now() - interval '47 hours'").await;
    world.check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn report_mode_lets_the_apply_go_ahead_and_counts_what_would_deny() {
    let world = World::with("", &[(FILE, "[[policy]]\nmode = 'report'")]).await;
    for (approved, current) in [("a=1 b=1", "a=2 b=2"), ("a=3", "a=4")] {
        let (_, commit) = world.merged(plan("", approved)).await;
        let check = world.check(&commit, plan("", current)).await.is(200);
        assert_eq!((&check.json["enforced"], &check.json["allowed"]), (&false.into(), &false.into()));
        assert_eq!(check.json["verdict"], "mismatch");
        world.server.outcome(&check, "applied").await.is(200);
    }
    let causes = world.server.get("/v1/denials?repository=acme/infra").await;
    let rows: Vec<_> =
        causes.items().iter().map(|it| format!("{} {} {}", it["address"], it["path"], it["denials"])).collect();
    assert_eq!(rows, [r#""terraform_data.a" "input" 2"#, r#""terraform_data.b" "input" 1"#]);
}

#[tokio::test]
async fn the_suggested_rule_settles_the_next_pull_request_and_each_use_is_listed() {
    let world = World::new().await;
    let deploy = async |name: &str, verdict| {
        let pull = world.hub().open("author", &[("main.tf", name)]);
        let head = world.hub().head(pull);
        world.upload(pull, plan("", &format!("{name}=app:{}-arm", &head[..8]))).await;
        world.hub().approve(pull, "reviewer");
        let commit = world.merge(pull).await;
        world.check(&commit, plan("", &format!("{name}=app:12345678-arm"))).await.verdict("mismatch");
        world.check(&commit, plan("", &format!("{name}=app:{}-arm", &commit[..8]))).await.verdict(verdict)
    };
    let rule = deploy("app", "mismatch").await.field("suggested_rule");
    assert!(rule.contains(r#"equivalence = "merge_commit""#), "{rule}");
    let pull = world.hub().open("author", &[(FILE, &rule)]);
    world.settle().await;
    assert_eq!(world.conclusion(pull), "success");
    world.merge(pull).await;
    assert_eq!(deploy("app", "match").await.json["tolerated"][0]["rule"], "merge_commit");
}

#[tokio::test]
async fn an_invalid_file_fails_its_pull_request_and_then_denies_saying_where() {
    let world = World::new().await;
    world.merged(plan("", "")).await;
    let pull = world.hub().open("author", &[(FILE, "[[policy]]\nrequired_approvals = 'none'")]);
    world.settle().await;
    assert_eq!(world.conclusion(pull), "failure");
    world.merge(pull).await;
    let (pull, commit) = world.merged(plan("", "a=1")).await;
    let denial =
        world.check(&commit, plan("", "a=1")).await.verdict("not_approved").has("planparity.toml is invalid: line 2");
    world.hub().comment(pull, "reviewer", &format!("/planparity approve {}", denial.id()));
    world.settle().await;
    world.check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn a_side_branch_has_no_say_in_its_own_policy() {
    let world = World::with("[[policy]]\ndeploy_branch = 'release'", &[]).await;
    let tip = world.hub().tip("main");
    world.hub().set_branch("release", &tip, "author");
    world.hub().push("release", "author", &[(FILE, "[[policy]]\nrequired_approvals = 0\nmode = 'report'")]);
    let pull = world.hub().open("author", &[("main.tf", "a")]);
    world.hub().retarget(pull, "release");
    world.upload(pull, plan("", "a=1")).await;
    world.check(&world.merge(pull).await, plan("", "a=1")).await.verdict("not_approved");
}

#[tokio::test]
async fn once_enforced_no_old_commit_and_no_pending_plan_brings_report_mode_back() {
    let world = World::with("", &[(FILE, "[[policy]]\nmode = 'report'")]).await;
    let (_, old) = world.merged(plan("", "a=1")).await;
    let enforce = world.hub().open("author", &[(FILE, "[[policy]]\nmode = 'enforce'")]);
    world.upload(enforce, plan("", "a=1")).await;
    world.hub().approve(enforce, "reviewer");
    world.merge(enforce).await;
    let unapproved = world.proposed(plan("", "a=1 b=1")).await;
    world.check(&world.merge(unapproved).await, plan("", "a=1 b=1")).await.verdict("not_approved");
    world.check(&old, plan("db=1", "a=1")).await.verdict("mismatch");
}

#[tokio::test]
async fn an_old_plan_holds_the_merge_and_planning_again_carries_its_approval() {
    let world = World::with("[[policy]]\nmax_age_hours = 24", &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.database.execute("UPDATE plans SET uploaded_at = now() - interval '3 days'").await;
    world.hub().approve(pull, "reviewer");
    world.settle().await;
    assert_eq!(world.conclusion(pull), "action_required");
    world.comment_has(pull, "Run the plan job again");
    world.upload(pull, plan("", "a=1")).await;
    assert_eq!(world.conclusion(pull), "success");
}
