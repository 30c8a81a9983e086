//! A pull request's uploads: which is current, and how the earlier ones compare with it.

use std::collections::BTreeMap;

use super::Assessor;
use crate::decision::{Likeness, PullRecord, Upload};
use crate::error::Result;
use crate::ids::Sha;
use crate::parity::Verdict;
use crate::rules::Rules;
use crate::store::plans::PlanRow;

/// The uploads that count, oldest first, by stack.
pub fn by_stack(plans: &[PlanRow]) -> BTreeMap<&str, Vec<&PlanRow>> {
    let mut stacks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for plan in plans.iter().filter(|plan| !plan.late) {
        stacks.entry(plan.stack.as_str()).or_default().push(plan);
    }
    stacks
}

/// The latest upload for the pull request's head, as long as its base branch is still the same.
pub fn current_plan<'a>(head: &Sha, base_branch: &str, uploads: &[&'a PlanRow]) -> Option<&'a PlanRow> {
    uploads.iter().copied().rfind(|plan| plan.commit == *head && plan.base_branch.as_deref() == Some(base_branch))
}

pub(super) struct ComparedUploads {
    pub current: Upload,
    pub all: Vec<Upload>,
}

fn upload(row: &PlanRow, likeness: Likeness) -> Upload {
    Upload {
        id: row.id,
        commit: row.commit.clone(),
        base_branch: row.base_branch.clone(),
        uploaded_at: row.uploaded_at,
        published_at: row.published_at,
        destroys: row.summary.destroy > 0,
        is_spent: row.spent_at.is_some(),
        is_kept: row.kept,
        likeness,
    }
}

impl Assessor<'_> {
    /// An upload that no approval depends on is not opened, and counts as different.
    pub(super) async fn compare_uploads(
        &self,
        record: &PullRecord,
        current: &PlanRow,
        uploads: &[&PlanRow],
    ) -> Result<ComparedUploads> {
        let heads = record.heads_to_compare();
        let mut all = Vec::new();
        for row in uploads {
            let matters = record.has_approvers() && (row.commit == record.head || heads.contains(&row.commit));
            let likeness = if matters { self.likeness(row, current).await? } else { Likeness::Different };
            all.push(upload(row, likeness));
        }
        Ok(ComparedUploads { current: upload(current, self.likeness(current, current).await?), all })
    }

    /// By the built-in rules. A user's rules excuse noise between review and apply, not what a reviewer should see.
    async fn likeness(&self, earlier: &PlanRow, current: &PlanRow) -> Result<Likeness> {
        let equal = |is_blind| if is_blind { Likeness::EqualButBlind } else { Likeness::Equal };
        if earlier.id == current.id {
            return Ok(equal(current.blind));
        }
        let contents = &self.reviews.contents;
        let (Some(earlier_plan), Some(current_plan)) =
            (contents.plan(earlier.id).await?, contents.plan(current.id).await?)
        else {
            return Ok(Likeness::Different);
        };
        let comparison = contents.compare(&earlier_plan, &current_plan, Rules::built_in());
        if comparison.verdict != Verdict::Match {
            return Ok(Likeness::Different);
        }
        Ok(equal(earlier.blind || current.blind || comparison.depends_on_code))
    }
}
