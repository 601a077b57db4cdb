//! What the tests share.

pub mod api;
pub mod browser;
pub mod census;
pub mod daemon;
pub mod furnish;
pub mod hub;
pub mod ingress;
pub mod kube;
pub mod lab;
mod ports;
pub mod proxy;
pub mod rig;
pub mod shell;
pub mod site;
pub mod team;
pub mod tls;
pub mod tunnel;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use api::{Api, Reply, names};
pub use daemon::Daemon;
pub use kube::Kube;
pub use lab::{Domain, Lab, Part, Service};
pub use ports::free_address;
pub use proxy::{Action, Proxy};
pub use rig::{Identity, Rig, UNDISTURBED};
pub use serde_json::{Value, json};
pub use shell::Shell;
pub use site::Site;
pub use tunnel::Tunnel;

/// A file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}")).to_owned()
}

/// A number from the environment, by which a longer run asks for more.
pub fn number_in(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", uuid::Uuid::new_v4().simple())
}

/// Waits for a state. The limit only keeps a failure from hanging; it measures nothing.
pub async fn eventually<F: Future<Output = bool>>(what: &str, mut holds: impl FnMut() -> F) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_secs(120), "still waiting until {what}");
        tokio::time::sleep((started.elapsed() / 10).max(Duration::from_millis(30))).await;
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// Runs a program that must succeed, and returns what it printed.
pub async fn output(command: &mut tokio::process::Command) -> String {
    let output = command.output().await.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {out}{errors}");
    out.into_owned()
}

/// The variables in what a lab's `env` prints.
fn exported(script: &str) -> std::collections::BTreeMap<String, String> {
    let settings = script.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
    settings.map(|(name, value)| (name.into(), value.into())).collect()
}

/// Serves `routes` until the test ends, and returns their URL.
pub async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

pub fn organization(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "region.unikorn-cloud.org/v1alpha1", "kind": "Organization", "metadata": {"name": name}, "spec": spec})
}
