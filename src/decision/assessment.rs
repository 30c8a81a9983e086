//! Whether the reviews of a pull request approve the current plan of one stack.

use time::OffsetDateTime;

use super::code_review::required_approvals;
use super::reviews::is_approver;
use super::{Approval, ApprovalKind, Files, Opinion, PullRecord, Push, Review, Stance};
use crate::ids::{Person, PlanId, Sha};
use crate::policy::Policy;

/// One upload of the stack for this pull request.
#[derive(Clone, Debug)]
pub struct Upload {
    pub id: PlanId,
    pub commit: Sha,
    pub base_branch: Option<String>,
    pub uploaded_at: OffsetDateTime,
    /// When it appeared in the comment, by GitHub's clock.
    pub published_at: Option<OffsetDateTime>,
    pub destroys: bool,
    pub is_spent: bool,
    /// False once retention has removed its contents.
    pub is_kept: bool,
    pub likeness: Likeness,
}

/// How an upload compares with the current one, by the built-in rules.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    Equal,
    /// Equal as far as the plans show.
    EqualButBlind,
    Different,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub approved: bool,
    pub approvals: Vec<Approval>,
    /// The earliest upload that a needed approval was given to, if that is not the current one.
    pub carried_from: Option<PlanId>,
    /// Why it is not approved, and why any review does not count.
    pub notes: Vec<String>,
}

/// An approval that counts, and the upload that it was given to.
struct Counted {
    approval: Approval,
    reviewed: PlanId,
}

struct Assessor<'a> {
    pull: &'a PullRecord,
    current: &'a Upload,
    uploads: &'a [Upload],
    policy: &'a Policy,
}

/// `uploads` are all of the stack's for this pull request, oldest first, and include `current`.
pub fn assess(
    pull: &PullRecord,
    current: &Upload,
    uploads: &[Upload],
    policy: &Policy,
    now: OffsetDateTime,
) -> Assessment {
    if let Some(problem) = &policy.problem {
        return Assessment { notes: vec![problem.clone()], ..Assessment::default() };
    }
    let assessor = Assessor { pull, current, uploads, policy };
    let mut notes = Vec::new();
    let mut counted = assessor.counted_approvals(&mut notes);
    let required = assessor.required(&mut notes);

    let requests: Vec<_> = pull.requesting_changes().collect();
    let request =
        |by: &&Person| format!("{} requested changes. They must approve, or the review be dismissed.", by.login);
    notes.extend(requests.iter().map(request));
    let has_enough = counted.len() >= required;
    if !has_enough {
        let plural = if required == 1 { "" } else { "s" };
        notes.push(format!("It has {} of {required} required approval{plural}.", counted.len()));
    }
    let removed = (!current.is_kept).then(|| "Its contents were removed.".to_owned());
    let outdated = policy.too_old(current.uploaded_at, now).or(removed);
    notes.extend(outdated.as_ref().map(|why| format!("{why} Run the plan job again.")));

    let mut approvals: Vec<_> = counted.iter().map(|it| it.approval.clone()).collect();
    if let Some(merge) = pull.merge.as_ref().filter(|_| required == 0 && requests.is_empty() && approvals.is_empty()) {
        approvals.push(Approval::new(ApprovalKind::Merge, &merge.by, merge.at));
    }
    counted.sort_by_key(|it| std::cmp::Reverse(it.reviewed));
    let earliest_needed = counted.iter().take(required).map(|it| it.reviewed).min();
    Assessment {
        approved: has_enough && requests.is_empty() && outdated.is_none(),
        approvals,
        carried_from: earliest_needed.filter(|reviewed| *reviewed != current.id),
        notes,
    }
}

