//! The one error type of the service. Each error has a stable code and says what to do.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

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

    pub fn because(self, message: impl std::fmt::Display) -> Error {
        let retry_after = matches!(self.status(), 429 | 503).then_some(Duration::from_secs(2));
        Error { code: self, message: message.to_string(), retry_after }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// Set when the same request may succeed later.
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }

    pub fn not_found(what: &str) -> Self {
        Code::NotFound.because(format!("There is no such {what}, or you may not see it. Check the address."))
    }

    /// The cause goes to the log alone.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "internal error");
        Code::Internal.because("The service failed. Its log has the cause, under this request's id.")
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        // The classes for lost connections, deadlocks, exhausted resources, shutdown and a read-only standby.
        const PASSING: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];
        let passing = match &error {
            sqlx::Error::Database(error) => {
                error.code().is_some_and(|code| PASSING.iter().any(|it| code.starts_with(it)))
            }
            sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) => true,
            sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
            _ => false,
        };
        if !passing {
            return Self::internal(error);
        }
        tracing::warn!(%error, "the database is unavailable");
        Code::DatabaseUnavailable.because(match error {
            sqlx::Error::Database(_) => "The database refuses work. The service's log says why. Try again shortly.",
            _ => "The database can't be reached. Try again shortly.",
        })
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
