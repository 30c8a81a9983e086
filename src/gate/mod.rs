//! Who approved what, and which plan a commit answers to.

pub mod access;
mod approve;
mod assess;
mod baseline;
mod check;
mod history;
mod lookup;
mod origins;
pub mod overview;
mod pulls;
mod record;
mod repositories;
mod reviews;
mod situation;
mod upload;
mod verdict;

use std::sync::{Arc, RwLock};
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::{Mutex, Notify, broadcast};
use uuid::Uuid;

use crate::error::{Code, Error, Result};
use crate::github::{App, Credentials, Hosts};
use crate::plan::{Plan, stored};
use crate::policy::{Policy, PolicyFile};
use crate::report::Report;
use crate::store::jobs::{Batch, Installed, Job};
use crate::store::repositories::Repository;
use crate::store::signals::{self, Signal};
use crate::store::{self, Store};
use crate::vault::Vault;

const APP_BINDING: &[u8] = b"github app";

pub struct Options {
    /// Without a final slash.
    pub public_url: String,
    pub hosts: Hosts,
    pub policy: PolicyFile,
    /// How long uploads must pause before the pull request is written to.
    pub publish_delay: Duration,
    /// How long after its push a commit without a pull request counts as a direct push.
    pub direct_push_delay: Duration,
}

pub struct Gate {
    pub store: Store,
    pub vault: Vault,
    pub options: Options,
    /// Wakes this replica's workers. Those of other replicas find new jobs by polling.
    pub new_jobs: Notify,
    signals: broadcast::Sender<Signal>,
    app: RwLock<Option<Arc<App>>>,
    /// Stored plans never change. Each entry has its encoded size as its weight.
    plans: Cache<Uuid, (Arc<Plan>, u32)>,
    policies: Cache<String, Arc<Result<PolicyFile, String>>>,
    /// By lower-case name, for a second.
    repositories: Cache<String, Arc<Repository>>,
    /// Keeps this replica's requests from repeating each other's work. Postgres keeps them correct.
    locks: Cache<(i64, String), Arc<Mutex<()>>>,
    /// Warming is only a head start, and its memory belongs to no request, so there is one at a time.
    warming: Mutex<()>,
}

impl Gate {
    pub fn new(store: Store, vault: Vault, options: Options, app: Option<App>) -> Self {
        Self {
            store,
            vault,
            options,
            new_jobs: Notify::new(),
            signals: broadcast::channel(256).0,
            app: RwLock::new(app.map(Arc::new)),
            plans: Cache::builder().max_capacity(32 << 20).weigher(|_, plan: &(_, u32)| plan.1).build(),
            policies: Cache::new(200),
            repositories: Cache::builder().max_capacity(10_000).time_to_live(Duration::from_secs(1)).build(),
            warming: Mutex::default(),
            locks: Cache::builder().time_to_idle(Duration::from_secs(300)).build(),
        }
    }

    pub fn app(&self) -> Option<Arc<App>> {
        self.app.read().expect("nothing panics under this lock").clone()
    }

    /// Starts using the App that the set-up page created, on this replica or another.
    pub async fn load_app(&self) -> Result<()> {
        if self.app().is_none()
            && let Some(sealed) = store::credentials::app(&mut *self.store.db().await?).await?
        {
            let credentials =
                serde_json::from_slice(&self.vault.open(APP_BINDING, &sealed)?).map_err(Error::internal)?;
            let app = App::new(credentials, &self.options.hosts).map_err(Error::internal)?;
            *self.app.write().expect("nothing panics under this lock") = Some(Arc::new(app));
        }
        Ok(())
    }

    pub async fn save_app(&self, credentials: &Credentials) -> Result<()> {
        let sealed = self.vault.seal(APP_BINDING, &serde_json::to_vec(credentials).map_err(Error::internal)?);
        let mut tx = self.store.begin().await?;
        if !store::credentials::save_app(&mut tx, &sealed).await? {
            return Err(Code::InvalidRequest.because("An App is set up already. Delete the new one on GitHub."));
        }
        let about = store::audit::About::default();
        store::audit::record(&mut tx, "admin", "app.created", about, &format!("App {}", credentials.id)).await?;
        signals::send(&mut tx, Signal::App).await?;
        tx.commit().await?;
        self.load_app().await
    }

    /// Passes the signals of all replicas on to this one's waiters. Returns only when the database fails.
    pub async fn relay_signals(&self) -> Result<()> {
        let mut listener = signals::Listener::new(&self.store).await?;
        self.load_app().await?;
        loop {
            match listener.next().await? {
                Signal::App => self.load_app().await?,
                signal => drop(self.signals.send(signal)),
            }
        }
    }

