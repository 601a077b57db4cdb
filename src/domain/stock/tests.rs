//! The end-to-end tests hold the usual cases against the real Placement.

use super::*;

fn provider(id: &str, root: &str, totals: &[(&str, u64)]) -> ResourceProvider {
    let inventory = |total| Stock {
        total,
        reserved: 0,
        allocation_ratio: 1.0,
        min_unit: 1,
        max_unit: total,
        step_size: 1,
    };
    let inventories =
        totals.iter().map(|&(class, total)| (class.into(), inventory(total))).collect();
    ResourceProvider {
        id: id.into(),
        root: root.into(),
        inventories,
        ..ResourceProvider::default()
    }
}

fn host(cpu_class: &str) -> ResourceProvider {
    provider("h", "h", &[(cpu_class, 600), ("MEMORY_MB", 1 << 20), ("DISK_GB", 1 << 20)])
}

/// The room for a flavor of 2 CPUs, 1 GiB, and disks of 10 GB, 5 GB and 1 MiB.
fn room(providers: &[ResourceProvider], specs: &[(&str, &str)]) -> Result<u64, String> {
    let raw = RawFlavor {
        cpus: 2,
        memory_mib: 1024,
        disk_gb: 10,
        ephemeral_gb: 5,
        swap_mib: 1,
        extra_specs: specs.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        ..RawFlavor::default()
    };
    let alias = PciAlias { name: "gpu".into(), resource_class: "GPU".into(), traits: vec![] };
    let room = count(providers, &[Flavor::default()], &[raw], &[alias]).remove(0);
    room.free.ok_or(room.message.unwrap_or_default())
}

#[test]
fn a_flavor_asks_for_what_nova_would() {
    let (dedicated, emulator) =
        (("hw:cpu_policy", "dedicated"), ("hw:emulator_threads_policy", "isolate"));
    assert_eq!(room(&[host("VCPU")], &[]), Ok(300));
    assert_eq!(room(&[host("VCPU")], &[("resources1:VCPU", "3")]), Ok(200));
    assert_eq!(room(&[host("VCPU")], &[dedicated]), Ok(0));
    assert_eq!(room(&[host("PCPU")], &[dedicated, emulator]), Ok(200));
    let threaded =
        [ResourceProvider { traits: ["HW_CPU_HYPERTHREADING".into()].into(), ..host("PCPU") }];
    assert_eq!(room(&threaded, &[dedicated, ("hw:cpu_thread_policy", "isolate")]), Ok(0));
    assert_eq!(room(&threaded, &[dedicated, ("hw:cpu_thread_policy", "require")]), Ok(300));
    let small_disk = provider("h", "h", &[("VCPU", 600), ("MEMORY_MB", 1 << 20), ("DISK_GB", 47)]);
    assert_eq!(room(&[small_disk], &[]), Ok(2));
}

#[test]
fn isolated_groups_are_spread_so_that_none_is_wasted() {
    let specs = [("resources1:VGPU", "1"), ("resources2:VGPU", "1"), ("group_policy", "isolate")];
    for (cards, expected) in [([2, 2, 2], 3), ([100, 100, 100], 150), ([9, 1, 1], 2)] {
        let mut providers = vec![host("VCPU")];
        providers.extend(cards.map(|size| provider("card", "h", &[("VGPU", size)])));
        assert_eq!(room(&providers, &specs), Ok(expected), "{cards:?}");
    }
}

#[test]
fn what_cannot_be_counted_says_why() {
    for (spec, cause) in [
        (("pci_passthrough:alias", "gpu:1, nic:1"), "\"nic\" has no resource class"),
        (("pci_passthrough:alias", "gpu:18446744073709551615,gpu:1"), "1 to 128 groups"),
        (("pci_passthrough:alias", "gpu"), "Nova refuses"),
        (("resources:VGPU", "-1"), "Nova refuses"),
        (("trait:CUSTOM_A", "preferred"), "Nova refuses"),
        (("aggregate_instance_extra_specs:ssd", "true"), "which hosts"),
        (("hw:tpm_version", "2.0"), "which hosts"),
        (("hw:cpu_policy", "mixed"), "not counted"),
    ] {
        assert!(room(&[host("VCPU")], &[spec]).unwrap_err().contains(cause), "{spec:?}");
    }
}
