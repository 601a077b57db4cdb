use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::declare;
use super::kubernetes::Kubernetes;
use super::openstack::{Account, OpenStack};
use crate::catalog::Declaration;
use crate::domain::access::Audience;
use crate::domain::signature::tests::signed;
use crate::domain::units::GIB;
use crate::manifest::SecretData;

fn secret() -> Value {
    json!({"stringData": {"domain-id": "d", "user-id": "u", "password": "hunter2"}})
}

/// A minimal Region, with `yaml` merged into `spec.openstack`.
fn manifest(yaml: &str) -> Value {
    let mut openstack: Value = serde_saphyr::from_str(&format!("{{{yaml}}}")).unwrap();
    let fields = openstack.as_object_mut().unwrap();
    fields.entry("endpoint").or_insert(json!("https://keystone.example"));
    fields.insert("serviceAccountSecret".into(), json!({"name": "s"}));
    json!({"metadata": {"name": "r"}, "spec": {"provider": "openstack", "openstack": openstack}})
}

fn declared(manifest: &Value, secret: &Value) -> Declaration {
    declare(manifest, Timestamp::UNIX_EPOCH, |_| Ok(SecretData::from_manifest(secret)))
}

#[test]
fn each_mistake_is_named_with_its_field_and_fix() {
    for (yaml, expected) in [
        ("endpoint: keystone.example", "spec.openstack.endpoint must be a URL"),
        ("endpoint: 'https://u:hunter2@k.example'", "with no user or query"),
        ("interface: Public", "interface: unknown variant `Public`, expected one of `public`"),
        ("image: {signingKeys: 'KEY \"hunter2\"'}", "invalid type: string, expected a sequence"),
        ("caBundle: AAAA", "caBundle is neither PEM"),
        ("compute: {minMemory: 2}", "compute.minMemory: 2 is under a megabyte; add a unit"),
        ("compute: {flavors: {selector: {ids: [1]}}}", "ids[0]: invalid type: integer `1`"),
        ("compute: {flavors: {selector: {ids: [1]}}}", "put it in quotes"),
        ("compute: {flavors: {metadata: [{id: a}, {id: a}]}}", "is listed twice"),
        ("compute: {flavors: {metadata: [{id: a, gpu: {}}]}}", "gpu needs logicalCount"),
        ("compute: {gpuDescriptors: [{property: p, expression: a}]}", "[0].expression has 0"),
        ("compute: {gpuDescriptors: [{property: p, expresion: a}]}", "nearest is expression"),
        ("identity: {quotas: {defaults: {ram: 2}, ceiling: {ram: 1}}}", "ceiling of 1"),
    ] {
        let error = declared(&manifest(yaml), &secret()).settings.unwrap_err();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{yaml}: {error}");
    }
}

#[test]
fn no_slip_switches_verification_off() {
    for (yaml, expected) in [
        (
            "image: {signingkey: k}",
            "image.signingkey is not a known field; the nearest is signingKey",
        ),
        ("image: {selector: {singingKey: k}}", "the nearest is signingKey"),
        ("images: {owners: [a]}", "the nearest is image"),
        ("glance: {signingKey: k}", "spec.openstack.glance is not a known field"),
        ("signingKey: k", "spec.openstack.signingKey is not a known field"),
        ("owners: [a]", "spec.openstack.owners is not a known field"),
        ("propertiesInclude: [k8s]", "spec.openstack.propertiesInclude is not a known field"),
        ("image: {owners: null}", "owners is empty"),
        ("image: {signingKey: null}", "signingKey is empty"),
        ("image: {signingKey: ''}", "signingKey is neither PEM"),
        ("image: {requiredSignature: content}", "needs a key"),
        ("image: {deniedIds: [my-node]}", "not its name"),
        ("image: {signingKeys: []}", "signingKeys is empty"),
    ] {
        let error = declared(&manifest(yaml), &secret()).settings.unwrap_err();
        assert!(error.contains(expected), "{yaml}: {error}");
    }
}

#[test]
fn a_section_that_has_lost_its_only_field_does_not_pass_in_silence() {
    let mut manifest = manifest("image: {}");
    assert!(declared(&manifest, &secret()).warnings[0].contains("image is empty"));
    manifest["spec"]["security"] = json!({});
    assert_eq!(declared(&manifest, &secret()).meta.audience, Audience::ADMINS);
}

#[test]
fn a_safeguard_outside_the_spec_is_an_error() {
    for (parent, section) in [("", "image"), ("", "security"), ("/metadata", "security")] {
        let mut manifest = manifest("");
        manifest.pointer_mut(parent).unwrap()[section] = json!({});
        let declaration = declared(&manifest, &secret());
        assert!(declaration.settings.unwrap_err().contains("check its indent"));
        assert_eq!(declaration.meta.audience == Audience::ADMINS, section == "security");
    }
}

