//! Which reviews count for a plan, and why the others don't. Pure: no I/O, no async.

use std::collections::BTreeMap;

use time::OffsetDateTime;

use crate::github::model;
use crate::store::plans::PlanRow;

/// One person's standing opinion of a pull request.
pub struct Opinion {
    pub login: String,
    pub stance: Stance,
}

pub enum Stance {
    /// Each approval since they last said anything else: the commit, and the time.
    Approves(Vec<(String, OffsetDateTime)>),
    RequestsChanges,
    Dismissed,
    AfterMerge,
}

/// `reviews` are oldest first, with their commits as first recorded.
pub fn opinions(reviews: &[model::Review], merged_at: Option<OffsetDateTime>) -> Vec<Opinion> {
    let mut people: BTreeMap<i64, Opinion> = BTreeMap::new();
    for review in reviews {
        let (Some(user), Some(at)) = (&review.user, review.submitted_at) else { continue };
        let approval = (review.commit_id.clone().unwrap_or_default(), at);
        let late = merged_at.is_some_and(|merged_at| at > merged_at);
        let stance = match (review.state.to_uppercase().as_str(), people.get_mut(&user.id)) {
            ("APPROVED", None) if late => Stance::AfterMerge,
            _ if late => continue,
            ("APPROVED", Some(Opinion { stance: Stance::Approves(earlier), .. })) => {
                earlier.push(approval);
                continue;
            }
            ("APPROVED", _) => Stance::Approves(vec![approval]),
            ("CHANGES_REQUESTED", _) => Stance::RequestsChanges,
            ("DISMISSED", _) => Stance::Dismissed,
            _ => continue,
        };
        people.insert(user.id, Opinion { login: user.login.clone(), stance });
    }
    people.into_values().collect()
}

/// The plan that a reviewer was looking at: of a stack's `uploads`, the last one for their commit
/// that had been published. GitHub's times are whole seconds, so a tie names no plan.
pub fn reviewed_plan<'a>(
    uploads: &[&'a PlanRow],
    current: &PlanRow,
    commit: &str,
    at: OffsetDateTime,
) -> Option<&'a PlanRow> {
    for plan in uploads.iter().rev().filter(|plan| plan.commit == commit) {
        match plan.published_at {
            Some(published_at) if published_at < at => return Some(plan),
            Some(published_at) if published_at == at => return None,
            // A write that seemed to fail may have shown this one.
            None if plan.id != current.id && plan.uploaded_at <= at => return None,
            _ => {}
        }
    }
    None
}
