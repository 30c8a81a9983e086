//! The service with its App installed on the fake GitHub's repository.

use std::sync::MutexGuard;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;
use tempfile::NamedTempFile;

use super::github::{APP_ID, Delivery, GitHub, State, Style, WEBHOOK_SECRET, keys};
use super::plans::plan;
use super::postgres::Database;
use super::server::{Answer, Environment, Server, environment, send};
use super::until;

/// In another letter case than GitHub has it.
pub const REPO: &str = "/v1/repos/acme/infra";
/// What most tests add to the `[github]` table.
pub const QUICK: &str = "publish_delay_ms = 5\ndirect_push_seconds = 1\n";

pub struct World {
    pub github: GitHub,
    pub database: Database,
    pub server: Server,
    pub config: String,
    pub environment: Environment,
    _key_file: NamedTempFile,
}

pub fn signature(body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(WEBHOOK_SECRET.as_bytes()).unwrap().chain_update(body);
    format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
}

pub fn webhook(server: &Server, delivery: &Delivery) -> reqwest::RequestBuilder {
    let body = delivery.payload.to_string();
    let request = server
        .http
        .post(format!("{}/webhooks/github", server.url))
        .header("x-hub-signature-256", signature(body.as_bytes()));
    request.header("x-github-event", delivery.event).header("x-github-delivery", &delivery.guid).body(body)
}

impl World {
    pub async fn new() -> Self {
        Self::with("", &[]).await
    }

    /// `policy` goes into the server's configuration, and `files` into the first commit.
    pub async fn with(policy: &str, files: &[(&str, &str)]) -> Self {
        Self::on(Database::new().await, &format!("[github]\n{QUICK}{policy}"), files).await
    }

    pub async fn on(database: Database, config: &str, files: &[(&str, &str)]) -> Self {
        let (github, key_file) = (GitHub::start(files).await, NamedTempFile::new().unwrap());
        std::fs::write(&key_file, &keys::FIRST.pem).unwrap();
        let mut environment = environment(&database);
        environment.extend([
            ("PLANPARITY_GITHUB_API_URL", format!("{}/api/v3", github.lock().url)),
            ("PLANPARITY_GITHUB_APP_ID", APP_ID.to_string()),
            ("PLANPARITY_GITHUB_PRIVATE_KEY_FILE", key_file.path().display().to_string()),
            ("PLANPARITY_GITHUB_WEBHOOK_SECRET", WEBHOOK_SECRET.into()),
            ("PLANPARITY_GITHUB_CLIENT_ID", "the-client".into()),
            ("PLANPARITY_GITHUB_CLIENT_SECRET", "the-client-secret".into()),
        ]);
        let server = Server::start(config, &environment).await;
        Self { github, database, server, config: config.to_owned(), environment, _key_file: key_file }
    }

    pub async fn replica(&self) -> Server {
        Server::start(&self.config, &self.environment).await
    }

