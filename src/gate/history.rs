//! Keeps a copy of each deploy branch's line of commits, so that checks need not ask GitHub.

use foldhash::HashMap;
use time::OffsetDateTime;

use super::Gate;
use crate::error::{Code, Result};
use crate::github::{Remote, model};
use crate::store::commits::{Branch, Commit};
use crate::store::repositories::Repository;

/// One deploy branch, here and on GitHub.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub(super) gate: &'a Gate,
    pub(super) repository: &'a Repository,
    pub(super) remote: &'a Remote,
    pub(super) branch: Branch<'a>,
}

impl Gate {
    pub fn history<'a>(&'a self, repository: &'a Repository, remote: &'a Remote, branch: &'a str) -> History<'a> {
        History { gate: self, repository, remote, branch: Branch { repository: repository.id, name: branch } }
    }
}

impl History<'_> {
    pub(super) async fn find(self, sha: &str) -> Result<Option<Commit>> {
        Ok(self.branch.find(&mut *self.gate.store.db().await?, sha).await?)
    }

    pub(super) async fn tip(self) -> Result<Option<Commit>> {
        Ok(self.branch.tip(&mut *self.gate.store.db().await?).await?)
    }

    /// Brings the copy up to the branch's tip.
    pub async fn sync(self) -> Result<()> {
        // Read before asking GitHub, so that a slow answer can't pass for a force-push.
        let known = self.tip().await?;
        let Some(tip) = self.remote.branch_tip(self.branch.name).await? else { return Ok(()) };
        let comparison = match &known {
            Some(known) if known.sha == tip => return Ok(()),
            Some(known) => self.remote.compare(&known.sha, &tip).await?,
            None => None,
        };
        let fork = match &comparison {
            Some(comparison) => self.find(&comparison.merge_base_commit.sha).await?,
            None => None,
        };
        if fork.as_ref().map(|it| &it.sha) != known.as_ref().map(|it| &it.sha) {
            self.remote.verify_name().await?;
        }
        let (kept, new) = match fork.zip(comparison) {
            Some((fork, comparison)) => (fork.position, line_from(&fork, &tip, &comparison.commits)),
            None => (i64::MIN, vec![found_late(&self.fetch(&tip).await?, 0)]),
        };
        let mut tx = self.gate.store.begin().await?;
        self.branch.lock(&mut tx).await?;
        if self.branch.tip(&mut tx).await?.map(|it| it.sha) == known.map(|it| it.sha) {
            self.branch.truncate(&mut tx, kept).await?;
            self.branch.insert(&mut tx, &new).await?;
        }
        Ok(tx.commit().await?)
    }

    async fn fetch(self, sha: &str) -> Result<model::Commit> {
        let missing =
            || Code::GithubUnavailable.because(format!("GitHub doesn't show commit {sha} yet. Try again shortly."));
        self.remote.commit(sha).await?.ok_or_else(missing)
    }

    /// The newest commit of the branch that `sha` contains, which is `sha` itself if it is on the branch.
    pub(super) async fn anchor(self, sha: &str) -> Result<Option<Commit>> {
        if let Some(commit) = self.find(sha).await? {
            return Ok(Some(commit));
        }
        self.sync().await?;
        if let Some(commit) = self.find(sha).await? {
            return Ok(Some(commit));
        }
        let Some(tip) = self.tip().await? else { return Ok(None) };
        let Some(comparison) = self.remote.compare(sha, &tip.sha).await? else { return Ok(None) };
        self.extend_back(&comparison.commits).await?;
        self.find(&comparison.merge_base_commit.sha).await
    }

    /// Adds the first parents of the oldest known commit, through `commits` and one beyond.
    async fn extend_back(self, commits: &[model::Commit]) -> Result<()> {
        let by_sha: HashMap<_, _> = commits.iter().map(|commit| (commit.sha.as_str(), commit)).collect();
        let oldest = self.branch.oldest(&mut *self.gate.store.db().await?).await?;
        let Some(oldest) = oldest.filter(|oldest| by_sha.contains_key(oldest.sha.as_str())) else { return Ok(()) };
        let (mut older, mut next) = (Vec::new(), oldest.parent.clone());
        while let Some(sha) = next.take() {
            let position = oldest.position - 1 - older.len() as i64;
            older.push(match by_sha.get(sha.as_str()) {
                Some(commit) => {
                    next = commit.parents.first().map(|parent| parent.sha.clone());
                    found_late(commit, position)
                }
                None => found_late(&self.fetch(&sha).await?, position),
            });
        }
        let mut tx = self.gate.store.begin().await?;
        self.branch.lock(&mut tx).await?;
        // Another replica may have added some of them meanwhile.
        if let Some(now) = self.branch.oldest(&mut tx).await?
            && [&oldest].into_iter().chain(&older).any(|it| (&it.sha, it.position) == (&now.sha, now.position))
        {
            older.retain(|commit| commit.position < now.position);
            self.branch.insert(&mut tx, &older).await?;
        }
        Ok(tx.commit().await?)
    }
}

fn just_pushed(commit: &model::Commit, position: i64, parent: Option<&str>) -> Commit {
    let (sha, parent, is_merge) = (commit.sha.clone(), parent.map(str::to_owned), commit.parents.len() > 1);
    Commit { position, sha, parent, is_merge, pushed_at: OffsetDateTime::now_utc(), pull: None, direct: false }
}

/// A commit that was there before the service looked. Its date says when it was pushed only if it
/// is old: a commit may wait in a merge queue for hours.
fn found_late(commit: &model::Commit, position: i64) -> Commit {
    let new = just_pushed(commit, position, commit.parents.first().map(|parent| parent.sha.as_str()));
    let date = commit.commit.committer.as_ref().map(|committer| committer.date);
    Commit {
        pushed_at: date.filter(|date| new.pushed_at - *date > time::Duration::DAY).unwrap_or(new.pushed_at),
        ..new
    }
}

/// The commits that lead from `fork` to `tip`, by first parents where those get there. After
/// `git pull` and a push they don't, and the old tip is a second parent.
fn line_from(fork: &Commit, tip: &str, commits: &[model::Commit]) -> Vec<Commit> {
    let by_sha: HashMap<_, _> = commits.iter().map(|commit| (commit.sha.as_str(), commit)).collect();
    let mut child_of = HashMap::default();
    let mut pending = vec![(tip, None)];
    while let Some((sha, child)) = pending.pop() {
        if child_of.contains_key(sha) {
            continue;
        }
        child_of.insert(sha, child);
        if sha == fork.sha {
            break;
        }
        let Some(commit) = by_sha.get(sha) else { continue };
        pending.extend(commit.parents.iter().rev().map(|parent| (parent.sha.as_str(), Some(*commit))));
    }
    let (mut line, mut parent) = (Vec::new(), fork.sha.as_str());
    while let Some(Some(commit)) = child_of.get(parent) {
        line.push(just_pushed(commit, fork.position + 1 + line.len() as i64, Some(parent)));
        parent = &commit.sha;
    }
    line
}
