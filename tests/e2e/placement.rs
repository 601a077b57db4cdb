//! OpenStack's capacity and health, taints, and plans.

use crate::support::proxy::FLAVORS;
use crate::support::*;

/// Providers in the real Placement, which a trait of their own keeps apart from all others.
struct Hosts {
    api: Api,
    mark: String,
}

impl Hosts {
    async fn add(&self, parent: Option<&str>, inventories: Value, traits: &[&str]) -> String {
        let provider = json!({"name": unique("provider"), "parent_provider_uuid": parent});
        let id = text(&self.api.post("/resource_providers", provider).await.ok()["uuid"]);
        let own = self.api.under(&format!("/resource_providers/{id}"));
        own.put(
            "/inventories",
            json!({"resource_provider_generation": 0, "inventories": inventories}),
        )
        .await
        .ok();
        own.put("/traits", json!({"resource_provider_generation": 1, "traits": traits})).await.ok();
        id
    }

    async fn join(&self, provider: &str, aggregate: &str) {
        let body = json!({"resource_provider_generation": 2, "aggregates": [aggregate]});
        self.api.put(&format!("/resource_providers/{provider}/aggregates"), body).await.ok();
    }

    /// Claims Placement's own candidates for `query` until it has none, and returns the consumers.
    async fn fill(&self, query: &str) -> Vec<String> {
        let query = format!(
            "{query}&required={}&root_required=!COMPUTE_STATUS_DISABLED&limit=1",
            self.mark
        );
        let mut consumers = Vec::new();
        loop {
            let mut found = self
                .api
                .list(&format!("/allocation_candidates?{query}"), "allocation_requests")
                .await;
            let Some(candidate) = found.pop() else { return consumers };
            let claim = json!({
                "allocations": candidate["allocations"], "project_id": "p", "user_id": "u", "consumer_generation": null,
            });
            consumers.push(format!("/allocations/{}", uuid::Uuid::new_v4()));
            self.api.put(consumers.last().unwrap(), claim).await.ok();
        }
    }
}

