//! Making a plan, and holding its room.
//!
//! A plan rests on counts that another caller may be about to change. So each allocation is planned
//! again by whoever owns its hosts, at the moment of writing. If one no longer stands, all that was
//! taken is given back, and the next round starts from newer counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::counts::with_capacity;
use super::describe;
use super::subject::Subject;
use crate::catalog::Region;
use crate::domain::capacity::Capacity;
use crate::domain::gpu_quota::model_of;
use crate::domain::hold::{self, Book, Hold, MAX_SERVERS, Part};
use crate::domain::placement::{Allocation, Plan, Receipt, Request};
use crate::domain::region::Replicas;
use crate::domain::text::is_plain_name;
use crate::domain::units::{later, whole_seconds};
use crate::identity::{Actor, Change};
use crate::regions::{Error, Regions};
use crate::support::background::Priority;

const MAX_ROUNDS: usize = 5;

/// One caller's request, on its way to a plan.
#[derive(Clone)]
struct Planner {
    regions: Arc<Regions>,
    actor: Actor,
    subject: Subject,
    request: Request,
    /// The subject's present hold, with just those servers that are there now.
    earlier: Option<Hold>,
    /// Counts that sites have given since the last pull, by region.
    newer: BTreeMap<String, Arc<Capacity>>,
}

impl Regions {
    /// Plans where replicas would go, and holds that room if the request says so.
    ///
    /// The plan has a `hold` only if no replica is left over. Otherwise nothing has changed.
    pub async fn place(self: &Arc<Self>, actor: Actor, request: Request) -> Result<Plan, Error> {
        self.place_as(actor, request, None).await
    }

    /// The same. A hub may give the ID for the hold.
    pub async fn place_as(
        self: &Arc<Self>,
        actor: Actor,
        request: Request,
        id: Option<String>,
    ) -> Result<Plan, Error> {
        match (request.hold.clone(), &request.identity, &request.claim) {
            (None, None, None) => self.plan(&actor.caller, request).await,
            (None, ..) => {
                let _ticket = self.admit_read(&actor.caller, "")?;
                let planner = Planner::new(self.clone(), actor, request).await?;
                planner.plan(self.holds.store.get().await?).await
            }
            (Some(length), ..) => {
                let id = id.filter(|id| actor.caller.via.is_some() && is_plain_name(id));
                self.audited("hold", actor, async move |this, actor, mut change| {
                    let take = async {
                        let planner = Planner::new(this, actor, request).await?;
                        let length = hold::parse_length(&length).map_err(Error::InvalidRequest)?;
                        planner.take(id, length, &mut change).await
                    };
                    (take.await, change)
                })
                .await
            }
        }
    }
}

impl Regions {
    /// A site looks at the servers of its own part.
    async fn present_hold(&self, subject: &Subject) -> Result<Option<Hold>, Error> {
        let Some(id) = &subject.identity else { return Ok(None) };
        let book = self.holds.store.get().await?;
        let Some(mut hold) = book.of_identity(id, Timestamp::now()).cloned() else {
            return Ok(None);
        };
        let record = self.identities.find(id).await?;
        for part in &mut hold.parts {
            let servers = match record.clone().filter(|it| it.region == part.region) {
                Some(record) => self.identities.servers(record, part.since).await?,
                None => Vec::new(),
            };
            part.recount(&servers, Timestamp::now());
        }
        Ok(Some(hold))
    }
}

impl Planner {
    async fn new(regions: Arc<Regions>, actor: Actor, request: Request) -> Result<Self, Error> {
        let mut request = request.checked().map_err(Error::InvalidRequest)?;
        let subject = regions.subject(&actor, &request).await?;
        // An identity lives in one region.
        request.single_region |= subject.identity.is_some();
        if let Some(region) = &subject.region {
            request = request.only_in(region, region);
        }
        request.organization.clone_from(&subject.organization);
        let earlier = regions.present_hold(&subject).await?;
        Ok(Self { regions, actor, subject, request, earlier, newer: BTreeMap::new() })
    }

