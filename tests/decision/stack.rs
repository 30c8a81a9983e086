//! Builds a stack's history, and puts a decision into words.

use std::sync::Arc;
use std::time::Duration;

use planparity::decision::{
    ADMIN, Approval, ApprovalKind, ApprovedDenial, Baseline, Change, Clock, Compared, CurrentPlan, Decision, Files,
    MergedPlan, Order, Origin, Placement, PlanState, PolicyInForce, StackHistory, Stage, Unanswered, decide,
};
use planparity::ids::{CheckId, PlanId, Position, PullNumber, Sha};
use planparity::parity::{Undone, Usage, Verdict};
use planparity::policy::Policy;
use uuid::Uuid;

use crate::pull::Pull;
use crate::{at, person, policy};

/// Commits, pull requests and their plans are all numbered by their position. The stack was applied at 0.
#[derive(Clone)]
pub struct Stack {
    pub history: StackHistory,
    /// As it stands at the checked commit.
    policy: Arc<Policy>,
}

/// The plan that is checked.
#[derive(Clone)]
pub struct Current {
    verdict: Verdict,
    /// The approved plans of which it has no effect.
    without: Vec<i64>,
    has_phantom: bool,
    is_partial: bool,
    destroys: bool,
    equals_denial: bool,
}

pub fn current(verdict: Verdict) -> Current {
    Current {
        verdict,
        without: Vec::new(),
        has_phantom: false,
        is_partial: false,
        destroys: false,
        equals_denial: false,
    }
}

impl Current {
    pub fn without(mut self, plan: i64) -> Self {
        self.without.push(plan);
        self
    }

    pub fn with_phantom(self) -> Self {
        Self { has_phantom: true, ..self }
    }

    pub fn partial(self) -> Self {
        Self { is_partial: true, ..self }
    }

    pub fn destroying(self) -> Self {
        Self { destroys: true, ..self }
    }

    pub fn equal_to_denial(self) -> Self {
        Self { equals_denial: true, ..self }
    }
}

pub fn reviewed(plan: &'static str) -> Pull {
    Pull::by("author").plan(plan).approve("reviewer")
}

impl Stack {
    pub fn under(keys: &str) -> Self {
        let history = StackHistory {
            other_stacks: Default::default(),
            commit: "c0".into(),
            placement: Placement::OnBranch(Position(0)),
            order: Order::Latest,
            plans: Vec::new(),
            changes: Vec::new(),
            last_apply: Some(Position(0)),
            cleared_through: Some(Position(0)),
            denied_at: Vec::new(),
            followed_after: Position(0),
            approved_denial: None,
            started_by: None,
            unanswered: None,
            latest_policy: policy(keys),
            clock: Clock { now: at(1000), give_up_after: Duration::from_secs(240) },
        };
        Self { history, policy: policy(keys) }
    }

    pub fn new() -> Self {
        Self::under("")
    }

    fn tip(&self) -> Position {
        Position(self.history.changes.len() as i64)
    }

    pub fn change(mut self, origin: Origin, files: Files) -> Self {
        let position = self.tip().next();
        let policy = (!matches!(origin, Origin::Unknown)).then(|| self.policy.clone());
        self.history.commit = Sha(format!("c{position}"));
        self.history.placement = Placement::OnBranch(position);
        self.history.changes.push(Change { commit: self.history.commit.clone(), position, origin, files, policy });
        self
    }

    pub fn push(self, pusher: &str, file: &str) -> Self {
        self.change(Origin::DirectPush { pushers: vec![person(pusher)] }, Files::Listed(vec![file.to_owned()]))
    }

    /// Its plan, if it has one, was made on the tip.
    pub fn merge(self, pull: Pull) -> Self {
        let base = self.tip().0;
        self.merge_planned_on(base, pull)
    }

    pub fn merge_planned_on(self, base: i64, pull: Pull) -> Self {
        self.add(Position(base), &pull.merge(), Stage::Merged)
    }

    pub fn before_merge(self, pull: Pull, stage: Stage) -> Self {
        let base = self.tip();
        self.add(base, &pull, stage).placed(Placement::BeforeMerge)
    }

    fn add(mut self, base: Position, pull: &Pull, stage: Stage) -> Self {
        let position = self.tip().next();
        let number = PullNumber(position.0);
        if let Some(text) = pull.current_plan() {
            let assessment = pull.assess(&self.policy);
            self.history.plans.push(MergedPlan {
                id: PlanId(Uuid::from_u128(position.0 as u128)),
                pull: number,
                stage,
                state: if assessment.approved { PlanState::Pending } else { PlanState::Unapproved },
                approvals: assessment.approvals,
                notes: assessment.notes,
                has_changes: !text.is_empty(),
                has_blind_spots: text.contains('?'),
                uploaded_at: at(0),
                head: Sha(format!("head of {number}")),
                base: Some(Sha(format!("c{base}"))),
                merge_commit: Some(Sha(format!("c{position}"))),
                position,
                base_position: Some(base),
                reviewed_position: Some(base),
                code_review: Some(pull.code_review()),
                replaced_policy: None,
                undone: Undone::No,
            });
        }
        self.change(Origin::Pull { number, stage, review: pull.code_review() }, pull.files())
    }

