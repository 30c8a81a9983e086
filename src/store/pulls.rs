//! Pull requests, their reviews, and what the service has written on them.

use serde::Serialize;
use sqlx::{FromRow, query, query_as, query_scalar};
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::{Db, Result, storable};

#[derive(Clone, Debug, Default, FromRow, Serialize, ToSchema)]
pub struct Pull {
    pub number: i64,
    pub title: String,
    pub author: String,
    pub open: bool,
    pub head: String,
    pub base_branch: String,
    #[serde(with = "time::serde::rfc3339::option")]
    pub merged_at: Option<OffsetDateTime>,
    /// When its approvals were fixed for good.
    #[serde(with = "time::serde::rfc3339::option")]
    pub frozen_at: Option<OffsetDateTime>,
    pub merge_commit: Option<String>,
    /// It changed Terraform source, and was merged although nobody had approved it.
    pub unreviewed_source: bool,
    pub changes_policy: bool,
    /// What is wrong with the policy file that it proposes.
    pub policy_problem: Option<String>,
    #[serde(skip)]
    pub sole_pusher: bool,
    #[serde(skip)]
    pub assessed_at: Option<OffsetDateTime>,
    #[serde(skip)]
    pub assessed_head: Option<String>,
    #[serde(skip)]
    pub assessed_update: Option<OffsetDateTime>,
    #[serde(skip)]
    pub expected_commit: Option<String>,
    #[serde(skip)]
    pub expected_stacks: Vec<String>,
    #[serde(skip)]
    pub comment_id: Option<i64>,
    #[serde(skip)]
    pub comment_digest: Option<String>,
}

/// One pull request of one repository.
#[derive(Clone, Copy)]
pub struct PullKey {
    pub repository: i64,
    pub number: i64,
}

macro_rules! on {
    ($query:ident, $key:expr, $sql:expr) => {
        $query($sql).bind($key.repository).bind($key.number)
    };
}

impl PullKey {
    pub async fn get(self, db: &mut Db) -> Result<Option<Pull>> {
        on!(query_as, self, "SELECT * FROM pulls WHERE repository_id = $1 AND number = $2").fetch_optional(db).await
    }

    /// Saves what GitHub said at `read_at`, unless a newer answer is there or the pull request is
    /// frozen. Either way the row stays locked until the transaction ends.
    pub async fn save(self, db: &mut Db, seen: &Pull, read_at: OffsetDateTime) -> Result<Pull> {
        let sql = "INSERT INTO pulls (repository_id, number, title, author, open, head, base_branch, merged_at, read_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
                   ON CONFLICT (repository_id, number) DO UPDATE
                   SET title = $3, author = $4, open = $5, head = $6, base_branch = $7, merged_at = $8, read_at = $9
                   WHERE pulls.frozen_at IS NULL AND ($8 IS NOT NULL OR pulls.merged_at IS NULL AND pulls.read_at <= $9)";
        let save =
            on!(query, self, sql).bind(storable(&seen.title)).bind(&seen.author).bind(seen.open).bind(&seen.head);
        save.bind(&seen.base_branch).bind(seen.merged_at).bind(read_at).execute(&mut *db).await?;
        self.get(db).await?.ok_or(sqlx::Error::RowNotFound)
    }

    /// With `frozen_policy`, this is the last assessment.
    pub async fn save_assessment(self, db: &mut Db, pull: &Pull, frozen_policy: Option<&str>) -> Result<()> {
        let sql = "UPDATE pulls SET assessed_at = $3, assessed_head = $4, assessed_update = $5, changes_policy = $6,
                       policy_problem = $7, sole_pusher = $8, frozen_policy = $9, merge_commit = $10, unreviewed_source = $11,
                       frozen_at = CASE WHEN $9 IS NOT NULL THEN now() END
                   WHERE repository_id = $1 AND number = $2";
        let save = on!(query, self, sql).bind(pull.assessed_at).bind(&pull.assessed_head).bind(pull.assessed_update);
        let save = save.bind(pull.changes_policy).bind(pull.policy_problem.as_deref().map(storable));
        let save = save.bind(pull.sole_pusher).bind(frozen_policy).bind(&pull.merge_commit);
        save.bind(pull.unreviewed_source).execute(db).await.map(drop)
    }

