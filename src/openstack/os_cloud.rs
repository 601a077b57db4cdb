//! An operator's own login, found where the `openstack` client finds it: in clouds.yaml with
//! secure.yaml, or in the `OS_*` variables of an openrc. No message quotes a value.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use secrecy::SecretString;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::domain::region::Site;
use crate::domain::text::{decode_text, enumerate};
use crate::{crd, yaml};

/// One cloud's settings, by their names in clouds.yaml.
pub struct OsCloud {
    /// Its name in clouds.yaml, if it came from there.
    pub name: Option<String>,
    settings: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct File {
    #[serde(default, alias = "public-clouds")]
    clouds: BTreeMap<String, Option<Entry>>,
}

/// The settings of one cloud that we use, from its top level and from its `auth`.
#[derive(Default)]
struct Entry(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

/// Values are read as the text that was typed, so that a password such as `0123` stays whole.
/// Settings that we do not use may have any shape.
impl<'de> Visitor<'de> for Entry {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a cloud's settings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        const PREFIXES: [&str; 7] = [
            "application_credential_",
            "default_domain",
            "domain_",
            "project_",
            "tenant_",
            "user_",
            "system_scope",
        ];
        const NAMES: [&str; 11] = [
            "auth_type",
            "auth_url",
            "cacert",
            "cloud",
            "endpoint_type",
            "interface",
            "password",
            "profile",
            "region_name",
            "token",
            "username",
        ];
        while let Some(key) = map.next_key::<String>()? {
            let key = key.to_lowercase().replace('-', "_");
            if NAMES.contains(&key.as_str()) || PREFIXES.iter().any(|it| key.starts_with(it)) {
                self.0.extend(map.next_value::<Option<String>>()?.map(|value| (key, value)));
            } else if key == "auth" {
                self.0.extend(map.next_value::<Option<Self>>()?.unwrap_or_default().0);
            } else if key == "regions" {
                // As in the client, the first is the default.
                let first = map.next_value::<Value>()?.get(0).cloned().unwrap_or_default();
                if let Some(name) = first.as_str().or(first["name"].as_str()) {
                    self.0.entry("region_name".to_owned()).or_insert(name.to_owned());
                }
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

impl OsCloud {
    /// The cloud of this name, or else the one that the variables describe.
    pub fn find(name: Option<&str>) -> anyhow::Result<Self> {
        let variables = std::env::vars_os().filter_map(|(key, value)| {
            // An openrc saved on Windows leaves a carriage return on every value.
            let value = value.to_str()?.trim_end_matches('\r').to_owned();
            Some((key.to_str()?.strip_prefix("OS_")?.to_lowercase(), value))
        });
        let mut variables: BTreeMap<_, _> =
            variables.filter(|(_, value)| !value.is_empty()).collect();
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            if !variables.contains_key("auth_url") {
                bail!(
                    "no cloud is named; give --os-cloud NAME from clouds.yaml, or source an openrc"
                );
            }
            return Ok(Self { name: None, settings: variables });
        };

        let found = read("clouds", "OS_CLIENT_CONFIG_FILE")?;
        let (path, mut clouds) =
            found.context("no clouds.yaml is here, in ~/.config/openstack or in /etc/openstack")?;
        let entry = clouds.remove(name).with_context(|| {
            format!(
                "{} has no cloud {name:?}; it has: {}",
                path.display(),
                enumerate(&Vec::from_iter(clouds.keys()))
            )
        })?;
        let mut settings = entry.unwrap_or_default().0;
        settings.extend(entry_of(read("secure", "OS_CLIENT_SECURE_FILE")?, name).0);
        if let Some(profile) = settings.remove("profile").or(settings.remove("cloud")) {
            let shared = entry_of(read("clouds-public", "OS_CLIENT_VENDOR_FILE")?, &profile);
            settings = shared.0.into_iter().chain(settings).collect();
        }
        if let Some(password) = variables.remove("password") {
            settings.entry("password".to_owned()).or_insert(password);
        }
        settings.extend(variables.remove_entry("region_name"));
        Ok(Self { name: Some(name.to_owned()), settings })
    }

    pub fn site(&self) -> anyhow::Result<Site> {
        let interface =
            self.get(&["interface", "endpoint_type"]).unwrap_or("public").to_lowercase();
        let ca_bundle = self.get(&["cacert"]).map(|path| {
            let path = path
                .strip_prefix("~/")
                .zip(std::env::home_dir())
                .map_or(path.into(), |(rest, home)| home.join(rest));
            let text = std::fs::read(&path)
                .map_err(|error| error.to_string())
                .and_then(|it| decode_text(&it));
            text.and_then(|text| crd::ca_bundle(&text))
                .map_err(|error| anyhow!("cacert {}: {error}", path.display()))
        });
        Ok(Site {
            endpoint: crd::endpoint(self.require(&["auth_url"])?)
                .map_err(|error| anyhow!("auth_url {error}"))?,
            region_name: self.get(&["region_name"]).map(str::to_owned),
            interface: interface.trim_end_matches("url").to_owned(),
            workload_interface: "public".to_owned(),
            ca_bundle: ca_bundle.transpose()?,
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
    pub(super) fn auth(&self) -> anyhow::Result<(Value, SecretString)> {
        let (method, secret, proof) = match self.method().as_str() {
            "password" => {
                let (mut user, password) = (self.user()?, self.require(&["password"])?);
                user["password"] = password.into();
                ("password", password, json!({"user": user}))
            }
            "applicationcredential" => {
                let secret = self.require(&["application_credential_secret"])?;
                let id = self.require(&["application_credential_id"])?;
                ("application_credential", secret, json!({"id": id, "secret": secret}))
            }
            "token" => {
                let token = self.require(&["token"])?;
                ("token", token, json!({"id": token}))
            }
            _ => bail!(
                "this auth_type is not supported; use a password, an application credential or a token"
            ),
        };
        let mut auth = json!({"identity": {"methods": [method], method: proof}});
        if let Some(scope) = self.scope().filter(|_| method != "application_credential") {
            auth["scope"] = scope;
        }
        Ok((auth, secret.into()))
    }

    fn method(&self) -> String {
        let guess = if self.get(&["application_credential_secret"]).is_some() {
            "applicationcredential"
        } else {
            "password"
        };
        self.get(&["auth_type"])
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
        let by_id = self.get(&["project_id", "tenant_id"]).map(|id| json!({"id": id}));
        let name = self.get(&["project_name", "tenant_name"]);
        let by_name = name.map(|name| json!({"name": name, "domain": self.domain_of("project")}));
        let project = by_id.or(by_name).map(|project| json!({"project": project}));
        let domain = self.reference("domain").map(|domain| json!({"domain": domain}));
        project.or(domain).or(self.get(&["system_scope"]).map(|_| json!({"system": {"all": true}})))
    }

    fn domain_of(&self, owner: &str) -> Value {
        let default =
            json!({"id": self.get(&["default_domain", "default_domain_id"]).unwrap_or("default")});
        self.reference(&format!("{owner}_domain")).or(self.reference("domain")).unwrap_or(default)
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

type Clouds = BTreeMap<String, Option<Entry>>;

fn entry_of(file: Option<(PathBuf, Clouds)>, name: &str) -> Entry {
    file.and_then(|(_, mut clouds)| clouds.remove(name)?).unwrap_or_default()
}

/// The file that `variable` names, or else the first of this name in the usual folders.
fn read(stem: &str, variable: &str) -> anyhow::Result<Option<(PathBuf, Clouds)>> {
    let xdg = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let own = xdg.into_iter().chain(std::env::home_dir().map(|home| home.join(".config")));
    let folders = [PathBuf::new()]
        .into_iter()
        .chain(own.chain(["/etc".into()]).map(|it| it.join("openstack")));
    let mut usual = folders
        .flat_map(|folder| ["yaml", "yml", "json"].map(|it| folder.join(format!("{stem}.{it}"))));
    let named = std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let Some(path) = named.or_else(|| usual.find(|path| path.is_file())) else { return Ok(None) };

    let bytes = std::fs::read(&path).map_err(|error| error.to_string());
    let files = bytes.and_then(|bytes| yaml::documents::<File>(&bytes));
    let files = files.map_err(|error| anyhow!("{}: {error}", path.display()))?;
    Ok(Some((path, files.into_iter().flat_map(|file| file.clouds).collect())))
}
