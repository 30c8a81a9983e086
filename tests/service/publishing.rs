//! What the service writes on a pull request.

use futures_util::future::join_all;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::json;

use crate::support::assert_has;
use crate::support::github::Fault;
use crate::support::plans::{Resources, plan, plan_between};
use crate::support::postgres::Database;
use crate::support::world::{REPO, World};

pub const HOSTILE: &str =
    "x`` ``` | @acme/all #1 [a](http://127.0.0.1/evil) <img src=x></details></code><!-- \u{202e}##[error]";

/// A plan that has hostile text in an address, a key and a value.
pub fn hostile_plan(value: &str) -> serde_json::Value {
    let mut plan = plan("a=1", "a=2");
    let entry = &mut plan["resource_changes"][0];
    entry["address"] = format!("terraform_data.a[{}]", json!(HOSTILE)).into();
    entry["change"]["after"]["input"] = json!({ HOSTILE: format!("{HOSTILE}\n```\n::error::{value}\n{HOSTILE}") });
    plan
}

/// Outside code, a CommonMark reader must find none of the hostile text, and only our own markup.
#[track_caller]
pub fn assert_stays_text(markdown: &str, own_url: &str) {
    let mut in_code = false;
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                assert!(dest_url.starts_with(own_url))
            }
            Event::Text(text) if !in_code => {
                assert!(!text.contains(['@', '#', '<', '`']) && !text.contains("http"), "{text} in {markdown}")
            }
            Event::Html(html) | Event::InlineHtml(html) => {
                assert!(!html.contains("<img") && !html.contains('@'), "{html}")
            }
            _ => {}
        }
    }
    assert!(markdown.contains("@acme/all") && !markdown.contains('\u{202e}'));
}

#[tokio::test]
async fn one_comment_and_one_check_run_follow_the_pull_request_to_its_outcome() {
    let world = World::new().await;
    let change = || plan("keep=1 old=1 web=1", "keep=1 new=1 web=2");
    let pull = world.proposed(change()).await;
    world.send_plan(pull, "staging", plan("a=1", "a=1")).await.is(201);
    world.settle().await;
    let comment = world.hub().status_comment(pull);
    for part in
        ["Approval needed for 1 stack", "1 to add, 1 to change, 1 to destroy", "| `staging` | no changes", "**Next:**"]
    {
        assert_has(&comment, part);
    }
    let order = ["- terraform_data.old: destroy", "! terraform_data.web: update", "+ terraform_data.new: create"];
    assert!(order.map(|line| comment.find(line).unwrap()).is_sorted());

    world.hub().approve(pull, "reviewer");
    let commit = world.merge(pull).await;
    let check = world.check(&commit, change()).await.verdict("match");
    world.idle().await;
    world.comment_has(pull, "allowed (match)");
    world.server.outcome(&check, "applied").await.is(200);
    world.settle().await;
    world.comment_has(pull, "applied (match)");
    assert_eq!(world.hub().check_runs.len(), 1);
    let writes = world.hub().writes;
    world.settle().await;
    world.reconcile().await;
    assert_eq!(world.hub().writes, writes, "its own edits must not set it off");
}

#[tokio::test]
async fn the_check_run_waits_for_expected_stacks_and_for_stacks_of_earlier_commits() {
    let world = World::with("[[policy]]\nrequired_approvals = 0", &[]).await;
    let pull = world.hub().open("author", &[("main.tf", "a")]);
    let expect = async |stacks: &[&str]| {
        let body = json!({ "commit": world.hub().head(pull), "stacks": stacks });
        world.server.post(&format!("{REPO}/pulls/{pull}/expected"), body).await.is(200);
        world.settle().await;
        world.conclusion(pull)
    };
    world.settle().await;
    assert!(world.hub().check_runs.is_empty(), "it must not pass before any plan can arrive");
    assert_eq!(expect(&["prod", "staging"]).await, "action_required");
    world.upload(pull, plan("", "a=1")).await;
    assert_eq!(world.conclusion(pull), "action_required");
    world.send_plan(pull, "staging", plan("", "a=1")).await.is(201);
    assert_eq!(expect(&[]).await, "success");

    world.hub().push_to(pull, "author", &[("main.tf", "b")]);
    world.upload(pull, plan("", "a=1")).await;
    assert_eq!(world.conclusion(pull), "action_required");
    assert_eq!(expect(&["prod"]).await, "success");
}

#[tokio::test]
async fn queue_commits_get_the_check_run_even_without_a_webhook() {
    let world = World::new().await;
    let (approved, unapproved) = (world.proposed(plan("", "a=1")).await, world.proposed(plan("", "b=1")).await);
    world.hub().approve(approved, "reviewer");
    let first = world.hub().enqueue(approved);
    world.settle().await;
    assert_eq!(world.hub().conclusion(&first), "success");
    let second = world.hub().enqueue(unapproved);
    world.take_webhooks();
    world.reconcile().await;
    assert_eq!(world.hub().conclusion(&second), "action_required");
}

