//! What a cluster leaves in its project.

use super::lab::Session;
use super::{Api, Value, eventually, json, text};

pub const SIGNED_IMAGE: &str = "00000000-0000-4000-8000-000000000001";
const PUBLIC_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";
/// Long enough for a proxy's label to take it for an ID.
const KEY_PAIR: &str = "a-key-pair-with-a-name-of-some-length";

/// Each is added with whatever it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Furniture {
    KeyPair,
    /// With a rule that names an address group, as one of `default` does too.
    SecurityGroup,
    /// With a port, and shared with another project.
    Network,
    /// With a gateway, an interface and a static route.
    Router,
    /// With a port forwarding, through a router.
    FloatingIp,
    /// In an address scope, with a subnet.
    SubnetPool,
    /// With a subport.
    Trunk,
    /// With an association.
    LocalIp,
    NdpProxy,
    /// In RegionTwo, with a server group.
    KeyPairElsewhere,

    /// Where there are no compute hosts, it stays in `BUILD`.
    Server,
    /// Booted, with a port.
    WiredServer,
    ServerElsewhere,
    /// With a listener.
    LoadBalancer,

    /// Hidden.
    Image,
    /// With a snapshot.
    Volume,
    /// And an incremental one. Their volume is gone.
    Backup,
    /// With a volume, and a snapshot of each.
    VolumeGroup,
    Transfer,
    /// Deleting the server would delete the volume.
    ServerOnVolume,
}

