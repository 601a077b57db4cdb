//! A Kubernetes namespace as the place where regiond keeps everything.
//!
//! Regions, Peers, Hubs, Organizations and Secrets are read from it. Identity resources are the store,
//! and Leases put the replicas in order.
//!
//! Every replica watches and serves. Each reads the clouds for itself, so listings
//! go on while the API server is away.
//!
//! Only the leader runs the [`controllers`], but nothing depends on there being just one leader.
//! Work on an identity takes that identity's own lock, and every write is conditional.

mod api;
mod authority;
mod cluster_api;
mod controllers;
mod dns;
mod document;
mod holds;
mod installation;
mod keys;
mod lease;
mod ledgers;
mod object;
mod objects;
mod pins;
mod pools;
mod protection;
mod reflector;
mod replicas;
mod secret;
mod source;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use kube::Client;
use tokio_util::sync::CancellationToken;

pub use self::api::client;
pub use self::authority::Authority;
use self::cluster_api::ClusterApi;
use self::holds::KubeHolds;
use self::lease::Leases;
use self::ledgers::KubeLedgers;
use self::object::Manifest;
use self::pools::Pools;
use self::reflector::Reflector;
use self::replicas::Replicas;
use self::secret::SecretView;
use self::store::KubeStore;
use super::{Backend, Listeners, Services};
use crate::catalog::Catalog;
use crate::manifest::claim::IdentityClaim;
use crate::manifest::hub::Hub;
use crate::manifest::organization::Organization;
use crate::manifest::peer::Peer;
use crate::manifest::region::Region;
use crate::ports::{HoldStore, InventoryStore, LedgerStore, Lock, Store};
use crate::support::periodic::Schedule;
use crate::telemetry::metrics::Metrics;

const LEADER_LEASE: &str = "regiond-leader";
const LEASE_COLLECTION: Schedule = Schedule::every(Duration::from_hours(1), "lease_collection");

/// What regiond may look at in the whole cluster.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub takes_claims: bool,
    pub reads_cluster_api: bool,
    pub runs_pools: bool,
}

/// One namespace of a cluster.
pub struct KubeBackend {
    client: Client,
    namespace: String,
    leases: Leases,
    replicas: Replicas,
    store: Arc<KubeStore>,
    regions: Reflector<Manifest<Region>>,
    peers: Reflector<Manifest<Peer>>,
    hubs: Reflector<Manifest<Hub>>,
    organizations: Reflector<Manifest<Organization>>,
    ledgers: Arc<KubeLedgers>,
    holds: Arc<KubeHolds>,
    /// Those of the whole cluster. It stays empty unless `takes_claims`.
    claims: Reflector<Manifest<IdentityClaim>>,
    takes_claims: bool,
    /// `None` unless it runs HTCondor pools.
    pools: Option<Arc<Pools>>,
    /// Those in our own namespace.
    secrets: Reflector<SecretView>,
    /// Those in the other namespaces that the operator allows.
    other_secrets: BTreeMap<String, Reflector<SecretView>>,
}

impl KubeBackend {
    pub async fn open(
        client: Client,
        namespace: &str,
        secret_namespaces: &[String],
        installation: Option<&str>,
        Reach { takes_claims, reads_cluster_api, runs_pools }: Reach,
    ) -> anyhow::Result<Self> {
        let installation = installation::claim(&client, namespace, installation).await?;
        let leases = Leases::new(&client, namespace);
        let cluster_api = ClusterApi(reads_cluster_api.then(|| client.clone()));
        let store = KubeStore::new(&client, namespace, installation, leases.clone(), cluster_api);
        let others = secret_namespaces.iter().filter(|other| *other != namespace);
        Ok(Self {
            regions: Reflector::new(&client, namespace),
            peers: Reflector::new(&client, namespace),
            hubs: Reflector::new(&client, namespace),
            organizations: Reflector::new(&client, namespace),
            ledgers: Arc::new(KubeLedgers::new(&client, namespace)),
            holds: Arc::new(KubeHolds::new(&client, namespace)),
            claims: Reflector::everywhere(&client),
            takes_claims,
            pools: runs_pools.then(|| Arc::new(Pools::new(&client, namespace))),
            secrets: Reflector::new(&client, namespace),
            other_secrets: others
                .map(|other| (other.clone(), Reflector::new(&client, other)))
                .collect(),
            store: Arc::new(store),
            replicas: Replicas::new(leases.clone()),
            leases,
            namespace: namespace.to_owned(),
            client,
        })
    }

