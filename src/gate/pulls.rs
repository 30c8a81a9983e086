//! Reads a pull request from GitHub, and works out its approvals from scratch. No earlier reading
//! counts, so the order of webhooks doesn't either.

use std::collections::BTreeMap;

use time::OffsetDateTime;

use super::Gate;
use super::assess::{Assessment, Assessor};
use super::repositories::policy_at;
use super::reviews::opinions;
use crate::error::{Code, Result};
use crate::github::Remote;
use crate::github::model::{self, File};
use crate::policy;
use crate::store::Db;
use crate::store::approvals::{self, ApprovalKind};
use crate::store::audit::{self, About};
use crate::store::plans::{self, PlanRow};
use crate::store::pulls::{self, Pull, PullKey};
use crate::store::repositories::{self, Repository};
use crate::store::signals::{self, Signal};

const ACTOR: &str = "github";

/// The uploads that count, oldest first, by stack.
pub fn by_stack(plans: &[PlanRow]) -> BTreeMap<&str, Vec<&PlanRow>> {
    let mut stacks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    plans.iter().filter(|plan| !plan.late).for_each(|plan| stacks.entry(plan.stack.as_str()).or_default().push(plan));
    stacks
}

/// The latest upload for the pull request's head, as long as its base branch is still the same.
pub fn current_plan<'a>(pull: &Pull, uploads: &[&'a PlanRow]) -> Option<&'a PlanRow> {
    let is_current = |plan: &&PlanRow| plan.commit == pull.head && plan.base_branch.as_ref() == Some(&pull.base_branch);
    uploads.iter().copied().rev().find(is_current)
}

/// What GitHub said of a pull request, and when it was asked.
pub(super) struct Seen {
    pub pull: model::Pull,
    at: OffsetDateTime,
}

impl Seen {
    pub async fn read(remote: &Remote, number: i64) -> Result<Self> {
        let at = OffsetDateTime::now_utc();
        Ok(Self { pull: remote.pull(number).await?, at })
    }

    fn row(&self) -> Pull {
        let pull = &self.pull;
        Pull {
            number: pull.number,
            title: pull.title.clone(),
            author: pull.author().to_owned(),
            open: pull.state == "open",
            head: pull.head.sha.clone(),
            base_branch: pull.base.branch.clone(),
            merged_at: pull.merged_at,
            merge_commit: pull.merge_commit().map(str::to_owned),
            ..Pull::default()
        }
    }

    /// Locks the pull request's row until the transaction ends.
    pub async fn save(&self, db: &mut Db, key: PullKey) -> Result<Pull> {
        Ok(key.save(db, &self.row(), self.at).await?)
    }
}

impl Gate {
    /// Brings a pull request's approvals up to date, and freezes them if it is merged.
    pub async fn refresh_pull(&self, repository: &Repository, remote: &Remote, number: i64) -> Result<()> {
        let key = PullKey { repository: repository.id, number };
        for _ in 0..3 {
            let known = key.get(&mut *self.store.db().await?).await?.unwrap_or_default();
            if known.frozen_at.is_some() || self.assess_pull(repository, remote, key, known).await? {
                return Ok(());
            }
        }
        Err(Code::NotKnownYet.because("Plans are still being uploaded to the merged pull request."))
    }

