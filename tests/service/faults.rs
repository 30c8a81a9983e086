//! Nothing acknowledged is lost, and nothing is allowed by default, whatever fails.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use nix::sys::signal::Signal;
use planparity::server::cluster::Cluster;
use reqwest::{Method, RequestBuilder};
use tokio_util::task::AbortOnDropHandle;

use crate::support::github::{Fault, Style};
use crate::support::plans::plan;
use crate::support::postgres::Database;
use crate::support::server::{ADMIN_TOKEN, Answer, Server, environment, try_send};
use crate::support::until;
use crate::support::world::{QUICK, REPO, World, webhook};

/// Two replicas, and the rows that they have acknowledged.
struct Fleet {
    world: World,
    urls: [String; 2],
    acknowledged: RefCell<Vec<String>>,
}

impl Fleet {
    /// Tries the replicas in turn, as a load balancer and a retrying client would.
    async fn ask(&self, request: RequestBuilder) -> Answer {
        let (client, request) = request.build_split();
        let (request, mut turn) = (request.unwrap(), fastrand::usize(..2));
        until("a replica answers", async || {
            turn += 1;
            let mut request = request.try_clone().unwrap();
            request.url_mut().set_port(self.urls[turn % 2].rsplit(':').next().unwrap().parse().ok()).unwrap();
            try_send(RequestBuilder::from_parts(client.clone(), request))
                .await
                .ok()
                .filter(|answer| answer.status != 503)
        })
        .await
    }

    async fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.ask(self.world.server.request(Method::POST, path, ADMIN_TOKEN).body(body.to_string())).await
    }

    fn expect(&self, row: String) {
        self.acknowledged.borrow_mut().push(row);
    }

    /// One pull request's whole life, on a stack of its own.
    async fn lifecycle(&self, stack: String) {
        let pull = self.world.hub().open("author", &[(&format!("{stack}.tf"), "a")]);
        let head = self.world.hub().head(pull);
        let id = self
            .post(&format!("{REPO}/plans?stack={stack}&pr={pull}&commit={head}"), plan("", "a=1"))
            .await
            .is(201)
            .id();
        self.expect(format!("plans JOIN contents USING (id) WHERE id = '{id}'"));
        self.post(&format!("/v1/plans/{id}/approvals"), r#"{"reason": "r"}"#).await.is(201);
        self.expect(format!(
            "approvals JOIN audit USING (subject) WHERE subject = '{id}' AND action = 'plan.approved'"
        ));
        let commit = self.world.hub().merge(pull, Style::Squash);
        for delivery in self.world.take_webhooks() {
            self.ask(webhook(&self.world.server, &delivery)).await.is(202);
            self.expect(format!("deliveries WHERE guid = '{}'", delivery.guid));
        }
        for (code, verdict) in [("a=2", "mismatch"), ("a=1", "match"), ("a=1 b=1", "mismatch")] {
            let id = self
                .post(&format!("{REPO}/checks?stack={stack}&commit={commit}"), plan("", code))
                .await
                .verdict(verdict)
                .id();
            self.expect(format!("checks c JOIN audit USING (id) WHERE id = '{id}' AND c.verdict = '{verdict}'"));
        }
    }
}

