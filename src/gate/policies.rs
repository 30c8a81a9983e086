//! Reads policy files from GitHub, and resolves them for stacks.

use std::collections::BTreeSet;
use std::sync::Arc;

use moka::sync::Cache;

use crate::error::Result;
use crate::github::Remote;
use crate::ids::{GitHubId, Sha};
use crate::policy::{self, Policy, PolicyFile};
use crate::store::repositories::{PolicyText, RepositoryRow};
use crate::store::{Db, stacks, storable};

type Parsed = Result<Arc<PolicyFile>, String>;

pub struct Policies {
    server: PolicyFile,
    parsed: Cache<String, Parsed>,
    /// GitHub counts each 404 against the rate limit, so an absent file is remembered too.
    at_commit: Cache<(GitHubId, Sha), PolicyText>,
}

impl Policies {
    pub fn new(server: PolicyFile) -> Self {
        let size = |_: &_, file: &PolicyText| (2 * file.text.len() + 200) as u32;
        let at_commit = Cache::builder().max_capacity(16 << 20).weigher(size).build();
        Self { server, parsed: Cache::new(200), at_commit }
    }

    fn parse(&self, text: &str) -> Parsed {
        self.parsed.get_with_by_ref(text, || PolicyFile::parse(text).map(Arc::new))
    }

    /// What is wrong with a policy file.
    pub fn problem(&self, text: &str) -> Option<String> {
        self.parse(text).err()
    }

    fn last_valid(&self, repository: &RepositoryRow, file: &PolicyText) -> Arc<PolicyFile> {
        let versions = [&file.text].into_iter().chain(&file.last_valid).chain([&repository.valid_policy]);
        versions.filter_map(|text| self.parse(text).ok()).next().unwrap_or_default()
    }

    pub fn resolve(&self, repository: &RepositoryRow, stack: &str, file: &PolicyText) -> Arc<Policy> {
        Arc::new(match self.parse(&file.text) {
            Ok(own) => Policy::resolve(&self.server, &own, &repository.name, stack),
            Err(problem) => {
                let last_valid = self.last_valid(repository, file);
                Policy::resolve_invalid(&self.server, &last_valid, &repository.name, stack, &problem)
            }
        })
    }

    /// As it stands at the default branch's tip.
    pub fn latest(&self, repository: &RepositoryRow, stack: &str) -> Arc<Policy> {
        self.resolve(repository, stack, &repository.latest_policy())
    }

    pub fn deploy_branch(&self, repository: &RepositoryRow, stack: &str) -> String {
        self.latest(repository, stack).deploy_branch.as_ref().unwrap_or(&repository.default_branch).clone()
    }

    /// The branches that the repository's stacks deploy from.
    pub async fn deploy_branches(&self, db: &mut Db, repository: &RepositoryRow) -> Result<BTreeSet<String>> {
        let stacks = stacks::names(db, repository.id).await?;
        Ok(stacks.iter().map(|stack| self.deploy_branch(repository, stack)).collect())
    }

    /// The teams that `approvers` names for any of the repository's stacks.
    pub fn approving_teams(&self, repository: &RepositoryRow, file: &PolicyText) -> BTreeSet<String> {
        let own = self.last_valid(repository, file);
        self.server.approving_teams(&repository.name).chain(own.approving_teams(&repository.name)).collect()
    }

    /// The file at a commit and, if that is invalid, the last valid one before it.
    pub async fn read(&self, remote: &Remote, commit: &Sha) -> Result<PolicyText> {
        let key = (remote.id, commit.clone());
        if let Some(known) = self.at_commit.get(&key) {
            return Ok(known);
        }
        let mut file = PolicyText { text: text_at(remote, commit).await?, last_valid: None };
        if self.problem(&file.text).is_some() {
            file.last_valid = self.read_last_valid(remote, commit).await?;
        }
        self.at_commit.insert(key, file.clone());
        Ok(file)
    }

    async fn read_last_valid(&self, remote: &Remote, commit: &Sha) -> Result<Option<String>> {
        for change in remote.commits_changing(policy::FILE, commit).await?.iter().skip(1) {
            let text = text_at(remote, &change.sha).await?;
            if self.problem(&text).is_none() {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }
}

/// An absent file is empty.
pub async fn text_at(remote: &Remote, commit: &Sha) -> Result<String> {
    Ok(storable(&remote.text_file(policy::FILE, commit).await?.unwrap_or_default()))
}