#[tokio::test]
async fn with_placement_alone_a_count_is_the_bound_that_its_own_candidates_give() {
    let mut rig = Rig::new(&["--refresh-interval=2s"]).await;
    let Domain { admin, project_id, .. } = rig.domain.clone();
    let hosts = Hosts {
        api: admin.placement.clone(),
        mark: unique("CUSTOM").replace('-', "_").to_uppercase(),
    };
    let (mark, api) = (hosts.mark.as_str(), &hosts.api);
    for path in [&format!("/traits/{mark}"), "/traits/CUSTOM_FAST", "/resource_classes/CUSTOM_H100"]
    {
        api.put(path, Value::Null).await.ok();
    }
    let total = |total: u32| json!({"total": total});
    let overcommitted = json!({
        "VCPU": {"total": 10, "reserved": 2, "allocation_ratio": 2.5, "max_unit": 8},
        "MEMORY_MB": {"total": 65536, "reserved": 512}, "DISK_GB": total(2000),
    });
    let first = hosts.add(None, overcommitted.clone(), &[mark]).await;
    hosts.add(None, overcommitted.clone(), &[mark, "COMPUTE_STATUS_DISABLED"]).await;
    hosts.add(None, overcommitted, &[]).await;
    let diskless =
        hosts.add(None, json!({"VCPU": total(32), "MEMORY_MB": total(65536)}), &[mark]).await;
    let storage =
        hosts.add(None, json!({"DISK_GB": total(140)}), &["MISC_SHARES_VIA_AGGREGATE"]).await;
    let aggregate = uuid::Uuid::new_v4().to_string();
    for provider in [&diskless, &storage] {
        hosts.join(provider, &aggregate).await;
    }
    for (host, inventories, traits) in [
        (&first, json!({"VGPU": total(3)}), &["CUSTOM_FAST"][..]),
        (&first, json!({"VGPU": total(1)}), &[]),
        (&first, json!({"CUSTOM_H100": total(1)}), &[]),
        (&first, json!({"CUSTOM_H100": total(1)}), &[]),
        (&first, json!({"CUSTOM_H100": total(1)}), &[]),
        (&diskless, json!({"CUSTOM_H100": total(1)}), &[]),
    ] {
        hosts.add(Some(host), inventories, traits).await;
    }

    // Each flavor's CPUs and extra specs, the rest of what Nova would ask, and what should fit.
    let two = |class| format!("&resources1={class}:1&resources2={class}:1");
    let cases = [
        ("plain", 4, json!({}), String::new(), 8),
        ("wide", 10, json!({}), String::new(), 3),
        ("vgpu", 1, json!({"resources:VGPU": "1"}), ",VGPU:1".to_owned(), 4),
        (
            "fast",
            1,
            json!({"resources1:VGPU": "1", "trait1:CUSTOM_FAST": "required"}),
            "&resources1=VGPU:1&required1=CUSTOM_FAST".into(),
            3,
        ),
        (
            "slow",
            1,
            json!({"resources1:VGPU": "1", "trait1:CUSTOM_FAST": "forbidden"}),
            "&resources1=VGPU:1&required1=!CUSTOM_FAST".into(),
            1,
        ),
        (
            "apart",
            1,
            json!({"resources1:VGPU": "1", "resources2:VGPU": "1", "group_policy": "isolate"}),
            two("VGPU") + "&group_policy=isolate",
            1,
        ),
        (
            "pair",
            1,
            json!({"pci_passthrough:alias": "h100:2"}),
            two("CUSTOM_H100") + "&group_policy=none",
            1,
        ),
    ];
    let id = |name: &str| format!("{name}-{project_id}");
    for (name, cpus, specs, ..) in &cases {
        let (id, mut specs) = (id(name), specs.clone());
        specs[format!("trait:{mark}")] = "required".into();
        let flavor = json!({"id": id, "name": id, "vcpus": cpus, "ram": 1024, "disk": 40, "os-flavor-access:is_public": false});
        admin.nova.create("/flavors", "flavor", flavor).await;
        admin
            .nova
            .post(
                &format!("/flavors/{id}/action"),
                json!({"addTenantAccess": {"tenant": project_id}}),
            )
            .await
            .ok();
        admin
            .nova
            .post(&format!("/flavors/{id}/os-extra_specs"), json!({"extra_specs": specs}))
            .await
            .ok();
    }
    rig.openstack()["compute"]["includePrivate"] = true.into();
    rig.openstack()["compute"]["pciAliases"] =
        json!([{"name": "h100", "resourceClass": "CUSTOM_H100"}]);
    rig.start().await;

    let unknown = rig.daemon.says("/regions/demo/capacity", "needs the role capacity-reader").await;
    assert_eq!(unknown["zones"], json!(["nova"]));
    assert!(unknown["flavors"].as_array().unwrap().iter().all(|room| room.get("free").is_none()));
    rig.domain.grant("capacity-reader").await;
    rig.proxy.on("Nova GET /v2.1/os-hypervisors/detail", |_| Action::fail(403));
    // Placement remembers the roles of a token for five minutes.
    rig.daemon.stop().await;
    rig.start().await;
    let capacity = rig.daemon.says("/regions/demo/capacity", "\"atMost\"").await;
    let room = |id: &str| {
        capacity["flavors"].as_array().unwrap().iter().find(|it| it["id"] == id).unwrap()
    };
    assert_contains(&text(&capacity["message"]), "os-hypervisors/detail answered 403");
    assert_contains(&text(&room(&id("plain"))["message"]), "hosts may be down");

    let request = json!({"replicas": 3, "needs": {"flavor": id("pair")}});
    let plan = rig.daemon.api.post("/placements", request.clone()).await.ok();
    let allocation = &plan["allocations"][0];
    assert_eq!(
        json!([
            allocation["flavor"],
            allocation["capacityKnown"],
            plan["unplaced"],
            plan["uncertain"]
        ]),
        json!([id("pair"), false, 2, 1])
    );
    let series =
        format!("flavor_free_at_most{{region=\"demo\",flavor=\"{0}\",name=\"{0}\"}}", id("plain"));
    assert_eq!(rig.daemon.metric(&series).await, Some(8.0));

    assert_contains(
        &rig.daemon.log(),
        r#""call":"Placement GET /allocation_candidates","status":200"#,
    );

    let mut consumers: Vec<String> = Vec::new();
    for (name, cpus, _, rest, expected) in cases {
        for consumer in consumers {
            api.delete(&consumer).await.ok();
        }
        consumers =
            hosts.fill(&format!("resources=VCPU:{cpus},MEMORY_MB:1024,DISK_GB:40{rest}")).await;
        assert_eq!(
            (&room(&id(name))["atMost"], consumers.len()),
            (&json!(expected), expected),
            "{name}"
        );
    }
    for unplaced in [3, 2] {
        let plan = || async { rig.daemon.api.post("/placements", request.clone()).await.ok() };
        eventually("the plan follows the usage", || async { plan().await["unplaced"] == unplaced })
            .await;
        api.delete(&consumers[0]).await;
    }
}

