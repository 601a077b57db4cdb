//! Proposing GPU descriptors from the flavors that a cloud has.
//!
//! Names are all there is to go by, so whatever they do not plainly tell is left to the operator.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::flavor::RawFlavor;
use super::gpu::{PCI_ALIAS, alias_items};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is fixed and tested")
}

/// Each is matched against a name in lower case, with its punctuation turned into spaces.
static MODELS: LazyLock<[(&str, Regex); 2]> = LazyLock::new(|| {
    let nvidia = r"\b([ahvp]100|[hb]200|[ah]800|g[hb]200|a(?:2|10g?|16|30|40|[456]000)|l4(?:0s?)?|t4|[rg]tx ?a?\d{3,4})\b";
    [("nvidia", pattern(nvidia)), ("amd", pattern(r"\b(mi\d{2,3}[ax]?)\b"))]
});
static GPU: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b([vp]?gpus?|nvidia|tesla|quadro|radeon|mig)\b"));
/// The other functions of a card, and the devices that sit beside one.
static COMPANION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"audio|snd|sound|hda|usb|ucsi|switch|bridge|\b(nic|ib|nvme|mlx\d?|cx\d|dpu)\b|connectx|bluefield",
    )
});

/// A PCI alias or a resource class that some flavors ask for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proposal {
    pub property: String,
    pub expression: String,
    /// The alias or the class.
    pub name: String,
    pub verdict: Verdict,
    /// The names of the flavors that ask for it.
    pub flavors: Vec<String>,
}

/// What a name tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Gpu {
        vendor: Option<&'static str>,
        model: Option<String>,
    },
    /// It counts whole machines, not the GPUs in them.
    Machine,
    Undecided,
}

/// One proposal for each alias and each custom or GPU resource class, aliases first.
pub fn propose(flavors: &[RawFlavor]) -> Vec<Proposal> {
    let mut proposals = BTreeMap::new();
    for flavor in flavors {
        let aliases =
            flavor.extra_specs.get(PCI_ALIAS).into_iter().flat_map(|list| alias_items(list));
        let aliases = aliases.filter_map(|item| {
            let name = item.rsplit_once(':')?.0.to_owned();
            Some((PCI_ALIAS.to_owned(), format!(r"^{}:(\d+)$", escape(&name)), name, false))
        });
        let is_machine = flavor.extra_specs.get("resources:VCPU").is_some_and(|count| count == "0");
        let classes = flavor.extra_specs.keys().filter_map(|key| {
            let class = key.strip_prefix("resources")?.split_once(':')?.1;
            (class.starts_with("CUSTOM_") || class.ends_with("GPU")).then(|| {
                (format!("resources:{class}"), r"^(\d+)$".to_owned(), class.to_owned(), is_machine)
            })
        });
        for (property, expression, name, is_machine) in aliases.chain(classes) {
            let proposal = proposals.entry((property.clone(), name.clone())).or_insert_with(|| {
                let verdict = if is_machine { Verdict::Machine } else { judge(&name) };
                Proposal { property, expression, name, verdict, flavors: Vec::new() }
            });
            if !proposal.flavors.contains(&flavor.name) {
                proposal.flavors.push(flavor.name.clone());
            }
        }
    }
    proposals.into_values().collect()
}

/// What the name of an alias, a resource class or a product tells.
pub(super) fn judge(name: &str) -> Verdict {
    let words = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), " ");
    let known =
        MODELS.iter().find_map(|(vendor, models)| Some((*vendor, models.find(&words)?.as_str())));
    // A slice of a card is not that card, so it gets no model.
    let is_slice = words.split(' ').any(|word| word == "mig" || word == "vgpu");
    match known {
        _ if COMPANION.is_match(&words) => Verdict::Undecided,
        Some((vendor, model)) => {
            let model = (!is_slice).then(|| model.replace(' ', "").to_uppercase());
            Verdict::Gpu { vendor: Some(vendor), model }
        }
        None if GPU.is_match(&words) => {
            Verdict::Gpu { vendor: words.contains("nvidia").then_some("nvidia"), model: None }
        }
        None => Verdict::Undecided,
    }
}

/// Like `regex::escape`, but a dash stays readable.
fn escape(name: &str) -> String {
    regex::escape(name).replace(r"\-", "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_plainly_say_so_are_taken_for_gpus() {
        let gpu =
            |vendor, model: Option<&str>| Verdict::Gpu { vendor, model: model.map(str::to_owned) };
        for (name, verdict) in [
            ("a100-sxm4", gpu(Some("nvidia"), Some("A100"))),
            ("RTX_4090", gpu(Some("nvidia"), Some("RTX4090"))),
            ("mi300x", gpu(Some("amd"), Some("MI300X"))),
            ("CUSTOM_A100_MIG_1G_10GB", gpu(Some("nvidia"), None)),
            ("CUSTOM_NVIDIA_700", gpu(Some("nvidia"), None)),
            ("GPU", gpu(None, None)),
            ("VGPU", gpu(None, None)),
            ("rtx4090-audio", Verdict::Undecided),
            ("h100-nvswitch", Verdict::Undecided),
            ("nvidia-cx7", Verdict::Undecided),
            ("IB", Verdict::Undecided),
            ("sata100", Verdict::Undecided),
        ] {
            assert_eq!(judge(name), verdict, "{name}");
        }
    }
}
