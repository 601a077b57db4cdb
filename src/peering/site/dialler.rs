//! The task that keeps this replica connected to every replica of one hub.
//!
//! The hub's replicas share one address, so it dials again until it has met each one that the hub
//! has named. Kubernetes' own Konnectivity agent does the same.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::future::select_all;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::TaskTracker;

use super::Hubs;
use super::handshake::{Fault, Granted, Handshake};
use crate::domain::peer::HubDeclaration;
use crate::domain::text::{is_plain_name, root_cause};
use crate::peering::dial;
use crate::ports::TunnelServer;
use crate::support::background;
use crate::support::backoff::Backoff;
use crate::support::supervisor::{Declared, Published};
use crate::support::tunnel::{Arrival, Role, Tunnel};
use crate::wire::peer::{HubConnection, PeerState};
use crate::wire::tunnel::SEPARATOR;

const MAX_REPLICAS: usize = 32;
const FIRST_RETRY: Duration = Duration::from_millis(100);
/// While some of the hub's replicas have been met, and while none has.
const LONGEST_SEARCH_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(4);

/// A Hub at one moment.
#[derive(Clone)]
pub struct Dialled {
    pub declaration: HubDeclaration,
    pub connection: HubConnection,
}

impl Dialled {
    pub fn starting(declaration: HubDeclaration) -> Self {
        let endpoint = declaration.route.as_ref().ok().map(|route| route.endpoint.to_string());
        let mut connection = HubConnection { endpoint, ..HubConnection::default() };
        connection.condition.start("the hub has not answered yet");
        Self { declaration, connection }
    }
}

impl Declared for HubDeclaration {
    const KIND: &'static str = "hub";

    fn id(&self) -> &str {
        &self.name
    }
}

pub struct Dialler {
    pub hubs: Arc<Hubs>,
    pub server: Arc<dyn TunnelServer>,
    pub published: Arc<Published<Dialled>>,
}

/// The tunnels to one hub, which close when this is dropped.
#[derive(Default)]
struct Connections {
    /// By replica: the list of replicas that it last sent.
    open: BTreeMap<String, watch::Receiver<String>>,
    running: JoinSet<(String, anyhow::Error)>,
}

impl Connections {
    /// How many of the hub's replicas have not been met.
    fn missing(&self) -> usize {
        let lists = Vec::from_iter(self.open.values().map(|list| list.borrow().clone()));
        let named = lists.iter().flat_map(|list| list.split(SEPARATOR));
        let unmet = named.filter(|id| is_plain_name(id) && !self.open.contains_key(*id));
        BTreeSet::from_iter(unmet).len()
    }

    fn are_enough(&self) -> bool {
        !self.open.is_empty() && (self.missing() == 0 || self.open.len() >= MAX_REPLICAS)
    }

    /// Waits for a new list of replicas, or for the end of a tunnel, whose cause it returns.
    async fn changed(&mut self) -> Option<String> {
        let lists = self.open.values_mut().map(|list| {
            Box::pin(async move {
                if list.changed().await.is_err() {
                    pending().await
                }
            })
        });
        let ended = tokio::select! {
            _ = select_all(lists) => return None,
            Some(ended) = self.running.join_next() => ended,
        };
        let (replica, cause) = background::join(async { ended }).await;
        self.open.remove(&replica);
        Some(root_cause(&*cause))
    }
}

impl Dialler {
    #[tracing::instrument(name = "hub", level = "error", skip_all, fields(hub = self.published.get().declaration.name))]
    pub async fn run(self, mut declarations: watch::Receiver<HubDeclaration>) {
        // A hub would take a replica that has no listings yet to have withdrawn them.
        self.hubs.may_dial.wait().await;
        loop {
            let declaration = declarations.borrow_and_update().clone();
            self.published.replace(Dialled::starting(declaration.clone()));
            tokio::select! {
                changed = declarations.changed() => if changed.is_err() { return },
                never = self.keep_connected(declaration) => match never {},
            }
        }
    }

