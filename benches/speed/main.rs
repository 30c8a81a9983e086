//! Prints the tables of `docs/performance.md`. Each ratio compares figures from this one run.

mod commands;
mod inputs;
mod load;
mod routes;
mod shapes;
mod source;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::time::Instant;

/// The median time of several runs, in milliseconds. Slow work gets fewer.
async fn time(work: impl AsyncFn()) -> f64 {
    in_turns(&[()], async |()| work().await).await[0]
}

/// The same for several cases. They take turns, so that a change in the machine's speed affects them all.
async fn in_turns<T, const N: usize>(cases: &[T; N], work: impl AsyncFn(&T)) -> [f64; N] {
    let (started, mut times) = (Instant::now(), cases.each_ref().map(|_| Vec::new()));
    while times[0].len() < 6 || times[0].len() < 300 && started.elapsed().as_secs_f64() < N as f64 {
        for (case, times) in cases.iter().zip(&mut times) {
            times.push(once(work(case)).await);
        }
    }
    // The first run fills the caches.
    times.map(|mut times| percentile(&mut times[1..], 50))
}

async fn once(work: impl Future) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64() * 1000.0
}

fn percentile(times: &mut [f64], rank: usize) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() * rank / 100]
}

fn table(columns: &str) {
    println!("\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |group: &str| chosen.is_empty() || chosen.iter().any(|name| name == group);
    if wanted("diff") {
        commands::diff().await;
        shapes::run().await;
    }
    if wanted("source") {
        source::run().await;
    }
    if wanted("check") {
        commands::check().await;
    }
    if wanted("load") {
        load::throughput().await;
    }
    if wanted("routes") {
        routes::by_plan_size().await;
    }
    if wanted("scale") {
        routes::by_database_size().await;
    }
}
