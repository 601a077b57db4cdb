//! The GPU cards that regiond knows, and what a name says of a GPU.
//!
//! One card goes by many names: a PCI alias, a resource class, a node's label, a user's wish. A name
//! stands for a known card only if every word of it is accounted for, so `RTX 4090 D` is no `RTX4090`.

use std::sync::LazyLock;

use regex::Regex;

use super::units::GIB;

/// A model of card.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Card {
    pub vendor: &'static str,
    /// Its name in listings. A card named like `H100-NVL` is one of the family `H100`.
    pub model: &'static str,
    /// The least that it is sold with.
    memory_gib: u64,
    /// Its other names, without punctuation.
    spellings: &'static [&'static str],
    /// Its PCI product IDs, where no other card has them.
    products: &'static [u16],
}

const NVIDIA: (&str, u16) = ("nvidia", 0x10de);
const AMD: (&str, u16) = ("amd", 0x1002);

const fn card(
    (vendor, _): (&'static str, u16),
    model: &'static str,
    memory_gib: u64,
    spellings: &'static [&'static str],
    products: &'static [u16],
) -> Card {
    Card { vendor, model, memory_gib, spellings, products }
}

static CARDS: &[Card] = &[
    card(NVIDIA, "P4", 8, &[], &[0x1bb3]),
    card(NVIDIA, "P40", 24, &[], &[0x1b38]),
    card(NVIDIA, "P100", 12, &[], &[0x15f7, 0x15f8, 0x15f9]),
    card(NVIDIA, "V100", 16, &["v100d", "v100dx", "v100x"], &[0x1db1, 0x1db4, 0x1db5, 0x1db6]),
    card(NVIDIA, "V100S", 32, &[], &[0x1df6]),
    card(NVIDIA, "T4", 16, &[], &[0x1eb8]),
    card(NVIDIA, "A2", 16, &[], &[]),
    card(NVIDIA, "A10", 24, &[], &[0x2236]),
    card(NVIDIA, "A10G", 24, &[], &[0x2237]),
    card(NVIDIA, "A16", 16, &[], &[]),
    card(NVIDIA, "A30", 24, &[], &[0x20b7]),
    card(NVIDIA, "A40", 48, &[], &[0x2235]),
    card(NVIDIA, "A100", 40, &["a100d", "a100dx"], &[0x20b0, 0x20b2, 0x20b5, 0x20f1]),
    card(NVIDIA, "A800", 40, &[], &[0x20f3, 0x20f5]),
    card(NVIDIA, "L4", 24, &[], &[0x27b8]),
    card(NVIDIA, "L20", 48, &[], &[0x26ba]),
    card(NVIDIA, "L40", 48, &[], &[0x26b5]),
    card(NVIDIA, "L40S", 48, &[], &[0x26b9]),
    card(NVIDIA, "H20", 96, &[], &[0x2329]),
    card(NVIDIA, "H100", 80, &["h100xm"], &[0x2330, 0x2331]),
    card(NVIDIA, "H100-NVL", 94, &["h100l"], &[0x2321]),
    card(NVIDIA, "H200", 141, &[], &[0x2335]),
    card(NVIDIA, "H200-NVL", 141, &[], &[0x233b]),
    card(NVIDIA, "H800", 80, &[], &[0x2322, 0x2324]),
    card(NVIDIA, "GH200", 96, &[], &[0x2342]),
    card(NVIDIA, "B200", 180, &[], &[0x2901]),
    card(NVIDIA, "GB200", 186, &[], &[0x2941]),
    card(NVIDIA, "A4000", 16, &["rtxa4000"], &[0x24b0]),
    card(NVIDIA, "A5000", 24, &["rtxa5000"], &[0x2231]),
    card(NVIDIA, "A6000", 48, &["rtxa6000"], &[0x2230]),
    card(NVIDIA, "RTX4000", 8, &[], &[0x1eb1]),
    card(NVIDIA, "RTX5000", 16, &[], &[0x1eb0]),
    card(NVIDIA, "RTX6000", 24, &[], &[]),
    card(NVIDIA, "RTX8000", 48, &[], &[]),
    card(NVIDIA, "RTX4000Ada", 20, &[], &[0x27b2]),
    card(NVIDIA, "RTX5000Ada", 32, &[], &[0x26b2]),
    card(NVIDIA, "RTX6000Ada", 48, &[], &[0x26b1]),
    card(NVIDIA, "RTXPRO6000", 96, &["rtxpro6000blackwell"], &[0x2bb1, 0x2bb5]),
    card(NVIDIA, "GTX1080", 8, &[], &[0x1b80]),
    card(NVIDIA, "GTX1080Ti", 11, &[], &[0x1b06]),
    card(NVIDIA, "RTX2080Ti", 11, &[], &[0x1e04, 0x1e07]),
    card(NVIDIA, "RTX3060", 8, &[], &[0x2503, 0x2504]),
    card(NVIDIA, "RTX3070", 8, &[], &[0x2484]),
    card(NVIDIA, "RTX3080", 10, &[], &[0x2206]),
    card(NVIDIA, "RTX3090", 24, &[], &[0x2204]),
    card(NVIDIA, "RTX3090Ti", 24, &[], &[0x2203]),
    card(NVIDIA, "RTX4070", 12, &[], &[0x2786]),
    card(NVIDIA, "RTX4080", 16, &[], &[0x2704]),
    card(NVIDIA, "RTX4090", 24, &[], &[0x2684]),
    card(NVIDIA, "RTX5090", 32, &[], &[0x2b85]),
    card(AMD, "MI100", 32, &[], &[0x738c]),
    card(AMD, "MI210", 64, &[], &[0x740f]),
    // Each of their two dies is a GPU of its own.
    card(AMD, "MI250", 64, &[], &[]),
    card(AMD, "MI250X", 64, &[], &[0x7408]),
    card(AMD, "MI300A", 128, &[], &[0x74a0]),
    card(AMD, "MI300X", 192, &[], &[0x74a1]),
    card(AMD, "MI325X", 256, &[], &[0x74a5]),
    card(AMD, "MI350X", 288, &[], &[0x75a0]),
    card(AMD, "MI355X", 288, &[], &[0x75a3]),
];

