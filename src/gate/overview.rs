//! What people look at: all that is known about one pull request, and how two stored plans differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::access::{Access, Caller};
use super::compute;
use super::contents::{Contents, removed};
use super::policies::Policies;
use super::reviews::{by_stack, current_plan};
use crate::api::Scope;
use crate::decision::{PullState, StackState};
use crate::error::{Code, Error, Result};
use crate::ids::{CheckId, PlanId, PullNumber};
use crate::plan::Plan;
use crate::policy::Policy;
use crate::report::Report;
use crate::store::Store;
use crate::store::audit::AuditRow;
use crate::store::checks::{self, CheckRow};
use crate::store::lists::{self, Filter};
use crate::store::plans::{self, PlanRow};
use crate::store::pulls::{PullKey, PullRow};
use crate::store::repositories::RepositoryRow;

pub struct StackOverview {
    pub stack: String,
    pub state: StackState,
    /// The current plan.
    pub plan: Option<PlanRow>,
    /// The latest check.
    pub check: Option<CheckRow>,
}

/// Lists are oldest first.
pub struct PullOverview {
    pub repository: String,
    pub number: PullNumber,
    /// `None` without a GitHub App.
    pub pull: Option<PullRow>,
    pub stacks: Vec<StackOverview>,
    pub plans: Vec<PlanRow>,
    pub checks: Vec<CheckRow>,
    pub timeline: Vec<AuditRow>,
}

impl StackOverview {
    fn new(stack: &str, plan: Option<&PlanRow>, check: Option<&CheckRow>) -> Self {
        let state = match plan {
            None => StackState::AwaitingPlan,
            Some(plan) if plan.summary.is_empty() => StackState::NoChanges,
            Some(plan) if plan.approved => StackState::Approved,
            Some(_) => StackState::NotApproved,
        };
        Self { stack: stack.to_owned(), state, plan: plan.cloned(), check: check.cloned() }
    }

    /// The state in a few words, without names.
    pub fn phrase(&self, merged: bool) -> &'static str {
        match self.state {
            StackState::AwaitingPlan if merged => "merged without a plan",
            StackState::AwaitingPlan => "waiting for a plan",
            StackState::NotApproved if merged => "merged without approval",
            StackState::NotApproved => "needs approval",
            StackState::Approved if self.plan.as_ref().is_some_and(|plan| plan.approvals.is_empty()) => {
                "merging approves it"
            }
            StackState::Approved => "approved",
            StackState::NoChanges => "nothing to approve",
        }
    }
}

impl PullOverview {
    pub fn is_merged(&self) -> bool {
        self.pull.as_ref().is_some_and(|pull| pull.merged_at.is_some())
    }

    pub fn current_plans(&self) -> Vec<PlanId> {
        self.stacks.iter().filter_map(|stack| Some(stack.plan.as_ref()?.id)).collect()
    }

    /// Whether a job has spoken for it, or it changes the policy file. Until then it gets no check run.
    pub fn is_announced(&self) -> bool {
        let by_itself = |pull: &PullRow| pull.changes_policy || pull.expected_commit.is_some();
        !self.stacks.is_empty() || !self.plans.is_empty() || self.pull.as_ref().is_some_and(by_itself)
    }

    pub fn state(&self) -> PullState {
        if self.pull.as_ref().is_some_and(|pull| pull.policy_problem.is_some()) {
            return PullState::InvalidPolicy;
        }
        PullState::of_stacks(&self.stacks.iter().map(|stack| stack.state).collect::<Vec<_>>())
    }
}

pub struct Overviews {
    pub(super) store: Store,
    pub(super) access: Arc<Access>,
    pub(super) policies: Arc<Policies>,
    pub(super) contents: Arc<Contents>,
}

/// The plan of an upload or of a denied check, and the policy that holds now for its stack.
struct StoredPlan {
    plan: Arc<Plan>,
    policy: Arc<Policy>,
}

