//! Requests that share a statement still get their own answers, and don't hold each other up.

use std::time::Duration;

use futures_util::future::join_all;
use planparity::parity::Verdict;
use planparity::store::Store;
use planparity::store::deliveries::Delivery;
use planparity::store::jobs::{Batch, Installed, Job};
use planparity::store::recording::NewCheck;
use sqlx::Connection;
use uuid::Uuid;

use crate::support::github::Style;
use crate::support::plans::plan;
use crate::support::postgres::Database;
use crate::support::server::Server;
use crate::support::until;
use crate::support::world::{QUICK, REPO, World};

/// On a test's one thread, everything in a `join_all` is asked before the first statement starts.
async fn store() -> (Store, Database) {
    let database = Database::new().await;
    (Store::open(database.url().parse().unwrap(), 4).await.unwrap(), database)
}

fn about_pull(pull: i64, seconds: u64) -> Batch {
    Batch {
        jobs: vec![Job::Pull(Installed { installation: 1, repository: 1 }, pull)],
        delay: Duration::from_secs(seconds),
    }
}

fn delivery(guid: &str, review: Option<&str>, jobs: Batch) -> Delivery {
    let (cue, review) = (serde_json::value::to_raw_value(&()).unwrap(), review.map(|commit| (7, commit.to_owned())));
    Delivery { guid: guid.to_owned(), event: "push".to_owned(), cue, review, jobs }
}

#[tokio::test]
async fn deliveries_in_one_statement_act_as_they_would_one_by_one() {
    let (store, database) = store().await;
    store.deliveries.ask(delivery("old", None, Batch::default())).await.unwrap();
    let group = [
        delivery("old", None, about_pull(1, 0)),
        delivery("b", Some("first"), about_pull(2, 600)),
        delivery("b", Some("first"), about_pull(2, 600)),
        delivery("a", Some("second"), about_pull(2, 0)),
        delivery("c", None, about_pull(3, 600)),
    ];
    assert!(join_all(group.map(|it| store.deliveries.ask(it))).await.iter().all(Result::is_ok));
    assert_eq!(database.count("(SELECT DISTINCT xmin::text FROM deliveries) commits").await, 2);
    for (rows, count) in [
        ("deliveries", 4),
        ("reviews WHERE commit = 'first'", 1),
        ("jobs", 2),
        ("jobs WHERE key = 'pull 1 2' AND run_at <= now()", 1),
        ("jobs WHERE key = 'pull 1 3' AND run_at > now()", 1),
    ] {
        assert_eq!(database.count(rows).await, count, "{rows}");
    }
}

