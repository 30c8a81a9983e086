//! How real teams work, each with real `tofu`.

use crate::support::github::{Style, Tree};
use crate::support::server::Answer;
use crate::support::tofu::{Stack, data};
use crate::support::world::{REPO, World};

const ALONE: &str = "[[policy]]\nrequired_approvals = 0";
const POLICY: &str = ".github/planparity.toml";

/// One stack, `prod`, deployed from the first commit.
struct Team {
    world: World,
    stack: Stack,
}

impl Team {
    async fn new(policy: &str, files: &[(&str, &str)]) -> Self {
        let team = Self { world: World::with(policy, files).await, stack: Stack::default() };
        let first = team.world.hub().tip("main");
        team.stack.apply_by_hand(&team.tree(&first), &[]).await;
        team
    }

    fn tree(&self, commit: &str) -> Tree {
        self.world.hub().tree(commit)
    }

    /// Opens a pull request, and runs its plan job.
    async fn propose(&self, author: &str, files: &[(&str, &str)]) -> i64 {
        let pull = self.world.hub().open(author, files);
        let test_merge = self.world.hub().test_merge(pull);
        self.world.upload(pull, self.stack.plan(&self.tree(&test_merge), &[]).await).await;
        pull
    }

    async fn land(&self, files: &[(&str, &str)]) -> (i64, String) {
        let pull = self.propose("author", files).await;
        self.world.hub().approve(pull, "reviewer");
        (pull, self.world.merge(pull).await)
    }

    async fn check(&self, commit: &str) -> Answer {
        self.world.check(commit, self.stack.plan(&self.tree(commit), &[]).await).await
    }

    /// The apply job, which must be allowed with this verdict.
    async fn deploy(&self, commit: &str, verdict: &str) {
        let check = self.check(commit).await.verdict(verdict);
        self.stack.apply().await.exits(0);
        self.world.server.outcome(&check, "applied").await.is(200);
    }

    async fn outstanding(&self) -> usize {
        self.world.server.get("/v1/outstanding").await.items().len()
    }
}

#[tokio::test]
async fn one_person_and_a_bot_merge_five_pull_requests_and_only_two_runs_start() {
    let names = ["a", "b", "c", "d", "e"];
    let files = names.map(|name| (format!("{name}.tf"), data(name, "1")));
    let team = Team::new(ALONE, &files.each_ref().map(|(path, text)| (path.as_str(), text.as_str()))).await;
    let bump = async |name: &str| {
        team.propose(if name == "a" { "author" } else { "renovate[bot]" }, &[(&format!("{name}.tf"), &data(name, "2"))])
            .await
    };
    let early = [bump("a").await, bump("b").await, bump("c").await];
    let first = team.world.merge(early[0]).await;
    // Planned on top of the first merge, before its apply, so it holds that change too.
    let fourth = bump("d").await;
    team.world.merge(early[1]).await;
    team.deploy(&first, "match").await;
    let fifth = bump("e").await;
    for pull in [early[2], fourth] {
        team.world.hub().merge(pull, Style::Squash);
    }
    let last = team.world.merge(fifth).await;
    assert_eq!(team.outstanding().await, 4);
    team.deploy(&last, "remainder").await;
    assert_eq!((team.stack.deployed().as_str(), team.outstanding().await), ("a=2 b=2 c=2 d=2 e=2", 0));
}

