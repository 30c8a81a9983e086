//! Keeps the line of commits that a branch has pointed to.

use time::OffsetDateTime;

use super::route::Route;
use super::{Branch, Work};
use crate::decision::Files;
use crate::error::Result;
use crate::github::model::Commit;
use crate::ids::{Position, Sha};
use crate::store::changes::{self, NewChange, OriginKind};
use crate::store::commits::CommitRow;
use crate::store::signals::{self, Signal};

/// When a branch is first followed, so many of its latest pushes and merges count.
const FIRST_ACTIVITIES: usize = 20;
/// How far to look for the branch among a commit's ancestors, and for the commit on the branch, in hundreds of commits.
const MOST_PAGES_OF_ANCESTORS: usize = 5;
const MOST_PAGES_BACK: usize = 10;

/// What GitHub's tip means for the line.
enum Update {
    /// There is no line yet, or nothing of it is left.
    Start {
        commits: Vec<CommitRow>,
        followed_after: Position,
    },
    /// `fork` is the old tip, unless there was a force-push.
    Continue {
        fork: CommitRow,
        commits: Vec<CommitRow>,
    },
    Skip {
        to: CommitRow,
    },
}

/// Each has the line's tip.
enum Written {
    Done(Option<CommitRow>),
    /// Another replica was quicker.
    Overtaken(Option<CommitRow>),
}

/// A commit that is new on the branch.
fn just_pushed(commit: &Commit, after: &CommitRow) -> CommitRow {
    CommitRow {
        position: after.position.next(),
        sha: commit.sha.clone(),
        parent: Some(after.sha.clone()),
        is_merge: commit.parents.len() > 1,
        pushed_at: OffsetDateTime::now_utc(),
    }
}

/// The first parents from `newest` on, as far as `page` has them, oldest first. They were there before the service
/// looked. A date says when one was pushed only if it is old: a commit may wait in a merge queue for hours.
fn found_late(page: &[Commit], newest: &Sha, position: Position) -> Vec<CommitRow> {
    let now = OffsetDateTime::now_utc();
    let find = |sha: &Sha| page.iter().find(|commit| commit.sha == *sha);
    let first_parents = std::iter::successors(find(newest), |commit| find(commit.first_parent()?));
    let row = |(steps, commit): (i64, &Commit)| CommitRow {
        position: Position(position.0 - steps),
        sha: commit.sha.clone(),
        parent: commit.first_parent().cloned(),
        is_merge: commit.parents.len() > 1,
        pushed_at: commit.date().filter(|date| now - *date > time::Duration::DAY).unwrap_or(now),
    };
    let mut rows: Vec<_> = (0..).zip(first_parents).map(row).collect();
    rows.reverse();
    rows
}

