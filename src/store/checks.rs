//! Checks, with their verdicts and outcomes.

use serde::{Deserialize, Serialize};
use sqlx::{FromRow, query, query_as, query_scalar};
use time::OffsetDateTime;
use utoipa::ToSchema;
use uuid::Uuid;

use super::approvals::Approval;
use super::plans::described;
use super::pulls::PullKey;
use super::{Db, Result};
use crate::parity::Verdict;
use crate::policy::Quorum;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Applied,
    Failed,
}

#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
#[schema(as = Check)]
pub struct CheckRow {
    pub id: Uuid,
    pub repository: String,
    pub stack: String,
    pub commit: String,
    #[serde(rename = "pr")]
    pub pull: Option<i64>,
    #[sqlx(json)]
    pub verdict: Verdict,
    pub allowed: bool,
    pub enforced: bool,
    /// The plans that it answered to.
    pub plans: Vec<Uuid>,
    /// The approved denial that it answered to.
    pub approved_check: Option<Uuid>,
    pub asked_by: String,
    #[serde(with = "time::serde::rfc3339")]
    pub asked_at: OffsetDateTime,
    #[sqlx(json(nullable))]
    pub outcome: Option<Outcome>,
    #[sqlx(json)]
    pub approvals: Vec<Approval>,
    /// When this denial had all the approvals that it needs.
    #[serde(with = "time::serde::rfc3339::option")]
    pub approved_at: Option<OffsetDateTime>,
    #[serde(skip)]
    #[sqlx(json(nullable))]
    pub quorum: Option<Quorum>,
    #[serde(skip)]
    pub repository_id: i64,
    #[serde(skip)]
    pub stack_id: i64,
}

impl CheckRow {
    pub fn awaits_approval(&self) -> bool {
        self.quorum.is_some() && self.approved_at.is_none()
    }

    /// The verdict and what came of it, in a few words.
    pub fn status_text(&self) -> String {
        let verdict = self.verdict;
        match (self.outcome, self.allowed, self.enforced) {
            (None, true, _) => format!("allowed ({verdict})"),
            (None, false, false) => format!("would be denied ({verdict}), not enforced"),
            (None, false, true) if self.approved_at.is_some() => format!("denied ({verdict}), then approved"),
            (None, false, true) => format!("denied ({verdict})"),
            (Some(Outcome::Applied), ..) => format!("applied ({verdict})"),
            (Some(Outcome::Failed), ..) => format!("apply failed ({verdict})"),
        }
    }
}

macro_rules! select {
    ($rest:literal) => {
        described!(
            "checks",
            "id, commit, pull, to_jsonb(verdict) AS verdict, allowed, enforced, plans, approved_check, asked_by, asked_at,
             to_jsonb(outcome) AS outcome, approved_at, quorum, repository_id, stack_id",
            $rest
        )
    };
}

pub(super) const SELECT: &str = select!("");

pub async fn get(db: &mut Db, id: Uuid) -> Result<Option<CheckRow>> {
    query_as(select!("WHERE id = $1")).bind(id).fetch_optional(db).await
}

pub async fn report(db: &mut Db, id: Uuid) -> Result<Vec<u8>> {
    query_scalar("SELECT report FROM checks WHERE id = $1").bind(id).fetch_one(db).await
}

/// The latest checks of a pull request's commits and of its plans, oldest first.
pub async fn of_pull(db: &mut Db, pull: PullKey) -> Result<Vec<CheckRow>> {
    let sql = select!(
        "WHERE id = ANY (ARRAY(SELECT id FROM checks WHERE pull = $2 AND repository_id = $1 ORDER BY id DESC LIMIT 1000)
             || ARRAY(SELECT last_check FROM plans WHERE pull = $2 AND repository_id = $1))
         ORDER BY id"
    );
    query_as(sql).bind(pull.repository).bind(pull.number).fetch_all(db).await
}

/// A denial with this digest that can still be approved, if a retry would only repeat it.
pub async fn open_denial(db: &mut Db, digest: &[u8]) -> Result<Option<Uuid>> {
    let sql = "SELECT id FROM checks t WHERE digest = $1 AND approved_at IS NULL AND asked_at > now() - interval '24 hours' LIMIT 1";
    query_scalar(sql).bind(digest).fetch_optional(db).await
}

/// Counts one denial for each of these addresses and paths.
pub async fn count_causes(db: &mut Db, stack: i64, causes: Vec<(String, String)>) -> Result<()> {
    let (addresses, paths): (Vec<_>, Vec<_>) = causes.into_iter().unzip();
    let sql = "INSERT INTO denial_causes SELECT DISTINCT current_date, $1, *, 1 FROM unnest($2::text[], $3::text[])
               ON CONFLICT (day, stack_id, address, path) DO UPDATE SET denials = denial_causes.denials + 1";
    query(sql).bind(stack).bind(addresses).bind(paths).execute(db).await.map(drop)
}

pub async fn approve(db: &mut Db, id: Uuid) -> Result<()> {
    query("UPDATE checks SET approved_at = coalesce(approved_at, now()) WHERE id = $1")
        .bind(id)
        .execute(db)
        .await
        .map(drop)
}

/// An apply that succeeded spends what authorized it. Returns the pull requests of those plans.
pub async fn save_outcome(db: &mut Db, check: &CheckRow, outcome: Outcome) -> Result<Vec<i64>> {
    let sql = "WITH saved AS (UPDATE checks SET outcome = $2 WHERE id = $1),
                    denial AS (UPDATE checks SET spent = true WHERE id = $4 AND $2 = 'applied')
               UPDATE plans SET spent_at = coalesce(spent_at, CASE WHEN $2 = 'applied' AND allowed_commit IS NOT NULL THEN now() END)
               WHERE id = ANY ($3) RETURNING pull";
    query_scalar(sql)
        .bind(check.id)
        .bind(outcome.to_string())
        .bind(&check.plans)
        .bind(check.approved_check)
        .fetch_all(db)
        .await
}
