//! At a hub, one region's failure or size costs only that region.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use futures::future::join_all;

use crate::support::hub::Hub;
use crate::support::*;

const TIME: &str = "2026-01-01T00:00:00Z";

/// A site whose regions list these flavors. It counts its calls, and answers some with a proxy's 504.
#[derive(Clone, Default)]
struct Canned {
    calls: Arc<Mutex<BTreeMap<String, usize>>>,
    failing: Arc<Mutex<Vec<&'static str>>>,
    hanging: Arc<Mutex<Vec<&'static str>>>,
    version: Arc<AtomicUsize>,
    ttl: Option<&'static str>,
    /// `leeds` if it has none.
    name: Option<String>,
}

fn flavors(count: usize, name_length: usize) -> bytes::Bytes {
    let flavor = |id: usize| {
        let metadata =
            json!({"id": id.to_string(), "name": "n".repeat(name_length), "creationTime": TIME});
        json!({"metadata": metadata, "spec": {"cpus": 1, "memory": 1, "memoryMiB": 1024, "disk": 1}})
    };
    Value::from_iter((0..count).map(flavor)).to_string().into()
}

impl Canned {
    async fn peer(&self, hub: &Hub, regions: BTreeMap<&'static str, bytes::Bytes>) {
        let offered = |id: &&str| {
            let status = json!({"health": {"state": "ready"}});
            let metadata = json!({"id": id, "name": id, "creationTime": TIME});
            let region =
                json!({"metadata": metadata, "spec": {"type": "openstack"}, "status": status});
            json!({"region": region, "version": "VERSION", "hasExclusions": false, "isDeleting": false})
        };
        let name = self.name.as_deref().unwrap_or("leeds");
        let offer = json!({"installation": {"id": name, "name": "n"}, "peer": "hub", "regions": Vec::from_iter(regions.keys().map(offered)), "identities": {}});
        let this = self.clone();
        let answer = async move |uri: Uri| {
            let path = uri.path().trim_start_matches("/api/v1/").trim_start_matches("regions/");
            *this.calls.lock().unwrap().entry(path.to_owned()).or_default() += 1;
            if this.hanging.lock().unwrap().contains(&path) {
                std::future::pending::<()>().await;
            }
            match path.split_once('/') {
                _ if this.failing.lock().unwrap().contains(&path) => {
                    StatusCode::GATEWAY_TIMEOUT.into_response()
                }
                None => offer
                    .to_string()
                    .replace("VERSION", &this.version.load(Ordering::SeqCst).to_string())
                    .into_response(),
                Some((id, "flavors")) => regions[id].clone().into_response(),
                Some((_, "capacity")) => {
                    json!({"observedTime": TIME, "flavors": []}).to_string().into_response()
                }
                Some(_) => "[]".into_response(),
            }
        };
        hub.apply(
            name,
            "token",
            json!({"endpoint": serve(axum::Router::new().fallback(answer)).await, "ttl": self.ttl}),
        );
    }

    fn count(&self, path: &str) -> usize {
        self.calls.lock().unwrap().get(path).copied().unwrap_or(0)
    }

    async fn is_pulled_again(&self, times: usize) {
        let wanted = self.count("offer") + times;
        eventually("the hub pulls again", || async { self.count("offer") >= wanted }).await;
    }
}

#[tokio::test]
async fn a_region_that_fails_leaves_the_others_served_and_keeps_its_own_last_listings() {
    let (hub, site) = (Hub::start().await, Canned::default());
    site.failing.lock().unwrap().push("a/capacity");
    site.peer(&hub, [("a", flavors(1, 1)), ("b", flavors(1, 1))].into()).await;
    let listing = async |id: &str| hub.0.api.get(&format!("/regions/leeds.{id}/flavors")).await;
    hub.reaches("leeds", ["established"; 2], "").await;
    listing("a").await.fails(503, "answered 504");
    assert!(listing("b").await.is_ok());

    *site.failing.lock().unwrap() = vec!["b/capacity"];
    hub.0.says("/regions/leeds.b", "answered 504").await;
    hub.0.says("/regions/leeds.a", "\"provisioned\"").await;
    assert!(listing("a").await.is_ok() && listing("b").await.is_ok());
}

#[tokio::test]
async fn a_site_takes_no_more_memory_than_stated_and_what_is_too_large_is_not_fetched_again() {
    let (hub, site) = (Hub::start().await, Canned::default());
    let peak_mib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", hub.0.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() >> 10
    };
    let (before, huge) = (peak_mib(), flavors(2900, 10_000));
    let mut regions = BTreeMap::from(["a", "b", "c", "d", "e"].map(|id| (id, huge.clone())));
    regions.extend([("many", flavors(10_001, 1)), ("small", flavors(1, 1))]);
    site.peer(&hub, regions).await;

    hub.0.says("/regions/leeds.small", "\"provisioned\"").await;
    hub.0.says("/regions/leeds.many", "over 10000 flavors").await;
    site.is_pulled_again(3).await;
    let all = hub.0.api.get("/regions").await.text();
    assert_eq!(all.matches("add up to over 128 MiB").count(), 4, "{all}");
    let fetches =
        || ["a", "b", "c", "d", "e", "many"].map(|id| site.count(&format!("{id}/flavors")));
    let so_far = fetches();
    site.is_pulled_again(3).await;
    assert_eq!(fetches(), so_far);
    assert!(peak_mib() - before <= 128, "it grew from {before} to {} MiB", peak_mib());
}

