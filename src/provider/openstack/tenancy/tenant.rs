//! [`Tenant`]: the calls made as an identity's own user.

use async_trait::async_trait;
use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client_config::ClientConfig;
use crate::domain::identity::Credential;
use crate::domain::network::Network;
use crate::domain::suspension::Selection;
use crate::ports::{CloudError, Issued, Tenant};
use crate::provider::openstack::client::call::{Named, Service, parse_time};
use crate::provider::openstack::client::session::Session;
use crate::provider::openstack::inventory;

pub struct OwnUser(pub Session);

#[async_trait]
impl Tenant for OwnUser {
    async fn roles(&self) -> Result<Vec<String>, CloudError> {
        Ok(self.0.token().await?.role_names().map(str::to_owned).collect())
    }

    async fn external_networks(&self) -> Result<Vec<Network>, CloudError> {
        Ok(inventory::external_networks(&self.0).await?)
    }

    async fn ensure_server_group(&self, name: &str, policy: &str) -> Result<String, CloudError> {
        // Nova allows twins, so a lost reply is resolved by looking, never by sending again.
        let call = Service::Nova.get(&["os-server-groups"]);
        let mut groups: Vec<Named> = self.0.list(&call, "server_groups").await?;
        groups.retain(|group| group.name.as_deref() == Some(name));
        if let Some(kept) = groups.pop() {
            for twin in groups {
                self.0.remove(Service::Nova, &["os-server-groups", &twin.id]).await?;
            }
            return Ok(kept.id);
        }
        let body = json!({"server_group": {"name": name, "policies": [policy]}});
        let call = Service::Nova.post(&["os-server-groups"], body);
        Ok(self.0.fetch::<Named>(&call, "server_group").await?.id)
    }

    async fn issue_credential(
        &self,
        name: &str,
        expires: Option<Timestamp>,
        external_network_id: Option<&str>,
    ) -> Result<Issued, CloudError> {
        #[derive(Deserialize)]
        struct Created {
            id: String,
            secret: SecretString,
        }

        let (token, address) = (self.0.token().await?, self.0.address());
        let (auth_url, region) =
            (token.catalog.workload_auth_url(address)?, token.catalog.region(address)?);
        let has_load_balancers = token.catalog.workload_url(Service::Octavia, address)?.is_some();
        let urls = token.catalog.workload_urls(address)?;
        let ca_bundle = match &address.ca_bundle {
            Some(own) => Some(self.0.transport.workload_ca.for_urls(own, &urls).await?),
            None => None,
        };
        // Older Keystones leave implied roles out unless they are named.
        let roles: Vec<Value> = token.roles.iter().map(|role| json!({"id": role.id})).collect();
        let body = json!({"application_credential": {
            "name": name,
            "roles": roles,
            "expires_at": expires.map(|time| time.strftime("%Y-%m-%dT%H:%M:%S").to_string()),
        }});
        let call = Service::Keystone.post(&self.credentials_path(), body);
        let Created { id, secret } = self.0.fetch(&call, "application_credential").await?;

        let config = ClientConfig {
            auth_url: &auth_url,
            region,
            interface: &address.workload_interface,
            id: &id,
            secret: &secret,
            has_ca: ca_bundle.is_some(),
            has_load_balancers,
            external_network_id,
        };
        Ok(Issued {
            clouds_yaml: config.clouds_yaml(),
            cloud_conf: config.cloud_conf(),
            ca_bundle,
            id,
        })
    }

    async fn credentials(&self, created: Timestamp) -> Result<Vec<Credential>, CloudError> {
        #[derive(Deserialize)]
        struct Listed {
            id: String,
            expires_at: Option<String>,
        }

        let credential = |Listed { id, expires_at }| Credential {
            id,
            created,
            expires: expires_at.as_deref().and_then(parse_time),
            replaced: None,
        };
        let call = Service::Keystone.get(&self.credentials_path());
        let listed = self.0.list(&call, "application_credentials").await?;
        Ok(listed.into_iter().map(credential).collect())
    }

    async fn delete_credentials(&self, doomed: &Selection) -> Result<(), CloudError> {
        let path = self.credentials_path();
        let call = Service::Keystone.get(&path);
        for Named { id, name } in self.0.list(&call, "application_credentials").await? {
            if doomed.has(&id) || name.is_some_and(|name| doomed.has(&name)) {
                self.0.remove(Service::Keystone, &[&path[..], &[&id]].concat()).await?;
            }
        }
        Ok(())
    }
}

impl OwnUser {
    fn credentials_path(&self) -> [&str; 3] {
        ["users", &self.0.user.id, "application_credentials"]
    }
}
