//! Sorts the plans that were merged up to a commit by what they may still authorize. Pure.

use crate::parity::Standing;
use crate::policy::{Author, Policy};
use crate::store::facts::{Candidate, StackHistory, Unreviewed};

#[derive(Default)]
pub struct Baseline<'a> {
    /// Oldest first.
    pub approved: Vec<Member<'a>>,
    /// Plans with changes that nobody accepted, each with the reason.
    pub unapproved: Vec<(&'a Candidate, String)>,
    /// Plans without changes, and those that a later one replaces.
    pub idle: Vec<&'a Candidate>,
    /// Changes to Terraform source that lack a review which this stack asks for.
    unreviewed: Vec<&'a Unreviewed>,
}

pub struct Member<'a> {
    pub candidate: &'a Candidate,
    pub standing: Standing,
    /// The pull request's commit, then the commits that it became.
    pub commits: Vec<String>,
}

impl<'a> Baseline<'a> {
    pub fn new(facts: &'a StackHistory, commit: &str, policy: &Policy) -> Self {
        let counts = |plan: &Candidate| plan.empty || plan.approved && policy.expiry(plan.uploaded_at).is_none();
        // A plan that was made on top of another's merge already holds whatever is left of that one.
        let bases = facts.candidates.iter().filter(|plan| counts(plan));
        let covered = bases.filter_map(|plan| Some(plan.base_position?.min(plan.position - 1))).max();
        let needs_review = |it: &&Unreviewed| it.pull.is_none() || policy.required_approvals(&it.author, false) > 0;
        let mut baseline =
            Self { unreviewed: facts.unreviewed.iter().filter(needs_review).collect(), ..Self::default() };
        for candidate in &facts.candidates {
            if candidate.empty || covered.is_some_and(|covered| candidate.position <= covered) {
                baseline.idle.push(candidate);
            } else if counts(candidate) {
                let allowed_earlier = candidate.allowed_commit.as_ref().is_some_and(|allowed| allowed != commit);
                let standing = if allowed_earlier { Standing::Allowed } else { Standing::Pending };
                let commits = [&candidate.commit].into_iter().chain(&candidate.merge_commit).cloned();
                baseline.approved.push(Member {
                    candidate,
                    standing,
                    commits: commits.chain([commit.to_owned()]).collect(),
                });
            } else {
                let why = policy.expiry(candidate.uploaded_at).unwrap_or_else(|| candidate.notes.join(" "));
                baseline.unapproved.push((candidate, why));
            }
        }
        baseline
    }

    /// Says what nobody reviewed, if a plan's blind spots could be hiding it.
    pub fn unreviewed_code(&self, plan: &Candidate) -> Option<String> {
        let could_hide = |position: i64| plan.blind && plan.base_position.is_none_or(|base| position > base);
        let commits = self.unreviewed.iter().filter(|it| could_hide(it.position) && it.pull != Some(plan.pull));
        let commits = commits.map(|it| match it.pull {
            Some(pull) => format!("pull request {pull} changed Terraform source, and nobody approved it"),
            None => format!("commit {}, a direct push, changed Terraform source", &it.sha[..it.sha.len().min(12)]),
        });
        let pulls = self.unapproved.iter().filter(|(other, _)| could_hide(other.position));
        commits.chain(pulls.map(|(other, _)| format!("pull request {} was merged without approval", other.pull))).next()
    }

    /// The people whose changes nobody has approved.
    pub fn unapproved_authors(&self) -> impl Iterator<Item = &Author> {
        let of_plans = self.unapproved.iter().filter_map(|(plan, _)| plan.author.as_ref());
        of_plans.chain(self.unreviewed.iter().map(|commit| &commit.author))
    }
}
