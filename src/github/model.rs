//! The few fields of GitHub's objects that the service reads. Enums stay strings, since GitHub adds
//! values without notice.

use serde::Deserialize;
use time::OffsetDateTime;

#[derive(Clone, Debug, Default, Deserialize, serde::Serialize)]
pub struct Id {
    pub id: i64,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Sha {
    pub sha: String,
}

#[derive(Deserialize)]
pub struct Page {
    pub html_url: String,
}

#[derive(Deserialize)]
pub struct Installation {
    pub id: i64,
    pub suspended_at: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub id: i64,
    pub login: String,
}

#[derive(Deserialize)]
pub struct Repository {
    pub id: i64,
    pub full_name: String,
    pub default_branch: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Pull {
    pub number: i64,
    pub title: String,
    pub state: String,
    /// Null for a deleted account.
    pub user: Option<User>,
    pub head: End,
    pub base: End,
    #[serde(with = "time::serde::rfc3339")]
    pub updated_at: OffsetDateTime,
    #[serde(default, with = "time::serde::rfc3339::option")]
    pub merged_at: Option<OffsetDateTime>,
    merge_commit_sha: Option<String>,
    pub merged_by: Option<User>,
    /// Absent in lists.
    pub commits: Option<usize>,
}

impl Pull {
    pub fn author(&self) -> &str {
        self.user.as_ref().map_or("ghost", |user| &user.login)
    }

    /// Before the merge the field names a throwaway commit, and newer API versions lack it.
    pub fn merge_commit(&self) -> Option<&str> {
        self.merged_at.and(self.merge_commit_sha.as_deref())
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct End {
    pub sha: String,
    #[serde(rename = "ref")]
    pub branch: String,
    /// Null for a deleted fork.
    pub repo: Option<Id>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Review {
    pub id: i64,
    pub user: Option<User>,
    pub state: String,
    pub commit_id: Option<String>,
    #[serde(default, with = "time::serde::rfc3339::option")]
    pub submitted_at: Option<OffsetDateTime>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Commit {
    pub sha: String,
    pub parents: Vec<Sha>,
    pub author: Option<User>,
    pub commit: CommitData,
    #[serde(default)]
    pub files: Vec<File>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct CommitData {
    pub committer: Option<Signature>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Signature {
    #[serde(with = "time::serde::rfc3339")]
    pub date: OffsetDateTime,
}

#[derive(Clone, Debug, Deserialize)]
pub struct File {
    pub filename: String,
    pub previous_filename: Option<String>,
    pub sha: Option<String>,
    /// Absent for a binary or very large change.
    pub patch: Option<String>,
}

impl File {
    /// The most files that a commit or a comparison lists.
    pub const LISTED: usize = 300;

    pub fn is_terraform_source(&self) -> bool {
        const ENDINGS: [&str; 9] =
            [".tf", ".tf.json", ".tofu", ".tofu.json", ".tfvars", ".tfvars.json", ".hcl", ".tftpl", ".tpl"];
        self.names().any(|name| ENDINGS.iter().any(|ending| name.ends_with(ending)))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.previous_filename.iter().chain([&self.filename])
    }
}

#[derive(Deserialize)]
pub struct Comparison {
    pub merge_base_commit: Sha,
    /// What the head has and the base lacks, oldest first.
    pub commits: Vec<Commit>,
    #[serde(default)]
    pub files: Vec<File>,
}

#[derive(Deserialize)]
pub struct Ref {
    #[serde(rename = "ref")]
    pub name: String,
    pub object: Sha,
}

#[derive(Deserialize)]
pub struct Comment {
    pub id: i64,
    #[serde(default)]
    pub body: String,
    pub user: Option<User>,
    pub performed_via_github_app: Option<Id>,
    #[serde(with = "time::serde::rfc3339")]
    pub created_at: OffsetDateTime,
    #[serde(with = "time::serde::rfc3339")]
    pub updated_at: OffsetDateTime,
}
