//! Who may call what.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Gate;
use crate::error::{Code, Error, Result};
use crate::github::Remote;
use crate::github::oidc::Claims;
use crate::rules::Glob;
use crate::store::audit::{self, About};
use crate::store::credentials::{self, Token};
use crate::store::repositories::{self, Repository};
use crate::vault::random_token;

pub const TOKEN_PREFIX: &str = "ppt_";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    Upload,
    Check,
    Read,
}

#[derive(Clone, Debug)]
pub enum Caller {
    Admin,
    Token(Token),
    /// A job in GitHub Actions.
    Actions(Claims),
    /// Signed in with GitHub, with GitHub's ids of the repositories that they were granted.
    Person {
        login: String,
        repositories: Vec<i64>,
    },
}

pub fn forbidden(why: impl std::fmt::Display) -> Error {
    Code::Forbidden.because(why)
}

/// Tokens are 256 random bits, so a plain hash is enough.
pub fn token_hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

impl Caller {
    /// As the audit log names them.
    pub fn name(&self) -> String {
        match self {
            Self::Admin => "admin".to_owned(),
            Self::Token(token) => format!("token:{}", token.name),
            Self::Actions(claims) => format!("actions:{} (run {})", claims.actor, claims.run_id),
            Self::Person { login, .. } => format!("user:{login}"),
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
            Self::Person { .. } if scope != Scope::Read => "Use an API token or OIDC for this.".to_owned(),
            _ => return Ok(()),
        };
        Err(forbidden(why))
    }

    fn covers(&self, name: &str, github_id: Option<i64>) -> bool {
        match self {
            Self::Admin => true,
            Self::Token(token) => token.repositories.iter().any(|it| Glob::from(it.clone()).matches_any_case(name)),
            Self::Actions(claims) => github_id.is_some_and(|id| id.to_string() == claims.repository_id),
            Self::Person { repositories, .. } => github_id.is_some_and(|id| repositories.contains(&id)),
        }
    }
}

/// Checks that a `pull_request` run is for this pull request and commit. Returns the base that it ran on.
pub(super) async fn bind_pull_run(claims: &Claims, remote: &Remote, pull: i64, commit: &str) -> Result<Option<String>> {
    if claims.pull() != Some(pull) {
        let (event, git_ref) = (&claims.event_name, &claims.git_ref);
        return Err(forbidden(format!(
            "This token is from a `{event}` run on {git_ref}, not from the `pull_request` run of {pull}."
        )));
    }
    if claims.sha == commit {
        return Ok(None);
    }
    match remote.commit(&claims.sha).await?.as_ref().map(|merge| &merge.parents[..]) {
        Some([base, head]) if head.sha == commit => Ok(Some(base.sha.clone())),
        _ => Err(forbidden(
            "This run is for another commit. Send the pull request's head, `github.event.pull_request.head.sha`.",
        )),
    }
}

/// Checks that a run is on the deploy branch, at this commit.
pub(super) fn bind_branch_run(claims: &Claims, branch: &str, commit: &str) -> Result<()> {
    let why = match claims.git_ref.strip_prefix("refs/heads/") {
        _ if !matches!(claims.event_name.as_str(), "push" | "workflow_dispatch" | "schedule") => {
            format!("A `{}` run may not do this. Use `push`, `workflow_dispatch` or `schedule`.", claims.event_name)
        }
        name if name != Some(branch) => {
            format!("This stack deploys from {branch}, and this run is on {}.", claims.git_ref)
        }
        _ if claims.sha != commit => format!("This run is for commit {}. Send that one.", claims.sha),
        _ => return Ok(()),
    };
    Err(forbidden(why))
}

impl Gate {
    /// The repository that a CI job names, if the caller may use it for this.
    pub async fn enter(&self, caller: &Caller, scope: Scope, name: &str) -> Result<Arc<Repository>> {
        caller.require(scope)?;
        let elsewhere = || forbidden(format!("This token is not for {name}."));
        let id = match caller {
            Caller::Actions(_) if self.app().is_none() => {
                return Err(forbidden("OIDC needs the GitHub App. Set it up, or use a token."));
            }
            Caller::Actions(claims) if claims.repository.eq_ignore_ascii_case(name) => {
                claims.repository_id.parse().ok()
            }
            _ => None,
        };
        // Before any lookup, so that no answer tells a stranger which repositories exist.
        if !caller.covers(name, id) {
            return Err(elsewhere());
        }
        let repository = self.repository(name, id).await?;
        if caller.covers(&repository.name, repository.github_id) { Ok(repository) } else { Err(elsewhere()) }
    }

    /// The repository of a stored row. It is "not found" if the caller may not use it for this.
    pub async fn owner(&self, caller: &Caller, scope: Scope, repository: i64, what: &str) -> Result<Repository> {
        caller.require(scope)?;
        let repository = repositories::by_id(&mut *self.store.db().await?, repository).await?;
        Some(repository).filter(|it| caller.covers(&it.name, it.github_id)).ok_or_else(|| Error::not_found(what))
    }

    /// The repositories that the caller may read, or just the named one among them.
    pub async fn readable(&self, caller: &Caller, name: Option<&str>) -> Result<Vec<Repository>> {
        caller.require(Scope::Read)?;
        let all = match name {
            Some(name) => self.known_repository(name).await?.map(Arc::unwrap_or_clone).into_iter().collect(),
            None => repositories::all(&mut *self.store.db().await?).await?,
        };
        Ok(all.into_iter().filter(|it| caller.covers(&it.name, it.github_id)).collect())
    }

    /// The same as a filter for lists, where `None` means all.
    pub async fn readable_ids(&self, caller: &Caller, name: Option<&str>) -> Result<Option<Vec<i64>>> {
        if matches!(caller, Caller::Admin) && name.is_none() {
            return Ok(None);
        }
        Ok(Some(self.readable(caller, name).await?.iter().map(|repository| repository.id).collect()))
    }

    /// Returns the token's secret too, which is not kept.
    pub async fn create_token(
        &self,
        name: String,
        scopes: &[Scope],
        repositories: Vec<String>,
        days: u16,
    ) -> Result<(Token, String)> {
        let (secret, created_at) = (format!("{TOKEN_PREFIX}{}", random_token()), OffsetDateTime::now_utc());
        let (scopes, expires_at) =
            (scopes.iter().map(Scope::to_string).collect(), created_at + time::Duration::days(days.into()));
        let (id, hash) = (Uuid::now_v7(), token_hash(&secret));
        let token = Token { id, name, hash, scopes, repositories, created_at, expires_at, revoked_at: None };
        let mut tx = self.store.begin().await?;
        credentials::save_token(&mut tx, &token).await?;
        let detail = format!("{}: {} on {}", token.name, token.scopes.join(", "), token.repositories.join(", "));
        audit::record(
            &mut tx,
            "admin",
            "token.created",
            About { subject: Some(token.id), ..About::default() },
            &detail,
        )
        .await?;
        tx.commit().await?;
        Ok((token, secret))
    }

    pub async fn revoke_token(&self, id: Uuid) -> Result<Token> {
        let mut tx = self.store.begin().await?;
        let token = credentials::revoke_token(&mut tx, id).await?.ok_or_else(|| Error::not_found("token"))?;
        audit::record(&mut tx, "admin", "token.revoked", About { subject: Some(id), ..About::default() }, &token.name)
            .await?;
        tx.commit().await?;
        Ok(token)
    }
}
