//! Says why a check was denied, and what to do next.

use super::Request;
use crate::decision::{OffBranch, Quorum, Reason, Unreviewed};
use crate::gate::contents::ID_PLACEHOLDER;
use crate::github::webhook::COMMAND;
use crate::ids::PullNumber;

/// `None` where the comparison's own message says it. `other_stacks` are those that have a plan waiting.
pub(super) fn message(request: &Request, reason: &Reason, other_stacks: &[String]) -> Option<String> {
    let others = match other_stacks {
        [] => String::new(),
        names => format!(" These stacks have one: {}.", names.join(", ")),
    };
    Some(match reason {
        Reason::Errored | Reason::Mismatch => return None,
        Reason::LaterCommitAllowed => {
            "A later commit of this stack was allowed, and this apply could undo it.".to_owned()
        }
        Reason::AllowedCommitRemoved => "A force-push removed a commit of this stack that was allowed.".to_owned(),
        Reason::Unanswered { question } => {
            format!("GitHub has still not said {question}, so it isn't known what was reviewed.")
        }
        Reason::CommitsSkipped { through } => format!(
            "More commits arrived at once, up to {}, than the service follows, so it isn't known what was reviewed.",
            through.short()
        ),
        Reason::InvalidPolicy { problem } => problem.clone(),
        Reason::OffBranch(why) => {
            let why = match why {
                OffBranch::NotMerged => "is not on the stack's deploy branch",
                OffBranch::UpperLayer => "is stacked on pull requests that are not merged into the deploy branch",
                OffBranch::BehindTip => "doesn't contain the tip of the deploy branch",
                OffBranch::NeitherQueuedNorHead => "is neither in the merge queue nor the head of an open pull request",
            };
            format!("This commit {why} ({}).", request.branch)
        }
        Reason::NoPlan => format!(
            "The stack {} has no approved plan that is still to be applied at this commit.{others}",
            request.stack
        ),
        Reason::AlreadyUsed { pull } => format!(
            "The plan of pull request {pull} was applied, and then undone outside Terraform. An approval is used once."
        ),
        Reason::UnreviewedBeneath { change, pull } => format!(
            "The plan matches that of pull request {pull}, but before that was merged, {}. Its effects may be in the plan, \
             and too few people other than its authors approved that.",
            unreviewed(change)
        ),
        Reason::NotApproved { plan, pull, why } => {
            format!("The plan {plan} of pull request {pull} is not approved. {why}").trim_end().to_owned()
        }
        Reason::UnreviewedSinceReview(change) => {
            format!("The plan matches, but it has blind spots, and since its review {}.", unreviewed(change))
        }
        Reason::UnreviewedSinceApply(change) => format!(
            "The plan has an update that doesn't show what it changes, and since the last apply {}.",
            unreviewed(change)
        ),
    })
}

fn unreviewed(change: &Unreviewed) -> String {
    match change {
        Unreviewed::DirectPush { commit, file } => {
            format!(
                "commit {}, a direct push, changed {}",
                commit.short(),
                file.as_deref().unwrap_or("the stack's files")
            )
        }
        Unreviewed::Pull(number) => {
            format!(
                "pull request {number} changed the stack's files without the review that the policy asks for, or after it"
            )
        }
    }
}

/// `None` where the comparison's own remedy holds.
pub(super) fn remedy(
    request: &Request,
    reason: &Reason,
    quorum: Option<&Quorum>,
    pull: Option<PullNumber>,
) -> Option<String> {
    let approval = quorum.map(|quorum| how_to_approve(request, quorum, pull));
    let if_right = approval.map(|how| format!("If this plan is right, {how}, and the job can run again."));
    match reason {
        Reason::Errored => None,
        Reason::LaterCommitAllowed => Some("Run the job of the newest commit.".to_owned()),
        Reason::AllowedCommitRemoved => Some("Have an admin reset the stack, then run again.".to_owned()),
        Reason::Unanswered { .. } => Some(format!("{} Or run it again once GitHub answers.", if_right?)),
        Reason::UnreviewedSinceReview(_) | Reason::UnreviewedSinceApply(_) | Reason::UnreviewedBeneath { .. } => {
            Some(format!(
                "Read that change. {} If the stack can't depend on those files, narrow `files` in the policy.",
                if_right?
            ))
        }
        Reason::CommitsSkipped { .. }
        | Reason::InvalidPolicy { .. }
        | Reason::OffBranch(_)
        | Reason::NoPlan
        | Reason::AlreadyUsed { .. }
        | Reason::NotApproved { .. }
        | Reason::Mismatch => Some(format!("{} If not, remove the cause and plan again.", if_right?)),
    }
}

fn how_to_approve(request: &Request, quorum: &Quorum, pull: Option<PullNumber>) -> String {
    let by_admin = format!("an admin approves it with POST /v1/checks/{ID_PLACEHOLDER}/approvals");
    let (who, ending) = match quorum.required() {
        1 => ("a reviewer".to_owned(), "s"),
        count => (format!("{count} reviewers"), ""),
    };
    match (&request.linked, quorum.admits_writers(), pull) {
        (None, _, _) => by_admin,
        (Some(_), false, _) => format!("{by_admin}, or an emergency approver on the check's page"),
        (Some(_), true, Some(pull)) => {
            format!("{who} comment{ending} \"{COMMAND} approve {ID_PLACEHOLDER}\" on pull request {pull}")
        }
        (Some(_), true, None) => format!("{who} approve{ending} it on the check's page"),
    }
}
