//! The bytes that a plan is stored as: a version, then postcard.

use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it has format version {0}, and this release reads up to {VERSION}; upgrade planparity")]
    Newer(u8),
    #[error("it is damaged")]
    Damaged,
}

pub fn encode(content: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(content, vec![VERSION]).expect("plans hold only types that postcard can write")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    match bytes.split_first() {
        Some((&VERSION, content)) => postcard::from_bytes(content).map_err(|_| DecodeError::Damaged),
        Some((&version, _)) if version > VERSION => Err(DecodeError::Newer(version)),
        _ => Err(DecodeError::Damaged),
    }
}
