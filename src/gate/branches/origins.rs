//! Finds whether the commits of a branch came from a pull request or from a direct push.

use tokio::sync::OnceCell;

use super::changes::{Change, Origin};
use super::spans::Span;
use super::{Branch, Work};
use crate::error::{Code, Error, Result};
use crate::gate::diffs::lands_only;
use crate::gate::questions::Answer;
use crate::github::model::{Activity, Pull};
use crate::ids::{Position, Sha};
use crate::store::commits::CommitRow;

/// A longer push is not searched for pull requests commit by commit.
const MOST_LOOKUPS: usize = 100;

/// One round of questions about a branch's commits.
struct Search<'a> {
    branch: Branch<'a>,
    /// Why GitHub's list of pushes is missing, while it may still come.
    activity_failure: Option<Error>,
    recent_pulls: OnceCell<Vec<Pull>>,
}

/// Commits in a row that belong to the same merged pull requests, or to none.
struct Run<'a> {
    commits: &'a [CommitRow],
    pulls: Vec<Pull>,
}

fn not_linked_yet() -> Error {
    Code::NotKnownYet.because("GitHub has not yet linked each new commit to its pull request. Try again.")
}

impl Branch<'_> {
    /// Records how the commits in a range reached the branch, and freezes their pull requests.
    pub(in crate::gate) async fn learn_origins(self, after: Position, through: Position) -> Result<Answer<()>> {
        let unknown = self.key.of_unknown_origin(&mut *self.branches.store.db().await?, after, through).await?;
        let Some(newest) = unknown.last() else { return Ok(Answer::Known(())) };
        let question = format!("how {} came to commit {}", self.key.name, newest.sha.short());
        self.branches.questions.ask(self.repository.remote.id, question, self.search(after, through)).await
    }

    async fn search(self, after: Position, through: Position) -> Result<()> {
        let branches = self.branches;
        let _turn = branches.locks.lock(Work::Origins(self.key.repository, self.key.name.to_owned())).await;
        if self.key.of_unknown_origin(&mut *branches.store.db().await?, after, through).await?.is_empty() {
            return Ok(());
        }
        // Merges can be recognised without the activity.
        let activity = self.activity(self.key.name).await?.unless_overdue();
        let search = Search { branch: self, activity_failure: activity.clone().err(), recent_pulls: OnceCell::new() };
        let mut outcome = Ok(());
        // Newest first, and on past a failure, so that one bad pull request holds up only those who need it.
        for span in self.spans(&activity.ok().flatten().unwrap_or_default(), after, through).await?.iter().rev() {
            let Some(last) = span.commits.last() else { continue };
            let question = format!("where commit {} came from", last.sha.short());
            outcome = outcome
                .and(branches.questions.ask(self.repository.remote.id, question, search.record(span)).await?.known());
        }
        outcome
    }
}

