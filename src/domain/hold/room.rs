//! How much of one flavor's room the held servers of other flavors take.
//!
//! Nobody knows on which hosts those servers will land. So there are two answers: what is lost if
//! they land where they do the most harm, and what is left if they land where they do the least.
//! Each is a bound that no placement can pass, and is found without trying the placements.
//!
//! An amount of resources is a list, in which each place stands for one resource.

use std::cmp::Reverse;

/// Held servers of one flavor.
#[derive(Clone, Debug)]
pub struct Rival {
    /// No more than fit.
    pub servers: u64,
    /// What one of them takes.
    pub takes: Vec<u64>,
    /// The most that fit on each host.
    pub fits: Vec<u64>,
}

/// The room for the counted flavor on one host, before anything is held.
#[derive(Clone, Copy, Debug)]
pub struct Slot<'a> {
    /// The host's place in [`Rival::fits`].
    pub host: usize,
    pub free: &'a [u64],
    pub low: u64,
    pub high: u64,
    /// Whether only the host's totals matter. If NUMA nodes do, one rival may spoil it all.
    pub is_pooled: bool,
}

/// The room for one flavor on some hosts.
pub struct Room<'a> {
    /// What one server takes.
    pub needs: &'a [u64],
    pub slots: &'a [Slot<'a>],
}

impl Rival {
    pub fn new(servers: u64, takes: Vec<u64>, fits: Vec<u64>) -> Self {
        Self { servers: servers.min(sum(fits.iter().copied())), takes, fits }
    }

    /// The fewest and the most of them that land on the hosts of `slots`.
    pub fn among(&self, slots: &[Slot]) -> (u64, u64) {
        let inside = sum(slots.iter().map(|slot| self.fits[slot.host]));
        (inside.saturating_sub(self.leeway()), inside.min(self.servers))
    }

    /// How many of the places that they fit in stay empty.
    fn leeway(&self) -> u64 {
        sum(self.fits.iter().copied()) - self.servers
    }

    fn most_on(&self, slot: &Slot) -> u64 {
        self.servers.min(self.fits[slot.host])
    }
}

impl Room<'_> {
    /// The most of the certain room that `rivals` can take.
    pub fn most_lost(&self, rivals: &[&Rival]) -> u64 {
        let mut caps = 0u64;
        // For each rival: what one of its servers can cost somewhere, and how many can cost that.
        let mut costs = vec![Vec::new(); rivals.len()];
        for slot in self.slots {
            let counts = Vec::from_iter(rivals.iter().map(|rival| rival.most_on(slot)));
            let left = |resource| self.left_by(slot, resource, taken(rivals, &counts, resource));
            let scarce = Vec::from_iter(self.resources().filter(|it| left(*it) < slot.low));
            let cap = match slot.is_pooled {
                true => scarce.iter().map(|it| slot.low - left(*it)).max().unwrap_or(0),
                false if counts.iter().any(|count| *count > 0) => slot.low,
                false => 0,
            };
            caps = caps.saturating_add(cap);
            for ((rival, &count), costs) in rivals.iter().zip(&counts).zip(&mut costs) {
                let each = scarce.iter().map(|&it| rival.takes[it].div_ceil(self.needs[it])).max();
                let each = if slot.is_pooled { each.unwrap_or(0) } else { cap };
                if let Some(whole) = cap.checked_div(each) {
                    costs.extend([(each, count.min(whole)), (cap % each, (count > whole).into())]);
                }
            }
        }
        let dearest = |(rival, mut costs): (&&Rival, Vec<(u64, u64)>)| {
            costs.sort_unstable_by_key(|(each, _)| Reverse(*each));
            let mut unplaced = rival.servers;
            sum(costs.into_iter().map(|(each, count)| {
                let placed = count.min(unplaced);
                unplaced -= placed;
                each.saturating_mul(placed)
            }))
        };
        caps.min(sum(rivals.iter().zip(costs).map(dearest)))
    }

    /// The most that can fit beside `rivals`.
    pub fn most_left(&self, rivals: &[&Rival]) -> u64 {
        // Those that have nowhere else to go.
        let leeways = Vec::from_iter(rivals.iter().map(|rival| rival.leeway()));
        let by_host = sum(self.slots.iter().map(|slot| {
            let forced = rivals.iter().zip(&leeways);
            let forced =
                forced.map(|(rival, leeway)| rival.fits[slot.host].saturating_sub(*leeway));
            let forced = Vec::from_iter(forced);
            self.left(slot, |resource| taken(rivals, &forced, resource))
        }));
        // All the hosts, as if they were one.
        let inside = Vec::from_iter(rivals.iter().map(|rival| rival.among(self.slots).0));
        let pooled = self.resources().map(|resource| {
            let free = sum(self.slots.iter().map(|slot| self.free(slot, resource)));
            free.saturating_sub(taken(rivals, &inside, resource)) / self.needs[resource]
        });
        let all = sum(self.slots.iter().map(|slot| slot.high));
        let alone = rivals.iter().zip(&inside);
        let alone = alone.map(|(rival, count)| all.saturating_sub(self.least_lost(rival, *count)));
        pooled.chain(alone).fold(by_host, u64::min)
    }

    /// Some of `count` servers fit in what the hosts have to spare. The rest pay the lowest rate.
    fn least_lost(&self, rival: &Rival, count: u64) -> u64 {
        let spare = |slot: &Slot| {
            let by_resource = self.resources().filter_map(|it| {
                let unused = self.free(slot, it) - slot.high.saturating_mul(self.needs[it]);
                unused.checked_div(rival.takes[it])
            });
            by_resource.fold(rival.fits[slot.host], u64::min)
        };
        let rest = count.saturating_sub(sum(self.slots.iter().map(spare)));
        let at_each_rate = self.slots.iter().flat_map(|slot| {
            let spare = spare(slot);
            (1..=rest.min(rival.fits[slot.host] - spare)).map(move |more| {
                let left = self.left(slot, |it| rival.takes[it].saturating_mul(spare + more));
                (slot.high - left).saturating_mul(rest).div_ceil(more)
            })
        });
        at_each_rate.min().unwrap_or(0)
    }

    /// Those that the flavor needs any of.
    fn resources(&self) -> impl Iterator<Item = usize> {
        (0..self.needs.len()).filter(|resource| self.needs[*resource] > 0)
    }

    /// A host has enough for its own count, even of what it does not report.
    fn free(&self, slot: &Slot, resource: usize) -> u64 {
        slot.free[resource].max(slot.high.saturating_mul(self.needs[resource]))
    }

    fn left_by(&self, slot: &Slot, resource: usize, taken: u64) -> u64 {
        self.free(slot, resource).saturating_sub(taken) / self.needs[resource]
    }

    fn left(&self, slot: &Slot, taken: impl Fn(usize) -> u64) -> u64 {
        self.resources().map(|it| self.left_by(slot, it, taken(it))).fold(slot.high, u64::min)
    }
}

