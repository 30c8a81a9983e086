//! Who pushed what to a pull request. A pusher is who GitHub says pushed: anyone can put any name in a commit.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::{Files, PullRecord, Review};
use crate::ids::{Person, Sha};

/// Each costs a call to GitHub. An older push counts as a change to every file.
const MOST_PUSHES_COMPARED: usize = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Push {
    /// `None` if GitHub doesn't say.
    pub by: Option<Person>,
    /// If it merged another pull request into the branch: the people who wrote that one.
    #[serde(default)]
    pub merged_from: Vec<Person>,
    /// `None` if the pull request had no change of its own before.
    pub before: Option<Sha>,
    pub after: Sha,
    #[serde(with = "time::serde::rfc3339::option")]
    pub at: Option<OffsetDateTime>,
}

impl Push {
    /// Everyone whose work it brought.
    pub(super) fn people(&self) -> impl Iterator<Item = &Person> {
        self.by.iter().chain(&self.merged_from)
    }
}

impl PullRecord {
    /// Whether the opener made every push. With another base branch it may hold what others pushed there.
    pub(super) fn has_sole_pusher(&self) -> bool {
        let by_opener = |push: &Push| push.by.is_some() && push.people().all(|pusher| pusher.is(&self.opener));
        let is_complete = self.pushes.last().is_some_and(|first| first.before.is_none());
        is_complete && self.pushes.iter().all(by_opener) && self.retargeted_at.is_none()
    }

    /// The head that a reviewer was looking at. GitHub may move a review to a head that was pushed after it.
    pub(super) fn head_seen<'a>(&'a self, review: &'a Review) -> Option<&'a Sha> {
        let commit = review.commit.as_ref()?;
        let is_later = |push: &Push| push.at.is_some_and(|at| at > review.at);
        match self.pushes.iter().rfind(|push| push.after == *commit) {
            Some(first) if is_later(first) => self.pushes.iter().find(|push| !is_later(push)).map(|push| &push.after),
            _ => Some(commit),
        }
    }

    /// What has changed since a review, which vouches for the head that it saw against the base of that time.
    pub(super) fn unseen_by(&self, review: &Review) -> Files {
        let Some(seen) = self.head_seen(review) else { return Files::Unknown };
        match &review.changed_since {
            _ if self.retargeted_at.is_some_and(|retargeted_at| retargeted_at >= review.at) => Files::Unknown,
            Some(_) if review.commit.as_ref() != Some(seen) => Files::Unknown,
            Some(files) => files.clone(),
            None => self.changed_between(seen, &self.head),
        }
    }

    /// The newest pushes, back to the oldest that an approver made or may have made.
    pub(super) fn pushes_in_question(&self) -> &[Push] {
        let approvers: Vec<_> = self.approvers().map(|(opinion, _)| &opinion.by).collect();
        let may_be_an_approvers = |push: &Push| match &push.by {
            Some(_) => push.people().any(|pusher| pusher.is_among(approvers.iter().copied())),
            None => !approvers.is_empty(),
        };
        let count = self.pushes.iter().rposition(may_be_an_approvers).map_or(0, |oldest| oldest + 1);
        &self.pushes[..count]
    }

    /// The heads whose diffs and plans the approvals depend on. Usually there are none.
    pub fn heads_to_compare(&self) -> BTreeSet<Sha> {
        let reviews = self.approvers().flat_map(|(_, reviews)| reviews);
        let earlier_heads = reviews.filter_map(|review| self.head_seen(review)).filter(|seen| **seen != self.head);
        let mut heads: BTreeSet<_> = earlier_heads.cloned().collect();
        for push in self.pushes_in_question().iter().take(MOST_PUSHES_COMPARED) {
            heads.extend(push.before.clone());
            heads.insert(push.after.clone());
        }
        if !heads.is_empty() {
            heads.insert(self.head.clone());
        }
        heads
    }

    /// The files whose change in this pull request differs between two of its heads. A rebase changes none.
    pub(super) fn changed_between(&self, earlier: &Sha, later: &Sha) -> Files {
        match (self.diffs.get(earlier), self.diffs.get(later)) {
            _ if earlier == later => Files::NONE,
            (Some(earlier), Some(later)) => earlier.differences(later),
            _ => Files::Unknown,
        }
    }

    pub(super) fn changed_by(&self, push: &Push) -> Files {
        match &push.before {
            Some(before) => self.changed_between(before, &push.after),
            None => self.diffs.get(&push.after).map_or(Files::Unknown, |diff| diff.files()),
        }
    }
}
