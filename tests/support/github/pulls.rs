//! Pull requests, from opening to closing.

use serde_json::{Value, json};
use time::OffsetDateTime;

use super::people::{user, user_or_ghost};
use super::{Review, State, stamp};

const FORK_ID: i64 = 9009;

#[derive(Clone)]
pub struct Pull {
    pub title: String,
    pub author: String,
    pub branch: String,
    pub from_fork: bool,
    pub head: String,
    pub base_branch: String,
    /// As on GitHub, this doesn't follow the base branch by itself.
    pub base: String,
    /// The number of the lowest pull request in its stack.
    pub stack: Option<i64>,
    pub created_at: OffsetDateTime,
    pub updated_at: OffsetDateTime,
    pub closed_at: Option<OffsetDateTime>,
    pub merged_at: Option<OffsetDateTime>,
    pub merged_by: Option<String>,
    /// The commits that it put on the base branch.
    pub landed: Vec<String>,
    pub reviews: Vec<Review>,
    pub assignees: Vec<String>,
    /// As `issues/N/events` lists them.
    pub events: Vec<Value>,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.closed_at.is_none() && self.merged_at.is_none()
    }
}

impl State {
    pub fn head(&self, number: i64) -> String {
        self.pulls[&number].head.clone()
    }

    pub(super) fn pull_mut(&mut self, number: i64) -> &mut Pull {
        self.pulls.get_mut(&number).unwrap()
    }

    /// Marks a pull request as changed, and sends its event. `payload` holds the action and its details.
    pub(super) fn announce(&mut self, number: i64, sender: &str, mut payload: Value) {
        self.pull_mut(number).updated_at = self.tick();
        payload["number"] = number.into();
        payload["pull_request"] = self.pull_json(number);
        self.emit("pull_request", sender, payload);
    }

    /// A pull request into `main`, from a new branch with one commit.
    pub fn open(&mut self, author: &str, files: &[(&str, &str)]) -> i64 {
        let branch = self.push_topic("main", author, files);
        self.open_between(author, &branch, "main")
    }

    pub fn open_between(&mut self, author: &str, branch: &str, base_branch: &str) -> i64 {
        self.add_pull(self.new_pull(author, branch, &self.tip(branch), base_branch))
    }

    /// Its branch is not in this repository, so only `push_to` and `rebase` can move it.
    pub fn open_from_fork(&mut self, author: &str, files: &[(&str, &str)]) -> i64 {
        let head = self.commit_on(&self.tip("main"), author, files);
        let pull = self.new_pull(author, &self.next_topic(), &head, "main");
        self.add_pull(Pull { from_fork: true, ..pull })
    }

    /// Adds a layer to the stack that `lower` is the top of, or starts one.
    pub fn open_on_top(&mut self, lower: i64, author: &str, files: &[(&str, &str)]) -> i64 {
        let base_branch = self.pulls[&lower].branch.clone();
        let branch = self.push_topic(&base_branch, author, files);
        let bottom = *self.pull_mut(lower).stack.get_or_insert(lower);
        self.pull_mut(lower).updated_at = self.clock;
        let pull = self.new_pull(author, &branch, &self.tip(&branch), &base_branch);
        self.add_pull(Pull { stack: Some(bottom), ..pull })
    }

    fn next_topic(&self) -> String {
        format!("topic/{}", self.pulls.len() + 1)
    }

    fn push_topic(&mut self, base_branch: &str, author: &str, files: &[(&str, &str)]) -> String {
        let branch = self.next_topic();
        let head = self.commit_on(&self.tip(base_branch), author, files);
        self.set_branch(&branch, &head, author);
        branch
    }

    fn new_pull(&self, author: &str, branch: &str, head: &str, base_branch: &str) -> Pull {
        Pull {
            title: "Change the infrastructure".into(),
            author: author.into(),
            branch: branch.into(),
            from_fork: false,
            head: head.into(),
            base_branch: base_branch.into(),
            base: self.tip(base_branch),
            stack: None,
            created_at: self.clock,
            updated_at: self.clock,
            closed_at: None,
            merged_at: None,
            merged_by: None,
            landed: Vec::new(),
            reviews: Vec::new(),
            assignees: Vec::new(),
            events: Vec::new(),
        }
    }

    fn add_pull(&mut self, pull: Pull) -> i64 {
        let number = self.pulls.len() as i64 + 1;
        let author = pull.author.clone();
        self.see(&author);
        self.pulls.insert(number, pull);
        self.announce(number, &author, json!({ "action": "opened" }));
        number
    }

    pub fn push_to(&mut self, number: i64, pusher: &str, files: &[(&str, &str)]) -> String {
        let pull = &self.pulls[&number];
        let parent = if pull.from_fork { pull.head.clone() } else { self.tip(&pull.branch) };
        let sha = self.commit_on(&parent, pusher, files);
        self.set_head(number, &sha, pusher);
        sha
    }

