//! What a ClusterResourceSet applies to a cluster, to give it a credential.
//!
//! The cloud controller and the Cinder CSI driver read their configuration only when they start.
//! A ClusterResourceSet can only write whole objects, and those two are the user's. So each new
//! configuration comes with a Job that deletes their pods.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::text::fingerprint;

const USUAL_KUBECTL_IMAGE: &str = "registry.k8s.io/kubectl:v1.34.1";
const NAMESPACE: &str = "kube-system";
/// The name that both programs' own manifests and charts expect.
const SECRET: &str = "cloud-config";
const RESTARTER: &str = "regiond-restart";
/// The pods that read the Secret: by those manifests and charts, and by a label for any others.
const READERS: [(&str, &str); 3] = [
    ("by-k8s-app", "k8s-app=openstack-cloud-controller-manager"),
    (
        "by-app",
        "app in (openstack-cloud-controller-manager,openstack-cinder-csi,\
         csi-cinder-controllerplugin,csi-cinder-nodeplugin)",
    ),
    ("by-request", "region.unikorn-cloud.org/restart-on-rotation"),
];

/// The files that a cluster needs.
pub struct Files<'a> {
    pub cloud_conf: &'a [u8],
    pub cacert: Option<&'a [u8]>,
}

/// A JSON list of objects. It holds the credential.
pub fn manifests(files: &Files, kubectl_image: Option<&str>) -> String {
    let image = kubectl_image.unwrap_or(USUAL_KUBECTL_IMAGE);
    let mut data = json!({"cloud.conf": STANDARD.encode(files.cloud_conf)});
    if let Some(cacert) = files.cacert {
        data["cacert"] = STANDARD.encode(cacert).into();
    }
    let named = |name: &str| json!({"name": name, "namespace": NAMESPACE});
    let rbac = "rbac.authorization.k8s.io";
    let mut job = job(image);
    // A Job runs once and cannot be changed, so its name covers all that it is for.
    let version = fingerprint([data.to_string(), job.to_string()]);
    job["metadata"] = named(&format!("{RESTARTER}-{}", &version[..12]));
    json!([
        {"apiVersion": "v1", "kind": "Secret", "metadata": named(SECRET), "data": data},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": named(RESTARTER)},
        {
            "apiVersion": format!("{rbac}/v1"),
            "kind": "Role",
            "metadata": named(RESTARTER),
            "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "delete"]}],
        },
        {
            "apiVersion": format!("{rbac}/v1"),
            "kind": "RoleBinding",
            "metadata": named(RESTARTER),
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": RESTARTER},
            "subjects": [{"kind": "ServiceAccount", "name": RESTARTER, "namespace": NAMESPACE}],
        },
        job,
    ])
    .to_string()
}

fn job(image: &str) -> Value {
    let container = |(name, selector): (&str, &str)| {
        json!({
            "name": name,
            "image": image,
            "command": ["kubectl"],
            "args": ["delete", "pods", "--namespace", NAMESPACE, "--selector", selector, "--wait=false"],
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
            },
        })
    };
    let tolerated =
        ["node-role.kubernetes.io/control-plane", "node.cloudprovider.kubernetes.io/uninitialized"];
    let pod = json!({
        "serviceAccountName": RESTARTER,
        "restartPolicy": "OnFailure",
        "priorityClassName": "system-cluster-critical",
        "tolerations": tolerated.map(|key| json!({"key": key, "operator": "Exists", "effect": "NoSchedule"})),
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65534,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": READERS.map(container),
    });
    let spec =
        json!({"backoffLimit": 100, "ttlSecondsAfterFinished": 600, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job_name(cloud_conf: &str, cacert: Option<&str>, image: Option<&str>) -> Value {
        let files = Files { cloud_conf: cloud_conf.as_bytes(), cacert: cacert.map(str::as_bytes) };
        let all: Vec<Value> = serde_json::from_str(&manifests(&files, image)).unwrap();
        assert_eq!((&all[0]["kind"], &all[4]["kind"]), (&json!("Secret"), &json!("Job")));
        all[4]["metadata"]["name"].clone()
    }

    #[test]
    fn every_change_brings_a_new_job_and_nothing_else_does() {
        let first = job_name("a", None, None);
        assert_eq!(first, job_name("a", None, None));
        for other in [
            job_name("b", None, None),
            job_name("a", Some("ca"), None),
            job_name("a", None, Some("i")),
        ] {
            assert_ne!(first, other);
        }
    }
}
