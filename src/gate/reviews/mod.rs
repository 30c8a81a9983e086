//! Works out a pull request's approvals from what GitHub says now, and freezes them at the merge. No earlier result
//! counts, so the order of webhooks doesn't either.

mod diffs;
mod people;
mod pushes;
mod save;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

pub(super) use people::team_members;
use time::OffsetDateTime;
pub(super) use uploads::{by_stack, current_plan};

use self::save::Saved;
use super::Linked;
use super::contents::Contents;
use super::notifier::Notifier;
use super::policies::{Policies, text_at};
use super::questions::Questions;
use crate::decision::{Assessment, Files, PullRecord, assess};
use crate::error::{Code, Result};
use crate::github::Remote;
use crate::github::model::{File, Pull};
use crate::ids::{PullNumber, Sha};
use crate::policy;
use crate::store::plans::{self, PlanRow};
use crate::store::pulls::{PullKey, PullReading, PullRow};
use crate::store::repositories::PolicyText;
use crate::store::{Db, Store};

/// An upload or an apply at the wrong moment makes an assessment start over.
const MOST_ATTEMPTS: usize = 3;
/// When to look again for a push that GitHub has not listed yet.
const LAG_PAUSE: Duration = Duration::from_secs(5);

pub struct Reviews {
    pub(super) store: Store,
    pub(super) policies: Arc<Policies>,
    pub(super) questions: Arc<Questions>,
    pub(super) contents: Arc<Contents>,
    pub(super) notifier: Arc<Notifier>,
    /// How long GitHub's lists may lag behind a push.
    pub(super) github_lag: Duration,
}

pub enum Refreshed {
    /// It is not merged. Its assessment may change by itself after `again`.
    Assessed {
        pull: Box<Pull>,
        again: Option<Duration>,
    },
    /// It is merged, and waits to be frozen.
    Merged(Box<Pull>),
    Frozen,
}

/// How a merged pull request reached its branch.
pub(super) struct Landing<'a> {
    /// The commit before the merge, and its last commit, if they are known.
    pub before: Option<&'a Sha>,
    pub merge_commit: Option<&'a Sha>,
    pub files: &'a Files,
    pub policy_before: &'a PolicyText,
}

/// What GitHub said of a pull request, and when it was asked.
pub(super) struct ReadPull {
    pub pull: Pull,
    asked_at: OffsetDateTime,
}

impl ReadPull {
    pub async fn new(remote: &Remote, number: PullNumber) -> Result<Self> {
        let asked_at = OffsetDateTime::now_utc();
        Ok(Self { pull: remote.pull(number).await?, asked_at })
    }

    /// Locks the pull request's row until the transaction ends.
    pub async fn save(&self, db: &mut Db, key: PullKey) -> Result<PullRow> {
        let reading = PullReading {
            title: &self.pull.title,
            author: &self.pull.opener().login,
            open: self.pull.is_open(),
            head: &self.pull.head.sha,
            base_branch: self.pull.target_branch(),
            merged_at: self.pull.merged_at,
            asked_at: self.asked_at,
        };
        Ok(key.save(db, &reading).await?)
    }
}

/// One assessment of one pull request.
struct Assessor<'a> {
    reviews: &'a Reviews,
    repository: &'a Linked,
    key: PullKey,
    read: ReadPull,
    /// As it was stored before.
    known: PullRow,
    /// `None` until it is merged.
    landing: Option<&'a Landing<'a>>,
}

struct Assessed {
    record: PullRecord,
    policy_change: PolicyChange,
    /// All the uploads that it was made from.
    uploads: Vec<PlanRow>,
    current_plans: Vec<AssessedPlan>,
    again: Option<Duration>,
}

struct AssessedPlan {
    plan: PlanRow,
    assessment: Assessment,
}

#[derive(Default)]
struct PolicyChange {
    is_proposed: bool,
    problem: Option<String>,
}

fn still_changing() -> crate::error::Error {
    Code::NotKnownYet.because("The pull request's plans are still changing. Try again.")
}

impl Reviews {
    pub async fn refresh(&self, repository: &Linked, number: PullNumber) -> Result<Refreshed> {
        for _ in 0..MOST_ATTEMPTS {
            let Some(assessor) = self.assessor(repository, number, None).await? else { return Ok(Refreshed::Frozen) };
            if assessor.read.pull.merged_at.is_some() {
                return Ok(Refreshed::Merged(Box::new(assessor.read.pull)));
            }
            let assessed = assessor.assess().await?;
            if assessor.save(&assessed).await? == Saved::Done {
                return Ok(Refreshed::Assessed { pull: Box::new(assessor.read.pull), again: assessed.again });
            }
        }
        Err(still_changing())
    }

