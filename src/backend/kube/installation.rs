//! The ConfigMap that holds the installation's ID and the format of its records.

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::{Api, Client};

use super::api::{call, dynamic};
use crate::manifest::identity::Identity;
use crate::ports::StoreError;

const NAME: &str = "regiond-installation";
/// The format of Identities' records that this release writes, and the newest that it reads.
const FORMAT: &str = "1";

/// Reads the installation's ID. The first replica ever to start chooses it.
pub async fn claim(
    client: &Client,
    namespace: &str,
    given: Option<&str>,
) -> anyhow::Result<String> {
    let context = || format!("the ConfigMap {namespace}/{NAME} cannot be used");
    let stored = read_or_create(client, namespace, given).await;
    let mut data = stored.with_context(context)?.data.unwrap_or_default();
    let mut check = || {
        let format = data.remove("format").context("it names no format; restore it")?;
        ensure!(
            format == FORMAT,
            "the records have format {format}, and this release reads up to format {FORMAT}; \
             run the newer regiond that wrote them"
        );
        let id = data.remove("id").context("it names no id; restore it")?;
        ensure!(given.is_none_or(|given| given == id), "its ID is {id}; remove --installation-id");
        Ok(id)
    };
    check().with_context(context)
}

async fn read_or_create(
    client: &Client,
    namespace: &str,
    given: Option<&str>,
) -> anyhow::Result<ConfigMap> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    if let Some(stored) = call(api.get_opt(NAME)).await? {
        return Ok(stored);
    }
    let identities =
        call(dynamic::<Identity>(client, namespace).list(&ListParams::default())).await;
    let identities = identities.context("Identities cannot be listed; are the CRDs installed?")?;
    ensure!(
        given.is_some() || identities.iter().all(|it| it.data["status"]["record"].is_null()),
        "it is missing, though there are Identities; restore it, or give --installation-id with \
         the ID in the regiond:installation tag of their projects"
    );
    let id = given.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
    let new = ConfigMap {
        metadata: ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() },
        data: Some([("id".to_owned(), id), ("format".to_owned(), FORMAT.to_owned())].into()),
        ..ConfigMap::default()
    };
    Ok(match call(api.create(&PostParams::default(), &new)).await {
        Err(StoreError::Conflict) => call(api.get(NAME)).await?,
        created => created?,
    })
}
