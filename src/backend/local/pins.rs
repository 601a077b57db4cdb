//! The Peers that must outlast their manifests, as a finalizer would keep them in a cluster.
//!
//! The file holds a copy of each manifest, and no token.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::peer::Seat;
use crate::manifest::SEAT_ANNOTATION;
use crate::peering::Peers;

const FILE_NAME: &str = "peers.json";
/// The format that this release writes, and the newest that it reads.
const FORMAT: u32 = 1;

/// Each Peer's `spec`, by name.
pub type Specs = BTreeMap<String, Value>;

/// What is kept of one Peer.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    seat: Seat,
    spec: Value,
}

pub type Held = BTreeMap<String, Hold>;

/// By default it holds none, and has no file.
#[derive(Default)]
pub struct Holds {
    path: PathBuf,
    held: Held,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(default)]
    peers: Held,
}

impl Holds {
    /// `state` is a folder that this process has claimed.
    pub fn open(state: &Path) -> anyhow::Result<Self> {
        let path = state.join(FILE_NAME);
        let read = || match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Held::new()),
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
        let held = read()
            .with_context(|| format!("{} was refused, and left untouched", path.display()))?;
        Ok(Self { path, held })
    }

    /// A manifest from the folder, with the seat that is held for it.
    pub fn mark(&self, name: &str, manifest: &Value) -> Value {
        let mut manifest = manifest.clone();
        let seat = self.held.get(name).map(|hold| json!(hold.seat).to_string());
        manifest["metadata"]["annotations"] = json!({SEAT_ANNOTATION: seat});
        // One that was exported from a cluster is not in it.
        manifest["metadata"]["uid"] = Value::Null;
        manifest
    }

    /// A manifest, marked as deleted, for each Peer that is held and that `is_declared` denies.
    pub fn removed(&self, is_declared: impl Fn(&str) -> bool) -> impl Iterator<Item = Value> {
        self.held.iter().filter(move |(name, _)| !is_declared(name)).map(|(name, hold)| {
            self.mark(
                name,
                &json!({"metadata": {"name": name, "deletionTimestamp": ""}, "spec": hold.spec}),
            )
        })
    }

    /// What should be held now, if that differs. `valid` has the folder's usable Peers.
    pub fn due(&self, peers: &Peers, valid: &Specs) -> Option<Held> {
        let mut due = self.held.clone();
        for peer in peers.all() {
            let name = &peer.declaration.name;
            match (peer.to_hold().cloned(), valid.get(name).cloned()) {
                (Some(seat), Some(spec)) => drop(due.insert(name.clone(), Hold { seat, spec })),
                (Some(_), None) => {}
                (None, _) => drop(due.remove(name)),
            }
        }
        (due != self.held).then_some(due)
    }

    /// Nothing counts as held until it is on the disk.
    pub fn replace(&mut self, held: Held) -> anyhow::Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let write = || -> anyhow::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(&Stored { format: FORMAT, peers: held.clone() })?)?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            Ok(std::fs::File::open(folder)?.sync_all()?)
        };
        write().with_context(|| format!("{} cannot be written", self.path.display()))?;
        self.held = held;
        Ok(())
    }
}