    pub fn hub(&self) -> MutexGuard<'_, State> {
        self.github.lock()
    }

    pub fn take_webhooks(&self) -> Vec<Delivery> {
        std::mem::take(&mut self.hub().outbox)
    }

    /// Waits until no job is running or due soon, apart from those that are backing off.
    pub async fn idle(&self) {
        let busy = "jobs WHERE leased_until > now() OR attempts = 0 AND run_at < now() + interval '2.5 seconds'";
        let mut db = self.database.connect().await;
        let sql = || sqlx::query_scalar::<_, bool>(sqlx::AssertSqlSafe(format!("SELECT EXISTS (SELECT FROM {busy})")));
        until("the jobs are done", async || (!sql().fetch_one(&mut db).await.unwrap()).then_some(())).await;
    }

    /// Delivers the waiting webhooks in order, and lets the service deal with them.
    pub async fn settle(&self) {
        for delivery in self.take_webhooks() {
            send(webhook(&self.server, &delivery)).await.is(202);
        }
        self.idle().await;
    }

    /// Runs the reconcile, and every job that is backing off.
    pub async fn reconcile(&self) {
        self.server.post("/v1/jobs/run", "").await.is(202);
        self.idle().await;
    }

    /// Uploads for the pull request's head, as planned on its base branch's tip.
    pub async fn send_plan(&self, pull: i64, stack: &str, plan: impl ToString) -> Answer {
        let (head, base) = {
            let hub = self.hub();
            (hub.head(pull), hub.tip(&hub.pulls[&pull].base_branch))
        };
        self.server.post(&format!("{REPO}/plans?stack={stack}&pr={pull}&commit={head}&base={base}"), plan).await
    }

    /// Uploads for the stack `prod`, and waits until the plan is on the pull request.
    pub async fn upload(&self, pull: i64, plan: impl ToString) -> Answer {
        let answer = self.send_plan(pull, "prod", plan).await.is(201);
        self.idle().await;
        answer
    }

    /// A pull request by `author` with this plan on it.
    pub async fn proposed(&self, plan: impl ToString) -> i64 {
        let pull = self.hub().open("author", &[("main.tf", &format!("# {}", fastrand::u64(..)))]);
        self.upload(pull, plan).await;
        pull
    }

    /// A pull request with this plan, approved and squashed. Returns it and its commit.
    pub async fn merged(&self, plan: impl ToString) -> (i64, String) {
        let pull = self.proposed(plan).await;
        self.hub().approve(pull, "reviewer");
        (pull, self.merge(pull).await)
    }

    pub async fn merge(&self, pull: i64) -> String {
        let commit = self.hub().merge(pull, Style::Squash);
        self.settle().await;
        commit
    }

    /// Checks the stack `prod`.
    pub async fn check(&self, commit: &str, plan: impl ToString) -> Answer {
        self.check_stack("prod", commit, plan).await
    }

    pub async fn check_stack(&self, stack: &str, commit: &str, plan: impl ToString) -> Answer {
        self.server.post(&format!("{REPO}/checks?stack={stack}&commit={commit}"), plan).await
    }

    /// The same, after waiting until there is a verdict.
    pub async fn final_check(&self, commit: &str, plan: impl ToString) -> Answer {
        let plan = plan.to_string();
        until("there is a verdict", async || Some(self.check(commit, &plan).await).filter(|it| it.status != 503)).await
    }

    /// `login` comments `/planparity approve` and `rest`.
    pub async fn command(&self, pull: i64, login: &str, rest: &str) {
        self.hub().comment(pull, login, &format!("/planparity approve {rest}"));
        self.settle().await;
    }

    /// Has the stack `prod` applied at the tip of `main`, with nothing to do.
    pub async fn start_applied(&self) {
        let tip = self.hub().tip("main");
        self.final_check(&tip, plan("", "")).await.verdict("no_changes");
    }

    /// Pushes to `main` directly, and returns the commit.
    pub async fn push(&self, pusher: &str, file: &str) -> String {
        let commit = self.hub().push("main", pusher, &[(file, &format!("# {}", fastrand::u64(..)))]);
        self.settle().await;
        commit
    }

    pub async fn overview(&self, pull: i64) -> Value {
        self.server.get(&format!("{REPO}/pulls/{pull}")).await.is(200).json
    }

    /// The approvals of the first stack's current plan, as `reviewer (review)`.
    pub async fn approvals(&self, pull: i64) -> Vec<String> {
        let approvals =
            self.overview(pull).await["stacks"][0]["plan"]["approvals"].as_array().cloned().unwrap_or_default();
        approvals
            .iter()
            .map(|it| format!("{} ({})", it["approver"].as_str().unwrap(), it["kind"].as_str().unwrap()))
            .collect()
    }

    /// The conclusion of the check run on the pull request's head.
    pub fn conclusion(&self, pull: i64) -> String {
        let hub = self.hub();
        hub.conclusion(&hub.head(pull))
    }

    #[track_caller]
    pub fn comment_has(&self, pull: i64, part: &str) {
        let comment = self.hub().status_comment(pull);
        super::assert_has(&comment, part);
    }
}
