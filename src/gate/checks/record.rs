//! Writes a decision: its report, its audit entry, and what follows from it.

use sqlx::PgTransaction;
use uuid::Uuid;

use super::compare::Comparisons;
use super::rows::Rows;
use super::{Checks, Request, explain, folders};
use crate::decision::{Authority, Decision, Quorum, Reason, StackHistory, Transition};
use crate::error::{Error, Result};
use crate::ids::{CheckId, PlanId, PullNumber};
use crate::parity::{self, Approved, Verdict};
use crate::plan::{Reading, stored};
use crate::policy::Mode;
use crate::report::Report;
use crate::report::values::{clip, printable};
use crate::rules::Rules;
use crate::store::checks::{self, DenialCause, NewCheck};
use crate::store::transitions::{self, Cause};
use crate::store::{Db, plans, stacks};
use crate::value::without_keys;

/// A denial counts for so many of its attributes.
const MOST_CAUSES: usize = 50;

/// A check that has been decided.
pub(super) struct Case<'a> {
    pub request: &'a Request<'a>,
    pub reading: &'a Reading,
    pub rows: &'a Rows,
    pub history: &'a StackHistory,
    pub mode: Mode,
    pub decision: Decision,
}

impl Case<'_> {
    pub fn authority(&self) -> Option<&Authority> {
        match &self.decision {
            Decision::Allow { authority, .. } => Some(authority),
            Decision::Deny { .. } | Decision::NotKnownYet => None,
        }
    }

    /// Why it is denied, or would be.
    pub fn reason(&self) -> Option<&Reason> {
        match &self.decision {
            Decision::Allow { despite, .. } => despite.as_ref(),
            Decision::Deny { reason, .. } => Some(reason),
            Decision::NotKnownYet => None,
        }
    }

    fn quorum(&self) -> Option<&Quorum> {
        match &self.decision {
            Decision::Deny { who_may_approve, .. } => who_may_approve.as_ref(),
            Decision::Allow { .. } | Decision::NotKnownYet => None,
        }
    }

    fn transitions(&self) -> &[Transition] {
        match &self.decision {
            Decision::Allow { transitions, .. } | Decision::Deny { transitions, .. } => transitions,
            Decision::NotKnownYet => &[],
        }
    }

    fn answered_plans(&self) -> &[PlanId] {
        let answered = self.transitions().iter().find_map(|transition| match transition {
            Transition::AnswerTo(plans) => Some(&plans[..]),
            _ => None,
        });
        answered.unwrap_or_default()
    }

    fn used_denial(&self) -> Option<CheckId> {
        let denial = self.history.approved_denial.as_ref()?;
        self.authority()?.plans.contains(&denial.id.plan()).then_some(denial.id)
    }

    fn pull(&self) -> Option<PullNumber> {
        self.history.pull().or(self.rows.uploaded_for)
    }

    /// The pull requests whose comments show this check.
    fn pulls_to_publish(&self) -> Vec<PullNumber> {
        let answered = self.history.plans.iter().filter(|plan| self.answered_plans().contains(&plan.id));
        answered.map(|plan| plan.pull).chain(self.pull()).collect()
    }
}

