//! Counting a flavor's GPUs from its extra specs.

use std::collections::BTreeMap;

use super::card::{Name, WantedModel};
use super::expression::Expression;

/// The one extra spec whose value is a list.
pub const PCI_ALIAS: &str = "pci_passthrough:alias";

/// What is known of a GPU. Nothing here is guessed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(from = "StatedHardware")]
pub struct Hardware {
    /// In lower case.
    pub vendor: Option<String>,
    /// As the operator wrote it.
    pub model: Option<String>,
    /// Bytes for each GPU.
    pub memory: Option<u64>,
    /// Whether each is only a share of a card: a slice, a virtual GPU or a turn on it.
    pub is_share: bool,
    /// What `model` says.
    #[serde(skip)]
    pub name: Name,
}

/// [`Hardware`] without what follows from its model.
#[derive(serde::Deserialize)]
struct StatedHardware {
    vendor: Option<String>,
    model: Option<String>,
    memory: Option<u64>,
    is_share: bool,
}

impl From<StatedHardware> for Hardware {
    fn from(StatedHardware { vendor, model, memory, is_share }: StatedHardware) -> Self {
        Self { is_share, ..Self::new(vendor, model, memory) }
    }
}

/// A flavor's GPUs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Gpus {
    /// How many a scheduler sees.
    pub count: u32,
    /// How many cards they are on, where the operator says.
    pub physical_count: Option<u32>,
    /// What they are.
    pub hardware: Hardware,
}

/// How to read a GPU count from one extra spec.
#[derive(Clone, Debug)]
pub struct Descriptor {
    /// The extra spec's key.
    pub property: String,
    /// Captures the count from its value.
    pub expression: Expression,
    /// What a match stands for.
    pub hardware: Hardware,
    /// Whether the operator has said if that is a share. If not, the extra spec's names can tell.
    pub states_share: bool,
}

/// The outcome of counting.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct GpuCount {
    /// The GPUs, if there are any.
    pub gpus: Option<Gpus>,
    /// The property that they were counted from.
    pub source: Option<String>,
    /// Set when another property gives a different count.
    pub disagreement: Option<String>,
}

/// A descriptor matched, but what it captured cannot be counted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the descriptor for {property} captured {captured:?}, which is not a usable whole number; \
     correct the extra spec or narrow the expression"
)]
pub struct InvalidCount {
    property: String,
    captured: String,
}

/// Counts GPUs. The first property, in descriptor order, with a total above zero wins.
pub fn count(
    descriptors: &[Descriptor],
    extra_specs: &BTreeMap<String, String>,
) -> Result<GpuCount, InvalidCount> {
    let mut properties: Vec<&str> = Vec::new();
    let mut totals = Vec::new();
    for Descriptor { property, .. } in descriptors {
        if !properties.contains(&property.as_str()) {
            properties.push(property);
            totals.extend(total(property, descriptors, extra_specs)?.map(|gpus| (property, gpus)));
        }
    }
    let mut totals = totals.into_iter();
    let Some((winner, gpus)) = totals.next() else { return Ok(GpuCount::default()) };
    let disagreement = totals.find(|(_, other)| other.count != gpus.count).map(|(loser, other)| {
        format!("{winner} gives {} GPUs but {loser} gives {}", gpus.count, other.count)
    });
    Ok(GpuCount { gpus: Some(gpus), source: Some(winner.clone()), disagreement })
}

fn total(
    property: &str,
    descriptors: &[Descriptor],
    extra_specs: &BTreeMap<String, String>,
) -> Result<Option<Gpus>, InvalidCount> {
    let first_match = |value: &str| {
        descriptors.iter().filter(|descriptor| descriptor.property == property).find_map(
            |descriptor| {
                let captured = descriptor.expression.capture(value)?.to_owned();
                Some((descriptor.hardware_in(value), captured))
            },
        )
    };
    let mut matches = Vec::new();
    for (_, value) in extra_specs.iter().filter(|(key, _)| reads(property, key)) {
        let items: Vec<_> = match property {
            PCI_ALIAS => alias_items(value).filter_map(|item| first_match(&item)).collect(),
            _ => Vec::new(),
        };
        if items.is_empty() {
            matches.extend(first_match(value));
        }
        matches.extend(items);
    }

    let mut total: Option<Gpus> = None;
    for (hardware, captured) in matches {
        let so_far = total.as_ref().map_or(0, |gpus| gpus.count);
        let Some(count) = captured.parse().ok().and_then(|count| so_far.checked_add(count)) else {
            return Err(InvalidCount { property: property.to_owned(), captured });
        };
        if count > so_far {
            let hardware = match total {
                Some(earlier) => earlier.hardware.common_with(&hardware),
                None => hardware,
            };
            total = Some(Gpus { count, physical_count: None, hardware });
        }
    }
    Ok(total)
}

