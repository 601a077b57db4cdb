//! The resources' conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::domain::health::{Health, State};
use crate::domain::units::whole_seconds;
use crate::wire::ProvisioningStatus;
use crate::wire::peer::{PeerCondition, PeerState};

/// `Available`. It keeps the transition time in `before` while the status holds.
pub fn available(
    (state, message): (ProvisioningStatus, Option<String>),
    generation: Option<i64>,
    before: &[Condition],
) -> Condition {
    let verdict = match state {
        ProvisioningStatus::Provisioned => ("True", "Provisioned"),
        ProvisioningStatus::Provisioning => ("False", "Provisioning"),
        ProvisioningStatus::Deprovisioning => ("False", "Deprovisioning"),
        ProvisioningStatus::Error | ProvisioningStatus::Unknown => ("False", "Errored"),
    };
    let unchanged = before.iter().filter(|it| it.status == verdict.0);
    condition("Available", verdict, message, generation, unchanged)
}

/// `Available`, for a reason that is no [`ProvisioningStatus`].
pub fn unavailable(reason: &str, message: Option<String>, before: &[Condition]) -> Condition {
    let unchanged = before.iter().filter(|it| it.status == "False");
    condition("Available", ("False", reason), message, None, unchanged)
}

/// `Finished`, of a pool that has ended.
pub fn finished(outcome: &str, message: String, before: &[Condition]) -> Condition {
    condition("Finished", ("True", outcome), Some(message), None, before.iter())
}

/// `Ready`. It has no probe time, since a refresh that changes nothing must write nothing.
pub fn ready(health: &Health, generation: Option<i64>, before: &[Condition]) -> Condition {
    let verdict = match health.state {
        State::Ready => ("True", "Ready"),
        State::Unknown => ("Unknown", "Unknown"),
        State::Unhealthy => ("False", "Unhealthy"),
        State::Unreachable => ("False", "Unreachable"),
        State::CredentialsRefused => ("False", "CredentialsRefused"),
    };
    let unchanged = before.iter().filter(|it| it.reason == verdict.1);
    condition("Ready", verdict, health.message.clone(), generation, unchanged)
}

/// A Peer's `Authentication` or `Peering`, or a Hub's `Connected`.
pub fn peer_condition(
    name: &str,
    PeerCondition { state, reason, .. }: &PeerCondition,
    generation: Option<i64>,
    before: &[Condition],
) -> Condition {
    let verdict = match state {
        PeerState::Established => ("True", "Established"),
        PeerState::Pending => ("Unknown", "Pending"),
        PeerState::Denied => ("False", "Denied"),
        PeerState::Disconnecting => ("False", "Disconnecting"),
        PeerState::Error => ("False", "Error"),
    };
    let unchanged = before.iter().filter(|it| it.reason == verdict.1);
    condition(name, verdict, Some(reason.clone()), generation, unchanged)
}

fn condition<'a>(
    name: &str,
    (status, reason): (&str, &str),
    message: Option<String>,
    observed_generation: Option<i64>,
    mut unchanged: impl Iterator<Item = &'a Condition>,
) -> Condition {
    let since = unchanged.find(|it| it.type_ == name).map(|it| it.last_transition_time.clone());
    Condition {
        type_: name.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message.unwrap_or_default(),
        observed_generation,
        last_transition_time: since.unwrap_or_else(|| Time(whole_seconds(Timestamp::now()))),
    }
}
