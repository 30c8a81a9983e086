//! Every other route, command and page: by the size of the plan, and by the size of the database.

use crate::inputs;
use crate::support::plans::plan;
use crate::support::server::{ADMIN_TOKEN, Server};
use crate::support::world::{REPO, World};
use crate::support::{BINARY, command, run};
use crate::{table, time};

async fn get(server: &Server, path: &str) -> f64 {
    let request = || server.request(reqwest::Method::GET, path, ADMIN_TOKEN).send();
    time(async || drop(request().await.unwrap().error_for_status().unwrap().bytes().await)).await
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
            times.push((name, get(&server, &path).await));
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
    INSERT INTO stacks (repository_id, name) SELECT 1, 'old' || n FROM generate_series(1, 99) n;
    CREATE TEMP VIEW s AS SELECT id, row_number() OVER (ORDER BY id) - 1 AS slot FROM stacks;
    INSERT INTO pulls (repository_id, number, title, author, open, head, base_branch, merged_at, read_at, frozen_at)
        SELECT 1, 1000 + n, 'Old', 'author', false, md5(n::text), 'main', now(), now(), now() FROM generate_series(1, 100000) n;
    INSERT INTO commits (repository_id, branch, position, sha, is_merge, pushed_at, pull)
        SELECT 1, 'main', n - 200000, md5(n::text), false, now(), 1000 + n FROM generate_series(1, 100000) n;
    INSERT INTO allowed_commits SELECT s.id, md5(n::text) FROM generate_series(1, 100000) n JOIN s ON slot = n % 100;
    INSERT INTO plans (id, repository_id, stack_id, pull, commit, fingerprint, digest, summary, empty, blind, late, exports,
            uploaded_by, approved, merged, allowed_commit, spent_at, last_check, last_verdict)
        SELECT old_id(n, 100000), 1, s.id, 1000 + n, md5(n::text), '', '', (SELECT summary FROM plans LIMIT 1), false, false,
            false, '', 'admin', true, true, md5(n::text), now() - interval '1 day', old_id(n * 10, 1000000), 'match'
        FROM generate_series(1, 100000) n JOIN s ON slot = n % 100 ORDER BY n;
    INSERT INTO contents SELECT id, (SELECT sealed FROM contents LIMIT 1) FROM plans WHERE pull > 1000;
    INSERT INTO approvals SELECT id, 'reviewer', 'review', NULL, now() FROM plans WHERE pull > 1000;
    INSERT INTO checks (id, repository_id, stack_id, commit, pull, verdict, allowed, enforced, report, plans, asked_by)
        SELECT old_id(n, 1000000), 1, s.id, md5((n / 10)::text), 1000 + n / 10,
            CASE WHEN n % 50 = 0 THEN 'mismatch' ELSE 'match' END, n % 50 <> 0, true, (SELECT report FROM checks LIMIT 1), '{}', 'admin'
        FROM generate_series(1, 1000000) n JOIN s ON slot = n / 10 % 100 ORDER BY n;
    INSERT INTO audit (id, actor, action, repository_id, stack_id, pull, commit, verdict, subject)
        SELECT id, 'admin', 'check.allowed', 1, stack_id, pull, commit, verdict, id FROM checks WHERE pull >= 1000 ORDER BY id";

pub async fn by_database_size() {
    // Enough rows for full pages, or the larger database would simply have more to show.
    let (world, mut last) = (World::new().await, (0, String::new()));
    for step in 0..20 {
        let change = |to: usize| plan(&format!("a={step}"), &format!("a={to}"));
        last = world.merged(change(step + 1)).await;
        world.check(&last.1, change(99)).await.verdict("mismatch");
        world.check(&last.1, change(step + 1)).await.verdict("match");
    }
    let ((pull, commit), server) = (last, &world.server);
    let lists = ["plans", "checks", "audit"].into_iter().flat_map(|list| {
        let filters = [
            "".into(),
            "repository=acme/infra".into(),
            "stack=prod".into(),
            format!("pr={pull}"),
            format!("commit={commit}"),
            "verdict=mismatch".into(),
            "since=2020-01-01T00:00:00Z".into(),
        ];
        filters.map(|filter| format!("/v1/{list}?limit=20&{filter}"))
    });
    let others = [
        "/v1/outstanding",
        "/v1/denials",
        "/v1/repos",
        "/v1/tokens",
        "/v1/jobs",
        "/metrics",
        "/readyz",
        "/openapi.json",
        "/",
        "/repos/acme/infra",
    ];
    let about_pull = [
        format!("{REPO}/pulls/{pull}"),
        format!("/repos/acme/infra/pulls/{pull}"),
        format!("{REPO}/approved?stack=prod&commit={commit}"),
    ];
    let paths: Vec<_> = lists.chain(others.map(String::from)).chain(about_pull).collect();
    // The same denial each time, so that measuring adds no rows for the lists to show.
    let (denied, allowed) = (plan("a=19", "a=77").to_string(), plan("a=19", "a=20").to_string());
    let measure = async || {
        world.check(&commit, &denied).await.is(409);
        let mut times = vec![time(async || drop(world.check(&commit, &denied).await.is(409))).await];
        world.idle().await;
        for path in &paths {
            times.push(get(server, path).await);
        }
        times
    };
    let record = async || time(async || drop(world.check(&commit, &allowed).await.verdict("match"))).await;
    let (few_recorded, few) = (record().await, measure().await);
    world.database.execute(HISTORY).await;
    for sql in ["VACUUM ANALYZE", "CHECKPOINT"] {
        world.database.execute(sql).await;
    }
    let (many_recorded, many) = (record().await, measure().await);
    table("Request | Nearly empty, ms | A million checks, ms | Ratio");
    let names = ["A check that matches".into(), "A denial that is repeated".into()].into_iter();
    let names = names.chain(
        paths
            .iter()
            .map(|path| format!("`{}`", path.replace(&commit, "SHA").replace("limit=20&", "").trim_end_matches('?'))),
    );
    for (name, (few, many)) in names.zip([(few_recorded, many_recorded)].into_iter().chain(few.into_iter().zip(many))) {
        println!("| {name} | {few:.2} | {many:.2} | {:.1}x |", many / few);
    }
}
