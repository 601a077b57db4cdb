//! The usual set-up: a daemon that serves the fixtures' Region, through a proxy, on a new domain.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::furnish::Furniture;
use super::lab::Session;
use super::{
    Api, Daemon, Domain, Lab, Part, Proxy, Reply, Service, Shell, Value, eventually, json,
    repository, text,
};

/// Flags that keep refreshes and audits out of a count of calls.
pub const UNDISTURBED: &[&str] = &["--refresh-interval=1h", "--audit-interval=30d"];

pub struct Rig {
    pub daemon: Daemon,
    pub proxy: Proxy,
    pub domain: Domain,
    /// The manifests that [`Rig::apply`] writes.
    pub region: Value,
    pub secret: Value,
    /// The token that [`Rig::api`] sends.
    pub token: Option<&'static str>,
}

/// The Region of `fixtures/gpu-cloud`, named `demo`.
pub fn demo_region(endpoint: &str) -> Value {
    let yaml = std::fs::read_to_string(repository("fixtures/gpu-cloud/region.yaml")).unwrap();
    let mut region: Value = serde_saphyr::from_str(&yaml).unwrap();
    region["spec"]["openstack"]["endpoint"] = endpoint.into();
    region
}

/// Quotas that hold every flavor of the fixtures.
pub fn roomy_quotas() -> Value {
    json!({"defaults": {"cores": 1000, "ram": 9_000_000}})
}

impl Rig {
    /// Not yet started, so that a test can change things first.
    pub async fn new(args: &[&str]) -> Self {
        Self::on(Domain::new().await, Proxy::start(None).await, args)
    }

    pub fn on(domain: Domain, proxy: Proxy, args: &[&str]) -> Self {
        let (region, secret) =
            (demo_region(&proxy.endpoint(Service::Keystone)), domain.secret("demo"));
        Self { daemon: Daemon::standalone(args), proxy, domain, region, secret, token: None }
    }

    /// On the lab that has compute hosts, with `parts` in its catalog. Not yet started.
    pub async fn with(parts: &'static [Part], args: &[&str]) -> Self {
        let lab = Lab::with(parts).await;
        let mut rig = Self::on(Domain::on(lab).await, Proxy::before(lab, parts, None).await, args);
        rig.openstack()["regionName"] = "RegionOne".into();
        rig
    }

    /// The same, started, with no refresh or audit in the way.
    pub async fn ready_with(parts: &'static [Part]) -> Self {
        let mut rig = Self::with(parts, UNDISTURBED).await;
        rig.start().await;
        rig
    }

    pub async fn ready(args: &[&str]) -> Self {
        let mut rig = Self::new(args).await;
        rig.start().await;
        rig
    }

    /// Ready, and it makes no further call unless it is asked to.
    pub async fn quiet(args: &[&str]) -> Self {
        let rig = Self::ready(&[UNDISTURBED, args].concat()).await;
        rig.is_measured().await;
        rig
    }

    /// Starts the daemon, whatever then becomes of the region.
    pub async fn launch(&mut self) {
        self.apply();
        self.daemon.start().await;
    }

    pub async fn start(&mut self) {
        self.launch().await;
        self.is("provisioned").await;
    }

    pub fn openstack(&mut self) -> &mut Value {
        &mut self.region["spec"]["openstack"]
    }

    pub fn apply(&self) {
        self.daemon.write("config/secret.json", &self.secret);
        self.daemon.write("config/region.json", &self.region);
    }

    /// `/api/v1/regions/demo`.
    pub fn api(&self) -> Api {
        let api = self.daemon.api.under("/regions/demo");
        self.token.map_or(api.clone(), |token| api.with_token(token))
    }

    pub async fn is(&self, status: &str) {
        eventually(&format!("the region is {status}"), || async {
            self.api().get("").await.json["metadata"]["provisioningStatus"] == status
        })
        .await;
    }

    /// Waits for the first capacity, which can come after the listings.
    pub async fn is_measured(&self) {
        eventually("the region is measured", || async {
            let capacity = self.api().get("/capacity").await;
            capacity.is_ok() && !capacity.text().contains("still being measured")
        })
        .await;
    }

    /// Waits until the region is in error with `part` in its message, and returns the message.
    pub async fn reports(&self, part: &str) -> String {
        let message = || async { self.api().get("").await.json["status"]["message"].to_string() };
        eventually(&format!("the region reports {part:?}"), || async {
            message().await.contains(&part.replace('"', "\\\""))
        })
        .await;
        message().await
    }

