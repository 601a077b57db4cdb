//! The real services, reached directly.

use std::time::Duration;

use tokio::sync::OnceCell;

use super::{Api, Reply, Value, json, text, unique};

/// In the order of their ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::Display)]
pub enum Service {
    Keystone,
    Nova,
    Glance,
    Neutron,
    Placement,
    /// The lab has neither this nor the next; a proxy answers for them.
    Cinder,
    Octavia,
    /// The daemon's own store.
    Store,
}

pub fn setting(name: &str) -> String {
    let value = std::env::var(format!("LAB_{name}"));
    value.unwrap_or_else(|_| panic!("LAB_{name} is not set; run the tests with `make test`"))
}

impl Service {
    pub fn origin(self) -> String {
        let keystone = reqwest::Url::parse(&setting("AUTH_URL")).unwrap().port().unwrap();
        format!("http://127.0.0.1:{}", keystone + self as u16)
    }
}

/// Every service, with one token.
#[derive(Clone)]
pub struct Session {
    pub keystone: Api,
    pub nova: Api,
    pub glance: Api,
    pub neutron: Api,
    pub placement: Api,
}

impl Session {
    pub fn new(token: &str) -> Self {
        let root = Api::new("").with("x-auth-token", token).with("accept", "application/json");
        let api = |service: Service, version| root.under(&service.origin()).under(version);
        Self {
            keystone: api(Service::Keystone, "/v3"),
            nova: api(Service::Nova, "/v2.1").with("openstack-api-version", "compute 2.61"),
            glance: api(Service::Glance, "/v2"),
            neutron: api(Service::Neutron, "/v2.0"),
            placement: api(Service::Placement, "").with("openstack-api-version", "placement 1.36"),
        }
    }
}

pub async fn log_in(auth: Value) -> Reply {
    Api::new(setting("AUTH_URL")).post("/auth/tokens", json!({"auth": auth})).await
}

/// The cloud's administrator, who sees what the daemon cannot.
pub type Admin = Session;

struct Shared {
    token: String,
    roles: Vec<Value>,
}

async fn shared() -> &'static Shared {
    static SHARED: OnceCell<Shared> = OnceCell::const_new();
    let fetch = async || {
        let domain = json!({"id": "default"});
        let user =
            json!({"name": "admin", "domain": domain, "password": setting("ADMIN_PASSWORD")});
        let identity = json!({"methods": ["password"], "password": {"user": user}});
        let scope = json!({"project": {"name": "admin", "domain": domain}});
        let reply = log_in(json!({"identity": identity, "scope": scope})).await;
        let token = reply.header("x-subject-token").to_owned();
        Shared { roles: Session::new(&token).keystone.list("/roles", "roles").await, token }
    };
    SHARED.get_or_init(fetch).await
}

pub async fn role_id(name: &str) -> String {
    text(&shared().await.roles.iter().find(|role| role["name"] == name).unwrap()["id"])
}

/// A domain prepared as the docs say: a manager, with a project to list from.
#[derive(Clone)]
pub struct Domain {
    pub admin: Admin,
    pub id: String,
    pub user_id: String,
    pub project_id: String,
    pub password: String,
}

impl Domain {
    pub async fn new() -> Self {
        let admin = Session::new(&shared().await.token);
        let keystone = &admin.keystone;
        let id = keystone.create("/domains", "domain", json!({"name": unique("test")})).await;
        let project = json!({"name": "service", "domain_id": id});
        let project_id = keystone.create("/projects", "project", project).await;
        let options =
            json!({"ignore_change_password_upon_first_use": true, "ignore_password_expiry": true});
        let password = unique("Pw1");
        let user =
            json!({"name": "service", "domain_id": id, "password": password, "options": options});
        let user_id = keystone.create("/users", "user", user).await;
        for (target, role) in
            [(format!("domains/{id}"), "manager"), (format!("projects/{project_id}"), "member")]
        {
            let path = format!("/{target}/users/{user_id}/roles/{}", role_id(role).await);
            keystone.put(&path, Value::Null).await.ok();
        }
        Self { admin, id, user_id, project_id, password }
    }

    pub async fn change_password(&mut self) {
        self.password = unique("Pw1");
        let body = json!({"user": {"password": self.password}});
        self.admin.keystone.patch(&format!("/users/{}", self.user_id), body).await.ok();
        // Tokens issued in the same second are born revoked.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    pub fn secret(&self, name: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
            "stringData": {
                "domain-id": self.id, "user-id": self.user_id,
                "password": self.password, "project-id": self.project_id,
            },
        })
    }

    /// The IDs of the domain's `projects` or `users`, but for the service's own.
    pub async fn made(&self, kind: &str) -> Vec<String> {
        let all = self.admin.keystone.list(&format!("/{kind}?domain_id={}", self.id), kind).await;
        all.iter().filter(|it| it["name"] != "service").map(|it| text(&it["id"])).collect()
    }

    /// How many projects and users there are, but for the service's own.
    pub async fn census(&self) -> (usize, usize) {
        (self.made("projects").await.len(), self.made("users").await.len())
    }

    pub async fn server_groups(&self, project_id: &str) -> Vec<Value> {
        let mut all =
            self.admin.nova.list("/os-server-groups?all_projects=1", "server_groups").await;
        all.retain(|group| group["project_id"] == project_id);
        all
    }

    pub async fn credentials(&self, user_id: &str) -> Vec<Value> {
        let path = format!("/users/{user_id}/application_credentials");
        self.admin.keystone.list(&path, "application_credentials").await
    }
}
