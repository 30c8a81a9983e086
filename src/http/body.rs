//! Reads request bodies within limits on size, time, memory and processor use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::Limits;
use crate::error::{Code, Error, Result};
use crate::gate::compute;
use crate::plan::unpack::{UnpackError, is_packed, unpack};
use crate::plan::{self, Reading};
use crate::value::DigestKey;

/// Smaller bodies are read on the spot, and may use memory that larger ones must leave free.
const SMALL: usize = 64 << 10;
/// Larger plans take turns, so that a processor stays free for the rest.
const LARGE: usize = 8 << 20;
/// GitHub sends no larger delivery.
const WEBHOOK_BYTES: usize = 25 << 20;
/// A client gets `client_timeout` for each pause, and this many of them for a whole body.
pub const PAUSES: u32 = 10;

/// Memory that bodies may take. A request that finds too little is refused, not queued.
struct Pool {
    free: AtomicUsize,
    kept_for_small: usize,
}

/// A request's share of a [`Pool`], returned when dropped.
pub struct Share<'a> {
    pool: &'a Pool,
    bytes: usize,
}

impl Pool {
    fn new(bytes: usize) -> Self {
        Self { free: bytes.into(), kept_for_small: bytes / 16 }
    }
}

impl Share<'_> {
    fn grow(&mut self, bytes: usize) -> bool {
        let floor = if self.bytes + bytes > 4 * SMALL { self.pool.kept_for_small } else { 0 };
        let taken =
            self.pool.free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes).filter(|left| *left >= floor));
        self.bytes += if taken.is_ok() { bytes } else { 0 };
        taken.is_ok()
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.pool.free.fetch_add(self.bytes, Relaxed);
    }
}

pub struct Bodies {
    limits: Limits,
    plans: Pool,
    /// Apart from the rest, since anyone can send one.
    webhooks: Pool,
    /// Bodies that are neither plans nor webhooks.
    forms: Pool,
    large_turns: Semaphore,
    /// Unpacking a plan that isn't small takes megabytes that no share counts.
    decoders: Semaphore,
}

fn busy() -> Error {
    Code::Busy.because("The service is reading as many large requests as its memory allows. Try again shortly.")
}

impl Bodies {
    pub fn new(limits: Limits) -> Self {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let large_turns = Semaphore::new((processors - 1).clamp(1, 4));
        Self {
            limits,
            plans: Pool::new(limits.memory_bytes),
            webhooks: Pool::new(4 * WEBHOOK_BYTES),
            forms: Pool::new(1024 * SMALL),
            large_turns,
            decoders: Semaphore::new(processors),
        }
    }

    async fn read<'a>(&self, mut body: Body, limit: usize, pool: &'a Pool) -> Result<(Vec<u8>, Share<'a>)> {
        let too_large =
            || Code::TooLarge.because(format!("This body is larger than the limit of {} KiB.", limit >> 10));
        let too_slow = |_| Code::TooSlow.because("The body arrived too slowly. Compress it, and try again.");
        let announced =
            usize::try_from(body.size_hint().lower()).ok().filter(|bytes| *bytes <= limit).ok_or_else(too_large)?;
        let (pause, mut share) = (self.limits.client_timeout, Share { pool, bytes: 0 });
        // Taken at once, or large uploads would each get a part and none would finish. An unsigned
        // webhook gets only what it has really sent.
        if std::ptr::eq(pool, &self.plans) && !share.grow(announced) {
            return Err(busy());
        }
        let (mut bytes, deadline) = (Vec::with_capacity(share.bytes), Instant::now() + pause * PAUSES);
        while let Some(frame) =
            timeout_at(deadline.min(Instant::now() + pause), body.frame()).await.map_err(too_slow)?
        {
            let frame = frame.map_err(|_| Code::InvalidRequest.because("The body broke off. Try again."))?;
            let Some(data) = frame.data_ref() else { continue };
            let total = Some(bytes.len() + data.len()).filter(|total| *total <= limit).ok_or_else(too_large)?;
            if total > share.bytes && !share.grow(total - share.bytes) {
                return Err(busy());
            }
            bytes.extend_from_slice(data);
            if data.len() > SMALL {
                // From a fast client, megabytes would otherwise arrive before other requests get a turn.
                tokio::task::yield_now().await;
            }
        }
        Ok((bytes, share))
    }

    pub async fn small(&self, body: Body) -> Result<Vec<u8>> {
        Ok(self.read(body, 4 * SMALL, &self.forms).await?.0)
    }

    pub async fn webhook(&self, body: Body) -> Result<(Vec<u8>, Share<'_>)> {
        self.read(body, WEBHOOK_BYTES, &self.webhooks).await
    }

    /// Keep the share for as long as the plan.
    pub async fn plan(&self, body: Body, key: &DigestKey) -> Result<(Reading, Share<'_>)> {
        let limit = self.limits.plan_bytes;
        let (mut bytes, mut share) = self.read(body, limit, &self.plans).await?;
        if is_packed(&bytes) {
            let small = (bytes.len() <= SMALL).then(|| unpack(bytes.clone(), 4 * SMALL, |_| true).ok()).flatten();
            let unpacked = if let Some(plain) = small.filter(|plain| share.grow(plain.len())) {
                Ok(plain)
            } else {
                let _decoder = self.decoders.acquire().await;
                compute(true, || unpack(bytes, limit, |more| share.grow(more)))
            };
            bytes = unpacked.map_err(|error| match error {
                UnpackError::Damaged => Code::InvalidPlan.because(error),
                UnpackError::TooLarge(_) => Code::TooLarge.because(error),
                UnpackError::Refused => busy(),
            })?;
        }
        let _turn = if bytes.len() > LARGE { self.large_turns.acquire().await.ok() } else { None };
        // What is built from a plan takes about as much again.
        if !share.grow(bytes.len()) {
            return Err(busy());
        }
        let reading = compute(bytes.len() > SMALL, || plan::read(bytes.into(), key));
        Ok((reading.map_err(|error| Code::InvalidPlan.because(error))?, share))
    }
}
