//! Answers an apply job: may this plan go ahead?

use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::Gate;
use super::baseline::Baseline;
use super::situation::{Placement, Question};
use super::verdict::Case;
use crate::error::{Code, Error, Result};
use crate::plan::{Exports, Reading, stored};
use crate::policy::{Mode, Policy};
use crate::report::Report;
use crate::store::commits::Branch;
use crate::store::facts::StackHistory;
use crate::store::plans;
use crate::store::signals::Signal;

/// How often a waiting check looks again when no signal comes.
const POLL: Duration = Duration::from_secs(2);
/// Past this, an attempt is stuck on the database or on GitHub.
const ATTEMPT_TIME: Duration = Duration::from_secs(45);

impl Gate {
    /// For up to `wait`, waits for an answer that is not known yet, or for a denial to be approved.
    pub async fn check(
        &self,
        question: &Question<'_>,
        reading: &Reading,
        wait: Duration,
        stopping: impl Future<Output = ()>,
    ) -> Result<Report> {
        let (deadline, mut signals) = (Instant::now() + wait, self.signals.subscribe());
        tokio::pin!(stopping);
        loop {
            let stuck = |_| Code::NotKnownYet.because("Reaching a verdict is taking too long. Try again.");
            let answer =
                tokio::time::timeout(ATTEMPT_TIME, self.attempt(question, reading)).await.map_err(stuck).flatten();
            let may_change = match &answer {
                Ok(report) => !report.goes_ahead() && report.verdict.is_approvable(),
                Err(error) => error.retry_after.is_some(),
            };
            if !may_change || Instant::now() >= deadline {
                return answer;
            }
            let ours = Signal::Repository(question.repository.id);
            let signalled = async { while signals.recv().await.is_ok_and(|signal| signal != ours) {} };
            tokio::select! {
                () = signalled => signals = signals.resubscribe(),
                () = tokio::time::sleep_until(deadline.min(Instant::now() + POLL)) => {}
                () = &mut stopping => return answer,
            }
        }
    }

    async fn attempt(&self, question: &Question<'_>, reading: &Reading) -> Result<Report> {
        let Question { repository, stack, commit, .. } = *question;
        let _turn = self.lock(repository.id, &format!("stack {stack}")).await;
        loop {
            let needs_no_plan = reading.plan.errored || reading.plan.effects.is_empty();
            let (place, facts) = match self.locate(question).await {
                Err(error) if needs_no_plan && matches!(error.code, Code::NotKnownYet | Code::GithubUnavailable) => (
                    Placement::Elsewhere("is not known yet"),
                    StackHistory { candidates: Vec::new(), ..self.facts(question, commit).await? },
                ),
                known => known?,
            };
            let (policy, problem) = self.policy_of_check(question, &facts);
            let baseline = Baseline::new(&facts, commit, &policy);
            let case = Case { gate: self, question, reading, place, facts: &facts, policy: &policy, baseline };
            if let Some(report) = case.record(case.decide(problem).await?).await? {
                return Ok(report);
            }
        }
    }

    /// The policy from before the commit was merged, and the sentence that denies if it is invalid.
    fn policy_of_check(&self, question: &Question, facts: &StackHistory) -> (Policy, Option<String>) {
        let (repository, read) =
            (question.repository, |text: &str| self.policy(question.repository, question.stack, text));
        let (mut policy, problem) = read(facts.policy.as_ref().unwrap_or(&repository.policy));
        // Or an old job from the days of report mode could apply anything.
        if policy.mode == Mode::Report {
            policy.mode = read(&repository.policy).0.mode;
        }
        // No pull request gains from its own change to the policy, even when its apply is a later one's.
        let pending = facts.candidates.iter().filter(|plan| !plan.empty && plan.allowed_commit.is_none());
        let earlier = pending.filter_map(|plan| plan.policy_before.as_deref());
        (earlier.fold(policy, |policy, text| policy.tightened_by(&read(text).0)), problem)
    }

    /// The exported values of the newest approved plan that was merged up to a commit, and its id.
    pub async fn approved_values(&self, question: &Question<'_>) -> Result<(Uuid, Exports)> {
        let (place, facts) = self.locate(question).await?;
        let db = &mut *self.store.db().await?;
        let unmerged =
            facts.candidates.iter().rev().find(|plan| plan.merge_commit.is_none() && (plan.approved || plan.empty));
        let branch = Branch { repository: question.repository.id, name: &question.branch };
        let id = match (unmerged, facts.position) {
            (Some(plan), _) => Some(plan.id),
            (None, _) if place == Placement::Unlinked => {
                plans::approved_for(db, facts.stack_id, question.commit).await?
            }
            (None, Some(position)) => plans::newest_approved(db, branch, facts.stack_id, position).await?,
            (None, None) => None,
        };
        let none = || {
            Code::NoApprovedPlan
                .because("No approved plan of this stack is merged up to this commit. Check `stack` and `commit`.")
        };
        let id = id.ok_or_else(none)?;
        let bytes = self.vault.open(&super::binding(id, "exports"), &plans::exports(db, id).await?)?;
        Ok((id, stored::decode(&bytes).map_err(Error::internal)?))
    }
}
