//! The chart, installed by helm in a namespace of its own. No kubelet runs its pods, so the tests
//! do: with the chart's service account and arguments, and nothing else.

use sha2::{Digest, Sha256};

use super::rig::demo_region;
use super::*;

#[derive(Clone)]
pub struct Site {
    pub kube: Kube,
    pub namespace: String,
    pub proxy: Proxy,
    pub domain: Domain,
    /// A Kubernetes token that the chart's bindings make admin.
    pub token: String,
    pub regions: Api,
    pub identities: Api,
    pub secrets: Api,
}

impl Site {
    /// Installs the chart with `values`, the fixtures' Region and its Secret.
    pub async fn install(kube: Kube, mut values: Value) -> Self {
        let (namespace, proxy, domain) =
            (unique("site"), Proxy::start(None).await, Domain::new().await);
        kube.namespace(&namespace).await;
        let spec = demo_region(&proxy.endpoint(Service::Keystone))["spec"].take();
        let admin = format!("system:serviceaccount:{namespace}:operator");
        if values["usageInterval"].is_null() {
            values["usageInterval"] = "30d".into();
        }
        values["regions"] =
            json!([{"name": "demo", "displayName": "demo-gpu-cloud", "spec": spec}]);
        values["auth"]["bindings"] = json!([{"users": [admin], "role": "admin"}, {"users": [admin.replace(":operator", ":hub")], "peer": true}]);
        helm_install(&kube, &namespace, &values).await;

        let merging = |path: String| kube.api.under(&path).with("accept", "application/json");
        let ours = |plural| {
            merging(format!(
                "/apis/region.unikorn-cloud.org/v1alpha1/namespaces/{namespace}/{plural}"
            ))
        };
        let secrets = merging(format!("/api/v1/namespaces/{namespace}/secrets"));
        secrets.post("", domain.secret("demo")).await.ok();
        let (regions, identities) = (ours("regions"), ours("identities"));
        let token = kube.token(&namespace, "operator", &["regiond"]).await;
        Self { kube, namespace, proxy, domain, token, regions, identities, secrets }
    }

    /// Starts one more replica, and waits until it serves the region.
    pub async fn replica(&self) -> Daemon {
        let mut daemon = replica(&self.kube, &self.namespace).await;
        self.serves(&mut daemon).await;
        daemon
    }

    pub async fn serves(&self, daemon: &mut Daemon) {
        daemon.start().await;
        trust_own_ca(&self.kube, &self.namespace, daemon).await;
        daemon.api = daemon.api.with_token(&self.token);
        eventually("it serves", || async { region(daemon).get("/flavors").await.is_ok() }).await;
    }

    /// Applies an Identity.
    pub async fn declare(&self, name: &str, spec: Value) {
        let kind = ("region.unikorn-cloud.org/v1alpha1", "Identity");
        let manifest =
            json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"name": name}, "spec": spec});
        self.identities.post("", manifest).await.ok();
    }

    /// Runs `work` while, as it seems to regiond, another replica has an organization's turn.
    pub async fn in_turn_of(&self, organization: &str, work: impl Future<Output = ()>) {
        let turn = format!("organization {organization}");
        let hash = Sha256::digest([&turn.len().to_be_bytes(), turn.as_bytes()].concat());
        let name = format!("regiond-lock-{}", base16ct::lower::encode_string(&hash[..16]));
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.namespace);
        let (leases, path) = (self.kube.api.under(&leases), format!("/{name}"));
        let lease = json!({"metadata": {"name": name}});
        eventually("the turn is free", || async { leases.post("", lease.clone()).await.is_ok() })
            .await;
        let renew = async {
            for count in 0.. {
                merge(&leases, &path, json!({"spec": {"leaseTransitions": count}})).await.ok();
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            () = work => leases.delete(&path).await.ok(),
            () = renew => unreachable!(),
        };
    }

    pub async fn kubectl(&self, args: &str) -> String {
        output(self.kube.tool("kubectl").args(["-n", &self.namespace]).args(args.split(' '))).await
    }

    /// The reasons of the Events about one object.
    pub async fn events(&self, name: &str) -> Vec<String> {
        let path = format!("/apis/events.k8s.io/v1/namespaces/{}/events", self.namespace);
        let mut all = self.kube.api.list(&path, "items").await;
        all.sort_by_key(|event| text(&event["eventTime"]));
        all.iter()
            .filter(|it| it["regarding"]["name"] == name)
            .map(|it| text(&it["reason"]))
            .collect()
    }
}

