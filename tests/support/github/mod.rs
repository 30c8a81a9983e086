//! A GitHub with one repository. Tests act on it as people would; the service calls it over HTTP.

mod api;
mod branches;
mod browser;
mod check_runs;
mod comments;
pub mod description;
mod failures;
mod git;
pub mod keys;
mod merges;
mod objects;
mod people;
mod pulls;
mod queue;
mod reviews;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use comments::Comment;
pub use failures::{Fault, RandomFailures};
pub use merges::Style;
pub use objects::Tree;
pub use pulls::Pull;
pub use reviews::Review;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

pub const APP_ID: i64 = 4242;
pub const WEBHOOK_SECRET: &str = "the webhook secret";

#[derive(Clone)]
pub struct Delivery {
    pub guid: String,
    pub event: &'static str,
    pub payload: Value,
}

pub struct State {
    pub url: String,
    pub id: i64,
    pub installation: i64,
    pub name: String,
    /// Names that redirect to the present one.
    pub former_names: Vec<String>,
    pub git: git::Git,
    pub pulls: BTreeMap<i64, Pull>,
    pub comments: Vec<Comment>,
    pub check_runs: Vec<Value>,
    pub queue: Vec<queue::QueueEntry>,
    pub outbox: Vec<Delivery>,

    pub fault: Fault,
    /// A part of a path, and the status that calls with it get.
    pub broken: Option<(&'static str, u16)>,
    pub random_failures: Option<RandomFailures>,
    /// While set, no commit is tied to a pull request.
    pub lagging: bool,
    /// Pushes made while this is set stay out of the activity until it is cleared.
    pub activity_lags: bool,
    /// While set, `git/matching-refs` finds nothing.
    pub queue_refs_lag: bool,
    /// As in API versions from 2026 on.
    pub hides_merge_commits: bool,
    /// While set, a completed check run keeps its conclusion, though a change to it is answered with 200.
    pub ignores_check_run_patches: bool,
    /// The most items on a page. It starts far below GitHub's 100, so that small tests turn pages too. The lists of
    /// pull requests and of commits go by `per_page` alone, since callers read just their start.
    pub page_size: usize,

    /// Each call's method and path.
    pub calls: Vec<String>,
    /// The calls with an installation's token that did not get a 304.
    pub quota_used: usize,
    pub writes: usize,
    /// The calls, answers and webhooks that departed from GitHub's description. Any that are left here fail the test.
    pub breaches: Vec<description::Breach>,

    pub oidc_keys: Vec<(&'static str, &'static keys::Key)>,
    /// What the token endpoint of Actions puts into tokens.
    pub run_claims: Value,
    /// Who is signed in to the website.
    pub visitor: String,
    pub manifest: Value,

    /// Oldest first.
    activity: Vec<branches::Activity>,
    /// How many entries of `activity` the API shows.
    published_activity: usize,
    pushed_at: OffsetDateTime,
    /// The logins of those who have acted, by their lower-case form.
    people: BTreeMap<String, String>,
    pending_failures: Vec<failures::PendingFailure>,
    /// Each live installation token, with its installation.
    tokens: BTreeMap<String, i64>,
    challenge: String,
    clock: OffsetDateTime,
    last_id: i64,
}

#[derive(Clone)]
pub struct GitHub(Arc<TestHandle>);

/// The test's hold on the state. A panic in the server's task would fail no test, so dropping this raises breaches.
struct TestHandle {
    state: Arc<Mutex<State>>,
}

impl Drop for TestHandle {
    fn drop(&mut self) {
        let breaches = std::mem::take(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner).breaches);
        if breaches.is_empty() {
            return;
        }
        let lines = Vec::from_iter(BTreeSet::from_iter(breaches)).join("\n");
        let message = format!("GitHub's description contradicts this:\n{lines}");
        if std::thread::panicking() {
            eprintln!("{message}");
        } else {
            panic!("{message}");
        }
    }
}

