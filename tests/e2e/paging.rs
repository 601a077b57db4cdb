//! Long and awkward lists. The proxy shrinks the page size, and the real services do the paging.

use crate::catalog::{check_listings, numbers};
use crate::support::proxy::{Call, FLAVORS, IMAGES};
use crate::support::*;

/// The fixtures have ten images, so a page of five ends with an empty one.
fn shrink(call: &mut Call) {
    limit(call, 5);
}

fn limit(call: &mut Call, size: u32) {
    let asked = regex::Regex::new(r"limit=\d+").unwrap();
    call.path = asked.replace(&call.path, format!("limit={size}")).into_owned();
}

fn marker(call: &Call) -> Option<String> {
    Some(call.path.split_once("&marker=")?.1.to_owned())
}

#[tokio::test]
async fn every_page_is_read_and_links_lead_the_token_nowhere_else() {
    let mut rig = Rig::new(UNDISTURBED).await;
    let elsewhere = Proxy::start(None).await;
    let trap = elsewhere.endpoint(Service::Glance);
    rig.proxy.rule(move |call| {
        shrink(call);
        let trap = trap.clone();
        Action::alter(move |page| {
            if let Some(next) = page.get_mut("next") {
                *next = format!("{trap}{}", text(next)).into();
            }
        })
    });
    rig.start().await;
    check_listings(&rig.api()).await;
    assert_eq!((rig.proxy.count(IMAGES), rig.proxy.count(FLAVORS)), (3, 3));
    assert!(elsewhere.take_calls().is_empty());
}

#[tokio::test]
async fn roles_are_found_beyond_the_one_page_that_keystone_gives() {
    let mut rig = Rig::new(UNDISTURBED).await;
    rig.openstack()["identity"] = json!({"clusterRoles": ["member", "load-balancer_member"]});
    rig.proxy.on("Keystone GET /v3/roles", |call| {
        limit(call, 1);
        Action::Pass
    });
    rig.start().await;
    assert!(rig.create(json!({})).await.works().await);
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_origin() {
    let mut rig = Rig::new(&["--refresh-interval=200ms"]).await;
    let elsewhere = Proxy::start(None).await;
    let trap = elsewhere.endpoint(Service::Glance);
    rig.proxy.on(IMAGES, move |call| Action::Redirect(format!("{trap}{}", call.path)));
    rig.launch().await;
    rig.reports("tokens do not follow redirects to another origin").await;
    assert!(elsewhere.take_calls().is_empty());

    rig.proxy.on(IMAGES, |call| match call.path.ends_with("&sort_dir=desc") {
        true => Action::Pass,
        false => Action::Redirect(format!("/Glance{}&sort_dir=desc", call.path)),
    });
    rig.is("provisioned").await;
}

#[tokio::test]
async fn a_server_that_ignores_the_marker_is_an_error_and_the_last_snapshot_stays() {
    let rig = Rig::ready(&["--refresh-interval=200ms"]).await;
    rig.proxy.on(IMAGES, |call| {
        shrink(call);
        call.path = call.path.split("&marker=").next().unwrap().to_owned();
        Action::Pass
    });
    rig.reports("ignores the paging marker").await;
    assert_eq!(numbers(&rig.api().get("/images").await.ok()), "54321");
}

#[tokio::test]
async fn a_vanished_marker_restarts_the_list_a_bounded_number_of_times() {
    let vanish = |mut times: u32| {
        move |call: &mut Call| {
            shrink(call);
            if let Some(marker) = marker(call).filter(|_| times > 0) {
                call.path = call.path.replace(&marker, &uuid::Uuid::new_v4().to_string());
                times -= 1;
            }
            Action::Pass
        }
    };
    let mut rig = Rig::new(UNDISTURBED).await;
    rig.proxy.on(IMAGES, vanish(u32::MAX));
    rig.launch().await;
    rig.reports("refused its own paging marker").await;
    rig.api().get("/images").await.fails(503, "paging marker");

    rig.daemon.stop().await;
    rig.proxy.take_calls();
    rig.proxy.on(IMAGES, vanish(2));
    rig.start().await;
    check_listings(&rig.api()).await;
    assert_eq!(rig.proxy.count(FLAVORS), 1, "it took one refresh");
}

#[tokio::test]
async fn odd_records_and_short_pages_hide_nothing_else() {
    let mut rig = Rig::new(&[]).await;
    rig.proxy.on(IMAGES, |call| {
        limit(call, 3);
        Action::alter(|page| {
            for image in page["images"].as_array_mut().unwrap() {
                image["protected"] = "False".into();
                image["size"] = Value::Null;
                if text(&image["id"]).ends_with('3') {
                    image["created_at"] = 7.into();
                }
            }
        })
    });
    rig.start().await;
    assert_eq!(numbers(&rig.api().get("/images").await.ok()), "5421");
    assert_contains(&rig.api().get("/exclusions").await.text(), "no usable created_at");
}

#[tokio::test]
async fn flavors_without_extra_specs_are_an_error_rather_than_flavors_without_gpus() {
    let mut rig = Rig::new(&[]).await;
    rig.proxy.on(FLAVORS, |call| {
        call.headers.remove("openstack-api-version");
        Action::Pass
    });
    rig.launch().await;
    rig.reports("os_compute_api:os-flavor-extra-specs:index").await;
    rig.api().get("/flavors").await.fails(503, "project-scoped token");
}
