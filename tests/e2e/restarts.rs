//! Listings outlast a restart during an outage, in both modes.

use crate::catalog::check_listings;
use crate::support::hub::{self, Hub, SyncMode, leading_to};
use crate::support::proxy::Gate;
use crate::support::site::{self, region, trust_own_ca};
use crate::support::*;

/// Kills the daemon once it has kept its inventory.
async fn crash(rig: &mut Rig) {
    let file = rig.daemon.path("state/inventories/demo.json.gz");
    eventually("the inventory is kept", || async { file.exists() }).await;
    rig.daemon.kill().await;
}

/// With the cloud down too.
async fn crashed() -> Rig {
    let mut rig = Rig::ready(&[]).await;
    crash(&mut rig).await;
    rig.proxy.rule(|_| Action::fail(503));
    rig
}

#[tokio::test]
async fn the_kept_inventory_is_served_under_the_rules_of_the_region_as_it_is_now() {
    let mut rig = crashed().await;
    rig.launch().await;
    rig.reports("503").await;
    check_listings(&rig.api()).await;
    assert_eq!(rig.daemon.metric("signature_checks_total").await, Some(0.0));

    rig.daemon.kill().await;
    let other = rcgen::KeyPair::generate().unwrap().public_key_pem();
    rig.openstack()["image"] = json!({"signingKeys": [other]});
    rig.launch().await;
    rig.reports("503").await;
    assert_eq!(rig.api().get("/images").await.ok(), json!([]));
    assert_eq!(names(&rig.api().get("/flavors").await.ok()).len(), 12);
}

#[tokio::test]
async fn an_inventory_that_is_too_old_damaged_or_from_another_cloud_is_not_served() {
    let mut rig = crashed().await;
    let file = rig.daemon.path("state/inventories/demo.json.gz");
    let (whole, region) = (std::fs::read(&file).unwrap(), rig.region.clone());
    for case in ["another cloud", "damaged", "too old", "none of those"] {
        let mut bytes = whole.clone();
        (rig.region, rig.daemon.args) = (region.clone(), Daemon::standalone(&[]).args.clone());
        match case {
            "another cloud" => rig.openstack()["regionName"] = "Elsewhere".into(),
            "damaged" => bytes[whole.len() / 2] ^= 1,
            "too old" => rig.daemon.args.push("--max-stale=1ms".to_owned()),
            _ => {}
        }
        std::fs::write(&file, bytes).unwrap();
        rig.launch().await;
        rig.reports("503").await;
        assert_eq!(rig.api().get("/flavors").await.is_ok(), case == "none of those", "{case}");
        rig.daemon.kill().await;
    }
}

#[tokio::test]
async fn a_hub_shows_that_a_restarted_site_is_starting_and_soon_sees_it_ready() {
    let mut site = hub::site("leeds", &[]).await;
    site.start().await;
    crash(&mut site).await;
    let gate = Gate::new();
    let held = gate.clone();
    site.proxy.rule(move |_| Action::HoldBefore(held.clone()));
    site.launch().await;
    eventually("it serves what it kept", || async { site.api().get("/flavors").await.is_ok() })
        .await;

    // Its usual polls are too far apart to show the change.
    let mut hub = Hub::new(SyncMode::Push);
    hub.0.args.retain(|arg| !arg.starts_with("--refresh-interval"));
    hub.0.args.extend(["--refresh-interval=1h".into(), "--max-stale=2h".into()]);
    hub.restart().await;
    let mut peer = leading_to(&site.daemon);
    peer["ttl"] = "1h".into();
    hub.apply("leeds", "hub-token", peer);
    hub.reaches("leeds", ["established"; 2], "").await;
    let region = hub.region("leeds");
    assert_eq!(region.get("").await.ok()["metadata"]["provisioningStatus"], "provisioning");
    assert_eq!(names(&region.get("/flavors").await.ok()).len(), 12);

    gate.open();
    hub.serves("leeds").await;
    assert_eq!(region.get("").await.ok()["status"]["health"]["state"], "ready");
}

#[tokio::test]
async fn a_new_replica_is_not_ready_while_only_another_has_the_listings() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let mut old = site.replica().await;
    let is_advertised =
        || async { site.kubectl("get leases -o json").await.contains(r#"serving": "demo""#) };
    eventually("the old one says what it serves", is_advertised).await;
    let start = async || {
        let mut new = site::replica(&site.kube, &site.namespace).await;
        new.start().await;
        trust_own_ca(&site.kube, &site.namespace, &mut new).await;
        new.api = new.api.with_token(&site.token);
        new.logs("not ready until it has the listings").await;
        new.logs("refresh failed").await;
        assert_eq!(new.admin.get("/readyz").await.status, 503);
        new
    };
    let is_ready = async |daemon: &Daemon| {
        eventually("it is ready", || async { daemon.admin.get("/readyz").await.is_ok() }).await
    };

    site.proxy.rule(|_| Action::fail(503));
    let mut new = start().await;
    assert!(old.admin.get("/readyz").await.is_ok() && region(&old).get("/flavors").await.is_ok());
    site.proxy.pass_all();
    is_ready(&new).await;
    check_listings(&region(&new)).await;

    // Once no live replica has them, staying away would only take the rest of the API down too.
    site.proxy.rule(|_| Action::fail(503));
    let last = start().await;
    old.stop().await;
    new.kill().await;
    is_ready(&last).await;
}
