//! Records a verdict, and what follows from it for the stack and its plans.

use uuid::Uuid;

use super::situation::{Placement, Question};
use super::verdict::{Case, Decision};
use super::{binding, compute};
use crate::error::{Error, Result};
use crate::parity::Verdict;
use crate::policy::Mode;
use crate::report::Report;
use crate::report::values::{clip, printable};
use crate::store::approvals::ADMIN;
use crate::store::recording::NewCheck;
use crate::store::{checks, plans};
use crate::value::without_keys;

impl Case<'_> {
    /// `None` if the stack moved on meanwhile, so that the verdict must be reached again.
    pub async fn record(&self, decision: Decision) -> Result<Option<Report>> {
        let Decision { mut report, approved_check, mut spends, denied_plan } = decision;
        let (Self { gate, facts, baseline, .. }, Question { repository, stack, commit, .. }) = (self, self.question);
        report.enforced = self.policy.mode == Mode::Enforce;
        let json = serde_json::to_vec(&report).map_err(Error::internal)?;
        let denied_plan = denied_plan.filter(|_| report.enforced);
        let digest = denied_plan.as_ref().map(|plan| {
            gate.vault.digests.bytes(&[&facts.stack_id.to_le_bytes(), commit.as_bytes(), &json, plan].concat()).0
        });
        if let Some(digest) = &digest
            && let Some(first) = checks::open_denial(&mut *gate.store.db().await?, digest).await?
        {
            return Ok(Some(gate.addressed(report, first)));
        }
        let advances = report.goes_ahead() && !facts.superseded && report.verdict != Verdict::Errored;
        let applies = advances && report.verdict != Verdict::NoChanges;
        let unapproved = || baseline.unapproved.iter().map(|(plan, _)| *plan);
        let covers_unapproved = !report.allowed || approved_check.is_some();
        let shown: Vec<_> = baseline
            .approved
            .iter()
            .map(|member| member.candidate)
            .chain(unapproved().filter(|_| covers_unapproved))
            .collect();
        if advances && self.place == Placement::OnBranch {
            spends.extend(
                baseline.idle.iter().copied().chain(unapproved().filter(|_| report.allowed)).map(|plan| plan.id),
            );
        } else {
            spends.clear();
        }
        let authors: Vec<_> = facts.author.iter().chain(baseline.unapproved_authors()).cloned().collect();
        let destroys = self.reading.plan.effects.iter().any(|effect| effect.destroys_resource());
        let mut quorum = digest.map(|_| self.policy.quorum(&authors, destroys));
        // Off the branch nothing says who wrote the code, so an ordinary approver might be its author.
        if let (Some(quorum), Placement::Elsewhere(_)) = (&mut quorum, self.place) {
            quorum.approvers = vec![ADMIN.to_owned()];
        }
        let id = Uuid::now_v7();
        let jobs = gate.publications(repository, shown.iter().map(|plan| plan.pull).chain(self.pull()));
        let check = NewCheck {
            id,
            repository_id: repository.id,
            stack_id: facts.stack_id,
            version: facts.version,
            commit: (*commit).to_owned(),
            pull: self.pull(),
            verdict: report.verdict,
            allowed: report.allowed,
            enforced: report.enforced,
            report: compute(json.len() > 100_000, || gate.vault.seal(&binding(id, "report"), &json)),
            asked_by: self.question.caller.name(),
            digest,
            quorum,
            approved_check,
            plans: shown.iter().map(|plan| plan.id).collect(),
            allows_plans: applies,
            spends,
            advances: advances && self.place != Placement::BeforeMerge,
            settles: advances && self.place == Placement::OnBranch,
            jobs: jobs.clone(),
        };
        if !self.insert(check, &report, denied_plan).await? {
            return Ok(None);
        }
        tracing::info!(repository = repository.name, stack, commit, verdict = %report.verdict, %id, "check");
        gate.wake_for(&jobs);
        Ok(Some(gate.addressed(report, id)))
    }

    async fn insert(&self, check: NewCheck, report: &Report, plan: Option<Vec<u8>>) -> Result<bool> {
        let sealed =
            plan.map(|plan| compute(plan.len() > 100_000, || self.gate.vault.seal(check.id.as_bytes(), &plan)));
        let mut tx = self.gate.store.begin().await?;
        if !check.insert(&mut tx).await? {
            return Ok(false);
        }
        if let Some(sealed) = sealed {
            plans::save_contents(&mut tx, check.id, &sealed).await?;
        }
        if report.verdict == Verdict::Mismatch {
            let clipped = |text: &str| clip(&printable(text), 300).into_owned();
            let causes =
                report.differences.iter().take(50).map(|it| (clipped(&without_keys(&it.address)), clipped(&it.path)));
            checks::count_causes(&mut tx, check.stack_id, causes.collect()).await?;
        }
        tx.commit().await?;
        Ok(true)
    }
}
