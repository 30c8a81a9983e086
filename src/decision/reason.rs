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
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unreviewed {
    DirectPush(Sha),
    Pull(PullNumber),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OffBranch {
    NotMerged,
    /// The rest arise under `apply_before_merge`.
    BehindTip,
    NeitherQueuedNorHead,
}

impl Reason {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Errored => Verdict::Errored,
            Self::LaterCommitAllowed | Self::AllowedCommitRemoved => Verdict::Superseded,
            Self::Unanswered { .. } | Self::CommitsSkipped { .. } => Verdict::HistoryUnknown,
            Self::InvalidPolicy { .. } | Self::NotApproved { .. } => Verdict::NotApproved,
            Self::OffBranch(_) | Self::NoPlan => Verdict::NoPlan,
            Self::Mismatch => Verdict::Mismatch,
            Self::UnreviewedSinceReview(_) | Self::UnreviewedSinceApply(_) => Verdict::UnreviewedCode,
        }
    }
}
