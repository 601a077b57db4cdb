//! From who a token says a caller is, to what the caller may do.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::access::{Caller, Role};

/// What an authenticator vouches for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Principal {
    pub name: String,
    pub groups: Vec<String>,
    /// Only OIDC tokens have any.
    pub claims: Map<String, Value>,
}

impl Principal {
    /// Those who name groups at an OIDC issuer need not be regiond's operators.
    fn is_from_oidc(&self) -> bool {
        !self.claims.is_empty()
    }

    /// A claim's values as text, whether it holds one or a list.
    pub fn claim(&self, name: &str) -> Vec<String> {
        let claim = find_claim(&self.claims, name);
        let values = claim.and_then(Value::as_array).into_iter().flatten().chain(claim);
        values.filter_map(scalar).collect()
    }
}

/// The claim of this very name, or else the one that its dots lead to, as in `realm_access.roles`.
pub fn find_claim<'a>(claims: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let below = |(dot, _)| find_claim(claims.get(&name[..dot])?.as_object()?, &name[dot + 1..]);
    claims.get(name).or_else(|| name.match_indices('.').find_map(below))
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The operator's bindings. They only ever add to what a caller has.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Bindings {
    /// Whether the groups `regiond:ROLE` have their roles. They do unless this says otherwise, or
    /// an OIDC issuer names them.
    default_groups: Option<bool>,
    bindings: Vec<Binding>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Binding {
    users: Vec<String>,
    groups: Vec<String>,
    /// A principal needs all of them.
    claims: BTreeMap<String, String>,
    role: Option<Role>,
    organizations: Vec<String>,
    organizations_claim: Option<String>,
    /// The regions whose cluster proxy they may use, or `*`.
    proxy_regions: Vec<String>,
    /// Makes them hubs, and nothing else.
    peer: bool,
}

impl Binding {
    fn applies_to(&self, principal: &Principal) -> bool {
        let has_claim = |(name, value): (&String, _)| principal.claim(name).contains(value);
        self.users.contains(&principal.name)
            || self.groups.iter().any(|group| principal.groups.contains(group))
            || !self.claims.is_empty() && self.claims.iter().all(has_claim)
    }
}

impl Bindings {
    /// Refuses a binding that can have no effect, which is always a mistake.
    pub fn checked(self) -> Result<Self, String> {
        for (index, it) in self.bindings.iter().enumerate() {
            if it.users.is_empty() && it.groups.is_empty() && it.claims.is_empty() {
                return Err(format!("bindings[{index}] names nobody; add users, groups or claims"));
            }
            let gives_access = it.role.is_some()
                || !it.organizations.is_empty()
                || it.organizations_claim.is_some()
                || !it.proxy_regions.is_empty();
            if it.peer && gives_access {
                return Err(format!(
                    "bindings[{index}] is for hubs, which have no role, organizations or proxyRegions"
                ));
            }
            if !it.peer && !gives_access {
                return Err(format!(
                    "bindings[{index}] gives nothing; add a role, organizations or proxyRegions"
                ));
            }
        }
        Ok(self)
    }

