//! The objects that make up a pool.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::files::PORT;
use super::{Pool, Role, SigningKey, given, object_name};

/// Has the pool's name, on each of its objects and pods.
pub const POOL_LABEL: &str = "region.unikorn-cloud.org/htcondor";
pub const ROLE_LABEL: &str = "region.unikorn-cloud.org/htcondor-role";
const USUAL_STORAGE: &str = "10Gi";

impl Pool {
    /// Each comes after those that it uses. With no `key`, the Secrets are left out.
    pub fn objects(&self, key: Option<&SigningKey>) -> Vec<Value> {
        let secrets = Role::iter().filter_map(|role| Some(self.secret(role, key?)));
        let files = Role::iter()
            .map(|role| self.object("v1", "ConfigMap", role, json!({"data": self.files(role)})));
        let shared =
            [self.volume_claim(), self.network_policy()].into_iter().chain(self.services());
        secrets
            .chain(files)
            .chain(shared)
            .chain(Role::iter().map(|it| self.stateful_set(it)))
            .collect()
    }

    pub(super) fn labels(&self, role: Option<Role>) -> BTreeMap<&'static str, String> {
        let role = role.map(|role| (ROLE_LABEL, role.to_string()));
        role.into_iter().chain([(POOL_LABEL, self.name.clone())]).collect()
    }

    fn object(&self, api_version: &str, kind: &str, role: Role, fields: Value) -> Value {
        self.named(api_version, kind, &object_name(&self.name, role), fields)
    }

    fn named(&self, api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
        fields["apiVersion"] = api_version.into();
        fields["kind"] = kind.into();
        fields["metadata"] = json!({"name": name, "labels": self.labels(None)});
        fields
    }

    fn secret(&self, role: Role, key: &SigningKey) -> Value {
        let mut data = json!({"token": STANDARD.encode(key.token(role, &self.domain()))});
        if role == Role::Manager {
            data[SigningKey::NAME] = STANDARD.encode(key.file()).into();
            if let Some(password) = self.password() {
                data["password"] = STANDARD.encode(password).into();
            }
        }
        self.object("v1", "Secret", role, json!({"data": data}))
    }

    /// Apart from the StatefulSet, so that it can grow, and outlasts a mistake with that.
    fn volume_claim(&self) -> Value {
        let storage = &self.spec.storage;
        let size = storage.size.as_ref().map_or(USUAL_STORAGE, |size| &size.0);
        let mut spec =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        if let Some(class) = given(&storage.class_name) {
            spec["storageClassName"] = class.into();
        }
        self.object("v1", "PersistentVolumeClaim", Role::Submit, json!({"spec": spec}))
    }

    fn network_policy(&self) -> Value {
        let own = json!({"matchLabels": self.labels(None)});
        let ports = Role::iter().flat_map(|role| self.node(role).ports.iter().copied());
        let ports = BTreeSet::from_iter(ports.chain([PORT])).into_iter();
        let ports = Vec::from_iter(ports.map(|port| json!({"port": port, "protocol": "TCP"})));
        let ingress = json!([{"from": [{"podSelector": own}], "ports": ports}]);
        let spec = json!({"podSelector": own, "policyTypes": ["Ingress"], "ingress": ingress});
        self.named("networking.k8s.io/v1", "NetworkPolicy", &self.name, json!({"spec": spec}))
    }

    /// The manager has an address of its own, since the daemons do not soon look its name up again.
    fn services(&self) -> [Value; 2] {
        let fields = |role| {
            let port = json!({"name": "htcondor", "port": PORT, "protocol": "TCP"});
            json!({"spec": {"selector": self.labels(role), "ports": [port], "publishNotReadyAddresses": true}})
        };
        let mut headless = self.named("v1", "Service", self.service_name(), fields(None));
        headless["spec"]["clusterIP"] = "None".into();
        [headless, self.object("v1", "Service", Role::Manager, fields(Some(Role::Manager)))]
    }

    fn stateful_set(&self, role: Role) -> Value {
        let spec = json!({
            "serviceName": self.service_name(),
            "replicas": self.replicas(role),
            // One pod that finds no room must hold up neither the others nor its own replacement.
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": self.labels(Some(role))},
            "template": self.pod_template(role),
        });
        self.object("apps/v1", "StatefulSet", role, json!({"spec": spec}))
    }
}
