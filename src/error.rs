//! The one error type of the service. Each error has a stable code and says what to do.

use std::time::Duration;

pub use crate::api::Code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Code {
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

    /// Whether GitHub failed or doesn't know yet, so that asking again may help.
    pub fn awaits_github(&self) -> bool {
        matches!(self.code, Code::GithubUnavailable | Code::NotKnownYet | Code::NotFound)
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
