//! The web pages, in Chromium and by keyboard.

use serde_json::json;

use crate::publishing::{HOSTILE, hostile_plan};
use crate::support::browser::{Browser, ENTER, TAB};
use crate::support::github::GitHub;
use crate::support::plans::{Resources, pair, plan, plan_between};
use crate::support::postgres::Database;
use crate::support::server::{ADMIN_TOKEN, Server, environment, send};
use crate::support::world::{REPO, World, webhook};

async fn as_admin(server: &Server, path: &str) -> Browser {
    let browser = Browser::start().await;
    browser.open(&format!("{}{path}", server.url)).await;
    browser.focus("#token").await;
    browser.press(&format!("{ADMIN_TOKEN}{ENTER}")).await;
    browser.shows("Sign out").await;
    browser
}

async fn activate(browser: &Browser, selector: &str) {
    browser.focus(selector).await;
    browser.press(ENTER).await;
}

#[tokio::test]
async fn a_reviewer_signs_in_with_github_and_approves_a_denial() {
    let world = World::new().await;
    let (pull, commit) = world.merged(pair("image-url-differs", "approved")).await;
    let denial = world.check(&commit, pair("image-url-differs", "current")).await.verdict("mismatch");
    let browser = Browser::start().await;
    for (visitor, page, answer) in [
        ("stranger", "There is no such check", None),
        ("reader", "input.image", Some("Approving needs write access")),
        ("author", "input.image", Some("The author of a change can't approve it")),
        ("reviewer", "input.image", Some("denied (mismatch), then approved")),
    ] {
        world.hub().visitor = visitor.into();
        browser.open(&format!("{}/login?next=/checks/{}", world.server.url, denial.id())).await;
        activate(&browser, "#with-github").await;
        browser.shows(page).await;
        let Some(answer) = answer else { continue };
        world.check(&commit, pair("image-url-differs", "current")).await.verdict("mismatch");
        browser.screenshot("check").await;
        browser.focus("#reason").await;
        browser.press(&format!("The image was rebuilt.{TAB}{ENTER}")).await;
        browser.shows(answer).await;
    }
    world.check(&commit, pair("image-url-differs", "current")).await.verdict("match");

    browser.errors().await;
    let plan = world.overview(pull).await["plans"][0]["id"].as_str().unwrap().to_owned();
    let pages = [
        ("home", "/".to_owned()),
        ("pull", format!("/repos/acme/infra/pulls/{pull}")),
        ("plan", format!("/plans/{plan}")),
        ("check", format!("/checks/{}", denial.id())),
    ];
    for (name, path) in pages {
        let mut backgrounds = Vec::new();
        for (width, scheme) in [(1100, "light"), (360, "dark")] {
            browser.emulate(width, scheme).await;
            browser.open(&format!("{}{path}", world.server.url)).await;
            assert_eq!(
                browser.eval("document.documentElement.scrollWidth <= innerWidth").await,
                true,
                "{name} at {width}"
            );
            backgrounds.push(browser.eval("getComputedStyle(document.body).backgroundColor").await);
            browser.screenshot(&format!("{name}-{scheme}")).await;
        }
        assert_ne!(backgrounds[0], backgrounds[1]);
    }
    assert_eq!(browser.errors().await, json!([]));
    browser.open(&format!("{}/setup", world.server.url)).await;
    browser.shows("Only the admin token").await;
}

#[tokio::test]
async fn a_plan_of_ten_thousand_changes_is_paged_and_filtered_with_destroys_first() {
    let (server, _) = Server::plain("").await;
    let many: Resources = (0..10_000).map(|number| (format!("r{number}"), "1".into())).collect();
    let mut plan = plan_between(&[("zzz".into(), "1".into())].into(), &many);
    plan["resource_changes"][0]["address"] = "module.old.terraform_data.zzz".into();
    let id = server.post(&format!("{REPO}/plans?pr=1&commit=c1"), plan).await.is(201).id();
    let browser = as_admin(&server, &format!("/plans/{id}")).await;
    let listed = "[...document.querySelectorAll('.change code')].map(it => it.textContent)";
    let first_page = browser.eval(listed).await;
    assert_eq!((first_page.as_array().unwrap().len(), &first_page[0]), (200, &"module.old.terraform_data.zzz".into()));
    browser.screenshot("large-plan").await;
    activate(&browser, "[rel=next]").await;
    browser.shows("Previous").await;
    browser.focus("[name=q]").await;
    browser.press(&format!("R9999{ENTER}")).await;
    browser.shows("\"1\"").await;
    crate::support::until("the filter applies", async || {
        (browser.eval(listed).await == json!(["terraform_data.r9999"])).then_some(())
    })
    .await;
}

