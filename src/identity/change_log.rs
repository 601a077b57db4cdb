//! The audit log: one line for each change, whatever came of it.

use crate::domain::access::Caller;
use crate::domain::deletion::{Item, Report};
use crate::domain::text::excerpt;
use crate::telemetry::logs::AUDIT;
use crate::telemetry::metrics::Metrics;

/// Who asked for a change.
#[derive(Clone, Debug)]
pub struct Actor {
    pub caller: Caller,
    pub request_id: String,
}

impl Actor {
    /// The daemon, acting unasked.
    pub fn daemon() -> Self {
        Self {
            caller: Caller::admin("system:regiond"),
            request_id: uuid::Uuid::new_v4().to_string(),
        }
    }
}

/// What the log says of one change. The work fills in the IDs as it learns them.
#[derive(Debug)]
pub struct Change {
    pub action: &'static str,
    pub region: String,
    pub identity: Option<String>,
    pub credential: Option<String>,
    pub hold: Option<String>,
    /// At a hub, the Peer that it was passed to.
    pub site: Option<String>,
    /// What a deletion removed and abandoned.
    pub report: Report,
}

/// What came of a change.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Success,
    /// It was not allowed, or made no sense.
    Refused,
    /// Something broke.
    Failure,
}

impl Verdict {
    pub fn of<E>(error: Option<&E>, is_failure: fn(&E) -> bool) -> Self {
        match error.map(is_failure) {
            None => Self::Success,
            Some(true) => Self::Failure,
            Some(false) => Self::Refused,
        }
    }
}

impl Change {
    pub fn new(action: &'static str, region: &str, identity: Option<&str>) -> Self {
        let identity = identity.map(str::to_owned);
        let (region, report) = (region.to_owned(), Report::default());
        Self { action, region, identity, credential: None, hold: None, site: None, report }
    }

    pub fn record(
        self,
        metrics: &Metrics,
        actor: &Actor,
        verdict: Verdict,
        error: Option<&impl ToString>,
    ) {
        metrics.identity_change(self.action, verdict.into());
        let Report { removes, abandons, .. } = &self.report;
        // A site counts its own, and its kinds are not ours to make labels of.
        if self.site.is_none() {
            removes.iter().for_each(|item| metrics.deleted_resource(&item.kind, "removed"));
            abandons.iter().for_each(|item| metrics.deleted_resource(&item.kind, "abandoned"));
        }
        let json =
            |items: &[Item]| (!items.is_empty()).then(|| serde_json::json!(items).to_string());
        tracing::info!(
            target: AUDIT,
            actor = actor.caller.name,
            hub = actor.caller.hub(),
            site = self.site,
            action = self.action,
            region = excerpt(&self.region),
            identity = self.identity.as_deref().map(excerpt),
            credential = self.credential,
            hold = self.hold,
            removed = json(removes),
            abandoned = json(abandons),
            outcome = <&str>::from(verdict),
            error = error.map(ToString::to_string),
            request_id = actor.request_id,
            "change",
        );
    }
}
