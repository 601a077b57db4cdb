//! Organizations: whom an identity belongs to, and whose namespace a claim is in.

use std::collections::BTreeMap;

use super::access::{Caller, Role};
use super::limits::Limits;
use super::text::{enumerate, excerpt};

/// An `Organization` resource, checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Organization {
    pub name: String,
    pub namespaces: Vec<String>,
    /// An error if the resource is not valid. Its limits are then unknown, rather than absent.
    pub limits: Result<Limits, String>,
}

/// All the Organizations. An organization that bindings name need not have one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Directory {
    pub organizations: BTreeMap<String, Organization>,
    /// Why there may be more.
    pub doubt: Option<String>,
}

/// Why an identity cannot be given to an organization.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OrganizationError {
    #[error("you are not a provisioner of the organization {:?}; ask for a binding", excerpt(.0))]
    NotMember(String),
    #[error("there is no Organization {:?}; apply it, or correct the name", excerpt(.0))]
    Unknown(String),
    #[error("say which organization it is for, as one of those that you provision for: {0}")]
    Ambiguous(String),
    #[error("the limits of the organization {name} are not known: {cause}")]
    Unreadable { name: String, cause: String },
    #[error("{0}")]
    LimitReached(String),
}

impl Directory {
    /// Before anything is known.
    pub fn unread() -> Self {
        Self::in_doubt("the Organizations are still being read".to_owned())
    }

    pub fn in_doubt(doubt: String) -> Self {
        Self { organizations: BTreeMap::new(), doubt: Some(doubt) }
    }

    pub fn new(all: impl IntoIterator<Item = Organization>) -> Self {
        Self {
            organizations: all.into_iter().map(|it| (it.name.clone(), it)).collect(),
            doubt: None,
        }
    }

    /// `None` for an organization that has no resource.
    pub fn limits(&self, name: &str) -> Result<Option<&Limits>, OrganizationError> {
        let limits = match self.organizations.get(name) {
            Some(organization) => organization.limits.as_ref().map(Some),
            None => self.doubt.as_ref().map_or(Ok(None), Err),
        };
        limits.map_err(|cause| OrganizationError::Unreadable {
            name: excerpt(name),
            cause: cause.clone(),
        })
    }

    /// The organization that a caller's new identity belongs to.
    pub fn choose(
        &self,
        caller: &Caller,
        asked: Option<&str>,
    ) -> Result<Option<String>, OrganizationError> {
        if let Some(asked) = asked {
            return self.check_choice(caller, asked).map(|()| Some(asked.to_owned()));
        }
        if caller.provisions_for.len() == 1 {
            return Ok(caller.provisions_for.first().cloned());
        }
        // A hub has applied its own limits.
        if !caller.holds(Role::Admin) && caller.via.is_none() {
            for name in &caller.organizations {
                if self.limits(name)?.is_some() {
                    let choices = enumerate(&Vec::from_iter(&caller.provisions_for));
                    return Err(match choices.is_empty() {
                        true => OrganizationError::NotMember(name.clone()),
                        false => OrganizationError::Ambiguous(choices),
                    });
                }
            }
        }
        Ok(None)
    }

    pub fn check_choice(&self, caller: &Caller, name: &str) -> Result<(), OrganizationError> {
        match caller.via {
            _ if caller.provisions_for.contains(name) => Ok(()),
            _ if !caller.may_assign() => Err(OrganizationError::NotMember(name.to_owned())),
            None if self.limits(name)?.is_none() => {
                Err(OrganizationError::Unknown(name.to_owned()))
            }
            _ => Ok(()),
        }
    }

    /// The same as [`Directory::owner_of`], for a caller.
    pub fn organization_of(&self, namespace: &str) -> Result<Option<&str>, OrganizationError> {
        let name = format!("of the namespace {namespace}");
        self.owner_of(namespace).map_err(|cause| OrganizationError::Unreadable { name, cause })
    }

    /// The one organization that lists a namespace. An error says why that cannot be told.
    pub fn owner_of(&self, namespace: &str) -> Result<Option<&str>, String> {
        let lists_it = |it: &&Organization| it.namespaces.iter().any(|listed| listed == namespace);
        match Vec::from_iter(self.organizations.values().filter(lists_it))[..] {
            [] => self.doubt.clone().map_or(Ok(None), Err),
            [only] => Ok(Some(&only.name)),
            _ => Err(format!(
                "several Organizations list the namespace {namespace}; an operator must leave one"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn directory() -> Directory {
        let organization = |name: &str, limits| Organization {
            name: name.to_owned(),
            namespaces: vec![name.to_owned(), "shared".to_owned()],
            limits,
        };
        Directory::new([
            organization("acme", Ok(Limits::default())),
            organization("bad", Err("a slip".into())),
        ])
    }

    fn member(of: &[&str]) -> Caller {
        let names = || of.iter().map(|&name| name.to_owned()).collect();
        Caller {
            role: Some(Role::Provisioner),
            organizations: names(),
            provisions_for: names(),
            ..Caller::admin("ann")
        }
    }

    #[test]
    fn a_member_of_a_declared_organization_never_gets_an_identity_outside_all() {
        use OrganizationError::*;
        let viewer = Caller { provisions_for: [].into(), ..member(&["acme"]) };
        for (caller, asked, expected) in [
            (member(&["acme"]), None, Ok(Some("acme"))),
            (member(&[]), None, Ok(None)),
            (member(&["x", "y"]), None, Ok(None)),
            (member(&["acme", "x"]), None, Err(Ambiguous("acme, x".into()))),
            (member(&["acme", "x"]), Some("x"), Ok(Some("x"))),
            (member(&["x"]), Some("acme"), Err(NotMember("acme".into()))),
            (viewer, None, Err(NotMember("acme".into()))),
            (Caller::admin("root"), Some("acme"), Ok(Some("acme"))),
            (Caller::admin("root"), Some("acne"), Err(Unknown("acne".into()))),
        ] {
            assert_eq!(
                directory().choose(&caller, asked),
                expected.map(|it| it.map(str::to_owned))
            );
        }
    }

    #[test]
    fn limits_that_cannot_be_read_are_never_taken_for_none() {
        assert_eq!(directory().limits("other"), Ok(None));
        assert!(directory().limits("bad").is_err());
        assert!(Directory::unread().limits("other").is_err());
        assert!(Directory::unread().choose(&member(&["x", "y"]), None).is_err());
    }

    #[test]
    fn a_namespace_that_two_list_belongs_to_neither() {
        assert_eq!(directory().owner_of("acme"), Ok(Some("acme")));
        assert_eq!(directory().owner_of("other"), Ok(None));
        assert!(directory().owner_of("shared").is_err());
    }
}
