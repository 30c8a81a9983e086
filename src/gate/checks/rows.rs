//! Loads the rows that a check is decided from.

use time::OffsetDateTime;

use super::Request;
use super::locate::Location;
use crate::decision::{CodeReview, DENIAL_APPROVAL_LASTS, OffBranch, Order, Placement, Stage, history_start};
use crate::error::Result;
use crate::gate::reviews::{by_stack, current_plan};
use crate::ids::{Position, PullNumber, Sha};
use crate::store::changes::{self, ChangeRow};
use crate::store::history::{self, DenialRow, PositionsRow, UnspentRow};
use crate::store::pulls::PullKey;
use crate::store::stacks::{self, StackRow};
use crate::store::{Db, plans};

#[derive(PartialEq)]
pub(super) struct Rows {
    pub stack: StackRow,
    pub placement: Placement,
    pub order: Order,
    pub denial: Option<DenialRow>,
    /// Those that were merged up to `through`, oldest first. Without an App, the commit's latest.
    pub plans: Vec<UnspentRow>,
    /// Without an App, the pull request that the commit was uploaded for.
    pub uploaded_for: Option<PullNumber>,
    pub last_apply: Option<Position>,
    pub cleared_through: Option<Position>,
    pub denied_at: Vec<Position>,
    pub followed_after: Position,
    /// The part of the branch that matters. Before a merge it ends at the tip, and otherwise at the commit.
    pub after: Position,
    pub through: Position,
    pub changes: Vec<ChangeRow>,
    /// The commits in that part that no change accounts for.
    pub unknown: Vec<UnknownCommit>,
    /// The pull requests that the commit adds to the tip.
    pub unmerged: Vec<Unmerged>,
}

#[derive(PartialEq)]
pub(super) struct UnknownCommit {
    pub position: Position,
    pub sha: Sha,
}

#[derive(PartialEq)]
pub(super) struct Unmerged {
    pub number: PullNumber,
    pub head: Sha,
    pub stage: Stage,
    pub review: CodeReview,
    pub plan: Option<UnspentRow>,
}

impl Rows {
    /// Locks the stack. `location` is `None` until GitHub has been asked.
    pub async fn load(db: &mut Db, request: &Request<'_>, location: Option<&Location>) -> Result<Self> {
        let stack = stacks::lock(db, request.repository.id, request.stack).await?;
        let denial = history::approved_denial(db, stack.id, &request.commit).await?;
        let mut rows = Self {
            stack,
            placement: Placement::Unknown,
            order: Order::Latest,
            denial: denial.filter(|it| OffsetDateTime::now_utc() - it.approved_at <= DENIAL_APPROVAL_LASTS),
            plans: Vec::new(),
            uploaded_for: None,
            last_apply: None,
            cleared_through: None,
            denied_at: Vec::new(),
            followed_after: Position(0),
            after: Position(0),
            through: Position(0),
            changes: Vec::new(),
            unknown: Vec::new(),
            unmerged: Vec::new(),
        };
        match request.linked {
            Some(_) => rows.load_with_app(db, request, location).await?,
            None => rows.load_without_app(db, request).await?,
        }
        Ok(rows)
    }

    /// What looked like a force-push may have been a stale answer, so that is asked about too.
    pub fn needs_location(&self) -> bool {
        self.placement == Placement::Unknown || self.order == Order::AllowedCommitRemoved
    }

    /// There is no history, so a commit answers to the latest plan that was uploaded for it.
    async fn load_without_app(&mut self, db: &mut Db, request: &Request<'_>) -> Result<()> {
        self.placement = Placement::WithoutApp;
        let has_moved_on = self.stack.last_allowed.as_ref().is_some_and(|last| *last != request.commit);
        if has_moved_on && stacks::was_allowed_at(db, self.stack.id, &request.commit).await? {
            self.order = Order::LaterCommitAllowed;
        }
        if let Some(latest) = plans::latest_for_commit(db, self.stack.id, &request.commit).await? {
            self.uploaded_for = Some(latest.pull);
            self.plans.extend(history::plan_if_unspent(db, request.branch_key(), latest.id).await?);
        }
        Ok(())
    }

