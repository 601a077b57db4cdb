//! What this replica does with the others: it catches up with them, says what it serves, and takes
//! its turns as the leader.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::leader;
use crate::backend::Backend;
use crate::server::App;
use crate::support::periodic::Schedule;

/// Most load balancers lead to a replica only once it is ready, so it cannot wait for ever for the
/// sites that dial.
const WAIT_FOR_SITES: Duration = Duration::from_secs(30);
const ANNOUNCEMENT: Schedule = Schedule::every(Duration::from_secs(2), "replica_announcement");

/// Ends when the process drains.
pub async fn work_together(backend: Arc<dyn Backend>, app: Arc<App>) {
    let catch_up = app.draining.run_until_cancelled(async {
        app.catalog.loaded().await;
        let since = Instant::now();
        let is_excused =
            |region: &str| since.elapsed() > WAIT_FOR_SITES && app.peers.awaits_site_of(region);
        backend.catch_up(&app.catalog, &is_excused).await;
        app.has_caught_up.store(true, Ordering::Relaxed);
        app.hubs.start_dialling();
    });
    let announce = ANNOUNCEMENT.repeat(&app.metrics, || async {
        let tunnels = &app.peers.tunnels;
        !tunnels.are_expected()
            || backend.replicas().await.map(|all| tunnels.announce(all)).is_some()
    });
    tokio::join!(
        catch_up,
        app.draining.run_until_cancelled(announce),
        backend.advertise(&app.catalog, &app.metrics, &app.draining),
        leader::take_turns(backend.clone(), app.clone()),
    );
}
