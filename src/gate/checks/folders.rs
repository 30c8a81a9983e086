//! Learns each stack's root folder from its apply jobs, and tells a check those of the others.

use super::record::Case;
use crate::decision::Placement;
use crate::error::Result;
use crate::ids::{RepositoryId, StackId};
use crate::parity::Comparison;
use crate::plan::{Folders, Reading};
use crate::policy::OtherStacks;
use crate::store::Db;
use crate::store::stacks::{self, Root};

fn folders_of(reading: &Reading) -> Option<&Folders> {
    reading.plan.saved.as_ref()?.folders.as_ref()
}

pub(super) async fn other_stacks(
    db: &mut Db,
    repository: RepositoryId,
    stack: StackId,
    reading: &Reading,
    comparison: &Comparison,
) -> Result<OtherStacks> {
    let Some(own) = folders_of(reading) else { return Ok(OtherStacks::default()) };
    // A script may read any file. Unreviewed code could make its folder an empty stack, and so hide a change there.
    let may_read_more = !comparison.blind_spots.is_empty();
    let roots = stacks::other_roots(db, repository, stack).await?;
    let trusted = roots.into_iter().filter(|root| root.is_reviewed || !may_read_more);
    Ok(OtherStacks::new(own, trusted.map(|root| root.folder).collect()))
}

pub(super) async fn remember_root(db: &mut Db, case: &Case<'_>) -> Result<()> {
    let is_allowed = case.reason().is_none() && matches!(case.history.placement, Placement::OnBranch(_));
    // Postgres can't hold a NUL, and no path has one.
    let Some(folders) = folders_of(case.reading).filter(|it| is_allowed && !it.root.contains('\0')) else {
        return Ok(());
    };
    let is_reviewed = case.authority().is_some_and(|authority| !authority.plans.is_empty());
    Ok(stacks::set_root(db, case.rows.stack.id, &Root { folder: folders.root.clone(), is_reviewed }).await?)
}