    async fn plan(&self, book: Arc<Book>) -> Result<Plan, Error> {
        // Only the site can tell which of its room is the identity's own.
        if let Some(site) = self.subject.region.as_ref().and_then(|id| self.regions.site_of(id)) {
            return Ok(site.plan(&self.actor, &self.request).await?);
        }
        let this = self.clone();
        let plan = move || this.plan_here(&this.request, &book, this.subject.region.as_deref());
        Ok(Priority::Normal.compute(plan).await)
    }

    /// Over one region, or over all that the caller sees.
    fn plan_here(&self, request: &Request, book: &Book, only: Option<&str>) -> Plan {
        let Self { regions, actor, subject, earlier, newer, .. } = self;
        let view = |region: Arc<Region>| match newer.get(&region.meta.id) {
            Some(capacity) => with_capacity(&region, capacity.clone()),
            None => regions.holds.leave_out_others(region, book, (request, earlier.as_ref())),
        };
        let view = |all: Vec<Arc<Region>>| {
            all.into_iter().filter(|it| only.is_none_or(|id| it.meta.id == id)).map(view).collect()
        };
        let objection = |region: &Region| match region.meta.capabilities.replicas {
            Replicas::Pods => Some("a Kubernetes cluster has no holds and no identities"),
            Replicas::Servers => subject.objection(region),
        };
        regions.plan_over(&actor.caller, request, view, objection)
    }

    async fn take(
        mut self,
        id: Option<String>,
        length: Duration,
        change: &mut Change,
    ) -> Result<Plan, Error> {
        change.identity.clone_from(&self.subject.identity);
        let regions = self.regions.clone();
        let (organization, peer) =
            (self.subject.organization.clone(), self.subject.peer.as_deref());
        let limits = regions.identities.limits_of(organization.as_deref(), peer)?;
        let id = id.unwrap_or_else(|| Uuid::new_v4().to_string());
        for _ in 0..MAX_ROUNDS {
            let book = regions.holds.store.get().await?;
            let plan = self.plan(book.clone()).await?;
            if plan.unplaced > 0 {
                return Ok(plan);
            }
            let hold = self.draft(&id, length, &plan, &book)?;
            let (wanted, write) = (hold.allotment(), Box::pin(self.write(&hold, &plan)));
            let is_limited = limits.gpus.is_some() && wanted.takes(None) > 0;
            let limited = organization.as_deref().filter(|_| is_limited);
            let written = regions.identities.within_limits(limited, &limits, &wanted, write);
            if written.await?? {
                describe(&hold, change);
                regions.catch_up_with_sites(&hold.parts).await;
                return Ok(Plan { hold: Some(Receipt { id, expiry_time: hold.expires }), ..plan });
            }
            for part in &hold.parts {
                if let Some(site) = regions.site_of(&part.region) {
                    self.newer.insert(part.region.clone(), site.capacity().await?);
                }
            }
        }
        Err(Error::HoldsContended)
    }

