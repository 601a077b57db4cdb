//! A cloud, as the place where identities are made.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use secrecy::SecretString;

use super::ServerRecords;
use crate::domain::deletion::{Item, Resource};
use crate::domain::gpu::Descriptor;
use crate::domain::gpu_limits::ClassLimits;
use crate::domain::health::State;
use crate::domain::identity::{Credential, Identity, Mark, Part, Realm, Tag};
use crate::domain::network::{Network, NetworkPolicy};
use crate::domain::quota::{QuotaChange, Quotas};
use crate::domain::region::{IdentityPolicy, WantedRole};
use crate::domain::suspension::{Selection, TtlChange};

/// A region in which identities can be made.
#[derive(Clone)]
pub struct Cloud {
    pub tenancy: Arc<dyn Tenancy>,
    pub settings: Arc<TenancySettings>,
}

/// What a Region says of its identities.
pub struct TenancySettings {
    pub identities: IdentityPolicy,
    pub networks: NetworkPolicy,
    pub gpu_descriptors: Vec<Descriptor>,
    /// Changes whenever the files that were issued earlier no longer lead to the cloud.
    pub address_version: String,
}

/// A failed cloud call. The message is safe to show and to store.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CloudError {
    /// The cloud said no, and will again until someone changes something.
    #[error("{0}")]
    Refused(String),
    /// The same, because of who asked.
    #[error("{0}")]
    Denied(String),
    /// There was no clear answer. The call may have taken effect, or still may.
    #[error("{0}")]
    Unavailable(String),
    /// The same, with no answer at all.
    #[error("{0}")]
    Unreachable(String),
}

impl CloudError {
    /// Whether the call is known to have had no effect, and would have none if it were repeated.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Denied(_))
    }

    /// What it says of the region, as the outcome of a probe.
    pub fn health(&self) -> State {
        match self {
            Self::Denied(_) => State::CredentialsRefused,
            Self::Unreachable(_) => State::Unreachable,
            Self::Refused(_) | Self::Unavailable(_) => State::Unhealthy,
        }
    }

    /// Says where it happened.
    pub fn within(mut self, place: &str) -> Self {
        let (Self::Refused(cause)
        | Self::Denied(cause)
        | Self::Unavailable(cause)
        | Self::Unreachable(cause)) = &mut self;
        *cause = format!("{place}: {cause}");
        self
    }

    /// Adds what to do about a refusal.
    pub fn advise(mut self, fix: &str) -> Self {
        if let Self::Refused(cause) | Self::Denied(cause) = &mut self {
            *cause = format!("{cause}; {fix}");
        }
        self
    }
}

/// Makes and removes identities' parts in a cloud.
///
/// Every call can be repeated. IDs come only from calls that checked the identity's [`Mark`].
#[async_trait]
pub trait Tenancy: Send + Sync {
    /// Where new identities are made.
    async fn realm(&self) -> Result<Realm, CloudError>;
    /// Whether this is where an identity was made, perhaps under a new address or name.
    async fn holds(&self, mark: &Mark, identity: &Identity) -> Result<bool, CloudError>;

    /// Refuses a service account that could not make an identity, or could not delete it again.
    async fn check_account(&self) -> Result<(), CloudError>;
    /// Whether an identity could be created now. It tries the password afresh.
    async fn probe(&self, policy: &IdentityPolicy) -> Result<(), CloudError>;
    /// Makes the next probe take nothing from earlier ones, because a creation failed.
    fn distrust_probe(&self);

    /// Looks roles up by name, leaving out optional ones that do not exist.
    async fn resolve_roles(&self, wanted: &[WantedRole]) -> Result<Vec<CloudRole>, CloudError>;
    /// Looks at a project that an admin wants adopted. The inner error says why it cannot be.
    async fn adoptable(&self, project_id: &str) -> Result<Result<Adoptable, String>, CloudError>;
    /// Takes the mark off a part, and changes nothing else of it.
    async fn unmark(&self, part: Part, id: &str, mark: &Mark) -> Result<(), CloudError>;
    /// Creates or adopts the project, and returns its ID.
    async fn ensure_project(&self, mark: &Mark, identity: &Identity) -> Result<String, CloudError>;
    /// Creates or adopts the user, with a fresh password.
    async fn ensure_user(&self, mark: &Mark) -> Result<Login, CloudError>;
    /// Replaces a user's password, which ends its tokens but not its credentials.
    async fn reset_password(&self, user_id: &str) -> Result<Login, CloudError>;
    /// Grants roles, and returns the names of those that the cloud allowed.
    async fn grant(
        &self,
        project_id: &str,
        user_id: &str,
        roles: &[CloudRole],
    ) -> Result<Vec<String>, CloudError>;
    /// Replaces the copies of an identity's tags on its project, and leaves other tags there.
    async fn retag(
        &self,
        project_id: &str,
        mark: &Mark,
        old: &[Tag],
        new: &[Tag],
    ) -> Result<(), CloudError>;
    /// Sets quotas in every region of the catalog. It fails unless each then reads back as set.
    async fn set_quotas(&self, project_id: &str, quotas: Quotas) -> Result<(), CloudError>;
    /// Returns a project to the cloud's default quotas, but for `kept`.
    async fn reset_quotas(&self, project_id: &str, kept: Quotas) -> Result<(), CloudError>;
    /// Where the project's quotas are not `expected`.
    async fn quota_changes(
        &self,
        project_id: &str,
        expected: Quotas,
    ) -> Result<Vec<QuotaChange>, CloudError>;
    /// Sets those of the limits that the cloud takes. Returns why Nova will not enforce the whole
    /// quota, unless it was seen that it will.
    async fn limit_gpus(
        &self,
        project_id: &str,
        limits: &ClassLimits,
    ) -> Result<Option<String>, CloudError>;
    /// The same answer, for limits that were set earlier.
    async fn check_gpu_limits(
        &self,
        project_id: &str,
        limits: &ClassLimits,
    ) -> Result<Option<String>, CloudError>;
    fn server_records(&self, project_id: &str) -> Box<dyn ServerRecords>;
    /// Acts as an identity's own user. With no project, it can only list and delete credentials.
    fn sign_in(&self, login: Login, project_id: Option<&str>) -> Box<dyn Tenant>;

