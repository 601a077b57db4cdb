//! A hub and its sites: real daemons, on the real services.

use crate::catalog::check_listings;
use crate::identities::check_life;
use crate::support::hub::{Hub, SyncMode, leading_to, manifests, site};
use crate::support::proxy::Gate;
use crate::support::site::{merge, reaches};
use crate::support::*;

const ESTABLISHED: [&str; 2] = ["established", "established"];

macro_rules! whichever_end_dials {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn push() {
                super::$test(super::SyncMode::Push).await;
            }

            #[tokio::test]
            async fn pull() {
                super::$test(super::SyncMode::Pull).await;
            }
        }
    )*};
}

whichever_end_dials!(
    two_sites_are_listed_and_provisioned_through_a_hub_that_never_has_a_password,
    callers_and_hubs_reach_only_their_own_and_both_ends_audit_the_caller,
    either_side_can_withdraw_and_a_peer_is_held_for_its_identities,
    no_edit_parts_a_peer_from_its_identities,
);

async fn two_sites_are_listed_and_provisioned_through_a_hub_that_never_has_a_password(
    mode: SyncMode,
) {
    let (mut leeds, mut york, hub) =
        tokio::join!(site("leeds", &[]), site("york", &[]), Hub::start_in(mode));
    let mut shell = Shell::new();
    shell.export("REGIOND_TOKEN", "root");
    for (name, site) in [("leeds", &mut leeds), ("york", &mut york)] {
        site.region["spec"]["sharing"] = json!({"peers": ["london"], "exclusions": true});
        crate::kubernetes::add_edge(&site.daemon).await;
        site.start().await;
        if mode == SyncMode::Pull {
            let (url, own) = (&hub.0.root.base, hub.0.path(format!("config/{name}.yaml")));
            let invite =
                format!("peer invite {name} --pull {} --url {url} --name london", own.display());
            site.daemon.write("config/london.yaml", shell.regiond(&invite).await.ok());
            shell.regiond(&invite).await.exits(1, "give --pull a new file");
            continue;
        }
        let (url, tokens) = (&site.daemon.root.base, site.daemon.path("tokens.csv"));
        let invite = format!("peer invite london --url {url} --token-file {}", tokens.display());
        hub.0.write(&format!("config/{name}.yaml"), shell.regiond(&invite).await.ok());
        shell.regiond(&invite).await.exits(1, "or give --rotate");
    }
    for (name, site) in [("leeds", &leeds), ("york", &york)] {
        hub.serves(name).await;
        check_listings(&hub.region(name)).await;
        for path in ["/flavors", "/images", "/images?flavor=cpu.small", "/exclusions"] {
            assert_eq!(
                hub.region(name).get(path).await.ok(),
                site.api().get(path).await.ok(),
                "{path}"
            );
        }
        eventually("the hub has the site's latest capacity", || async {
            hub.region(name).get("/capacity").await.ok() == site.api().get("/capacity").await.ok()
        })
        .await;
    }
    tokio::join!(async { check_life(&hub.region("leeds"), &leeds.domain).await }, async {
        check_life(&hub.region("york"), &york.domain).await
    });

    let regions = hub.0.api.get("/regions").await.ok();
    let installation = leeds.daemon.api.with_token("root").get("/installation").await.ok();
    assert_eq!(installation["id"], leeds.daemon.events("listening")[0]["installation"]);
    assert_eq!(
        regions[0]["spec"]["origin"],
        json!({"peer": "leeds", "installation": installation, "region": "demo"})
    );
    assert_eq!(
        (&regions[1]["metadata"]["id"], regions.get(2)),
        (&json!("york.demo"), None),
        "edge is not offered"
    );
    let plan =
        hub.0.api.post("/placements", json!({"replicas": 4, "needs": {"gpus": 8}})).await.ok();
    assert_eq!(
        (&plan["allocations"][1]["region"], &plan["allocations"][1]["replicas"]),
        (&json!("york.demo"), &json!(2))
    );
    hub.region("leeds").get("/drift").await.fails(404, "go to its own site");

    shell.export("REGIOND_URL", &hub.0.root.base);
    shell.regiond("identity create -r york.demo").await.ok();
    assert!(rig::log_in_with(&shell.read("clouds.yaml")).await.is_ok());
    let words = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&words(shell.regiond("regions").await.ok()), "ready leeds");
    assert_contains(&words(shell.regiond("peer list").await.ok()), "established established 1");
    assert_contains(
        &words(shell.regiond(&format!("peer list --url {}", york.daemon.root.base)).await.ok()),
        " demo 1 ",
    );
    assert_eq!(
        hub.0.metric("peer_state{peer=\"york\",condition=\"peering\",state=\"established\"}").await,
        Some(1.0)
    );

    for route in ["offer", "regions/{region}/capacity"] {
        let unchanged =
            format!("api_requests_total{{method=\"GET\",route=\"/api/v1/{route}\",code=\"304\"}}");
        eventually("a pull is conditional", || async {
            leeds.daemon.metric(&unchanged).await.is_some()
        })
        .await;
    }
    let mut secrets: Vec<String> =
        leeds.proxy.secrets().into_iter().chain(york.proxy.secrets()).collect();
    assert!(secrets.contains(&leeds.domain.password) && secrets.contains(&york.domain.password));
    let mut seen = String::new();
    for path in
        ["/regions", "/peers", "/regions/york.demo/identities", "/regions/york.demo/exclusions"]
    {
        seen += &hub.0.api.get(path).await.ok().to_string();
    }
    let folders = ["config", "state", "state/usage"].map(|it| hub.0.path(it));
    let entries = folders.iter().flat_map(|it| it.read_dir().unwrap()).map(|it| it.unwrap().path());
    for file in entries.filter(|it| !folders.contains(it)) {
        seen += &String::from_utf8_lossy(&std::fs::read(file).unwrap());
    }
    assert!(!secrets.iter().any(|secret| seen.contains(secret)));
    // How every issued clouds.yaml starts, in base64.
    secrets.push("Y2xvdWRzOg".to_owned());
    hub.0.assert_keeps_none_of(secrets).await;
}