impl Furniture {
    /// The least option with which a deletion removes it.
    pub fn option(self) -> &'static str {
        use Furniture::*;
        match self {
            Server | WiredServer | ServerElsewhere | LoadBalancer => "force",
            Image | Volume | Backup | VolumeGroup | Transfer | ServerOnVolume => "purge",
            _ => "",
        }
    }

    /// Returns the ID of the main thing. `admin` does what the cloud's operator would have.
    pub async fn add(self, session: &Session, admin: &Session) -> String {
        let Session { nova, nova_two, glance, neutron, cinder, octavia, .. } = session;
        let external = session.lab.setting("EXTERNAL_NETWORK_ID");
        match self {
            Self::KeyPair => key_pair(nova).await,
            Self::KeyPairElsewhere => {
                let group = json!({"name": "nodes", "policies": ["affinity"]});
                nova_two.create("/os-server-groups", "server_group", group).await;
                key_pair(nova_two).await
            }
            Self::SecurityGroup => {
                let id = neutron
                    .create("/security-groups", "security_group", json!({"name": "api"}))
                    .await;
                let addresses = json!({"addresses": ["192.0.2.1/32"]});
                let remote = neutron.create("/address-groups", "address_group", addresses).await;
                let default =
                    neutron.list("/security-groups?name=default", "security_groups").await;
                for group in [&id, &text(&default[0]["id"])] {
                    let rule = json!({"security_group_id": group, "direction": "ingress", "remote_address_group_id": remote});
                    neutron.create("/security-group-rules", "security_group_rule", rule).await;
                }
                id
            }
            Self::Network => {
                let (network, _) = subnet(neutron, json!({})).await;
                port(neutron, &network).await;
                share(neutron, "network", &network, &session.lab.setting("PROJECT_ID")).await;
                network
            }
            Self::Router => {
                let id = router(session, &subnet(neutron, json!({})).await.1).await;
                let routes = json!([{"destination": "198.51.100.0/24", "nexthop": "192.0.2.9"}]);
                neutron
                    .put(&format!("/routers/{id}"), json!({"router": {"routes": routes}}))
                    .await
                    .ok();
                id
            }
            Self::FloatingIp => {
                let (network, subnet) = subnet(neutron, json!({})).await;
                router(session, &subnet).await;
                let inside =
                    json!({"network_id": network, "fixed_ips": [{"ip_address": "192.0.2.9"}]});
                let inside = neutron.create("/ports", "port", inside).await;
                let address = json!({"floating_network_id": external});
                let id = neutron.create("/floatingips", "floatingip", address).await;
                let forwarding = json!({
                    "internal_port_id": inside, "internal_ip_address": "192.0.2.9",
                    "internal_port": 22, "external_port": 2222, "protocol": "tcp",
                });
                let path = format!("/floatingips/{id}/port_forwardings");
                neutron.create(&path, "port_forwarding", forwarding).await;
                id
            }
            Self::SubnetPool => {
                let scope = json!({"name": "scope", "ip_version": 4});
                let scope = neutron.create("/address-scopes", "address_scope", scope).await;
                let pool = json!({"name": "pool", "prefixes": ["192.0.2.0/24"], "address_scope_id": scope});
                let id = neutron.create("/subnetpools", "subnetpool", pool).await;
                subnet(neutron, json!({"subnetpool_id": id})).await;
                id
            }
            Self::Trunk => {
                let (network, _) = subnet(neutron, json!({})).await;
                let sub_port = json!({"port_id": port(neutron, &network).await, "segmentation_type": "vlan", "segmentation_id": 7});
                let trunk =
                    json!({"port_id": port(neutron, &network).await, "sub_ports": [sub_port]});
                neutron.create("/trunks", "trunk", trunk).await
            }
            Self::LocalIp => {
                let (network, _) = subnet(neutron, json!({})).await;
                let id =
                    neutron.create("/local_ips", "local_ip", json!({"network_id": network})).await;
                let association =
                    json!({"port_association": {"fixed_port_id": port(neutron, &network).await}});
                neutron.post(&format!("/local_ips/{id}/port_associations"), association).await.ok();
                id
            }
            Self::NdpProxy => {
                let pools = neutron.list("/subnetpools?name=public6", "subnetpools").await;
                let v6 = json!({"ip_version": 6, "cidr": null, "subnetpool_id": pools[0]["id"]});
                let (network, subnet) = subnet(neutron, v6).await;
                let router = router(session, &subnet).await;
                let enable = json!({"router": {"enable_ndp_proxy": true}});
                admin.neutron.put(&format!("/routers/{router}"), enable).await.ok();
                let proxy = json!({"router_id": router, "port_id": port(neutron, &network).await});
                neutron.create("/ndp_proxies", "ndp_proxy", proxy).await
            }
            Self::Server => nova.create("/servers", "server", server(json!({}))).await,
            Self::WiredServer => {
                let (network, _) = subnet(neutron, json!({})).await;
                boot(nova, json!({"networks": [{"uuid": network}]})).await
            }
            Self::ServerElsewhere => boot(nova_two, json!({})).await,
            Self::ServerOnVolume => {
                let disk = json!({
                    "source_type": "image", "uuid": SIGNED_IMAGE, "destination_type": "volume",
                    "volume_size": 20, "boot_index": 0, "delete_on_termination": true,
                });
                boot(nova, json!({"imageRef": "", "block_device_mapping_v2": [disk]})).await
            }
            Self::LoadBalancer => {
                let is_active = ("provisioning_status", "ACTIVE");
                let balancer =
                    json!({"name": "api", "vip_subnet_id": subnet(neutron, json!({})).await.1});
                let id = make(octavia, "loadbalancer", balancer, is_active).await;
                // Not waited for, so a deletion can meet a balancer that is busy.
                let listener =
                    json!({"loadbalancer_id": id, "protocol": "TCP", "protocol_port": 6443});
                octavia.create("/listeners", "listener", listener).await;
                id
            }
            Self::Image => image(glance, json!({"os_hidden": true})).await,
            Self::Volume => {
                let id = volume(cinder, json!({})).await;
                make(cinder, "snapshot", json!({"volume_id": id}), AVAILABLE).await;
                id
            }
            Self::Backup => {
                let volume = volume(cinder, json!({})).await;
                let backup = |incremental| json!({"volume_id": volume, "name": "nightly", "incremental": incremental});
                let id = make(cinder, "backup", backup(false), AVAILABLE).await;
                make(cinder, "backup", backup(true), AVAILABLE).await;
                let path = format!("/volumes/{volume}");
                eventually("it can go", || async { cinder.delete(&path).await.is_ok() }).await;
                eventually("it is gone", || async { cinder.get(&path).await.status == 404 }).await;
                id
            }
            Self::VolumeGroup => {
                let kind = json!({"name": super::unique("type"), "is_public": true});
                let kind = admin.cinder.create("/group_types", "group_type", kind).await;
                let group = json!({"group_type": kind, "volume_types": ["__DEFAULT__"]});
                let id = make(cinder, "group", group, AVAILABLE).await;
                let member =
                    volume(cinder, json!({"group_id": id, "volume_type": "__DEFAULT__"})).await;
                make(cinder, "snapshot", json!({"volume_id": member}), AVAILABLE).await;
                make(cinder, "group_snapshot", json!({"group_id": id}), AVAILABLE).await;
                id
            }
            Self::Transfer => {
                let transfer = json!({"volume_id": volume(cinder, json!({})).await});
                cinder.create("/os-volume-transfer", "transfer", transfer).await
            }
        }
    }
}