#[tokio::test]
async fn hostile_text_stays_text_on_every_page() {
    let world = World::new().await;
    let pull = world.hub().open("author", &[("main.tf", "a")]);
    world.hub().pulls.get_mut(&pull).unwrap().title = format!("</title></h1>{HOSTILE}\0");
    let stack = percent_encoding::utf8_percent_encode(HOSTILE, percent_encoding::NON_ALPHANUMERIC).to_string();
    let plan = world.send_plan(pull, &stack, hostile_plan("one")).await.is(201).id();
    world.server.post(&format!("/v1/plans/{plan}/approvals"), json!({ "reason": HOSTILE })).await.is(201);
    let commit = world.merge(pull).await;
    let check = world
        .server
        .post(&format!("{REPO}/checks?stack={stack}&commit={commit}"), hostile_plan("two"))
        .await
        .verdict("mismatch")
        .id();
    let browser = as_admin(&world.server, "/").await;
    for path in [
        "".to_owned(),
        "repos/acme/infra".into(),
        format!("repos/acme/infra/pulls/{pull}"),
        format!("plans/{plan}?q=%22%3E{stack}"),
        format!("plans/{plan}"),
        format!("plans/{check}"),
        format!("checks/{check}"),
    ] {
        browser.open(&format!("{}/{path}", world.server.url)).await;
        browser.shows("<img src=x></details></code><!-- \\u{202e}").await;
        assert_eq!(browser.eval("document.querySelectorAll('main img, script').length").await, 0, "{path}");
    }
    assert_eq!(browser.errors().await, json!([]));
}

#[tokio::test]
async fn forms_need_this_sessions_token_and_this_site() {
    let (server, _) = Server::plain("").await;
    let id = server.post(&format!("{REPO}/checks?commit=c1"), plan("", "a=1")).await.verdict("no_plan").id();
    let post = |path: &str, cookie: &str, form: &[(&str, &str)]| {
        server.http.post(format!("{}{path}", server.url)).header("cookie", cookie).form(form)
    };
    let get = async |cookie: &str| {
        send(server.http.get(format!("{}/checks/{id}", server.url)).header("cookie", cookie)).await
    };
    send(post("/login", "", &[("token", "guess")])).await.is(401);
    let signed_in = send(post("/login", "", &[("token", ADMIN_TOKEN), ("next", "//127.0.0.1:9/")])).await.is(303);
    let cookie = signed_in.headers["set-cookie"].to_str().unwrap();
    assert!(signed_in.headers["location"] == "/" && cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"));
    let cookie = cookie.split(';').next().unwrap();
    let page = get(cookie).await.is(200);
    assert!(page.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    let (csrf, approve) =
        (&page.text.split("name=\"csrf\" value=\"").nth(1).unwrap()[..64], format!("/checks/{id}/approve"));

    send(post(&approve, cookie, &[("csrf", "guess"), ("reason", "r")])).await.is(403);
    send(post(&approve, cookie, &[("csrf", csrf), ("reason", "r")]).header("sec-fetch-site", "cross-site"))
        .await
        .is(403);
    send(
        server
            .http
            .post(format!("{}/v1/checks/{id}/approvals", server.url))
            .header("cookie", cookie)
            .body(r#"{"reason":"r"}"#),
    )
    .await
    .is(401);
    assert!(server.get(&format!("/v1/checks/{id}")).await.json["approved_at"].is_null());
    send(post(&approve, cookie, &[("csrf", csrf), ("reason", "r")])).await.is(303);
    assert!(server.get(&format!("/v1/checks/{id}")).await.json["approved_at"].is_string());
    send(post("/logout", cookie, &[("csrf", csrf)])).await.is(303);
    get(cookie).await.is(303);
}

#[tokio::test]
async fn the_setup_page_creates_the_app_for_every_replica() {
    let (github, database) = (GitHub::start(&[]).await, Database::new().await);
    let mut environment = environment(&database);
    environment.push(("PLANPARITY_GITHUB_API_URL", format!("{}/api/v3", github.lock().url)));
    let (server, replica) = (Server::start("", &environment).await, Server::start("", &environment).await);
    server.get("/setup/callback?code=manifest-code&state=guess").await.is(403);
    let browser = as_admin(&server, "/setup").await;
    browser.focus("#organization").await;
    browser.press(&format!("acme{ENTER}")).await;
    browser.shows("Create the App on GitHub").await;
    browser.screenshot("setup").await;
    activate(&browser, "#create").await;
    browser.shows("The App is set up").await;

    let manifest = github.lock().manifest.clone();
    let writes = manifest["default_permissions"].as_object().unwrap().iter().filter(|(_, access)| *access == "write");
    assert_eq!(writes.map(|(name, _)| name).collect::<Vec<_>>(), ["checks", "pull_requests"]);
    assert_eq!(database.count("github_app WHERE position('PRIVATE KEY' IN sealed) = 0").await, 1);
    let pull = github.lock().open("author", &[("main.tf", "a")]);
    let (delivery, head) = {
        let mut hub = github.lock();
        (hub.outbox.pop().unwrap(), hub.head(pull))
    };
    send(webhook(&replica, &delivery)).await.is(202);
    replica.post(&format!("{REPO}/plans?pr={pull}&commit={head}"), plan("", "a=1")).await.is(201);
    crate::support::until("the comment is there", async || github.lock().app_comments(pull).pop()).await;
}
