//! The two ways to run. They differ in where Regions and records live, and in who leads.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use futures::FutureExt;
use futures::future::{BoxFuture, join};
use tokio::sync::mpsc;
use tracing::info;

use super::config::Serve;
use super::process::Tasks;
use crate::backend::kube::Cluster;
use crate::backend::local::{EmbeddedStore, Folder, Pins};
use crate::ports::{Lock, Store};
use crate::server::App;

pub enum Mode {
    Standalone(Folder, Pins),
    Cluster(Arc<Cluster>),
}

impl Mode {
    pub async fn open(
        config: &Serve,
        client: Option<kube::Client>,
    ) -> anyhow::Result<(Self, Arc<dyn Store>)> {
        let installation = config.installation_id.map(|id| id.to_string());
        if let Some(client) = client.filter(|_| config.kubernetes) {
            let (namespace, others) = (config.namespace.as_deref(), &config.secret_namespaces);
            let cluster = Cluster::open(client, namespace, others, installation.as_deref()).await?;
            let store = cluster.store();
            return Ok((Self::Cluster(Arc::new(cluster)), store));
        }
        let folders = config.config.as_ref().zip(config.state.as_ref());
        let (manifests, state) = folders.context("give --config and --state, or --kubernetes")?;
        let folder = Folder::open(manifests)?;
        let store = Arc::new(EmbeddedStore::open(state, installation.as_deref())?);
        Ok((Self::Standalone(folder, Pins::open(state)?), store))
    }

    /// Starts following Regions and Peers. Returns the background work, which ends when the
    /// process drains.
    ///
    /// A folder is loaded by then. A cluster may take any time to answer, so there `/readyz` tells.
    pub async fn start(
        self,
        app: &Arc<App>,
        tasks: &mut Tasks,
    ) -> anyhow::Result<BoxFuture<'static, ()>> {
        let ((to_catalog, regions), (to_peers, peers)) = (mpsc::channel(1), mpsc::channel(1));
        tasks.spawn_on(app, "the catalog", |app| async move { app.catalog.follow(regions).await });
        tasks.spawn_on(app, "the peering", |app| async move { app.peers.follow(peers).await });
        let app = app.clone();
        Ok(match self {
            Self::Standalone(folder, pins) => {
                tasks.spawn_on(&app, "the folder watcher", |app| async move {
                    folder.watch(pins, &app.peers, (to_catalog, to_peers)).await;
                });
                tokio::select! {
                    _ = join(app.catalog.loaded(), app.peers.loaded()) => {}
                    error = tasks.failure() => return Err(error),
                }
                app.leading.store(true, Ordering::Relaxed);
                async move { app.draining.run_until_cancelled(lead(&app)).map(drop).await }.boxed()
            }
            Self::Cluster(cluster) => {
                tasks.spawn_on(&cluster, "the watches", |it| async move { it.watch().await });
                tasks.spawn_on(&cluster, "the source of Regions", |it| async move {
                    it.declare_regions(to_catalog).await
                });
                tasks.spawn_on(&cluster, "the source of Peers", |it| async move {
                    it.declare_peers(to_peers).await
                });
                async move { take_turns_leading(&cluster, &app).await }.boxed()
            }
        })
    }
}

async fn lead(app: &App) -> Infallible {
    join(app.identities.clean_up_when_due(), app.identities.check_drift_periodically()).await.0
}

async fn take_turns_leading(cluster: &Cluster, app: &App) {
    while let Some(lease) = app.draining.run_until_cancelled(cluster.become_leader()).await {
        info!("leading");
        app.leading.store(true, Ordering::Relaxed);
        let work = join(lead(app), cluster.lead(&app.catalog, &app.identities, &app.peers));
        tokio::select! {
            biased;
            () = lease.lost() => {}
            () = app.draining.cancelled() => {}
            (never, _) = work => match never {},
        }
        app.leading.store(false, Ordering::Relaxed);
        info!("no longer leading");
        lease.release().await;
    }
}
