//! Every other route, command and page: by the size of the plan, and by the size of the database.

use crate::inputs;
use crate::support::plans::plan;
use crate::support::server::{ADMIN_TOKEN, Server};
use crate::support::world::{REPO, World};
use crate::support::{BINARY, command, run};
use crate::{in_turns, table, time};

async fn get(server: &Server, path: &str) {
    let answer = server.request(reqwest::Method::GET, path, ADMIN_TOKEN).send().await;
    answer.unwrap().error_for_status().unwrap().bytes().await.unwrap();
}

pub async fn by_plan_size() {
    let ((server, _), mut rows) = (Server::plain("").await, Vec::<(&str, Vec<String>)>::new());
    for total in [10, 2000, 20_000] {
        let (pair, stack) = (inputs::generated(total, true, false).await, format!("s{total}"));
        let client = async |arguments: &[&str], status| {
            let mut client = command(BINARY);
            client
                .env("PLANPARITY_URL", &server.url)
                .env("PLANPARITY_TOKEN", ADMIN_TOKEN)
                .env("PLANPARITY_STACK", &stack);
            run(client.args(arguments).args(["--repo=acme/infra", "--commit=c1"])).await.exits(status);
        };
        let [approved, current] = [&pair.approved, &pair.current].map(|file| file.to_str().unwrap());
        let mut times = vec![(
            "`planparity upload`",
            time(async || client(&["upload", approved, &format!("--pr={}", fastrand::u32(1..))], 0).await).await,
        )];
        let newest = async |list: &str| {
            server.get(&format!("/v1/{list}?limit=1")).await.items()[0]["id"].as_str().unwrap().to_owned()
        };
        let plan = newest("plans").await;
        times.push(("Approve a plan", time(async || drop(server.approve("plans", &plan).await.is(201))).await));
        times.push(("`planparity check`, allowed", time(async || client(&["check", approved], 0).await).await));
        times.push(("`planparity check`, denied", time(async || client(&["check", current], 2).await).await));
        times.push(("`planparity approved`", time(async || client(&["approved"], 0).await).await));
        let check = newest("checks").await;
        for (name, path) in [
            ("`GET /v1/plans/{id}`", format!("/v1/plans/{plan}")),
            ("`GET /v1/checks/{id}`", format!("/v1/checks/{check}")),
            ("`GET /v1/plans/{id}/diff/{other}`", format!("/v1/plans/{plan}/diff/{check}")),
            ("A plan's page", format!("/plans/{plan}")),
            ("A plan's page, filtered", format!("/plans/{plan}?q=g7")),
            ("A check's page", format!("/checks/{check}")),
        ] {
            times.push((name, time(async || get(&server, &path).await).await));
        }
        rows.resize_with(times.len(), Default::default);
        for (row, (name, time)) in rows.iter_mut().zip(times) {
            row.0 = name;
            row.1.push(format!("{time:.1}"));
        }
    }
    table("Milliseconds, for this many changes | 10 | 2,000 | 20,000");
    rows.iter().for_each(|(name, times)| println!("| {name} | {} |", times.join(" | ")));
}

/// 100,000 spent plans and a million checks, over a year, in the 100 stacks of the repository in use.
const HISTORY: &str = "
    SET statement_timeout = 0;
    CREATE FUNCTION old_id(n bigint, total bigint) RETURNS uuid LANGUAGE sql AS $$
        SELECT (lpad(to_hex((extract(epoch FROM now() - interval '1 year' * (1.01 - n::float / total)) * 1000)::bigint), 12, '0')
            || substr(md5(n || '-' || total), 1, 20))::uuid $$;
    INSERT INTO stacks (repository_id, name) SELECT 1, 'old' || n FROM generate_series(1, 98) n;
    CREATE TEMP VIEW s AS SELECT id, row_number() OVER (ORDER BY id) - 1 AS slot FROM stacks;
    INSERT INTO pulls (repository_id, number, title, author, open, head, base_branch, merged_at, read_at, frozen_at, merge_commit)
        SELECT 1, 1000 + n, 'Old', 'author', false, md5(n::text), 'main', now(), now(), now(), md5(n::text)
        FROM generate_series(1, 100000) n;
    INSERT INTO commits (repository_id, branch, position, sha, is_merge, pushed_at)
        SELECT 1, 'main', n - 200000, md5(n::text), false, now() FROM generate_series(1, 100000) n;
    INSERT INTO changes SELECT 1, 'main', n - 200000, n - 200000, 'merge', ARRAY[1000 + n], '[]', '{main.tf}', ''
        FROM generate_series(1, 100000) n;
    INSERT INTO allowed_commits SELECT s.id, md5(n::text) FROM generate_series(1, 100000) n JOIN s ON slot = n % 100;
    INSERT INTO plans (id, repository_id, stack_id, pull, commit, fingerprint, digest, summary, empty, blind, late, exports,
            uploaded_by, approved, merged, allowed_commit, spent_at, last_check, last_verdict)
        SELECT old_id(n, 100000), 1, s.id, 1000 + n, md5(n::text), '', '', (SELECT summary FROM plans LIMIT 1), false, false,
            false, '', 'admin', true, true, md5(n::text), now() - interval '1 day', old_id(n * 10, 1000000), 'match'
        FROM generate_series(1, 100000) n JOIN s ON slot = n % 100 ORDER BY n;
    UPDATE plans SET approved = false WHERE stack_id = (SELECT id FROM stacks WHERE name = 'idle');
    INSERT INTO contents SELECT id, (SELECT sealed FROM contents LIMIT 1) FROM plans WHERE pull > 1000;
    INSERT INTO approvals SELECT id, 'reviewer', 'review', NULL, now() FROM plans WHERE pull > 1000;
    INSERT INTO checks (id, repository_id, stack_id, commit, pull, verdict, allowed, enforced, report, plans, asked_by)
        SELECT old_id(n, 1000000), 1, s.id, md5((n / 10)::text), 1000 + n / 10,
            CASE WHEN n % 50 = 0 THEN 'mismatch' ELSE 'match' END, n % 50 <> 0, true, (SELECT report FROM checks LIMIT 1), '{}', 'admin'
        FROM generate_series(1, 1000000) n JOIN s ON slot = n / 10 % 100 ORDER BY n;
    INSERT INTO audit (id, actor, action, repository_id, stack_id, pull, commit, verdict, subject)
        SELECT id, 'admin', 'check.allowed', 1, stack_id, pull, commit, verdict, id FROM checks WHERE pull >= 1000 ORDER BY id";

