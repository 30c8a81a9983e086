//! A GitHub with one repository. Tests act on it as people would; the service calls it over HTTP.

mod api;
mod browser;
mod git;
pub mod keys;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use git::Tree;
use serde_json::{Value, json};
use time::OffsetDateTime;

pub const APP_ID: i64 = 4242;
pub const WEBHOOK_SECRET: &str = "the webhook secret";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Merge,
    Squash,
    Rebase,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    Down,
    /// For this many seconds, by `retry-after`.
    Limited(u32),
    Slow(Duration),
    /// Each write happens, but is answered with 502.
    LostReplies,
    /// Writes to this pull request's comments fail.
    Locked(i64),
}

#[derive(Clone)]
pub struct Review {
    pub id: i64,
    pub login: String,
    pub state: &'static str,
    pub commit: String,
    pub at: OffsetDateTime,
}

#[derive(Clone)]
pub struct Pull {
    pub title: String,
    pub author: String,
    pub branch: String,
    pub head: String,
    pub base_branch: String,
    /// As on GitHub, this doesn't follow the base branch by itself.
    pub base: String,
    pub updated_at: OffsetDateTime,
    pub merged_at: Option<OffsetDateTime>,
    /// The commits that it put on the base branch.
    pub landed: Vec<String>,
    pub reviews: Vec<Review>,
}

#[derive(Clone)]
pub struct Comment {
    pub id: i64,
    pub pull: i64,
    /// `None` for the App.
    pub login: Option<String>,
    pub body: String,
    pub created_at: OffsetDateTime,
    pub updated_at: OffsetDateTime,
}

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
    /// Newest last: the branch, the pusher, the commit, and whether it made the branch.
    pushes: Vec<(String, String, String, bool)>,
    /// The pull requests in the merge queue, each with its commit.
    pub queue: Vec<(i64, String)>,
    pub outbox: Vec<Delivery>,
    pub fault: Fault,
    /// While set, no commit is tied to a pull request.
    pub lagging: bool,
    /// As in API versions from 2026 on.
    pub hides_merge_commits: bool,
    /// A part of a path, and the status that calls with it get.
    pub broken: Option<(&'static str, u16)>,
    pub calls: Vec<String>,
    /// The calls with an installation's token that did not get a 304.
    pub quota_used: usize,
    pub writes: usize,
    pub oidc_keys: Vec<(&'static str, &'static keys::Key)>,
    /// What the token endpoint of Actions puts into tokens.
    pub run_claims: Value,
    /// Who is signed in to the website.
    pub visitor: String,
    pub manifest: Value,
    challenge: String,
    clock: OffsetDateTime,
    last_id: i64,
}

#[derive(Clone)]
pub struct GitHub(Arc<Mutex<State>>);

impl GitHub {
    pub async fn start(files: &[(&str, &str)]) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let long_ago = OffsetDateTime::now_utc() - time::Duration::WEEK;
        let mut git = git::Git::default();
        let first = git.commit(&[], tree(files), "founder", long_ago);
        git.branches.insert("main".into(), first);
        let github = Self(Arc::new(Mutex::new(State {
            url: format!("http://{}", listener.local_addr().unwrap()),
            id: 1001,
            installation: 7,
            name: "Acme/Infra".into(),
            former_names: Vec::new(),
            git,
            pulls: BTreeMap::new(),
            comments: Vec::new(),
            check_runs: Vec::new(),
            pushes: Vec::new(),
            queue: Vec::new(),
            outbox: Vec::new(),
            fault: Fault::None,
            lagging: false,
            hides_merge_commits: false,
            broken: None,
            calls: Vec::new(),
            quota_used: 0,
            writes: 0,
            oidc_keys: vec![("first", &keys::FIRST)],
            run_claims: Value::Null,
            visitor: "reviewer".into(),
            manifest: Value::Null,
            challenge: String::new(),
            clock: long_ago,
            last_id: 100,
        })));
        let router = axum::Router::new().fallback(api::answer).with_state(github.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        github
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

fn tree(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|(path, text)| ((*path).to_owned(), (*text).to_owned())).collect()
}

/// Logins that start with `reader` or `stranger` can't write.
fn permission(login: &str) -> Option<&'static str> {
    match login.to_lowercase() {
        login if login.starts_with("stranger") => None,
        login if login.starts_with("reader") => Some("read"),
        _ => Some("write"),
    }
}