async fn callers_and_hubs_reach_only_their_own_and_both_ends_audit_the_caller(mode: SyncMode) {
    let (mut leeds, hub) = tokio::join!(site("leeds", &[]), Hub::start_in(mode));
    let tokens = std::fs::read_to_string(leeds.daemon.path("tokens.csv")).unwrap();
    leeds.daemon.write("tokens.csv", tokens + "\nrival-token,rival,4,regiond:peer,regiond:admin");
    leeds.region["spec"]["sharing"] = json!({"peers": ["hub", "rival"], "maxIdentities": 3});
    leeds.start().await;
    hub.peer("leeds", "hub", &leeds.daemon, json!({}));
    hub.serves("leeds").await;
    let [ann, bob, root] =
        ["ann", "bob", "root"].map(|token| hub.region("leeds").with_token(token));
    let (local_ann, rival) = (leeds.api().with_token("ann"), leeds.api().with_token("rival-token"));
    let rivals_ann = rival.with("regiond-on-behalf-of", "name=ann&admin=true");

    let create =
        async |api: &Api| Identity::from(api.with_key("k").post("/identities", json!({})).await);
    let (anns, locals) =
        (create(&ann.with("x-request-id", "anns-request")).await, create(&local_ann).await);
    assert_ne!(anns.id, locals.id);
    assert_eq!(anns.json["spec"]["regionId"], "leeds.demo");
    for (daemon, field, name) in [(&hub.0, "site", "leeds"), (&leeds.daemon, "hub", "hub")] {
        let line = daemon.events("change").remove(0);
        let said =
            ["actor", field, "identity", "credential", "request_id"].map(|it| text(&line[it]));
        assert_eq!(said, ["ann", name, &anns.id, &anns.credential_id, "anns-request"]);
    }
    for (api, others) in [
        (&bob, &anns),
        (&local_ann, &anns),
        (&rivals_ann, &anns),
        (&ann, &locals),
        (&root, &locals),
    ] {
        let credentials = format!("{}/credentials", others.path);
        for reply in [
            api.get(&others.path).await,
            api.delete(&others.path).await,
            api.get(&credentials).await,
            api.post(&credentials, json!({})).await,
            api.delete(&format!("{credentials}/{}", others.credential_id)).await,
        ] {
            reply.fails(404, "no such identity");
        }
        assert!(!api.get("/identities").await.ok().to_string().contains(&others.id));
    }
    assert_eq!(leeds.api().get(&anns.path).await.ok()["spec"]["peer"], "hub");
    for path in ["/drift", "/exclusions"] {
        rivals_ann.get(path).await.fails(403, "needs the admin role");
    }
    root.get("/exclusions").await.fails(404, "go to its own site");
    leeds.api().with("regiond-on-behalf-of", "name=ann").get("").await.fails(403, "act for others");
    ann.get("/identities/..%2F..%2Fdrift").await.fails(404, "no such identity");

    let racers =
        futures::future::join_all((0..4).map(|_| bob.post("/identities", json!({})))).await;
    let (made, refused): (Vec<_>, Vec<_>) = racers.into_iter().partition(Reply::is_ok);
    assert_eq!(made.len(), 2);
    refused[0].fails(409, "cap of 3");
    let page = root.get("/identities?limit=2").await;
    let rest = page.header("link").split(['<', '>']).nth(1).unwrap();
    assert_eq!(
        (names(&page.json).len(), names(&root.get(&format!("/identities{rest}")).await.ok()).len()),
        (2, 1)
    );
    let rotated = Identity::from(ann.post(&format!("{}/credentials", anns.path), json!({})).await);
    ann.delete(&format!("{}/credentials/{}", anns.path, anns.credential_id)).await.ok();
    assert!(rotated.works().await && !anns.works().await);

    // The hub's own rules apply, and it passes nothing on.
    let as_peer = hub.0.api.with_token("own-token");
    assert_eq!(as_peer.get("/offer").await.ok()["regions"], json!([]));
    as_peer.get("/regions/leeds.demo/identities").await.fails(404, "no such region");
    let hidden = json!({"security": {"organizations": [{"id": "acme"}]}});
    hub.peer("leeds", "hub", &leeds.daemon, hidden);
    eventually("ann is out", || async { ann.get("/flavors").await.status == 404 }).await;
    ann.get(&anns.path).await.fails(404, "no such region");
    root.get(&anns.path).await.ok();
}

