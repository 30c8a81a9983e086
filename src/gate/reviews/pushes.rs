//! Finds the pushes that led to a pull request's head: in its branch's activity, in what was read earlier, and in
//! webhooks. GitHub may forget the activity once the branch is deleted, and shows none of a fork.

use std::collections::VecDeque;

use time::OffsetDateTime;

use super::Assessor;
use crate::decision::Push;
use crate::error::{Code, Result};
use crate::gate::questions::Answer;
use crate::github::model::Activity;
use crate::ids::{Person, Sha};
use crate::store::pulls::PullKey;
use crate::store::{deliveries, pulls};

/// Of a hundred pushes each. Who made earlier ones counts as unknown.
const MOST_PAGES: usize = 3;

pub(super) struct Pushes {
    pub newest_first: Vec<Push>,
    /// The latest push is not in the activity yet.
    pub may_be_listed_soon: bool,
}

/// Pushes by where they were learned, each list newest first.
#[derive(Clone)]
struct Sources {
    activity: VecDeque<Push>,
    stored: VecDeque<Push>,
    announced: VecDeque<Push>,
}

/// Removes the newest push that led to `head`, and all that are newer.
fn take_push_of(pushes: &mut VecDeque<Push>, head: &Sha) -> Option<Push> {
    let index = pushes.iter().position(|push| push.after == *head && push.by.is_some())?;
    pushes.drain(..=index).next_back()
}

impl Sources {
    fn chain_to(mut self, head: &Sha) -> Vec<Push> {
        let mut chain: Vec<Push> = Vec::new();
        let mut next = Some(head.clone());
        while let Some(head) = next {
            let push = self.take(&head).unwrap_or_else(|| {
                // Someone unknown pushed all that came after the newest head that is known from before.
                let is_older = |push: &&Push| push.after != head && chain.iter().all(|later| later.after != push.after);
                let newest_known = self.activity.iter().chain(&self.stored).find(is_older);
                Push {
                    by: None,
                    merged_from: Vec::new(),
                    before: newest_known.map(|push| push.after.clone()),
                    after: head,
                    at: None,
                }
            });
            next = push.before.clone();
            chain.push(push);
        }
        chain
    }

    fn take(&mut self, head: &Sha) -> Option<Push> {
        let listed = take_push_of(&mut self.activity, head);
        let stored = take_push_of(&mut self.stored, head);
        // Webhooks arrive in any order.
        let announced = self.announced.iter().position(|push| push.after == *head);
        listed.or(stored).or(announced.and_then(|index| self.announced.remove(index)))
    }
}

fn all_named(pushes: &[Push]) -> bool {
    pushes.iter().all(|push| push.by.is_some())
}

