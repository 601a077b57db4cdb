//! The `Available` condition, which both resources have.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::api::{ProvisioningStatus, whole_seconds};

/// The condition for a state. It keeps the transition time in `before` while the status holds.
pub fn available(
    (state, message): (ProvisioningStatus, Option<String>),
    observed_generation: Option<i64>,
    before: &[Condition],
) -> Condition {
    let (status, reason) = match state {
        ProvisioningStatus::Provisioned => ("True", "Provisioned"),
        ProvisioningStatus::Provisioning => ("False", "Provisioning"),
        ProvisioningStatus::Deprovisioning => ("False", "Deprovisioning"),
        ProvisioningStatus::Error | ProvisioningStatus::Unknown => ("False", "Errored"),
    };
    let unchanged = before.iter().find(|it| it.type_ == "Available" && it.status == status);
    Condition {
        type_: "Available".to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message.unwrap_or_default(),
        observed_generation,
        last_transition_time: unchanged.map_or_else(
            || Time(whole_seconds(Timestamp::now())),
            |it| it.last_transition_time.clone(),
        ),
    }
}