#[tokio::test]
async fn a_site_that_is_cut_off_killed_or_revoked_harms_no_other_and_nothing_doubles() {
    let (ca, certificate, key) = tls::certificate();
    let secure = site("leeds", &["--tls-cert=tls.crt", "--tls-key=tls.key"]);
    let (mut leeds, mut york, hub, tunnel) =
        tokio::join!(secure, site("york", &[]), Hub::start(), Tunnel::start("http"));
    leeds.daemon.write("tls.crt", certificate);
    leeds.daemon.write("tls.key", key);
    tokio::join!(leeds.launch(), york.start());
    let endpoint = leeds.daemon.root.base.replace("http:", "https:");
    hub.apply("leeds", "hub-token", json!({"endpoint": endpoint}));
    hub.apply("york", "hub-token", leading_to(&york.daemon));
    hub.reaches("leeds", ["error", "error"], "give that as the Peer's caBundle").await;
    let mut tunnelled = json!({"endpoint": endpoint, "caBundle": ca, "proxyURL": tunnel.url});
    hub.apply("leeds", "hub-token", tunnelled.clone());
    tokio::join!(hub.serves("leeds"), hub.serves("york"));
    let (api, keyed) = (hub.region("leeds"), hub.region("leeds").with_key("k"));
    let york_is_fine = async || {
        assert!(
            hub.region("york").get("/flavors").await.is_ok()
                && hub.region("york").get("/identities").await.is_ok()
        );
    };

    let gate = Gate::new();
    let hold = gate.clone();
    leeds.proxy.on("Keystone POST /v3/users", move |_| Action::HoldAfter(hold.clone()));
    let kill = async {
        gate.reached().await;
        york_is_fine().await;
        leeds.daemon.kill().await;
    };
    tokio::join!(keyed.post("/identities", json!({})), kill).0.fails(503, "cannot be reached");
    leeds.proxy.pass_all();
    leeds.daemon.start().await;
    eventually("the retry succeeds", || async {
        keyed.post("/identities", json!({})).await.is_ok()
    })
    .await;
    let identity = Identity::from(keyed.post("/identities", json!({})).await);
    assert_eq!(leeds.domain.census().await, (1, 1));

    hub.serves("leeds").await;
    tunnel.cut();
    hub.0.says("/regions/leeds.demo", "\"unreachable\"").await;
    assert!(api.get("/flavors").await.is_ok(), "the offer has not lapsed yet");
    tunnelled["ttl"] = "5s".into();
    hub.apply("leeds", "hub-token", tunnelled);
    hub.reaches("leeds", ["error", "error"], "lapsed").await;
    api.get("/flavors").await.fails(503, "lapsed");
    api.post("/identities", json!({})).await.fails(503, "lapsed");
    let plan = hub
        .0
        .api
        .post("/placements", json!({"replicas": 5, "current": {"leeds.demo": 4}}))
        .await
        .ok();
    assert_eq!(
        (&plan["allocations"][0]["replicas"], &plan["allocations"][1]["replicas"]),
        (&json!(4), &json!(1))
    );
    assert_eq!(hub.0.api.get("/regions").await.ok().as_array().unwrap().len(), 1);
    york_is_fine().await;
    tunnel.mend();
    hub.serves("leeds").await;

    leeds.daemon.write("tokens.csv", "next-token,hub,3,regiond:peer");
    hub.reaches("leeds", ["denied", "denied"], "refuses the token").await;
    api.get("/flavors").await.fails(404, "no such region");
    api.delete(&identity.path).await.fails(502, "refuses this hub");
    york_is_fine().await;
    assert!(identity.works().await);
    let socks = Tunnel::start("socks5").await;
    let spec = json!({"endpoint": endpoint, "caBundle": ca, "proxyURL": socks.url});
    hub.apply("leeds", "next-token", spec);
    hub.reaches("leeds", ESTABLISHED, "").await;
    assert!(socks.was_used());
    api.delete(&identity.path).await.ok();
    assert_eq!(leeds.domain.census().await, (0, 0));
    hub.0.assert_keeps_none_of(["hub-token", "next-token"].map(String::from)).await;
}

