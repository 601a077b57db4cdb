//! The quotas of an identity's project.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::gpu_quota::GpuQuota;

/// An identity's quotas. One that is left out keeps the cloud's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[schema(as = Quotas)]
pub struct IdentityQuotas {
    /// The number of servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
    /// The number of CPUs over all servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    /// MiB of memory over all servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ram: Option<u32>,
    /// The number of GPUs over all servers, or a number for each model, such as {H100: 8}.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuQuota>,
}

impl IdentityQuotas {
    pub fn new(Quotas { instances, cores, ram }: Quotas, gpus: Option<GpuQuota>) -> Self {
        Self { instances, cores, ram, gpus }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn split(self) -> (Quotas, Option<GpuQuota>) {
        let Self { instances, cores, ram, gpus } = self;
        (Quotas { instances, cores, ram }, gpus.map(GpuQuota::normalized))
    }
}

/// Those of them that Nova has a quota for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Quotas {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ram: Option<u32>,
}

impl Quotas {
    /// Whether every quota is left to the cloud.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These, with `others` for those that are left out.
    pub fn or(self, others: Self) -> Self {
        Self {
            instances: self.instances.or(others.instances),
            cores: self.cores.or(others.cores),
            ram: self.ram.or(others.ram),
        }
    }

    /// Those that `others` does not have as well.
    pub fn unlike(self, others: Self) -> Self {
        Self {
            instances: self.instances.filter(|_| self.instances != others.instances),
            cores: self.cores.filter(|_| self.cores != others.cores),
            ram: self.ram.filter(|_| self.ram != others.ram),
        }
    }

    /// Where the quotas of one catalog region are not these.
    pub fn changes(&self, region: &str, in_force: &NovaQuotas) -> Vec<QuotaChange> {
        let NovaQuotas { instances, cores, ram, server_group_members: members } = *in_force;
        // A larger group does no harm, and Nova shows a unified limit that is not registered as 0.
        let overflow = self.instances.filter(|&wanted| members > 0 && members < wanted.into());
        let pairs = [
            ("instances", self.instances, instances),
            ("cores", self.cores, cores),
            ("ram", self.ram, ram),
            (GROUP_MEMBERS, overflow, members),
        ];
        let change = |(name, expected, actual): (&str, Option<u32>, i64)| {
            let expected = expected.filter(|&expected| i64::from(expected) != actual)?;
            Some(QuotaChange { region: region.to_owned(), name: name.to_owned(), expected, actual })
        };
        pairs.into_iter().filter_map(change).collect()
    }
}

/// Nova's name for the size of a server group.
pub const GROUP_MEMBERS: &str = "server_group_members";

/// The quotas that Nova says are in force. Below zero, there is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NovaQuotas {
    pub instances: i64,
    pub cores: i64,
    pub ram: i64,
    pub server_group_members: i64,
}

/// What a project gets if regiond sets nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CloudDefaults {
    pub quotas: NovaQuotas,
    /// Nova's registered limits in Keystone, by name. A cloud without unified limits has none.
    pub registered: BTreeMap<String, i64>,
}

/// A quota that the cloud does not hold as regiond set it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
pub struct QuotaChange {
    /// The region in Keystone's catalog.
    pub region: String,
    /// Nova's name for the quota.
    pub name: String,
    pub expected: u32,
    /// -1 means no limit.
    pub actual: i64,
}

impl std::fmt::Display for QuotaChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { region, name, expected, actual } = self;
        write!(f, "{name} is {actual} rather than {expected}")?;
        if region.is_empty() { Ok(()) } else { write!(f, " in {region}") }
    }
}

/// A region's quotas for new identities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QuotaPolicy {
    pub defaults: Quotas,
    /// Where there is no ceiling, the default is the ceiling.
    pub ceiling: Quotas,
}

/// Why a requested quota is refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuotaError {
    /// It is above the ceiling.
    #[error("the {name} quota of {requested} is above this region's ceiling of {ceiling}")]
    AboveCeiling { name: &'static str, requested: u32, ceiling: u32 },
    /// With no ceiling, a caller could raise its own quota without bound.
    #[error(
        "this region has no ceiling for the {name} quota, so it cannot be requested; \
         an operator can set identity.quotas.ceiling.{name}"
    )]
    NoCeiling { name: &'static str },
}

impl QuotaPolicy {
    /// The quotas to set for a new identity.
    pub fn grant(&self, requested: Quotas) -> Result<Quotas, QuotaError> {
        let granted = requested.or(self.defaults);
        self.check(granted).map(|()| granted)
    }

    /// The most that can be asked for.
    pub fn most(&self) -> Quotas {
        self.ceiling.or(self.defaults)
    }

    pub fn check(&self, requested: Quotas) -> Result<(), QuotaError> {
        let check =
            |name, field: fn(Quotas) -> Option<u32>| match (field(requested), field(self.most())) {
                (Some(requested), Some(ceiling)) if requested > ceiling => {
                    Err(QuotaError::AboveCeiling { name, requested, ceiling })
                }
                (Some(_), None) => Err(QuotaError::NoCeiling { name }),
                _ => Ok(()),
            };
        check("instances", |quotas| quotas.instances)?;
        check("cores", |quotas| quotas.cores)?;
        check("ram", |quotas| quotas.ram)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quotas_that_were_set_can_change_and_a_group_may_be_larger() {
        let set = Quotas { instances: Some(50), cores: Some(8), ram: None };
        let changes = |cores, server_group_members| {
            let in_force = NovaQuotas { instances: 50, cores, ram: 1, server_group_members };
            Vec::from_iter(set.changes("One", &in_force).iter().map(QuotaChange::to_string))
        };
        assert_eq!([changes(8, 50), changes(8, 99), changes(8, -1)].concat(), [""; 0]);
        assert_eq!(
            changes(-1, 10),
            [
                "cores is -1 rather than 8 in One",
                "server_group_members is 10 rather than 50 in One"
            ]
        );
    }

    #[test]
    fn a_request_is_filled_from_the_defaults_and_held_to_the_ceiling() {
        let quotas = |instances, cores, ram| Quotas { instances, cores, ram };
        let policy = QuotaPolicy {
            defaults: quotas(Some(4), Some(16), None),
            ceiling: quotas(Some(10), None, None),
        };
        assert_eq!(policy.grant(Quotas::default()), Ok(policy.defaults));
        assert_eq!(
            policy.grant(quotas(Some(10), None, None)),
            Ok(quotas(Some(10), Some(16), None))
        );
        assert_eq!(
            policy.grant(quotas(None, Some(17), None)),
            Err(QuotaError::AboveCeiling { name: "cores", requested: 17, ceiling: 16 })
        );
        assert_eq!(
            policy.grant(quotas(None, None, Some(1))),
            Err(QuotaError::NoCeiling { name: "ram" })
        );
    }
}
