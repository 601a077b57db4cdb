//! Resource providers, as Placement lists them.
//!
//! A provider's generation changes with its inventories and traits, so those are read again only
//! then. It does not change when a server is deleted, so usages are read every time.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{ResourceProvider, SHARING_TRAIT};
use crate::ports::CloudError;
use crate::provider::openstack::client::call::{Call, Error, Service, Tolerate};
use crate::provider::openstack::client::session::Session;
use crate::provider::openstack::policy::NEEDS_CAPACITY_ROLE;

/// Half of a cloud's calls, so that identities do not wait behind these.
const CONCURRENT_READS: usize = 4;
const MAX_PROVIDERS: usize = 50_000;

/// What was last read of each provider, with its generation.
#[derive(Default)]
pub struct Placement(Mutex<HashMap<String, (u64, ResourceProvider)>>);

#[derive(Deserialize)]
struct Listed {
    uuid: String,
    name: String,
    generation: u64,
    root_provider_uuid: String,
}

impl Placement {
    pub async fn providers(&self, session: &Session) -> Result<Vec<ResourceProvider>, CloudError> {
        let listed = list(session, &Service::Placement.get(&["resource_providers"])).await;
        let listed = listed.map_err(|error| error.advise(403, NEEDS_CAPACITY_ROLE))?;
        if listed.len() > MAX_PROVIDERS {
            return Err(CloudError::Refused(format!(
                "Placement has over {MAX_PROVIDERS} providers"
            )));
        }
        // A provider that is deleted meanwhile is simply left out.
        let reads =
            stream::iter(listed).map(|it| async { self.read(session, it).await.tolerate(404) });
        let read = reads.buffered(CONCURRENT_READS).try_collect().await;
        let read: Vec<_> = read.map_err(|error| error.advise(403, NEEDS_CAPACITY_ROLE))?;
        let read: Vec<(u64, ResourceProvider)> = read.into_iter().flatten().collect();
        let known = read.iter().map(|it| (it.1.id.clone(), it.clone())).collect();
        *self.0.lock() = known;
        Ok(read.into_iter().map(|(_, provider)| provider).collect())
    }

    async fn read(
        &self,
        session: &Session,
        listed: Listed,
    ) -> Result<(u64, ResourceProvider), Error> {
        let Listed { uuid: id, name, generation, root_provider_uuid: root } = listed;
        let call = |part| Service::Placement.get(&["resource_providers", &id, part]);
        let known = self.0.lock().get(&id).cloned();
        let (traits, inventories) = match known.filter(|it| it.0 == generation) {
            Some((_, known)) => (known.traits, known.inventories),
            None => (
                session.fetch(&call("traits"), "traits").await?,
                session.fetch(&call("inventories"), "inventories").await?,
            ),
        };
        let usages = session.fetch(&call("usages"), "usages").await?;
        let serves = match traits.contains(SHARING_TRAIT) {
            true => {
                hosts_in(session, session.fetch(&call("aggregates"), "aggregates").await?).await?
            }
            false => BTreeSet::new(),
        };
        Ok((generation, ResourceProvider { id, name, root, traits, inventories, usages, serves }))
    }
}

async fn hosts_in(session: &Session, aggregates: Vec<String>) -> Result<BTreeSet<String>, Error> {
    if aggregates.is_empty() {
        return Ok(BTreeSet::new());
    }
    let any = format!("in:{}", aggregates.join(","));
    let members =
        list(session, &Service::Placement.get(&["resource_providers"]).query("member_of", &any))
            .await?;
    Ok(members.into_iter().map(|member| member.root_provider_uuid).collect())
}

async fn list(session: &Session, call: &Call) -> Result<Vec<Listed>, Error> {
    session.list(call, "resource_providers").await
}
