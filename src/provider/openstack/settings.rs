//! Checks a well-formed spec, and compiles its expressions and keys.

use std::collections::BTreeMap;

use super::capacity::{CapacityRules, describe};
use super::client::address::{CloudAddress, Source};
use crate::domain::expression::Expression;
use crate::domain::flavor::{FlavorPolicy, Overrides, USUAL_ARCHITECTURE};
use crate::domain::gpu::Descriptor;
use crate::domain::gpu_quota::GpuPolicy;
use crate::domain::image::{self, Coverage, ImagePolicy, canonical_architecture};
use crate::domain::network::NetworkPolicy;
use crate::domain::quota::{QuotaPolicy, Quotas};
use crate::domain::region::{IdentityPolicy, WantedRole};
use crate::domain::signature::PublicKey;
use crate::domain::text::{is_private, is_uuid};
use crate::manifest::fields::{ca_bundle, gpus, hardware, memory};
use crate::manifest::region::{
    Compute, FlavorMetadata, GpuDescriptor, ImageRules, OpenStack, Visibility,
};
use crate::manifest::urls::endpoint;

/// Each compiled expression may take a megabyte.
const MAX_DESCRIPTORS: usize = 128;

/// Everything that a valid Region says of its OpenStack cloud.
#[derive(Clone, Debug)]
pub struct Settings {
    pub address: CloudAddress,
    pub flavors: FlavorPolicy,
    pub images: ImagePolicy,
    pub networks: NetworkPolicy,
    pub identities: IdentityPolicy,
    pub capacity: CapacityRules,
    /// An unsafe rule that was replaced by a safe one. It is an error that stops nothing else.
    pub fault: Option<String>,
}

/// Errors name the field by its full path.
pub fn check(spec: &OpenStack, warnings: &mut Vec<String>) -> Result<Settings, String> {
    let mut settings = || {
        let selector = spec.network.external_networks.selector.clone();
        let mut images = images(&spec.image, warnings).map_err(|error| format!("image.{error}"))?;
        Ok(Settings {
            fault: images.make_safe().map(|fault| format!("spec.openstack.{fault}")),
            address: address(spec, warnings)?,
            flavors: flavors(&spec.compute).map_err(|error| format!("compute.{error}"))?,
            images,
            networks: NetworkPolicy { ids: selector.ids, tags: selector.tags },
            identities: identities(spec)?,
            capacity: describe::check(&spec.compute).map_err(|error| format!("compute.{error}"))?,
        })
    };
    settings().map_err(|error: String| format!("spec.openstack.{error}"))
}

fn address(spec: &OpenStack, warnings: &mut Vec<String>) -> Result<CloudAddress, String> {
    let endpoint = endpoint(&spec.endpoint).map_err(|error| format!("endpoint {error}"))?;
    if !is_private(&endpoint) {
        warnings.push("spec.openstack.endpoint is plain HTTP, so passwords travel in clear".into());
    }
    let ca_bundle = spec.ca_bundle.as_deref().map(ca_bundle).transpose();
    Ok(CloudAddress {
        source: Source::Region,
        endpoint,
        region_name: spec.region_name.clone().filter(|name| !name.is_empty()),
        interface: spec.interface.unwrap_or_default().to_string(),
        workload_interface: spec.workload_interface.unwrap_or_default().to_string(),
        ca_bundle: ca_bundle.map_err(|error| format!("caBundle {error}"))?,
    })
}

fn identities(spec: &OpenStack) -> Result<IdentityPolicy, String> {
    let role = |name: &str, optional| WantedRole { name: name.to_owned(), optional };
    let rules = &spec.identity;
    let ((defaults, default_gpus), (ceiling, most_gpus)) =
        (rules.quotas.defaults.clone().split(), rules.quotas.ceiling.clone().split());
    let (quotas, gpus) = (
        QuotaPolicy { defaults, ceiling },
        GpuPolicy { default: default_gpus, ceiling: most_gpus },
    );
    let at = |error: String| format!("identity.quotas.defaults: {error}");
    quotas.grant(Quotas::default()).map_err(|error| at(error.to_string()))?;
    gpus.default.iter().try_for_each(|default| gpus.check(default, false)).map_err(at)?;
    Ok(IdentityPolicy {
        roles: match rules.cluster_roles.as_slice() {
            [] => vec![role("member", false), role("load-balancer_member", true)],
            names => names.iter().map(|name| role(name, false)).collect(),
        },
        server_group_policy: spec.compute.server_group_policy.to_string(),
        quotas,
        gpus,
    })
}

