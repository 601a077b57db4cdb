//! A region's health, which changes only once a change has held for a while.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::taint::{Effect, Taint};
use super::units::{later, whole_seconds};

/// How a region answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = HealthState)]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "camelCase")]
pub enum State {
    /// It answers as it should.
    Ready,
    /// It answers, with errors.
    Unhealthy,
    /// It does not answer.
    Unreachable,
    /// It answers, and refuses the credentials or their rights.
    CredentialsRefused,
    /// It has not been probed, or its Region does not say how to.
    #[default]
    #[serde(other)]
    Unknown,
}

/// A region's published health.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub state: State,
    /// Why it is not ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// When it was last probed, whatever the outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Timestamp>,
    /// When this state was published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
}

impl Health {
    /// The taint of a region that is not ready.
    pub fn taint(&self) -> Option<Taint> {
        let key = match self.state {
            State::Ready => return None,
            State::Unreachable => "region.unikorn-cloud.org/unreachable",
            _ => "region.unikorn-cloud.org/not-ready",
        };
        Some(Taint { key: key.to_owned(), value: String::new(), effect: Effect::NoSchedule })
    }
}

/// Turns probes into a [`Health`].
#[derive(Debug, Default)]
pub struct Monitor {
    pub health: Health,
    /// Whether the change that is waiting is to ready, and when it will have held long enough.
    /// One failure that gives way to another still counts as holding.
    waiting: Option<(bool, Timestamp)>,
}

impl Monitor {
    /// Takes in a probe, with its `fault` if it failed. The first is published at once, as there is
    /// nothing yet to protect.
    pub fn note(&mut self, fault: Option<(State, String)>, now: Timestamp, hold: Duration) {
        let (state, message) = fault.map_or((State::Ready, None), |it| (it.0, Some(it.1)));
        let health = &mut self.health;
        health.last_probe_time = Some(whole_seconds(now));
        if state != health.state {
            let is_ready = state == State::Ready;
            self.waiting.take_if(|(to_ready, _)| *to_ready != is_ready);
            let (_, due) = self.waiting.get_or_insert((is_ready, later(now, hold)));
            if now < *due && health.state != State::Unknown {
                return;
            }
            health.last_transition_time = health.last_probe_time;
        }
        (health.state, health.message, self.waiting) = (state, message, None);
    }

    /// How soon a probe could confirm the change that is waiting, if one is.
    pub fn due_in(&self, now: Timestamp) -> Option<Duration> {
        self.waiting.map(|(_, due)| due.duration_since(now).try_into().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::State::*;
    use super::*;

    /// What is published after each probe. They are 10 s apart, and a change must hold for 20 s.
    fn published(probes: &[State]) -> Vec<State> {
        let mut monitor = Monitor::default();
        let note = |(&state, tens): (&State, i64)| {
            let now = Timestamp::from_second(10 * tens).unwrap();
            monitor.note(
                (state != Ready).then(|| (state, String::new())),
                now,
                Duration::from_secs(20),
            );
            assert_eq!(monitor.health.last_probe_time, Some(now));
            monitor.health.state
        };
        probes.iter().zip(0..).map(note).collect()
    }

    #[test]
    fn a_change_is_published_once_it_has_held() {
        let probes = [Unreachable, Ready, Ready, Ready];
        assert_eq!(published(&probes), [Unreachable, Unreachable, Unreachable, Ready]);
    }

    #[test]
    fn flapping_is_not_published() {
        let probes = [Ready, Unhealthy, Unhealthy, Ready, Unhealthy, Unhealthy];
        assert_eq!(published(&probes), [Ready; 6]);
        let probes = [Unhealthy, Unreachable, Ready, Ready, Unreachable];
        assert_eq!(published(&probes), [Unhealthy; 5]);
    }

    #[test]
    fn failures_of_changing_kinds_do_not_keep_a_region_ready() {
        let probes = [Ready, Unhealthy, Unreachable, CredentialsRefused];
        assert_eq!(published(&probes), [Ready, Ready, Ready, CredentialsRefused]);
    }
}
