//! Who is calling, and what they may do.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::identity::Identity;
use super::region::Meta;

/// Each role includes the ones before it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::FromRepr,
    Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
pub enum Role {
    /// Reads the catalog.
    Viewer,
    /// Also manages its own identities.
    Provisioner,
    /// Does everything.
    Admin,
}

/// An authenticated caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    /// The name that owns the caller's identities.
    pub name: String,
    /// The highest role held, if any.
    pub role: Option<Role>,
    /// The organizations that the caller belongs to.
    pub organizations: BTreeSet<String>,
    /// Those of them whose identities it manages.
    pub provisions_for: BTreeSet<String>,
    /// The regions whose cluster proxy it may use, or `*`.
    pub proxy_regions: BTreeSet<String>,
    /// They are kept only for that proxy.
    pub groups: Vec<String>,
    /// Set for a hub, and for those that it acts for.
    pub via: Option<Via>,
}

/// The hub that a caller comes through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Via {
    /// The hub's user name.
    pub hub: String,
    /// Whether the caller manages every identity that was made through the hub.
    pub manages_all: bool,
}

/// A caller lacks the role that a request needs.
#[derive(Debug, thiserror::Error)]
#[error("this needs the {0} role, which comes from a binding or from the group regiond:{0}")]
pub struct MissingRole(Role);

impl Caller {
    pub fn require(&self, role: Role) -> Result<(), MissingRole> {
        self.holds(role).then_some(()).ok_or(MissingRole(role))
    }

    /// An administrator that no authenticator vouches for.
    pub fn admin(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            role: Some(Role::Admin),
            organizations: BTreeSet::new(),
            provisions_for: BTreeSet::new(),
            proxy_regions: BTreeSet::new(),
            groups: Vec::new(),
            via: None,
        }
    }

    /// The caller `name` of a hub. Whatever it is there, here it is a provisioner in the regions
    /// that the hub is offered.
    pub fn through(hub: &str, name: &str, manages_all: bool) -> Self {
        let via = Some(Via { hub: hub.to_owned(), manages_all });
        Self { role: Some(Role::Provisioner), via, ..Self::admin(name) }
    }

    /// The user name of the hub that it comes through.
    pub fn hub(&self) -> Option<&str> {
        self.via.as_ref().map(|via| via.hub.as_str())
    }

    /// Its name in the records that it owns. A release that knows no hubs then gives them to nobody.
    pub fn as_owner(&self) -> String {
        self.hub().map_or_else(|| self.name.clone(), |hub| format!("peer:{hub}:{}", self.name))
    }

    /// Whether the caller holds `role` or a higher one.
    pub fn holds(&self, role: Role) -> bool {
        self.role >= Some(role)
    }

    /// Whether the caller may see and change an identity. An organization's has no other owner.
    pub fn manages(&self, identity: &Identity) -> bool {
        let (organization, hub) = (identity.organization.as_deref(), identity.peer.as_deref());
        self.manages_for(organization, identity.owner_name(), hub)
    }

    /// The same, for anything that belongs to an organization or else to an owner.
    pub fn manages_for(&self, organization: Option<&str>, owner: &str, hub: Option<&str>) -> bool {
        let is_own = organization.map_or(self.name == owner, |it| self.provisions_for.contains(it));
        self.reaches(is_own && self.holds(Role::Provisioner), hub)
    }

    /// Whether the caller may see the usage of an identity, from a time when it had `organization`.
    pub fn sees_usage(&self, organization: Option<&str>, owner: &str, hub: Option<&str>) -> bool {
        self.reaches(
            organization.map_or(self.name == owner, |it| self.organizations.contains(it)),
            hub,
        )
    }

    /// Whether the caller may know of an organization: one of `hub`'s, or else one of ours.
    pub fn is_member_of(&self, organization: &str, hub: Option<&str>) -> bool {
        self.reaches(self.organizations.contains(organization), hub)
    }

    /// Names from different hubs are unrelated.
    fn reaches(&self, is_own: bool, hub: Option<&str>) -> bool {
        self.holds(Role::Admin) || (is_own || self.may_assign()) && self.hub() == hub
    }

    /// Whether it is an admin, here or at the hub that it comes through.
    pub fn may_assign(&self) -> bool {
        self.holds(Role::Admin) || self.via.as_ref().is_some_and(|via| via.manages_all)
    }

    /// Whether a region exists, as far as the caller can tell.
    pub fn sees(&self, region: &Meta) -> bool {
        self.hub().is_some_and(|hub| region.sharing.peers.contains(hub))
            || self.belongs_to(&region.audience)
    }

    /// Whether it may use the cluster proxy of a region that it sees. No role gives that.
    pub fn may_proxy(&self, region: &Meta) -> bool {
        match self.via {
            Some(_) => region.sharing.proxy,
            None => self.proxy_regions.contains("*") || self.proxy_regions.contains(&region.id),
        }
    }

    /// A hub belongs to none.
    pub fn belongs_to(&self, audience: &Audience) -> bool {
        match audience {
            _ if self.via.is_some() => false,
            Audience::Everyone => true,
            Audience::Organizations(allowed) => {
                self.holds(Role::Admin) || !allowed.is_disjoint(&self.organizations)
            }
        }
    }
}

/// Who may know of a region. Administrators always may.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Every caller with a role.
    Everyone,
    /// Members of these organizations.
    Organizations(BTreeSet<String>),
}

impl Audience {
    /// The audience of a region whose own rule cannot be read.
    pub const ADMINS: Self = Self::Organizations(BTreeSet::new());

    /// Whether an organization may have new identities in such a region.
    pub fn includes(&self, organization: &str) -> bool {
        match self {
            Self::Everyone => true,
            Self::Organizations(allowed) => allowed.contains(organization),
        }
    }
}
