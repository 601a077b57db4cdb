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

#[derive(Default)]
pub struct Facts(Mutex<Option<(Instant, ClusterFacts)>>);

impl Facts {
    pub async fn read(&self, client: &Client) -> Result<ClusterFacts, CloudError> {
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

async fn fetch(client: &Client) -> Result<ClusterFacts, CloudError> {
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
    Ok(ClusterFacts {
        // Nothing depends on the ID, so the right to read it is not required.
        id: namespace.ok().map(|it| excerpt(&it.metadata.uid)),
        version: excerpt(&version?.git_version),
        apis,
        region: None,
    })
}
