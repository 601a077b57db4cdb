//! What regiond reads of Cluster API: which objects need a Secret, and which clusters lack one.
//!
//! Each answer is read afresh, since it is seldom needed and a deletion rests on it. Cluster API
//! that is not installed has no objects, and any other failure is an error.

use futures::FutureExt;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::{ApiResource, DynamicObject, Selector, SelectorExt};
use kube::discovery::{self, ApiGroup};
use kube::error::DiscoveryError;
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::api::call;
use crate::domain::deletion::Item;
use crate::domain::text::hex;
use crate::ports::StoreError;

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const ADDONS: &str = "addons.cluster.x-k8s.io";
/// The OpenStack provider logs in before it lets one of these go, even with nothing left to delete.
const LOGS_IN: [&str; 4] =
    ["OpenStackCluster", "OpenStackMachine", "OpenStackServer", "OpenStackFloatingIPPool"];
const PAGE_SIZE: u32 = 500;

/// It has no client if the operator has turned this off.
#[derive(Clone)]
pub struct ClusterApi(pub Option<Client>);

impl ClusterApi {
    /// The objects that log in with a Secret, directly or through an OpenStackClusterIdentity.
    pub async fn users_of(&self, namespace: &str, secret: &str) -> Result<Vec<Item>, StoreError> {
        let Some(group) = self.group(INFRASTRUCTURE).await? else { return Ok(Vec::new()) };
        let mut shared = group.list("OpenStackClusterIdentity", None).await?;
        shared.retain(|identity| {
            let named = &identity.data["spec"]["secretRef"];
            named["namespace"] == namespace && named["name"] == secret
        });
        let mut users = Vec::new();
        for kind in LOGS_IN {
            for object in group.list(kind, shared.is_empty().then_some(namespace)).await? {
                let (named, own) =
                    (&object.data["spec"]["identityRef"], object.namespace().unwrap_or_default());
                let uses_it = match named["type"] == "ClusterIdentity" {
                    false => own == namespace && named["name"] == secret,
                    true => match shared.iter().find(|it| named["name"] == it.name_any()) {
                        Some(identity) => is_open_to(group.client, identity, &own).await?,
                        None => false,
                    },
                };
                users.extend(uses_it.then(|| Item {
                    kind: kind.to_owned(),
                    id: object.uid().unwrap_or_default(),
                    name: format!("{own}/{}", object.name_any()),
                    region: String::new(),
                }));
            }
        }
        Ok(users)
    }

    /// The clusters to which a ClusterResourceSet copies a Secret, and has yet to copy `content`.
    pub async fn clusters_without(
        &self,
        namespace: &str,
        secret: &str,
        content: &[u8],
    ) -> Result<Vec<String>, StoreError> {
        let Some(group) = self.group(ADDONS).await? else { return Ok(Vec::new()) };
        let hash = format!("sha256:{}", hex(&Sha256::digest(content)));
        let is_behind = |resource: &Value| {
            (resource["kind"] == "Secret" && resource["name"] == secret)
                && (resource["applied"] != true || resource["hash"] != hash)
        };
        let mut bindings = group.list("ClusterResourceSetBinding", Some(namespace)).await?;
        bindings.retain(|binding| {
            let sets = items(&binding.data["spec"]["bindings"]);
            sets.flat_map(|set| items(&set["resources"])).any(is_behind)
        });
        // A binding has the name of its cluster.
        Ok(bindings.iter().map(ResourceExt::name_any).collect())
    }

    async fn group(&self, name: &str) -> Result<Option<Group<'_>>, StoreError> {
        let Some(client) = &self.0 else { return Ok(None) };
        let discover = discovery::group(client, name).map(|reply| match reply {
            Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Ok(None),
            reply => reply.map(Some),
        });
        Ok(call(discover).await?.map(|served| Group { client, served }))
    }
}

/// The provider refuses other namespaces, so naming the identity there must not hold up its owner.
async fn is_open_to(
    client: &Client,
    identity: &DynamicObject,
    namespace: &str,
) -> Result<bool, StoreError> {
    let selector = LabelSelector::deserialize(&identity.data["spec"]["namespaceSelector"]).ok();
    let Some(selector) = selector.and_then(|it| Selector::try_from(it).ok()) else {
        return Ok(true);
    };
    let namespaces =
        Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<Namespace>(&()));
    Ok(selector.matches(call(namespaces.get(namespace)).await?.labels()))
}

struct Group<'a> {
    client: &'a Client,
    served: ApiGroup,
}

impl Group<'_> {
    async fn list(
        &self,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<DynamicObject>, StoreError> {
        let Some(resource) = self.resource(kind) else { return Ok(Vec::new()) };
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        let (mut page, mut all) = (ListParams::default().limit(PAGE_SIZE), Vec::new());
        loop {
            let listed = call(api.list(&page)).await?;
            all.extend(listed.items);
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// The kinds of one group do not all have the same versions.
    fn resource(&self, kind: &str) -> Option<ApiResource> {
        let all = self.served.versions().flat_map(|it| self.served.versioned_resources(it));
        all.map(|(resource, _)| resource).find(|resource| resource.kind == kind)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
