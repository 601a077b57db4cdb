//! The CustomResourceDefinitions: the types' own schemas, with the rules that span fields.

use anyhow::Context;
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::claim::IdentityClaim;
use super::htcondor::HTCondor;
use super::hub::Hub;
use super::identity::{HAND_SET, Identity};
use super::ledger::UsageLedger;
use super::organization::Organization;
use super::peer::Peer;
use super::region::Region;

/// A rule: the dotted path of the field that it is on, its CEL, and its message.
type Rule = (&'static str, &'static str, &'static str);

const NAME_RULE: Rule =
    ("", "self.metadata.name.size() <= 63", "the name must have at most 63 characters");
const ENDPOINT_RULE: Rule = (
    "spec.endpoint",
    "self.matches('^https?://[^@?#]+$')",
    "write a URL like https://regiond.example, with no user or query",
);
const DURATION: &str = "self.matches('^([0-9]+(ms|s|m|h|d|w))+$')";
const MADE_BY_API: &str = "with no secretName, change tags, ttl and quotas through the API";
const NOT_A_DURATION: &str = "write a duration like 90s, 12h or 30d";

const REGION_RULES: &[Rule] = &[
    NAME_RULE,
    ("spec", "self.provider != 'openstack' || has(self.openstack)", "spec.openstack is required"),
    (
        "spec",
        "self.provider != 'kubernetes' || has(self.kubernetes)",
        "spec.kubernetes is required",
    ),
    (
        "spec.openstack.endpoint",
        "self.matches('^https?://[^@?#]+$')",
        "write a URL like https://keystone.example:5000, with no user or query",
    ),
    (
        "spec.openstack.image.signingKey",
        "self.size() > 0 && !self.contains('PRIVATE KEY')",
        "give a public key, or remove the field",
    ),
];

const IDENTITY_RULES: &[Rule] = &[
    NAME_RULE,
    (
        "",
        "!has(oldSelf.status) || !has(oldSelf.status.record) || has(self.status)",
        "this would erase the record of the identity's project; use apply rather than replace",
    ),
    ("spec.provider", "self == 'openstack'", "only OpenStack regions have identities"),
    ("spec.region", "self == oldSelf", "an identity cannot move to another region"),
    ("spec", "!has(self.rotation) || has(self.secretName)", "rotation needs a secretName"),
    (
        "spec",
        "!has(self.clusterResourceSet) || has(self.secretName)",
        "clusterResourceSet needs a secretName",
    ),
    (
        "spec",
        "!has(self.organization) || has(self.secretName)",
        "with no secretName, change the organization through the API",
    ),
    ("spec", "!has(oldSelf.claimRef) || has(self.claimRef)", "a claim's identity stays a claim's"),
    (
        "",
        "!has(self.spec.region) || !has(self.spec.openstack) || has(self.status) && \
         (!has(self.status.record) || has(self.status.record.projectId) && \
         has(self.spec.openstack.projectID) && \
         self.spec.openstack.projectID == self.status.record.projectId)",
        HAND_SET,
    ),
    (
        "spec",
        "has(self.secretName) || \
         (has(self.ttl) ? has(oldSelf.ttl) && self.ttl == oldSelf.ttl : !has(oldSelf.ttl)) && \
         (has(self.quotas) ? has(oldSelf.quotas) && self.quotas == oldSelf.quotas \
         : !has(oldSelf.quotas))",
        MADE_BY_API,
    ),
    // regiond's own writes are those that count up the revision.
    (
        "",
        "has(self.spec.secretName) || !has(self.status) || !has(oldSelf.status) || \
         !has(self.status.record) || !has(oldSelf.status.record) || \
         self.status.revision != oldSelf.status.revision || \
         (has(self.spec.tags) ? has(oldSelf.spec.tags) && self.spec.tags == oldSelf.spec.tags \
         : !has(oldSelf.spec.tags))",
        MADE_BY_API,
    ),
    ("spec.ttl", DURATION, NOT_A_DURATION),
    ("spec.rotation.interval", DURATION, NOT_A_DURATION),
    ("spec.rotation.gracePeriod", DURATION, NOT_A_DURATION),
];

const PEER_RULES: &[Rule] = &[
    NAME_RULE,
    ("", "!self.metadata.name.contains('.')", "a Peer's name can have no dot"),
    ENDPOINT_RULE,
    (
        "spec",
        "has(self.endpoint) != (has(self.syncMode) && self.syncMode == 'Pull')",
        "give either endpoint, or syncMode: Pull",
    ),
    ("spec.ttl", DURATION, NOT_A_DURATION),
];

const HUB_RULES: &[Rule] = &[
    NAME_RULE,
    ("", "!self.metadata.name.contains('.')", "a Hub's name can have no dot"),
    ENDPOINT_RULE,
];

const POOL_RULES: &[Rule] = &[
    (
        "",
        "self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')",
        "the name must start with a letter, and have up to 40 lower-case letters, digits and dashes",
    ),
    (
        "spec",
        "has(self.serviceName) ? has(oldSelf.serviceName) && self.serviceName == oldSelf.serviceName \
         : !has(oldSelf.serviceName)",
        "serviceName cannot change, since the pods are named after it",
    ),
];

const CLAIM_RULES: &[Rule] = &[
    NAME_RULE,
    ("spec.region", "self == oldSelf", "a claim cannot move to another region"),
    ("spec.rotation.interval", DURATION, NOT_A_DURATION),
    ("spec.rotation.gracePeriod", DURATION, NOT_A_DURATION),
];

/// Every definition, as YAML.
pub fn definitions() -> anyhow::Result<String> {
    let (mut region, mut peer) = (json!(Region::crd()), json!(Peer::crd()));
    let (mut hub, mut organization) = (json!(Hub::crd()), json!(Organization::crd()));
    for (definition, rules) in [
        (&mut region, REGION_RULES),
        (&mut peer, PEER_RULES),
        (&mut hub, HUB_RULES),
        (&mut organization, &[NAME_RULE]),
    ] {
        keep_unknown_fields(field(definition, "spec")?);
        field(definition, "")?["x-kubernetes-preserve-unknown-fields"] = true.into();
        add_rules(definition, rules)?;
    }

    let mut identity = json!(Identity::crd());
    identity["spec"]["versions"][0]["subresources"] = json!({});
    keep_unknown_fields(field(&mut identity, "status.record")?);
    add_rules(&mut identity, IDENTITY_RULES)?;

    field(&mut organization, "")?.as_object_mut().and_then(|schema| schema.remove("required"));
    let mut claim = json!(IdentityClaim::crd());
    add_rules(&mut claim, CLAIM_RULES)?;

    let mut pool = json!(HTCondor::crd());
    add_rules(&mut pool, POOL_RULES)?;

    let mut text = "# Generated by `regiond crd`.\n".to_owned();
    let ledger = json!(UsageLedger::crd());
    for mut definition in [region, identity, peer, hub, organization, claim, ledger, pool] {
        drop_defaults(field(&mut definition, "")?);
        text += &format!("---\n{}", serde_saphyr::to_string(&definition)?);
    }
    Ok(text)
}

fn field<'a>(definition: &'a mut Value, path: &str) -> anyhow::Result<&'a mut Value> {
    let steps = path.split('.').filter(|name| !name.is_empty());
    let pointer: String = steps.map(|name| format!("/properties/{name}")).collect();
    let root = "/spec/versions/0/schema/openAPIV3Schema";
    definition.pointer_mut(&format!("{root}{pointer}")).with_context(|| format!("no field {path}"))
}

