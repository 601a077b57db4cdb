//! The web console in headless Chromium. Nothing here uses a pointer.

mod states;

use crate::support::browser::{Browser, ENTER, TAB};
use crate::support::hub::manifests;
use crate::support::proxy::{FLAVORS, IMAGES};
use crate::support::*;

const NAMES: &str = "tbody th strong";

async fn lists(browser: &Browser, names: &[&str]) {
    let what = format!("the table has {names:?}");
    eventually(&what, || async { browser.texts(NAMES).await == names }).await;
}

async fn activate(browser: &Browser, name: &str) {
    browser.tab_to(name).await;
    browser.press(ENTER).await;
}

async fn sign_in(browser: &Browser, token: &str) {
    browser.shows("h1", "Sign in").await;
    assert_eq!(browser.focused().await, "Token");
    browser.press(&format!("{token}{ENTER}")).await;
}

/// Asserts that the page broke no policy, and only read from the daemon, with no token in a URL.
async fn assert_behaved(browser: &Browser, rig: &Rig) {
    assert_eq!(browser.take_complaints().await, [] as [Value; 0]);
    let requests = browser.take_requests().await;
    assert!(requests.iter().any(|request| request.contains("/api/v1/regions")), "{requests:?}");
    for request in requests {
        assert!(request.starts_with(&format!("GET {}/", rig.daemon.root.base)), "{request}");
        assert!(!request.contains("s3cret"), "{request}");
    }
}

/// Adds the Peer `leeds`, whose canned site has the cloud `vms`, the cloud `blind` of unknown
/// capacity, and the cluster `pods`.
pub async fn add_leeds(daemon: &Daemon) {
    const TIME: &str = "2026-01-01T00:00:00Z";
    let metadata = |id: &str, name: &str| json!({"id": id, "name": name, "creationTime": TIME});
    let regions =
        [("vms", "openstack"), ("blind", "openstack"), ("pods", "kubernetes")].map(|(id, kind)| {
            let status = json!({
                "health": {"state": "ready", "lastProbeTime": TIME, "lastTransitionTime": TIME},
                "taints": [{"key": "repair", "value": "<b>fans</b>", "effect": "NoSchedule"}],
            });
            let region =
                json!({"metadata": metadata(id, id), "spec": {"type": kind}, "status": status});
            json!({"region": region, "version": "1", "hasExclusions": false, "isDeleting": false})
        });
    let installation = json!({"id": "i", "name": "north"});
    let offer =
        json!({"installation": installation, "peer": "hub", "regions": regions, "identities": {}});
    // Their CPUs put them in the order of the capacity, as they are at a real site.
    let flavors = [(1, "small"), (2, "large"), (3, "full"), (4, "odd")].map(|(id, name)| {
        json!({"metadata": metadata(&id.to_string(), name), "spec": {"cpus": id, "memory": 1, "memoryMiB": 1024, "disk": 1}})
    });
    let answer = async move |uri: axum::http::Uri| {
        axum::Json(match uri.path().rsplit('/').take(2).collect::<Vec<_>>()[..] {
            ["offer", _] => offer,
            ["flavors", _] => json!(flavors),
            ["capacity", "vms"] => json!({"observedTime": TIME, "flavors": [
                {"id": "1", "free": 40}, {"id": "2", "atLeast": 10, "atMost": 20}, {"id": "3", "free": 0},
                {"id": "4", "message": "its alias is not mapped"},
            ]}),
            ["capacity", "blind"] => {
                json!({"observedTime": TIME, "message": "no service role", "flavors": [{"id": "1"}]})
            }
            ["capacity", "pods"] => json!({
                "observedTime": TIME, "zones": ["a", "b"], "flavors": [{"id": "2", "free": 1}],
                "cluster": {"version": "v1.34.0", "apis": []}, "nodes": {"total": 3, "ready": 2},
                "resources": {"allocatable": {"cpu": 8}, "allocated": {"cpu": 6}, "allocating": {"cpu": 4}},
                "grades": [{"grade": 1, "cpus": 1, "memory": 4, "count": 2}],
            }),
            _ => json!([]),
        })
    };
    let endpoint = serve(axum::Router::new().fallback(answer)).await;
    let items = manifests("leeds", "token", json!({"endpoint": endpoint}));
    daemon.write("config/leeds.json", json!({"kind": "List", "items": items}));
}

/// For each bar of a table, the percentage of its length that each part covers on the screen.
async fn bars(browser: &Browser, table: &str) -> Value {
    let all = format!("[...document.querySelectorAll('table[aria-label=\"{table}\"] .bar')]");
    let share =
        "Math.round(100 * it.getBoundingClientRect().width / bar.getBoundingClientRect().width)";
    browser.eval(&format!("{all}.map(bar => [...bar.children].map(it => {share}))")).await
}

