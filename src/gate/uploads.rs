//! Stores the plans of a pull request, and the names of those still to come.

use std::sync::Arc;

use uuid::Uuid;

use super::access::{Admitted, Caller, forbidden};
use super::approvals::by_admin;
use super::branches::Branches;
use super::compute;
use super::contents::Contents;
use super::notifier::Notifier;
use super::policies::Policies;
use super::questions::Questions;
use super::reviews::ReadPull;
use super::runs::{bind_pull_run, require_full_sha};
use crate::decision::ApprovalKind;
use crate::error::{Code, Error, Result};
use crate::github::model::Pull;
use crate::ids::{PlanId, PullNumber, Sha};
use crate::parity::{Verdict, depends_on_code};
use crate::plan::{Plan, Reading, stored};
use crate::report::changes::Summary;
use crate::rules::Rules;
use crate::store::audit::{self, About};
use crate::store::plans::{self, NewPlan, PlanRow};
use crate::store::pulls::PullKey;
use crate::store::{Db, Store, approvals, stacks};

pub struct Uploads {
    pub(super) store: Store,
    pub(super) policies: Arc<Policies>,
    pub(super) questions: Arc<Questions>,
    pub(super) contents: Arc<Contents>,
    pub(super) branches: Arc<Branches>,
    pub(super) notifier: Arc<Notifier>,
}

/// A pull request and commit that the caller has been found to speak for.
pub struct Target<'a> {
    admitted: Admitted<'a>,
    key: PullKey,
    commit: Sha,
    base: Option<Sha>,
}

