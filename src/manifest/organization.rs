//! The `Organization` resource. Field comments are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{parse, unknown_fields};
use crate::domain::gpu_quota::GpuQuota;
use crate::domain::limits::Limits;
use crate::domain::organization;
use crate::domain::text::is_plain_name;

/// Where a team may claim identities, and how much it may have.
#[derive(Clone, Debug, Default, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "region.unikorn-cloud.org",
    version = "v1alpha1",
    kind = "Organization",
    namespaced,
    category = "unikorn",
    status = "OrganizationStatus",
    doc = "A team or a customer. Its name is the ID that bindings and security.organizations use.",
    printcolumn = r#"{"name":"identities","type":"integer","jsonPath":".spec.limits.identities"}"#,
    printcolumn = r#"{"name":"gpus","type":"string","jsonPath":".spec.limits.gpus"}"#,
    printcolumn = r#"{"name":"status","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].reason"}"#,
    printcolumn = r#"{"name":"age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(default)]
pub struct OrganizationSpec {
    /// The namespaces whose IdentityClaims it pays for. Each can be in only one Organization.
    pub namespaces: Vec<String>,
    /// The most that it may have, over all regions.
    pub limits: Limits,
}

/// Whether an Organization is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OrganizationStatus {
    /// Available, with the reason Provisioned or Errored.
    pub conditions: Vec<Condition>,
}

/// Checks an Organization. `own_namespace` is regiond's, if it runs in a cluster.
pub fn declare(manifest: &Value, own_namespace: Option<&str>) -> organization::Organization {
    let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
    let listed = manifest["spec"]["namespaces"].as_array().into_iter().flatten();
    let (own, namespaces): (Vec<_>, Vec<_>) =
        listed.filter_map(Value::as_str).partition(|it| Some(*it) == own_namespace);
    let limits = || {
        if !is_plain_name(name) {
            return Err(
                "metadata.name must be up to 63 lower-case letters, digits, dashes and dots"
                    .to_owned(),
            );
        }
        // A limit must not be lost to a typing mistake.
        if let Some(error) = unknown_fields::find::<OrganizationSpec>(manifest).into_all().next() {
            return Err(error);
        }
        let stated = manifest["spec"]["limits"].as_object().into_iter().flatten();
        if let Some((field, _)) = stated.into_iter().find(|(_, value)| value.is_null()) {
            return Err(format!("spec.limits.{field} is empty; give it a value, or remove it"));
        }
        if let Some(own) = own.first() {
            return Err(format!(
                "spec.namespaces has {own}, where the clouds' passwords are; give the team another"
            ));
        }
        let spec = Some(&manifest["spec"]).filter(|spec| !spec.is_null());
        let Limits { identities, gpus } =
            parse::<OrganizationSpec>(spec.unwrap_or(&json!({})))?.limits;
        Ok(Limits { identities, gpus: gpus.map(GpuQuota::normalized) })
    };
    organization::Organization {
        name: name.to_owned(),
        limits: limits(),
        namespaces: namespaces.into_iter().map(str::to_owned).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(spec: &str) -> Result<Limits, String> {
        let manifest = format!("{{metadata: {{name: acme}}, spec: {spec}}}");
        declare(&serde_saphyr::from_str(&manifest).unwrap(), Some("regiond")).limits
    }

    #[test]
    fn a_slip_is_an_error_and_never_lifts_a_limit() {
        assert_eq!(limits("null"), Ok(Limits::default()));
        assert_eq!(
            limits("{limits: {gpus: {h100: 8}}}").unwrap().gpus.unwrap().to_string(),
            "8 H100"
        );
        for (spec, cause) in [
            ("{limits: {gpu: 8}}", "the nearest is gpus"),
            ("{limit: {gpus: 8}}", "the nearest is limits"),
            ("{gpus: 8}", "spec.gpus is not a known field"),
            ("{limits: {gpus: null}}", "spec.limits.gpus is empty"),
            ("{limits: {gpus: -1}}", "write GPUs as a number"),
            ("{limits: {gpus: '8'}}", "write GPUs as a number"),
            ("{namespaces: [regiond]}", "passwords"),
        ] {
            let error = limits(spec).unwrap_err();
            assert!(error.contains(cause), "{spec}: {error}");
        }
    }
}
