//! Follows deploy branches: which commits each has pointed to, and how they got there. With this copy, a check of a
//! known commit makes no call to GitHub.

mod changes;
mod line;
mod origins;
mod route;
mod spans;

use std::sync::Arc;
use std::time::Duration;

use time::OffsetDateTime;

use super::Linked;
use super::policies::Policies;
use super::questions::{Answer, Questions};
use super::reviews::{Landing, Reviews};
use crate::decision::Files;
use crate::error::{Code, Result};
use crate::github::model::Pull;
use crate::ids::{Position, RepositoryId};
use crate::locks::Locks;
use crate::store::commits::BranchKey;
use crate::store::pulls::PullKey;
use crate::store::{Store, plans};

/// How many of the newest commits are prepared for checks ahead of time.
const RECENT: i64 = 100;

pub struct Branches {
    pub(super) store: Store,
    pub(super) policies: Arc<Policies>,
    pub(super) questions: Arc<Questions>,
    pub(super) reviews: Arc<Reviews>,
    pub(super) direct_push_delay: Duration,
    pub(super) locks: Locks<Work>,
}

/// What one request at a time does for a branch. Postgres keeps the replicas correct.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Work {
    Line(RepositoryId, String),
    Origins(RepositoryId, String),
}

/// One deploy branch, here and on GitHub.
#[derive(Clone, Copy)]
pub struct Branch<'a> {
    branches: &'a Branches,
    repository: &'a Linked,
    key: BranchKey<'a>,
}

impl Branches {
    pub fn get<'a>(&'a self, repository: &'a Linked, name: &'a str) -> Branch<'a> {
        Branch { branches: self, repository, key: BranchKey { repository: repository.id, name } }
    }

    /// Freezes a merged pull request. On a deploy branch that is part of following the branch.
    pub async fn freeze(&self, repository: &Linked, pull: &Pull) -> Result<()> {
        let key = PullKey { repository: repository.id, number: pull.number };
        let deploy_branches = self.policies.deploy_branches(&mut *self.store.db().await?, repository).await?;
        if deploy_branches.contains(pull.target_branch()) {
            return self.get(repository, pull.target_branch()).freeze(key, pull).await;
        }
        // Should the branch ever be followed, a pull request without plans is frozen then.
        if plans::of_pull(&mut *self.store.db().await?, key).await?.is_empty() {
            return Ok(());
        }
        let policy_before = &repository.latest_policy();
        let landing =
            Landing { before: None, merge_commit: pull.merge_commit(), files: &Files::Unknown, policy_before };
        self.reviews.freeze(repository, pull.number, &landing).await
    }
}

impl Branch<'_> {
    pub fn name(&self) -> &str {
        self.key.name
    }

    /// Does ahead of time what checks of recent commits will need.
    pub async fn follow(self) -> Result<()> {
        self.learn_recent_origins(None).await?.known()
    }

    /// Also of the commits after `base`, if that is recent but the branch was not followed then.
    async fn learn_recent_origins(self, base: Option<Position>) -> Result<Answer<()>> {
        let Some(tip) = self.catch_up().await? else { return Ok(Answer::Known(())) };
        let followed_after = self.key.followed_after(&mut *self.branches.store.db().await?).await?;
        let after = followed_after.into_iter().chain(base).min().unwrap_or(tip.position);
        self.learn_origins(after.max(Position(tip.position.0 - RECENT)), tip.position).await
    }

    async fn freeze(self, key: PullKey, pull: &Pull) -> Result<()> {
        let branches = self.branches;
        let base = self.key.find(&mut *branches.store.db().await?, &pull.base.sha).await?;
        let mut learned = self.learn_recent_origins(base.map(|base| base.position)).await?;
        let merge = match pull.merge_commit() {
            Some(commit) => self.key.find(&mut *branches.store.db().await?, commit).await?,
            None => None,
        };
        if let Some(merge) = &merge {
            learned = self.learn_origins(merge.position.previous(), merge.position).await?;
        }
        if key.get(&mut *branches.store.db().await?).await?.is_some_and(|row| row.frozen_at.is_some()) {
            return Ok(());
        }
        learned.known()?;
        if merge.is_none() && pull.merged_at.is_some_and(|merged_at| self.is_fresh(merged_at)) {
            let not_yet =
                async { Err::<(), _>(Code::NotKnownYet.because("GitHub doesn't show the merge on its branch yet.")) };
            let question = format!("where pull request {} was merged", pull.number);
            branches.questions.ask(self.repository.remote.id, question, not_yet).await?.unless_overdue()?;
        }

        // No change on the branch is its own, as after a force-push.
        let policy_before =
            &self.policy_before(Some(&pull.base.sha), pull.merged_at.unwrap_or(pull.updated_at)).await?;
        let landing =
            Landing { before: None, merge_commit: pull.merge_commit(), files: &Files::Unknown, policy_before };
        branches.reviews.freeze(self.repository, pull.number, &landing).await
    }

    /// Whether GitHub's lists may not show yet what happened at this time.
    pub(super) fn is_fresh(self, time: OffsetDateTime) -> bool {
        OffsetDateTime::now_utc() - time < self.branches.direct_push_delay
    }
}