impl Overviews {
    /// Without the timeline.
    pub async fn of_pull(&self, repository: &RepositoryRow, number: PullNumber) -> Result<PullOverview> {
        let key = PullKey { repository: repository.id, number };
        let db = &mut *self.store.db().await?;
        let pull = key.get(db).await?;
        let plans = plans::of_pull(db, key).await?;
        let checks = checks::of_pull(db, key).await?;
        if pull.is_none() && plans.is_empty() {
            return Err(Error::not_found("pull request"));
        }
        let stacks = stacks(number, pull.as_ref(), &plans, &checks);
        let repository = repository.name.clone();
        Ok(PullOverview { repository, number, pull, stacks, plans, checks, timeline: Vec::new() })
    }

    pub async fn with_timeline(&self, caller: &Caller, repository: &str, number: PullNumber) -> Result<PullOverview> {
        let readable = self.access.readable(caller, Some(repository)).await?.pop();
        let repository = readable.ok_or_else(|| Error::not_found("pull request"))?;
        let overview = self.of_pull(&repository, number).await?;
        let filter =
            Filter { repositories: Some(vec![repository.id]), pull: Some(number), limit: 1000, ..Filter::default() };
        let timeline = lists::audit(&mut *self.store.db().await?, &filter).await?.items.into_iter().rev().collect();
        Ok(PullOverview { timeline, ..overview })
    }

    /// Compares two stored plans, under the rules that hold now for the first one's stack.
    pub async fn diff(&self, caller: &Caller, approved: PlanId, current: PlanId) -> Result<Report> {
        let approved = self.stored_plan(caller, approved).await?;
        let current = self.stored_plan(caller, current).await?;
        let comparison = self.contents.compare(&approved.plan, &current.plan, &approved.policy.rules);
        Ok(compute(comparison.differences.len() > 100, || Report::limited(comparison)))
    }

    async fn stored_plan(&self, caller: &Caller, id: PlanId) -> Result<StoredPlan> {
        let policy = match self.access.check(caller, Scope::Read, CheckId(id.0)).await {
            Ok(check) if check.row.quorum.is_some() => self.policies.latest(&check.repository, &check.row.stack),
            Err(error) if error.code != Code::NotFound => return Err(error),
            _ => self
                .access
                .plan(caller, id)
                .await
                .map(|plan| self.policies.latest(&plan.repository, &plan.row.stack))?,
        };
        Ok(StoredPlan { plan: self.contents.plan(id).await?.ok_or_else(removed)?, policy })
    }
}

fn stacks(number: PullNumber, pull: Option<&PullRow>, plans: &[PlanRow], checks: &[CheckRow]) -> Vec<StackOverview> {
    let uploads = by_stack(plans);
    let expected = pull.filter(|it| it.expected_commit.as_ref() == Some(&it.head)).map(|it| &it.expected_stacks);
    let had_nothing_to_do =
        |check: &CheckRow| check.allowed && check.plans.is_empty() && check.approved_check.is_none();
    let checked = checks.iter().filter(|check| check.pull == Some(number) && !had_nothing_to_do(check));

    let mut names: BTreeSet<_> = uploads.keys().copied().collect();
    names.extend(expected.into_iter().flatten().map(String::as_str));
    names.extend(checked.map(|check| check.stack.as_str()));
    let stack = |name: &str| {
        let uploads = uploads.get(name).map_or(&[][..], Vec::as_slice);
        let plan = pull.map_or(uploads.last().copied(), |pull| current_plan(&pull.head, &pull.base_branch, uploads));
        let check = checks.iter().rfind(|check| check.stack == name);
        // Once the expected stacks are named, one that the pull request no longer touches drops out.
        let is_unexpected = expected.is_some_and(|names| names.iter().all(|it| it != name));
        (plan.is_some() || check.is_some() || !is_unexpected).then(|| StackOverview::new(name, plan, check))
    };
    names.into_iter().filter_map(stack).collect()
}
