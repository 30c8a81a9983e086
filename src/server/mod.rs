//! `planparity serve`: puts the parts together, and takes them down in order.

mod allocator;
pub mod cluster;
mod keys;
mod listener;
pub mod settings;

use std::io::IsTerminal;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use cluster::Cluster;
use secrecy::ExposeSecret;
use settings::Settings;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::gate::{self, Gate};
use crate::github::{App, Credentials, Hosts, oidc};
use crate::store::Store;
use crate::store::signals::{Listener, Signal};
use crate::{http, jobs, web};

/// Under the 30 seconds that Kubernetes allows by default.
const DRAIN_TIME: Duration = Duration::from_secs(25);

fn seconds(count: NonZeroU32) -> Duration {
    Duration::from_secs(count.get().into())
}

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    allocator::keep_memory_low();
    start_logging(&settings.log)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = tokio::net::TcpListener::bind(settings.listen).await;
    let listener = listener
        .with_context(|| format!("can't listen on {}. Set PLANPARITY_LISTEN to a free address", settings.listen))?;
    let address = listener.local_addr()?;
    let (mut cluster, data_dir, database) = match &settings.database_url {
        Some(url) => (
            None,
            None,
            url.expose_secret().parse().ok().context("DATABASE_URL is not like postgres://USER:PASSWORD@HOST/NAME")?,
        ),
        None => {
            let data_dir = std::path::absolute(data_dir(&settings)?)?;
            let cluster = Cluster::start(&data_dir, settings.postgres_bin.as_deref()).await?;
            let options = cluster.options();
            (Some(cluster), Some(data_dir), options)
        }
    };
    let [token_file, key_file] = ["admin-token", "master-key"].map(|name| data_dir.as_ref().map(|dir| dir.join(name)));
    let admin_token = keys::secret(settings.admin_token.as_ref(), "PLANPARITY_ADMIN_TOKEN", token_file.as_deref())?;
    let master_key = keys::secret(settings.master_key.as_ref(), "PLANPARITY_MASTER_KEY", key_file.as_deref())?;
    if admin_token.expose_secret().len() < 20 {
        tracing::warn!("the admin token is short enough to guess. Make one with `openssl rand -hex 32`");
    }
    // One more for the connection that listens for signals.
    let store =
        Store::open(database, settings.database_connections.get() + 1).await.context("can't open the database")?;
    let vault = keys::open_vault(&store, &master_key, settings.previous_master_key.as_ref()).await?;

    let options = gate_options(&settings, format!("http://{address}"));
    let audience = settings.oidc.audience.clone().unwrap_or_else(|| options.public_url.clone());
    let verifier = oidc::Verifier::new(options.hosts.oidc_issuer.clone(), audience)?;
    let app = credentials(&settings.github)?.map(|credentials| App::new(credentials, &options.hosts)).transpose()?;
    let gate = Arc::new(Gate::new(store, vault, options, app));
    gate.apps.load().await?;
    jobs::start(&gate).await?;

    let (stop, limits) = (CancellationToken::new(), &settings.limits);
    let limits = http::Limits {
        plan_bytes: (limits.plan_mib.get() as usize) << 20,
        memory_bytes: (limits.memory_mib.get() as usize) << 20,
        requests_per_second: limits.requests_per_second,
        client_timeout: seconds(limits.client_timeout_seconds),
    };
    let schedule = jobs::Schedule {
        reconcile: seconds(settings.github.reconcile_seconds),
        retention: Duration::from_hours(24) * settings.retention_days.into(),
        lease: seconds(settings.github.job_lease_seconds),
    };
    let service =
        Arc::new(http::Service::new(gate.clone(), admin_token.expose_secret(), verifier, limits, stop.clone()));
    let requests = tokio::spawn(listener::serve(
        listener,
        http::router(service, web::routes()),
        limits.client_timeout,
        stop.clone(),
    ));
    let workers = tokio::spawn(jobs::run(gate.clone(), schedule, stop.clone()));

    println!("planparity is listening on http://{address}");
    match token_file.filter(|_| settings.admin_token.is_none()) {
        Some(file) => println!("The admin token is in {}", file.display()),
        None => println!("The admin token is the one in the settings."),
    }
    let ended = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        failure = watch(&gate, cluster.as_mut()) => Err(failure),
    };
    tracing::info!("draining");
    stop.cancel();
    if tokio::time::timeout(DRAIN_TIME, async { drop(tokio::join!(requests, workers)) }).await.is_err() {
        tracing::warn!("some requests or jobs did not end in time");
    }
    ended
}

