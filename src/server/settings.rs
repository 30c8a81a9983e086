//! The server's settings: a TOML file, overridden by the environment.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use crate::policy::{PolicyFile, Section, describe_toml_error};
use crate::rules::Rule;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: SocketAddr,
    pub public_url: Option<Url>,
    pub database_url: Option<SecretString>,
    pub database_connections: NonZeroU32,
    pub data_dir: Option<PathBuf>,
    pub postgres_bin: Option<PathBuf>,
    pub admin_token: Option<SecretString>,
    pub master_key: Option<SecretString>,
    pub previous_master_key: Option<SecretString>,
    pub retention_days: u16,
    pub log: String,
    pub github: GitHub,
    pub oidc: Oidc,
    pub limits: Limits,
    policy: Vec<Section>,
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GitHub {
    pub api_url: Url,
    pub web_url: Option<Url>,
    pub app_id: Option<u64>,
    pub private_key_file: Option<PathBuf>,
    pub webhook_secret: Option<SecretString>,
    pub client_id: Option<String>,
    pub client_secret: Option<SecretString>,
    pub publish_delay_ms: u32,
    pub direct_push_seconds: u32,
    pub give_up_seconds: NonZeroU32,
    pub reconcile_seconds: NonZeroU32,
    pub job_lease_seconds: NonZeroU32,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Oidc {
    pub issuer: Option<String>,
    pub audience: Option<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub plan_mib: NonZeroU32,
    pub memory_mib: NonZeroU32,
    pub requests_per_second: NonZeroU32,
    pub client_timeout_seconds: NonZeroU32,
}

const fn positive(number: u32) -> NonZeroU32 {
    NonZeroU32::new(number).unwrap()
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8080).into(),
            public_url: None,
            database_url: None,
            database_connections: positive(16),
            data_dir: None,
            postgres_bin: None,
            admin_token: None,
            master_key: None,
            previous_master_key: None,
            retention_days: 90,
            log: "info".to_owned(),
            github: GitHub::default(),
            oidc: Oidc::default(),
            limits: Limits::default(),
            policy: Vec::new(),
            rule: Vec::new(),
        }
    }
}

impl Default for GitHub {
    fn default() -> Self {
        Self {
            api_url: "https://api.github.com".parse().expect("this is a URL"),
            web_url: None,
            app_id: None,
            private_key_file: None,
            webhook_secret: None,
            client_id: None,
            client_secret: None,
            publish_delay_ms: 2000,
            direct_push_seconds: 120,
            give_up_seconds: positive(240),
            reconcile_seconds: positive(300),
            job_lease_seconds: positive(60),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let (plan_mib, memory_mib) = (positive(256), positive(1024));
        Self { plan_mib, memory_mib, requests_per_second: positive(20_000), client_timeout_seconds: positive(30) }
    }
}

/// Each variable, and the setting that it overrides.
pub const VARIABLES: [(&str, &str); 18] = [
    ("DATABASE_URL", "database_url"),
    ("PLANPARITY_LISTEN", "listen"),
    ("PLANPARITY_PUBLIC_URL", "public_url"),
    ("PLANPARITY_DATA_DIR", "data_dir"),
    ("PLANPARITY_POSTGRES_BIN", "postgres_bin"),
    ("PLANPARITY_ADMIN_TOKEN", "admin_token"),
    ("PLANPARITY_MASTER_KEY", "master_key"),
    ("PLANPARITY_PREVIOUS_MASTER_KEY", "previous_master_key"),
    ("PLANPARITY_LOG", "log"),
    ("PLANPARITY_GITHUB_API_URL", "github.api_url"),
    ("PLANPARITY_GITHUB_WEB_URL", "github.web_url"),
    ("PLANPARITY_GITHUB_APP_ID", "github.app_id"),
    ("PLANPARITY_GITHUB_PRIVATE_KEY_FILE", "github.private_key_file"),
    ("PLANPARITY_GITHUB_WEBHOOK_SECRET", "github.webhook_secret"),
    ("PLANPARITY_GITHUB_CLIENT_ID", "github.client_id"),
    ("PLANPARITY_GITHUB_CLIENT_SECRET", "github.client_secret"),
    ("PLANPARITY_OIDC_ISSUER", "oidc.issuer"),
    ("PLANPARITY_OIDC_AUDIENCE", "oidc.audience"),
];

/// The client's variables, and those that Kubernetes sets for a service of this name.
fn is_foreign(variable: &str) -> bool {
    let name = variable.trim_start_matches("PLANPARITY_");
    ["URL", "TOKEN", "TOOL", "STACK", "CONFIG"].contains(&name)
        || ["SERVICE_HOST", "SERVICE_PORT", "PORT_"].iter().any(|part| name.contains(part))
        || std::env::var(variable).is_ok_and(|value| name.ends_with("PORT") && value.starts_with("tcp://"))
}

impl Settings {
    pub fn load(file: Option<&Path>) -> anyhow::Result<Self> {
        let mut table = toml::Table::new();
        if let Some(file) = file {
            let bytes = std::fs::read(file).with_context(|| format!("can't read {}", file.display()))?;
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            let invalid = |error| anyhow!("{}: {}", file.display(), describe_toml_error(&text, &error));
            // Read alone first, so that an error can name its line.
            toml::from_str::<Self>(&text).map_err(invalid)?;
            table = text.parse().map_err(invalid)?;
        }
        for (variable, value) in std::env::vars_os() {
            let (variable, value) = (variable.to_string_lossy(), value.to_string_lossy());
            match VARIABLES.iter().find(|(name, _)| *name == variable) {
                // Compose and Helm pass an unset value as an empty one.
                Some(_) if value.trim().is_empty() => {}
                Some((_, setting)) => {
                    set(&mut table, setting, value.trim());
                    let settings = table.clone().try_into::<Self>();
                    settings.map_err(|error| anyhow!("{variable} is not valid: {}", error.message()))?;
                }
                None if variable.starts_with("PLANPARITY_") && !is_foreign(&variable) => {
                    bail!("{variable} is not a setting. docs/setup.md lists them.")
                }
                None => {}
            }
        }
        let settings: Self = table.try_into()?;
        settings.policy_file().validate().map_err(|problem| anyhow!("in the configuration, {problem}"))?;
        let Limits { plan_mib, memory_mib, .. } = settings.limits;
        ensure!(
            memory_mib.get() / 3 >= plan_mib.get(),
            "limits.memory_mib must be at least three times limits.plan_mib"
        );
        let is_root =
            |url: &Url| matches!(url.scheme(), "http" | "https") && url.path() == "/" && url.query().is_none();
        ensure!(
            settings.public_url.as_ref().is_none_or(is_root),
            "public_url must be like https://planparity.example.com, with no path"
        );
        Ok(settings)
    }

    pub fn policy_file(&self) -> PolicyFile {
        PolicyFile { policy: self.policy.clone(), rule: self.rule.clone() }
    }
}

fn set(table: &mut toml::Table, setting: &str, value: &str) {
    let number = value.parse::<i64>().ok().filter(|_| setting == "github.app_id");
    let value = number.map_or_else(|| value.into(), toml::Value::from);
    match setting.split_once('.') {
        Some((section, name)) => {
            let section = table.entry(section).or_insert_with(|| toml::Table::new().into());
            section.as_table_mut().map(|section| section.insert(name.to_owned(), value))
        }
        None => Some(table.insert(setting.to_owned(), value)),
    };
}
