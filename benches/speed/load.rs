//! Many small requests at once.

use std::time::{Duration, Instant};

use bytes::Buf;
use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::github::Style;
use crate::support::plans::pair;
use crate::support::postgres::Database;
use crate::support::world::{REPO, World, signature};
use crate::{percentile, table};

const CONNECTIONS: usize = 32;
const STACKS: usize = 256;
/// The cases of a table take turns, since a shared machine's speed changes from one moment to the next.
const ROUNDS: usize = 5;
const SPAN: Duration = Duration::from_secs(3);
const SMALL: &str = "same-plan-twice";

/// A light client, since it shares the processors with the service and Postgres.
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
        while !self.1.ends_with(b"\r\n\r\n") && !self.1.ends_with(b"}}") {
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
        // Or the jobs of the last round would slow this one down.
        fleet.world.reconcile().await;
        rounds.push([rate(url, &check).await, rate(url, &deliver).await]);
    }
    table("Load | Each second | Least and most");
    for (column, name) in ["Small checks", "Webhook deliveries"].into_iter().enumerate() {
        let mut rates: Vec<_> = rounds.iter().map(|round| round[column]).collect();
        let [least, median, most] = [0, 50, 99].map(|rank| percentile(&mut rates, rank));
        println!("| {name} | {median:.0} | {least:.0} to {most:.0} |");
    }
}
