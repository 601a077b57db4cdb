use serde_json::json;

use super::*;
use crate::domain::target::TargetGpus;

fn check(spec: &str) -> Result<Pool, String> {
    let manifest = serde_saphyr::from_str(&format!("{{metadata: {{name: p}}, spec: {{{spec}}}}}"));
    let gpus = TargetGpus { resource: "nvidia.com/gpu".into(), count: 8, model: "H100".into() };
    let big = Target { flavor: "big".into(), gpus: Some(gpus), ..Target::default() };
    Pool::check(&manifest.unwrap(), || Ok([big]))
}

fn pod(spec: &str, role: Role) -> Value {
    check(spec).unwrap().pod_template(role)
}

#[test]
fn every_gpu_that_a_pod_asks_for_counts_however_it_was_asked_for() {
    for (spec, expected) in [
        ("size: 3, execute: {flavor: big}", json!({"H100": 16})),
        (
            "size: 3, execute: {flavor: big, resources: {limits: {nvidia.com/gpu: 2}}}",
            json!({"H100": 4}),
        ),
        ("size: 3, execute: {resources: {requests: {amd.com/gpu: 1}}}", json!({"unknown": 2})),
        ("size: 1, submit: {resources: {limits: {example.com/gpu: 1}}}", json!({"unknown": 1})),
        (
            "size: 2, resources: {nvidia.com/gpu: 1}, execute: {flavor: big}",
            json!({"H100": 1, "unknown": 2}),
        ),
        ("size: 1, execute: {flavor: big}", json!({})),
    ] {
        assert_eq!(json!(check(spec).unwrap().gpus()), expected, "{spec}");
    }
}

#[test]
fn workers_that_are_finishing_count_beside_those_that_replace_them() {
    let peak = |spec: &str| {
        let busy = |ordinal| Holder { role: Some(Role::Execute), ordinal, model: "H100", gpus: 8 };
        json!(check(spec).unwrap().peak_gpus([0, 1].map(busy)))
    };
    assert_eq!(peak("size: 3, execute: {flavor: big}"), json!({"H100": 16}));
    assert_eq!(peak("size: 2, execute: {flavor: big}"), json!({"H100": 16}));
    let one = "resources: {limits: {nvidia.com/gpu: 1}}";
    assert_eq!(peak(&format!("size: 17, execute: {{flavor: big, {one}}}")), json!({"H100": 30}));
    assert_eq!(peak(&format!("size: 3, execute: {{{one}}}")), json!({"H100": 16, "unknown": 2}));
}

#[test]
fn a_pod_sees_only_the_gpus_that_it_is_counted_for() {
    let is_blind = |spec| pod(spec, Role::Execute).to_string().contains(r#""value":"void""#);
    assert!(is_blind("size: 2, execute: {flavor: big, resources: {limits: {nvidia.com/gpu: 0}}}"));
    assert!(!is_blind("size: 2, execute: {flavor: big}"));
    assert!(check("size: 2, execute: {environment: {NVIDIA_VISIBLE_DEVICES: all}}").is_err());
}

#[test]
fn a_mistake_names_its_field_and_never_the_password() {
    for (spec, cause) in [
        ("size: 0", "spec.size must be from 1"),
        ("size: 2, interactve: true", "the nearest is interactive"),
        ("size: 2, serviceName: p-manager", "spec.serviceName is that of the manager's"),
        ("size: 2, serviceName: 1a", "spec.serviceName must start with a letter"),
        ("size: 2, execute: {flavor: bog}", "spec.execute.flavor \"bog\" is not one of: big"),
        ("size: 2, execute: {flavor: big, resources: {limits: {nvidia.com/gpu: 9}}}", "than the 8"),
        ("size: 2, execute: {flavor: big, resources: {limits: {amd.com/gpu: 1}}}", "flavor lacks"),
        ("size: 2, execute: {resources: {limits: {nvidia.com/gpu: 500m}}}", "a whole number"),
        ("size: 2, submit: {resources: {limits: {memory: 1GB}}}", "spec.submit.resources: memory"),
        ("size: 2, submit: {resources: {limits: {cpu: 1}, requests: {cpu: 2}}}", "than its limit"),
        ("size: 2, manager: {environment: {POOL_ROLE: x}}", "spec.manager.environment"),
    ] {
        let error = check(&format!("config: {{password: 1234}}, {spec}")).err().unwrap();
        assert!(error.contains(cause) && !error.contains("1234"), "{error}");
    }
}

#[test]
fn a_worker_offers_only_what_is_its_own() {
    let offers = |execute: &str| {
        let spec = pod(&format!("size: 2, execute: {{{execute}}}"), Role::Execute)["spec"].take();
        let variables = spec["containers"][0]["env"].as_array().unwrap().iter();
        let fields =
            variables.filter_map(|it| it["valueFrom"]["resourceFieldRef"]["resource"].as_str());
        (Vec::from_iter(fields).join(" "), spec["affinity"].is_object())
    };
    assert_eq!(offers(""), ("requests.cpu requests.memory".into(), false));
    assert_eq!(offers("flavor: big"), ("limits.cpu limits.memory".into(), true));
    let part = "flavor: big, resources: {limits: {cpu: 4}}";
    assert_eq!(offers(part), ("limits.cpu requests.memory".into(), false));
}

#[test]
fn an_edit_replaces_only_the_pods_that_it_is_about() {
    let (before, after) = ("size: 2", "size: 9, config: {password: x}, submit: {command: a}");
    let is_replaced = |role| pod(before, role) != pod(after, role);
    assert_eq!([Role::Manager, Role::Submit, Role::Execute].map(is_replaced), [false, true, false]);
}

#[test]
fn only_the_managers_secret_has_the_key_or_the_password() {
    let (pool, key) =
        (check("size: 2, config: {password: hunter2}").unwrap(), SigningKey::generate().unwrap());
    let objects = pool.objects(Some(&key));
    let data = Vec::from_iter(objects.iter().take(3).map(|secret| &secret["data"]));
    assert_eq!(data[0]["password"], "aHVudGVyMg==");
    assert_eq!(data.iter().map(|it| it.as_object().unwrap().len()).collect::<Vec<_>>(), [3, 1, 1]);
    assert!(
        data[1]["token"] != data[2]["token"] && !json!(objects).to_string().contains("hunter2")
    );
    assert_eq!(objects[3..], pool.objects(None));
    assert_ne!(key.file(), SigningKey::generate().unwrap().file());
    assert!(SigningKey::from_file(key.file().to_vec()).is_some());
    assert!(SigningKey::from_file(b"password".to_vec()).is_none());
}

#[test]
fn the_script_and_the_controller_agree_on_how_a_command_ends() {
    assert!(include_str!("files/run.sh").contains(&format!("\"{COMMAND_ENDED}$(")));
    assert_eq!(exit_code("the command ended with 3\n"), Some(3));
    assert_eq!(exit_code("commands.init failed\n"), None);
}
