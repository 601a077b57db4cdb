//! How many servers Placement would allocate on one host.

use std::collections::BTreeMap;

use super::ResourceProvider;
use super::bounds::{Bounds, Doubt, saturating_sum};
use super::demand::{Demand, Group};
use super::host::Host;

pub struct Allocation<'a> {
    pub servers: Bounds<'a>,
    /// The sharing provider that every server needs, and how many that has capacity for in all.
    pub shared: Option<(&'a str, u64)>,
}

/// Resources that must come from one provider, `times` for each server.
struct Ask<'a> {
    resources: Vec<(&'a str, u64)>,
    candidates: Vec<&'a ResourceProvider>,
    times: u64,
    /// Whether it may share no provider with another isolated ask of the same server.
    is_isolated: bool,
}

pub fn count<'a>(demand: &'a Demand, host: &'a Host) -> Allocation<'a> {
    // Nova asks again with VCPU in place of PCPU, for hosts that pin servers to shared CPUs.
    let loose = demand.fallback.as_ref().filter(|_| host.total("PCPU") == 0);
    let Some((asks, is_traits_place_open)) = asks(demand, loose.unwrap_or(&demand.loose), host)
    else {
        return Allocation { servers: Bounds::ZERO, shared: None };
    };
    let (fixed, open): (Vec<&Ask>, Vec<&Ask>) =
        asks.iter().partition(|it| it.candidates.len() == 1);
    let mut servers = Bounds::UNLIMITED;
    let mut shared = Vec::new();
    for (provider, capacity) in fixed_capacity(&fixed) {
        servers = servers.min(Bounds::exactly(capacity));
        shared.extend((provider.root != host.root.id).then_some((provider.id.as_str(), capacity)));
    }
    let is_foreign = |provider: &&ResourceProvider| provider.root != host.root.id;
    let mut is_tangled = is_traits_place_open || shared.len() > 1;
    for ask in open {
        servers = servers.min(ask.capacity());
        let mut others = asks.iter().filter(|other| !std::ptr::eq(*other, ask));
        is_tangled |=
            ask.candidates.iter().any(is_foreign) || others.any(|it| ask.competes_with(it));
    }
    if is_tangled {
        servers = servers.min(Bounds::between(0, overall_capacity(&asks), Doubt::Providers));
    }
    Allocation { servers, shared: shared.pop() }
}

/// What one server asks of a host, and whether a required trait could come from several of those
/// asks. `None` if the host could never meet the demand.
fn asks<'a>(demand: &'a Demand, loose: &'a Group, host: &'a Host) -> Option<(Vec<Ask<'a>>, bool)> {
    let ask = |group: &Group, resources: Vec<(&'a str, u64)>, is_granular: bool| {
        let suits = |provider: &&ResourceProvider| {
            let allows = |&(class, amount): &(&str, u64)| {
                provider.inventories.get(class).is_some_and(|inventory| inventory.allows(amount))
            };
            resources.iter().all(allows)
                && !group.forbidden.iter().any(|name| provider.has(name))
                && (!is_granular || group.required.iter().all(|name| provider.has(name)))
        };
        let candidates: Vec<_> = host.providers.iter().copied().filter(suits).collect();
        let is_isolated = is_granular && demand.isolate;
        (!candidates.is_empty()).then_some(Ask { resources, candidates, times: 1, is_isolated })
    };
    let amounts = |group: &'a Group| group.resources.iter().map(|(class, n)| (class.as_str(), *n));

    let mut asks: Vec<Ask> =
        amounts(loose).map(|amount| ask(loose, vec![amount], false)).collect::<Option<_>>()?;
    // A loose group's trait must be on some provider that gives it a resource.
    let mut is_traits_place_open = false;
    for name in &loose.required {
        if asks.iter().any(|ask| ask.candidates.iter().all(|it| it.has(name))) {
            continue;
        }
        let mut able = asks.iter_mut().filter(|ask| ask.candidates.iter().any(|it| it.has(name)));
        match (able.next()?, able.next()) {
            (only, None) => only.candidates.retain(|provider| provider.has(name)),
            _ => is_traits_place_open = true,
        }
    }
    for group in &demand.granular {
        let new = ask(group, amounts(group).collect(), true)?;
        match asks.iter_mut().find(|earlier| earlier.is_like(&new)) {
            Some(earlier) => earlier.times += 1,
            None => asks.push(new),
        }
    }
    Some((asks, is_traits_place_open))
}