    /// False if a merged pull request got another upload meanwhile, so that this must be done again.
    async fn assess_pull(&self, repository: &Repository, remote: &Remote, key: PullKey, known: Pull) -> Result<bool> {
        let seen = Seen::read(remote, key.number).await?;
        let (pull, mut row) = (&seen.pull, seen.row());
        (row.assessed_at, row.assessed_head, row.assessed_update) =
            (Some(seen.at), Some(row.head.clone()), Some(pull.updated_at));
        (row.changes_policy, row.policy_problem) = (known.changes_policy, known.policy_problem);
        if known.assessed_head != row.assessed_head || known.base_branch != row.base_branch || row.merged_at.is_some() {
            let files = remote.pull_files(key.number).await?;
            row.changes_policy =
                files.as_ref().is_none_or(|files| files.iter().flat_map(File::names).any(|it| it == policy::FILE));
            row.unreviewed_source =
                row.merged_at.is_some() && files.is_none_or(|files| files.iter().any(File::is_terraform_source));
            let proposed = if row.changes_policy { policy_at(remote, &row.head).await? } else { String::new() };
            row.policy_problem = self.policy_file(&proposed).as_ref().as_ref().err().cloned();
        }
        let policy_text = match row.merged_at {
            Some(_) if self.deploy_branches(repository).await?.contains(&row.base_branch) => {
                self.history(repository, remote, &row.base_branch).policy_before_merge(pull, row.changes_policy).await?
            }
            Some(_) if row.changes_policy => policy_at(remote, &pull.base.sha).await?,
            _ => repository.policy.clone(),
        };
        let all = plans::of_pull(&mut *self.store.db().await?, key).await?;
        let reviews = if all.is_empty() && !row.unreviewed_source {
            Vec::new()
        } else {
            self.reviews(remote, key.number).await?
        };
        let opinions = opinions(&reviews, pull.merged_at);
        let (mut assessor, mut assessed) = (Assessor::new(self, remote, pull, &opinions), Vec::new());
        for (stack, uploads) in by_stack(&all) {
            let Some(current) = current_plan(&row, &uploads) else { continue };
            let assessment = match self.policy(repository, stack, &policy_text) {
                _ if current.summary.is_empty() => Assessment::default(),
                (_, Some(problem)) => Assessment { notes: vec![problem], ..Assessment::default() },
                (policy, None) => assessor.assess(current, &uploads, &policy).await?,
            };
            assessed.push((current, assessment));
        }
        row.sole_pusher = assessor.sole_pusher == Some(true);
        if row.unreviewed_source {
            // Not `plan.approved`, which may rest on a review that was dismissed since.
            let by_admin = |plan: &PlanRow| plan.approvals.iter().any(|it| it.approver == approvals::ADMIN);
            let has_approved_plan = assessed.iter().any(|(plan, assessment)| assessment.approved || by_admin(plan));
            row.unreviewed_source = !has_approved_plan && !assessor.has_any_approval().await?;
        }

        let mut tx = self.store.begin().await?;
        let stored = seen.save(&mut tx, key).await?;
        let merged = row.merged_at.is_some();
        if stored.frozen_at.is_some() || !merged && (stored.assessed_at > row.assessed_at || stored.merged_at.is_some())
        {
            return Ok(stored.frozen_at.is_some() || stored.merged_at.is_none());
        }
        let now = plans::of_pull(&mut tx, key).await?;
        if merged && now.iter().filter(|plan| !plan.late).count() != all.iter().filter(|plan| !plan.late).count() {
            return Ok(false);
        }
        for (plan, assessment) in &assessed {
            let deployed = merged && self.deploy_branch(repository, &plan.stack) == row.base_branch;
            save(&mut tx, now.iter().find(|it| it.id == plan.id).unwrap_or(plan), assessment, deployed).await?;
        }
        key.save_assessment(&mut tx, &row, merged.then_some(&policy_text)).await?;
        if !merged || all.is_empty() {
            signals::send(&mut tx, Signal::Repository(repository.id)).await?;
            tx.commit().await?;
            return Ok(true);
        }
        let about = About {
            repository: Some(repository.id),
            pull: Some(key.number),
            commit: Some(&row.head),
            ..About::default()
        };
        audit::record(&mut tx, ACTOR, "pull.frozen", about, "").await?;
        self.announce(tx, repository, [key.number]).await.map(|()| true)
    }

    /// The reviews, each with the commit that it was first seen on.
    async fn reviews(&self, remote: &Remote, pull: i64) -> Result<Vec<model::Review>> {
        let mut reviews = remote.reviews(pull).await?;
        let submitted = reviews.iter().filter(|review| review.submitted_at.is_some());
        let commits: Vec<_> = submitted.filter_map(|review| Some((review.id, review.commit_id.clone()?))).collect();
        let first: BTreeMap<_, _> =
            pulls::first_commits(&mut *self.store.db().await?, &commits).await?.into_iter().collect();
        reviews.iter_mut().for_each(|review| review.commit_id = first.get(&review.id).cloned());
        Ok(reviews)
    }
}

/// Writes an assessment, if it differs from the last one.
async fn save(db: &mut Db, plan: &PlanRow, assessment: &Assessment, deployed: bool) -> Result<()> {
    let (by_admin, from_github): (Vec<_>, Vec<_>) =
        plan.approvals.iter().partition(|it| it.approver == approvals::ADMIN);
    let same_approvals = from_github.len() == assessment.approvals.len()
        && from_github.iter().all(|it| assessment.approvals.contains(it));
    let approved = assessment.approved || !by_admin.is_empty();
    if same_approvals && approved == plan.approved && plan.notes == assessment.notes && !deployed {
        return Ok(());
    }
    // Without this lock, the update could miss and undo an admin's approval that is being committed.
    repositories::touch_stack(db, plan.repository_id, &plan.stack).await?;
    plans::save_assessment(db, plan.id, assessment.approved, &assessment.notes, deployed).await?;
    if !same_approvals {
        approvals::replace(db, plan.id, &assessment.approvals).await?;
    }
    if !same_approvals || approved != plan.approved {
        let how = |kind: ApprovalKind, who: &str| format!("{who} ({kind})");
        let detail: Vec<_> = assessment.approvals.iter().map(|it| how(it.kind, &it.approver)).collect();
        audit::record(db, ACTOR, if approved { "plan.approved" } else { "plan.unapproved" }, plan, &detail.join(", "))
            .await?;
    }
    Ok(())
}
