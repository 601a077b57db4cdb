//! Planning where replicas go. A plan reserves nothing.

mod fit;
mod request;
mod share;

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::fit::Fit;
pub use self::fit::{Newest, Supply};
pub use self::request::{Needs, Preference, Preferences, Request};
use self::share::{Claim, share};
use super::health::Health;
use super::taint::{Effect, Taint, untolerated};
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
    pub skipped: Vec<Skipped>,
}

/// One region's share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Allocation {
    pub region: String,
    /// With the current ones that stay.
    pub replicas: u32,
    /// The ID of the smallest flavor that meets the needs. A cluster runs pods, and has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flavor: Option<String>,
    /// The ID of the newest trusted image that suits the flavor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// If not, the replicas may not fit.
    pub capacity_known: bool,
    /// Why it takes no more than its current replicas.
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
    /// The preferences leave it out, or give it no weight or no room.
    NoPreference,
    /// It has a taint that is not tolerated, as every region does that is not ready.
    Tainted,
    /// It has no usable listings, or it is being deleted.
    Unavailable,
    /// No flavor meets the needs.
    NoFlavor,
    /// No trusted image suits them.
    NoImage,
    /// The cluster runs another version of Kubernetes.
    WrongVersion,
    /// It has too little room.
    NoCapacity,
    /// Other regions take all the replicas.
    NotNeeded,
}

type Obstacle = (Reason, String);

/// What one region can do for a request.
struct Offer<'a> {
    region: &'a str,
    claim: Claim,
    fit: Option<Fit<'a>>,
    /// Why it takes no new replicas.
    obstacle: Option<Obstacle>,
}

/// Plans over `candidates`, which are in order of ID. That order breaks ties.
pub fn plan(request: &Request, candidates: &[Candidate]) -> Plan {
    let offers: Vec<Offer> = candidates.iter().map(|it| Offer::new(it, request)).collect();
    let mut claims: Vec<Claim> = offers.iter().map(|offer| offer.claim).collect();
    let (replicas, rebalance) = (request.replicas, request.preferences.rebalance);
    let takes_all = |claim: Claim| share(replicas, &[claim], rebalance) == [replicas];
    if request.single_region {
        let rank = |offer: &Offer| {
            let Claim { min, current, weight, .. } = offer.claim;
            Reverse((min, if rebalance { 0 } else { current }, weight, offer.is_known()))
        };
        let able = (0..offers.len()).filter(|&place| takes_all(claims[place]));
        let chosen = able.min_by_key(|&place| rank(&offers[place]));
        claims = (0..offers.len())
            .map(|place| if Some(place) == chosen { claims[place] } else { Claim::default() })
            .collect();
    }

    let mut plan = Plan { unplaced: replicas, ..Plan::default() };
    for (offer, replicas) in offers.into_iter().zip(share(replicas, &claims, rebalance)) {
        plan.unplaced -= replicas;
        match replicas {
            0 if request.single_region && offer.obstacle.is_none() && !takes_all(offer.claim) => {
                let message = format!("it can take only {} of the replicas", offer.claim.limit);
                plan.skip(offer.region, (Reason::NoCapacity, message));
            }
            0 => {
                let not_needed = || (Reason::NotNeeded, "other regions come first".to_owned());
                plan.skip(offer.region, offer.obstacle.unwrap_or_else(not_needed));
            }
            _ => plan.allocations.push(offer.allocate(replicas)),
        }
    }
    for name in request.named_regions() {
        if candidates.binary_search_by_key(&name, |candidate| candidate.id).is_err() {
            plan.skip(
                &excerpt(name),
                (Reason::UnknownRegion, "there is no such region".to_owned()),
            );
        }
    }
    plan
}

impl Plan {
    fn skip(&mut self, region: &str, (reason, message): Obstacle) {
        self.skipped.push(Skipped { region: region.to_owned(), reason, message });
    }
}

impl<'a> Offer<'a> {
    fn new(candidate: &'a Candidate, request: &Request) -> Self {
        let region = candidate.id;
        let Some(preference) = request.preferences.of(region) else {
            let obstacle = (Reason::NoPreference, "no preference names it, and none is *".into());
            return Self { region, claim: Claim::default(), fit: None, obstacle: Some(obstacle) };
        };
        let automatic = candidate.health.taint();
        let taint = untolerated(candidate.taints.iter().chain(&automatic), &request.tolerations);
        let supply = candidate.supply.as_ref().map_err(|why| (Reason::Unavailable, why.clone()));
        let (fit, misfit) = match supply.and_then(|it| it.fit(&request.needs, &request.tolerations))
        {
            Ok(fit) => (Some(fit), None),
            Err(obstacle) => (None, Some(obstacle)),
        };
        let free = fit.as_ref().and_then(|fit| fit.free);
        let obstacle =
            taint.map(|taint| tainted(taint, candidate.health)).or(misfit).or_else(|| {
                (free == Some(0))
                    .then(|| (Reason::NoCapacity, "it has no room for a replica".into()))
            });

        let current = request.current.get(region).copied().unwrap_or(0);
        let room = match (taint.map(|taint| taint.effect), &obstacle) {
            (Some(Effect::NoExecute), _) => 0,
            (_, Some(_)) => current,
            (_, None) => {
                current.saturating_add(free.and_then(|it| it.try_into().ok()).unwrap_or(u32::MAX))
            }
        };
        let Preference { min_replicas: min, max_replicas: max, weight } = preference;
        let claim = Claim { min, limit: room.min(max.unwrap_or(u32::MAX)), weight, current };
        let is_unwanted = max == Some(0) || weight == 0 && min == 0;
        let unwanted = || (Reason::NoPreference, "its weight or its maxReplicas is 0".to_owned());
        Self { region, claim, fit, obstacle: obstacle.or_else(|| is_unwanted.then(unwanted)) }
    }

    fn is_known(&self) -> bool {
        self.fit.as_ref().is_some_and(|fit| fit.free.is_some())
    }

    fn allocate(self, replicas: u32) -> Allocation {
        let server = self.fit.as_ref().and_then(|fit| fit.server);
        Allocation {
            region: self.region.to_owned(),
            replicas,
            flavor: server.map(|(flavor, _)| flavor.id.clone()),
            image: server.map(|(_, image)| image.id.clone()),
            capacity_known: self.is_known(),
            message: self.obstacle.map(|(_, message)| message),
        }
    }
}

fn tainted(taint: &Taint, health: &Health) -> Obstacle {
    let cause = match health.taint().as_ref() == Some(taint) {
        true => format!("its health is {}, so ", health.state),
        false => String::new(),
    };
    (Reason::Tainted, format!("{cause}it has the taint {taint}, which is not tolerated"))
}

#[cfg(test)]
mod tests;
