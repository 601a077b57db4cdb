//! A design as Kubernetes objects.
//!
//! They are Cluster API's `v1beta2` and the OpenStack provider's `v1beta1`, which all of that
//! provider's current releases serve.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::pool::Role;
use super::{Design, Pool, Request};
use crate::domain::gpu_quota::model_of;
use crate::domain::identity::CLOUD_NAME;
use crate::domain::text::{excerpt, fingerprint};

const CORE: &str = "cluster.x-k8s.io/v1beta2";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io/v1beta2";
const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io/v1beta2";
const ADDONS: &str = "addons.cluster.x-k8s.io/v1beta2";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
const REGIOND: &str = "region.unikorn-cloud.org/v1alpha1";
const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// Without it, the autoscaler adds more nodes while a GPU's driver is starting.
const ACCELERATOR_LABEL: &str = "cluster-api/accelerator";
/// Both have room for the largest cluster, since neither can be changed later.
const NODE_NETWORK: &str = "10.6.0.0/19";
const POD_NETWORK: &str = "100.96.0.0/11";
const LONGEST_LABEL: usize = 63;

impl Design {
    /// In the order in which to apply them. They hold no secret.
    pub fn objects(&self, request: &Request) -> Vec<Value> {
        Objects { design: self, request }.all()
    }
}

struct Objects<'a> {
    design: &'a Design,
    request: &'a Request,
}

impl Objects<'_> {
    fn all(&self) -> Vec<Value> {
        let Design { workers, control_plane, .. } = self.design;
        let infrastructure =
            self.object(INFRASTRUCTURE, "OpenStackCluster", "", self.infrastructure());
        let first_machines = self.machines(Role::ControlPlane, control_plane);
        let control_plane = self.control_plane(&first_machines);
        let (machines, bootstrap) = (self.machines(Role::Workers, workers), self.bootstrap());
        let cluster = json!({
            "clusterNetwork": {"pods": {"cidrBlocks": [POD_NETWORK]}},
            "controlPlaneRef": reference(&control_plane),
            "infrastructureRef": reference(&infrastructure),
        });
        let cluster = self.object(CORE, "Cluster", "", cluster);
        let deployment = self.deployment(&machines, &bootstrap);
        let all = [
            self.claim(),
            self.resource_set(),
            cluster,
            infrastructure,
            first_machines,
            control_plane,
            machines,
            bootstrap,
            deployment,
        ];
        all.into_iter().map(without_nulls).collect()
    }

    fn name(&self, ending: &str) -> String {
        format!("{}{ending}", self.request.name)
    }

    fn object(&self, api_version: &str, kind: &str, ending: &str, spec: Value) -> Value {
        let Request { name, namespace, .. } = self.request;
        let labels = json!({CLUSTER_LABEL: name});
        let metadata = json!({"name": self.name(ending), "namespace": namespace, "labels": labels});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    }

    /// Only a new template replaces the machines, so its name covers its content.
    fn template(&self, api_version: &str, kind: &str, role: Role, spec: Value) -> Value {
        let spec = without_nulls(spec);
        let ending = format!("-{role}-{}", &fingerprint([spec.to_string()])[..8]);
        self.object(api_version, kind, &ending, json!({"template": {"spec": spec}}))
    }

    fn secret_name(&self) -> String {
        self.name("-cloud")
    }

    fn workload_secret_name(&self) -> String {
        self.name("-cloud-workload")
    }

    fn claim(&self) -> Value {
        let Design { region, workers, control_plane, quotas, .. } = self.design;
        let tags = workers.tags(Role::Workers).chain(control_plane.tags(Role::ControlPlane));
        let spec = json!({
            "region": region,
            "secretName": self.secret_name(),
            "clusterResourceSet": {
                "secretName": self.workload_secret_name(),
                "kubectlImage": self.request.kubectl_image,
            },
            "quotas": (!quotas.is_empty()).then_some(quotas),
            "rotation": self.request.rotation_interval.as_ref().map(|it| json!({"interval": it})),
            "tags": Vec::from_iter(tags),
        });
        self.object(REGIOND, "IdentityClaim", "", spec)
    }

    fn resource_set(&self) -> Value {
        let spec = json!({
            "clusterSelector": {"matchLabels": {CLUSTER_LABEL: self.request.name}},
            "resources": [{"kind": "Secret", "name": self.workload_secret_name()}],
            "strategy": "Reconcile",
        });
        self.object(ADDONS, "ClusterResourceSet", "-cloud", spec)
    }

    fn infrastructure(&self) -> Value {
        let zone = &self.design.control_plane.allocation.zone;
        json!({
            "identityRef": {"name": self.secret_name(), "cloudName": CLOUD_NAME},
            "externalNetwork": {"id": self.design.external_network_id},
            "managedSubnets": [{"cidr": NODE_NETWORK, "dnsNameservers": self.request.dns_servers}],
            // Each CNI needs other ports, and the user chooses it.
            "managedSecurityGroups": {"allowAllInClusterTraffic": true},
            "apiServerLoadBalancer": self.design.has_load_balancer.then(|| json!({"enabled": true})),
            "controlPlaneAvailabilityZones": zone.as_ref().map(|zone| [zone]),
            // Otherwise the provider spreads it over all zones, even those that lack its flavor.
            "controlPlaneOmitAvailabilityZone": zone.is_none().then_some(true),
        })
    }

    fn machines(&self, role: Role, Pool { allocation, flavor, .. }: &Pool) -> Value {
        let spec = json!({
            "flavorID": flavor.id,
            "image": {"id": allocation.image},
            "rootVolume": allocation.root_volume_gib.map(|gib| json!({"sizeGiB": gib})),
            // Bare metal often cannot reach the metadata service.
            "configDrive": flavor.baremetal.then_some(true),
        });
        let mut template = self.template(INFRASTRUCTURE, "OpenStackMachineTemplate", role, spec);
        template["metadata"]["annotations"] = json!({
            "region.unikorn-cloud.org/flavor-name": excerpt(&flavor.name),
            "region.unikorn-cloud.org/image-name": allocation.image_name.as_deref().map(excerpt),
        });
        template
    }

    fn control_plane(&self, machines: &Value) -> Value {
        let pool = &self.design.control_plane;
        let spec = json!({
            "replicas": pool.allocation.replicas,
            "version": pool.version,
            "machineTemplate": {"spec": {"infrastructureRef": reference(machines)}},
            "kubeadmConfigSpec": {
                "clusterConfiguration": {
                    "controllerManager": {"extraArgs": [argument("cloud-provider", "external")]},
                },
                "initConfiguration": joining(pool),
                "joinConfiguration": joining(pool),
            },
        });
        self.object(CONTROL_PLANE, "KubeadmControlPlane", "-control-plane", spec)
    }

    fn bootstrap(&self) -> Value {
        let spec = json!({"joinConfiguration": joining(&self.design.workers)});
        self.template(BOOTSTRAP, "KubeadmConfigTemplate", Role::Workers, spec)
    }

    fn deployment(&self, machines: &Value, bootstrap: &Value) -> Value {
        let (Request { name, nodes, min_nodes, .. }, pool) = (self.request, &self.design.workers);
        let spec = json!({
            "clusterName": name,
            // With a number here, each `kubectl apply` would undo the autoscaler's work.
            "replicas": min_nodes.is_none().then_some(nodes),
            "selector": {},
            // A spare worker would need spare GPUs, and a quota for them.
            "rollout": {"strategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1},
            }},
            "template": {"spec": {
                "clusterName": name,
                "version": pool.version,
                "failureDomain": pool.allocation.zone,
                "bootstrap": {"configRef": reference(bootstrap)},
                "infrastructureRef": reference(machines),
            }},
        });
        let mut deployment = self.object(CORE, "MachineDeployment", "-workers", spec);
        deployment["metadata"]["annotations"] =
            json!(min_nodes.map(|least| autoscaling(pool, least)));
        deployment
    }
}