impl Assessor<'_> {
    pub(super) async fn pushes(&self) -> Result<Pushes> {
        let pull = self.pull();
        let head = &pull.head.sha;
        let stored = &self.known.pushes.0;
        if stored.first().is_some_and(|latest| latest.after == *head && latest.at.is_some()) && all_named(stored) {
            return Ok(Pushes { newest_first: stored.clone(), may_be_listed_soon: false });
        }
        let remote = &self.repository.remote;
        let mut announced = deliveries::pushes(&mut *self.reviews.store.db().await?, remote.id, pull.number).await?;
        // Whoever opens a pull request from a branch here need not have pushed to it.
        announced.retain(|push| push.before.is_some() || pull.is_from_fork());
        let mut sources =
            Sources { activity: VecDeque::new(), stored: stored.clone().into(), announced: announced.into() };
        let without_activity = sources.clone().chain_to(head);
        if pull.is_from_fork() {
            return Ok(Pushes { newest_first: without_activity, may_be_listed_soon: false });
        }

        let question = format!("who pushed commit {}", head.short());
        let pending = match self.reviews.questions.ask(remote.id, question, self.activity()).await? {
            Answer::Known(activity) => {
                sources.activity = activity.into();
                let newest_first = self.since_last_merge(sources.chain_to(head)).await?;
                return Ok(Pushes { newest_first, may_be_listed_soon: false });
            }
            Answer::Pending(pending) => pending,
        };
        let is_worth_waiting = !pending.is_overdue && !all_named(&without_activity);
        // What is frozen can't be put right later.
        if is_worth_waiting && self.landing.is_some() {
            return Err(pending.error);
        }
        Ok(Pushes { newest_first: without_activity, may_be_listed_soon: is_worth_waiting })
    }

    /// The branch's pushes from the head back to its creation.
    async fn activity(&self) -> Result<Vec<Push>> {
        let pull = self.pull();
        let as_push = |it: &Activity| {
            Some(Push {
                by: it.pusher(),
                merged_from: Vec::new(),
                before: it.before().cloned(),
                after: it.after()?.clone(),
                at: Some(it.timestamp),
            })
        };
        let has_head = |pushes: &[Push]| pushes.iter().any(|push| push.after == pull.head.sha);
        let mut pushes: Vec<Push> = Vec::new();
        let mut merges = Vec::new();
        let mut next = None;
        for _ in 0..MOST_PAGES {
            let page = self.repository.remote.activity(&pull.head.branch, next.as_deref()).await?;
            pushes.extend(page.content.iter().filter_map(as_push));
            merges.extend(page.content.iter().filter(|it| it.is_merge()).filter_map(|it| it.after().cloned()));
            // The name may have been used again since the merge.
            pushes.retain(|push| pull.merged_at.is_none_or(|merged_at| push.at <= Some(merged_at)));
            let since_head = pushes.iter().skip_while(|push| push.after != pull.head.sha);
            let has_creation = since_head.into_iter().any(|push| push.before.is_none());
            next = page.next.filter(|_| !has_creation);
            if next.is_none() {
                break;
            }
        }
        let changed_at = pull.merged_at.unwrap_or(pull.updated_at);
        if !has_head(&pushes) && OffsetDateTime::now_utc() - changed_at < self.reviews.github_lag {
            return Err(Code::NotKnownYet.because("GitHub doesn't list the pull request's latest push yet. Try again."));
        }
        if !merges.is_empty() {
            self.credit_merges(&mut pushes, &merges).await?;
        }
        Ok(pushes)
    }

    /// The change that a merge brings to the branch is by those who wrote that pull request. Who pressed the button counts
    /// only if they are not all known, or a bot opened it.
    async fn credit_merges(&self, pushes: &mut [Push], merges: &[Sha]) -> Result<()> {
        let recent = self.repository.remote.recent_pulls().await?;
        for push in pushes.iter_mut().filter(|push| merges.contains(&push.after)) {
            let Some(merged) = recent.iter().find(|pull| pull.merge_commit() == Some(&push.after)) else { continue };
            let key = PullKey { number: merged.number, ..self.key };
            let its_pushes =
                key.get(&mut *self.reviews.store.db().await?).await?.map(|row| row.pushes.0).unwrap_or_default();
            let pushers = its_pushes.iter().flat_map(|it| it.by.iter().chain(&it.merged_from)).cloned();
            push.merged_from = Person::distinct([merged.opener()].into_iter().chain(pushers));
            let is_whole =
                its_pushes.first().is_some_and(|last| last.after == merged.head.sha) && all_named(&its_pushes);
            if is_whole && !merged.opener().is_bot {
                push.by = Some(merged.opener());
            }
        }
        Ok(())
    }

    /// A branch that is merged again and again, such as `staging` into `prod`, brings only what is new.
    async fn since_last_merge(&self, mut pushes: Vec<Push>) -> Result<Vec<Push>> {
        let earlier_heads: Vec<_> = pushes.iter().filter_map(|push| push.before.clone()).collect();
        let mut merged =
            pulls::with_heads(&mut *self.reviews.store.db().await?, self.key.repository, &earlier_heads).await?;
        merged.retain(|other| other.merged_at.is_some() && other.base_branch == self.pull().target_branch());
        let follows_a_merge = |push: &Push| merged.iter().any(|other| Some(&other.head) == push.before.as_ref());
        if let Some(first) = pushes.iter().position(follows_a_merge) {
            pushes.truncate(first + 1);
            pushes[first].before = None;
        }
        Ok(pushes)
    }
}
