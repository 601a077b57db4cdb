//! What is in use on many providers, in a few calls.
//!
//! Placement has no list of usages. But its answer to "who has one of this class free?" sums up every
//! provider of every host that has. So a class that all hosts have gives nearly all of them at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::ResourceProvider;
use crate::provider::openstack::client::call::Service;
use crate::provider::openstack::client::session::Session;

/// The first whose summaries have every class, and every provider in a host's tree.
const VERSION: &str = "1.29";
const MAX_CALLS: usize = 4;
/// For fewer providers than this, one call each is as quick.
const FEWEST_PROVIDERS: usize = 4;

#[derive(Deserialize)]
struct Summary {
    resources: BTreeMap<String, Resource>,
}

#[derive(Deserialize)]
struct Resource {
    used: u64,
}

/// By provider and class. Those that are left out, for whatever cause, must be read one by one.
pub async fn in_bulk(
    session: &Session,
    providers: &[ResourceProvider],
) -> HashMap<String, BTreeMap<String, u64>> {
    let (mut usages, mut asked) = (HashMap::new(), BTreeSet::new());
    while asked.len() < MAX_CALLS {
        let unread = providers.iter().filter(|provider| !usages.contains_key(&provider.id));
        let Some(class) = commonest_class(unread, &asked) else { break };
        asked.insert(class);
        let call = Service::Placement.get(&["allocation_candidates"]).version(VERSION);
        let call = call.query("resources", &format!("{class}:1"));
        let summaries =
            session.fetch::<HashMap<String, Summary>>(&call, "provider_summaries").await;
        let Ok(summaries) = summaries else { break };
        usages.extend(summaries.into_iter().map(|(id, Summary { resources })| {
            (id, resources.into_iter().map(|(class, resource)| (class, resource.used)).collect())
        }));
    }
    usages
}

fn commonest_class<'a>(
    providers: impl Iterator<Item = &'a ResourceProvider>,
    asked: &BTreeSet<&str>,
) -> Option<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for class in providers.flat_map(|provider| provider.inventories.keys()) {
        *counts.entry(class).or_default() += 1;
    }
    counts.retain(|class, count| *count >= FEWEST_PROVIDERS && !asked.contains(class));
    // Of equals the first wins, and a host seldom runs out of DISK_GB or MEMORY_MB to the last unit.
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(class, _)| class)
}
