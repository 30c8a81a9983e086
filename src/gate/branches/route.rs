//! Finds how a branch's new tip descends from the commits that are known. It reads lists of commits, and no diffs.

use foldhash::HashMap;

use super::Branch;
use crate::error::{Code, Result};
use crate::github::model::{Activity, Commit};
use crate::ids::Sha;
use crate::store::commits::CommitRow;

/// Of a hundred commits each.
const MOST_PAGES: usize = 20;

pub(super) enum Route {
    /// From the newest known commit that the tip contains. `commits` are oldest first.
    From {
        fork: CommitRow,
        commits: Vec<Commit>,
    },
    /// The tip contains no known commit.
    Unrelated,
    TooLong,
}

/// The ancestors of the tip that have been read.
#[derive(Default)]
struct Ancestors {
    commits: HashMap<Sha, Commit>,
    on_line: HashMap<Sha, CommitRow>,
    pages: usize,
}

struct Step {
    commit: Sha,
    child: Option<Sha>,
}

impl Branch<'_> {
    /// A commit and its newest ancestors.
    pub(super) async fn ancestors(self, commit: &Sha) -> Result<Vec<Commit>> {
        let missing = || {
            Code::GithubUnavailable
                .because(format!("GitHub doesn't show commit {commit}. If it was pushed, try again."))
        };
        let page = self.repository.remote.ancestors(commit).await?;
        page.filter(|page| page.iter().any(|listed| listed.sha == *commit)).ok_or_else(missing)
    }

    /// Those of these commits, and of their parents, that are on the line. Oldest first.
    pub(super) async fn on_line(self, commits: &[Commit]) -> Result<Vec<CommitRow>> {
        let parents = commits.iter().flat_map(|commit| &commit.parents).map(|parent| parent.sha.clone());
        let shas: Vec<_> = commits.iter().map(|commit| commit.sha.clone()).chain(parents).collect();
        Ok(self.key.find_all(&mut *self.branches.store.db().await?, &shas).await?)
    }

    /// By first parents where those get there. After `git pull` and a push they don't: the old tip is a second parent.
    pub(super) async fn route(self, old_tip: &CommitRow, new_tip: &Sha) -> Result<Route> {
        let mut ancestors = Ancestors::default();
        let mut child_of: HashMap<Sha, Option<Sha>> = HashMap::default();
        let mut fork: Option<CommitRow> = None;
        let mut pending = vec![Step { commit: new_tip.clone(), child: None }];
        while let Some(Step { commit, child }) = pending.pop() {
            if child_of.contains_key(&commit) {
                continue;
            }
            child_of.insert(commit.clone(), child);
            if !ancestors.commits.contains_key(&commit) && !ancestors.on_line.contains_key(&commit) {
                if ancestors.pages == MOST_PAGES {
                    return Ok(Route::TooLong);
                }
                self.read_page(&mut ancestors, &commit).await?;
            }
            match ancestors.on_line.get(&commit) {
                Some(known) if known.sha == old_tip.sha => {
                    fork = Some(known.clone());
                    break;
                }
                Some(known) => fork = fork.into_iter().chain([known.clone()]).max_by_key(|it| it.position),
                None => {
                    let parents = ancestors.commits.get(&commit).into_iter().flat_map(|it| it.parents.iter().rev());
                    pending
                        .extend(parents.map(|parent| Step { commit: parent.sha.clone(), child: Some(commit.clone()) }));
                }
            }
        }

        let Some(fork) = fork else { return Ok(Route::Unrelated) };
        let child = |commit: &&Sha| child_of.get(*commit)?.as_ref();
        let path = std::iter::successors(child(&&fork.sha), child);
        let commits = path.filter_map(|commit| ancestors.commits.remove(commit)).collect();
        Ok(Route::From { fork, commits })
    }

    /// The oldest commit that the branch has pointed to since `old_tip`, and that these commits pass by. That happens
    /// when someone's `git pull` made it a second parent before the service saw it.
    pub(super) async fn bypassed_tip(self, old_tip: &Sha, commits: &[Commit]) -> Result<Option<Sha>> {
        let merges: Vec<_> = commits.iter().filter(|commit| commit.parents.len() > 1).collect();
        let Some(last_merge) = merges.last().filter(|_| commits.len() > 1) else { return Ok(None) };
        let activity = self.activity(self.key.name).await?.unless_overdue()?.unwrap_or_default();
        let Some(old_tip) = activity.iter().position(|it| it.before() == Some(old_tip)) else { return Ok(None) };
        let mut bypassed: Vec<_> = activity[..=old_tip].iter().filter_map(Activity::after).collect();
        bypassed.retain(|tip| commits.iter().all(|commit| commit.sha != **tip));
        if !bypassed.is_empty() {
            let merged = self.ancestors(&last_merge.sha).await?;
            bypassed.retain(|tip| merged.iter().any(|commit| commit.sha == **tip));
        }
        Ok(bypassed.pop().cloned())
    }

    /// `commit` and its first parents, as far as they come after `tip`. Newest first.
    pub(in crate::gate) async fn first_parents(self, commit: &Sha, tip: &Sha) -> Result<Vec<Sha>> {
        let mut ancestors = Ancestors::default();
        let mut line = Vec::new();
        let mut next = Some(commit.clone());
        while let Some(commit) = next.filter(|commit| commit != tip && ancestors.pages < MOST_PAGES) {
            if !ancestors.commits.contains_key(&commit) {
                self.read_page(&mut ancestors, &commit).await?;
            }
            next = ancestors.commits.get(&commit).and_then(Commit::first_parent).cloned();
            line.push(commit);
        }
        Ok(line)
    }

    async fn read_page(self, ancestors: &mut Ancestors, from: &Sha) -> Result<()> {
        let page = self.ancestors(from).await?;
        ancestors.on_line.extend(self.on_line(&page).await?.into_iter().map(|row| (row.sha.clone(), row)));
        ancestors.commits.extend(page.into_iter().map(|commit| (commit.sha.clone(), commit)));
        ancestors.pages += 1;
        Ok(())
    }
}
