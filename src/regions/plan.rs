//! The regions that a plan chooses from.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Error, Regions};
use crate::catalog::Region;
use crate::domain::access::Caller;
use crate::domain::health::{Health, State};
use crate::domain::placement::{self, Candidate, Plan, Request};
use crate::support::background::compute_in_place;

impl Regions {
    /// A plan that is for nobody in particular, and holds nothing.
    pub(super) async fn plan(&self, caller: &Caller, request: Request) -> Result<Plan, Error> {
        let _ticket = self.admit_read(caller, "")?;
        compute_in_place(|| {
            let request = request.checked().map_err(Error::InvalidRequest)?;
            Ok(self.plan_over(caller, &request, |all| self.holds.leave_out(all), |_| None))
        })
        .await
    }

    /// Plans over the `view` of the regions that the caller sees. One with an `objection` takes no
    /// new replicas.
    pub(super) fn plan_over(
        &self,
        caller: &Caller,
        request: &Request,
        view: impl FnOnce(Vec<Arc<Region>>) -> Vec<Arc<Region>>,
        objection: impl Fn(&Region) -> Option<&'static str>,
    ) -> Plan {
        // A site that cannot be reached has no regions here, but it may still run their replicas.
        let outage = |id| Some((id, self.outage(caller, id)?));
        // Outages are read first, so that a site that comes back meanwhile is in one list or the other.
        let mut outages: BTreeMap<_, _> = request.named_regions().filter_map(outage).collect();
        let regions = view(self.all(caller));
        outages.retain(|id, _| regions.iter().all(|region| region.meta.id != *id));

        let health = Health { state: State::Unreachable, ..Health::default() };
        let unreachable = outages.into_iter().map(|(id, outage)| Candidate {
            id,
            taints: &[],
            health: &health,
            supply: Err(outage.to_string()),
        });
        let reachable = regions.iter().map(|region| match objection(region) {
            Some(cause) => Candidate { supply: Err(cause.to_owned()), ..region.candidate() },
            None => region.candidate(),
        });
        let mut candidates: Vec<_> = reachable.chain(unreachable).collect();
        candidates.sort_by_key(|candidate| candidate.id);
        placement::plan(request, &candidates)
    }
}
