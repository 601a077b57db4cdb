//! One busy caller, or one service that hangs, delays only itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use reqwest::Method;

use crate::support::proxy::Gate;
use crate::support::site::{reaches, region};
use crate::support::*;

/// Holds the calls that `wanted` picks, and counts them.
fn hold(proxy: &Proxy, wanted: fn(&proxy::Call) -> bool) -> (Gate, Arc<AtomicUsize>) {
    let (gate, count) = (Gate::new(), Arc::new(AtomicUsize::new(0)));
    let held = (gate.clone(), count.clone());
    proxy.rule(move |call| match wanted(call) {
        true => {
            count.fetch_add(1, Ordering::SeqCst);
            Action::HoldBefore(gate.clone())
        }
        false => Action::Pass,
    });
    held
}

#[tokio::test]
async fn a_caller_that_repeats_a_creation_and_hangs_up_is_refused_and_others_are_not() {
    let mut rig = Rig::new(&["--token-file=tokens.csv"]).await;
    rig.daemon.write("tokens.csv", "a,ann,1,regiond:provisioner\nb,bob,2,regiond:provisioner");
    rig.token = Some("a");
    rig.start().await;
    let leaked = rig.create(json!({})).await;
    let (gate, _) = hold(&rig.proxy, |call| call.is("Nova POST /v2.1/os-server-groups"));
    let keyed = rig.api().with_key("k");
    let repeats = join_all((0..64).map(|_| keyed.request(Method::POST, "/identities").send()));
    let pending = || rig.daemon.metric("work_pending{lane=\"change\"}");
    tokio::select! {
        replies = repeats => panic!("answered too soon: {replies:?}"),
        () = eventually("they all wait", || async { pending().await == Some(64.0) }) => {}
    }

    let refusal = keyed.post("/identities", json!({})).await;
    refusal.fails(429, "you already have 64 changes under way");
    assert_eq!((refusal.header("retry-after"), pending().await), ("5", Some(64.0)));
    rig.act(&leaked, "suspend").await.ok();
    rig.proxy.pass_all();
    let bobs = rig.daemon.api.under("/regions/demo").with_token("b");
    assert!(Identity::from(bobs.post("/identities", json!({})).await).works().await);
    rig.daemon.kill().await;
    gate.open();
}

#[tokio::test]
async fn while_nova_hangs_identities_still_expire_and_requests_still_reach_it() {
    let rig = Rig::quiet(&[]).await;
    let other = rig.create(json!({})).await;
    let expiring = join_all((0..8).map(|_| rig.create(json!({})))).await;
    let (gate, held) = hold(&rig.proxy, |call| call.is("Nova GET /v2.1/servers/detail"));
    for identity in &expiring {
        rig.api().patch(&identity.path, json!({"ttl": "1s"})).await.ok();
    }
    eventually("their deletions wait for Nova", || async { held.load(Ordering::SeqCst) >= 4 })
        .await;
    for identity in &expiring {
        eventually("its access ends", || async { !identity.works().await }).await;
    }

    rig.api().delete(&format!("{}/credentials", other.path)).await.ok();
    assert!(!other.works().await);
    // It needs Nova for its server group.
    assert!(rig.create(json!({})).await.works().await);
    gate.open();
    eventually("they are gone", || async { rig.identities().await.len() == 2 }).await;
}

#[tokio::test]
async fn in_a_cluster_a_request_for_nothing_writes_nothing_and_a_lost_lease_is_a_failure() {
    let site = Site::install(Kube::shared(), json!({"creationsPerMinute": 1})).await;
    let daemon = site.replica().await;
    let api = region(&daemon);

    // Manifests do not share a caller's rate.
    for name in ["a", "b", "c"] {
        site.declare(name, json!({"region": "demo", "secretName": name})).await;
    }
    for name in ["a", "b", "c"] {
        reaches(&site.identities, name, "Provisioned", "").await;
        assert_eq!(site.events(name).await.iter().find(|reason| *reason == "Errored"), None);
    }
    let lists = join_all((0..10).map(|_| api.get("/identities"))).await;
    assert!(lists.into_iter().all(|list| names(&list.ok()).len() == 3));

    let leases = site
        .kube
        .api
        .under(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", site.namespace));
    let locks = async || {
        let all = leases
            .list("", "items")
            .await
            .into_iter()
            .map(|lease| text(&lease["metadata"]["name"]));
        Vec::from_iter(all.filter(|name| name.starts_with("regiond-lock-")))
    };
    eventually("no lock is held", || async { locks().await.is_empty() }).await;
    let since = text(&leases.get("").await.ok()["metadata"]["resourceVersion"]);
    for (method, path) in [
        ("DELETE", ""),
        ("DELETE", "?dryRun=true"),
        ("PATCH", ""),
        ("POST", "/suspend"),
        ("POST", "/credentials"),
    ] {
        let request = api.request(method.parse().unwrap(), &format!("/identities/nothing{path}"));
        Reply::to(request).await.fails(404, "no such identity");
    }
    api.delete("/orphans/nothing").await.fails(404, "no such orphan");
    let written = leases
        .request(Method::GET, &format!("?watch=true&timeoutSeconds=1&resourceVersion={since}"));
    let written = written.send().await.unwrap().error_for_status().unwrap().text().await.unwrap();
    assert!(!written.contains("regiond-lock-") && !written.contains("\"ERROR\""), "{written}");

    let (gate, _) = hold(&site.proxy, |call| call.is("Nova POST /v2.1/os-server-groups"));
    let take_lock = async {
        gate.reached().await;
        for name in locks().await {
            leases.delete(&format!("/{name}")).await.ok();
        }
    };
    tokio::join!(api.post("/identities", json!({})), take_lock).0.fails(503, "lost its Lease");
    let line = daemon
        .events("change")
        .into_iter()
        .find(|line| line["error"].to_string().contains("lost its Lease"));
    assert_eq!(line.unwrap()["outcome"], "failure");
    gate.open();
}

#[tokio::test]
async fn manifests_that_wait_for_their_organizations_turn_hold_up_no_others() {
    let acme = json!({"name": "acme", "spec": {"limits": {"identities": 1}}});
    let site = Site::install(Kube::shared(), json!({"organizations": [acme]})).await;
    let daemon = site.replica().await;
    daemon.says("/organizations", "acme").await;
    let others_go_on = async {
        for name in (0..20).map(|number| format!("acme-{number}")) {
            site.declare(
                &name,
                json!({"region": "demo", "secretName": name, "organization": "acme"}),
            )
            .await;
        }
        site.declare("other", json!({"region": "demo", "secretName": "other"})).await;
        reaches(&site.identities, "other", "Provisioned", "").await;
        assert_eq!(daemon.api.get("/organizations/acme").await.ok()["identities"], json!([]));
    };
    site.in_turn_of("acme", others_go_on).await;
    daemon.says("/organizations/acme", "acme-").await;
}

#[tokio::test]
async fn a_scrape_is_compressed_for_those_who_ask() {
    let mut daemon = Daemon::standalone(&[]);
    daemon.start().await;
    let reply = daemon.admin.with("accept-encoding", "gzip").request(Method::GET, "/metrics");
    let reply = reply.send().await.unwrap();
    assert_eq!(reply.headers()["content-encoding"], "gzip");
    let text =
        std::io::read_to_string(flate2::read::GzDecoder::new(&*reply.bytes().await.unwrap()));
    assert_contains(&text.unwrap(), "regiond_store_up 1");
}