    /// A shell whose folder `regions` has this Region and its Secret.
    pub fn shell(&self) -> Shell {
        let mut shell = Shell::new();
        shell.write("regions/region.json", self.region.to_string());
        shell.write("regions/secret.json", self.secret.to_string());
        shell.export("REGIOND_URL", &self.daemon.root.base);
        shell
    }

    /// Sends `suspend` or `resume`.
    pub async fn act(&self, identity: &Identity, verb: &str) -> Reply {
        self.api().post(&format!("{}/{verb}", identity.path), Value::Null).await
    }

    pub async fn create(&self, body: Value) -> Identity {
        let identity = Identity::from(self.api().post("/identities", body).await);
        Identity { lab: self.domain.admin.lab, ..identity }
    }

    /// Adds to an identity's project, and returns the ID of the main thing.
    pub async fn furnish(&self, identity: &Identity, furniture: Furniture) -> String {
        furniture.add(&identity.session().await, &self.domain.admin).await
    }

    /// `query` is without its `?`.
    pub async fn delete(&self, identity: &Identity, query: &str) -> Reply {
        self.api().delete(&format!("{}?{query}", identity.path)).await
    }

    /// The last audit line of an action.
    pub fn audited(&self, action: &str) -> Value {
        let mut lines = self.daemon.events("change").into_iter();
        lines.rfind(|line| line["action"] == action).unwrap_or_default()
    }

    pub async fn identities(&self) -> Vec<Value> {
        serde_json::from_value(self.api().get("/identities").await.ok()).unwrap()
    }

    /// Waits until no record is left, then asserts that the cloud holds nothing either.
    pub async fn ends_clean(&self) {
        eventually("no identity is left", || async { self.identities().await.is_empty() }).await;
        assert_eq!(self.domain.census().await, (0, 0), "projects and users left");
        for project_id in &self.proxy.take_created_projects() {
            assert_eq!(self.domain.server_groups(project_id).await, [] as [Value; 0]);
        }
    }
}

/// A reply that carried a credential.
#[derive(Clone, Debug)]
pub struct Identity {
    pub json: Value,
    pub id: String,
    /// Under the region.
    pub path: String,
    pub project_id: String,
    pub user_id: String,
    pub credential_id: String,
    pub clouds_yaml: String,
    pub lab: &'static Lab,
}

impl From<Reply> for Identity {
    #[track_caller]
    fn from(reply: Reply) -> Self {
        assert_eq!(reply.status, 201, "{}", reply.text());
        assert_eq!(reply.header("cache-control"), "no-store");
        let (id, openstack) =
            (text(&reply.json["metadata"]["id"]), &reply.json["spec"]["openstack"]);
        Self {
            path: format!("/identities/{id}"),
            id,
            project_id: text(&openstack["projectId"]),
            user_id: text(&openstack["userId"]),
            credential_id: text(&openstack["credentialId"]),
            clouds_yaml: decode(&openstack["cloudConfig"]),
            json: reply.json,
            lab: Lab::plain(),
        }
    }
}

pub fn decode(base64: &Value) -> String {
    String::from_utf8(STANDARD.decode(text(base64)).unwrap()).unwrap()
}

/// The one cloud of an issued clouds.yaml.
pub fn cloud_of(clouds_yaml: &str) -> Value {
    serde_saphyr::from_str::<Value>(clouds_yaml).unwrap()["clouds"]["cloud"].take()
}

/// Logs in to the real Keystone with an issued clouds.yaml.
pub async fn log_in_with(clouds_yaml: &str) -> Reply {
    log_in_to(Lab::plain(), clouds_yaml).await
}

async fn log_in_to(lab: &Lab, clouds_yaml: &str) -> Reply {
    let auth = &cloud_of(clouds_yaml)["auth"];
    let credential = json!({"id": auth["application_credential_id"], "secret": auth["application_credential_secret"]});
    let identity =
        json!({"methods": ["application_credential"], "application_credential": credential});
    lab.log_in(json!({"identity": identity})).await
}

impl Identity {
    pub async fn works(&self) -> bool {
        log_in_to(self.lab, &self.clouds_yaml).await.json["token"]["project"]["id"]
            == self.project_id
    }

    pub async fn session(&self) -> Session {
        self.lab.session(log_in_to(self.lab, &self.clouds_yaml).await.header("x-subject-token"))
    }
}
