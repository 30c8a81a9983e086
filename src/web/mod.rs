//! The web pages. They are rendered on the server and run no script.

mod pages;
mod plan;
mod session;
mod setup;

use askama::Template;
use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use time::OffsetDateTime;

use crate::error::{Code, Error};
use crate::http::Shared;
use crate::ids::Sha;

/// `form-action` follows, since the set-up page posts to GitHub.
const CONTENT_POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes() -> Router<Shared> {
    let asset = |kind, body: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=3600")], body))
    };
    Router::new()
        .route("/", get(pages::home))
        .route("/repos/{owner}/{repo}", get(pages::repository))
        .route("/repos/{owner}/{repo}/pulls/{number}", get(pages::pull))
        .route("/plans/{id}", get(plan::page))
        .route("/checks/{id}", get(pages::check))
        .route("/checks/{id}/approve", post(pages::approve))
        .route("/login", get(session::form).post(session::with_token))
        .route("/login/github", get(session::to_github))
        .route("/login/callback", get(session::from_github))
        .route("/logout", post(session::end))
        .route("/setup", get(setup::page))
        .route("/setup/callback", get(setup::callback))
        .route("/assets/style.css", asset("text/css", include_str!("assets/style.css")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .layer(middleware::from_fn(protect))
}

/// Refuses forms that another site sent, and sets the content policy.
async fn protect(request: Request, next: Next) -> Response {
    let site = request.headers().get("sec-fetch-site");
    let mut response = match request.method() == Method::POST && site.is_some_and(|site| site != "same-origin") {
        true => Failure(Code::Forbidden.because("This form was sent from another site.")).into_response(),
        false => next.run(request).await,
    };
    let headers = response.headers_mut();
    if let Ok(policy) = HeaderValue::try_from(format!("{CONTENT_POLICY}; form-action 'self'")) {
        headers.entry(header::CONTENT_SECURITY_POLICY).or_insert(policy);
    }
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}

/// What the frame of every page shows.
#[derive(Default)]
struct Frame {
    /// Empty when nobody is signed in.
    viewer: String,
    csrf: String,
    is_admin: bool,
}

/// An error, shown as a page.
struct Failure(Error);

type Page = Result<Response, Failure>;

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        #[derive(Template)]
        #[template(path = "error.html")]
        struct ErrorPage {
            frame: Frame,
            status: StatusCode,
            message: String,
        }
        let status = StatusCode::from_u16(self.0.code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let page = ErrorPage { frame: Frame::default(), status, message: self.0.message };
        (status, Html(page.render().unwrap_or_default())).into_response()
    }
}

fn show(page: &impl Template) -> Page {
    Ok(Html(page.render().map_err(Error::internal)?).into_response())
}

fn when(time: &OffsetDateTime) -> String {
    let format = time::macros::format_description!("[year]-[month]-[day] [hour]:[minute] UTC");
    time.to_offset(time::UtcOffset::UTC).format(format).unwrap_or_default()
}

fn short(commit: &Sha) -> &str {
    &commit.0[..commit.0.floor_char_boundary(8)]
}

/// The CSS class for a line of a diff.
fn line_class(line: &str) -> &'static str {
    match line.as_bytes().first() {
        Some(b'+') => "added",
        Some(b'-') => "removed",
        Some(b'!') => "changed",
        _ => "",
    }
}
