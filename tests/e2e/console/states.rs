//! What the console says when something is wrong, and its pages that cover all regions.

use super::{activate, add_leeds, lists, sign_in};
use crate::support::browser::{Browser, ENTER};
use crate::support::hub::Hub;
use crate::support::*;

#[tokio::test]
async fn it_names_a_bad_manifest_a_site_that_is_down_and_a_daemon_that_hangs() {
    let hub = Hub::start().await;
    hub.0.write("config/secret-plans.yaml", "a: [");
    hub.apply("leeds", "token", json!({"endpoint": format!("http://{}", free_address())}));
    hub.0.says("/problems", "cannot be reached").await;
    assert_eq!(hub.0.metric("manifest_files_bad").await, Some(1.0));

    let browser = Browser::start().await;
    browser.open(&hub.0.root.base).await;
    sign_in(&browser, "ann").await;
    browser
        .shows(".note", "Peer leeds: the peer leeds is unavailable: the site cannot be reached")
        .await;
    browser.shows(".note", "a manifest file cannot be read").await;
    let page = browser.texts("main").await.concat();
    assert!(!page.contains("secret-plans") && !page.contains("No Region is configured"), "{page}");
    activate(&browser, "Identities").await;
    browser.shows(".state", "the list is not complete").await;
    activate(&browser, "Usage").await;
    browser.shows(".note", "its usage is missing").await;
    activate(&browser, "Services").await;
    browser.shows(".state", "None can be shown until that is fixed").await;
    browser.shows(".note", "a manifest file cannot be read").await;
    activate(&browser, "Regions").await;
    activate(&browser, "Sign out").await;
    sign_in(&browser, "root").await;
    browser.shows(".note", "secret-plans.yaml: line 1").await;

    hub.0.signal("STOP").await;
    activate(&browser, "Refresh").await;
    browser.shows("[role=alert]", "No reply came in 10 seconds").await;
    hub.0.signal("CONT").await;
    assert_eq!(browser.take_complaints().await, [] as [Value; 0]);
}

