//! What GitHub says of a pull request's people, and whose approval can count at all.

use std::collections::BTreeMap;

use time::OffsetDateTime;

use super::{Diff, Files, Push};
use crate::ids::{Person, PullNumber, Sha};
use crate::policy::{Names, Policy};

/// One review as GitHub lists it.
#[derive(Clone, Debug)]
pub struct Review {
    pub by: Person,
    pub state: ReviewState,
    /// As it was first recorded. `None` if GitHub no longer has the commit.
    pub commit: Option<Sha>,
    pub at: OffsetDateTime,
    /// Set if its base branch can be rewritten, as in a stack: the files in which the pull request's diff differs from the
    /// one that was shown then.
    pub changed_since: Option<Files>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReviewState {
    Approved,
    ChangesRequested,
    Dismissed,
}

/// One person's standing opinion of a pull request.
#[derive(Clone, Debug)]
pub struct Opinion {
    pub by: Person,
    pub stance: Stance,
    pub access: Access,
}

#[derive(Clone, Debug)]
pub enum Stance {
    /// Each approving review since they last said anything else, oldest first.
    Approves(Vec<Review>),
    RequestsChanges,
    Dismissed,
    ApprovedAfterMerge,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub can_write: bool,
    /// The teams of the policy that they are in.
    pub teams: Vec<String>,
}

/// Whether a list of logins and teams has this person.
pub(super) fn is_named(names: &Names, person: &Person, teams: &[String]) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(&person.login) || teams.contains(name))
}

/// Whether the policy lets this writer approve. Anyone who can edit a workflow can make a bot approve, so a bot is a
/// second person only where `approvers` names it.
pub(super) fn is_approver(policy: &Policy, person: &Person, teams: &[String]) -> bool {
    match &policy.approvers {
        Some(names) => is_named(names, person, teams),
        None => !person.is_bot,
    }
}

/// Each person's opinion, from reviews that are oldest first. Nobody has access until the caller fills it in.
pub fn opinions(reviews: Vec<Review>, merged_at: Option<OffsetDateTime>) -> Vec<Opinion> {
    let mut opinions: Vec<Opinion> = Vec::new();
    for review in reviews {
        let known = opinions.iter().position(|opinion| opinion.by.is(&review.by));
        let earlier = known.map(|index| opinions.remove(index).stance);
        let by = review.by.clone();
        let after_merge = merged_at.is_some_and(|merged_at| review.at > merged_at);
        let stance = match (review.state, earlier) {
            (_, Some(earlier)) if after_merge => earlier,
            (ReviewState::Approved, None) if after_merge => Stance::ApprovedAfterMerge,
            (_, None) if after_merge => continue,
            (ReviewState::Approved, Some(Stance::Approves(earlier))) => {
                Stance::Approves([earlier, vec![review]].concat())
            }
            (ReviewState::Approved, _) => Stance::Approves(vec![review]),
            (ReviewState::ChangesRequested, _) => Stance::RequestsChanges,
            (ReviewState::Dismissed, _) => Stance::Dismissed,
        };
        opinions.push(Opinion { by, stance, access: Access::default() });
    }
    opinions
}

#[derive(Clone, Debug)]
pub struct Merge {
    pub by: Person,
    pub at: OffsetDateTime,
}

/// All that the approvals of a pull request depend on, apart from its plans and the policy.
#[derive(Clone, Debug)]
pub struct PullRecord {
    pub number: PullNumber,
    pub head: Sha,
    pub opener: Person,
    /// Those who asked a bot for this change, or were assigned to a bot's pull request.
    pub behind_bots: Vec<Person>,
    pub merge: Option<Merge>,
    /// When it was last given another base branch.
    pub retargeted_at: Option<OffsetDateTime>,
    pub opinions: Vec<Opinion>,
    /// The pushes that led to the head, newest first.
    pub pushes: Vec<Push>,
    /// Its own diff at each of [`Self::heads_to_compare`] for which GitHub could make one.
    pub diffs: BTreeMap<Sha, Diff>,
}

impl PullRecord {
    /// Why this person's approval can't count for any stack.
    pub(super) fn objection_to(&self, opinion: &Opinion) -> Option<&'static str> {
        if opinion.by.is(&self.opener) {
            Some("they are the author")
        } else if opinion.by.is_among(&self.behind_bots) {
            Some("they asked a bot for this change, or were assigned to it, and so are an author")
        } else if !opinion.access.can_write {
            Some("they have no write access")
        } else {
            None
        }
    }

    /// Those whose approval may count, each with their approving reviews.
    pub(super) fn approvers(&self) -> impl Iterator<Item = (&Opinion, &[Review])> {
        self.opinions.iter().filter_map(|opinion| match &opinion.stance {
            Stance::Approves(reviews) if self.objection_to(opinion).is_none() => Some((opinion, &reviews[..])),
            _ => None,
        })
    }

    pub fn has_approvers(&self) -> bool {
        self.approvers().next().is_some()
    }

    pub(super) fn requesting_changes(&self) -> impl Iterator<Item = &Person> {
        let blocks = |opinion: &&Opinion| matches!(opinion.stance, Stance::RequestsChanges) && opinion.access.can_write;
        self.opinions.iter().filter(blocks).map(|opinion| &opinion.by)
    }
}
