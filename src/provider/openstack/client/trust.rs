//! Seeing the cloud as a cluster does.
//!
//! Neutron shows the `service` and `admin` roles every project's networks, and does not say which
//! of them a new project could use. A trust from the account to itself leaves those roles out. It is
//! made once and found again, and is of no use without the account's password.

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;

use super::call::{Named, Service};
use super::session::{Session, Token};
use crate::ports::CloudError;

#[derive(Deserialize)]
struct Trust {
    id: String,
    trustee_user_id: String,
    project_id: Option<String>,
    expires_at: Option<String>,
}

/// Whether Neutron shows this token more than a cluster's.
pub fn sees_all_networks(token: &Token) -> bool {
    token.has_any_role(&["admin", "advsvc", "service"])
}

/// The ID of the trust that gives `member` on the session's project.
///
/// A login asks for it, and it needs a login, so it is boxed.
pub fn ensure(session: &Session) -> BoxFuture<'_, Result<String, CloudError>> {
    Box::pin(find_or_create(session))
}

async fn find_or_create(session: &Session) -> Result<String, CloudError> {
    let (token, user_id) = (session.token().await?, &session.user.id);
    let path = ["OS-TRUST", "trusts"];
    let list = Service::Keystone.get(&path).query("trustor_user_id", user_id);
    let trusts: Vec<Trust> = session.list(&list, "trusts").await?;
    let is_ours = |trust: &Trust| {
        trust.trustee_user_id == *user_id
            && trust.project_id == token.project_id
            && trust.expires_at.is_none()
    };
    if let Some(trust) = trusts.into_iter().find(is_ours) {
        return Ok(trust.id);
    }
    let trust = json!({
        "trustor_user_id": user_id,
        "trustee_user_id": user_id,
        "project_id": token.project_id,
        "impersonation": false,
        "roles": [{"name": "member"}],
    });
    let create = Service::Keystone.post(&path, json!({"trust": trust}));
    let created = session.fetch::<Named>(&create, "trust").await.map_err(CloudError::from);
    let fix = "to list external networks as a cluster sees them, the account needs the member role \
        on its project, and Keystone must allow trusts";
    Ok(created.map_err(|error| error.advise(fix))?.id)
}
