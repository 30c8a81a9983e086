//! Records one merge or push: its files, the policy that held for it, and its pull requests' final approvals.

use time::OffsetDateTime;

use super::Branch;
use crate::decision::Files;
use crate::error::Result;
use crate::gate::diffs::files_between;
use crate::gate::reviews::Landing;
use crate::github::model::Pull;
use crate::ids::{Person, Sha};
use crate::store::changes::{self, NewChange, OriginKind};
use crate::store::commits::CommitRow;
use crate::store::repositories::PolicyText;
use crate::store::signals::{self, Signal};

pub(super) struct Change<'a> {
    /// Oldest first.
    pub commits: &'a [CommitRow],
    /// Those that it closed. A push can close one too.
    pub pulls: &'a [Pull],
    pub origin: Origin,
    /// By GitHub's clock.
    pub at: Option<OffsetDateTime>,
}

pub(super) enum Origin {
    Merge,
    /// `None` if GitHub doesn't say who pushed.
    Push {
        by: Option<Person>,
    },
}

impl Branch<'_> {
    pub(super) async fn record(self, change: &Change<'_>) -> Result<()> {
        let (Some(first), Some(last)) = (change.commits.first(), change.commits.last()) else { return Ok(()) };
        let before = first.parent.as_ref();
        let merged_at = change.pulls.iter().filter_map(|pull| pull.merged_at).min();
        let policy_before = &self.policy_before(before, change.at.or(merged_at).unwrap_or(last.pushed_at)).await?;
        let files = &self.files(before, &last.sha).await?;
        // Before the change is written, so that no check finds it without its plans.
        for pull in change.pulls {
            let landing = Landing { before, merge_commit: Some(&last.sha), files, policy_before };
            self.branches.reviews.freeze(self.repository, pull.number, &landing).await?;
        }

        let numbers: Vec<_> = change.pulls.iter().map(|pull| pull.number).collect();
        let merge =
            NewChange { first, last, origin: OriginKind::Merge, pulls: &numbers, pushers: &[], files, policy_before };
        let new = match &change.origin {
            Origin::Merge => merge,
            Origin::Push { by } => {
                NewChange { origin: OriginKind::Push, pulls: &[], pushers: std::slice::from_ref(by), ..merge }
            }
        };
        let mut tx = self.branches.store.begin().await?;
        self.key.lock(&mut tx).await?;
        changes::insert(&mut tx, self.key, &new).await?;
        signals::send(&mut tx, Signal::Repository(self.key.repository)).await?;
        Ok(tx.commit().await?)
    }

    async fn files(self, before: Option<&Sha>, after: &Sha) -> Result<Files> {
        let Some(before) = before else { return Ok(Files::Unknown) };
        let remote = &self.repository.remote;
        let question = format!("which files commit {} changed", after.short());
        let files = self.branches.questions.ask(remote.id, question, files_between(remote, before, after)).await?;
        Ok(files.unless_overdue()?.unwrap_or(Files::Unknown))
    }

    /// The default branch's policy file before a change to this branch, which came after the commit `before`.
    pub(super) async fn policy_before(self, before: Option<&Sha>, at: OffsetDateTime) -> Result<PolicyText> {
        let commit = match self.key.name == self.repository.default_branch {
            true => before.cloned(),
            false => self.default_branch_at(at).await?,
        };
        match commit {
            Some(commit) => self.branches.policies.read(&self.repository.remote, &commit).await,
            None => Ok(self.repository.latest_policy()),
        }
    }

    /// By GitHub's record of pushes, since anyone can put any date in a commit.
    async fn default_branch_at(self, time: OffsetDateTime) -> Result<Option<Sha>> {
        let name = &self.repository.default_branch;
        let newest_first = self.activity(name).await?.known()?;
        let later = newest_first.iter().take_while(|activity| activity.timestamp > time);
        match later.filter_map(|activity| activity.before()).last() {
            Some(commit) => Ok(Some(commit.clone())),
            None => self.repository.remote.branch_tip(name).await,
        }
    }
}
