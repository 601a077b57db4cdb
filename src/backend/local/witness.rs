//! A note beside the store of how far it had come, by which a store that lost writes is noticed.
//!
//! After a crash the database falls back to its previous commit in silence if the newest is
//! damaged, and a missing file looks like a first start. The note is written after each commit, so
//! it can lag behind the store, but is never ahead of one that is whole.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const FILE_NAME: &str = "regiond.witness";

pub struct Witness(File);

impl Witness {
    /// Opens the note in `folder`, and says what was lost if it tells of more than the store has.
    pub fn open(
        folder: &Path,
        installation: &str,
        commits: u64,
    ) -> std::io::Result<(Self, Option<String>)> {
        let path = folder.join(FILE_NAME);
        let note = std::fs::read_to_string(&path).unwrap_or_default();
        let earlier = note.trim_end().split_once(' ');
        let loss = match earlier.and_then(|(count, id)| Some((count.parse::<u64>().ok()?, id))) {
            Some((_, id)) if id != installation => Some(format!(
                "the store of the installation {id} was removed or replaced; restore it, or see \
                 its projects as orphans by starting an empty store with --installation-id {id}"
            )),
            Some((before, _)) if before > commits => Some(format!(
                "the store has lost its last {} writes, as it was restored or removed, or fell \
                 back from a damaged commit; run `regiond audit` to find what it no longer knows",
                before - commits
            )),
            _ => None,
        };
        let witness = Self(File::create(path)?);
        witness.0.write_all_at(format!("{commits:020} {installation}\n").as_bytes(), 0)?;
        Ok((witness, loss))
    }

    /// The count has a fixed width, so this needs no room on the disk.
    pub fn note(&self, commits: u64) {
        if let Err(error) = self.0.write_all_at(format!("{commits:020}").as_bytes(), 0) {
            tracing::warn!(%error, file = FILE_NAME, "commit not noted");
        }
    }
}
