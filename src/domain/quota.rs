//! The Nova quotas of an identity's project.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Nova quotas. One that is left out keeps the cloud's default.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema,
)]
pub struct Quotas {
    /// The number of servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
    /// The number of CPUs over all servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    /// MiB of memory over all servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ram: Option<u32>,
}

impl Quotas {
    /// Whether every quota is left to the cloud.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A region's quotas for new identities.
#[derive(Clone, Copy, Debug, Default)]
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
    /// The quotas to set for a request.
    pub fn grant(&self, requested: Quotas) -> Result<Quotas, QuotaError> {
        let grant = |name, field: fn(&Quotas) -> Option<u32>| {
            let default = field(&self.defaults);
            match (field(&requested).or(default), field(&self.ceiling).or(default)) {
                (Some(requested), Some(ceiling)) if requested > ceiling => {
                    Err(QuotaError::AboveCeiling { name, requested, ceiling })
                }
                (Some(_), None) => Err(QuotaError::NoCeiling { name }),
                (granted, _) => Ok(granted),
            }
        };
        Ok(Quotas {
            instances: grant("instances", |quotas| quotas.instances)?,
            cores: grant("cores", |quotas| quotas.cores)?,
            ram: grant("ram", |quotas| quotas.ram)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
