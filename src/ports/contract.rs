//! What every [`Store`] must do, as one test that each of them runs.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use super::{Store, StoreError};
use crate::domain::deletion::Item;
use crate::domain::gpu_quota::{GpuQuota, IdentityGpus};
use crate::domain::identity::*;
use crate::domain::quota::Quotas;
use crate::domain::text::fingerprint;

pub async fn check(store: &dyn Store) {
    every_field_survives(store).await;
    a_stale_copy_can_neither_write_nor_remove(store).await;
    a_key_names_one_identity_until_that_is_removed(store).await;
    a_key_passes_on_after_a_day(store).await;
}

fn record(region: &str, key: Option<&str>) -> Identity {
    Identity {
        id: Uuid::new_v4().to_string(),
        region: region.into(),
        name: "n".into(),
        owner: "o".into(),
        created: Timestamp::now(),
        realm: Realm { domain: "d".into(), region: Some("r".into()) },
        idempotency: key.map(|key| Idempotency { key: fingerprint([key]), request: "r".into() }),
        ..Identity::default()
    }
}

async fn every_field_survives(store: &dyn Store) {
    let (text, now) = (|text: &str| Some(text.to_owned()), Timestamp::now());
    let mut stored = store.insert(record("full", Some("full"))).await.unwrap();
    stored = Identity {
        name: "Any, name / 😀".into(),
        expires: Some(now),
        tags: vec![Tag { name: "a,b".into(), value: String::new() }],
        quotas: Quotas { instances: Some(1), cores: Some(0), ram: None },
        phase: Phase::Deprovisioning,
        attempted: Some(now),
        force: true,
        purge: true,
        abandoned: vec![Item { kind: "server".into(), ..Item::default() }],
        purge_on_expiry: true,
        organization: text("Any, name"),
        assigned: Some(now),
        adopting: true,
        gpus: IdentityGpus {
            quota: Some(GpuQuota::ByModel([("H100".into(), 8)].into())),
            enforced: true,
            gap: text("g"),
            in_use: [("H100".into(), 9)].into(),
        },
        peer: text("hub"),
        project_id: text("p"),
        user_id: text("u"),
        server_group_id: text("g"),
        external_network_id: text("n"),
        roles: vec!["member".into()],
        credentials: vec![Credential {
            id: "c".into(),
            created: now,
            expires: Some(now),
            replaced: None,
        }],
        pending_credential: text("c"),
        failure: text("f"),
        missing: vec![Part::User],
        ..stored
    };
    store.update(&mut stored).await.unwrap();
    store.insert(record("other", None)).await.unwrap();
    assert_eq!(store.get(&stored.id).await.unwrap().as_ref(), Some(&stored));
    assert_eq!(store.list_organization("Any, name").await.unwrap(), std::slice::from_ref(&stored));
    assert_eq!(store.list("full").await.unwrap(), [stored]);
    let catch_up = async {
        while store.overview().await.map(|all| all.readable().len()) != Ok(2) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), catch_up).await.expect("the overview has both");
    for unknown in ["unknown", "../not a/name?"] {
        assert_eq!(store.get(unknown).await, Ok(None));
        assert_eq!(store.list(unknown).await, Ok(Vec::new()));
    }
}

async fn a_stale_copy_can_neither_write_nor_remove(store: &dyn Store) {
    let mut stale = store.insert(record("r", None)).await.unwrap();
    let mut fresh = Identity { phase: Phase::Provisioned, ..stale.clone() };
    store.update(&mut fresh).await.unwrap();
    assert_eq!(store.update(&mut stale).await, Err(StoreError::Conflict));
    assert_eq!(store.remove(&stale).await, Err(StoreError::Conflict));
    assert_eq!(store.insert(stale).await, Err(StoreError::Conflict));
    store.remove(&fresh).await.unwrap();
    assert_eq!(store.get(&fresh.id).await, Ok(None));
    assert_eq!(store.update(&mut fresh).await, Err(StoreError::Conflict));
}

async fn a_key_names_one_identity_until_that_is_removed(store: &dyn Store) {
    let racers = (0..8).map(|_| store.insert(record("race", Some("race"))));
    let stood = futures::future::try_join_all(racers).await.unwrap();
    assert!(stood.iter().all(|record| record.id == stood[0].id), "{stood:?}");
    assert_eq!(store.list("race").await.unwrap(), stood[..1]);
    assert_eq!(store.find_by_key(&fingerprint(["race"])).await.unwrap().as_ref(), stood.first());

    store.remove(&stood[0]).await.unwrap();
    assert_eq!(store.find_by_key(&fingerprint(["race"])).await, Ok(None));
    assert_ne!(store.insert(record("race", Some("race"))).await.unwrap().id, stood[0].id);
}

async fn a_key_passes_on_after_a_day(store: &dyn Store) {
    let created = Timestamp::now() - KEY_LIFETIME;
    let old = store.insert(Identity { created, ..record("r", Some("day")) }).await.unwrap();
    assert_eq!(store.find_by_key(&fingerprint(["day"])).await, Ok(None));
    let new = store.insert(record("r", Some("day"))).await.unwrap();
    assert_ne!(new.id, old.id);
    store.remove(&old).await.unwrap();
    assert_eq!(store.find_by_key(&fingerprint(["day"])).await, Ok(Some(new)));
}
