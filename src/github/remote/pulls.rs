//! Pull requests.

use super::Remote;
use crate::error::{Code, Result};
use crate::github::model::{Comment, Event, File, Pull, PullUpdate, Review};
use crate::ids::{PullNumber, Sha};

/// GitHub lists no more of a pull request's files.
const MOST_FILES: usize = 3000;

impl Remote {
    pub async fn pull(&self, number: PullNumber) -> Result<Pull> {
        let missing =
            || Code::NotFound.because(format!("GitHub has no pull request {number} in this repository. Check `pr`."));
        let pull: Pull = self.api.find(&format!("{}/pulls/{number}", self.root)).await?.ok_or_else(missing)?;
        self.verify(pull.base.repository()).map(|()| pull)
    }

    fn recent_pulls_path(&self) -> String {
        format!("{}/pulls?state=all&sort=updated&direction=desc&per_page=100", self.root)
    }

    /// The hundred that changed last.
    pub async fn recent_pulls(&self) -> Result<Vec<Pull>> {
        self.api.get(&self.recent_pulls_path()).await.map(|pulls| self.own(pulls))
    }

    /// When each of those changed.
    pub async fn recent_updates(&self) -> Result<Vec<PullUpdate>> {
        self.api.get(&self.recent_pulls_path()).await
    }

    /// This lags behind a merge, so an empty list proves nothing.
    pub async fn pulls_with(&self, commit: &Sha) -> Result<Vec<Pull>> {
        self.api.list(&format!("{}/commits/{commit}/pulls", self.root)).await.map(|pulls| self.own(pulls))
    }

    fn own(&self, mut pulls: Vec<Pull>) -> Vec<Pull> {
        pulls.retain(|pull| pull.base.repository() == Some(self.id));
        pulls
    }

    /// Oldest first.
    pub async fn reviews(&self, pull: PullNumber) -> Result<Vec<Review>> {
        self.api.list(&format!("{}/pulls/{pull}/reviews", self.root)).await
    }

    pub async fn events(&self, pull: PullNumber) -> Result<Vec<Event>> {
        self.api.list(&format!("{}/issues/{pull}/events", self.root)).await
    }

    pub async fn comments(&self, pull: PullNumber) -> Result<Vec<Comment>> {
        self.api.list(&format!("{}/issues/{pull}/comments", self.root)).await
    }

    /// `None` if there are too many for GitHub to list.
    pub async fn pull_files(&self, pull: PullNumber) -> Result<Option<Vec<File>>> {
        let files = self.api.list(&format!("{}/pulls/{pull}/files", self.root)).await?;
        Ok(Some(files).filter(|files| files.len() < MOST_FILES))
    }
}
