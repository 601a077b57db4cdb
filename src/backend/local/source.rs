//! The folder, as the source of Regions and Peers.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::Sender;

use super::pins::Specs;
use super::{Folder, Pins};
use crate::catalog::Declaration;
use crate::domain::peer::PeerDeclaration;
use crate::manifest::declare_peer;
use crate::peering::Peers;

const HOLD_PERIOD: Duration = Duration::from_millis(200);

impl Folder {
    /// Sends the Peers and the Regions now and after each change, until nobody listens.
    pub async fn watch(
        mut self,
        mut pins: Pins,
        peers: &Peers,
        (to_catalog, to_peers): (Sender<Vec<Declaration>>, Sender<Vec<PeerDeclaration>>),
    ) {
        loop {
            let (declared, valid) = self.peer_declarations(&pins);
            if to_peers.send(declared).await.is_err()
                || to_catalog.send(self.declarations()).await.is_err()
            {
                return;
            }
            let next_hold = async {
                let mut is_reported = false;
                loop {
                    tokio::time::sleep(HOLD_PERIOD).await;
                    match pins.due(peers, &valid).map(|due| pins.replace(due)) {
                        Some(Ok(())) => return,
                        Some(Err(error)) if !is_reported => {
                            tracing::error!(error = format!("{error:#}"), "held Peers not stored");
                            is_reported = true;
                        }
                        _ => {}
                    }
                }
            };
            tokio::select! {
                contents = self.next_change() => self.absorb(contents),
                () = next_hold => {}
            }
        }
    }

    /// One declaration for each Peer's name, and the specs of those in the folder that are valid.
    pub fn peer_declarations(&self, pins: &Pins) -> (Vec<PeerDeclaration>, Specs) {
        let (mut declared, mut valid) = (BTreeMap::<String, PeerDeclaration>::new(), Specs::new());
        for (file, manifest) in self.peer_manifests() {
            let (name, marked) = (&manifest.name, pins.mark(&manifest.name, &manifest.value));
            let mut declaration = declare_peer(&marked, self.born(file), |it| self.secret(it));
            if declared.contains_key(name) {
                declaration.settings = Err("it is defined twice; remove one".to_owned());
            }
            match declaration.settings.clone() {
                Ok(_) => drop(valid.insert(name.clone(), manifest.value["spec"].clone())),
                Err(error) => declaration.settings = Err(manifest.locate(file, &error)),
            }
            declared.insert(name.clone(), declaration);
        }
        let removed = pins.removed(|name| declared.contains_key(name));
        let removed = removed
            .map(|manifest| declare_peer(&manifest, Timestamp::UNIX_EPOCH, |it| self.secret(it)));
        (declared.values().cloned().chain(removed).collect(), valid)
    }
}
