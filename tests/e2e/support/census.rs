//! An administrator's count of what a project holds. It shares nothing with the daemon's survey.

use std::collections::BTreeSet;

use super::{Identity, Part, Rig, Value, text};

const NEUTRON: [&str; 13] = [
    "networks",
    "subnets",
    "ports",
    "routers",
    "floatingips",
    "trunks",
    "local_ips",
    "ndp_proxies",
    "subnetpools",
    "address-scopes",
    "address-groups",
    "rbac-policies",
    "security-group-rules",
];

impl Rig {
    /// Each thing's collection and ID. The `default` security group is left out, but not its rules.
    pub async fn holdings(&self, identity: &Identity) -> BTreeSet<(String, String)> {
        let (admin, has) = (&self.domain.admin, |part| self.proxy.parts.contains(&part));
        let Identity { project_id, user_id, .. } = identity;
        let own = format!("project_id={project_id}");
        let all_tenants = format!("all_tenants=1&{own}");
        let images = format!("owner={project_id}&visibility=all");

        let mut lists = Vec::from(NEUTRON.map(|path| (&admin.neutron, path, own.clone())));
        // With the project first, the list would make a `default` group.
        lists.push((
            &admin.neutron,
            "security-groups",
            format!("project_id={}&{own}", self.domain.id),
        ));
        lists.push((&admin.glance, "images", format!("{images}&os_hidden=true")));
        lists.push((&admin.glance, "images", images));
        for nova in [&admin.nova].into_iter().chain(has(Part::Region2).then_some(&admin.nova_two)) {
            // This has the soft-deleted servers too.
            lists.push((nova, "servers/detail", format!("{all_tenants}&changes-since=2000-01-01")));
            lists.push((nova, "os-server-groups", "all_projects=1".to_owned()));
            lists.push((nova, "os-keypairs", format!("user_id={user_id}")));
        }
        for path in ["volumes", "snapshots", "backups", "groups", "group_snapshots"] {
            lists.extend(has(Part::Cinder).then(|| (&admin.cinder, path, all_tenants.clone())));
        }
        lists.extend(has(Part::Octavia).then_some((&admin.octavia, "loadbalancers", own)));

        let mut found = BTreeSet::new();
        for (api, path, query) in lists {
            let key = path.trim_start_matches("os-").trim_end_matches("/detail").replace('-', "_");
            let counts = |it: &Value| {
                it["project_id"].as_str().is_none_or(|owner| owner == project_id)
                    && it["status"] != "DELETED"
                    && it["name"] != "default"
            };
            for item in api.list(&format!("/{path}?{query}"), &key).await.into_iter().filter(counts)
            {
                found.insert((
                    key.clone(),
                    text(item.get("id").unwrap_or(&item["keypair"]["name"])),
                ));
            }
        }
        found
    }

    /// Asserts that the cloud holds nothing of an identity.
    pub async fn has_nothing_of(&self, identity: &Identity) {
        assert_eq!(self.holdings(identity).await, BTreeSet::new());
        assert!(!self.domain.made("projects").await.contains(&identity.project_id));
        assert!(!self.domain.made("users").await.contains(&identity.user_id));
    }
}
