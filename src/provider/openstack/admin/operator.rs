//! What the commands do with an operator's own login.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use serde_json::{Value, json};

use super::os_cloud::OsCloud;
use crate::domain::image::RawImage;
use crate::domain::text::enumerate;
use crate::ports::CloudError;
use crate::provider::openstack::account::Account;
use crate::provider::openstack::client::address::CloudAddress;
use crate::provider::openstack::client::call::{Named, Service, Tolerate};
use crate::provider::openstack::client::session::{Scope, Session, User};
use crate::provider::openstack::client::transport::{Clients, Transport};
use crate::provider::openstack::inventory;
use crate::support::tls::ClientCertificate;

/// An operator, logged in.
pub struct Operator {
    pub session: Session,
    pub cloud: OsCloud,
    pub certificate: Option<ClientCertificate>,
}

impl Operator {
    pub async fn log_in(cloud: OsCloud) -> anyhow::Result<Self> {
        let certificate = cloud.client_certificate()?;
        let transport = Arc::new(Transport::new(
            cloud.address()?,
            certificate.as_ref(),
            &Clients::default(),
            Arc::default(),
        )?);
        let (auth, password) = cloud.auth()?;
        let user = User { id: String::new(), password, guard: None };
        let session = Session::new(transport, user, Scope::AsGiven(auth));
        let fix = "check the user, the password and the project or domain of your login";
        session.token().await.map_err(|error| error.advise(fix))?;
        Ok(Self { session, cloud, certificate })
    }

    pub fn address(&self) -> &CloudAddress {
        self.session.address()
    }

    /// This very login as a service account, for `domain` or else for the only one that it has.
    pub async fn as_account(&self, domain: Option<&str>) -> anyhow::Result<Account> {
        const BOOTSTRAP: &str =
            "run this as an admin with --bootstrap, which makes such an account";
        let password = self.cloud.password();
        let password = password.with_context(|| {
            format!("only a login by password can manage a domain; {BOOTSTRAP}")
        })?;
        let call = Service::Keystone.get(&["auth", "domains"]);
        let mut domains: Vec<Named> =
            self.session.fetch(&call, "domains").await.map_err(CloudError::from)?;
        if let Some(wanted) = domain.or(self.cloud.domain()) {
            domains.retain(|it| it.id == wanted || it.name.as_deref() == Some(wanted));
        }
        let names: Vec<&str> = domains.iter().filter_map(|domain| domain.name.as_deref()).collect();
        let domain_id = match domains.as_slice() {
            [only] => only.id.clone(),
            [] => bail!(
                "this user manages no {}; {BOOTSTRAP}",
                if domain.is_some() { "such domain" } else { "domain" }
            ),
            _ => bail!(
                "this user has roles on several domains; give --domain, one of: {}",
                enumerate(&names)
            ),
        };
        let token = self.session.token().await?;
        let user_id = token.user_id.clone().context("Keystone's token names no user")?;
        let (project_id, certificate) = (token.project_id.clone(), self.certificate.clone());
        Ok(Account { domain_id, user_id, password, project_id, certificate })
    }

    /// The names of Placement's resource classes, or why this login cannot list them.
    pub async fn resource_classes(&self) -> Result<Vec<String>, CloudError> {
        let call = Service::Placement.get(&["resource_classes"]);
        let classes: Vec<Value> = self.session.fetch(&call, "resource_classes").await?;
        Ok(classes.iter().filter_map(|class| Some(class["name"].as_str()?.to_owned())).collect())
    }

    /// The image with this ID, or the only one with this name.
    pub async fn image(&self, wanted: &str) -> anyhow::Result<RawImage> {
        let by_id = Service::Glance.get(&["images", wanted]);
        let by_name =
            Service::Glance.get(&["images"]).query("visibility", "all").query("name", wanted);
        let find = async {
            match self.session.send(&by_id).await.tolerate(404)? {
                Some(reply) => by_id.json(&reply).map(|record| vec![record]),
                None => self.session.list::<Value>(&by_name, "images").await,
            }
        };
        match find.await.map_err(CloudError::from)?.as_slice() {
            [only] => inventory::image(only)
                .map_err(|field| anyhow!("Glance's record has no usable {field}")),
            [] => bail!("this login sees no image with the name or ID {wanted:?}"),
            several => {
                let ids: Vec<&str> =
                    several.iter().filter_map(|image| image["id"].as_str()).collect();
                bail!("several images are named {wanted:?}; give one ID of: {}", enumerate(&ids))
            }
        }
    }

    /// Sets properties of an image, and removes those with no value, all in one step.
    pub async fn edit_properties(
        &self,
        id: &str,
        edits: &[(String, Option<String>)],
    ) -> Result<(), CloudError> {
        let operation = |(name, value): &(String, Option<String>)| {
            let path = format!("/{}", name.replace('~', "~0").replace('/', "~1"));
            match value {
                Some(value) => json!({"op": "add", "path": path, "value": value}),
                None => json!({"op": "remove", "path": path}),
            }
        };
        let call = Service::Glance.patch(&["images", id], edits.iter().map(operation).collect());
        let fix = "log in to the project that owns the image; the policy rule is modify_image";
        Ok(self.session.send(&call).await.map(drop).map_err(|error| error.advise(403, fix))?)
    }
}
