//! Reaches a verdict from the facts about a commit.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::baseline::Baseline;
use super::situation::{Placement, Question};
use super::{Gate, compute};
use crate::error::Result;
use crate::github::webhook::COMMAND;
use crate::parity::{self, Approved, Comparison, DifferenceKind, Standing, Verdict};
use crate::plan::{Plan, Reading, stored};
use crate::policy::Policy;
use crate::report::Report;
use crate::store::facts::StackHistory;
use crate::store::plans;

/// Stands for the check's id in a stored report, so that a retry's report reads the same.
pub const ID_PLACEHOLDER: &str = "CHECK_ID";
/// A plan may have been made this long before its upload.
const PLANNING_TIME: Duration = Duration::from_mins(10);

/// A verdict, and what follows from it if the apply goes ahead.
pub struct Decision {
    pub report: Report,
    pub approved_check: Option<Uuid>,
    pub spends: Vec<Uuid>,
    /// The plan to keep, if people may approve it.
    pub denied_plan: Option<Vec<u8>>,
}

impl From<Report> for Decision {
    fn from(report: Report) -> Self {
        Self { report, approved_check: None, spends: Vec::new(), denied_plan: None }
    }
}

/// One attempt at a verdict.
pub struct Case<'a> {
    pub gate: &'a Gate,
    pub question: &'a Question<'a>,
    pub reading: &'a Reading,
    pub place: Placement,
    pub facts: &'a StackHistory,
    pub policy: &'a Policy,
    pub baseline: Baseline<'a>,
}

