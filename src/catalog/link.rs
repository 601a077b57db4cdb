//! The connection to a region's provider, and what is read through it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join};
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::pacer::Pacer;
use crate::domain::region::{Credentials, IdentityPolicy, RawInventory, Rules};
use crate::domain::text::fingerprint;
use crate::ports::{Cloud, CloudError, ClusterConnector, ClusterView, Connector};
use crate::provider::kubernetes::capacity::ClusterState;
use crate::support::background;
use crate::support::packed::Packed;
use crate::telemetry::traces::TRACE;

/// A busy cluster changes all the time, and is read at most this often.
const SETTLE: Duration = Duration::from_secs(1);
/// How long the listings wait for a Keystone that hangs.
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// Opens each kind of provider.
pub struct Connectors {
    pub clouds: Arc<dyn Connector>,
    pub clusters: Arc<dyn ClusterConnector>,
}

#[derive(Clone)]
pub enum Link {
    Cloud(Cloud),
    Cluster(Arc<dyn ClusterView>),
}

/// All that a provider has, before any rule is applied.
#[derive(Clone)]
pub enum Reading {
    Cloud(Packed<RawInventory>),
    Cluster(Arc<ClusterState>),
}

/// The outcome of one refresh.
pub struct Refresh {
    pub reading: Reading,
    /// Why no identity could be created now. The reading holds all the same.
    pub obstacle: Option<CloudError>,
}

/// What a link is opened with.
#[derive(Default, PartialEq, Eq)]
pub struct Address {
    /// What was read from another place would be wrong, not merely old.
    pub place: String,
    /// Covers all the rest. It is a hash of secrets, so it is never shown.
    login: String,
}

impl Address {
    /// A cluster whose Secret cannot be read is taken to be where it was `before`.
    pub fn of(rules: &Rules, credentials: Option<&Credentials>, before: &Self) -> Self {
        let (place, route) = match (rules, credentials) {
            (Rules::OpenStack(settings), _) => {
                let site = &settings.address;
                (format!("{} {:?}", site.endpoint, site.region_name), format!("{site:?}"))
            }
            (_, Some(Credentials::Kubernetes(access))) => {
                (access.server.to_string(), String::new())
            }
            _ => (before.place.clone(), String::new()),
        };
        let secrets = credentials.map(Credentials::fingerprint).unwrap_or_default();
        Self { place, login: fingerprint([route, secrets]) }
    }
}

impl Connectors {
    pub(super) fn open(&self, rules: &Rules, credentials: &Credentials) -> Result<Link, String> {
        let link = match (rules, credentials) {
            (Rules::OpenStack(settings), Credentials::OpenStack(account)) => {
                self.clouds.connect(&settings.address, account).map(Link::Cloud)
            }
            (Rules::Kubernetes(_), Credentials::Kubernetes(access)) => {
                self.clusters.connect(access).map(Link::Cluster)
            }
            _ => return Err("its provider has changed".to_owned()),
        };
        link.map_err(|error| error.to_string())
    }
}

impl Link {
    /// What keeps a new identity from being created, apart from the listings.
    async fn probe(cloud: &Cloud, policy: &IdentityPolicy) -> Result<(), CloudError> {
        policy.check_roles().map_err(CloudError::Refused)?;
        let silent = || format!("Keystone did not answer in {} s", PROBE_TIMEOUT.as_secs());
        let probed = timeout(PROBE_TIMEOUT, cloud.tenancy.probe(policy)).await;
        probed.unwrap_or_else(|_| Err(CloudError::Unreachable(silent())))
    }

    /// Reads after `delay`, or sooner where the provider tells of its changes.
    pub async fn read(
        &self,
        rules: Option<&Rules>,
        delay: Duration,
        pacer: &Pacer,
        region: &str,
    ) -> Result<Refresh, CloudError> {
        let trace = || tracing::info_span!(target: TRACE, parent: None, "refresh", region);
        match self {
            Self::Cloud(cloud) => {
                sleep(delay).await;
                let policy = rules.and_then(Rules::openstack).map(|settings| &settings.identities);
                let probe = OptionFuture::from(policy.map(|policy| Self::probe(cloud, policy)));
                let both = join(cloud.inventory.fetch(), probe).instrument(trace());
                let (inventory, probed) = pacer.pace(both).await;
                let inventory = inventory?;
                let packed = background::compute(move || Packed::new(&inventory)).await;
                Ok(Refresh {
                    reading: Reading::Cloud(packed),
                    obstacle: probed.and_then(Result::err),
                })
            }
            Self::Cluster(view) => {
                let change = async { tokio::join!(sleep(SETTLE), view.changed()) };
                let _either = timeout(delay, change).await;
                let state = view.read().instrument(trace()).await?;
                Ok(Refresh { reading: Reading::Cluster(Arc::new(state)), obstacle: None })
            }
        }
    }
}
