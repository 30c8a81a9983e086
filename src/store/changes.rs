//! How each run of commits reached a deploy branch.

use sqlx::types::Json;
use sqlx::{query, query_as};

use super::commits::{BranchKey, CommitRow};
use super::repositories::PolicyText;
use super::{Db, Result, json};
use crate::decision::{CodeReview, Files};
use crate::ids::{Person, Position, PullNumber, Sha};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum OriginKind {
    Merge,
    Push,
    Skipped,
}

pub struct NewChange<'a> {
    pub first: &'a CommitRow,
    pub last: &'a CommitRow,
    pub origin: OriginKind,
    pub pulls: &'a [PullNumber],
    pub pushers: &'a [Option<Person>],
    pub files: &'a Files,
    pub policy_before: &'a PolicyText,
}

/// Does nothing if the commits have left the line, or another replica was quicker. Hold the branch's lock.
pub async fn insert(db: &mut Db, branch: BranchKey<'_>, change: &NewChange<'_>) -> Result<()> {
    let files = match change.files {
        Files::Listed(files) => Some(&files[..]),
        Files::Unknown => None,
    };
    let insert = query!(
        "INSERT INTO changes SELECT $1, $2, $3, $4, $6, $7, $8, $9, $10, $11
         WHERE EXISTS (SELECT FROM commits WHERE repository_id = $1 AND branch = $2 AND position = $4 AND sha = $5)
             AND NOT EXISTS (
                 SELECT FROM changes WHERE repository_id = $1 AND branch = $2 AND last_position >= $3 AND first_position <= $4)",
        branch.repository.0,
        branch.name,
        change.first.position.0,
        change.last.position.0,
        change.last.sha.as_str(),
        change.origin.to_string(),
        change.pulls as &[PullNumber],
        json(&change.pushers),
        files,
        change.policy_before.text,
        change.policy_before.last_valid,
    );
    insert.execute(db).await.map(drop)
}

/// A merge that closed several pull requests has a row for each.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangeRow {
    pub first_position: Position,
    pub last_position: Position,
    pub last_commit: Sha,
    pub origin: OriginKind,
    pub pull: Option<PullNumber>,
    pub code_review: Option<Json<CodeReview>>,
    pub pushers: Json<Vec<Option<Person>>>,
    pub files: Option<Vec<String>>,
    pub policy: String,
    pub valid_policy: Option<String>,
}

impl ChangeRow {
    pub fn files(&self) -> Files {
        self.files.clone().map_or(Files::Unknown, Files::Listed)
    }

    pub fn policy_before(&self) -> PolicyText {
        PolicyText { text: self.policy.clone(), last_valid: self.valid_policy.clone() }
    }
}

/// The changes that have a commit in a range, oldest first.
pub async fn within(db: &mut Db, branch: BranchKey<'_>, after: Position, through: Position) -> Result<Vec<ChangeRow>> {
    let changes = query_as!(
        ChangeRow,
        r#"SELECT first_position, last_position, origin AS "origin: _", pushers AS "pushers: _", files, policy, valid_policy,
               number AS "pull?: _",
               (SELECT code_review FROM pulls u WHERE repository_id = $1 AND u.number = merged.number) AS "code_review: _",
               (SELECT sha FROM commits WHERE repository_id = $1 AND branch = $2 AND position = last_position)
                   AS "last_commit!"
           FROM changes LEFT JOIN LATERAL unnest(pulls) merged (number) ON true
           WHERE repository_id = $1 AND branch = $2 AND last_position > $3 AND first_position <= $4
           ORDER BY last_position, number"#,
        branch.repository.0,
        branch.name,
        after.0,
        through.0,
    );
    changes.fetch_all(db).await
}
