//! Who may call what.

use std::collections::BTreeSet;

use reqwest::Method;

use crate::support::*;

/// Every route, with the least role that may call it and its answer to that role.
const ROUTES: [(&str, &str, &str, u16); 40] = [
    ("GET", "/installation", "viewer", 200),
    ("GET", "/caller", "viewer", 200),
    ("GET", "/problems", "viewer", 200),
    ("GET", "/identities", "provisioner", 200),
    ("GET", "/organizations", "viewer", 200),
    ("GET", "/organizations/{organization}", "viewer", 404),
    ("GET", "/usage", "viewer", 200),
    ("POST", "/regions/{region}/identities/{identity}/release", "admin", 404),
    ("GET", "/peers", "admin", 200),
    ("GET", "/hubs", "admin", 200),
    // No role will do, only a hub's token.
    ("GET", "/offer", "none", 403),
    ("GET", "/regions", "viewer", 200),
    ("GET", "/regions/{region}", "viewer", 200),
    ("GET", "/regions/{region}/flavors", "viewer", 200),
    ("GET", "/regions/{region}/images", "viewer", 200),
    ("GET", "/regions/{region}/externalnetworks", "viewer", 200),
    ("GET", "/regions/{region}/capacity", "viewer", 200),
    ("GET", "/services", "viewer", 200),
    // The daemon has no domain, and the region is no cluster.
    ("GET", "/services/zone", "viewer", 404),
    ("GET", "/regions/{region}/services", "viewer", 404),
    ("POST", "/placements", "viewer", 200),
    ("GET", "/holds", "provisioner", 200),
    ("GET", "/holds/{hold}", "provisioner", 404),
    ("DELETE", "/holds/{hold}", "provisioner", 404),
    // No flavor has so many GPUs.
    ("POST", "/clusters/manifests", "viewer", 409),
    ("GET", "/regions/{region}/exclusions", "admin", 200),
    ("GET", "/regions/{region}/explanations", "admin", 200),
    ("GET", "/regions/{region}/drift", "admin", 200),
    ("DELETE", "/regions/{region}/orphans/{orphan}", "admin", 404),
    ("GET", "/regions/{region}/identities", "provisioner", 200),
    // An empty key is refused after access is granted, so the table creates nothing.
    ("POST", "/regions/{region}/identities", "provisioner", 400),
    ("GET", "/regions/{region}/identities/{identity}", "provisioner", 404),
    ("PATCH", "/regions/{region}/identities/{identity}", "provisioner", 404),
    ("DELETE", "/regions/{region}/identities/{identity}", "provisioner", 404),
    ("POST", "/regions/{region}/identities/{identity}/suspend", "provisioner", 404),
    ("POST", "/regions/{region}/identities/{identity}/resume", "provisioner", 404),
    ("DELETE", "/regions/{region}/identities/{identity}/credentials", "provisioner", 404),
    ("GET", "/regions/{region}/identities/{identity}/credentials", "provisioner", 404),
    ("POST", "/regions/{region}/identities/{identity}/credentials", "provisioner", 404),
    (
        "DELETE",
        "/regions/{region}/identities/{identity}/credentials/{credential}",
        "provisioner",
        404,
    ),
];
const ROLES: [&str; 4] = ["none", "viewer", "provisioner", "admin"];
/// The region is for the first alone.
const ORGANIZATIONS: [&str; 3] = ["acme", "rival", "none"];

#[tokio::test]
async fn every_route_admits_exactly_the_roles_and_organizations_that_it_should() {
    let mut rig = Rig::new(&["--token-file=tokens.csv", "--bindings=bindings.yaml"]).await;
    let callers = || {
        ROLES.into_iter().flat_map(|role| ORGANIZATIONS.map(|organization| (role, organization)))
    };
    let tokens =
        callers().map(|(role, it)| format!("{role}-{it},{role}-{it},1,regiond:{role},{it}\n"));
    rig.daemon.write("tokens.csv", tokens.collect::<String>());
    let bindings = ["acme", "rival"].map(|name| json!({"groups": [name], "organizations": [name]}));
    rig.daemon.write("bindings.yaml", json!({"bindings": bindings}));
    rig.region["spec"]["security"] = json!({"organizations": [{"id": "acme"}]});
    rig.token = Some("admin-none");
    rig.start().await;

    let document = rig.daemon.root.get("/openapi.json").await.ok();
    // A generated client fails on a body that is described as "this or null".
    let body = &document["paths"]["/api/v1/regions/{region}/identities"]["post"]["requestBody"];
    assert_eq!(
        body,
        &json!({"content": {"application/json": {"schema": {"$ref": "#/components/schemas/IdentityRequest"}}}})
    );
    let described = document["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
        item.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path.clone()))
    });
    let rows = ROUTES.map(|(method, path, ..)| (method.to_owned(), format!("/api/v1{path}")));
    assert_eq!(BTreeSet::from_iter(described), BTreeSet::from(rows), "each route needs a row");

    let rank = |role: &str| ROLES.iter().position(|other| *other == role);
    for (method, path, least, answer) in ROUTES {
        let call = async |api: Api| {
            let path = path
                .replace("{region}", "demo")
                .replace("explanations", "explanations?kind=image&name=x");
            let request = api.with_key("").request(method.parse::<Method>().unwrap(), &path);
            let cluster = json!({"name": "a", "namespace": "a", "nodes": 1, "needs": {"gpus": 99}});
            Reply::to(match path.as_str() {
                "/placements" => request.json(&json!({"replicas": 1})),
                "/clusters/manifests" => request.json(&cluster),
                _ => request,
            })
            .await
        };
        let anonymous = call(rig.daemon.api.clone()).await;
        anonymous.fails(401, "send a token");
        assert_eq!(anonymous.header("www-authenticate"), "Bearer");
        call(rig.daemon.api.with_token("wrong")).await.fails(401, "not known");
        for (role, organization) in callers() {
            let reply = call(rig.daemon.api.with_token(&format!("{role}-{organization}"))).await;
            let is_hidden = role != "admin" && organization != "acme";
            let at = format!("{role} of {organization}, {method} {path}: {}", reply.text());
            if rank(role) < rank(least) {
                reply.fails(403, &format!("needs the {least} role"));
            } else if path == "/regions" {
                assert_eq!(reply.json.as_array().unwrap().is_empty(), is_hidden, "{at}");
            } else if matches!(path, "/placements" | "/clusters/manifests") {
                assert_eq!(reply.status, answer, "{at}");
                assert_eq!(reply.text().contains("demo"), !is_hidden, "{at}");
            } else if is_hidden && path.contains("{region}") {
                reply.fails(404, "no such region");
            } else {
                assert!(reply.status == answer && !at.contains("no such region"), "{at}");
            }
        }
    }
}

