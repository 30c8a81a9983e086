//! Verifies the tokens that GitHub Actions gives to jobs.

use std::collections::HashMap;
use std::sync::RwLock;
use std::time::{Duration, Instant};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Code, Error, Result};
use crate::ids::{GitHubId, Person, PullNumber, Sha};

/// After this, a key that the issuer has withdrawn stops working.
const KEY_LIFETIME: Duration = Duration::from_secs(3600);
/// Anyone can send an unknown key id, and that must not make the service hammer the issuer.
const REFETCH_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Deserialize)]
pub struct Claims {
    pub repository: String,
    repository_id: String,
    pub event_name: String,
    #[serde(rename = "ref")]
    pub git_ref: String,
    pub sha: Sha,
    /// For a `pull_request` run, the base branch when it was first started.
    #[serde(default)]
    pub base_ref: String,
    #[serde(default)]
    pub actor: String,
    #[serde(default)]
    actor_id: String,
    #[serde(default)]
    pub run_id: String,
}

impl Claims {
    /// The pull request that a `pull_request` run is for.
    pub fn pull(&self) -> Option<PullNumber> {
        let number = self.git_ref.strip_prefix("refs/pull/")?.strip_suffix("/merge")?;
        number.parse().ok().map(PullNumber).filter(|_| self.event_name == "pull_request")
    }

    pub fn repository_id(&self) -> Option<GitHubId> {
        self.repository_id.parse().ok().map(GitHubId)
    }

    /// Who started the run, if someone did so by hand. They chose its inputs.
    pub fn started_by(&self) -> Option<Person> {
        (self.event_name == "workflow_dispatch").then(|| Person::new(&self.actor, self.actor_id.parse().ok()))
    }
}

pub struct Verifier {
    issuer: String,
    audience: String,
    client: reqwest::Client,
    keys: RwLock<HashMap<String, (DecodingKey, Instant)>>,
    last_fetch: tokio::sync::Mutex<Option<(Instant, Result<()>)>>,
}

fn refused(why: &str) -> Error {
    Code::Unauthenticated.because(format!("The OIDC token {why}."))
}

impl Verifier {
    pub fn new(issuer: String, audience: String) -> reqwest::Result<Self> {
        let client = reqwest::Client::builder().timeout(Duration::from_secs(10)).build()?;
        Ok(Self { issuer, audience, client, keys: RwLock::default(), last_fetch: Default::default() })
    }

    pub async fn verify(&self, token: &str) -> Result<Claims> {
        let id = jsonwebtoken::decode_header(token)
            .ok()
            .and_then(|header| header.kid)
            .ok_or_else(|| refused("is malformed"))?;
        let key = self.key(&id).await?;
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.audience, &format!("{}/", self.audience)]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, 10);
        jsonwebtoken::decode(token, &key, &validation).map(|token| token.claims).map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => refused("has expired. Fetch one right before each request"),
            ErrorKind::InvalidAudience => refused(&format!("is for another audience. Ask for {}", self.audience)),
            ErrorKind::InvalidIssuer => refused(&format!("is not from {}. Check PLANPARITY_OIDC_ISSUER", self.issuer)),
            _ => refused("is not valid"),
        })
    }

    fn cached(&self, id: &str) -> Option<DecodingKey> {
        let keys = self.keys.read().expect("nothing panics under this lock");
        keys.get(id).filter(|(_, fetched)| fetched.elapsed() < KEY_LIFETIME).map(|(key, _)| key.clone())
    }

    async fn key(&self, id: &str) -> Result<DecodingKey> {
        if let Some(key) = self.cached(id) {
            return Ok(key);
        }
        let asked = Instant::now();
        let mut last = self.last_fetch.lock().await;
        // Only a fetch that began after the token arrived can show that its key is unknown.
        if last.as_ref().is_none_or(|(began, _)| *began < asked) && self.cached(id).is_none() {
            if let Some((began, _)) = &*last {
                tokio::time::sleep(REFETCH_PAUSE.saturating_sub(began.elapsed())).await;
            }
            *last = Some((Instant::now(), self.fetch().await));
        }
        let failure = last.as_ref().and_then(|(_, result)| result.clone().err());
        self.cached(id)
            .ok_or_else(|| failure.unwrap_or_else(|| refused("is signed by a key that the issuer doesn't list")))
    }

    async fn fetch(&self) -> Result<()> {
        let get = async |url: &str| self.client.get(url).send().await?.error_for_status()?.json::<Value>().await;
        let failed = |_| Code::GithubUnavailable.because("The OIDC issuer's keys can't be fetched. Try again shortly.");
        let discovery = get(&format!("{}/.well-known/openid-configuration", self.issuer)).await.map_err(failed)?;
        let set = get(discovery["jwks_uri"].as_str().unwrap_or_default()).await.map_err(failed)?;
        let key = |key: &Value| {
            let decoding = DecodingKey::from_rsa_components(key["n"].as_str()?, key["e"].as_str()?).ok()?;
            Some((key["kid"].as_str()?.to_owned(), (decoding, Instant::now())))
        };
        let keys = set["keys"].as_array().into_iter().flatten().filter_map(key).collect();
        *self.keys.write().expect("nothing panics under this lock") = keys;
        Ok(())
    }
}
