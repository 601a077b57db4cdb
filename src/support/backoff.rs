//! How long to wait between attempts that repeat for ever.

use std::time::Duration;

const FIRST_RETRY: Duration = Duration::from_secs(1);

/// The wait after the last attempt, if that failed.
#[derive(Default)]
pub struct Backoff(Option<Duration>);

impl Backoff {
    /// `interval` after a success, and sooner after a failure, each give or take a tenth.
    pub fn next(&mut self, succeeded: bool, interval: Duration) -> Duration {
        let retry = self.0.map_or(FIRST_RETRY, |last| last * 2).min(interval);
        self.0 = (!succeeded).then_some(retry);
        self.0.unwrap_or(interval).mul_f64(0.9 + 0.2 * fastrand::f64())
    }
}
