//! An operator's own login, from the settings that the `openstack` client would use. No message
//! quotes a secret.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use secrecy::SecretString;
use serde_json::{Value, json};

use super::clouds_yaml::{self, SERVICES, Settings};
use crate::domain::text::{decode_text, excerpt};
use crate::manifest;
use crate::provider::openstack::client::address::{CloudAddress, Source};
use crate::support::tls::ClientCertificate;

/// One cloud's settings.
pub struct OsCloud {
    /// Its name in clouds.yaml, if it came from there.
    pub name: Option<String>,
    settings: Settings,
}

impl OsCloud {
    /// The cloud of this name, or else the one that the variables describe.
    pub fn find(name: Option<&str>) -> anyhow::Result<Self> {
        let name = name.filter(|name| !name.is_empty());
        let cloud = Self { name: name.map(str::to_owned), settings: clouds_yaml::find(name)? };
        let mut unsupported = cloud.settings.iter().filter(|(_, value)| !value.is_empty());
        match unsupported.find_map(|(key, value)| Some((key, cloud.objection(key, value)?))) {
            Some((key, fix)) => bail!("{} is not supported; {fix}", cloud.describe(key)),
            None => Ok(cloud),
        }
    }

    /// What to do about a setting that would make the client act otherwise than we do.
    fn objection(&self, key: &str, value: &str) -> Option<&'static str> {
        const USE_CATALOG: &str = "regiond takes every endpoint from the catalog, so remove it";
        let is_true = ["true", "yes", "on", "1"].iter().any(|it| value.eq_ignore_ascii_case(it));
        let has_tls = self.get(&["auth_url"]).is_some_and(|url| url.starts_with("https:"));
        let of_service = key.split_once('_').filter(|(service, _)| SERVICES.contains(service));
        match (key, of_service) {
            ("insecure" | "verify", _) => (has_tls && is_true == (key == "insecure")).then_some(
                "regiond always checks certificates, so give the cloud's own or its CA's as cacert instead",
            ),
            ("trust_id" | "passcode" | "auth_methods", _) => {
                Some("log in with only a password, an application credential or a token")
            }
            ("endpoint" | "endpoint_override" | "url", _) => Some(USE_CATALOG),
            (_, Some(("identity", "api_version"))) => value.starts_with('2').then_some("use version 3"),
            (_, Some((_, "endpoint" | "endpoint_override" | "service_name"))) => Some(USE_CATALOG),
            // Keystone is always called at auth_url.
            (_, Some(("identity", _))) => None,
            (_, Some((service, "service_type"))) => (value != service).then_some(USE_CATALOG),
            (_, Some((_, "interface" | "endpoint_type"))) => (interface_of(value) != self.interface())
                .then_some("regiond uses one interface for all services, so set only interface"),
            (_, Some((_, "region_name"))) => (Some(value) != self.get(&["region_name"]))
                .then_some("regiond uses one region for all services, so set only region_name"),
            _ => None,
        }
    }

    /// A setting, as its user knows it.
    fn describe(&self, key: &str) -> String {
        let variable = format!("OS_{}", key.to_uppercase());
        match &self.name {
            Some(name) if std::env::var_os(&variable).is_none() => {
                format!("{} of the cloud {name:?} in clouds.yaml", excerpt(key))
            }
            _ => variable,
        }
    }

    pub fn address(&self) -> anyhow::Result<CloudAddress> {
        let endpoint = manifest::endpoint(self.require(&["auth_url"])?);
        let ca_bundle = self.file("cacert")?.map(|text| manifest::ca_bundle(&text)).transpose();
        Ok(CloudAddress {
            endpoint: endpoint.map_err(|error| anyhow!("{} {error}", self.describe("auth_url")))?,
            region_name: self.get(&["region_name"]).map(str::to_owned),
            interface: self.interface(),
            workload_interface: "public".to_owned(),
            ca_bundle: ca_bundle.map_err(|error| anyhow!("{} {error}", self.describe("cacert")))?,
            source: if self.name.is_some() { Source::CloudsYaml } else { Source::Variables },
        })
    }

    /// Without `key`, the file of `cert` holds both.
    pub fn client_certificate(&self) -> anyhow::Result<Option<ClientCertificate>> {
        let Some(certificate) = self.file("cert")? else { return Ok(None) };
        let key = self.file("key")?.unwrap_or_else(|| certificate.clone());
        Ok(Some(ClientCertificate { certificate: certificate.into(), key: key.into() }))
    }

    fn interface(&self) -> String {
        interface_of(self.get(&["interface", "endpoint_type"]).unwrap_or("public"))
    }

    /// The text of the file that a setting names.
    fn file(&self, key: &str) -> anyhow::Result<Option<String>> {
        let Some(path) = self.get(&[key]) else { return Ok(None) };
        let at_home = path.strip_prefix("~/").zip(std::env::home_dir());
        let path = at_home.map_or(PathBuf::from(path), |(rest, home)| home.join(rest));
        let text =
            std::fs::read(&path).map_err(|it| it.to_string()).and_then(|it| decode_text(&it));
        text.map(Some).map_err(|error| {
            anyhow!(
                "{} names {}, which cannot be read: {error}",
                self.describe(key),
                path.display()
            )
        })
    }

    /// The password, where the login is by one.
    pub fn password(&self) -> Option<SecretString> {
        self.get(&["password"]).filter(|_| self.method() == "password").map(SecretString::from)
    }

    /// The domain that the login is scoped to, by ID or name.
    pub fn domain(&self) -> Option<&str> {
        self.get(&["domain_id", "domain_name"])
    }

    /// The `auth` object of a login, and the secret in it.
    pub fn auth(&self) -> anyhow::Result<(Value, SecretString)> {
        let (method, secret, proof) = match self.method().as_str() {
            "password" => {
                let (mut user, password) = (self.user()?, self.require(&["password"])?);
                user["password"] = password.into();
                ("password", password, json!({"user": user}))
            }
            "applicationcredential" => {
                let secret = self.require(&["application_credential_secret"])?;
                let mut proof = match self.get(&["application_credential_name"]) {
                    Some(name) if self.get(&["application_credential_id"]).is_none() => {
                        json!({"name": name, "user": self.user()?})
                    }
                    _ => json!({"id": self.require(&["application_credential_id"])?}),
                };
                proof["secret"] = secret.into();
                ("application_credential", secret, proof)
            }
            "token" => {
                let token = self.require(&["token", "auth_token"])?;
                ("token", token, json!({"id": token}))
            }
            _ => bail!(
                "{} is not supported; use password, v3applicationcredential or token",
                self.describe("auth_type")
            ),
        };
        let mut auth = json!({"identity": {"methods": [method], method: proof}});
        if let Some(scope) = self.scope().filter(|_| method != "application_credential") {
            auth["scope"] = scope;
        }
        Ok((auth, secret.into()))
    }

    fn method(&self) -> String {
        let secrets = [
            ("password", "password"),
            ("application_credential_secret", "applicationcredential"),
            ("token", "token"),
            ("auth_token", "token"),
        ];
        let given = secrets.into_iter().find(|(secret, _)| self.get(&[secret]).is_some());
        let guess = given.map_or("password", |(_, method)| method);
        self.get(&["auth_type", "auth_plugin"])
            .unwrap_or(guess)
            .to_lowercase()
            .trim_start_matches("v3")
            .replace('_', "")
    }

    fn user(&self) -> anyhow::Result<Value> {
        Ok(match self.get(&["user_id"]) {
            Some(id) => json!({"id": id}),
            None => {
                json!({"name": self.require(&["username", "user_name"])?, "domain": self.domain_of("user")})
            }
        })
    }

    fn scope(&self) -> Option<Value> {
        let by_id = self.get(&["project_id"]).map(|id| json!({"id": id}));
        let name = self.get(&["project_name"]);
        let by_name = name.map(|name| json!({"name": name, "domain": self.domain_of("project")}));
        let project = by_id.or(by_name).map(|project| json!({"project": project}));
        let domain = self.reference("domain").map(|domain| json!({"domain": domain}));
        project.or(domain).or(self.get(&["system_scope"]).map(|_| json!({"system": {"all": true}})))
    }

    fn domain_of(&self, owner: &str) -> Value {
        let names = [&format!("{owner}_domain"), "domain", "default_domain"];
        let default = || json!({"id": self.get(&["default_domain"]).unwrap_or("default")});
        names.into_iter().find_map(|name| self.reference(name)).unwrap_or_else(default)
    }

    fn reference(&self, what: &str) -> Option<Value> {
        ["id", "name"]
            .into_iter()
            .find_map(|by| Some(json!({by: self.get(&[&format!("{what}_{by}")])?})))
    }

    fn get(&self, keys: &[&str]) -> Option<&str> {
        keys.iter()
            .find_map(|key| self.settings.get(*key).filter(|it| !it.is_empty()))
            .map(String::as_str)
    }

    fn require(&self, keys: &[&str]) -> anyhow::Result<&str> {
        self.get(keys).with_context(|| match &self.name {
            Some(name) => format!(
                "the cloud {name:?} has no auth.{}; add it to clouds.yaml or secure.yaml",
                keys[0]
            ),
            None => format!("OS_{} is not set; source your openrc", keys[0].to_uppercase()),
        })
    }
}

/// `public` for `publicURL`.
fn interface_of(text: &str) -> String {
    text.to_lowercase().trim_end_matches("url").to_owned()
}