impl Case<'_> {
    fn compute<T>(&self, baseline: &[Approved], work: impl FnOnce() -> T) -> T {
        compute(self.reading.is_large() || baseline.iter().any(|it| it.plan.is_large()), work)
    }

    fn compare(&self, baseline: &[Approved]) -> Comparison {
        self.compute(baseline, || {
            parity::compare(baseline, self.reading.into(), &self.policy.rules, &self.gate.vault.digests)
        })
    }

    async fn load(&self, ids: impl IntoIterator<Item = Uuid>) -> Result<Vec<Arc<Plan>>> {
        let mut plans = Vec::new();
        for id in ids {
            // What retention has removed authorizes nothing.
            plans.push(self.gate.plan_if_kept(id).await?.unwrap_or_default());
        }
        Ok(plans)
    }

    pub async fn decide(&self, policy_problem: Option<String>) -> Result<Decision> {
        let plan = &self.reading.plan;
        if plan.errored {
            return Ok(Report::new(self.compare(&[])).into());
        }
        if (self.facts.removed.is_some() || self.facts.superseded) && !plan.effects.is_empty() {
            return Ok(self.superseded().into());
        }
        if let Some(check) = self.facts.approved_check {
            let comparison = self.compare(&[Approved::pending(&*self.gate.plan(check).await?)]);
            if comparison.verdict.allows() {
                return Ok(Decision { approved_check: Some(check), ..Report::new(comparison).into() });
            }
        }
        let members = &self.baseline.approved;
        let plans = self.load(members.iter().map(|member| member.candidate.id).collect::<Vec<_>>()).await?;
        let mut baseline = Vec::new();
        for (member, plan) in members.iter().zip(&plans) {
            baseline.push(Approved { plan, standing: member.standing, commits: &member.commits });
        }
        let mut comparison = self.compare(&baseline);
        let earlier = self.load(self.allowed_before(&comparison).await?).await?;
        if !earlier.is_empty() {
            baseline
                .extend(earlier.iter().map(|plan| Approved { standing: Standing::Spent, ..Approved::pending(plan) }));
            comparison = self.compare(&baseline);
        }
        let usage = || members.iter().zip(&comparison.usage);
        let unreviewed =
            usage().filter(|(_, it)| it.appears).find_map(|(it, _)| self.baseline.unreviewed_code(it.candidate));
        let gone =
            usage().filter(|(member, it)| member.standing == Standing::Allowed && !it.appears && !it.outstanding);
        let spends = gone.map(|(member, _)| member.candidate.id).collect();
        let outstanding = comparison.usage.iter().any(|it| it.outstanding);
        let (rules, key) = (&self.policy.rules, &self.gate.vault.digests);
        let mut report = self.compute(&baseline, || {
            let suggested_rule =
                parity::suggest_rule(&comparison.differences, &baseline, self.reading.into(), rules, key);
            Report { suggested_rule, ..Report::new(comparison) }
        });
        if let Some((verdict, message)) = self.other_verdict(&report, policy_problem, unreviewed).await? {
            (report.verdict, report.allowed, report.message, report.suggested_rule) = (verdict, false, message, None);
        }
        // An empty plan that proves nothing, as with `-target`, must not count as the apply.
        let spends = if report.verdict == Verdict::NoChanges && !outstanding {
            members.iter().map(|it| it.candidate.id).collect()
        } else {
            spends
        };
        let denied_plan = (!report.allowed)
            .then(|| self.compute(&baseline, || stored::encode(&*parity::for_storage(&baseline, plan, key))));
        report.remedy = denied_plan.as_ref().map(|_| self.remedy());
        Ok(Decision { report, approved_check: None, spends, denied_plan })
    }

    /// The plans whose applies may explain why approved effects are missing, or are out of date.
    async fn allowed_before(&self, comparison: &Comparison) -> Result<Vec<Uuid>> {
        let members = || self.baseline.approved.iter().map(|member| member.candidate);
        let may_help = comparison
            .differences
            .iter()
            .any(|it| matches!(it.kind, DifferenceKind::Missing | DifferenceKind::Conflict));
        let Some(oldest) =
            members().map(|plan| plan.uploaded_at).min().filter(|_| may_help && self.place != Placement::Unlinked)
        else {
            return Ok(Vec::new());
        };
        let db = &mut *self.gate.store.db().await?;
        let ids = plans::allowed_since(db, self.facts.stack_id, self.question.commit, oldest - PLANNING_TIME).await?;
        Ok(ids.into_iter().filter(|id| members().all(|plan| plan.id != *id)).collect())
    }

    /// The verdicts that only the service can give.
    async fn other_verdict(
        &self,
        report: &Report,
        problem: Option<String>,
        unreviewed: Option<String>,
    ) -> Result<Option<(Verdict, String)>> {
        let Question { repository, stack, commit, .. } = *self.question;
        Ok(match (problem, unreviewed, self.baseline.unapproved.last()) {
            _ if report.verdict == Verdict::NoChanges => None,
            (Some(problem), ..) => Some((Verdict::NotApproved, problem)),
            (_, Some(what), _) if report.allowed => Some((
                Verdict::UnreviewedCode,
                format!("The plan matches, but it has blind spots, and since its review {what}."),
            )),
            _ if report.allowed => None,
            (.., Some((plan, why))) => {
                let message = format!("The plan {} of pull request {} is not approved. {why}", plan.id, plan.pull);
                Some((Verdict::NotApproved, message.trim_end().to_owned()))
            }
            // A plan without changes was reviewed too, and this one differs from it.
            _ if self.baseline.approved.is_empty() && !self.facts.candidates.iter().any(|plan| plan.empty) => {
                let others = plans::stacks_with_plans(
                    &mut *self.gate.store.db().await?,
                    repository.id,
                    self.facts.stack_id,
                    commit,
                )
                .await?;
                let mut message = match self.place {
                    Placement::Elsewhere(why) => format!("This commit {why} ({}).", self.question.branch),
                    _ => format!("The stack {stack} has no approved plan that is still to be applied at this commit."),
                };
                if !others.is_empty() {
                    message = format!("{message} These stacks have one: {}.", others.join(", "));
                }
                Some((Verdict::NoPlan, message))
            }
            _ => None,
        })
    }

    fn superseded(&self) -> Report {
        let (message, remedy) = match self.facts.removed.is_some() {
            true => (
                "A force-push removed a commit of this stack that was allowed.",
                "Have an admin reset the stack, then run again.",
            ),
            false => (
                "A later commit of this stack was allowed, and this apply could undo it.",
                "Run the job of the newest commit.",
            ),
        };
        Report { remedy: Some(remedy.to_owned()), ..Report::plain(Verdict::Superseded, message.to_owned()) }
    }

    pub fn pull(&self) -> Option<i64> {
        self.facts.pull.or(self.facts.candidates.last().map(|plan| plan.pull))
    }

    fn remedy(&self) -> String {
        let how = match (self.place, self.pull()) {
            (Placement::Unlinked | Placement::Elsewhere(_), _) => {
                format!("an admin approves it with POST /v1/checks/{ID_PLACEHOLDER}/approvals")
            }
            (_, Some(pull)) => {
                format!("a reviewer comments \"{COMMAND} approve {ID_PLACEHOLDER}\" on pull request {pull}")
            }
            (_, None) => "a reviewer approves it on the check's page".to_owned(),
        };
        format!("If this plan is right, {how}, and the job can run again. If not, remove the cause and plan again.")
    }
}
