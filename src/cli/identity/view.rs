//! Identities as tables.

use crate::cli::Outcome;
use crate::cli::client::Client;
use crate::cli::output::{Output, cell, table};
use crate::domain::gpu_quota::GpuQuota;
use crate::domain::quota::IdentityQuotas;
use crate::wire::identity::{self as wire, Credential, Enforcement, GpuStatus, IdentityState};

const HEADER: [&str; 8] =
    ["ID", "NAME", "STATUS", "OWNER", "PROJECT", "CREATED", "EXPIRES", "MESSAGE"];

pub fn identity_table(identities: &[wire::Identity]) -> String {
    table(HEADER, identities.iter().map(row))
}

pub fn identity_table_by_region(identities: &[wire::Identity]) -> String {
    fn after<T>(first: T, [a, b, c, d, e, f, g, h]: [T; 8]) -> [T; 9] {
        [first, a, b, c, d, e, f, g, h]
    }
    let rows =
        identities.iter().map(|identity| after(identity.spec.region_id.clone(), row(identity)));
    table(after("REGION", HEADER), rows)
}

fn row(identity @ wire::Identity { metadata, spec, status }: &wire::Identity) -> [String; 8] {
    [
        metadata.id.clone(),
        metadata.name.clone(),
        cell(state(identity)),
        spec.organization.clone().unwrap_or_else(|| spec.owner.clone()),
        cell(spec.openstack.project_id.as_ref()),
        metadata.creation_time.to_string(),
        cell(spec.expiry_time),
        status.message.clone().unwrap_or_default(),
    ]
}

pub async fn show(one: &Client, output: Output) -> anyhow::Result<Outcome> {
    let identity: wire::Identity = one.get(&[], &()).await?;
    let credentials: Vec<Credential> = one.get(&["credentials"], &()).await?;
    let mut whole = serde_json::to_value(&identity)?;
    whole["credentials"] = serde_json::to_value(&credentials)?;
    output.show(&whole, || {
        let state = state(&identity);
        let wire::Identity { metadata, spec, status } = identity;
        let tags: Vec<String> =
            spec.tags.iter().map(|tag| format!("{}={}", tag.name, tag.value)).collect();
        let with_data = if spec.purge { ", with its data" } else { "" };
        let facts = [
            ("Name", Some(metadata.name)),
            ("Status", state.map(str::to_owned)),
            ("Message", status.message),
            ("Owner", Some(spec.owner)),
            ("Organization", spec.organization),
            ("Created", Some(metadata.creation_time.to_string())),
            ("Expires", spec.expiry_time.map(|time| format!("{time}{with_data}"))),
            ("Tags", Some(tags.join(", ")).filter(|tags| !tags.is_empty())),
            ("Quotas", quotas(&spec.quotas)),
            ("GPUs", status.gpus.map(|status| gpus(spec.quotas.gpus, status))),
            ("Project", spec.openstack.project_id),
            ("User", spec.openstack.user_id),
            ("Roles", Some(spec.openstack.roles.join(", "))),
            ("Server group", spec.openstack.server_group_id),
            ("External network", spec.openstack.external_network_id),
        ];
        let facts = facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?]));
        let row = |it: Credential| [it.id, it.creation_time.to_string(), cell(it.expiry_time)];
        let credentials =
            table(["CREDENTIAL", "CREATED", "EXPIRES"], credentials.into_iter().map(row));
        format!("{}\n{credentials}", table(["ID", &metadata.id], facts))
    })
}

fn state(identity: &wire::Identity) -> Option<&'static str> {
    Some(
        IdentityState::of(identity.metadata.provisioning_status?, identity.status.suspended).into(),
    )
}

fn gpus(quota: Option<GpuQuota>, status: GpuStatus) -> String {
    let in_use = GpuQuota::ByModel(status.in_use).normalized();
    match (quota, status.enforcement) {
        (Some(quota), Some(Enforcement::Cloud)) => {
            format!("{in_use} in use; Nova enforces the quota of {quota}")
        }
        (Some(quota), _) => format!(
            "{in_use} in use; the quota of {quota} is only watched, as {}",
            cell(status.reason)
        ),
        (None, _) => format!("{in_use} in use"),
    }
}

fn quotas(&IdentityQuotas { instances, cores, ram, .. }: &IdentityQuotas) -> Option<String> {
    let all = [(instances, "servers"), (cores, "CPUs"), (ram, "MiB")].into_iter();
    let set = all.filter_map(|(amount, unit)| Some(format!("{} {unit}", amount?)));
    set.reduce(|all, next| format!("{all}, {next}"))
}