#[tokio::test]
async fn regions_that_hang_leave_the_others_their_turn_and_their_own_listings_end_with_the_ttl() {
    let (hub, site) = (Hub::start().await, Canned { ttl: Some("6s"), ..Canned::default() });
    let hanging = ["a/capacity", "b/capacity", "c/capacity", "d/capacity"];
    site.peer(&hub, ["a", "b", "c", "d", "z"].map(|id| (id, flavors(1, 1))).into()).await;
    hub.0.says("/regions/leeds.a", "\"provisioned\"").await;
    site.hanging.lock().unwrap().extend(hanging);
    let is_served =
        async |id: &str| hub.0.api.get(&format!("/regions/leeds.{id}/flavors")).await.is_ok();
    eventually("theirs have ended, and the last one's have not", || async {
        !is_served("a").await && is_served("z").await
    })
    .await;
}

#[tokio::test]
async fn a_change_to_every_region_at_once_fits_where_the_regions_do() {
    let (hub, site) = (Hub::start().await, Canned::default());
    let ids = ["a", "b", "c", "d", "e", "f", "g", "h"];
    site.peer(&hub, ids.map(|id| (id, flavors(500, 10_000))).into()).await;
    let are_all_fine = async || {
        hub.0.api.get("/regions").await.text().matches("\"provisioned\"").count() == ids.len()
    };
    eventually("all are served", &are_all_fine).await;
    let fetches = || ids.map(|id| site.count(&format!("{id}/flavors")));
    let before = fetches();
    site.version.store(1, Ordering::SeqCst);
    eventually("all are read again", || async {
        for id in ids {
            let listing = hub.0.api.get(&format!("/regions/leeds.{id}/flavors?minCpus=2")).await;
            assert!(listing.is_ok(), "{}", listing.text());
        }
        fetches().iter().zip(before).all(|(now, before)| *now > before) && are_all_fine().await
    })
    .await;
}

#[tokio::test]
async fn reads_that_wait_for_a_site_are_bounded_and_keep_no_change_out() {
    let (hub, site) = (Hub::start().await, Canned::default());
    site.hanging.lock().unwrap().push("a/identities/slow");
    hub.0.write("config/acme.json", organization("acme", json!({"limits": {"identities": 1}})));
    site.peer(&hub, [("a", flavors(1, 1))].into()).await;
    hub.reaches("leeds", ["established"; 2], "").await;
    hub.0.says("/organizations", "acme").await;
    let identities = hub.0.api.under("/regions/leeds.a/identities");
    let read = async |token| identities.with_token(token).get("/slow").await;
    let waiting = join_all(["ann", "root"].repeat(64).into_iter().map(read));
    let others = async {
        eventually("they all wait", || async { site.count("a/identities/slow") == 128 }).await;
        read("ann").await.fails(429, "you already have 64 costly reads");
        read("bob").await.fails(503, "too many requests wait for this site");
        let elsewhere = hub.0.api.with_token("ann").get("/regions/leeds.b/identities/x").await;
        elsewhere.fails(429, "64 reads under way at this site");
        hub.0.api.get("/organizations/acme").await.fails(503, "reads under way at this site");
        identities.post("", json!({"organization": "acme"})).await;
        assert_eq!(site.count("organizations/acme"), 1);
        identities.patch("/grown", json!({"quotas": {"gpus": 1}})).await;
        assert_eq!(site.count("a/identities/grown"), 1);
        identities.post("/leaked/suspend", json!({})).await;
        assert_eq!(site.count("a/identities/leaked/suspend"), 1);
    };
    tokio::select! {
        _ = waiting => panic!("they were answered"),
        () = others => {}
    }
}

#[tokio::test]
async fn the_waits_for_many_slow_sites_do_not_add_up() {
    let (hub, sites) = (Hub::start().await, Canned::default());
    *sites.hanging.lock().unwrap() = vec!["identities", "usage"];
    let names = Vec::from_iter((0..17).map(|number| format!("s{number:02}")));
    for name in &names {
        Canned { name: Some(name.clone()), ..sites.clone() }
            .peer(&hub, [("a", flavors(1, 1))].into())
            .await;
    }
    for name in &names {
        hub.reaches(name, ["established"; 2], "").await;
    }
    let all_are_asked = async {
        let page = hub.0.api.get("/identities").await.ok();
        assert_eq!(
            (page["problems"].as_array().unwrap().len(), &page["next"]),
            (16, &json!("s16~"))
        );
        assert_eq!(sites.count("usage"), 17);
    };
    let (usage, ()) = tokio::join!(hub.0.api.get("/usage"), all_are_asked);
    assert_eq!(usage.ok()["problems"].as_array().unwrap().len(), 17);
}
