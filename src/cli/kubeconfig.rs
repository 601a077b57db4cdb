//! `kubeconfig`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::Outcome;
use super::client::InRegion;
use super::files::{self, Draft};
use super::output::{Output, print, say};
use crate::support::yaml;

#[derive(Debug, clap::Args)]
pub struct Kubeconfig {
    /// Write it to this new file, which only you can read [default: standard output]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,

    #[command(flatten)]
    target: InRegion,
}

impl Kubeconfig {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let connection = &self.target.connection;
        ensure!(
            connection.url.scheme() == "https",
            "kubectl sends a token only over HTTPS; give the daemon TLS, and its https address as --url"
        );
        let draft =
            self.file.as_deref().map(|path| Draft::new(path, Some("choose another --file")));
        let draft = draft.transpose()?;
        // A caller that may use only the proxy cannot list the regions.
        let id = self.target.id().await?;
        let proxy = connection.client()?.under(&["regions", &id, "proxy"]);
        proxy.get::<Value>(&["version"], &()).await.context("the proxy does not work")?;

        let mut cluster = json!({"server": proxy.url().as_str()});
        if let Some(pem) = connection.ca_bundle()? {
            cluster["certificate-authority-data"] = STANDARD.encode(pem).into();
        }
        // kubectl reads such a file again, so a token that is renewed keeps working.
        let user = match &connection.bearer_file {
            Some(path) => json!({"tokenFile": std::path::absolute(path)?.to_string_lossy()}),
            None => json!({"token": connection.token()?}),
        };
        let name = format!("regiond-{id}");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
        });
        let as_yaml = yaml::write(&config)?;
        let text = output.render(&config, || as_yaml)?;
        let Some(draft) = draft else { return print(&text) };
        let path = draft.path.clone();
        draft.write(&text, files::PRIVATE)?;
        say(format!("Wrote {0}. Use it with: kubectl --kubeconfig {0}", path.display()));
        Ok(Outcome::Fine)
    }
}
