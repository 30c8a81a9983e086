//! Past each stated limit, a quick and clear refusal.

use futures_util::future::join_all;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::plans::{Resources, plan, plan_between};
use crate::support::server::{ADMIN_TOKEN, Server, send, try_send};
use crate::support::world::REPO;
use crate::support::{assert_has, command, run, until};

/// Sends these bytes and no more. Returns what comes back before the server closes.
async fn raw(server: &Server, request: String) -> String {
    let mut stream = tokio::net::TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

fn head(token: &str, length: usize) -> String {
    format!(
        "POST {REPO}/checks?commit=c1 HTTP/1.1\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n"
    )
}

#[tokio::test]
async fn a_body_is_not_read_before_its_caller_and_size_are_accepted() {
    let (server, _) = Server::plain("").await;
    assert_has(&raw(&server, head("guess", 1000)).await, "401 Unauthorized");
    assert_has(
        &raw(&server, head(&server.token(&["check"], "other/*").await.field("token"), 1000)).await,
        "403 Forbidden",
    );
    assert_has(&raw(&server, head(ADMIN_TOKEN, (256 << 20) + 1)).await, "too_large");
}

#[tokio::test]
async fn a_slow_client_is_cut_off() {
    let (server, _) = Server::plain("[limits]\nclient_timeout_seconds = 1").await;
    let (headers, body) =
        tokio::join!(raw(&server, "POST /v1/rep".into()), raw(&server, head(ADMIN_TOKEN, 1000) + "{"));
    assert_eq!(headers, "");
    assert_has(&body, "too_slow");
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off() {
    let (server, _) = Server::plain("[limits]\nclient_timeout_seconds = 1").await;
    let many: Resources = (0..1000).map(|number| (format!("r{number}"), "x".repeat(100))).collect();
    let id = server.post(&format!("{REPO}/plans?pr=1&commit=c1"), plan_between(&Resources::new(), &many)).await.id();
    let request = format!("GET /v1/plans/{id} HTTP/1.1\r\nauthorization: Bearer {ADMIN_TOKEN}\r\n\r\n");
    let mut stream = tokio::net::TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
    // The answers fill the socket's buffers, since nobody reads them. A write fails only once the service has closed.
    until("the service closes the connection", async || stream.write_all(request.as_bytes()).await.err()).await;
}

#[tokio::test]
async fn a_compression_bomb_and_deep_nesting_are_refused() {
    let (server, _) = Server::plain("").await;
    let route = format!("{REPO}/checks?commit=c1");
    let bomb = zstd::encode_all(&vec![b' '; 1 << 20][..], 1).unwrap().repeat(8000);
    send(server.request(Method::POST, &route, ADMIN_TOKEN).body(bomb)).await.problem(413, "too_large").has("256 MiB");
    let deep = plan("", "a=deep").to_string().replace("\"deep\"", &("[".repeat(100_000) + &"]".repeat(100_000)));
    server.post(&route, deep).await.problem(400, "invalid_plan").has("100 levels");
    assert!(server.memory("VmHWM") < 400 << 20);
}

#[tokio::test]
async fn one_callers_rate_does_not_limit_another() {
    let (server, _) = Server::plain("[limits]\nrequests_per_second = 3").await;
    let token = server.token(&["read"], "*").await.field("token");
    let ask = async || send(server.request(Method::GET, "/v1/plans", &token)).await;
    until("the limit is reached", async || Some(ask().await).filter(|it| it.status != 200))
        .await
        .problem(429, "rate_limited");
    server.get("/v1/plans").await.is(200);
}

#[tokio::test]
async fn many_large_plans_at_once_stay_under_a_memory_cap() {
    let (server, database) = Server::plain("[limits]\nplan_mib = 32\nmemory_mib = 128").await;
    let mut large = plan("", "a=1");
    large["planned_values"]["padding"] = vec!["x".repeat(1000); 24_000].into();
    let (plain, idle) = (bytes::Bytes::from(large.to_string()), server.memory("VmRSS"));
    let packed = bytes::Bytes::from(zstd::encode_all(&plain[..], 1).unwrap());
    // Read all at once, the 60 plans would take over 1.3 GiB. Past the cap an allocation fails, and the process
    // aborts. The cap counts what the allocator only reserves, so the peak below is the closer bound.
    let cap = format!("--data={}", server.memory("VmData") + (640 << 20));
    run(command("prlimit").args(["--pid", &server.process.id().unwrap().to_string(), &cap])).await.exits(0);
    let job = async |number: usize| {
        let (route, status) = [("plans?pr=1&", 201), ("checks?", 409)][number / 2 % 2];
        let route = format!("{REPO}/{route}commit=c1&stack=s{number}");
        let request = || server.request(Method::POST, &route, ADMIN_TOKEN).body([&plain, &packed][number % 2].clone());
        until("there is room", async || try_send(request()).await.ok().filter(|it| it.json["code"] != "busy"))
            .await
            .is(status);
    };
    let small = async || server.post(&format!("{REPO}/checks?commit=c1"), plan("", "")).await.verdict("no_changes");
    tokio::join!(join_all((0..60).map(job)), join_all((0..10).map(|_| small())));
    assert_eq!(database.count("plans").await, 30);
    let peak = (server.memory("VmHWM") - idle) >> 20;
    println!("{peak} MiB above idle");
    assert!(peak < 448, "{peak} MiB");
}