    /// The last change was to the policy file.
    pub fn now_under(mut self, policy: Arc<Policy>) -> Self {
        let tip = self.tip();
        if let Some(plan) = self.history.plans.last_mut().filter(|plan| plan.position == tip) {
            plan.replaced_policy = Some(self.policy.clone());
        }
        self.policy = policy.clone();
        self.later_under(policy)
    }

    /// The policy file changed after the checked commit.
    pub fn later_under(mut self, policy: Arc<Policy>) -> Self {
        self.history.latest_policy = policy;
        self
    }

    /// A check of the tip was allowed, and no outcome was reported.
    pub fn allowed(mut self) -> Self {
        for plan in self.history.plans.iter_mut().filter(|plan| plan.state == PlanState::Pending) {
            plan.state = PlanState::Allowed { at: self.history.commit.clone() };
        }
        self.history.cleared_through = Some(self.tip());
        self.with_empty_plan()
    }

    /// The tip's plan had no changes, and there is unreviewed code.
    pub fn with_empty_plan(mut self) -> Self {
        self.history.last_apply = Some(self.tip());
        self
    }

    pub fn denied(mut self) -> Self {
        self.history.denied_at.push(self.tip());
        self
    }

    pub fn never_applied(mut self) -> Self {
        self.history.last_apply = None;
        self.history.cleared_through = None;
        self
    }

    pub fn applied(mut self) -> Self {
        self.history.plans.clear();
        self.allowed()
    }

    pub fn undone(mut self, undone: Undone) -> Self {
        self.history.plans.iter_mut().for_each(|plan| plan.undone = undone);
        self.history.approved_denial.iter_mut().for_each(|denial| denial.undone = undone);
        self
    }

    pub fn approved_by_admin(mut self) -> Self {
        let plan = self.history.plans.last_mut().unwrap();
        plan.state = PlanState::Pending;
        plan.approvals = vec![Approval::new(ApprovalKind::Admin, &person(ADMIN).unwrap(), at(0))];
        self
    }

    pub fn with_denial(mut self, kind: ApprovalKind, approver: &str) -> Self {
        let approvals = vec![Approval::new(kind, &person(approver).unwrap(), at(0))];
        let denial = ApprovedDenial { id: CheckId(Uuid::max()), approvals, is_used: false, undone: Undone::No };
        self.history.approved_denial = Some(denial);
        self
    }

    pub fn denial_used(mut self) -> Self {
        self.history.approved_denial.as_mut().unwrap().is_used = true;
        self
    }

    pub fn placed(mut self, placement: Placement) -> Self {
        self.history.placement = placement;
        self
    }

    pub fn ordered(mut self, order: Order) -> Self {
        self.history.order = order;
        self
    }

    pub fn started_by(mut self, login: &str) -> Self {
        self.history.started_by = person(login);
        self
    }

    pub fn hours_later(mut self, hours: u64) -> Self {
        self.history.clock.now += Duration::from_hours(hours);
        self
    }

    pub fn unanswered_for(mut self, seconds: u64) -> Self {
        let since = self.history.clock.now - Duration::from_secs(seconds);
        self.history.unanswered = Some(Unanswered { question: "why".to_owned(), since });
        self
    }

    /// A plan that would match doesn't if one of its effects has no approved plan left.
    pub fn decide(&self, current: &Current) -> Decision {
        let policy = PolicyInForce::new(&self.history);
        let baseline = Baseline::new(&self.history, &policy);
        let usage = |plan: &MergedPlan| Usage {
            appears: current.verdict != Verdict::NoChanges && !current.without.contains(&plan.position.0),
            outstanding: current.is_partial && current.without.contains(&plan.position.0),
        };
        let usage: Vec<_> = baseline.approved.iter().map(|approved| usage(approved.plan)).collect();
        let is_unexplained = current.verdict == Verdict::Match && usage.is_empty() && !current.has_phantom;
        let verdict = if is_unexplained { Verdict::Mismatch } else { current.verdict };
        let compared = |verdict, usage| Compared {
            verdict,
            usage,
            has_blind_spots: current.has_phantom,
            has_phantom: current.has_phantom,
        };
        let with_denial = if current.equals_denial { Verdict::Match } else { Verdict::Mismatch };
        let plan = CurrentPlan {
            with_baseline: compared(verdict, usage),
            with_denial: baseline.denial.map(|_| compared(with_denial, Vec::new())),
            is_partial: current.is_partial,
            destroys: current.destroys,
        };
        decide(&self.history, &policy, &baseline, &plan)
    }

    /// `allow` and the authority, or the verdict of a denial.
    pub fn check(&self, current: Current) -> String {
        match self.decide(&current) {
            Decision::Allow { authority, .. } => format!("allow: {authority}"),
            Decision::Deny { reason, .. } => reason.verdict().to_string(),
            Decision::NotKnownYet => "not known yet".to_owned(),
        }
    }
}
