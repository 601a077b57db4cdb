//! Wires the parts together, runs them, and stops them in order.

mod certificate;
pub mod config;
mod leader;
mod process;
mod replicas;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::future::join;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::certificate::Renewer;
use self::config::Serve;
use self::process::{Signals, Tasks};
use crate::backend::kube::{Authority, KubeBackend, Reach};
use crate::backend::local::LocalBackend;
use crate::backend::{self, Backend, Listeners};
use crate::catalog::{Catalog, Timing};
use crate::domain::dns::Naming;
use crate::domain::organization::Directory;
use crate::identity::{Accounts, Identities, Limits};
use crate::peering::hub::http;
use crate::peering::{Hubs, Peers};
use crate::ports::{Authenticator, Store};
use crate::regions::{PeerSites, Regions};
use crate::server::auth::Sources;
use crate::server::{self, App, Cores, Routes};
use crate::telemetry::metrics::Metrics;
use crate::usage::{self, Meter};
use crate::wire::peer::Installation;

/// Within the 30 s that Kubernetes and most service managers allow. What is cut short resumes.
const DRAIN_LIMIT: Duration = Duration::from_secs(25);

/// Runs until a signal, or until a part that it cannot do without stops.
pub async fn run(config: Serve) -> anyhow::Result<()> {
    process::allow_more_files();
    let naming = config.naming()?;
    let needs_cluster = config.kubernetes || config.auth.token_review_audience.is_some();
    let cluster = if needs_cluster { Some(backend::kube::client().await?) } else { None };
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
    let cluster = cluster.filter(|_| config.kubernetes).map(|client| {
        let namespace =
            config.namespace.as_deref().unwrap_or(client.default_namespace()).to_owned();
        (client, namespace)
    });
    let backend = open_backend(&config, cluster.clone()).await?;
    let store = backend.store();
    // Only now, as the store's refusal says more about a second start.
    let (api_listener, admin_listener) = (api_listener?, admin_listener?);
    #[cfg(feature = "store-faults")]
    let store = backend::store_faults::intercept(store);

    let mut signals = Signals::new()?;
    let (errors, manifest_errors) = watch::channel(Vec::new());
    let (organizations, directory) = watch::channel(Arc::new(Directory::unread()));
    let app =
        assemble(&config, (&*backend, store), (manifest_errors, directory), authenticator, naming);
    let mut tasks = Tasks::default();
    if let (Some((client, namespace)), false) = (cluster, config.tls_names.is_empty()) {
        let renewer = Renewer::start(Authority { client, namespace }, &config).await?;
        tls = Some(renewer.acceptor.clone());
        tasks.spawn("the renewal of certificates", renewer.run(app.metrics.clone()));
    }
    let routes = server::api(app.clone(), &config.cors_origins);
    follow_manifests(&backend, (&app, &routes), (errors, organizations), &mut tasks).await?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        installation = app.peers.installation.id,
        api = %api_listener.local_addr()?,
        admin = %admin_listener.local_addr()?,
        "listening",
    );

    let mut background = tokio::spawn(replicas::work_together(backend, app.clone()));
    let (admin, never) = (server::admin(app.clone()).into(), CancellationToken::new());
    tasks.spawn(
        "the admin server",
        server::serve(admin_listener, None, admin, Cores::current(), never),
    );
    let cores = Cores::start()?;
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
        let (background, api, (), ()) =
            tokio::join!(background, api, app.hubs.drain(), app.regions.drain_proxy());
        background.and(api)?;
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

async fn open_backend(
    config: &Serve,
    cluster: Option<(kube::Client, String)>,
) -> anyhow::Result<Arc<dyn Backend>> {
    let installation = config.installation_id.map(|id| id.to_string());
    let installation = installation.as_deref();
    Ok(match (cluster, &config.config, &config.state) {
        (Some((client, namespace)), ..) => Arc::new(
            KubeBackend::open(
                client,
                &namespace,
                &config.secret_namespaces,
                installation,
                Reach {
                    takes_claims: !config.no_claims,
                    reads_cluster_api: !config.no_cluster_api,
                    runs_pools: config.htcondor,
                },
            )
            .await?,
        ),
        (None, Some(manifests), Some(state)) => {
            Arc::new(LocalBackend::open(manifests, state, installation, config.max_stale)?)
        }
        _ => bail!("give --config and --state, or --kubernetes"),
    })
}