    /// The hold for the replicas of `plan` that do not run yet.
    fn draft(&self, id: &str, length: Duration, plan: &Plan, book: &Book) -> Result<Hold, Error> {
        let Subject { organization, peer, identity, claim, gpus_in_use, .. } = self.subject.clone();
        let now = Timestamp::now();
        let (mut parts, mut total) = (Vec::new(), 0u32);
        for Allocation { region, replicas, uncertain, flavor, zone, .. } in &plan.allocations {
            let is_alike = |it: &&Part| {
                (&it.region, Some(&it.flavor), &it.zone) == (region, flavor.as_ref(), zone)
            };
            let earlier = self.earlier.iter().flat_map(|hold| &hold.parts).find(is_alike);
            // Its servers that have appeared stay in the hold, as the counts may not have them yet.
            let servers = match self.request.runs_in(region) {
                0 => *replicas,
                current => (replicas.saturating_sub(current))
                    .saturating_add(earlier.map_or(0, Part::appeared)),
            };
            if servers == 0 {
                continue;
            }
            total = total.saturating_add(servers);
            let listed = self.regions.get(&self.actor.caller, region)?;
            let flavors = listed.snapshot()?.flavors.items();
            // The listing has changed since the plan.
            let flavor = flavors.iter().find(|it| Some(&it.id) == flavor.as_ref());
            let flavor = flavor.ok_or(Error::HoldsContended)?;
            let gpus = flavor.gpus.iter();
            let part = Part {
                region: region.clone(),
                at_site: listed.peer().map(|_| Uuid::new_v4().to_string()),
                flavor: flavor.id.clone(),
                flavor_name: flavor.name.clone(),
                zone: zone.clone(),
                servers,
                uncertain: *uncertain,
                gpus: gpus
                    .map(|it| (model_of(&it.hardware), it.count.saturating_mul(servers)))
                    .collect(),
                since: now,
                gpus_before: gpus_in_use.clone(),
                arrivals: Vec::new(),
            };
            parts.push(part.continuing(earlier));
        }
        if total > MAX_SERVERS {
            let fix = format!("a hold keeps up to {MAX_SERVERS} servers; ask for fewer replicas");
            return Err(Error::InvalidRequest(fix));
        }
        let (id, owner) = (id.to_owned(), self.actor.caller.name.clone());
        let expires = whole_seconds(later(now, length));
        let hold =
            Hold { id, owner, peer, organization, identity, claim, created: now, expires, parts };
        // No site is asked for a hold that could not be stored.
        book.clone().add(hold.clone(), now).map_err(Error::TooManyHolds)?;
        Ok(hold)
    }

    /// Takes all of a hold, or none. Returns `false` if some of its room has gone since the plan.
    async fn write(&self, hold: &Hold, plan: &Plan) -> Result<bool, Error> {
        let Self { regions, actor, .. } = self;
        let repeat = |part: &Part| {
            let allocation = plan.allocations.iter().find(|it| it.region == part.region)?;
            Some((part.clone(), self.request.repeating(allocation)))
        };
        let (at_sites, here): (Vec<_>, Vec<_>) =
            hold.parts.iter().filter_map(repeat).partition(|(part, _)| part.at_site.is_some());
        let write = async {
            // In order of ID, so that two callers cannot each win one region and both give it back.
            for (part, request) in &at_sites {
                let site = regions.site_of(&part.region).ok_or(Error::UnknownRegion)?;
                let plan = site.hold(actor, request, part.at_site.clone()).await?;
                if plan.hold.is_none() || !stands(part, &plan) {
                    return Ok(None);
                }
            }
            let add = |mut book: Book| {
                let (this, hold, here) = (self.clone(), hold.clone(), here.clone());
                Priority::Normal.compute(move || {
                    let fits = |(part, request): &(Part, Request)| {
                        stands(part, &this.plan_here(request, &book, Some(&part.region)))
                    };
                    let added = here.iter().all(fits).then(|| book.add(hold, Timestamp::now()));
                    Ok((book, added.transpose().map_err(Error::TooManyHolds)?))
                })
            };
            regions.holds.edit(add).await
        };
        let outcome = write.await;
        let unwanted = match &outcome {
            Ok(Some(replaced)) => replaced.as_ref().map_or(&[][..], |it| &it.parts),
            _ => &hold.parts,
        };
        if let Err(error) = regions.release_at_sites(actor, unwanted).await {
            tracing::warn!(%error, "a site may keep some room until its hold expires");
        }
        // A write that failed may still have taken effect.
        if matches!(outcome, Err(Error::Identity(_)))
            && let Err(error) = regions.holds.remove(&hold.id).await
        {
            tracing::warn!(hold = hold.id, %error, "a hold that failed may stay until it expires");
        }
        outcome.map(|added| added.is_some())
    }
}

/// Whether a plan for just this part finds its room, and is no less certain of it.
fn stands(part: &Part, plan: &Plan) -> bool {
    let is_same = |it: &Allocation| it.flavor.as_ref() == Some(&part.flavor);
    plan.unplaced == 0 && plan.uncertain <= part.uncertain && plan.allocations.iter().any(is_same)
}
