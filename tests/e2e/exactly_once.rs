//! Retries, duplicates and callers that go away.

use futures::future::join_all;

use crate::support::proxy::Gate;
use crate::support::*;

#[tokio::test]
async fn a_key_returns_the_same_identity_to_the_same_caller_and_request_alone() {
    let mut rig = Rig::new(&["--token-file=tokens.csv"]).await;
    rig.daemon.write("tokens.csv", "a,ann,1,regiond:provisioner\nb,bob,2,regiond:provisioner");
    rig.token = Some("a");
    rig.start().await;
    let first =
        Identity::from(rig.api().with_key("k").post("/identities", json!({"name": "x"})).await);

    rig.daemon.stop().await;
    rig.start().await;
    let ann = rig.api().with_key("k");
    let again = Identity::from(ann.post("/identities", json!({"tags": [], "name": "x"})).await);
    assert_eq!((&again.id, &again.project_id), (&first.id, &first.project_id));
    assert_ne!(again.credential_id, first.credential_id);
    assert!(first.works().await && again.works().await);

    ann.post("/identities", json!({"name": "y"})).await.fails(409, "different request");
    let bobs = Identity::from(ann.with_token("b").post("/identities", json!({"name": "y"})).await);
    assert_ne!(bobs.id, first.id);

    ann.delete(&first.path).await.ok();
    assert_ne!(Identity::from(ann.post("/identities", json!({"name": "x"})).await).id, first.id);
    assert_eq!(rig.domain.census().await, (2, 2));
}

#[tokio::test]
async fn concurrent_duplicates_make_one_identity_whose_credentials_stop_at_the_cap() {
    let rig = Rig::ready(&["--creations-per-minute=1"]).await;
    let api = rig.api().with_key("k");
    // Duplicates take turns, and on a busy machine the last may be told to come back.
    let duplicate = async |_| loop {
        let reply = api.post("/identities", json!({})).await;
        if !reply.text().contains("still under way") {
            break reply;
        }
    };
    let replies = join_all((0..10).map(duplicate)).await;
    let mut all: Vec<Identity> = replies.into_iter().map(Identity::from).collect();
    assert!(all.iter().all(|identity| identity.id == all[0].id));
    assert_eq!(rig.domain.census().await, (1, 1));
    assert!(join_all(all.iter().map(Identity::works)).await.into_iter().all(|works| works));

    let credentials = format!("{}/credentials", all[0].path);
    for _ in 10..20 {
        all.push(Identity::from(api.post(&credentials, json!({})).await));
    }
    api.post(&credentials, json!({})).await.fails(409, "already has 20 credentials");
    let oldest = api.get(&credentials).await.ok()[0]["id"].take();
    assert!(Identity::from(api.post("/identities", json!({})).await).works().await);
    assert_eq!(rig.domain.credentials(&all[0].user_id).await.len(), 20);
    for identity in &all {
        assert_eq!(identity.works().await, identity.credential_id != oldest);
    }
}

#[tokio::test]
async fn a_caller_that_hangs_up_cancels_nothing() {
    let rig = Rig::ready(&[]).await;
    let hang_up = async |label, request: reqwest::RequestBuilder| {
        let (gate, noticed) = (Gate::new(), || rig.daemon.events("the caller hung up").len());
        let (hold, before) = (gate.clone(), noticed());
        rig.proxy.on(label, move |_| Action::HoldAfter(hold.clone()));
        tokio::select! {
            reply = request.send() => panic!("answered too soon: {reply:?}"),
            () = gate.reached() => {}
        }
        eventually("the daemon notices", || async { noticed() > before }).await;
        gate.open();
    };
    let api = rig.api();
    hang_up("Keystone POST /v3/users", api.request(reqwest::Method::POST, "/identities")).await;
    eventually("it is finished", || async {
        rig.identities().await[0]["metadata"]["provisioningStatus"] == "provisioned"
    })
    .await;
    let path = format!("/identities/{}", text(&rig.identities().await[0]["metadata"]["id"]));
    hang_up("Nova GET /v2.1/os-server-groups", api.request(reqwest::Method::DELETE, &path)).await;
    rig.ends_clean().await;
}

#[tokio::test]
async fn a_creation_that_fails_says_why_until_it_is_rolled_back() {
    let rig = Rig::ready(&["--abandon-after=45s"]).await;
    rig.proxy.on("Nova POST /v2.1/os-server-groups", |_| Action::fail(500));
    rig.api().post("/identities", json!({})).await.fails(503, "os-server-groups answered 500");
    assert_eq!(rig.proxy.count("Nova POST /v2.1/os-server-groups"), 1, "twins are possible");
    assert_contains(&text(&rig.identities().await[0]["status"]["message"]), "answered 500");
    rig.ends_clean().await;
    rig.daemon.logs(r#""action":"roll_back""#).await;
}

#[tokio::test]
async fn fifty_concurrent_creations_and_deletions_leave_the_cloud_as_it_was() {
    let rig = Rig::ready(&[]).await;
    let lives = (0..50).map(async |_| {
        let identity = rig.create(json!({})).await;
        rig.api().delete(&identity.path).await.ok();
        identity.project_id
    });
    let projects: std::collections::BTreeSet<_> = join_all(lives).await.into_iter().collect();
    assert_eq!(projects.len(), 50);
    rig.ends_clean().await;
    let path = format!("/role_assignments?user.id={}", rig.domain.user_id);
    assert_eq!(rig.domain.admin.keystone.list(&path, "role_assignments").await.len(), 2);
    let groups =
        rig.domain.admin.neutron.list("/security-groups?name=default", "security_groups").await;
    assert!(!groups.iter().any(|group| projects.contains(&text(&group["project_id"]))));
}

#[tokio::test]
async fn a_name_that_someone_else_holds_is_neither_adopted_nor_deleted() {
    let rig = Rig::ready(&[]).await;
    let gate = Gate::new();
    let hold = gate.clone();
    rig.proxy.on("Keystone POST /v3/projects", move |_| Action::HoldBefore(hold.clone()));
    let squat = async {
        gate.reached().await;
        let calls = rig.proxy.take_calls();
        let name = calls.iter().find_map(|call| call.body["project"].get("name")).unwrap();
        let project = json!({"name": name, "domain_id": rig.domain.id});
        let id = rig.domain.admin.keystone.create("/projects", "project", project).await;
        gate.open();
        id
    };
    let api = rig.api();
    let (reply, squatter) = tokio::join!(api.post("/identities", json!({})), squat);
    reply.fails(502, "exists and is not ours");
    assert_eq!(rig.domain.made("projects").await, [squatter]);
    assert!(rig.domain.made("users").await.is_empty() && rig.identities().await.is_empty());
}

#[tokio::test]
async fn each_caller_has_its_own_limit_on_creations() {
    let mut rig = Rig::new(&["--token-file=tokens.csv", "--creations-per-minute=1"]).await;
    rig.daemon.write("tokens.csv", "a,ann,1,regiond:provisioner\nb,bob,2,regiond:provisioner");
    rig.token = Some("a");
    rig.start().await;
    let (ann, bob) = (rig.api(), rig.api().with_token("b"));
    let mut replies =
        join_all([&ann, &ann, &bob].map(|api| api.post("/identities", json!({})))).await;
    assert_eq!(replies.pop().unwrap().status, 201);
    replies.sort_by_key(|reply| reply.status);
    assert_eq!(replies[0].status, 201);
    replies[1].fails(429, "1 identities a minute");
}
