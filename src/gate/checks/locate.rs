//! Asks GitHub where a commit is, when it is not known to be on the deploy branch.

use super::{Checks, Request};
use crate::decision::OffBranch;
use crate::error::{Code, Result};
use crate::gate::branches::Branch;
use crate::gate::diffs::lands_only;
use crate::gate::questions::Answer;
use crate::gate::{Linked, Refreshed};
use crate::github::model::Pull;
use crate::github::oidc::Claims;
use crate::ids::{PullNumber, Sha};
use crate::store::commits::CommitRow;
use crate::store::pulls;
use crate::store::queue::{self, QueueRow};

#[derive(Clone, Debug)]
pub(super) enum Location {
    OnBranch,
    /// The head of an open pull request, which contains the branch's tip.
    Head {
        tip: Sha,
        pull: PullNumber,
    },
    /// A commit of the merge queue. It holds its own pull request last, after each that is ahead of it.
    Queued {
        tip: Sha,
        pulls: Vec<PullNumber>,
    },
    Off(OffBranch),
}

fn not_yet(what: &str) -> crate::error::Error {
    Code::NotKnownYet.because(format!("GitHub doesn't show this commit {what} yet. Try again."))
}

struct Locator<'a> {
    checks: &'a Checks,
    request: &'a Request<'a>,
    repository: &'a Linked,
    branch: Branch<'a>,
}

impl Checks {
    pub(super) async fn locate(&self, request: &Request<'_>, repository: &Linked) -> Result<Answer<Location>> {
        let locator =
            Locator { checks: self, request, repository, branch: self.branches.get(repository, &request.branch) };
        let question = format!("whether commit {} is on {}", request.commit.short(), request.branch);
        self.questions.ask(repository.remote.id, question, locator.locate()).await
    }
}

impl Locator<'_> {
    async fn locate(&self) -> Result<Location> {
        let commit = &self.request.commit;
        let Some(tip) = self.branch.catch_up().await? else { return Ok(Location::Off(OffBranch::NotMerged)) };
        if self.request.branch_key().find(&mut *self.checks.store.db().await?, commit).await?.is_some() {
            return Ok(Location::OnBranch);
        }
        let anchor = match self.branch.newest_contained_by(commit).await {
            Ok(anchor) => anchor.map(|anchor| anchor.sha),
            Err(_) if self.is_surely_elsewhere().await? => return Ok(Location::Off(OffBranch::NotMerged)),
            Err(error) => return Err(error),
        };
        if anchor.as_ref() == Some(commit) {
            return Ok(Location::OnBranch);
        }
        let contains_tip = anchor.as_ref() == Some(&tip.sha);
        let is_branch_run = self.request.claims().is_some() && !self.request.is_run_before_merge;
        let location = match (self.request.applies_before_merge, contains_tip) {
            (_, true) if is_branch_run => return Err(not_yet("on its branch")),
            (true, true) => self.before_merge(tip).await?,
            (true, false) => Location::Off(OffBranch::BehindTip),
            (false, _) => Location::Off(OffBranch::NotMerged),
        };
        if contains_tip && matches!(location, Location::Off(_)) && self.was_just_merged().await? {
            return Err(not_yet("on its branch"));
        }
        Ok(location)
    }

    /// Whether the branch's own history rules out a commit that GitHub doesn't find, such as a mistyped one.
    async fn is_surely_elsewhere(&self) -> Result<bool> {
        if self.request.claims().is_some() || self.request.applies_before_merge {
            return Ok(false);
        }
        let branch = self.request.branch_key();
        let oldest = branch.oldest(&mut *self.checks.store.db().await?).await?;
        let found = branch.find(&mut *self.checks.store.db().await?, &self.request.commit).await?;
        let is_whole = oldest.is_some_and(|oldest| oldest.parent.is_none());
        Ok(is_whole && found.is_none() && !self.was_just_merged().await?)
    }

    async fn was_just_merged(&self) -> Result<bool> {
        let is_its_merge = |pull: &Pull| {
            pull.merge_commit() == Some(&self.request.commit)
                && pull.target_branch() == self.request.branch
                && pull.merged_at.is_some_and(|merged_at| self.branch.is_fresh(merged_at))
        };
        Ok(self.repository.remote.recent_pulls().await?.iter().any(is_its_merge))
    }

    async fn before_merge(&self, tip: CommitRow) -> Result<Location> {
        let commit = &self.request.commit;
        let known =
            pulls::with_heads(&mut *self.checks.store.db().await?, self.repository.id, std::slice::from_ref(commit))
                .await?;
        let known =
            known.iter().filter(|pull| pull.open && pull.base_branch == self.request.branch).map(|pull| pull.number);
        if let Some(pull) = self.request.claims().and_then(Claims::pull).or(known.min()) {
            return self.as_head(tip.sha, pull).await;
        }

        let queue = self.checks.merge_queue.refresh(self.repository).await?;
        if queue.iter().any(|entry| entry.commit == *commit) {
            return self.in_queue(tip.sha, &queue).await;
        }
        if self.request.is_run_before_merge {
            return Err(not_yet("in the merge queue"));
        }

        let is_its_head =
            |pull: &&Pull| pull.is_open() && pull.head.sha == *commit && pull.target_branch() == self.request.branch;
        let containing = self.repository.remote.pulls_with(commit).await?;
        let Some(pull) = containing.iter().filter(is_its_head).map(|pull| pull.number).min() else {
            return Ok(Location::Off(OffBranch::NeitherQueuedNorHead));
        };
        self.as_head(tip.sha, pull).await
    }

    /// Before the merge nothing is frozen, so the reviews are read afresh.
    async fn as_head(&self, tip: Sha, pull: PullNumber) -> Result<Location> {
        Ok(match self.checks.reviews.refresh(self.repository, pull).await? {
            Refreshed::Assessed { pull, .. } if pull.is_upper_layer() => Location::Off(OffBranch::UpperLayer),
            Refreshed::Assessed { .. } | Refreshed::Merged(_) | Refreshed::Frozen => Location::Head { tip, pull },
        })
    }

    async fn in_queue(&self, tip: Sha, queue: &[QueueRow]) -> Result<Location> {
        let commit = &self.request.commit;
        // Anyone can name a branch as the queue does. Only GitHub sends its webhook, and starts its run.
        let announced = queue::announced(&mut *self.checks.store.db().await?, self.repository.id).await?;
        let is_proven = self.request.is_run_before_merge || announced.contains(commit);
        let mut pulls = Vec::new();
        let mut before = tip.clone();
        for ancestor in self.branch.first_parents(commit, &tip).await?.into_iter().rev() {
            let Some(entry) = queue.iter().find(|entry| entry.commit == ancestor) else { continue };
            let Refreshed::Assessed { pull, .. } = self.checks.reviews.refresh(self.repository, entry.pull).await?
            else {
                return Err(not_yet("on its branch"));
            };
            if !is_proven && !lands_only(&self.repository.remote, &before, &ancestor, &pull.head.sha).await? {
                return Err(not_yet("in the merge queue"));
            }
            pulls.push(entry.pull);
            before = ancestor;
        }
        Ok(Location::Queued { tip, pulls })
    }
}
