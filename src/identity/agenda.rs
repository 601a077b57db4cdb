//! The few records that have work due, out of all that there are.
//!
//! They are picked again only when a record changes or a deadline passes. So the cost of waiting does
//! not grow with the number of identities.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::domain::identity::Identity;
use crate::domain::units::later;
use crate::ports::Overview;

pub struct Agenda {
    picked_from: Overview,
    /// The next time at which another record may fall due.
    until: Timestamp,
    pub records: Arc<[Arc<Identity>]>,
}

impl Agenda {
    pub fn new(overview: Overview, now: Timestamp, abandon_after: Duration) -> Self {
        let all = overview.readable();
        let has_work = |record: &&Arc<Identity>| {
            record.cleanup(now, abandon_after).is_some() || record.access_step(now).is_some()
        };
        let deadlines = all.iter().flat_map(|record| {
            [record.expires, record.attempted.map(|since| later(since, abandon_after))]
        });
        Self {
            until: deadlines
                .flatten()
                .filter(|deadline| now < *deadline)
                .min()
                .unwrap_or(Timestamp::MAX),
            records: all.iter().filter(has_work).cloned().collect(),
            picked_from: overview,
        }
    }

    pub fn is_current(&self, overview: &Overview, now: Timestamp) -> bool {
        std::ptr::eq(self.picked_from.readable(), overview.readable()) && now < self.until
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::identity::Phase;

    #[test]
    fn it_holds_until_a_record_changes_or_the_next_deadline_comes() {
        let at = |hours| later(Timestamp::UNIX_EPOCH, Duration::from_hours(hours));
        let expiring = |hours| {
            Arc::new(Identity {
                phase: Phase::Provisioned,
                expires: Some(at(hours)),
                ..Identity::default()
            })
        };
        let overview = || Overview::new(vec![expiring(1), expiring(5), expiring(9)], Vec::new());
        let first = overview();
        let agenda = Agenda::new(first.clone(), at(2), Duration::ZERO);
        assert_eq!(*agenda.records, [expiring(1)]);
        assert!(agenda.is_current(&first, at(4)));
        assert!(!agenda.is_current(&first, at(5)) && !agenda.is_current(&overview(), at(4)));
    }
}
