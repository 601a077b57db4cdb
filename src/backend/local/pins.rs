//! `peers.json`: the Peers that must outlast their manifests, as a finalizer keeps them in a cluster.
//!
//! The file holds a copy of each one's `spec`, and no token.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Folder;
use crate::domain::peer::{PeerDeclaration, SiteIdentity};
use crate::manifest::declare_peer_spec;

const FILE_NAME: &str = "peers.json";
/// The format that this release writes, and the newest that it reads.
const FORMAT: u32 = 1;

/// What is kept of one Peer.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pin {
    #[serde(rename = "seat")]
    site: SiteIdentity,
    spec: Value,
}

/// By the Peer's name.
type Pinned = BTreeMap<String, Pin>;

pub struct Pins {
    path: PathBuf,
    pinned: Pinned,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(default)]
    peers: Pinned,
}

impl Pins {
    /// `state` is a folder that this process has claimed.
    pub fn open(state: &Path) -> anyhow::Result<Self> {
        let path = state.join(FILE_NAME);
        let read = || match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Pinned::new()),
            bytes => {
                let stored: Stored = serde_json::from_slice(&bytes?)
                    .context("it is corrupt; restore it, or delete it")?;
                ensure!(
                    stored.format == FORMAT,
                    "it has format {}; run the newer regiond that wrote it",
                    stored.format
                );
                Ok(stored.peers)
            }
        };
        let pinned = read()
            .with_context(|| format!("{} was refused, and left untouched", path.display()))?;
        Ok(Self { path, pinned })
    }

    /// The folder's Peers with their pins, and then the pinned ones that it no longer has.
    pub fn declarations(&self, folder: &Folder) -> Vec<PeerDeclaration> {
        let (mut declared, mut unseen) = (folder.peer_declarations(), self.pinned.clone());
        for declaration in &mut declared {
            declaration.pinned = unseen.remove(&declaration.name).map(|pin| pin.site);
        }
        declared.extend(unseen.into_iter().map(|(name, Pin { site, spec })| PeerDeclaration {
            pinned: Some(site),
            is_deleting: true,
            ..declare_peer_spec(&name, &spec, |named| folder.secret(named))
        }));
        declared
    }

    /// Returns whether anything changed. While a Peer is invalid, its last valid `spec` is kept.
    pub fn set(
        &mut self,
        peer: &PeerDeclaration,
        site: Option<&SiteIdentity>,
    ) -> anyhow::Result<bool> {
        let mut pinned = self.pinned.clone();
        match site.cloned() {
            Some(_) if peer.settings.is_err() => {}
            Some(site) => {
                drop(pinned.insert(peer.name.clone(), Pin { site, spec: peer.spec.clone() }))
            }
            None => drop(pinned.remove(&peer.name)),
        }
        if pinned == self.pinned {
            return Ok(false);
        }
        self.replace(pinned).map(|()| true)
    }

    /// Nothing counts as pinned until it is on the disk.
    fn replace(&mut self, pinned: Pinned) -> anyhow::Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let write = || -> anyhow::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(&Stored {
                format: FORMAT,
                peers: pinned.clone(),
            })?)?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            Ok(std::fs::File::open(folder)?.sync_all()?)
        };
        write().with_context(|| format!("{} cannot be written", self.path.display()))?;
        self.pinned = pinned;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"{"format":1,"peers":{"leeds":{"seat":{"installation":"i","user":"hub"},"spec":{"endpoint":"https://leeds.example","tokenSecret":{"name":"t"}}}}}"#;

    #[test]
    fn a_pinned_peer_of_format_1_outlasts_its_manifest_until_it_is_unpinned() {
        let state = tempfile::tempdir().unwrap();
        let (path, config) = (state.path().join(FILE_NAME), tempfile::tempdir().unwrap());
        std::fs::write(&path, STORED).unwrap();
        let (mut pins, folder) =
            (Pins::open(state.path()).unwrap(), Folder::open(config.path()).unwrap());

        let [peer] = &pins.declarations(&folder)[..] else { panic!("it has one Peer") };
        assert!(peer.is_deleting && peer.settings.is_ok());
        assert_eq!(peer.pinned.as_ref().unwrap().user, "hub");
        assert!(pins.set(peer, None).unwrap());
        assert!(Pins::open(state.path()).unwrap().declarations(&folder).is_empty());
        assert!(pins.set(peer, peer.pinned.as_ref()).unwrap());
        assert!(!pins.set(peer, peer.pinned.as_ref()).unwrap());
        assert_eq!(std::fs::read_to_string(path).unwrap(), STORED);
    }
}
