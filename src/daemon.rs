//! Wires the parts together, runs them, and stops them in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::auth::TokenFile;
use crate::catalog::{Catalog, Timing};
use crate::config::Serve;
use crate::http::{self, App};
use crate::identity::{Identities, Limits};
use crate::openstack::OpenStack;
use crate::ports::{Authenticator, Store};
use crate::standalone::{EmbeddedStore, Folder};
use crate::telemetry::logs;
use crate::telemetry::metrics::Metrics;

/// Within the 30 s that Kubernetes and most service managers allow. What is cut short resumes.
const DRAIN_LIMIT: Duration = Duration::from_secs(25);

/// Runs until a signal, or until a part that it cannot do without stops.
pub async fn run(config: Serve) -> anyhow::Result<()> {
    logs::init(config.log_level, config.log_format);
    let mut signals = Signals::new()?;
    let mut tasks = Tasks::default();

    let authenticator = authenticator(&config, &mut tasks)?;
    let folder = Folder::open(&config.config)?;
    let installation = config.installation_id.map(|id| id.to_string());
    let store: Arc<dyn Store> =
        Arc::new(EmbeddedStore::open(&config.state, installation.as_deref())?);
    #[cfg(feature = "store-faults")]
    let store = crate::store_faults::intercept(store);
    let api_listener = bind("--listen", config.listen).await?;
    let admin_listener = bind("--admin-listen", config.admin_listen).await?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        installation = store.installation(),
        api = %api_listener.local_addr()?,
        admin = %admin_listener.local_addr()?,
        "listening",
    );

    let app = assemble(&config, store, authenticator);
    let (declare, declared) = mpsc::channel(1);
    let (catalog, identities) = (app.catalog.clone(), app.identities.clone());
    tasks.spawn("the folder watcher", folder.watch(declare));
    tasks.spawn("the catalog", async move { catalog.follow(declared).await });
    tasks.spawn("the chores", async move {
        futures::future::join(identities.do_chores(), identities.audit_periodically()).await
    });
    let probes = http::serve(admin_listener, http::admin(app.clone()), CancellationToken::new());
    tasks.spawn("the admin server", probes);
    let api = tokio::spawn(http::serve(api_listener, http::api(app.clone()), app.draining.clone()));

    let outcome = tokio::select! {
        () = signals.next() => Ok(()),
        error = tasks.failure() => Err(error),
    };
    info!("draining");
    app.draining.cancel();
    let drain = async {
        api.await?;
        app.identities.drain().await;
        outcome
    };
    tokio::select! {
        drained = tokio::time::timeout(DRAIN_LIMIT, drain) => {
            drained.context("stopped with work unfinished; the next start resumes it")?
        }
        () = signals.next() => bail!("stopped by a second signal; the next start resumes any work"),
    }
}

fn assemble(
    config: &Serve,
    store: Arc<dyn Store>,
    authenticator: Option<Arc<dyn Authenticator>>,
) -> Arc<App> {
    let metrics = Arc::new(Metrics::default());
    let timing = Timing { refresh_interval: config.refresh_interval, max_stale: config.max_stale };
    let limits = Limits {
        abandon_after: config.abandon_after,
        audit_interval: config.audit_interval,
        creations_per_minute: config.creations_per_minute,
    };
    let connector = Arc::new(OpenStack::new(metrics.clone()));
    let catalog = Arc::new(Catalog::new(connector, metrics.clone(), timing));
    let identities = Arc::new(Identities::new(store, catalog.clone(), metrics.clone(), limits));
    Arc::new(App {
        catalog,
        identities,
        metrics,
        authenticator,
        draining: CancellationToken::new(),
    })
}

fn authenticator(
    config: &Serve,
    tasks: &mut Tasks,
) -> anyhow::Result<Option<Arc<dyn Authenticator>>> {
    let Some(path) = &config.token_file else {
        ensure!(
            config.listen.ip().is_loopback(),
            "--listen {} is beyond loopback, where anyone would be admin; add --token-file",
            config.listen
        );
        return Ok(None);
    };
    let tokens = Arc::new(TokenFile::open(path)?);
    tasks.spawn("the token file watcher", tokens.clone().watch());
    Ok(Some(tokens))
}

async fn bind(flag: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address}; choose another {flag}"))
}

/// Tasks that must run for as long as the process does.
#[derive(Default)]
struct Tasks(JoinSet<&'static str>);

impl Tasks {
    fn spawn(&mut self, name: &'static str, task: impl Future + Send + 'static) {
        self.0.spawn(async move {
            task.await;
            name
        });
    }

    /// Waits for the first to end. Limping on without it would hide the fault.
    async fn failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(Ok(name)) => anyhow!("{name} stopped"),
            Some(Err(error)) => error.into(),
            None => std::future::pending().await,
        }
    }
}

/// SIGTERM and SIGINT.
struct Signals(Signal, Signal);

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
