//! How many requests may be open through the proxy. A watch counts for as long as it lasts.

use super::ProxyError;
use crate::domain::access::Caller;
use crate::support::shares::{Shares, Ticket};

const OF_ONE_CALLER_AT_ONE_CLUSTER: usize = 128;
const OF_ONE_CALLER: usize = 256;
/// Few enough to leave a tunnel room for every change that a hub may forward.
const AT_ONE_END: usize = 384;
const IN_ALL: usize = 1024;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Share {
    /// A caller, and perhaps one region.
    Caller(String, Option<String>),
    /// The callers of one hub.
    From(String),
    /// A cluster of our own, or all those of one site.
    To(String),
    All,
}

#[derive(Default)]
pub struct Slots(Shares<Share>);

impl Slots {
    pub fn open(&self) -> usize {
        self.0.count(&Share::All)
    }

    pub(super) async fn emptied(&self) {
        self.0.emptied().await;
    }

    /// `end` is the Peer of a peered region, and else the region.
    pub(super) fn take(
        &self,
        caller: &Caller,
        region: &str,
        end: &str,
    ) -> Result<Ticket<Share>, ProxyError> {
        let bounds = [
            (
                Share::Caller(caller.as_owner(), Some(region.to_owned())),
                OF_ONE_CALLER_AT_ONE_CLUSTER,
            ),
            (Share::Caller(caller.as_owner(), None), OF_ONE_CALLER),
            (Share::To(end.to_owned()), AT_ONE_END),
            (Share::All, IN_ALL),
        ];
        let of_hub = caller.hub().map(|hub| (Share::From(hub.to_owned()), AT_ONE_END));
        self.0.enter(bounds.into_iter().chain(of_hub)).map_err(|(share, bound)| match share {
            Share::Caller(..) => ProxyError::TooManyOfCaller(bound),
            _ => ProxyError::TooMany(bound),
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::domain::access::Via;

    #[test]
    fn neither_one_caller_nor_one_cluster_can_fill_the_proxy() {
        let slots = Slots::default();
        let fill = |name, region| {
            let caller = Caller::admin(name);
            Vec::from_iter(std::iter::from_fn(|| slots.take(&caller, region, region).ok()))
        };
        let hung = ["a", "b", "c", "d"].map(|name| fill(name, "hung"));
        assert_eq!(hung.each_ref().map(Vec::len), [128, 128, 128, 0]);
        let others = ["x", "y"].map(|region| fill("a", region));
        assert_eq!(others.each_ref().map(Vec::len), [128, 0]);
        let rest = ["e", "f", "g", "h"].map(|name| fill(name, "y"));
        assert_eq!(rest.each_ref().map(Vec::len), [128, 128, 128, 0]);
        let last = fill("d", "z");
        assert_eq!(last.len(), 128);
        assert!(matches!(
            slots.take(&Caller::admin("h"), "z", "z"),
            Err(ProxyError::TooMany(1024))
        ));
        drop((hung, others, rest, last));
        assert!(slots.emptied().now_or_never().is_some());
    }

    #[test]
    fn one_hub_cannot_fill_it_with_many_callers_and_clusters() {
        let slots = Slots::default();
        let take = |hub: &str, number: usize| {
            let (name, via) = (number.to_string(), Via { hub: hub.to_owned(), manages_all: false });
            slots.take(&Caller { via: Some(via), ..Caller::admin(&name) }, &name, &name)
        };
        let open = Vec::from_iter((0..).map_while(|number| take("busy", number).ok()));
        assert_eq!(open.len(), 384);
        assert!(take("another", 0).is_ok());
    }
}
