//! `regions`, `flavors`, `images` and `explain`.

use anyhow::bail;
use jiff::Timestamp;

use super::Outcome;
use super::client::{Connection, InRegion};
use super::output::{Output, cell, say, table};
use crate::domain::exclusion::{Exclusion, Kind};
use crate::domain::rule::Ruling;
use crate::domain::text::{nearest, printable};
use crate::wire::catalog::{
    Explanation, ExplanationQuery, Flavor, FlavorQuery, Image, ImageQuery, Region,
};
use crate::wire::overview::Problem;

pub async fn regions(connection: &Connection, output: Output) -> anyhow::Result<Outcome> {
    let api = connection.client()?;
    let regions: Vec<Region> = api.get(&["regions"], &()).await?;
    report(&api.get::<Vec<Problem>>(&["problems"], &()).await?);
    let row = |Region { metadata, spec, status }: &Region| {
        let age = status.observed_time.map(|time| Timestamp::now().duration_since(time).as_secs());
        let taints = status.declared_taints().map(|taint| format!("tainted {taint}"));
        let notes: Vec<String> =
            status.message.iter().chain(&status.warnings).cloned().chain(taints).collect();
        [
            metadata.id.clone(),
            metadata.name.clone(),
            cell(metadata.provisioning_status.map(<&str>::from)),
            cell(age.map(|seconds| format!("{seconds}s"))),
            cell(status.flavors),
            cell(status.images),
            cell(status.excluded),
            status.health.state.to_string(),
            cell(spec.origin.as_ref().map(|origin| &origin.peer)),
            notes.join("; "),
        ]
    };
    let header =
        ["ID", "NAME", "STATUS", "AGE", "FLAVORS", "IMAGES", "HIDDEN", "HEALTH", "PEER", "MESSAGE"];
    output.show(&regions, || table(header, regions.iter().map(row)))
}

/// Says on standard error why a list may be incomplete.
pub fn report(problems: &[Problem]) {
    for Problem { peer, message } in problems {
        let about = peer.iter().map(|peer| format!("peer {peer}: ")).collect::<String>();
        say(printable(&format!("warning: {about}{message}")));
    }
}

#[derive(Debug, clap::Args)]
pub struct Flavors {
    #[command(flatten)]
    query: FlavorQuery,
    /// List the hidden ones instead, with the reason for each
    #[arg(long, conflicts_with = "FlavorQuery")]
    hidden: bool,
    #[command(flatten)]
    target: InRegion,
}

impl Flavors {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        if self.hidden {
            return show_hidden(&self.target, Kind::Flavor, output).await;
        }
        let flavors: Vec<Flavor> =
            self.target.client().await?.get(&["flavors"], &self.query).await?;
        let row = |Flavor { metadata, spec }: &Flavor| {
            let gpu = spec.gpu.as_ref();
            [
                metadata.name.clone(),
                spec.cpus.to_string(),
                format!("{}Gi", spec.memory),
                format!("{}G", spec.disk),
                gpu.map_or("0".to_owned(), |gpu| match gpu.share {
                    true => format!("{} (shared)", gpu.count),
                    false => gpu.count.to_string(),
                }),
                cell(gpu.and_then(|gpu| gpu.vendor.as_ref())),
                cell(gpu.and_then(|gpu| gpu.model.as_ref())),
                metadata.id.clone(),
            ]
        };
        let header = ["NAME", "CPUS", "MEMORY", "DISK", "GPUS", "VENDOR", "MODEL", "ID"];
        output.show(&flavors, || table(header, flavors.iter().map(row)))
    }
}

#[derive(Debug, clap::Args)]
pub struct Images {
    #[command(flatten)]
    query: ImageQuery,
    /// List the hidden ones instead, with the reason for each
    #[arg(long, conflicts_with = "ImageQuery")]
    hidden: bool,
    #[command(flatten)]
    target: InRegion,
}

impl Images {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        if self.hidden {
            return show_hidden(&self.target, Kind::Image, output).await;
        }
        let images: Vec<Image> = self.target.client().await?.get(&["images"], &self.query).await?;
        let row = |Image { metadata, spec }: &Image| {
            let os = spec.os.as_ref().map(|os| {
                [&os.distro, &os.version].map(|it| it.as_deref().unwrap_or("")).join(" ")
            });
            [
                metadata.name.clone(),
                cell(spec.software_versions.kubernetes.as_ref()),
                cell(os),
                cell(spec.architecture.as_ref()),
                cell(spec.gpu_driver.as_ref().map(|it| format!("{} {}", it.vendor, it.version))),
                cell(spec.signature.as_ref().map(|signature| signature.covers)),
                metadata.creation_time.strftime("%F").to_string(),
                metadata.id.clone(),
            ]
        };
        let header = ["NAME", "KUBERNETES", "OS", "ARCH", "GPU DRIVER", "SIGNED", "CREATED", "ID"];
        output.show(&images, || table(header, images.iter().map(row)))
    }
}

async fn show_hidden(target: &InRegion, kind: Kind, output: Output) -> anyhow::Result<Outcome> {
    let mut hidden: Vec<Exclusion> = target.client().await?.get(&["exclusions"], &()).await?;
    hidden.retain(|exclusion| exclusion.kind == kind);
    let row = |it: &Exclusion| {
        [&it.name, &it.id, <&str>::from(it.reason), &it.message].map(str::to_owned)
    };
    output.show(&hidden, || table(["NAME", "ID", "REASON", "MESSAGE"], hidden.iter().map(row)))
}

#[derive(Debug, clap::Args)]
pub struct Explain {
    kind: Kind,
    /// Its name or ID
    name: String,
    #[command(flatten)]
    target: InRegion,
}

impl Explain {
    /// That an item is hidden counts as a finding.
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let Self { kind, name, target } = self;
        let client = target.client().await?;
        let query = ExplanationQuery { kind, name: name.clone() };
        let explanations: Vec<Explanation> = client.get(&["explanations"], &query).await?;
        if explanations.is_empty() {
            let listing = if kind == Kind::Flavor { "flavors" } else { "images" };
            let listed: Vec<serde_json::Value> = client.get(&[listing], &()).await?;
            let near =
                nearest(&name, listed.iter().filter_map(|it| it["metadata"]["name"].as_str()));
            let near =
                near.map(|near| format!("; the nearest listed is {near:?}")).unwrap_or_default();
            bail!("none of the {listing} that the service project sees is {name:?}{near}");
        }
        let row = |Ruling { rule, passed, detail }: &Ruling| {
            [rule.as_str(), if *passed { "pass" } else { "FAIL" }, detail].map(str::to_owned)
        };
        let describe = |Explanation { id, name, advertised, rules }: &Explanation| {
            let verdict =
                format!("{name} ({id}) is {}", if *advertised { "advertised" } else { "hidden" });
            format!(
                "{}\n\n{}",
                printable(&verdict),
                table(["RULE", "RESULT", "DETAIL"], rules.iter().map(row))
            )
        };
        output.show(&explanations, || {
            explanations.iter().map(describe).collect::<Vec<_>>().join("\n")
        })?;
        Ok(Outcome::fine_if(explanations.iter().all(|explanation| explanation.advertised)))
    }
}