fn user(login: &str) -> Value {
    json!({ "login": login, "id": login.to_lowercase().bytes().fold(0_u32, |id, byte| id.wrapping_mul(31).wrapping_add(byte.into())) })
}

impl State {
    /// GitHub's times are whole seconds. Here no two events share one.
    fn tick(&mut self) -> OffsetDateTime {
        self.clock = (self.clock + time::Duration::SECOND).max(OffsetDateTime::now_utc().truncate_to_second());
        self.clock
    }

    fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    fn emit(&mut self, event: &'static str, mut payload: Value) {
        payload["repository"] = json!({ "id": self.id, "full_name": self.name });
        payload["installation"] = json!({ "id": self.installation });
        let guid = format!("delivery-{}", self.next_id());
        self.outbox.push(Delivery { guid, event, payload });
    }

    /// Changes a pull request, and sends its event.
    fn update(&mut self, number: i64, action: &str, change: impl FnOnce(&mut Pull)) {
        let (now, pull) = (self.tick(), self.pulls.get_mut(&number).unwrap());
        change(pull);
        pull.updated_at = now;
        self.emit("pull_request", json!({ "action": action, "pull_request": self.pull_json(number) }));
    }

    pub fn tip(&self, branch: &str) -> String {
        self.git.branches[branch].clone()
    }

    pub fn head(&self, number: i64) -> String {
        self.pulls[&number].head.clone()
    }

    pub fn tree(&self, sha: &str) -> Tree {
        self.git.commits[sha].tree.clone()
    }

    /// Points a branch at a commit, by force if need be.
    pub fn set_branch(&mut self, branch: &str, sha: &str, pusher: &str) {
        let created = self.git.branches.insert(branch.into(), sha.into()).is_none();
        self.pushes.push((branch.into(), pusher.into(), sha.into(), created));
        self.emit("push", json!({ "ref": format!("refs/heads/{branch}"), "after": sha }));
        for (number, pull) in
            self.pulls.clone().into_iter().filter(|(_, it)| it.branch == branch && it.merged_at.is_none())
        {
            let base = self.tip(&pull.base_branch);
            self.update(number, "synchronize", |pull| (pull.head, pull.base) = (sha.into(), base));
        }
    }

    /// An empty text removes the file.
    pub fn push(&mut self, branch: &str, pusher: &str, files: &[(&str, &str)]) -> String {
        let (parent, now) = (self.tip(branch), self.tick());
        let sha = self.git.commit(&[&parent], tree(files), pusher, now);
        self.set_branch(branch, &sha, pusher);
        sha
    }

    pub fn push_to(&mut self, number: i64, pusher: &str, files: &[(&str, &str)]) -> String {
        self.push(&self.pulls[&number].branch.clone(), pusher, files)
    }

    /// A pull request into `main`, from a new branch with one commit.
    pub fn open(&mut self, author: &str, files: &[(&str, &str)]) -> i64 {
        let (branch, base, now) = (format!("topic/{}", self.pulls.len() + 1), self.tip("main"), self.tick());
        let head = self.git.commit(&[&base], tree(files), author, now);
        self.set_branch(&branch, &head, author);
        self.open_between(author, &branch, "main")
    }

    pub fn open_between(&mut self, author: &str, branch: &str, base_branch: &str) -> i64 {
        let number = self.pulls.len() as i64 + 1;
        let pull = Pull {
            title: "Change the infrastructure".into(),
            author: author.into(),
            branch: branch.into(),
            head: self.tip(branch),
            base_branch: base_branch.into(),
            base: self.tip(base_branch),
            updated_at: self.clock,
            merged_at: None,
            landed: Vec::new(),
            reviews: Vec::new(),
        };
        self.pulls.insert(number, pull);
        self.update(number, "opened", |_| {});
        number
    }

