//! Which stack and commit a caller may ask about.

use std::sync::Arc;

use super::Checks;
use super::rows::Rows;
use crate::decision::Placement;
use crate::error::Result;
use crate::gate::Linked;
use crate::gate::access::{Admitted, Caller, forbidden};
use crate::gate::runs::{bind_branch_run, bind_pull_run, require_full_sha};
use crate::github::oidc::Claims;
use crate::ids::Sha;
use crate::store::commits::BranchKey;
use crate::store::repositories::RepositoryRow;

/// A stack and commit that the caller has been found to speak for.
pub struct Request<'a> {
    pub caller: &'a Caller,
    pub repository: Arc<RepositoryRow>,
    /// `None` without a GitHub App.
    pub(super) linked: Option<Linked>,
    pub stack: &'a str,
    pub(super) commit: Sha,
    /// The stack's deploy branch.
    pub(super) branch: String,
    pub(super) applies_before_merge: bool,
    /// The caller is a run for a pull request or the merge queue, and speaks for nothing merged.
    pub(super) is_run_before_merge: bool,
}

impl Checks {
    pub async fn request<'a>(&self, admitted: Admitted<'a>, stack: &'a str, commit: Sha) -> Result<Request<'a>> {
        let Admitted { caller, repository, linked } = admitted;
        let policy = self.policies.latest(&repository, stack);
        let branch = policy.deploy_branch.as_ref().unwrap_or(&repository.default_branch).clone();
        let applies_before_merge = policy.apply_before_merge && policy.problem.is_none();
        let mut is_run_before_merge = false;
        if let Some(linked) = &linked {
            require_full_sha(&commit)?;
            if let Caller::Actions(claims) = caller {
                let is_queue_run = claims.event_name == "merge_group" && claims.sha == commit;
                is_run_before_merge = applies_before_merge && (claims.pull().is_some() || is_queue_run);
                match (is_run_before_merge, claims.pull()) {
                    (false, _) => bind_branch_run(claims, &branch, &commit)?,
                    (true, Some(pull)) => drop(bind_pull_run(claims, &linked.remote, pull, &commit).await?),
                    (true, None) => {}
                }
            }
        }
        Ok(Request { caller, repository, linked, stack, commit, branch, applies_before_merge, is_run_before_merge })
    }
}

impl Request<'_> {
    pub(super) fn branch_key(&self) -> BranchKey<'_> {
        BranchKey { repository: self.repository.id, name: &self.branch }
    }

    pub(super) fn claims(&self) -> Option<&Claims> {
        match self.caller {
            Caller::Actions(claims) => Some(claims),
            Caller::Admin | Caller::Token(_) | Caller::Person(_) => None,
        }
    }

    pub(super) fn require_unmerged_if_bound(&self, rows: &Rows) -> Result<()> {
        if self.is_run_before_merge && matches!(rows.placement, Placement::OnBranch(_)) {
            return Err(forbidden("This commit is merged already, so only a run on the deploy branch may check it."));
        }
        Ok(())
    }
}
