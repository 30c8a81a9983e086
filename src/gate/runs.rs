//! Which commit and pull request a run in GitHub Actions may speak for.

use super::access::forbidden;
use crate::error::{Code, Result};
use crate::github::Remote;
use crate::github::oidc::Claims;
use crate::ids::{PullNumber, Sha};

pub fn require_full_sha(commit: &Sha) -> Result<()> {
    let short =
        || Code::InvalidRequest.because(format!("{commit} is not a full commit id. Send what `git rev-parse` prints."));
    commit.is_full().then_some(()).ok_or_else(short)
}

/// Checks that a `pull_request` run is for this pull request and commit. Returns the base that it ran on.
pub async fn bind_pull_run(claims: &Claims, remote: &Remote, pull: PullNumber, commit: &Sha) -> Result<Option<Sha>> {
    if claims.pull() != Some(pull) {
        return Err(forbidden(format!(
            "This token is from a `{}` run on {}, not from the `pull_request` run of {pull}.",
            claims.event_name, claims.git_ref
        )));
    }
    if claims.sha == *commit {
        return Ok(None);
    }
    match &remote.commit(&claims.sha).await?.parents[..] {
        [base, head] if head.sha == *commit => Ok(Some(base.sha.clone())),
        _ => Err(forbidden(
            "This run is for another commit. Send the pull request's head, `github.event.pull_request.head.sha`.",
        )),
    }
}

/// Checks that a run is on the deploy branch, at this commit.
pub fn bind_branch_run(claims: &Claims, branch: &str, commit: &Sha) -> Result<()> {
    let why = match claims.git_ref.strip_prefix("refs/heads/") {
        _ if !matches!(claims.event_name.as_str(), "push" | "workflow_dispatch" | "schedule") => {
            format!("A `{}` run may not do this. Use `push`, `workflow_dispatch` or `schedule`.", claims.event_name)
        }
        name if name != Some(branch) => {
            format!("This stack deploys from {branch}, and this run is on {}.", claims.git_ref)
        }
        _ if claims.sha != *commit => format!("This run is for commit {}. Send that one.", claims.sha),
        _ => return Ok(()),
    };
    Err(forbidden(why))
}
