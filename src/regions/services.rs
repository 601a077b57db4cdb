//! The exported services of every region that a caller sees, and their records in DNS.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Error, Listed, Regions};
use crate::catalog::Region;
use crate::domain::access::Caller;
use crate::domain::dns::{self, Naming, Records, zone_file};
use crate::domain::region::Feature;
use crate::domain::service::{self, Exporter, ServiceName};
use crate::identity::Actor;
use crate::peering::Peer;
use crate::support::background::Priority;
use crate::telemetry::metrics::Gauges;
use crate::wire::overview::Problem;
use crate::wire::peer::PeerState;
use crate::wire::service::{Service, ServiceList};

/// What is known of the regions' exports.
#[derive(Default)]
struct Survey {
    exporters: Vec<Exporter>,
    problems: Vec<Problem>,
    /// What has not had its first chance to answer. Records without it would drop working addresses.
    awaited: Option<String>,
}

/// The records of every service.
#[derive(PartialEq)]
pub struct Zone {
    pub services: BTreeMap<ServiceName, Records>,
    /// Whether some region may have names that are not among these.
    pub may_lack_names: bool,
}

impl Regions {
    pub async fn services(&self, caller: &Caller) -> Result<Listed, Error> {
        let (ticket, naming) = (self.admit_read(caller, "")?, self.naming.clone());
        let Survey { exporters, mut problems, .. } = self.survey(caller);
        problems.extend(self.file_problems(caller));
        let list = move || {
            let service = |(key, regions): (ServiceName, _)| {
                let dns_name = naming.as_ref().and_then(|naming| naming.global(&key));
                let (dns_name, (namespace, name)) = (dns_name.map(|it| it.to_string()), key);
                Service { namespace, name, dns_name, regions }
            };
            let services = Vec::from_iter(service::by_name(&exporters).into_iter().map(service));
            let room = dns::room(&exporters);
            if naming.is_some() && services.len() > room {
                let message = format!(
                    "only {room} services can have a name in every region and zone, so {} lack some or \
                     all of theirs; export fewer, or from fewer regions",
                    services.len() - room
                );
                problems.push(Problem { peer: None, message });
            }
            (Listed::of(&ServiceList { services, problems }), ticket)
        };
        Ok(Priority::Normal.compute(list).await.0)
    }

    /// One region's, as a hub reads them. They are `null` until they have been read.
    pub fn exports(&self, caller: &Caller, id: &str) -> Result<Listed, Error> {
        let region = self.get(caller, id)?;
        region.require(Feature::ApiServer)?;
        Ok(Listed { age: region.age(), ..Listed::of(&region.snapshot()?.exports) })
    }

    pub fn naming(&self) -> Option<&Naming> {
        self.naming.as_ref()
    }

    pub async fn zone(&self, caller: &Caller) -> Result<Zone, Error> {
        let naming = self.naming.clone().ok_or(Error::NoDomain)?;
        let Survey { exporters, problems, awaited } = self.survey(caller);
        awaited.map_or(Ok(()), |what| Err(Error::NotReadYet(what)))?;
        let services = Priority::Normal.compute(move || naming.records(&exporters)).await;
        Ok(Zone { services, may_lack_names: !problems.is_empty() })
    }

    /// Its serial is the time, on which the replicas agree with no shared state.
    pub async fn zone_file(&self, caller: &Caller) -> Result<String, Error> {
        let (ticket, naming) = (self.admit_read(caller, "")?, self.naming.clone());
        let (zone, naming) = (self.zone(caller).await?, naming.ok_or(Error::NoDomain)?);
        let serial = Timestamp::now().as_second() as u32;
        let write = move || (zone_file(&naming, zone.services.values(), serial), ticket);
        Ok(Priority::Normal.compute(write).await.0)
    }

    pub(super) fn observe_services(&self, gauges: &mut Gauges) {
        let exported = gauges.family("exported_services", "Services that a region exports");
        for exporter in self.survey(&Actor::daemon().caller).exporters {
            let services = &exporter.exports.services;
            let ready = services.iter().filter(|service| exporter.is_ready(service)).count();
            for (label, count) in [("true", ready), ("false", services.len() - ready)] {
                exported.add(&[("region", &exporter.region), ("ready", label)], count as f64);
            }
        }
    }

    fn survey(&self, caller: &Caller) -> Survey {
        let mut survey = Survey::default();
        if !self.catalog.is_loaded() || !self.peers.is_loaded() {
            survey.awaited = Some("the list of regions".to_owned());
        }
        // The Peers first: one whose offer comes meanwhile then counts twice, rather than not at all.
        let mut peers = self.peers.all();
        peers.retain(|peer| caller.belongs_to(&peer.audience()));
        for region in self.all(caller).iter().filter(|region| region.has(Feature::ApiServer)) {
            let peer = region.peer().and_then(|origin| self.peers.get(&origin.peer));
            let mut remembered = peer.iter().flat_map(|peer| &peer.last_exporters);
            survey.add(region, remembered.find(|it| it.region == region.meta.id));
        }
        peers.iter().for_each(|peer| survey.add_peer(peer));
        survey.exporters.sort_by(|a, b| a.region.cmp(&b.region));
        survey.exporters.dedup_by(|a, b| a.region == b.region);
        survey
    }
}

impl Survey {
    /// A refused token may be a rotation under way, so only an offer takes a site's names away.
    fn add_peer(&mut self, peer: &Peer) {
        let (name, status) = (&peer.declaration.name, &peer.status);
        if peer.is_worth_waiting_for() {
            self.awaited = Some(format!("the peer {name}"));
        }
        let is_refused = peer.is_active() && status.authentication.state == PeerState::Denied;
        let outage = peer.outage().or_else(|| is_refused.then(|| peer.unusable(502)));
        if let Some(outage) = outage.filter(|_| status.regions.is_empty()) {
            self.problems.push(Problem { peer: Some(name.clone()), message: outage.to_string() });
            self.exporters.extend(peer.last_exporters.iter().cloned());
        }
    }

    /// `remembered` is what a peered region exported before its listings lapsed.
    fn add(&mut self, region: &Region, remembered: Option<&Exporter>) {
        let (id, (_, message)) = (&region.meta.id, region.status());
        let (is_exporting, exporter) = (region.api_server.exports_services, region.exporter());
        if region.peer().is_none() && region.awaits_exports() {
            self.awaited = Some(format!("the region {id}"));
        }
        let may_export = is_exporting || (region.listings.is_none() && region.peer().is_none());
        if may_export && !exporter.as_ref().is_some_and(|exporter| exporter.is_up) {
            let own = exporter.as_ref().and_then(|exporter| exporter.exports.problem.clone());
            let cause = own.or(message).or(region.health.message.clone());
            let cause = cause.unwrap_or_else(|| "it is still being read".to_owned());
            let peer = region.peer().map(|origin| origin.peer.clone());
            let message = format!("no service of the region {id} counts as ready: {cause}");
            self.problems.push(Problem { peer, message });
        }
        let unknown = || Exporter { region: id.clone(), is_up: false, exports: Default::default() };
        if is_exporting {
            self.exporters.push(exporter.or(remembered.cloned()).unwrap_or_else(unknown));
        }
    }
}
