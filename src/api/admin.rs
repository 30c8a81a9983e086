//! What admins send and get.

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use time::serde::rfc3339;
use utoipa::ToSchema;

use super::{Label, Reason};
use crate::ids::TokenId;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Justification {
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    Upload,
    Check,
    Read,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: Label,
    #[schema(min_items = 1)]
    pub scopes: Vec<Scope>,
    /// Patterns such as `acme/*`.
    #[schema(min_items = 1)]
    pub repositories: Vec<Label>,
    /// The default is 90.
    #[schema(minimum = 1, maximum = 3650)]
    pub expires_in_days: Option<u16>,
}

#[derive(Serialize, ToSchema)]
pub struct Token {
    pub id: TokenId,
    pub name: String,
    pub scopes: Vec<String>,
    pub repositories: Vec<String>,
    #[serde(with = "rfc3339")]
    pub created_at: OffsetDateTime,
    #[serde(with = "rfc3339")]
    pub expires_at: OffsetDateTime,
    #[serde(with = "rfc3339::option")]
    pub revoked_at: Option<OffsetDateTime>,
}

#[derive(Serialize, ToSchema)]
pub struct CreatedToken {
    #[serde(flatten)]
    pub details: Token,
    /// Shown only this once.
    pub token: String,
}

#[derive(Serialize, ToSchema)]
pub struct Job {
    /// The kind of job, then GitHub's id of the repository, then the pull request, commit or branch.
    pub key: String,
    #[serde(with = "rfc3339")]
    pub run_at: OffsetDateTime,
    pub running: bool,
    /// Failures in a row.
    pub attempts: i32,
    pub last_error: Option<String>,
}
