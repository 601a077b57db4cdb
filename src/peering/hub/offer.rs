//! Pulling a site's offer, and checking it. What has not changed is not read again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::Method;
use reqwest::header::ETAG;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::call::{Error, LISTING_MIB};
use crate::catalog::Snapshot;
use crate::domain::capacity::Capacity;
use crate::domain::exclusion::Exclusion;
use crate::domain::region::Feature;
use crate::domain::taint::MAX_TAINTS;
use crate::domain::text::{excerpt, is_plain_name};
use crate::ports::{SiteCall, Transport};
use crate::provider;
use crate::support::background::compute;
use crate::support::bounded::json_weight;
use crate::support::newer::Known;
use crate::wire::peer::{Installation, OfferedRegion};
use crate::wire::{ProvisioningStatus, catalog as wire};

const MAX_REGIONS: usize = 256;
const INDEX_MIB: u32 = 4;
/// About the memory that one site's listings may take here.
const BUDGET: usize = 128 << 20;
/// Each becomes a series of the metrics.
const MAX_FLAVORS: usize = 10_000;
const MAX_RESOURCES: usize = 32;

/// What a site offers.
pub struct Offer {
    pub index: Kept<Index>,
    /// By the site's own ID. An error is one region's alone.
    pub contents: BTreeMap<String, Result<Contents, Error>>,
    /// If not, another pull should come soon.
    pub is_whole: bool,
}

pub struct Index {
    pub installation: Installation,
    /// Our user name at the site.
    pub user: String,
    pub regions: BTreeMap<String, OfferedRegion>,
    /// How many entries could not be used.
    pub passed_over: usize,
    pub identities: BTreeMap<String, u32>,
}

#[derive(Clone)]
pub struct Contents {
    pub snapshot: Kept<Snapshot>,
    pub capacity: Kept<Capacity>,
    /// When the site read them from its cloud.
    pub observed: Option<Timestamp>,
    /// When it last said that they stand.
    confirmed: Instant,
}

/// What was read, with the version by which the site knows it.
pub struct Kept<T> {
    pub value: Arc<T>,
    version: Option<String>,
    size: usize,
}

impl<T> Clone for Kept<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), version: self.version.clone(), size: self.size }
    }
}

/// One pull.
pub struct Pull {
    pub transport: Arc<dyn Transport>,
    pub hub: Installation,
    pub earlier: Option<Arc<Offer>>,
    /// Without them, it only counts the identities.
    pub wants_contents: bool,
    pub ttl: Duration,
}

impl Pull {
    pub async fn run(self) -> Result<Offer, Error> {
        let mut call = SiteCall { limit_mib: INDEX_MIB, ..SiteCall::new(Method::GET, &["offer"]) };
        call.headers.push((Installation::HEADER, self.hub.to_header()));
        let earlier = self.earlier.as_deref();
        let index = self.get(call, earlier.map(|it| &it.index), Index::check).await?;

        let (mut contents, mut budget, mut is_whole) = (BTreeMap::new(), BUDGET, true);
        for (id, offered) in index.value.regions.iter().filter(|_| self.wants_contents) {
            let earlier = earlier.and_then(|it| it.contents.get(id)?.as_ref().ok());
            let read = match offered.version {
                Some(_) => Some(self.contents(id, offered, earlier).await),
                None => None,
            };
            is_whole &= matches!(read, Some(Ok(_)));
            // A site that is only starting has withdrawn nothing.
            let is_starting = offered.region.metadata.provisioning_status
                == Some(ProvisioningStatus::Provisioning);
            let read = match (read, earlier.cloned()) {
                (Some(Err(error)), _)
                    if matches!(error, Error::Unreachable(_)) || error.status() == Some(401) =>
                {
                    return Err(error);
                }

                (Some(read), _) => read,
                (None, Some(earlier)) if is_starting && earlier.confirmed.elapsed() < self.ttl => {
                    Ok(earlier)
                }
                (None, _) => continue,
            };
            let within_budget = |it: Contents| {
                let left = budget.checked_sub(it.snapshot.size + it.capacity.size);
                budget = left.ok_or_else(|| {
                    Error::InvalidReply(format!("its listings add up to over {} MiB", BUDGET >> 20))
                })?;
                Ok(it)
            };
            contents.insert(id.clone(), read.and_then(within_budget));
        }
        Ok(Offer { index, contents, is_whole })
    }

    async fn contents(
        &self,
        id: &str,
        offered: &OfferedRegion,
        earlier: Option<&Contents>,
    ) -> Result<Contents, Error> {
        let snapshot = match earlier.filter(|it| it.snapshot.version == offered.version) {
            Some(unchanged) => unchanged.snapshot.clone(),
            None => self.snapshot(id, offered).await?,
        };
        let call =
            SiteCall { query: vec![("pools", "true".to_owned())], ..listing(id, "capacity") };
        let capacity = self.get(call, earlier.map(|it| &it.capacity), check_capacity).await?;
        Ok(Contents {
            snapshot,
            capacity,
            observed: offered.region.status.observed_time,
            confirmed: Instant::now(),
        })
    }

