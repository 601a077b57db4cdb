//! Listings of the fixtures' GPU cloud.

use std::io::Read;

use crate::support::proxy::{FLAVORS, Gate};
use crate::support::*;

/// What any daemon must list for the fixtures' Region. `api` is that region, for an admin.
pub async fn check_listings(api: &Api) {
    let flavors = api.get("/flavors").await.ok();
    let counts: Vec<(String, u64)> = (flavors.as_array().unwrap().iter())
        .map(|it| (text(&it["metadata"]["name"]), it["spec"]["gpu"]["count"].as_u64().unwrap_or(0)))
        .collect();
    let expected = [
        ("cpu.small", 0),
        ("cpu.large", 0),
        ("mig.1g.10gb", 1),
        ("vgpu.x1", 1),
        ("rtx4090.x1", 1),
        ("a100.x1", 1),
        ("vgpu.x2", 2),
        ("a100.x2", 2),
        ("a100.x4", 4),
        ("metal.l40s.x4", 4),
        ("h100.x8", 8),
        ("mi300x.x8", 8),
    ];
    assert_eq!(counts, expected.map(|(name, gpus)| (name.to_owned(), gpus)));

    let images = api.get("/images").await.ok();
    assert_eq!(numbers(&images), "54321");
    let network = json!([{"id": lab::setting("EXTERNAL_NETWORK_ID"), "name": "public"}]);
    assert_eq!(api.get("/externalnetworks").await.ok(), network);

    let exclusions = api.get("/exclusions").await.ok();
    let mut reasons: Vec<String> = (exclusions.as_array().unwrap().iter())
        .map(|it| {
            format!("{} {}", text(&it["id"]).rsplit('-').next().unwrap(), text(&it["reason"]))
        })
        .collect();
    reasons.sort();
    let expected = [
        "000000000006 unsigned",
        "000000000007 invalid_signature",
        "000000000008 invalid_signature",
        "000000000009 missing_property",
        "000000000010 visibility_not_allowed",
        "metal.storage excluded_extra_spec",
    ];
    reasons.retain(|reason| reason != "h100.x1.reserved private");
    assert_eq!(reasons, expected);
}

/// The last digit of each fixture image's ID.
pub fn numbers(images: &Value) -> String {
    let ids = images.as_array().unwrap().iter().map(|image| text(&image["metadata"]["id"]));
    ids.map(|id| id.chars().last().unwrap()).collect()
}

#[tokio::test]
async fn a_gpu_cloud_is_listed_with_true_counts_verified_images_and_reasons() {
    let rig = Rig::ready(&[]).await;
    check_listings(&rig.api()).await;

    let region = rig.daemon.api.get("/regions").await.ok()[0].take();
    assert_eq!(region["metadata"]["id"], "demo");
    assert_eq!(region["metadata"]["name"], "demo-gpu-cloud");
    assert_eq!(region["metadata"]["description"], "A GPU cloud on this machine");
    assert_eq!(region["spec"], json!({"type": "openstack"}));
    assert!(region["status"]["observedTime"].is_string());

    let mut flavor = rig.api().get("/flavors?gpuModel=rtx4090").await.ok()[0].take();
    assert_eq!(flavor["metadata"]["creationTime"], "1970-01-01T00:00:00Z");
    let gpu = json!({"count": 1, "vendor": "nvidia", "model": "RTX4090", "memory": 24});
    assert_eq!(flavor["spec"]["gpu"].take(), gpu);
    assert_eq!(
        (&flavor["spec"]["memory"], &flavor["spec"]["memoryMiB"]),
        (&json!(31), &json!(32000))
    );

    let mut image = rig.api().get("/images?kubernetes=v1.31.2").await.ok()[0]["spec"].take();
    assert!(text(&image["signature"].take()["key"]).starts_with("sha256:"));
    assert!(image["sizeBytes"].take().as_u64() > Some(0));
    let expected = json!({
        "softwareVersions": {"kubernetes": "v1.31.2"},
        "gpuDriver": {"vendor": "nvidia", "version": "550.127.05"},
        "os": {"distro": "ubuntu", "version": "24.04"},
        "architecture": "x86_64", "sizeGiB": 40, "sizeBytes": null, "signature": null,
    });
    assert_eq!(image, expected);
}

