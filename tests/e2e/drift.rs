//! The audit, and installations that share a domain.

use crate::support::furnish::Furniture;
use crate::support::*;

#[tokio::test]
async fn the_periodic_audit_reports_what_the_cloud_has_lost() {
    let rig = Rig::ready(&["--audit-interval=500ms"]).await;
    let (identity, whole) = tokio::join!(rig.create(json!({})), rig.create(json!({})));
    // One project or user to a page, so that the real Keystone has to page.
    rig.proxy.rule(|call| {
        call.path = call.path.replace("limit=250", "limit=1");
        Action::Pass
    });
    rig.domain.admin.keystone.delete(&format!("/users/{}", identity.user_id)).await.ok();
    let damaged = || rig.daemon.metric("identities_damaged{region=\"demo\"}");
    eventually("it is noticed", || async { damaged().await == Some(1.0) }).await;

    let read = rig.api().get(&identity.path).await.ok();
    assert_eq!(
        (&read["metadata"]["provisioningStatus"], &read["status"]["missing"]),
        (&json!("error"), &json!(["user"]))
    );
    assert_eq!(rig.api().get(&whole.path).await.ok()["status"], json!({}));
    let drift = rig.api().get("/drift").await.ok();
    assert_eq!(drift["damaged"], json!([{"id": identity.id, "missing": ["user"]}]));
    assert_eq!(drift["orphans"], json!([]));
    let rotate = rig.api().post(&format!("{}/credentials", identity.path), json!({})).await;
    rotate.fails(409, "user is gone");
}

#[tokio::test]
async fn a_lost_store_deletes_nothing_and_its_orphans_go_only_when_an_admin_asks() {
    let mut rig = Rig::ready(&["--audit-interval=500ms", "--abandon-after=30s"]).await;
    let lost = rig.create(json!({})).await;
    rig.furnish(&lost, Furniture::Server).await;
    let installation = text(&rig.api().get("/drift").await.ok()["installation"]);
    let orphan = format!("/orphans/{}", lost.id);
    rig.api().delete(&orphan).await.fails(404, "no such orphan");

    // With a new store it is another installation, and the first one's projects are not its own.
    rig.daemon.stop().await;
    std::fs::remove_dir_all(rig.daemon.path("state")).unwrap();
    rig.start().await;
    let drift = rig.api().get("/drift").await.ok();
    assert_eq!(
        (&drift["orphans"], &drift["otherInstallations"]),
        (&json!([]), &json!([installation]))
    );
    rig.api().delete(&format!("{orphan}?force=true")).await.fails(404, "no such orphan");

    rig.daemon.stop().await;
    rig.daemon.args.push(format!("--installation-id={installation}"));
    assert_contains(&rig.daemon.refusal().await, "belongs to the installation");
    std::fs::remove_dir_all(rig.daemon.path("state")).unwrap();
    rig.start().await;
    let orphans = || rig.daemon.metric("orphans{region=\"demo\"}");
    eventually("it is noticed", || async { orphans().await == Some(1.0) }).await;
    let expected = json!({"id": lost.id, "projectId": lost.project_id, "userId": lost.user_id});
    assert_eq!(rig.api().get("/drift").await.ok()["orphans"], json!([expected]));
    let preview = rig.api().delete(&format!("{orphan}?dryRun=true&force=true")).await.ok();
    assert_eq!(preview["projectId"], expected["projectId"]);
    assert_eq!(preview["removes"][0]["name"], "gpu-worker-0");
    rig.api().delete(&orphan).await.fails(409, "gpu-worker-0");
    assert!(lost.works().await && rig.identities().await.is_empty());

    assert_eq!(rig.api().delete(&format!("{orphan}?force=true")).await.ok(), preview);
    rig.ends_clean().await;
}

#[tokio::test]
async fn a_project_whose_marks_were_wiped_is_left_alone() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    let wipe = json!({"project": {"tags": [], "description": "taken over"}});
    rig.domain.admin.keystone.patch(&format!("/projects/{}", identity.project_id), wipe).await.ok();
    rig.api().delete(&identity.path).await.fails(502, "is not marked as this identity's");
    assert!(identity.works().await);
    rig.delete(&identity, "force=true").await.fails(502, "is not marked as this identity's");
    assert!(!identity.works().await, "its user is still ours to disable");
    assert_eq!(rig.domain.census().await, (1, 1));
}
