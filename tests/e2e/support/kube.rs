//! The real Kubernetes API server.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;

use tokio::process::{Child, Command};

use super::{Api, Value, exported, json, output, repository, text};

/// A lab's API server, as its administrator.
#[derive(Clone)]
pub struct Kube {
    pub api: Api,
    pub ca: String,
    settings: BTreeMap<String, String>,
}

/// A lab for one test alone, which may then stop its API server.
pub struct OwnLab(u16);

impl Kube {
    /// The lab that `make test` starts, with the CRDs installed.
    pub fn shared() -> Self {
        Self::new(std::env::vars().collect())
    }

    fn new(settings: BTreeMap<String, String>) -> Self {
        let url = settings.get("KUBE_LAB_URL").expect("run the tests with `make test`");
        let ca = fs::read_to_string(&settings["KUBE_LAB_CA"]).unwrap();
        let config: Value =
            serde_saphyr::from_str(&fs::read_to_string(&settings["KUBECONFIG"]).unwrap()).unwrap();
        assert_eq!(
            config["clusters"][0]["cluster"]["server"], *url,
            "KUBECONFIG must be the lab's"
        );
        let api =
            Api::new(url).trusting(&ca).with_token(&text(&config["users"][0]["user"]["token"]));
        Self { api, ca, settings }
    }

    pub fn setting(&self, name: &str) -> &str {
        &self.settings[name]
    }

    /// `kubectl` or `helm`, aimed at this lab.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.env("KUBECONFIG", self.setting("KUBECONFIG"));
        command
    }

    /// Deletes namespaces and dependents, and runs StatefulSets, until it is dropped.
    pub fn controller_manager(&self) -> Child {
        let controllers = "--controllers=namespace,garbagecollector,clusterrole-aggregation,\
            statefulset,persistentvolume-binder,pvc-protection";
        self.component("kube-controller-manager", &[controllers, "--kube-api-qps=200"])
    }

    /// Runs a part of the control plane until it is dropped. Only for an [`OwnLab`].
    pub fn component(&self, name: &str, args: &[&str]) -> Child {
        let mut component = self.tool(name);
        component.args(["--secure-port=0", "--leader-elect=false"]).args(args);
        component.args(["--kubeconfig", self.setting("KUBECONFIG")]);
        component.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap()
    }

    /// Applies a file of `deploy/examples`.
    pub async fn apply_example(&self, name: &str) {
        let file = repository(&format!("deploy/examples/{name}.yaml"));
        output(self.tool("kubectl").args(["apply", "-f"]).arg(file)).await;
    }

    /// Installs another project's kind, with no schema.
    pub async fn define(&self, group: &str, kind: &str, plural: &str, scope: &str) {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        let definition = json!({
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
        });
        self.api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
        let list = format!("/apis/{group}/v1alpha1/{plural}");
        super::eventually("the kind is served", || async { self.api.get(&list).await.is_ok() })
            .await;
    }

    pub async fn namespace(&self, name: &str) {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.api
            .post("/api/v1/namespaces", json!({"metadata": {"name": name, "labels": labels}}))
            .await
            .ok();
    }

    /// A token of a service account, which is created if need be.
    pub async fn token(&self, namespace: &str, account: &str, audiences: &[&str]) -> String {
        let accounts = self.api.under(&format!("/api/v1/namespaces/{namespace}/serviceaccounts"));
        accounts.post("", json!({"metadata": {"name": account}})).await;
        let request = json!({"spec": {"audiences": audiences}});
        text(&accounts.post(&format!("/{account}/token"), request).await.ok()["status"]["token"])
    }

    pub fn kubeconfig(&self, token: &str) -> Value {
        let cluster =
            json!({"server": self.api.base, "certificate-authority": self.setting("KUBE_LAB_CA")});
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
        })
    }
}

impl OwnLab {
    /// Each test that calls this gives its own `slot`, from 1 up. It has no CRDs.
    pub async fn start(slot: u16) -> (Self, Kube) {
        let shared = reqwest::Url::parse(&Kube::shared().api.base).unwrap().port().unwrap();
        let lab = Self(shared + 10 * slot);
        lab.run("down").await;
        lab.run("up").await;
        let kube = Kube::new(exported(&lab.run("env").await));
        (lab, kube)
    }

    pub async fn run(&self, verb: &str) -> String {
        output(&mut self.command(verb).into()).await
    }

    fn command(&self, verb: &str) -> std::process::Command {
        let mut command = std::process::Command::new(repository("tests/labs/kube/kube-lab"));
        command.arg(verb).env("KUBE_LAB_PORT", self.0.to_string());
        command
    }
}

impl Drop for OwnLab {
    fn drop(&mut self) {
        let _ = self.command("down").status();
    }
}
