//! Several replicas of one installation.

use std::time::{Duration, Instant};

use futures::future::join_all;

use crate::support::proxy::Gate;
use crate::support::site::region;
use crate::support::*;

async fn leads(daemon: &Daemon) -> bool {
    daemon.metric("leader").await == Some(1.0)
}

/// Two replicas, the leader first.
async fn pair(site: &Site) -> (Daemon, Daemon) {
    let leader = site.replica().await;
    eventually("it leads", || leads(&leader)).await;
    (leader, site.replica().await)
}

#[tokio::test]
async fn duplicates_and_rotations_spread_over_replicas_agree() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let (mut leader, follower) = pair(&site).await;
    let apis = [&leader, &follower, &leader, &follower].map(|daemon| region(daemon).with_key("k"));
    let made = join_all(apis.iter().map(|api| api.post("/identities", json!({})))).await;
    let mut all: Vec<Identity> = made.into_iter().map(Identity::from).collect();
    let credentials = format!("{}/credentials", all[0].path);
    let rotated = join_all(apis.iter().map(|api| api.post(&credentials, json!({})))).await;
    all.extend(rotated.into_iter().map(Identity::from));
    assert_eq!(site.domain.census().await, (1, 1));
    assert!(join_all(all.iter().map(Identity::works)).await.into_iter().all(|works| works));
    assert_eq!(apis[1].get(&credentials).await.ok().as_array().unwrap().len(), 8);

    let deleted = join_all(apis.iter().map(|api| api.delete(&all[0].path))).await;
    let mut statuses: Vec<u16> = deleted.iter().map(|reply| reply.status).collect();
    statuses.sort();
    assert_eq!(statuses, [200, 404, 404, 404]);
    assert!(!leads(&follower).await);
    leader.stop().await;
    eventually("the other leads", || leads(&follower)).await;
}

#[tokio::test]
async fn killing_the_leader_in_the_middle_of_creations_loses_and_duplicates_nothing() {
    let site = Site::install(Kube::shared(), json!({"abandonAfter": "5s"})).await;
    let (mut leader, follower) = pair(&site).await;
    let (doomed, api) = (region(&leader), region(&follower));
    let gate = Gate::new();
    let (hold, mut held) = (gate.clone(), 0);
    site.proxy.on("Nova POST /v2.1/os-server-groups", move |_| {
        held += 1;
        if held <= 2 { Action::HoldAfter(hold.clone()) } else { Action::Pass }
    });

    let (done, mut made) = (std::cell::Cell::new(false), Vec::new());
    let steady = async {
        gate.reached().await;
        gate.reached().await;
        leader.kill().await;
        let mut pace = tokio::time::interval(Duration::from_millis(200));
        while !done.get() {
            assert!(api.get("/flavors").await.is_ok());
            if made.len() < 4 {
                made.push(Identity::from(api.post("/identities", json!({})).await));
            }
            pace.tick().await;
        }
    };
    let interrupted = async {
        let keyed = doomed.with_key("k");
        let (a, b) = tokio::join!(
            keyed.post("/identities", json!({})),
            doomed.post("/identities", json!({}))
        );
        assert_eq!((a.status, b.status), (0, 0));
        let (killed, keyed) = (Instant::now(), api.with_key("k"));
        let takeover = async {
            eventually("the other leads", || leads(&follower)).await;
            println!("the Lease moved after {:.1?}", killed.elapsed());
        };
        let (retried, ()) = tokio::join!(keyed.post("/identities", json!({})), takeover);
        follower.logs(r#""action":"roll_back""#).await;
        done.set(true);
        Identity::from(retried)
    };
    let ((), retried) = tokio::join!(steady, interrupted);

    made.push(retried);
    eventually("only those remain", || async {
        site.identities.list("", "items").await.len() == made.len()
    })
    .await;
    assert_eq!(site.domain.census().await, (made.len(), made.len()));
    for identity in &made {
        assert!(identity.works().await);
        assert_eq!(site.domain.server_groups(&identity.project_id).await.len(), 1);
    }
}

#[tokio::test]
async fn a_leader_that_wakes_after_it_was_replaced_does_no_harm() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let (sleeper, successor) = pair(&site).await;
    let gate = Gate::new();
    let (hold, mut first) = (gate.clone(), true);
    site.proxy.on("Keystone POST /v3/users", move |_| match std::mem::take(&mut first) {
        true => Action::HoldAfter(hold.clone()),
        false => Action::Pass,
    });
    let (stale, fresh) = (region(&sleeper).with_key("k"), region(&successor).with_key("k"));
    let meanwhile = async {
        gate.reached().await;
        sleeper.signal("STOP").await;
        let identity = Identity::from(fresh.post("/identities", json!({})).await);
        eventually("the other leads", || leads(&successor)).await;
        site.proxy.take_calls();
        gate.open();
        sleeper.signal("CONT").await;
        identity
    };
    let (woken, identity) = tokio::join!(stale.post("/identities", json!({})), meanwhile);
    woken.fails(503, "try again");
    eventually("it stands down", || async { !leads(&sleeper).await }).await;
    assert!(
        site.proxy.take_calls().iter().all(|call| call.method == "GET"),
        "it changed the cloud"
    );
    assert!(identity.works().await && leads(&successor).await);
    assert_eq!(site.domain.census().await, (1, 1));
}