#[tokio::test]
async fn capacity_is_bars_or_unknown_and_each_kind_of_region_has_its_own_tabs() {
    let mut daemon = Daemon::standalone(&[]);
    add_leeds(&daemon).await;
    daemon.start().await;
    daemon.says("/regions/leeds.pods", "provisioned").await;
    let browser = Browser::start().await;
    browser.open(&daemon.root.base).await;
    for part in ["Peered", "Ready", "Kubernetes", "Probed", "repair=<b>fans</b>:NoSchedule"] {
        browser.shows(".card", part).await;
    }

    activate(&browser, "Capacity of vms").await;
    lists(&browser, &["small", "large", "full", "odd"]).await;
    browser.shows(".origin", "From the peer leeds: region vms of the site north").await;
    assert_eq!(browser.texts(".tabs a").await, ["Flavors 4", "Capacity", "Images 0", "Identities"]);
    assert_eq!(browser.texts(".gauge strong").await, ["40", "10 to 20", "0"]);
    assert_eq!(bars(&browser, "Free by flavor").await, json!([[100], [25, 25], []]));
    browser.shows("td", "Unknown\nIts alias is not mapped").await;

    let view = |path| format!("{}/console/#/regions/leeds.{path}", daemon.root.base);
    browser.open(&view("blind/capacity")).await;
    browser.shows(".note", "Capacity is unknown: no service role").await;
    assert_eq!(browser.texts("td.wide, .bar").await, ["Unknown"]);
    for (path, reason) in [("vms/hidden", "its own site"), ("pods/images", "Kubernetes cluster")] {
        browser.open(&view(path)).await;
        browser.shows(".state", reason).await;
        assert_eq!(browser.texts("[role=alert]").await, [] as [String; 0]);
    }

    assert_eq!(browser.texts(".tabs a").await, ["Flavors 4", "Capacity"]);
    activate(&browser, "Flavors 4").await;
    browser.shows(".count", "4 of 4").await;
    assert_eq!(browser.texts("tbody a").await, [] as [String; 0]);
    activate(&browser, "Capacity").await;
    lists(&browser, &["CPUs", "large", "Grade 1"]).await;
    assert_eq!(browser.texts("dd").await[..3], ["2 of 3 ready", "v1.34.0", "a, b"]);
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true});
    browser.emulate("setDeviceMetricsOverride", phone).await;
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= 360").await, true);
    assert_eq!(bars(&browser, "Resources").await, json!([[75, 25]]));
    browser.shows("td", "More is waiting than is left").await;
    assert_eq!(browser.take_complaints().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_token_opens_only_the_views_of_its_role() {
    let mut rig = Rig::new(&["--token-file=tokens.csv"]).await;
    rig.daemon.write("tokens.csv", "s3cret-v,vic,1,regiond:viewer\ns3cret-a,ann,2,regiond:admin");
    rig.token = Some("s3cret-a");
    rig.start().await;
    let identity = rig.create(json!({"name": "training"})).await;

    let page = rig.daemon.root.get("/console").await;
    assert_eq!(page.header("content-type"), "text/html; charset=utf-8");
    assert_contains(
        page.header("content-security-policy"),
        "default-src 'none'; script-src 'self';",
    );

    let browser = Browser::start().await;
    browser.open(&format!("{}/#/regions/demo/hidden", rig.daemon.root.base)).await;
    sign_in(&browser, "s3cret-wrong").await;
    browser.shows("[role=alert]", "Sign-in failed").await;
    assert_eq!(browser.eval("sessionStorage.length").await, 0);

    sign_in(&browser, "s3cret-v").await;
    browser.shows("[role=alert]", "needs the admin role").await;
    assert_eq!(browser.texts(".tabs a").await, ["Flavors 12", "Capacity", "Images 5"]);
    activate(&browser, "Images 5").await;
    browser.shows(".count", "5 of 5").await;
    browser.reload().await;
    browser.shows(".count", "5 of 5").await;
    browser.open(&format!("{}/console/#/", rig.daemon.root.base)).await;
    browser.shows("h1", "Regions").await;
    assert_eq!(browser.texts(".tabs a").await, ["Regions", "Plan", "Usage", "Services"]);
    activate(&browser, "5 Images").await;
    browser.shows(".count", "5 of 5").await;

    activate(&browser, "Sign out").await;
    browser.shows("h1", "Sign in").await;
    let kept = "sessionStorage.length + localStorage.length + document.cookie.length";
    assert_eq!(browser.eval(kept).await, 0);

    sign_in(&browser, "s3cret-a").await;
    browser.shows(".count", "5 of 5").await;
    activate(&browser, "Identities").await;
    lists(&browser, &["training"]).await;
    browser.shows("tbody", &identity.project_id).await;
    browser
        .open(&format!("{}/console/#/regions/demo/hidden?reason=unsigned", rig.daemon.root.base))
        .await;
    browser.shows("tbody", "Unsigned").await;
    assert!(browser.texts("tbody .badge").await.iter().all(|reason| reason == "Unsigned"));

    assert_behaved(&browser, &rig).await;
    rig.api().delete(&identity.path).await.ok();
}

#[tokio::test]
async fn listings_are_reached_and_filtered_by_keyboard_in_light_dark_and_on_a_phone() {
    let rig = Rig::ready(&[]).await;
    let browser = Browser::start().await;
    browser.open(&rig.daemon.root.base).await;
    browser.shows(".card", "Ready").await;
    browser.shows(".card", "Refreshed").await;

    browser.press(TAB).await;
    assert_eq!(browser.focused().await, "Skip to content");
    assert_eq!(
        browser.eval("getComputedStyle(document.activeElement).outlineStyle").await,
        "solid"
    );
    browser.press(ENTER).await;
    assert_eq!(browser.focused().await, "Regions");
    activate(&browser, "demo-gpu-cloud").await;
    browser.shows(".count", "12 of 12").await;
    assert_eq!(browser.focused().await, "Flavors");
    assert_eq!(browser.texts("[aria-current=page]").await, ["Flavors 12"]);

    browser.tab_to("GPU vendor").await;
    browser.press("N").await;
    browser.shows(".count", "9 of 12").await;
    browser.tab_to("Min. GPUs").await;
    browser.press("8").await;
    lists(&browser, &["h100.x8"]).await;
    assert_eq!(browser.focused().await, "Min. GPUs");
    let address = "#/regions/demo/flavors?gpuVendor=nvidia&minGpus=8";
    assert_eq!(browser.eval("location.hash").await, address);
    browser.press("0").await;
    browser.shows(".state", "No flavors match").await;
    browser.back().await;
    browser.shows(".count", "9 of 12").await;

    activate(&browser, "Images that fit h100.x8").await;
    let fitting = names(&rig.api().get("/images?flavor=h100.x8").await.ok());
    lists(&browser, &fitting.iter().map(String::as_str).collect::<Vec<_>>()).await;
    browser.tab_to("Kubernetes").await;
    browser.press("latest").await;
    browser.shows("[role=alert]", "must be a version").await;
    activate(&browser, "Clear").await;
    browser.shows(".count", "5 of 5").await;

    for (scheme, is_dark) in [("light", false), ("dark", true)] {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.emulate("setEmulatedMedia", json!({"features": features})).await;
        for (property, expected) in [("backgroundColor", is_dark), ("color", !is_dark)] {
            let channels = format!(r"getComputedStyle(document.body).{property}.match(/\d+/g)");
            let is_dim = browser.eval(&format!("{channels}.every(it => it < 64)")).await;
            assert_eq!(is_dim, expected, "{property} in {scheme}");
        }
    }
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true});
    browser.emulate("setDeviceMetricsOverride", phone).await;
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= 360").await, true);
    assert_behaved(&browser, &rig).await;
}

