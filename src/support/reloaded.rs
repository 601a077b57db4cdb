//! Values that follow their files: tokens, bindings and certificates.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};

const POLL_PERIOD: Duration = Duration::from_secs(1);
/// A change applies after this many polls, even if the files never hold still.
const MAX_POLLS: usize = 3;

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
        let source = Source { flag, paths: paths.map(Path::to_owned), parse, fallback };
        let contents = source.read();
        let value = Self::new(source.parse(&contents).map_err(anyhow::Error::msg)?);
        let weak = Arc::downgrade(&value.0);
        std::thread::Builder::new().spawn(move || source.follow(contents, &weak))?;
        Ok(value)
    }

    /// A brief look, which writes to no memory that other cores share.
    pub fn get(&self) -> Guard<Arc<T>> {
        self.0.load()
    }
}

type Contents<const N: usize> = Result<[Vec<u8>; N], String>;

struct Source<T, const N: usize> {
    flag: &'static str,
    paths: [PathBuf; N],
    parse: fn(&[Vec<u8>; N]) -> Result<T, String>,
    fallback: fn() -> Option<T>,
}

impl<T, const N: usize> Source<T, N> {
    fn read(&self) -> Contents<N> {
        let mut contents = [const { Vec::new() }; N];
        for (content, path) in contents.iter_mut().zip(&self.paths) {
            *content = std::fs::read(path).map_err(|error| error.to_string())?;
        }
        Ok(contents)
    }

    fn parse(&self, contents: &Contents<N>) -> Result<T, String> {
        let paths = self.paths.each_ref().map(|path| path.display().to_string()).join(" and ");
        let parsed = contents.as_ref().map_err(String::clone).and_then(self.parse);
        parsed.map_err(|error| format!("{} {paths}: {error}", self.flag))
    }

    /// A change counts once two polls agree, so that a file caught half written does not.
    fn follow(&self, mut applied: Contents<N>, value: &Weak<ArcSwap<T>>) {
        let (mut seen, mut polls) = (applied.clone(), 0);
        loop {
            std::thread::sleep(POLL_PERIOD);
            let Some(value) = value.upgrade() else { return };
            let before = std::mem::replace(&mut seen, self.read());
            polls = if seen == applied { 0 } else { polls + 1 };
            if polls > 0 && (seen == before || polls >= MAX_POLLS) {
                self.apply(&seen, &value);
                (applied, polls) = (seen.clone(), 0);
            }
        }
    }

    fn apply(&self, contents: &Contents<N>, value: &ArcSwap<T>) {
        // A panic would end this thread unseen, and with it every later withdrawal.
        let parsed = catch_unwind(AssertUnwindSafe(|| self.parse(contents)));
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
