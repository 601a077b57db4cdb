//! Who is calling, and what they may do.

use std::collections::BTreeSet;

use serde::Deserialize;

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
}

impl Caller {
    /// An administrator that no authenticator vouches for.
    pub fn admin(name: &str) -> Self {
        Self { name: name.to_owned(), role: Some(Role::Admin), organizations: BTreeSet::new() }
    }

    /// Whether the caller holds `role` or a higher one.
    pub fn holds(&self, role: Role) -> bool {
        self.role >= Some(role)
    }

    /// Whether the caller may see and change an identity of `owner`.
    pub fn manages(&self, owner: &str) -> bool {
        self.holds(Role::Admin) || self.holds(Role::Provisioner) && self.name == owner
    }

    /// Whether a region with this audience exists, as far as the caller can tell.
    pub fn sees(&self, audience: &Audience) -> bool {
        self.holds(Role::Admin)
            || match audience {
                Audience::Everyone => true,
                Audience::Organizations(allowed) => !allowed.is_disjoint(&self.organizations),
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
}