fn add_rules(definition: &mut Value, rules: &[Rule]) -> anyhow::Result<()> {
    for (path, rule, message) in rules {
        let list = &mut field(definition, path)?["x-kubernetes-validations"];
        let earlier = list.as_array().cloned().unwrap_or_default();
        *list = earlier.into_iter().chain([json!({"rule": rule, "message": message})]).collect();
    }
    Ok(())
}

/// The API server would drop a misspelt `signingKey` before the daemon could refuse it, and what a
/// later release added to a record.
fn keep_unknown_fields(schema: &mut Value) {
    if schema.get("properties").is_some() {
        schema["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    children(schema).for_each(keep_unknown_fields);
}

/// The API server would write defaults into every object, where a later release cannot change them.
fn drop_defaults(schema: &mut Value) {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.remove("default");
    }
    children(schema).for_each(drop_defaults);
}

fn children(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    schema.as_object_mut().into_iter().flatten().flat_map(|(keyword, value)| match &keyword[..] {
        "items" => vec![value],
        "properties" => value.as_object_mut().into_iter().flat_map(|it| it.values_mut()).collect(),
        _ => Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_charts_definitions_are_those_of_the_types() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart/crds/crds.yaml");
        let is_current = std::fs::read_to_string(path).unwrap() == super::definitions().unwrap();
        assert!(is_current, "run `make generate`");
    }
}