/// For asks that have no choice, how many servers each of their providers has capacity for.
fn fixed_capacity<'a>(asks: &[&Ask<'a>]) -> impl Iterator<Item = (&'a ResourceProvider, u64)> {
    let mut by_provider: BTreeMap<&str, Vec<&Ask>> = BTreeMap::new();
    for ask in asks {
        by_provider.entry(&ask.candidates[0].id).or_default().push(ask);
    }
    by_provider.into_values().map(|asks| {
        let provider = asks[0].candidates[0];
        let isolated: u64 = asks.iter().filter(|ask| ask.is_isolated).map(|ask| ask.times).sum();
        // The limit on a unit applies to all that one server takes from a provider.
        let capacity = |(class, amount): (&str, u64)| match provider.inventories.get(class) {
            Some(inventory) if amount <= inventory.max_unit && isolated <= 1 => {
                provider.free(class) / amount
            }
            _ => 0,
        };
        (provider, totals(asks).into_iter().map(capacity).min().unwrap_or(0))
    })
}

/// A limit that holds however the asks are spread: each class's total over all its candidates.
fn overall_capacity(asks: &[Ask]) -> u64 {
    let candidates = asks.iter().flat_map(|ask| &ask.candidates);
    let providers: BTreeMap<_, _> = candidates.map(|it| (&it.id, it)).collect();
    let capacity = |(class, amount): (&str, u64)| {
        saturating_sum(providers.values().map(|provider| provider.free(class))) / amount
    };
    totals(asks).into_iter().map(capacity).min().unwrap_or(0)
}

/// What one server takes of each class.
fn totals<'a, 'b: 'a>(asks: impl IntoIterator<Item = &'a Ask<'b>>) -> BTreeMap<&'b str, u64> {
    let mut totals: BTreeMap<&str, u64> = BTreeMap::new();
    for ask in asks {
        for (class, amount) in &ask.resources {
            let total = totals.entry(class).or_default();
            *total = total.saturating_add(amount.saturating_mul(ask.times));
        }
    }
    totals
}

impl<'a> Ask<'a> {
    fn is_like(&self, other: &Self) -> bool {
        let ids = |ask: &Self| Vec::from_iter(ask.candidates.iter().map(|it| &it.id));
        self.resources == other.resources
            && self.is_isolated == other.is_isolated
            && ids(self) == ids(other)
    }

    /// Whether the provider that one takes can change what is left for the other.
    fn competes_with(&self, other: &Self) -> bool {
        let wants = |class: &str| other.resources.iter().any(|it| it.0 == class);
        let is_rival = self.resources.iter().any(|it| wants(it.0));
        let is_common = |id: &String| other.candidates.iter().any(|it| it.id == *id);
        (is_rival || (self.is_isolated && other.is_isolated))
            && self.candidates.iter().any(|provider| is_common(&provider.id))
    }

    /// How many servers its candidates have capacity for, if nothing competes for them.
    fn capacity(&self) -> Bounds<'a> {
        let times_in = |amount_of: &dyn Fn(&str) -> u64| {
            self.resources
                .iter()
                .map(|(class, amount)| amount_of(class) / amount)
                .min()
                .unwrap_or(0)
        };
        let slots = |provider: &&ResourceProvider| times_in(&|class| provider.free(class));
        let all: Vec<u64> = self.candidates.iter().map(slots).collect();
        let pooled = saturating_sum(all.iter().copied()) / self.times;
        let has_tight_unit = self.candidates.iter().any(|provider| {
            let unit = |class: &str| provider.inventories.get(class).map_or(0, |it| it.max_unit);
            times_in(&unit) < self.times.min(slots(provider))
        });
        match (self.is_isolated, has_tight_unit) {
            (true, _) => Bounds::spread(all, self.times as usize, Doubt::Providers),
            (false, true) => Bounds::between(0, pooled, Doubt::Providers),
            (false, false) => Bounds::exactly(pooled),
        }
    }
}
