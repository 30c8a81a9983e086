//! RSA keys for the App and for the OIDC issuer.

use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header};
use serde_json::{Value, json};

pub struct Key {
    pub pem: String,
    modulus: String,
}

const EXPONENT: &str = "AQAB";

pub static FIRST: LazyLock<Key> = LazyLock::new(Key::new);
pub static SECOND: LazyLock<Key> = LazyLock::new(Key::new);

impl Key {
    fn new() -> Self {
        let pair = KeyPair::generate(KeySize::Rsa2048).unwrap();
        let der = STANDARD.encode(pair.as_der().unwrap().as_ref());
        let lines: Vec<_> = der.as_bytes().chunks(64).map(|line| std::str::from_utf8(line).unwrap()).collect();
        let pem = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", lines.join("\n"));
        Self { pem, modulus: URL_SAFE_NO_PAD.encode(pair.public_key().modulus().big_endian_without_leading_zero()) }
    }

    pub fn jwk(&self, id: &str) -> Value {
        json!({ "kty": "RSA", "alg": "RS256", "use": "sig", "kid": id, "n": self.modulus, "e": EXPONENT })
    }

    pub fn sign(&self, id: &str, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::RS256);
        header.kid = Some(id.to_owned());
        jsonwebtoken::encode(&header, claims, &EncodingKey::from_rsa_pem(self.pem.as_bytes()).unwrap()).unwrap()
    }

    pub fn signed(&self, token: &str) -> bool {
        let key = DecodingKey::from_rsa_components(&self.modulus, EXPONENT).unwrap();
        jsonwebtoken::decode::<Value>(token, &key, &jsonwebtoken::Validation::new(Algorithm::RS256)).is_ok()
    }
}
