//! `peer`.

mod invite;

use jiff::Timestamp;
use serde_json::json;

use self::invite::Invite;
use super::Outcome;
use super::client::Connection;
use super::output::{Output, cell, table};
use crate::domain::peer::SyncMode;
use crate::wire::peer::{self as wire, Hub, PeerState};

#[derive(Debug, clap::Args)]
pub struct Peer {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Make a token for a hub, or with --pull for a site, and print what it must apply
    Invite(Invite),
    /// List this installation's sites and hubs
    List,
}

impl Peer {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        match self.action {
            Action::Invite(invite) => invite.run(&self.connection, output).await,
            Action::List => list(&self.connection, output).await,
        }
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
        let dials_in = (spec.sync_mode == Some(SyncMode::Pull)).then_some("(pull)");
        [
            metadata.name.clone(),
            cell(spec.endpoint.as_deref().or(dials_in)),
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
            cell(hub.connection.as_ref().map(|connection| connection.condition.state)),
            cell(hub.connection.as_ref().map(|connection| &connection.condition.reason)),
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
            ["HUB", "INSTALLATION", "OFFERED", "IDENTITIES", "LAST SEEN", "CONNECTION", "REASON"],
            hubs.iter().map(hub_row),
        );
        match (peers.is_empty(), hubs.is_empty()) {
            (true, true) => "Nothing is peered; start with `regiond peer invite`.\n".to_owned(),
            (false, true) => sites,
            (true, false) => visitors,
            (false, false) => format!("{sites}\n{visitors}"),
        }
    })?;
    let dialled = hubs.iter().filter_map(|hub| Some(&hub.connection.as_ref()?.condition));
    let mut conditions = peers.iter().map(|peer| &peer.status.peering).chain(dialled);
    Ok(Outcome::fine_if(
        !conditions.any(|it| matches!(it.state, PeerState::Denied | PeerState::Error)),
    ))
}
