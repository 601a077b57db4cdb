//! `pool`.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use serde_json::{Value, json};

use super::client::InRegion;
use super::output::{Output, print, say};
use super::{Outcome, files};
use crate::domain::capacity::Capacity;
use crate::htcondor::{self, SigningKey};
use crate::manifest::API_VERSION;
use crate::support::yaml;

const OPERATORS_VERSION: &str = "flux-framework.org/v1alpha1";

#[derive(Debug, clap::Subcommand)]
pub enum Pool {
    /// Print the objects of the HTCondor pools in a file, for a cluster where regiond does not run
    Manifests(Manifests),
}

#[derive(Debug, clap::Args)]
pub struct Manifests {
    /// HTCondor resources, ours or the HTCondor operator's
    file: PathBuf,

    /// Leave out the Secrets, so that a pool which is running keeps its key
    #[arg(long)]
    no_secrets: bool,

    /// It is asked only for an execute.flavor.
    #[command(flatten)]
    target: InRegion,
}

impl Pool {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let Self::Manifests(command) = self;
        let mut objects = Vec::new();
        for manifest in files::read(&command.file, pools)? {
            objects.extend(command.objects(&manifest).await?);
        }
        say(
            "Note: with no controller, a pool does not end by itself; delete its objects to end it.",
        );
        match output {
            Output::Json => output
                .show(&json!({"apiVersion": "v1", "kind": "List", "items": objects}), String::new),
            _ => print(&yaml::write_documents(&objects)?),
        }
    }
}

impl Manifests {
    async fn objects(&self, manifest: &Value) -> anyhow::Result<Vec<Value>> {
        let mut capacity = Capacity::default();
        if manifest["spec"]["execute"]["flavor"].as_str().is_some_and(|name| !name.is_empty()) {
            let read =
                async { self.target.client().await?.get(&["capacity"], &[("pools", true)]).await };
            capacity = read
                .await
                .context("execute.flavor needs a daemon that has the cluster as a region")?;
        }
        let pool = htcondor::Pool::check(manifest, || Ok(capacity.targets))
            .map_err(|error| anyhow!("{}: {error}", self.file.display()))?;
        for warning in htcondor::warnings(&manifest["spec"]) {
            say(format!("warning: {}: {warning}", pool.name));
        }
        let key = SigningKey::generate().map_err(anyhow::Error::msg)?;
        let mut objects = pool.objects((!self.no_secrets).then_some(&key));
        if let namespace @ Value::String(_) = &manifest["metadata"]["namespace"] {
            objects
                .iter_mut()
                .for_each(|object| object["metadata"]["namespace"] = namespace.clone());
        }
        Ok(objects)
    }
}

/// Other kinds are passed over, so that the file can also hold a Namespace.
fn pools(text: &str) -> anyhow::Result<Vec<Value>> {
    let documents = yaml::documents::<Value>(text.as_bytes()).map_err(anyhow::Error::msg)?;
    let items = |document: Value| document["items"].as_array().cloned().unwrap_or(vec![document]);
    let mut pools = Vec::from_iter(documents.into_iter().flat_map(items));
    pools
        .retain(|it| it["kind"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("HTCondor")));
    ensure!(!pools.is_empty(), "it has no resource of the kind HTCondor");
    ensure!(
        pools
            .iter()
            .all(|it| it["apiVersion"] == API_VERSION || it["apiVersion"] == OPERATORS_VERSION),
        "apiVersion must be {API_VERSION} or {OPERATORS_VERSION}"
    );
    Ok(pools)
}
