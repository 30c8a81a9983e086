//! Undoes gzip or zstd, which their first bytes give away.

use std::io::{Cursor, Read};

const STEP: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error("This starts like gzip or zstd, but is damaged or cut short. Compress the plan again.")]
    Damaged,
    #[error("The plan is larger than the limit of {} MiB. Split the stack.", .0 >> 20)]
    TooLarge(usize),
}

pub fn is_packed(bytes: &[u8]) -> bool {
    matches!(bytes, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..])
}

/// Takes plain bytes too.
pub fn unpack(bytes: Vec<u8>, limit: usize) -> Result<Vec<u8>, UnpackError> {
    if !is_packed(&bytes) {
        return if bytes.len() > limit { Err(UnpackError::TooLarge(limit)) } else { Ok(bytes) };
    }
    let mut unpacker = Unpacker::new(bytes, limit)?;
    while !unpacker.is_done() {
        unpacker.step()?;
    }
    Ok(unpacker.plain)
}

/// Unpacks step by step, so that the caller can count the memory and choose the thread.
pub struct Unpacker {
    reader: Box<dyn Read + Send>,
    limit: usize,
    done: bool,
    pub plain: Vec<u8>,
}

impl Unpacker {
    pub fn new(packed: Vec<u8>, limit: usize) -> Result<Self, UnpackError> {
        let reader: Box<dyn Read + Send> = match packed[..] {
            [0x1f, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(Cursor::new(packed))),
            _ => Box::new(zstd::Decoder::with_buffer(Cursor::new(packed)).map_err(|_| UnpackError::Damaged)?),
        };
        Ok(Self { reader, limit, done: false, plain: Vec::new() })
    }

    pub fn is_done(&self) -> bool {
        self.done
    }

    /// Returns how many bytes it added.
    pub fn step(&mut self) -> Result<usize, UnpackError> {
        let read = self.reader.by_ref().take(STEP as u64).read_to_end(&mut self.plain);
        let read = read.map_err(|_| UnpackError::Damaged)?;
        self.done = read < STEP;
        if self.plain.len() > self.limit { Err(UnpackError::TooLarge(self.limit)) } else { Ok(read) }
    }
}
