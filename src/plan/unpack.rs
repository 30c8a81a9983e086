//! Undoes gzip or zstd, which their first bytes give away.

use std::io::Read;

const STEP: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error("This starts like gzip or zstd, but is damaged or cut short. Compress the plan again.")]
    Damaged,
    #[error("The plan is larger than the limit of {} MiB. Split the stack.", .0 >> 20)]
    TooLarge(usize),
    /// The caller's `grow` said no.
    #[error("There is not enough memory for this plan just now.")]
    Refused,
}

pub fn is_packed(bytes: &[u8]) -> bool {
    matches!(bytes, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..])
}

/// `grow` is asked before each further step of so many bytes is kept.
pub fn unpack(bytes: Vec<u8>, limit: usize, mut grow: impl FnMut(usize) -> bool) -> Result<Vec<u8>, UnpackError> {
    let mut reader: Box<dyn Read> = match bytes[..] {
        _ if bytes.len() > limit => return Err(UnpackError::TooLarge(limit)),
        _ if !is_packed(&bytes) => return Ok(bytes),
        [0x1f, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(&bytes[..])),
        _ => Box::new(zstd::Decoder::with_buffer(&bytes[..]).map_err(|_| UnpackError::Damaged)?),
    };
    let mut plain = Vec::new();
    loop {
        match reader.by_ref().take(STEP).read_to_end(&mut plain).map_err(|_| UnpackError::Damaged)? {
            0 => return Ok(plain),
            _ if plain.len() > limit => return Err(UnpackError::TooLarge(limit)),
            read if !grow(read) => return Err(UnpackError::Refused),
            _ => {}
        }
    }
}
