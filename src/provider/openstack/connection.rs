//! The service account's sessions in one cloud.
//!
//! Each cloud needs two tokens. Only a domain token may manage projects and users. The other
//! services need a project token: given a domain token, they refuse, or answer 200 and leave things out.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::timeout;

use super::Account;
use super::client::address::CloudAddress;
use super::client::lockout::Guards;
use super::client::session::{Scope, Session, User};
use super::client::transport::{Clients, Transport};
use super::inventory::Reader;
use super::tenancy::Domain;
use super::tenancy::keystone::Keystone;
use crate::domain::region::IdentityPolicy;
use crate::ports::{CloudError, Tenancy};
use crate::telemetry::metrics::Metrics;

/// How long the listings wait for a Keystone that hangs.
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

static CLIENTS: LazyLock<Clients> = LazyLock::new(Clients::default);
/// One for the whole process, so that Regions which share a wrong password try it only once.
static GUARDS: LazyLock<Guards> = LazyLock::new(Guards::default);

/// A cloud, for listing and for making identities. It logs in on first use.
pub struct Connection {
    pub reader: Reader,
    pub tenancy: Arc<dyn Tenancy>,
    address: CloudAddress,
    /// The account's fingerprint.
    account: String,
}

impl Connection {
    pub fn new(
        address: &CloudAddress,
        account: &Account,
        metrics: Arc<Metrics>,
    ) -> Result<Self, CloudError> {
        let (keystone, in_project) = sessions(address, account, metrics)?;
        Ok(Self {
            reader: Reader::new(in_project.clone()),
            tenancy: Arc::new(Domain::new(keystone, in_project)),
            address: address.clone(),
            account: account.fingerprint(),
        })
    }

    pub(super) fn is_for(&self, address: &CloudAddress, account: &Account) -> bool {
        self.address == *address && self.account == account.fingerprint()
    }

    /// Fails with whatever would keep a new identity from being created.
    pub(super) async fn probe(&self, policy: &IdentityPolicy) -> Result<(), CloudError> {
        policy.check_roles().map_err(CloudError::Refused)?;
        let silent = || format!("Keystone did not answer in {} s", PROBE_TIMEOUT.as_secs());
        let probed = timeout(PROBE_TIMEOUT, self.tenancy.probe(policy)).await;
        probed.unwrap_or_else(|_| Err(CloudError::Unreachable(silent())))
    }
}

/// The account's two sessions: in its domain, and in its project.
pub(super) fn sessions(
    address: &CloudAddress,
    account: &Account,
    metrics: Arc<Metrics>,
) -> Result<(Keystone, Arc<Session>), CloudError> {
    let transport =
        Transport::new(address.clone(), account.certificate.as_ref(), &CLIENTS, metrics)?;
    let user = User {
        id: account.user_id.clone(),
        password: account.password.clone(),
        guard: Some(GUARDS.of(address, account)),
    };
    let domain_id = account.domain_id.clone();
    let manager =
        Arc::new(Session::new(Arc::new(transport), user, Scope::Domain(domain_id.clone())));
    let in_project = Arc::new(manager.in_project(account.project_id.clone()));
    Ok((Keystone { session: manager, domain_id }, in_project))
}
