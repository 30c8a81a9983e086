//! Reads request bodies within limits on size, time and memory.

use axum::body::{Body, HttpBody};
use axum::http::HeaderMap;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::Limits;
use super::memory::{Budget, Share};
use super::plan_form::{self, Extra, PlanParts};
use crate::error::{Code, Error, Result};
use crate::gate::compute;
use crate::plan::unpack::{UnpackError, Unpacker, is_packed};
use crate::plan::{self, ReadError, Reading, stored};
use crate::source::SavedPlan;
use crate::value::DigestKey;

/// Smaller plans are read without moving to another thread.
const SMALL_PLAN: usize = 64 << 10;
/// How many times larger code, or the forms that a client sends, are in memory.
const SOURCE_GROWTH: usize = 10;
/// The most for a body that is neither a plan nor a webhook.
const FORM_BYTES: usize = 256 << 10;
/// GitHub sends no larger delivery.
const WEBHOOK_BYTES: usize = 25 << 20;
/// A client gets `client_timeout` for each pause, and this many of them for a whole body.
pub const PAUSES: u32 = 10;

pub struct Bodies {
    limits: Limits,
    plans: Budget,
    /// Apart from the rest, since anyone can send one.
    webhooks: Budget,
    forms: Budget,
    /// A decoder's own buffers take megabytes that no share counts.
    decoders: Semaphore,
}

fn busy() -> Error {
    Code::Busy.because("The service is reading as many large requests as its memory allows. Try again shortly.")
}

fn grow(share: &mut Share, bytes: usize) -> Result<()> {
    if share.grow(bytes) { Ok(()) } else { Err(busy()) }
}

fn announced_size(body: &Body, limit: usize) -> Result<usize> {
    let size = usize::try_from(body.size_hint().lower()).ok();
    size.filter(|size| *size <= limit).ok_or_else(|| too_large(limit))
}

fn invalid_plan(why: impl std::fmt::Display) -> Error {
    Code::InvalidPlan.because(why.to_string())
}

fn too_large(limit: usize) -> Error {
    Code::TooLarge.because(format!("This body is larger than the limit of {} KiB.", limit >> 10))
}

impl Bodies {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            plans: Budget::new(limits.memory_bytes),
            webhooks: Budget::new(4 * WEBHOOK_BYTES),
            forms: Budget::new(256 * FORM_BYTES),
            decoders: Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)),
        }
    }

    pub async fn small(&self, body: Body) -> Result<Vec<u8>> {
        self.receive(body, FORM_BYTES, &mut self.forms.share()).await
    }

    pub async fn webhook(&self, body: Body) -> Result<(Vec<u8>, Share<'_>)> {
        let mut share = self.webhooks.share();
        let bytes = self.receive(body, WEBHOOK_BYTES, &mut share).await?;
        Ok((bytes, share))
    }

    /// Keep the share for as long as the plan.
    pub async fn plan(&self, headers: &HeaderMap, body: Body, key: &DigestKey) -> Result<(Reading, Share<'_>)> {
        let mut share = self.plans.share();
        // Taken at once, or large uploads would each get a part and none would finish.
        grow(&mut share, announced_size(&body, self.limits.plan_bytes)?)?;
        let body = self.receive(body, self.limits.plan_bytes, &mut share).await?;
        let PlanParts { json, extra } = plan_form::split(headers, body).await?;
        let json = self.unpack(json, &mut share).await?;
        // What is built from a plan takes about as much again.
        grow(&mut share, json.len())?;
        let reading = match extra {
            None => compute(json.len() > SMALL_PLAN, || plan::read(json.into(), key)).map_err(invalid_plan)?,
            Some(Extra::Source(source)) => {
                let source = self.unpack(source, &mut share).await?;
                self.take_for_code(&mut share, source.len() * SOURCE_GROWTH)?;
                compute(json.len() + source.len() > SMALL_PLAN, || {
                    let saved = stored::decode_source(&source).map_err(|_| invalid_plan(ReadError::OtherSource))?;
                    plan::read_with(json.into(), Some(saved), key).map_err(invalid_plan)
                })?
            }
            Some(Extra::Saved(saved)) => {
                let saved = self.unpack(saved, &mut share).await?;
                // How much code it holds is not known before it is open, so only a few are read at once.
                let _decoder = self.decoders.acquire().await;
                let saved = compute(true, || SavedPlan::open(&saved, json.len())).map_err(invalid_plan)?;
                self.take_for_code(&mut share, saved.code_bytes() * SOURCE_GROWTH)?;
                grow(&mut share, json.len())?;
                compute(true, || saved.read(json.into(), None, key)).map_err(invalid_plan)?
            }
        };
        Ok((reading, share))
    }

    /// What the whole budget couldn't hold is refused for good, or the client would keep trying.
    fn take_for_code(&self, share: &mut Share, bytes: usize) -> Result<()> {
        if bytes > self.limits.memory_bytes / 2 {
            return Err(
                Code::TooLarge.because("This plan has too much code. Raise `limits.memory_mib`, or split the stack.")
            );
        }
        grow(share, bytes)
    }

    async fn receive(&self, mut body: Body, limit: usize, share: &mut Share<'_>) -> Result<Vec<u8>> {
        announced_size(&body, limit)?;
        let pause = self.limits.client_timeout;
        let deadline = Instant::now() + pause * PAUSES;
        let too_slow = |_| Code::TooSlow.because("The body arrived too slowly. Compress it, and try again.");
        let mut bytes = Vec::with_capacity(share.bytes());
        while let Some(frame) =
            timeout_at(deadline.min(Instant::now() + pause), body.frame()).await.map_err(too_slow)?
        {
            let frame = frame.map_err(|_| Code::InvalidRequest.because("The body broke off. Try again."))?;
            let Some(data) = frame.data_ref() else { continue };
            let total = bytes.len() + data.len();
            if total > limit {
                return Err(too_large(limit));
            }
            grow(share, total.saturating_sub(share.bytes()))?;
            bytes.extend_from_slice(data);
        }
        Ok(bytes)
    }

    /// Takes plain bytes too.
    async fn unpack(&self, packed: Vec<u8>, share: &mut Share<'_>) -> Result<Vec<u8>> {
        if !is_packed(&packed) {
            return Ok(packed);
        }
        let refused = |error| match error {
            UnpackError::Damaged => Code::InvalidPlan.because(error),
            UnpackError::TooLarge(_) => Code::TooLarge.because(error),
        };
        let _decoder = self.decoders.acquire().await;
        compute(true, || {
            let mut unpacker = Unpacker::new(packed, self.limits.plan_bytes).map_err(refused)?;
            while !unpacker.is_done() {
                grow(share, unpacker.step().map_err(refused)?)?;
            }
            Ok(unpacker.plain)
        })
    }
}