#[tokio::test]
async fn filters_narrow_listings_and_unknown_ones_are_refused() {
    let rig = Rig::ready(&[]).await;
    let api = rig.api();
    for (query, expected) in [
        ("maxGpus=0", "cpu.small cpu.large"),
        ("minGpus=2&maxGpus=2", "vgpu.x2 a100.x2"),
        ("gpuVendor=AMD", "mi300x.x8"),
        ("gpuModel=A100&minGpus=2", "a100.x2 a100.x4"),
        ("minCpus=128&gpuModel=L40S&minMemory=1024", "metal.l40s.x4"),
        ("minCpus=129&gpuModel=L40S", ""),
        ("minMemory=32&gpuModel=RTX4090", ""),
    ] {
        assert_eq!(names(&api.get(&format!("/flavors?{query}")).await.ok()).join(" "), expected);
    }
    for (query, expected) in [
        ("kubernetes=1.31", "32"),
        ("kubernetes=1.3", ""),
        ("gpuVendor=NVIDIA", "42"),
        ("architecture=arm64", "5"),
        ("flavor=metal.l40s.x4", "421"),
        ("flavor=cpu.small&architecture=x86_64", "1"),
    ] {
        assert_eq!(numbers(&api.get(&format!("/images?{query}")).await.ok()), expected, "{query}");
    }
    api.get("/flavors?mingpus=1").await.fails(400, "unknown parameter `mingpus`");
    api.get("/flavors?minGpus=-1").await.fails(400, "minGpus: it must be a whole number");
    api.get("/images?kubernetes=latest").await.fails(400, "such as 1.31");
    api.get("/images?flavor=nope").await.fails(400, "flavor must be");
    api.get("/externalnetworks?x=1").await.fails(400, "unknown parameter `x`");
}

#[tokio::test]
async fn listings_validate_and_compress_and_an_unchanged_refresh_changes_nothing() {
    let rig = Rig::ready(&["--refresh-interval=300ms"]).await;
    let api = rig.api();
    let plain = api.get("/images").await;
    assert_eq!(plain.header("cache-control"), "private, no-cache");
    assert!(plain.header("age").parse::<u32>().is_ok());
    let checks = rig.daemon.metric("signature_checks_total").await;
    assert!(checks > Some(0.0));

    eventually("two more refreshes begin", || async { rig.proxy.count(FLAVORS) >= 3 }).await;
    assert_eq!(rig.daemon.metric("signature_checks_total").await, checks);
    for validator in [plain.header("etag").to_owned(), format!("\"x\", W/{}", plain.header("etag"))]
    {
        let cached = api.with("if-none-match", &validator).get("/images").await;
        assert_eq!((cached.status, cached.header("etag")), (304, plain.header("etag")));
    }
    let filtered =
        api.with("if-none-match", plain.header("etag")).get("/images?gpuVendor=amd").await;
    assert_eq!(filtered.status, 200);

    for (path, expected) in [("/images", &plain), ("/images?gpuVendor=amd", &filtered)] {
        let zipped = api.with("accept-encoding", "br, gzip").get(path).await;
        assert_eq!(zipped.header("content-encoding"), "gzip");
        let mut unzipped = Vec::new();
        flate2::read::GzDecoder::new(&zipped.bytes[..]).read_to_end(&mut unzipped).unwrap();
        assert_eq!(unzipped, expected.bytes);
    }
    assert_eq!(api.with("accept-encoding", "gzip;q=0").get("/images").await.bytes, plain.bytes);
}

