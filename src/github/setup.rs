//! The two flows that pass through a browser: creating the App, and signing in.

use base64::Engine;
use hyper::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::api::{Api, builder};
use super::model::User;
use super::{Credentials, Hosts};
use crate::error::{Code, Error, Result};
use crate::ids::{GitHubId, Person};

/// Asks for the least that the service needs. `docs/setup.md` gives the reason for each permission.
pub fn manifest(public_url: &str, organization: Option<&str>) -> Value {
    let mut permissions = json!({ "metadata": "read", "contents": "read", "issues": "read", "merge_queues": "read", "pull_requests": "write", "checks": "write" });
    if organization.is_some() {
        permissions["members"] = "read".into();
    }
    json!({
        "name": organization.map_or("planparity".to_owned(), |name| format!("planparity-{name}")),
        "url": public_url,
        "hook_attributes": { "url": format!("{public_url}/webhooks/github") },
        "redirect_url": format!("{public_url}/setup/callback"),
        "callback_urls": [format!("{public_url}/login/callback")],
        "public": false,
        "default_permissions": permissions,
        "default_events": ["pull_request", "pull_request_review", "push", "issue_comment", "merge_group", "repository"],
    })
}

fn expired() -> Error {
    Code::InvalidRequest.because("GitHub refused the code, which may have expired. Start again.")
}

fn anonymous(base: &url::Url) -> Result<Api> {
    let builder =
        builder(base).map_err(Error::internal)?.add_header(hyper::header::ACCEPT, "application/json".to_owned());
    Ok(Api::new(builder.build().map_err(Error::internal)?))
}

/// Trades the code from the manifest flow for the new App's credentials.
pub async fn create_app(hosts: &Hosts, code: &str) -> Result<Credentials> {
    if code.is_empty() || !code.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_') {
        return Err(expired());
    }
    let path = format!("/app-manifests/{code}/conversions");
    anonymous(&hosts.api)?.write(Method::POST, &path, &json!({})).await?.ok_or_else(expired)
}

#[derive(Clone, Debug)]
pub struct SignedIn {
    pub person: Person,
    /// Those that they were granted access to.
    pub repositories: Vec<GitHubId>,
}

pub struct SignIn<'a> {
    pub hosts: &'a Hosts,
    pub client_id: &'a str,
    pub client_secret: &'a str,
    pub redirect_uri: String,
    /// The PKCE verifier, which only this browser's cookie can produce.
    pub verifier: String,
}

impl SignIn<'_> {
    pub fn start_url(&self, state: &str) -> String {
        let challenge = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(Sha256::digest(&self.verifier));
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs([("client_id", self.client_id), ("redirect_uri", &self.redirect_uri), ("state", state)]);
        query.extend_pairs([("code_challenge", challenge.as_str()), ("code_challenge_method", "S256")]);
        self.hosts.web_page(&format!("login/oauth/authorize?{}", query.finish()))
    }

    /// Their token is not kept.
    pub async fn finish(&self, code: &str) -> Result<SignedIn> {
        let request = json!({
            "client_id": self.client_id, "client_secret": self.client_secret,
            "code": code, "code_verifier": self.verifier, "redirect_uri": self.redirect_uri,
        });
        let answer: Option<Value> =
            anonymous(&self.hosts.web)?.write(Method::POST, "/login/oauth/access_token", &request).await?;
        let token = answer.as_ref().and_then(|answer| answer["access_token"].as_str()).ok_or_else(expired)?;
        let client = builder(&self.hosts.api).and_then(|builder| builder.user_access_token(token.to_owned()).build());
        let api = Api::new(client.map_err(Error::internal)?);
        let mut repositories = Vec::new();
        for installation in ids(&api, "/user/installations", "installations").await? {
            let path = format!("/user/installations/{installation}/repositories");
            repositories.extend(ids(&api, &path, "repositories").await?.into_iter().map(GitHubId));
        }
        Ok(SignedIn { person: api.get::<User>("/user").await?.person(), repositories })
    }
}

async fn ids(api: &Api, path: &str, field: &str) -> Result<Vec<i64>> {
    let ids = |page: Value| page[field].as_array().into_iter().flatten().filter_map(|it| it["id"].as_i64()).collect();
    api.list_within(path, ids).await
}
