//! One authenticated client: timeouts, paging and rate limits. It never retries by itself, since a
//! repeated POST would double a comment.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use governor::{DefaultDirectRateLimiter, Quota};
use hyper::header::{ETAG, IF_NONE_MATCH};
use hyper::{HeaderMap, Method, Request, StatusCode};
use moka::sync::Cache;
use octocrab::{DefaultOctocrabBuilderConfig, NoAuth, NoSvc, NotLayerReady, Octocrab, OctocrabBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::error::{Code, Error, Result};

/// Well under a job's lease, so that a write can't land after another worker has taken over.
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_PAGES: usize = 100;
/// GitHub's secondary limits, on new content and on edits.
const POSTS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(80).unwrap();
const EDITS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(180).unwrap();

pub fn builder(
    base: &Url,
) -> octocrab::Result<OctocrabBuilder<NoSvc, DefaultOctocrabBuilderConfig, NoAuth, NotLayerReady>> {
    Octocrab::builder().base_uri(base.as_str().trim_end_matches('/'))
}

pub struct Api {
    client: Octocrab,
    limited_until: Mutex<Instant>,
    /// Earlier answers by URL. GitHub doesn't count a 304 against the rate limit.
    answers: Cache<String, Arc<(HeaderMap, String)>>,
    posts: DefaultDirectRateLimiter,
    edits: DefaultDirectRateLimiter,
}

fn unavailable(cause: impl std::fmt::Display) -> Error {
    Code::GithubUnavailable.because(format!("GitHub did not answer as needed ({cause}). Try again shortly."))
}

impl Api {
    pub(super) fn new(client: Octocrab) -> Self {
        let [posts, edits] =
            [POSTS_PER_MINUTE, EDITS_PER_MINUTE].map(|it| DefaultDirectRateLimiter::direct(Quota::per_minute(it)));
        let size = |_: &String, answer: &Arc<(HeaderMap, String)>| answer.1.len() as u32 + 2000;
        let answers =
            Cache::builder().max_capacity(32 << 20).weigher(size).time_to_idle(Duration::from_mins(15)).build();
        Self { client, answers, limited_until: Mutex::new(Instant::now()), posts, edits }
    }

    pub(super) fn for_installation(&self, id: i64) -> Result<Self> {
        Ok(Self::new(self.client.installation((id as u64).into()).map_err(Error::internal)?))
    }

    /// `None` if GitHub has no such thing.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        Ok(self.call(Method::GET, path, None).await?.map(|(found, _)| found))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.find(path).await?.ok_or_else(|| unavailable(format!("404 for {path}")))
    }

    /// Every page. `None` if GitHub has no such thing.
    pub async fn pages<T: DeserializeOwned>(&self, path: &str) -> Result<Option<Vec<T>>> {
        let mut next = Some(format!("{path}{}per_page=100", if path.contains('?') { '&' } else { '?' }));
        let mut pages = Vec::new();
        while let Some(url) = next {
            if pages.len() == MAX_PAGES {
                return Err(unavailable(format!("more than {MAX_PAGES} pages for {path}")));
            }
            let Some((page, headers)) = self.call(Method::GET, &url, None).await? else { return Ok(None) };
            pages.push(page);
            next = next_page(&headers);
        }
        Ok(Some(pages))
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let pages: Vec<Vec<T>> = self.pages(path).await?.ok_or_else(|| unavailable(format!("404 for {path}")))?;
        Ok(pages.into_iter().flatten().collect())
    }

    /// `None` if the thing to write to is gone.
    pub async fn write<T: DeserializeOwned>(&self, method: Method, path: &str, body: &Value) -> Result<Option<T>> {
        let pace = if method == Method::POST { &self.posts } else { &self.edits };
        pace.until_ready().await;
        Ok(self.call(method, path, Some(body)).await?.map(|(written, _)| written))
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Option<(T, HeaderMap)>> {
        let wait = self.limited_until.lock().expect("nothing panics under this lock").duration_since(Instant::now());
        if !wait.is_zero() {
            return Err(unavailable("its rate limit is reached").retry_after(wait));
        }
        let reading = method == Method::GET;
        let (mut request, earlier) =
            (Request::builder().method(method).uri(path), self.answers.get(path).filter(|_| reading));
        if let Some(tag) = earlier.as_ref().and_then(|earlier| earlier.0.get(ETAG)) {
            request = request.header(IF_NONE_MATCH, tag);
        }
        let exchange = async {
            let request = self.client.build_request(request, body)?;
            let response = self.client.execute(request).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok((status, headers, self.client.body_to_string(response).await?))
        };
        let (status, headers, text) = match tokio::time::timeout(TIMEOUT, Box::pin(exchange)).await {
            Ok(Ok(answer)) => answer,
            // Minting the installation's token failed.
            Ok(Err(octocrab::Error::GitHub { source, .. })) => {
                return Err(self.refusal(source.status_code, &source.headers.unwrap_or_default(), &source.message));
            }
            Ok(Err(error)) => return Err(unavailable(error.to_string().lines().next().unwrap_or_default())),
            Err(_) => return Err(unavailable("timed out")),
        };
        if let Some(earlier) = earlier.filter(|_| status == StatusCode::NOT_MODIFIED) {
            return Ok(Some((serde_json::from_str(&earlier.1).map_err(unavailable)?, earlier.0.clone())));
        }
        // Not for a page of a list, which can stay the same while the list grows a further one.
        let is_page = path.contains("per_page=100") && !path.contains("sort=");
        if reading && status == StatusCode::OK && headers.contains_key(ETAG) && !is_page {
            self.answers.insert(path.to_owned(), Arc::new((headers.clone(), text.clone())));
        }
        match status {
            // An unknown commit gets 422, and an empty repository 409.
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
            StatusCode::UNPROCESSABLE_ENTITY | StatusCode::CONFLICT if reading => Ok(None),
            _ if status.is_success() => Ok(Some((serde_json::from_str(&text).map_err(unavailable)?, headers))),
            _ => {
                let body: Value = serde_json::from_str(&text).unwrap_or_default();
                Err(self.refusal(status, &headers, body["message"].as_str().unwrap_or_default()))
            }
        }
    }

    fn refusal(&self, status: StatusCode, headers: &HeaderMap, message: &str) -> Error {
        let number = |name| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
        let now = time::OffsetDateTime::now_utc().unix_timestamp() as u64;
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let unexplained = (status == StatusCode::TOO_MANY_REQUESTS || message.contains("rate limit")).then_some(60);
        let error = unavailable(format!("{status}: {message}"));
        match number("retry-after").or(reset.map(|at| at.saturating_sub(now))).or(unexplained) {
            Some(seconds) if matches!(status.as_u16(), 403 | 429) => {
                let wait = Duration::from_secs(seconds.clamp(1, 3600));
                *self.limited_until.lock().expect("nothing panics under this lock") = Instant::now() + wait;
                error.retry_after(wait)
            }
            _ => error,
        }
    }
}

fn next_page(headers: &HeaderMap) -> Option<String> {
    let link = headers.get("link")?.to_str().ok()?.split(", ").find(|link| link.ends_with("rel=\"next\""))?;
    Some(link.split_once('<')?.1.split_once('>')?.0.to_owned())
}
