//! The fake's commits and branches.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};
use time::OffsetDateTime;

/// Each file's text.
pub type Tree = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Commit {
    pub parents: Vec<String>,
    pub tree: Tree,
    pub author: String,
    pub date: OffsetDateTime,
    serial: usize,
}

#[derive(Default)]
pub struct Git {
    pub commits: BTreeMap<String, Commit>,
    pub branches: BTreeMap<String, String>,
}

/// Each path whose text differs, with the new text. An empty one removes the file.
pub fn changes(old: &Tree, new: &Tree) -> Tree {
    let differing = old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path));
    differing.map(|path| (path.clone(), new.get(path).cloned().unwrap_or_default())).collect()
}

impl Git {
    /// A commit with `edits` made to its first parent's tree.
    pub fn commit(&mut self, parents: &[&str], edits: Tree, author: &str, date: OffsetDateTime) -> String {
        let mut tree = parents.first().map(|parent| self.commits[*parent].tree.clone()).unwrap_or_default();
        tree.extend(edits);
        tree.retain(|_, text| !text.is_empty());
        let serial = self.commits.len();
        let sha = hex::encode(&Sha256::digest(serial.to_le_bytes())[..20]);
        let parents = parents.iter().map(|parent| (*parent).to_owned()).collect();
        self.commits.insert(sha.clone(), Commit { parents, tree, author: author.to_owned(), date, serial });
        sha
    }

    /// The commit and all its ancestors, oldest first.
    pub fn history(&self, sha: &str) -> Vec<&str> {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![sha]);
        while let Some((sha, commit)) = pending.pop().and_then(|sha| self.commits.get_key_value(sha)) {
            if seen.insert((commit.serial, sha.as_str())) {
                pending.extend(commit.parents.iter().map(String::as_str));
            }
        }
        seen.into_iter().map(|(_, sha)| sha).collect()
    }

    pub fn merge_base(&self, a: &str, b: &str) -> Option<&str> {
        let theirs: BTreeSet<_> = self.history(b).into_iter().collect();
        self.history(a).into_iter().rev().find(|sha| theirs.contains(sha))
    }

    /// What `head` has and `base` lacks, oldest first.
    pub fn ahead(&self, base: &str, head: &str) -> Vec<String> {
        let known: BTreeSet<_> = self.history(base).into_iter().collect();
        self.history(head).into_iter().filter(|sha| !known.contains(sha)).map(str::to_owned).collect()
    }

    /// The three-dot diff.
    pub fn diff(&self, base: &str, head: &str) -> Tree {
        changes(&self.commits[self.merge_base(base, head).unwrap()].tree, &self.commits[head].tree)
    }

    pub fn own_changes(&self, sha: &str) -> Tree {
        let commit = &self.commits[sha];
        changes(
            &commit.parents.first().map(|parent| self.commits[parent].tree.clone()).unwrap_or_default(),
            &commit.tree,
        )
    }
}
