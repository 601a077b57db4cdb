//! What one region can do for a request.

use std::cmp::Reverse;

use super::share::Claim;
use super::supply::Choice;
use super::wish::Wish;
use super::{Allocation, Candidate, Obstacle, Preference, Reason, Request};
use crate::domain::health::Health;
use crate::domain::taint::{Effect, Taint, untolerated};

pub struct Offer<'a> {
    pub region: &'a str,
    /// Its terms, with all the capacity that it may have.
    pub claim: Claim,
    /// How many of `claim.limit` fit for certain.
    pub sure: u32,
    choices: Vec<Choice<'a>>,
    /// Why it takes no new replicas.
    pub obstacle: Option<Obstacle>,
}

impl<'a> Offer<'a> {
    pub fn new(candidate: &'a Candidate, request: &Request, wish: &Wish) -> Self {
        let region = candidate.id;
        let Some(preference) = request.preferences.of(region) else {
            let obstacle =
                Some((Reason::NoPreference, "no preference names it, and none is *".into()));
            return Self {
                region,
                claim: Claim::default(),
                sure: 0,
                choices: Vec::new(),
                obstacle,
            };
        };
        let automatic = candidate.health.taint();
        let taint = untolerated(candidate.taints.iter().chain(&automatic), &request.tolerations);
        let supply = candidate.supply.as_ref().map_err(|why| (Reason::Unavailable, why.clone()));
        let (choices, misfit) = match supply.and_then(|supply| supply.choices(wish)) {
            Ok(choices) => (choices, None),
            Err(obstacle) => (Vec::new(), Some(obstacle)),
        };
        let sure = choices.iter().map(|choice| choice.free.sure).max().unwrap_or(0);
        let most = choices.iter().map(|choice| choice.free.limit()).max().unwrap_or(0);
        let full = || {
            let is_held = || candidate.supply.as_ref().is_ok_and(|supply| supply.has_holds());
            let note = || if is_held() { ", beside what is held" } else { "" };
            (most == 0)
                .then(|| (Reason::NoCapacity, format!("it has no room for a replica{}", note())))
        };
        let obstacle = taint.map(|taint| tainted(taint, candidate.health)).or(misfit).or_else(full);

        let Preference { min_replicas: min, max_replicas: max, weight } = preference;
        let current = request.current.get(region).copied().unwrap_or(0);
        let with = |free: u64| {
            let all = match (taint.map(|taint| taint.effect), &obstacle) {
                (Some(Effect::NoExecute), _) => 0,
                (_, Some(_)) => current,
                (_, None) => current.saturating_add(free.try_into().unwrap_or(u32::MAX)),
            };
            all.min(max.unwrap_or(u32::MAX))
        };
        let (claim, sure) = (Claim { min, limit: with(most), weight, current }, with(sure));
        let is_unwanted = max == Some(0) || (weight == 0 && min == 0);
        let unwanted = || (Reason::NoPreference, "its weight or its maxReplicas is 0".to_owned());
        Self {
            region,
            claim,
            sure,
            choices,
            obstacle: obstacle.or_else(|| is_unwanted.then(unwanted)),
        }
    }

    /// It takes the smallest flavor that surely holds the new replicas, or else the surest that may.
    pub fn allocate(self, replicas: u32, zone: Option<&String>) -> Allocation {
        let new = u64::from(replicas.saturating_sub(self.claim.current));
        let able = self.choices.iter().filter(|choice| choice.free.limit() >= new);
        let choice = able.min_by_key(|choice| Reverse(choice.free.sure.min(new)));
        let free = choice.map(|choice| choice.free).unwrap_or_default();
        let server = choice.and_then(|choice| choice.server);
        let uncertain = new.saturating_sub(free.sure) as u32;
        let diskless = server.filter(|(flavor, _)| flavor.disk_gb == 0);
        let root_volume_gib = diskless.map(|(_, image)| image.profile.disk_gib().max(1));

        let cause = choice.and_then(|choice| choice.doubt).unwrap_or("its room is not known");
        let notes = [
            self.obstacle.map(|(_, message)| message),
            (uncertain > 0).then(|| format!("{uncertain} may not fit: {cause}")),
            root_volume_gib.map(|gib| {
                format!("the flavor has no disk, so each server needs a root volume of {gib} GiB or more")
            }),
        ];
        Allocation {
            region: self.region.to_owned(),
            replicas,
            uncertain,
            flavor: server.map(|(flavor, _)| flavor.id.clone()),
            flavor_name: server.map(|(flavor, _)| flavor.name.clone()),
            image: server.map(|(_, image)| image.id.clone()),
            image_name: server.map(|(_, image)| image.name.clone()),
            zone: zone.cloned(),
            root_volume_gib,
            capacity_known: uncertain == 0 && free.most.is_some(),
            message: notes.into_iter().flatten().reduce(|all, note| format!("{all}; {note}")),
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
