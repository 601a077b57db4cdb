//! When a change to a folder counts.
//!
//! It waits until the whole folder holds still, so that a file caught half written, an editor's
//! delete-and-rename, or half of a move between files is never acted on. A file that never holds
//! still is left as it was, or it could keep a withdrawn key in force for ever.

use std::collections::BTreeMap;

use super::contents::Contents;

/// How many more polls must see the same content.
const STILL_POLLS: u32 = 3;
/// After this many polls, the other files stop waiting for one that keeps changing.
const RESTLESS_POLLS: u32 = 20;

pub struct Settling {
    applied: Contents,
    seen: Contents,
    moving: BTreeMap<String, Motion>,
}

/// A file that changed a moment ago. Both times are in polls.
#[derive(Default)]
struct Motion {
    since_first: u32,
    since_last: u32,
}

impl Settling {
    pub fn new(applied: Contents) -> Self {
        Self { seen: applied.clone(), applied, moving: BTreeMap::new() }
    }

    /// Takes in what one poll saw, and returns what to apply, if anything.
    pub fn poll(&mut self, seen: Contents) -> Option<Contents> {
        self.moving.retain(|name, motion| {
            motion.since_first = motion.since_first.saturating_add(1);
            motion.since_last += 1;
            if motion.since_first == RESTLESS_POLLS {
                tracing::warn!(
                    file = name,
                    "manifest file keeps changing; it applies once it stops"
                );
            }
            motion.since_last < STILL_POLLS || seen.get(name) != self.seen.get(name)
        });
        for name in seen.keys().chain(self.seen.keys()) {
            if seen.get(name) != self.seen.get(name) {
                self.moving.entry(name.clone()).or_default().since_last = 0;
            }
        }
        self.seen = seen;
        if self.moving.values().any(|motion| motion.since_first < RESTLESS_POLLS) {
            return None;
        }

        let still = self.seen.iter().filter(|(name, _)| !self.moving.contains_key(*name));
        let restless = self.applied.iter().filter(|(name, _)| self.moving.contains_key(*name));
        let due: BTreeMap<_, _> = still.chain(restless).collect();
        if due.iter().map(|(name, content)| (*name, *content)).eq(&self.applied) {
            return None;
        }
        self.applied =
            due.into_iter().map(|(name, content)| (name.clone(), content.clone())).collect();
        Some(self.applied.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a file, named by its first letter.
    fn folder(words: &str) -> Contents {
        words.split_whitespace().map(|word| (word[..1].to_owned(), Ok(word.into()))).collect()
    }

    /// The changes that count, each with the index of its poll.
    fn changes(first: &str, polls: &[impl AsRef<str>]) -> Vec<(usize, Contents)> {
        let mut settling = Settling::new(folder(first));
        let polled = polls.iter().map(|seen| settling.poll(folder(seen.as_ref())));
        polled.enumerate().filter_map(|(index, change)| Some((index, change?))).collect()
    }

    #[test]
    fn only_a_folder_that_holds_still_counts() {
        assert_eq!(changes("a0", &["a1"; 9]), [(3, folder("a1"))]);
        assert_eq!(changes("a0", &["", "a", "a", "a", "a0", "a0", "a0", "a0", "a0"]), []);
        let moved = ["a0 b0", "a0 b0", "a0 b0", "b0", "b0", "b0", "b0", "b0"];
        assert_eq!(changes("a0", &moved), [(6, folder("b0"))]);
    }

    #[test]
    fn a_file_that_keeps_changing_holds_up_no_other() {
        let polls: Vec<_> =
            (0..40).map(|poll| format!("a1 b{} c{}", poll.min(30) + 1, poll / 2)).collect();
        assert_eq!(changes("a0 b0", &polls), [(20, folder("a1 b0")), (33, folder("a1 b31"))]);
    }
}
