//! Images.

use async_trait::async_trait;
use serde_json::Value;

use super::{Kind, ProjectApi, Record, obstacle};
use crate::domain::deletion::{Class, Obstacle, Resource};
use crate::domain::text::{enumerate, excerpt};
use crate::provider::openstack::client::call::Error;
use crate::provider::openstack::client::paging::PAGE_SIZE;

pub const KINDS: &[&dyn Kind] = &[&Image];

struct Image;

#[async_trait]
impl Kind for Image {
    fn name(&self) -> &'static str {
        "image"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let call = api.get(&["images"]).query("visibility", "all").query("owner", api.project_id);
        let call = call.query("limit", PAGE_SIZE);
        let mut images = api.list(&call, "images").await?;
        images.extend(api.list(&call.query("os_hidden", "true"), "images").await?);

        let mut resources = Vec::new();
        for image in images.iter().filter(|image| image.text("owner") == api.project_id) {
            let obstacle = find_obstacle(api, image).await?;
            resources.push(Resource { obstacle, ..self.found(image, Class::Data) });
        }
        Ok(resources)
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        api.change(&api.delete(&["images", id])).await
    }
}

async fn find_obstacle(api: &ProjectApi<'_>, image: &Record) -> Result<Option<Obstacle>, Error> {
    let mut reasons = Vec::new();
    if image.field("protected") == true {
        reasons.push("it is protected, so a member of the project must unprotect it".to_owned());
    }
    match image.text("visibility") {
        // Glance keeps no list of who uses these.
        "public" | "community" => reasons.push(
            "any project may be using it, so a member of this one must make it private".to_owned(),
        ),
        "shared" => {
            let call = api.get(&["images", &image.id, "members"]);
            let members: Vec<Value> = api.session.fetch(&call, "members").await?;
            let accepted = members.iter().filter(|member| member["status"] == "accepted");
            let users: Vec<_> =
                accepted.map(|it| excerpt(it["member_id"].as_str().unwrap_or_default())).collect();
            if !users.is_empty() {
                reasons.push(format!(
                    "the project {} accepted it, and must reject it, or else a member of this \
                     project must stop sharing it",
                    enumerate(&users)
                ));
            }
        }
        _ => {}
    }
    Ok((!reasons.is_empty()).then(|| obstacle(reasons.join(", and "))))
}
