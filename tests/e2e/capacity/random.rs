//! Random hosts, flavors and running servers. `make schedulers` runs many more cases.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

const HOSTS: usize = 6;
const CASES_PER_CLOUD: u64 = 25;
const ALIASES: [(&str, &str); 2] = [("a100", "10de:20b5"), ("h100", "10de:2330")];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// In the lab's format. The first host has every kind of device, so that Nova knows their classes.
fn host(rng: &mut Rng, index: usize) -> Value {
    let kind = pick(rng, &["dedicated", "dedicated", "shared", "both", "both", "legacy"]);
    let mut cell = || {
        let (cpus, memory) = (pick(rng, &[4, 6, 8, 12]), pick(rng, &[12, 16, 24, 32]));
        let devices = ALIASES
            .map(|(alias, _)| (alias, if index == 0 { 1 } else { pick(rng, &[0, 0, 1, 2]) }));
        let mut cell = json!({"memoryGiB": memory, "hugePagesGiB": pick(rng, &[0, 0, 4, 8]), "pci": BTreeMap::from(devices)});
        match kind {
            "both" => (cell["sharedCpus"], cell["dedicatedCpus"]) = (4.into(), cpus.into()),
            _ => cell[format!("{kind}Cpus")] = cpus.into(),
        }
        cell
    };
    let cells: Vec<Value> = (0..[2, 2, 1, 2, 3, 2][index]).map(|_| cell()).collect();
    let some = |rng: &mut Rng, names: &[&'static str]| {
        Vec::from_iter(names.iter().copied().filter(|_| rng.bool()))
    };
    json!({
        "name": format!("host{index}"), "cells": cells, "diskGiB": pick(rng, &[120, 160, 200]),
        "cpuRatio": if kind == "legacy" { 1 } else { pick(rng, &[1, 2]) },
        "aggregates": some(rng, &["annex", "ssd"]), "traits": some(rng, &["CUSTOM_FAST"]),
        "cards": (0..pick(rng, &[0, 1, 2])).map(|_| json!({"VGPU": rng.u8(1..4)})).collect::<Value>(),
    })
}

/// The same, as a Region describes it.
fn describe(host: &Value) -> Value {
    let node = |cell: &Value| {
        let cpus = |kind: &str| cell.get(kind).or(cell.get("legacyCpus")).cloned();
        json!({
            "memory": format!("{}Gi", cell["memoryGiB"]), "hugePages": {"1Gi": cell["hugePagesGiB"]},
            "sharedCpus": cpus("sharedCpus"), "dedicatedCpus": cpus("dedicatedCpus"), "pciDevices": cell["pci"],
        })
    };
    json!({"names": [host["name"]], "numaNodes": host["cells"].as_array().unwrap().iter().map(node).collect::<Value>()})
}

fn flavor(rng: &mut Rng) -> ([u64; 3], Value) {
    let size =
        [pick(rng, &[2, 2, 4, 4, 6]), pick(rng, &[2, 4, 4, 8, 12]), pick(rng, &[20, 30, 40])];
    let devices = pick(rng, &["a100:1", "a100:1", "a100:2", "h100:1", "a100:1,h100:1"]);
    // Each with its chance in a hundred.
    let specs = [
        (45, "hw:cpu_policy", "dedicated"),
        (25, "hw:numa_nodes", pick(rng, &["1", "2"])),
        (20, "hw:mem_page_size", pick(rng, &["large", "1GB", "any", "small"])),
        (45, "pci_passthrough:alias", devices),
        (10, "hw:pci_numa_affinity_policy", pick(rng, &["preferred", "required"])),
        (10, "resources:VGPU", "1"),
        (10, "trait:CUSTOM_FAST", pick(rng, &["required", "forbidden"])),
        (10, pick(rng, &["ssd", "aggregate_instance_extra_specs:ssd"]), "true"),
    ];
    let specs = specs.into_iter().filter(|(chance, ..)| rng.u8(..100) < *chance);
    let mut specs: Value = specs.map(|(_, key, value)| (key, value)).collect();
    if specs["hw:cpu_policy"].is_string() && rng.u8(..100) < 15 {
        specs["hw:emulator_threads_policy"] = "isolate".into();
    }
    (size, specs)
}

