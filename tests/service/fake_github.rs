//! The fake GitHub, called directly. Each call and webhook here is also held to GitHub's description.

use base64::Engine;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::assert_has;
use crate::support::github::description::{check_answer, check_webhook};
use crate::support::github::{APP_ID, GitHub, RandomFailures, State, Style, keys};
use crate::support::server::{Answer, client, send};

const REPO: &str = "/repos/acme/infra";
const NO_COMMIT: &str = "0000000000000000000000000000000000000000";
const UNKNOWN_COMMIT: &str = "1234567890123456789012345678901234567890";

/// A fake, and an installation's token for it.
struct Caller {
    github: GitHub,
    http: reqwest::Client,
    token: String,
}

impl Caller {
    async fn new() -> Self {
        let github = GitHub::start(&[("main.tf", "first"), ("modules/net/main.tf", "net")]).await;
        let mut caller = Self { github, http: client(), token: String::new() };
        caller.renew_token().await;
        caller
    }

    fn hub(&self) -> std::sync::MutexGuard<'_, State> {
        self.github.lock()
    }

    fn website(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.hub().url))
    }

    fn api(&self, method: Method, path: &str, token: &str) -> RequestBuilder {
        self.website(method, &format!("/api/v3{path}")).bearer_auth(token)
    }

    async fn as_app(&self, method: Method, path: &str) -> Answer {
        let expiry = time::OffsetDateTime::now_utc().unix_timestamp() + 300;
        let token = keys::FIRST.sign("first", &json!({ "iss": APP_ID.to_string(), "exp": expiry }));
        send(self.api(method, path, &token)).await
    }

    async fn renew_token(&mut self) {
        self.token = self.as_app(Method::POST, "/app/installations/7/access_tokens").await.is(201).field("token");
    }

    /// Here and below, `path` follows the repository's.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.api(method, &format!("{REPO}{path}"), &self.token)
    }

    async fn get(&self, path: &str) -> Answer {
        send(self.request(Method::GET, path)).await
    }

    async fn read(&self, path: &str) -> Value {
        self.get(path).await.is(200).json
    }

    async fn write(&self, method: Method, path: &str, body: Value) -> Answer {
        send(self.request(method, path).json(&body)).await
    }

    async fn next_page(&self, page: &Answer) -> Option<Answer> {
        let links = page.headers.get("link")?.to_str().unwrap();
        let next = links.split(", ").find_map(|link| link.strip_suffix(">; rel=\"next\""))?;
        Some(send(self.http.get(&next[1..]).bearer_auth(&self.token)).await.is(200))
    }

    /// The items of every page.
    async fn list(&self, path: &str) -> Value {
        let mut items = Vec::new();
        let mut next = Some(self.get(path).await.is(200));
        while let Some(page) = next {
            items.extend(page.json.as_array().unwrap().clone());
            next = self.next_page(&page).await;
        }
        items.into()
    }

    /// Takes the payloads of the waiting webhooks of one kind, and drops the rest.
    fn webhooks(&self, event: &str) -> Value {
        let outbox = std::mem::take(&mut self.hub().outbox);
        outbox.into_iter().filter(|delivery| delivery.event == event).map(|delivery| delivery.payload).collect()
    }

    #[track_caller]
    fn breached(&self, part: &str) {
        let breaches = std::mem::take(&mut self.hub().breaches);
        assert_has(&breaches.join("\n"), part);
    }
}