/// Relays signals between replicas, through outages too. Returns if the private cluster stops.
async fn watch(gate: &Gate, mut cluster: Option<&mut Cluster>) -> anyhow::Error {
    loop {
        let _ = relay_signals(gate).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        if let Some(Err(failure)) = cluster.as_mut().map(|cluster| cluster.ensure_running()) {
            return failure;
        }
    }
}

/// Passes the signals of all replicas on to this one. Returns only when the database fails.
async fn relay_signals(gate: &Gate) -> crate::error::Result<()> {
    let mut listener = Listener::new(&gate.store).await?;
    gate.apps.load().await?;
    loop {
        match listener.next().await? {
            Signal::App => gate.apps.load().await?,
            Signal::Repository(id) => gate.notifier.wake_checks_of(id),
        }
    }
}

/// JSON lines, unless a person is watching.
fn start_logging(filter: &str) -> anyhow::Result<()> {
    let filter = tracing_subscriber::EnvFilter::try_new(format!("sqlx=warn,{filter}"))
        .context("`log` is not a filter like info")?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    if std::io::stderr().is_terminal() {
        logs.init()
    } else {
        logs.json().flatten_event(true).with_span_list(false).init()
    }
    Ok(())
}

fn data_dir(settings: &Settings) -> anyhow::Result<PathBuf> {
    Ok(match (&settings.data_dir, std::env::home_dir()) {
        (Some(given), _) => given.clone(),
        _ if nix::unistd::Uid::effective().is_root() => "/var/lib/planparity".into(),
        (None, Some(home)) => home.join(".local/share/planparity"),
        (None, None) => bail!("there is no home directory. Set PLANPARITY_DATA_DIR"),
    })
}

fn gate_options(settings: &Settings, local_url: String) -> gate::Options {
    let github = &settings.github;
    let derived = Hosts::from_api(github.api_url.clone());
    let oidc_issuer =
        settings.oidc.issuer.as_ref().map_or(derived.oidc_issuer, |it| it.trim_end_matches('/').to_owned());
    gate::Options {
        public_url: settings.public_url.as_ref().map_or(local_url, |url| url.origin().ascii_serialization()),
        hosts: Hosts { api: derived.api, web: github.web_url.clone().unwrap_or(derived.web), oidc_issuer },
        policy: settings.policy_file(),
        publish_delay: Duration::from_millis(github.publish_delay_ms.into()),
        direct_push_delay: Duration::from_secs(github.direct_push_seconds.into()),
        give_up_after: seconds(github.give_up_seconds),
    }
}

/// Those of an existing App, which win over what the set-up page stored.
fn credentials(github: &settings::GitHub) -> anyhow::Result<Option<Credentials>> {
    let webhook_secret = github.webhook_secret.as_ref().map(ExposeSecret::expose_secret).filter(|it| !it.is_empty());
    match (github.app_id, &github.private_key_file, webhook_secret) {
        (None, None, None) => Ok(None),
        (Some(id), Some(file), Some(webhook_secret)) => Ok(Some(Credentials {
            id,
            pem: std::fs::read_to_string(file).with_context(|| format!("can't read {}", file.display()))?,
            webhook_secret: webhook_secret.to_owned(),
            client_id: github.client_id.clone(),
            client_secret: github.client_secret.as_ref().map(|secret| secret.expose_secret().to_owned()),
        })),
        _ => bail!(
            "an existing App needs all of PLANPARITY_GITHUB_APP_ID, PLANPARITY_GITHUB_PRIVATE_KEY_FILE and \
             PLANPARITY_GITHUB_WEBHOOK_SECRET"
        ),
    }
}