#[tokio::test]
async fn a_provisioner_reaches_only_its_own_identities_and_a_token_can_be_withdrawn() {
    let mut rig = Rig::new(&["--token-file=tokens.csv"]).await;
    let others = "b,bob,2,regiond:provisioner\nroot,root,3,regiond:admin\n";
    rig.daemon.write("tokens.csv", format!("a,ann,1,regiond:provisioner\n{others}"));
    rig.token = Some("a");
    rig.start().await;
    let identity = rig.create(json!({})).await;
    let (bob, root) = (rig.api().with_token("b"), rig.api().with_token("root"));
    let credentials = format!("{}/credentials", identity.path);
    assert_eq!(bob.get("/identities").await.ok(), json!([]));
    for reply in [
        bob.get(&identity.path).await,
        bob.delete(&identity.path).await,
        bob.patch(&identity.path, json!({"name": "mine"})).await,
        bob.post(&format!("{}/suspend", identity.path), Value::Null).await,
        bob.post(&format!("{}/resume", identity.path), Value::Null).await,
        bob.delete(&credentials).await,
        bob.get(&credentials).await,
        bob.post(&credentials, json!({})).await,
        bob.delete(&format!("{credentials}/{}", identity.credential_id)).await,
    ] {
        reply.fails(404, "no such identity");
    }
    assert_eq!(root.get("/identities").await.ok()[0]["spec"]["owner"], "ann");

    rig.daemon.write("tokens.csv", others);
    eventually("ann is out", || async { rig.api().get("").await.status == 401 }).await;
    root.delete(&identity.path).await.ok();
}

#[tokio::test]
async fn what_was_withdrawn_stops_working_whatever_else_is_wrong_with_its_file() {
    let mut daemon = Daemon::standalone(&["--token-file=tokens.csv", "--bindings=bindings.yaml"]);
    daemon.write("tokens.csv", "a,ann,1,regiond:admin\nb,bob,2\n");
    let bindings = "bindings: [{users: [bob], role: viewer}]";
    daemon.write("bindings.yaml", bindings);
    daemon.start().await;
    let gets = async |token: &str, status: u16| {
        eventually(&format!("{token} gets {status}"), || async {
            daemon.api.with_token(token).get("/regions").await.status == status
        })
        .await;
    };
    gets("a", 200).await;
    std::fs::write(daemon.path("tokens.csv"), b"b,bob,2\r\nj,Jos\xe9,3,regiond:viewer\r\n")
        .unwrap();
    gets("a", 401).await;
    gets("b", 200).await;
    daemon.logs("line 2 is not UTF-8").await;

    daemon.write("bindings.yaml", "bindings: [");
    gets("b", 503).await;
    daemon.write("bindings.yaml", bindings);
    gets("b", 200).await;
    std::fs::remove_file(daemon.path("tokens.csv")).unwrap();
    gets("b", 401).await;
}

#[tokio::test]
async fn with_no_authenticator_only_loopback_is_served() {
    let mut daemon = Daemon::standalone(&[]);
    daemon.start().await;
    assert_eq!(daemon.api.with("origin", &daemon.root.base).get("/regions").await.ok(), json!([]));
    assert!(daemon.api.with("host", "localhost:8080").get("/regions").await.is_ok());
    for (name, value) in [
        ("host", "rebound.example"),
        ("host", "127.0.0.1.example"),
        ("origin", "https://page.example"),
        ("origin", "http://localhost:1"),
        ("origin", "null"),
    ] {
        daemon.api.with(name, value).get("/regions").await.fails(403, "--token-file");
    }
    assert_contains(
        &Daemon::standalone(&["--listen=0.0.0.0:0"]).refusal().await,
        "beyond loopback",
    );
}
