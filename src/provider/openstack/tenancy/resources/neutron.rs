//! Networks, and all that hangs on them.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::octavia::LoadBalancer;
use super::{Kind, ProjectApi, Record, obstacle, obstacle_unless};
use crate::domain::deletion::{Class, Holder, Obstacle, Resource};
use crate::provider::openstack::client::call::{Error, Tolerate};

/// Each kind comes before those that it holds on to.
pub const KINDS: &[&dyn Kind] = &[
    &Collection::new("floating_ip", "floatingips")
        .extension("router")
        .serves(&["port_id"])
        .children("port_forwardings", "id"),
    &Collection::new("local_ip", "local_ips")
        .extension("local_ip")
        .needs(&["local_port_id"])
        .children("port_associations", "fixed_port_id"),
    &Collection::new("ndp_proxy", "ndp_proxies").extension("l3-ndp-proxy").serves(&["port_id"]),
    &Router,
    &Collection::new("trunk", "trunks").extension("trunk").serves(&["port_id"]),
    &Port,
    &Collection::new("subnet", "subnets").needs(&["subnetpool_id"]).serves(&["network_id"]),
    &Collection::new("rbac_policy", "rbac-policies")
        .extension("rbac-policies")
        .serves(&["object_id"])
        .blocks(shares_unseen),
    &Collection::new("network", "networks"),
    &Collection::new("subnet_pool", "subnetpools")
        .extension("subnet_allocation")
        .needs(&["address_scope_id"]),
    &Collection::new("address_scope", "address-scopes").extension("address-scope"),
    &SecurityGroup,
    &DefaultRule,
    &Collection::new("address_group", "address-groups").extension("address-group"),
    // These come from plug-ins outside Neutron itself, and are only reported.
    &Collection::plug_in("vpn_service", "vpn/vpnservices", "vpnaas"),
    &Collection::plug_in("vpn_ike_policy", "vpn/ikepolicies", "vpnaas"),
    &Collection::plug_in("vpn_ipsec_policy", "vpn/ipsecpolicies", "vpnaas"),
    &Collection::plug_in("vpn_endpoint_group", "vpn/endpoint-groups", "vpn-endpoint-groups"),
    &Collection::plug_in("tap_service", "taas/tap_services", "taas"),
    &Collection::plug_in("tap_mirror", "taas/tap_mirrors", "tap-mirror"),
];

/// A kind that one call lists, and one deletes.
struct Collection {
    name: &'static str,
    path: &'static str,
    /// The API extension that provides it.
    extension: Option<&'static str>,
    needs: &'static [&'static str],
    serves: &'static [&'static str],
    /// What must be deleted under each first, and the field that names one.
    children: Option<(&'static str, &'static str)>,
    blocks: fn(&Record) -> Option<Obstacle>,
}

impl Collection {
    const fn new(name: &'static str, path: &'static str) -> Self {
        Self {
            name,
            path,
            extension: None,
            needs: &[],
            serves: &[],
            children: None,
            blocks: |_| None,
        }
    }

    const fn plug_in(name: &'static str, path: &'static str, extension: &'static str) -> Self {
        Self::new(name, path)
            .extension(extension)
            .needs(&["router_id", "port_id"])
            .blocks(|_| Some(obstacle(super::report_only::REASON)))
    }

    const fn extension(self, alias: &'static str) -> Self {
        Self { extension: Some(alias), ..self }
    }

    const fn needs(self, needs: &'static [&'static str]) -> Self {
        Self { needs, ..self }
    }

    const fn serves(self, serves: &'static [&'static str]) -> Self {
        Self { serves, ..self }
    }

    const fn children(self, path: &'static str, id_field: &'static str) -> Self {
        Self { children: Some((path, id_field)), ..self }
    }

    const fn blocks(self, blocks: fn(&Record) -> Option<Obstacle>) -> Self {
        Self { blocks, ..self }
    }
}

