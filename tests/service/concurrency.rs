//! Requests that arrive together each get their own answer, and don't hold each other up.

use futures_util::future::join_all;
use sqlx::Connection;

use crate::support::github::Style;
use crate::support::plans::plan;
use crate::support::postgres::Database;
use crate::support::server::Server;
use crate::support::until;
use crate::support::world::{QUICK, REPO, World};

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
    let unapprove = "WITH s AS (UPDATE stacks SET removed = NULL WHERE name = 'held' RETURNING id)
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