impl Descriptor {
    /// What it stands for where it matches `value`, such as `a100-mig:1`.
    fn hardware_in(&self, value: &str) -> Hardware {
        let name = if self.property == PCI_ALIAS { value } else { &self.property };
        self.hardware.clone().sharing(!self.states_share && Name::parse(name).is_share)
    }
}

/// Whether a descriptor of `property` reads `key`: `resources:X` also reads `resources1:X`.
pub fn reads(property: &str, key: &str) -> bool {
    let in_request_group = || {
        let class = property.strip_prefix("resources:")?;
        let (group, key_class) = key.strip_prefix("resources")?.split_once(':')?;
        let is_group = group.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        Some(is_group && key_class == class)
    };
    key == property || in_request_group() == Some(true)
}

/// The items of a PCI alias list, without the spaces that Nova allows around names and counts.
pub fn alias_items(value: &str) -> impl Iterator<Item = String> {
    value.split(',').map(|item| item.split(':').map(str::trim).collect::<Vec<_>>().join(":"))
}

impl Hardware {
    pub fn new(vendor: Option<String>, model: Option<String>, memory: Option<u64>) -> Self {
        let name = model.as_deref().map(Name::parse).unwrap_or_default();
        Self { vendor, model, memory, is_share: name.is_share, name }
    }

    /// Marks it as a share, if something other than its model says that it is one.
    pub fn sharing(self, is_share: bool) -> Self {
        Self { is_share: self.is_share || is_share, ..self }
    }

    /// The vendor, as stated or as the model implies.
    pub fn maker(&self) -> Option<&str> {
        self.vendor.as_deref().or(self.name.vendor)
    }

    /// The memory that it is sold with. A driver reports a little less than that.
    pub fn full_memory(&self) -> Option<u64> {
        let is_named_as_card = self.is_share && !self.name.is_share;
        let nominal = self.name.nominal_memory().filter(|_| !is_named_as_card);
        let is_near = |nominal: &u64| self.memory.is_none_or(|stated| stated >= nominal / 10 * 9);
        self.memory.max(nominal.filter(is_near))
    }

    pub fn is_model(&self, wanted: &WantedModel) -> bool {
        self.model.as_ref().is_some_and(|model| wanted.is(model, &self.name, self.full_memory()))
    }

