//! The roles that no cluster may have.

/// With `manager` a cluster sets its own quotas, and the other two reach beyond its project.
const FORBIDDEN: [&str; 3] = ["admin", "manager", "service"];

/// Policies compare the names of roles without regard to case.
pub fn is_forbidden(role: &str) -> bool {
    FORBIDDEN.iter().any(|forbidden| forbidden.eq_ignore_ascii_case(role))
}

/// Refuses `clusterRoles` that name a forbidden role.
pub fn check_named<'a>(roles: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    roles.into_iter().find(|role| is_forbidden(role)).map_or(Ok(()), |role| {
        Err(format!(
            "identity.clusterRoles has {role}, which would let a cluster out of its limits, so no \
             identity is created; remove it"
        ))
    })
}

/// Refuses a forbidden role among those that come with `source`.
pub fn check_implied<'a>(
    source: &str,
    implied: impl IntoIterator<Item = &'a str>,
) -> Result<(), String> {
    implied.into_iter().find(|role| is_forbidden(role)).map_or(Ok(()), |role| {
        Err(format!(
            "{source} implies the role {role} in Keystone, which would let a cluster out of its \
             limits, so no identity is created; list only roles that do not in identity.clusterRoles"
        ))
    })
}
