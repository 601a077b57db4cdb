//! The pod of each role.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::files::{FOLDER, HOME, PORT, RUN_FOLDER, SECRET_FOLDER, USER_ID};
use super::{POOL_LABEL, Pool, ROLE_LABEL, Role, count_gpus, given, object_name};
use crate::domain::text::{excerpt, fingerprint};
use crate::manifest::htcondor::Node;

/// The model under which a pod's GPUs count.
pub const MODEL_ANNOTATION: &str = "region.unikorn-cloud.org/gpu-model";
/// Changes with the role's files, so that its pods are replaced.
const FILES_ANNOTATION: &str = "region.unikorn-cloud.org/files";
/// Changes with anything in the pod, so that outdated workers can be selected.
const REVISION_LABEL: &str = "region.unikorn-cloud.org/htcondor-revision";
/// NVIDIA's runtime gives a container the cards that this names, whatever its limits say.
const VISIBLE_GPUS: &str = "NVIDIA_VISIBLE_DEVICES";
const IMAGE_TAG: &str = "25.0-el9";
const USUAL_DRAIN_SECONDS: u32 = 7 * 24 * 3600;
const STOP_SECONDS: u32 = 30;

/// An error starts with a field of the role.
pub fn check(node: &Node) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    for name in node.environment.keys() {
        let fault = match name.as_str() {
            "CONDOR_CONFIG" => "is set by the pool; use _CONDOR_X to change the setting X",
            VISIBLE_GPUS => "would take GPUs that are not counted; ask for them in resources",
            _ if name.starts_with("POOL_") => "starts like the pool's own variables; rename it",
            _ if name.is_empty() || !name.chars().all(is_plain) => "is no variable's name",
            _ => continue,
        };
        return Err(format!("environment: {:?} {fault}", excerpt(name)));
    }
    match given(&node.working_dir) {
        _ if node.ports.contains(&0) => Err("ports must be from 1 to 65535".to_owned()),
        Some(path) if !path.starts_with('/') => Err("workingDir must start with /".to_owned()),
        _ => Ok(()),
    }
}

