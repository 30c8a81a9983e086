//! Finds repositories by name or id, and keeps their names, installations and policy files current.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use time::OffsetDateTime;

use super::apps::Apps;
use super::policies::Policies;
use super::questions::Questions;
use crate::error::{Code, Error, Result};
use crate::github::{App, InstalledRepository, Remote};
use crate::ids::{GitHubId, RepositoryId};
use crate::locks::Locks;
use crate::store::jobs::Installed;
use crate::store::repositories::{self, PolicyText, RepositoryReading, RepositoryRow};
use crate::store::{Db, Store};

const INSTALLATION: &str = "where the App is installed";

pub struct Repositories {
    store: Store,
    apps: Arc<Apps>,
    policies: Arc<Policies>,
    questions: Arc<Questions>,
    /// By lower-case name, for a second.
    recent: Cache<String, Arc<RepositoryRow>>,
    discovering: Locks<String>,
    /// So that a slow reading of the policy file can't overwrite a newer one.
    saving: Locks<GitHubId>,
}

/// A repository that the App is installed on.
#[derive(Clone)]
pub struct Linked {
    pub row: Arc<RepositoryRow>,
    pub remote: Remote,
    pub installed: Installed,
}

impl Deref for Linked {
    type Target = RepositoryRow;

    fn deref(&self) -> &RepositoryRow {
        &self.row
    }
}

/// A repository as GitHub has just described it.
pub struct Reread {
    pub repository: Linked,
    pub pushed_at: Option<OffsetDateTime>,
}

fn not_installed(name: &str) -> Error {
    Code::NotInstalled
        .because(format!("The GitHub App is not installed on {name}. Check the name, or install it there."))
}

impl Repositories {
    pub(super) fn new(store: Store, apps: Arc<Apps>, policies: Arc<Policies>, questions: Arc<Questions>) -> Self {
        let recent = Cache::builder().max_capacity(10_000).time_to_live(Duration::from_secs(1)).build();
        Self { store, apps, policies, questions, recent, discovering: Locks::default(), saving: Locks::default() }
    }

    pub(super) fn has_app(&self) -> bool {
        self.apps.get().is_some()
    }

    /// The repository, if the service has seen it under this name.
    pub async fn known(&self, name: &str) -> Result<Option<Arc<RepositoryRow>>> {
        let key = name.to_lowercase();
        if let Some(cached) = self.recent.get(&key) {
            return Ok(Some(cached));
        }
        let found = repositories::by_name(&mut *self.store.db().await?, name).await?.map(Arc::new);
        Ok(found.inspect(|repository| self.recent.insert(key, repository.clone())))
    }

    /// `id` is GitHub's id, when the caller proves it. It decides if the name is stale.
    pub(super) async fn find(&self, name: &str, id: Option<GitHubId>) -> Result<Arc<RepositoryRow>> {
        let Some(app) = self.apps.get() else {
            return match self.known(name).await? {
                Some(known) => Ok(known),
                None => Ok(Arc::new(repositories::named(&mut *self.store.db().await?, name).await?)),
            };
        };
        let fits = |it: &Arc<RepositoryRow>| it.installation.is_some() && id.is_none_or(|id| it.github_id == Some(id));
        if let Some(known) = self.known(name).await?.filter(fits) {
            return Ok(known);
        }
        let _turn = self.discovering.lock(name.to_lowercase()).await;
        if let Some(known) = self.known(name).await?.filter(fits) {
            return Ok(known);
        }
        let found = app.repository(name).await?.ok_or_else(|| not_installed(name))?;
        Some(self.save(app, found).await?).filter(fits).ok_or_else(|| not_installed(name))
    }

    /// `None` without an App.
    pub fn link(&self, row: &Arc<RepositoryRow>) -> Result<Option<Linked>> {
        let Some(app) = self.apps.get() else { return Ok(None) };
        let installed = row.installed().ok_or_else(|| not_installed(&row.name))?;
        let remote = Remote::new(app.installation(installed.installation)?, installed.repository, &row.name);
        Ok(Some(Linked { row: row.clone(), remote, installed }))
    }

    async fn stored(&self, id: GitHubId) -> Result<Option<Arc<RepositoryRow>>> {
        Ok(repositories::by_github_id(&mut *self.store.db().await?, id).await?.map(Arc::new))
    }

