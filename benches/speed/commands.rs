//! `planparity diff`, and a whole check through curl, each against jq.

use std::process::Stdio;

use crate::inputs::{self, Pair};
use crate::support::postgres::Database;
use crate::support::server::ADMIN_TOKEN;
use crate::support::world::{REPO, World};
use crate::support::{BINARY, command, run};
use crate::{once, percentile, table, time};

/// What TF-via-PR does: drop each plan's no-op entries, sort the keys, and compare.
const JQ: &str = r#"changes() { jq --sort-keys '[.resource_changes[] | select(.change.actions != ["no-op"])]' "$1"; }
changes "$1" > "$3/a"; changes "$2" > "$3/b"; cmp --silent "$3/a" "$3/b""#;

async fn jq(pair: &Pair) -> f64 {
    let folder = tempfile::TempDir::new().unwrap();
    let compare =
        async || run(command("sh").args(["-c", JQ, "jq"]).args([&pair.approved, &pair.current, folder.path()])).await;
    time(async || assert_eq!(compare().await.status == 0, pair.matches)).await
}

async fn diff_time(pair: &Pair, format: &str) -> f64 {
    let mut diff = command(BINARY);
    diff.args(["diff", "--format", format]).args([&pair.approved, &pair.current]).stdout(Stdio::null());
    time(async || assert_eq!(diff.status().await.unwrap().code(), Some(if pair.matches { 0 } else { 2 }))).await
}

async fn diff_memory(pair: &Pair, format: &str) -> f64 {
    let ran = run(command("time")
        .args(["-f", "%M", BINARY, "diff", "--format", format])
        .args([&pair.approved, &pair.current]))
    .await;
    ran.stderr.lines().last().unwrap().parse::<f64>().unwrap() * 1024.0
}

async fn all_pairs() -> Vec<Pair> {
    let mut pairs = inputs::real();
    pairs.push(inputs::generated(10, false, true).await);
    for total in [2000, 20_000] {
        pairs.extend(inputs::of_size(total).await);
    }
    pairs
}

pub async fn diff() {
    let (pairs, idle) = (all_pairs().await, diff_memory(&inputs::generated(10, false, true).await, "text").await);
    table("Pair | MB each | jq, ms | `diff`, ms | Ratio | Memory over both files' size");
    for pair in &pairs {
        let (baseline, ours, size) = (jq(pair).await, diff_time(pair, "text").await, pair.bytes() as f64);
        let memory = (diff_memory(pair, "text").await - idle).max(0.0) / (2.0 * size);
        println!(
            "| {} | {:.2} | {baseline:.0} | {ours:.1} | {:.1}x | {memory:.1}x |",
            pair.name,
            size / 1e6,
            baseline / ours
        );
    }
    table("From 2,000 to 20,000 resources | Time: text, JSON, Markdown | Memory: text, JSON, Markdown");
    for (small, large) in inputs::of_size(2000).await.iter().zip(&inputs::of_size(20_000).await) {
        let (mut times, mut memories) = (Vec::new(), Vec::new());
        for format in ["text", "json", "markdown"] {
            times.push(format!("{:.1}x", diff_time(large, format).await / diff_time(small, format).await));
            memories.push(format!("{:.1}x", diff_memory(large, format).await / diff_memory(small, format).await));
        }
        println!("| {} | {} | {} |", small.name.split_once(", ").unwrap().1, times.join(", "), memories.join(", "));
    }
}

/// Each run is a stack's first check, on a replica that has not seen the approved plan.
pub async fn check() {
    const RUNS: usize = 7;
    let world = World::on(Database::new().await, "[github]\npublish_delay_ms = 3000", &[]).await;
    table("Pair | jq, ms | Check through curl, ms | Ratio | Peak memory over its size | Stored size");
    for (number, pair) in all_pairs().await.iter().enumerate() {
        let (pull, approved) =
            (world.hub().open("author", &[("main.tf", &pair.name)]), std::fs::read_to_string(&pair.approved).unwrap());
        let mut id = String::new();
        for run in 0..RUNS {
            id = world.send_plan(pull, &format!("s{number}-{run}"), &approved).await.is(201).id();
        }
        world.reconcile().await;
        world.hub().approve(pull, "reviewer");
        let commit = world.merge(pull).await;
        world.reconcile().await;
        let (replica, mut times, mut peak) = (world.replica().await, Vec::new(), 0);
        replica.get("/v1/plans").await.is(200);
        let idle = replica.memory("VmRSS");
        for run_number in 0..RUNS {
            let mut curl = command("curl");
            curl.args([
                "-sS",
                "-o",
                "/dev/null",
                "-w",
                "%{http_code}",
                "-H",
                "Accept: text/plain",
                "--oauth2-bearer",
                ADMIN_TOKEN,
                "--data-binary",
            ]);
            curl.arg(format!("@{}", pair.current.display()))
                .arg(format!("{}{REPO}/checks?stack=s{number}-{run_number}&commit={commit}", replica.url));
            times.push(
                once(async { assert_eq!(run(&mut curl).await.stdout, if pair.matches { "200" } else { "409" }) }).await,
            );
            peak = if run_number == 0 { replica.memory("VmHWM") - idle } else { peak };
        }
        drop(replica);
        world.reconcile().await;
        let sql = sqlx::query_scalar(
            "SELECT length(sealed) + length(exports) FROM contents JOIN plans USING (id) WHERE id = $1::uuid",
        );
        let stored: i32 = sql.bind(id).fetch_one(&mut world.database.connect().await).await.unwrap();
        let (baseline, ours, size) = (jq(pair).await, percentile(&mut times, 50), pair.bytes() as f64);
        let (memory, stored) =
            (format!("{:.1}x ({:.0} MB)", peak as f64 / size, peak as f64 / 1e6), f64::from(stored) * 100.0 / size);
        println!("| {} | {baseline:.0} | {ours:.1} | {:.1}x | {memory} | {stored:.2}% |", pair.name, baseline / ours);
    }
}
