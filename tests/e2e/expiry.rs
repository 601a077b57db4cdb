//! The end of an identity's `ttl`, and of its access.

use std::time::Duration;

use jiff::Timestamp;

use crate::support::furnish::Furniture;
use crate::support::proxy::Gate;
use crate::support::rig::{decode, log_in_with};
use crate::support::site::reaches;
use crate::support::*;

/// Makes an identity that holds `contents`, and stops the daemon until its time is up.
async fn expired(rig: &mut Rig, purge: bool, contents: &[Furniture]) -> Identity {
    let body = json!({"ttl": "30s", "purge": purge});
    let identity = Identity::from(rig.api().with_key("k").post("/identities", body).await);
    rig.daemon.stop().await;
    for &furniture in contents {
        rig.furnish(&identity, furniture).await;
    }
    let expiry: Timestamp = text(&identity.json["spec"]["expiryTime"]).parse().unwrap();
    eventually("its time is up", || async { Timestamp::now() > expiry + Duration::from_secs(1) })
        .await;
    identity
}

/// Every call to a service other than Keystone hangs at the gate.
fn hang_all_but_keystone(rig: &Rig) -> Gate {
    let gate = Gate::new();
    let hold = gate.clone();
    rig.proxy.rule(move |call| match call.service {
        Service::Keystone => Action::Pass,
        _ => Action::HoldBefore(hold.clone()),
    });
    gate
}

#[tokio::test]
async fn access_ends_while_every_other_service_hangs_and_the_servers_go_when_they_return() {
    let mut rig = Rig::ready(&[]).await;
    let identity = expired(&mut rig, false, &[Furniture::Server]).await;
    let gate = hang_all_but_keystone(&rig);
    rig.launch().await;
    eventually("its access ends", || async { !identity.works().await }).await;
    gate.open();
    rig.ends_clean().await;
    rig.has_nothing_of(&identity).await;
    rig.daemon.logs(r#""action":"expire""#).await;
    assert_contains(&rig.daemon.log(), "gpu-worker-0");
}

#[tokio::test]
async fn it_reads_as_expired_through_an_outage_and_keeps_its_data_without_access() {
    let mut rig = Rig::ready(&[]).await;
    let identity = expired(&mut rig, false, &[Furniture::Server, Furniture::Image]).await;
    let before = rig.holdings(&identity).await;
    rig.proxy.rule(|_| Action::fail(503));
    rig.launch().await;
    let read = rig.api().get(&identity.path).await.ok();
    assert_eq!(read["metadata"]["provisioningStatus"], "deprovisioning");
    assert_eq!(read["status"]["expired"], true);
    assert_contains(&text(&read["status"]["message"]), "it expired at");

    rig.proxy.pass_all();
    let api = rig.api().with_key("k");
    api.post(&format!("{}/credentials", identity.path), json!({})).await.fails(409, "has expired");
    api.post("/identities", json!({"ttl": "30s"})).await.fails(409, "has expired");
    rig.daemon.says(&format!("/regions/demo{}", identity.path), "image \\\"golden\\\"").await;
    assert!(!identity.works().await && rig.holdings(&identity).await == before);
    assert_eq!(rig.domain.credentials(&identity.user_id).await.len(), 1);
    rig.delete(&identity, "purge=true").await.ok();
    rig.has_nothing_of(&identity).await;
}

#[tokio::test]
async fn it_takes_its_data_along_if_it_was_created_with_purge() {
    let mut rig = Rig::ready(&[]).await;
    let identity = expired(&mut rig, true, &[Furniture::Server, Furniture::Image]).await;
    rig.start().await;
    rig.ends_clean().await;
    rig.has_nothing_of(&identity).await;
}

#[tokio::test]
async fn purge_at_creation_allows_nothing_before_the_expiry_which_is_a_metric() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({"ttl": "2d", "purge": true})).await;
    rig.create(json!({"ttl": "3d"})).await;
    rig.furnish(&identity, Furniture::Image).await;
    let expiry: Timestamp = text(&identity.json["spec"]["expiryTime"]).parse().unwrap();
    let metric = || rig.daemon.metric("identity_next_expiry_timestamp_seconds{region=\"demo\"}");
    assert_eq!(metric().await, Some(expiry.as_second() as f64));
    rig.delete(&identity, "force=true").await.fails(409, "these hold data");
    assert!(metric().await > Some(expiry.as_second() as f64), "it has no access left to lose");
}

#[tokio::test]
async fn force_ends_access_ahead_of_a_change_that_is_waiting_for_a_service() {
    let rig = Rig::quiet(&[]).await;
    let identity = rig.create(json!({})).await;
    let gate = hang_all_but_keystone(&rig);
    let force = async {
        gate.reached().await;
        rig.delete(&identity, "force=true").await
    };
    let watch = async {
        eventually("its access ends", || async { !identity.works().await }).await;
        assert!(
            !rig.daemon.log().contains("\"outcome\":\"timeout\""),
            "it waited for the hung calls"
        );
        gate.open();
    };
    let (_, forced, ()) = tokio::join!(rig.delete(&identity, "dryRun=true"), force, watch);
    forced.ok();
    rig.ends_clean().await;
}

#[tokio::test]
async fn a_manifest_is_warned_by_an_event_and_gets_no_new_credential_once_it_has_expired() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let _daemon = site.replica().await;
    site.declare("a", json!({"region": "demo", "secretName": "out", "ttl": "30m"})).await;
    reaches(&site.identities, "a", "Provisioned", "").await;
    eventually("it is warned", || async { site.events("a").await.contains(&"Expiring".into()) })
        .await;
    let clouds_yaml = decode(&site.secrets.get("/out").await.ok()["data"]["clouds.yaml"]);
    let session = Lab::plain().session(log_in_with(&clouds_yaml).await.header("x-subject-token"));
    Furniture::Image.add(&session, &site.domain.admin).await;

    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let aged = json!({"created": now - std::time::Duration::from_mins(30), "expires": now});
    site::merge(&site.identities, "/a", json!({"status": {"record": aged}})).await.ok();
    site.secrets.delete("/out").await.ok();
    reaches(&site.identities, "a", "Deprovisioning", "or set spec.purge").await;
    assert!(!log_in_with(&clouds_yaml).await.is_ok());
    eventually("the Secret is gone", || async { site.secrets.get("/out").await.status == 404 })
        .await;
    site::merge(&site.identities, "/a", json!({"spec": {"purge": true}})).await.ok();
    eventually("it is gone", || async { site.identities.get("/a").await.status == 404 }).await;
    assert_eq!(site.domain.census().await, (0, 0));
}
