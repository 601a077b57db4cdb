//! A provider for tests, and a catalog that serves it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::{
    Build, Catalog, Declaration, Pacer, Provider, Reading, Refresh, Region, Snapshot, Timing,
    driver_of,
};
use crate::domain::access::Audience;
use crate::domain::capacity::Capacity;
use crate::domain::finding::Finding;
use crate::domain::network::Network;
use crate::domain::peer::Sharing;
use crate::domain::region::{Capabilities, Feature, Meta, ProviderKind, Replicas};
use crate::manifest::region::RegionSpec;
use crate::manifest::{OtherSecrets, SecretData};
use crate::ports::{Cloud, CloudError};
use crate::telemetry::metrics::Metrics;

const HOUR: Duration = Duration::from_hours(1);
pub const TIMING: Timing =
    Timing { refresh_interval: HOUR, max_stale: HOUR, health_threshold: HOUR };

/// Lists one network. Its ID comes from the settings, and its name from the inventory.
pub struct Fake;

#[derive(Clone, Default)]
pub struct Settings {
    pub network: &'static str,
    pub place: &'static str,
    pub cloud: Option<Cloud>,
}

/// What the region answers, or `None` while it is down, and how often it has been asked.
#[derive(Clone)]
pub struct Remote {
    pub answer: watch::Sender<Option<&'static str>>,
    pub reads: watch::Sender<usize>,
}

impl Default for Remote {
    fn default() -> Self {
        Self { answer: watch::Sender::new(Some("up")), reads: watch::Sender::new(0) }
    }
}

/// A valid Region with the ID `r`.
pub fn declaration(settings: Settings, remote: &Remote) -> Declaration {
    let meta = Meta {
        id: "r".to_owned(),
        name: "r".to_owned(),
        description: None,
        created: Timestamp::UNIX_EPOCH,
        provider: ProviderKind::default(),
        capabilities: Fake::CAPABILITIES,
        audience: Audience::Everyone,
        taints: Vec::new(),
        sharing: Sharing::default(),
        deleting: false,
    };
    Declaration {
        meta,
        driver: driver_of::<Fake>(),
        source: ([settings.network, settings.place].into(), None, OtherSecrets::new()),
        settings: Ok(Arc::new(settings)),
        credentials: Ok(Arc::new(remote.clone())),
        warnings: Vec::new(),
        generation: None,
        trust: Vec::new(),
    }
}

/// A catalog that is running.
pub struct Running {
    pub catalog: Arc<Catalog>,
    source: mpsc::Sender<Vec<Declaration>>,
}

impl Running {
    /// Returns once the region has been read.
    pub async fn start(declaration: Declaration) -> Self {
        let (source, declared) = mpsc::channel(1);
        let catalog = Arc::new(Catalog::new(Arc::default(), TIMING, None));
        let running = Self { catalog: catalog.clone(), source };
        tokio::spawn(async move { catalog.follow(declared).await });
        running.declare(declaration).await;
        running.until(|region| region.snapshot().is_ok()).await;
        running
    }

    pub async fn declare(&self, declaration: Declaration) {
        assert!(self.source.send(vec![declaration]).await.is_ok(), "the catalog has stopped");
    }

    pub async fn until(&self, holds: impl Fn(&Region) -> bool) -> Arc<Region> {
        let changes = self.catalog.changes();
        let wait = async {
            loop {
                match self.catalog.get("r").filter(|region| holds(region)) {
                    Some(region) => return region,
                    None => drop(changes.next().await),
                }
            }
        };
        let waited = tokio::time::timeout(Duration::from_mins(1), wait).await;
        waited.unwrap_or_else(|_| {
            panic!("it stays {:?}", self.catalog.get("r").map(|region| region.status()))
        })
    }
}

#[async_trait]
impl Provider for Fake {
    type Settings = Settings;
    type Credentials = Remote;
    type Connection = Remote;
    type Inventory = &'static str;
    type Usage = Infallible;
    type Saved = ();

    const CAPABILITIES: Capabilities = Capabilities {
        noun: "a fake",
        features: &[Feature::Identities],
        replicas: Replicas::Servers,
    };
    const SECRET_FIELD: &str = "secret";
    const OTHER_SECRET_FIELDS: &[&str] = &[];
    const TRUST_FIELDS: &[&str] = &[];

    fn settings(_: &RegionSpec, _: &mut Vec<String>) -> Result<Settings, String> {
        Ok(Settings::default())
    }

    fn fault(_: &Settings) -> Option<String> {
        None
    }

    fn credentials(
        _: &SecretData,
        _: &OtherSecrets,
        _: &Value,
        _: &mut Vec<String>,
    ) -> Result<Remote, String> {
        Ok(Remote::default())
    }

    fn api_server(_: &Settings, _: Option<&Remote>) -> super::ApiServer {
        super::ApiServer::default()
    }

    async fn check(_: &Settings, _: Option<&Remote>) -> Vec<Finding> {
        Vec::new()
    }

    fn place(settings: &Settings, _: Option<&Remote>) -> Option<String> {
        Some(settings.place.to_owned())
    }

    fn connect(_: &Settings, remote: &Remote, _: &Arc<Metrics>) -> Result<Remote, CloudError> {
        Ok(remote.clone())
    }

    fn can_reuse(connection: &Remote, _: &Settings, remote: &Remote) -> bool {
        connection.reads.same_channel(&remote.reads)
    }

    fn cloud(_: &Remote, settings: &Settings) -> Option<Cloud> {
        settings.cloud.clone()
    }

    fn new(_: Arc<Metrics>) -> Self {
        Self
    }

    async fn wait(remote: &Remote, delay: Duration) {
        let _either = tokio::time::timeout(delay, remote.answer.subscribe().changed()).await;
    }

    fn read(&self, remote: Arc<Remote>, _: Arc<Settings>, _: Pacer) -> Reading<&'static str> {
        Box::pin(async move {
            let answer = *remote.answer.borrow();
            remote.reads.send_modify(|reads| *reads += 1);
            let inventory = answer.ok_or(CloudError::Unreachable("it is down".to_owned()))?;
            Ok(Refresh { inventory, obstacle: None })
        })
    }

    fn has_changed(_: &&'static str, _: &&'static str) -> bool {
        true
    }

    async fn measure(_: &Remote) -> Option<Infallible> {
        None
    }

    fn note_usage(&mut self, usage: Infallible, _: Duration) -> bool {
        match usage {}
    }

    async fn build(&mut self, build: Build<'_, Self>) -> (Arc<Snapshot>, Capacity) {
        let (id, name) = (build.settings.network.to_owned(), build.inventory.to_string());
        let networks = vec![Network { id, name, ..Network::default() }];
        let list = || Snapshot::of(Vec::new(), Vec::new(), networks, Vec::new());
        (Arc::new(build.priority.compute(list).await), Capacity::default())
    }

    fn save(&self, _: &Arc<&'static str>) {}

    fn restore(&mut self, (): ()) -> Arc<&'static str> {
        Arc::new("restored")
    }
}
