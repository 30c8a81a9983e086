//! What a commit may apply, and who may override a denial. Pure: no I/O, no async, no clock.
//!
//! | Question | Answer |
//! |---|---|
//! | May this plan be applied? | [`decide`] |
//! | Who may approve the denial, and have enough of them? | [`Quorum`] |
//! | Do its reviews approve a pull request's plan? | [`assess`] |
//! | Do they cover its code? | [`CodeReview`] |
//! | What does its check run say? | [`PullState`] |
//! | What does an apply use up? | [`after_outcome`] |

mod approval;
mod assessment;
mod baseline;
mod check;
mod code_review;
mod files;
mod history;
mod policy_in_force;
mod pull_state;
mod pushes;
mod quorum;
mod reason;
mod reviews;
mod transitions;
mod unreviewed;

pub use approval::{ADMIN, Approval, ApprovalKind, Authority, AuthorityKind};
pub use assessment::{Assessment, Likeness, Upload, assess};
pub use baseline::{ApprovedPlan, Baseline};
pub use check::{Compared, CurrentPlan, Decision, decide};
pub use code_review::{CodeReview, Stage};
pub use files::{Diff, Files};
pub use history::{
    ApprovedDenial, Change, Clock, DENIAL_APPROVAL_LASTS, MergedPlan, Order, Origin, Placement, PlanState,
    StackHistory, Unanswered, history_start,
};
pub use policy_in_force::PolicyInForce;
pub use pull_state::{Conclusion, PullState, StackState};
pub use pushes::Push;
pub use quorum::{Applicant, Quorum, Refusal};
pub use reason::{OffBranch, Reason, Unreviewed};
pub use reviews::{Access, Merge, Opinion, PullRecord, Review, ReviewState, Stance, opinions};
pub use transitions::{Outcome, Transition, after_late_merge, after_outcome};
