//! The merge queue of `main`. It squashes.

use serde_json::{Value, json};

use super::branches::ActivityType;
use super::{State, Style};

const QUEUE_LOGIN: &str = "github-merge-queue[bot]";

pub struct QueueEntry {
    pub pull: i64,
    pub sha: String,
    /// The commit of the entry ahead, or the tip of `main`.
    pub base: String,
}

impl QueueEntry {
    pub fn git_ref(&self) -> String {
        format!("refs/heads/gh-readonly-queue/main/pr-{}-{}", self.pull, self.base)
    }

    fn json(&self) -> Value {
        json!({
            "head_sha": self.sha,
            "head_ref": self.git_ref(),
            "base_sha": self.base,
            "base_ref": "refs/heads/main",
        })
    }
}

impl State {
    /// Returns the queue's commit, which holds every pull request ahead of this one too.
    pub fn enqueue(&mut self, number: i64) -> String {
        let base = self.queue.last().map_or(self.tip("main"), |entry| entry.sha.clone());
        let sha = self.land(number, &base, &base, Style::Squash).remove(0);
        let entry = QueueEntry { pull: number, sha: sha.clone(), base };
        self.advance_pushed_at();
        self.emit("merge_group", "merger", json!({ "action": "checks_requested", "merge_group": entry.json() }));
        self.queue.push(entry);
        sha
    }

    /// Takes a pull request out. Those behind it get new commits without it.
    pub fn dequeue(&mut self, number: i64) {
        let position = self.queue.iter().position(|entry| entry.pull == number).unwrap();
        let behind = self.queue.split_off(position + 1);
        let removed = self.queue.remove(position);
        self.destroy(&removed, "dequeued");
        for entry in behind {
            self.destroy(&entry, "invalidated");
            self.enqueue(entry.pull);
        }
    }

    /// Lands the whole queue with one push.
    pub fn land_queue(&mut self) -> String {
        let queue = std::mem::take(&mut self.queue);
        for entry in &queue {
            self.mark_merged(entry.pull, vec![entry.sha.clone()], QUEUE_LOGIN);
        }
        let tip = queue.last().unwrap().sha.clone();
        self.move_branch("main", &tip, QUEUE_LOGIN, ActivityType::MergeQueueMerge);
        for entry in &queue {
            self.destroy(entry, "merged");
        }
        tip
    }

    fn destroy(&mut self, entry: &QueueEntry, reason: &str) {
        self.advance_pushed_at();
        let payload = json!({ "action": "destroyed", "reason": reason, "merge_group": entry.json() });
        self.emit("merge_group", QUEUE_LOGIN, payload);
    }
}
