//! The ConfigMap that holds the installation's ID and the format of its records.

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use super::call;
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
    let stored = read_or_create(&Api::namespaced(client.clone(), namespace), given).await;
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
    api: &Api<ConfigMap>,
    given: Option<&str>,
) -> Result<ConfigMap, StoreError> {
    if let Some(stored) = call(api.get_opt(NAME)).await? {
        return Ok(stored);
    }
    let id = given.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
    let new = ConfigMap {
        metadata: ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() },
        data: Some([("id".to_owned(), id), ("format".to_owned(), FORMAT.to_owned())].into()),
        ..ConfigMap::default()
    };
    match call(api.create(&PostParams::default(), &new)).await {
        Err(StoreError::Conflict) => call(api.get(NAME)).await,
        created => created,
    }
}
