//! Removes what is no longer needed. Rows of plans and checks stay, and so does the audit log.

use sqlx::{query, query_scalar};
use time::OffsetDateTime;

use super::lists::first_id_at;
use super::{Db, Result};
use crate::ids::PlanId;

/// Removes some contents from before `before`, and returns their ids. A plan keeps its contents
/// while its pull request is open or not yet frozen, and while it could still authorize an apply.
pub async fn remove_contents(db: &mut Db, before: OffsetDateTime) -> Result<Vec<PlanId>> {
    let removed = query_scalar!(
        r#"DELETE FROM contents WHERE id IN (
               SELECT c.id FROM contents c
               LEFT JOIN plans p ON p.id = c.id
               LEFT JOIN pulls u ON (u.repository_id, u.number) = (p.repository_id, p.pull)
               LEFT JOIN checks k ON k.id = c.id
               WHERE c.id < $1 AND CASE
                   WHEN p.id IS NULL THEN k.approved_at IS NULL OR k.approved_at < now() - interval '24 hours'
                   WHEN u.open OR u.merged_at IS NOT NULL AND u.frozen_at IS NULL THEN false
                   WHEN p.spent_at IS NOT NULL THEN p.spent_at < $2
                   WHEN u.number IS NOT NULL THEN NOT p.merged
                   ELSE EXISTS (SELECT FROM plans WHERE commit = p.commit AND stack_id = p.stack_id AND id > p.id)
                       OR p.allowed_commit <> (SELECT last_allowed FROM stacks WHERE id = p.stack_id) END
               LIMIT 1000)
           RETURNING id AS "id: PlanId""#,
        first_id_at(before),
        before,
    );
    removed.fetch_all(db).await
}

/// GitHub can repeat a delivery for up to seven days.
pub async fn remove_expired(db: &mut Db) -> Result<()> {
    let remove = query!(
        "WITH sessions AS (DELETE FROM sessions WHERE expires_at < now()),
              questions AS (DELETE FROM unanswered WHERE asked_at < now() - interval '1 day'),
              pushes AS (DELETE FROM announced_pushes WHERE received_at < now() - interval '1 year')
         DELETE FROM deliveries WHERE received_at < now() - interval '8 days'"
    );
    remove.execute(db).await.map(drop)
}
