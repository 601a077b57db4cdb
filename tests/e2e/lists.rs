//! Identities across regions, and filters on their lists.

use crate::support::hub::{Hub, leading_to, site};
use crate::support::*;

/// Each identity as `region/name`, and how many pages they took.
async fn walk(api: &Api, query: &str) -> (Vec<String>, usize) {
    let (mut all, mut after) = (Vec::new(), String::new());
    for pages in 1.. {
        let page = api.get(&format!("/identities?{query}{after}")).await.ok();
        assert_eq!(page["problems"], json!([]));
        let found = page["identities"].as_array().unwrap().iter();
        all.extend(found.map(|it| {
            format!("{}/{}", text(&it["spec"]["regionId"]), text(&it["metadata"]["name"]))
        }));
        match page["next"].as_str() {
            Some(next) => after = format!("&after={next}"),
            None => return (all, pages),
        }
    }
    unreachable!()
}

#[tokio::test]
async fn identities_are_listed_across_regions_and_sites_and_filtered() {
    let (mut leeds, hub) = (site("leeds", &[]).await, Hub::start().await);
    leeds.start().await;
    hub.apply("leeds", "hub-token", leading_to(&leeds.daemon));
    let own = Rig::new(&[]).await;
    hub.0.write("config/own.json", json!({"kind": "List", "items": [own.region, own.secret]}));
    hub.serves("leeds").await;
    hub.0.says("/regions/demo", "\"provisioned\"").await;

    let as_user = |token| Api::new(hub.0.api.base.clone()).with_token(token);
    let (ann, bob) = (as_user("ann"), as_user("bob"));
    let team = |value| json!([{"name": "team", "value": value}]);
    for (api, region, name, tags) in [
        (&ann, "demo", "a", team("x&y=z")),
        (&ann, "leeds.demo", "b", team("x&y=z")),
        (&ann, "leeds.demo", "c", team("x&y=z")),
        (&bob, "leeds.demo", "a", team("other")),
    ] {
        let in_region = api.under(&format!("/regions/{region}"));
        let identity = Identity::from(
            in_region.post("/identities", json!({"name": name, "tags": tags})).await,
        );
        if name == "c" {
            in_region.post(&format!("{}/suspend", identity.path), Value::Null).await.ok();
        }
    }
    leeds.create(json!({"name": "the site's own"})).await;

    let anns = ["demo/a", "leeds.demo/b", "leeds.demo/c"];
    assert_eq!(walk(&ann, "").await, (anns.map(String::from).into(), 1));
    assert_eq!(walk(&ann, "limit=1").await, (anns.map(String::from).into(), 3));
    for (query, expected) in [
        ("name=a", &["demo/a", "leeds.demo/a"][..]),
        ("tag=team%3Dx%26y%3Dz&limit=2", &anns),
        ("tag=tea", &[]),
        ("tag=team&state=suspended", &["leeds.demo/c"]),
    ] {
        assert_eq!(walk(&hub.0.api, query).await.0, expected, "{query}");
    }
    hub.0.api.get("/identities?state=asleep").await.fails(400, "expected one of");

    let first = hub.region("leeds").get("/identities?limit=1&tag=team%3Dx%26y%3Dz").await;
    let next = first.header("link").split(['<', '>']).nth(1).unwrap();
    let second = hub.region("leeds").get(&format!("/identities{next}")).await;
    assert_eq!((names(&first.json), names(&second.json)), (vec!["b".into()], vec!["c".into()]));
    assert!(!second.headers.contains_key("link"));

    let mut shell = Shell::new();
    shell.export("REGIOND_URL", &hub.0.root.base);
    shell.export("REGIOND_TOKEN", "ann");
    shell.regiond("identity list -A --state suspended").await.exits(0, "leeds.demo");
    leeds.daemon.kill().await;
    let partial = hub.0.says("/identities", "\"peer\":\"leeds\"").await;
    assert_eq!(names(&partial["identities"]), ["a"]);
    shell.regiond("identity list -A").await.exits(1, "warning: peer leeds");
}