    /// What remains true of a mix of two kinds of GPU.
    pub fn common_with(self, other: &Self) -> Self {
        let common = Self::new(
            self.vendor.filter(|vendor| other.vendor.as_ref() == Some(vendor)),
            self.model.filter(|model| other.model.as_ref() == Some(model)),
            self.memory.filter(|memory| other.memory == Some(*memory)),
        );
        let name = if self.name == other.name { self.name } else { common.name };
        Self { name, ..common }.sharing(self.is_share || other.is_share)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn descriptor(property: &str, expression: &str) -> Descriptor {
        let expression = Expression::parse(expression).unwrap();
        Descriptor {
            property: property.into(),
            expression,
            hardware: Hardware::default(),
            states_share: false,
        }
    }

    fn usual() -> Vec<Descriptor> {
        vec![
            descriptor("resources:VGPU", r"^(\d+)$"),
            descriptor(PCI_ALIAS, r"^(?:a100|rtx3060|GPU):(\d+)$"),
            descriptor("resources:CUSTOM_NVIDIA_700", r"^(\d+)$"),
        ]
    }

    fn counted(
        descriptors: &[Descriptor],
        specs: &[(&str, &str)],
    ) -> Result<GpuCount, InvalidCount> {
        count(descriptors, &specs.iter().map(|&(key, value)| (key.into(), value.into())).collect())
    }

    fn gpus(descriptors: &[Descriptor], specs: &[(&str, &str)]) -> Option<u32> {
        counted(descriptors, specs).unwrap().gpus.map(|gpus| gpus.count)
    }

    #[test]
    fn flavors_from_the_field_have_their_true_counts() {
        let cases: [(&[(&str, &str)], _); 11] = [
            (&[(PCI_ALIAS, "a100:2")], Some(2)),
            (&[(PCI_ALIAS, "rtx3060:1,ga106-audio:1")], Some(1)),
            (&[(PCI_ALIAS, "IB:1, a100: 4")], Some(4)),
            (&[(PCI_ALIAS, "IB:1")], None),
            (&[("resources1:VGPU", "1"), ("resources2:VGPU", "1")], Some(2)),
            (&[("resources:VGPU", "1"), (PCI_ALIAS, "GPU:1")], Some(1)),
            (&[("resources:VGPU", "0"), (PCI_ALIAS, "a100:2")], Some(2)),
            (&[("resources:CUSTOM_NVIDIA_700", "1")], Some(1)),
            (&[("resources:CUSTOM_BAREMETAL_LARGE", "1")], None),
            (&[("accel:device_profile", "x")], None),
            (&[("resources:VGPU_DISPLAY_HEAD", "1"), ("resources.x:VGPU", "1")], None),
        ];
        for (specs, expected) in cases {
            assert_eq!(gpus(&usual(), specs), expected, "{specs:?}");
        }
    }

    #[test]
    fn the_whole_alias_value_is_tried_when_no_item_matches() {
        let descriptors = [descriptor(PCI_ALIAS, r"^IB:1,a100:(\d+)$")];
        assert_eq!(gpus(&descriptors, &[(PCI_ALIAS, "IB:1,a100:4")]), Some(4));
    }

    #[test]
    fn properties_that_disagree_are_reported_and_the_first_wins() {
        let counted = counted(&usual(), &[("resources:VGPU", "1"), (PCI_ALIAS, "a100:2")]).unwrap();
        assert_eq!(counted.gpus.unwrap().count, 1);
        assert!(counted.disagreement.unwrap().contains("pci_passthrough:alias gives 2"));
    }

    #[test]
    fn a_mix_of_models_keeps_only_what_they_share() {
        let nvidia = |model: &str| Descriptor {
            hardware: Hardware::new(Some("nvidia".into()), Some(model.into()), None),
            ..descriptor(PCI_ALIAS, &format!(r"^{model}:(\d+)$"))
        };
        let mixed = counted(&[nvidia("a"), nvidia("b")], &[(PCI_ALIAS, "a:1,b:2")]).unwrap().gpus;
        let hardware = Hardware { vendor: Some("nvidia".into()), ..Hardware::default() };
        assert_eq!(mixed, Some(Gpus { count: 3, physical_count: None, hardware }));
    }

    #[test]
    fn a_share_is_told_by_its_extra_spec_unless_the_operator_says_otherwise() {
        let is_share = |descriptor: Descriptor, spec| {
            counted(&[descriptor], &[spec]).unwrap().gpus.unwrap().hardware.is_share
        };
        let (alias, vgpu) =
            (descriptor(PCI_ALIAS, r":(\d+)$"), descriptor("resources:VGPU", r"(\d+)"));
        assert!(is_share(alias.clone(), (PCI_ALIAS, "mi300x-vf:1")));
        assert!(!is_share(alias, (PCI_ALIAS, "mi300x:1")));
        assert!(is_share(vgpu.clone(), ("resources:VGPU", "1")));
        assert!(!is_share(Descriptor { states_share: true, ..vgpu }, ("resources:VGPU", "1")));
    }

    #[test]
    fn a_capture_that_is_not_a_whole_number_is_an_error() {
        let anything = [descriptor(PCI_ALIAS, r"^gpu(?::(.*))?$")];
        for value in ["gpu:1.5", "gpu:-1", "gpu", "gpu:4294967296", "gpu:4294967295,gpu:1"] {
            assert!(counted(&anything, &[(PCI_ALIAS, value)]).is_err(), "{value}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn alias_counts_add_up_whatever_the_order_and_spacing(
            items in prop::collection::vec(("a100|GPU|IB|audio", 0..9u32, " {0,2}"), 1..6),
        ) {
            let written = items.iter().map(|(name, n, pad)| format!("{pad}{name}{pad}:{pad}{n}"));
            let value = written.collect::<Vec<_>>().join(",");
            let is_gpu = |name: &str| name == "a100" || name == "GPU";
            let expected: u32 = items.iter().filter(|item| is_gpu(&item.0)).map(|item| item.1).sum();
            prop_assert_eq!(gpus(&usual(), &[(PCI_ALIAS, &value)]).unwrap_or(0), expected);
        }

        #[test]
        fn request_groups_add_up(
            groups in prop::collection::btree_map("[a-zA-Z0-9_-]{0,4}", 0..9u32, 0..5),
        ) {
            let specs = groups.iter().map(|(id, n)| (format!("resources{id}:VGPU"), n.to_string()));
            let counted = count(&usual(), &specs.collect()).unwrap().gpus;
            prop_assert_eq!(counted.map_or(0, |gpus| gpus.count), groups.values().sum::<u32>());
        }

        #[test]
        fn no_expression_and_value_panic_or_give_zero_gpus(
            noise in r"[\[\]\\{}QEdwxp^:,&~é0-9-]{0,10}", value in "[a0-9:, é-]{0,12}",
        ) {
            if let Ok(expression) = Expression::parse(&format!(r"(\d+)|{noise}")) {
                let descriptors = [Descriptor { expression, ..descriptor(PCI_ALIAS, "()") }];
                let gpus = counted(&descriptors, &[(PCI_ALIAS, &value)]).ok().and_then(|t| t.gpus);
                prop_assert!(gpus.is_none_or(|gpus| gpus.count > 0));
            }
        }
    }
}
