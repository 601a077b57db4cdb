//! A team in its own namespace.

use super::rig::{decode, log_in_with};
use super::site::reaches;
use super::*;

pub const GROUP: &str = "/apis/region.unikorn-cloud.org/v1alpha1";

/// Someone who has the built-in role `edit` in one namespace.
pub struct Team {
    pub root: Api,
    pub claims: Api,
    pub secrets: Api,
}

impl Team {
    pub async fn new(kube: &Kube, namespace: &str) -> Self {
        kube.namespace(namespace).await;
        let token = kube.token(namespace, "member", &[]).await;
        let bind = format!(
            "-n {namespace} create rolebinding member --clusterrole edit --serviceaccount {namespace}:member"
        );
        output(kube.tool("kubectl").args(bind.split(' '))).await;
        let root = Api::new(&kube.api.base)
            .trusting(&kube.ca)
            .with_token(&token)
            .with("accept", "application/json");
        let claims = root.under(&format!("{GROUP}/namespaces/{namespace}/identityclaims"));
        Self {
            secrets: root.under(&format!("/api/v1/namespaces/{namespace}/secrets")),
            claims,
            root,
        }
    }

    pub async fn claim(&self, name: &str, more: Value) {
        let mut spec = json!({"region": "demo", "secretName": name});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let claim = json!({"apiVersion": &GROUP[6..], "kind": "IdentityClaim", "metadata": {"name": name}, "spec": spec});
        eventually("the team may write claims", || async { self.claims.get("").await.is_ok() })
            .await;
        self.claims.post("", claim).await.ok();
    }

    pub async fn clouds_yaml(&self, name: &str) -> String {
        reaches(&self.claims, name, "Provisioned", "").await;
        let read = async || self.secrets.get(&format!("/{name}")).await;
        eventually("the Secret is there", || async { read().await.is_ok() }).await;
        decode(&read().await.ok()["data"]["clouds.yaml"])
    }

    /// The project that the claim's Secret logs in to.
    pub async fn project(&self, name: &str) -> String {
        text(&log_in_with(&self.clouds_yaml(name).await).await.ok()["token"]["project"]["id"])
    }
}
