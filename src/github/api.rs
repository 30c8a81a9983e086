//! One authenticated client: timeouts, paging and rate limits. It never retries by itself, since a
//! repeated POST would double a comment.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use governor::{DefaultDirectRateLimiter, Quota};
use hyper::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use hyper::{HeaderMap, Method, Request, StatusCode};
use moka::sync::Cache;
use octocrab::{DefaultOctocrabBuilderConfig, NoAuth, NoSvc, NotLayerReady, Octocrab, OctocrabBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::error::{Code, Error, Result};
use crate::ids::InstallationId;
use crate::locks::Locks;

/// Well under a job's lease, so that a write can't land after another worker has taken over.
const TIMEOUT: Duration = Duration::from_secs(15);
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 100;
/// GitHub's secondary limits, on new content and on edits.
const POSTS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(80).unwrap();
const EDITS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(180).unwrap();
/// For each installation. A larger answer is not kept.
const KEPT_BYTES: u64 = 64 << 20;
const LARGEST_KEPT: usize = 1 << 20;

pub fn builder(
    base: &Url,
) -> octocrab::Result<OctocrabBuilder<NoSvc, DefaultOctocrabBuilderConfig, NoAuth, NotLayerReady>> {
    Octocrab::builder().base_uri(base.as_str().trim_end_matches('/'))
}

/// The part of an answer that the service reads.
pub trait Model: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Model for T {}

pub struct Page<T> {
    pub content: T,
    /// The address of the next page.
    pub next: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Question {
    path: String,
    model: &'static str,
}

/// An answer, cut down to its model's fields. Whole, a few lists of pull requests would fill the cache.
struct Kept {
    json: String,
    etag: Option<HeaderValue>,
    next: Option<String>,
}

/// `None` if GitHub says that there is no such thing.
type Answer = Result<Option<Arc<Kept>>>;

struct LastCall {
    began: Instant,
    answer: Answer,
}

struct Response {
    status: StatusCode,
    headers: HeaderMap,
    text: String,
}

pub struct Api {
    client: Octocrab,
    limited_until: Mutex<Instant>,
    /// GitHub doesn't count a 304 against the rate limit.
    kept: Cache<Question, Arc<Kept>>,
    calls: Locks<Question, Option<LastCall>>,
    posts: DefaultDirectRateLimiter,
    edits: DefaultDirectRateLimiter,
}

pub(super) fn unavailable(cause: impl std::fmt::Display) -> Error {
    Code::GithubUnavailable.because(format!("GitHub did not answer as needed ({cause}). Try again shortly."))
}

fn missing(path: &str) -> Error {
    unavailable(format!("it finds nothing at {path}"))
}

fn question<T>(path: &str) -> Question {
    Question { path: path.to_owned(), model: std::any::type_name::<T>() }
}

impl Kept {
    fn page<T: Model>(&self) -> Result<Page<T>> {
        Ok(Page { content: serde_json::from_str(&self.json).map_err(Error::internal)?, next: self.next.clone() })
    }
}

impl Api {
    pub(super) fn new(client: Octocrab) -> Self {
        let size = |question: &Question, kept: &Arc<Kept>| (question.path.len() + kept.json.len() + 500) as u32;
        Self {
            client,
            limited_until: Mutex::new(Instant::now()),
            kept: Cache::builder().max_capacity(KEPT_BYTES).weigher(size).time_to_idle(Duration::from_hours(1)).build(),
            calls: Locks::default(),
            posts: DefaultDirectRateLimiter::direct(Quota::per_minute(POSTS_PER_MINUTE)),
            edits: DefaultDirectRateLimiter::direct(Quota::per_minute(EDITS_PER_MINUTE)),
        }
    }

    pub(super) fn for_installation(&self, id: InstallationId) -> Result<Self> {
        Ok(Self::new(self.client.installation((id.0 as u64).into()).map_err(Error::internal)?))
    }

    /// `None` if GitHub says that there is no such thing. It also says so by mistake, so that proves nothing.
    pub async fn find<T: Model>(&self, path: &str) -> Result<Option<T>> {
        self.read::<T>(path).await?.map(|kept| Ok(kept.page()?.content)).transpose()
    }

    /// The same for an answer that can't change, which is asked for only once.
    pub async fn find_immutable<T: Model>(&self, path: &str) -> Result<Option<T>> {
        match self.kept.get(&question::<T>(path)) {
            Some(kept) => Ok(Some(kept.page()?.content)),
            None => self.find(path).await,
        }
    }

    pub async fn get<T: Model>(&self, path: &str) -> Result<T> {
        Ok(self.page(path).await?.content)
    }

    pub async fn get_immutable<T: Model>(&self, path: &str) -> Result<T> {
        self.find_immutable(path).await?.ok_or_else(|| missing(path))
    }

    pub async fn page<T: Model>(&self, path: &str) -> Result<Page<T>> {
        self.read::<T>(path).await?.ok_or_else(|| missing(path))?.page()
    }

    pub async fn list<T: Model>(&self, path: &str) -> Result<Vec<T>> {
        self.list_within(path, |items: Vec<T>| items).await
    }

    /// For a list whose pages are objects, from which `items` takes it.
    pub async fn list_within<P: Model, T>(&self, path: &str, items: impl Fn(P) -> Vec<T>) -> Result<Vec<T>> {
        let mut url = format!("{path}{}per_page={PAGE_SIZE}", if path.contains('?') { '&' } else { '?' });
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = self.page::<P>(&url).await?;
            let items = items(page.content);
            // A full last page stays the same while the list grows a further one, so a 304 would hide that.
            if items.len() >= PAGE_SIZE && page.next.is_none() {
                self.kept.invalidate(&question::<P>(&url));
            }
            all.extend(items);
            match page.next {
                Some(next) => url = next,
                None => return Ok(all),
            }
        }
        Err(unavailable(format!("more than {MAX_PAGES} pages for {path}")))
    }

    /// `None` if the thing to write to is gone.
    pub async fn write<T: DeserializeOwned>(&self, method: Method, path: &str, body: &Value) -> Result<Option<T>> {
        let pace = if method == Method::POST { &self.posts } else { &self.edits };
        pace.until_ready().await;
        let response = self.send(Request::builder().method(method).uri(path), Some(body)).await?;
        match response.status {
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
            status if status.is_success() => serde_json::from_str(&response.text).map(Some).map_err(unavailable),
            _ => Err(self.failure(path, &response)),
        }
    }

    /// Those who ask at the same time share one call, but nobody gets an answer from before they asked.
    async fn read<T: Model>(&self, path: &str) -> Answer {
        let question = question::<T>(path);
        let asked = Instant::now();
        let mut last = self.calls.lock(question.clone()).await;
        if let Some(last) = last.as_ref().filter(|last| last.began >= asked) {
            return last.answer.clone();
        }
        let began = Instant::now();
        let answer = self.call::<T>(question).await;
        *last = Some(LastCall { began, answer: answer.clone() });
        answer
    }

    async fn call<T: Model>(&self, question: Question) -> Answer {
        let earlier = self.kept.get(&question);
        let mut request = Request::builder().method(Method::GET).uri(&question.path);
        if let Some(etag) = earlier.as_ref().and_then(|earlier| earlier.etag.as_ref()) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let response = self.send(request, None).await?;
        match response.status {
            StatusCode::OK => {}
            StatusCode::NOT_MODIFIED if earlier.is_some() => return Ok(earlier),
            // An unknown commit gets 422, and an empty repository 409.
            StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::UNPROCESSABLE_ENTITY | StatusCode::CONFLICT => {
                return Ok(None);
            }
            _ => return Err(self.failure(&question.path, &response)),
        }
        let model: T = serde_json::from_str(&response.text).map_err(unavailable)?;
        let kept = Arc::new(Kept {
            json: serde_json::to_string(&model).map_err(Error::internal)?,
            etag: response.headers.get(ETAG).cloned(),
            next: next_page(&response.headers),
        });
        if kept.json.len() <= LARGEST_KEPT {
            self.kept.insert(question, kept.clone());
        }
        Ok(Some(kept))
    }

    async fn send(&self, request: hyper::http::request::Builder, body: Option<&Value>) -> Result<Response> {
        let wait = self.limited_until.lock().expect("nothing panics under this lock").duration_since(Instant::now());
        if !wait.is_zero() {
            return Err(unavailable("its rate limit is reached").retry_after(wait));
        }
        let exchange = async {
            let response = self.client.execute(self.client.build_request(request, body)?).await?;
            let status = response.status();
            let headers = response.headers().clone();
            Ok(Response { status, headers, text: self.client.body_to_string(response).await? })
        };
        match tokio::time::timeout(TIMEOUT, Box::pin(exchange)).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(octocrab::Error::GitHub { source, .. })) => {
                let headers = source.headers.unwrap_or_default();
                Err(self.refusal("the installation's token", source.status_code, &headers, &source.message))
            }
            Ok(Err(error)) => Err(unavailable(error.to_string().lines().next().unwrap_or_default())),
            Err(_) => Err(unavailable("timed out")),
        }
    }

    fn failure(&self, path: &str, response: &Response) -> Error {
        let body: Value = serde_json::from_str(&response.text).unwrap_or_default();
        self.refusal(path, response.status, &response.headers, body["message"].as_str().unwrap_or_default())
    }

    fn refusal(&self, asked_for: &str, status: StatusCode, headers: &HeaderMap, message: &str) -> Error {
        let number = |name| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
        let now = time::OffsetDateTime::now_utc().unix_timestamp() as u64;
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let unexplained = (status == StatusCode::TOO_MANY_REQUESTS || message.contains("rate limit")).then_some(60);
        let error = unavailable(format!("{status} for {asked_for}: {message}"));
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