    /// Fixes a merged pull request's approvals for good, unless that has been done.
    pub(super) async fn freeze(&self, repository: &Linked, number: PullNumber, landing: &Landing<'_>) -> Result<()> {
        for _ in 0..MOST_ATTEMPTS {
            let Some(assessor) = self.assessor(repository, number, Some(landing)).await? else { return Ok(()) };
            if assessor.read.pull.merged_at.is_none() {
                return Err(
                    Code::NotKnownYet.because(format!("GitHub doesn't show pull request {number} as merged yet."))
                );
            }
            if assessor.save(&assessor.assess().await?).await? == Saved::Done {
                return Ok(());
            }
        }
        Err(still_changing())
    }

    /// `None` if the pull request is frozen.
    async fn assessor<'a>(
        &'a self,
        repository: &'a Linked,
        number: PullNumber,
        landing: Option<&'a Landing<'a>>,
    ) -> Result<Option<Assessor<'a>>> {
        let key = PullKey { repository: repository.id, number };
        if key.get(&mut *self.store.db().await?).await?.is_some_and(|known| known.frozen_at.is_some()) {
            return Ok(None);
        }
        let read = ReadPull::new(&repository.remote, number).await?;
        // At once, so that a new head holds the check run even if a later call fails.
        let known = read.save(&mut *self.store.db().await?, key).await?;
        Ok(Some(Assessor { reviews: self, repository, key, read, known, landing }))
    }
}

impl Assessor<'_> {
    fn pull(&self) -> &Pull {
        &self.read.pull
    }

    fn policy_file(&self) -> PolicyText {
        self.landing.map_or_else(|| self.repository.latest_policy(), |landing| landing.policy_before.clone())
    }

    async fn assess(&self) -> Result<Assessed> {
        let policy_change = self.policy_change().await?;
        let pushes = self.pushes().await?;
        let mut again = pushes.may_be_listed_soon.then_some(LAG_PAUSE);
        let record = self.record(pushes.newest_first).await?;
        let uploads = plans::of_pull(&mut *self.reviews.store.db().await?, self.key).await?;

        let policy_file = self.policy_file();
        let now = OffsetDateTime::now_utc();
        let mut current_plans = Vec::new();
        for (stack, uploads) in by_stack(&uploads) {
            let Some(current) = current_plan(&record.head, self.pull().target_branch(), &uploads) else { continue };
            let mut assessment = Assessment::default();
            if !current.summary.is_empty() {
                let policy = self.reviews.policies.resolve(self.repository, stack, &policy_file);
                let compared = self.compare_uploads(&record, current, &uploads).await?;
                assessment = assess(&record, &compared.current, &compared.all, &policy, now);
                let until_expiry = policy.expiry(current.uploaded_at).and_then(|at| Duration::try_from(at - now).ok());
                again = again.into_iter().chain(until_expiry.filter(|_| self.pull().is_open())).min();
            }
            current_plans.push(AssessedPlan { plan: current.clone(), assessment });
        }
        Ok(Assessed { record, policy_change, uploads, current_plans, again })
    }

    async fn policy_change(&self) -> Result<PolicyChange> {
        let remote = &self.repository.remote;
        let head = &self.pull().head.sha;
        let is_assessed = self.known.assessed_head.as_ref() == Some(head);
        let last_problem = || self.known.policy_problem.clone().filter(|_| is_assessed);
        if let Some(landing) = self.landing {
            return Ok(PolicyChange { is_proposed: landing.files.may_include(policy::FILE), problem: last_problem() });
        }
        if is_assessed {
            return Ok(PolicyChange { is_proposed: self.known.changes_policy, problem: last_problem() });
        }
        let is_proposed = match remote.pull_files(self.key.number).await {
            Ok(Some(files)) => files.iter().flat_map(File::names).any(|name| name == policy::FILE),
            // GitHub fails to make some diffs, however often it is asked.
            Ok(None) | Err(_) => text_at(remote, head).await? != text_at(remote, &self.pull().base.sha).await?,
        };
        if !is_proposed {
            return Ok(PolicyChange::default());
        }
        Ok(PolicyChange { is_proposed, problem: self.reviews.policies.problem(&text_at(remote, head).await?) })
    }
}
