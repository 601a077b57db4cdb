//! Proposing GPU descriptors and PCI aliases from the flavors that a cloud has.
//!
//! Names are all there is to go by, so whatever they do not plainly tell is left to the operator.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::card::{Card, Name};
use crate::domain::flavor::RawFlavor;
use crate::domain::gpu::{PCI_ALIAS, alias_items};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is fixed and tested")
}

/// Both are matched against a name in lower case, with its punctuation turned into spaces.
static GPU: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b([vp]?gpus?|nvidia|tesla|quadro|radeon|mig|[rg]tx ?\d*)\b"));
/// The other functions of a card, and the devices that sit beside one.
static COMPANION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"audio|snd|sound|hda|usb|ucsi|switch|bridge|\b(nic|ib|nvme|mlx\d?|cx\d|dpu)\b|connectx|bluefield",
    )
});

static ADAPTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(nic|ib|mlx\d?|cx\d)\b|connectx"));
static AUDIO: LazyLock<Regex> = LazyLock::new(|| pattern("audio|snd|sound|hda"));
const MELLANOX: u16 = 0x15b3;
/// Those of NVIDIA's chips TU102, GA102 and AD102, which the usual large desktop cards have.
const AUDIO_FUNCTIONS: [(u16, u16); 3] = [(0x10de, 0x10f7), (0x10de, 0x1aef), (0x10de, 0x22ba)];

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
        memory_gib: Option<u64>,
        is_share: bool,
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

/// What the name of an alias or a resource class tells.
fn judge(name: &str) -> Verdict {
    let (words, says) = (words(name), Name::parse(name));
    if COMPANION.is_match(&words) || (says.vendor.is_none() && !GPU.is_match(&words)) {
        return Verdict::Undecided;
    }
    // A share of a card is not that card, so it keeps its whole name.
    let model = says.card.map(|card| match says.is_share {
        true => name.trim_start_matches("CUSTOM_").to_owned(),
        false => card.model.to_owned(),
    });
    let memory_gib = says.stated_memory_gib().filter(|_| model.is_some());
    Verdict::Gpu { vendor: says.vendor, model, memory_gib, is_share: says.is_share }
}

fn words(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), " ")
}

/// The resource class that each PCI alias seems to stand for, if just one of `classes` fits it.
pub fn propose_classes<'a>(
    proposals: &'a [Proposal],
    classes: &'a [String],
) -> Vec<(&'a str, Option<&'a str>)> {
    let aliases = proposals.iter().filter(|proposal| proposal.property == PCI_ALIAS);
    let with_class = |proposal: &'a Proposal| {
        let mut fitting = classes.iter().filter(|class| could_be(&proposal.name, class));
        let only = fitting.next().filter(|_| fitting.next().is_none());
        (proposal.name.as_str(), only.map(String::as_str))
    };
    aliases.map(with_class).collect()
}

/// Nova names a class `CUSTOM_PCI_<vendor>_<product>`, unless its operator has chosen a name.
fn could_be(alias: &str, class: &str) -> bool {
    let (words, Some(chosen)) = (words(alias), class.strip_prefix("CUSTOM_")) else { return false };
    let id = |text| u16::from_str_radix(text, 16).ok();
    let ids = chosen.strip_prefix("PCI_").and_then(|ids| ids.split_once('_'));
    let Some((vendor, product)) = ids.and_then(|(vendor, product)| id(vendor).zip(id(product)))
    else {
        return words == self::words(chosen);
    };
    match Card::with_ids(vendor, product) {
        Some(card) => {
            !COMPANION.is_match(&words)
                && Name::parse(alias).whole_card().is_some_and(|it| card.is_a(it))
        }
        None if vendor == MELLANOX => ADAPTER.is_match(&words),
        None => AUDIO_FUNCTIONS.contains(&(vendor, product)) && AUDIO.is_match(&words),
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
        let gpu = |vendor, model: Option<&str>| Verdict::Gpu {
            vendor,
            model: model.map(str::to_owned),
            memory_gib: None,
            is_share: false,
        };
        let share = |vendor, model: Option<&str>, memory_gib| Verdict::Gpu {
            vendor,
            model: model.map(str::to_owned),
            memory_gib,
            is_share: true,
        };
        for (name, verdict) in [
            ("a100-sxm4", gpu(Some("nvidia"), Some("A100"))),
            ("RTX_4090", gpu(Some("nvidia"), Some("RTX4090"))),
            ("mi300x", gpu(Some("amd"), Some("MI300X"))),
            ("CUSTOM_A100_1G_10GB", share(Some("nvidia"), Some("A100_1G_10GB"), Some(10))),
            ("mi300x-vf", share(Some("amd"), Some("mi300x-vf"), None)),
            ("CUSTOM_NVIDIA_700", gpu(Some("nvidia"), None)),
            ("GPU", gpu(None, None)),
            ("VGPU", share(None, None, None)),
            ("rtx4090-audio", Verdict::Undecided),
            ("h100-nvswitch", Verdict::Undecided),
            ("nvidia-cx7", Verdict::Undecided),
            ("IB", Verdict::Undecided),
            ("sata100", Verdict::Undecided),
        ] {
            assert_eq!(judge(name), verdict, "{name}");
        }
    }

    #[test]
    fn an_alias_gets_a_class_only_where_just_one_fits() {
        let aliases = "a100:1,h100:1,rtx4090:1,rtx4090-audio:1,cx7-ib:1,fpga:1,mi300x:1";
        let flavor = RawFlavor {
            extra_specs: [(PCI_ALIAS.into(), aliases.into())].into(),
            ..RawFlavor::default()
        };
        let classes = [
            "PCI_10DE_20B5",
            "PCI_10DE_20F1",
            "PCI_10DE_2330",
            "PCI_10DE_2684",
            "PCI_10DE_22BA",
            "PCI_15B3_1021",
            "FPGA",
        ];
        let (proposals, classes) = (propose(&[flavor]), classes.map(|it| format!("CUSTOM_{it}")));
        assert_eq!(
            propose_classes(&proposals, &classes),
            [
                ("a100", None),
                ("cx7-ib", Some("CUSTOM_PCI_15B3_1021")),
                ("fpga", Some("CUSTOM_FPGA")),
                ("h100", Some("CUSTOM_PCI_10DE_2330")),
                ("mi300x", None),
                ("rtx4090", Some("CUSTOM_PCI_10DE_2684")),
                ("rtx4090-audio", Some("CUSTOM_PCI_10DE_22BA")),
            ]
        );
    }
}
