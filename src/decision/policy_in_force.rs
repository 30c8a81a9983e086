//! The policy that a check goes by. No pull request gains from its own change to the policy, so several may hold at once.

use std::sync::Arc;

use time::OffsetDateTime;

use super::{Placement, PlanState, StackHistory};
use crate::policy::{Mode, Policy, StackFiles};
use crate::rules::Rules;

pub struct PolicyInForce {
    /// As it stood before the commit was merged.
    before_commit: Arc<Policy>,
    /// As it stood before each pull request that changed it, and whose plan this apply would be the first to carry out.
    before_pending: Vec<Arc<Policy>>,
    /// Or an old job could apply anything under the policy of its day.
    latest: Arc<Policy>,
}

impl PolicyInForce {
    pub fn new(history: &StackHistory) -> Self {
        let latest = history.latest_policy.clone();
        let newest_known = history.changes.iter().rev().find_map(|change| change.policy.clone());
        let before_commit = match history.placement {
            Placement::OnBranch(_) => newest_known.unwrap_or_else(|| latest.clone()),
            Placement::WithoutApp | Placement::BeforeMerge | Placement::OffBranch(_) | Placement::Unknown => {
                latest.clone()
            }
        };
        let unused = history.plans.iter().filter(|it| matches!(it.state, PlanState::Unapproved | PlanState::Pending));
        let before_pending = unused.filter(|plan| plan.has_changes).filter_map(|plan| plan.replaced_policy.clone());
        Self { before_commit, before_pending: before_pending.collect(), latest }
    }

    /// Those that say how plans are compared.
    fn for_plans(&self) -> impl Iterator<Item = &Policy> {
        [&self.before_commit].into_iter().chain(&self.before_pending).map(Arc::as_ref)
    }

    /// Those that say who may approve, and whether denials are enforced.
    pub(super) fn for_people(&self) -> impl Iterator<Item = &Policy> {
        self.for_plans().chain([&*self.latest])
    }

    pub fn mode(&self) -> Mode {
        if self.for_people().all(|policy| policy.mode == Mode::Report) { Mode::Report } else { Mode::Enforce }
    }

    pub(super) fn before_commit(&self) -> &Policy {
        &self.before_commit
    }

    pub(super) fn problem(&self) -> Option<&String> {
        self.before_commit.problem.as_ref()
    }

    pub(super) fn too_old(&self, uploaded_at: OffsetDateTime, now: OffsetDateTime) -> Option<String> {
        self.for_plans().find_map(|policy| policy.too_old(uploaded_at, now))
    }

    pub(super) fn files(&self) -> StackFiles {
        self.before_pending.iter().fold(self.before_commit.files.clone(), |files, policy| files.union(&policy.files))
    }

    pub fn rules(&self) -> Rules {
        let mut rules = self.before_commit.rules.clone();
        rules.own.retain(|rule| self.before_pending.iter().all(|policy| policy.rules.own.contains(rule)));
        rules
    }
}
