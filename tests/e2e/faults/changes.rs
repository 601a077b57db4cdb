//! The cases for changes to an identity that is in use.

use super::*;

impl Worker {
    pub async fn change_access(&mut self, operation: Operation, case: Option<&Case>) -> Vec<Point> {
        let identity = self.rig.create(json!({})).await;
        if operation != Operation::Suspend {
            self.rig.act(&identity, "suspend").await.ok();
        }
        let request = async |api: Api| {
            let one = api.under(&identity.path);
            match operation {
                Operation::Suspend => one.post("/suspend", Value::Null).await,
                Operation::Resume => one.post("/resume", Value::Null).await,
                _ => one.delete("/credentials").await,
            }
        };
        let (_, points) = self.attempt(request(self.rig.api()), case).await;
        let Rig { domain, .. } = &self.rig;
        assert!(operation != Operation::RevokeAll || !identity.works().await, "{case:?}");

        // With no retry, the status comes to tell the truth, and the project is as it was.
        eventually(&format!("it settles: {case:?}"), || async {
            let is_suspended =
                self.rig.api().get(&identity.path).await.ok()["status"]["suspended"] == true;
            is_suspended != domain.is_enabled("user", &identity.user_id).await
                && domain.is_enabled("project", &identity.project_id).await
        })
        .await;
        request(self.rig.api()).await.ok();
        assert_eq!(identity.works().await, operation == Operation::Resume, "{case:?}");
        assert_eq!(self.rig.act(&identity, "resume").await.ok()["status"], json!({}), "{case:?}");
        assert_eq!(identity.works().await, operation != Operation::RevokeAll, "{case:?}");
        assert!(self.credentials_match_the_record(&identity).await, "{case:?}");
        points
    }

    pub async fn update(&mut self, case: Option<&Case>) -> Vec<Point> {
        let identity = self.rig.create(json!({})).await;
        let patch = json!({"quotas": {"cores": 77}, "tags": [{"name": "a", "value": "b"}]});
        let api = self.rig.api();
        let (_, points) = self.attempt(api.patch(&identity.path, patch), case).await;
        let in_force = async || {
            let path = format!("/os-quota-sets/{}", identity.project_id);
            self.rig.domain.admin.nova.get(&path).await.ok()["quota_set"]["cores"].take()
        };
        eventually(&format!("the cloud has what is reported: {case:?}"), || async {
            let reported =
                self.rig.api().get(&identity.path).await.ok()["spec"]["quotas"]["cores"].take();
            in_force().await == reported.as_u64().unwrap_or(20)
        })
        .await;
        self.rig.api().delete(&identity.path).await.ok();
        self.rig.ends_clean().await;
        points
    }
}
