//! The names of things, each a type of its own so that one can't be passed for another.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

macro_rules! id {
    ($(#[$attribute:meta])* $name:ident($inner:ty)) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, sqlx::Type, ToSchema)]
        #[sqlx(transparent)]
        pub struct $name(pub $inner);

        impl From<$inner> for $name {
            fn from(inner: $inner) -> Self {
                Self(inner)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.0.fmt(out)
            }
        }
    };
}

id! {
    /// A commit's id.
    Sha(String)
}
id! {
    /// A pull request's number.
    #[derive(Copy)]
    PullNumber(i64)
}
id! {
    /// Where a commit stands on a deploy branch. A later commit has a higher one.
    #[derive(Copy)]
    Position(i64)
}
id! {
    /// The id of an uploaded plan, or of a denied check, whose plan is stored too.
    #[derive(Copy)]
    PlanId(Uuid)
}
id! {
    #[derive(Copy)]
    CheckId(Uuid)
}
id! {
    #[derive(Copy)]
    TokenId(Uuid)
}
id! {
    #[derive(Copy)]
    StackId(i64)
}
id! {
    /// The service's own id of a repository.
    #[derive(Copy)]
    RepositoryId(i64)
}
id! {
    /// GitHub's id of a repository, which outlasts renames and transfers.
    #[derive(Copy)]
    GitHubId(i64)
}
id! {
    /// GitHub's id of an installation of the App.
    #[derive(Copy)]
    InstallationId(i64)
}

impl Sha {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..self.0.floor_char_boundary(12)]
    }

    /// Whether it is all of a SHA-1 or SHA-256 id. Without a GitHub App a commit may have any name.
    pub fn is_full(&self) -> bool {
        matches!(self.0.len(), 40 | 64) && self.0.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

impl From<&str> for Sha {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Position {
    pub fn previous(self) -> Self {
        Self(self.0 - 1)
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl CheckId {
    /// The id that a denied check's plan is stored under.
    pub fn plan(self) -> PlanId {
        PlanId(self.0)
    }
}

/// An account on GitHub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub login: String,
    /// GitHub's id, where it is known. It still names someone who has changed their login.
    pub id: Option<i64>,
    pub is_bot: bool,
}

impl Person {
    pub fn new(login: &str, id: Option<i64>) -> Self {
        Self { login: login.to_owned(), id, is_bot: login.ends_with("[bot]") }
    }

    /// Any writer can act under this name, by editing a workflow.
    pub fn is_actions(&self) -> bool {
        self.login == "github-actions[bot]"
    }

    pub fn is(&self, other: &Self) -> bool {
        self.login.eq_ignore_ascii_case(&other.login) || self.id.is_some() && self.id == other.id
    }

    pub fn is_among<'a>(&self, people: impl IntoIterator<Item = &'a Self>) -> bool {
        people.into_iter().any(|other| self.is(other))
    }

    /// Each person once, in the order in which they first come.
    pub fn distinct(people: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut distinct = Vec::new();
        for person in people {
            if !person.is_among(&distinct) {
                distinct.push(person);
            }
        }
        distinct
    }
}
