//! Files and folders, stored by their content as in Git, so that commits share what they don't change.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sha2::{Digest, Sha256};

/// Each file's text, by path. As a list of edits, an empty text removes the file.
pub type Tree = BTreeMap<String, String>;

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub sha: String,
    pub is_folder: bool,
}

/// Entries by name, or by path.
pub type Folder = BTreeMap<String, Entry>;

/// A file that differs between two folders, with its blob on each side.
pub struct Change {
    pub path: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Default)]
pub struct Objects {
    pub blobs: HashMap<String, String>,
    folders: HashMap<String, Folder>,
}

/// Forty hex digits.
pub fn hash(content: &str) -> String {
    hex::encode(&Sha256::digest(content)[..20])
}

impl Objects {
    /// Stores a copy of the folder `original` with `edits` made, and returns its sha.
    pub fn edit(&mut self, original: Option<&str>, edits: Tree) -> String {
        let mut folder = original.map(|sha| self.folders[sha].clone()).unwrap_or_default();
        let mut deeper = BTreeMap::<String, Tree>::new();
        for (path, text) in edits {
            if let Some((name, rest)) = path.split_once('/') {
                deeper.entry(name.into()).or_default().insert(rest.into(), text);
            } else if text.is_empty() {
                folder.remove(&path);
            } else {
                let sha = hash(&format!("blob {text}"));
                self.blobs.insert(sha.clone(), text);
                folder.insert(path, Entry { sha, is_folder: false });
            }
        }
        for (name, edits) in deeper {
            let sha = self.edit(sha_of_folder(folder.get(&name)), edits);
            if self.folders[&sha].is_empty() {
                folder.remove(&name);
            } else {
                folder.insert(name, Entry { sha, is_folder: true });
            }
        }
        let listing: String = folder.iter().map(|(name, entry)| format!("{} {name}\0", entry.sha)).collect();
        let sha = hash(&format!("tree {listing}"));
        self.folders.insert(sha.clone(), folder);
        sha
    }

    pub fn folder(&self, sha: &str) -> Option<&Folder> {
        self.folders.get(sha)
    }

    /// Every file and folder below a folder, by path.
    pub fn descendants(&self, sha: &str) -> Folder {
        let mut all = self.folders[sha].clone();
        for (name, entry) in self.folders[sha].iter().filter(|(_, entry)| entry.is_folder) {
            let inside = self.descendants(&entry.sha);
            all.extend(inside.into_iter().map(|(path, entry)| (format!("{name}/{path}"), entry)));
        }
        all
    }

    pub fn find(&self, folder: &str, path: &str) -> Option<&Entry> {
        let folder = self.folders.get(folder)?;
        match path.split_once('/') {
            Some((name, rest)) => self.find(&folder.get(name)?.sha, rest),
            None => folder.get(path),
        }
    }

    /// `None` stands for an empty folder.
    pub fn changes(&self, old: Option<&str>, new: Option<&str>) -> Vec<Change> {
        if old == new {
            return Vec::new();
        }
        let empty = Folder::new();
        let old = old.map_or(&empty, |sha| &self.folders[sha]);
        let new = new.map_or(&empty, |sha| &self.folders[sha]);
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let mut changes = Vec::new();
        for name in names {
            let change =
                Change { path: name.clone(), old: sha_of_file(old.get(name)), new: sha_of_file(new.get(name)) };
            if change.old != change.new {
                changes.push(change);
            }
            for inner in self.changes(sha_of_folder(old.get(name)), sha_of_folder(new.get(name))) {
                changes.push(Change { path: format!("{name}/{}", inner.path), ..inner });
            }
        }
        changes
    }

    /// The edits that make these changes.
    pub fn edits(&self, changes: Vec<Change>) -> Tree {
        let text = |blob: Option<String>| blob.map(|sha| self.blobs[&sha].clone()).unwrap_or_default();
        changes.into_iter().map(|change| (change.path, text(change.new))).collect()
    }
}

fn sha_of_folder(entry: Option<&Entry>) -> Option<&str> {
    entry.filter(|entry| entry.is_folder).map(|entry| entry.sha.as_str())
}

fn sha_of_file(entry: Option<&Entry>) -> Option<String> {
    entry.filter(|entry| !entry.is_folder).map(|entry| entry.sha.clone())
}
