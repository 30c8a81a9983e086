//! Many small requests at once, against pgbench, and small checks beside huge plans.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::github::Style;
use crate::support::plans::{Resources, pair, plan_between};
use crate::support::postgres::{Database, tool};
use crate::support::world::{REPO, World, signature};
use crate::support::{command, run as run_command};
use crate::{once, percentile, table};

const CONNECTIONS: usize = 32;
const STACKS: usize = 256;
/// The cases of a table take turns, since a shared machine's speed changes from one moment to the next.
const ROUNDS: usize = 5;
const SPAN: Duration = Duration::from_secs(3);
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

    async fn post(&mut self, path: &str, headers: &str, body: &[u8]) {
        let head = format!("POST {path} HTTP/1.1\r\n{headers}content-length: {}\r\n\r\n", body.len());
        self.0.write_all_buf(&mut Buf::chain(head.as_bytes(), body)).await.unwrap();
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

/// Many stacks, each with a small plan that is approved and merged.
struct Fleet {
    world: World,
    pulls: Vec<i64>,
    commit: String,
    /// The header with an API token, which each request looks up.
    authorization: String,
    plan: String,
}

impl Fleet {
    async fn new() -> Self {
        let world = World::on(Database::new().await, "", &[]).await;
        let pulls: Vec<_> =
            (0..8).map(|number| world.hub().open("author", &[(&format!("{number}.tf"), "a")])).collect();
        for stack in 0..STACKS {
            world.send_plan(pulls[stack % pulls.len()], &format!("s{stack}"), pair(SMALL, "approved")).await.is(201);
        }
        world.reconcile().await;
        let mut commit = String::new();
        for pull in &pulls {
            world.hub().approve(*pull, "reviewer");
            commit = world.hub().merge(*pull, Style::Squash);
        }
        world.settle().await;
        let token = world.server.token(&["check"], "*").await.field("token");
        Self {
            world,
            pulls,
            commit,
            authorization: format!("authorization: Bearer {token}\r\n"),
            plan: pair(SMALL, "current"),
        }
    }

    fn route(&self, stack: &str) -> String {
        format!("{REPO}/checks?stack={stack}&commit={}", self.commit)
    }

    async fn check(&self, connection: &mut Connection, number: usize) {
        connection.post(&self.route(&format!("s{}", number % STACKS)), &self.authorization, self.plan.as_bytes()).await;
    }
}

pub async fn throughput() {
    let fleet = Fleet::new().await;
    let url = &fleet.world.server.url;
    // GitHub's pull request payloads are about 25 kB, most of it URLs.
    let padding: serde_json::Map<_, _> =
        (0..330).map(|n| (format!("field_{n}_url"), format!("{url}/repos/acme/infra/an/address/{n}").into())).collect();
    let payload = |number: &i64| {
        let body = json!({ "action": "labeled", "installation": { "id": 7 }, "repository": { "id": 1001 }, "pull_request": { "number": number, "_links": padding } });
        (signature(body.to_string().as_bytes()), body.to_string())
    };
    let payloads: Vec<_> = fleet.pulls.iter().map(payload).collect();
    let deliver = async |connection: &mut Connection, number: usize| {
        let (signature, body) = &payloads[number % payloads.len()];
        let headers = format!(
            "x-hub-signature-256: {signature}\r\nx-github-event: pull_request\r\nx-github-delivery: {}\r\n",
            uuid::Uuid::now_v7()
        );
        connection.post("/webhooks/github", &headers, body.as_bytes()).await;
    };
    let check = async |connection: &mut Connection, number| fleet.check(connection, number).await;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        // Or the jobs of the last round would slow pgbench down.
        fleet.world.reconcile().await;
        rounds.push([pgbench(&fleet.world.database).await, rate(url, &check).await, rate(url, &deliver).await]);
    }
    table("Load | Each second | Of pgbench | Least and most");
    for (column, name) in ["pgbench, one-row inserts", "Small checks", "Webhook deliveries"].into_iter().enumerate() {
        let (mut rates, mut shares): (Vec<_>, Vec<_>) =
            rounds.iter().map(|round| (round[column], round[column] * 100.0 / round[0])).unzip();
        let [least, share, most] = [0, 50, 99].map(|rank| percentile(&mut shares, rank));
        let shares = if column > 0 { format!("{share:.0}% | {least:.0}% to {most:.0}%") } else { "|".into() };
        println!("| {name} | {:.0} | {shares} |", percentile(&mut rates, 50));
    }
}

/// Sends this plan without a pause until `stop` is set, from a thread of its own. Returns how often.
fn flood(fleet: &Fleet, stack: &str, plan: Bytes, stop: Arc<AtomicBool>) -> tokio::task::JoinHandle<usize> {
    let (url, route, authorization) = (fleet.world.server.url.clone(), fleet.route(stack), fleet.authorization.clone());
    let send = async move {
        let (mut connection, mut sent) = (Connection::to(&url).await, 0);
        while !stop.load(Relaxed) {
            connection.post(&route, &authorization, &plan).await;
            sent += 1;
        }
        sent
    };
    tokio::task::spawn_blocking(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(send)
    })
}

pub async fn latency() {
    let fleet = Fleet::new().await;
    let state: Resources = (0..92_000).map(|n| (format!("r{n}"), "x".repeat(50))).collect();
    let plain = Bytes::from(plan_between(&state, &state).to_string());
    let packed = Bytes::from(zstd::bulk::compress(&plain, 1).unwrap());
    let beside = |how| format!("While two clients send {} MB plans, {how}", plain.len() / 1_000_000);
    let mut cases = [("Idle".into(), None), (beside("plain"), Some(&plain)), (beside("as zstd"), Some(&packed))]
        .map(|(name, large)| (name, large, Vec::new(), 0));
    for _ in 0..ROUNDS {
        for (_, large, times, read) in &mut cases {
            let stop = Arc::<AtomicBool>::default();
            let floods =
                large.iter().flat_map(|plan| ["a", "b"].map(|it| flood(&fleet, it, (*plan).clone(), stop.clone())));
            let floods: Vec<_> = floods.collect();
            let (started, mut connection) = (Instant::now(), Connection::to(&fleet.world.server.url).await);
            while started.elapsed() < SPAN {
                times.push(once(fleet.check(&mut connection, times.len())).await);
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            stop.store(true, Relaxed);
            *read += join_all(floods).await.into_iter().map(Result::unwrap).sum::<usize>();
        }
    }
    table("Small checks | Large plans read | p50, ms | p99, ms | p99 over idle | Slowest, ms");
    let idle = percentile(&mut cases[0].2, 99);
    for (name, _, mut times, read) in cases {
        let [p50, p99] = [50, 99].map(|rank| percentile(&mut times, rank));
        println!("| {name} | {read} | {p50:.1} | {p99:.1} | {:.1}x | {:.0} |", p99 / idle, times[times.len() - 1]);
    }
}
