//! `peer`.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use serde_json::json;
use uuid::Uuid;

use super::client::Connection;
use super::output::{Output, cell, say, table};
use super::{Outcome, files};
use crate::daemon::config::parse_name;
use crate::domain::text::is_loopback;
use crate::manifest::{self, API_VERSION};
use crate::wire::peer::{self as wire, Hub, Installation, PeerState};

#[derive(Debug, clap::Args)]
pub struct Peer {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// At a site: make a token for a hub, and print the manifests that the hub must apply
    Invite(Invite),
    /// List the sites that this installation connects to, and the hubs that connect to it
    List,
}

#[derive(Debug, clap::Args)]
struct Invite {
    /// The hub's user name here, as Regions list it in spec.sharing.peers
    #[arg(value_parser = parse_name)]
    hub: String,

    /// This site's URL, as the hub reaches it [default: --url]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,

    /// The Peer's name, which starts its regions' IDs [default: the daemon's installation name]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    name: Option<String>,

    /// PEM certificates that the hub should trust for this site
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,

    /// The daemon's token file, to add the token to [default: the line to add is printed]
    #[arg(long, env = "REGIOND_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Add a token for a hub that has one already
    #[arg(long, requires = "token_file")]
    rotate: bool,
}

impl Peer {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        match self.action {
            Action::Invite(invite) => invite.run(&self.connection, output).await,
            Action::List => list(&self.connection, output).await,
        }
    }
}

impl Invite {
    async fn run(self, connection: &Connection, output: Output) -> anyhow::Result<Outcome> {
        let endpoint =
            manifest::peer_endpoint(self.endpoint.as_deref().unwrap_or(connection.url.as_str()));
        let endpoint = endpoint.map_err(|error| anyhow!("--endpoint {error}"))?;
        if endpoint.host_str().is_some_and(is_loopback) {
            say(
                "Only a hub on this machine can reach that address; for any other, give --endpoint.",
            );
        }
        let name = match self.name.clone() {
            Some(name) => name,
            None => {
                let installation =
                    connection.client()?.get::<Installation>(&["installation"], &()).await;
                installation.context("the site's name is unknown; give --name, or fix this")?.name
            }
        };
        let secret_name = format!("peer-{name}");
        let mut spec = json!({"endpoint": endpoint.as_str(), "tokenSecret": {"name": secret_name}});
        if let Some(path) = &self.ca_bundle {
            spec["caBundle"] = files::read(path, manifest::ca_bundle)?.into();
        }

        let token = format!("regiond-{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let line = format!("{token},{0},{0},regiond:peer", self.hub);
        match &self.token_file {
            Some(path) => {
                self.append(path, &line)
                    .with_context(|| format!("{} cannot be added to", path.display()))?;
                say(format!("Added a token for {} to {}.", self.hub, path.display()));
            }
            None => say(format!("Add this line to the site's --token-file: {line}")),
        }
        say(format!("To offer a Region, list {} in its spec.sharing.peers.", self.hub));

        let peer = json!({"apiVersion": API_VERSION, "kind": "Peer", "metadata": {"name": name}, "spec": spec});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret_name}, "stringData": {"token": token}});
        let documents = format!(
            "{}---\n{}",
            serde_saphyr::to_string(&peer)?,
            serde_saphyr::to_string(&secret)?
        );
        output.show(&json!({"apiVersion": "v1", "kind": "List", "items": [peer, secret]}), || {
            documents
        })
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
        if users.any(|user| user.trim().trim_matches('"') == self.hub) {
            ensure!(
                self.rotate,
                "it has a token for {}, and hubs of one name share their identities; choose another name, or give --rotate",
                self.hub
            );
            say("Once the hub has the new token, remove the earlier one's line.");
        }
        let gap = if earlier.is_empty() || earlier.ends_with('\n') { "" } else { "\n" };
        file.write_all(format!("{gap}{line}\n").as_bytes())?;
        Ok(file.sync_all()?)
    }
}

/// That a peering is denied or in error counts as a finding.
async fn list(connection: &Connection, output: Output) -> anyhow::Result<Outcome> {
    let client = connection.client()?;
    let peers: Vec<wire::Peer> = client.get(&["peers"], &()).await?;
    let hubs: Vec<Hub> = client.get(&["hubs"], &()).await?;
    let age = |time: Option<Timestamp>| {
        cell(time.map(|it| format!("{}s", Timestamp::now().duration_since(it).as_secs())))
    };
    let peer_row = |wire::Peer { metadata, spec, status }: &wire::Peer| {
        [
            metadata.name.clone(),
            cell(spec.endpoint.as_ref()),
            status.authentication.state.to_string(),
            status.peering.state.to_string(),
            status.regions.len().to_string(),
            cell(status.identity_count()),
            age(status.renewed_time),
            status.peering.reason.clone(),
        ]
    };
    let hub_row = |hub: &Hub| {
        let installation = cell(hub.installation.as_ref().map(|it| &it.name));
        let regions = cell(Some(hub.regions.join(",")).filter(|all| !all.is_empty()));
        [
            hub.name.clone(),
            installation,
            regions,
            hub.identities.to_string(),
            age(hub.last_seen_time),
        ]
    };
    output.show(&json!({"peers": peers, "hubs": hubs}), || {
        let header = [
            "PEER",
            "ENDPOINT",
            "AUTHENTICATION",
            "PEERING",
            "REGIONS",
            "IDENTITIES",
            "AGE",
            "REASON",
        ];
        let sites = table(header, peers.iter().map(peer_row));
        let visitors = table(
            ["HUB", "INSTALLATION", "OFFERED", "IDENTITIES", "LAST SEEN"],
            hubs.iter().map(hub_row),
        );
        match (peers.is_empty(), hubs.is_empty()) {
            (true, true) => {
                "Nothing is peered; at a site, start with `regiond peer invite`.\n".to_owned()
            }
            (false, true) => sites,
            (true, false) => visitors,
            (false, false) => format!("{sites}\n{visitors}"),
        }
    })?;
    let is_broken =
        |it: &wire::Peer| matches!(it.status.peering.state, PeerState::Denied | PeerState::Error);
    Ok(Outcome::fine_if(!peers.iter().any(is_broken)))
}