    async fn snapshot(&self, id: &str, offered: &OfferedRegion) -> Result<Kept<Snapshot>, Error> {
        let has_images =
            provider::driver(offered.region.spec.r#type).capabilities().has(Feature::Images);
        let mut size = 0;
        let flavors = self.list::<wire::Flavor, _>(id, "flavors", true, &mut size).await?;
        let images = self.list::<wire::Image, _>(id, "images", has_images, &mut size).await?;
        let networks =
            self.list::<wire::ExternalNetwork, _>(id, "externalnetworks", true, &mut size).await?;
        let exclusions: Vec<Option<Exclusion>> = self
            .list::<Known<Exclusion>, _>(id, "exclusions", offered.has_exclusions, &mut size)
            .await?;
        let exclusions = exclusions.into_iter().flatten().collect();
        if flavors.len() > MAX_FLAVORS {
            return Err(Error::InvalidReply(format!("it lists over {MAX_FLAVORS} flavors")));
        }
        let snapshot = compute(|| Snapshot::of(flavors, images, networks, exclusions)).await;
        Ok(Kept { value: Arc::new(snapshot), version: offered.version.clone(), size })
    }

    async fn list<Wire: DeserializeOwned + Into<T>, T: Send + 'static>(
        &self,
        id: &str,
        kind: &str,
        is_offered: bool,
        size: &mut usize,
    ) -> Result<Vec<T>, Error> {
        if !is_offered {
            return Ok(Vec::new());
        }
        let reply = listing(id, kind).send(&*self.transport).await?;
        *size += size_of(&reply.body);
        compute(move || Ok(reply.parse::<Vec<Wire>>()?.into_iter().map(Into::into).collect())).await
    }

    /// A conditional request.
    async fn get<Wire: DeserializeOwned + 'static, T: Send + 'static>(
        &self,
        mut call: SiteCall,
        earlier: Option<&Kept<T>>,
        check: fn(Wire) -> Result<T, Error>,
    ) -> Result<Kept<T>, Error> {
        call.headers.extend(earlier.and_then(|it| Some(("if-none-match", it.version.clone()?))));
        let reply = call.send(&*self.transport).await?;
        if let Some(unchanged) = earlier.filter(|_| reply.status == 304) {
            return Ok(unchanged.clone());
        }
        let (version, size) = (reply.header(ETAG).map(str::to_owned), size_of(&reply.body));
        let value = compute(move || check(reply.parse()?)).await?;
        Ok(Kept { value: Arc::new(value), version, size })
    }
}

fn listing(id: &str, kind: &str) -> SiteCall {
    SiteCall { limit_mib: LISTING_MIB, ..SiteCall::new(Method::GET, &["regions", id, kind]) }
}

/// Types take far less than a tree of values does.
fn size_of(json: &[u8]) -> usize {
    json.len() + json_weight(json) / 8
}

/// The offer, with each region left unread, so that one which a newer site describes in new terms
/// hides only itself.
#[derive(Deserialize)]
struct RawIndex {
    installation: Installation,
    peer: String,
    regions: Vec<Box<RawValue>>,
    identities: BTreeMap<String, u32>,
}

impl Index {
    fn check(
        RawIndex { installation, peer, regions: raw, identities }: RawIndex,
    ) -> Result<Self, Error> {
        if raw.len().max(identities.len()) > MAX_REGIONS {
            return Err(Error::InvalidReply(format!("it has over {MAX_REGIONS} regions")));
        }
        if !installation.is_well_formed() || !identities.keys().all(|id| is_plain_name(id)) {
            return Err(Error::InvalidReply("a name in it is not valid".to_owned()));
        }
        let is_usable = |OfferedRegion { region, .. }: &OfferedRegion| {
            // One more taint is that of a region which is not ready.
            is_plain_name(&region.metadata.id)
                && region.spec.origin.is_none()
                && region.status.taints.len() <= MAX_TAINTS + 1
        };
        let regions =
            raw.iter().filter_map(|it| serde_json::from_str(it.get()).ok()).filter(is_usable);
        let regions: BTreeMap<_, _> =
            regions.map(|it| (it.region.metadata.id.clone(), it)).collect();
        Ok(Self {
            installation,
            user: excerpt(&peer),
            passed_over: raw.len() - regions.len(),
            regions,
            identities,
        })
    }
}

fn check_capacity(capacity: Capacity) -> Result<Capacity, Error> {
    let totals =
        capacity.resources.iter().flat_map(|it| [&it.allocatable, &it.allocated, &it.allocating]);
    if capacity.flavors.len() > MAX_FLAVORS
        || totals.map(BTreeMap::len).any(|count| count > MAX_RESOURCES)
    {
        return Err(Error::InvalidReply(format!(
            "it counts over {MAX_FLAVORS} flavors or {MAX_RESOURCES} resources"
        )));
    }
    Ok(capacity)
}
