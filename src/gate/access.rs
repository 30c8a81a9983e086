//! Who may call what.

use std::sync::Arc;

use super::repositories::{Linked, Repositories};
use crate::api::Scope;
use crate::error::{Code, Error, Result};
use crate::github::oidc::Claims;
use crate::github::setup::SignedIn;
use crate::ids::{CheckId, GitHubId, PlanId, RepositoryId};
use crate::rules::Glob;
use crate::store::Store;
use crate::store::checks::{self, CheckRow};
use crate::store::credentials::TokenRow;
use crate::store::plans::{self, PlanRow};
use crate::store::repositories::{self, RepositoryRow};

#[derive(Clone, Debug)]
pub enum Caller {
    Admin,
    Token(TokenRow),
    /// A job in GitHub Actions.
    Actions(Claims),
    Person(SignedIn),
}

pub fn forbidden(why: impl std::fmt::Display) -> Error {
    Code::Forbidden.because(why)
}

impl Caller {
    /// As the audit log names them.
    pub fn name(&self) -> String {
        match self {
            Self::Admin => "admin".to_owned(),
            Self::Token(token) => format!("token:{}", token.name),
            Self::Actions(claims) => format!("actions:{} (run {})", claims.actor, claims.run_id),
            Self::Person(user) => format!("user:{}", user.person.login),
        }
    }

    pub fn require_admin(&self) -> Result<()> {
        if matches!(self, Self::Admin) { Ok(()) } else { Err(forbidden("Only the admin token may do this.")) }
    }

    fn require(&self, scope: Scope) -> Result<()> {
        let why = match self {
            Self::Token(token) if !token.scopes.contains(&scope.to_string()) => {
                format!("This token lacks the `{scope}` scope.")
            }
            Self::Actions(_) if scope == Scope::Read => {
                "An OIDC token can't query. Use an API token with `read`.".to_owned()
            }
            Self::Actions(claims) if claims.event_name == "pull_request_target" => {
                "A `pull_request_target` run is never accepted. Use `pull_request`.".to_owned()
            }
            Self::Person(_) if scope != Scope::Read => "Use an API token or OIDC for this.".to_owned(),
            _ => return Ok(()),
        };
        Err(forbidden(why))
    }

    fn covers(&self, name: &str, github_id: Option<GitHubId>) -> bool {
        match self {
            Self::Admin => true,
            Self::Token(token) => token.repositories.iter().any(|it| Glob::from(it.clone()).matches_any_case(name)),
            Self::Actions(claims) => github_id.is_some() && github_id == claims.repository_id(),
            Self::Person(user) => github_id.is_some_and(|id| user.repositories.contains(&id)),
        }
    }
}

pub struct Access {
    pub(super) store: Store,
    pub(super) repositories: Arc<Repositories>,
}

/// A caller, and a repository that they may use for what they asked.
pub struct Admitted<'a> {
    pub caller: &'a Caller,
    pub repository: Arc<RepositoryRow>,
    /// `None` without a GitHub App.
    pub linked: Option<Linked>,
}

/// A row that the caller may see, and its repository.
pub struct Found<T> {
    pub row: T,
    pub repository: Arc<RepositoryRow>,
}

impl Access {
    /// Admits a CI job to the repository that it names.
    pub async fn admit<'a>(&self, caller: &'a Caller, scope: Scope, name: &str) -> Result<Admitted<'a>> {
        caller.require(scope)?;
        let elsewhere = || forbidden(format!("This token is not for {name}."));
        let id = match caller {
            Caller::Actions(_) if !self.repositories.has_app() => {
                return Err(forbidden("OIDC needs the GitHub App. Set it up, or use a token."));
            }
            Caller::Actions(claims) if claims.repository.eq_ignore_ascii_case(name) => claims.repository_id(),
            _ => None,
        };
        // Before any lookup, so that no answer tells a stranger which repositories exist.
        if !caller.covers(name, id) {
            return Err(elsewhere());
        }
        let repository = self.repositories.find(name, id).await?;
        if !caller.covers(&repository.name, repository.github_id) {
            return Err(elsewhere());
        }
        self.admit_to(caller, &repository)
    }

    /// For the repository of a row that [`Self::check`] or [`Self::plan`] found for this caller.
    pub fn admit_to<'a>(&self, caller: &'a Caller, repository: &Arc<RepositoryRow>) -> Result<Admitted<'a>> {
        Ok(Admitted { caller, linked: self.repositories.link(repository)?, repository: repository.clone() })
    }

    pub async fn plan(&self, caller: &Caller, id: PlanId) -> Result<Found<PlanRow>> {
        let row = plans::get(&mut *self.store.db().await?, id).await?.ok_or_else(|| Error::not_found("plan"))?;
        Ok(Found { repository: self.owner(caller, Scope::Read, row.repository_id, "plan").await?, row })
    }

    pub async fn check(&self, caller: &Caller, scope: Scope, id: CheckId) -> Result<Found<CheckRow>> {
        let row = checks::get(&mut *self.store.db().await?, id).await?.ok_or_else(|| Error::not_found("check"))?;
        Ok(Found { repository: self.owner(caller, scope, row.repository_id, "check").await?, row })
    }

    /// A row is "not found" if the caller may not use its repository.
    async fn owner(&self, caller: &Caller, scope: Scope, id: RepositoryId, what: &str) -> Result<Arc<RepositoryRow>> {
        caller.require(scope)?;
        let repository = Arc::new(repositories::by_id(&mut *self.store.db().await?, id).await?);
        Some(repository).filter(|it| caller.covers(&it.name, it.github_id)).ok_or_else(|| Error::not_found(what))
    }

    /// The repositories that the caller may read, or just the named one among them.
    pub async fn readable(&self, caller: &Caller, name: Option<&str>) -> Result<Vec<RepositoryRow>> {
        caller.require(Scope::Read)?;
        let all = match name {
            Some(name) => self.repositories.known(name).await?.map(Arc::unwrap_or_clone).into_iter().collect(),
            None => repositories::all(&mut *self.store.db().await?).await?,
        };
        Ok(all.into_iter().filter(|it| caller.covers(&it.name, it.github_id)).collect())
    }

    /// The same as a filter for lists, where `None` means all.
    pub async fn readable_ids(&self, caller: &Caller, name: Option<&str>) -> Result<Option<Vec<RepositoryId>>> {
        if matches!(caller, Caller::Admin) && name.is_none() {
            return Ok(None);
        }
        Ok(Some(self.readable(caller, name).await?.iter().map(|repository| repository.id).collect()))
    }
}