impl Branch<'_> {
    /// Brings the line up to GitHub's tip, and returns that. `None` if the branch never existed.
    pub async fn catch_up(self) -> Result<Option<CommitRow>> {
        let _turn = self.branches.locks.lock(Work::Line(self.key.repository, self.key.name.to_owned())).await;
        // Read before asking GitHub, so that a slow answer can't pass for a force-push.
        let mut tip = self.key.tip(&mut *self.branches.store.db().await?).await?;
        let Some(new_tip) = self.repository.remote.branch_tip(self.key.name).await? else { return Ok(tip) };
        while tip.as_ref().is_none_or(|tip| tip.sha != new_tip) {
            let update = match &tip {
                Some(old_tip) => self.update_towards(old_tip, &new_tip).await?,
                None => self.start_at(&new_tip).await?,
            };
            match self.write(tip, update).await? {
                Written::Done(written) => tip = written,
                Written::Overtaken(newer) => return Ok(newer),
            }
        }
        Ok(tip)
    }

    async fn write(self, old_tip: Option<CommitRow>, update: Update) -> Result<Written> {
        let mut tx = self.branches.store.begin().await?;
        self.key.lock(&mut tx).await?;
        let old_tip = old_tip.map(|tip| tip.sha);
        let tip_now = self.key.tip(&mut tx).await?;
        if tip_now.as_ref().map(|tip| &tip.sha) != old_tip.as_ref() {
            return Ok(Written::Overtaken(tip_now));
        }
        match update {
            Update::Start { commits, followed_after } => {
                self.key.truncate(&mut tx, None).await?;
                self.key.insert(&mut tx, &commits).await?;
                self.key.follow_after(&mut tx, followed_after).await?;
            }
            Update::Continue { fork, commits } => {
                if Some(&fork.sha) != old_tip.as_ref() {
                    self.key.truncate(&mut tx, Some(&fork)).await?;
                }
                self.key.insert(&mut tx, &commits).await?;
            }
            Update::Skip { to } => {
                self.key.insert(&mut tx, std::slice::from_ref(&to)).await?;
                let skipped = NewChange {
                    first: &to,
                    last: &to,
                    origin: OriginKind::Skipped,
                    pulls: &[],
                    pushers: &[],
                    files: &Files::Unknown,
                    policy_before: &self.repository.latest_policy(),
                };
                changes::insert(&mut tx, self.key, &skipped).await?;
            }
        }
        signals::send(&mut tx, Signal::Repository(self.key.repository)).await?;
        let tip = self.key.tip(&mut tx).await?;
        tx.commit().await?;
        Ok(Written::Done(tip))
    }

    /// It stops at an earlier tip, if the way to the new one would miss that.
    async fn update_towards(self, old_tip: &CommitRow, new_tip: &Sha) -> Result<Update> {
        let mut route = self.route(old_tip, new_tip).await?;
        if let Route::From { commits, .. } = &route
            && let Some(bypassed) = self.bypassed_tip(&old_tip.sha, commits).await?
            && let Route::From { fork, commits } = self.route(old_tip, &bypassed).await?
            && fork.sha == old_tip.sha
            && !commits.is_empty()
        {
            route = Route::From { fork, commits };
        }
        if !matches!(&route, Route::From { fork, .. } if fork.sha == old_tip.sha) {
            // Another repository that has taken this one's name would look like a force-push.
            self.repository.remote.repository().await?;
        }
        match route {
            Route::From { fork, commits } => {
                let mut rows: Vec<CommitRow> = Vec::new();
                for commit in &commits {
                    rows.push(just_pushed(commit, rows.last().unwrap_or(&fork)));
                }
                Ok(Update::Continue { fork, commits: rows })
            }
            Route::Unrelated => {
                let commits = found_late(&self.ancestors(new_tip).await?, new_tip, Position(0));
                Ok(Update::Start { followed_after: Position(-(commits.len() as i64)), commits })
            }
            Route::TooLong => {
                Ok(Update::Skip { to: just_pushed(&self.repository.remote.commit(new_tip).await?, old_tip) })
            }
        }
    }

    async fn start_at(self, tip: &Sha) -> Result<Update> {
        let commits = found_late(&self.ancestors(tip).await?, tip, Position(0));
        let position_of = |sha: &Sha| commits.iter().find(|commit| commit.sha == *sha).map(|commit| commit.position);
        let activity = self.activity(self.key.name).await?.unless_overdue()?.unwrap_or_default();
        let starts = activity.iter().take(FIRST_ACTIVITIES).filter_map(|it| match it.before() {
            Some(before) => position_of(before),
            None => position_of(it.after()?).map(Position::previous),
        });
        Ok(Update::Start { followed_after: starts.min().unwrap_or(Position(0)), commits })
    }

    /// The newest commit of the branch that `commit` contains, which is itself if it is on the branch.
    pub(in crate::gate) async fn anchor(self, commit: &Sha) -> Result<Option<CommitRow>> {
        let store = &self.branches.store;
        if let Some(known) = self.key.find(&mut *store.db().await?, commit).await? {
            return Ok(Some(known));
        }
        if self.catch_up().await?.is_none() {
            return Ok(None);
        }
        if let Some(known) = self.key.find(&mut *store.db().await?, commit).await? {
            return Ok(Some(known));
        }
        self.newest_contained_by(commit).await
    }

    /// The same for a commit that is not on the line as far as it is known. It may be older than that.
    pub(in crate::gate) async fn newest_contained_by(self, commit: &Sha) -> Result<Option<CommitRow>> {
        let mut ancestors = self.ancestors(commit).await?;
        for _ in 1..MOST_PAGES_OF_ANCESTORS {
            if let Some(anchor) = self.on_line(&ancestors).await?.pop() {
                return Ok(Some(anchor));
            }
            let Some(older) = ancestors.last().and_then(Commit::first_parent) else { break };
            ancestors.extend(self.ancestors(older).await?);
        }
        for _ in 0..MOST_PAGES_BACK {
            if !self.on_line(&ancestors).await?.is_empty() || !self.extend_back().await? {
                break;
            }
        }
        Ok(self.on_line(&ancestors).await?.pop())
    }

    /// Adds the first parents of the oldest known commit. False if it has none.
    async fn extend_back(self) -> Result<bool> {
        let store = &self.branches.store;
        let Some(oldest) = self.key.oldest(&mut *store.db().await?).await? else { return Ok(false) };
        let Some(parent) = &oldest.parent else { return Ok(false) };
        let older = found_late(&self.ancestors(parent).await?, parent, oldest.position.previous());
        let mut tx = store.begin().await?;
        self.key.lock(&mut tx).await?;
        // Another request may have been quicker.
        if self.key.oldest(&mut tx).await?.is_some_and(|now| now.sha == oldest.sha && now.position == oldest.position) {
            self.key.insert(&mut tx, &older).await?;
        }
        tx.commit().await?;
        Ok(true)
    }
}
