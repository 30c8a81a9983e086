//! Signing in, with the admin token or with GitHub.

use askama::Template;
use axum::extract::{FromRequestParts, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use serde::Deserialize;
use subtle::ConstantTimeEq;
use time::{Duration, OffsetDateTime};

use super::{Failure, Frame, Page, show};
use crate::error::{Code, Result};
use crate::gate::access::{Caller, forbidden};
use crate::github::App;
use crate::github::setup::{SignIn, SignedIn};
use crate::http::extract::{Form, Query};
use crate::http::{Service, Shared};
use crate::ids::Person;
use crate::store::credentials::{self, SessionRow};
use crate::vault::random_token;

const SESSION: &str = "planparity_session";
const SIGN_IN: &str = "planparity_sign_in";
const ADMIN_TIME: Duration = Duration::hours(8);
/// A person's access is read once, at sign-in, so it must not last long.
const PERSON_TIME: Duration = Duration::HOUR;

/// Whoever is looking at a page.
pub struct Viewer {
    pub caller: Caller,
    /// Proves that a form comes from this session's own pages.
    pub csrf: String,
}

/// A value that only the holder of a cookie can know.
fn derived(service: &Service, purpose: &str, cookie: &str) -> String {
    hex::encode(service.session_hash(&format!("{purpose} {cookie}")))
}

fn require_equal(given: &str, expected: &str) -> Result<()> {
    let equal = bool::from(given.as_bytes().ct_eq(expected.as_bytes()));
    equal.then_some(()).ok_or_else(|| forbidden("This form is from another session. Reload the page, and try again."))
}

impl Viewer {
    pub(super) fn frame(&self) -> Frame {
        let viewer = self.caller.name().trim_start_matches("user:").to_owned();
        Frame { viewer, csrf: self.csrf.clone(), is_admin: matches!(self.caller, Caller::Admin) }
    }

    pub fn verify(&self, csrf: &str) -> Result<()> {
        require_equal(csrf, &self.csrf)
    }

    async fn find(parts: &mut Parts, service: &Shared) -> Result<Option<Self>> {
        if let Some(header) =
            parts.headers.get(AUTHORIZATION).filter(|header| header.as_bytes().starts_with(b"Bearer "))
        {
            let csrf = derived(service, "csrf", header.to_str().unwrap_or_default());
            return Ok(Some(Self { caller: Caller::from_request_parts(parts, service).await?, csrf }));
        }
        let jar = CookieJar::from_headers(&parts.headers);
        let Some(cookie) = jar.get(SESSION).map(Cookie::value) else { return Ok(None) };
        let session = credentials::session(&mut *service.gate.store.db().await?, &service.session_hash(cookie)).await?;
        let Some(SessionRow { login, user_id, github_repositories: repositories, .. }) = session else {
            return Ok(None);
        };
        let signed_in = login.map(|login| SignedIn { person: Person::new(&login, user_id), repositories });
        let caller = signed_in.map_or(Caller::Admin, Caller::Person);
        service.throttle(&caller)?;
        Ok(Some(Self { caller, csrf: derived(service, "csrf", cookie) }))
    }
}

impl FromRequestParts<Shared> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, service: &Shared) -> Result<Self, Response> {
        let found = Self::find(parts, service).await.map_err(|error| Failure(error).into_response())?;
        let back = parts
            .uri
            .path_and_query()
            .map_or("/", |it| it.as_str())
            .trim_end_matches("/approve")
            .trim_end_matches("logout");
        found.ok_or_else(|| Redirect::to(&format!("/login?{}", Next { next: back.to_owned() }.query())).into_response())
    }
}

/// Where to go after signing in.
#[derive(Deserialize)]
pub struct Next {
    #[serde(default)]
    next: String,
}

impl Next {
    /// Always on this site.
    fn path(&self) -> &str {
        let is_plain = self.next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        if is_plain && self.next.starts_with('/') && !self.next.starts_with("//") { &self.next } else { "/" }
    }

    fn query(&self) -> String {
        serde_urlencoded::to_string([("next", self.path())]).unwrap_or_default()
    }
}

