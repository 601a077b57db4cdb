//! What a cluster leaves in its project, and an administrator's search for it.

use super::lab::{self, Session};
use super::{Admin, Identity, Value, json, text};

const SIGNED_IMAGE: &str = "00000000-0000-4000-8000-000000000001";
const PUBLIC_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";
/// Long enough for a proxy's label to take it for an ID.
const KEY_PAIR: &str = "a-key-pair-with-a-name-of-some-length";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub enum Furniture {
    Server,
    KeyPair,
    /// Protected and hidden.
    Image,
    SecurityGroup,
    /// With a port.
    Network,
    /// With a gateway, an interface and a static route.
    Router,
    FloatingIp,
}

impl Furniture {
    pub async fn add(self, Session { nova, glance, neutron, .. }: &Session) {
        let external = lab::setting("EXTERNAL_NETWORK_ID");
        let network = || neutron.create("/networks", "network", json!({"name": "nodes"}));
        match self {
            Self::Server => {
                let server = json!({
                    "name": "gpu-worker-0", "flavorRef": "cpu.small", "imageRef": SIGNED_IMAGE,
                    "networks": "none",
                });
                nova.create("/servers", "server", server).await;
            }
            Self::KeyPair => {
                let key_pair = json!({"keypair": {"name": KEY_PAIR, "public_key": PUBLIC_KEY}});
                nova.post("/os-keypairs", key_pair).await.ok();
            }
            Self::Image => {
                let image = json!({"visibility": "private", "protected": true, "os_hidden": true});
                glance.post("/images", image).await.ok();
            }
            Self::SecurityGroup => {
                neutron.create("/security-groups", "security_group", json!({"name": "api"})).await;
            }
            Self::Network => {
                neutron.create("/ports", "port", json!({"network_id": network().await})).await;
            }
            Self::Router => {
                let subnet =
                    json!({"network_id": network().await, "ip_version": 4, "cidr": "192.0.2.0/24"});
                let subnet = neutron.create("/subnets", "subnet", subnet).await;
                let router =
                    format!("/routers/{}", neutron.create("/routers", "router", json!({})).await);
                let interface = json!({"subnet_id": subnet});
                neutron.put(&format!("{router}/add_router_interface"), interface).await.ok();
                let routes = json!([{"destination": "198.51.100.0/24", "nexthop": "192.0.2.9"}]);
                neutron.put(&router, json!({"router": {"routes": routes}})).await.ok();
            }
            Self::FloatingIp => {
                let address = json!({"floating_network_id": external});
                neutron.create("/floatingips", "floatingip", address).await;
            }
        }
    }

    /// What an administrator still finds of this kind.
    pub async fn remains(self, admin: &Admin, identity: &Identity) -> Vec<Value> {
        let Identity { project_id, user_id, .. } = identity;
        let (api, path, key) = match self {
            Self::Server => {
                (&admin.nova, format!("/servers?all_tenants=1&project_id={project_id}"), "servers")
            }
            Self::KeyPair => (&admin.nova, format!("/os-keypairs?user_id={user_id}"), "keypairs"),
            Self::Image => {
                let path = format!("/images?owner={project_id}&visibility=all&os_hidden=true");
                (&admin.glance, path, "images")
            }
            Self::SecurityGroup => {
                let path = format!("/security-groups?name=api&project_id={project_id}");
                (&admin.neutron, path, "security_groups")
            }
            // A network cannot go while a port or a router's interface is on it.
            Self::Network => {
                (&admin.neutron, format!("/networks?project_id={project_id}"), "networks")
            }
            Self::Router => {
                (&admin.neutron, format!("/routers?project_id={project_id}"), "routers")
            }
            Self::FloatingIp => {
                (&admin.neutron, format!("/floatingips?project_id={project_id}"), "floatingips")
            }
        };
        api.list(&path, key).await
    }
}

/// Joins the router, the floating IP and a port as a cluster's are, each holding on to the next.
pub async fn wire_up(Session { neutron, .. }: &Session, project_id: &str) {
    let own = async |kind: &str| {
        neutron.list(&format!("/{kind}?project_id={project_id}"), kind).await.remove(0)
    };
    let gateway =
        json!({"external_gateway_info": {"network_id": lab::setting("EXTERNAL_NETWORK_ID")}});
    let router = format!("/routers/{}", text(&own("routers").await["id"]));
    neutron.put(&router, json!({"router": gateway})).await.ok();
    let port = json!({"network_id": own("subnets").await["network_id"]});
    let port = neutron.create("/ports", "port", port).await;
    let address = format!("/floatingips/{}", text(&own("floatingips").await["id"]));
    neutron.put(&address, json!({"floatingip": {"port_id": port}})).await.ok();
}
