//! Reads the manifest files of a folder, and follows them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tokio::sync::watch;

use crate::support::watch_files::{self, Contents, Files, Restless};

const LARGEST_FILE: u64 = 4 << 20;

/// The folder's contents, which are `first` until they change.
pub fn watch(path: &Path, first: Contents) -> io::Result<watch::Receiver<Contents>> {
    let (sender, receiver) = watch::channel(first.clone());
    watch_files::watch(Manifests { path: path.to_owned(), sender, was_readable: true }, first)?;
    Ok(receiver)
}

struct Manifests {
    path: PathBuf,
    sender: watch::Sender<Contents>,
    was_readable: bool,
}

impl Files for Manifests {
    const RESTLESS: Restless = Restless::Stays;

    fn is_wanted(&self) -> bool {
        !self.sender.is_closed()
    }

    fn read(&mut self) -> Option<Contents> {
        let seen = read(&self.path);
        if let (Err(error), true) = (&seen, self.was_readable) {
            tracing::error!(%error, "the --config folder cannot be read; regions keep running");
        }
        self.was_readable = seen.is_ok();
        seen.ok()
    }

    fn apply(&mut self, contents: Contents) {
        self.sender.send_replace(contents);
    }
}

pub fn read(path: &Path) -> io::Result<Contents> {
    let mut contents = Contents::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // Dots cover a ConfigMap's `..data`, and editors' lock and swap files.
        let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
        let is_manifest = matches!(extension.as_deref(), Some("yaml" | "yml" | "json"));
        if is_manifest && !name.starts_with(['.', '#']) && !entry.path().is_dir() {
            contents.insert(name, read_file(&entry.path()).map_err(|error| error.to_string()));
        }
    }
    Ok(contents)
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    match std::fs::File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 {
        0 => Err(io::Error::other("it is empty; delete it to remove what it defined")),
        1..=LARGEST_FILE => Ok(bytes),
        _ => Err(io::Error::other(format!("it is over {} MiB; split it", LARGEST_FILE >> 20))),
    }
}
