//! Events that warn of an Identity's expiry.

use std::collections::BTreeSet;
use std::convert::Infallible;

use jiff::Timestamp;
use kube::ResourceExt;

use crate::backend::kube::{Cluster, REPORT_PERIOD, objects};
use crate::domain::units::whole_seconds;

impl Cluster {
    /// Warns once for each period of notice. A new leader repeats the latest.
    pub async fn warn_of_expiries(&self) -> Infallible {
        let mut warned = BTreeSet::new();
        loop {
            let (now, mut due) = (Timestamp::now(), BTreeSet::new());
            let all = self.store.reflector.objects().unwrap_or_default();
            for object in all.values().filter_map(|object| object.as_ref().as_ref().ok()) {
                let Some(record) = objects::record(object) else { continue };
                let Some((expires, notice)) = record.expires.zip(record.expiry_notice(now)) else {
                    continue;
                };
                let key = (object.uid(), notice);
                if !warned.contains(&key) {
                    let loses = if record.purge_on_expiry { "servers and data" } else { "servers" };
                    let expires = whole_seconds(expires);
                    let note = format!("it expires at {expires}, and loses its access and {loses}");
                    self.publish_event("Identity", &record.id, object.uid(), "Expiring", &note)
                        .await;
                }
                due.insert(key);
            }
            warned = due;
            tokio::time::sleep(REPORT_PERIOD * 4).await;
        }
    }
}
