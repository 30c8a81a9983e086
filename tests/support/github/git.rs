//! The fake's commits, and walks through their history.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};
use time::OffsetDateTime;

use super::objects::{Change, Objects, Tree};

#[derive(Clone)]
pub struct Commit {
    pub parents: Vec<String>,
    /// The sha of the root folder.
    pub tree: String,
    /// Empty for an email address that is linked to no account.
    pub author: String,
    pub date: OffsetDateTime,
    serial: usize,
}

/// A commit in the form that walks use: by serial number, which is always above those of its parents.
struct Node {
    sha: String,
    parents: Vec<usize>,
}

#[derive(Default)]
pub struct Git {
    pub commits: BTreeMap<String, Commit>,
    pub branches: BTreeMap<String, String>,
    pub objects: Objects,
    nodes: Vec<Node>,
}

impl Git {
    /// A commit with `edits` made to its first parent's tree.
    pub fn commit(&mut self, parents: &[&str], edits: Tree, author: &str, date: OffsetDateTime) -> String {
        let original = parents.first().map(|parent| self.commits[*parent].tree.as_str());
        let tree = self.objects.edit(original, edits);
        let serial = self.nodes.len();
        // The samples in tests/data/stored hold ids that were made this way.
        let sha = hex::encode(&Sha256::digest(serial.to_le_bytes())[..20]);
        let serials = parents.iter().map(|parent| self.commits[*parent].serial).collect();
        self.nodes.push(Node { sha: sha.clone(), parents: serials });
        let parents = parents.iter().map(|parent| (*parent).to_owned()).collect();
        self.commits.insert(sha.clone(), Commit { parents, tree, author: author.to_owned(), date, serial });
        sha
    }

    /// The commit that a sha or a branch's name stands for.
    pub fn resolve(&self, name: &str) -> Option<&str> {
        let commit = self.commits.get_key_value(name).map(|(sha, _)| sha);
        let branch = self.branches.get(name.strip_prefix("refs/heads/").unwrap_or(name));
        commit.or(branch).map(String::as_str)
    }

    pub fn files(&self, sha: &str) -> Tree {
        self.objects.edits(self.objects.changes(None, Some(&self.commits[sha].tree)))
    }

    /// By serial number, whether a commit is `sha` or an ancestor of it. The walk stops at `floor`.
    fn reachable(&self, sha: &str, floor: usize) -> Vec<bool> {
        let start = self.commits[sha].serial;
        let mut reached = vec![false; self.nodes.len()];
        reached[start] = true;
        for serial in (floor..=start).rev() {
            if reached[serial] {
                self.nodes[serial].parents.iter().for_each(|parent| reached[*parent] = true);
            }
        }
        reached
    }

    /// Whether `ancestor` is `sha` or is in its history.
    pub fn contains(&self, sha: &str, ancestor: &str) -> bool {
        let serial = self.commits[ancestor].serial;
        self.reachable(sha, serial)[serial]
    }

    /// The commit and all its ancestors, oldest first.
    pub fn history(&self, sha: &str) -> Vec<&str> {
        let reached = self.reachable(sha, 0);
        (0..self.nodes.len()).filter(|serial| reached[*serial]).map(|serial| self.nodes[serial].sha.as_str()).collect()
    }

    /// The commits that changed `path`, newest first. As in `git log`, a merge that took it unchanged from one parent
    /// is left out, and so is the history of its other parents.
    pub fn history_of(&self, sha: &str, path: &str) -> impl Iterator<Item = &str> {
        let entry = |serial: usize| self.objects.find(&self.commits[&self.nodes[serial].sha].tree, path);
        let mut pending = BTreeSet::from([self.commits[sha].serial]);
        std::iter::from_fn(move || {
            while let Some(serial) = pending.pop_last() {
                let node = &self.nodes[serial];
                let own = entry(serial);
                if let Some(same) = node.parents.iter().find(|parent| entry(**parent) == own) {
                    pending.insert(*same);
                } else if own.is_some() || !node.parents.is_empty() {
                    pending.extend(&node.parents);
                    return Some(node.sha.as_str());
                }
            }
            None
        })
    }

    pub fn merge_base(&self, a: &str, b: &str) -> Option<&str> {
        let in_a = self.reachable(a, 0);
        let in_b = self.reachable(b, 0);
        let newest = (0..self.nodes.len()).rfind(|serial| in_a[*serial] && in_b[*serial])?;
        Some(&self.nodes[newest].sha)
    }

    /// What `head` has and `base` lacks, oldest first.
    pub fn ahead(&self, base: &str, head: &str) -> Vec<String> {
        let in_base = self.reachable(base, 0);
        let in_head = self.reachable(head, 0);
        let serials = (0..self.nodes.len()).filter(|serial| in_head[*serial] && !in_base[*serial]);
        serials.map(|serial| self.nodes[serial].sha.clone()).collect()
    }

    /// The three-dot diff.
    pub fn diff(&self, base: &str, head: &str) -> Vec<Change> {
        let fork = &self.commits[self.merge_base(base, head).unwrap()];
        self.objects.changes(Some(&fork.tree), Some(&self.commits[head].tree))
    }

    /// The diff from the first parent.
    pub fn own_changes(&self, sha: &str) -> Vec<Change> {
        let commit = &self.commits[sha];
        let before = commit.parents.first().map(|parent| self.commits[parent].tree.as_str());
        self.objects.changes(before, Some(&commit.tree))
    }
}
