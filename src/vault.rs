//! Encrypts what is stored.
//!
//! The data keys derive from one random secret, which the master key only wraps. Rotating the
//! master key therefore rewrites one row, and digests of secrets stay comparable.

use std::cell::RefCell;

use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use zstd::bulk::Compressor;

use crate::error::{Error, Result};
use crate::value::DigestKey;

const VERSION: u8 = 1;

thread_local! {
    // Making one asks the processor for its features, which in a virtual machine takes longer than a small report.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a random source");
    bytes
}

/// 256 random bits, in hex.
pub fn random_token() -> String {
    hex::encode(random::<32>())
}

pub struct Vault {
    cipher: XChaCha20Poly1305,
    pub digests: DigestKey,
}

impl Vault {
    pub fn new(secret: &[u8; 32]) -> Self {
        let derive = |purpose: &str| -> [u8; 32] {
            let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
            mac.chain_update(purpose).finalize().into_bytes().into()
        };
        Self {
            cipher: XChaCha20Poly1305::new(&derive("encryption").into()),
            digests: DigestKey::new(&derive("digests")),
        }
    }

    /// Compresses and encrypts. `binding` names the row, so that a value can't be moved to another.
    pub fn seal(&self, binding: &[u8], plain: &[u8]) -> Vec<u8> {
        // Below level 1 zstd builds no Huffman table, which for a few sentences costs more than it saves.
        let level = if plain.len() < 512 { -1 } else { 3 };
        let compressed =
            COMPRESSOR.with_borrow_mut(|it| it.set_compression_level(level).and_then(|()| it.compress(plain)));
        let compressed = compressed.expect("compressing in memory can't fail");
        let nonce: [u8; 24] = random();
        let encrypted = self.cipher.encrypt(&nonce.into(), Payload { msg: &compressed, aad: binding });
        [&[VERSION][..], &nonce, &encrypted.expect("the message is far below the cipher's limit")].concat()
    }

    pub fn try_open(&self, binding: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, encrypted) = sealed.strip_prefix(&[VERSION])?.split_first_chunk()?;
        let compressed = self.cipher.decrypt(&XNonce::from(*nonce), Payload { msg: encrypted, aad: binding }).ok()?;
        zstd::decode_all(&compressed[..]).ok()
    }

    pub fn open(&self, binding: &[u8], sealed: &[u8]) -> Result<Vec<u8>> {
        self.try_open(binding, sealed).ok_or_else(|| Error::internal("a stored value does not decrypt"))
    }
}
