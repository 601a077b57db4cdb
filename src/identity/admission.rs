//! Bounds on the work that is waiting or running, so that nothing piles up.
//!
//! Each kind of work has a lane of its own, so a flood of one kind keeps out no other. In a lane, the
//! bound for one caller in one region is the lowest. A cloud that hangs therefore takes only a part
//! of its callers' shares, and a busy caller only a part of the whole.

use crate::domain::access::Caller;
use crate::support::shares::{self, Shares};

const PER_CALLER_AND_REGION: usize = 64;
const PER_CALLER: usize = 256;
const IN_ALL: usize = 1024;

/// A kind of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
pub enum Lane {
    #[strum(serialize = "changes")]
    Change,
    /// What stops a leak.
    #[strum(serialize = "changes of access")]
    Access,
    /// Plans, explanations, drift reports and lists of identities.
    #[strum(serialize = "costly reads")]
    Read,
}

/// A lane is full.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Overload {
    #[error("you already have {1} {0} under way; wait for some of them to finish")]
    Caller(Lane, usize),
    #[error("regiond already has {IN_ALL} {0} under way; try again shortly")]
    All(Lane),
}

/// A lane, and within it perhaps one caller, and within that perhaps one region.
type Share = (Lane, Option<String>, Option<String>);

#[derive(Clone, Default)]
pub struct Admission(Shares<Share>);

pub type Ticket = shares::Ticket<Share>;

impl Admission {
    pub fn enter(&self, lane: Lane, caller: &Caller, region: &str) -> Result<Ticket, Overload> {
        let caller = Some(caller.as_owner());
        let entered = self.0.enter([
            ((lane, caller.clone(), Some(region.to_owned())), PER_CALLER_AND_REGION),
            ((lane, caller, None), PER_CALLER),
            ((lane, None, None), IN_ALL),
        ]);
        entered.map_err(|((_, caller, _), bound)| match caller {
            Some(_) => Overload::Caller(lane, bound),
            None => Overload::All(lane),
        })
    }

    /// How much work a lane has.
    pub fn count(&self, lane: Lane) -> usize {
        self.0.count(&(lane, None, None))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn each_bound_refuses_only_what_it_covers_and_frees_itself() {
        let (admission, mut held) = (Admission::default(), Vec::new());
        let enter = |lane, caller: usize, region: usize| {
            admission.enter(lane, &Caller::admin(&caller.to_string()), &region.to_string())
        };
        for caller in 0..4 {
            for region in 0..4 {
                held.extend((0..64).map(|_| enter(Lane::Change, caller, region).unwrap()));
                assert_eq!(
                    enter(Lane::Change, caller, region).err(),
                    Some(Overload::Caller(Lane::Change, 64))
                );
            }
            assert_eq!(
                enter(Lane::Change, caller, 9).err(),
                Some(Overload::Caller(Lane::Change, 256))
            );
        }
        assert_eq!(enter(Lane::Change, 9, 9).err(), Some(Overload::All(Lane::Change)));
        assert!(enter(Lane::Access, 0, 0).is_ok());
        drop(held);
        assert!(admission.0.emptied().now_or_never().is_some());
    }
}
