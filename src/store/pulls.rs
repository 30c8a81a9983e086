//! Pull requests, their reviews, and the commands in their comments.

use sqlx::types::Json;
use sqlx::{query, query_as, query_scalar};
use time::OffsetDateTime;

use super::lists::first_id_at;
use super::repositories::PolicyText;
use super::{Db, Result, json, storable};
use crate::decision::{CodeReview, Push};
use crate::ids::{PullNumber, RepositoryId, Sha};

#[derive(Clone, Debug)]
pub struct PullRow {
    pub number: PullNumber,
    pub title: String,
    pub author: String,
    pub open: bool,
    pub head: Sha,
    /// For a stacked pull request, the branch that the whole stack goes into.
    pub base_branch: String,
    pub merged_at: Option<OffsetDateTime>,
    pub merge_commit: Option<Sha>,
    /// When its approvals were fixed for good.
    pub frozen_at: Option<OffsetDateTime>,
    /// When the latest assessment began, and the head that the next five fields describe.
    pub assessed_at: Option<OffsetDateTime>,
    pub assessed_head: Option<Sha>,
    pub changes_policy: bool,
    pub policy_problem: Option<String>,
    pub code_review: Option<Json<CodeReview>>,
    pub pushes: Json<Vec<Push>>,
    pub unreviewed_source: bool,
    pub expected_commit: Option<Sha>,
    pub expected_stacks: Vec<String>,
    pub comment_id: Option<i64>,
    pub comment_digest: Option<String>,
}

/// One pull request of one repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PullKey {
    pub repository: RepositoryId,
    pub number: PullNumber,
}

/// What GitHub said of a pull request.
pub struct PullReading<'a> {
    pub title: &'a str,
    pub author: &'a str,
    pub open: bool,
    pub head: &'a Sha,
    pub base_branch: &'a str,
    pub merged_at: Option<OffsetDateTime>,
    pub asked_at: OffsetDateTime,
}

pub struct PullAssessment<'a> {
    pub began_at: OffsetDateTime,
    pub head: &'a Sha,
    pub changes_policy: bool,
    pub policy_problem: Option<&'a str>,
    pub code_review: Option<&'a CodeReview>,
    pub pushes: &'a [Push],
}

pub struct Freeze<'a> {
    pub merge_commit: Option<&'a Sha>,
    pub policy: &'a PolicyText,
    pub unreviewed_source: bool,
}

/// A `/planparity` comment that has been handled.
pub struct CommandRow {
    pub comment_id: i64,
    pub refusal: Option<String>,
}

macro_rules! select {
    ($condition:literal, $($argument:expr),+) => {
        query_as!(
            PullRow,
            r#"SELECT number, title, author, open, head, base_branch, merged_at, merge_commit AS "merge_commit: _", frozen_at,
                   assessed_at, assessed_head AS "assessed_head: _", changes_policy, policy_problem,
                   code_review AS "code_review: _", pushes AS "pushes: _", unreviewed_source,
                   expected_commit AS "expected_commit: _", expected_stacks, comment_id, comment_digest
               FROM pulls WHERE "# + $condition,
            $($argument),+
        )
    };
}

impl PullKey {
    pub async fn get(self, db: &mut Db) -> Result<Option<PullRow>> {
        select!("repository_id = $1 AND number = $2", self.repository.0, self.number.0).fetch_optional(db).await
    }

    /// Saves a reading, unless a newer one is there or the pull request is frozen. Either way the row stays locked
    /// until the transaction ends.
    pub async fn save(self, db: &mut Db, reading: &PullReading<'_>) -> Result<PullRow> {
        let save = query!(
            "INSERT INTO pulls (repository_id, number, title, author, open, head, base_branch, merged_at, read_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
             ON CONFLICT (repository_id, number) DO UPDATE
             SET title = $3, author = $4, open = $5, head = $6, base_branch = $7, merged_at = $8, read_at = $9,
                 assessed_head = CASE WHEN pulls.base_branch = $7 THEN pulls.assessed_head END
             WHERE pulls.frozen_at IS NULL AND ($8 IS NOT NULL OR pulls.merged_at IS NULL AND pulls.read_at <= $9)",
            self.repository.0,
            self.number.0,
            storable(reading.title),
            reading.author,
            reading.open,
            reading.head.as_str(),
            reading.base_branch,
            reading.merged_at,
            reading.asked_at,
        );
        save.execute(&mut *db).await?;
        self.get(db).await?.ok_or(sqlx::Error::RowNotFound)
    }

    pub async fn save_assessment(self, db: &mut Db, assessment: &PullAssessment<'_>) -> Result<()> {
        let save = query!(
            "UPDATE pulls SET assessed_at = $3, assessed_head = $4, changes_policy = $5, policy_problem = $6,
                 code_review = $7, pushes = $8
             WHERE repository_id = $1 AND number = $2",
            self.repository.0,
            self.number.0,
            assessment.began_at,
            assessment.head.as_str(),
            assessment.changes_policy,
            assessment.policy_problem.map(storable),
            assessment.code_review.map(json),
            json(&assessment.pushes),
        );
        save.execute(db).await.map(drop)
    }