    async fn keep_connected(&self, declaration: HubDeclaration) -> Infallible {
        let mut connections = Connections::default();
        let handshake = match self.handshake(declaration) {
            Ok(handshake) => handshake,
            Err(error) => {
                self.publish(&connections, Some((PeerState::Error, error)));
                return pending().await;
            }
        };
        let mut backoff = Backoff::starting_at(FIRST_RETRY);
        loop {
            let started = Instant::now();
            let connected = Vec::from_iter(connections.open.keys().cloned()).join(SEPARATOR);
            let outcome = handshake.run(&connected).await;
            let outcome =
                outcome.map(|granted| self.keep(granted, &handshake.hub, &mut connections));
            self.publish(&connections, outcome.err());

            let is_alone = connections.open.is_empty();
            let longest = if is_alone { LONGEST_RETRY } else { LONGEST_SEARCH_PAUSE };
            let next_try = Instant::now() + backoff.next(false, longest);
            while !connections.open.is_empty() {
                tokio::select! {
                    () = sleep_until(next_try), if !connections.are_enough() => break,
                    ended = connections.changed() => {
                        let lost = |cause| format!("the connection to the hub has ended: {cause}");
                        self.publish(&connections, ended.map(|it| (PeerState::Error, lost(it))));
                    }
                }
            }
            sleep_until(next_try).await;
            if started.elapsed() > 2 * LONGEST_RETRY {
                backoff = Backoff::starting_at(FIRST_RETRY);
            }
        }
    }

    fn handshake(&self, declaration: HubDeclaration) -> Result<Handshake, String> {
        let (route, token) = (declaration.route?, declaration.token?);
        let (server, installation) =
            (dial::server(&route, &token)?, self.hubs.installation.clone());
        Ok(Handshake { server, token, hub: declaration.name, installation })
    }

    fn keep(&self, granted: Option<Granted>, hub: &str, connections: &mut Connections) {
        let is_new = |granted: &Granted| !connections.open.contains_key(&granted.replica);
        let Some(Granted { replica, socket }) = granted.filter(is_new) else { return };
        let serve = serve_streams(self.server.clone(), hub.to_owned(), self.hubs.streams.clone());
        let (tunnel, run) = Tunnel::start(socket, Role::Client, self.hubs.state.subscribe(), serve);
        connections.open.insert(replica.clone(), tunnel.remote_state);
        connections.running.spawn(async move { (replica, run.await) });
    }

    /// A `fault` counts only if no connection is left.
    fn publish(&self, connections: &Connections, fault: Option<Fault>) {
        let count = connections.open.len();
        let (state, reason) = match (count, connections.missing(), fault) {
            (0, _, Some(fault)) => fault,
            (0, _, None) => return,
            (_, 0, _) => (PeerState::Established, "it is connected".to_owned()),
            (_, missing, _) => (
                PeerState::Established,
                format!(
                    "it is connected to {count} of the hub's {} replicas; if that lasts, have the \
                     hub's load balancer spread connections over them",
                    count + missing
                ),
            ),
        };
        let mut next = Dialled::clone(&self.published.get());
        let condition = &mut next.connection.condition;
        if (condition.state, &condition.reason) != (state, &reason) {
            match state {
                PeerState::Established => tracing::info!(%state, reason, "connection changed"),
                _ => tracing::warn!(%state, reason, "connection changed"),
            }
        }
        condition.set(state, reason);
        next.connection.replicas = count;
        self.published.replace(next);
    }
}

fn serve_streams(
    server: Arc<dyn TunnelServer>,
    hub: String,
    streams: TaskTracker,
) -> impl FnMut(Arrival) + Send + 'static {
    move |arrival| {
        let (server, hub) = (server.clone(), hub.clone());
        streams.spawn(async move {
            if let Ok(stream) = arrival.accept().await {
                server.serve(stream, hub).await;
            }
        });
    }
}