/// The certificate of the CA in a ConfigMap, once it is there.
pub async fn published_ca(kube: &Kube, namespace: &str, name: &str) -> String {
    let read =
        async || kube.api.get(&format!("/api/v1/namespaces/{namespace}/configmaps/{name}")).await;
    eventually("the CA is published", || async { read().await.is_ok() }).await;
    text(&read().await.ok()["data"]["ca.crt"])
}

/// Makes a started replica's clients speak TLS, if it does.
pub async fn trust_own_ca(kube: &Kube, namespace: &str, daemon: &mut Daemon) {
    if daemon.args.iter().any(|arg| arg.starts_with("--tls-names=")) {
        daemon.root = daemon.root.trusting(&published_ca(kube, namespace, "regiond-ca").await);
        daemon.root.base = daemon.root.base.replace("http:", "https:");
        daemon.api = daemon.root.under("/api/v1");
    }
}

/// `/api/v1/regions/demo`.
pub fn region(daemon: &Daemon) -> Api {
    daemon.api.under("/regions/demo")
}

pub async fn merge(api: &Api, path: &str, patch: Value) -> Reply {
    api.with("content-type", "application/merge-patch+json").patch(path, patch).await
}

/// Waits until an object's condition has this reason and a message with `part`, and returns it.
pub async fn reaches(api: &Api, name: &str, reason: &str, part: &str) -> Value {
    let read = async || api.get(&format!("/{name}")).await.json;
    eventually(&format!("{name} is {reason} with {part:?}"), || async {
        let object = read().await;
        let condition = &object["status"]["conditions"][0];
        condition["reason"] == reason && text(&condition["message"]).contains(part)
    })
    .await;
    read().await
}

pub async fn helm_install(kube: &Kube, namespace: &str, values: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = kube.tool("helm");
    helm.args(["install", "regiond", "-n", namespace]).arg(repository("deploy/chart"));
    output(helm.arg("--values").arg(file.path())).await;
}

/// The chart's pod template, and the files that its volumes would hold.
pub async fn pod(kube: &Kube, namespace: &str) -> (Value, Vec<(String, String)>) {
    let deployment = format!("/apis/apps/v1/namespaces/{namespace}/deployments/regiond");
    let pod = kube.api.get(&deployment).await.ok()["spec"]["template"].take();
    let mut files = Vec::new();
    let mounts = pod["spec"]["containers"][0]["volumeMounts"].as_array().into_iter().flatten();
    for (mount, volume) in mounts.zip(pod["spec"]["volumes"].as_array().into_iter().flatten()) {
        let path = format!(
            "/api/v1/namespaces/{namespace}/configmaps/{}",
            text(&volume["configMap"]["name"])
        );
        for (key, content) in kube.api.get(&path).await.ok()["data"].as_object().unwrap() {
            files.push((format!("{}/{key}", text(&mount["mountPath"])), text(content)));
        }
    }
    (pod, files)
}

/// The pod's arguments after `serve`.
pub fn arguments(pod: &Value) -> Vec<String> {
    let all: Vec<String> =
        serde_json::from_value(pod["spec"]["containers"][0]["args"].clone()).unwrap();
    assert_eq!(all[0], "serve");
    all[1..].to_vec()
}

/// A replica, not yet started. Only its addresses and its files' folder differ from the pod's.
pub async fn replica(kube: &Kube, namespace: &str) -> Daemon {
    let (pod, files) = pod(kube, namespace).await;
    let mut daemon = Daemon::new(&[]);
    for (path, content) in files {
        daemon.write(&path[1..], content);
    }
    let args = arguments(&pod)
        .into_iter()
        .filter(|arg| !arg.contains("listen=") && !arg.starts_with("--log-"));
    daemon.args = args.map(|arg| arg.replace("=/etc/", "=etc/")).collect();
    let token = kube.token(namespace, &text(&pod["spec"]["serviceAccountName"]), &[]).await;
    daemon.write("kubeconfig", kube.kubeconfig(&token));
    daemon.env.push(("KUBECONFIG".into(), "kubeconfig".into()));
    daemon
}