fn cookie(service: &Service, name: &'static str, value: String, life: Duration) -> Cookie<'static> {
    let secure = service.gate.options.public_url.starts_with("https:");
    Cookie::build((name, value)).path("/").http_only(true).secure(secure).same_site(SameSite::Lax).max_age(life).build()
}

async fn start(service: &Service, jar: CookieJar, user: Option<SignedIn>, next: &Next) -> Page {
    let value = random_token();
    let life = if user.is_some() { PERSON_TIME } else { ADMIN_TIME };
    let session = SessionRow {
        login: user.as_ref().map(|user| user.person.login.clone()),
        user_id: user.as_ref().and_then(|user| user.person.id),
        github_repositories: user.map(|user| user.repositories).unwrap_or_default(),
        expires_at: OffsetDateTime::now_utc() + life,
    };
    credentials::save_session(&mut *service.gate.store.db().await?, &service.session_hash(&value), &session).await?;
    Ok((jar.add(cookie(service, SESSION, value, life)), Redirect::to(next.path())).into_response())
}

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage {
    frame: Frame,
    next: Next,
    has_github: bool,
    refused: bool,
}

fn login_page(service: &Service, next: Next, refused: bool) -> Page {
    let has_github = service.gate.apps.get().is_some_and(|app| sign_in(service, app, "").is_ok());
    show(&LoginPage { frame: Frame::default(), next, has_github, refused })
}

pub async fn form(State(service): State<Shared>, Query(next): Query<Next>) -> Page {
    login_page(&service, next, false)
}

#[derive(Deserialize)]
pub struct TokenForm {
    token: String,
    #[serde(flatten)]
    next: Next,
}

pub async fn with_token(State(service): State<Shared>, jar: CookieJar, Form(form): Form<TokenForm>) -> Page {
    if !service.is_admin_token(form.token.trim()) {
        return Ok((axum::http::StatusCode::UNAUTHORIZED, login_page(&service, form.next, true)?).into_response());
    }
    start(&service, jar, None, &form.next).await
}

fn sign_in<'a>(service: &'a Service, app: &'a App, nonce: &str) -> Result<SignIn<'a>> {
    let (Some(client_id), Some(client_secret)) = (&app.credentials.client_id, &app.credentials.client_secret) else {
        return Err(no_sign_in());
    };
    let (options, verifier) = (&service.gate.options, derived(service, "verifier", nonce));
    Ok(SignIn {
        hosts: &options.hosts,
        client_id,
        client_secret,
        redirect_uri: format!("{}/login/callback", options.public_url),
        verifier,
    })
}

fn no_sign_in() -> crate::error::Error {
    Code::NotFound.because("Signing in with GitHub needs the App's client id and client secret in the settings.")
}

pub async fn to_github(State(service): State<Shared>, jar: CookieJar, Query(next): Query<Next>) -> Page {
    let (app, nonce) = (service.gate.apps.get().ok_or_else(no_sign_in)?, random_token());
    let url = sign_in(&service, app, &nonce)?.start_url(&derived(&service, "state", &nonce));
    Ok((
        jar.add(cookie(&service, SIGN_IN, format!("{nonce}.{}", next.path()), Duration::minutes(10))),
        Redirect::to(&url),
    )
        .into_response())
}

/// What GitHub sends a browser back with.
#[derive(Deserialize)]
pub struct Callback {
    #[serde(default)]
    pub code: String,
    #[serde(default)]
    pub state: String,
}

pub async fn from_github(State(service): State<Shared>, jar: CookieJar, Query(callback): Query<Callback>) -> Page {
    let started = jar.get(SIGN_IN).and_then(|cookie| cookie.value().split_once('.'));
    let (nonce, next) =
        started.ok_or_else(|| forbidden("This sign-in was not started here, or took too long. Start again."))?;
    require_equal(&callback.state, &derived(&service, "state", nonce))?;
    let (app, next) = (service.gate.apps.get().ok_or_else(no_sign_in)?, Next { next: next.to_owned() });
    let person = sign_in(&service, app, nonce)?.finish(&callback.code).await?;
    start(&service, jar.remove(Cookie::build(SIGN_IN).path("/")), Some(person), &next).await
}

#[derive(Deserialize)]
pub struct Confirmed {
    pub csrf: String,
    #[serde(default)]
    pub reason: String,
}

pub async fn end(State(service): State<Shared>, viewer: Viewer, jar: CookieJar, Form(form): Form<Confirmed>) -> Page {
    viewer.verify(&form.csrf)?;
    let hash = service.session_hash(jar.get(SESSION).map(Cookie::value).unwrap_or_default());
    credentials::end_session(&mut *service.gate.store.db().await?, &hash).await?;
    Ok((jar.remove(Cookie::build(SESSION).path("/")), Redirect::to("/login")).into_response())
}
