//! The few fields of GitHub's objects that the service reads. Enums stay strings, since GitHub adds
//! values without notice.

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use time::serde::rfc3339;

use crate::ids::{GitHubId, InstallationId, Person, PullNumber, Sha};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Id<T = i64> {
    pub id: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    pub sha: Sha,
}

#[derive(Serialize, Deserialize)]
pub struct AppPage {
    pub html_url: String,
}

#[derive(Serialize, Deserialize)]
pub struct Installation {
    pub id: InstallationId,
    pub suspended_at: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    pub id: i64,
    pub login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl User {
    pub fn person(&self) -> Person {
        let person = Person::new(&self.login, Some(self.id));
        Person { is_bot: person.is_bot || self.kind.as_deref() == Some("Bot"), ..person }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Collaborator {
    pub id: i64,
    pub login: String,
    pub permissions: Option<Permissions>,
}

#[derive(Serialize, Deserialize)]
pub struct Permissions {
    pub push: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Permission {
    pub permission: String,
}

#[derive(Serialize, Deserialize)]
pub struct Repository {
    pub id: GitHubId,
    pub full_name: String,
    pub default_branch: String,
    #[serde(default, with = "rfc3339::option")]
    pub pushed_at: Option<OffsetDateTime>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pull {
    pub number: PullNumber,
    pub title: String,
    state: String,
    /// Null for a deleted account.
    user: Option<User>,
    pub assignees: Option<Vec<User>>,
    pub head: End,
    pub base: End,
    stack: Option<Stack>,
    #[serde(with = "rfc3339")]
    pub updated_at: OffsetDateTime,
    #[serde(default, with = "rfc3339::option")]
    pub merged_at: Option<OffsetDateTime>,
    merge_commit_sha: Option<Sha>,
    /// Absent in lists.
    pub merged_by: Option<User>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub sha: Sha,
    #[serde(rename = "ref")]
    pub branch: String,
    /// Null for a deleted fork.
    repo: Option<Id<GitHubId>>,
}

/// Pull requests that are stacked on each other, and merge together into one branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Stack {
    base: End,
}

impl End {
    pub fn repository(&self) -> Option<GitHubId> {
        self.repo.as_ref().map(|repository| repository.id)
    }
}

impl Pull {
    pub fn opener(&self) -> Person {
        self.user.as_ref().map_or_else(|| Person::new("ghost", None), User::person)
    }

    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn is_from_fork(&self) -> bool {
        self.head.repository() != self.base.repository()
    }

    /// The branch that it goes into. In a stack, `base` is the pull request below.
    pub fn target_branch(&self) -> &str {
        self.stack.as_ref().map_or(&self.base.branch, |stack| &stack.base.branch)
    }

    /// Whether it is stacked on another pull request.
    pub fn is_upper_layer(&self) -> bool {
        self.base.branch != self.target_branch()
    }

    /// Before the merge the field names a throwaway commit, and newer API versions lack it.
    pub fn merge_commit(&self) -> Option<&Sha> {
        self.merged_at.and(self.merge_commit_sha.as_ref())
    }
}

#[derive(Serialize, Deserialize)]
pub struct PullUpdate {
    pub number: PullNumber,
    #[serde(with = "rfc3339")]
    pub updated_at: OffsetDateTime,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub id: i64,
    pub user: Option<User>,
    pub state: String,
    pub commit_id: Option<Sha>,
    #[serde(default, with = "rfc3339::option")]
    pub submitted_at: Option<OffsetDateTime>,
}

/// Something that happened to a pull request.
#[derive(Serialize, Deserialize)]
pub struct Event {
    pub event: String,
    pub actor: Option<User>,
    pub assignee: Option<User>,
    #[serde(with = "rfc3339")]
    pub created_at: OffsetDateTime,
}

/// One move of a branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Activity {
    activity_type: String,
    before: Sha,
    after: Sha,
    actor: Option<User>,
    #[serde(with = "rfc3339")]
    pub timestamp: OffsetDateTime,
}

/// GitHub writes zeros where a branch did not exist.
fn existing(sha: &Sha) -> Option<&Sha> {
    Some(sha).filter(|sha| sha.as_str().bytes().any(|digit| digit != b'0'))
}

impl Activity {
    /// `None` if this created the branch.
    pub fn before(&self) -> Option<&Sha> {
        existing(&self.before)
    }

    /// `None` if this deleted the branch.
    pub fn after(&self) -> Option<&Sha> {
        existing(&self.after)
    }

    pub fn pusher(&self) -> Option<Person> {
        self.actor.as_ref().map(User::person)
    }

    /// Whether GitHub itself made the commits, from pull requests.
    pub fn is_merge(&self) -> bool {
        matches!(self.activity_type.as_str(), "pr_merge" | "merge_queue_merge")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    pub sha: Sha,
    pub parents: Vec<Object>,
    /// Absent from a commit that is read alone.
    commit: Option<CommitData>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct CommitData {
    committer: Option<Signature>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Signature {
    /// Anyone can put anything here, even what is no date.
    date: Option<String>,
}

impl Commit {
    pub fn first_parent(&self) -> Option<&Sha> {
        self.parents.first().map(|parent| &parent.sha)
    }

    pub fn date(&self) -> Option<OffsetDateTime> {
        let date = self.commit.as_ref()?.committer.as_ref()?.date.as_ref()?;
        OffsetDateTime::parse(date, &time::format_description::well_known::Rfc3339).ok()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub filename: String,
    pub previous_filename: Option<String>,
    pub status: String,
    pub sha: Option<String>,
    /// Absent for a binary or very large change.
    pub patch: Option<String>,
}

impl File {
    /// Both, if it was renamed.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.previous_filename.iter().chain([&self.filename])
    }
}

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub files: Option<Vec<File>>,
}

#[derive(Serialize, Deserialize)]
pub struct Tree {
    pub truncated: bool,
    pub tree: Vec<TreeEntry>,
}

#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TreeEntry {
    pub path: String,
    pub mode: String,
    #[serde(rename = "type")]
    kind: String,
    pub sha: Sha,
}

impl TreeEntry {
    pub fn is_folder(&self) -> bool {
        self.kind == "tree"
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ref {
    #[serde(rename = "ref")]
    pub name: String,
    pub object: Object,
}

#[derive(Serialize, Deserialize)]
pub struct Comment {
    pub id: i64,
    #[serde(default)]
    pub body: String,
    pub user: Option<User>,
    pub performed_via_github_app: Option<Id<u64>>,
    #[serde(with = "rfc3339")]
    pub created_at: OffsetDateTime,
    #[serde(with = "rfc3339")]
    pub updated_at: OffsetDateTime,
}

#[derive(Serialize, Deserialize)]
pub struct CheckRun {
    pub id: i64,
    pub conclusion: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct CheckRuns {
    pub check_runs: Vec<CheckRun>,
}

/// The pull request that a ref of the merge queue names: `refs/heads/gh-readonly-queue/BRANCH/pr-NUMBER-SHA`.
pub fn queued_pull(git_ref: &str) -> Option<PullNumber> {
    let name = git_ref.strip_prefix("refs/heads/gh-readonly-queue/")?.rsplit('/').next()?;
    name.strip_prefix("pr-")?.split('-').next()?.parse().ok().map(PullNumber)
}