    /// Adds to the stacks that are expected for a commit. Returns them all.
    pub async fn expect(self, db: &mut Db, commit: &str, stacks: &[String]) -> Result<Vec<String>> {
        let sql = "UPDATE pulls SET expected_commit = $3, expected_stacks = ARRAY(
                       SELECT DISTINCT unnest($4 || CASE WHEN expected_commit = $3 THEN expected_stacks END) ORDER BY 1)
                   WHERE repository_id = $1 AND number = $2 RETURNING expected_stacks";
        on!(query_scalar, self, sql).bind(commit).bind(stacks).fetch_one(db).await
    }

    pub async fn save_comment(self, db: &mut Db, id: i64, digest: &str) -> Result<()> {
        let sql = "UPDATE pulls SET comment_id = $3, comment_digest = $4 WHERE repository_id = $1 AND number = $2";
        on!(query, self, sql).bind(id).bind(digest).execute(db).await.map(drop)
    }

    /// The id of the check run on a commit, and a digest of what it says.
    pub async fn check_run(self, db: &mut Db, commit: &str) -> Result<Option<(i64, String)>> {
        let sql = "SELECT run_id, digest FROM check_runs WHERE repository_id = $1 AND pull = $2 AND commit = $3";
        on!(query_as, self, sql).bind(commit).fetch_optional(db).await
    }

    pub async fn save_check_run(self, db: &mut Db, commit: &str, id: i64, digest: &str) -> Result<()> {
        let sql = "INSERT INTO check_runs VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (repository_id, pull, commit) DO UPDATE SET run_id = $4, digest = $5";
        on!(query, self, sql).bind(commit).bind(id).bind(digest).execute(db).await.map(drop)
    }

    /// Makes the next publication write the comment and the check runs again.
    pub async fn forget_written(self, db: &mut Db) -> Result<()> {
        let sql = "WITH runs AS (UPDATE check_runs SET digest = '' WHERE repository_id = $1 AND pull = $2)
                   UPDATE pulls SET comment_digest = NULL WHERE repository_id = $1 AND number = $2";
        on!(query, self, sql).execute(db).await.map(drop)
    }

    /// The commands that were handled, oldest first, each with the reason if it was refused.
    pub async fn commands(self, db: &mut Db) -> Result<Vec<(i64, Option<String>)>> {
        let sql = "SELECT comment_id, refusal FROM commands WHERE repository_id = $1 AND pull = $2 ORDER BY comment_id";
        on!(query_as, self, sql).fetch_all(db).await
    }

    pub async fn save_command(self, db: &mut Db, comment: i64, refusal: Option<&str>) -> Result<()> {
        let sql = "INSERT INTO commands VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        on!(query, self, sql).bind(comment).bind(refusal).execute(db).await.map(drop)
    }
}

/// Records the commits of reviews that are new. Returns each review's commit as first recorded.
pub async fn first_commits(db: &mut Db, reviews: &[(i64, String)]) -> Result<Vec<(i64, String)>> {
    let (ids, commits): (Vec<_>, Vec<_>) = reviews.iter().cloned().unzip();
    let sql =
        "INSERT INTO reviews SELECT *, false FROM unnest($1::bigint[], $2::text[]) ORDER BY 1 ON CONFLICT DO NOTHING";
    query(sql).bind(&ids).bind(commits).execute(&mut *db).await?;
    query_as("SELECT id, commit FROM reviews WHERE id = ANY ($1)").bind(ids).fetch_all(db).await
}

/// The pull requests that may have missed an event: `listed` holds GitHub's numbers and update
/// times. Those that wait for something are read hourly anyway.
pub async fn stale(db: &mut Db, repository: i64, listed: &[(i64, OffsetDateTime)]) -> Result<Vec<i64>> {
    let (numbers, updates): (Vec<_>, Vec<_>) = listed.iter().copied().unzip();
    let sql = "SELECT number FROM pulls p LEFT JOIN unnest($2::bigint[], $3::timestamptz[]) AS l (number, updated_at) USING (number)
               WHERE repository_id = $1 AND frozen_at IS NULL AND (
                   l.updated_at IS NOT NULL AND l.updated_at IS DISTINCT FROM assessed_update
                   OR open AND assessed_at < now() - interval '1 hour'
                       AND EXISTS (SELECT FROM plans WHERE repository_id = $1 AND pull = p.number))
               UNION
               SELECT pull FROM checks WHERE repository_id = $1 AND id > $4 AND verdict <> 'match'
                   AND pull IS NOT NULL AND quorum IS NOT NULL AND approved_at IS NULL";
    let yesterday = super::lists::first_id_at(OffsetDateTime::now_utc() - time::Duration::DAY);
    query_scalar(sql).bind(repository).bind(numbers).bind(updates).bind(yesterday).fetch_all(db).await
}
