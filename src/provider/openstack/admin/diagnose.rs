//! Checks of a Region's account and cloud that leave it as it was.

use crate::domain::region::{Account, CloudAddress, RawInventory, Settings, WantedRole};
use crate::ports::{CloudError, Inventory, Measured};
use crate::provider::openstack::OpenStack;
use crate::provider::openstack::client::call::Service;
use crate::provider::openstack::client::session::{Session, Token};
use crate::provider::openstack::inventory::Reader;
use crate::provider::openstack::review::{Finding, Severity};
use crate::provider::openstack::tenancy::keystone::Keystone;
use crate::provider::openstack::tenancy::readiness::{check_account, check_quotas, grantable};

impl OpenStack {
    /// Adds to `findings`, and returns the inventory if it gets that far.
    pub async fn diagnose(
        &self,
        settings: &Settings,
        account: &Account,
        findings: &mut Vec<Finding>,
    ) -> Option<RawInventory> {
        let (keystone, reader) =
            passed("TLS", self.sessions(&settings.address, account), findings)?;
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
        findings
            .push(Severity::Ok.of("project login", format!("lists from the project {project}")));
        passed("endpoints", token.catalog.region(&settings.address), findings)?;
        findings.extend(check_endpoints(&reader, &token));
        let may_set = check_quotas(&keystone, &reader, settings.identities.quotas.defaults).await;
        if passed("quotas", may_set, findings) == Some(true) {
            findings.push(Severity::Ok.of("quotas", "the cloud's policies allow them to be set"));
        }
        let reader = Reader::new(reader);
        findings.extend(check_capacity(reader.measure().await, settings));
        passed("listings", reader.fetch().await, findings)
    }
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
