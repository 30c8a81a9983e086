//! Whether a pull request's code was reviewed as a stack's policy asks, whatever plans it had.
//!
//! A change for one stack can alter another, so this is recorded once, and judged for each stack that asks.

use serde::{Deserialize, Serialize};

use super::reviews::is_approver;
use super::{Files, PullRecord};
use crate::ids::Person;
use crate::policy::{Policy, StackFiles};

/// It is stored with the pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CodeReview {
    opener: Person,
    /// Those who pushed, and the people behind bots.
    other_authors: Vec<Person>,
    has_unknown_pusher: bool,
    has_sole_pusher: bool,
    has_request_for_changes: bool,
    /// It was merged under an earlier version, which found it reviewed.
    is_accepted: bool,
    /// The stacks whose plan of its head an admin approved. For them it needs no reviewers.
    accepted_for: Vec<String>,
    reviewers: Vec<Reviewer>,
    /// Newest first, and only if a reviewer may have made one of them.
    last_pushes: Vec<PushedFiles>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Reviewer {
    person: Person,
    teams: Vec<String>,
    /// What changed after their review.
    unseen: Files,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct PushedFiles {
    /// Empty if the pusher is unknown.
    by: Vec<Person>,
    files: Files,
}

/// How far a pull request has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Open,
    Queued,
    Merged,
}

/// A lower count for an author holds only for their own pushes.
pub(super) fn required_approvals(policy: &Policy, opener: &Person, has_sole_pusher: bool) -> usize {
    let count = match policy.count_for_author(&opener.login) {
        Some(own) if has_sole_pusher => own,
        Some(own) => own.max(policy.required_approvals),
        None => policy.required_approvals,
    };
    count.into()
}

impl CodeReview {
    pub fn new(pull: &PullRecord, accepted_for: Vec<String>) -> Self {
        let pushers = pull.pushes.iter().flat_map(|push| push.people().cloned());
        let reviewers = pull.approvers().map(|(opinion, reviews)| Reviewer {
            person: opinion.by.clone(),
            teams: opinion.access.teams.clone(),
            unseen: reviews.last().map_or(Files::Unknown, |review| pull.unseen_by(review)),
        });
        let last_pushes = pull.pushes_in_question().iter();
        Self {
            opener: pull.opener.clone(),
            other_authors: Person::distinct(pushers.chain(pull.behind_bots.iter().cloned())),
            has_unknown_pusher: pull.pushes.iter().any(|push| push.by.is_none()),
            has_sole_pusher: pull.has_sole_pusher(),
            has_request_for_changes: pull.requesting_changes().next().is_some(),
            is_accepted: false,
            accepted_for,
            reviewers: reviewers.collect(),
            last_pushes: last_pushes
                .map(|it| PushedFiles { by: it.people().cloned().collect(), files: pull.changed_by(it) })
                .collect(),
        }
    }

    /// How many approvals the policy asks of this pull request.
    pub(super) fn required_approvals(&self, policy: &Policy) -> usize {
        required_approvals(policy, &self.opener, self.has_sole_pusher)
    }

    /// Whether `policy` permits this change to the `files` of its stack.
    pub fn is_permitted(&self, policy: &Policy, files: &StackFiles, stage: Stage) -> bool {
        if self.is_accepted || self.accepted_for.contains(&policy.stack) {
            return true;
        }
        let last_push = self.last_pushes.iter().find(|push| push.files.touch(files));
        let vouches = |reviewer: &&Reviewer| {
            let pushed_last = last_push.is_some_and(|push| reviewer.person.is_among(&push.by));
            is_approver(policy, &reviewer.person, &reviewer.teams) && !reviewer.unseen.touch(files) && !pushed_last
        };
        let required = match (self.required_approvals(policy), stage) {
            (0, Stage::Queued | Stage::Merged) => 0,
            // Where the merge is the approval, opening a pull request is not.
            (0, Stage::Open) => 1,
            // One of the reviewers may be the unknown pusher.
            (count, _) if last_push.is_some_and(|push| push.by.is_empty()) => count + 1,
            (count, _) => count,
        };
        !self.has_request_for_changes && self.reviewers.iter().filter(vouches).count() >= required
    }

    /// `None` stands for someone unknown.
    pub(super) fn authors(&self) -> impl Iterator<Item = Option<&Person>> {
        let known = [&self.opener].into_iter().chain(&self.other_authors).map(Some);
        known.chain(self.has_unknown_pusher.then_some(None))
    }
}
