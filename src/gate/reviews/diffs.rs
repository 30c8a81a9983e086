//! Reads what a pull request changed at the times that matter to its reviews.

use std::collections::BTreeMap;

use super::Assessor;
use crate::decision::{Diff, Files, PullRecord};
use crate::error::Result;
use crate::gate::diffs::diff_of;
use crate::ids::Sha;
use crate::store::pulls::ReviewRow;

impl Assessor<'_> {
    /// The pull request's own diff at each head that matters.
    pub(super) async fn diffs(&self, record: &PullRecord) -> Result<BTreeMap<Sha, Diff>> {
        let heads = record.heads_to_compare();
        let mut diffs = BTreeMap::new();
        if heads.is_empty() {
            return Ok(diffs);
        }
        let base = self.base().await?;
        let mut failure = None;
        for head in heads {
            // All are asked before any failure counts, so that their deadlines run together.
            match self.diff(&base, &head).await {
                Ok(diff) => diffs.extend(diff.map(|diff| (head, diff))),
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(diffs), Err)
    }

    /// Rewriting the branch below a pull request moves that branch's code into its diff, though its head stays the same.
    /// Returns the files in which the diff, or what was merged, differs from what the review saw. `None` if the base was
    /// the default branch or a deploy branch.
    pub(super) async fn changed_since(&self, review: &ReviewRow) -> Result<Option<Files>> {
        let ReviewRow { commit, base: Some(base), base_branch: Some(branch), .. } = review else { return Ok(None) };
        if *branch == self.repository.default_branch || self.is_deploy_branch(branch).await? {
            return Ok(None);
        }
        let now = match self.landing.and_then(|landing| landing.before.zip(landing.merge_commit)) {
            Some((before, merge_commit)) => self.diff(before, merge_commit).await?,
            None => self.diff(&self.base().await?, &self.pull().head.sha).await?,
        };
        let then = self.diff(base, commit).await?;
        Ok(Some(then.zip(now).map_or(Files::Unknown, |(then, now)| then.differences(&now))))
    }

    async fn is_deploy_branch(&self, branch: &str) -> Result<bool> {
        let db = &mut *self.reviews.store.db().await?;
        Ok(self.reviews.policies.deploy_branches(db, self.repository).await?.contains(branch))
    }

    /// `None` if GitHub can't make it.
    async fn diff(&self, base: &Sha, head: &Sha) -> Result<Option<Diff>> {
        let remote = &self.repository.remote;
        let question = format!("what commit {} changes", head.short());
        let files = self.reviews.questions.ask(remote.id, question, remote.compare(base, head)).await?;
        Ok(files.unless_overdue()?.flatten().map(|files| diff_of(&files)))
    }

    /// The base branch as GitHub has it, since an uploader could name any base.
    async fn base(&self) -> Result<Sha> {
        let base = &self.pull().base;
        let known = match self.landing {
            None => self.repository.remote.branch_tip(&base.branch).await?,
            Some(_) if self.pull().is_upper_layer() => None,
            Some(landing) => landing.before.cloned(),
        };
        Ok(known.unwrap_or_else(|| base.sha.clone()))
    }
}
