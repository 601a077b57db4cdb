//! The NUMA topology that a flavor gives its servers.

use super::demand::Unusable;
use crate::domain::flavor::RawFlavor;

/// No host has more NUMA nodes.
const MAX_NODES: u64 = 64;

/// What a server needs of a host's NUMA nodes.
#[derive(Debug)]
pub struct Numa {
    /// How many of them it takes, each a different one.
    pub nodes: usize,
    /// The least that it takes of any of those.
    pub least: NodeDemand,
    /// The most that it takes of any of those.
    pub most: NodeDemand,
    pub is_pinned: bool,
    pub pages: Option<Pages>,
    /// An extra spec that can make it need more than `most`.
    pub doubt: Option<&'static str>,
}

/// A server's part of one NUMA node.
#[derive(Clone, Copy, Debug)]
pub struct NodeDemand {
    pub cpus: u64,
    pub memory_mib: u64,
}

/// The value of `hw:mem_page_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pages {
    Small,
    Large,
    Any,
    Kib(u64),
}

impl Numa {
    /// `None` for a server that floats over the whole host.
    pub fn of(flavor: &RawFlavor, has_pcpus: bool) -> Result<Option<Self>, Unusable> {
        let invalid = |key: &str| Unusable::Invalid(key.to_owned());
        let nodes = flavor.spec("hw:numa_nodes").map(|text| {
            let count = text.trim().parse().ok().filter(|count| (1..=MAX_NODES).contains(count));
            count.ok_or_else(|| invalid("hw:numa_nodes"))
        });
        let pages = flavor.spec("hw:mem_page_size").filter(|text| !text.is_empty());
        let pages = pages.map(|text| Pages::parse(text).ok_or_else(|| invalid("hw:mem_page_size")));
        let (nodes, pages) = (nodes.transpose()?, pages.transpose()?);
        let policy = flavor.spec("hw:cpu_policy");
        let has_vcpus = flavor.spec("resources:VCPU").is_some_and(|count| count != "0");
        let is_mixed = policy == Some("mixed") || (has_pcpus && has_vcpus);
        let is_pinned = is_mixed || has_pcpus || policy == Some("dedicated");
        if nodes.is_none() && pages.is_none() && !is_pinned {
            return Ok(None);
        }

        let nodes = nodes.unwrap_or(1);
        let (cpus, memory_mib) = (u64::from(flavor.cpus), flavor.memory_mib);
        let is_uneven = nodes > 1 && flavor.spec("hw:numa_cpus.0").is_some();
        let divides = cpus.is_multiple_of(nodes) && memory_mib.is_multiple_of(nodes);
        if !is_uneven && !divides {
            return Err(Unusable::Refused("hw:numa_nodes does not divide its CPUs and memory"));
        }
        let even = NodeDemand { cpus: cpus / nodes, memory_mib: memory_mib / nodes };
        let (mut least, mut most) = match is_uneven || is_mixed {
            true => (NodeDemand { cpus: 0, memory_mib: 0 }, NodeDemand { cpus, memory_mib }),
            false => (even, even),
        };
        // The emulator's own CPU is on the server's first node.
        if is_pinned && flavor.spec("hw:emulator_threads_policy") == Some("isolate") {
            most.cpus += 1;
            least.cpus += u64::from(nodes == 1);
        }
        let wants_whole_cores =
            flavor.spec("hw:cpu_thread_policy").is_some_and(|policy| policy != "prefer");
        let doubt = [
            (is_mixed, "hw:cpu_policy"),
            (is_uneven, "hw:numa_cpus.0"),
            (wants_whole_cores, "hw:cpu_thread_policy"),
        ];
        let doubt = doubt.into_iter().find_map(|(applies, key)| applies.then_some(key));
        Ok(Some(Self { nodes: nodes as usize, least, most, is_pinned, pages, doubt }))
    }
}

impl Pages {
    /// A plain number is KiB, and Nova takes every unit to be a power of two.
    fn parse(text: &str) -> Option<Self> {
        let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
        let scale = match text.split_at(digits) {
            ("", "small") => return Some(Self::Small),
            ("", "large") => return Some(Self::Large),
            ("", "any") => return Some(Self::Any),
            (_, "" | "KB" | "KiB") => 1,
            (_, "MB" | "MiB") => 1 << 10,
            (_, "GB" | "GiB") => 1 << 20,
            _ => return None,
        };
        text[..digits].parse::<u64>().ok()?.checked_mul(scale).map(Self::Kib)
    }
}
