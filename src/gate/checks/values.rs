//! The values of the approved plan, which an apply job may plan with.

use super::{Checks, Loaded, Request, not_known_yet};
use crate::decision::Placement;
use crate::error::{Code, Result};
use crate::ids::PlanId;
use crate::plan::Exports;
use crate::store::plans;

pub struct ApprovedValues {
    pub plan: PlanId,
    pub exports: Exports,
}

impl Checks {
    /// Of the newest approved plan that was merged up to a commit.
    pub async fn approved_values(&self, request: &Request<'_>) -> Result<ApprovedValues> {
        let Loaded { mut tx, rows, pending, _turn, .. } = self.load_and_ask(request).await?;
        let plan = match rows.placement {
            Placement::Unknown => return Err(not_known_yet(pending)),
            Placement::OffBranch(_) => None,
            Placement::WithoutApp => {
                let latest = plans::latest_for_commit(&mut tx, rows.stack.id, &request.commit).await?;
                latest.filter(|plan| plan.approved || plan.summary.is_empty()).map(|plan| plan.id)
            }
            Placement::OnBranch(_) | Placement::BeforeMerge => {
                // Once GitHub's answer is overdue, the job goes on to its check, which says what to do.
                if !rows.unknown.is_empty() && !pending.as_ref().is_some_and(|pending| pending.is_overdue) {
                    return Err(not_known_yet(pending));
                }
                let mut unmerged = rows.unmerged.iter().flat_map(|pull| &pull.plan);
                match unmerged.rfind(|plan| plan.approved || plan.empty) {
                    Some(plan) => Some(plan.id),
                    None => plans::last_merged(&mut tx, request.branch_key(), rows.stack.id, rows.through).await?,
                }
            }
        };
        let none = || {
            Code::NoApprovedPlan
                .because("No approved plan of this stack is merged up to this commit. Check `stack` and `commit`.")
        };
        let plan = plan.ok_or_else(none)?;
        let exports = self.contents.exports(&mut tx, plan).await?;
        tx.commit().await?;
        Ok(ApprovedValues { plan, exports })
    }
}
