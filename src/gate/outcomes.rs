//! What happens to a stack after a check: the outcome of its apply, or a reset.

use std::sync::Arc;

use super::access::Caller;
use super::checks::Request;
use super::notifier::Notifier;
use crate::decision::{Outcome, after_outcome};
use crate::error::{Code, Error, Result};
use crate::ids::CheckId;
use crate::store::audit::{self, About};
use crate::store::checks::{self, CheckRow};
use crate::store::repositories::RepositoryRow;
use crate::store::transitions::{self, Cause};
use crate::store::{Store, plans, stacks};

pub struct Outcomes {
    pub(super) store: Store,
    pub(super) notifier: Arc<Notifier>,
}

impl Outcomes {
    /// `request` is for the check's own stack and commit. Repeating an outcome changes nothing.
    pub async fn report(&self, request: &Request<'_>, id: CheckId, outcome: Outcome) -> Result<CheckRow> {
        let mut tx = self.store.begin().await?;
        stacks::lock(&mut tx, request.repository.id, request.stack).await?;
        let check = checks::get(&mut tx, id).await?.ok_or_else(|| Error::not_found("check"))?;
        if check.outcome == Some(outcome) {
            return Ok(check);
        }
        if check.outcome.is_some() || !check.allowed && check.enforced {
            return Err(Code::OutcomeConflict
                .because(format!("This check is {}. Ask for a new check before each apply.", check.status_text())));
        }
        checks::save_outcome(&mut tx, id, outcome).await?;
        transitions::write(&mut tx, &Cause::from(&check), &after_outcome(outcome, check.verdict, &check.plans)).await?;
        audit::record(&mut tx, &request.caller.name(), &format!("check.{outcome}"), &check, "").await?;
        let ids: Vec<_> = check.plans.iter().map(|plan| plan.0).collect();
        let pulls = plans::by_ids(&mut tx, &ids).await?.into_iter().map(|plan| plan.pull).chain(check.pull);
        self.notifier.commit_and_announce(tx, &request.repository, pulls.collect::<Vec<_>>()).await?;
        Ok(CheckRow { outcome: Some(outcome), ..check })
    }

    /// After a force-push, or to roll back on purpose: forgets which commits were allowed.
    pub async fn reset(&self, caller: &Caller, repository: &RepositoryRow, stack: &str, reason: &str) -> Result<()> {
        let mut tx = self.store.begin().await?;
        if !stacks::names(&mut tx, repository.id).await?.iter().any(|name| name == stack) {
            return Err(Error::not_found("stack"));
        }
        let stack = stacks::lock(&mut tx, repository.id, stack).await?;
        stacks::reset(&mut tx, stack.id).await?;
        let about = About { repository: Some(repository.id), stack: Some(stack.id), ..About::default() };
        audit::record(&mut tx, &caller.name(), "stack.reset", about, reason).await?;
        self.notifier.commit_and_announce(tx, repository, []).await
    }
}
