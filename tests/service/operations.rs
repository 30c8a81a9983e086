//! Starting, keys, backups, retention and upgrades.

use nix::sys::signal::Signal;

use crate::api::{label, store_pair};
use crate::support::plans::{pair, plan};
use crate::support::postgres::{Database, tool};
use crate::support::server::{MASTER_KEY, Server, environment};
use crate::support::world::{REPO, World};
use crate::support::{assert_has, command, run, until};

const SECRET_PAIR: &str = "sensitive-value-same";

pub async fn assert_pair_compares(server: &Server, name: &str) {
    let check = server.post(&format!("{REPO}/checks?stack={name}&commit=c1"), pair(name, "current")).await;
    check.verdict(label(name)["expect"].as_str().unwrap());
}

#[tokio::test]
async fn the_private_cluster_keeps_its_data_and_leaves_no_postgres_behind() {
    // Only its owner may enter this folder, which as root Postgres' user must cope with.
    let folder =
        tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir().unwrap();
    let (data, mut id) = (folder.path().join("my data"), None);
    let environment = vec![("PLANPARITY_DATA_DIR", data.display().to_string())];
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        let mut server = Server::start("", &environment).await;
        let token = std::fs::read_to_string(data.join("admin-token")).unwrap();
        let upload = server
            .post_as(token.trim(), &format!("{REPO}/plans?pr=1&commit=c1"), pair(SECRET_PAIR, "approved"))
            .await
            .is(201);
        assert_eq!(*id.get_or_insert(upload.id()), upload.id());
        let postmaster = data.join("postgres/data/postmaster.pid");
        assert!(postmaster.exists());
        server.signal(signal);
        assert_eq!(server.process.wait().await.unwrap().success(), signal == Signal::SIGTERM);
        until("Postgres has stopped", async || (!postmaster.exists()).then_some(())).await;
    }
    for secret in ["admin-token", "master-key"] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&data.join(secret).metadata().unwrap()) & 0o777, 0o600);
    }
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_says_what_to_do() {
    let good = environment(&Database::new().await);
    for (config, variable, message) in [
        ("\nlisen = 'x'", None, "line 2: unknown field `lisen`"),
        ("[[rule]]\ntype = 'a'\nequivalence = 'json'\nreason = 'r'", None, "rule 1: name a `path`"),
        ("", Some(("PLANPARITY_LISEN", "x")), "PLANPARITY_LISEN is not a setting"),
        ("", Some(("PLANPARITY_LISTEN", "8080")), "PLANPARITY_LISTEN is not valid"),
        ("", Some(("PLANPARITY_ADMIN_TOKEN", "")), "PLANPARITY_ADMIN_TOKEN must be set"),
        ("", Some(("PLANPARITY_MASTER_KEY", "hunter2")), "must be 64 hex digits"),
        ("", Some(("PLANPARITY_GITHUB_APP_ID", "1")), "an existing App needs all of"),
        ("", Some(("DATABASE_URL", "postgres://user:hunter2@127.0.0.1:9/db")), "can't open the database"),
    ] {
        let environment = good.iter().cloned().chain(variable.map(|(name, value)| (name, value.to_owned()))).collect();
        let log = Server::try_start(config, &environment).await.err().unwrap();
        assert_has(&log, message);
        assert!(!log.contains("hunter2"));
    }
}

#[tokio::test]
async fn a_wrong_master_key_stops_the_start_and_a_rotation_keeps_old_plans_comparing() {
    let (server, database) = Server::plain("").await;
    store_pair(&server, SECRET_PAIR).await;
    let (old, mut new) = (environment(&database), environment(&database));
    new.push(("PLANPARITY_MASTER_KEY", "02".repeat(32)));
    assert_has(&Server::try_start("", &new).await.err().unwrap(), "the master key is not the one");
    let rotating = [new.clone(), vec![("PLANPARITY_PREVIOUS_MASTER_KEY", MASTER_KEY.into())]].concat();
    for environment in [&rotating, &rotating, &new] {
        assert_pair_compares(&Server::start("", environment).await, SECRET_PAIR).await;
    }
    assert_pair_compares(&server, SECRET_PAIR).await;
    assert!(Server::try_start("", &old).await.is_err());
}

#[tokio::test]
async fn a_dump_restores_whole() {
    let world = World::new().await;
    let (pull, commit) = world.merged(pair(SECRET_PAIR, "approved")).await;
    world.check(&commit, plan("", "a=1")).await.verdict("mismatch");
    world.idle().await;
    let (copy, file) = (Database::new().await, tempfile::NamedTempFile::new().unwrap());
    run(command(tool("pg_dump")).args(["--format=custom", &world.database.url(), "--file"]).arg(file.path()))
        .await
        .exits(0);
    run(command(tool("pg_restore")).args(["--exit-on-error", "--dbname", &copy.url()]).arg(file.path())).await.exits(0);
    let restored = Server::start(&world.config, &[world.environment.clone(), environment(&copy)].concat()).await;
    for path in [format!("{REPO}/pulls/{pull}"), "/v1/audit/export".into()] {
        assert_eq!(restored.get(&path).await.is(200).text, world.server.get(&path).await.text);
    }
    restored
        .post(&format!("{REPO}/checks?stack=prod&commit={commit}"), pair(SECRET_PAIR, "current"))
        .await
        .verdict("match");
}

#[tokio::test]
async fn retention_removes_old_contents_but_no_open_or_unapplied_plan_and_no_audit_entry() {
    let world = World::on(Database::new().await, "retention_days = 0\n[github]\npublish_delay_ms = 5", &[]).await;
    let (applied, commit) = world.merged(plan("", "a=1")).await;
    let denial = world.check(&commit, plan("", "a=2")).await.verdict("mismatch");
    world.server.outcome(&world.check(&commit, plan("", "a=1")).await.verdict("match"), "applied").await.is(200);
    let (unapplied, commit) = world.merged(plan("", "b=1")).await;
    let open = world.proposed(plan("", "c=1")).await;
    let entries = world.database.count("audit").await;
    world.reconcile().await;
    for (pull, kept) in [(applied, false), (unapplied, true), (open, true)] {
        let id = world.overview(pull).await["plans"][0]["id"].as_str().unwrap().to_owned();
        assert_eq!(world.server.get(&format!("/v1/plans/{id}")).await.is(200).json["changes"].is_array(), kept);
    }
    world.server.approve("checks", &denial.id()).await.problem(410, "contents_removed");
    assert_eq!((world.database.count("contents").await, world.database.count("audit").await), (2, entries + 1));
    world.check(&commit, plan("a=1", "a=1 b=1")).await.verdict("match");
}