#[tokio::test]
async fn killing_replicas_under_load_loses_nothing_and_doubles_nothing() {
    let (kills, mut random) =
        (std::env::var("KILLS").map_or(8, |count| count.parse().unwrap()), fastrand::Rng::with_seed(1));
    let mut world = World::on(Database::new().await, &format!("[github]\n{QUICK}job_lease_seconds = 2"), &[]).await;
    let mut replicas = [world.replica().await, world.replica().await];
    world.server.process.kill().await.unwrap();
    let mut fleet =
        Fleet { urls: replicas.each_ref().map(|it| it.url.clone()), world, acknowledged: RefCell::default() };
    for round in 0..kills {
        let (victim, goal) = (random.usize(..2), fleet.acknowledged.borrow().len() + random.usize(1..22));
        let kill = async {
            until("the load is under way", async || (fleet.acknowledged.borrow().len() >= goal).then_some(())).await;
            replicas[victim].process.kill().await.unwrap();
        };
        tokio::join!(join_all((0..3).map(|lane| fleet.lifecycle(format!("s{round}-{lane}")))), kill);
        replicas[victim] = fleet.world.replica().await;
        fleet.urls[victim] = replicas[victim].url.clone();
    }
    let (world, rows) = (&fleet.world, fleet.acknowledged.take());
    until("every job is done", async || (world.database.count("jobs").await == 2).then_some(())).await;
    for row in &rows {
        assert_eq!(world.database.count(row).await, 1, "{row}");
    }
    for pull in 1..=kills * 3 {
        world.comment_has(pull, "`(admin)` (admin)");
        assert_eq!(world.conclusion(pull), "success");
    }
    println!("{kills} kills, {} pull requests, {} acknowledged writes", kills * 3, rows.len());
}

async fn check(server: &Server) -> Answer {
    server.post(&format!("{REPO}/checks?commit=c1"), plan("", "a=1")).await
}

async fn approved_plan(server: &Server) {
    let id = server.post(&format!("{REPO}/plans?pr=1&commit=c1"), plan("", "a=1")).await.is(201).id();
    server.approve("plans", &id).await.is(201);
    check(server).await.verdict("match");
}

async fn assert_down(server: &Server) {
    server.get("/readyz").await.is(503);
    check(server).await.problem(503, "database_unavailable");
    server.get("/healthz").await.is(200);
}

async fn assert_recovers(server: &Server) {
    until("the service recovers", async || Some(check(server).await).filter(|answer| answer.status != 503))
        .await
        .verdict("match");
}

#[tokio::test]
async fn a_restart_of_postgres_is_a_503_and_needs_no_restart_here() {
    let folder = tempfile::TempDir::new().unwrap();
    let cluster = Cluster::start(folder.path(), None).await.unwrap();
    let server = Server::start("", &environment(&Database::in_cluster(&cluster).await)).await;
    approved_plan(&server).await;
    drop(cluster);
    assert_down(&server).await;
    let _cluster = Cluster::start(folder.path(), None).await.unwrap();
    assert_recovers(&server).await;
}

#[tokio::test]
async fn a_cut_to_postgres_is_a_503_until_it_heals() {
    let (database, listener) = (Database::new().await, tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let mut environment = environment(&database);
    environment[0].1 =
        format!("postgres://planparity@{}/{}?sslmode=disable", listener.local_addr().unwrap(), database.name);
    let ((cut, state), socket) = (tokio::sync::watch::channel(false), database.socket.join(".s.PGSQL.5432"));
    let _proxy = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let (mut state, socket) = (state.clone(), socket.clone());
            tokio::spawn(async move {
                let mut postgres = tokio::net::UnixStream::connect(socket).await.unwrap();
                tokio::select! {
                    biased;
                    _ = state.wait_for(|cut| *cut) => {}
                    _ = tokio::io::copy_bidirectional(&mut client, &mut postgres) => return,
                }
                // Silence, as when packets are dropped: the connection is neither served nor closed.
                let _ = tokio::io::copy(&mut client, &mut tokio::io::sink()).await;
            });
        }
    }));
    let server = Server::start("", &environment).await;
    approved_plan(&server).await;
    cut.send(true).unwrap();
    assert_down(&server).await;
    cut.send(false).unwrap();
    assert_recovers(&server).await;
    server.post("/v1/jobs/run", "").await.is(202);
    until("the workers run again", async || (database.count("jobs WHERE run_at <= now()").await == 0).then_some(()))
        .await;
}