#[tokio::test]
async fn a_plan_picks_the_smallest_flavor_and_newest_image_and_says_why_it_skips() {
    let mut rig = Rig::new(&[]).await;
    let mut twin = rig.region.clone();
    twin["metadata"]["name"] = "twin".into();
    twin["spec"]["openstack"]["compute"]["flavors"]["selector"] =
        json!({"ids": ["cpu.small", "h100.x8"]});
    rig.daemon.write("config/twin.json", twin);
    rig.start().await;
    rig.daemon.says("/regions/twin", "provisioned").await;
    let place = async |request: Value| rig.daemon.api.post("/placements", request).await;
    let first_image = async |query: &str| {
        rig.api().get(&format!("/images?{query}")).await.ok()[0]["metadata"]["id"].take()
    };

    let plan = place(json!({
        "replicas": 12,
        "needs": {"cpus": 8, "memory": 64, "gpus": 8, "gpuModel": "H100", "kubernetes": "1.31"},
        "preferences": {"rebalance": false, "regions": {"*": {"weight": 1}, "twin": {"minReplicas": 2, "maxReplicas": 8, "weight": 3}}},
        "current": {"twin": 4}, "tolerations": [], "singleRegion": false,
    }));
    // The newer image of that version has a driver for AMD.
    let nvidia = first_image("kubernetes=1.31&gpuVendor=nvidia").await;
    assert_ne!(nvidia, first_image("kubernetes=1.31").await);
    let share = |region, replicas| {
        json!({
            "region": region, "replicas": replicas, "uncertain": 4, "flavor": "h100.x8", "flavorName": "h100.x8",
            "image": nvidia, "imageName": "ubuntu-24.04-k8s-1.31-nvidia", "capacityKnown": false, "message": null,
        })
    };
    let mut plan = plan.await.ok();
    for allocation in plan["allocations"].as_array_mut().unwrap() {
        assert_contains(&text(&allocation["message"].take()), "4 may not fit: ");
    }
    assert_eq!(
        plan,
        json!({"allocations": [share("demo", 4), share("twin", 8)], "unplaced": 0, "uncertain": 8, "skipped": []})
    );

    let plan =
        place(json!({"replicas": u32::MAX, "needs": {"gpus": 2, "gpuModel": "A100"}})).await.ok();
    assert_eq!(
        (&plan["allocations"][0]["flavor"], &plan["skipped"][0]["reason"]),
        (&json!("a100.x2"), &json!("no_flavor"))
    );
    assert_eq!(
        place(json!({"replicas": 1, "needs": {"kubernetes": "1.2"}})).await.ok()["skipped"][0]["reason"],
        "no_image"
    );
    for (request, cause) in [
        (json!({}), "missing field `replicas`"),
        (json!({"replicas": -1}), "replicas"),
        (json!({"replicas": 1, "needs": {"gpu": 1}}), "unknown field `gpu`"),
        (json!({"replicas": 1, "needs": {"memory": -1}}), "from 0 up"),
        (json!({"replicas": 1, "needs": {"kubernetes": "new"}}), "such as 1.31"),
        (
            json!({"replicas": 1, "preferences": {"regions": {"*": {"minReplicas": 2, "maxReplicas": 1}}}}),
            "above maxReplicas",
        ),
    ] {
        place(request).await.fails(400, cause);
    }

    rig.daemon.says("/regions/twin/capacity", "needs the role capacity-reader").await;
    let mut shell = Shell::new();
    shell.export("REGIOND_URL", &rig.daemon.root.base);
    let run =
        shell.regiond("place 9 --gpus 8 --prefer twin:min=1,weight=3 --prefer * -o json").await;
    let plan: Value = run.out.parse().unwrap();
    assert_eq!(
        (&plan["allocations"][0]["replicas"], &plan["allocations"][1]["replicas"]),
        (&json!(2), &json!(7))
    );
    shell
        .regiond("place 9 --prefer twin:max=4")
        .await
        .exits(1, "0 placed, 4 uncertain, 5 left over");
    shell.regiond("place 5000 --gpus 8").await.exits(1, "0 placed, 5000 uncertain");
    shell.regiond("place 9 --prefer twin=4").await.exits(2, "uk-north:weight=3");
    assert_contains(
        &shell.regiond("capacity -r twin").await.ok(),
        "needs the role capacity-reader",
    );
}

