//! What a project can hold. Keystone deletes none of it with the project, and nobody can log in to
//! the project afterwards, so it has to go first.
//!
//! Each kind of resource is one [`Kind`]. A service's file lists its kinds in the order of their
//! removal, so a new kind is an addition to that one file.

mod api;
mod cinder;
mod contents;
mod glance;
mod neutron;
mod nova;
mod octavia;
mod report_only;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use self::api::{ProjectApi, Record};
pub use self::contents::Contents;
use crate::domain::deletion::{Class, Holder, Item, Obstacle, Resource};
use crate::domain::units::later;
use crate::ports::CloudError;
use crate::provider::openstack::client::call::{Error, Service, parse_time};

/// One kind of resource.
#[async_trait]
pub trait Kind: Sync {
    /// Its `kind` in replies.
    fn name(&self) -> &'static str;

    /// All that the project holds of it in one region, each with what makes it block, if anything.
    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error>;

    /// Returns once the resource is gone, or if it already was.
    async fn remove(&self, _: &ProjectApi, _id: &str) -> Result<(), Error> {
        Err(CloudError::Refused(format!("regiond removes no {}", self.name())).into())
    }

    /// Whether several can be removed at once, rather than in the order of their list.
    fn is_independent(&self) -> bool {
        true
    }

    /// A resource of this kind, which nothing holds on to. The survey fills in its region.
    fn found(&self, record: &Record, class: Class) -> Resource {
        let (id, name) = (record.id.clone(), record.text("name").to_owned());
        let item = Item { kind: self.name().to_owned(), id, name, region: String::new() };
        Resource { item, class, obstacle: None, needs: Vec::new(), serves: Vec::new() }
    }
}

/// Each service with its kinds.
pub type Kinds = Vec<(Service, &'static [&'static dyn Kind])>;

/// What belongs to a project. A service comes before those whose resources it holds on to.
pub fn project_kinds() -> Kinds {
    let mut kinds = vec![
        (Service::Octavia, octavia::KINDS),
        (Service::Nova, nova::KINDS),
        (Service::Cinder, cinder::KINDS),
        (Service::Glance, glance::KINDS),
        (Service::Neutron, neutron::KINDS),
    ];
    kinds.extend(report_only::SERVICES);
    kinds
}

/// What belongs to a user.
pub fn user_kinds() -> Kinds {
    vec![(Service::Nova, nova::USER_KINDS)]
}

/// An obstacle that only someone else can clear.
fn obstacle(reason: impl Into<String>) -> Obstacle {
    Obstacle { reason: reason.into(), cleared_by: None }
}

/// For a resource that is in the middle of a change: an obstacle, if that has lasted too long for
/// a removal to wait it out.
fn obstacle_if_stuck(record: &Record) -> Option<Obstacle> {
    const LONGEST_CHANGE: Duration = Duration::from_mins(10);
    const REASON: &str = "it has been busy for over ten minutes, so wait for that to end, or have \
        a cloud admin reset it";
    let since =
        ["updated_at", "created_at"].into_iter().find_map(|it| parse_time(record.text(it)))?;
    (later(since, LONGEST_CHANGE) < Timestamp::now()).then(|| obstacle(REASON))
}

/// An obstacle, unless `holder` is in the project too.
fn obstacle_unless(holder: Holder, reason: impl Into<String>) -> Obstacle {
    Obstacle { reason: reason.into(), cleared_by: Some(holder) }
}
