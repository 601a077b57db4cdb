//! The embedded store's file: its layout, and opening it without harming it.
//!
//! Opening a database for writing changes it, and after a crash so does the repair that any
//! reading needs. So a file is first checked whole with those changes kept in memory, and one that
//! this release cannot use is never written to.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use redb::{
    Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition, WriteTransaction,
};

use super::overlay::Overlay;
use super::witness::Witness;
use crate::domain::identity::Identity;

/// The format that this release writes, and the newest that it reads.
const FORMAT: u32 = 1;
const FILE_NAME: &str = "regiond.redb";
const CACHE_SIZE: usize = 4 << 20;
/// Left for the later writes of creations under way, and for deletions.
const RESERVE: u64 = 4 << 20;

/// Holds `format`, `installation` and, once there are any, the count of `commits`.
/// Every future format keeps this table as it is.
const META: TableDefinition<&str, &str> = TableDefinition::new("meta");
/// An identity's ID to its version and its JSON.
pub const IDENTITIES: TableDefinition<&str, (u64, &str)> = TableDefinition::new("identities");
/// An idempotency key's hash to an identity's ID.
pub const KEYS: TableDefinition<&str, &str> = TableDefinition::new("keys");

/// A checked store file, which no other process is using.
pub struct StoreFile {
    path: PathBuf,
    pub installation: String,
    /// What it had lost when it was claimed.
    pub loss: Option<String>,
    pub witness: Witness,
    /// Kept open, so that no other file can get its inode.
    claimed: File,
    /// Locked for as long as it is open.
    folder: File,
}

impl StoreFile {
    /// Checks the store in `folder`, or creates one for `installation` or for a new random ID.
    pub fn claim(folder: &Path, installation: Option<&str>) -> anyhow::Result<Self> {
        let unusable = || format!("cannot use the --state folder {}", folder.display());
        DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(unusable)?;
        let lock = File::open(folder).with_context(unusable)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("{}: another regiond has it open", unusable()),
            locked => locked.with_context(unusable)?,
        }

        let path = folder.join(FILE_NAME);
        if !path.try_exists().with_context(unusable)? {
            let random = uuid::Uuid::new_v4().to_string();
            create(&path, installation.unwrap_or(&random)).with_context(unusable)?;
            lock.sync_all().with_context(unusable)?;
        }
        let (stored, commits) = check(&path)
            .with_context(|| format!("{} was refused, and left untouched", path.display()))?;
        ensure!(
            installation.is_none_or(|given| given == stored),
            "{} belongs to the installation {stored}; remove --installation-id",
            path.display()
        );
        let (witness, loss) = Witness::open(folder, &stored, commits).with_context(unusable)?;
        if let Some(loss) = &loss {
            tracing::error!(loss, "the store has lost writes");
        }
        let claimed = File::open(&path).with_context(unusable)?;
        Ok(Self { path, installation: stored, loss, witness, claimed, folder: lock })
    }

    /// A file that was removed stays usable while it is open, and takes its writes with it.
    pub fn check_in_place(&self) -> anyhow::Result<()> {
        let identify = |file: std::fs::Metadata| (file.dev(), file.ino());
        ensure!(
            self.path.metadata().ok().map(identify) == Some(identify(self.claimed.metadata()?)),
            "{} was removed or replaced while in use; stop regiond, restore the file, and start it",
            self.path.display()
        );
        Ok(())
    }

    /// On a full disk the first write of a creation may still fit, and a later one not.
    pub fn check_space(&self) -> Result<(), String> {
        // Some network file systems report no size at all.
        let disk = rustix::fs::fstatvfs(&self.folder).ok().filter(|disk| disk.f_blocks > 0);
        match disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)) {
            Some(..RESERVE) => Err(format!(
                "the disk of --state has under {} MiB free; make room on it",
                RESERVE >> 20
            )),
            _ => Ok(()),
        }
    }

    pub fn open(&self) -> Result<Database, redb::Error> {
        Ok(Database::builder().set_cache_size(CACHE_SIZE).open(&self.path)?)
    }
}

/// Builds the file under another name, so that a crash cannot leave half a store.
fn create(path: &Path, installation: &str) -> anyhow::Result<()> {
    let draft = path.with_extension("new");
    File::create(&draft)?;
    let database = Database::create(&draft)?;
    let transaction = database.begin_write()?;
    transaction.open_table(META)?.insert("format", FORMAT.to_string().as_str())?;
    transaction.open_table(META)?.insert("installation", installation)?;
    transaction.open_table(IDENTITIES)?;
    transaction.open_table(KEYS)?;
    transaction.commit()?;
    database.close()?;
    Ok(std::fs::rename(draft, path)?)
}

/// Counts a commit within it, and returns how many there will then have been.
pub fn count_commit(transaction: &WriteTransaction) -> anyhow::Result<u64> {
    let mut meta = transaction.open_table(META)?;
    let commits = commits(&meta)?.saturating_add(1);
    meta.insert("commits", commits.to_string().as_str())?;
    Ok(commits)
}

fn commits(meta: &impl ReadableTable<&'static str, &'static str>) -> anyhow::Result<u64> {
    Ok(meta.get("commits")?.map(|count| count.value().parse()).transpose()?.unwrap_or(0))
}

/// Returns the installation's ID and the count of commits, if every page and record can be read.
fn check(path: &Path) -> anyhow::Result<(String, u64)> {
    let file = File::open(path)?;
    ensure!(file.metadata()?.is_file(), "it is not a file");
    let corrupt = |cause| anyhow!("it is corrupt ({cause:#}); restore it from a backup");
    let read = std::panic::catch_unwind(|| read_whole(file));
    match read.unwrap_or_else(|_| Err(anyhow!("its pages cannot be read"))).map_err(corrupt)? {
        Checked::Usable { installation, commits } => Ok((installation, commits)),
        Checked::OtherFormat(format) => bail!(
            "it has format {format}, and this release reads up to format {FORMAT}; \
             run the newer regiond that wrote it"
        ),
    }
}

enum Checked {
    Usable { installation: String, commits: u64 },
    OtherFormat(String),
}

fn read_whole(file: File) -> anyhow::Result<Checked> {
    let copy = Overlay::new(file)?;
    ensure!(copy.len()? > 0, "the file is empty");
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_SIZE).set_check_integrity_on_open(true);
    let database = builder.create_with_backend(copy)?;

    let transaction = database.begin_read()?;
    let meta = transaction.open_table(META)?;
    let fact = |name| -> anyhow::Result<String> {
        Ok(meta.get(name)?.with_context(|| format!("it names no {name}"))?.value().to_owned())
    };
    let format = fact("format")?;
    if format != FORMAT.to_string() {
        return Ok(Checked::OtherFormat(format));
    }
    for entry in transaction.open_table(IDENTITIES)?.iter()? {
        let (id, stored) = entry?;
        decode(stored.value()).with_context(|| format!("record {}", id.value()))?;
    }
    transaction.open_table(KEYS)?;
    Ok(Checked::Usable { installation: fact("installation")?, commits: commits(&meta)? })
}

/// Reads a value of [`IDENTITIES`].
pub fn decode((version, json): (u64, &str)) -> anyhow::Result<Identity> {
    Ok(Identity { version: version.to_string(), ..serde_json::from_str(json)? })
}