/// Starts passing the backend's Regions to the catalog, and its Peers and Hubs to the peering.
async fn follow_manifests(
    backend: &Arc<dyn Backend>,
    (app, routes): (&Arc<App>, &Routes),
    (errors, organizations): (watch::Sender<Vec<String>>, watch::Sender<Arc<Directory>>),
    tasks: &mut Tasks,
) -> anyhow::Result<()> {
    let ((regions, for_catalog), (peers, for_peering)) = (mpsc::channel(1), mpsc::channel(1));
    tasks.spawn_on(app, "the catalog", |app| async move { app.catalog.follow(for_catalog).await });
    tasks.spawn_on(app, "the peering", |app| async move { app.peers.follow(for_peering).await });
    let ((hubs, for_dialling), server) =
        (mpsc::channel(1), routes.for_tunnels(app.draining.clone()));
    tasks.spawn_on(app, "the dialling of hubs", |app| async move {
        app.hubs.follow(for_dialling, server).await;
    });
    tasks.spawn_on(backend, "the watch of manifests", |backend| async move {
        backend.watch(Listeners { regions, peers, hubs, organizations, errors }).await;
    });
    // A cluster may take any time to answer, so there `/readyz` tells when it has.
    tokio::select! {
        () = async {}, if !backend.loads_at_once() => Ok(()),
        _ = join(app.catalog.loaded(), app.peers.loaded()) => Ok(()),
        error = tasks.failure() => Err(error),
    }
}

fn assemble(
    config: &Serve,
    (backend, store): (&dyn Backend, Arc<dyn Store>),
    (manifest_errors, organizations): (
        watch::Receiver<Vec<String>>,
        watch::Receiver<Arc<Directory>>,
    ),
    authenticator: Option<Sources>,
    naming: Option<Naming>,
) -> Arc<App> {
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
        takes_claims: config.config.is_none() && !config.no_claims,
    };
    let catalog = Arc::new(Catalog::new(metrics.clone(), timing, backend.inventories()));
    let id = store.installation().to_owned();
    let unnamed = || format!("regiond-{}", id.chars().take(8).collect::<String>());
    let installation =
        Installation { name: config.installation_name.clone().unwrap_or_else(unnamed), id };
    let hubs = Arc::new(Hubs::new(installation.clone(), catalog.clone(), store.clone()));
    let peers = Arc::new(Peers::new(installation, Box::new(http::Http), catalog.clone(), timing));
    let metering =
        usage::Timing { interval: config.usage_interval, retention: config.usage_retention };
    let meter = Arc::new(Meter::new(backend.ledgers(), catalog.clone(), metering));
    let accounts = Accounts {
        organizations,
        sites: Some(Arc::new(PeerSites(peers.clone()))),
        holds: Some(backend.holds()),
        pools: backend.pools(),
        meter,
    };
    let identities =
        Arc::new(Identities::new(store, catalog.clone(), metrics.clone(), limits, accounts));
    let regions = Regions::new(
        catalog.clone(),
        identities.clone(),
        peers.clone(),
        backend.holds(),
        metrics.clone(),
        manifest_errors,
        naming,
    );
    Arc::new(App {
        regions: Arc::new(regions),
        hubs,
        peers,
        identities,
        catalog,
        metrics,
        authenticator: authenticator.map(|sources| Arc::new(sources) as Arc<dyn Authenticator>),
        replica: backend.replica().to_owned(),
        trusted_proxies: config.trusted_proxies.clone(),
        has_caught_up: AtomicBool::new(false),
        leading: AtomicBool::new(false),
        draining: CancellationToken::new(),
    })
}

async fn bind(flag: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address}; choose another {flag}"))
}