/// Sorts one word of a name. The group that matches says what kind of word it is.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"(?<nvidia>nvidia|tesla|geforce|quadro)",
        r"(?<amd>amd|radeon|instinct)",
        r"(?<filler>custom|pci|p?gpu|generation|passthrough|pf|(?:g[apvh]|tu|ad)10\d(?:gl)?)",
        r"(?<variant>pcie|sxm\d?|hbm\d?e?|nvlink|oam|mega|server|workstation|edition|spx|nps\d)",
        r"(?<share>mig|me|[1-7]g(?:\d+gb)?|vgpu|vws|grid|mdev|vf|sriov|shared|[cdqt]px|(?<profile>\d\d?)[abcq])",
        r"(?<memory>\d{1,3})g(?:i?b)?",
    ];
    Regex::new(&format!("^(?:{})$", kinds.join("|"))).expect("the pattern is fixed and tested")
});
/// A larger figure in a name is the memory of a whole machine, as in `GH200-480GB`.
const MOST_MEMORY_GIB: u64 = 300;

/// What a name says of a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name {
    pub vendor: Option<&'static str>,
    /// The card that it is, or is a share of.
    pub card: Option<&'static Card>,
    /// Whether it is a slice of a card, a virtual GPU, or a card that several use.
    pub is_share: bool,
    memory_gib: Option<u64>,
    /// Whether it names one variant of its card, such as the one for PCIe.
    is_variant: bool,
}

impl Name {
    pub fn parse(text: &str) -> Self {
        let (text, mut name, mut rest) = (text.to_lowercase(), Self::default(), Vec::new());
        for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()) {
            let Some(kind) = WORD.captures(word) else {
                rest.push(word);
                continue;
            };
            let is = |group| kind.name(group).is_some();
            let gib = kind.name("memory").or(kind.name("profile"));
            let gib = gib.and_then(|it| it.as_str().parse().ok());
            name.vendor = name.vendor.or([NVIDIA.0, AMD.0].into_iter().find(|it| is(it)));
            name.is_share |= is("share");
            name.is_variant |= is("variant");
            // A slice's name gives its card's memory first, and then its own.
            name.memory_gib = gib.filter(|gib| *gib <= MOST_MEMORY_GIB).or(name.memory_gib);
        }
        // A short number at the end is a size or a serial, as in `a100-80`.
        while rest.len() > 1
            && rest.pop_if(|it| it.len() <= 2 && it.parse::<u8>().is_ok()).is_some()
        {
            name.is_variant = true;
        }
        name.card = Card::spelt(&rest.concat());
        let sizes = name.card.zip(name.memory_gib);
        name.is_share |= sizes.is_some_and(|(card, gib)| gib * 10 < card.memory_gib * 9);
        let kin = name.card.or_else(|| rest.iter().find_map(|word| Card::spelt(word)));
        Self { vendor: kin.map(|card| card.vendor).or(name.vendor), ..name }
    }

    /// The card, if this is the whole of one.
    pub fn whole_card(&self) -> Option<&'static Card> {
        self.card.filter(|_| !self.is_share)
    }

    pub fn stated_memory_gib(&self) -> Option<u64> {
        self.memory_gib
    }

    /// The bytes that it is sold with.
    pub fn nominal_memory(&self) -> Option<u64> {
        self.memory_gib.or(self.whole_card().map(|card| card.memory_gib)).map(|gib| gib * GIB)
    }
}

