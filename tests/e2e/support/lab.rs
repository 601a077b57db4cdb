//! The real services, reached directly.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::OnceCell;

use super::{Api, Reply, Value, exported, json, output, repository, text, unique};

/// The lab's services are in the order of their ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::Display)]
pub enum Service {
    Keystone,
    Nova,
    Glance,
    Neutron,
    Placement,
    Cinder,
    Octavia,
    /// RegionTwo's.
    NovaTwo,
    /// One that no lab has, for which a proxy answers.
    Canned,
    /// The daemon's own store.
    Store,
    /// The Kubernetes API.
    Kube,
}

/// What a test can ask for beyond the plain lab. Each comes with compute hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    Compute,
    Cinder,
    Octavia,
    Region2,
}

#[derive(Debug)]
pub struct Lab {
    settings: BTreeMap<String, String>,
    admin: OnceCell<(String, Vec<Value>)>,
}

impl Lab {
    /// The one that `make test` starts, with one region and no compute host.
    pub fn plain() -> &'static Self {
        static PLAIN: LazyLock<Lab> = LazyLock::new(|| Lab::new(std::env::vars().collect()));
        &PLAIN
    }

    /// A second lab. It is started, and each part added to it, when a test first asks.
    pub async fn with(parts: &[Part]) -> &'static Self {
        static FULL: OnceLock<Lab> = OnceLock::new();
        let parts: Vec<String> =
            parts.iter().chain([&Part::Compute]).map(Part::to_string).collect();
        let run = async |verb| {
            let mut command = Command::new(repository("tests/labs/openstack/openstack-lab"));
            command.env("LAB_PORT", (Self::plain().port() + 50).to_string());
            output(command.env("LAB_WITH", parts.join(",")).arg(verb)).await
        };
        run("up").await;
        let exports = run("env").await;
        FULL.get_or_init(|| Self::new(exported(&exports)))
    }

    fn new(settings: BTreeMap<String, String>) -> Self {
        Self { settings, admin: OnceCell::new() }
    }

    pub fn setting(&self, name: &str) -> String {
        let value = self.settings.get(&format!("LAB_{name}")).cloned();
        value.unwrap_or_else(|| panic!("LAB_{name} is not set; run the tests with `make test`"))
    }

    fn port(&self) -> u16 {
        reqwest::Url::parse(&self.setting("AUTH_URL")).unwrap().port().unwrap()
    }

    pub fn origin(&self, service: Service) -> String {
        assert!(service <= Service::NovaTwo, "no lab has {service}");
        format!("http://127.0.0.1:{}", self.port() + service as u16)
    }

    pub async fn log_in(&self, auth: Value) -> Reply {
        Api::new(self.setting("AUTH_URL")).post("/auth/tokens", json!({"auth": auth})).await
    }

    pub fn session(&'static self, token: &str) -> Session {
        let root = Api::new("").with("x-auth-token", token).with("accept", "application/json");
        let api = |service: Service, version| root.under(&self.origin(service)).under(version);
        let nova = |service| api(service, "/v2.1").with("openstack-api-version", "compute 2.61");
        Session {
            lab: self,
            keystone: api(Service::Keystone, "/v3"),
            nova: nova(Service::Nova),
            nova_two: nova(Service::NovaTwo),
            glance: api(Service::Glance, "/v2"),
            neutron: api(Service::Neutron, "/v2.0"),
            placement: api(Service::Placement, "").with("openstack-api-version", "placement 1.36"),
            cinder: api(Service::Cinder, "/v3").with("openstack-api-version", "volume 3.60"),
            octavia: api(Service::Octavia, "/v2/lbaas"),
        }
    }

    /// The administrator's token, and the roles.
    async fn admin(&'static self) -> &'static (String, Vec<Value>) {
        let fetch = async || {
            let (domain, password) = (json!({"id": "default"}), self.setting("ADMIN_PASSWORD"));
            let user = json!({"name": "admin", "domain": domain, "password": password});
            let identity = json!({"methods": ["password"], "password": {"user": user}});
            let scope = json!({"project": {"name": "admin", "domain": domain}});
            let reply = self.log_in(json!({"identity": identity, "scope": scope})).await;
            let token = reply.header("x-subject-token").to_owned();
            let roles = self.session(&token).keystone.list("/roles", "roles").await;
            (token, roles)
        };
        self.admin.get_or_init(fetch).await
    }

    pub async fn role_id(&'static self, name: &str) -> String {
        text(&self.admin().await.1.iter().find(|role| role["name"] == name).unwrap()["id"])
    }

    /// A role that the lab lacks until a test asks for it.
    pub async fn ensure_role(&'static self, name: &str) -> String {
        let keystone = self.session(&self.admin().await.0).keystone;
        keystone.post("/roles", json!({"role": {"name": name}})).await;
        text(&keystone.list(&format!("/roles?name={name}"), "roles").await[0]["id"])
    }

    /// Runs SQL on one of the lab's databases, to do what no API can.
    pub async fn execute(&self, database: &str, statement: &str) {
        let program =
            "import sqlite3, sys; sqlite3.connect(sys.argv[1], 60).executescript(sys.argv[2])";
        let path = format!("{}/{database}", self.setting("RUN_DIR"));
        output(Command::new("python3").args(["-c", program, &path, statement])).await;
    }
}

