//! Why a check is denied.

use crate::ids::{PlanId, PullNumber, Sha};
use crate::parity::Verdict;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Errored,
    LaterCommitAllowed,
    AllowedCommitRemoved,
    /// GitHub has left this question unanswered for too long.
    Unanswered {
        question: String,
    },
    /// More commits arrived at once, up to this one, than the service follows.
    CommitsSkipped {
        through: Sha,
    },
    InvalidPolicy {
        problem: String,
    },
    OffBranch(OffBranch),
    NoPlan,
    /// Drift shows that this pull request's plan was applied, and then undone.
    AlreadyUsed {
        pull: PullNumber,
    },
    NotApproved {
        plan: PlanId,
        pull: PullNumber,
        why: String,
    },
    Mismatch,
    /// The plan matches, but its blind spots could hide this.
    UnreviewedSinceReview(Unreviewed),
    /// The plan has a phantom update, which could hide this.
    UnreviewedSinceApply(Unreviewed),
    /// The plan of `pull` was merged on top of this, and too few people other than its authors approved that plan.
    UnreviewedBeneath {
        change: Unreviewed,
        pull: PullNumber,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unreviewed {
    /// `file` is one of the stack's files that it changed, if they are known.
    DirectPush {
        commit: Sha,
        file: Option<String>,
    },
    Pull(PullNumber),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OffBranch {
    NotMerged,
    /// The rest arise under `apply_before_merge`.
    BehindTip,
    NeitherQueuedNorHead,
    /// A stacked pull request, which holds the unmerged ones below it.
    UpperLayer,
}

impl Reason {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Errored => Verdict::Errored,
            Self::LaterCommitAllowed | Self::AllowedCommitRemoved => Verdict::Superseded,
            Self::Unanswered { .. } | Self::CommitsSkipped { .. } => Verdict::HistoryUnknown,
            Self::InvalidPolicy { .. } | Self::NotApproved { .. } => Verdict::NotApproved,
            Self::OffBranch(_) | Self::NoPlan | Self::AlreadyUsed { .. } => Verdict::NoPlan,
            Self::Mismatch => Verdict::Mismatch,
            Self::UnreviewedSinceReview(_) | Self::UnreviewedSinceApply(_) | Self::UnreviewedBeneath { .. } => {
                Verdict::UnreviewedCode
            }
        }
    }
}
