use super::*;
use crate::catalog::fake::{Remote, Running, Settings, declaration};
use crate::domain::region::ProviderKind;

fn with_network(network: &'static str, remote: &Remote) -> Declaration {
    declaration(Settings { network, ..Settings::default() }, remote)
}

fn network(region: &Region) -> Option<&str> {
    Some(&region.snapshot().ok()?.networks.items()[0].id)
}

#[tokio::test]
async fn an_edit_does_not_wait_for_a_refresh_that_gets_no_time() {
    let remote = Remote::default();
    let running = Running::start(with_network("first", &remote)).await;

    // Each edit starts a refresh, which then waits for a thread.
    let _stalled = background::stall();
    for (id, reads) in [("second", 2), ("third", 3)] {
        running.declare(with_network(id, &remote)).await;
        running.until(|region| network(region) == Some(id)).await;
        remote.reads.subscribe().wait_for(|count| *count == reads).await.unwrap();
    }
}

#[tokio::test]
async fn during_an_outage_an_edit_applies_to_the_kept_inventory_unless_it_names_another_place() {
    let remote = Remote::default();
    let running = Running::start(with_network("first", &remote)).await;
    remote.answer.send_replace(None);
    running.declare(with_network("second", &remote)).await;
    running
        .until(|region| network(region) == Some("second") && region.problems.refresh.is_some())
        .await;

    running
        .declare(declaration(Settings { place: "elsewhere", ..Settings::default() }, &remote))
        .await;
    running.until(|region| region.listings.is_none()).await;
}

#[tokio::test]
async fn an_invalid_edit_keeps_the_last_settings_unless_it_changes_what_is_trusted() {
    let remote = Remote::default();
    let running = Running::start(with_network("first", &remote)).await;
    let invalid =
        Declaration { settings: Err("a typo".to_owned()), ..with_network("second", &remote) };
    running.declare(invalid.clone()).await;
    let region = running.until(|region| region.problems.declaration.is_some()).await;
    assert_eq!(network(&region), Some("first"));
    assert_eq!(region.status().1.unwrap(), "a typo; the last valid settings stay in force");

    running.declare(Declaration { trust: vec!["another key".into()], ..invalid }).await;
    let region = running.until(|region| region.listings.is_none()).await;
    assert_eq!(region.status().1.unwrap(), "a typo");
}

#[tokio::test]
async fn a_region_whose_provider_changes_starts_afresh() {
    let remote = Remote::default();
    let running = Running::start(with_network("first", &remote)).await;
    remote.answer.send_replace(None);
    let mut changed = with_network("second", &remote);
    changed.meta.provider = ProviderKind::Kubernetes;
    running.declare(changed).await;
    let region = running.until(|region| region.meta.provider == ProviderKind::Kubernetes).await;
    assert!(region.listings.is_none());

    remote.answer.send_replace(Some("up"));
    running.until(|region| network(region) == Some("second")).await;
}
