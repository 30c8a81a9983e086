//! Webhook deliveries. GitHub never retries one, so each is stored with its jobs before the reply.

use sqlx::query;
use sqlx::types::Json;

use super::jobs::Batch;
use super::{Db, Result};

pub struct Delivery {
    pub guid: String,
    pub event: String,
    pub payload: Box<serde_json::value::RawValue>,
    /// A review that was just submitted, and its commit.
    pub review: Option<(i64, String)>,
    pub jobs: Batch,
}

/// A repeated delivery changes nothing. A webhook knows a review's commit better than a later read does.
pub async fn save(db: &mut Db, delivery: &Delivery) -> Result<()> {
    let insert = query("INSERT INTO deliveries VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
    let inserted =
        insert.bind(&delivery.guid).bind(&delivery.event).bind(Json(&delivery.payload)).execute(&mut *db).await?;
    if inserted.rows_affected() == 0 {
        return Ok(());
    }
    if let Some((id, commit)) = &delivery.review {
        let sql = "INSERT INTO reviews VALUES ($1, $2, true)
                   ON CONFLICT (id) DO UPDATE SET commit = $2, from_webhook = true WHERE NOT reviews.from_webhook";
        query(sql).bind(id).bind(commit).execute(&mut *db).await?;
    }
    delivery.jobs.enqueue(db).await
}
