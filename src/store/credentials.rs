//! The wrapped data key, the App's credentials, API tokens and browser sessions.

use sqlx::{query, query_as, query_scalar};
use time::OffsetDateTime;

use super::{Db, Result};
use crate::ids::{GitHubId, TokenId};

/// The wrapped key, which is `fresh` if there was none. It stays locked until the transaction ends.
pub async fn wrapped_key(db: &mut Db, fresh: &[u8]) -> Result<Vec<u8>> {
    let key = query_scalar!(
        "INSERT INTO keyring (wrapped) VALUES ($1) ON CONFLICT (only_row) DO UPDATE SET only_row = true RETURNING wrapped",
        fresh,
    );
    key.fetch_one(db).await
}

pub async fn rewrap_key(db: &mut Db, wrapped: &[u8]) -> Result<()> {
    query!("UPDATE keyring SET wrapped = $1", wrapped).execute(db).await.map(drop)
}

pub async fn sealed_app(db: &mut Db) -> Result<Option<Vec<u8>>> {
    query_scalar!("SELECT sealed FROM github_app").fetch_optional(db).await
}

/// False if there is one already.
pub async fn save_app(db: &mut Db, sealed: &[u8]) -> Result<bool> {
    let save = query!("INSERT INTO github_app (sealed) VALUES ($1) ON CONFLICT DO NOTHING", sealed);
    Ok(save.execute(db).await?.rows_affected() > 0)
}

#[derive(Clone, Debug)]
pub struct TokenRow {
    pub id: TokenId,
    pub name: String,
    pub scopes: Vec<String>,
    pub repositories: Vec<String>,
    pub created_at: OffsetDateTime,
    pub expires_at: OffsetDateTime,
    pub revoked_at: Option<OffsetDateTime>,
}

macro_rules! token {
    ($start:literal, $rest:literal $(, $argument:expr)*) => {
        query_as!(
            TokenRow,
            $start + " id, name, scopes, repositories, created_at, expires_at, revoked_at " + $rest
            $(, $argument)*
        )
    };
}

pub async fn save_token(db: &mut Db, token: &TokenRow, hash: &[u8]) -> Result<()> {
    let save = query!(
        "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7)",
        token.id.0,
        token.name,
        hash,
        &token.scopes,
        &token.repositories,
        token.created_at,
        token.expires_at,
    );
    save.execute(db).await.map(drop)
}

/// The token with this hash, unless it is expired or revoked.
pub async fn live_token(db: &mut Db, hash: &[u8]) -> Result<Option<TokenRow>> {
    token!("SELECT", "FROM tokens WHERE hash = $1 AND revoked_at IS NULL AND expires_at > now()", hash)
        .fetch_optional(db)
        .await
}

pub async fn tokens(db: &mut Db) -> Result<Vec<TokenRow>> {
    token!("SELECT", "FROM tokens ORDER BY id DESC").fetch_all(db).await
}

pub async fn revoke_token(db: &mut Db, id: TokenId) -> Result<Option<TokenRow>> {
    token!("UPDATE tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 RETURNING", "", id.0)
        .fetch_optional(db)
        .await
}

#[derive(Clone, Debug)]
pub struct SessionRow {
    /// `None` for the admin.
    pub login: Option<String>,
    pub user_id: Option<i64>,
    pub github_repositories: Vec<GitHubId>,
    pub expires_at: OffsetDateTime,
}

pub async fn save_session(db: &mut Db, hash: &[u8], session: &SessionRow) -> Result<()> {
    let save = query!(
        "INSERT INTO sessions (hash, login, user_id, github_repositories, expires_at) VALUES ($1, $2, $3, $4, $5)",
        hash,
        session.login,
        session.user_id,
        &session.github_repositories as &[GitHubId],
        session.expires_at,
    );
    save.execute(db).await.map(drop)
}

pub async fn session(db: &mut Db, hash: &[u8]) -> Result<Option<SessionRow>> {
    let session = query_as!(
        SessionRow,
        r#"SELECT login, user_id, github_repositories AS "github_repositories: _", expires_at FROM sessions
           WHERE hash = $1 AND expires_at > now()"#,
        hash,
    );
    session.fetch_optional(db).await
}

pub async fn end_session(db: &mut Db, hash: &[u8]) -> Result<()> {
    query!("DELETE FROM sessions WHERE hash = $1", hash).execute(db).await.map(drop)
}
