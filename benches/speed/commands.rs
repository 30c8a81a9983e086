//! `planparity diff`, and a whole check through curl, each against jq.

use std::path::Path;
use std::process::Stdio;

use crate::inputs::{self, Pair};
use crate::support::postgres::Database;
use crate::support::server::{ADMIN_TOKEN, Server};
use crate::support::world::{REPO, World};
use crate::support::{BINARY, command, run};
use crate::{in_turns, once, percentile, table, time};

/// What TF-via-PR does: drop each plan's no-op entries, sort the keys, and compare.
const JQ: &str = r#"changes() { jq --sort-keys '[.resource_changes[] | select(.change.actions != ["no-op"])]' "$1"; }
changes "$1" > "$3/a"; changes "$2" > "$3/b"; cmp --silent "$3/a" "$3/b""#;

async fn jq(pair: &Pair) {
    let mut compare = command("sh");
    compare.args(["-c", JQ, "jq"]).args([&pair.approved, &pair.current]).arg(env!("CARGO_TARGET_TMPDIR"));
    assert_eq!(run(&mut compare).await.status == 0, pair.matches);
}

pub async fn diff_once(pair: &Pair, format: &str) {
    let mut diff = command(BINARY);
    diff.args(["diff", "--format", format]).args([&pair.approved, &pair.current]).stdout(Stdio::null());
    assert_eq!(diff.status().await.unwrap().code(), Some(if pair.matches { 0 } else { 2 }));
}

/// A virtual machine may give its free memory to the host meanwhile, and has to get it back.
async fn after_pause(work: impl AsyncFn()) -> f64 {
    let mut times = Vec::new();
    for _ in 0..5 {
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        times.push(once(work()).await);
    }
    percentile(&mut times, 50)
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
        // Not in turns: each is timed warm here, and cold below.
        let (baseline, ours) =
            (time(async || jq(pair).await).await, time(async || diff_once(pair, "text").await).await);
        let size = pair.bytes() as f64;
        let memory = (diff_memory(pair, "text").await - idle).max(0.0) / (2.0 * size);
        println!(
            "| {} | {:.2} | {baseline:.0} | {ours:.1} | {:.1}x | {memory:.1}x |",
            pair.name,
            size / 1e6,
            baseline / ours
        );
    }
    table("After a pause of three seconds | jq, ms | `diff`, ms | Ratio");
    for pair in &inputs::real() {
        let (baseline, ours) =
            (after_pause(async || jq(pair).await).await, after_pause(async || diff_once(pair, "text").await).await);
        println!("| {} | {baseline:.0} | {ours:.1} | {:.1}x |", pair.name, baseline / ours);
    }
    table("From 2,000 to 20,000 resources | Time: text, JSON, Markdown | Memory: text, JSON, Markdown");
    for (small, large) in inputs::of_size(2000).await.iter().zip(&inputs::of_size(20_000).await) {
        let (mut times, mut memories) = (Vec::new(), Vec::new());
        for format in ["text", "json", "markdown"] {
            let [slow, quick] = in_turns(&[large, small], async |pair| diff_once(pair, format).await).await;
            times.push(format!("{:.1}x", slow / quick));
            memories.push(format!("{:.1}x", diff_memory(large, format).await / diff_memory(small, format).await));
        }
        println!("| {} | {} | {} |", small.name.split_once(", ").unwrap().1, times.join(", "), memories.join(", "));
    }
}

/// Sends a file as an apply job would.
async fn curl_check(server: &Server, stack: &str, commit: &str, file: &Path, matches: bool) {
    let mut curl = command("curl");
    curl.args(["-sS", "-o", "/dev/null", "-w", "%{http_code}", "-H", "Accept: text/plain"]);
    curl.args(["--oauth2-bearer", ADMIN_TOKEN, "--data-binary", &format!("@{}", file.display())]);
    let ran = run(curl.arg(format!("{}{REPO}/checks?stack={stack}&commit={commit}", server.url))).await;
    assert_eq!(ran.stdout, if matches { "200" } else { "409" });
}

/// Each run is a stack's first check, on a replica that has not seen the approved plan.
pub async fn check() {
    const RUNS: usize = 9;
    let world = World::on(Database::new().await, "[github]\npublish_delay_ms = 3000", &[]).await;
    let (tiny, packed) = (inputs::generated(10, false, true).await, tempfile::NamedTempFile::new().unwrap());
    table("Pair | jq, ms | Check through curl, ms | Ratio | Peak memory over its size: plain, zstd | Stored size");
    for (number, pair) in all_pairs().await.iter().enumerate() {
        let (pull, stack) = (world.hub().open("author", &[("main.tf", &pair.name)]), |run| format!("s{number}-{run}"));
        let (approved, mut id) = (std::fs::read_to_string(&pair.approved).unwrap(), String::new());
        for run in 0..RUNS + 2 {
            id = world.send_plan(pull, &stack(run), &approved).await.is(201).id();
        }
        world.send_plan(pull, "tiny", std::fs::read_to_string(&tiny.approved).unwrap()).await.is(201);
        world.reconcile().await;
        world.hub().approve(pull, "reviewer");
        let commit = world.merge(pull).await;
        world.reconcile().await;
        // Idle is a process that has answered before, and so has its code in memory.
        let idle_replica = async || {
            let replica = world.replica().await;
            curl_check(&replica, "tiny", &commit, &tiny.current, true).await;
            world.idle().await;
            replica
        };

        let (mut peaks, size) = (Vec::new(), pair.bytes() as f64);
        std::fs::write(&packed, zstd::bulk::compress(&std::fs::read(&pair.current).unwrap(), 1).unwrap()).unwrap();
        for (run, file) in (RUNS..).zip([&pair.current, packed.path()]) {
            let replica = idle_replica().await;
            let idle = replica.memory("VmRSS");
            curl_check(&replica, &stack(run), &commit, file, pair.matches).await;
            peaks.push(format!("{:.1}x", (replica.memory("VmHWM") - idle) as f64 / size));
        }
        let (replica, mut times, mut baselines) = (idle_replica().await, Vec::new(), Vec::new());
        for run in 0..RUNS {
            baselines.push(once(jq(pair)).await);
            times.push(once(curl_check(&replica, &stack(run), &commit, &pair.current, pair.matches)).await);
        }
        drop(replica);
        world.reconcile().await;
        let sql = sqlx::query_scalar(
            "SELECT length(sealed) + length(exports) FROM contents JOIN plans USING (id) WHERE id = $1::uuid",
        );
        let stored: i32 = sql.bind(id).fetch_one(&mut world.database.connect().await).await.unwrap();
        let (baseline, ours, stored) =
            (percentile(&mut baselines, 50), percentile(&mut times, 50), f64::from(stored) * 100.0 / size);
        let (ratio, peaks) = (baseline / ours, peaks.join(", "));
        println!("| {} | {baseline:.0} | {ours:.1} | {ratio:.1}x | {peaks} | {stored:.2}% |", pair.name);
    }
}
