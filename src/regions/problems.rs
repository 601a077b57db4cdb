//! What is wrong that no region shows, because the region itself is missing.

use super::Regions;
use crate::domain::access::{Caller, Role};
use crate::telemetry::metrics::Gauges;
use crate::wire::overview::Problem;
use crate::wire::peer::PeerState;

const FOR_NON_ADMINS: &str = "a manifest file cannot be read, so regions may be missing or out of date; an admin can see why";

impl Regions {
    pub fn problems(&self, caller: &Caller) -> Vec<Problem> {
        let is_admin = caller.holds(Role::Admin);
        let invalid = self.organizations(caller).into_iter().filter_map(|it| {
            let message = format!("the Organization {} is not valid: {}", it.name, it.message?);
            Some(Problem { peer: None, message })
        });
        let peers = self.peers.all().into_iter().filter(|peer| caller.belongs_to(&peer.audience()));
        let of_peers = peers.filter_map(|peer| {
            let is_refused = is_admin && peer.status.peering.state == PeerState::Denied;
            let error = peer.outage().or_else(|| is_refused.then(|| peer.unusable(502)))?;
            Some(Problem { peer: Some(peer.declaration.name.clone()), message: error.to_string() })
        });
        self.file_problems(caller).into_iter().chain(invalid).chain(of_peers).collect()
    }

    /// A file may be about a region that the caller cannot see, so only admins are told more.
    pub(super) fn file_problems(&self, caller: &Caller) -> Vec<Problem> {
        let mut errors = self.manifest_errors.borrow().clone();
        if !caller.holds(Role::Admin) && !errors.is_empty() {
            errors = vec![FOR_NON_ADMINS.to_owned()];
        }
        errors.into_iter().map(|message| Problem { peer: None, message }).collect()
    }

    pub fn observe(&self, gauges: &mut Gauges) {
        let count = self.manifest_errors.borrow().len();
        gauges
            .family("manifest_files_bad", "Manifest files that cannot be read")
            .add(&[], count as f64);
        gauges
            .family("proxy_requests_open", "Requests that are open through the cluster proxy")
            .add(&[], self.proxy_slots.open() as f64);
        self.observe_services(gauges);
    }
}