impl Checks {
    pub(super) async fn record(
        &self,
        mut tx: PgTransaction<'static>,
        case: Case<'_>,
        compared: Comparisons,
    ) -> Result<Report> {
        let Case { request, reading, rows, .. } = case;
        let key = self.contents.digest_key();
        // People who approve a denial approve exactly this plan, so it is kept.
        let encode = |approved: &[Approved]| stored::encode(&parity::for_storage(approved, &reading.plan, key));
        let denied_plan = case.quorum().map(|_| compared.baseline.compute(reading, encode));
        let report = self.report(&mut tx, &case, compared).await?;
        let json = serde_json::to_vec(&report).map_err(Error::internal)?;
        let quorum = serde_json::to_vec(&case.quorum()).map_err(Error::internal)?;
        let stack = rows.stack.id;
        let identity = [&stack.0.to_le_bytes(), request.commit.0.as_bytes(), &json, &quorum];
        let digest = denied_plan.as_ref().map(|_| key.bytes(&identity.concat()).0);
        if let Some(digest) = &digest
            && let Some(first) = self.same_denial(&mut tx, digest, reading).await?
        {
            let cause = Cause { check: first, verdict: report.verdict, stack, commit: &request.commit };
            transitions::write(&mut tx, &cause, case.transitions()).await?;
            tx.commit().await?;
            return Ok(self.contents.with_id(report, first));
        }

        let id = CheckId(Uuid::now_v7());
        let check = NewCheck {
            id,
            repository: request.repository.id,
            stack,
            commit: &request.commit,
            pull: case.pull(),
            verdict: report.verdict,
            allowed: report.allowed,
            enforced: report.enforced,
            authority: case.authority(),
            approved_check: case.used_denial(),
            sealed_report: &self.contents.seal_report(id, &json),
            asked_by: &request.caller.name(),
            audit_action: match (report.allowed, report.enforced) {
                (true, _) => "check.allowed",
                (false, true) => "check.denied",
                (false, false) => "check.reported",
            },
            quorum: case.quorum(),
            digest: digest.as_ref().map(|digest| &digest[..]),
            plans: case.answered_plans(),
        };
        checks::insert(&mut tx, &check).await?;
        folders::remember_root(&mut tx, &case).await?;
        if let Some(plan) = &denied_plan {
            plans::save_contents(&mut tx, id.plan(), &self.contents.seal_plan(id.plan(), plan)).await?;
        }
        if report.verdict == Verdict::Mismatch {
            checks::count_causes(&mut tx, stack, causes(&report)).await?;
        }
        let cause = Cause { check: id, verdict: report.verdict, stack, commit: &request.commit };
        transitions::write(&mut tx, &cause, case.transitions()).await?;
        self.notifier
            .commit_with_jobs(tx, self.notifier.publications(&request.repository, case.pulls_to_publish()))
            .await?;

        let commit = request.commit.as_str();
        tracing::info!(repository = request.repository.name, stack = request.stack, commit, verdict = %report.verdict, %id, "check");
        Ok(self.contents.with_id(report, id))
    }

    /// A job that is run again gets the denial that it got before, with the approvals that this has so far.
    async fn same_denial(&self, db: &mut Db, digest: &[u8], reading: &Reading) -> Result<Option<CheckId>> {
        for id in checks::open_denials(db, digest).await? {
            let Some(denied) = self.contents.plan_on(db, id.plan()).await? else { continue };
            if self.contents.compare(&denied, &reading.plan, Rules::built_in()).verdict == Verdict::Match {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    async fn report(&self, db: &mut Db, case: &Case<'_>, compared: Comparisons) -> Result<Report> {
        let Case { request, reading, .. } = case;
        let Comparisons { baseline, with_baseline, with_denial } = compared;
        let comparison = with_denial.filter(|_| case.used_denial().is_some()).unwrap_or(with_baseline);
        let mut report = baseline.compute(reading, |approved| match case.reason() {
            Some(Reason::Mismatch) => {
                let key = self.contents.digest_key();
                let rule =
                    parity::suggest_rule(&comparison.differences, approved, (*reading).into(), &baseline.rules, key);
                Report { suggested_rule: rule, ..Report::limited(comparison) }
            }
            // The differences would mislead, as the plans that were compared are not the ones that count.
            Some(reason) if matches!(reason.verdict(), Verdict::Superseded | Verdict::HistoryUnknown) => {
                Report::plain(reason.verdict(), String::new())
            }
            _ => Report::limited(comparison),
        });
        report.enforced = case.mode == Mode::Enforce;
        report.authority = case.authority().cloned();

        let Some(reason) = case.reason() else { return Ok(report) };
        let other_stacks = match reason {
            Reason::NoPlan => {
                stacks::others_with_plans(db, request.repository.id, case.rows.stack.id, &request.commit).await?
            }
            _ => Vec::new(),
        };
        report.allowed = false;
        report.verdict = reason.verdict();
        report.message = explain::message(request, reason, &other_stacks).unwrap_or(report.message);
        report.remedy = explain::remedy(request, reason, case.quorum(), case.pull()).or(report.remedy);
        Ok(report)
    }
}

fn causes(report: &Report) -> Vec<DenialCause> {
    let clipped = |text: &str| clip(&printable(text), 300).into_owned();
    let differences = report.differences.iter().take(MOST_CAUSES);
    differences
        .map(|it| DenialCause { address: clipped(&without_keys(&it.address)), path: clipped(&it.path) })
        .collect()
}