fn flavors(compute: &Compute) -> Result<FlavorPolicy, String> {
    if compute.gpu_descriptors.len() > MAX_DESCRIPTORS {
        return Err(format!(
            "gpuDescriptors can have at most {MAX_DESCRIPTORS} entries; merge some"
        ));
    }
    let descriptors = compute.gpu_descriptors.iter().enumerate().map(|(index, spec)| {
        descriptor(spec).map_err(|error| format!("gpuDescriptors[{index}].{error}"))
    });
    let mut by_id = BTreeMap::new();
    for (index, metadata) in compute.flavors.metadata.iter().enumerate() {
        let at = |error: String| format!("flavors.metadata[{index}].{error}");
        if by_id.insert(metadata.id.clone(), overrides(metadata).map_err(at)?).is_some() {
            return Err(at(format!("id {:?} is listed twice; merge the entries", metadata.id)));
        }
    }
    let architecture = compute.default_architecture.as_deref().unwrap_or(USUAL_ARCHITECTURE);
    Ok(FlavorPolicy {
        selected_ids: compute.flavors.selector.ids.clone(),
        excluded_extra_specs: compute.flavor_extra_specs_exclude.clone(),
        min_cpus: compute.min_cpus,
        min_memory: memory("minMemory", compute.min_memory.as_ref())?.unwrap_or(0),
        exclude_swap: compute.exclude_swap,
        include_private: compute.include_private,
        descriptors: descriptors.collect::<Result<_, _>>()?,
        default_architecture: Some(canonical_architecture(architecture)),
        overrides: by_id,
    })
}

fn descriptor(spec: &GpuDescriptor) -> Result<Descriptor, String> {
    Ok(Descriptor {
        property: spec.property.clone(),
        expression: Expression::parse(&spec.expression)
            .map_err(|error| format!("expression {error}"))?,
        hardware: hardware(
            &spec.vendor,
            &spec.model,
            memory("memory", spec.memory.as_ref())?,
            spec.share,
        ),
        states_share: spec.share.is_some(),
    })
}

fn overrides(spec: &FlavorMetadata) -> Result<Overrides, String> {
    Ok(Overrides {
        baremetal: spec.baremetal,
        cpus: spec.cpu.count,
        cpu_family: spec.cpu.family.clone(),
        architecture: spec.cpu.architecture.as_deref().map(canonical_architecture),
        memory: memory("memory", spec.memory.as_ref())?,
        gpus: spec.gpu.as_ref().map(gpus).transpose()?,
    })
}

fn images(rules: &ImageRules, warnings: &mut Vec<String>) -> Result<ImagePolicy, String> {
    if rules.signing_keys.as_ref().is_some_and(Vec::is_empty) {
        return Err("signingKeys is empty; list a key, or remove the field".into());
    }
    let single =
        [("signingKey", &rules.signing_key), ("selector.signingKey", &rules.selector.signing_key)];
    let single = single.into_iter().filter_map(|(at, key)| Some((at.to_owned(), key.as_ref()?)));
    let listed = rules.signing_keys.iter().flatten().enumerate();
    let keys = single
        .chain(listed.map(|(index, key)| (format!("signingKeys[{index}]"), key)))
        .map(|(field, key)| PublicKey::parse(key).map_err(|error| format!("{field} {error}")))
        .collect::<Result<Vec<_>, _>>()?;

    if keys.is_empty() && rules.required_signature == Coverage::Content {
        return Err("requiredSignature needs a key to check it with; add signingKeys".into());
    }

    if let Some(index) = rules.denied_ids.iter().position(|id| !is_uuid(id.trim())) {
        return Err(format!("deniedIds[{index}] is not a UUID; give the image's ID, not its name"));
    }

    let visibilities = match rules.visibilities.as_slice() {
        [] => &[Visibility::Public],
        listed => listed,
    };
    let anyone_publishes = visibilities.iter().any(|it| matches!(it, Visibility::Community));
    if anyone_publishes && keys.is_empty() && rules.owners.is_empty() {
        let risk = "any project can publish a community image; set image.owners or a signing key";
        warnings.push(risk.into());
    }
    let names = |chosen: &Option<String>, usual: &[&str]| match chosen {
        Some(name) => vec![name.clone()],
        None => usual.iter().map(|&name| name.to_owned()).collect(),
    };
    Ok(ImagePolicy {
        visibilities: visibilities.iter().map(Visibility::to_string).collect(),
        owners: rules.owners.clone(),
        required_properties: [&rules.properties_include[..], &rules.selector.properties].concat(),
        keys,
        required_coverage: rules.required_signature,
        denied_ids: rules.denied_ids.iter().map(|id| id.trim().to_lowercase()).collect(),
        digest_properties: names(&rules.digest_property, &image::DIGEST_PROPERTIES),
        version_properties: names(&rules.version_property, &image::VERSION_PROPERTIES),
    })
}