    /// The plan of an upload or of a denied check.
    pub async fn plan(&self, id: Uuid) -> Result<Arc<Plan>> {
        if let Some((plan, _)) = self.plans.get(&id) {
            return Ok(plan);
        }
        let _turn = self.lock(0, &format!("plan {id}")).await;
        if let Some((plan, _)) = self.plans.get(&id) {
            return Ok(plan);
        }
        let removed = || Code::ContentsRemoved.because("This plan's contents were removed after `retention_days`.");
        let sealed = store::plans::contents(&mut *self.store.db().await?, id).await?.ok_or_else(removed)?;
        let (plan, size) = compute(sealed.len() > 4096, || {
            let bytes = self.vault.open(id.as_bytes(), &sealed)?;
            let plan =
                stored::decode(&bytes).map_err(|why| Error::internal(format!("plan {id} can't be read: {why}")))?;
            Ok::<_, Error>((Arc::new(plan), bytes.len()))
        })?;
        self.remember(id, &plan, size);
        Ok(plan)
    }

    /// Opens the plan that a check of this stack most likely answers to.
    pub async fn warm(self: Arc<Self>, repository: i64, stack: String) -> Result<()> {
        let Ok(_only) = self.warming.try_lock() else { return Ok(()) };
        let newest = store::plans::newest_pending(&mut *self.store.db().await?, repository, &stack).await?;
        if let Some(id) = newest {
            self.plan(id).await?;
        }
        Ok(())
    }

    fn remember(&self, id: Uuid, plan: &Arc<Plan>, size: usize) {
        self.plans.insert(id, (plan.clone(), size.try_into().unwrap_or(u32::MAX)));
    }

    pub fn forget_plans(&self, ids: &[Uuid]) {
        ids.iter().for_each(|id| self.plans.invalidate(id));
    }

    pub async fn report(&self, check: Uuid) -> Result<Report> {
        let sealed = store::checks::report(&mut *self.store.db().await?, check).await?;
        let report =
            serde_json::from_slice(&self.vault.open(&binding(check, "report"), &sealed)?).map_err(Error::internal)?;
        Ok(self.addressed(report, check))
    }

    fn addressed(&self, report: Report, check: Uuid) -> Report {
        let remedy = report.remedy.map(|remedy| remedy.replace(verdict::ID_PLACEHOLDER, &check.to_string()));
        Report { id: Some(check), url: Some(format!("{}/checks/{check}", self.options.public_url)), remedy, ..report }
    }

    fn policy_file(&self, text: &str) -> Arc<Result<PolicyFile, String>> {
        self.policies.get_with_by_ref(text, || Arc::new(PolicyFile::parse(text)))
    }

    /// With an invalid file, the server's policy alone, and the sentence that denies.
    fn policy(&self, repository: &Repository, stack: &str, text: &str) -> (Policy, Option<String>) {
        let resolve = |own: &PolicyFile| Policy::resolve(&self.options.policy, own, &repository.name, stack);
        match &*self.policy_file(text) {
            Ok(own) => (resolve(own), None),
            Err(why) => (resolve(&PolicyFile::default()), Some(format!("{} is invalid: {why}.", crate::policy::FILE))),
        }
    }

    fn deploy_branch(&self, repository: &Repository, stack: &str) -> String {
        let (policy, _) = self.policy(repository, stack, &repository.valid_policy);
        policy.deploy_branch.unwrap_or_else(|| repository.default_branch.clone())
    }

    async fn lock(&self, repository: i64, topic: &str) -> tokio::sync::OwnedMutexGuard<()> {
        self.locks.get_with((repository, topic.to_owned()), Arc::default).lock_owned().await
    }

    /// The jobs that bring these pull requests up to date on GitHub.
    fn publications(&self, repository: &Repository, pulls: impl IntoIterator<Item = i64>) -> Batch {
        let job = |pull| Some(Job::Pull(installed(repository)?, pull));
        Batch { jobs: pulls.into_iter().filter_map(job).collect(), delay: self.options.publish_delay }
    }

    /// Waking a worker costs two queries, so jobs that have time are left to the workers' polling.
    pub fn wake_for(&self, batch: &Batch) {
        if !batch.jobs.is_empty() && batch.delay < Duration::from_millis(500) {
            self.new_jobs.notify_one();
        }
    }

    /// Ends a transaction that may change what checks answer, and what pull requests show.
    async fn announce(
        &self,
        mut tx: sqlx::PgTransaction<'_>,
        repository: &Repository,
        pulls: impl IntoIterator<Item = i64>,
    ) -> Result<()> {
        let publications = self.publications(repository, pulls);
        publications.enqueue(&mut tx).await?;
        signals::send(&mut tx, Signal::Repository(repository.id)).await?;
        tx.commit().await?;
        self.wake_for(&publications);
        Ok(())
    }
}

pub fn installed(repository: &Repository) -> Option<Installed> {
    Some(Installed { installation: repository.installation?, repository: repository.github_id? })
}

/// Names a sealed value that is not a row's main one.
fn binding(id: Uuid, column: &str) -> Vec<u8> {
    [id.as_bytes(), column.as_bytes()].concat()
}

/// Runs pure work. If it is `heavy`, other requests move to another thread meanwhile.
pub fn compute<T>(heavy: bool, work: impl FnOnce() -> T) -> T {
    if heavy { tokio::task::block_in_place(work) } else { work() }
}
