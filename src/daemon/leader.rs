//! The work that one replica does for all of them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::join4;
use tracing::info;

use crate::backend::{Backend, Services};
use crate::server::App;

/// Does that work whenever this replica is the leader, until the process drains.
pub async fn take_turns(backend: Arc<dyn Backend>, app: Arc<App>) {
    let services = Services {
        catalog: app.catalog.clone(),
        identities: app.identities.clone(),
        peers: app.peers.clone(),
        metrics: app.metrics.clone(),
    };
    while let Some(lock) = app.draining.run_until_cancelled(backend.become_leader()).await {
        info!("leading");
        app.leading.store(true, Ordering::Relaxed);
        let work = join4(
            app.identities.clean_up_when_due(),
            app.identities.check_drift_periodically(),
            app.peers.keep_pinned(&*backend),
            backend.clone().reconcile(services.clone()),
        );
        tokio::select! {
            biased;
            () = lock.lost() => {}
            () = app.draining.cancelled() => {}
            (never, ..) = work => match never {},
        }
        app.leading.store(false, Ordering::Relaxed);
        info!("no longer leading");
        lock.release().await;
    }
}
