//! The wrapped data key, the App's credentials, API tokens and browser sessions.

use serde::Serialize;
use sqlx::{FromRow, query, query_as, query_scalar};
use time::OffsetDateTime;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Db, Result};

/// The wrapped key, which is `fresh` if there was none. It stays locked until the transaction ends.
pub async fn wrapped_key(db: &mut Db, fresh: &[u8]) -> Result<Vec<u8>> {
    let sql = "INSERT INTO keyring (wrapped) VALUES ($1) ON CONFLICT (only_row) DO UPDATE SET only_row = true RETURNING wrapped";
    query_scalar(sql).bind(fresh).fetch_one(db).await
}

pub async fn rewrap_key(db: &mut Db, wrapped: &[u8]) -> Result<()> {
    query("UPDATE keyring SET wrapped = $1").bind(wrapped).execute(db).await.map(drop)
}

pub async fn app(db: &mut Db) -> Result<Option<Vec<u8>>> {
    query_scalar("SELECT sealed FROM github_app").fetch_optional(db).await
}

/// False if there is one already.
pub async fn save_app(db: &mut Db, sealed: &[u8]) -> Result<bool> {
    let sql = "INSERT INTO github_app (sealed) VALUES ($1) ON CONFLICT DO NOTHING";
    Ok(query(sql).bind(sealed).execute(db).await?.rows_affected() > 0)
}

#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
pub struct Token {
    pub id: Uuid,
    pub name: String,
    #[serde(skip)]
    pub hash: [u8; 32],
    pub scopes: Vec<String>,
    pub repositories: Vec<String>,
    #[serde(with = "time::serde::rfc3339")]
    pub created_at: OffsetDateTime,
    #[serde(with = "time::serde::rfc3339")]
    pub expires_at: OffsetDateTime,
    #[serde(with = "time::serde::rfc3339::option")]
    pub revoked_at: Option<OffsetDateTime>,
}

pub async fn save_token(db: &mut Db, token: &Token) -> Result<()> {
    let save = query("INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7)")
        .bind(token.id)
        .bind(&token.name)
        .bind(token.hash);
    save.bind(&token.scopes)
        .bind(&token.repositories)
        .bind(token.created_at)
        .bind(token.expires_at)
        .execute(db)
        .await
        .map(drop)
}

/// The token with this hash, unless it is expired or revoked.
pub async fn live_token(db: &mut Db, hash: &[u8]) -> Result<Option<Token>> {
    let sql = "SELECT * FROM tokens WHERE hash = $1 AND revoked_at IS NULL AND expires_at > now()";
    query_as(sql).bind(hash).fetch_optional(db).await
}

pub async fn tokens(db: &mut Db) -> Result<Vec<Token>> {
    query_as("SELECT * FROM tokens ORDER BY id DESC").fetch_all(db).await
}

pub async fn revoke_token(db: &mut Db, id: Uuid) -> Result<Option<Token>> {
    let sql = "UPDATE tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 RETURNING *";
    query_as(sql).bind(id).fetch_optional(db).await
}

#[derive(Clone, Debug, FromRow)]
pub struct Session {
    /// `None` for the admin.
    pub login: Option<String>,
    pub github_repositories: Vec<i64>,
    pub expires_at: OffsetDateTime,
}

pub async fn save_session(db: &mut Db, hash: &[u8], session: &Session) -> Result<()> {
    let save = query("INSERT INTO sessions VALUES ($1, $2, $3, $4)").bind(hash).bind(&session.login);
    save.bind(&session.github_repositories).bind(session.expires_at).execute(db).await.map(drop)
}

pub async fn session(db: &mut Db, hash: &[u8]) -> Result<Option<Session>> {
    query_as("SELECT * FROM sessions WHERE hash = $1 AND expires_at > now()").bind(hash).fetch_optional(db).await
}

pub async fn end_session(db: &mut Db, hash: &[u8]) -> Result<()> {
    query("DELETE FROM sessions WHERE hash = $1").bind(hash).execute(db).await.map(drop)
}
