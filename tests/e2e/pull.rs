//! Sites that dial their hub. `peering.rs` runs its own tests that way too.

use crate::support::hub::{Hub, SyncMode, dial, hub_manifests, leading_to, manifests, site};
use crate::support::ingress::Ingress;
use crate::support::proxy::Gate;
use crate::support::site::{self, merge, reaches};
use crate::support::*;

const CREATION: &str = "/api/v1/regions/{region}/identities";

/// Holds the next creation once its user has been made.
fn hold_creation(proxy: &Proxy) -> Gate {
    let gate = Gate::new();
    let hold = gate.clone();
    proxy.on("Keystone POST /v3/users", move |_| Action::HoldAfter(hold.clone()));
    gate
}

async fn retry_creation(keyed: &Api) -> Identity {
    let create = || keyed.post("/identities", json!({}));
    eventually("the retry succeeds", || async { create().await.is_ok() }).await;
    Identity::from(create().await)
}

#[tokio::test]
async fn it_passes_a_proxy_and_an_ingress_and_neither_a_cut_nor_a_stop_loses_a_creation() {
    let (mut leeds, hub, proxy) =
        tokio::join!(site("leeds", &[]), Hub::start_in(SyncMode::Pull), Tunnel::start("http"));
    let ingress = Ingress::start("http", &[hub.0.root.base.replace("http://", "")]).await;
    leeds.start().await;
    leeds.daemon.api = leeds.daemon.api.with_token("root");
    dial(&leeds.daemon, "hub", "first-token", json!({"endpoint": ingress.url}));
    leeds.daemon.says("/hubs", "give that as the Hub's caBundle").await;
    let route = json!({"endpoint": ingress.url, "caBundle": ingress.ca, "proxyURL": proxy.url});
    dial(&leeds.daemon, "hub", "first-token", route.clone());
    leeds.daemon.says("/hubs", "the hub refuses the token").await;
    let mut shell = leeds.shell();
    shell.export("REGIOND_TOKEN", "root");
    shell.regiond("peer list").await.exits(1, "no valid Peer with syncMode Pull has this token");

    hub.apply("leeds", "first-token", json!({"syncMode": "Pull"}));
    hub.serves("leeds").await;
    assert!(proxy.was_used());
    assert_eq!(hub.0.metric("peer_connections{peer=\"leeds\"}").await, Some(1.0));
    assert_eq!(leeds.daemon.metric("hub_connections{hub=\"hub\"}").await, Some(1.0));
    hub.0.api.with_token("first-token").get("/regions").await.fails(401, "not known");
    hub.0.api.get("/tunnel").await.fails(401, "no valid Peer");
    hub.0.api.with_token("first-token").get("/tunnel").await.fails(400, "no WebSocket upgrade");

    let (api, gate) = (hub.region("leeds"), hold_creation(&leeds.proxy));
    let keyed = api.with_key("cut");
    let cut = async {
        gate.reached().await;
        proxy.cut();
    };
    tokio::join!(keyed.post("/identities", json!({})), cut).0.fails(503, "cannot be reached");
    gate.open();
    hub.reaches("leeds", ["error", "error"], "it has no connection to this replica").await;
    assert!(api.get("/flavors").await.is_ok(), "the offer has not lapsed yet");
    proxy.mend();
    let first = retry_creation(&keyed).await;
    assert_eq!(leeds.domain.census().await, (1, 1));

    // The connection that the old token opened goes with it.
    hub.apply("leeds", "next-token", json!({"syncMode": "Pull"}));
    leeds.daemon.says("/hubs", "the hub refuses the token").await;
    dial(&leeds.daemon, "hub", "next-token", route);
    hub.reaches("leeds", ["established"; 2], "").await;
    api.get(&first.path).await.ok();
    let tokens = || ["first-token", "next-token"].map(String::from);
    hub.0.assert_keeps_none_of(tokens().into_iter().chain(leeds.proxy.secrets())).await;
    leeds.daemon.assert_keeps_none_of(tokens()).await;

    let gate = hold_creation(&leeds.proxy);
    let stop = async {
        gate.reached().await;
        leeds.daemon.signal("TERM").await;
        leeds.daemon.logs("draining").await;
        gate.open();
    };
    assert!(Identity::from(tokio::join!(api.post("/identities", json!({})), stop).0).works().await);
    assert!(leeds.daemon.exited().await.success());
}

