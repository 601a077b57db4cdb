//! A hub, and sites for it to peer with.

use super::*;

/// Each token is its user's name.
const HUB_TOKENS: &str =
    "root,root,1,regiond:admin\nann,ann,2,regiond:provisioner\nbob,bob,3,regiond:provisioner\n";

/// A site on a domain of its own, which offers its region to the user `hub`. Its address outlasts
/// a restart.
pub async fn site(name: &str, args: &[&str]) -> Rig {
    let (listen, name) =
        (format!("--listen={}", free_address()), format!("--installation-name={name}"));
    let mut rig = Rig::new(&[&["--token-file=tokens.csv", &listen, &name], args].concat()).await;
    rig.daemon.write(
        "tokens.csv",
        "root,root,1,regiond:admin\nann,ann,2,regiond:provisioner\nhub-token,hub,3,regiond:peer",
    );
    rig.region["spec"]["sharing"] = json!({"peers": ["hub"]});
    rig.token = Some("root");
    rig
}

/// Which end dials.
#[derive(Clone, Copy, PartialEq)]
pub enum SyncMode {
    Push,
    Pull,
}

/// A daemon with no region of its own, whose `api` is an admin's.
pub struct Hub(pub Daemon, pub SyncMode);

impl Hub {
    pub async fn start() -> Self {
        Self::start_in(SyncMode::Push).await
    }

    pub async fn start_in(mode: SyncMode) -> Self {
        let mut hub = Self::new(mode);
        hub.restart().await;
        hub
    }

    /// Not yet started. With `Pull`, its address outlasts a restart.
    pub fn new(mode: SyncMode) -> Self {
        let args =
            ["--token-file=tokens.csv", "--refresh-interval=500ms", "--health-threshold=500ms"];
        let mut hub = Self(Daemon::standalone(&args), mode);
        hub.0.args.extend((mode == SyncMode::Pull).then(|| format!("--listen={}", free_address())));
        hub.0.write("tokens.csv", format!("{HUB_TOKENS}own-token,hub,4,regiond:peer\n"));
        hub
    }

    /// Leads the Peer `name` to a site, which knows the hub as `user`. With `Pull`, the hub is never
    /// told where the site is.
    pub fn peer(&self, name: &str, user: &str, site: &Daemon, mut spec: Value) {
        if self.1 == SyncMode::Push {
            spec["endpoint"] = site.root.base.clone().into();
            return self.apply(name, &format!("{user}-token"), spec);
        }
        let token = format!("{user}-{}", text(&site.events("listening")[0]["installation"]));
        spec["syncMode"] = "Pull".into();
        self.apply(name, &token, spec);
        dial(site, user, &token, leading_to(&self.0));
    }

    pub async fn restart(&mut self) {
        self.0.start().await;
        self.0.api = self.0.api.with_token("root");
    }

    /// Writes a Peer and its Secret, in one file.
    pub fn apply(&self, name: &str, token: &str, spec: Value) {
        self.0.write(
            &format!("config/{name}.json"),
            json!({"kind": "List", "items": manifests(name, token, spec)}),
        );
    }

    pub fn remove(&self, name: &str) {
        std::fs::remove_file(self.0.path(format!("config/{name}.json"))).unwrap();
    }

    /// The fixtures' region at the site `name`.
    pub fn region(&self, name: &str) -> Api {
        self.0.api.under(&format!("/regions/{name}.demo"))
    }

    /// A Peer's status, or null.
    pub async fn status(&self, name: &str) -> Value {
        let all = self.0.api.get("/peers").await.json;
        let peer = all.as_array().into_iter().flatten().find(|it| it["metadata"]["name"] == name);
        peer.map_or(Value::Null, |peer| peer["status"].clone())
    }

    /// Waits for the states of authentication and of peering, and for `part` in the second's reason.
    pub async fn reaches(&self, name: &str, states: [&str; 2], part: &str) {
        eventually(&format!("{name} is {states:?} with {part:?}"), || async {
            let status = self.status(name).await;
            [&status["authentication"]["state"], &status["peering"]["state"]] == states
                && text(&status["peering"]["reason"]).contains(part)
        })
        .await;
    }

    pub async fn serves(&self, name: &str) {
        self.0.says(&format!("/regions/{name}.demo"), "\"provisioned\"").await;
    }
}

/// A Peer and its Secret.
pub fn manifests(name: &str, token: &str, mut spec: Value) -> [Value; 2] {
    spec["tokenSecret"] = json!({"name": name});
    let metadata = json!({"name": name});
    [
        json!({"apiVersion": "region.unikorn-cloud.org/v1alpha1", "kind": "Peer", "metadata": metadata, "spec": spec}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": token}}),
    ]
}

/// A Hub and its Secret.
pub fn hub_manifests(name: &str, token: &str, spec: Value) -> [Value; 2] {
    let [mut hub, secret] = manifests(name, token, spec);
    hub["kind"] = "Hub".into();
    [hub, secret]
}

/// Writes them at a standalone site.
pub fn dial(site: &Daemon, name: &str, token: &str, spec: Value) {
    let list = json!({"kind": "List", "items": hub_manifests(name, token, spec)});
    site.write(&format!("config/hub-{name}.json"), list);
}

/// The `spec` of a Peer or a Hub, for a daemon that is running.
pub fn leading_to(site: &Daemon) -> Value {
    json!({"endpoint": site.root.base})
}
