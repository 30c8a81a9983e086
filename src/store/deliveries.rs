//! Webhook deliveries. GitHub never retries one, so each is stored with its jobs before the reply.

use sqlx::query;
use sqlx::types::Json;

use super::group::Grouped;
use super::jobs::{Batch, bind_batches, enqueue_from};
use super::{Db, Result, column};

pub struct Delivery {
    pub guid: String,
    pub event: String,
    pub cue: Box<serde_json::value::RawValue>,
    /// A review that was just submitted, and its commit.
    pub review: Option<(i64, String)>,
    pub jobs: Batch,
}

impl Grouped for Delivery {
    type Answer = ();

    /// A repeated delivery changes nothing. A webhook knows a review's commit better than a later read does.
    async fn run(db: &mut Db, deliveries: &[Self]) -> Result<Vec<()>> {
        // Each insert is sorted, so that two replicas can't deadlock.
        let sql = concat!(
            "WITH sent AS (
                 SELECT * FROM unnest($5::text[], $6::text[], $7::jsonb[], $8::bigint[], $9::text[])
                     WITH ORDINALITY AS d (guid, event, cue, review, commit, request)),
             stored AS (
                 INSERT INTO deliveries SELECT guid, event, cue FROM sent ORDER BY guid ON CONFLICT DO NOTHING RETURNING guid),
             new AS (SELECT * FROM sent WHERE guid = ANY (ARRAY(SELECT guid FROM stored))),
             review AS (
                 INSERT INTO reviews SELECT DISTINCT ON (review) review, commit, true FROM new WHERE review IS NOT NULL
                 ORDER BY review, request
                 ON CONFLICT (id) DO UPDATE SET commit = excluded.commit, from_webhook = true WHERE NOT reviews.from_webhook) ",
            enqueue_from!("new")
        );
        bind_batches(query(sql), deliveries.iter().map(|it| &it.jobs))
            .bind(column(deliveries, |it| &it.guid))
            .bind(column(deliveries, |it| &it.event))
            .bind(column(deliveries, |it| Json(&it.cue)))
            .bind(column(deliveries, |it| it.review.as_ref().map(|review| review.0)))
            .bind(column(deliveries, |it| it.review.as_ref().map(|review| &review.1)))
            .execute(db)
            .await?;
        Ok(vec![(); deliveries.len()])
    }
}
