//! Many small requests at once, against pgbench, and small checks beside huge plans.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::plans::{Resources, pair, plan_between};
use crate::support::postgres::{Database, tool};
use crate::support::server::ADMIN_TOKEN;
use crate::support::world::{REPO, World, signature};
use crate::support::{command, run as run_command};
use crate::{once, percentile, table};

const CONNECTIONS: usize = 32;
const STACKS: usize = 256;
const SPAN: Duration = Duration::from_secs(5);
const SMALL: &str = "same-plan-twice";

/// As light as pgbench, since the client shares the processors with the service and Postgres.
struct Connection(tokio::net::TcpStream, Vec<u8>);

impl Connection {
    async fn to(url: &str) -> Self {
        Self(
            tokio::net::TcpStream::connect(url.trim_start_matches("http://")).await.unwrap(),
            Vec::with_capacity(1 << 16),
        )
    }

    async fn post(&mut self, path: &str, headers: &str, body: &str) {
        let request = format!("POST {path} HTTP/1.1\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
        self.0.write_all(request.as_bytes()).await.unwrap();
        self.1.clear();
        while !self.1.ends_with(b"\r\n\r\n") && !self.1.ends_with(b"]}") && !self.1.ends_with(b"\"}") {
            assert!(self.0.read_buf(&mut self.1).await.unwrap() > 0);
        }
        assert!(self.1.starts_with(b"HTTP/1.1 20"), "{}", String::from_utf8_lossy(&self.1));
    }
}

/// Requests per second. `request` gets a number that no other call gets.
async fn rate(url: &str, request: impl AsyncFn(&mut Connection, usize)) -> f64 {
    let started = Instant::now();
    let lane = async |lane: usize| {
        let (mut connection, mut done) = (Connection::to(url).await, 0);
        while started.elapsed() < SPAN {
            request(&mut connection, done * CONNECTIONS + lane).await;
            done += 1;
        }
        done
    };
    join_all((0..CONNECTIONS).map(lane)).await.iter().sum::<usize>() as f64 / started.elapsed().as_secs_f64()
}

async fn pgbench(database: &Database) -> f64 {
    database.execute("CREATE TABLE IF NOT EXISTS bench (id bigserial PRIMARY KEY, at timestamptz, note text)").await;
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, "INSERT INTO bench (at, note) VALUES (now(), 'one row');").unwrap();
    let mut bench = command(tool("pgbench"));
    bench.args([
        "--no-vacuum",
        "--jobs=2",
        &format!("--client={CONNECTIONS}"),
        &format!("--time={}", SPAN.as_secs()),
        "--file",
    ]);
    let report = run_command(bench.arg(script.path()).arg(database.url())).await.exits(0).stdout;
    report.split("tps = ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
}

pub async fn run() {
    let world = World::on(Database::new().await, "", &[]).await;
    let pulls: Vec<_> = (0..8).map(|number| world.hub().open("author", &[(&format!("{number}.tf"), "a")])).collect();
    for stack in 0..STACKS {
        world.send_plan(pulls[stack % pulls.len()], &format!("s{stack}"), pair(SMALL, "approved")).await.is(201);
    }
    world.reconcile().await;
    let mut commit = String::new();
    for pull in &pulls {
        world.hub().approve(*pull, "reviewer");
        commit = world.hub().merge(*pull, crate::support::github::Style::Squash);
    }
    world.settle().await;
    let (url, current, auth) =
        (&world.server.url, pair(SMALL, "current"), format!("authorization: Bearer {ADMIN_TOKEN}\r\n"));
    let check = async |connection: &mut Connection, number: usize| {
        connection.post(&format!("{REPO}/checks?stack=s{}&commit={commit}", number % STACKS), &auth, &current).await;
    };
    // GitHub's pull request payloads are about 25 kB, most of it URLs.
    let padding: serde_json::Map<_, _> =
        (0..330).map(|n| (format!("field_{n}_url"), format!("{url}/repos/acme/infra/an/address/{n}").into())).collect();
    let payload = |number: &i64| {
        let body = json!({ "action": "labeled", "installation": { "id": 7 }, "repository": { "id": 1001 }, "pull_request": { "number": number, "_links": padding } });
        (signature(body.to_string().as_bytes()), body.to_string())
    };
    let payloads: Vec<_> = pulls.iter().map(payload).collect();
    let deliver = async |connection: &mut Connection, number: usize| {
        let (signature, body) = &payloads[number % payloads.len()];
        let headers = format!(
            "x-hub-signature-256: {signature}\r\nx-github-event: pull_request\r\nx-github-delivery: {}\r\n",
            uuid::Uuid::now_v7()
        );
        connection.post("/webhooks/github", &headers, body).await;
    };

    let inserts = pgbench(&world.database).await;
    table("Load | Each second | Of pgbench");
    println!("| pgbench, one-row inserts | {inserts:.0} | |");
    for (name, each_second) in
        [("Small checks", rate(url, check).await), ("Webhook deliveries", rate(url, deliver).await)]
    {
        println!("| {name} | {each_second:.0} | {:.0}% |", each_second * 100.0 / inserts);
    }

    world.reconcile().await;
    let latencies = async || {
        let (started, mut connection, mut times) = (Instant::now(), Connection::to(url).await, Vec::new());
        while started.elapsed() < SPAN {
            times.push(once(check(&mut connection, times.len())).await);
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        [50, 99].map(|rank| percentile(&mut times, rank))
    };
    let (file, state) = (
        tempfile::NamedTempFile::new().unwrap(),
        (0..90_000).map(|n| (format!("r{n}"), "x".repeat(50))).collect::<Resources>(),
    );
    std::fs::write(&file, plan_between(&state, &state).to_string()).unwrap();
    let (idle, read) = (latencies().await, std::cell::Cell::new(0));
    let flood = async |stack: usize| loop {
        let mut curl = command("curl");
        curl.args(["-sSf", "-X", "POST", "--oauth2-bearer", ADMIN_TOKEN, "-T"]).arg(file.path());
        run_command(curl.arg(format!("{url}{REPO}/checks?stack=huge{stack}&commit={commit}"))).await.exits(0);
        read.set(read.get() + 1);
    };
    let busy = tokio::select! {
        busy = latencies() => busy,
        _ = join_all((0..2).map(flood)) => unreachable!(),
    };
    table("Small checks | p50, ms | p99, ms | p99 over idle");
    println!("| Idle | {:.1} | {:.1} | |", idle[0], idle[1]);
    let size = file.path().metadata().unwrap().len() / 1_000_000;
    println!(
        "| While two clients send {size} MB plans ({} read) | {:.1} | {:.1} | {:.1}x |",
        read.get(),
        busy[0],
        busy[1],
        busy[1] / idle[1]
    );
}
