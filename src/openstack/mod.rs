//! A thin client for OpenStack's services.
//!
//! Each cloud needs two tokens. Only a domain token may manage projects and users, and with one
//! the other services refuse, or worse, answer 200 and leave things out.

mod bootstrap;
mod call;
mod client_config;
mod clouds_yaml;
mod diagnose;
mod endpoints;
mod hypervisors;
mod inventory;
mod keystone;
mod limits;
mod lockout;
mod marks;
mod operator;
mod os_cloud;
mod paging;
mod placement;
pub mod policy;
mod project_access;
mod quotas;
mod readiness;
mod resources;
mod session;
mod tenancy;
mod tenant;
mod throttle;
mod transport;
mod trust;
mod user_access;

use std::sync::Arc;

pub use self::bootstrap::{Bootstrap, Step};
use self::keystone::Keystone;
use self::lockout::Guards;
pub use self::operator::Operator;
pub use self::os_cloud::OsCloud;
use self::session::{Scope, Session, User};
use self::transport::{Clients, Transport};
use crate::domain::region::{Account, Site};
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
        site: &Site,
        account: &Account,
    ) -> Result<(Keystone, Arc<Session>), CloudError> {
        let transport = Arc::new(Transport::new(
            site.clone(),
            account.certificate.as_ref(),
            &self.clients,
            self.metrics.clone(),
        )?);
        let user = User {
            id: account.user_id.clone(),
            password: account.password.clone(),
            guard: Some(self.guards.of(site, account)),
        };
        let domain_id = account.domain_id.clone();
        let manager = Arc::new(Session::new(transport, user, Scope::Domain(domain_id.clone())));
        let reader = Arc::new(manager.in_project(account.project_id.clone()));
        Ok((Keystone { session: manager, domain_id }, reader))
    }
}

impl Connector for OpenStack {
    fn connect(&self, site: &Site, account: &Account) -> Result<Cloud, CloudError> {
        let (keystone, reader) = self.sessions(site, account)?;
        Ok(Cloud {
            inventory: Arc::new(inventory::Reader::new(reader.clone())),
            tenancy: Arc::new(tenancy::Domain::new(keystone, reader)),
        })
    }
}
