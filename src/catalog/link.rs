//! The connection to a region's provider, and what is read through it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::pacer::Pacer;
use super::packed::Packed;
use crate::background;
use crate::domain::cluster::ClusterState;
use crate::domain::region::{Credentials, RawInventory, Rules};
use crate::domain::text::fingerprint;
use crate::ports::{Cloud, CloudError, ClusterConnector, ClusterView, Connector};
use crate::telemetry::traces::TRACE;

/// A busy cluster changes all the time, and is read at most this often.
const SETTLE: Duration = Duration::from_secs(1);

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
                let site = &settings.site;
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
                self.clouds.connect(&settings.site, account).map(Link::Cloud)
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
    /// Reads after `delay`, or sooner where the provider tells of its changes.
    pub async fn read(
        &self,
        delay: Duration,
        pacer: &Pacer,
        region: &str,
    ) -> Result<Reading, CloudError> {
        let trace = || tracing::info_span!(target: TRACE, parent: None, "refresh", region);
        match self {
            Self::Cloud(cloud) => {
                sleep(delay).await;
                let inventory = pacer.pace(cloud.inventory.fetch().instrument(trace())).await?;
                Ok(Reading::Cloud(background::compute(move || Packed::new(&inventory)).await))
            }
            Self::Cluster(view) => {
                let change = async { tokio::join!(sleep(SETTLE), view.changed()) };
                let _either = timeout(delay, change).await;
                Ok(Reading::Cluster(Arc::new(view.read().instrument(trace()).await?)))
            }
        }
    }
}
