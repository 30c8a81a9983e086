//! Prints the tables of `docs/performance.md`. Each ratio compares figures from this one run.

mod commands;
mod inputs;
mod load;
mod routes;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::time::Instant;

/// The median time of several runs, in milliseconds. Slow work gets fewer.
async fn time(mut work: impl AsyncFnMut()) -> f64 {
    work().await;
    let (started, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || times.len() < 200 && started.elapsed().as_secs_f64() < 0.7 {
        times.push(once(work()).await);
    }
    percentile(&mut times, 50)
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
    }
    if wanted("check") {
        commands::check().await;
    }
    if wanted("load") {
        load::run().await;
    }
    if wanted("routes") {
        routes::by_plan_size().await;
    }
    if wanted("scale") {
        routes::by_database_size().await;
    }
}