async fn either_side_can_withdraw_and_a_peer_is_held_for_its_identities(mode: SyncMode) {
    let (mut leeds, mut hub) = tokio::join!(site("leeds", &[]), Hub::start_in(mode));
    leeds.start().await;
    hub.peer("leeds", "hub", &leeds.daemon, json!({}));
    hub.serves("leeds").await;
    let create = async |hub: &Hub| hub.region("leeds").post("/identities", json!({})).await;
    let (first, second) = (Identity::from(create(&hub).await), Identity::from(create(&hub).await));

    hub.peer("leeds", "hub", &leeds.daemon, json!({"enabled": false}));
    hub.reaches("leeds", ["established", "disconnecting"], "switched off").await;
    create(&hub).await.fails(409, "disconnecting");
    assert_eq!(hub.0.api.get("/regions").await.ok(), json!([]));
    hub.region("leeds").get(&first.path).await.ok();

    leeds.region["spec"]["sharing"] = json!({"peers": []});
    leeds.apply();
    hub.peer("leeds", "hub", &leeds.daemon, json!({}));
    hub.reaches("leeds", ["established", "denied"], "add hub to a Region's spec.sharing.peers")
        .await;
    create(&hub).await.fails(404, "does not offer it");
    leeds
        .api()
        .with_token("hub-token")
        .post("/identities", json!({}))
        .await
        .fails(404, "no such region");
    assert!(first.works().await);

    // Its Secret goes with it, which it can do without only until the hub restarts.
    hub.remove("leeds");
    hub.reaches("leeds", ["established", "disconnecting"], "2 in leeds.demo").await;
    hub.region("leeds").delete(&first.path).await.ok();
    hub.0.kill().await;
    hub.restart().await;
    hub.reaches("leeds", ["error", "disconnecting"], "is not in the folder").await;
    assert!(
        !std::fs::read_to_string(hub.0.path("state/peers.json")).unwrap().contains("hub-token")
    );

    hub.peer("leeds", "hub", &leeds.daemon, json!({"forceDeletion": true}));
    hub.reaches("leeds", ["established", "denied"], "").await;
    hub.remove("leeds");
    eventually("it is forced", || async { hub.status("leeds").await.is_null() }).await;
    assert!(second.works().await);

    hub.peer("leeds", "hub", &leeds.daemon, json!({}));
    hub.reaches("leeds", ["established", "denied"], "").await;
    hub.remove("leeds");
    hub.reaches("leeds", ["established", "disconnecting"], "1 in leeds.demo").await;
    hub.region("leeds").delete(&second.path).await.ok();
    eventually("it is let go", || async { hub.status("leeds").await.is_null() }).await;
    leeds.ends_clean().await;
}