/// With no node to look at, the autoscaler knows only what these say.
fn autoscaling(pool: &Pool, least: u32) -> BTreeMap<String, String> {
    let Pool { flavor, allocation, .. } = pool;
    let architecture = match flavor.architecture() {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let labels = [
        ("kubernetes.io/arch", Some(label_value(architecture))),
        ("topology.kubernetes.io/zone", allocation.zone.as_deref().map(label_value)),
        (ACCELERATOR_LABEL, accelerator(pool)),
    ];
    let labels = labels.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?)));
    let capacity = [
        ("cpu", Some(flavor.cpus.to_string())),
        ("memory", Some(format!("{}Mi", flavor.memory_mib))),
        (
            "ephemeral-disk",
            Some(format!("{}Gi", allocation.root_volume_gib.unwrap_or(flavor.disk_gb))),
        ),
        ("gpu-count", pool.gpu_resource().map(|_| flavor.gpu_count().to_string())),
        ("gpu-type", pool.gpu_resource().map(str::to_owned)),
        ("labels", Some(Vec::from_iter(labels).join(","))),
    ];
    let capacity = capacity.into_iter().filter_map(|(name, value)| {
        Some((format!("capacity.cluster-autoscaler.kubernetes.io/{name}"), value?))
    });
    let sizes = [("min", least), ("max", allocation.replicas)].map(|(bound, nodes)| {
        (
            format!("cluster.x-k8s.io/cluster-api-autoscaler-node-group-{bound}-size"),
            nodes.to_string(),
        )
    });
    capacity.chain(sizes).collect()
}

/// cloud-init fills in the braces.
fn joining(pool: &Pool) -> Value {
    let mut arguments = vec![
        argument("cloud-provider", "external"),
        argument("provider-id", "openstack:///'{{ instance_id }}'"),
    ];
    let label = accelerator(pool).map(|model| format!("{ACCELERATOR_LABEL}={model}"));
    arguments.extend(label.map(|label| argument("node-labels", &label)));
    json!({"nodeRegistration": {"name": "{{ local_hostname }}", "kubeletExtraArgs": arguments}})
}

fn argument(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn accelerator(pool: &Pool) -> Option<String> {
    Some(label_value(&model_of(&pool.flavor.gpus.as_ref()?.hardware)))
}

/// Such text also ends up in lists with commas, and in cloud-init's templates.
fn label_value(text: &str) -> String {
    let fit = |c: char| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' };
    let value: String = text.chars().map(fit).take(LONGEST_LABEL).collect();
    value.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned()
}

fn reference(object: &Value) -> Value {
    let group = object["apiVersion"].as_str().and_then(|it| it.split('/').next());
    json!({"apiGroup": group, "kind": object["kind"], "name": object["metadata"]["name"]})
}

/// What does not apply is written as null above, and left out here.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, field)| !field.is_null());
            set.map(|(name, field)| (name, without_nulls(field))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
