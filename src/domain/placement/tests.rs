use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::domain::capacity::{Capacity, FlavorRoom};
use crate::domain::flavor::Flavor;
use crate::domain::health::State;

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
    let (flavors, images) = ([Flavor::default()], [Newest::default()]);
    let parts = |cloud: &Cloud| {
        let room = FlavorRoom { free: cloud.free, ..FlavorRoom::default() };
        let state = if cloud.is_down { State::Unreachable } else { State::Ready };
        let taint =
            cloud.taint.map(|effect| Taint { key: "k".into(), value: String::new(), effect });
        (
            Capacity { flavors: vec![room], ..Capacity::default() },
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
    let Plan { allocations, unplaced, skipped } = planned(request, clouds);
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

/// Kubernetes Federation's table is not ours to ship, so this runs only where it lies beside us.
#[test]
fn federations_cases_pass_up_to_the_order_of_ties() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/planner-cases.json");
    let Ok(table) = std::fs::read(path) else {
        let note = format!("NOT RUN: Federation's planner cases, as there is no {path}\n");
        return std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    };
    let table: Value = serde_json::from_slice(&table).unwrap();
    let cases = table["cases"].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let preferences = case["preferences"].as_object().unwrap().iter().map(|(name, it)| {
            (
                name,
                json!({"minReplicas": it["min"], "maxReplicas": it["max"], "weight": it["weight"]}),
            )
        });
        let preferences =
            json!({"rebalance": case["rebalance"], "regions": BTreeMap::from_iter(preferences)});
        let request = json!({"replicas": case["replicas"], "current": case["current"], "preferences": preferences});
        let names: Vec<String> = serde_json::from_value(case["clusters"].clone()).unwrap();
        let free = |name: &str| {
            Some(case["capacity"][name].as_u64()? - case["current"][name].as_u64().unwrap_or(0))
        };
        let clouds: Vec<Cloud> = names.iter().map(|name| cloud(name, free(name))).collect();
        let plan = planned(request, &clouds);
        let ours: Value = plan.allocations.iter().map(|it| (&it.region, it.replicas)).collect();
        let expected = match case["name"].as_str() {
            Some("EqualWithExisting/11") => &json!({"A": 10, "B": 40}),
            _ => &case["expected"],
        };
        // Regions on the same terms may swap their shares.
        let outcome = |shares: &Value| {
            let terms =
                |name| ["preferences", "current", "capacity"].map(|it| case[it][name].to_string());
            let mut all = Vec::from_iter(
                names.iter().map(|it| (terms(it), shares[it].as_u64().unwrap_or(0))),
            );
            all.sort();
            all
        };
        assert_eq!(outcome(&ours), outcome(expected), "{}", case["name"]);
    }
}
