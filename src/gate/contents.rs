//! Seals and opens what is stored encrypted: plans, their exported values, and reports.

use std::sync::Arc;

use moka::sync::Cache;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::compute;
use crate::error::{Code, Error, Result};
use crate::ids::{CheckId, PlanId, RepositoryId};
use crate::locks::Locks;
use crate::parity::{self, Approved, Comparison};
use crate::plan::{Exports, Plan, stored};
use crate::report::Report;
use crate::rules::Rules;
use crate::store::{Db, Store, checks, plans};
use crate::value::DigestKey;
use crate::vault::Vault;

/// Stands for the check's id in a stored report, so that a retry's report reads the same.
pub const ID_PLACEHOLDER: &str = "CHECK_ID";

pub struct Contents {
    store: Store,
    vault: Arc<Vault>,
    public_url: String,
    /// Stored plans never change.
    opened: Cache<PlanId, Opened>,
    opening: Locks<PlanId>,
    /// Warming is only a head start, and its memory belongs to no request, so there is one at a time.
    warming: Mutex<()>,
}

#[derive(Clone)]
struct Opened {
    plan: Arc<Plan>,
    encoded_size: u32,
}

/// Names a sealed value that is not a row's main one.
fn binding(id: Uuid, column: &str) -> Vec<u8> {
    [id.as_bytes(), column.as_bytes()].concat()
}

pub fn removed() -> Error {
    Code::ContentsRemoved.because("This plan's contents were removed after `retention_days`.")
}

impl Contents {
    pub(super) fn new(store: Store, vault: Arc<Vault>, public_url: String) -> Self {
        let opened = Cache::builder().max_capacity(32 << 20).weigher(|_, it: &Opened| it.encoded_size).build();
        Self { store, vault, public_url, opened, opening: Locks::default(), warming: Mutex::default() }
    }

    pub(super) fn digest_key(&self) -> &DigestKey {
        &self.vault.digests
    }

    /// The plan of an upload or of a denied check. `None` once retention has removed it.
    pub async fn plan(&self, id: PlanId) -> Result<Option<Arc<Plan>>> {
        match self.opened.get(&id) {
            Some(opened) => Ok(Some(opened.plan)),
            None => self.plan_on(&mut *self.store.db().await?, id).await,
        }
    }

    /// The same for a caller that has a connection. Waiting for a second one could exhaust the pool.
    pub(super) async fn plan_on(&self, db: &mut Db, id: PlanId) -> Result<Option<Arc<Plan>>> {
        let _turn = self.opening.lock(id).await;
        if let Some(opened) = self.opened.get(&id) {
            return Ok(Some(opened.plan));
        }
        let Some(sealed) = plans::sealed_contents(db, id).await? else { return Ok(None) };
        compute(sealed.len() > 4096, || {
            let encoded = self.vault.open(id.0.as_bytes(), &sealed)?;
            let unreadable = |why| Error::internal(format!("plan {id} can't be read: {why}"));
            let plan = Arc::new(stored::decode(&encoded).map_err(unreadable)?);
            self.remember(id, &plan, encoded.len());
            Ok(Some(plan))
        })
    }

    /// Opens the plan that a check of this stack most likely answers to.
    pub async fn warm(self: Arc<Self>, repository: RepositoryId, stack: String) -> Result<()> {
        let Ok(_only) = self.warming.try_lock() else { return Ok(()) };
        let db = &mut *self.store.db().await?;
        if let Some(id) = plans::newest_pending(db, repository, &stack).await? {
            self.plan_on(db, id).await?;
        }
        Ok(())
    }

    pub(super) fn remember(&self, id: PlanId, plan: &Arc<Plan>, encoded_size: usize) {
        self.opened
            .insert(id, Opened { plan: plan.clone(), encoded_size: encoded_size.try_into().unwrap_or(u32::MAX) });
    }

    pub fn forget(&self, ids: &[PlanId]) {
        ids.iter().for_each(|id| self.opened.invalidate(id));
    }

    /// Compares two stored plans.
    pub(super) fn compare(&self, earlier: &Plan, later: &Plan, rules: &Rules) -> Comparison {
        let compare = || parity::compare(&[Approved::pending(earlier)], later.into(), rules, self.digest_key());
        compute(earlier.is_large() || later.is_large(), compare)
    }

    pub(super) fn seal_plan(&self, id: PlanId, encoded: &[u8]) -> Vec<u8> {
        compute(encoded.len() > 100_000, || self.vault.seal(id.0.as_bytes(), encoded))
    }

    pub(super) fn seal_exports(&self, id: PlanId, encoded: &[u8]) -> Vec<u8> {
        self.vault.seal(&binding(id.0, "exports"), encoded)
    }

    pub(super) async fn exports(&self, db: &mut Db, id: PlanId) -> Result<Exports> {
        let encoded = self.vault.open(&binding(id.0, "exports"), &plans::sealed_exports(db, id).await?)?;
        stored::decode_exports(&encoded).map_err(Error::internal)
    }

    pub(super) fn seal_report(&self, check: CheckId, json: &[u8]) -> Vec<u8> {
        compute(json.len() > 100_000, || self.vault.seal(&binding(check.0, "report"), json))
    }

    pub async fn report(&self, check: CheckId) -> Result<Report> {
        let sealed = checks::sealed_report(&mut *self.store.db().await?, check).await?;
        let json = self.vault.open(&binding(check.0, "report"), &sealed)?;
        Ok(self.with_id(serde_json::from_slice(&json).map_err(Error::internal)?, check))
    }

    /// Fills in what a stored report leaves out.
    pub(super) fn with_id(&self, report: Report, check: CheckId) -> Report {
        let remedy = report.remedy.map(|remedy| remedy.replace(ID_PLACEHOLDER, &check.to_string()));
        Report { id: Some(check), url: Some(format!("{}/checks/{check}", self.public_url)), remedy, ..report }
    }
}
