//! Reads of commits, their files, and the differences between them.

use axum::response::Response;
use base64::Engine;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{Call, State, ok};
use crate::support::github::check_runs::check_run_json;
use crate::support::github::objects::{Change, Entry};
use crate::support::github::people::user;
use crate::support::github::stamp;

/// The most files that a commit or a comparison lists.
const MAX_FILES: usize = 300;
const MAX_TREE_ENTRIES: usize = 100_000;

fn entry_json(path: &str, entry: &Entry) -> Value {
    if entry.is_folder {
        json!({ "path": path, "sha": entry.sha, "mode": "040000", "type": "tree" })
    } else {
        json!({ "path": path, "sha": entry.sha, "mode": "100644", "type": "blob" })
    }
}

impl State {
    /// The patch holds the file's new lines, or the old ones if it is removed. Its line numbers derive from `head`, so
    /// that they shift in a rebase, as real ones do.
    pub(super) fn change_json(&self, change: &Change, head: &str) -> Value {
        let status = match (&change.old, &change.new) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "modified",
        };
        let blob = change.new.as_ref().or(change.old.as_ref()).unwrap();
        let sign = if change.new.is_some() { '+' } else { '-' };
        let lines: String = self.git.objects.blobs[blob].lines().map(|line| format!("\n{sign}{line}")).collect();
        let start = u16::from_str_radix(&head[..3], 16).unwrap();
        let patch = format!("@@ -{start} +{start} @@{lines}");
        json!({ "filename": change.path, "status": status, "sha": blob, "patch": patch })
    }

    fn files_json(&self, changes: &[Change], head: &str) -> Value {
        changes.iter().take(MAX_FILES).map(|change| self.change_json(change, head)).collect()
    }

    fn parents_json(&self, sha: &str) -> Value {
        self.git.commits[sha].parents.iter().map(|parent| json!({ "sha": parent })).collect()
    }

    fn commit_json(&self, sha: &str) -> Value {
        let commit = &self.git.commits[sha];
        json!({
            "sha": sha,
            "parents": self.parents_json(sha),
            "author": user(&commit.author),
            "commit": { "committer": { "date": stamp(commit.date) }, "tree": { "sha": commit.tree } },
        })
    }

    pub(super) fn get_commit(&self, sha: &str) -> Option<Response> {
        let mut json = self.commit_json(sha);
        json["files"] = self.files_json(&self.git.own_changes(sha), sha);
        ok(json)
    }

    pub(super) fn get_git_commit(&self, sha: &str) -> Option<Response> {
        let commit = self.git.commits.get(sha)?;
        ok(json!({
            "sha": sha,
            "parents": self.parents_json(sha),
            "committer": { "date": stamp(commit.date) },
            "tree": { "sha": commit.tree },
        }))
    }

    pub(super) fn list_commits(&self, call: &Call) -> Option<Response> {
        let start = self.git.resolve(call.parameter("sha").unwrap_or("main"))?;
        let until = call.parameter("until").map(|time| OffsetDateTime::parse(time, &Rfc3339).unwrap());
        let newest_first: Box<dyn Iterator<Item = &str>> = match call.parameter("path") {
            Some(path) => Box::new(self.git.history_of(start, path.trim_end_matches('/'))),
            None => Box::new(self.git.history(start).into_iter().rev()),
        };
        let commits = newest_first.filter(|sha| until.is_none_or(|until| self.git.commits[*sha].date <= until));
        self.full_page(call, commits, |sha| self.commit_json(sha)).answer()
    }

    pub(super) fn compare(&self, call: &Call, range: &str) -> Option<Response> {
        let (base, head) = range.split_once("...")?;
        let base = self.git.resolve(base)?;
        let head = self.git.resolve(head)?;
        let merge_base = self.git.merge_base(base, head)?;
        let ahead = self.git.ahead(base, head);
        let behind = self.git.ahead(head, base);
        let status = match (ahead.is_empty(), behind.is_empty()) {
            (true, true) => "identical",
            (false, true) => "ahead",
            (true, false) => "behind",
            (false, false) => "diverged",
        };
        let mut json = json!({
            "status": status,
            "ahead_by": ahead.len(),
            "behind_by": behind.len(),
            "total_commits": ahead.len(),
            "base_commit": self.commit_json(base),
            "merge_base_commit": self.commit_json(merge_base),
        });
        if call.page_number() == 1 {
            json["files"] = self.files_json(&self.git.diff(base, head), head);
        }
        self.page(call, &ahead, |sha| self.commit_json(sha)).answer_within(|commits| {
            json["commits"] = commits;
            json
        })
    }

    /// `name` is a commit, a branch or a folder's sha. Any value of `recursive` turns it on, even `false`.
    pub(super) fn get_tree(&self, call: &Call, name: &str) -> Option<Response> {
        let sha = self.git.resolve(name).map_or(name, |commit| &self.git.commits[commit].tree);
        let folder = self.git.objects.folder(sha)?;
        let entries =
            if call.query.contains_key("recursive") { self.git.objects.descendants(sha) } else { folder.clone() };
        let listed: Vec<_> = entries.iter().take(MAX_TREE_ENTRIES).map(|(path, it)| entry_json(path, it)).collect();
        ok(json!({ "sha": sha, "tree": listed, "truncated": entries.len() > MAX_TREE_ENTRIES }))
    }

    pub(super) fn get_file(&self, call: &Call, path: &str) -> Option<Response> {
        let commit = self.git.resolve(call.parameter("ref").unwrap_or("main"))?;
        let entry = self.git.objects.find(&self.git.commits[commit].tree, path)?;
        let content = base64::engine::general_purpose::STANDARD.encode(self.git.objects.blobs.get(&entry.sha)?);
        ok(json!({ "type": "file", "sha": entry.sha, "encoding": "base64", "content": content + "\n" }))
    }

    /// Only the newest run of each name, unless the call says `filter=all`.
    pub(super) fn list_check_runs(&self, call: &Call, sha: &str) -> Option<Response> {
        let name = call.parameter("check_name");
        let mut runs = Vec::<&Value>::new();
        for run in self.check_runs.iter().rev().filter(|run| run["head_sha"] == sha) {
            let is_named = name.is_none_or(|name| run["name"] == name);
            let is_latest = runs.iter().all(|newer| newer["name"] != run["name"]);
            if is_named && (is_latest || call.parameter("filter") == Some("all")) {
                runs.push(run);
            }
        }
        let total = runs.len();
        self.page(call, runs, check_run_json).answer_within(|runs| json!({ "total_count": total, "check_runs": runs }))
    }
}
