//! The policy overrides that a cloud's admin installs for regiond.

use std::collections::BTreeMap;

/// The role that lets the service account read what capacity is counted from, and write nothing.
pub const CAPACITY_ROLE: &str = "capacity-reader";
pub const NEEDS_CAPACITY_ROLE: &str = "counting capacity needs the role capacity-reader on the \
    service account's project, and the policy overrides that `regiond init --bootstrap` writes";

/// Rules of one service that get the same override.
pub struct Override {
    service: &'static str,
    purpose: &'static str,
    rules: &'static [&'static str],
    allowed: &'static str,
}

pub const CAPACITY: [Override; 3] = [
    Override {
        service: "placement",
        purpose: "Lets the role capacity-reader see what each host has and uses.",
        rules: &[
            "placement:resource_providers:list",
            "placement:resource_providers:inventories:list",
            "placement:resource_providers:usages",
            "placement:resource_providers:traits:list",
            "placement:resource_providers:aggregates:list",
            "placement:allocation_candidates:list",
        ],
        allowed: "role:admin or role:service or role:capacity-reader",
    },
    Override {
        service: "nova",
        purpose: "Lets the role capacity-reader see which hosts are up, and their aggregates.",
        rules: &["os_compute_api:os-hypervisors:list-detail", "os_compute_api:os-aggregates:index"],
        allowed: "rule:context_is_admin or role:capacity-reader",
    },
    Override {
        service: "nova",
        purpose: "Lets the role capacity-reader read a project's usage without logging in to it.",
        rules: &["os_compute_api:os-simple-tenant-usage:show"],
        allowed: "rule:project_reader_or_admin or role:capacity-reader",
    },
];

pub const NOVA_QUOTAS: Override = Override {
    service: "nova",
    purpose: "Lets a project's manager set that project's quotas. Every region's Nova needs this.",
    rules: &["os_compute_api:os-quota-sets:update", "os_compute_api:os-quota-sets:delete"],
    allowed: "rule:context_is_admin or (role:manager and project_id:%(project_id)s)",
};

pub const UNIFIED_LIMITS: Override = Override {
    service: "keystone",
    purpose: "Lets the role limit-setter set limits. Create it, and grant it to the account on its project.",
    rules: &["identity:create_limits", "identity:update_limit"],
    allowed: "rule:admin_required or role:limit-setter",
};

/// One file for each service's `policy.d` folder, by the service's name.
pub fn files<'a>(overrides: impl Iterator<Item = &'a Override>) -> BTreeMap<&'static str, String> {
    let mut files: BTreeMap<&str, String> = BTreeMap::new();
    for Override { service, purpose, rules, allowed } in overrides {
        let file = files.entry(service).or_insert_with(|| {
            format!("# For regiond. Install this as /etc/{service}/policy.d/regiond.yaml.\n")
        });
        *file += &format!("\n# {purpose}\n");
        file.extend(rules.iter().map(|rule| format!("\"{rule}\": \"{allowed}\"\n")));
    }
    files
}
