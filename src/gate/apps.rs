//! The GitHub App, which the settings name or the set-up page creates.

use std::sync::{Arc, OnceLock};

use crate::error::{Code, Error, Result};
use crate::github::{App, Credentials, Hosts};
use crate::store::audit::{self, About};
use crate::store::signals::{self, Signal};
use crate::store::{Store, credentials};
use crate::vault::Vault;

const BINDING: &[u8] = b"github app";

pub struct Apps {
    store: Store,
    vault: Arc<Vault>,
    hosts: Hosts,
    app: OnceLock<App>,
}

impl Apps {
    pub(super) fn new(store: Store, vault: Arc<Vault>, hosts: Hosts, app: Option<App>) -> Self {
        Self { store, vault, hosts, app: app.map(OnceLock::from).unwrap_or_default() }
    }

    pub fn get(&self) -> Option<&App> {
        self.app.get()
    }

    /// Starts using the App that the set-up page created, on this replica or another.
    pub async fn load(&self) -> Result<()> {
        if self.get().is_none()
            && let Some(sealed) = credentials::sealed_app(&mut *self.store.db().await?).await?
        {
            let credentials = serde_json::from_slice(&self.vault.open(BINDING, &sealed)?).map_err(Error::internal)?;
            let app = App::new(credentials, &self.hosts).map_err(Error::internal)?;
            self.app.get_or_init(|| app);
        }
        Ok(())
    }

    pub async fn save(&self, credentials: &Credentials) -> Result<()> {
        let sealed = self.vault.seal(BINDING, &serde_json::to_vec(credentials).map_err(Error::internal)?);
        let mut tx = self.store.begin().await?;
        if !credentials::save_app(&mut tx, &sealed).await? {
            return Err(Code::InvalidRequest.because("An App is set up already. Delete the new one on GitHub."));
        }
        audit::record(&mut tx, "admin", "app.created", About::default(), &format!("App {}", credentials.id)).await?;
        signals::send(&mut tx, Signal::App).await?;
        tx.commit().await?;
        self.load().await
    }
}
