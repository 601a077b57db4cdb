//! `peer invite`. It runs at the end that will be dialled, and prints what the other end must apply.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::cli::Outcome;
use crate::cli::client::Connection;
use crate::cli::files::{self, Draft};
use crate::cli::output::{Output, say};
use crate::daemon::config::parse_name;
use crate::domain::text::is_loopback;
use crate::manifest::{self, API_VERSION};
use crate::wire::peer::Installation;

#[derive(Debug, clap::Args)]
pub struct Invite {
    /// The hub's user name here, as Regions list it in spec.sharing.peers. With --pull, the site's name
    #[arg(value_name = "GUEST", value_parser = parse_name)]
    guest: String,

    /// At a hub: invite a site that dials in, and write this hub's own Peer and Secret to FILE
    #[arg(long, value_name = "FILE")]
    pull: Option<PathBuf>,

    /// This installation's URL, as the guest reaches it [default: --url]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,

    /// The name that the guest gives to this installation [default: the daemon's installation name]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    name: Option<String>,

    /// PEM certificates that the guest should trust for this installation
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,

    /// The daemon's token file, to add a hub's token to [default: the line to add is printed]
    #[arg(long, env = "REGIOND_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Add a token for a hub that has one already
    #[arg(long, requires = "token_file", conflicts_with = "pull")]
    rotate: bool,
}

impl Invite {
    pub async fn run(self, connection: &Connection, output: Output) -> anyhow::Result<Outcome> {
        let (spec, name) = (self.route(connection)?, self.own_name(connection).await?);
        let token = format!("regiond-{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let kind = match &self.pull {
            Some(path) => self.expect_site(path, &name, &token).map(|()| "Hub"),
            None => self.expect_hub(&token).map(|()| "Peer"),
        };
        let items = manifests(kind?, &name, spec, &token);
        let text = documents(&items)?;
        output.show(&json!({"apiVersion": "v1", "kind": "List", "items": items}), || text)
    }

    /// The part of the guest's `spec` that leads here.
    fn route(&self, connection: &Connection) -> anyhow::Result<Value> {
        let endpoint =
            manifest::peer_endpoint(self.endpoint.as_deref().unwrap_or(connection.url.as_str()));
        let endpoint = endpoint.map_err(|error| anyhow!("--endpoint {error}"))?;
        if endpoint.host_str().is_some_and(is_loopback) {
            say(
                "Only a guest on this machine can reach that address; for any other, give --endpoint.",
            );
        }
        let mut spec = json!({"endpoint": endpoint.as_str()});
        if let Some(path) = &self.ca_bundle {
            spec["caBundle"] = files::read(path, manifest::ca_bundle)?.into();
        }
        Ok(spec)
    }

    async fn own_name(&self, connection: &Connection) -> anyhow::Result<String> {
        if let Some(name) = &self.name {
            return Ok(name.clone());
        }
        let installation = connection.client()?.get::<Installation>(&["installation"], &()).await;
        Ok(installation
            .context("this installation's name is unknown; give --name, or fix this")?
            .name)
    }

    fn expect_site(&self, path: &Path, own_name: &str, token: &str) -> anyhow::Result<()> {
        let own = manifests("Peer", &self.guest, json!({"syncMode": "Pull"}), token);
        let draft = Draft::new(path, Some("give --pull a new file"))?;
        draft.write(&documents(&own)?, files::PRIVATE)?;
        say(format!("Wrote this hub's Peer and Secret to {}; apply that here.", path.display()));
        say(format!("To offer a Region, the site must list {own_name} in its spec.sharing.peers."));
        Ok(())
    }

    fn expect_hub(&self, token: &str) -> anyhow::Result<()> {
        let line = format!("{token},{0},{0},regiond:peer", self.guest);
        match &self.token_file {
            Some(path) => {
                self.append(path, &line)
                    .with_context(|| format!("{} cannot be added to", path.display()))?;
                say(format!("Added a token for {} to {}.", self.guest, path.display()));
            }
            None => say(format!("Add this line to the site's --token-file: {line}")),
        }
        say(format!("To offer a Region, list {} in its spec.sharing.peers.", self.guest));
        Ok(())
    }

    /// In place, so that the file keeps its owner and its mode.
    fn append(&self, path: &Path, line: &str) -> anyhow::Result<()> {
        let mut file =
            OpenOptions::new().create(true).append(true).mode(files::PRIVATE).open(path)?;
        let earlier = std::fs::read_to_string(path).ok().filter(|text| !text.contains('\0'));
        let earlier = earlier.context("it is not UTF-8; save it as UTF-8")?;
        let mut users = earlier
            .lines()
            .filter(|it| !it.trim().starts_with('#'))
            .filter_map(|it| it.split(',').nth(1));
        if users.any(|user| user.trim().trim_matches('"') == self.guest) {
            ensure!(
                self.rotate,
                "it has a token for {}, and hubs of one name share their identities; choose another name, or give --rotate",
                self.guest
            );
            say("Once the hub has the new token, remove the earlier one's line.");
        }
        let gap = if earlier.is_empty() || earlier.ends_with('\n') { "" } else { "\n" };
        file.write_all(format!("{gap}{line}\n").as_bytes())?;
        Ok(file.sync_all()?)
    }
}

/// A Peer or a Hub, and its Secret.
fn manifests(kind: &str, name: &str, mut spec: Value, token: &str) -> [Value; 2] {
    let secret = json!({"name": format!("{}-{name}", kind.to_lowercase())});
    spec["tokenSecret"] = secret.clone();
    [
        json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": secret, "stringData": {"token": token}}),
    ]
}

fn documents([resource, secret]: &[Value; 2]) -> anyhow::Result<String> {
    Ok(format!("{}---\n{}", serde_saphyr::to_string(resource)?, serde_saphyr::to_string(secret)?))
}
