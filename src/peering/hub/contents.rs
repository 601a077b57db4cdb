//! Reading one region's listings and capacity from its site, within the site's budget.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use reqwest::Method;
use reqwest::header::ETAG;
use serde::de::DeserializeOwned;

use super::budget::{Budget, Charge};
use super::call::{Error, LISTING_MIB};
use crate::catalog::Snapshot;
use crate::domain::capacity::Capacity;
use crate::domain::exclusion::Exclusion;
use crate::domain::region::Feature;
use crate::domain::service::Exports;
use crate::domain::text::excerpt;
use crate::ports::{SiteCall, SiteReply, Transport};
use crate::provider;
use crate::support::background::compute;
use crate::support::newer::Known;
use crate::wire::catalog as wire;
use crate::wire::peer::OfferedRegion;

/// Each becomes a series of the metrics.
const MAX_FLAVORS: usize = 10_000;
const MAX_RESOURCES: usize = 32;

#[derive(Clone)]
pub struct Contents {
    pub snapshot: Kept<Snapshot>,
    pub capacity: Kept<Capacity>,
    /// When the site read them from its cloud.
    pub observed: Option<Timestamp>,
    /// When it last said that they stand.
    pub confirmed: Instant,
}

/// What was read, with the version by which the site knows it.
pub struct Kept<T> {
    pub value: Arc<T>,
    version: Option<String>,
    charge: Arc<Charge>,
}

impl<T> Clone for Kept<T> {
    fn clone(&self) -> Self {
        Self {
            value: self.value.clone(),
            version: self.version.clone(),
            charge: self.charge.clone(),
        }
    }
}

pub struct Reader<'a> {
    transport: &'a dyn Transport,
    budget: &'a Budget,
    id: &'a str,
    offered: &'a OfferedRegion,
    /// Whether it has the turn for large replies. Without that, it takes none of over 1 MiB.
    has_turn: bool,
}

impl<'a> Reader<'a> {
    pub fn new(
        transport: &'a dyn Transport,
        budget: &'a Budget,
        id: &'a str,
        offered: &'a OfferedRegion,
    ) -> Self {
        Self { transport, budget, id, offered, has_turn: false }
    }

    /// What has not changed since `earlier` is not read again.
    pub async fn read(self, earlier: Option<&Contents>) -> Result<Contents, Error> {
        match self.try_read(earlier).await {
            Err(Error::TooLarge(_)) => {
                let _turn = self.budget.turn_for_large_replies().await;
                Self { has_turn: true, ..self }.try_read(earlier).await
            }
            outcome => outcome,
        }
    }

    async fn try_read(&self, earlier: Option<&Contents>) -> Result<Contents, Error> {
        let capacity = self.capacity(earlier.map(|earlier| &earlier.capacity)).await?;
        let snapshot =
            match earlier.filter(|earlier| earlier.snapshot.version == self.offered.version) {
                Some(unchanged) => unchanged.snapshot.clone(),
                None => self.snapshot().await?,
            };
        Ok(Contents {
            snapshot,
            capacity,
            observed: self.offered.region.status.observed_time,
            confirmed: Instant::now(),
        })
    }

    async fn capacity(&self, earlier: Option<&Kept<Capacity>>) -> Result<Kept<Capacity>, Error> {
        let mut call =
            SiteCall { query: vec![("pools", "true".to_owned())], ..self.call("capacity") };
        call.headers
            .extend(earlier.and_then(|earlier| Some(("if-none-match", earlier.version.clone()?))));
        let reply = self.send(call).await?;
        if let Some(unchanged) = earlier.filter(|_| reply.status == 304) {
            return Ok(unchanged.clone());
        }
        let (version, charge) =
            (reply.header(ETAG).map(str::to_owned), self.budget.charge_for_parsing(&reply.body)?);
        let value = compute(move || check_capacity(reply.parse()?)).await?;
        Ok(Kept { value: Arc::new(value), version, charge: Arc::new(charge) })
    }

    async fn snapshot(&self) -> Result<Kept<Snapshot>, Error> {
        let has_images =
            provider::driver(self.offered.region.spec.r#type).capabilities().has(Feature::Images);
        let mut charge = self.budget.charge(0)?;
        let flavors = self.list::<wire::Flavor, _>("flavors", true, &mut charge).await?;
        if flavors.len() > MAX_FLAVORS {
            return Err(Error::TooLarge(format!("it lists over {MAX_FLAVORS} flavors")));
        }
        let images = self.list::<wire::Image, _>("images", has_images, &mut charge).await?;
        let networks =
            self.list::<wire::ExternalNetwork, _>("externalnetworks", true, &mut charge).await?;
        let exclusions: Vec<Option<Exclusion>> = self
            .list::<Known<Exclusion>, _>("exclusions", self.offered.has_exclusions, &mut charge)
            .await?;
        let exclusions = exclusions.into_iter().flatten().collect();
        let mut snapshot = compute(|| Snapshot::of(flavors, images, networks, exclusions)).await;
        let mut kept = charge.split(snapshot.size()).unwrap_or(charge);
        if self.offered.exports_services {
            snapshot.exports = self.exports(&mut kept).await?;
        }
        Ok(Kept {
            value: Arc::new(snapshot),
            version: self.offered.version.clone(),
            charge: Arc::new(kept),
        })
    }

    /// `None` while the site has yet to read them.
    async fn exports(&self, charge: &mut Charge) -> Result<Option<Arc<Exports>>, Error> {
        let reply = self.send(self.call("services")).await?;
        charge.merge(self.budget.charge_for_parsing(&reply.body)?);
        let exports: Option<Exports> = compute(move || reply.parse()).await?;
        let Some(mut exports) = exports else { return Ok(None) };
        exports.problem = exports.problem.as_deref().map(excerpt);
        match exports.is_well_formed() {
            true => Ok(Some(Arc::new(exports))),
            false => {
                Err(Error::InvalidReply("its Services are too many, or badly named".to_owned()))
            }
        }
    }

    async fn list<Wire: DeserializeOwned + Into<T>, T: Send + 'static>(
        &self,
        kind: &str,
        is_offered: bool,
        charge: &mut Charge,
    ) -> Result<Vec<T>, Error> {
        if !is_offered {
            return Ok(Vec::new());
        }
        let reply = self.send(self.call(kind)).await?;
        charge.merge(self.budget.charge_for_parsing(&reply.body)?);
        compute(move || Ok(reply.parse::<Vec<Wire>>()?.into_iter().map(Into::into).collect())).await
    }

    fn call(&self, kind: &str) -> SiteCall {
        let limit_mib = if self.has_turn { self.budget.largest_reply_mib() } else { 1 };
        SiteCall { limit_mib, ..SiteCall::new(Method::GET, &["regions", self.id, kind]) }
    }

    async fn send(&self, call: SiteCall) -> Result<SiteReply, Error> {
        let is_short_of_memory = call.limit_mib < LISTING_MIB;
        call.send(self.transport).await.map_err(|error| match error {
            Error::TooLarge(_) if is_short_of_memory => Budget::exceeded(),
            other => other,
        })
    }
}

fn check_capacity(capacity: Capacity) -> Result<Capacity, Error> {
    let totals =
        capacity.resources.iter().flat_map(|it| [&it.allocatable, &it.allocated, &it.allocating]);
    if capacity.flavors.len() > MAX_FLAVORS
        || totals.map(BTreeMap::len).any(|count| count > MAX_RESOURCES)
    {
        return Err(Error::TooLarge(format!(
            "it counts over {MAX_FLAVORS} flavors or {MAX_RESOURCES} resources"
        )));
    }
    Ok(capacity)
}
