//! The work that one replica does for all of them.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use crate::backend::{Backend, Services};
use crate::server::App;
use crate::support::background;

/// Does that work whenever this replica is the leader, until the process drains.
pub async fn take_turns(backend: Arc<dyn Backend>, app: Arc<App>) {
    let services = Services {
        catalog: app.catalog.clone(),
        identities: app.identities.clone(),
        peers: app.peers.clone(),
        hubs: app.hubs.clone(),
        regions: app.regions.clone(),
        metrics: app.metrics.clone(),
    };
    while let Some(lock) = app.draining.run_until_cancelled(backend.become_leader()).await {
        info!("leading");
        app.leading.store(true, Ordering::Relaxed);
        // A task of its own, so that no amount of work can delay the renewal of the lock.
        let mut work =
            AbortOnDropHandle::new(tokio::spawn(lead(backend.clone(), services.clone())));
        tokio::select! {
            biased;
            () = lock.lost() => {}
            () = app.draining.cancelled() => {}
            never = background::join(&mut work) => match never {},
        }
        work.abort();
        let _cancelled = work.await;
        app.leading.store(false, Ordering::Relaxed);
        info!("no longer leading");
        lock.release().await;
    }
}

async fn lead(backend: Arc<dyn Backend>, services: Services) -> Infallible {
    let Services { identities, peers, regions, .. } = &services;
    let work = tokio::join!(
        identities.meter_periodically(),
        identities.clean_up_when_due(),
        identities.check_drift_periodically(),
        regions.shrink_holds_periodically(),
        peers.keep_pinned(&*backend),
        backend.clone().reconcile(services.clone()),
    );
    work.0
}
