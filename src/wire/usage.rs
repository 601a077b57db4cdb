//! Organizations and their usage on the wire.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::overview::Problem;
use crate::domain::limits::{Allotment, Limits};

/// A team or a customer.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Organization {
    pub name: String,
    /// The namespaces in which it can claim identities.
    pub namespaces: Vec<String>,
    /// Left out if they cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// Why they cannot, and what to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What counts against its limits. A list of organizations leaves this out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identities: Option<Vec<Allotment>>,
    /// Its holds of GPUs. One with an identity's `id` counts only where it is more than that identity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Allotment>,
    /// Its HTCondor pools. `gpus` is what each asks for, and `gpusInUse` what its pods have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Allotment>,
}

/// Which usage is wanted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// The start, as a date in UTC or a time such as 2027-01-31T12:00:00Z. By default, that of this month.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[arg(long, value_name = "TIME")]
    pub from: Option<String>,
    /// The end, which is not included. By default, now.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[arg(long, value_name = "TIME")]
    pub to: Option<String>,
    /// Only this organization's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[arg(long, value_name = "NAME")]
    pub organization: Option<String>,
}

/// What was used in a period.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// As asked for, but no earlier than usage is kept.
    pub from: Timestamp,
    /// As asked for, but no later than now.
    pub to: Timestamp,
    pub organizations: Vec<OrganizationUsage>,
    /// Why some figures are too low. Do not bill from a report that has any.
    pub problems: Vec<Problem>,
}

/// Hours of use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hours {
    /// From each server's launch to its deletion, whatever its state.
    pub server_hours: f64,
    /// By model. A server that is shelved and has left its host holds no GPU.
    pub gpu_hours: BTreeMap<String, f64>,
    /// Those of `serverHours` for which Nova no longer gave the flavor, so their GPUs are missing.
    pub uncounted_hours: f64,
}

/// One organization's usage.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct OrganizationUsage {
    /// Left out for the identities that belong to no organization.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// At a site, the hub whose organization it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    /// As they are now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    #[serde(flatten)]
    pub hours: Hours,
    pub regions: Vec<RegionUsage>,
    /// Those that had a server in the period.
    pub identities: Vec<IdentityUsage>,
    /// The days in UTC on which it used a GPU.
    pub days: Vec<DayUsage>,
}

/// An organization's usage in one region.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RegionUsage {
    pub id: String,
    #[serde(flatten)]
    pub hours: Hours,
}

/// One identity's usage.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IdentityUsage {
    pub id: String,
    pub name: String,
    pub region: String,
    /// Whether it has been deleted or released.
    pub deleted: bool,
    #[serde(flatten)]
    pub hours: Hours,
}

/// An organization's GPU hours on one day.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DayUsage {
    pub start: Timestamp,
    /// By model.
    pub gpu_hours: BTreeMap<String, f64>,
}

impl Hours {
    pub fn add(&mut self, more: &Self) {
        self.server_hours += more.server_hours;
        self.uncounted_hours += more.uncounted_hours;
        add_by_model(&mut self.gpu_hours, &more.gpu_hours);
    }
}

fn add_by_model(sums: &mut BTreeMap<String, f64>, more: &BTreeMap<String, f64>) {
    for (model, hours) in more {
        *sums.entry(model.clone()).or_default() += hours;
    }
}

impl Usage {
    /// Adds usage from other regions, such as a site's.
    pub fn merge(&mut self, more: OrganizationUsage) {
        let at = self
            .organizations
            .binary_search_by_key(&(&more.peer, &more.name), |it| (&it.peer, &it.name));
        let known = match at {
            Ok(at) => &mut self.organizations[at],
            Err(at) => return self.organizations.insert(at, more),
        };
        known.hours.add(&more.hours);
        known.regions.extend(more.regions);
        known.identities.extend(more.identities);
        for day in more.days {
            match known.days.binary_search_by_key(&day.start, |it| it.start) {
                Ok(at) => add_by_model(&mut known.days[at].gpu_hours, &day.gpu_hours),
                Err(at) => known.days.insert(at, day),
            }
        }
    }
}