impl Assessor<'_> {
    fn counted_approvals(&self, notes: &mut Vec<String>) -> Vec<Counted> {
        let mut counted = Vec::new();
        for opinion in &self.pull.opinions {
            let login = &opinion.by.login;
            let ignored = |why: &str| format!("The approval by {login} doesn't count: {why}.");
            match &opinion.stance {
                Stance::RequestsChanges => {}
                Stance::Dismissed => notes.push(format!("The review by {login} was dismissed.")),
                Stance::ApprovedAfterMerge => notes.push(ignored("it came after the merge")),
                Stance::Approves(reviews) => match self.count(opinion, reviews) {
                    Ok(approval) => counted.push(approval),
                    Err(why) => notes.push(ignored(why)),
                },
            }
        }
        counted
    }

    fn required(&self, notes: &mut Vec<String>) -> usize {
        let opener = &self.pull.opener;
        let usual = required_approvals(self.policy, opener, self.pull.has_sole_pusher());
        if self.policy.count_for_author(&opener.login).is_some_and(|own| usize::from(own) < usual) {
            notes.push(format!(
                "Someone other than {} may have pushed, so the usual approvals are needed.",
                opener.login
            ));
        }
        let to_destroy = if self.current.destroys { self.policy.extra_approvals_to_destroy } else { 0 };
        let required = usual + usize::from(to_destroy);
        if required == 0 || !self.made_last_change(|push| push.by.is_none()) {
            return required;
        }
        notes.push(
            "GitHub doesn't say who pushed the last change, and it may have been a reviewer. \
             So it takes one more approval, or an admin's."
                .to_owned(),
        );
        required + 1
    }

    /// What a person's approving reviews amount to for the current plan, or why they don't count.
    fn count(&self, opinion: &Opinion, reviews: &[Review]) -> Result<Counted, &'static str> {
        if let Some(objection) = self.pull.objection_to(opinion) {
            return Err(objection);
        }
        if !is_approver(self.policy, &opinion.by, &opinion.access.teams) {
            return Err("they are not among this stack's approvers");
        }
        if self.made_last_change(|push| opinion.by.is_among(push.people())) {
            return Err("they made the last push that changed the plan");
        }
        let mut newest_first = reviews.iter().rev().map(|review| self.count_review(review));
        let newest = newest_first.next().unwrap_or(Err("there is no review"));
        newest.or_else(|why| newest_first.find_map(Result::ok).ok_or(why))
    }

    fn count_review(&self, review: &Review) -> Result<Counted, &'static str> {
        let head = self.pull.head_seen(review);
        let reviewed = match head.and_then(|head| self.plan_showing(head, review.at)) {
            Some(reviewed) => reviewed,
            None if head == Some(&self.current.commit) => return Err("reviewed before this plan was posted"),
            None => return Err("it was for an earlier commit"),
        };
        if reviewed.id != self.current.id {
            self.may_carry_from(reviewed)?;
        }
        match (reviewed.likeness, self.pull.unseen_by(review).touch(&self.policy.files)) {
            (Likeness::Equal, _) | (Likeness::EqualButBlind, false) => {}
            (Likeness::EqualButBlind, true) => {
                return Err("the code has changed since, and the plan has blind spots that could hide it");
            }
            (Likeness::Different, _) => {
                return Err("reviewed before this plan was posted, and the plan has changed since");
            }
        }
        let kind = if reviewed.id == self.current.id { ApprovalKind::Review } else { ApprovalKind::Carried };
        Ok(Counted { approval: Approval::new(kind, &review.by, review.at), reviewed: reviewed.id })
    }

    /// The last plan for a head that had been published at that time. GitHub's times are whole seconds, so one that
    /// was published in the same second leaves it open which plan was showing.
    fn plan_showing(&self, head: &Sha, at: OffsetDateTime) -> Option<&Upload> {
        for upload in self.uploads.iter().rev().filter(|upload| upload.commit == *head) {
            match upload.published_at {
                Some(published_at) if published_at < at => return Some(upload),
                Some(published_at) if published_at == at => return None,
                // A write that seemed to fail may have shown this one.
                None if upload.id != self.current.id && upload.uploaded_at <= at => return None,
                _ => {}
            }
        }
        None
    }

    fn may_carry_from(&self, reviewed: &Upload) -> Result<(), &'static str> {
        if reviewed.base_branch != self.current.base_branch {
            return Err("it was for another base branch");
        }
        let mut since_review = self.uploads.iter().filter(|upload| upload.id >= reviewed.id);
        if !self.current.is_spent && since_review.any(|upload| upload.is_spent) {
            return Err("the plan that it approved has been applied");
        }
        Ok(())
    }

    /// Whether the last push that changed the plan is one of the `suspected`. In doubt a suspected push changed it, and
    /// another did not.
    fn made_last_change(&self, suspected: impl Fn(&Push) -> bool) -> bool {
        for push in self.pull.pushes_in_question() {
            let files = self.pull.changed_by(push);
            let touches_stack = files.touch(&self.policy.files);
            let plan_before = self.uploads.iter().rfind(|upload| Some(&upload.commit) == push.before.as_ref());
            let changed_the_plan = match (plan_before.map(|upload| upload.likeness), suspected(push)) {
                (Some(Likeness::Equal), _) => false,
                (Some(Likeness::EqualButBlind), true) => touches_stack,
                // Even Markdown may be a template. A push that changes no file only brought in the base branch.
                (Some(Likeness::Different) | None, true) => files != Files::NONE,
                // A bot that pushes on top of a person's change is no second person.
                (Some(Likeness::Different), false) => touches_stack && push.by.as_ref().is_some_and(|it| !it.is_bot),
                // In a promotion, most merges have no plan of their own.
                (None, false) => touches_stack && !push.merged_from.is_empty(),
                (Some(Likeness::EqualButBlind), false) => false,
            };
            if changed_the_plan {
                return suspected(push);
            }
        }
        false
    }
}