#[tokio::test]
async fn a_slow_postgres_gets_no_more_connections_than_the_setting_allows() {
    let (server, database) = Server::plain("database_connections = 3").await;
    until("the first jobs are done", async || (database.count("jobs WHERE run_at <= now()").await == 0).then_some(()))
        .await;
    let mut blocker = database.connect().await;
    sqlx::raw_sql("BEGIN; LOCK repositories").execute(&mut blocker).await.unwrap();
    // Three requests hang on the lock, and the others give up waiting for a connection.
    let mut requests: FuturesUnordered<_> = (0..12).map(|_| server.get("/v1/repos")).collect();
    for _ in 0..9 {
        requests.next().await.unwrap().problem(503, "database_unavailable");
    }
    server.get("/v1/repos").await.problem(503, "database_unavailable");
    let others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    assert_eq!(database.count(others).await, 3 + 2, "the pool, the listener and the lock's holder");
    sqlx::raw_sql("COMMIT").execute(&mut blocker).await.unwrap();
    assert!(requests.all(async |answer| answer.status == 200).await);
}

#[tokio::test]
async fn a_database_that_cannot_take_a_write_is_not_ready() {
    // A limit on temporary files refuses the probe as a full disk does.
    for setting in ["temp_file_limit = 0", "default_transaction_read_only = on"] {
        let (server, database) = Server::plain("").await;
        server.get("/readyz").await.is(200);
        let reconnect = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                         WHERE datname = current_database() AND pid <> pg_backend_pid()";
        database.execute(&format!("ALTER DATABASE {} SET {setting}; COMMIT; {reconnect}", database.name)).await;
        let causes = ["temp_file_limit", "read-only"];
        until("the probe fails for that reason", async || {
            server.get("/readyz").await.problem(503, "database_unavailable");
            causes.iter().any(|cause| server.log().contains(cause)).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_github_that_never_answers_is_a_503_and_holds_up_no_other_stack() {
    let world = World::new().await;
    let (_, known) = world.merged(plan("", "a=1")).await;
    let pull = world.hub().open("author", &[("README.md", "Words.")]);
    let unknown = world.hub().merge(pull, Style::Squash);
    world.hub().fault = Fault::Slow(Duration::from_hours(1));
    let stuck = format!("{REPO}/checks?stack=other&commit={unknown}");
    let mut stuck = Box::pin(world.server.post(&stuck, plan("", "a=1")));
    tokio::select! {
        biased;
        _ = &mut stuck => panic!("GitHub has not answered"),
        answer = world.check(&known, plan("", "a=1")) => drop(answer.verdict("match")),
    }
    stuck.await.problem(503, "github_unavailable").has("timed out");
    assert!(world.server.log().contains("timed out"), "the log has the cause of a 503");
    world.hub().fault = Fault::None;
    world.check(&unknown, plan("", "a=1")).await.verdict("match");
}

#[tokio::test]
async fn sigterm_lets_requests_finish() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let (mut server, database) = Server::plain("").await;
    let (body, address) = (plan("", "a=1").to_string(), server.url.trim_start_matches("http://").to_owned());
    let mut upload = tokio::net::TcpStream::connect(&address).await.unwrap();
    let head = format!(
        "POST {REPO}/plans?pr=1&commit=c2 HTTP/1.1\r\nauthorization: Bearer {ADMIN_TOKEN}\r\nexpect: 100-continue\r\n"
    );
    upload.write_all(format!("{head}content-length: {}\r\n\r\n", body.len()).as_bytes()).await.unwrap();
    upload.read_exact(&mut [0; 25]).await.unwrap();
    let waiting = format!("{REPO}/checks?commit=c1&wait=60");
    let stop = async {
        until("the check waits", async || (database.count("checks").await == 1).then_some(())).await;
        server.signal(Signal::SIGTERM);
        until("the port closes", async || tokio::net::TcpStream::connect(&address).await.err()).await;
    };
    tokio::join!(server.post(&waiting, &body), stop).0.verdict("no_plan");
    upload.write_all(body.as_bytes()).await.unwrap();
    let mut answer = String::new();
    upload.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    assert!(server.process.wait().await.unwrap().success());
}
