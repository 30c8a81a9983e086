//! The REST API, without a GitHub App.

use std::io::Write;

use base64::Engine;
use planparity::vault::Vault;
use reqwest::Method;
use serde_json::Value;
use sqlx::Row;

use crate::support::plans::{pair, pair_names, pair_path, plan};
use crate::support::server::{ADMIN_TOKEN, MASTER_KEY, Server, send};
use crate::support::world::REPO;
use crate::support::{BINARY, command, run};

/// Uploads and approves a labelled pair's first plan, as a stack of its name.
pub async fn store_pair(server: &Server, name: &str) -> String {
    let id =
        server.post(&format!("{REPO}/plans?stack={name}&pr=1&commit=c1"), pair(name, "approved")).await.is(201).id();
    server.approve("plans", &id).await.is(201);
    id
}

pub fn label(name: &str) -> Value {
    serde_json::from_str(&pair(name, "case")).unwrap()
}

#[tokio::test]
async fn every_pair_gets_the_report_of_diff_and_no_secret_is_shown_logged_or_stored() {
    let (uploader, database) = Server::plain("log = 'trace'").await;
    let (mut shown, mut secrets) = (String::new(), Vec::new());
    for name in pair_names() {
        let id = store_pair(&uploader, &name).await;
        shown += &(uploader.get(&format!("/v1/plans/{id}")).await.is(200).text
            + &uploader.get(&format!("/plans/{id}")).await.is(200).text);
    }
    // Another process, so that each plan comes from the database.
    let server = Server::start("log = 'trace'", &crate::support::server::environment(&database)).await;
    for name in pair_names() {
        let check = server.post(&format!("{REPO}/checks?stack={name}&commit=c1"), pair(&name, "current")).await;
        let diff = run(command(BINARY).args([
            "diff",
            "--format=json",
            &pair_path(&name, "approved"),
            &pair_path(&name, "current"),
        ]))
        .await;
        let (diff, expected): (Value, _) = (serde_json::from_str(&diff.stdout).unwrap(), label(&name));
        for field in ["verdict", "differences", "tolerated", "blind_spots"] {
            let sorted = |report: &Value| {
                report[field]
                    .as_array()
                    .map(|all| all.iter().map(Value::to_string).collect::<std::collections::BTreeSet<_>>())
            };
            assert_eq!(sorted(&check.json), sorted(&diff), "{name}");
        }
        let check = check.verdict(expected["expect"].as_str().unwrap());
        for page in ["v1/checks", "checks", "plans"] {
            shown += &server.get(&format!("/{page}/{}", check.id())).await.is(200).text;
        }
        secrets.extend(
            expected["secrets"].as_array().into_iter().flatten().map(|secret| secret.as_str().unwrap().to_owned()),
        );
    }
    shown += &(uploader.log() + &server.log() + &server.get("/v1/audit/export").await.text);
    // No plan marks this one, so it is stored as any other value is.
    assert!(!shown.contains(UNMARKED_SECRET));
    secrets.retain(|secret| secret != UNMARKED_SECRET);
    shown += &stored_in_the_clear(&database).await;
    assert!(secrets.len() > 15 && shown.contains("registry.example.test/api:4f2a9c7"));
    for secret in secrets {
        assert!(
            !shown.contains(&secret)
                && !shown.contains(&base64::engine::general_purpose::STANDARD_NO_PAD.encode(&secret)),
            "{secret}"
        );
    }
}

