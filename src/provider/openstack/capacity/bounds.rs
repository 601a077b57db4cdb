//! A count that may be known only within limits.

use std::cmp::Reverse;
use std::iter::Sum;
use std::ops::Add;

use crate::domain::capacity::Count;
use crate::domain::text::excerpt;

/// Why a count is not exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt<'a> {
    #[error("hosts may be down, and the account may not list hypervisors")]
    Hypervisors,
    #[error("aggregates may keep it off some hosts, and the account may not list them")]
    Aggregates,
    #[error(
        "whether the key {} keeps it off some hosts depends on Nova's scheduler; describe that in \
         compute.scheduler", excerpt(.0)
    )]
    SchedulerSetting(&'a str),
    #[error("regiond does not know which hosts the filter {} refuses", excerpt(.0))]
    Filter(&'a str),
    #[error("regiond cannot tell which hosts meet its extra spec {}", excerpt(.0))]
    ExtraSpec(&'a str),
    #[error("the count depends on which of a host's resource providers Nova picks")]
    Providers,
    #[error(
        "no API shows the NUMA nodes and huge pages of the host {}; describe them in compute.hosts",
        excerpt(.0)
    )]
    Undescribed(&'a str),
    #[error(
        "compute.hosts gives the host {} {described} {what}, but Placement has {actual}; correct it",
        excerpt(host)
    )]
    Misdescribed { host: &'a str, what: &'static str, described: u64, actual: u64 },
    #[error(
        "regiond cannot see the devices of its PCI alias {}; give their resource class in \
         compute.pciAliases if Placement tracks them, or else list them in compute.hosts",
        excerpt(.0)
    )]
    UnseenDevices(&'a str),
    #[error(
        "compute.hosts does not say on which NUMA nodes the host {} has each of its {} devices",
        excerpt(host),
        excerpt(alias)
    )]
    DevicesOnNodes { host: &'a str, alias: &'a str },
    #[error(
        "the host {} does not report its {} devices to Placement",
        excerpt(host),
        excerpt(alias)
    )]
    Unreported { host: &'a str, alias: &'a str },
    #[error(
        "no API shows which NUMA nodes and devices the servers on the host {} use", excerpt(.0)
    )]
    Busy(&'a str),
    #[error("the count depends on which NUMA nodes of the host {} Nova picks", excerpt(.0))]
    NumaNodes(&'a str),
    #[error("the count depends on where Nova puts the servers that are held")]
    Held,
}

/// The fewest and the most servers that Nova could boot.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds<'a> {
    low: u64,
    high: u64,
    doubt: Option<Doubt<'a>>,
}

impl<'a> Bounds<'a> {
    pub const UNLIMITED: Self = Self::exactly(u64::MAX);
    pub const ZERO: Self = Self::exactly(0);

    pub const fn exactly(count: u64) -> Self {
        Self { low: count, high: count, doubt: None }
    }

    pub fn between(low: u64, high: u64, doubt: Doubt<'a>) -> Self {
        Self { low: low.min(high), high, doubt: Some(doubt) }
    }

    /// Anything from none up.
    pub fn unknown(doubt: Doubt<'a>) -> Self {
        Self::between(0, u64::MAX, doubt)
    }

    /// How many times `width` different bins can each give one of their `slots`.
    ///
    /// At best the fullest bins are drawn on first. At worst they are left for last, and then fewer
    /// than `width` bins have anything left.
    pub fn spread(mut slots: Vec<u64>, width: usize, doubt: Doubt<'a>) -> Self {
        slots.sort_by_key(|&count| Reverse(count));
        let Some(&last_needed) = slots.get(width.saturating_sub(1)) else { return Self::ZERO };
        let without = |fullest: usize| saturating_sum(slots[fullest..].iter().copied());
        let best = (0..width).map(|fullest| without(fullest) / (width - fullest) as u64).min();
        let worst = without(width.saturating_sub(1)).div_ceil(width.max(1) as u64);
        Self::between(worst.max(last_needed), best.unwrap_or(u64::MAX), doubt)
    }

    pub fn low(self) -> u64 {
        self.low
    }

    pub fn high(self) -> u64 {
        self.high
    }

    pub fn is_zero(self) -> bool {
        self.high == 0
    }

    /// `None` if it is exact.
    pub fn doubt(self) -> Option<Doubt<'a>> {
        self.doubt.filter(|_| self.low < self.high)
    }

    /// The count under two limits that do not affect each other.
    pub fn min(self, other: Self) -> Self {
        let (lower, higher) = if other.low < self.low { (other, self) } else { (self, other) };
        Self { high: lower.high.min(higher.high), doubt: lower.doubt().or(higher.doubt()), ..lower }
    }
}

pub fn saturating_sum(all: impl Iterator<Item = u64>) -> u64 {
    all.fold(0, u64::saturating_add)
}

impl Add for Bounds<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            low: self.low.saturating_add(other.low),
            high: self.high.saturating_add(other.high),
            doubt: self.doubt().or(other.doubt()),
        }
    }
}

impl Sum for Bounds<'_> {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::ZERO, Add::add)
    }
}

impl From<Bounds<'_>> for Count {
    fn from(bounds: Bounds) -> Self {
        Self::between(bounds.low, bounds.high)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The fewest and the most draws, over every order in which they could be made.
    fn by_search(slots: &mut [u64], width: usize) -> (u64, u64) {
        let mut outcomes = Vec::new();
        for choice in (0..1u32 << slots.len()).filter(|it| it.count_ones() as usize == width) {
            let bins = Vec::from_iter((0..slots.len()).filter(|bin| choice >> bin & 1 == 1));
            if bins.iter().all(|&bin| slots[bin] > 0) {
                bins.iter().for_each(|&bin| slots[bin] -= 1);
                let (fewest, most) = by_search(slots, width);
                outcomes.extend([fewest + 1, most + 1]);
                bins.iter().for_each(|&bin| slots[bin] += 1);
            }
        }
        (outcomes.iter().copied().min().unwrap_or(0), outcomes.into_iter().max().unwrap_or(0))
    }

    proptest! {
        #[test]
        fn a_spread_has_the_bounds_that_a_full_search_finds(
            mut slots in prop::collection::vec(0..4u64, 0..5), width in 2..5usize,
        ) {
            let bounds = Bounds::spread(slots.clone(), width, Doubt::Providers);
            prop_assert_eq!((bounds.low, bounds.high), by_search(&mut slots, width));
        }
    }
}
