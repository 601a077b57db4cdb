//! How long to wait between attempts that repeat for ever.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Delays that double with each failure in a row.
pub struct Backoff {
    first: Duration,
    /// `None` after a success.
    delays: Option<ExponentialBackoff>,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::starting_at(Duration::from_secs(1))
    }
}

impl Backoff {
    pub fn starting_at(first: Duration) -> Self {
        Self { first, delays: None }
    }

    /// The wait after one more failure, which is at most `longest`.
    pub fn after_failure(&mut self, longest: Duration) -> Duration {
        let builder = ExponentialBuilder::new().with_min_delay(self.first);
        let delays = self
            .delays
            .get_or_insert_with(|| builder.without_max_delay().without_max_times().build());
        delays.next().map_or(longest, |delay| delay.min(longest))
    }

    /// `interval` after a success, and less after a failure, each give or take a tenth.
    pub fn next(&mut self, succeeded: bool, interval: Duration) -> Duration {
        self.delays.take_if(|_| succeeded);
        let delay = if succeeded { interval } else { self.after_failure(interval) };
        delay.mul_f64(0.9 + 0.2 * fastrand::f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_longest_and_stay_there_through_any_outage() {
        let (mut backoff, longest) = (Backoff::default(), Duration::from_secs(5));
        let delays = Vec::from_iter((0..10_000).map(|_| backoff.after_failure(longest).as_secs()));
        assert_eq!(delays[..4], [1, 2, 4, 5]);
        assert!(delays[4..].iter().all(|delay| *delay == 5));
        backoff.next(true, longest);
        assert_eq!(backoff.after_failure(longest).as_secs(), 1);
    }
}