    async fn load_with_app(&mut self, db: &mut Db, request: &Request<'_>, location: Option<&Location>) -> Result<()> {
        let positions = history::positions(db, request.branch_key(), &self.stack, &request.commit).await?;
        self.order = match (&self.stack.removed, positions.removed, positions.later_allowed) {
            (Some(_), None, _) => Order::AllowedCommitRemoved,
            (_, _, Some(_)) => Order::LaterCommitAllowed,
            (_, _, None) => Order::Latest,
        };
        self.placement = match (positions.commit, location) {
            (Some(here), _) => {
                self.load_branch(db, request, &positions, here).await?;
                Placement::OnBranch(here)
            }
            (None, Some(Location::Head { tip, pull })) => {
                self.load_unmerged(db, request, &positions, tip, &[*pull], Stage::Open).await?
            }
            (None, Some(Location::Queued { tip, pulls })) => {
                self.load_unmerged(db, request, &positions, tip, pulls, Stage::Queued).await?
            }
            (None, Some(Location::Off(why))) => Placement::OffBranch(*why),
            (None, Some(Location::OnBranch) | None) => Placement::Unknown,
        };
        Ok(())
    }

    async fn load_branch(
        &mut self,
        db: &mut Db,
        request: &Request<'_>,
        positions: &PositionsRow,
        through: Position,
    ) -> Result<()> {
        let branch = request.branch_key();
        self.plans = history::merged_plans(db, branch, self.stack.id).await?;
        self.plans.retain(|plan| plan.position.is_some_and(|merged| merged <= through));
        self.plans.sort_by_key(|plan| (plan.position, plan.id));
        self.last_apply = positions.last_apply;
        self.cleared_through = positions.cleared_through;
        self.followed_after = positions.followed_after.unwrap_or(through);
        let all_plans = self.plans.iter().chain(self.unmerged.iter().flat_map(|pull| &pull.plan));
        let bases = all_plans.filter(|plan| !plan.empty).map(|plan| plan.reviewed_position);
        self.after = history_start(through, self.cleared_through, self.followed_after, bases);
        self.through = through;
        let commit = positions.commit.unwrap_or(through.next());
        self.denied_at = history::denied_before(db, branch, self.stack.id, commit).await?;
        self.changes = changes::within(db, branch, self.after, through).await?;

        let mut covered = self.after;
        for change in &self.changes {
            if change.first_position <= covered.next() {
                covered = change.last_position;
            }
        }
        if covered < through {
            let commits = branch.of_unknown_origin(db, self.after, through).await?;
            self.unknown = commits.into_iter().map(|it| UnknownCommit { position: it.position, sha: it.sha }).collect();
            // A change that was written between the two queries is in neither.
            self.changes = changes::within(db, branch, self.after, through).await?;
        }
        Ok(())
    }

    async fn load_unmerged(
        &mut self,
        db: &mut Db,
        request: &Request<'_>,
        positions: &PositionsRow,
        located_tip: &Sha,
        pulls: &[PullNumber],
        stage: Stage,
    ) -> Result<Placement> {
        let branch = request.branch_key();
        let Some(tip) = branch.tip(db).await?.filter(|tip| tip.sha == *located_tip) else {
            return Ok(Placement::Unknown);
        };
        let mut unmerged = Vec::new();
        for number in pulls {
            let key = PullKey { repository: request.repository.id, number: *number };
            let Some(pull) = key.get(db).await? else { return Ok(Placement::Unknown) };
            let has_moved_on = stage == Stage::Open && pull.head != request.commit;
            if !pull.open || pull.base_branch != request.branch || has_moved_on {
                return Ok(Placement::OffBranch(OffBranch::NeitherQueuedNorHead));
            }
            let is_assessed = pull.assessed_head.as_ref() == Some(&pull.head);
            let Some(review) = pull.code_review.filter(|_| is_assessed) else { return Ok(Placement::Unknown) };
            let uploads = plans::of_stack_in_pull(db, key, self.stack.id).await?;
            let uploads = by_stack(&uploads).into_values().next().unwrap_or_default();
            let plan = match current_plan(&pull.head, &pull.base_branch, &uploads) {
                Some(current) => history::plan_if_unspent(db, branch, current.id).await?,
                None => None,
            };
            unmerged.push(Unmerged { number: *number, head: pull.head, stage, review: review.0, plan });
        }
        self.unmerged = unmerged;
        self.load_branch(db, request, positions, tip.position).await?;
        Ok(Placement::BeforeMerge)
    }
}
