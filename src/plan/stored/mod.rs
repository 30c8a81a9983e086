//! The bytes that a plan is stored as: a version, then postcard.
//!
//! The types in `layout` are the format, so the in-memory ones can change freely. It also takes in [`super::Saved`],
//! [`super::Marks`], [`super::SecretIndex`] and the types of `value` as they are.

mod layout;

use layout::{Version1, Version2};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Exports, Plan, Saved};

const PLAN_VERSION: u8 = 2;
const EXPORTS_VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it has format version {0}, which is newer than this release; upgrade planparity")]
    Newer(u8),
    #[error("it is damaged")]
    Damaged,
}

pub fn encode(plan: &Plan) -> Vec<u8> {
    write(PLAN_VERSION, &Version2::from(plan))
}

pub fn decode(bytes: &[u8]) -> Result<Plan, DecodeError> {
    match bytes {
        [1, content @ ..] => Ok(read::<Version1>(content)?.into()),
        [PLAN_VERSION, content @ ..] => Ok(read::<Version2>(content)?.into()),
        [] | [0, ..] => Err(DecodeError::Damaged),
        [version, ..] => Err(DecodeError::Newer(*version)),
    }
}

/// What the client sends in place of a saved plan.
pub fn encode_source(saved: &Saved) -> Vec<u8> {
    write(PLAN_VERSION, saved)
}

/// A client of another version still gets an answer, from the JSON alone.
pub fn decode_source(bytes: &[u8]) -> Result<Saved, DecodeError> {
    match bytes {
        [PLAN_VERSION, content @ ..] => read(content),
        [] => Err(DecodeError::Damaged),
        _ => Ok(Saved::unreadable("another version of planparity read its saved plan")),
    }
}

pub fn encode_exports(exports: &Exports) -> Vec<u8> {
    write(EXPORTS_VERSION, &(&exports.variables, &exports.outputs))
}

pub fn decode_exports(bytes: &[u8]) -> Result<Exports, DecodeError> {
    match bytes {
        [EXPORTS_VERSION, content @ ..] => read(content).map(|(variables, outputs)| Exports { variables, outputs }),
        [] | [0, ..] => Err(DecodeError::Damaged),
        [version, ..] => Err(DecodeError::Newer(*version)),
    }
}

fn write(version: u8, content: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(content, vec![version]).expect("plans hold only types that postcard can write")
}

fn read<T: DeserializeOwned>(content: &[u8]) -> Result<T, DecodeError> {
    postcard::from_bytes(content).map_err(|_| DecodeError::Damaged)
}
