//! The admin token, the master key, and the data key that it wraps.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, bail};
use secrecy::{ExposeSecret, SecretString};

use crate::store::audit::{self, About};
use crate::store::{Store, credentials};
use crate::vault::{Vault, random, random_token};

const BINDING: &[u8] = b"keyring";

/// The given secret or, with a private cluster, the one that was generated into `file`.
pub fn secret(given: Option<&SecretString>, variable: &str, file: Option<&Path>) -> anyhow::Result<SecretString> {
    if let Some(given) = given.filter(|given| !given.expose_secret().is_empty()) {
        return Ok(given.clone());
    }
    let Some(file) = file else {
        bail!("with DATABASE_URL, {variable} must be set. Make one with `openssl rand -hex 32`")
    };
    if !file.exists() {
        // Written whole or not at all: half a master key would lock the data away.
        let fresh = file.with_extension("new");
        let mut out = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&fresh)?;
        writeln!(out, "{}", random_token())?;
        out.sync_all()?;
        std::fs::rename(fresh, file)?;
        file.parent().map(|folder| std::fs::File::open(folder)?.sync_all()).transpose()?;
    }
    let text = std::fs::read_to_string(file).with_context(|| format!("can't read {}", file.display()))?;
    anyhow::ensure!(!text.trim().is_empty(), "{} is empty. Restore it, or set {variable}", file.display());
    Ok(text.trim().into())
}

fn wrapper(key: &SecretString, variable: &str) -> anyhow::Result<Vault> {
    let mut bytes = [0; 32];
    let decoded = hex::decode_to_slice(key.expose_secret(), &mut bytes).ok();
    decoded.with_context(|| format!("{variable} must be 64 hex digits. Make one with `openssl rand -hex 32`"))?;
    Ok(Vault::new(&bytes))
}

/// Opens the data key, making it on first use. With `previous`, this also rotates the master key.
pub async fn open_vault(
    store: &Store,
    master: &SecretString,
    previous: Option<&SecretString>,
) -> anyhow::Result<Vault> {
    let master = wrapper(master, "PLANPARITY_MASTER_KEY")?;
    let previous = previous.map(|key| wrapper(key, "PLANPARITY_PREVIOUS_MASTER_KEY")).transpose()?;
    let mut tx = store.begin().await?;
    let wrapped = credentials::wrapped_key(&mut tx, &master.seal(BINDING, &random::<32>())).await?;
    let secret = match (master.try_open(BINDING, &wrapped), previous.and_then(|key| key.try_open(BINDING, &wrapped))) {
        (Some(secret), _) => secret,
        (None, Some(secret)) => {
            credentials::rewrap_key(&mut tx, &master.seal(BINDING, &secret)).await?;
            audit::record(&mut tx, "admin", "master_key.rotated", About::default(), "").await?;
            secret
        }
        (None, None) => bail!(
            "the master key is not the one that this database was encrypted with. Set PLANPARITY_MASTER_KEY to that \
             key or, to rotate it, set PLANPARITY_PREVIOUS_MASTER_KEY to it"
        ),
    };
    tx.commit().await?;
    Ok(Vault::new(secret[..].try_into()?))
}
