//! Amounts of memory and lengths of time, as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp};

/// Bytes in a mebibyte.
pub const MIB: u64 = 1 << 20;
/// Bytes in a gibibyte.
pub const GIB: u64 = 1 << 30;

/// Reads a Kubernetes quantity, such as `500m`, `80Gi` or `64e9`.
pub fn parse_quantity(text: &str) -> Option<f64> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..);
    let decimal = ["n", "u", "m", "k", "M", "G", "T", "P", "E"]
        .into_iter()
        .zip([-3, -2, -1, 1, 2, 3, 4, 5, 6]);
    let scales = binary.map(|(suffix, power)| (suffix, 1024f64.powi(power)));
    let mut scales = scales.chain(decimal.map(|(suffix, power)| (suffix, 1000f64.powi(power))));
    let scaled = scales.find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)));
    let (number, scale) = scaled.unwrap_or((text, 1.0));
    Some(number.parse::<f64>().ok()? * scale).filter(|it| (0.0..u64::MAX as f64).contains(it))
}

/// Reads a quantity as bytes.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let bytes = parse_quantity(text).map(|bytes| bytes.round() as u64);
    bytes.ok_or_else(|| format!("{text:?} is not an amount of memory; write it like 80Gi or 512Mi"))
}

/// Rounds up as Kubernetes does, but not for the error in a product such as `1.1 * 1000`.
pub fn round_up(amount: f64) -> u64 {
    (amount - 1e-6).ceil() as u64
}

/// `duration` after `time`, or the end of time.
pub fn later(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// `duration` before `time`, or the start of time.
pub fn earlier(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_sub(duration).unwrap_or(Timestamp::MIN)
}

/// A time as the API gives it. Many clients cannot read nine decimal places.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Reads a positive duration of up to ten years, such as `90s`, `1h30m` or `30d`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_hours(24 * 3653);
    let span = text.parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Duration::try_from(duration).ok())
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST)
        .ok_or_else(|| {
            format!("{text:?} is not a duration of up to ten years; write it like 90s, 12h or 30d")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_follow_kubernetes() {
        for (text, bytes) in
            [("80Gi", 80 * GIB), ("1.5Ki", 1536), ("2G", 2_000_000_000), ("1e3", 1000)]
        {
            assert_eq!(parse_bytes(text), Ok(bytes), "{text}");
        }
        for text in ["", "80GB", "-1Gi", "NaN", "inf", "99Ei"] {
            assert!(parse_bytes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_need_a_unit_and_a_positive_length() {
        assert_eq!(parse_duration("1h30m"), Ok(Duration::from_mins(90)));
        assert_eq!(parse_duration("2d"), Ok(Duration::from_hours(48)));
        assert_eq!(parse_duration("250ms"), Ok(Duration::from_millis(250)));
        for text in ["60", "0s", "-5m", "1mo", "99999d", ""] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
