//! Taking over a project that exists, and letting go of one.

use crate::support::furnish::Furniture;
use crate::support::*;

#[tokio::test]
async fn a_project_is_adopted_and_released_with_all_that_it_holds_and_no_failure_deletes_it() {
    let rig = Rig::quiet(&[]).await;
    let keystone = &rig.domain.admin.keystone;
    let fields = json!({"name": "legacy", "description": "Made by hand.", "tags": ["old"], "domain_id": rig.domain.id});
    let id = keystone.create("/projects", "project", fields).await;
    let project = async || keystone.get(&format!("/projects/{id}")).await.ok();
    let before = project().await;
    let adopt = async |id: &str| rig.api().post("/identities", json!({"adopt": id})).await;

    adopt("legacy").await.fails(400, "give its ID");
    adopt(&lab::setting("PROJECT_ID")).await.fails(400, "has no project");
    adopt(&rig.domain.project_id).await.fails(400, "service account's own");
    rig.proxy.on("Keystone POST /v3/users/_/application_credentials", |_| Action::fail(403));
    adopt(&id).await.fails(502, "403");
    rig.proxy.pass_all();
    assert_eq!((project().await, rig.identities().await.len()), (before.clone(), 0));
    assert_eq!(rig.domain.server_groups(&id).await, [] as [Value; 0]);

    let identity = Identity::from(adopt(&id).await);
    assert_eq!((&identity.json["metadata"]["name"], &identity.project_id), (&json!("legacy"), &id));
    adopt(&id).await.fails(409, &format!("belongs to the identity {}", identity.id));
    let server = rig.furnish(&identity, Furniture::Server).await;
    let shell = rig.shell();
    shell.regiond("audit").await.exits(0, "agree");

    shell.regiond("identity release legacy").await.ok();
    assert_eq!((project().await, rig.identities().await.len()), (before, 0));
    identity.session().await.nova.get(&format!("/servers/{server}")).await.ok();
    shell.regiond("audit").await.exits(0, "agree");
    assert_eq!(rig.audited("release")["identity"], identity.id);

    shell.regiond(&format!("identity adopt {id} again -o json")).await.ok();
    shell.regiond("identity delete again").await.exits(1, "server");
    shell.regiond("identity delete again --force --yes").await.ok();
    assert_eq!(keystone.get(&format!("/projects/{id}")).await.status, 404);
}
