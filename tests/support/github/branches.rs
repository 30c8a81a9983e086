//! Pushes, and the repository's record of them.

use serde_json::json;
use time::OffsetDateTime;

use super::{State, Tree, tree};

const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ActivityType {
    Push,
    ForcePush,
    BranchCreation,
    BranchDeletion,
    PrMerge,
    MergeQueueMerge,
}

pub struct Activity {
    pub id: i64,
    pub kind: ActivityType,
    pub branch: String,
    pub actor: String,
    pub before: String,
    pub after: String,
    pub at: OffsetDateTime,
}

impl State {
    pub fn tip(&self, branch: &str) -> String {
        self.git.branches[branch].clone()
    }

    pub fn tree(&self, sha: &str) -> Tree {
        self.git.files(sha)
    }

    /// An empty text removes the file. An empty `pusher` is a deleted account.
    pub fn push(&mut self, branch: &str, pusher: &str, files: &[(&str, &str)]) -> String {
        self.push_as(branch, pusher, pusher, files)
    }

    /// An empty `commit_author` is an email address that is linked to no account.
    pub fn push_as(&mut self, branch: &str, pusher: &str, commit_author: &str, files: &[(&str, &str)]) -> String {
        let sha = self.commit_on(&self.tip(branch), commit_author, files);
        self.set_branch(branch, &sha, pusher);
        sha
    }

    /// One push of `count` commits, each of which edits `file`. Returns them, oldest first.
    pub fn push_many(&mut self, branch: &str, pusher: &str, count: usize, file: &str) -> Vec<String> {
        let now = self.tick();
        let mut tip = self.tip(branch);
        let mut commits = Vec::new();
        for _ in 0..count {
            let text = format!("# after {tip}");
            tip = self.git.commit(&[&tip], tree(&[(file, &text)]), pusher, now);
            commits.push(tip.clone());
        }
        self.set_branch(branch, &tip, pusher);
        commits
    }

    pub(super) fn commit_on(&mut self, parent: &str, author: &str, files: &[(&str, &str)]) -> String {
        let now = self.tick();
        self.git.commit(&[parent], tree(files), author, now)
    }

    /// Points a branch at a commit, by force if need be.
    pub fn set_branch(&mut self, branch: &str, sha: &str, pusher: &str) {
        let kind = match self.git.branches.get(branch) {
            None => ActivityType::BranchCreation,
            Some(before) if self.git.contains(sha, before) => ActivityType::Push,
            Some(_) => ActivityType::ForcePush,
        };
        self.move_branch(branch, sha, pusher, kind);
    }

    pub(super) fn move_branch(&mut self, branch: &str, sha: &str, pusher: &str, kind: ActivityType) {
        let before = self.git.branches.insert(branch.into(), sha.into());
        self.record_push(branch, before.as_deref().unwrap_or(NO_COMMIT), sha, pusher, kind);
        for number in self.open_pulls_from(branch) {
            self.synchronize(number, sha, pusher);
        }
    }

    /// Also closes the pull requests that are open from it.
    pub fn delete_branch(&mut self, branch: &str) {
        let before = self.git.branches.remove(branch).unwrap();
        self.record_push(branch, &before, NO_COMMIT, "merger", ActivityType::BranchDeletion);
        for number in self.open_pulls_from(branch) {
            self.close_unmerged(number);
        }
    }

    fn open_pulls_from(&self, branch: &str) -> Vec<i64> {
        let pulls = self.pulls.iter().filter(|(_, pull)| pull.branch == branch && pull.is_open() && !pull.from_fork);
        pulls.map(|(number, _)| *number).collect()
    }

    fn record_push(&mut self, branch: &str, before: &str, after: &str, pusher: &str, kind: ActivityType) {
        self.see(pusher);
        self.advance_pushed_at();
        let entry = Activity {
            id: self.next_id(),
            kind,
            branch: branch.into(),
            actor: pusher.into(),
            before: before.into(),
            after: after.into(),
            at: self.pushed_at,
        };
        self.activity.push(entry);
        self.publish_activity();
        let payload = json!({
            "ref": format!("refs/heads/{branch}"),
            "before": before,
            "after": after,
            "created": kind == ActivityType::BranchCreation,
            "deleted": kind == ActivityType::BranchDeletion,
            "forced": kind == ActivityType::ForcePush,
        });
        self.emit("push", pusher, payload);
    }

    pub(super) fn publish_activity(&mut self) {
        if !self.activity_lags {
            self.published_activity = self.activity.len();
        }
    }

    /// A push shares its second with the commit or merge that led to it, but never with another push.
    pub(super) fn advance_pushed_at(&mut self) {
        let now = self.clock.max(OffsetDateTime::now_utc().truncate_to_second());
        self.pushed_at = now.max(self.pushed_at + time::Duration::SECOND);
        self.clock = self.pushed_at;
    }
}
