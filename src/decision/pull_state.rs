//! What a pull request's check run says.

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StackState {
    /// It is expected, or it uploaded for an earlier commit or base branch.
    AwaitingPlan,
    NotApproved,
    Approved,
    NoChanges,
}

impl StackState {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Approved | Self::NoChanges)
    }
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PullState {
    NothingToApprove,
    Approved,
    NeedsApproval {
        stacks: usize,
    },
    AwaitingPlans {
        stacks: usize,
    },
    /// It goes into a deploy branch, and no job has spoken for it yet.
    AwaitingFirstPlan,
    InvalidPolicy,
}

/// `neutral` and `skipped` would satisfy a required check, so they are never used.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Conclusion {
    Success,
    ActionRequired,
    Failure,
}

impl PullState {
    /// For a pull request that proposes no invalid policy file.
    pub fn of_stacks(stacks: &[StackState]) -> Self {
        let count = |state| stacks.iter().filter(|it| **it == state).count();
        match (count(StackState::AwaitingPlan), count(StackState::NotApproved), count(StackState::Approved)) {
            (0, 0, 0) => Self::NothingToApprove,
            (0, 0, _) => Self::Approved,
            (0, stacks, _) => Self::NeedsApproval { stacks },
            (stacks, _, _) => Self::AwaitingPlans { stacks },
        }
    }

    pub fn conclusion(self) -> Conclusion {
        match self {
            Self::NothingToApprove | Self::Approved => Conclusion::Success,
            Self::NeedsApproval { .. } | Self::AwaitingPlans { .. } | Self::AwaitingFirstPlan => {
                Conclusion::ActionRequired
            }
            Self::InvalidPolicy => Conclusion::Failure,
        }
    }

    /// A check run belongs to a commit, so pull requests with one head share it. It shows the worst of them.
    pub fn worst<T>(pulls: impl IntoIterator<Item = (Self, T)>) -> Option<(Self, T)> {
        pulls.into_iter().max_by_key(|(state, _)| *state)
    }
}