#[tokio::test]
async fn a_request_that_postgres_refuses_fails_alone() {
    let (store, database) = store().await;
    let answers = join_all(["a", "b\0", "c"].map(|guid| store.deliveries.ask(delivery(guid, None, Batch::default()))));
    assert_eq!(answers.await.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(database.count("deliveries").await, 2);
}

#[tokio::test]
async fn of_checks_in_one_statement_only_one_for_each_version_leaves_a_trace() {
    let (store, database) = store().await;
    let stacks = "INSERT INTO repositories (name) VALUES ('a/b');
                  INSERT INTO stacks (repository_id, name, version) VALUES (1, 'twice', 0), (1, 'moved', 1), (1, 'once', 0)";
    database.execute(stacks).await;
    let check = |(stack_id, pull)| NewCheck {
        id: Uuid::now_v7(),
        repository_id: 1,
        stack_id,
        version: 0,
        commit: format!("c{pull}"),
        pull: Some(pull),
        verdict: Verdict::Match,
        allowed: true,
        enforced: true,
        report: Vec::new(),
        asked_by: "admin".to_owned(),
        digest: None,
        quorum: None,
        approved_check: None,
        plans: Vec::new(),
        allows_plans: true,
        spends: Vec::new(),
        advances: true,
        settles: true,
        jobs: about_pull(pull, 0),
    };
    let answers = join_all([(1, 1), (1, 2), (2, 3), (3, 4)].map(|it| store.checks.ask(check(it)))).await;
    assert_eq!(answers.into_iter().map(Result::unwrap).collect::<Vec<_>>(), [true, false, false, true]);
    for (table, column) in [
        ("checks", "commit"),
        ("audit", "commit"),
        ("allowed_commits", "commit"),
        ("stacks", "last_allowed"),
        ("jobs", "key"),
    ] {
        assert_eq!(database.count(&format!("{table} WHERE {column} ~ '[14]$'")).await, 2, "{table}");
        assert_eq!(database.count(&format!("{table} WHERE {column} ~ '[23]$'")).await, 0, "{table}");
    }
}

#[tokio::test]
async fn many_jobs_at_once_each_get_their_own_answer_even_on_one_connection() {
    for connections in [1, 16] {
        let config = format!("database_connections = {connections}\n[github]\n{QUICK}");
        let world = World::on(Database::new().await, &config, &[]).await;
        let (server, pull) = (&world.server, world.hub().open("author", &[("main.tf", "a")]));
        let mut plans = Vec::new();
        for stack in 0..30 {
            plans.push(world.send_plan(pull, &format!("s{stack}"), plan("", &format!("a={stack}"))).await.is(201).id());
        }
        world.idle().await;
        world.hub().approve(pull, "reviewer");
        let commit = world.hub().merge(pull, Style::Squash);
        world.settle().await;
        let [good, foreign, revoked] =
            join_all(["acme/*", "other/*", "*"].map(|pattern| server.token(&["check"], pattern)))
                .await
                .try_into()
                .ok()
                .unwrap();
        world.database.execute(&format!("UPDATE tokens SET revoked_at = now() WHERE id = '{}'", revoked.id())).await;

        let job = async |stack: usize| {
            let route = format!("{REPO}/checks?stack=s{stack}&commit={commit}");
            let ask =
                async |token: &str, input: usize| server.post_as(token, &route, plan("", &format!("a={input}"))).await;
            match stack % 5 {
                _ if stack >= 30 => ask(&good.field("token"), stack).await.verdict("no_plan"),
                0 => ask(&foreign.field("token"), stack).await.problem(403, "forbidden"),
                1 => ask(&revoked.field("token"), stack).await.problem(401, "unauthenticated"),
                2 => ask(&good.field("token"), stack + 1).await.verdict("mismatch"),
                _ => ask(&good.field("token"), stack).await.verdict("match"),
            }
        };
        let answers = join_all((0..36).map(job)).await;
        for (answer, plan) in answers.iter().zip(&plans).filter(|(answer, _)| answer.status == 200) {
            let row = server.get(&format!("/v1/plans/{plan}")).await.json;
            assert_eq!((&row["last_check"], &row["allowed_commit"]), (&answer.json["id"], &commit.as_str().into()));
        }
        assert_eq!(world.database.count("plans WHERE allowed_commit IS NOT NULL").await, 12);
    }
}

#[tokio::test]
async fn a_check_waits_for_a_change_to_its_stack_and_holds_up_no_other() {
    let (server, database) = Server::plain("").await;
    for stack in ["held", "free"] {
        let id = server.post(&format!("{REPO}/plans?stack={stack}&pr=1&commit=c1"), plan("", "a=1")).await.is(201).id();
        server.approve("plans", &id).await.is(201);
    }
    let check =
        async |stack: &str| server.post(&format!("{REPO}/checks?stack={stack}&commit=c1"), plan("", "a=1")).await;
    let mut db = database.connect().await;
    let mut change = db.begin().await.unwrap();
    let unapprove = "WITH s AS (UPDATE stacks SET version = version + 1 WHERE name = 'held' RETURNING id)
                     UPDATE plans SET approved = false FROM s WHERE stack_id = s.id";
    sqlx::query(unapprove).execute(&mut *change).await.unwrap();
    let meanwhile = async {
        let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        until("the check waits", async || (database.count(waiting).await == 1).then_some(())).await;
        check("free").await.verdict("match");
        change.commit().await.unwrap();
    };
    tokio::join!(check("held"), meanwhile).0.verdict("not_approved");
    assert_eq!(database.count("checks").await, 2);
}