#[test]
fn other_unknown_fields_only_warn() {
    let declaration = declared(&manifest("compute: {gpuDescriptor: []}, network: null"), &secret());
    assert!(declaration.settings.is_ok());
    assert_eq!(
        declaration.warnings,
        [
            "spec.openstack.compute.gpuDescriptor is not a known field; the nearest is gpuDescriptors"
        ]
    );
}

#[test]
fn an_unreadable_security_section_hides_the_region() {
    for (section, field) in [("security", "organisation"), ("securty", "organizations")] {
        let mut manifest = manifest("");
        manifest["spec"][section] = json!({field: [{"id": "acme"}]});
        let declaration = declared(&manifest, &secret());
        assert!(declaration.settings.is_err());
        assert_eq!(declaration.meta.audience, Audience::ADMINS);
    }
}

#[test]
fn the_predecessors_later_fields_are_honoured() {
    let key = serde_json::to_string(&signed("P-521").0).unwrap();
    let yaml = format!(
        "image: {{selector: {{signingKey: {key}, properties: [k8s]}}}},
         network: {{externalNetworks: {{selector: {{ids: [net], tags: [t]}}}}}},
         compute: {{flavors: {{metadata: [{{id: m, cpu: {{architecture: amd64}},
           gpu: {{vendor: AMD, physicalCount: 4, logicalCount: 8, memory: 64Gi}}}}]}}}}"
    );
    let settings = declared(&manifest(&yaml), &secret()).settings::<OpenStack>().unwrap();
    assert_eq!(
        (settings.images.keys.len(), &settings.images.required_properties[0][..]),
        (1, "k8s")
    );
    assert_eq!((&settings.networks.ids[0][..], &settings.networks.tags[0][..]), ("net", "t"));
    let stated = &settings.flavors.overrides["m"];
    let gpus = stated.gpus.as_ref().unwrap();
    assert_eq!(stated.architecture.as_deref(), Some("x86_64"));
    assert_eq!((gpus.count, gpus.hardware.memory), (8, Some(64 * GIB)));
    assert_eq!(gpus.hardware.vendor.as_deref(), Some("amd"));
}

#[test]
fn a_secret_is_read_from_either_section_without_trailing_newlines() {
    let secret = json!({
        "data": {"domain-id": "ZAo=", "user-id": "b2xk", "password": "IHB3DQo="},
        "stringData": {"user-id": "new"},
    });
    let account = Account::from_secret(&SecretData::from_manifest(&secret)).unwrap();
    assert_eq!((&account.domain_id[..], &account.user_id[..]), ("d", "new"));
    assert_eq!((account.password.expose_secret(), account.project_id), (" pw", None));
}

#[test]
fn a_bad_secret_is_described_without_its_values() {
    for (section, password, expected) in [
        ("stringData", json!(8675309), "password that is not a string; put it in quotes"),
        ("data", json!("8675309!"), "password that is not base64"),
        ("stringData", json!(""), "has no password"),
    ] {
        let mut secret = json!({"stringData": {"domain-id": "d", "user-id": "u"}, "data": {}});
        secret[section]["password"] = password;
        let error = declared(&manifest(""), &secret).credentials.unwrap_err();
        assert!(error.contains(expected) && !error.contains("8675309"), "{error}");
    }
}

#[test]
fn a_node_class_takes_its_cpus_in_any_usual_form_and_a_slip_there_is_named() {
    for (cpu, slips) in [(json!(96), 0), (json!("96"), 0), (json!({"count": 96, "famly": "x"}), 1)]
    {
        let nodes = json!([{"id": "a", "cpu": cpu, "memory": "1Ti"}]);
        let section = json!({"kubeConfigSecret": {"name": "s"}, "nodes": nodes});
        let spec = json!({"provider": "kubernetes", "kubernetes": section});
        let declaration = declared(&json!({"metadata": {"name": "r"}, "spec": spec}), &secret());
        let settings = declaration.settings::<Kubernetes>().unwrap();
        assert_eq!((settings.declared[0].cpus, declaration.warnings.len()), (96, slips));
    }
}

#[test]
fn quotes_are_advised_only_where_they_would_help() {
    for (yaml, is_advised) in [("regionName: 1", true), ("compute: {excludeSwap: 1}", false)] {
        let error = declared(&manifest(yaml), &secret()).settings.unwrap_err();
        assert_eq!(error.contains("put it in quotes"), is_advised, "{error}");
    }
}

#[test]
fn declarations_differ_when_the_spec_or_the_secret_does() {
    let first = declared(&manifest(""), &secret());
    assert!(first == declared(&manifest(""), &secret()));
    assert!(first != declared(&manifest("regionName: two"), &secret()));
    let mut changed = secret();
    changed["stringData"]["password"] = json!("another");
    assert!(first != declared(&manifest(""), &changed));
}
