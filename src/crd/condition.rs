//! The resources' conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::api::ProvisioningStatus;
use crate::domain::health::{Health, State};
use crate::domain::units::whole_seconds;

/// `Available`. It keeps the transition time in `before` while the status holds.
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

/// `Ready`. It has no probe time, since a refresh that changes nothing must write nothing.
pub fn ready(health: &Health, observed_generation: Option<i64>, before: &[Condition]) -> Condition {
    let (status, reason) = match health.state {
        State::Ready => ("True", "Ready"),
        State::Unknown => ("Unknown", "Unknown"),
        State::Unhealthy => ("False", "Unhealthy"),
        State::Unreachable => ("False", "Unreachable"),
        State::CredentialsRefused => ("False", "CredentialsRefused"),
    };
    let since = before
        .iter()
        .find(|it| it.type_ == "Ready" && it.reason == reason)
        .map(|it| it.last_transition_time.0);
    Condition {
        type_: "Ready".to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: health.message.clone().unwrap_or_default(),
        observed_generation,
        last_transition_time: Time(
            since
                .or(health.last_transition_time)
                .unwrap_or_else(|| whole_seconds(Timestamp::now())),
        ),
    }
}