/// How much of one resource `counts` servers of each rival take.
fn taken(rivals: &[&Rival], counts: &[u64], resource: usize) -> u64 {
    sum(rivals.iter().zip(counts).map(|(it, count)| it.takes[resource].saturating_mul(*count)))
}

fn sum(all: impl Iterator<Item = u64>) -> u64 {
    all.fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// CPUs and GPUs.
    type Amount = [u64; 2];

    fn fits(free: &Amount, takes: &Amount) -> u64 {
        free.iter().zip(takes).filter_map(|(free, takes)| free.checked_div(*takes)).min().unwrap()
    }

    fn bounds(
        hosts: &[Amount],
        needs: Amount,
        held: &[(u64, Amount)],
        is_pooled: bool,
    ) -> (u64, u64) {
        let rival = |(servers, takes): &(u64, Amount)| {
            Rival::new(*servers, takes.to_vec(), hosts.iter().map(|it| fits(it, takes)).collect())
        };
        let slots = hosts.iter().enumerate().map(|(host, free)| {
            let count = fits(free, &needs);
            Slot { host, free, low: count, high: count, is_pooled }
        });
        let slots = Vec::from_iter(slots.filter(|slot| slot.high > 0));
        let (room, rivals) =
            (Room { needs: &needs, slots: &slots }, Vec::from_iter(held.iter().map(rival)));
        let rivals = Vec::from_iter(&rivals);
        (sum(slots.iter().map(|it| it.low)) - room.most_lost(&rivals), room.most_left(&rivals))
    }

    /// What is left after each way of placing `servers`.
    fn outcomes(hosts: &[Amount], needs: &Amount, servers: &[Amount]) -> Vec<u64> {
        let Some((takes, rest)) = servers.split_first() else {
            return vec![hosts.iter().map(|free| fits(free, needs)).sum()];
        };
        let on = |host: usize| {
            let mut hosts = hosts.to_vec();
            hosts[host] = [0, 1].map(|it| hosts[host][it] - takes[it]);
            outcomes(&hosts, needs, rest)
        };
        (0..hosts.len()).filter(|host| fits(&hosts[*host], takes) > 0).flat_map(on).collect()
    }

    #[test]
    fn a_count_is_exact_unless_it_depends_on_where_the_held_servers_land() {
        let (gpu_host, cpu_host) = ([64, 8], [64, 0]);
        let (whole, one_gpu, small) = ([60, 8], [4, 1], [8, 0]);
        for (hosts, needs, held, expected) in [
            (&[gpu_host, cpu_host][..], one_gpu, (1, whole), (0, 0)),
            (&[gpu_host, cpu_host], small, (1, whole), (8, 8)),
            (&[gpu_host, cpu_host], one_gpu, (4, small), (8, 8)),
            (&[gpu_host, cpu_host], whole, (1, small), (0, 1)),
            (&[gpu_host; 3], one_gpu, (2, whole), (8, 8)),
            (&[gpu_host; 3], whole, (1, one_gpu), (2, 2)),
            (&[gpu_host; 3], whole, (2, one_gpu), (1, 2)),
            (&[cpu_host; 3], [40, 0], (2, [33, 0]), (1, 1)),
        ] {
            assert_eq!(bounds(hosts, needs, &[held], true), expected, "{needs:?} beside {held:?}");
        }
    }

    #[test]
    fn where_numa_nodes_matter_a_held_server_may_spoil_its_whole_host() {
        assert_eq!(bounds(&[[64, 8]; 2], [8, 2], &[(1, [4, 1])], false), (4, 7));
    }

    proptest! {
        #[test]
        fn every_placement_leaves_a_count_within_the_bounds(
            hosts in prop::collection::vec([0..16u64, 0..5u64], 1..4),
            needs in [1..6u64, 0..3u64],
            held in prop::collection::vec((1..3u64, [1..6u64, 0..3u64]), 0..4),
        ) {
            let (low, high) = bounds(&hosts, needs, &held, true);
            let servers = held.iter().flat_map(|(count, takes)| vec![*takes; *count as usize]);
            for left in outcomes(&hosts, &needs, &Vec::from_iter(servers)) {
                prop_assert!((low..=high).contains(&left), "{left} is not in {low}..={high}");
            }
        }
    }
}
