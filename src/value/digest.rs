//! Keyed digests, which let values be compared without being kept.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::Value;

/// The first 128 bits of an HMAC-SHA256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 16]);

/// Two plans can be compared only if they were read with the same key.
#[derive(Clone)]
pub struct DigestKey(Hmac<Sha256>);

impl DigestKey {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    /// The key that everyone has, for digests that are made where the service's key is not.
    pub fn public() -> Self {
        Self::new(&[0; 32])
    }

    pub fn bytes(&self, bytes: &[u8]) -> Digest {
        finish(self.0.clone().chain_update(b"b").chain_update(bytes))
    }

    /// A secret scalar has the digest of the value that it stands for.
    pub fn value(&self, value: &Value) -> Digest {
        if let Value::Secret(secret) = value {
            return secret.digest;
        }
        let mut mac = self.0.clone();
        feed(&mut mac, value);
        finish(mac)
    }
}

fn finish(mac: Hmac<Sha256>) -> Digest {
    let mut digest = [0; 16];
    digest.copy_from_slice(&mac.finalize().into_bytes()[..16]);
    Digest(digest)
}

/// Stored plans hold digests of this encoding, so it must never change.
fn feed(mac: &mut Hmac<Sha256>, value: &Value) {
    let mut part = |tag: u8, length: usize, bytes: &[u8]| {
        mac.update(&[tag]);
        mac.update(&(length as u64).to_le_bytes());
        mac.update(bytes);
    };
    match value {
        Value::Null => part(b'0', 0, b""),
        Value::Unknown => part(b'?', 0, b""),
        Value::Bool(flag) => part(b'!', usize::from(*flag), b""),
        Value::Number(text) => part(b'#', text.len(), text.as_bytes()),
        Value::String(text) => part(b'"', text.len(), text.as_bytes()),
        Value::Secret(secret) => part(b'*', 16, &secret.digest.0),
        Value::Array(items) => {
            part(b'[', items.len(), b"");
            items.iter().for_each(|item| feed(mac, item));
        }
        Value::Object(fields) => {
            part(b'{', fields.len(), b"");
            for (key, field) in fields {
                feed(mac, &Value::String(key.clone()));
                feed(mac, field);
            }
        }
    }
}
