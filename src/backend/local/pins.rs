//! The Peers that must outlast their manifests, as a finalizer would keep them in a cluster.
//!
//! The file holds a copy of each manifest, and no token.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::peer::SiteIdentity;
use crate::manifest::PIN_ANNOTATION;
use crate::peering::Peers;

const FILE_NAME: &str = "peers.json";
/// The format that this release writes, and the newest that it reads.
const FORMAT: u32 = 1;

/// Each Peer's `spec`, by name.
pub type Specs = BTreeMap<String, Value>;

/// What is kept of one Peer.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    #[serde(rename = "seat")]
    site: SiteIdentity,
    spec: Value,
}

pub type Pinned = BTreeMap<String, Pin>;

/// By default it holds none, and has no file.
#[derive(Default)]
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

    /// A manifest from the folder, with the site identity that is pinned for it.
    pub fn mark(&self, name: &str, manifest: &Value) -> Value {
        let mut manifest = manifest.clone();
        let site = self.pinned.get(name).map(|pin| json!(pin.site).to_string());
        manifest["metadata"]["annotations"] = json!({PIN_ANNOTATION: site});
        // One that was exported from a cluster is not in it.
        manifest["metadata"]["uid"] = Value::Null;
        manifest
    }

    /// A manifest, marked as deleted, for each Peer that is pinned and that `is_declared` denies.
    pub fn removed(&self, is_declared: impl Fn(&str) -> bool) -> impl Iterator<Item = Value> {
        self.pinned.iter().filter(move |(name, _)| !is_declared(name)).map(|(name, pin)| {
            self.mark(
                name,
                &json!({"metadata": {"name": name, "deletionTimestamp": ""}, "spec": pin.spec}),
            )
        })
    }

    /// What should be held now, if that differs. `valid` has the folder's usable Peers.
    pub fn due(&self, peers: &Peers, valid: &Specs) -> Option<Pinned> {
        let mut due = self.pinned.clone();
        for peer in peers.all() {
            let name = &peer.declaration.name;
            match (peer.to_pin().cloned(), valid.get(name).cloned()) {
                (Some(site), Some(spec)) => drop(due.insert(name.clone(), Pin { site, spec })),
                (Some(_), None) => {}
                (None, _) => drop(due.remove(name)),
            }
        }
        (due != self.pinned).then_some(due)
    }

    /// Nothing counts as held until it is on the disk.
    pub fn replace(&mut self, pinned: Pinned) -> anyhow::Result<()> {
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
