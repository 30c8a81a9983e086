//! A failure is not a fact, and nobody is stuck on one.

use crate::support::github::{Fault, Style};
use crate::support::plans::plan;
use crate::support::until;
use crate::support::world::World;

const POLICY_FILE: &str = ".github/planparity.toml";
const STRICT: &str = "[[policy]]\nrequired_approvals = 2\napprovers = ['acme/sre']";
const IMPATIENT: &str = "give_up_seconds = 2\n";

#[tokio::test]
async fn a_404_does_not_blank_the_policy() {
    let world = World::with("", &[(POLICY_FILE, STRICT)]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    world.hub().push("main", "cowboy", &[("README.md", "Words.")]);
    let commit = world.hub().merge(pull, Style::Squash);
    world.hub().fail_next("/contents/", 404, 3);
    world.final_check(&commit, plan("", "a=1")).await.verdict("not_approved").has("0 of 2");
}

#[tokio::test]
async fn a_typo_in_the_policy_leaves_the_last_valid_approvers_in_force() {
    let world = World::with("", &[(POLICY_FILE, STRICT)]).await;
    world.start_applied().await;
    world.hub().push("main", "cowboy", &[(POLICY_FILE, "[[policy]]\nrequired_aprovals = 0")]);
    let pull = world.proposed(plan("", "a=1")).await;
    let commit = world.merge(pull).await;
    let id = world.check(&commit, plan("", "a=1")).await.verdict("not_approved").has("is invalid").id();
    for login in ["writer", "sre-1"] {
        world.command(pull, login, &id).await;
        world.check(&commit, plan("", "a=1")).await.verdict("not_approved");
    }
    world.command(pull, "sre-2", &id).await;
    world.check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn no_failure_drops_history_or_implies_a_force_push() {
    for (path, status) in
        [("/compare/", 404), ("/commits", 404), ("/commits", 422), ("/git/ref", 404), ("/activity", 404)]
    {
        let world = World::new().await;
        world.start_applied().await;
        let (_, merged) = world.merged(plan("", "a=?")).await;
        let pushed = world.hub().push("main", "cowboy", &[("locals.tf", "a")]);
        world.hub().fail_next(path, status, 2);
        world.final_check(&pushed, plan("", "a=?")).await.verdict("unreviewed_code");
        world.check(&merged, plan("", "a=?")).await.verdict("match");
    }
}

#[tokio::test]
async fn a_404_for_a_reviewers_permission_is_asked_again() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    let commit = world.hub().merge(pull, Style::Squash);
    world.hub().fail_next("/collaborators", 404, 3);
    world.final_check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn a_diff_that_github_cannot_make_holds_nothing_up() {
    for path in ["/files", "/compare/"] {
        let world = World::new().await;
        world.hub().broken = Some((path, 500));
        world.merged(plan("", "a=?")).await;
        let harmless = world.push("cowboy", "README.md").await;
        world.check(&world.push("cowboy", "locals.tf").await, plan("", "a=?")).await.verdict("unreviewed_code");
        world.check(&harmless, plan("", "a=?")).await.verdict("match");
    }
}

#[tokio::test]
async fn files_that_github_never_lists_count_as_all_files() {
    let world = World::with(IMPATIENT, &[]).await;
    world.merged(plan("", "a=?")).await;
    for path in ["/compare/", "recursive"] {
        world.hub().fail_next(path, 500, usize::MAX);
    }
    let commit = world.hub().push("main", "cowboy", &[("README.md", "Words.")]);
    world.check(&commit, plan("", "a=?")).await.problem(503, "github_unavailable");
    world.final_check(&commit, plan("", "a=?")).await.verdict("unreviewed_code");
}

#[tokio::test]
async fn a_lasting_failure_becomes_a_denial_that_an_emergency_approver_can_approve() {
    let world = World::with(&format!("{IMPATIENT}[[policy]]\nemergency_approvers = ['on-call']"), &[]).await;
    let (first, _) = world.merged(plan("", "a=1")).await;
    let pull = world.proposed(plan("", "b=1")).await;
    world.hub().approve(pull, "reviewer");
    let commit = world.hub().merge(pull, Style::Squash);
    world.hub().broken = Some(("/pulls/2/reviews", 500));
    let current = || plan("", "a=1 b=1");
    world.check(&commit, current()).await.problem(503, "github_unavailable");
    let id =
        world.final_check(&commit, current()).await.verdict("history_unknown").has("GitHub has still not said").id();

    // Uploads and reviews of other pull requests go on.
    let other = world.proposed(plan("", "c=1")).await;
    world.hub().approve(other, "reviewer");
    world.command(first, "reviewer", &id).await;
    assert_eq!(world.conclusion(other), "success");
    world.check(&commit, current()).await.verdict("history_unknown");
    world.command(first, "on-call", &format!("{id} GitHub is failing")).await;
    let allowed = world.check(&commit, current()).await.verdict("match").authority("emergency on-call");
    world.server.outcome(&allowed, "applied").await.is(200);

    // The next apply no longer depends on that pull request, once its own plan was made after it.
    world.hub().rebase(other);
    world.upload(other, plan("a=1 b=1", "a=1 b=1 c=1")).await;
    world.hub().approve(other, "reviewer");
    world.check(&world.merge(other).await, plan("a=1 b=1", "a=1 b=1 c=1")).await.verdict("match");
}

#[tokio::test]
async fn an_admin_has_a_way_on_while_github_is_down_and_nobody_needs_it_afterwards() {
    let world = World::with(IMPATIENT, &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    let commit = world.hub().merge(pull, Style::Squash);
    world.hub().fault = Fault::Down;
    let denial = world.final_check(&commit, plan("", "a=1 b=1")).await.verdict("history_unknown");
    world.server.approve("checks", &denial.id()).await.is(201);
    world.check(&commit, plan("", "a=1 b=1")).await.verdict("match").authority("admin (admin)");
    world.hub().fault = Fault::None;
    world.settle().await;
    world.check(&commit, plan("", "a=1")).await.verdict("match").authority("review reviewer");
}

#[tokio::test]
async fn ten_thousand_commits_at_once_take_one_approval() {
    let world = World::new().await;
    world.start_applied().await;
    let commit = world.hub().push_many("main", "importer", 10_001, "notes.txt").pop().unwrap();
    let denial = world.final_check(&commit, plan("", "a=1")).await.verdict("history_unknown").has("More commits");
    world.server.approve("checks", &denial.id()).await.is(201);
    world.check(&commit, plan("", "a=1")).await.verdict("match");
    let (_, next) = world.merged(plan("a=1", "a=1 b=?")).await;
    world.check(&next, plan("a=1", "a=1 b=?")).await.verdict("match");
}

#[tokio::test]
async fn hundreds_of_commits_are_followed() {
    let world = World::new().await;
    world.merged(plan("", "a=?")).await;
    let commit = world.hub().push_many("main", "writer", 350, "NOTES.md").pop().unwrap();
    world.check(&commit, plan("", "a=?")).await.verdict("match");
}

#[tokio::test]
async fn a_misspelt_team_holds_up_no_other_approver_for_long() {
    let world = World::with(&format!("{IMPATIENT}[[policy]]\napprovers = ['acme/missing', 'reviewer']"), &[]).await;
    let (_, commit) = world.merged(plan("", "a=1")).await;
    world.final_check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn who_pushed_is_kept_after_the_branch_is_deleted() {
    let world = World::with("[[policy]]\nrequired_approvals_by_author = { 'renovate[bot]' = 0 }", &[]).await;
    let pull = world.hub().open("renovate[bot]", &[("versions.tf", "a")]);
    world.upload(pull, plan("", "a=1")).await;
    let commit = world.hub().merge(pull, Style::Squash);
    world.hub().delete_branch("topic/1");
    world.hub().fail_next("ref=refs/heads/topic/1", 404, usize::MAX);
    world.check(&commit, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn a_push_that_github_lists_late_is_waited_for() {
    let world = World::with("", &[]).await;
    world.hub().activity_lags = true;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    world.settle().await;
    world.comment_has(pull, "doesn't say who pushed");
    world.hub().activity_lags = false;
    until("the approval counts", async || (world.conclusion(pull) == "success").then_some(())).await;
}

#[tokio::test]
async fn a_check_run_whose_conclusion_does_not_change_is_posted_anew() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    let head = world.hub().head(pull);
    world.hub().ignores_check_run_patches = true;
    let review = world.hub().approve(pull, "reviewer");
    world.settle().await;
    assert_eq!(world.hub().latest_conclusion(&head), "success");
    world.hub().dismiss(pull, review);
    world.settle().await;
    assert_eq!(world.hub().latest_conclusion(&head), "action_required");
}

#[tokio::test]
async fn a_queue_commit_is_known_from_its_webhook_before_its_ref_is_listed() {
    let world = World::with("[[policy]]\napply_before_merge = true", &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    world.hub().queue_refs_lag = true;
    let queued = world.hub().enqueue(pull);
    world.settle().await;
    assert_eq!(world.hub().conclusion(&queued), "success");
    world.check(&queued, plan("", "a=1")).await.verdict("match");
    world.hub().dequeue(pull);
    world.settle().await;
    world.check(&queued, plan("", "a=1")).await.verdict("no_plan");
}

#[tokio::test]
async fn the_cause_of_a_503_is_logged() {
    let world = World::new().await;
    world.start_applied().await;
    let commit = world.hub().push("main", "cowboy", &[("main.tf", "a")]);
    world.hub().broken = Some(("/git/ref", 503));
    world.check(&commit, plan("", "a=1")).await.problem(503, "github_unavailable");
    crate::support::assert_has(&world.server.log(), "503 Service Unavailable for /repos/Acme/Infra/git/ref/heads/main");
}

#[tokio::test]
async fn an_apply_during_an_outage_spends_the_plan_whose_merge_is_learned_later() {
    let world = World::with(IMPATIENT, &[]).await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    let commit = world.hub().merge(pull, Style::Squash);
    world.hub().fault = Fault::Down;
    let denial = world.final_check(&commit, plan("", "a=1")).await.verdict("history_unknown");
    world.server.approve("checks", &denial.id()).await.is(201);
    world.server.outcome(&world.check(&commit, plan("", "a=1")).await.verdict("match"), "applied").await.is(200);
    world.hub().fault = Fault::None;
    world.settle().await;
    world.comment_has(pull, "applied (match): `admin`");
    world.check(&commit, plan("", "a=1")).await.verdict("no_plan");
}

#[tokio::test]
async fn a_failure_does_not_choose_the_policy_of_another_branch() {
    let world = World::with(&format!("{IMPATIENT}[[policy]]\ndeploy_branch = 'prod'"), &[]).await;
    let first = world.hub().tip("main");
    world.hub().set_branch("prod", &first, "founder");
    let pull = world.hub().open("author", &[("main.tf", "a")]);
    world.hub().retarget(pull, "prod");
    world.upload(pull, plan("", "a=1")).await;
    let commit = world.hub().merge(pull, Style::Squash);
    world.hub().push("main", "author", &[(POLICY_FILE, "[[policy]]\nrequired_approvals = 0")]);
    world.hub().fail_next("activity?ref=refs/heads/main", 500, usize::MAX);
    world.final_check(&commit, plan("", "a=1")).await.verdict("history_unknown");
}
