//! Sums over the ledgers, for one caller and one period.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Meter, Window};
use crate::domain::access::{Caller, Role};
use crate::domain::organization::Directory;
use crate::domain::text::excerpt;
use crate::domain::units::whole_seconds;
use crate::domain::usage::{DAY, Ledger, Period, days_of, overlap};
use crate::ports::StoreError;
use crate::wire::overview::Problem;
use crate::wire::usage::{DayUsage, Hours, IdentityUsage, OrganizationUsage, RegionUsage, Usage};

const MOST_PROBLEMS: usize = 20;
const HOUR: f64 = 3_600_000.0;

/// One organization's sums so far.
#[derive(Default)]
struct Sums<'a> {
    identities: Vec<IdentityUsage>,
    /// GPU hours by model, for each day from the window's first.
    days: BTreeMap<&'a str, Vec<f64>>,
}

impl Meter {
    /// This installation's own usage, as far as `caller` may see it. It may take long.
    pub fn report(
        &self,
        caller: &Caller,
        window: Window,
        only: Option<&str>,
        directory: &Directory,
    ) -> Result<Usage, StoreError> {
        let (stored, now) = (self.store.all()?, Timestamp::now());
        let whole = (window.from.as_millisecond(), window.to.as_millisecond());
        let may_see = |organization: Option<&str>, owner, peer| {
            only.is_none_or(|only| organization == Some(only))
                && caller.sees_usage(organization, owner, peer)
        };
        // By hub and name. One with a resource is listed even if it has used nothing.
        let declared = directory.organizations.keys().map(|name| Some(name.as_str()));
        let mut all: BTreeMap<_, _> = declared
            .filter(|name| may_see(*name, "", None))
            .map(|name| ((None, name), Sums::default()))
            .collect();
        let mut problems = Vec::new();
        for ledger in &stored {
            let ledger = match ledger {
                Ok(ledger) => ledger,
                Err(cause) if caller.holds(Role::Admin) => {
                    problems.push(cause.clone());
                    continue;
                }
                Err(_) => {
                    problems.push("a ledger cannot be read; an admin can see why".to_owned());
                    continue;
                }
            };
            let peer = ledger.peer.as_deref();
            for (organization, tenure) in
                ledger.tenures().filter(|it| may_see(it.0, &ledger.owner, peer))
            {
                let Some(period) = overlap(tenure, whole) else { continue };
                let hub = peer.filter(|_| caller.via.is_none());
                all.entry((hub, organization)).or_default().add(ledger, period, whole, now);
                problems.extend(problem(ledger, period));
            }
        }

        all.retain(|(hub, name), sums| {
            !sums.identities.is_empty()
                || hub.is_none()
                    && caller.via.is_none()
                    && name.is_some_and(|it| directory.organizations.contains_key(it))
        });
        let organization = |((hub, name), sums): ((Option<&str>, Option<&str>), Sums)| {
            let limits = name
                .filter(|_| hub.is_none() && caller.via.is_none())
                .and_then(|it| directory.limits(it).ok()?);
            OrganizationUsage {
                name: name.map(str::to_owned),
                peer: hub.map(str::to_owned),
                limits: limits.cloned(),
                ..sums.finish(whole)
            }
        };
        let (from, to) = (window.from, window.to);
        Ok(Usage {
            from,
            to,
            organizations: all.into_iter().map(organization).collect(),
            problems: shorten(problems),
        })
    }

    /// The regions of the identities whose usage cannot be read, one for each.
    pub fn unread(&self) -> Result<Vec<String>, StoreError> {
        let failing =
            self.store.all()?.into_iter().flatten().filter(|it| it.problem.is_some() && !it.closed);
        Ok(failing.map(|ledger| ledger.region.clone()).collect())
    }
}

impl<'a> Sums<'a> {
    fn add(&mut self, ledger: &'a Ledger, period: Period, whole: Period, now: Timestamp) {
        let first_day = whole.0.div_euclid(DAY);
        let day_count = (whole.1.div_euclid(DAY) - first_day + 1) as usize;
        let (mut hours, mut by_model) = (Hours::default(), BTreeMap::<&str, f64>::new());
        ledger.each_span(now, |span| {
            let Some(used) = overlap(span.period, period) else { return };
            let length = (used.1 - used.0) as f64 / HOUR;
            hours.server_hours += span.servers * length;
            hours.uncounted_hours += span.uncounted * length;
            let Some(model) = span.model.filter(|_| span.gpus > 0.0) else { return };
            *by_model.entry(model).or_default() += span.gpus * length;
            let days = self.days.entry(model).or_insert_with(|| vec![0.0; day_count]);
            for (day, length) in days_of(used) {
                days[(day - first_day) as usize] += span.gpus * length as f64 / HOUR;
            }
        });
        if hours.server_hours > 0.0 {
            hours.gpu_hours =
                by_model.into_iter().map(|(model, hours)| (model.to_owned(), hours)).collect();
            let (id, name, region) =
                (ledger.identity.clone(), ledger.name.clone(), ledger.region.clone());
            self.identities.push(IdentityUsage { id, name, region, deleted: ledger.closed, hours });
        }
    }

    fn finish(mut self, whole: Period) -> OrganizationUsage {
        self.identities
            .sort_by(|a, b| (&a.region, &a.name, &a.id).cmp(&(&b.region, &b.name, &b.id)));
        let (mut total, mut regions) = (Hours::default(), Vec::new());
        for in_region in self.identities.chunk_by(|a, b| a.region == b.region) {
            let mut hours = Hours::default();
            in_region.iter().for_each(|identity| hours.add(&identity.hours));
            total.add(&hours);
            regions.push(RegionUsage { id: in_region[0].region.clone(), hours });
        }
        let day = |(place, (number, _)): (usize, (i64, i64))| {
            let used = self.days.iter().filter(|(_, days)| days[place] > 0.0);
            let gpu_hours: BTreeMap<_, _> =
                used.map(|(model, days)| ((*model).to_owned(), days[place])).collect();
            let start = Timestamp::from_millisecond(number * DAY).ok()?;
            (!gpu_hours.is_empty()).then_some(DayUsage { start, gpu_hours })
        };
        let days = days_of(whole).enumerate().filter_map(day).collect();
        OrganizationUsage {
            hours: total,
            regions,
            days,
            identities: self.identities,
            ..OrganizationUsage::default()
        }
    }
}

/// Says so, if a ledger stops before the end of `period`. A closed one lacks only its last moments.
fn problem(ledger: &Ledger, period: Period) -> Option<String> {
    let read = ledger.read.as_millisecond();
    let cause = ledger
        .problem
        .as_ref()
        .filter(|_| read < period.1 && (!ledger.closed || read >= period.0))?;
    Some(format!(
        "the usage of {} in {} is known only up to {}: {cause}",
        excerpt(&ledger.name),
        ledger.region,
        whole_seconds(ledger.read)
    ))
}

fn shorten(mut problems: Vec<String>) -> Vec<Problem> {
    problems.sort();
    problems.dedup();
    if problems.len() > MOST_PROBLEMS {
        let more = problems.split_off(MOST_PROBLEMS).len();
        problems.push(format!("{more} more identities have such problems"));
    }
    problems.into_iter().map(|message| Problem { peer: None, message }).collect()
}
