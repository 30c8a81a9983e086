//! What the service and its callers send each other. A change here changes the REST API.
//!
//! The answer to a check is [`crate::report::Report`], which `planparity diff` prints too.

mod admin;
mod ci;
mod names;
mod problem;
mod records;

pub use admin::{CreatedToken, Job, Justification, NewToken, Scope, Token};
pub use ci::{ApprovedValues, Expectation, Expected, OutcomeReport, Uploaded};
pub use names::{CommitId, FullName, Label, Name, Number, Reason, default_stack};
pub use problem::{Code, Problem};
pub use records::{
    Approval, AuditEntry, Check, CheckDetail, DenialCause, Page, Plan, PlanDetail, Pull, PullOverview, Repository,
    StackOverview,
};
