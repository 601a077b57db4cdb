//! The period that a report covers.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::domain::units::earlier;
use crate::wire::usage::UsageQuery;

/// What was asked for, cut to what can be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Window {
    pub fn new(query: &UsageQuery, now: Timestamp, retention: Duration) -> Result<Self, String> {
        let from = query.from.as_deref().map(|text| parse("from", text)).transpose()?;
        let to = query.to.as_deref().map(|text| parse("to", text)).transpose()?;
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err("from is after to; swap them".to_owned());
        }
        let known = |time: Timestamp| time.clamp(earlier(now, retention), now);
        let to = known(to.unwrap_or(now));
        // The first of a month ends the month before.
        let month =
            Offset::UTC.to_datetime(earlier(to, Duration::from_nanos(1))).date().first_of_month();
        Ok(Self { from: known(from.or(midnight(month)).unwrap_or(to)), to })
    }
}

fn midnight(date: Date) -> Option<Timestamp> {
    Offset::UTC.to_timestamp(date.into()).ok()
}

/// A time with no offset is refused, since it could be anyone's local time.
fn parse(name: &str, text: &str) -> Result<Timestamp, String> {
    let date = || Date::strptime("%Y-%m-%d", text).ok().and_then(midnight);
    text.parse().ok().or_else(date).ok_or_else(|| {
        format!("{name} must be a date like 2027-01-31, or a time like 2027-01-31T12:00:00Z; in a URL, write + as %2B")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(from: Option<&str>, to: Option<&str>) -> Result<String, String> {
        let query =
            UsageQuery { from: from.map(Into::into), to: to.map(Into::into), organization: None };
        let now = "2027-03-10T12:00:00Z".parse().unwrap();
        let Window { from, to } = Window::new(&query, now, Duration::from_hours(24 * 100))?;
        Ok(format!("{} {}", from.strftime("%m-%dT%H"), to.strftime("%m-%dT%H")))
    }

    #[test]
    fn it_defaults_to_the_month_so_far_and_is_cut_to_what_is_known() {
        for (from, to, expected) in [
            (None, None, "03-01T00 03-10T12"),
            (None, Some("2027-03-01"), "02-01T00 03-01T00"),
            (Some("2027-02-01T02:00:00+02:00"), Some("2099-01-01"), "02-01T00 03-10T12"),
            (Some("1970-01-01"), None, "11-30T12 03-10T12"),
            (Some("2099-01-01"), None, "03-10T12 03-10T12"),
        ] {
            assert_eq!(window(from, to).unwrap(), expected);
        }
    }

    #[test]
    fn what_is_ambiguous_or_backwards_is_refused() {
        for from in ["2027-02-01T02:00:00", "01/02/2027", "2027-02-30", "", "2027-03-05"] {
            assert!(window(Some(from), Some("2027-03-04")).is_err(), "{from}");
        }
    }
}