impl Pool {
    pub(super) fn pod_template(&self, role: Role) -> Value {
        let (name, node) = (object_name(&self.name, role), self.node(role));
        let files = self.files(role);
        let hash = fingerprint(files.iter().flat_map(|(name, text)| [*name, text]));
        let home = match role {
            Role::Submit => json!({"name": "home", "persistentVolumeClaim": {"claimName": name}}),
            _ => json!({"name": "home", "emptyDir": {}}),
        };
        let mut spec = json!({
            // A pool has no right in the cluster, and the Services' variables would mislead HTCondor.
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": match role {
                Role::Execute => self.spec.execute.drain_seconds.unwrap_or(USUAL_DRAIN_SECONDS),
                _ => STOP_SECONDS,
            },
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER_ID,
                "runAsGroup": USER_ID,
                "fsGroup": USER_ID,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [self.container(role)],
            "volumes": [
                {"name": "files", "configMap": {"name": name}},
                {"name": "secret", "secret": {"secretName": name, "defaultMode": 0o440}},
                {"name": "run", "emptyDir": {}},
                home,
            ],
        });
        if let Some(secret) = given(&node.pull_secret) {
            spec["imagePullSecrets"] = json!([{"name": secret}]);
        }
        self.place(role, &mut spec);
        let annotations = json!({FILES_ANNOTATION: hash, MODEL_ANNOTATION: self.model(role)});
        let mut labels = self.labels(Some(role));
        labels.insert(
            REVISION_LABEL,
            fingerprint([json!([annotations, spec]).to_string()])[..16].into(),
        );
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})
    }

    /// The label selector of the workers that an edit replaces.
    pub fn outdated_workers(&self) -> String {
        let template = self.pod_template(Role::Execute);
        let revision = template["metadata"]["labels"][REVISION_LABEL].as_str().unwrap_or_default();
        let (name, role) = (&self.name, Role::Execute);
        format!("{POOL_LABEL}={name},{ROLE_LABEL}={role},{REVISION_LABEL}!={revision}")
    }

    fn place(&self, role: Role, spec: &mut Value) {
        let Some(target) = self.target(role) else { return };
        let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoSchedule"});
        spec["nodeSelector"] = json!(target.node_selector);
        spec["tolerations"] = target.tolerated.iter().map(toleration).collect();
        if self.sizing(role).has_whole_node {
            let workers = json!({"matchLabels": {ROLE_LABEL: role.to_string()}});
            let term = json!({"labelSelector": workers, "namespaceSelector": {}, "topologyKey": "kubernetes.io/hostname"});
            spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([term]);
        }
    }

    fn container(&self, role: Role) -> Value {
        let (node, sizing, run) = (self.node(role), self.sizing(role), format!("{FOLDER}/run"));
        let repository = if role == Role::Manager { "cm".to_owned() } else { role.to_string() };
        let usual_image = format!("htcondor/{repository}:{IMAGE_TAG}");
        let ports = BTreeSet::from_iter(node.ports.iter().copied().chain([PORT]));
        let port = |number: &u16| json!({"containerPort": number, "protocol": "TCP"});
        json!({
            "name": role.to_string(),
            "image": given(&node.image).unwrap_or(&usual_image),
            "imagePullPolicy": if node.pull_always { "Always" } else { "IfNotPresent" },
            "command": ["/bin/bash", run],
            // A runtime would make a missing folder root's, so `run.sh` enters the role's own.
            "workingDir": HOME,
            "env": self.environment(role),
            "ports": Vec::from_iter(ports.iter().map(port)),
            "resources": {"limits": sizing.limits, "requests": sizing.requests},
            "readinessProbe": {
                "exec": {"command": ["/bin/bash", run, "ready"]},
                "periodSeconds": 15,
                "timeoutSeconds": 10,
            },
            "securityContext": match self.spec.security_context.privileged {
                true => json!({"privileged": true}),
                false => json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}),
            },
            "volumeMounts": [
                {"name": "files", "mountPath": FOLDER, "readOnly": true},
                {"name": "files", "mountPath": "/etc/passwd", "subPath": "passwd", "readOnly": true},
                {"name": "secret", "mountPath": SECRET_FOLDER, "readOnly": true},
                {"name": "run", "mountPath": RUN_FOLDER},
                {"name": "home", "mountPath": HOME},
            ],
        })
    }

    fn environment(&self, role: Role) -> Vec<Value> {
        let literal = |name: &str, value: &str| json!({"name": name, "value": value});
        let field =
            |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        let amount = |name, resource, divisor| {
            let source =
                json!({"resource": self.sizing(role).field_for(resource), "divisor": divisor});
            json!({"name": name, "valueFrom": {"resourceFieldRef": source}})
        };
        let mut all = vec![
            literal("CONDOR_CONFIG", &format!("{FOLDER}/condor_config")),
            literal("POOL_ROLE", &role.to_string()),
            field("POOL_POD", "metadata.name"),
            field("POOL_ADDRESS", "status.podIP"),
        ];
        match role {
            Role::Submit if !self.spec.interactive => {
                all.push(literal("POOL_ENDS_WITH_COMMAND", "1"))
            }
            Role::Execute => {
                all.extend([
                    amount("POOL_CPUS", "cpu", "1"),
                    amount("POOL_MEMORY_MIB", "memory", "1Mi"),
                ]);
            }
            _ => {}
        }
        let mut own = self.node(role).environment.clone();
        own.entry("HOME".to_owned()).or_insert_with(|| HOME.to_owned());
        own.extend(given(&self.node(role).working_dir).map(|it| ("POOL_FOLDER".into(), it.into())));
        if count_gpus(&self.sizing(role).limits) == 0 {
            own.insert(VISIBLE_GPUS.to_owned(), "void".to_owned());
        }
        // The kubelet would expand `$(NAME)`, which is also how HTCondor's settings refer to each other.
        all.extend(own.iter().map(|(name, value)| literal(name, &value.replace('$', "$$"))));
        all
    }
}
