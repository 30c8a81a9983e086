//! What the checkout says about its commit.

use std::path::{Path, PathBuf};
use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn top_folder(inside: &Path) -> Option<PathBuf> {
    git(&["-C", inside.to_str()?, "rev-parse", "--show-toplevel"]).map(PathBuf::from)
}

pub fn head() -> Option<String> {
    git(&["rev-parse", "HEAD"])
}

/// If the checkout merges `head` into a branch, that branch's commit. A shallow clone hides
/// parents from `rev-parse`, but not from `cat-file`.
pub fn base_of_test_merge(head: &str) -> Option<String> {
    let commit = git(&["cat-file", "commit", "HEAD"])?;
    let parents = commit.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.strip_prefix("parent "));
    match parents.collect::<Vec<_>>()[..] {
        [base, merged] if merged == head => Some(base.to_owned()),
        _ => None,
    }
}
