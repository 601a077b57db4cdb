//! Who a caller is at a cluster, when it comes through the proxy.

use super::access::Caller;

/// Kubernetes gives powers of their own to the names that start with this.
const RESERVED: &str = "system:";

/// What the cluster's RBAC decides on.
#[derive(Debug, PartialEq, Eq)]
pub struct ClusterUser {
    pub name: String,
    pub groups: Vec<String>,
}

/// A caller whose name a cluster would take for something else.
#[derive(Debug, thiserror::Error)]
#[error(
    "your user name cannot be used at a cluster: it starts with system:, or has spaces at an end or \
     control characters; use a token with another name"
)]
pub struct UnfitName;

impl ClusterUser {
    /// A hub could name anyone, so its callers and their groups get the prefix `peer:HUB:`.
    pub fn of(caller: &Caller) -> Result<Self, UnfitName> {
        let prefix = caller.hub().map(|hub| format!("peer:{hub}:")).unwrap_or_default();
        let passed_on = |name: &String, allowed: &str| {
            // A header loses the spaces at its ends, which could uncover a reserved name.
            let is_exact =
                !name.is_empty() && name.trim() == name && !name.contains(char::is_control);
            let is_allowed = !name.starts_with(RESERVED) || name.starts_with(allowed);
            (is_exact && is_allowed).then(|| format!("{prefix}{name}"))
        };
        let groups = caller.groups.iter();
        Ok(Self {
            name: passed_on(&caller.name, "system:serviceaccount:").ok_or(UnfitName)?,
            groups: groups.filter_map(|group| passed_on(group, "system:serviceaccounts")).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_groups(caller: Caller, groups: &[&str]) -> Caller {
        Caller { groups: groups.iter().map(|&group| group.to_owned()).collect(), ..caller }
    }

    #[test]
    fn no_spelling_of_a_reserved_group_is_passed_on() {
        let groups = [
            "ml",
            "system:masters",
            " system:masters",
            "system:masters\t",
            "a\nImpersonate-Group: system:masters",
            "system:nodes",
            "system:authenticated",
            "",
            "system:serviceaccounts:a",
        ];
        let user = ClusterUser::of(&in_groups(Caller::admin("ann"), &groups)).unwrap();
        assert_eq!(user.groups, ["ml", "system:serviceaccounts:a"]);
    }

    #[test]
    fn only_people_and_service_accounts_can_be_impersonated() {
        for name in ["", " ", "system:kube-controller-manager", " system:node:a", "a\r"] {
            assert!(ClusterUser::of(&Caller::admin(name)).is_err(), "{name:?}");
        }
        for name in ["oidc:zoë", "Ann Lee", "system:serviceaccount:a:b"] {
            assert_eq!(ClusterUser::of(&Caller::admin(name)).unwrap().name, name);
        }
    }

    #[test]
    fn a_hub_cannot_name_one_of_the_sites_own() {
        let caller = in_groups(Caller::through("london", "ann", true), &["kubeadm:cluster-admins"]);
        let ClusterUser { name, groups } = ClusterUser::of(&caller).unwrap();
        assert_eq!(name, "peer:london:ann");
        assert_eq!(groups, ["peer:london:kubeadm:cluster-admins"]);
    }
}
