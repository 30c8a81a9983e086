//! What released versions stored.

use std::path::Path;

use planparity::store::MIGRATOR;
use serde_json::{Value, json};
use sqlx::{Column, Executor, SqlSafeStr};

use crate::operations::assert_pair_compares;
use crate::support::github::Style;
use crate::support::plans::plan;
use crate::support::postgres::Database;
use crate::support::server::{ADMIN_TOKEN, Server, environment};
use crate::support::world::{QUICK, World};
use crate::support::{BINARY, command, run};

fn sample(name: &str) -> String {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/stored/{name}.sql"));
    std::fs::read_to_string(file).expect("each migration has sample rows")
}

/// Each migration runs over the rows of all the samples before it. A sample is never edited.
#[tokio::test]
async fn what_earlier_versions_stored_migrates_and_still_compares() {
    let database = Database::new().await;
    for migration in MIGRATOR.iter() {
        MIGRATOR.run_to(migration.version, &mut database.connect().await).await.unwrap();
        database.execute(&sample(&format!("{:04}", migration.version))).await;
    }
    let tables = sqlx::query_scalar::<_, String>("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'");
    for table in tables.fetch_all(&mut database.connect().await).await.unwrap() {
        assert!(database.count(&table).await > 0, "no sample has rows for {table}");
    }
    // Its App's key is a placeholder, and the pairs were stored without one.
    database.execute("DELETE FROM github_app").await;
    let server = Server::start("", &environment(&database)).await;
    for (list, page) in [("plans", "/v1/plans?limit=1000"), ("checks", "/v1/checks?limit=1000")] {
        for item in server.get(page).await.items() {
            let shown = server.get(&format!("/v1/{list}/{}", item["id"].as_str().unwrap())).await.is(200).json;
            assert!(shown["changes"].is_array() || shown["report"].is_object());
        }
    }
    let stored = server.get("/v1/plans?commit=c1&limit=1000").await;
    assert_eq!(stored.items().len(), 88);
    for plan in stored.items() {
        assert_pair_compares(&server, plan["stack"].as_str().unwrap()).await;
    }
    let stored = server.get("/v1/plans?commit=c2&limit=1000").await;
    assert!(stored.items().len() > 80);
    for plan in stored.items() {
        assert_saved_pair_compares(&server, plan["stack"].as_str().unwrap().trim_start_matches("saved/")).await;
    }
}

/// If a verdict changes here, the same code is followed to another form than before, and `FORMS_VERSION` must rise.
async fn assert_saved_pair_compares(server: &Server, name: &str) {
    let case = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/saved").join(name);
    let mut check = command(BINARY);
    check.current_dir(case.join("current")).env("PLANPARITY_URL", &server.url).env("PLANPARITY_TOKEN", ADMIN_TOKEN);
    check.args([
        "check",
        "../current.json",
        "--saved=../current.tfplan",
        "--repo=acme/infra",
        "--commit=c2",
        "--format=json",
    ]);
    let report: Value = serde_json::from_str(&run(check.arg(format!("--stack=saved/{name}"))).await.stdout).unwrap();
    let label: Value = serde_json::from_slice(&std::fs::read(case.join("case.json")).unwrap()).unwrap();
    assert_eq!(report["allowed"] == true, label["expect"] != "mismatch", "{name}: {report}");
}

/// The commits of `main` in the sample of a team's repository.
struct TeamHistory {
    applied: String,
    tip: String,
}

/// Does again on GitHub what the team did while the first release wrote the sample.
fn replay_team_history(world: &World) -> TeamHistory {
    let mut hub = world.hub();
    let merged = |hub: &mut crate::support::github::State, file: &str| {
        let pull = hub.open("author", &[(file, "a")]);
        hub.approve(pull, "reviewer");
        hub.merge(pull, Style::Squash)
    };
    let applied = merged(&mut hub, "applied.tf");
    merged(&mut hub, "hidden.tf");
    hub.push("main", "cowboy", &[("locals.tf", "a")]);
    merged(&mut hub, "waiting.tf");
    hub.push("main", "cowboy", &[("README.md", "a")]);
    let tip = merged(&mut hub, "denied.tf");
    let open = hub.open("author", &[("open.tf", "a")]);
    hub.approve(open, "reviewer");
    hub.outbox.clear();
    TeamHistory { applied, tip }
}