#[tokio::test]
async fn ids_can_be_copied_and_times_filters_and_long_text_do_not_mislead() {
    let rig = Rig::quiet(&[]).await;
    let long = json!([{"name": "x".repeat(200), "value": "y".repeat(200)}]);
    rig.create(json!({"name": "brief", "ttl": "47h30m", "tags": long})).await;
    rig.create(json!({"name": "lasting", "credentialTtl": "1h"})).await;
    let (browser, page) =
        (Browser::start().await, |path| format!("{}/console/#/{path}", rig.daemon.root.base));

    browser.open(&page("identities")).await;
    lists(&browser, &["brief", "lasting"]).await;
    browser.shows("td", "in 47 hours").await;
    browser.shows("td", "Never\nIts credentials expire in 5").await;
    let fits = "[...document.querySelectorAll('.results, tbody th')].every(it => it.scrollWidth <= it.clientWidth)";
    assert_eq!(browser.eval(fits).await, true);
    let ages = browser.texts("time").await;
    eventually("the ages advance", || async { browser.texts("time").await != ages }).await;

    browser.open(&page("regions/demo/images")).await;
    browser.shows(".count", "5 of 5").await;
    let image = rig.api().get("/images").await.ok()[0]["metadata"].take();
    activate(&browser, &format!("Copy the ID of {}", text(&image["name"]))).await;
    browser.shows("tbody [role=status]", "Copied").await;
    assert_eq!(browser.clipboard().await, image["id"]);

    browser.open(&page("regions/demo/hidden?kind=Image")).await;
    browser.shows("td", "It lacks the property k8s; set that on the image").await;
    browser.shows("td code", "regiond image sign").await;
    assert!(!browser.texts("tbody").await.concat().contains('`'));

    for typed in ["1.5", "4-"] {
        browser.open(&page("regions/demo/flavors")).await;
        browser.shows(".count", "12 of 12").await;
        browser.tab_to("Min. GPUs").await;
        browser.press(typed).await;
        browser.shows("[role=alert]", "must be a whole number").await;
    }

    browser.open(&page("regions/demo/flavors")).await;
    browser.shows(".count", "12 of 12").await;
    browser.tab_to("Images that fit h100.x8").await;
    let scrolled = browser.eval("(scrollTo(0, 150), scrollY)").await;
    assert_eq!(scrolled, 150);
    browser.press(ENTER).await;
    browser.shows("[aria-current=page]", "Images").await;
    let is_as_it_was = || async {
        browser.texts(".count").await == ["Showing 12 of 12"]
            && browser.eval("scrollY").await == scrolled
    };
    browser.back().await;
    eventually("it is scrolled as it was", is_as_it_was).await;

    // Back, as a busy page meets it: the pause after a scroll ends between its two events.
    browser.eval("(window.left = [history.state, '', location.href], history.forward())").await;
    browser.shows(".count", "of 5").await;
    let slow_back = "(
        dispatchEvent(new Event('scroll')),
        history.replaceState(...left),
        dispatchEvent(new Event('popstate')),
        setTimeout(() => dispatchEvent(new Event('hashchange')), 500)
    )";
    browser.eval(slow_back).await;
    eventually("a late pause has not moved it", is_as_it_was).await;
    assert_eq!(browser.take_complaints().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_form_makes_a_plan_that_its_address_repeats() {
    let mut rig = Rig::new(&[]).await;
    add_leeds(&rig.daemon).await;
    rig.openstack()["identity"]["quotas"] = json!({"ceiling": rig::roomy_quotas()["defaults"]});
    rig.start().await;
    rig.daemon.says("/regions/leeds.pods", "provisioned").await;
    let browser = Browser::start().await;
    browser.open(&rig.daemon.root.base).await;
    browser.shows(".card", "Ready").await;
    activate(&browser, "Plan").await;
    browser.shows(".state", "No plan yet").await;
    for (label, value) in
        [("Replicas", "4"), ("GPUs each", "8"), ("GPU model", "H100"), ("Kubernetes", "1.32")]
    {
        browser.tab_to(label).await;
        browser.press(value).await;
    }
    browser.press(ENTER).await;

    let needs = json!({"gpus": 8, "gpuModel": "H100", "kubernetes": "1.32"});
    let plan =
        rig.daemon.api.post("/placements", json!({"replicas": 4, "needs": needs})).await.ok();
    for _ in 0..2 {
        browser.shows("[aria-label=Allocations]", &text(&plan["allocations"][0]["image"])).await;
        browser.shows("[aria-label=Allocations]", "h100.x8").await;
        browser.shows(".note", "4 of the replicas may not fit").await;
        browser.shows("[aria-label='Skipped regions']", "leeds.vms").await;
        browser.reload().await;
    }
    the_console_the_api_and_the_command_give_the_same_manifests(&rig, &browser, needs).await;
    browser.open(&format!("{}/console/#/plan?gpus=1.5", rig.daemon.root.base)).await;
    browser.shows("[role=alert]", "GPUs each must be a whole number").await;
    assert_eq!(browser.take_complaints().await, [] as [Value; 0]);
}

async fn the_console_the_api_and_the_command_give_the_same_manifests(
    rig: &Rig,
    browser: &Browser,
    needs: Value,
) {
    // YAML would read both names as something other than text.
    let request =
        json!({"name": "1e3", "namespace": "no", "nodes": 4, "minNodes": 0, "needs": needs});
    let reply = rig.daemon.api.post("/clusters/manifests", request).await.ok();
    let manifests = text(&reply["manifests"]);
    assert_contains(&manifests, "  name: \"1e3\"\n  namespace: \"no\"\n");
    assert_contains(&reply["notes"].to_string(), "this regiond takes no claims");

    let command = "cluster manifests 1e3 --nodes 4 --min-nodes 0 --gpus 8 --gpu-model H100 \
        --kubernetes 1.32 --namespace no";
    let run = rig.shell().regiond(command).await;
    assert_contains(&run.err, "Workers: 4 of h100.x8 with ubuntu-24.04-k8s-1.32-nvidia, in demo");
    assert_eq!(run.ok(), manifests);
    let elsewhere = rig.shell().regiond(&format!("{command} --region leeds.vms")).await;
    elsewhere.exits(1, "ask the site's own regiond");

    let form =
        "replicas=4&gpus=8&gpuModel=H100&kubernetes=1.32&cluster=1e3&namespace=no&minNodes=0";
    browser.open(&format!("{}/console/#/plan?{form}", rig.daemon.root.base)).await;
    browser.shows(".manifests pre", "kind: MachineDeployment").await;
    activate(browser, "Copy").await;
    browser.shows(".manifests [role=status]", "Copied").await;
    assert_eq!(browser.clipboard().await, manifests);
}