impl Card {
    fn spelt(letters: &str) -> Option<&'static Self> {
        let is_model = |card: &Self| {
            let own = card.model.bytes().filter(u8::is_ascii_alphanumeric);
            own.map(|byte| byte.to_ascii_lowercase()).eq(letters.bytes())
        };
        CARDS.iter().find(|card| is_model(card) || card.spellings.contains(&letters))
    }

    /// The card with these PCI IDs.
    pub fn with_ids(vendor: u16, product: u16) -> Option<&'static Self> {
        let (vendor, _) = [NVIDIA, AMD].into_iter().find(|it| it.1 == vendor)?;
        CARDS.iter().find(|card| card.vendor == vendor && card.products.contains(&product))
    }

    /// Whether it is `other`, or one of that family.
    pub fn is_a(&self, other: &Self) -> bool {
        self.model == other.model || self.model.split('-').next() == Some(other.model)
    }
}

/// A model that a caller asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedModel {
    text: String,
    pub name: Name,
}

impl WantedModel {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), name: Name::parse(text) }
    }

    /// Whether it is this very `model`, or any name for the whole of the same card with the same memory.
    pub fn is(&self, model: &str, name: &Name, memory: Option<u64>) -> bool {
        let has_memory = self.name.memory_gib.is_none_or(|gib| memory == Some(gib * GIB));
        self.text.eq_ignore_ascii_case(model)
            || (!name.is_share && has_memory && self.is_card_of(name))
    }

    /// A wish for one variant, such as `A100-PCIe`, is met only by that name.
    pub fn is_card_of(&self, name: &Name) -> bool {
        let wanted = self.name.whole_card().filter(|_| !self.name.is_variant);
        name.card.zip(wanted).is_some_and(|(card, wanted)| card.is_a(wanted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_of_a_whole_card_gives_its_model_and_cards_that_differ_are_told_apart() {
        for (name, model) in [
            ("NVIDIA-H100-80GB-HBM3", Some("H100")),
            ("H100_NVLINK_80GB", Some("H100")),
            ("NVIDIA H100 NVL", Some("H100-NVL")),
            ("nvidia-tesla-t4", Some("T4")),
            ("GA100_A100_PCIE_40GB", Some("A100")),
            ("a100-80", Some("A100")),
            ("Quadro-RTX-6000", Some("RTX6000")),
            ("NVIDIA-RTX-6000-Ada-Generation", Some("RTX6000Ada")),
            ("NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition", Some("RTXPRO6000")),
            ("A6000", Some("A6000")),
            ("RTX-A6000", Some("A6000")),
            ("AMD_Instinct_MI300X_OAM", Some("MI300X")),
            ("NVIDIA-GeForce-RTX-4090-D", None),
            ("NVIDIA-GeForce-RTX-4070-Ti-SUPER", None),
            ("sata100", None),
        ] {
            let name_says = Name::parse(name);
            assert_eq!(name_says.whole_card().map(|card| card.model), model, "{name}");
            assert!(!name_says.is_share, "{name}");
        }
    }

    #[test]
    fn a_share_is_never_the_card_and_has_its_own_memory() {
        for (name, card, gib) in [
            ("NVIDIA-A10-4Q", "A10", Some(4)),
            ("CUSTOM_A100_1G_10GB", "A100", Some(10)),
            ("A100-SXM4-40GB-MIG-1g.5gb", "A100", Some(5)),
            ("GRID A100-1-5C", "A100", Some(5)),
            ("h100-20gb", "H100", Some(20)),
            ("a100-3g20gb", "A100", None),
            ("mi300x-vf", "MI300X", None),
            ("Tesla-T4-SHARED", "T4", None),
        ] {
            let it = Name::parse(name);
            let found = (it.whole_card(), it.card.map(|card| card.model), it.nominal_memory());
            assert_eq!(found, (None, Some(card), gib.map(|gib| gib * GIB)), "{name}");
        }
    }

    #[test]
    fn a_wish_is_met_by_any_name_of_its_card_unless_it_names_a_variant() {
        for (wish, model, expected) in [
            ("rtx a6000", "A6000", true),
            ("H100", "NVIDIA-H100-NVL", true),
            ("H100-NVL", "H100", false),
            ("RTX6000", "RTX6000Ada", false),
            ("A100", "A100-40GB", true),
            ("A100-80GB", "A100-40GB", false),
            ("A100-80GB", "NVIDIA-A100-SXM4-80GB", true),
            ("A100-PCIe", "NVIDIA-A100-SXM4-80GB", false),
            ("A100", "A100-1g.10gb", false),
            ("a100-1G.10GB", "A100-1g.10gb", true),
        ] {
            let is_met = WantedModel::new(wish).is(
                model,
                &Name::parse(model),
                Name::parse(model).nominal_memory(),
            );
            assert_eq!(is_met, expected, "{wish} {model}");
        }
    }

    #[test]
    fn every_card_is_found_by_its_own_model_and_ids() {
        for card in CARDS {
            assert_eq!(Name::parse(card.model).whole_card(), Some(card));
            let (_, vendor) = [NVIDIA, AMD].into_iter().find(|it| it.0 == card.vendor).unwrap();
            assert!(card.products.iter().all(|id| Card::with_ids(vendor, *id) == Some(card)));
        }
    }
}