#[async_trait]
impl Kind for Collection {
    fn name(&self) -> &'static str {
        self.name
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let found = |record: &Record| Resource {
            obstacle: (self.blocks)(record),
            needs: record.ids(self.needs),
            serves: record.ids(self.serves),
            ..self.found(record, Class::Plumbing)
        };
        Ok(list_own(api, self.path, self.extension).await?.iter().map(found).collect())
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        if let Some((key, id_field)) = self.children {
            let call = api.get(&[self.path, id, key]);
            // Neutron lacks the route where the feature is off.
            let children = api.list_as::<Value>(&call, key).await.tolerate(404)?;
            for child in children.iter().flatten().filter_map(|child| child[id_field].as_str()) {
                api.change(&api.delete(&[self.path, id, key, child])).await?;
            }
        }
        api.change(&api.delete(&[self.path, id])).await
    }
}

/// A network's owner sees other projects' ports on it. The users of anything else cannot be seen.
fn shares_unseen(policy: &Record) -> Option<Obstacle> {
    const REASON: &str = "it shares something that another project may be using, so a member of \
        this project must delete the policy, which Neutron allows once that use has ended";
    (policy.text("object_type") != "network").then(|| obstacle(REASON))
}

struct Router;

#[async_trait]
impl Kind for Router {
    fn name(&self) -> &'static str {
        "router"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let routers = list_own(api, "routers", Some("router")).await?;
        Ok(routers.iter().map(|router| self.found(router, Class::Plumbing)).collect())
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        let path = ["routers", id];
        let router = api.session.fetch::<Record>(&api.get(&path), "router").await.tolerate(404)?;
        let Some(router) = router else { return Ok(()) };
        // A static route holds on to the interface that it goes through.
        if !router.ids_within("routes", "nexthop").is_empty() {
            api.change(&api.put(&path, json!({"router": {"routes": []}}))).await?;
        }
        let ports = api.list(&api.get(&["ports"]).query("device_id", id), "ports").await?;
        for port in ports.iter().filter(|port| is_router_interface(port)) {
            let path = ["routers", id, "remove_router_interface"];
            api.change(&api.put(&path, json!({"port_id": port.id}))).await?;
        }
        api.change(&api.delete(&path)).await
    }
}

/// The project's own ports, and other projects' ports on its networks.
struct Port;

impl Port {
    /// Neutron deletes the ports of these owners with their network.
    const AUTOMATIC: [&str; 3] =
        ["network:dhcp", "network:distributed", "network:floatingip_agent_gateway"];
    /// Ports whose owner starts with one of these belong to a resource of another service.
    const SERVICES: [&str; 4] = ["compute:", "baremetal:", "manila:", "Octavia"];
    /// So that a query stays within what proxies accept.
    const NETWORKS_IN_A_QUERY: usize = 50;

    fn judge(&self, api: &ProjectApi, port: &Record) -> Resource {
        // Octavia writes a balancer's ID with a prefix.
        let device = port.text("device_id").trim_start_matches("lb-").to_owned();
        let owner = port.text("device_owner");
        let (class, obstacle) = if !api.owns(port) {
            (Class::Untouchable, Some(Self::foreign(port, &device)))
        } else if Self::SERVICES.iter().any(|service| owner.starts_with(service)) {
            let reason = format!(
                "it is in use by {owner:?} for something that the survey did not find; once that \
                 is gone, a member must clear the port's device owner, or a cloud admin delete it"
            );
            (Class::Plumbing, Some(obstacle_unless(Holder::Ids(vec![device.clone()]), reason)))
        } else {
            (Class::Plumbing, None)
        };

        let mut needs = port.ids(&["network_id", "security_groups"]);
        let mut serves = Vec::from_iter(Some(device).filter(|id| !id.is_empty()));
        if is_router_interface(port) {
            needs.extend(port.ids(&["device_id"]));
            serves.extend(port.ids(&["network_id"]));
        }
        Resource { obstacle, needs, serves, ..self.found(port, class) }
    }

    /// A router's helper ports have no project, and an amphora's are in Octavia's own.
    fn foreign(port: &Record, device: &str) -> Obstacle {
        let holder = match port.text("name").starts_with("octavia-lb-") {
            true => Holder::AnyOfKind(LoadBalancer.name()),
            false => Holder::Ids(vec![device.to_owned()]),
        };
        let user = match port.text("project_id") {
            "" => "another project".to_owned(),
            id => format!("the project {id}"),
        };
        let reason = format!("{user} has it on this project's network, and must remove it");
        obstacle_unless(holder, reason)
    }
}