    pub async fn freeze(self, db: &mut Db, freeze: &Freeze<'_>) -> Result<()> {
        let freeze = query!(
            "UPDATE pulls SET frozen_at = now(), merge_commit = $3, frozen_policy = $4, frozen_valid_policy = $5,
                 unreviewed_source = $6
             WHERE repository_id = $1 AND number = $2",
            self.repository.0,
            self.number.0,
            freeze.merge_commit.map(Sha::as_str),
            freeze.policy.text,
            freeze.policy.last_valid,
            freeze.unreviewed_source,
        );
        freeze.execute(db).await.map(drop)
    }

    /// Adds to the stacks that are expected for a commit. Returns them all.
    pub async fn expect(self, db: &mut Db, commit: &Sha, stacks: &[String]) -> Result<Vec<String>> {
        let expected = query_scalar!(
            "UPDATE pulls SET expected_commit = $3, expected_stacks = ARRAY(
                 SELECT DISTINCT unnest($4 || CASE WHEN expected_commit = $3 THEN expected_stacks END) ORDER BY 1)
             WHERE repository_id = $1 AND number = $2 RETURNING expected_stacks",
            self.repository.0,
            self.number.0,
            commit.as_str(),
            stacks,
        );
        expected.fetch_one(db).await
    }

    /// With no digest, the comment is written again.
    pub async fn save_comment(self, db: &mut Db, id: Option<i64>, digest: Option<&str>) -> Result<()> {
        let save = query!(
            "UPDATE pulls SET comment_id = coalesce($3, comment_id), comment_digest = $4
             WHERE repository_id = $1 AND number = $2",
            self.repository.0,
            self.number.0,
            id,
            digest,
        );
        save.execute(db).await.map(drop)
    }

    /// Oldest first.
    pub async fn commands(self, db: &mut Db) -> Result<Vec<CommandRow>> {
        let commands = query_as!(
            CommandRow,
            "SELECT comment_id, refusal FROM commands WHERE repository_id = $1 AND pull = $2 ORDER BY comment_id",
            self.repository.0,
            self.number.0,
        );
        commands.fetch_all(db).await
    }

    pub async fn save_command(self, db: &mut Db, command: &CommandRow) -> Result<()> {
        let save = query!(
            "INSERT INTO commands VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            self.repository.0,
            self.number.0,
            command.comment_id,
            command.refusal,
        );
        save.execute(db).await.map(drop)
    }
}

/// The pull requests whose head is any of these commits, by number.
pub async fn with_heads(db: &mut Db, repository: RepositoryId, heads: &[Sha]) -> Result<Vec<PullRow>> {
    select!("repository_id = $1 AND head = ANY ($2) ORDER BY number", repository.0, heads as &[Sha]).fetch_all(db).await
}

/// What a review was for, as it was first recorded.
pub struct ReviewRow {
    pub id: i64,
    pub commit: Sha,
    pub base: Option<Sha>,
    pub base_branch: Option<String>,
}

/// Records the reviews that are new. Returns all of them as they were first recorded.
pub async fn record_reviews(db: &mut Db, reviews: &[ReviewRow]) -> Result<Vec<ReviewRow>> {
    let ids: Vec<_> = reviews.iter().map(|review| review.id).collect();
    let commits: Vec<_> = reviews.iter().map(|review| review.commit.to_string()).collect();
    let bases: Vec<_> = reviews.iter().map(|review| review.base.as_ref().map(Sha::to_string)).collect();
    let branches: Vec<_> = reviews.iter().map(|review| review.base_branch.clone()).collect();
    let record = query!(
        "INSERT INTO reviews (id, commit, base, base_branch, from_webhook)
         SELECT *, false FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]) ORDER BY 1 ON CONFLICT DO NOTHING",
        &ids,
        &commits,
        &bases as &[Option<String>],
        &branches as &[Option<String>],
    );
    record.execute(&mut *db).await?;
    let recorded = query_as!(
        ReviewRow,
        r#"SELECT id, commit, base AS "base: _", base_branch FROM reviews WHERE id = ANY ($1)"#,
        &ids
    );
    recorded.fetch_all(db).await
}

pub struct ListedPull {
    pub number: PullNumber,
    pub updated_at: OffsetDateTime,
}

/// Records when these pull requests last changed on GitHub. Returns those that have changed since the last time, and
/// that are not frozen or have a recent denial, which a comment may have approved.
pub async fn record_updates(db: &mut Db, repository: RepositoryId, listed: &[ListedPull]) -> Result<Vec<PullNumber>> {
    let (numbers, updates): (Vec<_>, Vec<_>) = listed.iter().map(|pull| (pull.number.0, pull.updated_at)).unzip();
    let changed = query_scalar!(
        r#"UPDATE pulls u SET listed_update = listed.updated_at
           FROM unnest($2::bigint[], $3::timestamptz[]) listed (number, updated_at)
           WHERE repository_id = $1 AND u.number = listed.number AND listed_update IS DISTINCT FROM listed.updated_at
               AND (frozen_at IS NULL OR EXISTS (
                   SELECT FROM checks WHERE pull = u.number AND repository_id = $1 AND id > $4
                       AND quorum IS NOT NULL AND approved_at IS NULL))
           RETURNING u.number AS "number: PullNumber""#,
        repository.0,
        &numbers,
        &updates,
        first_id_at(OffsetDateTime::now_utc() - time::Duration::WEEK),
    );
    changed.fetch_all(db).await
}
