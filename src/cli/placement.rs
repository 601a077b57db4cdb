//! `capacity` and `place`.

use std::collections::BTreeMap;

use anyhow::Context;
use reqwest::Method;

use super::Outcome;
use super::client::{Connection, InRegion};
use super::output::{Output, cell, table};
use crate::domain::capacity::{Capacity, Count, FlavorCapacity, GradeCount, Resources};
use crate::domain::placement::{
    ClaimName, IdentityName, Needs, Plan, Preference, Preferences, Request,
};
use crate::domain::taint::Toleration;
use crate::domain::text::{enumerate, printable};
use crate::domain::units::GIB;
use crate::wire::catalog::Flavor;

pub async fn capacity(target: &InRegion, output: Output) -> anyhow::Result<Outcome> {
    let client = target.client().await?;
    let capacity: Capacity = client.get(&["capacity"], &()).await?;
    let flavors: Vec<Flavor> = client.get(&["flavors"], &()).await?;
    let row = |counted: &FlavorCapacity| {
        let flavor = flavors.iter().find(|flavor| flavor.metadata.id == counted.id);
        [
            flavor.map_or(&counted.id, |flavor| &flavor.metadata.name).clone(),
            cell(flavor.map(|flavor| flavor.spec.gpu.as_ref().map_or(0, |gpu| gpu.count))),
            amount(counted.count),
            match counted.by_zone.is_empty() {
                true => cell(counted.zones.as_ref().map(|zones| zones.join(","))),
                false => cell(by_zone(counted)),
            },
            notes(counted),
        ]
    };
    let grade = |it: &GradeCount| {
        [
            it.grade.to_string(),
            it.cpus.to_string(),
            format!("{}Gi", it.memory),
            it.count.to_string(),
        ]
    };
    output.show(&capacity, || {
        let grades = || {
            table(["GRADE", "FREE CPUS", "FREE MEMORY", "NODES"], capacity.grades.iter().map(grade))
        };
        let parts = [
            Some(summary(&capacity)),
            Some(table(
                ["FLAVOR", "GPUS", "FREE", "ZONES", "MESSAGE"],
                capacity.flavors.iter().map(row),
            )),
            capacity.resources.as_ref().map(resource_table),
            (!capacity.grades.is_empty()).then(grades),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
    })
}

fn amount(count: Count) -> String {
    match (count.free, count.at_least, count.at_most) {
        (None, Some(low), Some(high)) => format!("{low} to {high}"),
        (None, None, Some(high)) => format!("at most {high}"),
        (exact, ..) => cell(exact),
    }
}

fn notes(counted: &FlavorCapacity) -> String {
    let held = (counted.held > 0).then(|| format!("{} held", counted.held));
    Vec::from_iter(held.into_iter().chain(counted.message.clone())).join("; ")
}

/// Only the zones that may have capacity.
fn by_zone(counted: &FlavorCapacity) -> Option<String> {
    let open = counted.by_zone.iter().filter(|(_, count)| count.at_most() != Some(0));
    open.map(|(zone, count)| format!("{zone}: {}", amount(*count)))
        .reduce(|a, b| format!("{a}, {b}"))
}

fn summary(capacity: &Capacity) -> String {
    let facts = [
        ("Observed", Some(capacity.observed_time.to_string())),
        ("Kubernetes", capacity.cluster.as_ref().map(|facts| facts.version.clone())),
        ("Nodes", capacity.nodes.map(|it| format!("{} ready of {}", it.ready, it.total))),
        ("Zones", capacity.zones.as_deref().filter(|it| !it.is_empty()).map(enumerate)),
        ("Message", capacity.message.clone()),
    ];
    facts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name}: {}\n", printable(&value?))))
        .collect()
}

fn resource_table(resources: &Resources) -> String {
    let row = |name: &String| {
        let amount = |all: &BTreeMap<String, f64>| {
            cell(all.get(name).map(|amount| match name.as_str() {
                "memory" | "ephemeral-storage" => format!("{:.1}Gi", amount / GIB as f64),
                _ => amount.to_string(),
            }))
        };
        let Resources { allocatable, allocated, allocating } = resources;
        [name.clone(), amount(allocatable), amount(allocated), amount(allocating)]
    };
    table(
        ["RESOURCE", "ALLOCATABLE", "ALLOCATED", "ALLOCATING"],
        resources.allocatable.keys().map(row),
    )
}

#[derive(Debug, clap::Args)]
pub struct Place {
    /// How many replicas there should be in all
    replicas: u32,

    /// A region to use, or * for all others; can be repeated [default: all, with weight 1]
    #[arg(long, value_name = "REGION[:weight=N,min=N,max=N]", value_parser = preference)]
    prefer: Vec<(String, Preference)>,

