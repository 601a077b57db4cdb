//! When a change to some files counts.
//!
//! A change waits until all the files hold still. That way nothing acts on a file that is half
//! written, on an editor's delete-and-rename, or on half of a move between files. The wait has a
//! limit, or a withdrawn key could stay in force for ever.

use std::collections::BTreeMap;

use super::Contents;

/// How many more polls must see the same content.
const STILL_POLLS: u32 = 3;
/// For how many polls files that hold still wait for the others.
const PATIENCE: u32 = 20;
/// After how many polls [`Restless::Applies`] takes the files as they are.
const LONGEST_RESTLESS: u32 = 8;

/// What becomes of a file that never holds still.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Restless {
    /// Its last settled content stays, and the other files apply without it.
    Stays,
    /// It applies as it is. This is for files whose edits take access away.
    Applies,
}

pub struct Settling {
    applied: Contents,
    seen: Contents,
    /// The files that changed a moment ago, with the polls that each must still hold for.
    moving: BTreeMap<String, u32>,
    /// The polls since no file was moving.
    unsettled: u32,
    restless: Restless,
}

impl Settling {
    pub fn new(applied: Contents, restless: Restless) -> Self {
        Self { seen: applied.clone(), applied, moving: BTreeMap::new(), unsettled: 0, restless }
    }

    /// Takes in what one poll saw, and returns what to apply, if anything.
    pub fn poll(&mut self, seen: Contents) -> Option<Contents> {
        self.moving.retain(|_, left| {
            *left -= 1;
            *left > 0
        });
        let names = seen.keys().chain(self.seen.keys());
        let changed = names.filter(|name| seen.get(*name) != self.seen.get(*name));
        self.moving.extend(changed.map(|name| (name.clone(), STILL_POLLS)));
        self.seen = seen;
        if self.restless == Restless::Applies && self.unsettled >= LONGEST_RESTLESS {
            self.moving.clear();
        }
        self.unsettled = if self.moving.is_empty() { 0 } else { self.unsettled.saturating_add(1) };
        match self.unsettled {
            1..PATIENCE => return None,
            PATIENCE => {
                let file = self.moving.keys().next();
                tracing::warn!(
                    file,
                    "the --config folder keeps changing; each file applies by itself"
                );
            }
            _ => {}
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
        let mut settling = Settling::new(folder(first), Restless::Stays);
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
    fn a_file_that_takes_access_away_applies_even_if_it_never_holds_still() {
        let mut settling = Settling::new(folder("a"), Restless::Applies);
        let changes = (0..20).filter_map(|poll| settling.poll(folder(&format!("a{poll}"))));
        assert_eq!(Vec::from_iter(changes), [folder("a8"), folder("a17")]);
    }

    #[test]
    fn a_file_that_keeps_changing_holds_up_no_other() {
        let polls: Vec<_> =
            (0..40).map(|poll| format!("a1 b{} c{}", poll.min(30) + 1, poll / 2)).collect();
        assert_eq!(changes("a0 b0", &polls), [(19, folder("a1 b0")), (33, folder("a1 b31"))]);

        let in_turn: Vec<_> =
            (0..20).map(|poll| format!("a1 b{} c{}", poll / 4, (poll + 2) / 4)).collect();
        assert_eq!(changes("a0 b0 c0", &in_turn), [(19, folder("a1 b4 c0"))]);
    }
}
