//! Writes what a decision says follows. Hold the stack's lock.

use sqlx::query;

use super::checks::CheckRow;
use super::{Db, Result};
use crate::decision::Transition;
use crate::ids::{CheckId, PlanId, Sha, StackId};
use crate::parity::Verdict;

/// The check that the transitions follow from.
pub struct Cause<'a> {
    pub check: CheckId,
    pub verdict: Verdict,
    pub stack: StackId,
    pub commit: &'a Sha,
}

impl<'a> From<&'a CheckRow> for Cause<'a> {
    fn from(check: &'a CheckRow) -> Self {
        Self { check: check.id, verdict: check.verdict, stack: check.stack_id, commit: &check.commit }
    }
}

/// Updates the plans in `$1`, and the uploads that share an approval with them.
macro_rules! update_with_copies {
    ($set:literal, $only:literal, $($argument:expr),+) => {
        query!(
            "UPDATE plans p SET " + $set + " FROM plans used
             WHERE used.id = ANY ($1) AND (p.pull, p.repository_id, p.stack_id) = (used.pull, used.repository_id, used.stack_id)
                 AND (used.id IN (p.id, p.carried_from) OR used.carried_from IN (p.id, p.carried_from)) AND " + $only,
            $($argument),+
        )
    };
}

pub async fn write(db: &mut Db, cause: &Cause<'_>, transitions: &[Transition]) -> Result<()> {
    let stack = cause.stack.0;
    let commit = cause.commit.as_str();
    for transition in transitions {
        let statement = match transition {
            Transition::AllowCommit => query!(
                "WITH added AS (INSERT INTO allowed_commits VALUES ($1, $2) ON CONFLICT DO NOTHING)
                 UPDATE stacks SET last_allowed = $2 WHERE id = $1",
                stack,
                commit,
            ),
            Transition::RecordApply => query!("UPDATE stacks SET last_apply = $2 WHERE id = $1", stack, commit),
            Transition::ClearCode => query!("UPDATE stacks SET cleared_through = $2 WHERE id = $1", stack, commit),
            Transition::AnswerTo(plans) => query!(
                "UPDATE plans SET last_check = $2, last_verdict = $3 WHERE id = ANY ($1)",
                plans as &[PlanId],
                cause.check.0,
                cause.verdict.to_string(),
            ),
            Transition::AllowPlans(plans) => {
                update_with_copies!("allowed_commit = $2", "p.allowed_commit IS NULL", plans as &[PlanId], commit)
            }
            Transition::SpendPlans(plans) => {
                update_with_copies!("spent_at = now()", "p.spent_at IS NULL", plans as &[PlanId])
            }
            Transition::EndDenials => query!(
                "UPDATE checks SET ended = true WHERE stack_id = $1 AND commit = $2 AND approved_at IS NOT NULL",
                stack,
                commit,
            ),
        };
        statement.execute(&mut *db).await?;
    }
    Ok(())
}
