//! Rotation, revocation and expiry.

use crate::support::*;

#[tokio::test]
async fn credentials_overlap_until_one_is_revoked() {
    let rig = Rig::ready(&[]).await;
    let old = rig.create(json!({})).await;
    let (api, path) = (rig.api(), format!("{}/credentials", old.path));
    let new = Identity::from(api.post(&path, json!({})).await);
    assert!(old.works().await && new.works().await);
    let ids = async || {
        let listed = api.get(&path).await.ok();
        listed.as_array().unwrap().iter().map(|it| text(&it["id"])).collect::<Vec<_>>()
    };
    assert_eq!(ids().await, [&old.credential_id[..], &new.credential_id]);

    let revoke = format!("{path}/{}", old.credential_id);
    api.delete(&revoke).await.ok();
    api.delete(&revoke).await.fails(404, "no such credential");
    assert!(!old.works().await && new.works().await);
    assert_eq!(ids().await, [new.credential_id]);
}

#[tokio::test]
async fn a_credential_expires_and_the_nearest_expiry_is_a_metric() {
    let rig = Rig::ready(&[]).await;
    let lasting = rig.create(json!({"credentialTtl": "30d"})).await;
    let path = format!("{}/credentials", lasting.path);
    let expiry = async |index: usize| {
        let time = text(&rig.api().get(&path).await.ok()[index]["expiryTime"]);
        Some(time.parse::<jiff::Timestamp>().unwrap().as_second() as f64)
    };
    let metric = || rig.daemon.metric("credential_next_expiry_timestamp_seconds{region=\"demo\"}");
    rig.api().post(&path, json!({"ttl": "1h"})).await.ok();
    assert_eq!(metric().await, expiry(1).await);
    assert!(expiry(1).await < expiry(0).await);

    let brief = Identity::from(rig.api().post(&path, json!({"ttl": "15s"})).await);
    eventually("it expires", || async { !brief.works().await }).await;
    assert!(lasting.works().await);
    assert_eq!(metric().await, expiry(1).await);
}

#[tokio::test]
async fn rotation_does_not_revive_a_user_that_an_operator_disabled() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    rig.domain.set_enabled("user", &identity.user_id, false).await;
    let rotate = rig.api().post(&format!("{}/credentials", identity.path), json!({})).await;
    rotate.fails(409, "user is disabled");
    assert!(!identity.works().await);
    rig.api().delete(&identity.path).await.ok();
    rig.ends_clean().await;
}