const AVAILABLE: (&str, &str) = ("status", "available");

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    base
}

/// Creates a resource, and waits until `field` has `value`.
async fn make(api: &Api, kind: &str, fields: Value, (field, value): (&str, &str)) -> String {
    let id = api.create(&format!("/{kind}s"), kind, fields).await;
    eventually(&format!("the {kind} is {value}"), || async {
        let found = api.get(&format!("/{kind}s/{id}")).await.json[kind].take();
        assert!(!text(&found[field]).eq_ignore_ascii_case("error"), "{found}");
        found[field] == value
    })
    .await;
    id
}

pub fn server(more: Value) -> Value {
    let base = json!({"name": "gpu-worker-0", "flavorRef": "cpu.small", "imageRef": SIGNED_IMAGE, "networks": "none"});
    merged(base, more)
}

pub async fn boot(nova: &Api, more: Value) -> String {
    make(nova, "server", server(more), ("status", "ACTIVE")).await
}

pub async fn volume(cinder: &Api, more: Value) -> String {
    make(cinder, "volume", merged(json!({"name": "checkpoints", "size": 1}), more), AVAILABLE).await
}

/// It has data, so a server can boot from it.
pub async fn image(glance: &Api, more: Value) -> String {
    let base = json!({"name": "golden", "visibility": "private", "disk_format": "raw", "container_format": "bare"});
    let id = text(&glance.post("/images", merged(base, more)).await.ok()["id"]);
    let upload = glance.with("content-type", "application/octet-stream");
    let upload = upload.request(reqwest::Method::PUT, &format!("/images/{id}/file"));
    super::Reply::to(upload.body(vec![b'x'; 1024])).await.ok();
    id
}

async fn key_pair(nova: &Api) -> String {
    let key_pair = json!({"keypair": {"name": KEY_PAIR, "public_key": PUBLIC_KEY}});
    nova.post("/os-keypairs", key_pair).await.ok();
    KEY_PAIR.to_owned()
}

/// A new network, and its subnet.
pub async fn subnet(neutron: &Api, more: Value) -> (String, String) {
    let network = neutron.create("/networks", "network", json!({"name": "nodes"})).await;
    let base = json!({"network_id": network, "ip_version": 4, "cidr": "192.0.2.0/24"});
    (network, neutron.create("/subnets", "subnet", merged(base, more)).await)
}

pub async fn port(neutron: &Api, network: &str) -> String {
    neutron.create("/ports", "port", json!({"network_id": network})).await
}

/// Returns the policy's ID.
pub async fn share(neutron: &Api, kind: &str, id: &str, project_id: &str) -> String {
    let policy = json!({"object_type": kind, "object_id": id, "action": "access_as_shared", "target_tenant": project_id});
    neutron.create("/rbac-policies", "rbac_policy", policy).await
}

async fn router(Session { neutron, lab, .. }: &Session, subnet: &str) -> String {
    let gateway =
        json!({"external_gateway_info": {"network_id": lab.setting("EXTERNAL_NETWORK_ID")}});
    let id = neutron.create("/routers", "router", gateway).await;
    let path = format!("/routers/{id}/add_router_interface");
    neutron.put(&path, json!({"subnet_id": subnet})).await.ok();
    id
}
