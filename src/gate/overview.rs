//! All that is known about one pull request, for its comment, its page and the API.

use std::collections::BTreeSet;

use serde::Serialize;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Gate;
use super::access::Caller;
use super::pulls::{by_stack, current_plan};
use crate::error::{Error, Result};
use crate::store::audit::AuditEntry;
use crate::store::checks::{self, CheckRow};
use crate::store::lists::{self, Filter};
use crate::store::plans::{self, PlanRow};
use crate::store::pulls::{Pull, PullKey};
use crate::store::repositories::Repository;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StackState {
    /// It is expected, or it uploaded for an earlier commit or base branch.
    AwaitingPlan,
    NotApproved,
    Approved,
    NoChanges,
}

#[derive(Serialize, ToSchema)]
pub struct StackOverview {
    pub stack: String,
    pub state: StackState,
    /// The current plan.
    pub plan: Option<PlanRow>,
    /// The latest check.
    pub check: Option<CheckRow>,
}

#[derive(Serialize, ToSchema)]
pub struct PullOverview {
    pub repository: String,
    pub number: i64,
    /// Null without a GitHub App.
    pub pull: Option<Pull>,
    pub stacks: Vec<StackOverview>,
    /// Every upload, oldest first.
    pub plans: Vec<PlanRow>,
    /// The latest 1,000 checks, oldest first.
    pub checks: Vec<CheckRow>,
    /// The latest 1,000 audit entries, oldest first.
    pub timeline: Vec<AuditEntry>,
}

impl StackOverview {
    pub fn is_ready(&self) -> bool {
        matches!(self.state, StackState::Approved | StackState::NoChanges)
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

    pub fn current_plans(&self) -> Vec<Uuid> {
        self.stacks.iter().filter_map(|stack| Some(stack.plan.as_ref()?.id)).collect()
    }
}

impl Gate {
    /// Without the timeline.
    pub async fn overview(&self, repository: &Repository, number: i64) -> Result<PullOverview> {
        let (key, db) = (PullKey { repository: repository.id, number }, &mut *self.store.db().await?);
        let (pull, plans, checks) =
            (key.get(db).await?, plans::of_pull(db, key).await?, checks::of_pull(db, key).await?);
        if pull.is_none() && plans.is_empty() {
            return Err(Error::not_found("pull request"));
        }
        let uploads = by_stack(&plans);
        let expected =
            pull.as_ref().filter(|it| it.expected_commit.as_ref() == Some(&it.head)).map(|it| &it.expected_stacks);
        let checked = checks.iter().filter(|check| {
            check.pull == Some(number) && !(check.allowed && check.plans.is_empty() && check.approved_check.is_none())
        });
        let names = uploads.keys().copied().chain(expected.into_iter().flatten().map(String::as_str));
        let names: BTreeSet<_> = names.chain(checked.map(|check| check.stack.as_str())).collect();
        let stack = |name: &str| {
            let uploads = uploads.get(name).map_or(&[][..], Vec::as_slice);
            let plan = pull.as_ref().map_or(uploads.last().copied(), |pull| current_plan(pull, uploads));
            let check = checks.iter().rev().find(|check| check.stack == name);
            let state = match plan {
                // Once the expected stacks are named, one that the pull request no longer touches drops out.
                None if check.is_none() && expected.is_some_and(|names| names.iter().all(|it| it != name)) => {
                    return None;
                }
                None => StackState::AwaitingPlan,
                Some(plan) if plan.summary.is_empty() => StackState::NoChanges,
                Some(plan) if plan.approved => StackState::Approved,
                Some(_) => StackState::NotApproved,
            };
            Some(StackOverview { stack: name.to_owned(), state, plan: plan.cloned(), check: check.cloned() })
        };
        let stacks = names.into_iter().filter_map(stack).collect();
        Ok(PullOverview {
            repository: repository.name.clone(),
            number,
            pull,
            stacks,
            plans,
            checks,
            timeline: Vec::new(),
        })
    }

    pub async fn overview_with_timeline(&self, caller: &Caller, repository: &str, number: i64) -> Result<PullOverview> {
        let repository =
            self.readable(caller, Some(repository)).await?.pop().ok_or_else(|| Error::not_found("pull request"))?;
        let overview = self.overview(&repository, number).await?;
        let filter =
            Filter { repositories: Some(vec![repository.id]), pull: Some(number), limit: 1000, ..Filter::default() };
        let timeline = lists::audit(&mut *self.store.db().await?, &filter).await?.items.into_iter().rev().collect();
        Ok(PullOverview { timeline, ..overview })
    }
}
