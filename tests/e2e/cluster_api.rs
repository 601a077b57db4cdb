//! A credential lasts as long as Cluster API needs it.
//!
//! The API server and its garbage collector are real. Cluster API's kinds are stand-ins with no
//! schema and no controller; `make check-interop` runs the real ones.

use sha2::{Digest, Sha256};

use crate::support::kube::OwnLab;
use crate::support::rig::{cloud_of, decode, log_in_with, roomy_quotas};
use crate::support::site::{merge, reaches, region};
use crate::support::team::{GROUP, Team};
use crate::support::*;

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

/// One of Cluster API's kinds.
struct Kind {
    api: Api,
    api_version: String,
    name: &'static str,
    plural: &'static str,
}

struct World {
    site: Site,
    daemon: Daemon,
    clusters: Kind,
    servers: Kind,
    shared_identities: Kind,
    bindings: Kind,
}

impl Kind {
    async fn install(
        kube: &Kube,
        group: &str,
        version: &str,
        [name, plural, scope]: [&'static str; 3],
    ) -> Self {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let spec = json!({
            "group": group, "scope": scope, "names": {"kind": name, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        });
        let definition = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
        kube.api
            .post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
            .await
            .ok();
        let api = kube.api.under(&format!("/apis/{group}/{version}"));
        eventually("it is served", || async { api.get(&format!("/{plural}")).await.is_ok() }).await;
        Self { api, api_version: format!("{group}/{version}"), name, plural }
    }

    fn within(&self, namespace: &str) -> Api {
        let prefix =
            if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        self.api.under(&format!("{prefix}/{}", self.plural))
    }

    /// As with the real controllers, it stays until [`Kind::finish`].
    async fn create(&self, namespace: &str, name: &str, spec: Value) {
        let metadata = json!({"name": name, "finalizers": ["example.com/controller"]});
        let object = json!({"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, "spec": spec});
        self.within(namespace).post("", object).await.ok();
    }

    async fn finish(&self, namespace: &str, name: &str) {
        let (api, path) = (self.within(namespace), format!("/{name}"));
        api.delete(&path).await.ok();
        merge(&api, &path, json!({"metadata": {"finalizers": null}})).await.ok();
    }
}

async fn is_gone(api: &Api, path: &str) {
    eventually(&format!("{path} is gone"), || async { api.get(path).await.status == 404 }).await;
}

/// Waits until a Secret has been deleted, and checks that its credential can still be used.
async fn is_kept(secrets: &Api, name: &str) {
    let read = async || secrets.get(&format!("/{name}")).await.ok();
    eventually("it is deleted", || async {
        read().await["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
    log_in_with(&decode(&read().await["data"]["clouds.yaml"])).await.ok();
}

#[tokio::test]
async fn the_secret_the_credential_and_the_project_outlast_cluster_api_in_any_order() {
    let (_lab, kube) = OwnLab::start(8).await;
    let kind = |version, names| Kind::install(&kube, INFRASTRUCTURE, version, names);
    let bindings = ["ClusterResourceSetBinding", "clusterresourcesetbindings", "Namespaced"];
    let (clusters, servers, shared_identities, bindings, red, green) = tokio::join!(
        kind("v1beta1", ["OpenStackCluster", "openstackclusters", "Namespaced"]),
        kind("v1alpha1", ["OpenStackServer", "openstackservers", "Namespaced"]),
        kind("v1alpha1", ["OpenStackClusterIdentity", "openstackclusteridentities", "Cluster"]),
        Kind::install(&kube, "addons.cluster.x-k8s.io", "v1beta2", bindings),
        Team::new(&kube, "red"),
        Team::new(&kube, "green"),
    );
    let acme =
        json!({"name": "acme", "spec": {"namespaces": ["red", "green"], "limits": {"gpus": 8}}});
    let site = Site::install(kube.clone(), json!({"organizations": [acme]})).await;
    let identity = json!({"quotas": {"ceiling": roomy_quotas()["defaults"]}});
    merge(&site.regions, "/demo", json!({"spec": {"openstack": {"identity": identity}}}))
        .await
        .ok();
    let _manager = kube.controller_manager();
    let daemon = site.replica().await;
    let world = World { site, daemon, clusters, servers, shared_identities, bindings };

    tokio::join!(
        async {
            apply_the_claim(&world, &red).await;
            a_rotation_waits_for_the_cluster(&world, &red).await;
            a_deleted_namespace_waits_for_the_provider(&world).await;
        },
        a_retained_or_renamed_secret_waits_for_the_provider(&world, &green),
        a_foreground_deletion_waits_unless_it_is_forced(&world),
    );
    assert_eq!(world.site.domain.census().await, (1, 1), "only the retained identity is left");
    world.daemon.assert_keeps_none_of(world.site.proxy.secrets()).await;
}

async fn apply_the_claim(world: &World, red: &Team) {
    let request = json!({"name": "train", "namespace": "red", "nodes": 1, "needs": {"gpus": 8, "gpuModel": "H100"}});
    let manifests = async || {
        text(&world.daemon.api.post("/clusters/manifests", request.clone()).await.ok()["manifests"])
    };
    let first = manifests().await;
    let claim: Value = serde_saphyr::from_str(first.split("---\n").next().unwrap()).unwrap();
    eventually("the team may write claims", || async { red.claims.get("").await.is_ok() }).await;
    red.claims.post("?fieldValidation=Strict", claim).await.ok();
    let bound = reaches(&red.claims, "train", "Provisioned", "").await;
    let identity = region(&world.daemon)
        .get(&format!("/identities/{}", text(&bound["status"]["identity"])))
        .await;
    assert_contains(&identity.text(), r#""gpus":{"H100":8}"#);
    assert_eq!(manifests().await, first);
    world.clusters.create("red", "train", json!({"identityRef": {"name": "train-cloud"}})).await;
}

async fn a_rotation_waits_for_the_cluster(world: &World, red: &Team) {
    let file = async |secret: &str, key: &str| {
        red.secrets.get(secret).await.json["data"].get(key).map(decode).unwrap_or_default()
    };
    let payload = || file("/train-cloud-workload", "cloud-config.json");
    let binding = |payload: &str, applied: bool| {
        let hash = format!("sha256:{}", base16ct::lower::encode_string(&Sha256::digest(payload)));
        let resource = json!({"kind": "Secret", "name": "train-cloud-workload", "hash": hash, "applied": applied});
        json!({"bindings": [{"resources": [resource]}]})
    };
    let (old, old_payload) = (file("/train-cloud", "clouds.yaml").await, payload().await);
    world.bindings.create("red", "train", binding(&old_payload, true)).await;

    red.secrets.delete("/train-cloud").await.ok();
    merge(&red.claims, "/train", json!({"spec": {"rotation": {"gracePeriod": "1s"}}})).await.ok();
    reaches(&red.claims, "train", "Errored", "has not reached train").await;
    let (new, new_payload) = (file("/train-cloud", "clouds.yaml").await, payload().await);
    assert!(new != old && log_in_with(&old).await.is_ok());

    let [before, after] =
        [&old_payload, &new_payload].map(|it| serde_json::from_str::<Value>(it).unwrap());
    let id = text(&cloud_of(&new)["auth"]["application_credential_id"]);
    assert_contains(&decode(&after[0]["data"]["cloud.conf"]), &id);
    assert_ne!(
        before[4]["metadata"]["name"], after[4]["metadata"]["name"],
        "another Job restarts the readers"
    );
    world.daemon.write("payload.json", json!({"apiVersion": "v1", "kind": "List", "items": after}));
    let mut apply = world.site.kube.tool("kubectl");
    output(apply.args(["apply", "--validate=strict", "-f"]).arg(world.daemon.path("payload.json")))
        .await;

    let applied = json!({"metadata": {"finalizers": null}, "spec": binding(&new_payload, true)});
    merge(&world.bindings.within("red"), "/train", applied).await.ok();
    eventually("the old one is revoked", || async { !log_in_with(&old).await.is_ok() }).await;
    reaches(&red.claims, "train", "Provisioned", "").await;
}

async fn a_deleted_namespace_waits_for_the_provider(world: &World) {
    let api = &world.site.kube.api;
    api.delete("/api/v1/namespaces/red").await.ok();
    let claims = api.under(&format!("{GROUP}/namespaces/red/identityclaims"));
    reaches(&claims, "train", "Deprovisioning", "OpenStackCluster \"red/train\"").await;
    is_kept(&api.under("/api/v1/namespaces/red/secrets"), "train-cloud").await;
    world.clusters.finish("red", "train").await;
    is_gone(api, "/api/v1/namespaces/red").await;
}

async fn a_retained_or_renamed_secret_waits_for_the_provider(world: &World, green: &Team) {
    // A ClusterResourceSet has kept this Secret of an earlier claim.
    let metadata =
        json!({"name": "set", "annotations": {"region.unikorn-cloud.org/credential-id": "old"}});
    let left_over = json!({"metadata": metadata, "type": "addons.cluster.x-k8s.io/resource-set"});
    world.site.kube.api.post("/api/v1/namespaces/green/secrets", left_over).await.ok();
    let spec = json!({"reclaimPolicy": "Retain", "clusterResourceSet": {"secretName": "set"}});
    green.claim("kept", spec).await;
    green.clouds_yaml("kept").await;
    assert!(green.secrets.get("/set").await.ok()["data"]["cloud-config.json"].is_string());
    world.servers.create("green", "node", json!({"identityRef": {"name": "kept"}})).await;
    merge(&green.claims, "/kept", json!({"spec": {"secretName": "other"}})).await.ok();
    reaches(&green.claims, "kept", "Errored", "may still need the Secret kept").await;

    green.claims.delete("/kept").await.ok();
    is_gone(&green.claims, "/kept").await;
    is_kept(&green.secrets, "kept").await;
    world.servers.finish("green", "node").await;
    is_gone(&green.secrets, "/kept").await;
    let role = format!("regiond-{}-delivery", world.site.namespace);
    let binding =
        format!("/apis/rbac.authorization.k8s.io/v1/namespaces/green/rolebindings/{role}");
    eventually("the RoleBinding is let go", || async {
        world.site.kube.api.get(&binding).await.ok()["metadata"]["finalizers"].is_null()
    })
    .await;
}

async fn a_foreground_deletion_waits_unless_it_is_forced(world: &World) {
    let site = &world.site;
    site.declare("own", json!({"region": "demo", "secretName": "own"})).await;
    reaches(&site.identities, "own", "Provisioned", "").await;
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
    let secret = json!({"secretRef": {"namespace": site.namespace, "name": "own"}, "namespaceSelector": selector});
    world.shared_identities.create("", "shared", secret).await;
    let through_it = json!({"identityRef": {"type": "ClusterIdentity", "name": "shared"}});
    world.clusters.create("default", "far", through_it.clone()).await;
    world.clusters.create("kube-public", "unrelated", through_it).await;
    world.clusters.create("default", "unrelated", json!({"identityRef": {"name": "own"}})).await;

    let refusal = region(&world.daemon).delete("/identities/own").await;
    refusal.fails(409, "OpenStackCluster \"default/far\"");
    assert!(!refusal.text().contains("unrelated"));
    site.kubectl("delete identity own --cascade=foreground --wait=false").await;
    reaches(&site.identities, "own", "Deprovisioning", "or set spec.forceDeletion").await;
    // The garbage collector does this too, unless it lets go of the Identity first.
    site.secrets.delete("/own").await.ok();
    is_kept(&site.secrets, "own").await;
    merge(&site.identities, "/own", json!({"spec": {"forceDeletion": true}})).await.ok();
    is_gone(&site.identities, "/own").await;
    is_gone(&site.secrets, "/own").await;
}
