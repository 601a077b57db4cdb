//! Whatever a project holds, a deletion either refuses and removes nothing, or leaves nothing.
//!
//! The mixes are the same on every run. `DELETION_CASES=N` tries that many new ones instead.

use futures::StreamExt;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use strum::VariantArray;

use crate::support::furnish::{self, Furniture};
use crate::support::*;

/// From the least to the most that they allow.
const OPTIONS: [&str; 3] = ["", "force", "purge"];

#[derive(Clone, Debug)]
struct Case {
    contents: Vec<Furniture>,
    /// Whether another project has a port on one of its networks.
    is_shared: bool,
    option: &'static str,
}

fn any_case() -> impl Strategy<Value = Case> {
    let contents = subsequence(Furniture::VARIANTS, 0..=5);
    (contents, prop::bool::weighted(0.2), select(&OPTIONS[..]))
        .prop_map(|(contents, is_shared, option)| Case { contents, is_shared, option })
}

#[tokio::test]
async fn a_deletion_either_refuses_and_removes_nothing_or_leaves_nothing() {
    let rig = Rig::ready_with(Part::VARIANTS).await;
    let neighbour = rig.create(json!({})).await;
    let (count, mut runner) = match std::env::var("DELETION_CASES") {
        Ok(count) => (count.parse().unwrap(), TestRunner::default()),
        Err(_) => (4, TestRunner::deterministic()),
    };
    let plumbing = Furniture::VARIANTS.iter().copied().filter(|it| it.option().is_empty());
    let mut cases = vec![
        Case { contents: Furniture::VARIANTS.to_vec(), is_shared: false, option: "force" },
        Case { contents: plumbing.collect(), is_shared: false, option: "" },
    ];
    cases.extend((0..count).map(|_| any_case().new_tree(&mut runner).unwrap().current()));
    futures::stream::iter(cases).for_each_concurrent(3, |case| check(&rig, &neighbour, case)).await;
    assert_eq!(rig.domain.census().await, (1, 1));
}

async fn check(rig: &Rig, neighbour: &Identity, case: Case) {
    let identity = rig.create(json!({})).await;
    println!("{}: {case:?}", identity.id);
    let (session, theirs) = (identity.session().await, neighbour.session().await.neutron);
    let mut added = Vec::new();
    for furniture in &case.contents {
        added.push(furniture.add(&session, &rig.domain.admin).await);
    }
    let mut foreign_port = None;
    if case.is_shared {
        let (network, _) = furnish::subnet(&session.neutron, json!({})).await;
        furnish::share(&session.neutron, "network", &network, &neighbour.project_id).await;
        foreign_port = Some(furnish::port(&theirs, &network).await);
    }
    let before = rig.holdings(&identity).await;
    for (furniture, id) in case.contents.iter().zip(&added) {
        // An admin cannot list transfers by project, but a volume that has one cannot be deleted.
        let is_counted = before.iter().any(|it| it.1 == *id) || *furniture == Furniture::Transfer;
        assert!(is_counted, "the count misses {furniture:?}");
    }

    let rank = |option| OPTIONS.iter().position(|it| *it == option);
    let is_allowed = case.contents.iter().all(|it| rank(it.option()) <= rank(case.option));
    let query =
        if case.option.is_empty() { String::new() } else { format!("{}=true", case.option) };
    let mut reply = rig.delete(&identity, &query).await;
    if case.is_shared || !is_allowed {
        reply.fails(409, "the deletion is blocked by");
        assert_eq!(rig.holdings(&identity).await, before, "{case:?}");
        assert_eq!(identity.works().await, case.option != "force", "{case:?}");
        if let Some(port) = foreign_port {
            theirs.delete(&format!("/ports/{port}")).await.ok();
        }
        reply = rig.delete(&identity, "purge=true").await;
    }
    // A forced deletion goes on by itself once nothing blocks it, and may get there first.
    assert!(
        reply.is_ok() || (reply.status, case.option) == (404, "force"),
        "{case:?}: {}",
        reply.text()
    );
    rig.has_nothing_of(&identity).await;
}