#[tokio::test]
async fn what_cannot_be_peered_with_is_refused_with_the_reason() {
    let (mut leeds, hub) = tokio::join!(site("leeds", &[]), Hub::start());
    leeds.start().await;
    let (there, url) = (leading_to(&leeds.daemon), &leeds.daemon.root.base);
    hub.apply("leeds", "hub-token", there.clone());
    hub.serves("leeds").await;
    let (invalid, refused) = (["error", "error"], ["established", "denied"]);
    let cases = [
        ("again", "hub-token", there.clone(), refused, "the Peer leeds already leads to this site"),
        ("itself", "own-token", leading_to(&hub.0), refused, "this installation itself"),
        ("admin", "root", there.clone(), refused, "the group regiond:peer"),
        ("stranger", "wrong", there.clone(), ["denied", "denied"], "not known"),
        ("a.b", "hub-token", there, invalid, "metadata.name must be"),
        ("clear", "t", json!({"endpoint": "http://leeds.invalid"}), invalid, "must be https"),
        ("slip", "t", json!({"endpoint": url, "enable": false}), invalid, "the nearest is enabled"),
        ("nowhere", "t", json!({}), invalid, "or set spec.syncMode to Pull"),
        ("both", "t", json!({"endpoint": url, "syncMode": "Pull"}), invalid, "remove endpoint"),
        ("astray", "error", json!({"endpoint": format!("{url}/x")}), invalid, "check the endpoint"),
    ];
    for (name, token, spec, ..) in cases.clone() {
        hub.apply(name, token, spec);
    }
    for (name, _, _, states, reason) in cases {
        hub.reaches(name, states, reason).await;
        let status = match (name, states[1]) {
            ("a.b", _) => 404,
            (_, "denied") => 502,
            _ => 503,
        };
        assert_eq!(hub.region(name).delete("/identities/any").await.status, status, "{name}");
    }
    assert_eq!(hub.status("leeds").await["regions"], json!(["leeds.demo"]));
    assert_eq!(hub.0.api.get("/regions").await.ok().as_array().unwrap().len(), 1);
}

