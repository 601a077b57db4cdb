use serde_json::{Value, json};

use super::*;
use crate::domain::capacity::{Capacity, Count, FlavorCapacity};
use crate::domain::flavor::Flavor;
use crate::domain::gpu::{Gpus, Hardware};
use crate::domain::health::State;
use crate::domain::image::{GpuDriver, Image};
use crate::domain::taint::Effect;

/// A cloud with one flavor and one image.
#[derive(Default)]
struct Cloud {
    id: String,
    free: Option<u64>,
    taint: Option<Effect>,
    is_down: bool,
}

fn cloud(id: &str, free: Option<u64>) -> Cloud {
    Cloud { id: id.to_owned(), free, ..Cloud::default() }
}

fn planned(request: Value, clouds: &[Cloud]) -> Plan {
    let flavors = [Flavor::default()];
    let images = Images::new(vec![Newest::default()], &flavors);
    let parts = |cloud: &Cloud| {
        let counted = FlavorCapacity {
            count: Count { free: cloud.free, ..Count::default() },
            ..FlavorCapacity::default()
        };
        let state = if cloud.is_down { State::Unreachable } else { State::Ready };
        let taint =
            cloud.taint.map(|effect| Taint { key: "k".into(), value: String::new(), effect });
        (
            Capacity { flavors: vec![counted], ..Capacity::default() },
            Health { state, ..Health::default() },
            taint,
        )
    };
    let parts: Vec<_> = clouds.iter().map(parts).collect();
    let candidates =
        clouds.iter().zip(&parts).map(|(cloud, (capacity, health, taint))| Candidate {
            id: &cloud.id,
            taints: taint.as_slice(),
            health,
            supply: Ok(Supply::Cloud { flavors: &flavors, images: &images, capacity }),
        });
    let request: Request = serde_json::from_value(request).unwrap();
    plan(&request.checked().unwrap(), &candidates.collect::<Vec<_>>())
}

/// Such as `a=2 b:tainted +1`.
fn summary(request: Value, clouds: &[Cloud]) -> String {
    let Plan { allocations, unplaced, skipped, .. } = planned(request, clouds);
    let allocations = allocations.iter().map(|it| format!("{}={} ", it.region, it.replicas));
    let skipped = skipped.iter().map(|it| format!("{}:{} ", it.region, it.reason));
    format!("{}+{unplaced}", allocations.chain(skipped).collect::<String>())
}

#[test]
fn a_limit_is_the_lower_of_the_maximum_and_current_plus_free() {
    let clouds = [cloud("a", Some(2)), cloud("b", Some(0)), cloud("c", None)];
    assert_eq!(
        summary(json!({"replicas": 99, "current": null}), &clouds),
        "a=2 c=97 b:no_capacity +0"
    );
    let regions = json!({"*": {"maxReplicas": 4}, "x": {}});
    let request =
        json!({"replicas": 99, "current": {"a": 1, "b": 9}, "preferences": {"regions": regions}});
    assert_eq!(summary(request, &clouds), "a=3 b=4 c=4 x:unknown_region +88");
    let request = json!({"replicas": 1, "preferences": {"regions": {"c": {}}}});
    assert_eq!(summary(request, &clouds), "c=1 a:no_preference b:no_preference +0");
}

#[test]
fn a_tainted_region_keeps_its_replicas_and_takes_new_ones_only_if_tolerated() {
    let clouds = [
        Cloud { taint: Some(Effect::NoSchedule), ..cloud("a", None) },
        Cloud { taint: Some(Effect::NoExecute), ..cloud("b", None) },
        Cloud { is_down: true, ..cloud("c", None) },
    ];
    let mut request = json!({"replicas": 9, "current": {"a": 1, "b": 1, "c": 1}});
    assert_eq!(summary(request.clone(), &clouds), "a=1 c=1 b:tainted +7");
    request["tolerations"] = json!([{"key": "k"}]);
    assert_eq!(summary(request.clone(), &clouds), "a=4 b=4 c=1 +0");
    request["tolerations"] = json!([{"operator": "Exists"}]);
    assert_eq!(summary(request, &clouds), "a=3 b=3 c=3 +0");
}

#[test]
fn shrinking_takes_from_the_region_that_has_the_most() {
    let request = json!({"replicas": 50, "current": {"a": 10, "b": 70}});
    assert_eq!(summary(request, &[cloud("a", None), cloud("b", None)]), "a=10 b=40 +0");
}

#[test]
fn a_single_region_takes_all_or_none() {
    let clouds = [cloud("a", Some(4)), cloud("b", Some(6)), cloud("c", Some(6))];
    let single = |replicas, current| {
        summary(json!({"replicas": replicas, "singleRegion": true, "current": current}), &clouds)
    };
    assert_eq!(single(5, json!({})), "b=5 a:no_capacity c:not_needed +0");
    assert_eq!(single(5, json!({"c": 1})), "c=5 a:no_capacity b:not_needed +0");
    assert_eq!(single(7, json!({})), "a:no_capacity b:no_capacity c:no_capacity +7");
}

