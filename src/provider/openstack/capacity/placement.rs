//! Resource providers, as Placement lists them.
//!
//! A provider's generation changes with its inventories and traits, so those are read again only
//! then. It does not change when a server is deleted, so usages are read every time. Those come in
//! bulk where they can; see [`usages`].

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{ResourceProvider, SHARING_TRAIT, usages};
use crate::ports::CloudError;
use crate::provider::openstack::client::call::{Call, Error, Service, Tolerate};
use crate::provider::openstack::client::session::Session;
use crate::provider::openstack::policy::NEEDS_CAPACITY_ROLE;

/// Half of the calls that Placement may have at once.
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
        let providers = self.read_all(session, listed).await;
        Ok(providers.map_err(|error| error.advise(403, NEEDS_CAPACITY_ROLE))?)
    }

    /// A provider that is deleted meanwhile is simply left out.
    async fn read_all(
        &self,
        session: &Session,
        listed: Vec<Listed>,
    ) -> Result<Vec<ResourceProvider>, Error> {
        let reads = stream::iter(listed)
            .map(|listed| async { self.read(session, listed).await.tolerate(404) });
        let read: Vec<_> = reads.buffered(CONCURRENT_READS).try_collect().await?;
        let read: Vec<(u64, ResourceProvider)> = read.into_iter().flatten().collect();
        *self.0.lock() = read.iter().map(|known| (known.1.id.clone(), known.clone())).collect();

        let providers: Vec<_> = read.into_iter().map(|(_, provider)| provider).collect();
        let in_bulk = &usages::in_bulk(session, &providers).await;
        let with_usages = |provider: ResourceProvider| async move {
            let call = Service::Placement.get(&["resource_providers", &provider.id, "usages"]);
            let usages = match in_bulk.get(&provider.id) {
                Some(usages) => Some(usages.clone()),
                None => session.fetch(&call, "usages").await.tolerate(404)?,
            };
            Ok::<_, Error>(usages.map(|usages| ResourceProvider { usages, ..provider }))
        };
        let reads = stream::iter(providers).map(with_usages).buffered(CONCURRENT_READS);
        Ok(reads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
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
        let usages = BTreeMap::new();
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