/// The value at a JSON pointer in each item.
fn column(items: &Value, pointer: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[tokio::test]
async fn the_app_finds_itself_and_its_installation() {
    let caller = Caller::new().await;
    caller.as_app(Method::GET, "/app").await.is(200).has("/apps/planparity");
    assert_eq!(caller.as_app(Method::GET, "/app/installations/7").await.is(200).json["id"], 7);
    assert_eq!(caller.as_app(Method::GET, &format!("{REPO}/installation")).await.is(200).json["id"], 7);
    caller.as_app(Method::GET, "/app/installations/8").await.is(404);
    caller.get("/installation").await.is(401);

    caller.hub().rename("Acme/Platform", 7);
    let moved = caller.get("/pulls?state=all").await.is(301);
    assert_has(moved.headers["location"].to_str().unwrap(), "/repos/Acme/Platform/pulls?state=all");
}

#[tokio::test]
async fn an_app_is_created_and_a_person_signs_in() {
    let caller = Caller::new().await;
    let callback = format!("{}/callback", caller.hub().url);
    let manifest = json!({ "redirect_url": callback }).to_string();
    let form = caller.website(Method::POST, "/organizations/acme/settings/apps/new?state=s");
    send(form.form(&[("manifest", manifest)])).await.is(303);
    send(caller.api(Method::POST, "/app-manifests/manifest-code/conversions", "")).await.is(201).has("PRIVATE KEY");

    let challenge = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(Sha256::digest("verifier"));
    let query = json!({ "state": "s", "redirect_uri": callback, "code_challenge": challenge });
    send(caller.website(Method::GET, "/login/oauth/authorize").query(&query)).await.is(303);
    let exchange = json!({ "code": "reviewer", "code_verifier": "verifier", "client_secret": "the-client-secret" });
    let granted = send(caller.website(Method::POST, "/login/oauth/access_token").json(&exchange)).await;
    let read = async |path| send(caller.api(Method::GET, path, &granted.field("access_token"))).await.is(200).json;
    assert_eq!(read("/user").await["login"], "reviewer");
    assert_eq!(read("/user/installations").await["installations"][0]["id"], 7);
    assert_eq!(read("/user/installations/7/repositories").await["repositories"][0]["id"], 1001);
}

#[tokio::test]
async fn a_run_gets_a_token_that_names_its_branches() {
    let caller = Caller::new().await;
    caller.hub().open("author", &[("main.tf", "a")]);
    let claims = caller.hub().claims("", "pull_request", "refs/pull/1/merge", UNKNOWN_COMMIT);
    assert_eq!(claims["base_ref"], "main");
    assert_eq!(claims["head_ref"], "topic/1");
    assert_eq!(caller.hub().claims("", "push", "refs/heads/main", UNKNOWN_COMMIT)["base_ref"], "");

    caller.hub().run_claims = claims;
    let request = caller.website(Method::GET, "/actions/token?audience=a").bearer_auth("runner-token");
    send(request).await.is(200).has("value");
    send(caller.website(Method::GET, "/_services/token/.well-known/openid-configuration")).await.is(200).has("/jwks");
    send(caller.website(Method::GET, "/jwks")).await.is(200).has("first");
}

#[tokio::test]
async fn commits_are_listed_newest_first_and_by_path() {
    let caller = Caller::new().await;
    let root = caller.hub().tip("main");
    let pull = caller.hub().open("author", &[("modules/net/main.tf", "wider")]);
    let head = caller.hub().head(pull);
    let unlinked = caller.hub().push_as("main", "pusher", "", &[("main.tf", "second")]);
    let merge = caller.hub().merge(pull, Style::Merge);

    let listed = async |query: &str| column(&caller.list(&format!("/commits?sha={merge}&{query}")).await, "/sha");
    assert_eq!(listed("per_page=3").await, json!([merge, unlinked, head, root]));
    assert_eq!(listed("path=main.tf").await, json!([unlinked, root]));
    assert_eq!(listed("path=modules").await, json!([head, root]));
    assert_eq!(listed("path=absent").await, json!([]));
    let founded = &caller.read(&format!("/commits/{root}")).await["commit"]["committer"]["date"];
    assert_eq!(listed(&format!("until={}", founded.as_str().unwrap())).await, json!([root]));

    assert_eq!(
        column(&caller.read(&format!("/git/commits/{merge}")).await["parents"], "/sha"),
        json!([unlinked, head])
    );
    assert_eq!(caller.read(&format!("/commits/{unlinked}")).await["author"], Value::Null);
    caller.get(&format!("/commits?sha={UNKNOWN_COMMIT}")).await.is(404);
    caller.get(&format!("/git/commits/{UNKNOWN_COMMIT}")).await.is(404);
    caller.get(&format!("/commits/{UNKNOWN_COMMIT}")).await.is(422);
}

#[tokio::test]
async fn a_branch_of_ten_thousand_commits_can_be_walked() {
    let caller = Caller::new().await;
    let mut commits = vec![caller.hub().tip("main")];
    commits.extend(caller.hub().push_many("main", "author", 10_000, "notes"));
    commits.reverse();
    assert!(column(&caller.list("/commits?sha=main&per_page=100").await, "/sha") == json!(commits));
    assert_eq!(column(&caller.list("/commits?path=main.tf").await, "/sha"), json!([commits.last()]));
    assert_eq!(column(&caller.list("/activity").await, "/after"), json!([commits[0]]));
}

#[tokio::test]
async fn the_shas_of_trees_and_blobs_follow_their_content() {
    let caller = Caller::new().await;
    let tree = async |name: &str| caller.read(&format!("/git/trees/{name}")).await;
    let root = caller.hub().tip("main");
    let edited = caller.hub().push("main", "author", &[("main.tf", "second")]);
    let reverted = caller.hub().push("main", "author", &[("main.tf", "first")]);
    let original = tree(&root).await;
    assert_eq!(tree(&reverted).await, original);
    assert_ne!(tree(&edited).await["tree"][0], original["tree"][0]);
    assert_eq!(tree(&edited).await["tree"][1], original["tree"][1]);

    let modules = tree(&format!("{}?recursive=1", original["tree"][1]["sha"].as_str().unwrap())).await;
    assert_eq!(column(&modules["tree"], "/path"), json!(["net", "net/main.tf"]));
    assert_eq!(column(&modules["tree"], "/type"), json!(["tree", "blob"]));
    assert_eq!(caller.read(&format!("/contents/modules/net/main.tf?ref={root}")).await["content"], "bmV0\n");
    caller.get(&format!("/contents/absent?ref={root}")).await.is(404);
    caller.get(&format!("/git/trees/{UNKNOWN_COMMIT}")).await.is(404);
}

#[tokio::test]
async fn a_comparison_lists_300_files_on_its_first_page() {
    let caller = Caller::new().await;
    let root = caller.hub().tip("main");
    let pull = caller.hub().open("author", &[("a.tf", "a"), ("main.tf", "b"), ("modules/net/main.tf", "")]);
    let files = caller.list(&format!("/pulls/{pull}/files")).await;
    assert_eq!(column(&files, "/status"), json!(["added", "modified", "removed"]));

    let names: Vec<_> = (0..301).map(|number| format!("many/{number}")).collect();
    caller.hub().push("main", "author", &Vec::from_iter(names.iter().map(|name| (name.as_str(), "text"))));
    caller.hub().push_many("main", "author", 3, "notes");
    let first = caller.get(&format!("/compare/{root}...main")).await.is(200);
    assert_eq!(first.json["status"], "ahead");
    assert_eq!(first.json["files"].as_array().unwrap().len(), 300);
    assert_eq!(caller.next_page(&first).await.unwrap().json.get("files"), None);
    assert_eq!(caller.read(&format!("/compare/main...{root}")).await["status"], "behind");
    assert_eq!(caller.read("/compare/main...topic/1").await["status"], "diverged");
    assert_eq!(caller.read("/compare/main...main").await["status"], "identical");
    caller.get(&format!("/compare/{UNKNOWN_COMMIT}...main")).await.is(404);
}

#[tokio::test]
async fn the_activity_tells_how_a_branch_moved() {
    let caller = Caller::new().await;
    let root = caller.hub().tip("main");
    let [merged, queued, by_hand] = ["a", "b", "c"].map(|file| caller.hub().open("author", &[(file, "text")]));
    caller.hub().merge(merged, Style::Rebase);
    caller.hub().enqueue(queued);
    caller.hub().land_queue();
    let merge = caller.hub().merge_by_hand(by_hand, "cowboy", &[("extra", "text")]);
    caller.hub().set_branch("main", &root, "");

    let activity = caller.list("/activity?ref=refs/heads/main").await;
    assert_eq!(column(&activity, "/activity_type"), json!(["force_push", "push", "merge_queue_merge", "pr_merge"]));
    assert_eq!(column(&activity, "/actor/login"), json!([null, "cowboy", "github-merge-queue[bot]", "merger"]));
    assert_eq!(activity[0]["before"], merge);
    assert_eq!(caller.read(&format!("/pulls/{by_hand}")).await["merge_commit_sha"], merge);
    assert_eq!(column(&caller.read(&format!("/commits/{merge}")).await["files"], "/filename"), json!(["c", "extra"]));
    assert_eq!(caller.read("/git/ref/heads/main").await["object"]["sha"], root);
}

#[tokio::test]
async fn the_activity_can_lag_and_goes_with_its_branch() {
    let caller = Caller::new().await;
    let pushes = async || column(&caller.list("/activity?ref=refs/heads/topic/1").await, "/before");
    let pull = caller.hub().open("author", &[("main.tf", "a")]);
    let head = caller.hub().head(pull);
    caller.hub().activity_lags = true;
    caller.hub().push_to(pull, "author", &[("main.tf", "b")]);
    assert_eq!(pushes().await, json!([NO_COMMIT]));
    caller.hub().activity_lags = false;
    assert_eq!(pushes().await, json!([head, NO_COMMIT]));

    caller.hub().delete_branch("topic/1");
    assert_eq!(pushes().await, json!([]));
    assert_eq!(caller.list("/activity").await[0]["after"], NO_COMMIT);
    caller.get("/git/ref/heads/topic/1").await.is(404);
}

#[tokio::test]
async fn those_who_have_acted_are_collaborators_and_team_members() {
    let caller = Caller::new().await;
    let pull = caller.hub().open("renovate[bot]", &[("main.tf", "a")]);
    caller.hub().push_to(pull, "Ops-Ann", &[("main.tf", "b")]);
    caller.hub().approve(pull, "reader");
    caller.hub().comment(pull, "stranger", "Hello.");
    caller.hub().visitor = "ops-bob".into();

    let collaborators = caller.list("/collaborators").await;
    assert_eq!(column(&collaborators, "/login"), json!(["Ops-Ann", "reader"]));
    assert_eq!(column(&collaborators, "/permissions/push"), json!([true, false]));
    assert_eq!(caller.read("/collaborators/reader/permission").await["permission"], "read");
    caller.get("/collaborators/stranger/permission").await.is(404);

    let team = async |path| send(caller.api(Method::GET, &format!("/orgs/acme/teams/{path}"), &caller.token)).await;
    assert_eq!(column(&team("ops/members").await.is(200).json, "/login"), json!(["Ops-Ann", "ops-bob"]));
    team("ops/memberships/ops-ann").await.is(200);
    team("ops/memberships/reader").await.is(404);
    team("missing/members").await.is(404);
}

#[tokio::test]
async fn a_pull_request_keeps_its_reviews_assignees_and_events() {
    let caller = Caller::new().await;
    let pull = caller.hub().open("Copilot", &[("main.tf", "a")]);
    caller.hub().open("author", &[("main.tf", "b")]);
    caller.hub().assign(pull, "ann");
    caller.hub().assign(pull, "bob");
    caller.hub().unassign(pull, "ann");
    caller.hub().ask_agent(pull, "eve");
    let review = caller.hub().approve(pull, "reviewer");
    caller.hub().dismiss(pull, review);
    caller.hub().retarget(pull, "topic/2");
    caller.hub().close_unmerged(pull);

    let json = caller.read("/pulls/1").await;
    assert_eq!(json["user"]["type"], "Bot");
    assert_eq!(json["state"], "closed");
    assert_eq!(json["merged_at"], Value::Null);
    assert_eq!(column(&json["assignees"], "/login"), json!(["bob"]));
    assert_eq!(column(&caller.list("/pulls/1/reviews").await, "/state"), json!(["DISMISSED"]));
    let events = caller.list("/issues/1/events").await;
    assert_eq!(
        column(&events, "/event"),
        json!(["assigned", "assigned", "unassigned", "copilot_work_started", "base_ref_changed"])
    );
    assert_eq!(events[3]["actor"]["login"], "eve");

    let latest =
        async || column(&caller.read("/pulls?state=all&sort=updated&direction=desc&per_page=1").await, "/number");
    assert_eq!(latest().await, json!([1]));
    caller.hub().comment(2, "reviewer", "Hello.");
    assert_eq!(latest().await, json!([2]));
    assert_eq!(column(&caller.list("/pulls").await, "/number"), json!([2]));
}

#[tokio::test]
async fn pushes_to_a_fork_show_only_in_its_pull_request() {
    let caller = Caller::new().await;
    let repository = caller.read("").await;
    let pull = caller.hub().open_from_fork("author", &[("main.tf", "a")]);
    let before = caller.hub().head(pull);
    let after = caller.hub().push_to(pull, "helper", &[("main.tf", "b")]);

    let webhooks = caller.webhooks("pull_request");
    assert_eq!(column(&webhooks, "/sender/login"), json!(["author", "helper"]));
    assert_eq!(webhooks[1]["before"], before);
    assert_eq!(webhooks[1]["after"], after);
    assert_ne!(caller.list(&format!("/commits/{after}/pulls")).await[0]["head"]["repo"]["id"], repository["id"]);
    assert_eq!(caller.list("/activity").await, json!([]));
    assert_eq!(caller.read("").await, repository);
}

#[tokio::test]
async fn a_stack_lands_with_one_push_and_a_commit_for_each_layer() {
    for style in [Style::Merge, Style::Squash, Style::Rebase] {
        let caller = Caller::new().await;
        let lower = caller.hub().open("author", &[("a", "text")]);
        let upper = caller.hub().open_on_top(lower, "author", &[("b", "text")]);
        let tip = caller.hub().merge_stack(upper, style);

        let pulls = caller.list("/pulls?state=closed&direction=asc").await;
        assert_eq!(column(&pulls, "/base/ref"), json!(["main", "topic/1"]));
        assert_eq!(column(&pulls, "/stack/base/ref"), json!(["main", "main"]));
        let commit = caller.read(&format!("/commits/{tip}")).await;
        assert_eq!(column(&pulls, "/merge_commit_sha"), json!([commit["parents"][0]["sha"], tip]));
        assert_eq!(column(&commit["files"], "/filename"), json!(["b"]));
        assert_eq!(column(&caller.list(&format!("/commits/{tip}/pulls")).await, "/number"), json!([upper]));
        assert_eq!(column(&caller.list("/activity?ref=main").await, "/activity_type"), json!(["pr_merge"]));
    }
}

#[tokio::test]
async fn every_webhook_of_a_stacked_pull_request_fits_the_description() {
    let caller = Caller::new().await;
    let mut hub = caller.hub();
    let lower = hub.open("author", &[("a", "text")]);
    let pull = hub.open_on_top(lower, "Copilot", &[("b", "text")]);
    hub.push_to(pull, "", &[("b", "more")]);
    hub.rebase(pull);
    hub.assign(pull, "ann");
    hub.unassign(pull, "ann");
    for state in ["COMMENTED", "CHANGES_REQUESTED", "APPROVED"] {
        let review = hub.review(pull, "reviewer", state);
        hub.dismiss(pull, review);
    }
    let comment = hub.comment(pull, "reviewer", "One.");
    hub.edit_comment(comment, Some("author"), "Two.");
    hub.retarget(pull, "main");
    hub.close_unmerged(pull);
    assert!(hub.outbox.iter().all(|delivery| delivery.payload["sender"]["login"].is_string()));
}

#[tokio::test]
async fn the_queue_rebuilds_the_entries_behind_one_that_leaves() {
    let caller = Caller::new().await;
    let queued = async || caller.read("/git/matching-refs/heads/gh-readonly-queue/").await;
    let root = caller.hub().tip("main");
    let [first, second] = ["a", "b"].map(|file| caller.hub().open("author", &[(file, "text")]));
    let repository = caller.read("").await;
    let commits = [first, second].map(|pull| caller.hub().enqueue(pull));
    assert_ne!(caller.read("").await["pushed_at"], repository["pushed_at"]);
    assert_eq!(column(&queued().await, "/object/sha"), json!(commits));
    assert_eq!(column(&caller.webhooks("merge_group"), "/merge_group/base_sha"), json!([root, commits[0]]));

    caller.hub().dequeue(first);
    assert_eq!(column(&queued().await, "/ref"), json!([format!("refs/heads/gh-readonly-queue/main/pr-2-{root}")]));
    caller.hub().queue_refs_lag = true;
    assert_eq!(queued().await, json!([]));
    let tip = caller.hub().land_queue();
    assert!(!caller.hub().tree(&tip).contains_key("a"));
    assert_eq!(column(&caller.webhooks("merge_group"), "/reason"), json!(["dequeued", "invalidated", null, "merged"]));
}

#[tokio::test]
async fn the_app_writes_comments() {
    let caller = Caller::new().await;
    let pull = caller.hub().open("author", &[("main.tf", "a")]);
    let comment = caller.write(Method::POST, "/issues/1/comments", json!({ "body": "One." })).await.is(201).json;
    let path = format!("/issues/comments/{}", comment["id"]);
    caller.write(Method::PATCH, &path, json!({ "body": "Two." })).await.is(200);
    caller.hub().comment(pull, "reviewer", "Three.");
    assert_eq!(column(&caller.list("/issues/1/comments").await, "/body"), json!(["Two.", "Three."]));

    caller.hub().delete_comment(comment["id"].as_i64().unwrap(), "reviewer");
    caller.write(Method::PATCH, &path, json!({ "body": "Four." })).await.is(404);
}

#[tokio::test]
async fn a_completed_check_run_may_ignore_a_new_conclusion() {
    let caller = Caller::new().await;
    let sha = caller.hub().tip("main");
    let run = json!({ "name": "planparity", "head_sha": sha, "conclusion": "failure" });
    let created = caller.write(Method::POST, "/check-runs", run.clone()).await.is(201);
    let path = format!("/check-runs/{}", created.json["id"]);
    caller.write(Method::PATCH, &path, json!({ "conclusion": "success" })).await.is(200);
    caller.hub().ignores_check_run_patches = true;
    caller.write(Method::PATCH, &path, json!({ "conclusion": "failure" })).await.is(200);
    assert_eq!(caller.hub().conclusion(&sha), "success");

    caller.write(Method::POST, "/check-runs", run).await.is(201);
    assert_eq!(caller.hub().latest_conclusion(&sha), "failure");
    assert_eq!(caller.read(&format!("/commits/{sha}/check-runs")).await["total_count"], 1);
    assert_eq!(caller.read(&format!("/commits/{sha}/check-runs?filter=all")).await["total_count"], 2);
}

#[tokio::test]
async fn an_etag_saves_quota_until_the_links_or_the_token_change() {
    let mut caller = Caller::new().await;
    let again = async |caller: &Caller, earlier: &Answer| {
        send(caller.request(Method::GET, "/pulls/1/reviews").header("if-none-match", &earlier.headers["etag"])).await
    };
    caller.hub().page_size = 1;
    let pull = caller.hub().open("author", &[("main.tf", "a")]);
    caller.hub().approve(pull, "ann");
    let only_page = caller.get("/pulls/1/reviews").await.is(200);
    again(&caller, &only_page).await.is(304);
    caller.get("/pulls/2").await.is(404);
    assert_eq!(caller.hub().quota_used, 2);

    caller.hub().approve(pull, "bob");
    let first_page = again(&caller, &only_page).await.is(200);
    assert_eq!(first_page.json, only_page.json);
    caller.hub().expire_tokens();
    again(&caller, &first_page).await.is(401);
    caller.renew_token().await;
    again(&caller, &first_page).await.is(200);
}

#[tokio::test]
async fn calls_fail_as_arranged_and_have_no_effect() {
    let caller = Caller::new().await;
    caller.hub().calls.clear();
    caller.hub().fail_next("ref=refs/heads/main", 502, 2);
    caller.hub().fail_next("/pulls", 404, 1);
    caller.get("/activity").await.is(200);
    caller.get("/pulls").await.is(404);
    for status in [502, 502, 200] {
        caller.get("/activity?ref=refs%2Fheads%2Fmain").await.is(status);
    }
    assert_eq!(caller.hub().calls.len(), 5);

    let pull = caller.hub().open("author", &[("main.tf", "a")]);
    caller.hub().random_failures = Some(RandomFailures::new(1, 50));
    let mut statuses = Vec::new();
    for _ in 0..60 {
        statuses.push(caller.write(Method::POST, "/issues/1/comments", json!({ "body": "Hello." })).await.status);
    }
    assert_eq!(caller.hub().app_comments(pull).len(), statuses.iter().filter(|status| **status == 201).count());
    statuses.sort_unstable();
    statuses.dedup();
    assert_eq!(statuses, [201, 404, 422, 500]);
}

#[tokio::test]
async fn requests_that_the_description_lacks_are_breaches() {
    let caller = Caller::new().await;
    caller.get("/no-such-thing").await;
    caller.breached("GET /api/v3/repos/acme/infra/no-such-thing: there is no such route");
    send(caller.api(Method::GET, "/repositories/1001", &caller.token)).await.is(404);
    caller.breached("there is no such route");
    caller.write(Method::PUT, "/check-runs", json!({})).await;
    caller.breached("there is no such route");
    caller.get("/activity?page=2").await;
    caller.breached("the parameter `page` is not declared");
    caller.get("/pulls?state=merged").await;
    caller.breached("`state` is \"merged\", not one of");
    caller.write(Method::POST, "/check-runs", json!({ "name": "planparity" })).await;
    caller.breached("`request.head_sha` is required");
    caller.write(Method::PATCH, "/check-runs/1", json!({ "head_sha": UNKNOWN_COMMIT })).await;
    caller.breached("`request.head_sha` is not a known field");
    caller.write(Method::PATCH, "/issues/comments/1", json!({ "body": 1 })).await;
    caller.breached("`request.body` is 1, not of type \"string\"");
}

#[test]
fn answers_and_webhooks_that_the_description_contradicts_are_breaches() {
    let pull = |answer| check_answer("GET", &format!("{REPO}/pulls/1"), 200, &answer);
    pull(json!({ "number": 1, "merged_at": null, "head": { "ref": "topic" } })).unwrap();
    let breach = |answer| pull(answer).unwrap_err();
    assert_has(&breach(json!({ "head": { "branch": "topic" } })), "`answer.head.branch` is not a known field");
    assert_has(&breach(json!({ "assignees": [{ "id": "1" }] })), "`answer.assignees[0].id` is \"1\", not of type");
    assert_has(&breach(json!({ "state": "merged" })), "not one of");
    assert_has(&breach(json!({ "title": null })), "`answer.title` is null");
    assert_has(&breach(json!({ "created_at": "today" })), "not a time");
    let status = check_answer("POST", &format!("{REPO}/check-runs"), 200, &json!({}));
    assert_has(&status.unwrap_err(), "the status 200 is not documented");

    let webhook = |payload| check_webhook("pull_request", &payload).unwrap_err();
    assert_has(&webhook(json!({ "action": "pushed" })), "there is no webhook pull-request-pushed");
    assert_has(&webhook(json!({ "action": "opened", "before": NO_COMMIT })), "`payload.before` is not a known field");
}

#[tokio::test]
async fn the_fakes_own_answers_and_webhooks_are_checked() {
    let caller = Caller::new().await;
    let pull = caller.hub().open("author", &[("main.tf", "a")]);
    caller.hub().pulls.get_mut(&pull).unwrap().events.push(json!({ "mood": "fine" }));
    caller.get("/issues/1/events").await.is(200);
    caller.breached("`answer[0].mood` is not a known field");
    caller.hub().pulls.get_mut(&pull).unwrap().assignees.push(String::new());
    caller.hub().close_unmerged(pull);
    caller.breached("webhook pull-request-closed: `payload.pull_request.assignees[0]` is null");
}

#[tokio::test]
#[should_panic = "GitHub's description contradicts this:\nGET /api/v3/repos/acme/infra/no-such-thing"]
async fn a_breach_fails_the_test_in_which_it_happens() {
    Caller::new().await.get("/no-such-thing").await.is(404);
}