    pub fn retarget(&mut self, number: i64, branch: &str) {
        let base = self.tip(branch);
        self.update(number, "edited", |pull| (pull.base_branch, pull.base) = (branch.into(), base));
    }

    fn replay(&mut self, number: i64, onto: &str) -> Vec<String> {
        let (now, mut tip) = (self.tick(), onto.to_owned());
        let own = self.git.ahead(onto, &self.head(number));
        let copy = |sha: &String| {
            tip = self.git.commit(&[&tip], self.git.own_changes(sha), &self.pulls[&number].author, now);
            tip.clone()
        };
        own.iter().map(copy).collect()
    }

    /// Rebases a pull request and, as GitHub may, moves its approvals to the new head.
    pub fn rebase(&mut self, number: i64) -> String {
        let pull = self.pulls[&number].clone();
        let head = self.replay(number, &self.tip(&pull.base_branch)).pop().unwrap();
        self.set_branch(&pull.branch, &head, &pull.author);
        self.move_approvals(number);
        head
    }

    pub fn move_approvals(&mut self, number: i64) {
        let pull = self.pulls.get_mut(&number).unwrap();
        pull.reviews
            .iter_mut()
            .filter(|review| review.state == "APPROVED")
            .for_each(|review| review.commit = pull.head.clone());
    }

    pub fn review(&mut self, number: i64, login: &str, state: &'static str) -> i64 {
        let review =
            Review { id: self.next_id(), login: login.into(), state, commit: self.head(number), at: self.tick() };
        self.save_review(number, review, "submitted")
    }

    pub fn approve(&mut self, number: i64, login: &str) -> i64 {
        self.review(number, login, "APPROVED")
    }

    pub fn dismiss(&mut self, number: i64, id: i64) {
        let review = self.pulls[&number].reviews.iter().find(|review| review.id == id).unwrap().clone();
        self.save_review(number, Review { state: "DISMISSED", ..review }, "dismissed");
    }

    fn save_review(&mut self, number: i64, review: Review, action: &str) -> i64 {
        let (id, mut json, now) = (review.id, review.json(), self.tick());
        // Lower case in webhooks, upper case in the API.
        json["state"] = review.state.to_lowercase().into();
        let pull = self.pulls.get_mut(&number).unwrap();
        pull.reviews.retain(|other| other.id != id);
        pull.reviews.push(review);
        pull.reviews.sort_by_key(|review| review.id);
        pull.updated_at = now;
        self.emit(
            "pull_request_review",
            json!({ "action": action, "review": json, "pull_request": self.pull_json(number) }),
        );
        id
    }

    fn merge_onto(&mut self, number: i64, onto: &str, style: Style) -> String {
        let (pull, now) = (self.pulls[&number].clone(), self.tick());
        let parents = if style == Style::Merge { vec![onto, &pull.head] } else { vec![onto] };
        self.git.commit(&parents, self.git.diff(onto, &pull.head), &pull.author, now)
    }

    /// The commit that a `pull_request` run checks out.
    pub fn test_merge(&mut self, number: i64) -> String {
        self.merge_onto(number, &self.tip(&self.pulls[&number].base_branch), Style::Merge)
    }

    fn close(&mut self, number: i64, landed: Vec<String>) {
        let now = self.tick();
        self.update(number, "closed", |pull| (pull.merged_at, pull.landed) = (Some(now), landed));
    }

    /// Returns the base branch's new tip.
    pub fn merge(&mut self, number: i64, style: Style) -> String {
        let branch = self.pulls[&number].base_branch.clone();
        let tip = self.tip(&branch);
        let landed =
            if style == Style::Rebase { self.replay(number, &tip) } else { vec![self.merge_onto(number, &tip, style)] };
        let tip = landed.last().unwrap().clone();
        self.close(number, landed);
        self.set_branch(&branch, &tip, "merger");
        tip
    }