/// A repository with enough rows for full pages, or the larger database would simply have more to show.
struct Sample {
    world: World,
    /// The last commit, which the measured checks are for.
    commit: String,
    /// An earlier pull request and its commit, whose rows stay as they are.
    earlier: (i64, String),
}

impl Sample {
    async fn new() -> Self {
        let (world, mut merges) = (World::new().await, Vec::new());
        for step in 0..20 {
            let change = |to: usize| plan(&format!("a={step}"), &format!("a={to}"));
            let (pull, commit) = world.merged(change(step + 1)).await;
            world.check(&commit, change(99)).await.verdict("mismatch");
            world.check(&commit, change(step + 1)).await.verdict("match");
            merges.push((pull, commit));
        }
        Self { world, commit: merges.pop().unwrap().1, earlier: merges.swap_remove(15) }
    }

    async fn get(&self, path: &str) {
        let (pull, commit) = &self.earlier;
        get(&self.world.server, &path.replace("SHA", commit).replace("NUMBER", &pull.to_string())).await;
    }
}

async fn compare(name: &str, samples: &[Sample; 2], work: impl AsyncFn(&Sample)) {
    let [few, many] = in_turns(samples, work).await;
    println!("| {name} | {few:.2} | {many:.2} | {:.1}x |", many / few);
}

pub async fn by_database_size() {
    let samples = [Sample::new().await, Sample::new().await];
    for sample in &samples {
        sample
            .world
            .server
            .post(&format!("{REPO}/checks?stack=idle&commit={}", sample.commit), plan("", ""))
            .await
            .is(200);
    }
    samples[1].world.database.execute(HISTORY).await;
    for (sample, sql) in samples.iter().flat_map(|it| [(it, "VACUUM ANALYZE"), (it, "CHECKPOINT")]) {
        sample.world.database.execute(sql).await;
    }
    let filters = [
        "",
        "repository=acme/infra",
        "stack=prod",
        "pr=NUMBER",
        "commit=SHA",
        "verdict=mismatch",
        "since=2020-01-01T00:00:00Z",
    ];
    let lists = ["plans", "checks", "audit"].map(|list| filters.map(|filter| format!("/v1/{list}?limit=20&{filter}")));
    let others = [
        "/v1/outstanding",
        "/v1/denials",
        "/v1/repos",
        "/v1/tokens",
        "/v1/jobs",
        "/v1/repos/acme/infra/pulls/NUMBER",
        "/v1/repos/acme/infra/approved?stack=prod&commit=SHA",
        "/metrics",
        "/readyz",
        "/openapi.json",
        "/",
        "/repos/acme/infra",
        "/repos/acme/infra/pulls/NUMBER",
    ];
    table("Request | Nearly empty, ms | A million checks, ms | Ratio");
    for path in lists.iter().flatten().map(String::as_str).chain(others) {
        let name = format!("`{}`", path.replace("limit=20&", "").trim_end_matches('?'));
        compare(&name, &samples, async |sample| sample.get(path).await).await;
    }
    compare("`approved` at its worst: none of the stack's plans, 0 or 1,000, is approved", &samples, async |it| {
        it.world.server.get(&format!("{REPO}/approved?stack=idle&commit={}", it.commit)).await.is(404);
    })
    .await;
    for (name, code, verdict) in
        [("A denial that is repeated", "a=77", "mismatch"), ("A check that matches", "a=20", "match")]
    {
        let current = plan("a=19", code).to_string();
        compare(name, &samples, async |it| drop(it.world.check(&it.commit, &current).await.verdict(verdict))).await;
    }
}