#[tokio::test]
async fn the_reconcile_finds_a_review_whose_webhook_was_lost() {
    let world = World::new().await;
    let pull = world.proposed(plan("", "a=1")).await;
    world.hub().approve(pull, "reviewer");
    world.take_webhooks();
    world.reconcile().await;
    assert_eq!(world.conclusion(pull), "success");
}

#[tokio::test]
async fn two_hundred_stacks_at_once_cause_few_writes_and_fit_the_limits() {
    let world = World::on(Database::new().await, "", &[]).await;
    let pull = world.hub().open("author", &[("main.tf", "a")]);
    let names: Vec<_> = (0..200).map(|number| format!("regions/stack-{number}")).collect();
    let many: Resources = (0..30).map(|number| (format!("r{number}"), "é".repeat(40))).collect();
    let upload = |name| world.send_plan(pull, name, plan_between(&Resources::new(), &many));
    join_all(names.iter().map(String::as_str).map(upload)).await.into_iter().for_each(|answer| _ = answer.is(201));
    world.settle().await;
    assert!(world.hub().writes <= 10, "{} writes", world.hub().writes);
    for part in ["Approval needed for 200 stacks", "regions/stack-199", "more stacks are left out for size"] {
        world.comment_has(pull, part);
    }
    world.hub().approve(pull, "reviewer");
    world.settle().await;
    assert_eq!(world.conclusion(pull), "success");
}

#[tokio::test]
async fn a_huge_plan_shows_its_destroy_and_says_what_was_left_out() {
    let world = World::new().await;
    let many: Resources = (0..3000).map(|number| (format!("r{number}"), "`".repeat(300))).collect();
    let pull = world.proposed(plan_between(&[("zzz".into(), "1".into())].into(), &many)).await;
    world.comment_has(pull, "- terraform_data.zzz: destroy");
    world.comment_has(pull, "Left out for size: ");
}

#[tokio::test]
async fn hostile_text_stays_text() {
    let world = World::new().await;
    let pull = world
        .hub()
        .open("author", &[("main.tf", "a"), (".github/planparity.toml", &format!("{} = 1", json!(HOSTILE)))]);
    let stack = percent_encoding::utf8_percent_encode(HOSTILE, percent_encoding::NON_ALPHANUMERIC).to_string();
    world.send_plan(pull, &stack, hostile_plan("one")).await.is(201);
    world.settle().await;
    assert_stays_text(&world.hub().status_comment(pull), &world.server.url);
    world.hub().approve(pull, "reviewer");
    let commit = world.merge(pull).await;
    for (stack, verdict) in [(stack.clone(), "mismatch"), (format!("{stack}2"), "no_plan")] {
        world
            .server
            .post(&format!("{REPO}/checks?stack={stack}&commit={commit}"), hostile_plan("two"))
            .await
            .verdict(verdict);
    }
    world.idle().await;
    world.comment_has(pull, "### Denied");
    assert_stays_text(&world.hub().status_comment(pull), &world.server.url);
    assert!(world.server.log().lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()));
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_not_doubled() {
    let world = World::new().await;
    let pull = world.hub().open("author", &[("main.tf", "a")]);
    world.hub().comment(pull, "impostor", "<!-- planparity 00 -->");
    world.hub().fault = Fault::LostReplies;
    world.upload(pull, plan("", "a=1")).await;
    world.hub().fault = Fault::None;
    world.reconcile().await;
    world.database.execute("UPDATE pulls SET comment_id = NULL, comment_digest = NULL, listed_update = NULL").await;
    world.reconcile().await;
    assert_eq!((world.conclusion(pull), world.hub().app_comments(pull).len()), ("action_required".into(), 1));
}

#[tokio::test]
async fn a_comment_that_someone_edits_or_deletes_is_restored() {
    let world = World::new().await;
    let pull = world.proposed(plan("a=1", "")).await;
    let id = world.hub().app_comments(pull)[0].id;
    world.hub().edit_comment(id, Some("author"), "No changes.");
    world.settle().await;
    world.comment_has(pull, "terraform_data.a: destroy");
    world.hub().delete_comment(id, "author");
    world.settle().await;
    world.comment_has(pull, "terraform_data.a: destroy");
}

#[tokio::test]
async fn a_failing_job_is_visible_and_blocks_no_other() {
    let world = World::new().await;
    world.hub().fault = Fault::Locked(1);
    let (locked, other) = (world.proposed(plan("", "a=1")).await, world.proposed(plan("", "b=1")).await);
    world.comment_has(other, "terraform_data.b");
    let jobs = world.server.get("/v1/jobs").await.has("issue is locked");
    assert_eq!(jobs.items()[0]["key"], "pull 1001 1");
    world.server.get("/metrics").await.has("planparity_failing_jobs 1");
    world.hub().approve(locked, "reviewer");
    world.hub().fault = Fault::None;
    world.reconcile().await;
    world.comment_has(locked, "reviewed before this plan was posted");
}

#[tokio::test]
async fn an_idle_reconcile_uses_none_of_the_rate_limit() {
    let world = World::with("", &[(".github/planparity.toml", "[[policy]]")]).await;
    world.merged(plan("", "a=1")).await;
    world.reconcile().await;
    let used = world.hub().quota_used;
    world.reconcile().await;
    assert_eq!(world.hub().quota_used, used);
}
