//! What a cluster says of itself. It seldom changes, so it is kept for a while.

use std::time::Duration;

use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::client::Client;
use crate::domain::capacity::ClusterFacts;
use crate::domain::text::excerpt;
use crate::ports::CloudError;

const LIFETIME: Duration = Duration::from_mins(1);
const MAX_APIS: usize = 1000;
const PROPERTY_APIS: [&str; 2] = ["about.k8s.io/v1beta1", "about.k8s.io/v1alpha1"];
/// The name in KEP-2149, and the earlier one that Karmada reads.
const ID_PROPERTIES: [&str; 2] = ["cluster.clusterset.k8s.io", "id.k8s.io"];

#[derive(Default)]
pub struct Facts(Mutex<Option<(Instant, Known)>>);

#[derive(Clone)]
pub struct Known {
    pub facts: ClusterFacts,
    pub doubt_about_id: Option<String>,
}

impl Facts {
    pub async fn read(&self, client: &Client) -> Result<Known, CloudError> {
        let mut kept = self.0.lock().await;
        if let Some((_, facts)) = kept.as_ref().filter(|(since, _)| since.elapsed() < LIFETIME) {
            return Ok(facts.clone());
        }
        let facts = fetch(client).await?;
        *kept = Some((Instant::now(), facts.clone()));
        Ok(facts)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    git_version: String,
}

#[derive(Deserialize)]
struct Groups {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    versions: Vec<GroupVersion>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GroupVersion {
    group_version: String,
}

#[derive(Deserialize)]
struct Namespace {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    uid: String,
}

#[derive(Deserialize)]
struct Property {
    spec: PropertySpec,
}

#[derive(Deserialize)]
struct PropertySpec {
    value: String,
}

async fn fetch(client: &Client) -> Result<Known, CloudError> {
    let (version, groups, namespace) = tokio::join!(
        client.get_json::<Version>("/version"),
        client.get_json::<Groups>("/apis"),
        client.get_json::<Namespace>("/api/v1/namespaces/kube-system"),
    );
    let served = groups?.groups.into_iter().flat_map(|group| group.versions);
    let mut apis: Vec<String> =
        served.take(MAX_APIS).map(|it| excerpt(&it.group_version)).collect();
    apis.sort();
    // Nodes and pods are in the core group, which `/apis` does not list.
    apis.insert(0, "v1".to_owned());

    // Nothing depends on the ID, so no failure to read it stops the region.
    let uid = namespace.ok().map(|namespace| namespace.metadata.uid);
    let (id, doubt_about_id) = match own_id(client, &apis).await {
        Ok(id) => (id.or(uid.clone()), None),
        Err(error @ CloudError::Denied(_)) => {
            (uid.clone(), Some(format!("its ID is the UID of kube-system, because {error}")))
        }
        Err(error) => (None, Some(format!("its ID is not known, because {error}"))),
    };
    let (id, version) = (id.as_deref().map(excerpt), excerpt(&version?.git_version));
    Ok(Known { facts: ClusterFacts { id, uid, version, apis, region: None }, doubt_about_id })
}

/// The ID in its ClusterProperty, if it has one.
async fn own_id(client: &Client, apis: &[String]) -> Result<Option<String>, CloudError> {
    let api = PROPERTY_APIS.into_iter().find(|api| apis.iter().any(|served| served == api));
    let Some(api) = api else { return Ok(None) };
    for name in ID_PROPERTIES {
        let path = format!("/apis/{api}/clusterproperties/{name}");
        if let Some(Property { spec }) = client.find(&path).await? {
            return Ok(Some(spec.value));
        }
    }
    Ok(None)
}
