//! The resources by which Kubernetes offers GPUs.

use super::card::Name;

/// What the name of a resource says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource<'a> {
    /// One for each GPU of this vendor, unless the labels say that the cards are divided.
    Gpu(&'static str),
    /// One for each card of this name.
    Product(&'a str),
    /// One for each turn on a card that several pods use.
    Shared,
    /// One for each MIG slice of this profile.
    Slice(&'a str),
    /// One for each AMD partition of this mode.
    Partition(&'a str),
    /// Some measure of GPUs that we cannot turn into a count.
    Opaque,
}

impl<'a> Resource<'a> {
    /// `None` if it has nothing to do with GPUs.
    pub fn of(name: &'a str) -> Option<Self> {
        Some(match name.split_once('/')? {
            ("nvidia.com", "gpu") => Self::Gpu("nvidia"),
            ("amd.com", "gpu") => Self::Gpu("amd"),
            ("gpu.intel.com", "i915" | "xe") | ("habana.ai", "gaudi") => Self::Gpu("intel"),
            ("nvidia.com", "gpu.shared") => Self::Shared,
            ("nvidia.com", rest) if rest.starts_with("mig-") => Self::Slice(&rest["mig-".len()..]),
            ("amd.com", mode) if mode.contains("px_nps") => Self::Partition(mode),
            ("nvidia.com" | "amd.com", rest) if Name::parse(rest).card.is_some() => {
                Self::Product(rest)
            }
            (_, rest) if name.contains("gpu") && !rest.ends_with("monitoring") => Self::Opaque,
            _ => return None,
        })
    }
}