#[tokio::test]
async fn what_a_cloud_says_stays_text_when_it_fails_and_when_it_names_images() {
    const MARKUP: &str = "<script>alert(1)</script><img src=x onerror=alert(2)>";
    let mut rig = Rig::new(&[]).await;
    rig.proxy.on(FLAVORS, |_| Action::fail(500));
    rig.launch().await;
    rig.is("error").await;
    let refusal = rig.api().get("/images").await;
    assert_eq!(refusal.status, 503);

    let browser = Browser::start().await;
    let view = |rig: &Rig, name| format!("{}/console/#/regions/demo/{name}", rig.daemon.root.base);
    browser.open(&view(&rig, "images")).await;
    browser.shows(".heading", "Error").await;
    // The page begins the message with a capital.
    browser.shows("[role=alert]", &text(&refusal.json["error_description"])[1..]).await;
    assert_behaved(&browser, &rig).await;

    rig.daemon.stop().await;
    activate(&browser, "Refresh").await;
    browser.shows("h1", "regiond does not answer").await;
    browser.take_requests().await;

    rig.proxy.on(IMAGES, |_| {
        Action::alter(|reply| {
            for image in reply["images"].as_array_mut().unwrap() {
                image["name"] = format!("{MARKUP}\u{1b}[2J\u{9b}\n\u{202e}gpj").into();
            }
        })
    });
    rig.start().await;
    for name in ["images", "hidden"] {
        browser.open(&view(&rig, name)).await;
        browser.shows("[aria-current=page]", &name[1..]).await;
        browser.shows(NAMES, &format!("{MARKUP}U+001B[2JU+009BU+000AU+202Egpj")).await;
        assert_eq!(browser.texts("main script, main img").await, [] as [String; 0]);
        let has_controls = r"/[\p{Cc}\p{Cf}]/u.test(document.querySelector('main').textContent)";
        assert_eq!(browser.eval(has_controls).await, false);
    }
    assert_behaved(&browser, &rig).await;
}
