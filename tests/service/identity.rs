//! Who may call.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::github::keys::{FIRST, SECOND};
use crate::support::plans::plan;
use crate::support::server::{Server, send};
use crate::support::world::{REPO, World};

fn with(mut claims: Value, changes: Value) -> String {
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    FIRST.sign("first", &claims)
}

#[tokio::test]
async fn a_pull_request_run_uploads_only_for_its_own_pull_request_and_commit() {
    let world = World::new().await;
    let [pull, other] = ["a", "b"].map(|code| world.hub().open("author", &[("main.tf", code)]));
    let ([head, other_head], base) = ([pull, other].map(|it| world.hub().head(it)), world.hub().tip("main"));
    let test_merge = world.hub().test_merge(pull);
    let claims = world.hub().claims(&world.server.url, "pull_request", &format!("refs/pull/{pull}/merge"), &test_merge);
    let upload = async |token: &str, query: &str| {
        world.server.post_as(token, &format!("{REPO}/plans?{query}"), plan("", "a=1")).await
    };
    let (own, token) = (format!("pr={pull}&commit={head}"), with(claims.clone(), json!({})));

    let id = upload(&token, &own).await.is(201).id();
    assert_eq!(world.server.get(&format!("/v1/plans/{id}")).await.json["base"], base);
    upload(&with(claims.clone(), json!({ "sha": head })), &own).await.is(201);
    for query in [
        format!("pr={other}&commit={other_head}"),
        format!("pr={pull}&commit={other_head}"),
        format!("{own}&base={head}"),
    ] {
        upload(&token, &query).await.problem(403, "forbidden");
    }
    for foreign in [
        json!({ "repository": "evil/infra", "repository_id": "666" }),
        json!({ "event_name": "pull_request_target" }),
        json!({ "event_name": "push", "ref": "refs/heads/main" }),
        json!({ "ref": "refs/heads/main" }),
    ] {
        upload(&with(claims.clone(), foreign), &own).await.problem(403, "forbidden");
    }
    upload(&with(claims.clone(), json!({ "repository_id": "666" })), &own).await.problem(404, "not_installed");
    let now = claims["iat"].as_i64().unwrap();
    for (invalid, why) in [
        (json!({ "aud": "https://other.example.test" }), "another audience"),
        (json!({ "iss": "http://127.0.0.1:9" }), "is not from"),
        (json!({ "exp": now - 60 }), "expired"),
        (json!({ "nbf": now + 600 }), "not valid"),
    ] {
        upload(&with(claims.clone(), invalid), &own).await.problem(401, "unauthenticated").has(why);
    }
    upload(&SECOND.sign("first", &claims), &own).await.problem(401, "unauthenticated");
    world
        .server
        .post_as(&token, &format!("{REPO}/checks?commit={head}"), plan("", "a=1"))
        .await
        .problem(403, "forbidden");
    send(world.server.request(Method::GET, "/v1/plans", &token)).await.problem(403, "forbidden");
}

