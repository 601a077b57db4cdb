//! The two ways to run. They differ in where Regions and records live, and in who leads.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Context;
use futures::FutureExt;
use futures::future::{BoxFuture, join};
use tokio::sync::mpsc;
use tracing::info;

use super::process::Tasks;
use crate::cluster::Cluster;
use crate::config::Serve;
use crate::http::App;
use crate::ports::{Lock, Store};
use crate::standalone::{EmbeddedStore, Folder};

pub enum Mode {
    Standalone(Folder),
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
        Ok((
            Self::Standalone(folder),
            Arc::new(EmbeddedStore::open(state, installation.as_deref())?),
        ))
    }

    /// Starts following Regions. Returns the background work, which ends when the process drains.
    pub fn start(self, app: &Arc<App>, tasks: &mut Tasks) -> BoxFuture<'static, ()> {
        let (declare, declared) = mpsc::channel(1);
        let (catalog, app) = (app.catalog.clone(), app.clone());
        tasks.spawn("the catalog", async move { catalog.follow(declared).await });
        match self {
            Self::Standalone(folder) => {
                tasks.spawn("the folder watcher", folder.watch(declare));
                app.leading.store(true, Ordering::Relaxed);
                async move { app.draining.run_until_cancelled(look_after(&app)).map(drop).await }
                    .boxed()
            }
            Self::Cluster(cluster) => {
                let (watched, source) = (cluster.clone(), cluster.clone());
                tasks.spawn("the watches", async move { watched.watch().await });
                tasks.spawn("the source of Regions", async move {
                    source.declare_regions(declare).await
                });
                async move { take_turns_leading(&cluster, &app).await }.boxed()
            }
        }
    }
}

async fn look_after(app: &App) -> Infallible {
    join(app.identities.do_chores(), app.identities.audit_periodically()).await.0
}

async fn take_turns_leading(cluster: &Cluster, app: &App) {
    while let Some(lease) = app.draining.run_until_cancelled(cluster.become_leader()).await {
        info!("leading");
        app.leading.store(true, Ordering::Relaxed);
        let work = join(look_after(app), cluster.lead(&app.catalog, &app.identities));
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
