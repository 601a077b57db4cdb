//! Reads the manifest files of a folder.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

const LARGEST_FILE: u64 = 4 << 20;

/// Each manifest file's bytes, or why it cannot be read.
pub type Contents = BTreeMap<String, Result<Vec<u8>, String>>;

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
