//! Talks to GitHub as an App, and checks what GitHub sends.

mod api;
pub mod model;
pub mod oidc;
mod remote;
pub mod setup;
pub mod webhook;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Context;
pub use api::Api;
pub use remote::{CHECK_NAME, Remote};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::Result;
use crate::ids::InstallationId;

/// The App's secrets. Without the last two, nobody can sign in with GitHub.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub id: u64,
    pub pem: String,
    pub webhook_secret: String,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Hosts {
    pub api: Url,
    pub web: Url,
    pub oidc_issuer: String,
}

impl Hosts {
    /// Derives the other addresses for github.com, ghe.com or Enterprise Server.
    pub fn from_api(api: Url) -> Self {
        let host = api.host_str().unwrap_or_default();
        let cloud = host.strip_prefix("api.").filter(|rest| *rest == "github.com" || rest.ends_with(".ghe.com"));
        let (web, oidc_issuer) = match cloud {
            Some("github.com") => {
                ("https://github.com".to_owned(), "https://token.actions.githubusercontent.com".to_owned())
            }
            Some(tenant) => (format!("https://{tenant}"), format!("https://token.actions.{tenant}")),
            None => {
                (api.origin().ascii_serialization(), format!("{}/_services/token", api.origin().ascii_serialization()))
            }
        };
        Self { web: web.parse().unwrap_or_else(|_| api.clone()), api, oidc_issuer }
    }

    pub fn web_page(&self, path: &str) -> String {
        format!("{}/{path}", self.web.as_str().trim_end_matches('/'))
    }
}

pub struct InstalledRepository {
    pub repository: model::Repository,
    pub installation: InstallationId,
}

pub struct App {
    pub credentials: Credentials,
    api: Api,
    /// Each client caches its own token, and knows its own rate limit.
    installations: Mutex<HashMap<InstallationId, Arc<Api>>>,
}

impl App {
    pub fn new(credentials: Credentials, hosts: &Hosts) -> anyhow::Result<Self> {
        let key = jsonwebtoken::EncodingKey::from_rsa_pem(credentials.pem.as_bytes())
            .context("the App's private key is not the PEM file that GitHub issues")?;
        let api = Api::new(api::builder(&hosts.api)?.app(credentials.id.into(), key).build()?);
        Ok(Self { credentials, api, installations: Mutex::default() })
    }

    pub fn installation(&self, id: InstallationId) -> Result<Arc<Api>> {
        let mut clients = self.installations.lock().expect("nothing panics under this lock");
        if let Some(client) = clients.get(&id) {
            return Ok(client.clone());
        }
        Ok(clients.entry(id).or_insert(Arc::new(self.api.for_installation(id)?)).clone())
    }

    /// The repository that `owner/name` leads to, if GitHub finds the App installed on it.
    pub async fn repository(&self, name: &str) -> Result<Option<InstalledRepository>> {
        let installation = self.api.find::<model::Installation>(&format!("/repos/{name}/installation")).await?;
        let Some(installation) = installation.filter(|it| it.suspended_at.is_none()) else { return Ok(None) };
        let repository = self.installation(installation.id)?.get(&format!("/repos/{name}")).await?;
        Ok(Some(InstalledRepository { repository, installation: installation.id }))
    }

    /// The App's page on GitHub.
    pub async fn page(&self) -> Result<String> {
        Ok(self.api.get::<model::AppPage>("/app").await?.html_url)
    }
}

#[cfg(test)]
mod tests {
    use super::Hosts;

    #[test]
    fn each_kind_of_github_has_its_own_addresses() {
        for (api, web, issuer) in [
            ("https://api.github.com", "https://github.com/", "https://token.actions.githubusercontent.com"),
            ("https://api.acme.ghe.com", "https://acme.ghe.com/", "https://token.actions.acme.ghe.com"),
            ("https://git.acme.test/api/v3", "https://git.acme.test/", "https://git.acme.test/_services/token"),
        ] {
            let hosts = Hosts::from_api(api.parse().unwrap());
            assert_eq!((hosts.web.as_str(), hosts.oidc_issuer.as_str()), (web, issuer));
        }
    }
}
