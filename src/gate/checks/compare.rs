//! Opens the approved plans, and compares the current one with them.

use std::sync::Arc;
use std::time::Duration;

use super::Checks;
use crate::decision::{Baseline, Compared, CurrentPlan, Placement, PlanState, StackHistory};
use crate::error::Result;
use crate::gate::compute;
use crate::ids::{PlanId, StackId};
use crate::parity::{self, Approved, Comparison, DifferenceKind, Standing};
use crate::plan::{Plan, Reading};
use crate::rules::Rules;
use crate::store::{Db, history};
use crate::value::DigestKey;

/// A plan may have been made this long before its upload.
const PLANNING_TIME: Duration = Duration::from_mins(10);

struct OpenedPlan {
    plan: Arc<Plan>,
    standing: Standing,
    commits: Vec<String>,
}

/// What the current plan is compared with.
pub(super) struct OpenedBaseline {
    plans: Vec<OpenedPlan>,
    pub rules: Rules,
}

pub(super) struct Comparisons {
    pub baseline: OpenedBaseline,
    pub with_baseline: Comparison,
    pub with_denial: Option<Comparison>,
}

impl OpenedBaseline {
    /// Runs pure work on the plans.
    pub fn compute<T>(&self, reading: &Reading, work: impl FnOnce(&[Approved]) -> T) -> T {
        let plans =
            self.plans.iter().map(|it| Approved { plan: &it.plan, standing: it.standing, commits: &it.commits });
        let approved: Vec<_> = plans.collect();
        compute(reading.is_large() || approved.iter().any(|it| it.plan.is_large()), || work(&approved))
    }

    fn compare(&self, reading: &Reading, key: &DigestKey) -> Comparison {
        self.compute(reading, |approved| parity::compare(approved, reading.into(), &self.rules, key))
    }
}

impl Comparisons {
    pub fn summary(&self, reading: &Reading) -> CurrentPlan {
        CurrentPlan {
            with_baseline: Compared::from(&self.with_baseline),
            with_denial: self.with_denial.as_ref().map(Compared::from),
            is_partial: reading.is_partial(),
            destroys: reading.plan.effects.iter().any(|effect| effect.destroys_resource()),
        }
    }
}

impl Checks {
    async fn open(&self, db: &mut Db, id: PlanId, standing: Standing) -> Result<OpenedPlan> {
        // What retention has removed authorizes nothing.
        let plan = self.contents.plan_on(db, id).await?.unwrap_or_default();
        Ok(OpenedPlan { plan, standing, commits: Vec::new() })
    }

    /// Looks in the current plan's drift for signs that an allowed plan was applied, though nobody reported it.
    pub(super) async fn note_undone(&self, db: &mut Db, history: &mut StackHistory, reading: &Reading) -> Result<()> {
        if reading.plan.drifted.is_empty() {
            return Ok(());
        }
        let undone = |opened: OpenedPlan| {
            compute(reading.is_large(), || parity::undone(&opened.plan, reading, self.contents.digest_key()))
        };
        for plan in history.plans.iter_mut().filter(|plan| matches!(plan.state, PlanState::Allowed { .. })) {
            plan.undone = undone(self.open(db, plan.id, Standing::Allowed).await?);
        }
        if let Some(denial) = history.approved_denial.as_mut().filter(|denial| denial.is_used) {
            denial.undone = undone(self.open(db, denial.id.plan(), Standing::Allowed).await?);
        }
        Ok(())
    }

    pub(super) async fn compare(
        &self,
        db: &mut Db,
        stack: StackId,
        history: &StackHistory,
        baseline: &Baseline<'_>,
        reading: &Reading,
        rules: Rules,
    ) -> Result<Comparisons> {
        let key = self.contents.digest_key();
        let mut with_denial = None;
        if let Some(denial) = baseline.denial {
            let plans = vec![self.open(db, denial.id.plan(), Standing::Pending).await?];
            with_denial = Some(OpenedBaseline { plans, rules: rules.clone() }.compare(reading, key));
        }

        let mut opened = OpenedBaseline { plans: Vec::new(), rules };
        for approved in &baseline.approved {
            let plan = self.open(db, approved.plan.id, approved.standing).await?;
            opened.plans.push(OpenedPlan { commits: approved.commits.clone(), ..plan });
        }
        let mut with_baseline = opened.compare(reading, key);
        let applied_meanwhile = applied_meanwhile(db, stack, history, baseline, &with_baseline).await?;
        if !applied_meanwhile.is_empty() {
            for id in applied_meanwhile {
                opened.plans.push(self.open(db, id, Standing::Spent).await?);
            }
            with_baseline = opened.compare(reading, key);
        }
        Ok(Comparisons { baseline: opened, with_baseline, with_denial })
    }
}

/// The plans whose applies may explain why approved effects are missing, or are out of date.
async fn applied_meanwhile(
    db: &mut Db,
    stack: StackId,
    history: &StackHistory,
    baseline: &Baseline<'_>,
    comparison: &Comparison,
) -> Result<Vec<PlanId>> {
    let kinds = || comparison.differences.iter().map(|difference| difference.kind);
    let may_help = kinds().any(|kind| matches!(kind, DifferenceKind::Missing | DifferenceKind::Conflict));
    let oldest_upload = baseline.approved.iter().map(|approved| approved.plan.uploaded_at).min();
    let Some(oldest_upload) = oldest_upload.filter(|_| may_help && history.placement != Placement::WithoutApp) else {
        return Ok(Vec::new());
    };
    let mut ids = history::allowed_since(db, stack, &history.commit, oldest_upload - PLANNING_TIME).await?;
    ids.retain(|id| baseline.approved.iter().all(|approved| approved.plan.id != *id));
    Ok(ids)
}
