//! Reads who reviewed a pull request, what they saw, and who is behind it.

use std::collections::BTreeMap;

use super::Assessor;
use crate::decision::{Merge, Opinion, PullRecord, Push, Review, ReviewState, Stance, opinions};
use crate::error::Result;
use crate::gate::Linked;
use crate::gate::questions::Questions;
use crate::github::model::{self, Event, User};
use crate::ids::Person;
use crate::store::pulls::{self, ReviewRow};

/// A team that GitHub doesn't list for long, such as a misspelt one, has no members.
pub async fn team_members(questions: &Questions, repository: &Linked, team: &str) -> Result<Vec<Person>> {
    let members =
        questions.ask(repository.remote.id, format!("who is in {team}"), repository.remote.team_members(team));
    Ok(members.await?.unless_overdue()?.unwrap_or_default())
}

fn approves(opinion: &Opinion) -> bool {
    matches!(opinion.stance, Stance::Approves(_)) && opinion.access.can_write
}

impl Assessor<'_> {
    pub(super) async fn record(&self, pushes: Vec<Push>) -> Result<PullRecord> {
        let pull = self.pull();
        let opener = pull.opener();
        let opinions = self.opinions().await?;
        let has_bot = opener.is_bot || pushes.iter().flat_map(|push| &push.by).any(|pusher| pusher.is_bot);
        let events = match has_bot || opinions.iter().any(approves) || self.landing.is_some() {
            true => self.repository.remote.events(pull.number).await?,
            false => Vec::new(),
        };
        let merger = pull.merged_by.as_ref().map_or_else(|| opener.clone(), User::person);
        let mut record = PullRecord {
            number: pull.number,
            head: pull.head.sha.clone(),
            behind_bots: if has_bot { self.people_behind_bots(&events) } else { Vec::new() },
            opener,
            merge: pull.merged_at.map(|at| Merge { by: merger, at }),
            retargeted_at: events.iter().filter(|it| it.event == "base_ref_changed").map(|it| it.created_at).max(),
            opinions,
            pushes,
            diffs: BTreeMap::new(),
        };
        record.diffs = self.diffs(&record).await?;
        Ok(record)
    }

    /// Someone who is no longer assigned still counts, or they could unassign themselves and approve.
    fn people_behind_bots(&self, events: &[Event]) -> Vec<Person> {
        let askers = events.iter().filter(|it| it.event == "copilot_work_started").flat_map(|it| &it.actor);
        let ever_assigned = events.iter().filter(|it| it.event == "assigned").flat_map(|it| &it.assignee);
        let assignees = self.pull().assignees.iter().flatten().chain(ever_assigned);
        let opened_by_bot = self.pull().opener().is_bot;
        let people = askers.chain(assignees.filter(|_| opened_by_bot)).map(User::person);
        Person::distinct(people.filter(|person| !person.is_bot))
    }

    async fn opinions(&self) -> Result<Vec<Opinion>> {
        let mut opinions = opinions(self.reviews().await?, self.pull().merged_at);
        for opinion in &mut opinions {
            if matches!(opinion.stance, Stance::Approves(_) | Stance::RequestsChanges) {
                opinion.access.can_write = self.repository.remote.can_write(&opinion.by).await?;
            }
        }
        if !opinions.iter().any(approves) {
            return Ok(opinions);
        }
        let mut failure = None;
        for team in self.reviews.policies.approving_teams(self.repository, &self.policy_file()) {
            // All are asked before any failure counts, so that their deadlines run together.
            match team_members(&self.reviews.questions, self.repository, &team).await {
                Ok(members) => {
                    let in_team = opinions.iter_mut().filter(|opinion| opinion.by.is_among(&members));
                    in_team.for_each(|opinion| opinion.access.teams.push(team.clone()));
                }
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(opinions), Err)
    }

    /// Oldest first, each with the commit that it was first seen on.
    async fn reviews(&self) -> Result<Vec<Review>> {
        let mut listed = self.repository.remote.reviews(self.key.number).await?;
        listed.retain(|review| review.submitted_at.is_some());
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let base = &self.pull().base;
        let as_now = |review: &model::Review| {
            let commit = review.commit_id.clone()?;
            Some(ReviewRow {
                id: review.id,
                commit,
                base: Some(base.sha.clone()),
                base_branch: Some(base.branch.clone()),
            })
        };
        let rows: Vec<_> = listed.iter().filter_map(as_now).collect();
        let recorded = pulls::record_reviews(&mut *self.reviews.store.db().await?, &rows).await?;
        let mut reviews = Vec::new();
        for review in listed {
            let state = match review.state.to_uppercase().as_str() {
                "APPROVED" => ReviewState::Approved,
                "CHANGES_REQUESTED" => ReviewState::ChangesRequested,
                "DISMISSED" => ReviewState::Dismissed,
                _ => continue,
            };
            let (Some(user), Some(at)) = (review.user, review.submitted_at) else { continue };
            let recorded = recorded.iter().find(|row| row.id == review.id);
            let changed_since = match recorded {
                Some(recorded) if state == ReviewState::Approved => self.changed_since(recorded).await?,
                _ => None,
            };
            reviews.push(Review {
                by: user.person(),
                state,
                commit: recorded.map(|row| row.commit.clone()),
                at,
                changed_since,
            });
        }
        Ok(reviews)
    }
}
