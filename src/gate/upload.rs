//! Stores the plans of a pull request, and the names of those still to come.

use std::sync::Arc;

use uuid::Uuid;

use super::access::{Caller, bind_pull_run, forbidden};
use super::approve::approval;
use super::pulls::Seen;
use super::{Gate, binding, compute};
use crate::error::{Code, Error, Result};
use crate::parity::blind_spots;
use crate::plan::{Reading, stored};
use crate::report::changes::Summary;
use crate::store::approvals::{self, ApprovalKind};
use crate::store::audit::{self, About};
use crate::store::plans::{self, NewPlan, PlanRow};
use crate::store::pulls::PullKey;
use crate::store::repositories::{self, Repository};

/// A pull request and commit that the caller has been found to speak for.
pub struct Target<'a> {
    repository: &'a Repository,
    caller: &'a Caller,
    key: PullKey,
    commit: &'a str,
    base: Option<String>,
}

impl Gate {
    pub async fn target<'a>(
        &self,
        caller: &'a Caller,
        repository: &'a Repository,
        pull: i64,
        commit: &'a str,
        mut base: Option<String>,
    ) -> Result<Target<'a>> {
        if let Some(remote) = self.remote(repository)? {
            [Some(commit), base.as_deref()].into_iter().flatten().try_for_each(require_full_sha)?;
            if let Caller::Actions(claims) = caller
                && let Some(ran_on) = bind_pull_run(claims, &remote, pull, commit).await?
            {
                if base.is_some_and(|base| base != ran_on) {
                    return Err(forbidden(format!(
                        "This run was made on base {ran_on}. Send that, or leave `base` out."
                    )));
                }
                base = Some(ran_on);
            }
        }
        Ok(Target { repository, caller, key: PullKey { repository: repository.id, number: pull }, commit, base })
    }

    async fn read_pull(&self, target: &Target<'_>) -> Result<Option<Seen>> {
        match self.remote(target.repository)? {
            Some(remote) => Seen::read(&remote, target.key.number).await.map(Some),
            None => Ok(None),
        }
    }

    /// Repeating an upload returns the plan that it made the first time.
    pub async fn upload(&self, target: Target<'_>, stack: &str, export: &[&str], reading: Reading) -> Result<PlanRow> {
        let Target { repository, key, commit, .. } = target;
        if reading.plan.errored {
            return Err(Code::ErroredPlan
                .because("Planning failed, so this plan is incomplete. Fix the error, and plan again."));
        }
        let exports = stored::encode(&reading.exports(export).map_err(|why| Code::InvalidExport.because(why))?);
        let Reading { plan, .. } = reading;
        let (plan, digests) = (Arc::new(plan), &self.vault.digests);
        let seen = self.read_pull(&target).await?;
        let base = target.base.as_ref().or(seen.as_ref().map(|seen| &seen.pull.base.sha));
        let base_branch = seen.as_ref().map(|seen| seen.pull.base.branch.as_str());
        let anchor = match (self.remote(repository)?, base, base_branch) {
            (Some(remote), Some(base), Some(branch)) if branch == self.deploy_branch(repository, stack) => {
                let _turn = self.lock(repository.id, "(anchor)").await;
                self.history(repository, &remote, branch).anchor(base).await?
            }
            _ => None,
        };
        let id = Uuid::now_v7();
        let (encoded, sealed, fingerprint, blind) = compute(plan.is_large(), || {
            let encoded = stored::encode(&*plan);
            let sealed = self.vault.seal(id.as_bytes(), &encoded);
            (encoded, sealed, plan.fingerprint(digests), !blind_spots(&plan, &plan.effects).is_empty())
        });
        let digest = digests.bytes(&[&digests.bytes(&encoded).0[..], &exports].concat()).0;
        let by_admin = plans::admin_approved(&mut *self.store.db().await?, key, stack, commit).await?;
        let carried = match by_admin.filter(|earlier| earlier.base_branch.as_deref() == base_branch) {
            Some(earlier) if self.is_match(earlier.id, &plan).await? => Some(earlier.id),
            _ => None,
        };

        let mut tx = self.store.begin().await?;
        let late = match &seen {
            Some(seen) => seen.save(&mut tx, key).await?.merged_at.is_some(),
            None => false,
        };
        let stack_id = repositories::touch_stack(&mut tx, repository.id, stack).await?;
        let is_retry =
            |it: &PlanRow| it.digest == digest && it.commit == commit && it.base_branch.as_deref() == base_branch;
        if let Some(first) = plans::latest(&mut tx, key, stack_id).await?.filter(is_retry) {
            return Ok(first);
        }
        let (uploaded_by, exports) = (&target.caller.name(), &self.vault.seal(&binding(id, "exports"), &exports));
        let new = NewPlan {
            id,
            pull: key,
            stack_id,
            commit,
            base: base.map(String::as_str),
            base_branch,
            anchor: anchor.as_ref().map(|anchor| anchor.sha.as_str()),
            fingerprint: &fingerprint,
            digest: &digest,
            summary: Summary::of(&plan),
            blind,
            late,
            exports,
            uploaded_by,
        };
        plans::insert(&mut tx, &new).await?;
        plans::save_contents(&mut tx, id, &sealed).await?;
        let reason =
            carried.filter(|_| !late).map(|earlier| format!("It matches plan {earlier}, which an admin approved."));
        if let Some(reason) = &reason {
            approvals::add(&mut tx, id, &approval(ApprovalKind::Carried, approvals::ADMIN, reason)).await?;
            plans::approve(&mut tx, id).await?;
        }
        let row = plans::get(&mut tx, id).await?.ok_or_else(|| Error::internal("a plan vanished"))?;
        audit::record(&mut tx, uploaded_by, "plan.uploaded", &row, &format!("{fingerprint}: {}", row.summary)).await?;
        if let Some(reason) = reason {
            audit::record(&mut tx, uploaded_by, "plan.approved", &row, &reason).await?;
        }
        self.announce(tx, repository, [key.number]).await?;
        self.remember(id, &plan, encoded.len());
        Ok(row)
    }

    /// Makes the check run wait for these stacks. Returns all that are expected for the commit.
    pub async fn expect(&self, target: Target<'_>, stacks: &[String]) -> Result<Vec<String>> {
        let Target { repository, key, commit, .. } = target;
        let no_app =
            || Code::NotInstalled.because("Without the GitHub App there is no check run to hold. Set the App up.");
        let seen = self.read_pull(&target).await?.ok_or_else(no_app)?;
        let mut tx = self.store.begin().await?;
        let pull = seen.save(&mut tx, key).await?;
        // A slow job of an older commit must not undo what the newer one said.
        if pull.head != commit || pull.merged_at.is_some() {
            return Ok(Vec::new());
        }
        let expected = key.expect(&mut tx, commit, stacks).await?;
        let about =
            About { repository: Some(repository.id), pull: Some(key.number), commit: Some(commit), ..About::default() };
        audit::record(&mut tx, &target.caller.name(), "pull.expected", about, &stacks.join(", ")).await?;
        self.announce(tx, repository, [key.number]).await?;
        Ok(expected)
    }
}

pub(super) fn require_full_sha(commit: &str) -> Result<()> {
    let is_full = matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    let short =
        || Code::InvalidRequest.because(format!("{commit} is not a full commit id. Send what `git rev-parse` prints."));
    is_full.then_some(()).ok_or_else(short)
}
