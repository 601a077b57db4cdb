//! Each region's last inventory, as a file in the `--state` folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::ports::{InventoryStore, WriteJson};

/// The records matter more, so this much of the disk is always left to them.
const RESERVE: u64 = 16 << 20;

pub struct Inventories(PathBuf);

impl Inventories {
    /// Removes the files that are too old to be served, such as those of removed Regions.
    pub fn open(state: &Path, max_stale: Duration) -> Self {
        let folder = state.join("inventories");
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let age = entry.metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > max_stale) {
                let _best_effort = fs::remove_file(entry.path());
            }
        }
        Self(folder)
    }

    fn path(&self, region: &str) -> PathBuf {
        self.0.join(format!("{region}.json.gz"))
    }

    /// It is not synced. A file that a crash has damaged fails gzip's checksum.
    fn write(&self, region: &str, json: WriteJson) -> io::Result<()> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        json(&mut gzip)?;
        let gzip = gzip.finish()?;
        fs::create_dir_all(&self.0)?;
        let disk = rustix::fs::statvfs(&self.0)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < RESERVE + gzip.len() as u64 {
            return Err(ErrorKind::StorageFull.into());
        }
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(&gzip)?;
        file.persist(self.path(region))?;
        Ok(())
    }
}

impl InventoryStore for Inventories {
    fn load(&self, region: &str) -> Option<Vec<u8>> {
        let mut json = Vec::new();
        match File::open(self.path(region))
            .and_then(|file| GzDecoder::new(file).read_to_end(&mut json))
        {
            Ok(_) => return Some(json),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => tracing::warn!(region, %error, "the kept inventory cannot be read"),
        }
        None
    }

    fn save(&self, region: &str, json: WriteJson) {
        if let Err(error) = self.write(region, json) {
            tracing::warn!(region, %error, "the inventory was not kept, so a restart will wait for the cloud");
        }
    }
}
