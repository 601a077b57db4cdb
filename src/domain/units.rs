//! Amounts of memory and lengths of time, as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// Bytes in a mebibyte.
pub const MIB: u64 = 1 << 20;
/// Bytes in a gibibyte.
pub const GIB: u64 = 1 << 30;

/// Reads a Kubernetes quantity such as `80Gi`, `1.5Ti` or `64e9` as bytes.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
    let scaled = |suffixes: [&str; 6], base: f64| {
        let mut powers = suffixes.into_iter().zip(1..);
        powers.find_map(|(suffix, power)| Some((text.strip_suffix(suffix)?, base.powi(power))))
    };
    let (number, scale) = scaled(BINARY, 1024.0).or(scaled(DECIMAL, 1000.0)).unwrap_or((text, 1.0));
    match number.parse::<f64>().map(|number| number * scale) {
        Ok(bytes) if (0.0..u64::MAX as f64).contains(&bytes) => Ok(bytes.round() as u64),
        _ => Err(format!("{text:?} is not an amount of memory; write it like 80Gi or 512Mi")),
    }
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
