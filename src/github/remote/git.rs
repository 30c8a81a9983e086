//! Branches, commits and files. Only [`Remote::compare`] has GitHub make a diff, which it may fail to do.

use base64::Engine;
use serde_json::Value;

use super::{Remote, encoded};
use crate::error::Result;
use crate::github::api::{Page, unavailable};
use crate::github::model::{Activity, Commit, Comparison, File, Object, Ref, Tree, TreeEntry};
use crate::ids::Sha;

/// GitHub lists no more of a comparison's files.
const MOST_FILES: usize = 300;

impl Remote {
    /// `None` if there is no such branch.
    pub async fn branch_tip(&self, branch: &str) -> Result<Option<Sha>> {
        if let Some(found) = self.api.find::<Ref>(&format!("{}/git/ref/heads/{}", self.root, encoded(branch))).await? {
            return Ok(Some(found.object.sha));
        }
        let name = format!("refs/heads/{branch}");
        Ok(self.branches_starting_with(branch).await?.into_iter().find(|it| it.name == name).map(|it| it.object.sha))
    }

    pub async fn queue_refs(&self) -> Result<Vec<Ref>> {
        self.branches_starting_with("gh-readonly-queue/").await
    }

    async fn branches_starting_with(&self, prefix: &str) -> Result<Vec<Ref>> {
        self.api.get(&format!("{}/git/matching-refs/heads/{}", self.root, encoded(prefix))).await
    }

    /// The moves of a branch, newest first. `page` is the `next` of the page before.
    pub async fn activity(&self, branch: &str, page: Option<&str>) -> Result<Page<Vec<Activity>>> {
        let first = format!("{}/activity?ref=refs/heads/{}&per_page=100", self.root, encoded(branch));
        self.api.page(page.unwrap_or(&first)).await
    }

    pub async fn commit(&self, sha: &Sha) -> Result<Commit> {
        self.api.get_immutable(&format!("{}/git/commits/{}", self.root, encoded(sha.as_str()))).await
    }

    /// A commit and its newest ancestors, a hundred in all. `None` if GitHub doesn't find it, which may pass.
    pub async fn ancestors(&self, sha: &Sha) -> Result<Option<Vec<Commit>>> {
        self.api.find_immutable(&format!("{}/commits?sha={}&per_page=100", self.root, encoded(sha.as_str()))).await
    }

    /// The last commits up to `sha` that changed a file, newest first.
    pub async fn commits_changing(&self, path: &str, sha: &Sha) -> Result<Vec<Object>> {
        self.api.get_immutable(&format!("{}/commits?sha={sha}&path={path}&per_page=20", self.root)).await
    }

    /// What `head` changes since it left `base`. `None` if there are too many files for GitHub to list.
    pub async fn compare(&self, base: &Sha, head: &Sha) -> Result<Option<Vec<File>>> {
        // The first page has all the files, however few commits it has.
        let path = format!("{}/compare/{base}...{head}?per_page=1", self.root);
        Ok(self.api.get_immutable::<Comparison>(&path).await?.files.filter(|files| files.len() < MOST_FILES))
    }

    /// Every file of a commit. `None` if there are too many for GitHub to list.
    pub async fn all_files(&self, commit: &Sha) -> Result<Option<Vec<TreeEntry>>> {
        let tree: Tree = self.api.get_immutable(&format!("{}/git/trees/{commit}?recursive=1", self.root)).await?;
        Ok((!tree.truncated).then(|| tree.tree.into_iter().filter(|entry| !entry.is_folder()).collect()))
    }

    /// The text of a file at a commit, or `None` if it is absent. One that isn't plain text reads as a NUL.
    pub async fn text_file(&self, path: &str, commit: &Sha) -> Result<Option<String>> {
        let url = format!("{}/contents/{path}?ref={commit}", self.root);
        let Some(file) = self.api.find_immutable::<Value>(&url).await? else {
            return match self.may_have(path, commit).await? {
                true => Err(unavailable(format!("it lists {path} at commit {}, but doesn't give it", commit.short()))),
                false => Ok(None),
            };
        };
        let content = file["content"].as_str().filter(|_| file["encoding"] == "base64");
        let decode = |content: &str| base64::engine::general_purpose::STANDARD.decode(content.replace('\n', "")).ok();
        let bytes = content.and_then(decode).unwrap_or(vec![0]);
        Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }

    /// False only if the commit's folders can be read, and lack the file.
    async fn may_have(&self, path: &str, commit: &Sha) -> Result<bool> {
        let mut folder = commit.clone();
        let mut names = path.split('/').peekable();
        while let Some(name) = names.next() {
            let tree: Tree = self.api.get_immutable(&format!("{}/git/trees/{folder}", self.root)).await?;
            match tree.tree.into_iter().find(|entry| entry.path == name) {
                None => return Ok(tree.truncated),
                Some(entry) if names.peek().is_some() && !entry.is_folder() => return Ok(false),
                Some(entry) => folder = entry.sha,
            }
        }
        Ok(true)
    }
}
