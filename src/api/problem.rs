//! Errors, as callers get them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumIter, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    InvalidPlan,
    ErroredPlan,
    InvalidExport,
    Unauthenticated,
    BadSignature,
    Forbidden,
    NotFound,
    NotInstalled,
    NoApprovedPlan,
    MethodNotAllowed,
    TooSlow,
    NotApprovable,
    OutcomeConflict,
    ContentsRemoved,
    TooLarge,
    RateLimited,
    Internal,
    NotKnownYet,
    Busy,
    GithubUnavailable,
    DatabaseUnavailable,
}

impl Code {
    pub fn status(self) -> u16 {
        match self {
            Self::InvalidRequest | Self::InvalidPlan | Self::ErroredPlan | Self::InvalidExport => 400,
            Self::Unauthenticated | Self::BadSignature => 401,
            Self::Forbidden => 403,
            Self::NotFound | Self::NotInstalled | Self::NoApprovedPlan => 404,
            Self::MethodNotAllowed => 405,
            Self::TooSlow => 408,
            Self::NotApprovable | Self::OutcomeConflict => 409,
            Self::ContentsRemoved => 410,
            Self::TooLarge => 413,
            Self::RateLimited => 429,
            Self::Internal => 500,
            Self::NotKnownYet | Self::Busy | Self::GithubUnavailable | Self::DatabaseUnavailable => 503,
        }
    }
}

/// An error as `application/problem+json`.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub code: Code,
    /// The cause and the remedy.
    pub detail: String,
}