#[tokio::test]
async fn a_second_site_with_the_same_token_gets_no_request_and_a_wrong_hub_says_why() {
    let hub = Hub::start_in(SyncMode::Pull).await;
    hub.apply("leeds", "token", json!({"syncMode": "Pull"}));
    let [mut leeds, mut york] = [(); 2].map(|()| Daemon::standalone(&[]));
    for (count, site) in [(1.0, &mut leeds), (2.0, &mut york)] {
        dial(site, "hub", "token", leading_to(&hub.0));
        site.start().await;
        let connections = || hub.0.metric("peer_connections{peer=\"leeds\"}");
        eventually("it connects", || async { connections().await == Some(count) }).await;
    }
    let offers = |site: &Daemon| site.log().matches("/api/v1/offer").count();
    let so_far = offers(&leeds);
    eventually("the hub pulls again", || async { offers(&leeds) > so_far + 6 }).await;
    assert_eq!(offers(&york), 0);

    let url = &hub.0.root.base;
    for (name, spec, reason) in [
        ("clear", json!({"endpoint": "http://hub.invalid"}), "must be https"),
        ("slip", json!({"endpoint": url, "caBundel": "x"}), "the nearest is caBundle"),
        ("astray", json!({"endpoint": format!("{url}/x")}), "check the endpoint"),
    ] {
        dial(&york, name, "token", spec);
        york.says("/hubs", reason).await;
    }
    std::fs::remove_file(leeds.path("config/hub-hub.json")).unwrap();
    let connections = || hub.0.metric("peer_connections{peer=\"leeds\"}");
    eventually("the removed Hub is dropped", || async { connections().await == Some(1.0) }).await;
}

#[tokio::test]
async fn with_two_replicas_at_each_end_killing_either_during_a_creation_doubles_nothing() {
    let kube = Kube::shared();
    let (hub, leeds) = tokio::join!(
        Site::install(kube.clone(), json!({})),
        Site::install(kube.clone(), json!({}))
    );
    let addresses = [(); 3].map(|()| free_address());
    let ingress = Ingress::start("https", &addresses).await;
    let hub_replica = async |index: usize| {
        let mut daemon = site::replica(&kube, &hub.namespace).await;
        daemon.args.push(format!("--listen={}", addresses[index]));
        hub.serves(&mut daemon).await;
        daemon
    };
    let ours = |site: &Site, plural: &str| {
        let root = "/apis/region.unikorn-cloud.org/v1alpha1/namespaces";
        kube.api.under(&format!("{root}/{}/{plural}", site.namespace))
    };
    let (peers, hubs) = (ours(&hub, "peers"), ours(&leeds, "hubs"));
    let [both, _] = manifests("leeds", "", json!({"syncMode": "Pull", "endpoint": ingress.url}));
    assert_contains(&peers.post("", both).await.text(), "either endpoint, or syncMode: Pull");
    let route = json!({"endpoint": ingress.url, "caBundle": ingress.ca});
    for (site, resources, [resource, secret]) in [
        (&hub, &peers, manifests("leeds", "token", json!({"syncMode": "Pull"}))),
        (&leeds, &hubs, hub_manifests("london", "token", route)),
    ] {
        site.secrets.post("", secret).await.ok();
        resources.post("", resource).await.ok();
    }
    merge(&leeds.regions, "/demo", json!({"spec": {"sharing": {"peers": ["london"]}}})).await.ok();
    let (mut first, second, one, other) =
        tokio::join!(hub_replica(0), hub_replica(1), leeds.replica(), leeds.replica());
    reaches(&peers, "leeds", "Established", "knows this hub as london").await;
    reaches(&hubs, "london", "Established", "it is connected").await;
    let has_both = async |replica: &Daemon| {
        replica.says("/peers", "\"connections\":2").await;
        replica.says("/regions/leeds.demo", "\"provisioned\"").await;
    };
    tokio::join!(has_both(&first), has_both(&second));
    let at = |replica: &Daemon, key| replica.api.under("/regions/leeds.demo").with_key(key);

    let (gate, keyed) = (hold_creation(&leeds.proxy), at(&first, "hub dies"));
    let kill = async {
        gate.reached().await;
        first.kill().await;
        gate.open();
    };
    assert_eq!(tokio::join!(keyed.post("/identities", json!({})), kill).0.status, 0);
    let made = retry_creation(&at(&second, "hub dies")).await;
    assert_eq!(leeds.domain.census().await, (1, 1));

    // Its replacement is found, and is ready only once it has the site's listings.
    let third = hub_replica(2).await;
    eventually("it is ready", || async { third.admin.get("/readyz").await.is_ok() }).await;
    at(&third, "").get("/flavors").await.ok();
    has_both(&third).await;

    let mut sites = [one, other];
    let creations = |site: &Daemon| {
        let started = site.events("request started").into_iter().map(|line| line["span"].clone());
        started.filter(|span| span["method"] == "POST" && span["route"] == CREATION).count()
    };
    let before = sites.each_ref().map(creations);
    let (gate, keyed) = (hold_creation(&leeds.proxy), at(&third, "site dies"));
    let kill = async {
        gate.reached().await;
        let busy = usize::from(creations(&sites[1]) > before[1]);
        sites[busy].kill().await;
        gate.open();
    };
    tokio::join!(keyed.post("/identities", json!({})), kill).0.fails(503, "cannot be reached");
    let also_made = retry_creation(&keyed).await;
    assert!(made.works().await && also_made.works().await);
    assert_eq!(leeds.domain.census().await, (2, 2));
    let logs = [&second, &third, &sites[0], &sites[1]].map(Daemon::log).concat();
    assert!(!logs.contains("API answered 403"), "a right is missing");
}
