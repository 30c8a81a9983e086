//! Turns a check's rows into the history that the decision takes.

use std::sync::Arc;

use foldhash::HashMap;
use time::OffsetDateTime;

use super::rows::Rows;
use super::{Checks, Request};
use crate::decision::{ApprovedDenial, Change, Clock, Files, MergedPlan, Origin, PlanState, StackHistory, Stage};
use crate::gate::policies::Policies;
use crate::gate::questions::Pending;
use crate::github::oidc::Claims;
use crate::ids::Position;
use crate::parity::Undone;
use crate::policy::Policy;
use crate::store::changes::{ChangeRow, OriginKind};
use crate::store::history::UnspentRow;
use crate::store::repositories::PolicyText;

struct Builder<'a> {
    request: &'a Request<'a>,
    rows: &'a Rows,
    policies: &'a Policies,
    /// Most changes were made under the same file.
    resolved: HashMap<PolicyText, Arc<Policy>>,
}

impl Checks {
    /// Nothing counts as undone until [`Self::note_undone`] has looked.
    pub(super) fn history(&self, request: &Request, rows: &Rows, pending: Option<&Pending>) -> StackHistory {
        let mut builder = Builder { request, rows, policies: &self.policies, resolved: HashMap::default() };
        let latest_policy = builder.policy(request.repository.latest_policy());
        let position = |plan: &UnspentRow| plan.position.unwrap_or(rows.through);
        let mut plans: Vec<_> =
            rows.plans.iter().map(|plan| builder.plan(plan, position(plan), Stage::Merged)).collect();
        let mut changes: Vec<_> = rows.changes.iter().map(|change| builder.change(change)).collect();
        changes.extend(rows.unknown.iter().map(|commit| Change {
            commit: commit.sha.clone(),
            position: commit.position,
            origin: Origin::Unknown,
            files: Files::Unknown,
            policy: None,
        }));
        changes.sort_by_key(|change| change.position);

        // They count as if they were merged in this order.
        for (position, pull) in (rows.through.0 + 1..).map(Position).zip(&rows.unmerged) {
            plans.extend(pull.plan.iter().map(|plan| builder.plan(plan, position, pull.stage)));
            changes.push(Change {
                commit: pull.head.clone(),
                position,
                origin: Origin::Pull { number: pull.number, stage: pull.stage, review: pull.review.clone() },
                files: Files::Unknown,
                policy: Some(latest_policy.clone()),
            });
        }

        let approved_denial = rows.denial.as_ref().map(|denial| ApprovedDenial {
            id: denial.id,
            approvals: denial.approvals.0.clone(),
            is_used: denial.is_used,
            undone: Undone::No,
        });
        StackHistory {
            commit: request.commit.clone(),
            placement: rows.placement,
            order: rows.order,
            plans,
            changes,
            last_apply: rows.last_apply,
            cleared_through: rows.cleared_through,
            denied_at: rows.denied_at.clone(),
            followed_after: rows.followed_after,
            approved_denial,
            other_stacks: Arc::default(),
            started_by: request.claims().and_then(Claims::started_by),
            unanswered: pending.map(|pending| pending.unanswered.clone()),
            latest_policy,
            clock: Clock { now: OffsetDateTime::now_utc(), give_up_after: self.questions.give_up_after },
        }
    }
}

impl Builder<'_> {
    fn policy(&mut self, file: PolicyText) -> Arc<Policy> {
        let resolve = |file: &PolicyText| self.policies.resolve(&self.request.repository, self.request.stack, file);
        self.resolved.entry(file).or_insert_with_key(resolve).clone()
    }

    fn plan(&mut self, row: &UnspentRow, position: Position, stage: Stage) -> MergedPlan {
        let state = match (row.approved, &row.allowed_commit) {
            (false, _) => PlanState::Unapproved,
            (true, None) => PlanState::Pending,
            (true, Some(commit)) => PlanState::Allowed { at: commit.clone() },
        };
        let replaced_file = row.frozen_policy.clone().filter(|_| row.changes_policy == Some(true));
        let replaced_file = replaced_file.map(|text| PolicyText { text, last_valid: row.frozen_valid_policy.clone() });
        MergedPlan {
            id: row.id,
            pull: row.pull,
            stage,
            state,
            approvals: row.approvals.0.clone(),
            notes: row.notes.clone(),
            has_changes: !row.empty,
            has_blind_spots: row.blind,
            uploaded_at: row.uploaded_at,
            head: row.commit.clone(),
            base: row.base.clone(),
            merge_commit: row.merge_commit.clone(),
            position,
            base_position: row.base_position,
            reviewed_position: row.reviewed_position,
            code_review: row.code_review.clone().map(|json| json.0),
            replaced_policy: replaced_file.map(|file| self.policy(file)),
            undone: Undone::No,
        }
    }

    fn change(&mut self, row: &ChangeRow) -> Change {
        let is_inside = |position: Position| row.first_position <= position && position < row.last_position;
        let ends_later = is_inside(self.rows.through);
        let origin = match (row.origin, row.pull, row.code_review.clone()) {
            (OriginKind::Merge, Some(number), Some(review)) if ends_later => {
                Origin::PartOfPull { number, review: review.0 }
            }
            (OriginKind::Merge, Some(number), Some(review)) => {
                Origin::Pull { number, stage: Stage::Merged, review: review.0 }
            }
            (OriginKind::Merge, _, _) => Origin::DirectPush { pushers: vec![None] },
            (OriginKind::Push, _, _) => Origin::DirectPush { pushers: row.pushers.0.clone() },
            (OriginKind::Skipped, _, _) => Origin::Skipped,
        };
        // Its files are those of the whole. A part of it may touch others, which the rest puts back.
        let bases = self.rows.plans.iter().filter_map(|plan| plan.reviewed_position);
        let is_cut =
            ends_later || self.rows.last_apply.into_iter().chain(self.rows.cleared_through).chain(bases).any(is_inside);
        Change {
            commit: if ends_later { self.request.commit.clone() } else { row.last_commit.clone() },
            position: row.last_position.min(self.rows.through),
            origin,
            files: if is_cut { Files::Unknown } else { row.files() },
            policy: Some(self.policy(row.policy_before())),
        }
    }
}