async fn no_edit_parts_a_peer_from_its_identities(mode: SyncMode) {
    let (mut leeds, mut york, mut hub) =
        tokio::join!(site("leeds", &[]), site("york", &[]), Hub::start_in(mode));
    let tokens = std::fs::read_to_string(leeds.daemon.path("tokens.csv")).unwrap();
    leeds.daemon.write("tokens.csv", tokens + "\nother-token,other,4,regiond:peer");
    tokio::join!(leeds.start(), york.start());
    hub.peer("leeds", "hub", &leeds.daemon, json!({}));
    hub.peer("york", "hub", &york.daemon, json!({}));
    tokio::join!(hub.serves("leeds"), hub.serves("york"));
    let identity = Identity::from(hub.region("leeds").post("/identities", json!({})).await);

    hub.peer("leeds", "other", &leeds.daemon, json!({}));
    hub.reaches("leeds", ["established", "denied"], "as other, but may have identities").await;
    hub.0.kill().await;
    hub.peer("leeds", "hub", &york.daemon, json!({}));
    hub.restart().await;
    hub.reaches("leeds", ["established", "denied"], "as hub, but may have identities").await;
    hub.region("leeds").delete(&identity.path).await.fails(502, "restore its endpoint");
    hub.peer("leeds", "hub", &york.daemon, json!({"enabled": false}));
    hub.reaches("leeds", ["established", "disconnecting"], "switched off, and").await;
    hub.serves("york").await;

    // One that is off still reaches them, and one that is renamed takes them along.
    hub.peer("leeds", "hub", &leeds.daemon, json!({"enabled": false}));
    hub.reaches("leeds", ["established", "disconnecting"], "can still be managed").await;
    hub.region("leeds").get(&identity.path).await.ok();
    hub.remove("leeds");
    hub.peer("north", "hub", &leeds.daemon, json!({}));
    hub.serves("north").await;
    // A second Peer is refused whichever user it is.
    hub.peer("a-twin", "other", &leeds.daemon, json!({}));
    hub.reaches("a-twin", ["established", "denied"], "the Peer north already leads").await;
    // One with no identities does not wait for a site that is gone.
    york.daemon.kill().await;
    hub.remove("york");
    for name in ["leeds", "york"] {
        eventually("it is let go", || async { hub.status(name).await.is_null() }).await;
    }
    hub.region("north").delete(&identity.path).await.ok();
    leeds.ends_clean().await;
}

#[tokio::test]
async fn what_a_site_sends_is_not_trusted() {
    let region = |id: &str, spec: Value| {
        let metadata =
            json!({"id": id, "name": "n\u{1b}[2J", "creationTime": "2026-01-01T00:00:00Z"});
        json!({"region": {"metadata": metadata, "spec": spec, "status": {}}, "version": "1", "hasExclusions": false, "isDeleting": false})
    };
    let (installation, cloud) = (json!({"id": "i", "name": "n"}), json!({"type": "openstack"}));
    let passed_on = json!({"type": "openstack", "origin": {"peer": "p", "installation": installation, "region": "r"}});
    let mut regions = ["demo", "huge", "odd", "../x"].map(|id| region(id, cloud.clone())).to_vec();
    regions.extend([region("passed-on", passed_on), region("new", json!({"type": "unheard-of"}))]);
    let offer =
        json!({"installation": installation, "peer": "hub", "regions": regions, "identities": {}});
    let elsewhere = Proxy::start(None).await;
    let trap = elsewhere.endpoint(Service::Glance) + "/x";
    let answer = async move |request: axum::extract::Request| {
        let (path, token) =
            (request.uri().path(), request.headers()["authorization"].to_str().unwrap());
        let flavor = json!({"metadata": {"id": "f", "name": "f", "creationTime": "1970-01-01T00:00:00Z"}, "spec": {"cpus": 1, "memory": 1, "memoryMiB": 1024, "disk": 1}, "script": "x"});
        let (status, body) = match path.rsplit('/').take(2).collect::<Vec<_>>()[..] {
            ["offer", _] => (200, offer.to_string()),
            [_, "huge"] => (200, " ".repeat(33 << 20)),
            [_, "odd"] => (200, json!([{"metadata": 7}]).to_string()),
            ["flavors", _] => (200, json!([flavor]).to_string()),
            ["capacity", _] => {
                (200, json!({"observedTime": "2026-01-01T00:00:00Z", "flavors": []}).to_string())
            }
            ["moved", _] => (307, String::new()),
            ["echo", _] => (
                409,
                json!({"error": "conflict", "error_description": format!("\u{1b}{token}")})
                    .to_string(),
            ),
            _ => (200, "[]".to_owned()),
        };
        (reqwest::StatusCode::from_u16(status).unwrap(), [("location", trap.clone())], body)
    };
    let hub = Hub::start().await;
    hub.apply(
        "odd",
        "the-token",
        json!({"endpoint": serve(axum::Router::new().fallback(answer)).await}),
    );
    hub.reaches("odd", ESTABLISHED, "3 more cannot be used").await;

    assert_eq!(hub.status("odd").await["regions"], json!(["odd.demo", "odd.huge", "odd.odd"]));
    let api = hub.region("odd");
    assert_eq!(api.get("").await.ok()["metadata"]["name"], "n [2J");
    assert!(!api.get("/flavors").await.ok().to_string().contains("script"));
    hub.0.api.get("/regions/odd.huge/flavors").await.fails(503, "over 32 MiB");
    hub.0.api.get("/regions/odd.odd/flavors").await.fails(503, "cannot be read at [0]");
    assert_eq!(api.get("/identities/echo").await.json["error_description"], "Bearer ***");
    api.get("/identities/moved").await.fails(502, "status 307");
    api.post("/identities", json!({})).await.fails(502, "cannot be used");
    assert!(elsewhere.take_calls().is_empty());
}