async fn upgraded_team() -> (World, TeamHistory) {
    let database = Database::new().await;
    MIGRATOR.run_to(1, &mut database.connect().await).await.unwrap();
    database.execute(&sample("0001-team")).await;
    // As if the upgrade came an hour later. Its jobs wait until GitHub has been set up.
    database.execute("UPDATE checks SET approved_at = now() - interval '1 hour' WHERE approved_at IS NOT NULL").await;
    database.execute("UPDATE jobs SET leased_until = now() + interval '1 day'").await;
    let policy = [(".github/planparity.toml", "[[policy]]\nemergency_approvers = ['on-call']")];
    let world = World::on(database, &format!("[github]\n{QUICK}"), &policy).await;
    let history = replay_team_history(&world);
    assert_eq!(world.database.count(&format!("commits WHERE sha = '{}'", history.tip)).await, 1);
    world.database.execute("UPDATE jobs SET leased_until = NULL").await;
    (world, history)
}

#[tokio::test]
async fn what_was_approved_before_an_upgrade_can_be_applied_after_it() {
    let (world, TeamHistory { applied, tip }) = upgraded_team().await;
    world.reconcile().await;
    world.check(&applied, plan("", "a=1")).await.verdict("no_plan");
    let waiting = world.check(&tip, plan("a=1", "a=1 b=?")).await.verdict("match");
    assert_eq!(waiting.json["authority"]["approvers"], json!(["reviewer"]));
    world.check_stack("hidden", &tip, plan("", "h=?")).await.verdict("unreviewed_code");

    world.check_stack("denied", &tip, plan("", "d=3")).await.verdict("mismatch");
    let approved_denial = world.check_stack("denied", &tip, plan("", "d=2")).await.verdict("match");
    assert_eq!(approved_denial.json["authority"]["kind"], "emergency");

    let merged_later = world.merge(5).await;
    world.check_stack("open", &merged_later, plan("", "o=?")).await.verdict("match");
    assert_eq!(world.database.count("jobs WHERE attempts > 0").await, 0);
}

#[tokio::test]
async fn copies_of_an_approval_from_before_an_upgrade_are_spent_together() {
    let (world, _) = upgraded_team().await;
    let without_app = Server::start("", &environment(&world.database)).await;
    let check = async || without_app.post("/v1/repos/acme/other/checks?commit=c1", plan("", "c=1")).await;
    without_app.outcome(&check().await.verdict("match"), "applied").await.is(200);
    without_app.post("/v1/repos/acme/other/plans?pr=1&commit=c1", plan("", "c=1")).await.is(201);
    check().await.verdict("not_approved");
}

/// The compiler checks queries against `.sqlx`, which a migration could leave behind.
#[tokio::test]
async fn the_descriptions_of_the_queries_fit_the_migrated_database() {
    let mut db = Database::new().await.connect().await;
    MIGRATOR.run(&mut db).await.unwrap();
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.sqlx")).unwrap();
    for file in files {
        let saved: Value = serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        let sql = saved["query"].as_str().unwrap();
        let now = db.describe(sqlx::AssertSqlSafe(sql.to_owned()).into_sql_str()).await;
        let now = now.unwrap_or_else(|error| panic!("{error} in {sql}; run scripts/describe-sql"));
        let columns = now.columns().iter().map(|it| json!({ "name": it.name(), "type": it.type_info() }));
        let saved_columns = saved["describe"]["columns"].as_array().unwrap().iter();
        let saved_columns = saved_columns.map(|it| json!({ "name": it["name"], "type": it["type_info"] }));
        assert!(columns.eq(saved_columns), "the columns of {sql} have changed; run scripts/describe-sql");
    }
}
