//! What `regiond check` finds out about a Region's account and cloud. It leaves both as they were.

use std::sync::Arc;

use super::client::call::Service;
use super::client::session::{Session, Token};
use super::connection::sessions;
use super::inventory::{Measured, RawInventory, Reader};
use super::review::{review, review_booting};
use super::settings::Settings;
use super::tenancy::keystone::Keystone;
use super::tenancy::readiness::{check_account, check_quotas, grantable};
use super::{Account, CloudAddress, snapshot};
use crate::catalog::Snapshot;
use crate::domain::exclusion::Kind;
use crate::domain::finding::{Finding, Severity};
use crate::domain::region::WantedRole;
use crate::domain::signature::Verdicts;
use crate::ports::CloudError;

pub async fn run(settings: &Settings, account: Option<&Account>) -> Vec<Finding> {
    let Some(account) = account else {
        // With an account, the cloud's own check of the roles says this.
        let fault = settings.identities.check_roles().err();
        return Vec::from_iter(fault.map(|fault| Severity::Error.of("manifest", fault)));
    };
    let mut findings = Vec::new();
    let Some(inventory) = check_cloud(settings, account, &mut findings).await else {
        return findings;
    };
    findings.extend(review(&inventory, settings));
    let snapshot = snapshot::build(&inventory, settings, &Verdicts::default());
    findings.extend(summarize(&snapshot));
    findings.extend(review_booting(&inventory, settings, snapshot.exclusions.items()));
    if settings.images.keys.is_empty() {
        findings.push(Severity::Ok.of("keys", "none is configured, so no signature is checked"));
    }
    findings
}

/// Adds to `findings`, and returns the inventory if it gets that far.
async fn check_cloud(
    settings: &Settings,
    account: &Account,
    findings: &mut Vec<Finding>,
) -> Option<RawInventory> {
    let (keystone, reader) =
        passed("TLS", sessions(&settings.address, account, Arc::default()), findings)?;
    let token = passed("domain login", keystone.session.token().await, findings)?;
    findings.push(match check_account(&token, &account.domain_id) {
        Ok(()) => Severity::Ok.of("domain login", "manages the domain"),
        Err(error) => Severity::Error.of("domain login", error),
    });
    for role in &settings.identities.roles {
        findings.push(check_role(&keystone, role).await);
    }
    let token = passed("project login", reader.token().await, findings)?;
    let project = token.project_id.as_deref().unwrap_or_default();
    findings.push(Severity::Ok.of("project login", format!("lists from the project {project}")));
    passed("endpoints", token.catalog.region(&settings.address), findings)?;
    findings.extend(check_endpoints(&reader, &token));
    let may_set = check_quotas(&keystone, &reader, settings.identities.quotas.defaults).await;
    if passed("quotas", may_set, findings) == Some(true) {
        findings.push(Severity::Ok.of("quotas", "the cloud's policies allow them to be set"));
    }
    let reader = Reader::new(reader);
    findings.extend(check_capacity(reader.measure().await, settings));
    passed("listings", reader.fetch(None).await, findings)
}

/// A region is of use without capacity, so a cloud that does not show it is no fault.
fn check_capacity(Measured { hosts, refusal, .. }: Measured, settings: &Settings) -> Vec<Finding> {
    let summary = match (&hosts, refusal) {
        (Err(error), _) => format!("is unknown: {error}"),
        (Ok(_), Some(error)) => format!("is known only within bounds: {error}"),
        (Ok(_), None) => "can be counted".to_owned(),
    };
    let faults = hosts.iter().flat_map(|hosts| hosts.review(&settings.capacity));
    let faults = faults.map(|fault| Severity::Warning.of("capacity", fault));
    [Severity::Ok.of("capacity", summary)].into_iter().chain(faults).collect()
}

fn passed<T>(
    check: &'static str,
    outcome: Result<T, CloudError>,
    findings: &mut Vec<Finding>,
) -> Option<T> {
    outcome.map_err(|error| findings.push(Severity::Error.of(check, error))).ok()
}

async fn check_role(keystone: &Keystone, wanted: &WantedRole) -> Finding {
    let name = &wanted.name;
    match grantable(keystone, wanted).await {
        Ok(Some(_)) => Severity::Ok.of("roles", format!("{name} can be granted")),
        Ok(None) => Severity::Ok.of(
            "roles",
            format!(
                "{name} is skipped; if clusters need it, it must exist, and Keystone's policy rule \
                 domain_managed_target_role must list it"
            ),
        ),
        Err(error) => Severity::Error.of("roles", CloudError::from(error)),
    }
}

fn check_endpoints(reader: &Session, token: &Token) -> Vec<Finding> {
    let address = reader.address();
    let for_workloads =
        CloudAddress { interface: address.workload_interface.clone(), ..address.clone() };
    let check = |service| match token.catalog.find(service, address) {
        Err(error) => Severity::Error.of("endpoints", error),
        Ok(None) => Severity::Ok.of("endpoints", format!("{service:?} is not in the catalog")),
        Ok(Some(_)) if token.catalog.find(service, &for_workloads).is_err() => Severity::Error.of(
            "endpoints",
            format!(
                "{service:?} has no {} endpoint for clusters; set workloadInterface",
                address.workload_interface
            ),
        ),
        Ok(Some(url)) => Severity::Ok.of("endpoints", format!("{service:?} is at {url}")),
    };
    [Service::Nova, Service::Glance, Service::Neutron].map(check).into()
}

fn summarize(snapshot: &Snapshot) -> Vec<Finding> {
    let count = |check, kind, advertised: usize| {
        let mut hidden =
            snapshot.exclusions.items().iter().filter(|exclusion| exclusion.kind == kind);
        match (advertised, hidden.clone().count(), hidden.next()) {
            (0, _, Some(first)) => Severity::Warning
                .of(check, format!("all are hidden; {:?} because {}", first.name, first.message)),
            (0, _, None) => {
                Severity::Warning.of(check, "the service project sees none; add a public one")
            }
            (_, hidden, _) => {
                Severity::Ok.of(check, format!("{advertised} advertised, {hidden} hidden"))
            }
        }
    };
    let counts = [
        count("flavors", Kind::Flavor, snapshot.flavors.items().len()),
        count("images", Kind::Image, snapshot.images.items().len()),
    ];
    snapshot.warnings.iter().map(|it| Severity::Warning.of("GPUs", it)).chain(counts).collect()
}