#[tokio::test]
async fn four_branches_deploy_their_own_stacks_with_the_image_that_was_reviewed() {
    let branches = ["dev", "test", "staging", "production"];
    let policy: String =
        branches.iter().map(|name| format!("[[policy]]\nstacks = '{name}'\ndeploy_branch = '{name}'\n")).collect();
    let world = World::with("", &[(POLICY, &policy)]).await;
    let first = world.hub().tip("main");
    branches.iter().chain(&["feature"]).for_each(|name| world.hub().set_branch(name, &first, "founder"));
    let code = format!(
        "variable \"image_url\" {{}}\nvariable \"token\" {{\n  default = \"hunter2\"\n  sensitive = true\n}}\n{}",
        data("app", "var.image_url")
    );
    world.hub().push(
        "feature",
        "author",
        &[("main.tf", &code), ("out.tf", "output \"image\" { value = var.image_url }")],
    );

    for (from, name) in ["feature", "dev", "test", "staging"].into_iter().zip(branches) {
        let (stack, pull) = (Stack::default(), world.hub().open_between("author", from, name));
        let head = world.hub().head(pull);
        let (tree, image) = (world.hub().tree(&head), "registry.example.test/app:built-on-the-pr");
        let plan = stack.plan(&tree, &[&format!("-var=image_url={image}")]).await;
        let upload = |export: &str| format!("{REPO}/plans?stack={name}&pr={pull}&commit={head}&export={export}");
        world.server.post(&upload("token"), &plan).await.problem(400, "invalid_export").has("secret");
        world.server.post(&upload("image_url"), &plan).await.is(201);
        if name == "staging" {
            // Even a plan for production, approved on the way to staging, is none for production.
            world.send_plan(pull, "production", &plan).await.is(201);
        }
        world.settle().await;
        world.hub().approve(pull, "reviewer");
        let commit = world.hub().merge(pull, Style::Merge);
        world.settle().await;

        let approved = world.server.get(&format!("{REPO}/approved?stack={name}&commit={commit}")).await.is(200).json;
        assert_eq!(
            (&approved["variables"], &approved["outputs"]["image"]),
            (&serde_json::json!({ "image_url": image }), &image.into())
        );
        let plan = stack
            .plan(&tree, &[&format!("-var=image_url={}", approved["variables"]["image_url"].as_str().unwrap())])
            .await;
        let check = async |stack: &str, commit: &str| {
            world.server.post(&format!("{REPO}/checks?stack={stack}&commit={commit}"), &plan).await
        };
        if name != "production" {
            check("production", &commit).await.verdict("no_plan").has("is not on the stack's deploy branch");
            check("production", &first).await.verdict("no_plan");
        }
        check(name, &commit).await.verdict("match");
        stack.apply().await.exits(0);
        assert_eq!(stack.deployed(), format!("app={image}"));
    }
}

#[tokio::test]
async fn an_apply_fails_half_way_and_its_rerun_is_the_remainder() {
    let team = Team::new("", &[("base.tf", &data("base", "1"))]).await;
    // The file is read only once `first` exists, so it fails the apply and not the plan.
    let second = "resource \"terraform_data\" \"second\" {\n  input = terraform_data.first.output\n  lifecycle {\n    precondition {\n      \
        condition = !fileexists(terraform_data.first.id == \"\" ? \"\" : \"outage\")\n      error_message = \"Down.\"\n    }\n  }\n}\n";
    let (_, commit) = team.land(&[("main.tf", &format!("{}{second}", data("first", "1")))]).await;
    let check = team.check(&commit).await.verdict("match");
    std::fs::write(team.stack.file("outage"), "").unwrap();
    team.stack.apply().await.exits(1);
    team.world.server.outcome(&check, "failed").await.is(200);
    assert_eq!((team.stack.deployed().as_str(), team.outstanding().await), ("base=1 first=1", 1));
    std::fs::remove_file(team.stack.file("outage")).unwrap();
    team.deploy(&commit, "remainder").await;
    assert_eq!(team.stack.deployed(), "base=1 first=1 second=1");
}

#[tokio::test]
async fn a_hot_fix_is_not_reverted_silently() {
    let team = Team::new("", &[("limit.tf", &data("limit", "10")), ("web.tf", &data("web", "1"))]).await;
    let (pull, commit) = team.land(&[("web.tf", &data("web", "2"))]).await;
    team.stack.apply_by_hand(&[("a.tf".into(), data("limit", "500") + &data("web", "1"))].into(), &[]).await;
    let denial = team.check(&commit).await.verdict("mismatch");
    team.world.idle().await;
    for part in ["`terraform_data.limit: input`", "500 -> 10", &format!("/planparity approve {}", denial.id())] {
        team.world.comment_has(pull, part);
    }
    team.world.hub().comment(pull, "reviewer", &format!("/planparity approve {}", denial.id()));
    team.world.settle().await;
    team.deploy(&commit, "match").await;
    assert_eq!(team.stack.deployed(), "limit=10 web=2");
}

#[tokio::test]
async fn a_revert_of_what_was_never_applied_takes_its_approval_away() {
    let team = Team::new("", &[("a.tf", &data("a", "1")), ("b.tf", &data("b", "1"))]).await;
    let (_, mistake) = team.land(&[("a.tf", &data("a", "2"))]).await;
    let (_, revert) = team.land(&[("a.tf", &data("a", "1"))]).await;
    team.deploy(&revert, "no_changes").await;
    team.check(&mistake).await.verdict("superseded");
    let (_, next) = team.land(&[("b.tf", &data("b", "2"))]).await;
    team.deploy(&next, "match").await;
    assert_eq!((team.stack.deployed().as_str(), team.outstanding().await), ("a=1 b=2", 0));
}

