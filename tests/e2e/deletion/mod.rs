//! Deleting an identity with all that is in its project.

mod blockers;
mod keystone;
mod options;
mod random;
mod survey;

use crate::support::*;

/// The IDs in one list of a deletion's reply.
fn ids(items: &Value) -> Vec<String> {
    items.as_array().into_iter().flatten().map(|item| text(&item["id"])).collect()
}

/// Asserts that a deletion is refused with `status` and all of `parts`, and changes nothing.
async fn refuses(rig: &Rig, identity: &Identity, query: &str, status: u16, parts: &[&str]) {
    let (session, before) = (identity.session().await, rig.holdings(identity).await);
    let reply = rig.delete(identity, query).await;
    parts.iter().for_each(|part| reply.fails(status, part));
    assert_eq!(rig.holdings(identity).await, before);
    let state = rig.api().get(&identity.path).await.ok()["metadata"]["provisioningStatus"].take();
    assert_eq!(state, "provisioned");
    assert!(session.keystone.get("/auth/catalog").await.is_ok(), "its tokens are undisturbed");
    let grants = format!("/role_assignments?user.id={}", rig.domain.user_id);
    let grants = rig.domain.admin.keystone.list(&grants, "role_assignments").await;
    assert_eq!(grants.len(), 2, "the service account has given its roles back");
}