    /// The highest role and all the organizations that a principal is given.
    pub fn resolve(&self, principal: &Principal) -> Caller {
        let has_defaults = self.default_groups != Some(false) && !principal.is_from_oidc();
        let groups = principal.groups.iter().filter(|_| has_defaults);
        let named = groups.filter_map(|group| group.strip_prefix("regiond:"));
        let mut is_hub = named.clone().any(|name| name == "peer");
        let mut role = named.filter_map(|name| name.parse().ok()).max();
        // A role that comes with organizations does not spread to those of another binding.
        let mut provisions_for_all = role >= Some(Role::Provisioner);
        let (mut organizations, mut provisions_for) = (BTreeSet::new(), BTreeSet::new());
        let mut proxy_regions = BTreeSet::new();
        for binding in self.bindings.iter().filter(|binding| binding.applies_to(principal)) {
            is_hub |= binding.peer;
            role = role.max(binding.role);
            proxy_regions.extend(binding.proxy_regions.iter().cloned());
            let claimed = binding.organizations_claim.iter().flat_map(|it| principal.claim(it));
            let own = Vec::from_iter(binding.organizations.iter().cloned().chain(claimed));
            if binding.role >= Some(Role::Provisioner) {
                provisions_for_all |=
                    binding.organizations.is_empty() && binding.organizations_claim.is_none();
                provisions_for.extend(own.iter().cloned());
            }
            organizations.extend(own);
        }
        if provisions_for_all {
            provisions_for.clone_from(&organizations);
        }
        let name = principal.name.clone();
        let groups = if proxy_regions.is_empty() { Vec::new() } else { principal.groups.clone() };
        match is_hub {
            true => Caller::through(&name, &name, true),
            false => Caller {
                name,
                role,
                organizations,
                provisions_for,
                proxy_regions,
                groups,
                via: None,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn bindings(yaml: &str) -> Result<Bindings, String> {
        serde_saphyr::from_str::<Bindings>(yaml).map_err(|error| error.to_string())?.checked()
    }

    #[test]
    fn a_caller_gets_the_highest_role_and_every_organization() {
        let bindings = bindings(
            "bindings:
             - {users: [ann], role: admin}
             - {groups: [staff], role: viewer, organizations: [acme]}
             - {claims: {team: ml, verified: true}, role: provisioner, organizationsClaim: orgs}",
        )
        .unwrap();
        let resolve = |name: &str, groups: &[&str], claims: Value| {
            let groups = groups.iter().map(|&group| group.into()).collect();
            let claims = serde_json::from_value(claims).unwrap();
            let caller = bindings.resolve(&Principal { name: name.into(), groups, claims });
            (caller.role, Vec::from_iter(caller.organizations).join(" "))
        };
        let claims = json!({"team": ["web", "ml"], "verified": true, "orgs": ["x", "y"]});
        assert_eq!(resolve("ann", &["staff"], json!({})), (Some(Role::Admin), "acme".into()));
        assert_eq!(
            resolve("bob", &["staff"], claims),
            (Some(Role::Provisioner), "acme x y".into())
        );
        assert_eq!(resolve("bob", &["ann"], json!({"team": "ml", "orgs": "x"})), (None, "".into()));
        assert_eq!(resolve("bob", &["regiond:viewer"], json!({})), (Some(Role::Viewer), "".into()));
    }

    #[test]
    fn a_provisioner_of_one_organization_is_not_one_of_another_that_it_views() {
        let provisions_for = |second: &str| {
            let yaml = format!(
                "bindings: [{{users: [a], role: viewer, organizations: [x]}}, {{users: [a], {second}}}]"
            );
            let principal = Principal { name: "a".into(), ..Principal::default() };
            Vec::from_iter(bindings(&yaml).unwrap().resolve(&principal).provisions_for)
        };
        assert_eq!(provisions_for("role: provisioner, organizations: [z]"), ["z"]);
        assert_eq!(provisions_for("role: provisioner, organizationsClaim: none"), [""; 0]);
        assert_eq!(provisions_for("role: provisioner"), ["x"]);
    }

    #[test]
    fn an_oidc_issuers_groups_need_a_binding() {
        let principal = Principal {
            groups: vec!["regiond:admin".into(), "regiond:peer".into()],
            claims: serde_json::from_value(json!({"iss": "https://issuer.example"})).unwrap(),
            ..Principal::default()
        };
        let resolve = |yaml| bindings(yaml).unwrap().resolve(&principal).role;
        assert_eq!(resolve("{defaultGroups: true, bindings: []}"), None);
        let bound = "bindings: [{groups: ['regiond:admin'], role: viewer}]";
        assert_eq!(resolve(bound), Some(Role::Viewer));
    }

    #[test]
    fn the_default_groups_can_be_switched_off() {
        let principal = Principal { groups: vec!["regiond:admin".into()], ..Principal::default() };
        let strict = bindings("{defaultGroups: false, bindings: []}").unwrap();
        assert_eq!(strict.resolve(&principal).role, None);
    }

    #[test]
    fn a_binding_that_is_misspelt_or_does_nothing_is_refused() {
        for (binding, cause) in [
            ("{role: admin}", "names nobody"),
            ("{users: [a]}", "gives nothing"),
            ("{user: [a], role: admin}", "unknown field"),
            ("{users: [a], role: root}", "unknown variant"),
        ] {
            let error = bindings(&format!("bindings: [{binding}]")).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
