//! Values that follow their files: tokens, bindings and certificates.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use arc_swap::{ArcSwap, Guard};

use super::watch_files::{self, Contents, Files, Restless};

/// The value that some files hold.
pub struct Reloaded<T>(Arc<ArcSwap<T>>);

impl<T> Clone for Reloaded<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + Sync + 'static> Reloaded<T> {
    /// A value that no file holds, and that [`Reloaded::set`] changes.
    pub fn new(value: T) -> Self {
        Self(Arc::new(ArcSwap::from_pointee(value)))
    }

    pub fn set(&self, value: T) {
        self.0.store(Arc::new(value));
    }

    /// Reads the files now, and again for as long as the value is kept. `flag` names them in errors.
    ///
    /// If they turn bad or go, `fallback` gives the value, or `None` to keep the last good one.
    pub fn open<const N: usize>(
        flag: &'static str,
        paths: [&Path; N],
        parse: fn(&[Vec<u8>; N]) -> Result<T, String>,
        fallback: fn() -> Option<T>,
    ) -> anyhow::Result<Self> {
        let paths = paths.map(Path::to_owned);
        let mut source = Source { flag, paths, parse, fallback, value: Weak::new() };
        let contents = source.contents();
        let value = Self::new(source.parse(&contents).map_err(anyhow::Error::msg)?);
        source.value = Arc::downgrade(&value.0);
        watch_files::watch(source, contents)?;
        Ok(value)
    }

    /// A brief look, which writes to no memory that other cores share.
    pub fn get(&self) -> Guard<Arc<T>> {
        self.0.load()
    }
}

struct Source<T, const N: usize> {
    flag: &'static str,
    paths: [PathBuf; N],
    parse: fn(&[Vec<u8>; N]) -> Result<T, String>,
    fallback: fn() -> Option<T>,
    value: Weak<ArcSwap<T>>,
}

impl<T, const N: usize> Source<T, N> {
    fn names(&self) -> [String; N] {
        self.paths.each_ref().map(|path| path.display().to_string())
    }

    fn contents(&self) -> Contents {
        let read = |path| std::fs::read(path).map_err(|error| error.to_string());
        self.names().into_iter().zip(self.paths.iter().map(read)).collect()
    }

    fn parse(&self, contents: &Contents) -> Result<T, String> {
        let parse = || {
            let mut files = [const { Vec::new() }; N];
            for (file, name) in files.iter_mut().zip(self.names()) {
                *file = contents.get(&name).cloned().transpose()?.unwrap_or_default();
            }
            (self.parse)(&files)
        };
        parse().map_err(|error| format!("{} {}: {error}", self.flag, self.names().join(" and ")))
    }
}

impl<T: Send + Sync + 'static, const N: usize> Files for Source<T, N> {
    const RESTLESS: Restless = Restless::Applies;

    fn is_wanted(&self) -> bool {
        self.value.strong_count() > 0
    }

    fn read(&mut self) -> Option<Contents> {
        Some(self.contents())
    }

    fn apply(&mut self, contents: Contents) {
        let Some(value) = self.value.upgrade() else { return };
        // A panic would end this thread unseen, and with it every later withdrawal.
        let parsed = catch_unwind(AssertUnwindSafe(|| self.parse(&contents)));
        let parsed = parsed.unwrap_or_else(|_| Err(format!("{}: its reader failed", self.flag)));
        match parsed.map_err(|error| (error, (self.fallback)())) {
            Ok(parsed) => value.store(Arc::new(parsed)),
            Err((error, Some(fallback))) => {
                value.store(Arc::new(fallback));
                tracing::error!(error, "bad file; nothing in it counts until it is corrected");
            }
            Err((error, None)) => tracing::error!(error, "bad file; its last good content stays"),
        }
    }
}
