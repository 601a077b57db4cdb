//! Honouring `Retry-After`, for every call to the service that sent it.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;
use reqwest::header::RETRY_AFTER;
use tokio::time::Instant;

use super::call::{Reply, Service};

/// So that one wrong header cannot switch a region off for good.
const LONGEST_PAUSE: Duration = Duration::from_mins(15);

/// When each service of one cloud may be called again.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<Service, Instant>>);

impl Throttle {
    pub fn note(&self, service: Service, reply: &Reply) {
        let header = reply.headers.get(RETRY_AFTER).filter(|_| reply.is_transient());
        if let Some(pause) = header.and_then(|it| pause(it.to_str().ok()?, Timestamp::now())) {
            let mut all = self.0.lock();
            let until = all.entry(service).or_insert_with(Instant::now);
            *until = (Instant::now() + pause).max(*until);
        }
    }

    pub fn remaining(&self, service: Service) -> Duration {
        let all = self.0.lock();
        all.get(&service).map_or(Duration::ZERO, |until| *until - Instant::now())
    }
}

/// The header holds seconds, or a date.
fn pause(header: &str, now: Timestamp) -> Option<Duration> {
    let until = || DateTimeParser::new().parse_timestamp(header).ok();
    let seconds = header.trim().parse().ok().map(Duration::from_secs);
    let pause = seconds.or_else(|| until()?.duration_since(now).try_into().ok())?;
    Some(pause.min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_seconds_or_a_date_and_is_never_endless() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        for (header, seconds) in [
            ("7", Some(7)),
            ("Thu, 01 Jan 2026 00:01:00 GMT", Some(60)),
            ("Wed, 31 Dec 2025 00:00:00 GMT", None),
            ("18446744073709551615", Some(900)),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(pause(header, now), seconds.map(Duration::from_secs), "{header}");
        }
    }
}