impl Search<'_> {
    async fn recent_pulls(&self) -> Result<&Vec<Pull>> {
        self.recent_pulls.get_or_try_init(|| self.branch.repository.remote.recent_pulls()).await
    }

    async fn record(&self, span: &Span) -> Result<()> {
        let mut outcome = Ok(());
        for run in self.runs(span).await? {
            let recorded = async {
                let origin = self.origin(span, &run).await?;
                let at = span.activity.as_ref().map(|activity| activity.timestamp);
                self.branch.record(&Change { commits: run.commits, pulls: &run.pulls, origin, at }).await
            };
            outcome = outcome.and(recorded.await);
        }
        outcome
    }

    async fn runs<'s>(&self, span: &'s Span) -> Result<Vec<Run<'s>>> {
        let is_push = span.activity.as_ref().is_some_and(|activity| !activity.is_merge());
        let mut runs: Vec<Run> = Vec::new();
        let mut start = 0;
        for (index, commit) in span.commits.iter().enumerate() {
            let pulls = self.merged_pulls_of(&commit.sha, !is_push || span.commits.len() <= MOST_LOOKUPS).await?;
            let number = |pulls: &[Pull]| pulls.first().map(|pull| pull.number);
            if runs.pop_if(|run| number(&run.pulls) == number(&pulls)).is_none() {
                start = index;
            }
            runs.push(Run { commits: &span.commits[start..=index], pulls });
        }
        Ok(runs)
    }

    /// One commit may close several pull requests, if one contains another.
    async fn merged_pulls_of(&self, commit: &Sha, may_look_up: bool) -> Result<Vec<Pull>> {
        let is_merged_here = |pull: &&Pull| pull.merged_at.is_some() && pull.target_branch() == self.branch.key.name;
        let closed_by_it = |pulls: &[Pull]| -> Vec<Pull> {
            pulls.iter().filter(is_merged_here).filter(|pull| pull.merge_commit() == Some(commit)).cloned().collect()
        };
        // The lookup by commit lags behind a merge. The list of pull requests doesn't, and is one call for all.
        let recent = closed_by_it(self.recent_pulls().await?);
        if !recent.is_empty() || !may_look_up {
            return Ok(recent);
        }
        let containing = self.branch.repository.remote.pulls_with(commit).await?;
        let earliest = containing.iter().filter(is_merged_here).min_by_key(|pull| pull.merged_at).cloned();
        Ok(Some(closed_by_it(&containing)).filter(|pulls| !pulls.is_empty()).unwrap_or(earliest.into_iter().collect()))
    }

    async fn origin(&self, span: &Span, run: &Run<'_>) -> Result<Origin> {
        let is_fresh = run.commits.iter().any(|commit| self.branch.is_fresh(commit.pushed_at));
        let made_by_github = span.activity.as_ref().is_some_and(Activity::is_merge);
        if !run.pulls.is_empty() && (made_by_github || self.lands_what_was_proposed(run).await?) {
            return Ok(Origin::Merge);
        }
        match (&span.activity, &self.activity_failure) {
            (Some(_), _) if made_by_github && is_fresh => Err(not_linked_yet()),
            // The pull request is gone, and with it who wrote it.
            (Some(_), _) if made_by_github => Ok(Origin::Push { by: None }),
            (Some(_), _) if is_fresh && self.may_close_an_open_pull(run).await? => Err(not_linked_yet()),
            (Some(push), _) => Ok(Origin::Push { by: push.pusher() }),
            (None, Some(failure)) => Err(failure.clone()),
            (None, None) if is_fresh => Err(not_linked_yet()),
            (None, None) => Ok(Origin::Push { by: None }),
        }
    }

    /// GitHub also calls a pull request merged when someone pushes a merge of their own, with anything else in it.
    async fn lands_what_was_proposed(&self, run: &Run<'_>) -> Result<bool> {
        let remote = &self.branch.repository.remote;
        let (Some(first), Some(last)) = (run.commits.first(), run.commits.last()) else { return Ok(false) };
        let Some(before) = &first.parent else { return Ok(false) };
        let is_same = async {
            for pull in &run.pulls {
                if lands_only(remote, before, &last.sha, &pull.head.sha).await? {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let question = format!("what commit {} merged", last.sha.short());
        Ok(self.branch.branches.questions.ask(remote.id, question, is_same).await?.unless_overdue()? == Some(true))
    }

    /// GitHub marks a pull request as merged some time after its head was pushed to the branch.
    async fn may_close_an_open_pull(&self, run: &Run<'_>) -> Result<bool> {
        let Some(last) = run.commits.last() else { return Ok(false) };
        let mut open = self.recent_pulls().await?.clone();
        open.retain(|pull| pull.is_open() && pull.target_branch() == self.branch.key.name);
        if open.is_empty() {
            return Ok(false);
        }
        let ancestors = self.branch.ancestors(&last.sha).await?;
        Ok(open.iter().any(|pull| ancestors.iter().any(|commit| commit.sha == pull.head.sha)))
    }
}