    /// Returns the queue's commit, which holds every pull request ahead of this one too.
    pub fn enqueue(&mut self, number: i64) -> String {
        let onto = self.queue.last().map_or(self.tip("main"), |(_, sha)| sha.clone());
        let sha = self.merge_onto(number, &onto, Style::Squash);
        self.queue.push((number, sha.clone()));
        self.emit("merge_group", json!({ "action": "checks_requested", "merge_group": { "head_sha": sha } }));
        sha
    }

    /// Lands the whole queue with one push.
    pub fn land_queue(&mut self) -> String {
        let queue = std::mem::take(&mut self.queue);
        queue.iter().for_each(|(number, sha)| self.close(*number, vec![sha.clone()]));
        let tip = &queue.last().unwrap().1;
        self.set_branch("main", tip, "github-merge-queue[bot]");
        tip.clone()
    }

    fn add_comment(&mut self, pull: i64, login: Option<&str>, body: &str) -> Value {
        let (id, now) = (self.next_id(), self.tick());
        self.comments.push(Comment {
            id,
            pull,
            login: login.map(str::to_owned),
            body: body.into(),
            created_at: now,
            updated_at: now,
        });
        self.comment_event(id, "created", login)
    }

    fn comment_event(&mut self, id: i64, action: &str, sender: Option<&str>) -> Value {
        let comment = self.comments.iter().find(|comment| comment.id == id).unwrap().clone();
        let (issue, sender) =
            (json!({ "number": comment.pull, "pull_request": {} }), user(sender.unwrap_or("planparity[bot]")));
        self.emit(
            "issue_comment",
            json!({ "action": action, "issue": issue, "comment": comment.json(), "sender": sender }),
        );
        comment.json()
    }

    pub fn comment(&mut self, pull: i64, login: &str, body: &str) -> i64 {
        self.add_comment(pull, Some(login), body)["id"].as_i64().unwrap()
    }

    /// `editor` is `None` for the App.
    pub fn edit_comment(&mut self, id: i64, editor: Option<&str>, body: &str) -> Option<Value> {
        let now = self.tick();
        let comment = self.comments.iter_mut().find(|comment| comment.id == id)?;
        (comment.body, comment.updated_at) = (body.into(), now);
        Some(self.comment_event(id, "edited", editor))
    }

    pub fn delete_comment(&mut self, id: i64, login: &str) {
        self.comment_event(id, "deleted", Some(login));
        self.comments.retain(|comment| comment.id != id);
    }

    /// A rename, or with another installation a transfer.
    pub fn rename(&mut self, name: &str, installation: i64) {
        self.former_names.push(std::mem::replace(&mut self.name, name.into()));
        self.installation = installation;
        self.emit("repository", json!({ "action": "renamed" }));
    }

    pub fn app_comments(&self, pull: i64) -> Vec<Comment> {
        self.comments.iter().filter(|comment| comment.pull == pull && comment.login.is_none()).cloned().collect()
    }

    /// The App's one comment on a pull request.
    #[track_caller]
    pub fn status_comment(&self, pull: i64) -> String {
        let comments = self.app_comments(pull);
        assert_eq!(comments.len(), 1);
        comments[0].body.clone()
    }

    /// The conclusion of the App's one check run on a commit.
    #[track_caller]
    pub fn conclusion(&self, sha: &str) -> String {
        let runs: Vec<_> = self.check_runs.iter().filter(|run| run["head_sha"] == sha).collect();
        assert_eq!(runs.len(), 1);
        runs[0]["conclusion"].as_str().unwrap().to_owned()
    }

    /// The claims of a run in this repository, for `audience`.
    pub fn claims(&self, audience: &str, event: &str, git_ref: &str, sha: &str) -> Value {
        let now = OffsetDateTime::now_utc().unix_timestamp();
        json!({
            "iss": format!("{}/_services/token", self.url), "aud": audience, "iat": now, "nbf": now - 300, "exp": now + 300,
            "repository": self.name, "repository_id": self.id.to_string(), "actor": "author", "run_id": "99",
            "event_name": event, "ref": git_ref, "sha": sha,
        })
    }
}
