//! Reads request bodies within limits on size, time, memory and processor use.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::Limits;
use super::memory::{Pool, Share};
use crate::error::{Code, Error, Result};
use crate::gate::compute;
use crate::plan::unpack::{UnpackError, Unpacker, is_packed};
use crate::plan::{self, Reading};
use crate::value::DigestKey;

/// Smaller bodies are read on the spot.
const SMALL: usize = 64 << 10;
/// Larger bodies take turns to be received, unpacked and read, so that a processor stays free for the rest.
const LARGE: usize = 8 << 20;
/// How long a client has a turn for sending so many bytes. A slow one goes on without, and holds up nobody.
const SENDING_TURN: Duration = Duration::from_millis(20);
/// GitHub sends no larger delivery.
const WEBHOOK_BYTES: usize = 25 << 20;
/// A client gets `client_timeout` for each pause, and this many of them for a whole body.
pub const PAUSES: u32 = 10;

pub struct Bodies {
    limits: Limits,
    plans: Pool,
    /// Apart from the rest, since anyone can send one.
    webhooks: Pool,
    /// Bodies that are neither plans nor webhooks.
    forms: Pool,
    large_turns: Arc<Semaphore>,
    /// Plans that are partly unpacked and wait for a turn. Too many would leave no memory for any to finish.
    half_unpacked: Semaphore,
    /// Unpacking a plan that isn't small takes megabytes that no share counts.
    decoders: Semaphore,
}

fn busy() -> Error {
    Code::Busy.because("The service is reading as many large requests as its memory allows. Try again shortly.")
}

impl Bodies {
    pub fn new(limits: Limits) -> Self {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let large_turns = Arc::new(Semaphore::new((processors - 1).clamp(1, 4)));
        Self {
            limits,
            plans: Pool::for_plans(limits.memory_bytes),
            webhooks: Pool::new(4 * WEBHOOK_BYTES),
            forms: Pool::new(1024 * SMALL),
            large_turns,
            half_unpacked: Semaphore::new(1 + limits.memory_bytes / (16 * LARGE)),
            decoders: Semaphore::new(processors),
        }
    }

    async fn read<'a>(&self, mut body: Body, limit: usize, pool: &'a Pool) -> Result<(Vec<u8>, Share<'a>)> {
        let too_large =
            || Code::TooLarge.because(format!("This body is larger than the limit of {} KiB.", limit >> 10));
        let too_slow = |_| Code::TooSlow.because("The body arrived too slowly. Compress it, and try again.");
        let announced =
            usize::try_from(body.size_hint().lower()).ok().filter(|bytes| *bytes <= limit).ok_or_else(too_large)?;
        let (pause, mut share) = (self.limits.client_timeout, pool.share());
        // Taken at once, or large uploads would each get a part and none would finish. An unsigned
        // webhook gets only what it has really sent.
        if pool.for_plans && !share.grow(announced) {
            return Err(busy());
        }
        let mut turn = None;
        let (mut bytes, mut deadline) = (Vec::with_capacity(share.bytes()), Instant::now() + pause * PAUSES);
        while let Some(frame) =
            timeout_at(deadline.min(Instant::now() + pause), body.frame()).await.map_err(too_slow)?
        {
            let frame = frame.map_err(|_| Code::InvalidRequest.because("The body broke off. Try again."))?;
            let Some(data) = frame.data_ref() else { continue };
            let total = Some(bytes.len() + data.len()).filter(|total| *total <= limit).ok_or_else(too_large)?;
            if total > share.bytes() && !share.grow(total - share.bytes()) {
                return Err(busy());
            }
            if pool.for_plans && total / LARGE > bytes.len() / LARGE {
                drop(turn.take());
                let asked = Instant::now();
                turn = Some(self.sending_turn().await);
                deadline += asked.elapsed();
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

    async fn sending_turn(&self) -> AbortOnDropHandle<()> {
        let turn = self.large_turns.clone().acquire_owned().await;
        AbortOnDropHandle::new(tokio::spawn(async {
            tokio::time::sleep(SENDING_TURN).await;
            drop(turn);
        }))
    }

    /// The size shows only on the way, so this moves from the spot, to a decoder, to a turn.
    async fn unpack(&self, packed: Vec<u8>, share: &mut Share<'_>) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>)> {
        let refused = |error| match error {
            UnpackError::Damaged => Code::InvalidPlan.because(error),
            UnpackError::TooLarge(_) => Code::TooLarge.because(error),
        };
        // Empty blocks unpack to nothing, so even the first step of a long body may take long.
        let is_short = packed.len() <= SMALL;
        let mut unpacker = Unpacker::new(packed, self.limits.plan_bytes).map_err(refused)?;
        // True if there is more.
        let mut unpack_past = |bytes: usize| {
            while !unpacker.is_done() && unpacker.plain.len() <= bytes {
                if !share.grow(unpacker.step().map_err(refused)?) {
                    return Err(busy());
                }
            }
            Ok(!unpacker.is_done())
        };
        if is_short && !unpack_past(0)? {
            return Ok((unpacker.plain, None));
        }
        let decoder = self.decoders.acquire().await;
        if !compute(true, || unpack_past(LARGE))? {
            return Ok((unpacker.plain, None));
        }
        let seat = self.half_unpacked.acquire().await;
        drop(decoder);
        let turn = self.large_turns.acquire().await.ok();
        drop(seat);
        compute(true, || unpack_past(usize::MAX))?;
        Ok((unpacker.plain, turn))
    }

    /// Keep the share for as long as the plan.
    pub async fn plan(&self, body: Body, key: &DigestKey) -> Result<(Reading, Share<'_>)> {
        let (bytes, mut share) = self.read(body, self.limits.plan_bytes, &self.plans).await?;
        let (bytes, _turn) = match (is_packed(&bytes), bytes.len()) {
            (true, _) => self.unpack(bytes, &mut share).await?,
            (false, ..=LARGE) => (bytes, None),
            (false, _) => (bytes, self.large_turns.acquire().await.ok()),
        };
        // What is built from a plan takes about as much again.
        if !share.grow(bytes.len()) {
            return Err(busy());
        }
        let reading = compute(bytes.len() > SMALL, || plan::read(bytes.into(), key));
        Ok((reading.map_err(|error| Code::InvalidPlan.because(error))?, share))
    }
}
