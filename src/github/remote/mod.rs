//! What the service asks of one repository on GitHub.
//!
//! A 404 may be a passing failure, so nothing here takes one for a fact. An absence is confirmed by an answer that
//! lists what is there.

mod git;
mod people;
mod publish;
mod pulls;

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use publish::CHECK_NAME;

use super::{Api, model};
use crate::error::{Code, Result};
use crate::ids::GitHubId;

/// Encodes a name for a path or a query. Slashes stay, as branch names need them.
fn encoded(name: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, RESERVED)
}

#[derive(Clone)]
pub struct Remote {
    api: Arc<Api>,
    pub id: GitHubId,
    root: String,
}

impl Remote {
    pub fn new(api: Arc<Api>, id: GitHubId, name: &str) -> Self {
        Self { api, id, root: format!("/repos/{name}") }
    }

    /// Calls go by name, and a name can pass to another repository before the service hears of it.
    fn verify(&self, id: Option<GitHubId>) -> Result<()> {
        if id == Some(self.id) {
            return Ok(());
        }
        Err(Code::GithubUnavailable.because("This repository's name has just changed. Try again shortly."))
    }

    pub async fn repository(&self) -> Result<model::Repository> {
        let repository: model::Repository = self.api.get(&self.root).await?;
        self.verify(Some(repository.id)).map(|()| repository)
    }
}