#[tokio::test]
async fn the_last_snapshot_is_served_until_it_is_too_old_and_never_as_an_empty_list() {
    let mut rig = Rig::new(&["--refresh-interval=200ms"]).await;
    rig.proxy.on(FLAVORS, |_| Action::fail(500));
    rig.launch().await;
    rig.reports("Nova GET /flavors/detail answered 500").await;
    rig.api().get("/images").await.fails(503, "answered 500");
    assert_eq!(rig.daemon.admin.get("/readyz").await.status, 200);

    rig.proxy.pass_all();
    rig.is("provisioned").await;
    rig.proxy.on(FLAVORS, |_| Action::fail(500));
    rig.is("error").await;
    assert_eq!(numbers(&rig.api().get("/images").await.ok()), "54321");
    assert_eq!(rig.daemon.metric("region_available{region=\"demo\"}").await, Some(0.0));

    rig.daemon.stop().await;
    rig.daemon.args.push("--max-stale=5s".to_owned());
    rig.proxy.pass_all();
    rig.start().await;
    rig.proxy.on(FLAVORS, |_| Action::fail(500));
    rig.reports("answered 500").await;
    eventually("it is too old", || async { rig.api().get("/flavors").await.status == 503 }).await;
    assert!(rig.daemon.metric("snapshot_age_seconds{region=\"demo\"}").await > Some(5.0));
}

#[tokio::test]
async fn a_withdrawn_key_takes_effect_while_the_cloud_hangs() {
    let mut rig = Rig::ready(&["--refresh-interval=200ms"]).await;
    let gate = Gate::new();
    let hold = gate.clone();
    rig.proxy.rule(move |_| Action::HoldBefore(hold.clone()));
    gate.reached().await;

    rig.openstack()["image"]["signingKeys"].as_array_mut().unwrap().truncate(1);
    rig.apply();
    let images = || async { numbers(&rig.api().get("/images").await.ok()) };
    eventually("the listing changes", || async { images().await != "54321" }).await;
    assert!(images().await.ends_with('1') && !images().await.contains(['2', '3']));
}

#[tokio::test]
async fn the_regions_switches_decide_what_the_real_cloud_offers() {
    let mut rig = Rig::new(&[]).await;
    let (admin, project) = (rig.domain.admin.clone(), rig.domain.project_id.clone());
    let id = format!("a b {}", &project[..8]);
    let flavor = json!({
        "id": id, "name": id, "vcpus": 3, "ram": 3072, "disk": 1, "os-flavor-access:is_public": false,
    });
    admin.nova.create("/flavors", "flavor", flavor).await;
    let access = json!({"addTenantAccess": {"tenant": project}});
    admin.nova.post(&format!("/flavors/{id}/action"), access).await.ok();
    let own = json!({
        "owner": project, "visibility": "private", "disk_format": "raw", "container_format": "bare",
        "properties": "odd", "release": "1.33.0",
    });
    let queued = text(&admin.glance.post("/images", own.clone()).await.ok()["id"]);
    let active = text(&admin.glance.post("/images", own).await.ok()["id"]);
    let upload = admin.glance.with("content-type", "application/octet-stream");
    Reply::to(upload.request(reqwest::Method::PUT, &format!("/images/{active}/file")).body("x"))
        .await
        .ok();

    rig.openstack()["compute"] = json!({
        "includePrivate": true, "minCpus": 3, "minMemory": "3Gi", "excludeSwap": true,
        "flavors": {"selector": {"ids": [id, "cpu.small"]}},
    });
    rig.openstack()["image"] = json!({"visibilities": ["public", "private"], "owners": [project], "versionProperty": "release"});
    rig.openstack()["network"] =
        json!({"externalNetworks": {"selector": {"tags": ["none-has-it"]}}});
    rig.launch().await;
    rig.reports("no external network that a new project can use").await;

    assert_eq!(names(&rig.api().get("/flavors").await.ok()), [id]);
    let images = rig.api().get("/images").await.ok();
    assert_eq!(
        (names(&images), &images[0]["metadata"]["id"]),
        (vec![String::new()], &json!(active))
    );
    assert_eq!(images[0]["spec"]["softwareVersions"]["kubernetes"], "v1.33.0");
    let exclusions = rig.api().get("/exclusions").await.ok();
    let reason = |id: &str| {
        &exclusions.as_array().unwrap().iter().find(|it| it["id"] == id).unwrap()["reason"]
    };
    assert_eq!(
        (reason(&queued), reason("cpu.small")),
        (&json!("not_active"), &json!("too_few_cpus"))
    );
    assert_eq!(rig.api().get("/externalnetworks").await.ok(), json!([]));
    rig.api().post("/identities", json!({})).await.fails(502, "no external network that");
    rig.ends_clean().await;
}
