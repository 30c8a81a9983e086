//! Where a commit stands: on the deploy branch, about to be merged, or neither.

use time::OffsetDateTime;

use super::Gate;
use super::access::{Caller, bind_branch_run, bind_pull_run, forbidden};
use super::history::History;
use super::origins::retry_delay;
use super::pulls::{by_stack, current_plan};
use super::upload::require_full_sha;
use crate::error::{Code, Error, Result};
use crate::github::model::Pull;
use crate::policy::Author;
use crate::store::facts::{ByCommit, Candidate, OnBranch, StackHistory};
use crate::store::plans;
use crate::store::pulls::PullKey;
use crate::store::repositories::{self, Repository};

/// A stack and commit that the caller has been found to speak for.
pub struct Question<'a> {
    pub(super) caller: &'a Caller,
    pub(super) repository: &'a Repository,
    pub(super) stack: &'a str,
    pub(super) commit: &'a str,
    pub(super) branch: String,
    /// The caller is a run for a pull request or the merge queue, and speaks for nothing merged.
    unmerged_only: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    /// There is no App, and so no history.
    Unlinked,
    OnBranch,
    BeforeMerge,
    /// Why no plan can apply to it.
    Elsewhere(&'static str),
}

impl Gate {
    pub async fn question<'a>(
        &self,
        caller: &'a Caller,
        repository: &'a Repository,
        stack: &'a str,
        commit: &'a str,
    ) -> Result<Question<'a>> {
        let branch = self.deploy_branch(repository, stack);
        let mut unmerged_only = false;
        if let Some(remote) = self.remote(repository)? {
            require_full_sha(commit)?;
            if let Caller::Actions(claims) = caller {
                let early = self.policy(repository, stack, &repository.policy).0.apply_before_merge;
                unmerged_only =
                    early && (claims.pull().is_some() || claims.event_name == "merge_group" && claims.sha == commit);
                match claims.pull() {
                    _ if !unmerged_only => bind_branch_run(claims, &branch, commit)?,
                    Some(pull) => _ = bind_pull_run(claims, &remote, pull, commit).await?,
                    None => {}
                }
            }
        }
        Ok(Question { caller, repository, stack, commit, branch, unmerged_only })
    }

    /// What is known without asking GitHub, taking `sha` as the commit on the branch.
    pub(super) async fn facts(&self, question: &Question<'_>, sha: &str) -> Result<StackHistory> {
        let (store, repository) = (&self.store, question.repository.id);
        for _ in 0..2 {
            let (stack, commit) = (question.stack.to_owned(), question.commit.to_owned());
            let found = match self.app() {
                Some(_) => {
                    let (branch, sha) = (question.branch.clone(), sha.to_owned());
                    OnBranch { repository, branch, stack, sha, commit }.read(&mut *store.db().await?).await?
                }
                None => ByCommit { repository, stack, commit }.read(&mut *store.db().await?).await?,
            };
            match found {
                Some(facts) => return Ok(facts),
                None => repositories::touch_stack(&mut *store.db().await?, repository, question.stack).await?,
            };
        }
        Err(Error::internal("a stack vanished"))
    }

    /// Asks GitHub only for what is not known yet. Fails with a 503 until it is.
    pub(super) async fn locate(&self, question: &Question<'_>) -> Result<(Placement, StackHistory)> {
        let mut facts = self.facts(question, question.commit).await?;
        let Some(remote) = self.remote(question.repository)? else { return Ok((Placement::Unlinked, facts)) };
        let history = self.history(question.repository, &remote, &question.branch);
        if facts.position.is_none() || facts.removed.is_some() {
            let turn = self.lock(question.repository.id, "(anchor)").await;
            // What looked like a force-push may have been a stale answer from GitHub.
            if let Some(removed) = &facts.removed {
                history.anchor(removed).await?;
            }
            let anchor = history.anchor(question.commit).await?;
            drop(turn);
            if anchor.is_none_or(|anchor| anchor.sha != question.commit) {
                // The rare paths are boxed, since each check's future is copied whole several times.
                return Box::pin(self.off_branch(question, history, facts)).await;
            }
            facts = self.facts(question, question.commit).await?;
        }
        if question.unmerged_only {
            return Err(forbidden("This commit is merged already, so only a run on the deploy branch may check it."));
        }
        Ok((Placement::OnBranch, self.resolved(question, history, question.commit, facts).await?))
    }

    async fn resolved(
        &self,
        question: &Question<'_>,
        history: History<'_>,
        sha: &str,
        mut facts: StackHistory,
    ) -> Result<StackHistory> {
        // Freezing a pull request can reveal an older base, and with it more commits to resolve.
        for _ in 0..3 {
            let (Some(_), Some(floor), Some(position)) = (facts.unresolved, facts.floor, facts.position) else { break };
            let turn = self.lock(question.repository.id, "(history)").await;
            let waiting = Box::pin(history.resolve(floor, position)).await?;
            drop(turn);
            facts = self.facts(question, sha).await?;
            if waiting.is_some() {
                break;
            }
        }
        match facts.unresolved {
            None if facts.position.is_some() => Ok(facts),
            pushed_at => {
                let error = Code::NotKnownYet
                    .because("GitHub has not yet tied each new commit to its pull request. Try again.");
                Err(pushed_at
                    .map_or(error.clone(), |at| error.retry_after(retry_delay(at, self.options.direct_push_delay))))
            }
        }
    }

    /// Whether the commit is known to have been pushed, and the branch just doesn't show it yet.
    async fn branch_lags(&self, question: &Question<'_>, history: History<'_>) -> Result<bool> {
        let Some(tip) = history.tip().await? else { return Ok(false) };
        if history.remote.compare(&tip.sha, question.commit).await?.is_none_or(|it| it.merge_base_commit.sha != tip.sha)
        {
            return Ok(false);
        }
        let just_now = OffsetDateTime::now_utc() - self.options.direct_push_delay;
        let is_its_merge = |pull: &Pull| {
            pull.merge_commit() == Some(question.commit)
                && pull.base.branch == question.branch
                && pull.merged_at > Some(just_now)
        };
        let is_branch_run = matches!(question.caller, Caller::Actions(_)) && !question.unmerged_only;
        Ok(is_branch_run || history.remote.recent_pulls().await?.iter().any(is_its_merge))
    }

    async fn off_branch(
        &self,
        question: &Question<'_>,
        history: History<'_>,
        facts: StackHistory,
    ) -> Result<(Placement, StackHistory)> {
        let Question { repository, stack, commit, .. } = *question;
        if self.branch_lags(question, history).await? {
            return Err(Code::NotKnownYet.because("GitHub doesn't show this commit on its branch yet. Try again."));
        }
        let tip =
            history.tip().await?.filter(|_| self.policy(repository, stack, &repository.policy).0.apply_before_merge);
        let Some(tip) = tip else { return Ok((Placement::Elsewhere("is not on the stack's deploy branch"), facts)) };
        let ahead = history.remote.compare(&tip.sha, commit).await?.filter(|it| it.merge_base_commit.sha == tip.sha);
        let Some(ahead) = ahead else {
            return Ok((Placement::Elsewhere("doesn't contain the tip of the deploy branch"), facts));
        };

        // A queue commit holds every pull request ahead of it in the queue.
        let queue = history.remote.queue().await?;
        let queued = queue.iter().any(|(sha, _)| sha == commit);
        let mut pulls: Vec<_> = if queued {
            ahead.commits.iter().filter_map(|it| queue.iter().find(|(sha, _)| *sha == it.sha)).map(|it| it.1).collect()
        } else {
            let pulls = history.remote.pulls_with(commit).await?.into_iter();
            let mut open =
                pulls.filter(|it| it.state == "open" && it.head.sha == commit && it.base.branch == question.branch);
            open.next().map(|pull| pull.number).into_iter().collect()
        };
        pulls.dedup();
        if pulls.is_empty() {
            return Ok((
                Placement::Elsewhere("is neither in the merge queue nor the head of an open pull request"),
                facts,
            ));
        }
        let mut unmerged = Vec::new();
        for number in &pulls {
            self.refresh_pull(repository, history.remote, *number).await?;
            let (key, db) = (PullKey { repository: repository.id, number: *number }, &mut *self.store.db().await?);
            unmerged.push((key.get(db).await?.unwrap_or_default(), plans::of_pull(db, key).await?));
        }
        let mut facts = self.resolved(question, history, &tip.sha, self.facts(question, &tip.sha).await?).await?;
        for (position, (pull, plans)) in (tip.position + 1..).zip(unmerged) {
            let author = Some(Author { login: pull.author.clone(), sole_pusher: pull.sole_pusher });
            (facts.pull, facts.author) = (Some(pull.number), author.clone());
            let current = by_stack(&plans).get(stack).and_then(|uploads| current_plan(&pull, uploads));
            let Some(plan) =
                current.filter(|plan| plan.spent_at.is_none() && pull.open && pull.base_branch == question.branch)
            else {
                continue;
            };
            let base = match &plan.base {
                Some(base) => history.find(base).await?,
                None => None,
            };
            facts.candidates.push(Candidate {
                id: plan.id,
                pull: plan.pull,
                commit: plan.commit.clone(),
                // Where the merge is the approval, the queue stands for it. An open pull request doesn't.
                approved: plan.approved && (queued || !plan.approvals.is_empty()),
                empty: plan.summary.is_empty(),
                blind: plan.blind,
                notes: plan.notes.clone(),
                uploaded_at: plan.uploaded_at,
                allowed_commit: plan.allowed_commit.clone(),
                position,
                merge_commit: None,
                base_position: base.map(|base| base.position),
                author,
                policy_before: None,
            });
        }
        Ok((Placement::BeforeMerge, StackHistory { policy: None, superseded: false, ..facts }))
    }
}