#[tokio::test]
async fn a_deploy_branch_run_checks_only_its_own_commit() {
    let world = World::new().await;
    let (_, commit) = world.merged(plan("", "a=1")).await;
    let claims = world.hub().claims(&world.server.url, "push", "refs/heads/main", &commit);
    let route = format!("{REPO}/checks?stack=prod&commit={commit}");
    let check = async |changes| world.server.post_as(&with(claims.clone(), changes), &route, plan("", "a=1")).await;
    let id = check(json!({})).await.verdict("match").id();
    for event in ["workflow_dispatch", "schedule"] {
        check(json!({ "event_name": event })).await.verdict("match");
    }
    for foreign in [
        json!({ "ref": "refs/heads/topic/1" }),
        json!({ "ref": "refs/tags/main" }),
        json!({ "sha": "0".repeat(40) }),
        json!({ "event_name": "pull_request_target" }),
        json!({ "event_name": "issue_comment" }),
        json!({ "event_name": "merge_group" }),
    ] {
        check(foreign.clone()).await.problem(403, "forbidden");
        let token = with(claims.clone(), foreign);
        world
            .server
            .post_as(&token, &format!("/v1/checks/{id}/outcome"), r#"{"status":"applied"}"#)
            .await
            .problem(403, "forbidden");
        send(world.server.request(Method::GET, &format!("{REPO}/approved?stack=prod&commit={commit}"), &token))
            .await
            .is(403);
    }
    world
        .server
        .post_as(&with(claims, json!({})), &format!("/v1/checks/{id}/outcome"), r#"{"status":"applied"}"#)
        .await
        .is(200);
}

#[tokio::test]
async fn the_issuers_keys_are_cached_and_may_rotate() {
    let world = World::new().await;
    let commit = world.hub().tip("main");
    let claims = world.hub().claims(&world.server.url, "push", "refs/heads/main", &commit);
    let check = async |token: String| {
        world.server.post_as(&token, &format!("{REPO}/checks?commit={commit}"), plan("", "")).await
    };
    let fetches = || world.hub().calls.iter().filter(|call| *call == "GET /jwks").count();
    for _ in 0..3 {
        check(FIRST.sign("first", &claims)).await.verdict("no_changes");
    }
    assert_eq!(fetches(), 1);
    world.hub().oidc_keys = vec![("second", &SECOND)];
    let unknown = futures_util::future::join_all((0..10).map(|id| check(SECOND.sign(&id.to_string(), &claims))));
    let (rotated, unknown) = tokio::join!(check(SECOND.sign("second", &claims)), unknown);
    rotated.verdict("no_changes");
    assert!(unknown.iter().all(|answer| answer.status == 401) && fetches() <= 3);
    check(FIRST.sign("first", &claims)).await.problem(401, "unauthenticated");
}

#[tokio::test]
async fn api_tokens_have_scopes_patterns_and_an_end() {
    let (server, database) = Server::plain("").await;
    let (uploader, reader) = (server.token(&["upload"], "ACME/*").await, server.token(&["read"], "acme/infra").await);
    let (up, read) = (uploader.field("token"), reader.field("token"));
    let upload = async |token: &str, name: &str| {
        server.post_as(token, &format!("/v1/repos/{name}/plans?pr=1&commit=c1"), plan("", "a=1")).await
    };
    let get = async |token: &str, path: &str| send(server.request(Method::GET, path, token)).await;

    let (own, other) = (upload(&up, "acme/infra").await.is(201).id(), upload(&up, "acme/other").await.is(201).id());
    upload(&up, "globex/infra").await.problem(403, "forbidden");
    upload(&read, "acme/infra").await.problem(403, "forbidden").has("lacks the `upload` scope");
    server.post_as(&up, &format!("{REPO}/checks?commit=c1"), plan("", "a=1")).await.problem(403, "forbidden");
    server.post_as(&up, &format!("/v1/plans/{own}/approvals"), r#"{"reason":"mine"}"#).await.problem(403, "forbidden");
    get(&up, "/v1/plans").await.problem(403, "forbidden");
    for list in ["/v1/plans", "/v1/audit", "/v1/repos"] {
        assert_eq!(get(&read, list).await.items().len(), 1, "{list}");
    }
    for hidden in
        [format!("/v1/plans/{other}"), format!("/v1/plans/{own}/diff/{other}"), "/v1/repos/acme/other/pulls/1".into()]
    {
        get(&read, &hidden).await.problem(404, "not_found");
    }
    for admin_only in ["/v1/tokens", "/v1/jobs"] {
        get(&read, admin_only).await.problem(403, "forbidden");
    }
    assert!(!server.get("/v1/tokens").await.text.contains(&up));
    assert_eq!(database.count(&format!("tokens t WHERE t::text LIKE '%{}%'", &up[4..])).await, 0);

    send(server.request(Method::DELETE, &format!("/v1/tokens/{}", uploader.id()), crate::support::server::ADMIN_TOKEN))
        .await
        .is(200);
    upload(&up, "acme/infra").await.problem(401, "unauthenticated");
    database.execute("UPDATE tokens SET expires_at = now()").await;
    get(&read, "/v1/plans").await.problem(401, "unauthenticated");
    get("", "/v1/plans").await.problem(401, "unauthenticated");
    server.get("/v1/audit").await.has("token.created").has("token.revoked");
}