    /// How many a region runs now; can be repeated
    #[arg(long, value_name = "REGION=N", value_parser = current)]
    current: Vec<(String, u32)>,

    /// Let current replicas move, to get nearer the weights
    #[arg(long)]
    rebalance: bool,

    /// Go past a taint of a region or a node; can be repeated
    #[arg(long, value_name = "KEY[=VALUE][:EFFECT]")]
    tolerate: Vec<Toleration>,

    /// Put all the replicas in one region, or none anywhere
    #[arg(long)]
    single_region: bool,

    /// Keep the room for this long, such as 15m, if no replica is left over; at most 1h
    #[arg(long, value_name = "DURATION")]
    hold: Option<String>,

    /// The identity that the replicas are for; its servers shrink the hold
    #[arg(long, value_name = "REGION/ID")]
    identity: Option<IdentityName>,

    /// The same for an IdentityClaim, which need not exist yet
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with = "identity")]
    claim: Option<ClaimName>,

    /// Whose limit the hold counts against [default: your only one]
    #[arg(long, value_name = "NAME", requires = "hold")]
    organization: Option<String>,

    #[command(flatten, next_help_heading = "What each replica needs")]
    needs: Needs,

    #[command(flatten)]
    connection: Connection,
}

impl Place {
    /// That replicas are left over, or may not fit, counts as a finding.
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let regions = (!self.prefer.is_empty()).then(|| self.prefer.into_iter().collect());
        let request = Request {
            replicas: self.replicas,
            needs: self.needs,
            preferences: Preferences { rebalance: self.rebalance, regions },
            current: self.current.into_iter().collect(),
            tolerations: self.tolerate,
            single_region: self.single_region,
            hold: self.hold,
            identity: self.identity,
            claim: self.claim,
            organization: self.organization,
        };
        // JSON would turn a number that is not finite into no need at all.
        let request = request.checked().map_err(anyhow::Error::msg)?;
        let client = self.connection.client()?;
        let plan: Plan =
            client.send(|| client.request(Method::POST, &["placements"]).json(&request)).await?;

        let allocated = plan.allocations.iter().map(|it| {
            [
                it.region.clone(),
                it.replicas.to_string(),
                cell(it.flavor_name.as_ref().or(it.flavor.as_ref())),
                cell(it.image_name.as_ref()),
                cell(it.image.as_ref()),
                it.message.clone().unwrap_or_default(),
            ]
        });
        let skipped = plan
            .skipped
            .iter()
            .map(|it| [&it.region, "0", "-", "-", "-", &it.message].map(str::to_owned));
        output.show(&plan, || {
            let rows = table(
                ["REGION", "REPLICAS", "FLAVOR", "IMAGE", "IMAGE ID", "MESSAGE"],
                allocated.chain(skipped),
            );
            let Plan { unplaced, uncertain, .. } = plan;
            let placed = request.replicas.saturating_sub(unplaced).saturating_sub(uncertain);
            let held = match (&plan.hold, &request.hold) {
                (Some(it), _) => {
                    format!("Held until {} as {}.\n", it.expiry_time, printable(&it.id))
                }
                (None, Some(_)) => "No hold was taken.\n".to_owned(),
                (None, None) => String::new(),
            };
            match uncertain {
                0 => format!("{rows}\n{placed} placed, {unplaced} left over.\n{held}"),
                _ => format!(
                    "{rows}\n{placed} placed, {uncertain} uncertain, {unplaced} left over. \
                     The uncertain ones may not fit.\n{held}"
                ),
            }
        })?;
        Ok(Outcome::fine_if(plan.unplaced == 0 && plan.uncertain == 0))
    }
}

fn preference(text: &str) -> anyhow::Result<(String, Preference)> {
    const SHAPE: &str = "write it like uk-north or uk-north:weight=3,min=2,max=8";
    let (region, terms) = text.split_once(':').unwrap_or((text, ""));
    anyhow::ensure!(!region.contains(['=', ',']), SHAPE);
    let mut preference = Preference::default();
    for term in terms.split(',').filter(|term| !term.is_empty()) {
        match term.split_once('=').and_then(|(name, count)| Some((name, count.parse().ok()?))) {
            Some(("weight", weight)) => preference.weight = weight,
            Some(("min", min)) => preference.min_replicas = min,
            Some(("max", max)) => preference.max_replicas = Some(max),
            _ => anyhow::bail!(SHAPE),
        }
    }
    Ok((region.to_owned(), preference))
}

fn current(text: &str) -> anyhow::Result<(String, u32)> {
    let parsed =
        text.split_once('=').and_then(|(region, count)| Some((region.into(), count.parse().ok()?)));
    parsed.context("write it like uk-north=4")
}