impl GitHub {
    pub async fn start(files: &[(&str, &str)]) -> Self {
        description::load();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::new(url, files)));
        let router = axum::Router::new().fallback(api::answer).with_state(state.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        Self(Arc::new(TestHandle { state }))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap()
    }
}

fn tree(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|(path, text)| ((*path).to_owned(), (*text).to_owned())).collect()
}

fn stamp(time: OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap()
}

impl State {
    fn new(url: String, files: &[(&str, &str)]) -> Self {
        let long_ago = OffsetDateTime::now_utc().truncate_to_second() - time::Duration::WEEK;
        let mut git = git::Git::default();
        let first = git.commit(&[], tree(files), "founder", long_ago);
        git.branches.insert("main".into(), first);
        Self {
            url,
            id: 1001,
            installation: 7,
            name: "Acme/Infra".into(),
            former_names: Vec::new(),
            git,
            pulls: BTreeMap::new(),
            comments: Vec::new(),
            check_runs: Vec::new(),
            queue: Vec::new(),
            outbox: Vec::new(),
            fault: Fault::None,
            broken: None,
            random_failures: None,
            lagging: false,
            activity_lags: false,
            queue_refs_lag: false,
            hides_merge_commits: false,
            ignores_check_run_patches: false,
            page_size: 3,
            calls: Vec::new(),
            quota_used: 0,
            writes: 0,
            breaches: Vec::new(),
            oidc_keys: vec![("first", &keys::FIRST)],
            run_claims: Value::Null,
            visitor: "reviewer".into(),
            manifest: Value::Null,
            activity: Vec::new(),
            published_activity: 0,
            pushed_at: long_ago,
            people: BTreeMap::new(),
            pending_failures: Vec::new(),
            tokens: BTreeMap::new(),
            challenge: String::new(),
            clock: long_ago,
            last_id: 100,
        }
    }

    /// GitHub's times are whole seconds. Here no two events share one.
    fn tick(&mut self) -> OffsetDateTime {
        // An end to the lag must be noticed before the event that follows it, which may start another.
        self.publish_activity();
        self.clock = (self.clock + time::Duration::SECOND).max(OffsetDateTime::now_utc().truncate_to_second());
        self.clock
    }

    fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    fn emit(&mut self, event: &'static str, sender: &str, mut payload: Value) {
        payload["repository"] = json!({ "id": self.id, "full_name": self.name });
        payload["installation"] = json!({ "id": self.installation });
        payload["sender"] = people::user_or_ghost(sender);
        self.breaches.extend(description::check_webhook(event, &payload).err());
        let guid = format!("delivery-{}", self.next_id());
        self.outbox.push(Delivery { guid, event, payload });
    }

    /// A rename, or with another installation a transfer.
    pub fn rename(&mut self, name: &str, installation: i64) {
        self.former_names.push(std::mem::replace(&mut self.name, name.into()));
        self.installation = installation;
        self.emit("repository", "founder", json!({ "action": "renamed" }));
    }

    /// Every installation token so far gets 401 from now on.
    pub fn expire_tokens(&mut self) {
        self.tokens.clear();
    }

    /// The claims of a run in this repository, for `audience`.
    pub fn claims(&self, audience: &str, event: &str, git_ref: &str, sha: &str) -> Value {
        let now = OffsetDateTime::now_utc().unix_timestamp();
        let number = git_ref.strip_prefix("refs/pull/").and_then(|rest| rest.strip_suffix("/merge")?.parse().ok());
        let pull = number.and_then(|number| self.pulls.get(&number));
        json!({
            "iss": format!("{}/_services/token", self.url),
            "aud": audience,
            "iat": now,
            "nbf": now - 300,
            "exp": now + 300,
            "repository": self.name,
            "repository_id": self.id.to_string(),
            "actor": "author",
            "run_id": "99",
            "event_name": event,
            "ref": git_ref,
            "sha": sha,
            "base_ref": pull.map_or("", |pull| &pull.base_branch),
            "head_ref": pull.map_or("", |pull| &pull.branch),
        })
    }
}
