//! Creates the GitHub App from a manifest.

use askama::Template;
use axum::extract::State;
use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;

use super::session::{Callback, Viewer};
use super::{CONTENT_POLICY, Frame, Page, show};
use crate::api::Name;
use crate::error::Code;
use crate::github::setup::{create_app, manifest};
use crate::http::Shared;
use crate::http::extract::Query;

#[derive(Deserialize)]
pub struct Owner {
    /// Empty for a personal account.
    organization: Option<String>,
}

#[derive(Template)]
#[template(path = "setup.html")]
struct SetupPage {
    frame: Frame,
    public_url: String,
    is_local: bool,
    /// The App's page on GitHub, once there is one.
    app_url: Option<String>,
    /// Where to post the manifest, and the manifest, once the owner is chosen.
    creation: Option<(String, String)>,
}

pub async fn page(State(service): State<Shared>, viewer: Viewer, Query(owner): Query<Owner>) -> Page {
    viewer.caller.require_admin()?;
    let options = &service.gate.options;
    let app_url = match service.gate.apps.get() {
        Some(app) => Some(app.page().await?),
        None => None,
    };
    let name = owner
        .organization
        .as_deref()
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(|name| Name::try_from(name.to_owned()));
    let name = name.transpose().map_err(|why| Code::InvalidRequest.because(format!("For the organization, {why}.")))?;
    let creation = owner.organization.map(|_| {
        let prefix = name.as_deref().map(|name| format!("organizations/{name}/")).unwrap_or_default();
        let action = options.hosts.web_page(&format!("{prefix}settings/apps/new?state={}", viewer.csrf));
        (action, format!("{:#}", manifest(&options.public_url, name.as_deref())))
    });
    let is_local =
        ["://127.", "://localhost", "://0.0.0.0", "://[::"].iter().any(|host| options.public_url.contains(host));
    let page = show(&SetupPage {
        frame: viewer.frame(),
        public_url: options.public_url.clone(),
        is_local,
        app_url,
        creation,
    })?;
    let policy = format!("{CONTENT_POLICY}; form-action 'self' {}", options.hosts.web.origin().ascii_serialization());
    Ok(([(CONTENT_SECURITY_POLICY, policy)], page).into_response())
}

pub async fn callback(State(service): State<Shared>, viewer: Viewer, Query(callback): Query<Callback>) -> Page {
    viewer.caller.require_admin()?;
    viewer.verify(&callback.state)?;
    service.gate.apps.save(&create_app(&service.gate.options.hosts, &callback.code).await?).await?;
    Ok(Redirect::to("/setup").into_response())
}
