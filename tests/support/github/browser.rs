//! The parts of the fake that browsers and Actions runners use, and the calls that finish their flows.

use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::api::{Call, created, ok};
use super::people::{permission, user};
use super::{APP_ID, State, WEBHOOK_SECRET, keys};

impl State {
    pub(super) fn website(&mut self, call: &Call) -> Option<Response> {
        let back_to = |url: &str, code: &str| {
            Some(Redirect::to(&format!("{url}?code={code}&state={}", call.query["state"])).into_response())
        };
        let signed_in = call.token.strip_prefix("ghu_");
        match call.path.trim_start_matches("/api/v3") {
            "/_services/token/.well-known/openid-configuration" => {
                ok(json!({ "jwks_uri": format!("{}/jwks", self.url) }))
            }
            "/jwks" => ok(json!({ "keys": self.oidc_keys.iter().map(|(id, key)| key.jwk(id)).collect::<Vec<_>>() })),
            "/actions/token" if call.token == "runner-token" => {
                let mut claims = self.run_claims.clone();
                claims["aud"] = call.query["audience"].clone().into();
                ok(json!({ "value": keys::FIRST.sign("first", &claims) }))
            }
            "/organizations/acme/settings/apps/new" => {
                let (_, manifest) =
                    url::form_urlencoded::parse(call.body.as_bytes()).find(|(name, _)| name == "manifest")?;
                self.manifest = serde_json::from_str(&manifest).ok()?;
                back_to(self.manifest["redirect_url"].as_str()?, "manifest-code")
            }
            "/app-manifests/manifest-code/conversions" => created(json!({
                "id": APP_ID, "slug": "planparity", "pem": keys::FIRST.pem, "webhook_secret": WEBHOOK_SECRET,
                "client_id": "the-client", "client_secret": "the-client-secret",
            })),
            "/login/oauth/authorize" => {
                self.challenge.clone_from(&call.query["code_challenge"]);
                back_to(&call.query["redirect_uri"], &self.visitor)
            }
            "/login/oauth/access_token" => {
                let request: Value = serde_json::from_str(&call.body).ok()?;
                let proof = base64::engine::general_purpose::URL_SAFE_NO_PAD
                    .encode(Sha256::digest(request["code_verifier"].as_str()?));
                let valid = proof == self.challenge && request["client_secret"] == "the-client-secret";
                ok(if valid {
                    json!({ "access_token": format!("ghu_{}", request["code"].as_str()?) })
                } else {
                    json!({ "error": "bad_verification_code" })
                })
            }
            "/user" => ok(user(signed_in?)),
            "/user/installations" => ok(json!({ "installations": [{ "id": self.installation }] })),
            path if path.starts_with("/user/installations/") => {
                ok(json!({ "repositories": Vec::from_iter(permission(signed_in?).map(|_| json!({ "id": self.id }))) }))
            }
            _ => None,
        }
    }
}
