//! Sorts the plans that were merged up to a commit by what they may still authorize. Pure.

use time::OffsetDateTime;

use crate::parity::Standing;
use crate::policy::Policy;
use crate::store::facts::{Candidate, Facts};

#[derive(Default)]
pub struct Baseline<'a> {
    /// Oldest first.
    pub approved: Vec<Member<'a>>,
    /// Plans with changes that nobody accepted, each with the reason.
    pub unapproved: Vec<(&'a Candidate, String)>,
    /// Plans without changes, and those that a later one replaces.
    pub idle: Vec<&'a Candidate>,
}

pub struct Member<'a> {
    pub candidate: &'a Candidate,
    pub standing: Standing,
    /// The pull request's commit, then the commits that it became.
    pub commits: Vec<String>,
}

impl<'a> Baseline<'a> {
    pub fn new(candidates: &'a [Candidate], commit: &str, policy: &Policy) -> Self {
        let expired =
            |plan: &Candidate| policy.max_age.filter(|age| OffsetDateTime::now_utc() - plan.uploaded_at > *age);
        let counts = |plan: &Candidate| plan.empty || plan.approved && expired(plan).is_none();
        // A plan that was made on top of another's merge already holds whatever is left of that one.
        let covered = candidates
            .iter()
            .filter(|plan| counts(plan))
            .filter_map(|plan| Some(plan.base_position?.min(plan.position - 1)))
            .max();
        let mut baseline = Self::default();
        for candidate in candidates {
            if candidate.empty || covered.is_some_and(|covered| candidate.position <= covered) {
                baseline.idle.push(candidate);
            } else if counts(candidate) {
                let allowed_earlier = candidate.allowed_commit.as_ref().is_some_and(|allowed| allowed != commit);
                let standing = if allowed_earlier { Standing::Allowed } else { Standing::Pending };
                let commits =
                    [&candidate.commit].into_iter().chain(&candidate.merge_commit).cloned().chain([commit.to_owned()]);
                baseline.approved.push(Member { candidate, standing, commits: commits.collect() });
            } else {
                let why = match expired(candidate).filter(|_| candidate.approved) {
                    Some(age) => format!("It is older than the {} hours that the policy allows.", age.as_secs() / 3600),
                    None => candidate.notes.join(" "),
                };
                baseline.unapproved.push((candidate, why));
            }
        }
        baseline
    }

    /// Says what nobody reviewed, if a plan's blind spots could be hiding it.
    pub fn unreviewed_code(&self, plan: &Candidate, facts: &Facts) -> Option<String> {
        let is_later = |position: i64| plan.blind && plan.base_position.is_none_or(|base| position > base);
        let push = facts.direct_push.iter().filter(|(position, _)| is_later(*position));
        let pulls = self.unapproved.iter().filter(|(other, _)| is_later(other.position));
        let push = push
            .map(|(_, sha)| format!("commit {}, a direct push, changed Terraform source", &sha[..sha.len().min(12)]));
        push.chain(pulls.map(|(other, _)| format!("pull request {} was merged without approval", other.pull))).next()
    }
}