/// A lab with compute hosts for one test alone. It is stopped when this is dropped.
pub struct OwnLab(Vec<(String, String)>);

impl OwnLab {
    /// Each test that calls this gives its own `slot`, from 1 up.
    pub async fn start(slot: u16, settings: &[(&str, &str)]) -> (Self, &'static Lab) {
        let port = (Lab::plain().port() + 50 + 10 * slot).to_string();
        let all = [&[("LAB_PORT", port.as_str()), ("LAB_WITH", "compute")], settings].concat();
        let own = Self(all.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        let run = async |verb| output(&mut own.command(verb).into()).await;
        run("down").await;
        run("up").await;
        let lab = Lab::new(exported(&run("env").await));
        (own, Box::leak(Box::new(lab)))
    }

    fn command(&self, verb: &str) -> std::process::Command {
        let mut command =
            std::process::Command::new(repository("tests/labs/openstack/openstack-lab"));
        command.arg(verb).envs(self.0.clone());
        command
    }
}

impl Drop for OwnLab {
    fn drop(&mut self) {
        let _ = self.command("down").output();
    }
}

/// A setting of the plain lab.
pub fn setting(name: &str) -> String {
    Lab::plain().setting(name)
}

/// A role of the plain lab.
pub async fn role_id(name: &str) -> String {
    Lab::plain().role_id(name).await
}

/// Every service, with one token.
#[derive(Clone)]
pub struct Session {
    pub lab: &'static Lab,
    pub keystone: Api,
    pub nova: Api,
    pub nova_two: Api,
    pub glance: Api,
    pub neutron: Api,
    pub placement: Api,
    pub cinder: Api,
    pub octavia: Api,
}

/// The cloud's administrator, who sees what the daemon cannot.
pub type Admin = Session;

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
        Self::on(Lab::plain()).await
    }

    pub async fn on(lab: &'static Lab) -> Self {
        let admin = lab.session(&lab.admin().await.0);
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
            let path = format!("/{target}/users/{user_id}/roles/{}", lab.role_id(role).await);
            keystone.put(&path, Value::Null).await.ok();
        }
        Self { admin, id, user_id, project_id, password }
    }

    /// Gives the service account a role on its own project.
    pub async fn grant(&self, role: &str) {
        let (project, user) = (&self.project_id, &self.user_id);
        let role = self.admin.lab.ensure_role(role).await;
        let path = format!("/projects/{project}/users/{user}/roles/{role}");
        self.admin.keystone.put(&path, Value::Null).await.ok();
    }

    /// `kind` is `user` or `project`.
    pub async fn set_enabled(&self, kind: &str, id: &str, enabled: bool) {
        let body = json!({kind: {"enabled": enabled}});
        self.admin.keystone.patch(&format!("/{kind}s/{id}"), body).await.ok();
    }

    pub async fn is_enabled(&self, kind: &str, id: &str) -> bool {
        self.admin.keystone.get(&format!("/{kind}s/{id}")).await.ok()[kind]["enabled"] == true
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
