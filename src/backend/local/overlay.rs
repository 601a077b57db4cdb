//! A database file that is only read. What is written to it stays in memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use parking_lot::RwLock;
use redb::{BackendError, StorageBackend};

#[derive(Debug)]
pub struct Overlay {
    file: File,
    changes: RwLock<Changes>,
}

#[derive(Debug)]
struct Changes {
    length: u64,
    /// How much of the file has never been cut off.
    from_file: u64,
    /// Each with its offset, oldest first. Opening and repairing make only a few.
    writes: Vec<(u64, Vec<u8>)>,
}

impl Overlay {
    pub fn new(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let changes = Changes { length, from_file: length, writes: Vec::new() };
        Ok(Self { file, changes: RwLock::new(changes) })
    }
}

impl Changes {
    /// Where `size` bytes at `offset` end.
    fn end(&self, offset: u64, size: usize) -> Result<u64, BackendError> {
        let end = offset.checked_add(size as u64).filter(|end| *end <= self.length);
        end.ok_or_else(|| io::Error::other("a page lies beyond the end of the file").into())
    }
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes.read().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes.read();
        let end = changes.end(offset, out.len())?;
        let (stored, beyond) =
            out.split_at_mut(changes.from_file.min(end).saturating_sub(offset) as usize);
        self.file.read_exact_at(stored, offset)?;
        beyond.fill(0);
        for (start, data) in &changes.writes {
            let (from, to) = (offset.max(*start), end.min(start + data.len() as u64));
            if from < to {
                let within = |base: u64| (from - base) as usize..(to - base) as usize;
                out[within(offset)].copy_from_slice(&data[within(*start)]);
            }
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut changes = self.changes.write();
        changes.length = length;
        changes.from_file = changes.from_file.min(length);
        for (start, data) in &mut changes.writes {
            data.truncate(length.saturating_sub(*start).try_into().unwrap_or(usize::MAX));
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut changes = self.changes.write();
        changes.end(offset, data.len())?;
        changes.writes.push((offset, data.to_vec()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_as_a_changed_file_would_and_leaves_the_file_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "abcdef").unwrap();
        let overlay = Overlay::new(file.reopen().unwrap()).unwrap();
        let read = |offset, size| {
            let mut out = vec![b'?'; size];
            overlay.read(offset, &mut out).ok().map(|()| String::from_utf8(out).unwrap())
        };
        overlay.write(1, b"123").unwrap();
        overlay.write(3, b"XY").unwrap();
        assert_eq!(read(2, 4).unwrap(), "2XYf");
        assert_eq!((read(2, 5), read(u64::MAX, 1)), (None, None));
        assert!(overlay.write(6, b"!").is_err());

        overlay.set_len(4).unwrap();
        overlay.set_len(7).unwrap();
        assert_eq!(read(0, 7).unwrap(), "a12X\0\0\0");
        assert_eq!(std::fs::read(&file).unwrap(), b"abcdef");
    }
}
