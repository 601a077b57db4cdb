//! The end-to-end tests hold the counts against the real scheduler. These cover what its lab lacks.

use super::*;
use crate::manifest::capacity::Scheduler;

fn provider(id: &str, root: &str, totals: &[(&str, u64)]) -> ResourceProvider {
    let inventory = |total| ClassInventory {
        total,
        reserved: 0,
        allocation_ratio: 1.0,
        min_unit: 1,
        max_unit: total,
        step_size: 1,
    };
    ResourceProvider {
        id: id.into(),
        name: id.into(),
        root: root.into(),
        inventories: totals
            .iter()
            .map(|&(class, total)| (class.into(), inventory(total)))
            .collect(),
        ..ResourceProvider::default()
    }
}

fn host(cpu_class: &str) -> ResourceProvider {
    provider("h", "h", &[(cpu_class, 600), ("MEMORY_MB", 1 << 20), ("DISK_GB", 1 << 20)])
}

fn pairs(all: &[(&str, &str)]) -> BTreeMap<String, String> {
    all.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

#[derive(Default)]
struct Cloud {
    providers: Vec<ResourceProvider>,
    metadata: BTreeMap<String, String>,
    rules: CapacityRules,
    /// Each is of the flavor `small`, or of `rival`, which is twice as large and has the same specs.
    held: Vec<Held>,
}

impl Cloud {
    fn of(providers: impl Into<Vec<ResourceProvider>>) -> Self {
        Self { providers: providers.into(), ..Self::default() }
    }

    fn with_cells(mut self, cells: &[Cell]) -> Self {
        self.rules.hosts = vec![HostShape { names: vec!["*".into()], cells: cells.to_vec() }];
        self
    }

    fn holding(mut self, flavor: &str, servers: u64) -> Self {
        self.held.push(Held { flavor: flavor.into(), zone: None, servers });
        self
    }

    /// The capacity for a flavor of 2 CPUs, 1 GiB, and disks of 10 GB, 5 GB and 1 MiB: such as `3`, or
    /// `1..4: why`.
    fn capacity(&self, specs: &[(&str, &str)]) -> String {
        let raw = RawFlavor {
            id: "small".into(),
            name: "small".into(),
            cpus: 2,
            memory_mib: 1024,
            disk_gb: 10,
            ephemeral_gb: 5,
            swap_mib: 1,
            extra_specs: pairs(specs),
            ..RawFlavor::default()
        };
        let up = |it: &ResourceProvider| Hypervisor {
            id: it.id.clone(),
            host: it.id.clone(),
            is_open: true,
        };
        let hosts = Hosts {
            providers: self.providers.clone(),
            hypervisors: Some(self.providers.iter().map(up).collect()),
            aggregates: Some(vec![Aggregate {
                hosts: ["h".into()].into(),
                metadata: self.metadata.clone(),
            }]),
        };
        let rival =
            RawFlavor { id: "rival".into(), cpus: 4, memory_mib: 2048, disk_gb: 26, ..raw.clone() };
        let listed = Flavor { id: raw.id.clone(), ..Flavor::default() };
        let FlavorCapacity { count, message, .. } =
            hosts.count(&[listed], &[raw, rival], None, &self.rules, &self.held).remove(0);
        match (count.free, count.at_most, message) {
            (Some(free), _, None) => free.to_string(),
            (Some(free), _, Some(why)) => format!("{free}: {why}"),
            (_, Some(most), why) => format!("{}..{most}: {}", count.at_least(), why.unwrap()),
            (_, None, why) => format!("?: {}", why.unwrap()),
        }
    }
}

#[track_caller]
fn assert_free(capacity: String, count: &str, cause: &str) {
    assert!(capacity.split(':').next() == Some(count) && capacity.contains(cause), "{capacity}");
}

const PINNED: (&str, &str) = ("hw:cpu_policy", "dedicated");

fn pinned_cell(cpus: u64) -> Cell {
    Cell { memory_mib: 1 << 19, dedicated_cpus: cpus, ..Cell::default() }
}

#[test]
fn a_flavor_asks_for_what_nova_would() {
    let shared = Cloud::of([host("VCPU")]);
    assert_eq!(shared.capacity(&[]), "300");
    assert_eq!(shared.capacity(&[("resources1:VCPU", "3")]), "200");
    assert_free(shared.capacity(&[PINNED]), "0..300", "describe them in compute.hosts");
    let pinned = Cloud::of([host("PCPU")]).with_cells(&[pinned_cell(300), pinned_cell(300)]);
    assert_eq!(pinned.capacity(&[PINNED, ("hw:emulator_threads_policy", "isolate")]), "200");
    assert_eq!(pinned.capacity(&[PINNED, ("hw:cpu_thread_policy", "require")]), "0");
    assert_free(
        pinned.capacity(&[PINNED, ("hw:cpu_thread_policy", "isolate")]),
        "0..300",
        "thread_policy",
    );
    let small_disk = provider("h", "h", &[("VCPU", 600), ("MEMORY_MB", 1 << 20), ("DISK_GB", 47)]);
    assert_eq!(Cloud::of([small_disk]).capacity(&[]), "2");
}

#[test]
fn isolated_groups_are_exact_only_where_novas_choice_cannot_matter() {
    let specs = [("resources1:VGPU", "1"), ("resources2:VGPU", "1"), ("group_policy", "isolate")];
    for (cards, expected) in
        [([2, 2, 2], "2..3"), ([1, 1, 1], "1"), ([9, 1, 1], "1..2"), ([5, 3, 0], "3")]
    {
        let cards =
            (0..).zip(cards).map(|(id, size)| provider(&format!("c{id}"), "h", &[("VGPU", size)]));
        let mut cloud = Cloud::of(Vec::from_iter(cards.chain([host("VCPU")])));
        cloud.metadata = pairs(&specs[2..]);
        assert_free(cloud.capacity(&specs), expected, "");
    }
}

#[test]
fn hosts_that_share_a_provider_have_no_more_capacity_than_it() {
    let mut storage = provider("s", "s", &[("DISK_GB", 16 * 7)]);
    storage.traits.insert(SHARING_TRAIT.into());
    storage.serves = ["a".into(), "b".into()].into();
    let [a, b] = ["a", "b"].map(|id| provider(id, id, &[("VCPU", 10), ("MEMORY_MB", 1 << 20)]));
    let cloud = Cloud::of([storage, a, b]);
    assert_eq!(cloud.capacity(&[]), "7");
    let cloud = cloud.holding("small", 1);
    assert_eq!(cloud.capacity(&[]), "6");
    // Four fit, since the rival takes the disk of two.
    assert_free(cloud.holding("rival", 1).capacity(&[]), "2..6", "servers that are held");
}

#[test]
fn held_servers_take_their_room_from_every_flavor_that_shares_their_hosts() {
    let shared = || Cloud::of([host("VCPU")]);
    assert_eq!(shared().holding("small", 7).holding("rival", 10).capacity(&[]), "273");
    assert_eq!(shared().holding("rival", 999).capacity(&[]), "0");
    assert_eq!(shared().holding("deleted", 10).capacity(&[]), "300");
    // A host with no PCPU pins servers to its shared CPUs.
    assert_free(shared().holding("rival", 10).capacity(&[PINNED]), "0..280", "compute.hosts");
    let pinned = || Cloud::of([host("PCPU")]).with_cells(&[pinned_cell(300), pinned_cell(300)]);
    assert_eq!(pinned().holding("small", 10).capacity(&[PINNED]), "290");
    assert_free(
        pinned().holding("rival", 10).capacity(&[PINNED]),
        "0..280",
        "servers that are held",
    );
}

#[test]
fn held_servers_take_the_devices_that_only_a_description_shows() {
    let cell = Cell { shared_cpus: 600, devices: [("a100".into(), 2)].into(), ..Cell::default() };
    let cloud = Cloud::of([host("VCPU")]).with_cells(&[cell]).holding("rival", 2);
    assert_eq!(cloud.capacity(&[("pci_passthrough:alias", "a100:1")]), "0");
}

#[test]
fn an_aggregates_key_is_a_doubt_until_the_region_describes_the_scheduler() {
    let scheduler = |filter: &str| Scheduler {
        enabled_filters: vec![filter.into()],
        isolated_aggregates: filter == "ComputeFilter",
        tenant_aggregates_required: false,
    };
    for (key, value, filter) in [
        ("filter_tenant_id_2", "someone", "AggregateMultiTenancyIsolation"),
        ("instance_type", "large, huge", "AggregateTypeAffinityFilter"),
        ("trait:CUSTOM_WINDOWS", "required", "ComputeFilter"),
    ] {
        let mut cloud = Cloud { metadata: pairs(&[(key, value)]), ..Cloud::of([host("VCPU")]) };
        assert_free(cloud.capacity(&[]), "0..300", key);
        cloud.rules.scheduler = Some(scheduler(filter));
        assert_eq!(cloud.capacity(&[]), "0", "{key}");
        cloud.rules.scheduler = Some(scheduler("AllHostsFilter"));
        assert_eq!(cloud.capacity(&[]), "300", "{key}");
        cloud.rules.scheduler = Some(scheduler("NumInstancesFilter"));
        assert_free(cloud.capacity(&[]), "0..300", "NumInstancesFilter");
        cloud.rules.scheduler.as_mut().unwrap().tenant_aggregates_required = true;
        assert_eq!(cloud.capacity(&[]), "0");
    }
}

#[test]
fn extra_specs_are_compared_with_aggregates_in_novas_own_language() {
    let cloud = Cloud { metadata: pairs(&[("tier", "3, gold")]), ..Cloud::of([host("VCPU")]) };
    for (wanted, is_met) in [
        ("gold", true),
        ("silver", false),
        ("= 2", true),
        ("<= 2", false),
        ("s== gold", true),
        ("<in> ol", true),
        ("<or> silver <or> gold", true),
        ("<all-in> go x", false),
        (">=", false),
    ] {
        let capacity = cloud.capacity(&[("aggregate_instance_extra_specs:tier", wanted)]);
        assert_eq!(capacity, if is_met { "300" } else { "0" }, "{wanted}");
    }
}

#[test]
fn a_description_that_does_not_match_its_host_is_not_used() {
    let cloud = Cloud::of([host("PCPU")]).with_cells(&[pinned_cell(300)]);
    assert_free(cloud.capacity(&[PINNED]), "0..300", "300 dedicated CPUs, but Placement has 600");
}

#[test]
fn a_host_that_alone_does_not_report_its_devices_is_not_taken_to_have_none() {
    let cell = Cell { shared_cpus: 600, devices: [("gpu".into(), 4)].into(), ..pinned_cell(0) };
    let reporting = ResourceProvider { id: "r".into(), root: "r".into(), ..host("VCPU") };
    let mut cloud = Cloud::of([host("VCPU"), reporting, provider("c", "r", &[("CUSTOM_GPU", 2)])])
        .with_cells(&[cell]);
    cloud.rules.pci_aliases = vec![PciAlias {
        name: "gpu".into(),
        resource_class: Some("CUSTOM_GPU".into()),
        ..PciAlias::default()
    }];
    assert_free(cloud.capacity(&[("pci_passthrough:alias", "gpu:1")]), "2..6", "does not report");
}

#[test]
fn what_cannot_be_counted_says_why() {
    for (specs, count, cause) in [
        (&[("pci_passthrough:alias", "gpu:1")][..], "0..300", "its PCI alias gpu"),
        (&[("pci_passthrough:alias", "gpu:18446744073709551615,gpu:1")], "0..300", "gpu"),
        (&[("pci_passthrough:alias", "gpu")], "?", "not valid"),
        (&[("resources:VGPU", "-1")], "?", "not valid"),
        (&[("trait:CUSTOM_A", "preferred")], "?", "not valid"),
        (&[("hw:mem_page_size", "99999999999999999GB")], "?", "not valid"),
        (&[("hw:tpm_version", "2.0")], "0..300", "which hosts"),
        (&[("hypervisor_type", "QEMU")], "0..300", "hypervisor_type"),
        (&[("hw:cpu_thread_policy", "prefer")], "0", "need dedicated CPUs"),
        (&[PINNED, ("resources:PCPU", "2")], "0", "both hw:cpu_policy"),
        (&[("resources:PCPU", "1")], "0", "do not add up"),
        (&[("trait1:CUSTOM_A", "required")], "0", "traits and no resources"),
        (&[("hw:numa_nodes", "3")], "0", "does not divide"),
        (&[("resources1:VGPU", "1"), ("resources2:VGPU", "1")], "0", "no group_policy"),
    ] {
        assert_free(Cloud::of([host("VCPU")]).capacity(specs), count, cause);
    }
}
