//! Finds out who is calling. As an extractor of headers, this runs before any body is read.

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use subtle::ConstantTimeEq;

use super::{Service, Shared};
use crate::error::{Code, Error, Result};
use crate::gate::access::Caller;
use crate::gate::{TOKEN_PREFIX, token_hash};

impl Service {
    pub fn is_admin_token(&self, token: &str) -> bool {
        token_hash(token).ct_eq(&self.admin_token_hash).into()
    }

    /// Changing the admin token changes every hash, and so ends every session.
    pub fn session_hash(&self, cookie: &str) -> [u8; 32] {
        token_hash(&format!("{} {cookie}", hex::encode(self.admin_token_hash)))
    }

    async fn caller(&self, token: &str) -> Result<Caller> {
        let unknown =
            || Code::Unauthenticated.because("This token is unknown, expired or revoked. Ask an admin for a new one.");
        if self.is_admin_token(token) {
            Ok(Caller::Admin)
        } else if token.starts_with(TOKEN_PREFIX) {
            self.gate.tokens.find(token).await?.map(Caller::Token).ok_or_else(unknown)
        } else if token.starts_with("eyJ") && self.gate.apps.get().is_some() {
            self.oidc.verify(token).await.map(Caller::Actions)
        } else if token.starts_with("eyJ") {
            Err(Code::Unauthenticated.because("OIDC tokens need the GitHub App. Set it up, or use an API token."))
        } else {
            Err(unknown())
        }
    }

    pub fn throttle(&self, caller: &Caller) -> Result<()> {
        let key = match caller {
            Caller::Actions(claims) => format!("{:?}", claims.repository_id()),
            Caller::Token(token) => token.id.to_string(),
            other => other.name(),
        };
        let limit = self.limits.requests_per_second;
        // Any repository on GitHub can get a valid token, so the callers are not bounded.
        if self.rates.len() > 10_000 {
            self.rates.retain_recent();
        }
        self.rates.check_key(&key).map_err(|_| {
            Code::RateLimited.because(format!("One caller may make {limit} requests a second. Slow down."))
        })
    }
}

impl FromRequestParts<Shared> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Shared) -> Result<Self> {
        let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let missing = || Code::Unauthenticated.because("Send a token: `Authorization: Bearer TOKEN`.");
        let (_, token) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(missing)?;
        let caller = service.caller(token.trim()).await?;
        service.throttle(&caller).map(|()| caller)
    }
}

/// Refuses all but the admin token.
pub struct Admin(pub Caller);

impl FromRequestParts<Shared> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Shared) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, service).await?;
        caller.require_admin().map(|()| Self(caller))
    }
}
