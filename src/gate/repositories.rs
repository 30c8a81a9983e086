//! Finds repositories by name or id, and keeps their names, installations and policy files current.

use std::sync::Arc;

use super::Gate;
use crate::error::{Code, Error, Result};
use crate::github::{App, Remote, model};
use crate::policy;
use crate::store::jobs::Installed;
use crate::store::repositories::{self, Repository};

fn not_installed(name: &str) -> Error {
    Code::NotInstalled
        .because(format!("The GitHub App is not installed on {name}. Check the name, or install it there."))
}

impl Gate {
    /// The repository, if the service has seen it under this name.
    pub async fn known_repository(&self, name: &str) -> Result<Option<Arc<Repository>>> {
        let key = name.to_lowercase();
        if let Some(cached) = self.repositories.get(&key) {
            return Ok(Some(cached));
        }
        let found = repositories::by_name(&mut *self.store.db().await?, name).await?.map(Arc::new);
        Ok(found.inspect(|repository| self.repositories.insert(key, repository.clone())))
    }

    /// `id` is GitHub's id, when the caller proves it. It decides if the name is stale.
    pub async fn repository(&self, name: &str, id: Option<i64>) -> Result<Arc<Repository>> {
        let app = self.app();
        let fits = |it: &Arc<Repository>| {
            app.is_none() || it.installation.is_some() && id.is_none_or(|id| it.github_id == Some(id))
        };
        if let Some(known) = self.known_repository(name).await?.filter(fits) {
            return Ok(known);
        }
        let Some(app) = &app else {
            return Ok(Arc::new(repositories::named(&mut *self.store.db().await?, name).await?));
        };
        let _turn = self.lock(0, &name.to_lowercase()).await;
        if let Some(known) = self.known_repository(name).await?.filter(fits) {
            return Ok(known);
        }
        let (seen, installation) = app.repository(name).await?.ok_or_else(|| not_installed(name))?;
        Some(self.save_repository(app, seen, installation).await?).filter(fits).ok_or_else(|| not_installed(name))
    }

    /// The repository that a job is about. `None` if the App is no longer installed on it.
    pub async fn installed_repository(&self, at: Installed, afresh: bool) -> Result<Option<Arc<Repository>>> {
        let Some(app) = self.app() else { return Ok(None) };
        let known = repositories::by_github_id(&mut *self.store.db().await?, at.repository).await?;
        let by_name = async |name: Option<String>| match name {
            Some(name) => Ok::<_, Error>(app.repository(&name).await?.filter(|(seen, _)| seen.id == at.repository)),
            None => Ok(None),
        };
        let seen = match known {
            Some(known) if !afresh && known.installation == Some(at.installation) => return Ok(Some(Arc::new(known))),
            known => match by_name(known.map(|it| it.name)).await? {
                None => by_name(app.name_of(at.installation, at.repository).await?).await?,
                seen => seen,
            },
        };
        let Some((seen, installation)) = seen else {
            repositories::uninstall(&mut *self.store.db().await?, at.repository, at.installation).await?;
            self.repositories.invalidate_all();
            return Ok(None);
        };
        self.save_repository(&app, seen, installation).await.map(Some)
    }

    async fn save_repository(&self, app: &App, seen: model::Repository, installation: i64) -> Result<Arc<Repository>> {
        let remote = Remote::new(app.installation(installation)?, seen.id, &seen.full_name);
        let policy = match remote.branch_tip(&seen.default_branch).await? {
            Some(tip) => policy_at(&remote, &tip).await?,
            None => String::new(),
        };
        let is_valid = self.policy_file(&policy).is_ok();
        let seen = Repository {
            id: 0,
            name: seen.full_name,
            github_id: Some(seen.id),
            installation: Some(installation),
            default_branch: seen.default_branch,
            policy,
            valid_policy: String::new(),
        };
        let mut tx = self.store.begin().await?;
        let saved = repositories::save(&mut tx, &seen, is_valid).await?;
        tx.commit().await?;
        self.repositories.invalidate_all();
        Ok(Arc::new(saved))
    }

    /// `None` without an App.
    pub fn remote(&self, repository: &Repository) -> Result<Option<Remote>> {
        let Some(app) = self.app() else { return Ok(None) };
        let at = super::installed(repository).ok_or_else(|| not_installed(&repository.name))?;
        Ok(Some(Remote::new(app.installation(at.installation)?, at.repository, &repository.name)))
    }

    /// The branches that the repository's stacks deploy from.
    pub async fn deploy_branches(&self, repository: &Repository) -> Result<Vec<String>> {
        let stacks = repositories::stack_names(&mut *self.store.db().await?, repository.id).await?;
        let mut branches: Vec<_> = stacks.iter().map(|stack| self.deploy_branch(repository, stack)).collect();
        branches.sort();
        branches.dedup();
        Ok(branches)
    }
}

pub(super) async fn policy_at(remote: &Remote, sha: &str) -> Result<String> {
    Ok(crate::store::storable(&remote.text_file(policy::FILE, sha).await?))
}
