//! Who may approve a denial. Nobody vouches for their own change.

use serde::{Deserialize, Serialize};

use super::check::Check;
use super::reviews::is_named;
use super::{Access, Approval, ApprovalKind, Change, Origin, Reason};
use crate::ids::Person;
use crate::policy::{Names, Policy, is_team};

/// It is stored with the check. An admin may always approve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quorum {
    /// `None` if it isn't known who wrote the change, so that any writer might be its author.
    writers: Option<Writers>,
    emergency_approvers: Names,
    /// Of the policy at the default branch's tip, when the check was denied.
    terms: Option<Terms>,
}

/// What a policy says about who may approve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Terms {
    required_approvals: u8,
    extra_approvals_to_destroy: u8,
    approvers: Option<Names>,
    emergency_approvers: Names,
}

impl From<&Policy> for Terms {
    fn from(policy: &Policy) -> Self {
        Self {
            required_approvals: policy.required_approvals,
            extra_approvals_to_destroy: policy.extra_approvals_to_destroy,
            approvers: policy.approvers.clone(),
            emergency_approvers: policy.emergency_approvers.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Writers {
    required: usize,
    /// Each list must give the required approvals. There are two while a change to `approvers` is being applied.
    lists: Vec<Names>,
    authors: Vec<Author>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Author {
    person: Person,
    /// How many other people must approve.
    required: usize,
}

/// Someone who wants to approve.
pub struct Applicant<'a> {
    pub person: &'a Person,
    pub access: &'a Access,
    pub gives_reason: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("An emergency approval needs a reason.")]
    NoReason,
    #[error("It isn't known who wrote this change, so only an admin or an emergency approver can approve it.")]
    AuthorsUnknown,
    #[error("The author of a change can't approve it.")]
    Author,
    #[error("A bot can't approve a denial.")]
    Bot,
    #[error("Approving needs write access.")]
    CannotWrite,
    #[error("Only this stack's approvers can approve.")]
    NotListed,
}

impl Quorum {
    pub(super) fn for_denial(check: &Check, reason: &Reason) -> Option<Self> {
        let writers = match reason {
            Reason::Errored | Reason::LaterCommitAllowed | Reason::AllowedCommitRemoved => return None,
            Reason::Unanswered { .. } | Reason::CommitsSkipped { .. } | Reason::OffBranch(_) => None,
            Reason::InvalidPolicy { .. }
            | Reason::NoPlan
            | Reason::AlreadyUsed { .. }
            | Reason::UnreviewedBeneath { .. }
            | Reason::NotApproved { .. }
            | Reason::Mismatch
            | Reason::UnreviewedSinceReview(_)
            | Reason::UnreviewedSinceApply(_) => Writers::new(check),
        };
        let mut lists = check.policy.for_people().map(|policy| &policy.emergency_approvers);
        let mut emergency_approvers = lists.next().cloned().unwrap_or_default();
        lists.for_each(|list| emergency_approvers.retain(|name| list.contains(name)));
        Some(Self { writers, emergency_approvers, terms: Some(Terms::from(&*check.history.latest_policy)) })
    }

    /// Whether the policy has since changed who may approve.
    pub fn is_outdated_by(&self, latest: &Policy) -> bool {
        self.terms.as_ref().is_some_and(|terms| *terms != Terms::from(latest))
    }

    /// The people who need others to vouch for them.
    pub fn authors(&self) -> impl Iterator<Item = &Person> {
        self.writers.iter().flat_map(|writers| &writers.authors).map(|author| &author.person).filter(|it| !it.is_bot)
    }

    /// The teams whose members must be known, to judge an applicant.
    pub fn teams(&self) -> Names {
        let approvers = self.writers.iter().flat_map(|writers| &writers.lists).flatten();
        approvers.chain(&self.emergency_approvers).filter(|name| is_team(name)).cloned().collect()
    }

    pub fn admits_writers(&self) -> bool {
        self.writers.is_some()
    }

    /// What this person's approval would count as.
    pub fn admit(&self, applicant: &Applicant) -> Result<ApprovalKind, Refusal> {
        let on_call = is_named(&self.emergency_approvers, applicant.person, &applicant.access.teams);
        if on_call && applicant.gives_reason {
            return Ok(ApprovalKind::Emergency);
        }
        let admitted = self.writers.as_ref().map_or(Err(Refusal::AuthorsUnknown), |writers| writers.admit(applicant));
        match admitted {
            Ok(()) => Ok(ApprovalKind::Difference),
            Err(_) if on_call => Err(Refusal::NoReason),
            Err(refusal) => Err(refusal),
        }
    }

    /// How many approvals it takes from people who are not authors.
    pub fn required(&self) -> usize {
        self.missing(&[])
    }

    /// How many more such approvals it takes.
    pub fn missing(&self, approvals: &[Approval]) -> usize {
        match &self.writers {
            _ if approvals.iter().any(Approval::suffices_alone) => 0,
            Some(writers) => writers.missing(approvals),
            None => 1,
        }
    }
}

impl Writers {
    fn new(check: &Check) -> Option<Self> {
        let policies = || check.policy.for_people();
        let to_destroy =
            policies().map(|policy| policy.extra_approvals_to_destroy).max().filter(|_| check.plan.destroys);
        let count_with = |usual: Option<u8>| usize::from(usual.unwrap_or(0)) + usize::from(to_destroy.unwrap_or(0));
        let usual = policies().map(|policy| policy.required_approvals).max();
        let count = count_with(usual);

        let people = authors(check);
        if count > 0 && people.contains(&None) {
            return None;
        }
        let author = |person: Person| {
            // A count of an author's own can only add to the stack's.
            let own = policies().filter_map(|policy| policy.count_for_author(&person.login)).max();
            Author { required: count_with(own.max(usual)), person }
        };
        let authors = Person::distinct(people.into_iter().flatten().cloned()).into_iter().map(author);

        let mut lists: Vec<_> =
            policies().filter(|_| count > 0).filter_map(|policy| policy.approvers.clone()).collect();
        lists.sort();
        lists.dedup();
        // Any of the approvers may be the one behind it.
        let required = if count > 0 && has_hidden_author(check) { count + 1 } else { count.max(1) };
        Some(Self { required, lists, authors: authors.filter(|author| author.required > 0).collect() })
    }

    fn admit(&self, Applicant { person, access, .. }: &Applicant) -> Result<(), Refusal> {
        let is_author = self.authors.iter().any(|author| author.person.is(person) && author.required >= self.required);
        let vouches_for_another = self.authors.iter().any(|author| !author.person.is(person) && !author.person.is_bot);
        let is_listed = self.lists.is_empty() || self.lists.iter().any(|list| is_named(list, person, &access.teams));
        if is_author && !vouches_for_another {
            Err(Refusal::Author)
        } else if person.is_bot {
            Err(Refusal::Bot)
        } else if !access.can_write {
            Err(Refusal::CannotWrite)
        } else if !is_listed {
            Err(Refusal::NotListed)
        } else {
            Ok(())
        }
    }

    fn missing(&self, approvals: &[Approval]) -> usize {
        let approvers_in = |list: Option<&Names>| {
            let listed = approvals.iter().filter(|it| list.is_none_or(|list| is_named(list, &it.person(), &it.teams)));
            Person::distinct(listed.map(Approval::person))
        };
        let missing_among = |approvers: Vec<Person>| {
            let others = |author: &Author| approvers.iter().filter(|approver| !approver.is(&author.person)).count();
            let for_authors = self.authors.iter().map(|author| author.required.saturating_sub(others(author)));
            for_authors.fold(self.required.saturating_sub(approvers.len()), usize::max)
        };
        let lists = self.lists.iter().map(Some).chain([None]);
        lists.map(approvers_in).map(missing_among).max().unwrap_or(self.required)
    }
}

/// Everyone who may have put something into the denied plan. `None` stands for someone unknown.
fn authors<'a>(check: &Check<'a>) -> Vec<Option<&'a Person>> {
    let history = check.history;
    let mut authors: Vec<_> = history.started_by.iter().map(Some).collect();
    let with_changes = history.plans.iter().filter(|plan| plan.has_changes);
    authors.extend(with_changes.flat_map(|plan| &plan.code_review).flat_map(|review| review.authors()));
    authors.extend(changes_that_count(check).into_iter().flat_map(Change::authors));
    authors
}

