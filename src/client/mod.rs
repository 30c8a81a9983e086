//! Calls the service from a CI job. Every call is safe to repeat, and anything unclear is an error.

pub mod actions;
pub mod checkout;
pub mod git;
pub mod input;
pub mod tool;

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use input::Unit;
use reqwest::multipart::{Form, Part};
use reqwest::{RequestBuilder, StatusCode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use crate::api::{ApprovedValues, FullName, OutcomeReport, Problem, Uploaded};
use crate::decision::Outcome;
use crate::ids::CheckId;
use crate::report::Report;
use crate::report::values::printable;

/// The longest pause between attempts.
const MAX_PAUSE: Duration = Duration::from_secs(10);
const LEAST_ATTEMPT: Duration = Duration::from_secs(5);
/// Longer than the service takes for any answer.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(120);
const OUTCOME_TIMEOUT: Duration = Duration::from_secs(20);

/// The service said no, and why.
#[derive(Debug, thiserror::Error)]
#[error("{} ({})", .0.detail, .0.code)]
pub struct Refusal(pub Problem);

pub struct Client {
    http: reqwest::Client,
    /// Without a final slash. It is also the audience of OIDC tokens.
    url: String,
    repository: String,
    pub commit: String,
    timeout: Duration,
}

enum Attempt {
    Answered(StatusCode, bytes::Bytes),
    /// Why, and when to try again.
    Passing(anyhow::Error, Option<Duration>),
}

impl Client {
    pub fn new(url: &str, repository: &str, commit: String, timeout: Duration) -> anyhow::Result<Self> {
        let url = url::Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url
            .context("Set PLANPARITY_URL or --url to the service's address, such as https://planparity.example.com.")?;
        FullName::try_from(repository.to_owned()).map_err(|why| anyhow!("For --repo, {why}."))?;
        // A proxy's redirect to its login page would end in a 200.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = http.connect_timeout(Duration::from_secs(10)).build()?;
        Ok(Self {
            http,
            url: url.as_str().trim_end_matches('/').to_owned(),
            repository: repository.to_owned(),
            commit,
            timeout,
        })
    }

    fn route(&self, rest: &str) -> String {
        format!("{}/v1/repos/{}/{rest}", self.url, self.repository)
    }

    pub async fn upload(
        &self,
        unit: &Unit,
        pull: u32,
        base: Option<&str>,
        export: &[String],
    ) -> anyhow::Result<Uploaded> {
        let query = [
            ("stack", &*unit.stack),
            ("pr", &pull.to_string()),
            ("commit", &self.commit),
            ("export", &export.join(",")),
        ];
        let request = || self.http.post(self.route("plans")).query(&query).query(&[("base", base)]);
        Ok(self.call(|| with_plan(request(), unit), self.timeout).await?.1)
    }

    pub async fn expect(&self, pull: u32, stacks: &[String]) -> anyhow::Result<()> {
        let expectation = json!({ "commit": self.commit, "stacks": stacks });
        let request = || self.http.post(self.route(&format!("pulls/{pull}/expected"))).json(&expectation);
        self.call::<IgnoredAny>(request, self.timeout).await.map(drop)
    }

    pub async fn check(&self, unit: &Unit, wait: Duration) -> anyhow::Result<Report> {
        let query = [("stack", &*unit.stack), ("commit", &self.commit), ("wait", &wait.as_secs().to_string())];
        let request = || with_plan(self.http.post(self.route("checks")).query(&query), unit);
        let (status, report): (_, Report) = self.call(request, self.timeout + wait).await?;
        ensure!(
            (status == StatusCode::OK) == report.goes_ahead(),
            "The answer's status, {status}, contradicts its verdict."
        );
        Ok(report)
    }

    pub async fn report_outcome(&self, check: CheckId, status: Outcome) -> anyhow::Result<()> {
        let request =
            || self.http.post(format!("{}/v1/checks/{check}/outcome", self.url)).json(&OutcomeReport { status });
        self.call::<IgnoredAny>(request, self.timeout.min(OUTCOME_TIMEOUT)).await.map(drop)
    }

    pub async fn approved(&self, stack: &str) -> anyhow::Result<ApprovedValues> {
        let request = || self.http.get(self.route("approved")).query(&[("stack", stack), ("commit", &self.commit)]);
        Ok(self.call(request, self.timeout).await?.1)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
        timeout: Duration,
    ) -> anyhow::Result<(StatusCode, T)> {
        let (deadline, mut backoff) = (Instant::now() + timeout, Duration::from_millis(500));
        loop {
            let request =
                request().timeout(deadline.duration_since(Instant::now()).clamp(LEAST_ATTEMPT, LONGEST_ATTEMPT));
            let (error, advised) = match self.attempt(request).await? {
                Attempt::Passing(error, advised) => (error, advised),
                Attempt::Answered(status, body) => {
                    let expected = status.is_success() || status == StatusCode::CONFLICT;
                    return match serde_json::from_slice::<Problem>(&body) {
                        Err(_) if expected => {
                            Ok((status, serde_json::from_slice(&body).map_err(|_| self.foreign(status))?))
                        }
                        _ => Err(self.refusal(status, &body)),
                    };
                }
            };
            let left = deadline.duration_since(Instant::now());
            if left.is_zero() {
                return Err(error.context(format!("No answer from {} within {} s", self.url, timeout.as_secs())));
            }
            let pause = advised.unwrap_or(backoff).min(MAX_PAUSE).min(left);
            eprintln!("planparity: {} Trying again in {:.1} s.", printable(&format!("{error:#}")), pause.as_secs_f32());
            tokio::time::sleep(pause).await;
            backoff = MAX_PAUSE.min(backoff * 2);
        }
    }

    async fn attempt(&self, request: RequestBuilder) -> anyhow::Result<Attempt> {
        // An OIDC token lasts five minutes, so each attempt gets its own.
        let token = match std::env::var("PLANPARITY_TOKEN").ok().filter(|token| !token.trim().is_empty()) {
            Some(token) => Ok(token),
            None => actions::oidc_token(&self.http, &self.url)?.await,
        };
        let exchange = async {
            let response = request.bearer_auth(token?.trim()).send().await?;
            let advised = response.headers().get("retry-after").and_then(|it| it.to_str().ok()?.parse().ok());
            Ok::<_, reqwest::Error>((response.status(), advised.map(Duration::from_secs), response.bytes().await?))
        };
        Ok(match exchange.await {
            Err(error) if error.is_builder() => {
                return Err(error).context("The token or the URL has a character that can't be sent");
            }
            Err(error) => Attempt::Passing(anyhow!("{:#}.", anyhow::Error::from(error.without_url())), None),
            Ok((status, advised, body)) if matches!(status.as_u16(), 408 | 429 | 502..=504) => {
                Attempt::Passing(self.refusal(status, &body), advised)
            }
            Ok((status, _, body)) => Attempt::Answered(status, body),
        })
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> anyhow::Error {
        serde_json::from_slice(body).map_or_else(|_| self.foreign(status), |problem| Refusal(problem).into())
    }

    fn foreign(&self, status: StatusCode) -> anyhow::Error {
        anyhow!("{} answered {status}, but not as planparity does. Check the URL, and any proxy before it.", self.url)
    }
}

fn with_plan(request: RequestBuilder, unit: &Unit) -> RequestBuilder {
    let Some(source) = &unit.source else { return request.body(unit.compressed.clone()) };
    let part = |bytes: &bytes::Bytes| Part::stream_with_length(bytes.clone(), bytes.len() as u64);
    request.multipart(Form::new().part("plan", part(&unit.compressed)).part("source", part(source)))
}