#[tokio::test]
async fn a_plan_may_be_compressed_and_a_repeat_is_the_same_upload() {
    let (server, database) = Server::plain("").await;
    let json = plan("", "a=1").to_string();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(json.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{json}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let upload = async |body: Vec<u8>| {
        send(server.request(Method::POST, &format!("{REPO}/plans?pr=1&commit=c1"), ADMIN_TOKEN).body(body)).await
    };
    let (first, gzip) = (upload(json.clone().into()).await.is(201), gzip.finish().unwrap());
    upload(gzip[..gzip.len() - 9].to_vec()).await.problem(400, "invalid_plan");
    for body in [gzip, zstd::encode_all(json.as_bytes(), 1).unwrap(), utf16] {
        assert_eq!(upload(body).await.is(201).id(), first.id());
    }
    assert_eq!(database.count("plans").await, 1);
    assert_eq!(
        upload(plan("z=1", "a=1 z=1").to_string().into()).await.field("fingerprint"),
        first.field("fingerprint")
    );
    assert_ne!(upload(plan("", "a=2").to_string().into()).await.field("fingerprint"), first.field("fingerprint"));
}

#[tokio::test]
async fn a_compressed_plan_is_read_whole_at_any_size_and_refused_if_cut_short() {
    let (server, _) = Server::plain("").await;
    let json = plan("", "a=1").to_string();
    let upload = async |body: Vec<u8>| {
        send(server.request(Method::POST, &format!("{REPO}/plans?pr=1&commit=c1"), ADMIN_TOKEN).body(body)).await
    };
    let id = upload(json.clone().into()).await.is(201).id();
    // Around the ends of the steps in which it is unpacked.
    for size in [256 << 10, 1 << 20].into_iter().flat_map(|size: usize| [size - 1, size, size + 1]) {
        let packed = zstd::encode_all((" ".repeat(size - json.len()) + &json).as_bytes(), 1).unwrap();
        upload(packed[..packed.len() - 1].to_vec()).await.problem(400, "invalid_plan").has("cut short");
        assert_eq!(upload(packed).await.is(201).id(), id);
    }
}

#[tokio::test]
async fn bad_requests_get_a_problem_that_names_the_cause() {
    let (server, _) = Server::plain("").await;
    for (query, cause) in [
        ("checks?stack=a", "commit"),
        ("checks?commit=c1&stak=prod", "stak"),
        ("checks?commit=c1&stack=", "stack"),
        ("checks?commit=c1&stack=a%00", "control character"),
        ("checks?commit=c1&wait=61", "at most 60"),
        ("plans?commit=c1&pr=0", "pr"),
    ] {
        server.post(&format!("{REPO}/{query}"), plan("", "")).await.problem(400, "invalid_request").has(cause);
    }
    server
        .post(&format!("{REPO}/checks?commit=c1"), r#"{"format_version":"1.0"}"#)
        .await
        .problem(400, "invalid_plan")
        .has("This is state");
    server.post(&format!("{REPO}/plans?commit=c1&pr=1&export=nope"), plan("", "")).await.problem(400, "invalid_export");
    let id = store_pair(&server, "same-plan-twice").await;
    server.post(&format!("/v1/plans/{id}/approvals"), r#"{"reason": " "}"#).await.problem(400, "invalid_request");
    server.approve("checks", &id).await.problem(404, "not_found");
    server.get(&format!("{REPO}/approved?commit=c1")).await.problem(404, "no_approved_plan");
    server.get(&format!("{REPO}/checks")).await.problem(405, "method_not_allowed");
    server.get("/v1/denials?pr=1").await.problem(400, "invalid_request").has("pr");
    for list in ["denials", "plans", "audit/export"] {
        server.get(&format!("/v1/{list}?until=9999-12-31T23:59:59-23:59")).await.problem(400, "invalid_request");
        server.get(&format!("/v1/{list}?since=0000-01-01T00:00:00%2B23:59&until=9999-12-31T23:59:59Z")).await.is(200);
    }
    server.get("/v2").await.problem(404, "not_found");
}

#[tokio::test]
async fn lists_are_filtered_and_paged() {
    let (server, _) = Server::plain("").await;
    let mut middle = String::new();
    for (pull, (repository, stack)) in
        (1..).zip([("a/one", "x"), ("a/one", "y"), ("a/two", "x"), ("a/two", "y"), ("a/two", "z")])
    {
        let query = format!("stack={stack}&commit=c{pull}");
        let id = server.post(&format!("/v1/repos/{repository}/plans?{query}&pr={pull}"), plan("", "a=1")).await.id();
        let approved = server.approve("plans", &id).await;
        let check = server
            .post(&format!("/v1/repos/{repository}/checks?{query}"), plan("", if pull == 4 { "a=2" } else { "a=1" }))
            .await;
        if pull == 3 {
            middle = approved.json["approvals"][0]["at"].as_str().unwrap().to_owned();
            assert_eq!(server.get(&format!("/v1/audit/{}", check.id())).await.json["action"], "check.allowed");
        }
    }
    let pulls = async |path: String| {
        let (mut pulls, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = server.get(&format!("{path}&limit=2{cursor}")).await.is(200);
            pulls.extend(page.items().iter().map(|item| item["pr"].as_i64().unwrap()));
            let Some(next) = page.json["next"].as_str() else { return pulls };
            cursor = format!("&cursor={next}");
        }
    };
    for list in ["plans", "checks", "audit"] {
        for (filter, expected) in [
            ("", &[5, 4, 3, 2, 1][..]),
            ("repository=A/One", &[2, 1]),
            ("repository=a/none", &[]),
            ("stack=x", &[3, 1]),
            ("repository=a/two&stack=x", &[3]),
            ("pr=2", &[2]),
            ("commit=C5", &[5]),
            ("verdict=mismatch", &[4]),
        ] {
            let mut found = pulls(format!("/v1/{list}?{filter}")).await;
            found.dedup();
            assert_eq!(found, expected, "{list}?{filter}");
        }
    }
    assert_eq!(
        (pulls(format!("/v1/plans?since={middle}")).await, pulls(format!("/v1/plans?until={middle}")).await),
        (vec![5, 4], vec![3, 2, 1])
    );
    let export = server.get("/v1/audit/export?pr=4").await.text;
    let actions: Vec<_> =
        export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["action"].clone()).collect();
    assert_eq!(actions, ["plan.uploaded", "plan.approved", "check.denied"]);

    let story = server.get("/v1/repos/a/two/pulls/4").await.is(200).json;
    assert_eq!(story["timeline"].as_array().unwrap().len(), 3);
    let [plan, check] = ["plan", "check"].map(|it| story["stacks"][0][it]["id"].as_str().unwrap());
    let diff = server
        .request(Method::GET, &format!("/v1/plans/{plan}/diff/{check}"), ADMIN_TOKEN)
        .header("accept", "text/plain");
    send(diff).await.is(200).has("1. terraform_data.a: input (another value)");
}

#[tokio::test]
async fn the_audit_log_cannot_be_changed() {
    let (server, database) = Server::plain("").await;
    store_pair(&server, "same-plan-twice").await;
    for sql in ["UPDATE audit SET actor = 'x'", "DELETE FROM audit", "TRUNCATE audit"] {
        assert!(
            sqlx::raw_sql(sql)
                .execute(&mut database.connect().await)
                .await
                .unwrap_err()
                .to_string()
                .contains("append-only")
        );
    }
}

#[tokio::test]
async fn metrics_have_bounded_labels_and_logs_have_request_ids() {
    let (server, _) = Server::plain("").await;
    let check = server.post(&format!("{REPO}/checks?commit=c1&stack=unique-name"), plan("", "")).await;
    server.get("/unique-name").await.is(404);
    let metrics =
        server.get("/metrics").await.has(r#"planparity_checks_total{verdict="no_changes",enforced="true"} 1"#);
    assert!(!metrics.has(r#"route="/v1/repos/{owner}/{repo}/checks",status="200""#).text.contains("unique-name"));
    let logged = server
        .log()
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .find(|line| line["message"] == "check");
    assert_eq!(logged.unwrap()["span"]["request_id"], check.headers["x-request-id"].to_str().unwrap());
    run(command(BINARY).args(["ready", "--url", &server.url])).await.exits(0);
}

#[tokio::test]
async fn schemathesis_finds_no_server_error_and_no_schema_breach() {
    let (server, _) = Server::plain("").await;
    store_pair(&server, "image-url-differs").await;
    server
        .post(&format!("{REPO}/checks?stack=image-url-differs&commit=c1"), pair("image-url-differs", "current"))
        .await
        .is(409);
    let (folder, mut fuzz) = (tempfile::TempDir::new().unwrap(), command("schemathesis"));
    let checks =
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth";
    fuzz.current_dir(folder.path()).args([
        "run",
        &format!("{}/openapi.json", server.url),
        "--checks",
        checks,
        "--seed",
        "1",
    ]);
    // A long `wait` would only make the run slow.
    std::fs::write(folder.path().join("schemathesis.toml"), "[parameters]\nwait = 0").unwrap();
    let examples = std::env::var("EXAMPLES").unwrap_or("10".into());
    run(fuzz.args(["--max-examples", &examples, "--header", &format!("Authorization: Bearer {ADMIN_TOKEN}")]))
        .await
        .exits(0);
}

const UNMARKED_SECRET: &str = "canary-7c1e-api-key";

/// All rows, and all that is sealed in them.
pub async fn stored_in_the_clear(database: &crate::support::postgres::Database) -> String {
    let mut shown = run(command(crate::support::postgres::tool("pg_dump")).arg(database.url())).await.exits(0).stdout;

    let mut db = database.connect().await;
    let wrapped: Vec<u8> = sqlx::query_scalar("SELECT wrapped FROM keyring").fetch_one(&mut db).await.unwrap();
    let master = Vault::new(&hex::decode(MASTER_KEY).unwrap().try_into().unwrap());
    let vault = Vault::new(&master.open(b"keyring", &wrapped).unwrap().try_into().unwrap());
    let sealed = "SELECT id, '', sealed FROM contents UNION ALL SELECT id, 'exports', exports FROM plans
                  UNION ALL SELECT id, 'report', report FROM checks";
    for row in sqlx::query(sealed).fetch_all(&mut db).await.unwrap() {
        let place = [row.get::<uuid::Uuid, _>(0).as_bytes(), row.get::<&str, _>(1).as_bytes()].concat();
        shown += &String::from_utf8_lossy(&vault.open(&place, row.get(2)).unwrap());
    }
    shown
}