    /// Finds a part of an identity: by its recorded ID, or by name if it has none.
    async fn find(
        &self,
        part: Part,
        mark: &Mark,
        recorded: Option<&str>,
    ) -> Result<Option<Found>, CloudError>;
    /// Every marked project and user in the domain, whichever installation made it.
    async fn survey(&self) -> Result<Vec<TaggedResource>, CloudError>;

    /// Notes a changed `ttl` on the identity's user.
    async fn publish_ttl(
        &self,
        user_id: &str,
        mark: &Mark,
        change: TtlChange,
    ) -> Result<(), CloudError>;
    /// The last such note. `None` also if the user is gone.
    async fn published_ttl(&self, user_id: &str) -> Result<Option<TtlChange>, CloudError>;

    async fn set_enabled(&self, part: Part, id: &str, enabled: bool) -> Result<(), CloudError>;
    /// Waits until a login is safe from the revocation of tokens that disabling has just caused.
    async fn outwait_revocation(&self);
    /// Lets the service account into a project, without disturbing the project's user.
    async fn enter(
        &self,
        project_id: &str,
        roles: &[CloudRole],
    ) -> Result<Box<dyn ProjectAccess>, CloudError>;
    /// Removes Nova's record of a project's quotas, where the cloud's policy allows it.
    async fn clear_quotas(&self, project_id: &str) -> Result<(), CloudError>;
    /// Reaches what belongs to a user rather than to its project, which is its key pairs.
    ///
    /// It enables the user, so its project must be gone, and its credentials with it.
    async fn enter_as_user(
        &self,
        mark: &Mark,
        user_id: &str,
    ) -> Result<Box<dyn ProjectAccess>, CloudError>;
    /// Succeeds if the part is already gone.
    async fn delete(&self, part: Part, id: &str, mark: &Mark) -> Result<(), CloudError>;
}

/// What only an identity's own user can do.
#[async_trait]
pub trait Tenant: Send + Sync {
    /// The names of its roles, with those that they imply.
    async fn roles(&self) -> Result<Vec<String>, CloudError>;
    /// Those that its project can use.
    async fn external_networks(&self) -> Result<Vec<Network>, CloudError>;
    /// Leaves exactly one server group of this name, and returns its ID.
    async fn ensure_server_group(&self, name: &str, policy: &str) -> Result<String, CloudError>;
    /// Makes an application credential. It is not repeatable, as the secret is shown only once.
    async fn issue_credential(
        &self,
        name: &str,
        expires: Option<Timestamp>,
        external_network_id: Option<&str>,
    ) -> Result<Issued, CloudError>;
    /// The credentials that the cloud has. It keeps no creation time, so each is given `created`.
    async fn credentials(&self, created: Timestamp) -> Result<Vec<Credential>, CloudError>;
    /// Deletes credentials. A name counts as an ID.
    async fn delete_credentials(&self, doomed: &Selection) -> Result<(), CloudError>;
}

/// Access to what an identity holds in the cloud's services.
#[async_trait]
pub trait ProjectAccess: Send + Sync {
    /// All that the project holds in every region, in the order of removal. It changes nothing.
    async fn survey(&self) -> Result<Vec<Resource>, CloudError>;
    /// Removes things that a survey found, and adds each to `removed` once it is gone.
    async fn remove(&self, doomed: &[Item], removed: &mut Vec<Item>) -> Result<(), CloudError>;
    /// The project's, read with this access. A user has none.
    fn server_records(&self) -> Option<Box<dyn ServerRecords>>;
    /// Undoes what was set up for the access.
    async fn leave(&self) -> Result<(), CloudError>;
}

/// A project in the domain that nothing in the cloud keeps from being adopted.
pub struct Adoptable {
    pub name: String,
    pub mark: Option<Mark>,
}

/// A role that exists in the cloud.
#[derive(Clone, Debug)]
pub struct CloudRole {
    pub id: String,
    pub wanted: WantedRole,
}

/// A user's password, for as long as one operation needs it.
#[derive(Debug)]
pub struct Login {
    pub user_id: String,
    pub password: SecretString,
}

/// A new credential, as the files that a workload reads.
#[derive(Debug)]
pub struct Issued {
    pub id: String,
    pub clouds_yaml: SecretString,
    /// For the OpenStack cloud controller manager.
    pub cloud_conf: SecretString,
    pub ca_bundle: Option<String>,
}

/// What Keystone holds of one identity.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeystoneObjects {
    pub project: Option<Found>,
    pub user: Option<Found>,
}

/// A project or a user that is provably ours.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub id: String,
    pub enabled: bool,
}

/// A marked project or user, as a survey lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaggedResource {
    pub mark: Mark,
    pub part: Part,
    pub found: Found,
}
