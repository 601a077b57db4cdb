//! A thin client for OpenStack's services.
//!
//! Each cloud needs two tokens. Only a domain token may manage projects and users, and with one
//! the other services refuse, or worse, answer 200 and leave things out.

pub mod admin;
pub mod bootable;
pub mod builder;
pub mod capacity;
mod client;
mod explain;
mod inventory;
pub mod policy;
pub mod review;
pub mod settings;
mod tenancy;

use std::sync::Arc;

pub use self::admin::bootstrap::{Bootstrap, Step};
pub use self::admin::operator::Operator;
pub use self::admin::os_cloud::OsCloud;
use self::client::lockout::Guards;
use self::client::session::{Scope, Session, User};
use self::client::transport::{Clients, Transport};
use self::tenancy::keystone::Keystone;
use crate::domain::region::{Account, CloudAddress};
use crate::ports::{Cloud, CloudError, Connector};
use crate::telemetry::metrics::Metrics;

/// Opens OpenStack clouds.
pub struct OpenStack {
    clients: Clients,
    guards: Guards,
    metrics: Arc<Metrics>,
}

impl OpenStack {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { clients: Clients::default(), guards: Guards::default(), metrics }
    }

    /// The account's two sessions: in its domain, and in its project.
    fn sessions(
        &self,
        address: &CloudAddress,
        account: &Account,
    ) -> Result<(Keystone, Arc<Session>), CloudError> {
        let transport = Arc::new(Transport::new(
            address.clone(),
            account.certificate.as_ref(),
            &self.clients,
            self.metrics.clone(),
        )?);
        let user = User {
            id: account.user_id.clone(),
            password: account.password.clone(),
            guard: Some(self.guards.of(address, account)),
        };
        let domain_id = account.domain_id.clone();
        let manager = Arc::new(Session::new(transport, user, Scope::Domain(domain_id.clone())));
        let reader = Arc::new(manager.in_project(account.project_id.clone()));
        Ok((Keystone { session: manager, domain_id }, reader))
    }
}

impl Connector for OpenStack {
    fn connect(&self, address: &CloudAddress, account: &Account) -> Result<Cloud, CloudError> {
        let (keystone, reader) = self.sessions(address, account)?;
        Ok(Cloud {
            inventory: Arc::new(inventory::Reader::new(reader.clone())),
            tenancy: Arc::new(tenancy::Domain::new(keystone, reader)),
        })
    }
}
