//! All that is known about a stack up to the commit that is being checked.

use std::sync::Arc;
use std::time::Duration;

use time::OffsetDateTime;

use super::{Approval, CodeReview, Files, OffBranch, Stage, Unreviewed};
use crate::ids::{CheckId, Person, PlanId, Position, PullNumber, Sha};
use crate::parity::Undone;
use crate::policy::{OtherStacks, Policy, StackFiles};

#[derive(Clone, Debug)]
pub struct StackHistory {
    pub commit: Sha,
    pub placement: Placement,
    pub order: Order,
    /// The plans that were merged up to the commit and are not spent, oldest first.
    pub plans: Vec<MergedPlan>,
    /// What reached the branch after [`history_start`], oldest first.
    pub changes: Vec<Change>,
    /// The last commit at which a plan of the whole stack went ahead.
    pub last_apply: Option<Position>,
    /// Unreviewed code up to this commit no longer counts. An empty plan doesn't move it past any: the code may act later.
    pub cleared_through: Option<Position>,
    /// The earlier commits at which a check was denied, since the last check that was allowed.
    pub denied_at: Vec<Position>,
    /// The service knows nothing of who made this commit, or earlier ones.
    pub followed_after: Position,
    pub approved_denial: Option<ApprovedDenial>,
    /// Who started the run, if someone did so by hand.
    pub started_by: Option<Person>,
    /// Why the placement or an origin is unknown.
    pub unanswered: Option<Unanswered>,
    /// The stack's policy at the default branch's tip.
    pub latest_policy: Arc<Policy>,
    pub other_stacks: Arc<OtherStacks>,
    pub clock: Clock,
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: OffsetDateTime,
    /// How long a question to GitHub may go unanswered before a check is denied.
    pub give_up_after: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unanswered {
    /// For example, `where commit 0a1b2c3d4e5f came from`.
    pub question: String,
    pub since: OffsetDateTime,
}

/// Where the commit is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// There is no GitHub App, and so no branch.
    WithoutApp,
    OnBranch(Position),
    /// An open pull request's head or a merge-queue commit, under `apply_before_merge`.
    BeforeMerge,
    OffBranch(OffBranch),
    Unknown,
}

/// How the commit stands to those that the stack was allowed at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Latest,
    LaterCommitAllowed,
    AllowedCommitRemoved,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PlanState {
    Unapproved,
    /// Approved, and not yet used.
    Pending,
    /// Its apply was allowed at this commit, and may or may not have happened.
    Allowed {
        at: Sha,
    },
    Spent,
}

#[derive(Clone, Debug)]
pub struct MergedPlan {
    pub id: PlanId,
    pub pull: PullNumber,
    pub stage: Stage,
    pub state: PlanState,
    pub approvals: Vec<Approval>,
    /// Why it is not approved.
    pub notes: Vec<String>,
    pub has_changes: bool,
    pub has_blind_spots: bool,
    pub uploaded_at: OffsetDateTime,
    /// The pull request's head, and the commit that the plan was made on.
    pub head: Sha,
    pub base: Option<Sha>,
    pub merge_commit: Option<Sha>,
    /// Where it was merged.
    pub position: Position,
    /// The newest commit of the branch that its base contains.
    pub base_position: Option<Position>,
    /// The same for the upload that its reviewers saw, which is earlier if their approvals were carried.
    pub reviewed_position: Option<Position>,
    /// `None` without a GitHub App.
    pub code_review: Option<CodeReview>,
    /// The policy from before its pull request, if that changed the policy file.
    pub replaced_policy: Option<Arc<Policy>>,
    /// Whether the current plan's drift shows that it was applied and then undone.
    pub undone: Undone,
}

/// One merge or one push.
#[derive(Clone, Debug)]
pub struct Change {
    /// Its last commit.
    pub commit: Sha,
    pub position: Position,
    pub origin: Origin,
    pub files: Files,
    /// The stack's policy as it stood before. `None` while the origin is unknown.
    pub policy: Option<Arc<Policy>>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Pull {
        number: PullNumber,
        stage: Stage,
        review: CodeReview,
    },
    /// The checked commit is in the middle of a merge, so no review saw the code as it stands there.
    PartOfPull {
        number: PullNumber,
        review: CodeReview,
    },
    /// `None` stands for a pusher whom GitHub doesn't name.
    DirectPush {
        pushers: Vec<Option<Person>>,
    },
    /// GitHub has not said yet.
    Unknown,
    /// More commits arrived at once than the service follows.
    Skipped,
}