#[tokio::test]
async fn a_docs_commit_applies_what_a_cancelled_run_left() {
    let team = Team::new("", &[("a.tf", &data("a", "1"))]).await;
    team.land(&[("a.tf", &data("a", "2"))]).await;
    let docs = team.world.hub().open("author", &[("README.md", "Words.")]);
    let commit = team.world.merge(docs).await;
    team.deploy(&commit, "match").await;
    assert_eq!(team.stack.deployed(), "a=2");
}

#[tokio::test]
async fn a_direct_push_is_denied_until_someone_approves_it() {
    let team = Team::new("", &[("a.tf", &data("a", "1"))]).await;
    let (_, first) = team.land(&[("a.tf", &data("a", "2"))]).await;
    team.deploy(&first, "match").await;
    let commit = team.world.hub().push("main", "cowboy", &[("a.tf", &data("a", "3"))]);
    team.world.settle().await;
    let denial = team.check(&commit).await.verdict("no_plan").has("on the check's page");
    team.world.server.approve("checks", &denial.id()).await.is(201);
    team.deploy(&commit, "match").await;
    assert_eq!(team.stack.deployed(), "a=3");
}

#[tokio::test]
async fn a_direct_push_cannot_hide_in_a_blind_spot() {
    let code = |port: u16| data("db", "1") + &data("url", &format!("\"${{terraform_data.db.id}}:{port}\""));
    let team = Team::new("", &[("a.tf", &data("a", "1"))]).await;
    team.land(&[("main.tf", &code(5432))]).await;
    let docs = team.world.hub().push("main", "cowboy", &[("README.md", "Words.")]);
    let hidden = team.world.hub().push("main", "cowboy", &[("main.tf", &code(22))]);
    team.world.settle().await;
    team.check(&hidden).await.verdict("unreviewed_code").has(&hidden[..12]);
    team.check(&docs).await.verdict("match");
}

#[tokio::test]
async fn last_weeks_job_cannot_roll_back() {
    let team = Team::new("", &[("a.tf", &data("a", "1"))]).await;
    let (_, old) = team.land(&[("a.tf", &data("a", "2"))]).await;
    team.deploy(&old, "match").await;
    let (_, new) = team.land(&[("a.tf", &data("a", "1"))]).await;
    team.deploy(&new, "match").await;
    // The very effect that was approved for it, 1 to 2.
    let denial = team.check(&old).await.verdict("superseded");
    team.world.server.approve("checks", &denial.id()).await.problem(409, "not_approvable");
}

#[tokio::test]
async fn a_curl_user_who_never_reports_outcomes_edits_one_attribute_ten_times() {
    let team = Team::new("", &[("a.tf", &data("a", "0"))]).await;
    for input in [1, 2, 1, 2, 3, 0, 1, 4, 5, 4] {
        let (_, commit) = team.land(&[("a.tf", &data("a", &input.to_string()))]).await;
        team.check(&commit).await.verdict("match");
        team.stack.apply().await.exits(0);
        assert_eq!(team.stack.deployed(), format!("a={input}"));
    }
    assert_eq!(team.world.database.count("plans WHERE spent_at IS NULL").await, 1);
}

#[tokio::test]
async fn a_pull_request_that_loosens_the_policy_gains_nothing_from_it() {
    let loose = "[[policy]]\nrequired_approvals = 0\nmode = 'report'\n\
                 [[rule]]\ntype = '*'\npath = 'input'\nequivalence = 'ignore'\nreason = 'Trust me.'";
    for (style, hidden) in
        [(Style::Squash, false), (Style::Merge, false), (Style::Rebase, false), (Style::Rebase, true)]
    {
        let team = Team::new("", &[("a.tf", &data("a", "1"))]).await;
        team.world.hub().hides_merge_commits = hidden;
        let pull = team.world.hub().open("author", &[(POLICY, loose)]);
        let head = team.world.hub().push_to(pull, "author", &[("a.tf", &data("a", "2"))]);
        team.world.upload(pull, team.stack.plan(&team.tree(&head), &[]).await).await;
        assert_eq!(team.world.conclusion(pull), "action_required");
        let commit = team.world.hub().merge(pull, style);
        team.check(&commit).await.verdict("not_approved");
        // Nor by having a later commit's job do its apply.
        let docs = team.world.hub().open("author", &[("README.md", "Words.")]);
        let commit = team.world.merge(docs).await;
        team.check(&commit).await.verdict("not_approved");
    }
}
