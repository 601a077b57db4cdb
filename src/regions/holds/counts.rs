//! Regions whose counts leave out what is held.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Holds;
use crate::catalog::{self, Listings, Region};
use crate::domain::capacity::Capacity;
use crate::domain::hold::{self, Book, Held, Hold};
use crate::domain::placement::Request;
use crate::domain::region::Replicas;
use crate::ports::StoreError;
use crate::regions::Regions;
use crate::support::background::Priority;
use crate::telemetry::metrics::Gauges;

/// For each region: the count that everyone sees, and one that an identity sees.
const KEPT_PER_REGION: usize = 2;

/// The latest recounts, since each takes as long as a region's first count. Last used first.
#[derive(Default)]
pub struct Recounts(Mutex<VecDeque<Recount>>);

struct Recount {
    of: Weak<Capacity>,
    held: Vec<Held>,
    /// Requests that need it at once wait for one of them to work it out.
    result: Arc<OnceLock<Arc<Capacity>>>,
}

impl Recounts {
    fn get(&self, listings: &Listings, held: Vec<Held>) -> Arc<Capacity> {
        let of = Arc::downgrade(&listings.capacity);
        let result = {
            let (mut all, mut others) = (self.0.lock(), 0);
            let known = all.iter().position(|it| it.of.ptr_eq(&of) && it.held == held);
            let result =
                known.and_then(|it| all.remove(it)).map(|it| it.result).unwrap_or_default();
            all.retain(|it| {
                others += usize::from(it.of.ptr_eq(&of));
                it.of.strong_count() > 0 && (!it.of.ptr_eq(&of) || others < KEPT_PER_REGION)
            });
            all.push_front(Recount { of, held: held.clone(), result: Arc::clone(&result) });
            result
        };
        let count = || Arc::new(listings.capacity.beside(listings.snapshot.flavors.items(), &held));
        result.get_or_init(count).clone()
    }
}

impl Holds {
    /// The regions as everyone sees them. This may take long, unless [`Holds::are_none`].
    pub fn leave_out(&self, regions: Vec<Arc<Region>>) -> Vec<Arc<Region>> {
        if self.are_none() {
            return regions;
        }
        let (book, now) = (self.store.peek(), Timestamp::now());
        let recount = |region: Arc<Region>| match &book {
            Ok(book) => self.recount(region, book.live(now)).0,
            Err(cause) => match own_counts(&region) {
                Some(Listings { capacity, .. }) => {
                    let message = format!("the holds are not known: {cause}");
                    with_capacity(&region, Arc::new(capacity.doubted(message)))
                }
                None => region,
            },
        };
        regions.into_iter().map(recount).collect()
    }

    pub fn are_none(&self) -> bool {
        self.store.peek().is_ok_and(|book| book.holds.is_empty())
    }

    /// A region as a request sees it, to which the room of its `own` earlier hold belongs.
    pub(super) fn leave_out_others(
        &self,
        region: Arc<Region>,
        book: &Book,
        (request, own): (&Request, Option<&Hold>),
    ) -> Arc<Region> {
        let is_others = |hold: &&Hold| own.is_none_or(|own| own.identity != hold.identity);
        let repeated = own.and_then(|own| own.repeated_by(request, &region.meta.id));
        let appeared = own.filter(|_| repeated.is_none()).cloned().map(Hold::only_appeared);
        let others = book.live(Timestamp::now()).filter(is_others);
        let (region, _) = self.recount(region, others.chain(&appeared));
        let Some((part, Listings { capacity, .. })) = repeated.zip(own_counts(&region)) else {
            return region;
        };
        // Its servers that already run are among the replicas, so their room is its own too.
        let mut capacity = Capacity::clone(capacity);
        let running = part.arrived_by(capacity.measured_from());
        capacity.add(&part.flavor, part.zone.as_deref(), running.into());
        with_capacity(&region, Arc::new(capacity))
    }

    fn recount<'a>(
        &self,
        region: Arc<Region>,
        holds: impl Iterator<Item = &'a Hold>,
    ) -> (Arc<Region>, Vec<Held>) {
        let Some(listings) = own_counts(&region) else { return (region, Vec::new()) };
        let held = hold::held_in(holds, &region.meta.id, listings.capacity.measured_from());
        match held.is_empty() {
            true => (region, held),
            false => (with_capacity(&region, self.recounts.get(listings, held.clone())), held),
        }
    }
}

/// A site has already left out what is held in its regions, and a cluster has no holds.
fn own_counts(region: &Region) -> Option<&Listings> {
    let is_own = region.peer().is_none() && region.meta.capabilities.replicas == Replicas::Servers;
    region.listings.as_ref().filter(|_| is_own)
}

pub fn with_capacity(region: &Region, capacity: Arc<Capacity>) -> Arc<Region> {
    let listings = region.listings.clone().map(|listings| Listings { capacity, ..listings });
    Arc::new(Region { listings, ..region.clone() })
}

impl Regions {
    /// The same regions, with counts that leave out what is held.
    pub(in crate::regions) async fn less_holds(
        &self,
        regions: Vec<Arc<Region>>,
        priority: Priority,
    ) -> Vec<Arc<Region>> {
        let holds = self.holds.clone();
        match holds.are_none() {
            true => regions,
            false => priority.compute(move || holds.leave_out(regions)).await,
        }
    }

    /// The same, but for the hold of `identity`. Each region comes with what was left out.
    pub(in crate::regions) async fn less_other_holds(
        &self,
        regions: Vec<Arc<Region>>,
        identity: Option<String>,
    ) -> Result<Vec<(Arc<Region>, Vec<Held>)>, StoreError> {
        let (holds, book) = (self.holds.clone(), self.holds.store.get().await?);
        let recount = move |region| {
            let live = book.live(Timestamp::now());
            holds.recount(region, live.filter(|it| identity.is_none() || it.identity != identity))
        };
        Ok(Priority::Normal.compute(move || regions.into_iter().map(recount).collect()).await)
    }

    /// The free counts, and what is held. What is held at a site is in the site's own metrics.
    pub async fn observe_room(&self, gauges: &mut Gauges) {
        catalog::observe_free(&self.less_holds(self.catalog.all(), Priority::High).await, gauges);
        let Ok(book) = self.holds.store.peek() else { return };
        let now = Timestamp::now();
        gauges
            .family("holds", "Holds that have not expired")
            .add(&[], book.live(now).count() as f64);
        let servers = gauges.family("held_servers", "Servers that are held and have yet to appear");
        for region in self.catalog.clouds() {
            let held = hold::held_in(book.live(now), &region.meta.id, now);
            let held: u64 = held.iter().map(|it| it.servers).sum();
            servers.add(&[("region", &region.meta.id)], held as f64);
        }
    }
}
