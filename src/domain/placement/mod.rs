//! Planning where replicas go. A plan by itself reserves nothing.

mod free;
mod images;
mod offer;
mod pods;
mod request;
mod servers;
mod share;
mod supply;
mod wish;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::images::{Images, Newest};
use self::offer::Offer;
pub use self::request::{ClaimName, IdentityName, Needs, Preference, Preferences, Request};
use self::share::{Claim, share};
pub use self::supply::Supply;
use self::wish::Wish;
use super::flavor::Flavor;
use super::health::Health;
use super::taint::Taint;
use super::text::excerpt;

/// A region, as a plan sees it.
pub struct Candidate<'a> {
    pub id: &'a str,
    pub taints: &'a [Taint],
    pub health: &'a Health,
    /// Or why nothing is known of it.
    pub supply: Result<Supply<'a>, String>,
}

/// Where the replicas would go. Each region is either allocated to or skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Placement)]
pub struct Plan {
    pub allocations: Vec<Allocation>,
    /// How many replicas fit nowhere.
    pub unplaced: u32,
    /// How many of the allocated replicas rest on a bound or on unknown capacity, and may not fit.
    #[serde(default)]
    pub uncertain: u32,
    pub skipped: Vec<Skipped>,
    /// Present if a hold was asked for and no replica is left over. Otherwise nothing is held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Receipt>,
}

/// The hold that keeps a plan's room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = HoldReceipt)]
pub struct Receipt {
    pub id: String,
    pub expiry_time: Timestamp,
}

/// One region's share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Allocation {
    pub region: String,
    /// With the current ones that stay.
    pub replicas: u32,
    /// How many of them may not fit.
    #[serde(default)]
    pub uncertain: u32,
    /// The ID of the smallest flavor that meets the needs and has the capacity. A cluster runs pods,
    /// and has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flavor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flavor_name: Option<String>,
    /// The ID of the best trusted image that fits the flavor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_name: Option<String>,
    /// The zone that the request named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// Present if the flavor has no disk: each server must boot from a volume at least this large.
    #[serde(rename = "rootVolumeGiB", skip_serializing_if = "Option::is_none")]
    pub root_volume_gib: Option<u64>,
    /// If not, the replicas may not fit.
    pub capacity_known: bool,
    /// Why it takes no more than its current replicas, why some may not fit, and what they need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// A region that gets no replica.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    pub region: String,
    pub reason: Reason,
    /// The same, for people.
    pub message: String,
}

/// Why a region gets no replica. Later releases may add to these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = SkipReason)]
#[derive(strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// The request names it, and the caller has no such region.
    UnknownRegion,
    /// The preferences leave it out, or give it no weight or no capacity.
    NoPreference,
    /// It has a taint that is not tolerated, as every region does that is not ready.
    Tainted,
    /// It has no usable listings, it is being deleted, or it cannot take the hold or the claim.
    Unavailable,
    /// No flavor meets the needs.
    NoFlavor,
    /// No trusted image has the version and fits such a flavor.
    NoImage,
    /// It has no zone of the name that is needed.
    NoZone,
    /// The cluster runs another version of Kubernetes.
    WrongVersion,
    /// It has too little capacity.
    NoCapacity,
    /// Other regions take all the replicas.
    NotNeeded,
}

type Obstacle = (Reason, String);

/// Plans over `candidates`, which are in order of ID. That order breaks ties.
pub fn plan(request: &Request, candidates: &[Candidate]) -> Plan {
    let wish = Wish::new(request);
    let offers: Vec<Offer> = candidates.iter().map(|it| Offer::new(it, request, &wish)).collect();
    let shares = match request.single_region {
        true => give_to_one(request, &offers),
        false => share_known_capacity_first(request, &offers),
    };

    let mut plan = Plan { unplaced: request.replicas, ..Plan::default() };
    for (offer, replicas) in offers.into_iter().zip(shares) {
        plan.unplaced -= replicas;
        let is_too_small = request.single_region && !takes_all(request, &offer);
        match replicas {
            0 if is_too_small && offer.obstacle.is_none() => {
                let message = format!("it can take only {} of the replicas", offer.claim.limit);
                plan.skip(offer.region, (Reason::NoCapacity, message));
            }
            0 => {
                let not_needed = || (Reason::NotNeeded, "other regions come first".to_owned());
                plan.skip(offer.region, offer.obstacle.unwrap_or_else(not_needed));
            }
            _ => plan.allocations.push(offer.allocate(replicas, request.needs.zone.as_ref())),
        }
    }
    plan.uncertain = plan.allocations.iter().map(|allocation| allocation.uncertain).sum();
    let is_unknown = |name: &&str| candidates.binary_search_by_key(name, |it| it.id).is_err();
    for name in BTreeSet::from_iter(request.named_regions().filter(is_unknown)) {
        plan.skip(&excerpt(name), (Reason::UnknownRegion, "there is no such region".to_owned()));
    }
    plan
}

/// Whether a server of this flavor would do.
pub fn meets(flavor: &Flavor, needs: &Needs) -> bool {
    servers::meets(flavor, &Wish::new(&Request { needs: needs.clone(), ..Request::default() }))
}

impl Plan {
    fn skip(&mut self, region: &str, (reason, message): Obstacle) {
        self.skipped.push(Skipped { region: region.to_owned(), reason, message });
    }
}

/// Weights that differ say where the caller wants replicas, so then they alone decide.
fn share_known_capacity_first(request: &Request, offers: &[Offer]) -> Vec<u32> {
    let (replicas, rebalance) = (request.replicas, request.preferences.rebalance);
    let mut claims: Vec<Claim> = offers.iter().map(|offer| offer.claim).collect();
    let open = offers.iter().filter(|offer| offer.obstacle.is_none());
    let mut weights = open.map(|offer| offer.claim.weight).filter(|weight| *weight > 0);
    if weights.next().is_some_and(|first| weights.all(|weight| weight == first)) {
        let known = |Offer { claim, sure, .. }: &Offer| Claim {
            limit: claim.limit.min(claim.min.max(*sure)),
            ..*claim
        };
        let first = share(replicas, &Vec::from_iter(offers.iter().map(known)), rebalance);
        claims.iter_mut().zip(first).for_each(|(claim, given)| claim.min = given);
    }
    share(replicas, &claims, rebalance)
}

fn give_to_one(request: &Request, offers: &[Offer]) -> Vec<u32> {
    let rank = |offer: &Offer| {
        let Claim { min, current, weight, .. } = offer.claim;
        let current = if request.preferences.rebalance { 0 } else { current };
        Reverse((min, current, weight, offer.sure.min(request.replicas)))
    };
    let able = offers.iter().filter(|offer| takes_all(request, offer));
    let chosen = able.min_by_key(|offer| rank(offer)).map(|offer| offer.region);
    offers.iter().map(|it| if Some(it.region) == chosen { request.replicas } else { 0 }).collect()
}

fn takes_all(request: &Request, offer: &Offer) -> bool {
    share(request.replicas, &[offer.claim], request.preferences.rebalance) == [request.replicas]
}

#[cfg(test)]
mod tests;
