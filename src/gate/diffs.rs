//! Turns GitHub's lists of changed files into what decisions need.

use std::collections::BTreeSet;

use foldhash::HashSet;
use sha2::{Digest, Sha256};

use crate::decision::{Diff, Files};
use crate::error::Result;
use crate::github::Remote;
use crate::github::model::File;
use crate::ids::Sha;
use crate::store::storable;

pub fn diff_of(files: &[File]) -> Diff {
    let entries = files.iter().flat_map(|file| file.names().map(|name| (storable(name), digest_of_change(file))));
    Diff(entries.collect())
}

/// Line numbers are left out, since a rebase shifts them.
fn digest_of_change(file: &File) -> String {
    let lines = file.patch.iter().flat_map(|patch| patch.split('\n'));
    let lines =
        lines.map(|line| if line.starts_with("@@") { line.splitn(3, "@@").last().unwrap_or_default() } else { line });
    let content = file.sha.as_deref().filter(|_| file.patch.is_none());
    let parts: Vec<_> = file.names().chain([&file.status]).map(String::as_str).chain(content).chain(lines).collect();
    hex::encode(Sha256::digest(parts.join("\n")))
}

/// Whether the commits after `before`, up to `last`, change exactly what a pull request with this head does.
pub async fn lands_only(remote: &Remote, before: &Sha, last: &Sha, head: &Sha) -> Result<bool> {
    let (Some(landed), Some(proposed)) = (remote.compare(before, last).await?, remote.compare(before, head).await?)
    else {
        return Ok(false);
    };
    Ok(diff_of(&landed) == diff_of(&proposed))
}

/// The files that differ between a commit and its ancestor `before`.
pub async fn files_between(remote: &Remote, before: &Sha, after: &Sha) -> Result<Files> {
    // GitHub fails to make some diffs, however often it is asked. Listing both commits' files needs none.
    if let Ok(Some(files)) = remote.compare(before, after).await {
        return Ok(diff_of(&files).files());
    }
    let (Some(before), Some(after)) = (remote.all_files(before).await?, remote.all_files(after).await?) else {
        return Ok(Files::Unknown);
    };
    let before = HashSet::from_iter(before);
    let after = HashSet::from_iter(after);
    let changed: BTreeSet<_> = before.symmetric_difference(&after).map(|entry| storable(&entry.path)).collect();
    Ok(Files::Listed(changed.into_iter().collect()))
}
