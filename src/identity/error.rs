//! Why an operation on an identity failed.

use std::time::Duration;

use super::Overload;
use crate::catalog::Unusable;
use crate::domain::deletion::{Blocker, explain};
use crate::domain::identity::{MAX_CREDENTIALS, Part, Realm};
use crate::domain::network::NONE_SELECTED;
use crate::domain::organization::OrganizationError;
use crate::domain::quota::QuotaError;
use crate::domain::taint::Taint;
use crate::ports::{CloudError, DeliveryError, StoreError};
use crate::usage;

/// Every message names the cause and the fix, and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    InvalidRequest(String),
    #[error("this region has no such identity; list its identities to see those that are yours")]
    UnknownIdentity,
    #[error("this identity has no such credential; list its credentials to see those that it has")]
    UnknownCredential,
    #[error("this region has no such orphan; its drift report lists those that it has")]
    UnknownOrphan,
    #[error("this Idempotency-Key was used for a different request; use a new key")]
    KeyReused,
    #[error("the identity's creation has not finished; retry it with its Idempotency-Key")]
    Unfinished,
    #[error("the identity is being deleted; create another")]
    BeingDeleted,
    #[error("the identity has expired; create another")]
    Expired,
    #[error("this identity's credential goes to its Secret; delete the Secret to have a new one")]
    Declared,
    #[error("a manifest asks for this identity; change it there")]
    SetByManifest,
    #[error("the identity is suspended, and gets no new credential; resume it first")]
    Suspended,
    #[error("the identity's manifest suspends it; remove spec.suspend first")]
    SuspendedByManifest,
    #[error("the identity already has {MAX_CREDENTIALS} credentials; revoke one first")]
    TooManyCredentials,
    #[error("the identity's {0} is gone from the cloud; delete the identity and create another")]
    Gone(Part),
    #[error(
        "the identity's {0} is disabled in Keystone, so none of its credentials works; enable it \
         first, or delete the identity with ?force=true"
    )]
    Disabled(Part),
    #[error("{}", explain(.0))]
    Blocked(Vec<Blocker>),
    #[error("only an admin can {0}")]
    AdminOnly(&'static str),
    #[error("only an admin of the regiond that manages the cloud can {0}")]
    SiteAdminOnly(&'static str),
    #[error("that project belongs to {0}; release it there first")]
    ProjectTaken(String),
    #[error(
        "the identity's servers are changing, so its GPUs cannot be counted; try again when that is over"
    )]
    ServersChanging,
    #[error("a claim is bound to this identity; delete the claim with reclaimPolicy: Retain first")]
    Claimed,
    #[error("there is no Region {0}; apply it, or correct spec.region")]
    UnknownRegion(String),
    #[error("the Region is being deleted, and takes no new identities; use another")]
    RegionDeleting,
    #[error("the region has the taint {0}; use another region, or add a toleration")]
    Tainted(Taint),
    #[error(
        "this hub has reached its cap of {0} identities here; delete one, or ask the site for more"
    )]
    CapReached(u32),
    #[error("the Region {0} was removed and its records are kept; restore it to manage them")]
    RegionRemoved(String),
    #[error(
        "the identity was made in {made_in}, but its Region now manages {managing}; \
         point the Region back to manage it"
    )]
    RegionMoved { made_in: Realm, managing: Realm },
    #[error("{NONE_SELECTED}")]
    NoExternalNetwork,
    #[error("each caller may create {per_minute} identities a minute; try again shortly")]
    TooManyCreations { per_minute: u32, wait: Duration },
    #[error("another change to this identity is still under way; try again shortly")]
    Busy,
    #[error("the change lost its Lease, and may have partly taken effect; try again to finish it")]
    Interrupted,
    #[error(transparent)]
    Overload(#[from] Overload),
    #[error("the change stopped on an internal fault; try again, and report it if it repeats")]
    Crashed,
    #[error(transparent)]
    Organization(#[from] OrganizationError),
    #[error(transparent)]
    Region(#[from] Unusable),
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Delivery(#[from] DeliveryError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    pub const ABANDON_FORBIDDEN: Self = Self::SiteAdminOnly("abandon what a project holds");
    pub const ADOPTION_FORBIDDEN: Self = Self::SiteAdminOnly("adopt a project");
    pub const RELEASE_FORBIDDEN: Self = Self::SiteAdminOnly("release an identity");

    /// Whether something broke, rather than the request being refused.
    pub fn is_failure(&self) -> bool {
        matches!(
            self,
            Self::Cloud(_)
                | Self::Store(_)
                | Self::Region(_)
                | Self::Delivery(_)
                | Self::Organization(OrganizationError::Unreadable { .. })
                | Self::Interrupted
                | Self::Crashed
        )
    }
}

impl From<usage::Error> for Error {
    fn from(error: usage::Error) -> Self {
        match error {
            usage::Error::Cloud(cause) => cause.into(),
            usage::Error::Region(cause) => cause.into(),
            usage::Error::Store(cause) => cause.into(),
        }
    }
}

impl From<QuotaError> for Error {
    fn from(error: QuotaError) -> Self {
        Self::InvalidRequest(error.to_string())
    }
}