#[tokio::test]
async fn a_taint_drains_a_region_gently() {
    let mut rig = Rig::ready(&[]).await;
    let (api, key) = (rig.api(), rig.api().with_key("earlier"));
    let earlier = Identity::from(key.post("/identities", json!({})).await);
    rig.region["spec"]["taints"] = json!([{"key": "maintenance", "effect": "NoSchedule"}]);
    rig.apply();
    rig.daemon.says("/regions/demo", "maintenance").await;

    api.post("/identities", json!({})).await.fails(409, "the taint maintenance:NoSchedule");
    assert_eq!(Identity::from(key.post("/identities", json!({})).await).id, earlier.id);
    let mut shell = Shell::new();
    shell.export("REGIOND_URL", &rig.daemon.root.base);
    shell.regiond("identity create --tolerate maintenance").await.ok();
    shell.regiond("place 5 --current demo=2").await.exits(1, "2 placed, 3 left over");
    shell
        .regiond("place 5 --current demo=2 --tolerate maintenance")
        .await
        .exits(1, "2 placed, 3 uncertain");
    assert!(earlier.works().await);
    assert_eq!(rig.domain.census().await, (2, 2));
}

#[tokio::test]
async fn a_clouds_health_changes_only_once_the_change_has_held() {
    let mut rig = Rig::ready(&["--refresh-interval=200ms", "--health-threshold=1h"]).await;
    rig.proxy.on(FLAVORS, |_| Action::fail(500));
    rig.reports("answered 500").await;
    let health = rig.api().get("").await.ok()["status"]["health"].take();
    assert!(health["state"] == "ready" && health["lastProbeTime"].is_string(), "{health}");

    rig.daemon.stop().await;
    rig.daemon.args.pop();
    rig.daemon.args.push("--health-threshold=500ms".into());
    rig.launch().await;
    for (state, action) in [
        ("unhealthy", (|| Action::fail(500)) as fn() -> Action),
        ("credentialsRefused", || Action::fail(403)),
        ("unreachable", || Action::LoseReply),
        ("ready", || Action::Pass),
    ] {
        rig.proxy.on(FLAVORS, move |_| action());
        let region = rig.daemon.says("/regions/demo", &format!("\"state\":\"{state}\"")).await;
        assert_eq!(region["status"].get("taints").is_none(), state == "ready");
        let series = format!("region_health{{region=\"demo\",state=\"{state}\"}}");
        assert_eq!(rig.daemon.metric(&series).await, Some(1.0));
    }
}

#[tokio::test]
async fn listings_do_not_wait_for_the_capacity() {
    let mut rig = Rig::new(&[]).await;
    let gate = proxy::Gate::new();
    let hold = gate.clone();
    rig.proxy.on("Nova GET /v2.1/os-availability-zone", move |_| Action::HoldBefore(hold.clone()));
    rig.start().await;
    assert_eq!(rig.api().get("/capacity").await.ok()["message"], "it is still being measured");
    gate.open();
    rig.daemon.says("/regions/demo/capacity", "\"zones\":[\"nova\"]").await;
}