#[tokio::test]
async fn both_ends_work_in_a_cluster_and_a_new_leader_keeps_holding_the_peer() {
    let kube = Kube::shared();
    let (hub, leeds) = tokio::join!(
        Site::install(kube.clone(), json!({})),
        Site::install(kube.clone(), json!({"installationName": "leeds"}))
    );
    let user = format!("system:serviceaccount:{}:hub", leeds.namespace);
    merge(
        &leeds.regions,
        "/demo",
        json!({"spec": {"sharing": {"peers": [user], "maxIdentities": 1}}}),
    )
    .await
    .ok();
    let (mut at_hub, at_leeds) = tokio::join!(hub.replica(), leeds.replica());

    let token = kube.token(&leeds.namespace, "hub", &["regiond"]).await;
    let mut spec = leading_to(&at_leeds);
    spec["caBundle"] = site::published_ca(&kube, &leeds.namespace, "regiond-ca").await.into();
    let [peer, secret] = manifests("leeds", &token, spec);
    let peers = kube.api.under(&format!(
        "/apis/region.unikorn-cloud.org/v1alpha1/namespaces/{}/peers",
        hub.namespace
    ));
    hub.secrets.post("", secret).await.ok();
    peers.post("", peer).await.ok();
    let object = reaches(&peers, "leeds", "Established", &user).await;
    assert_eq!(
        (&object["status"]["regions"], &object["status"]["installationName"]),
        (&json!(["leeds.demo"]), &json!("leeds"))
    );

    // The leader never sees this creation, and its last count was nothing.
    let follower = hub.replica().await;
    follower.says("/regions/leeds.demo", "\"provisioned\"").await;
    let api = follower.api.under("/regions/leeds.demo");
    let identity = Identity::from(api.post("/identities", json!({})).await);
    api.post("/identities", json!({})).await.fails(409, "cap of 1");
    peers.delete("/leeds").await.ok();
    eventually("it says what it waits for", || async {
        peers.get("/leeds").await.text().contains("1 in leeds.demo")
    })
    .await;
    assert_contains(&hub.kubectl("get peers").await, "Disconnecting");

    at_hub.stop().await;
    eventually("the other leads", || async { follower.metric("leader").await == Some(1.0) }).await;
    follower.says("/peers", "1 in leeds.demo").await;
    api.post("/identities", json!({})).await.fails(409, "disconnecting");
    peers.get("/leeds").await.ok();
    api.delete(&identity.path).await.ok();
    eventually("it is let go", || async { peers.get("/leeds").await.status == 404 }).await;
    assert_eq!(leeds.domain.census().await, (0, 0));
    assert!(!(at_hub.log() + &follower.log()).contains("API answered 403"), "a right is missing");
}