    /// By its id, or by a name that it may have taken from another.
    pub async fn is_known(&self, at: &Installed) -> Result<bool> {
        let has_known_name = match &at.name {
            Some(name) => self.known(name).await?.is_some(),
            None => false,
        };
        Ok(has_known_name || self.stored(at.repository).await?.is_some())
    }

    /// The repository that a job is about. `None` if the App is no longer installed on it.
    pub async fn of_job(&self, at: &Installed) -> Result<Option<Linked>> {
        let is_current = |known: &Arc<RepositoryRow>| {
            known.installation == Some(at.installation) && at.name.as_ref().is_none_or(|name| *name == known.name)
        };
        match self.stored(at.repository).await?.filter(is_current) {
            Some(known) => self.link(&known),
            None => self.discover(at).await,
        }
    }

    /// The same after asking GitHub whether anything about it has changed.
    pub async fn reread(&self, at: &Installed) -> Result<Option<Reread>> {
        let Some(known) = self.of_job(at).await? else { return Ok(None) };
        match known.remote.repository().await {
            Ok(now) if now.full_name == known.name && now.default_branch == known.default_branch => {
                Ok(Some(Reread { repository: known, pushed_at: now.pushed_at }))
            }
            _ => Ok(self.discover(at).await?.map(|repository| Reread { repository, pushed_at: None })),
        }
    }

    async fn discover(&self, at: &Installed) -> Result<Option<Linked>> {
        let Some(app) = self.apps.get() else { return Ok(None) };
        let known_name = self.stored(at.repository).await?.map(|known| known.name.clone());
        for name in at.name.iter().chain(&known_name) {
            if let Some(found) = app.repository(name).await?.filter(|found| found.repository.id == at.repository) {
                let saved = self.save(app, found).await?;
                self.questions.forget(at.repository, INSTALLATION).await?;
                return self.link(&saved);
            }
        }
        // Only a 404 that lasts shows that the App was removed.
        let missing = async { Err::<(), _>(Code::GithubUnavailable.because("GitHub doesn't find the App here.")) };
        self.questions.ask(at.repository, INSTALLATION.to_owned(), missing).await?.unless_overdue()?;
        repositories::uninstall(&mut *self.store.db().await?, at.repository, at.installation).await?;
        self.recent.invalidate_all();
        Ok(None)
    }

    async fn save(&self, app: &App, found: InstalledRepository) -> Result<Arc<RepositoryRow>> {
        let InstalledRepository { repository, installation } = found;
        let _turn = self.saving.lock(repository.id).await;
        let remote = Remote::new(app.installation(installation)?, repository.id, &repository.full_name);
        let policy = self.policy_at_tip(&remote, &repository.default_branch).await?;
        let reading = RepositoryReading {
            name: &repository.full_name,
            github_id: repository.id,
            installation,
            default_branch: &repository.default_branch,
        };
        let mut tx = self.store.begin().await?;
        let id = repositories::save(&mut tx, &reading).await?;
        let saved = self.save_policy(&mut tx, id, policy).await?;
        tx.commit().await?;
        self.recent.invalidate_all();
        Ok(saved)
    }

    /// After a push to the default branch.
    pub async fn reread_policy(&self, repository: Linked) -> Result<Linked> {
        let _turn = self.saving.lock(repository.remote.id).await;
        let policy = self.policy_at_tip(&repository.remote, &repository.default_branch).await?;
        let row = self.save_policy(&mut *self.store.db().await?, repository.id, policy).await?;
        self.recent.invalidate(&row.name.to_lowercase());
        Ok(Linked { row, ..repository })
    }

    /// `None` if there is no such branch, which leaves the last policy in force.
    async fn policy_at_tip(&self, remote: &Remote, branch: &str) -> Result<Option<PolicyText>> {
        match remote.branch_tip(branch).await? {
            Some(tip) => self.policies.read(remote, &tip).await.map(Some),
            None => Ok(None),
        }
    }

    async fn save_policy(&self, db: &mut Db, id: RepositoryId, file: Option<PolicyText>) -> Result<Arc<RepositoryRow>> {
        if let Some(file) = file {
            let valid =
                if self.policies.problem(&file.text).is_none() { Some(&file.text) } else { file.last_valid.as_ref() };
            repositories::save_policy(db, id, &file.text, valid.map(String::as_str)).await?;
        }
        Ok(Arc::new(repositories::by_id(db, id).await?))
    }

    pub async fn deploy_branches(&self, repository: &RepositoryRow) -> Result<BTreeSet<String>> {
        self.policies.deploy_branches(&mut *self.store.db().await?, repository).await
    }
}