/// Each seed is one cloud, and the odd ones keep their PCI devices out of Placement.
async fn run(seed: u64, cases: u64, outcomes: &mut Vec<Outcome>) {
    let mut rng = Rng::with_seed(seed);
    let hosts: Vec<Value> = (0..HOSTS).map(|index| host(&mut rng, index)).collect();
    let aggregates = json!({"annex": {"availability_zone": "annex"}, "ssd": {"ssd": "true"}});
    let file = tempfile::NamedTempFile::new().unwrap();
    let layout =
        json!({"pciAliases": BTreeMap::from(ALIASES), "aggregates": aggregates, "hosts": hosts});
    std::fs::write(&file, layout.to_string()).unwrap();
    let tracking = if seed.is_multiple_of(2) { "tracked" } else { "untracked" };
    let cloud =
        Cloud::start(2, &[("LAB_HOSTS", file.path().to_str().unwrap()), ("LAB_PCI", tracking)])
            .await;
    cloud.admin.placement.put("/traits/CUSTOM_FAST", Value::Null).await.ok();
    let class = |(name, ids): (&str, &str)| json!({"name": name, "resourceClass": format!("CUSTOM_PCI_{}", ids.replace(':', "_").to_uppercase())});
    let plain = json!({"pciAliases": ALIASES.map(class)});
    let described = json!({"pciAliases": ALIASES.map(class), "hosts": hosts.iter().map(describe).collect::<Value>()});

    for case in 0..cases {
        let mut order = Vec::from_iter(0..HOSTS);
        rng.shuffle(&mut order);
        for (rank, index) in order.iter().enumerate() {
            let status = if rank == 3 { "disabled" } else { "enabled" };
            cloud
                .set_service(
                    &format!("host{index}"),
                    json!({"status": status, "forced_down": rank > 3}),
                )
                .await;
        }
        let mut running = Vec::new();
        for other in 0..pick(&mut rng, &[0, 0, 0, 1, 2, 3]) {
            let (id, (size, specs)) = (format!("{case}-{other}"), flavor(&mut rng));
            cloud.add_flavor(&id, size, specs.clone()).await;
            running.extend(cloud.boot(&id, None).await.then(|| json!([size, specs])));
        }
        let (id, (size, specs)) = (case.to_string(), flavor(&mut rng));
        let zone = Some("annex").filter(|_| rng.u8(..100) < 15);
        cloud.add_flavor(&id, size, specs.clone()).await;
        let daemon = cloud.measure(&[("described", &described), ("plain", &plain)]).await;
        let zones = daemon.api.list("/regions/plain/capacity", "zones").await;
        let zone = zone.filter(|zone| zones.contains(&json!(zone)));
        let counts = [
            count(&daemon, "described", &id, zone).await,
            count(&daemon, "plain", &id, zone).await,
        ];
        drop(daemon);

        let booted = cloud.fill(&id, zone).await;
        let open: Vec<&Value> = order[..3].iter().map(|index| &hosts[*index]).collect();
        let case = json!({"seed": seed, "case": case, "size": size, "specs": specs, "zone": zone, "running": running, "hosts": open});
        let is_exact = [0, 1].map(|index| holds(&counts[index], booted, &case.to_string()));
        println!("{seed}/{id}: Nova {booted}, {} running; {}", running.len(), counts[0]);
        outcomes.push(Outcome { is_exact, is_idle: running.is_empty(), booted });
    }
}

struct Outcome {
    /// With a description of the hosts, and without.
    is_exact: [bool; 2],
    is_idle: bool,
    booted: u64,
}

#[tokio::test]
async fn no_count_is_ever_contradicted_by_the_scheduler() {
    let (cases, first) = (number_in("SCHEDULER_CASES", 8), number_in("SCHEDULER_SEED", 0));
    let mut outcomes = Vec::new();
    for cloud in 0..cases.div_ceil(CASES_PER_CLOUD) {
        run(first + cloud, CASES_PER_CLOUD.min(cases - cloud * CASES_PER_CLOUD), &mut outcomes)
            .await;
    }
    let report = |title: &str, is_counted: fn(&&Outcome) -> bool| {
        let all: Vec<_> = outcomes.iter().filter(is_counted).collect();
        let [with, without] =
            [0, 1].map(|index| all.iter().filter(|it| it.is_exact[index]).count());
        println!(
            "{title}: {} cases, {with} exact with a description and {without} without",
            all.len()
        );
        (with, without)
    };
    report("Idle hosts", |it| it.is_idle);
    report("Running servers", |it| !it.is_idle);
    let (with, without) = report("Room for some", |it| it.booted > 0);
    report("All", |_| true);
    assert!(with > without, "a description must make some count exact");
}