#[async_trait]
impl Kind for Port {
    fn name(&self) -> &'static str {
        "port"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let mut ports = list_own(api, "ports", None).await?;
        for networks in list_own(api, "networks", None).await?.chunks(Self::NETWORKS_IN_A_QUERY) {
            let call = api.get(&["ports"]);
            let call = networks.iter().fold(call, |call, it| call.query("network_id", &it.id));
            ports.extend(api.list(&call, "ports").await?.into_iter().filter(|it| !api.owns(it)));
        }
        ports.retain(|port| !Self::AUTOMATIC.contains(&port.text("device_owner")));
        Ok(ports.iter().map(|port| self.judge(api, port)).collect())
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        api.change(&api.delete(&["ports", id])).await
    }
}

fn is_router_interface(port: &Record) -> bool {
    let owner = port.text("device_owner");
    owner.starts_with("network:router_interface")
        || owner == "network:ha_router_replicated_interface"
}

/// All but `default`, which Neutron lets only an admin delete.
struct SecurityGroup;

#[async_trait]
impl Kind for SecurityGroup {
    fn name(&self) -> &'static str {
        "security_group"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let groups = security_groups(api).await?;
        let found = |group: &Record| Resource {
            needs: REMOTES.map(|key| group.ids_within("security_group_rules", key)).concat(),
            ..self.found(group, Class::Plumbing)
        };
        Ok(groups.iter().filter(|group| group.text("name") != "default").map(found).collect())
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        api.change(&api.delete(&["security-groups", id])).await
    }
}

/// A rule of the `default` group. Those of other groups go with their group.
struct DefaultRule;

#[async_trait]
impl Kind for DefaultRule {
    fn name(&self) -> &'static str {
        "security_group_rule"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let groups = security_groups(api).await?;
        let Some(default) = groups.iter().find(|group| group.text("name") == "default") else {
            return Ok(Vec::new());
        };
        let call = api.get(&["security-group-rules"]).query("security_group_id", &default.id);
        let found = |rule: &Record| Resource {
            needs: rule.ids(&REMOTES),
            serves: vec![default.id.clone()],
            ..self.found(rule, Class::Plumbing)
        };
        let rules = api.list(&call, "security_group_rules").await?;
        Ok(rules
            .iter()
            .filter(|it| it.text("security_group_id") == default.id)
            .map(found)
            .collect())
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        api.change(&api.delete(&["security-group-rules", id])).await
    }
}

/// The fields in which a rule names a group.
const REMOTES: [&str; 2] = ["remote_group_id", "remote_address_group_id"];

async fn security_groups(api: &ProjectApi<'_>) -> Result<Vec<Record>, Error> {
    if !has_extension(api, "security-group").await? {
        return Ok(Vec::new());
    }
    // Listing these creates a `default` group for the first project in the filter, which only an
    // admin could delete again. For an ID that is not the token's, it creates none.
    let call = api.get(&["security-groups"]).query("project_id", api.domain_id);
    api.list_own(call, "security_groups").await
}

async fn list_own(
    api: &ProjectApi<'_>,
    path: &str,
    extension: Option<&str>,
) -> Result<Vec<Record>, Error> {
    if let Some(alias) = extension
        && !has_extension(api, alias).await?
    {
        return Ok(Vec::new());
    }
    let path: Vec<&str> = path.split('/').collect();
    let key = path.last().map(|last| last.replace('-', "_")).unwrap_or_default();
    api.list_own(api.get(&path), &key).await
}

/// Neutron is asked what it has, since a 404 could also come from a proxy in front of it.
async fn has_extension(api: &ProjectApi<'_>, alias: &str) -> Result<bool, Error> {
    #[derive(Deserialize)]
    struct Extension {
        alias: String,
    }

    let extensions: Vec<Extension> = api.list_as(&api.get(&["extensions"]), "extensions").await?;
    Ok(extensions.iter().any(|extension| extension.alias == alias))
}