/// Whether a workflow started the run, or pushed directly.
fn has_hidden_author(check: &Check) -> bool {
    let mut pushes = changes_that_count(check);
    pushes.retain(|change| matches!(change.origin, Origin::DirectPush { .. }));
    let pushers = pushes.into_iter().flat_map(Change::authors).flatten();
    pushers.chain(&check.history.started_by).any(Person::is_actions)
}

fn changes_that_count<'a>(check: &Check<'a>) -> Vec<&'a Change> {
    let history = check.history;
    let counts = |change: &&Change| {
        let files = check.files_for(change);
        match history.is_recent(change) {
            // Markdown that nobody reviewed may be a template, and the very cause of the denial.
            true => change.files.touch(&files) || change.unreviewed(&files.with_markdown()).is_some(),
            false => change.unreviewed(&files).is_some(),
        }
    };
    let mut changes: Vec<_> = history.changes_in_question().filter(counts).collect();

    // Code from before the last apply can still sit in a blind spot of a plan that was reviewed before it.
    let with_changes = history.plans.iter().filter(|plan| plan.has_changes);
    let blind = with_changes.filter(|plan| plan.has_blind_spots || check.plan.with_baseline.has_blind_spots);
    if let Some(reviewed_on) = blind.map(|plan| plan.reviewed_position.unwrap_or(history.followed_after)).min() {
        changes.extend(history.changes_after(reviewed_on).filter(|change| check.unreviewed(change).is_some()));
    }
    changes
}
