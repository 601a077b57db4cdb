//! The fixture's hosts and flavors, on which counting by Placement alone goes wrong.

use super::*;

fn described() -> Value {
    demo_region("")["spec"]["openstack"]["compute"].take()
}

fn undescribed() -> Value {
    let mut compute = described();
    compute["hosts"] = json!([]);
    compute
}

#[tokio::test]
async fn counts_are_exact_with_a_description_and_true_without_and_plans_follow_them() {
    let cloud = Cloud::start(1, &[]).await;
    cloud.add_flavor("wide", [8, 8, 60], json!({})).await;
    cloud.add_flavor("pinned", [40, 64, 100], json!({"hw:cpu_policy": "dedicated"})).await;
    cloud.add_flavor("one-node", [8, 8, 60], json!({"hw:numa_nodes": "1"})).await;
    cloud.add_flavor("ssd", [8, 8, 60], json!({"ssd": "true"})).await;
    let regions = [("demo", &described()), ("plain", &undescribed())];
    let daemon = cloud.measure(&regions).await;
    // Each with what Nova boots, and whether that can be known without a description.
    for (flavor, zone, expected, is_plain) in [
        ("cpu.large", None, 2, false),
        ("a100.x1", None, 6, false),
        ("a100.x2", None, 3, false),
        ("h100.x8", None, 1, false),
        ("pinned", None, 4, false),
        ("one-node", None, 4, false),
        ("ssd", None, 1, true),
        ("wide", Some("annex"), 1, true),
        ("vgpu.x2", None, 1, true),
        ("metal.l40s.x4", None, 0, true),
    ] {
        assert_eq!(cloud.fill(flavor, zone).await, expected, "{flavor}");
        assert_eq!(count(&daemon, "demo", flavor, zone).await["free"], expected, "{flavor}");
        assert_eq!(holds(&count(&daemon, "plain", flavor, zone).await, expected, flavor), is_plain);
    }
    let series =
        |name, region| format!("{name}{{region=\"{region}\",flavor=\"a100.x1\",name=\"a100.x1\"}}");
    assert_eq!(daemon.metric(&series("flavor_free", "demo")).await, Some(6.0));
    assert_eq!(daemon.metric(&series("flavor_free", "plain")).await, None);
    assert_eq!(daemon.metric(&series("flavor_free_at_most", "plain")).await, Some(8.0));

    let mut shell = Shell::new();
    shell.export("REGIOND_URL", &daemon.root.base);
    let words = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&words(shell.regiond("capacity -r plain").await.ok()), "a100.x1 1 at most 8");
    for (args, code, expected) in [
        (
            "4 --gpus 8 --gpu-model H100 --kubernetes 1.32 --prefer demo",
            1,
            "demo 1 h100.x8 ubuntu-24.04-k8s-1.32-nvidia",
        ),
        ("1 --gpus 1 --prefer demo", 0, "demo 1 rtx4090.x1"),
        ("3 --gpus 1 --prefer demo", 0, "demo 3 a100.x1"),
        ("1 --gpus 1 --gpu-share --prefer demo", 0, "demo 1 mig.1g.10gb"),
        ("1 --gpu-memory 80 --prefer demo", 0, "demo 1 a100.x1"),
        ("2 --flavor wide --zone annex --prefer demo", 1, "1 placed, 1 left over"),
        ("2 --zone moon --prefer demo", 1, "no zone moon; it has annex, nova"),
        ("6 --gpu-model A100", 0, "demo 6 a100.x1"),
        ("9 --gpu-model A100", 1, "6 placed, 3 uncertain, 0 left over"),
    ] {
        let run = shell.regiond(&format!("place {args}")).await;
        assert_eq!(run.code, code, "{args}: {run:?}");
        assert_contains(&words(run.out), expected);
    }

    cloud.set_service("rtx", json!({"forced_down": true})).await;
    let daemon = cloud.measure(&regions[1..]).await;
    assert_eq!(count(&daemon, "plain", "wide", None).await["free"], 4);
    assert_eq!(cloud.fill("wide", None).await, 4);

    // The role that reads all this can change none of it.
    let Domain { user_id, password, project_id, admin, .. } = &cloud.domain;
    let identity = json!({"methods": ["password"], "password": {"user": {"id": user_id, "password": password}}});
    let login = admin
        .lab
        .log_in(json!({"identity": identity, "scope": {"project": {"id": project_id}}}))
        .await;
    let reader = admin.lab.session(login.header("x-subject-token"));
    assert_eq!(
        reader.placement.post("/resource_providers", json!({"name": "x"})).await.status,
        403
    );
    assert_eq!(
        reader.nova.post("/os-aggregates", json!({"aggregate": {"name": "x"}})).await.status,
        403
    );
}

/// No other test boots a GPU server in RegionTwo, whose Placement tracks no PCI devices.
#[tokio::test]
async fn devices_that_placement_does_not_track_are_a_bound_until_they_are_described() {
    let mut rig = Rig::with(&[Part::Region2], UNDISTURBED).await;
    rig.domain.grant("capacity-reader").await;
    rig.openstack()["regionName"] = "RegionTwo".into();
    rig.openstack()["compute"] = undescribed();
    rig.start().await;
    rig.is_measured().await;
    let bound = count(&rig.daemon, "demo", "a100.x1", None).await;
    assert!(!holds(&bound, 6, "a100.x1"));
    assert_contains(&text(&bound["message"]), "PCI alias a100");

    rig.openstack()["compute"] = described();
    rig.apply();
    eventually("it is exact", || async {
        count(&rig.daemon, "demo", "a100.x1", None).await["free"] == 6
    })
    .await;
}