#[test]
fn known_capacity_comes_first_unless_the_preferences_say_otherwise() {
    let clouds = [cloud("a", None), cloud("b", Some(8))];
    let shares = |request| {
        let plan = planned(request, &clouds);
        json!([
            Vec::from_iter(plan.allocations.iter().map(|it| (&it.region, it.replicas))),
            plan.uncertain
        ])
    };
    let preferring = |a| json!({"replicas": 8, "preferences": {"regions": {"a": a, "b": {}}}});
    assert_eq!(shares(json!({"replicas": 8})), json!([[["b", 8]], 0]));
    assert_eq!(shares(json!({"replicas": 11})), json!([[["a", 3], ["b", 8]], 3]));
    assert_eq!(
        shares(json!({"replicas": 8, "current": {"a": 2}})),
        json!([[["a", 2], ["b", 6]], 0])
    );
    assert_eq!(shares(json!({"replicas": 8, "singleRegion": true})), json!([[["b", 8]], 0]));
    assert_eq!(shares(preferring(json!({"minReplicas": 1}))), json!([[["a", 1], ["b", 7]], 1]));
    assert_eq!(shares(preferring(json!({"weight": 3}))), json!([[["a", 6], ["b", 2]], 6]));
}

/// Each flavor is its name, which is also its GPUs' model, their number, and its bounds.
fn allocated(
    needs: Value,
    replicas: u32,
    flavors: &[(&str, u32, u64, u64)],
    images: &[Image],
) -> Option<Allocation> {
    let flavor = |&(name, count, ..): &(&str, u32, u64, u64)| {
        let hardware = Hardware::new(None, Some(name.into()), None);
        let gpus = (count > 0).then_some(Gpus { count, physical_count: None, hardware });
        Flavor { id: name.into(), gpus: gpus.map(Into::into), ..Flavor::default() }
    };
    let counted = |&(name, _, low, high): &(&str, u32, u64, u64)| FlavorCapacity {
        id: name.into(),
        count: Count::between(low, high),
        ..FlavorCapacity::default()
    };
    let newest = |it: &Image| Newest {
        id: it.id.clone(),
        profile: it.profile().into(),
        ..Newest::default()
    };
    let capacity =
        Capacity { flavors: flavors.iter().map(counted).collect(), ..Capacity::default() };
    let (flavors, images) =
        (Vec::from_iter(flavors.iter().map(flavor)), Vec::from_iter(images.iter().map(newest)));
    let images = Images::new(images, &flavors);
    let supply = Ok(Supply::Cloud { flavors: &flavors, images: &images, capacity: &capacity });
    let health = Health { state: State::Ready, ..Health::default() };
    let request: Request =
        serde_json::from_value(json!({"replicas": replicas, "needs": needs})).unwrap();
    plan(
        &request.checked().unwrap(),
        &[Candidate { id: "r", taints: &[], health: &health, supply }],
    )
    .allocations
    .pop()
}

#[test]
fn every_flavor_is_tried_and_a_share_only_when_it_is_asked_for() {
    let flavors = [
        ("cpu", 0, 0, 3),
        ("A100-1g.10gb", 1, 7, 7),
        ("T4", 1, 0, 0),
        ("L4", 1, 1, 9),
        ("A100-80GB", 1, 4, 4),
        ("H100", 8, 5, 5),
    ];
    for (needs, replicas, expected) in [
        (json!({"gpus": 1}), 1, ("L4", 1, 0)),
        (json!({"gpus": 1}), 2, ("A100-80GB", 2, 0)),
        (json!({"gpus": 1}), 5, ("H100", 5, 0)),
        (json!({"gpus": 1}), 20, ("L4", 9, 8)),
        (json!({"gpuModel": "A100"}), 9, ("A100-80GB", 4, 0)),
        (json!({"gpuModel": "A100", "gpuShare": true}), 2, ("A100-1g.10gb", 2, 0)),
        (json!({"gpuModel": "a100-1g.10gb"}), 2, ("A100-1g.10gb", 2, 0)),
        (json!({"gpuMemory": 40}), 1, ("A100-80GB", 1, 0)),
        (json!({"flavor": "H100"}), 1, ("H100", 1, 0)),
        (json!({}), 9, ("cpu", 3, 3)),
    ] {
        let it = allocated(needs.clone(), replicas, &flavors, &[Image::default()]).unwrap();
        assert_eq!((it.flavor.unwrap().as_str(), it.replicas, it.uncertain), expected, "{needs}");
    }
    assert_eq!(allocated(json!({"gpuMemory": 81}), 1, &flavors, &[Image::default()]), None);
}

#[test]
fn a_matching_driver_comes_before_a_higher_version_and_a_pre_release_must_be_named() {
    let image = |id: &str, vendor: Option<&str>| Image {
        id: id.into(),
        kubernetes: Some(id.into()),
        gpu_driver: vendor.map(|it| GpuDriver {
            vendor: it.into(),
            version: "1".into(),
            models: vec![],
        }),
        disk_gib: 30,
        ..Image::default()
    };
    let images = [
        image("v1.33.0-rc.1", Some("nvidia")),
        Image { architecture: Some("aarch64".into()), ..image("v1.32.9", Some("nvidia")) },
        image("v1.32.3", Some("amd")),
        image("v1.32.2", None),
        image("v1.31.2", Some("nvidia")),
    ];
    for (version, expected) in [
        (None, Some("v1.31.2")),
        (Some("1.32"), Some("v1.32.2")),
        (Some("1.33"), None),
        (Some("1.33.0-rc.1"), Some("v1.33.0-rc.1")),
    ] {
        let allocation =
            allocated(json!({"kubernetes": version}), 1, &[("H100", 8, 1, 1)], &images);
        assert_eq!(allocation.as_ref().and_then(|it| it.image.as_deref()), expected);
        assert!(allocation.is_none_or(
            |it| it.root_volume_gib == Some(30) && it.message.unwrap().contains("root volume")
        ));
    }
}
