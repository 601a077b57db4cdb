//! The watches of ResourceSlices and ResourceClaims, which run only where the cluster serves them.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::capacity::{DeviceKey, Slice};
use super::client::Client;
use super::objects::{ClaimObject, SliceObject};
use super::watch::{State, Watched};
use crate::ports::CloudError;
use crate::support::background;

/// The versions that we can read, best first.
const APIS: [&str; 3] =
    ["resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1"];

pub struct Claims {
    client: Client,
    changes: Arc<Notify>,
    running: Mutex<Option<Arc<Watches>>>,
}

struct Watches {
    api: &'static str,
    slices: Watched<SliceObject>,
    claims: Watched<ClaimObject>,
}

pub struct Listed {
    pub slices: watch::Receiver<State<Slice>>,
    pub claims: watch::Receiver<State<Vec<DeviceKey>>>,
}

impl Claims {
    pub fn new(client: Client, changes: Arc<Notify>) -> Self {
        Self { client, changes, running: Mutex::default() }
    }

    /// `None` if the cluster, which has the APIs in `served`, has no such objects.
    pub async fn listed(&self, served: &[String]) -> Result<Option<Listed>, CloudError> {
        let Some(watches) = self.watches(served) else { return Ok(None) };
        let (slices, claims) = (watches.slices.listed().await?, watches.claims.listed().await?);
        Ok(Some(Listed { slices, claims }))
    }

    /// An upgrade of the cluster can bring the API, or replace its version.
    fn watches(&self, served: &[String]) -> Option<Arc<Watches>> {
        let api = APIS.into_iter().find(|api| served.iter().any(|it| it == api));
        let mut running = self.running.lock();
        if running.as_ref().map(|watches| watches.api) != api {
            let _in_background = background::enter();
            *running = api.map(|api| {
                let root = format!("/apis/{api}");
                Arc::new(Watches {
                    api,
                    slices: Watched::start(self.client.clone(), &root, self.changes.clone()),
                    claims: Watched::start(self.client.clone(), &root, self.changes.clone()),
                })
            });
        }
        running.clone()
    }
}