    fn all_secrets(&self) -> impl Iterator<Item = &Reflector<SecretView>> {
        self.other_secrets.values().chain([&self.secrets])
    }

    /// Keeps the reflectors current.
    async fn follow(&self) -> Infallible {
        let secrets = join_all(self.all_secrets().map(Reflector::follow));
        let claims = join_all(self.takes_claims.then(|| self.claims.follow()));
        let (identities, ledgers) =
            (self.store.reflector.follow(), self.ledgers.reflector.follow());
        tokio::join!(
            self.regions.follow(),
            self.peers.follow(),
            self.hubs.follow(),
            self.organizations.follow(),
            identities,
            ledgers,
            self.holds.document.reflector.follow(),
            join_all(self.pools.iter().map(|pools| pools.follow())),
            secrets,
            claims
        )
        .0
    }
}

#[async_trait]
impl Backend for KubeBackend {
    fn loads_at_once(&self) -> bool {
        false
    }

    fn store(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    fn ledgers(&self) -> Arc<dyn LedgerStore> {
        self.ledgers.clone()
    }

    fn holds(&self) -> Arc<dyn HoldStore> {
        self.holds.clone()
    }

    fn pools(&self) -> Option<Arc<dyn crate::ports::Pools>> {
        Some(self.pools.as_ref()?.grants.clone())
    }

    /// A pod has no disk that outlasts it. The other replicas serve while a new one catches up.
    fn inventories(&self) -> Option<Arc<dyn InventoryStore>> {
        None
    }

    fn replica(&self) -> &str {
        &self.replicas.own
    }

    async fn replicas(&self) -> Option<BTreeSet<String>> {
        self.replicas.ids().await
    }

    async fn catch_up(
        &self,
        catalog: &Catalog,
        is_excused: &(dyn for<'a> Fn(&'a str) -> bool + Sync),
    ) {
        self.replicas.catch_up(catalog, is_excused).await;
    }

    async fn advertise(&self, catalog: &Catalog, metrics: &Metrics, stop: &CancellationToken) {
        self.replicas.advertise(catalog, metrics, stop).await;
    }

    async fn watch(&self, listeners: Listeners) {
        // Without the holds, no count of a region would be certain.
        let regions = async {
            self.holds.document.reflector.first_try().await;
            self.declare_regions(listeners.regions).await;
        };
        tokio::select! {
            never = self.follow() => match never {},
            () = regions => {}
            never = self.declare_organizations(listeners.organizations) => match never {},
            () = self.declare_peers(listeners.peers) => {}
            () = self.declare_hubs(listeners.hubs) => {}
        }
    }

    async fn become_leader(&self) -> Box<dyn Lock> {
        loop {
            match self.leases.acquire(LEADER_LEASE, Duration::from_secs(1)).await {
                Ok(held) => return Box::new(held),
                Err(error) => tracing::warn!(%error, "the leader's Lease cannot be read"),
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    async fn reconcile(self: Arc<Self>, services: Services) -> Infallible {
        let collect = || async {
            let outcome = self.leases.collect_garbage().await;
            outcome
                .inspect_err(|error| tracing::warn!(%error, "old Leases were not removed"))
                .is_ok()
        };
        let collection = LEASE_COLLECTION.repeat(&services.metrics, collect);
        let dns = dns::publish_periodically(&self, &services);
        tokio::join!(collection, dns, controllers::run(&self, &services)).0
    }
}
