//! Webhook deliveries, and the facts that only they tell.

use sqlx::types::Json;
use sqlx::{query, query_scalar};

use super::pulls::ReviewRow;
use super::{Db, Result, json};
use crate::decision::Push;
use crate::ids::{GitHubId, PullNumber, Sha};

/// False if it is a repeat.
pub async fn insert(db: &mut Db, guid: &str, event: &str, payload: &impl serde::Serialize) -> Result<bool> {
    let insert =
        query!("INSERT INTO deliveries VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", guid, event, json(payload));
    Ok(insert.execute(db).await?.rows_affected() > 0)
}

/// A webhook knows what a review was for better than a later read does.
pub async fn save_review(db: &mut Db, review: &ReviewRow) -> Result<()> {
    let save = query!(
        "INSERT INTO reviews VALUES ($1, $2, true, $3, $4)
         ON CONFLICT (id) DO UPDATE SET commit = $2, from_webhook = true, base = $3, base_branch = $4
         WHERE NOT reviews.from_webhook",
        review.id,
        review.commit.as_str(),
        review.base.as_ref().map(Sha::as_str),
        review.base_branch,
    );
    save.execute(db).await.map(drop)
}

pub async fn save_push(db: &mut Db, repository: GitHubId, pull: PullNumber, push: &Push) -> Result<()> {
    query!("INSERT INTO announced_pushes VALUES ($1, $2, $3)", repository.0, pull.0, json(push))
        .execute(db)
        .await
        .map(drop)
}

/// The one that arrived last comes first.
pub async fn pushes(db: &mut Db, repository: GitHubId, pull: PullNumber) -> Result<Vec<Push>> {
    let pushes = query_scalar!(
        r#"SELECT push AS "push: Json<Push>" FROM announced_pushes WHERE github_id = $1 AND pull = $2
           ORDER BY received_at DESC"#,
        repository.0,
        pull.0,
    );
    Ok(pushes.fetch_all(db).await?.into_iter().map(|push| push.0).collect())
}
