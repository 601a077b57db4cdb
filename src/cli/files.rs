//! Reading the files that commands are given, and writing theirs without losing any other.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use tempfile::NamedTempFile;

use crate::domain::text::decode_text;

/// For a file that holds a secret.
pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

/// Reads a text file, and makes something of it. Errors name the file.
pub fn read<T, E: ToString>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> anyhow::Result<T> {
    let text =
        std::fs::read(path).map_err(|error| error.to_string()).and_then(|it| decode_text(&it));
    let parsed = text.and_then(|text| parse(&text).map_err(|error| error.to_string()));
    parsed.map_err(|error| anyhow!("{}: {error}", path.display()))
}

/// A file that is known to be writable before its content, which may be unrepeatable, exists.
pub struct Draft {
    pub path: PathBuf,
    file: NamedTempFile,
    replace: bool,
}

impl Draft {
    /// `if_exists` is the fix to give for an existing file; without one, it is replaced.
    pub fn new(path: &Path, if_exists: Option<&str>) -> anyhow::Result<Self> {
        let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!is_folder, "{} is a folder; name a file", path.display());
        if let Some(fix) = if_exists {
            ensure!(!path.exists(), "{} exists; {fix}", path.display());
        }
        let absolute = std::path::absolute(path)?;
        let file = NamedTempFile::new_in(absolute.parent().unwrap_or(&absolute));
        let file = file
            .map_err(|error| anyhow!("{} cannot be written: {}", path.display(), error.kind()))?;
        Ok(Self { path: path.to_owned(), file, replace: if_exists.is_none() })
    }

    /// The file appears whole or not at all, and never with a wider mode.
    pub fn write(mut self, content: &str, mode: u32) -> anyhow::Result<()> {
        let context = || format!("{} cannot be written", self.path.display());
        self.file.write_all(content.as_bytes()).with_context(context)?;
        self.file.as_file().set_permissions(Permissions::from_mode(mode)).with_context(context)?;
        self.file.as_file().sync_all().with_context(context)?;
        let kept = if self.replace {
            self.file.persist(&self.path)
        } else {
            self.file.persist_noclobber(&self.path)
        };
        kept.map(drop).with_context(context)
    }
}
