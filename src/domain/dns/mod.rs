//! The names of exported services, as Kubernetes Federation had them.
//!
//! A service has a name in each zone, in each region and in all of them together. A name with no ready
//! address is an alias of the next one up, so a client can always ask for the nearest.

mod name;
mod zone_file;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

pub use self::name::Name;
pub use self::zone_file::zone_file;
use super::service::{self, Exporter, Ingress, Presence, ServiceName};

pub const TTL_SECONDS: u32 = 180;
const MAX_NAMES: usize = 200_000;
/// Beyond those, for services that are named only where they are.
const SPARE_NAMES: usize = 50_000;

/// Where the names are.
#[derive(Clone, Debug)]
pub struct Naming {
    pub domain: Name,
    /// A label between the namespace and `svc`.
    pub federation: Option<Name>,
    /// The servers of the zone.
    pub nameservers: Vec<Name>,
}

/// What a name stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Addresses(BTreeSet<IpAddr>),
    Alias(Name),
}

/// All the records of one service.
pub type Records = BTreeMap<Name, Target>;

impl Target {
    /// Each type of record, with its values. An alias has no dot at its end.
    pub fn by_type(&self) -> BTreeMap<&'static str, Vec<String>> {
        match self {
            Self::Alias(name) => [("CNAME", vec![name.to_string()])].into(),
            Self::Addresses(addresses) => {
                let mut types: BTreeMap<_, Vec<_>> = BTreeMap::new();
                for address in addresses {
                    let kind = if address.is_ipv4() { "A" } else { "AAAA" };
                    types.entry(kind).or_default().push(address.to_string());
                }
                types
            }
        }
    }
}

impl Naming {
    /// A service's name in all regions together. `None` if DNS cannot hold it.
    pub fn global(&self, service: &ServiceName) -> Option<Name> {
        self.name(service, &[])
    }

    fn name(&self, (namespace, name): &ServiceName, place: &[&str]) -> Option<Name> {
        // With a dot in either, one service could take another's name.
        let is_plain = ![name, namespace].iter().any(|label| label.contains('.'));
        let federation = self.federation.iter().map(Name::as_str);
        let labels = [name.as_str(), namespace].into_iter().chain(federation).chain(["svc"]);
        let labels = labels.chain(place.iter().copied()).chain([self.domain.as_str()]);
        Vec::from_iter(labels).join(".").parse().ok().filter(|_| is_plain)
    }

    /// The records of each service. It has names also in the regions that lack it.
    ///
    /// Those for which [`room`] runs out are named only where they are, if at all. The services of the regions
    /// that export least come first, so that one region's many cost no other its names.
    pub fn records(&self, exporters: &[Exporter]) -> BTreeMap<ServiceName, Records> {
        let sizes = exporters.iter().map(|it| (&it.region, it.exports.services.len()));
        let (sizes, room) = (BTreeMap::from_iter(sizes), room(exporters));
        let mut services = Vec::from_iter(service::by_name(exporters));
        services.sort_by_cached_key(|(_, regions)| {
            regions.iter().map(|it| sizes.get(&it.region)).min()
        });
        let everywhere =
            Vec::from_iter(exporters.iter().map(|it| (&*it.region, &*it.exports.zones)));
        let (mut all, mut spent) = (BTreeMap::new(), 0);
        for (rank, (service, regions)) in services.into_iter().enumerate() {
            let records = if rank < room {
                self.records_of(&service, &regions, &everywhere)
            } else {
                spent += 1 + regions.len();
                if spent > SPARE_NAMES {
                    break;
                }
                let own = Vec::from_iter(regions.iter().map(|it| (&*it.region, &[][..])));
                self.records_of(&service, &regions, &own)
            };
            all.extend(records.map(|records| (service, records)));
        }
        all
    }

    /// `places` are the regions in which to name it, with their zones.
    fn records_of(
        &self,
        service: &ServiceName,
        regions: &[Presence],
        places: &[(&str, &[String])],
    ) -> Option<Records> {
        let addresses_in = |region: Option<&str>| {
            let chosen = regions.iter().filter(|it| region.is_none_or(|id| id == it.region));
            let ingress = chosen.filter(|presence| presence.ready).flat_map(|it| &it.ingress);
            let addresses = BTreeSet::from_iter(ingress.flat_map(Ingress::all_addresses));
            (!addresses.is_empty()).then_some(Target::Addresses(addresses))
        };
        let global = self.global(service)?;
        let mut records = Records::from_iter(addresses_in(None).map(|all| (global.clone(), all)));
        for &(region, zones) in places {
            let Some(regional) = self.name(service, &[region]) else { continue };
            let addresses = addresses_in(Some(region));
            // A zone may be named with capitals and underscores, which a host's name cannot have.
            let zones = zones.iter().map(|zone| zone.replace('_', "-"));
            for zonal in zones.filter_map(|zone| self.name(service, &[&zone, region])) {
                let target = addresses.clone().unwrap_or_else(|| Target::Alias(regional.clone()));
                // The region `a.b` keeps its name against the zone `a` of the region `b`.
                records.entry(zonal).or_insert(target);
            }
            records.insert(regional, addresses.unwrap_or_else(|| Target::Alias(global.clone())));
        }
        Some(records)
    }
}

/// How many services can have a name in every region and zone.
pub fn room(exporters: &[Exporter]) -> usize {
    MAX_NAMES / (1 + exporters.iter().map(|it| 1 + it.exports.zones.len()).sum::<usize>())
}

#[cfg(test)]
mod tests;