    /// Pushes a commit to a pull request's branch, in whichever repository that is.
    pub(super) fn set_head(&mut self, number: i64, sha: &str, pusher: &str) {
        let pull = self.pulls[&number].clone();
        if !pull.from_fork {
            self.set_branch(&pull.branch, sha, pusher);
        } else if pull.is_open() {
            self.see(pusher);
            self.synchronize(number, sha, pusher);
        }
    }

    pub(super) fn synchronize(&mut self, number: i64, sha: &str, pusher: &str) {
        let pull = self.pulls.get_mut(&number).unwrap();
        let before = std::mem::replace(&mut pull.head, sha.into());
        if let Some(tip) = self.git.branches.get(&pull.base_branch) {
            pull.base.clone_from(tip);
        }
        self.announce(number, pusher, json!({ "action": "synchronize", "before": before, "after": sha }));
    }

    pub fn retarget(&mut self, number: i64, branch: &str) {
        let old = self.pulls[&number].clone();
        self.pull_mut(number).base_branch = branch.into();
        self.pull_mut(number).base = self.tip(branch);
        self.add_event(number, &old.author, json!({ "event": "base_ref_changed" }));
        let changes = json!({ "base": { "ref": { "from": old.base_branch }, "sha": { "from": old.base } } });
        self.announce(number, &old.author, json!({ "action": "edited", "changes": changes }));
    }

    pub fn close_unmerged(&mut self, number: i64) {
        let author = self.pulls[&number].author.clone();
        self.pull_mut(number).closed_at = Some(self.tick());
        self.announce(number, &author, json!({ "action": "closed" }));
    }

    /// `login` assigns themselves.
    pub fn assign(&mut self, number: i64, login: &str) {
        self.pull_mut(number).assignees.push(login.into());
        self.record_assignment(number, "assigned", login);
    }

    pub fn unassign(&mut self, number: i64, login: &str) {
        self.pull_mut(number).assignees.retain(|assignee| assignee != login);
        self.record_assignment(number, "unassigned", login);
    }

    fn record_assignment(&mut self, number: i64, action: &str, login: &str) {
        self.add_event(number, login, json!({ "event": action, "assignee": user(login), "assigner": user(login) }));
        self.announce(number, login, json!({ "action": action, "assignee": user(login) }));
    }

    /// `login` sets Copilot to work on the pull request. No webhook tells of it.
    pub fn ask_agent(&mut self, number: i64, login: &str) {
        self.add_event(number, login, json!({ "event": "copilot_work_started" }));
        self.pull_mut(number).updated_at = self.clock;
    }

    fn add_event(&mut self, number: i64, actor: &str, mut event: Value) {
        event["id"] = self.next_id().into();
        event["actor"] = user_or_ghost(actor);
        event["created_at"] = stamp(self.tick()).into();
        self.pull_mut(number).events.push(event);
    }

    /// The pull requests of a stack, lowest first.
    pub(super) fn layers(&self, bottom: i64) -> Vec<i64> {
        self.pulls.iter().filter(|(_, pull)| pull.stack == Some(bottom)).map(|(number, _)| *number).collect()
    }

    /// A pull request as lists have it.
    pub(super) fn pull_json(&self, number: i64) -> Value {
        let pull = &self.pulls[&number];
        let head_repository = if pull.from_fork { FORK_ID } else { self.id };
        let mut json = json!({
            "number": number,
            "title": pull.title,
            "user": user_or_ghost(&pull.author),
            "assignees": Vec::from_iter(pull.assignees.iter().map(|login| user(login))),
            "state": if pull.is_open() { "open" } else { "closed" },
            "created_at": stamp(pull.created_at),
            "updated_at": stamp(pull.updated_at),
            "closed_at": pull.closed_at.or(pull.merged_at).map(stamp),
            "merged_at": pull.merged_at.map(stamp),
            "head": { "sha": pull.head, "ref": pull.branch, "repo": { "id": head_repository } },
            "base": { "sha": pull.base, "ref": pull.base_branch, "repo": { "id": self.id } },
        });
        if !self.hides_merge_commits {
            json["merge_commit_sha"] = pull.landed.last().cloned().unwrap_or("7e57".repeat(10)).into();
        }
        if let Some(bottom) = pull.stack {
            let layers = self.layers(bottom);
            json["stack"] = json!({
                "base": { "ref": self.pulls[&bottom].base_branch, "sha": self.pulls[&bottom].base },
                "size": layers.len(),
                "position": layers.iter().filter(|layer| **layer <= number).count(),
            });
        }
        json
    }
}
