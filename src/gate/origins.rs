//! Ties each commit of a deploy branch to its pull request, or finds that it was pushed directly.

use std::collections::BTreeSet;
use std::time::Duration;

use time::OffsetDateTime;

use super::history::History;
use super::repositories::policy_at;
use crate::error::{Code, Result};
use crate::github::model::{File, Pull};
use crate::store::commits::Commit;
use crate::store::signals::{self, Signal};

/// How long to wait before asking again. The waits grow so that five retries outlast the delay.
pub fn retry_delay(pushed_at: OffsetDateTime, direct_push_delay: Duration) -> Duration {
    let age = Duration::try_from(OffsetDateTime::now_utc() - pushed_at).unwrap_or_default();
    (age * 2).max(Duration::from_secs(3)).min(direct_push_delay.saturating_sub(age) + Duration::from_secs(1))
}

impl History<'_> {
    async fn unresolved(self, after: i64, through: i64) -> Result<Vec<Commit>> {
        Ok(self.branch.unresolved(&mut *self.gate.store.db().await?, after, through).await?)
    }

    /// Finds the origins of the commits in a range of positions, and freezes their pull requests.
    /// Returns when the youngest commit that is still unknown was pushed.
    pub(super) async fn resolve(self, after: i64, through: i64) -> Result<Option<OffsetDateTime>> {
        let mut pulls = self.attribute(self.unresolved(after, through).await?).await?;
        pulls.extend(self.unresolved(after, through).await?.iter().filter_map(|commit| commit.pull));
        for pull in pulls.into_iter().collect::<BTreeSet<_>>() {
            match self.gate.refresh_pull(self.repository, self.remote, pull).await {
                Err(error) if error.code == Code::NotFound => {
                    self.remote.verify_name().await?;
                    let orphans = self.branch.forget_pull(&mut *self.gate.store.db().await?, pull).await?;
                    for commit in orphans {
                        self.mark_direct(&commit).await?;
                    }
                }
                Err(error) if error.code != Code::NotKnownYet => return Err(error),
                _ => {}
            }
        }
        Ok(self.unresolved(after, through).await?.iter().map(|commit| commit.pushed_at).max())
    }

    /// Does ahead of time what checks of recent commits will need. Returns when to try again.
    pub async fn prepare(self) -> Result<Option<Duration>> {
        const RECENT: i64 = 100;
        let _turn = self.gate.lock(self.repository.id, "(history)").await;
        self.sync().await?;
        let Some(tip) = self.tip().await? else { return Ok(None) };
        let waiting = self.resolve(tip.position - RECENT, tip.position).await?;
        Ok(waiting.map(|pushed_at| retry_delay(pushed_at, self.gate.options.direct_push_delay)))
    }

    fn is_merged_here(self, pull: &Pull) -> bool {
        let repository = pull.base.repo.as_ref().map(|repository| repository.id);
        pull.merged_at.is_some() && pull.base.branch == self.branch.name && repository == self.repository.github_id
    }

    /// Returns the pull requests that it found. One commit may close several, if one contains another.
    async fn attribute(self, commits: Vec<Commit>) -> Result<Vec<i64>> {
        let (mut recent, mut found) = (None, Vec::new());
        for commit in commits.into_iter().filter(|commit| commit.pull.is_none()) {
            let is_its_merge = |pull: &&Pull| pull.merge_commit() == Some(&commit.sha) && self.is_merged_here(pull);
            let mut pulls = self.remote.pulls_with(&commit.sha).await?;
            pulls.retain(|pull| self.is_merged_here(pull));
            // The lookup by commit lags behind a merge. The list of pull requests doesn't.
            if pulls.is_empty() && recent.is_none() {
                recent = Some(self.remote.recent_pulls().await?);
            }
            let merges: Vec<_> = pulls.iter().chain(recent.iter().flatten()).filter(is_its_merge).collect();
            found.extend(merges.iter().map(|pull| pull.number));
            if let Some(pull) = merges.first().copied().or(pulls.iter().min_by_key(|pull| pull.merged_at)) {
                self.branch.attribute(&mut *self.gate.store.db().await?, &commit.sha, pull.number).await?;
            } else if OffsetDateTime::now_utc() - commit.pushed_at >= self.gate.options.direct_push_delay {
                self.mark_direct(&commit).await?;
            }
        }
        Ok(found)
    }

    async fn mark_direct(self, commit: &Commit) -> Result<()> {
        let details = self.remote.commit(&commit.sha).await?;
        // The files of a merge commit may be relative to its other parent.
        let files = details.as_ref().map(|it| &it.files).filter(|files| !commit.is_merge && files.len() < File::LISTED);
        let touches_source = files.is_none_or(|files| files.iter().any(File::is_terraform_source));
        let policy = match self.branch.name == self.repository.default_branch {
            true => self.policy_before(commit).await?,
            false => self.default_policy_at(commit.pushed_at).await?,
        };
        let author = details.and_then(|it| Some(it.author?.login)).filter(|login| !login.is_empty());
        let mut tx = self.gate.store.begin().await?;
        self.branch.mark_direct(&mut tx, &commit.sha, author.as_deref(), touches_source, &policy).await?;
        signals::send(&mut tx, Signal::Repository(self.repository.id)).await?;
        Ok(tx.commit().await?)
    }

    async fn policy_before(self, commit: &Commit) -> Result<String> {
        match &commit.parent {
            Some(parent) => policy_at(self.remote, parent).await,
            None => Ok(String::new()),
        }
    }

    async fn default_policy_at(self, time: OffsetDateTime) -> Result<String> {
        match self.remote.branch_tip_at(&self.repository.default_branch, time).await? {
            Some(tip) => policy_at(self.remote, &tip).await,
            None => Ok(String::new()),
        }
    }

    /// The policy file on the default branch as it stood before a pull request was merged into
    /// this branch. It also ties the merge commit, if GitHub names it.
    pub(super) async fn policy_before_merge(self, pull: &Pull, changes_policy: bool) -> Result<String> {
        let base = self.anchor(&pull.base.sha).await?;
        self.sync().await?;
        if let Some(sha) = pull.merge_commit() {
            self.branch.attribute(&mut *self.gate.store.db().await?, sha, pull.number).await?;
        }
        match pull.merge_commit() {
            _ if self.branch.name != self.repository.default_branch => {
                self.default_policy_at(pull.merged_at.unwrap_or(pull.updated_at)).await
            }
            Some(sha) if !changes_policy => policy_at(self.remote, sha).await,
            _ => match self.first_commit_of(pull, base.map_or(i64::MIN, |base| base.position)).await? {
                Some(first) => self.policy_before(&first).await,
                None => policy_at(self.remote, &pull.base.sha).await,
            },
        }
    }

    /// A rebase lands several commits, and the first may loosen the policy for the rest. `None` if
    /// the pull request left no commit on this line, as after a force-push.
    async fn first_commit_of(self, pull: &Pull, base: i64) -> Result<Option<Commit>> {
        self.attribute(self.unresolved(base, i64::MAX).await?).await?;
        let first = self.branch.first_of_pull(&mut *self.gate.store.db().await?, pull.number).await?;
        let not_yet = || Code::NotKnownYet.because("GitHub has not tied the merge to its commits yet.");
        let Some(mut first) = first else {
            let waiting = self.unresolved(base, i64::MAX).await?.iter().any(|commit| commit.pull.is_none());
            return if waiting { Err(not_yet()) } else { Ok(None) };
        };
        for _ in 1..pull.commits.unwrap_or(usize::MAX) {
            let Some(parent) = first.parent.as_ref().filter(|_| !first.is_merge) else { break };
            match self.find(parent).await?.filter(|earlier| earlier.position > base && earlier.pull.is_none()) {
                // What passes for a direct push may be this pull request's own commit, if GitHub lags badly.
                Some(earlier) if earlier.direct => first = earlier,
                Some(_) => return Err(not_yet()),
                None => break,
            }
        }
        Ok(Some(first))
    }
}
