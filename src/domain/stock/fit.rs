//! Filling each host with servers of one flavor, on paper.
//!
//! Every server counted gets providers that Placement would accept, so it never counts more than
//! Placement has. Always taking the emptiest provider makes it exact for the usual shapes of host.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::demand::{Demand, Group};
use super::{ResourceProvider, SHARING_TRAIT, Stock};

/// Nova sets it on the hosts that it must not schedule to.
const DISABLED_TRAIT: &str = "COMPUTE_STATUS_DISABLED";

pub struct Hosts<'a> {
    providers: &'a [ResourceProvider],
    /// For each host, the places in `providers` of those that it can draw on.
    hosts: Vec<Vec<usize>>,
}

/// Amounts by provider and resource class.
type Ledger<'a> = HashMap<(usize, &'a str), u64>;

/// Resources that must come from one provider.
struct Ask<'a> {
    resources: Vec<(&'a str, u64)>,
    candidates: Vec<usize>,
    is_isolated: bool,
}

impl<'a> Hosts<'a> {
    pub fn new(providers: &'a [ResourceProvider]) -> Self {
        let is_host = |it: &&ResourceProvider| {
            it.id == it.root
                && !it.traits.contains(DISABLED_TRAIT)
                && !it.traits.contains(SHARING_TRAIT)
        };
        let mut hosts: BTreeMap<&String, Vec<usize>> =
            providers.iter().filter(is_host).map(|host| (&host.id, Vec::new())).collect();
        for (place, provider) in providers.iter().enumerate() {
            for root in
                provider.serves.iter().filter(|it| **it != provider.root).chain([&provider.root])
            {
                hosts.entry(root).and_modify(|members| members.push(place));
            }
        }
        Self { providers, hosts: hosts.into_values().collect() }
    }

    pub fn room_for(&self, demand: &Demand) -> u64 {
        // One ledger for all, since hosts can share a provider.
        let (mut taken, mut servers) = (Ledger::new(), 0u64);
        for asks in self.hosts.iter().filter_map(|host| self.asks(demand, host)) {
            let has_choice = asks.iter().any(|ask| ask.candidates.len() > 1);
            while let Some(server) = self.choose(&asks, &taken) {
                let repeats = server.iter().map(|(&slot, amount)| self.free(slot, &taken) / amount);
                // Going half way and choosing again keeps like providers level.
                let repeats = repeats.min().unwrap_or(1).div_ceil(if has_choice { 2 } else { 1 });
                for (slot, amount) in server {
                    *taken.entry(slot).or_default() += repeats * amount;
                }
                servers = servers.saturating_add(repeats);
            }
        }
        servers
    }

    /// The demand on one host, hardest part first. `None` if the host could never meet it.
    fn asks<'d>(&self, demand: &'d Demand, host: &[usize]) -> Option<Vec<Ask<'d>>> {
        let has = |place: &usize, name: &String| self.providers[*place].traits.contains(name);
        let ask = |group: &Group, resources: Vec<(&'d str, u64)>, is_granular: bool| {
            let suits = |place: &&usize| {
                let inventories = &self.providers[**place].inventories;
                resources.iter().all(|it| inventories.get(it.0).is_some_and(|own| own.allows(it.1)))
                    && !group.forbidden.iter().any(|name| has(place, name))
                    && (!is_granular || group.required.iter().all(|name| has(place, name)))
            };
            let candidates: Vec<usize> = host.iter().filter(suits).copied().collect();
            let is_isolated = is_granular && demand.isolate;
            (!candidates.is_empty()).then_some(Ask { resources, candidates, is_isolated })
        };
        let amounts = |group: &'d Group| group.resources.iter().map(|it| (it.0.as_str(), *it.1));

        let loose = amounts(&demand.loose).map(|amount| ask(&demand.loose, vec![amount], false));
        let mut asks: Vec<Ask> = loose.collect::<Option<_>>()?;
        // A loose group's trait must be on some provider that gives it a resource.
        for name in &demand.loose.required {
            let lacking = |ask: &Ask| ask.candidates.iter().filter(|it| !has(it, name)).count();
            let able = asks.iter_mut().filter(|ask| lacking(ask) < ask.candidates.len());
            able.min_by_key(|ask| lacking(ask))?.candidates.retain(|place| has(place, name));
        }
        for group in &demand.granular {
            asks.push(ask(group, amounts(group).collect(), true)?);
        }
        let size = |ask: &Ask| ask.resources.iter().map(|it| it.1).max();
        asks.sort_by_key(|ask| (ask.candidates.len(), Reverse(size(ask))));
        Some(asks)
    }

    /// What one more server would take from each provider, if one fits.
    fn choose<'d>(&self, asks: &[Ask<'d>], taken: &Ledger) -> Option<Ledger<'d>> {
        let (mut server, mut isolated) = (Ledger::new(), Vec::new());
        for ask in asks {
            let room = |place: usize| {
                let room = |&(class, amount): &(&str, u64)| {
                    let own = server.get(&(place, class)).copied().unwrap_or(0);
                    // The limit is on all that one server takes from a provider.
                    let is_within = own.saturating_add(amount)
                        <= self.providers[place].inventories[class].max_unit;
                    if is_within { (self.free((place, class), taken) - own) / amount } else { 0 }
                };
                ask.resources.iter().map(room).min().unwrap_or(0)
            };
            let open =
                ask.candidates.iter().filter(|it| !ask.is_isolated || !isolated.contains(*it));
            let (_, place) = open.map(|&place| (room(place), place)).max().filter(|it| it.0 > 0)?;
            isolated.extend(ask.is_isolated.then_some(place));
            for &(class, amount) in &ask.resources {
                *server.entry((place, class)).or_default() += amount;
            }
        }
        Some(server)
    }

    fn free(&self, (place, class): (usize, &str), taken: &Ledger) -> u64 {
        let provider = &self.providers[place];
        let used = [provider.usages.get(class), taken.get(&(place, class))];
        used.into_iter()
            .flatten()
            .fold(provider.inventories[class].size(), |left, it| left.saturating_sub(*it))
    }
}

impl Stock {
    /// How much can be allocated in all.
    fn size(&self) -> u64 {
        (self.total.saturating_sub(self.reserved) as f64 * self.allocation_ratio) as u64
    }

    fn allows(&self, amount: u64) -> bool {
        (self.min_unit..=self.max_unit).contains(&amount) && amount.is_multiple_of(self.step_size)
    }
}
