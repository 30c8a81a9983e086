//! API tokens.

use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use uuid::Uuid;

use crate::api::NewToken;
use crate::error::{Code, Error, Result};
use crate::ids::TokenId;
use crate::store::Store;
use crate::store::audit::{self, About};
use crate::store::credentials::{self, TokenRow};
use crate::vault::random_token;

pub const TOKEN_PREFIX: &str = "ppt_";
const DEFAULT_DAYS: u16 = 90;
const MOST_DAYS: u16 = 3650;

/// Tokens are 256 random bits, so a plain hash is enough.
pub fn token_hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

pub struct Tokens {
    pub(super) store: Store,
}

pub struct Created {
    pub row: TokenRow,
    /// It is not kept.
    pub secret: String,
}

fn about(id: TokenId) -> About<'static> {
    About { subject: Some(id.0), ..About::default() }
}

impl Tokens {
    pub async fn create(&self, new: NewToken) -> Result<Created> {
        let days = new.expires_in_days.unwrap_or(DEFAULT_DAYS);
        if new.scopes.is_empty() || new.repositories.is_empty() || !(1..=MOST_DAYS).contains(&days) {
            return Err(Code::InvalidRequest
                .because(format!("Give at least one scope and one repository pattern, and 1 to {MOST_DAYS} days.")));
        }
        let secret = format!("{TOKEN_PREFIX}{}", random_token());
        let created_at = OffsetDateTime::now_utc();
        let row = TokenRow {
            id: TokenId(Uuid::now_v7()),
            name: new.name.0,
            scopes: new.scopes.iter().map(ToString::to_string).collect(),
            repositories: new.repositories.into_iter().map(|pattern| pattern.0).collect(),
            created_at,
            expires_at: created_at + time::Duration::days(days.into()),
            revoked_at: None,
        };
        let detail = format!("{}: {} on {}", row.name, row.scopes.join(", "), row.repositories.join(", "));
        let mut tx = self.store.begin().await?;
        credentials::save_token(&mut tx, &row, &token_hash(&secret)).await?;
        audit::record(&mut tx, "admin", "token.created", about(row.id), &detail).await?;
        tx.commit().await?;
        Ok(Created { row, secret })
    }

    /// `None` if it is unknown, expired or revoked.
    pub async fn find(&self, secret: &str) -> Result<Option<TokenRow>> {
        Ok(credentials::live_token(&mut *self.store.db().await?, &token_hash(secret)).await?)
    }

    pub async fn list(&self) -> Result<Vec<TokenRow>> {
        Ok(credentials::tokens(&mut *self.store.db().await?).await?)
    }

    pub async fn revoke(&self, id: TokenId) -> Result<TokenRow> {
        let mut tx = self.store.begin().await?;
        let row = credentials::revoke_token(&mut tx, id).await?.ok_or_else(|| Error::not_found("token"))?;
        audit::record(&mut tx, "admin", "token.revoked", about(id), &row.name).await?;
        tx.commit().await?;
        Ok(row)
    }
}
