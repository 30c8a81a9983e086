//! Stored plans and checks, for callers who may see them.

use std::sync::Arc;

use uuid::Uuid;

use super::access::{Caller, Scope};
use super::{Gate, compute};
use crate::error::{Code, Error, Result};
use crate::parity::{self, Approved};
use crate::plan::Plan;
use crate::report::Report;
use crate::store::checks::{self, CheckRow};
use crate::store::plans::{self, PlanRow};
use crate::store::repositories::Repository;

impl Gate {
    pub async fn plan_row(&self, caller: &Caller, id: Uuid) -> Result<(PlanRow, Repository)> {
        let plan = plans::get(&mut *self.store.db().await?, id).await?.ok_or_else(|| Error::not_found("plan"))?;
        let repository = self.owner(caller, Scope::Read, plan.repository_id, "plan").await?;
        Ok((plan, repository))
    }

    pub async fn check_row(&self, caller: &Caller, scope: Scope, id: Uuid) -> Result<(CheckRow, Repository)> {
        let check = checks::get(&mut *self.store.db().await?, id).await?.ok_or_else(|| Error::not_found("check"))?;
        let repository = self.owner(caller, scope, check.repository_id, "check").await?;
        Ok((check, repository))
    }

    /// `None` once retention has removed it.
    pub async fn plan_if_kept(&self, id: Uuid) -> Result<Option<Arc<Plan>>> {
        match self.plan(id).await {
            Err(error) if error.code == Code::ContentsRemoved => Ok(None),
            other => other.map(Some),
        }
    }

    /// The plan of an upload or of a denied check, with its repository and stack.
    async fn stored(&self, caller: &Caller, id: Uuid) -> Result<(Arc<Plan>, Repository, String)> {
        let (repository, stack) = match self.check_row(caller, Scope::Read, id).await {
            Ok((check, repository)) if check.quorum.is_some() => (repository, check.stack),
            Err(error) if error.code != Code::NotFound => return Err(error),
            _ => self.plan_row(caller, id).await.map(|(plan, repository)| (repository, plan.stack))?,
        };
        Ok((self.plan(id).await?, repository, stack))
    }

    /// Compares two stored plans, under the rules that hold now for the first one's stack.
    pub async fn diff(&self, caller: &Caller, approved: Uuid, current: Uuid) -> Result<Report> {
        let ((approved, repository, stack), (current, ..)) =
            (self.stored(caller, approved).await?, self.stored(caller, current).await?);
        let (policy, _) = self.policy(&repository, &stack, &repository.valid_policy);
        Ok(compute(approved.is_large() || current.is_large(), || {
            Report::new(parity::compare(
                &[Approved::pending(&approved)],
                (&*current).into(),
                &policy.rules,
                &self.vault.digests,
            ))
        }))
    }
}
