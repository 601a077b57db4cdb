//! Wires the parts together, runs them, and stops them in order.

mod certificate;
pub mod config;
mod mode;
mod process;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::certificate::Renewer;
use self::config::Serve;
use self::mode::Mode;
use self::process::{Signals, Tasks};
use crate::catalog::{Catalog, Timing};
use crate::identity::{Identities, Limits};
use crate::peering::hub::http;
use crate::peering::{Hubs, Peers};
use crate::ports::{Authenticator, Store};
use crate::server::auth::Sources;
use crate::server::{self, App, Cores};
use crate::telemetry::metrics::Metrics;
use crate::wire::peer::Installation;

/// Within the 30 s that Kubernetes and most service managers allow. What is cut short resumes.
const DRAIN_LIMIT: Duration = Duration::from_secs(25);

/// Runs until a signal, or until a part that it cannot do without stops.
pub async fn run(config: Serve) -> anyhow::Result<()> {
    process::allow_more_files();
    let needs_cluster = config.kubernetes || config.auth.token_review_audience.is_some();
    let cluster = if needs_cluster { Some(crate::backend::kube::client().await?) } else { None };
    let authenticator = Sources::open(&config.auth, cluster.clone())?;
    ensure!(
        authenticator.is_some() || config.listen.ip().is_loopback(),
        "--listen {} is beyond loopback, where anyone would be admin; add --token-file, \
         --oidc-issuer or --token-review-audience",
        config.listen
    );
    let tls = config.tls_cert.as_deref().zip(config.tls_key.as_deref());
    let mut tls = tls.map(|(certificate, key)| server::tls::open(certificate, key)).transpose()?;
    // Bound first, so that a client that comes early waits instead of being refused.
    let api_listener = bind("--listen", config.listen).await;
    let admin_listener = bind("--admin-listen", config.admin_listen).await;
    let (mode, store) = Mode::open(&config, cluster).await?;
    // Only now, as the store's refusal says more about a second start.
    let (api_listener, admin_listener) = (api_listener?, admin_listener?);
    #[cfg(feature = "store-faults")]
    let store = crate::backend::store_faults::intercept(store);

    let mut signals = Signals::new()?;
    let app = assemble(&config, store, authenticator);
    let mut tasks = Tasks::default();
    if let (Mode::Cluster(cluster), false) = (&mode, config.tls_names.is_empty()) {
        let renewer = Renewer::start(cluster.clone(), &config).await?;
        tls = Some(renewer.acceptor.clone());
        tasks.spawn("the renewal of certificates", renewer.run());
    }
    let background = mode.start(&app, &mut tasks).await?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        installation = app.peers.installation.id,
        api = %api_listener.local_addr()?,
        admin = %admin_listener.local_addr()?,
        "listening",
    );

    let mut background = tokio::spawn(background);
    let (routes, never) = (server::admin(app.clone()).into(), CancellationToken::new());
    tasks.spawn(
        "the admin server",
        server::serve(admin_listener, None, routes, Cores::current(), never),
    );
    let (routes, cores) = (server::api(app.clone(), &config.cors_origins), Cores::start()?);
    let mut api =
        tokio::spawn(server::serve(api_listener, tls, routes, cores, app.draining.clone()));

    let outcome = tokio::select! {
        () = signals.next() => Ok(()),
        error = tasks.failure() => Err(error),
        _ = &mut background => bail!("the background work stopped"),
        _ = &mut api => bail!("the API's server stopped"),
    };
    info!("draining");
    app.draining.cancel();
    let drain = async {
        background.await?;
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

fn assemble(config: &Serve, store: Arc<dyn Store>, authenticator: Option<Sources>) -> Arc<App> {
    let metrics = Arc::new(Metrics::default());
    let timing = Timing {
        refresh_interval: config.refresh_interval,
        max_stale: config.max_stale,
        health_threshold: config.health_threshold,
    };
    let limits = Limits {
        abandon_after: config.abandon_after,
        drift_check_interval: config.audit_interval,
        creations_per_minute: config.creations_per_minute,
    };
    let catalog = Arc::new(Catalog::new(metrics.clone(), timing));
    let id = store.installation().to_owned();
    let unnamed = || format!("regiond-{}", id.chars().take(8).collect::<String>());
    let installation =
        Installation { name: config.installation_name.clone().unwrap_or_else(unnamed), id };
    let connector = Box::new(http::Http);
    Arc::new(App {
        hubs: Hubs::new(installation.clone(), catalog.clone(), store.clone()),
        peers: Arc::new(Peers::new(
            installation,
            connector,
            catalog.clone(),
            metrics.clone(),
            timing,
        )),
        identities: Arc::new(Identities::new(store, catalog.clone(), metrics.clone(), limits)),
        catalog,
        metrics,
        authenticator: authenticator.map(|sources| Arc::new(sources) as Arc<dyn Authenticator>),
        leading: AtomicBool::new(false),
        draining: CancellationToken::new(),
    })
}

async fn bind(flag: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address}; choose another {flag}"))
}