/// How long an approved denial allows its plan.
pub const DENIAL_APPROVAL_LASTS: Duration = Duration::from_hours(24);

/// A denial of this commit that people approved, and that has not ended.
#[derive(Clone, Debug)]
pub struct ApprovedDenial {
    pub id: CheckId,
    pub approvals: Vec<Approval>,
    /// Whether a check has been allowed by it.
    pub is_used: bool,
    pub undone: Undone,
}

/// A decision needs the changes after this position. `bases` are those that the unspent plans were reviewed on.
pub fn history_start(
    commit: Position,
    cleared_through: Option<Position>,
    followed_after: Position,
    bases: impl Iterator<Item = Option<Position>>,
) -> Position {
    let cleared = cleared_through.unwrap_or(followed_after).min(commit.previous());
    bases.map(|base| base.unwrap_or(followed_after)).fold(cleared, Position::min)
}

impl Change {
    /// Names this change, if it touches these files without the review that the policy asked for.
    pub(super) fn unreviewed(&self, files: &StackFiles) -> Option<Unreviewed> {
        if !self.files.touch(files) {
            return None;
        }
        match (&self.origin, &self.policy) {
            (Origin::Pull { review, stage, .. }, Some(policy)) if review.is_permitted(policy, files, *stage) => None,
            (Origin::Pull { number, .. } | Origin::PartOfPull { number, .. }, _) => Some(Unreviewed::Pull(*number)),
            (Origin::DirectPush { .. } | Origin::Unknown | Origin::Skipped, _) => Some(Unreviewed::DirectPush {
                commit: self.commit.clone(),
                file: self.files.first_among(files).cloned(),
            }),
        }
    }

    pub(super) fn pull(&self) -> Option<PullNumber> {
        match self.origin {
            Origin::Pull { number, .. } | Origin::PartOfPull { number, .. } => Some(number),
            Origin::DirectPush { .. } | Origin::Unknown | Origin::Skipped => None,
        }
    }

    /// `None` stands for someone unknown.
    pub(super) fn authors(&self) -> Vec<Option<&Person>> {
        match &self.origin {
            Origin::Pull { review, .. } | Origin::PartOfPull { review, .. } => review.authors().collect(),
            Origin::DirectPush { pushers } => pushers.iter().map(Option::as_ref).collect(),
            Origin::Unknown | Origin::Skipped => vec![None],
        }
    }
}

impl MergedPlan {
    pub(super) fn is_approved(&self) -> bool {
        self.has_changes && self.state != PlanState::Unapproved
    }
}

impl StackHistory {
    /// A stack that was never applied starts where its first approved plan was made, since that plan shows all of it.
    /// The commit's own change always counts.
    fn start(&self) -> Position {
        let approved = self.plans.iter().filter(|plan| plan.is_approved());
        let first_base = approved.filter_map(|plan| plan.reviewed_position).min();
        self.before_own(first_base.unwrap_or(self.followed_after))
    }

    fn before_own(&self, position: Position) -> Position {
        match self.placement {
            Placement::OnBranch(here) => position.min(here.previous()),
            Placement::WithoutApp | Placement::BeforeMerge | Placement::OffBranch(_) | Placement::Unknown => position,
        }
    }

    pub(super) fn changes_after(&self, position: Position) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(move |change| change.position > position)
    }

    /// Whether a change came after the last apply, or is the commit's own.
    pub(super) fn is_recent(&self, change: &Change) -> bool {
        change.position > self.before_own(self.last_apply.unwrap_or(self.start()))
    }

    /// The changes whose unreviewed code still counts.
    pub(super) fn uncleared_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes_after(self.cleared_through.unwrap_or(self.start()))
    }

    /// The same, and the commit's own change even if it was applied.
    pub(super) fn changes_in_question(&self) -> impl Iterator<Item = &Change> {
        self.changes_after(self.before_own(self.cleared_through.unwrap_or(self.start())))
    }

    /// The pull request on which people see this check.
    pub fn pull(&self) -> Option<PullNumber> {
        self.changes.last().and_then(Change::pull).or(self.plans.last().map(|plan| plan.pull))
    }
}
