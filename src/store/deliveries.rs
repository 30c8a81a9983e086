//! Webhook deliveries. GitHub never retries one, so each is stored with its jobs before the reply.

use sqlx::query;
use sqlx::types::Json;

use super::jobs::{Batch, enqueue_from};
use super::{Db, Result};

pub struct Delivery<'a, Cue> {
    pub guid: &'a str,
    pub event: &'a str,
    pub cue: &'a Cue,
    /// A review that was just submitted, and its commit.
    pub review: Option<(i64, &'a str)>,
    pub jobs: Batch,
}

/// A repeated delivery changes nothing. A webhook knows a review's commit better than a later read does.
pub async fn record(db: &mut Db, delivery: &Delivery<'_, impl serde::Serialize + Sync>) -> Result<()> {
    let sql = concat!(
        "WITH delivery AS (INSERT INTO deliveries VALUES ($4, $5, $6) ON CONFLICT DO NOTHING RETURNING guid),
         review AS (
             INSERT INTO reviews SELECT $7, $8, true FROM delivery WHERE $7 IS NOT NULL
             ON CONFLICT (id) DO UPDATE SET commit = excluded.commit, from_webhook = true WHERE NOT reviews.from_webhook) ",
        enqueue_from!("delivery")
    );
    let (review, commit) = delivery.review.unzip();
    let record = delivery.jobs.bind(query(sql)).bind(delivery.guid).bind(delivery.event).bind(Json(delivery.cue));
    record.bind(review).bind(commit).execute(db).await.map(drop)
}