impl Uploads {
    pub async fn target<'a>(
        &self,
        admitted: Admitted<'a>,
        number: PullNumber,
        commit: Sha,
        mut base: Option<Sha>,
    ) -> Result<Target<'a>> {
        if let Some(repository) = &admitted.linked {
            [&commit].into_iter().chain(&base).try_for_each(require_full_sha)?;
            if let Caller::Actions(claims) = admitted.caller
                && let Some(ran_on) = bind_pull_run(claims, &repository.remote, number, &commit).await?
            {
                if base.is_some_and(|base| base != ran_on) {
                    return Err(forbidden(format!(
                        "This run was made on base {ran_on}. Send that, or leave `base` out."
                    )));
                }
                base = Some(ran_on);
            }
        }
        Ok(Target { key: PullKey { repository: admitted.repository.id, number }, admitted, commit, base })
    }

    /// Repeating an upload returns the plan that it made the first time.
    pub async fn upload(&self, target: Target<'_>, stack: &str, export: &[&str], reading: Reading) -> Result<PlanRow> {
        if reading.plan.errored {
            return Err(Code::ErroredPlan
                .because("Planning failed, so this plan is incomplete. Fix the error, and plan again."));
        }
        let exports = stored::encode_exports(&reading.exports(export).map_err(|why| Code::InvalidExport.because(why))?);
        let plan = Arc::new(reading.plan);
        let read = self.read_pull(&target).await?;
        let pull = read.as_ref().map(|read| &read.pull);
        let base = target.base.as_ref().or(pull.map(|pull| &pull.base.sha));
        let base_branch = pull.map(Pull::target_branch);
        let anchor = self.anchor(&target, stack, base, base_branch).await?;

        let id = PlanId(Uuid::now_v7());
        let key = self.contents.digest_key();
        let encoded = compute(plan.is_large(), || stored::encode(&plan));
        let sealed = self.contents.seal_plan(id, &encoded);
        let fingerprint = compute(plan.is_large(), || plan.fingerprint(key));
        let blind = compute(plan.is_large(), || depends_on_code(&plan));
        let digest = key.bytes(&[&key.bytes(&encoded).0[..], &exports].concat()).0;

        let mut tx = self.store.begin().await?;
        let late = match &read {
            Some(read) => read.save(&mut tx, target.key).await?.merged_at.is_some(),
            None => false,
        };
        let stack = stacks::lock(&mut tx, target.key.repository, stack).await?.id;
        let mut earlier = plans::of_stack_in_pull(&mut tx, target.key, stack).await?;
        if let Some(pull) = pull {
            require_current_base(&target, pull, &earlier)?;
        }
        let is_for_the_same = |it: &PlanRow| it.commit == target.commit && it.base_branch.as_deref() == base_branch;
        if let Some(first) = earlier.pop_if(|latest| is_for_the_same(latest) && latest.digest == digest) {
            return Ok(first);
        }
        let uploaded_by = target.admitted.caller.name();
        let new = NewPlan {
            id,
            pull: target.key,
            stack,
            commit: &target.commit,
            base,
            base_branch,
            anchor: anchor.as_ref(),
            fingerprint: &fingerprint,
            digest: &digest,
            summary: Summary::of(&plan),
            blind,
            late,
            sealed_exports: &self.contents.seal_exports(id, &exports),
            uploaded_by: &uploaded_by,
        };
        plans::insert(&mut tx, &new).await?;
        plans::save_contents(&mut tx, id, &sealed).await?;
        let still_approved = |it: &&PlanRow| is_for_the_same(it) && it.has_admins_approval() && it.spent_at.is_none();
        // An empty plan after an allowed one shows that it was applied, which a check of the empty one can't record.
        let was_applied = |it: &PlanRow| {
            let is_empty_since =
                |later: &PlanRow| later.id > it.id && later.commit == it.commit && later.summary.is_empty();
            it.allowed_commit.is_some() && earlier.iter().any(is_empty_since)
        };
        let carried = match earlier.iter().rfind(still_approved).filter(|it| !was_applied(it)) {
            Some(approved) if !late => self.carry_admins_approval(&mut tx, approved, id, &plan).await?,
            _ => None,
        };
        let row = plans::get(&mut tx, id).await?.ok_or_else(|| Error::internal("a plan vanished"))?;
        audit::record(&mut tx, &uploaded_by, "plan.uploaded", &row, &format!("{fingerprint}: {}", *row.summary))
            .await?;
        if let Some(reason) = carried {
            audit::record(&mut tx, &uploaded_by, "plan.approved", &row, &reason).await?;
        }
        self.notifier.commit_and_announce(tx, &target.admitted.repository, [target.key.number]).await?;
        self.contents.remember(id, &plan, encoded.len());
        Ok(row)
    }

    /// Makes the check run wait for these stacks. Returns all that are expected for the commit.
    pub async fn expect(&self, target: Target<'_>, stacks: &[String]) -> Result<Vec<String>> {
        let no_app =
            || Code::NotInstalled.because("Without the GitHub App there is no check run to hold. Set the App up.");
        let read = self.read_pull(&target).await?.ok_or_else(no_app)?;
        require_current_base(&target, &read.pull, &[])?;
        let Target { admitted, key, commit, .. } = target;
        let mut tx = self.store.begin().await?;
        let pull = read.save(&mut tx, key).await?;
        // A slow job of an older commit must not undo what the newer one said.
        if pull.head != commit || pull.merged_at.is_some() {
            return Ok(Vec::new());
        }
        let expected = key.expect(&mut tx, &commit, stacks).await?;
        let about = About::pull(key, &commit);
        audit::record(&mut tx, &admitted.caller.name(), "pull.expected", about, &stacks.join(", ")).await?;
        self.notifier.commit_and_announce(tx, &admitted.repository, [key.number]).await?;
        Ok(expected)
    }

    /// `None` without an App.
    async fn read_pull(&self, target: &Target<'_>) -> Result<Option<ReadPull>> {
        let Some(repository) = &target.admitted.linked else { return Ok(None) };
        match ReadPull::new(&repository.remote, target.key.number).await {
            Err(error) if error.code == Code::NotFound && self.is_known_to_exist(target).await? => {
                Err(Code::GithubUnavailable
                    .because("GitHub doesn't find this pull request just now. Try again shortly."))
            }
            read => read.map(Some),
        }
    }

    async fn is_known_to_exist(&self, target: &Target<'_>) -> Result<bool> {
        let is_its_run = matches!(target.admitted.caller, Caller::Actions(_));
        Ok(is_its_run || target.key.get(&mut *self.store.db().await?).await?.is_some())
    }

    /// The newest commit of the deploy branch that the base contains. Without one, the plan replaces no other, and all
    /// unreviewed code counts against it.
    async fn anchor(
        &self,
        target: &Target<'_>,
        stack: &str,
        base: Option<&Sha>,
        branch: Option<&str>,
    ) -> Result<Option<Sha>> {
        let (Some(repository), Some(base), Some(branch)) = (&target.admitted.linked, base, branch) else {
            return Ok(None);
        };
        if branch != self.policies.deploy_branch(repository, stack) {
            return Ok(None);
        }
        let branch = self.branches.get(repository, branch);
        let question = format!("where commit {} left {}", base.short(), branch.name());
        let anchor = self.questions.ask(repository.remote.id, question, branch.anchor(base)).await?;
        Ok(anchor.unless_overdue()?.flatten().map(|commit| commit.sha))
    }

    /// Returns why the new upload is approved, if it matches the approved one.
    async fn carry_admins_approval(
        &self,
        db: &mut Db,
        approved: &PlanRow,
        id: PlanId,
        plan: &Plan,
    ) -> Result<Option<String>> {
        let Some(earlier) = self.contents.plan_on(db, approved.id).await? else { return Ok(None) };
        if self.contents.compare(&earlier, plan, Rules::built_in()).verdict != Verdict::Match {
            return Ok(None);
        }
        let reason = format!("It matches plan {}, which an admin approved.", approved.id);
        approvals::add(db, id, &by_admin(ApprovalKind::Carried, &reason)).await?;
        plans::set_approved(db, id, true, &[]).await?;
        plans::set_carried_from(db, id, approved.carried_from.or(Some(approved.id))).await?;
        Ok(Some(reason))
    }
}

/// Running a job again reuses its test merge, which is with the base branch of its first run.
fn require_current_base(target: &Target, pull: &Pull, earlier: &[PlanRow]) -> Result<()> {
    let ran_on_another = match target.admitted.caller {
        Caller::Actions(claims) if !claims.base_ref.is_empty() => {
            claims.base_ref != pull.base.branch && claims.base_ref != pull.target_branch()
        }
        _ => {
            let is_same_merge = |it: &&PlanRow| it.commit == target.commit && it.base == target.base;
            let was_for_another = |it: &PlanRow| it.base_branch.as_ref().is_some_and(|it| it != pull.target_branch());
            target.base.as_ref() != Some(&pull.base.sha) && earlier.iter().filter(is_same_merge).any(was_for_another)
        }
    };
    if ran_on_another {
        return Err(forbidden(format!(
            "This run is from before the base branch changed to {}, and running it again keeps the old base. \
             For a new run, push or update the branch.",
            pull.base.branch
        )));
    }
    Ok(())
}
