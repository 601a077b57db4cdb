//! Finds one cloud's settings as the `openstack` client does. No message quotes a secret.
//!
//! Each of these overrides those before it: the cloud's profile in clouds-public.yaml, clouds.yaml,
//! secure.yaml, the `values` of the chosen region, and the `OS_*` variables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::domain::text::{enumerate, excerpt};
use crate::support::yaml;

/// By their names in clouds.yaml.
pub type Settings = BTreeMap<String, String>;

/// The services whose own settings, such as `image_endpoint_override`, would change what we call.
pub const SERVICES: [&str; 5] = ["compute", "identity", "image", "network", "placement"];
/// The starts of the settings that bear on a login.
const LOGIN: [&str; 23] = [
    "domain_",
    "project_",
    "token",
    "application_credential_",
    "auth_",
    "cacert",
    "cert",
    "cloud",
    "default_domain",
    "endpoint",
    "insecure",
    "interface",
    "key",
    "passcode",
    "password",
    "profile",
    "region_name",
    "system_scope",
    "trust_id",
    "url",
    "user_",
    "username",
    "verify",
];

#[derive(Deserialize)]
struct File {
    #[serde(default, alias = "public-clouds")]
    clouds: Clouds,
}

type Clouds = BTreeMap<String, Option<Entry>>;

/// One cloud in one file.
#[derive(Default)]
struct Entry {
    top: Settings,
    auth: Settings,
    regions: Vec<Region>,
}

/// An item of `regions`: a name alone, or a name with `values`.
#[derive(Default)]
struct Region {
    name: String,
    values: Entry,
}

/// The settings of the cloud with this name, or else those of the variables alone.
pub fn find(name: Option<&str>) -> anyhow::Result<Settings> {
    let variables = std::env::vars_os().filter_map(|(key, value)| {
        // An openrc saved on Windows leaves a carriage return on every value.
        let value = value.to_str()?.trim_end_matches('\r').to_owned();
        Some((canonical(key.to_str()?.strip_prefix("OS_")?), value))
    });
    let variables: Settings = variables.filter(|(_, value)| !value.is_empty()).collect();
    let mut entry = match name {
        Some(name) => from_files(name)?.in_region(variables.get("region_name"))?,
        None if variables.contains_key("auth_url") => Entry::default(),
        None => {
            bail!("no cloud is named; give --os-cloud NAME from clouds.yaml, or source an openrc")
        }
    };
    entry.top.extend(variables);

    // In the client, what stands beside `auth` overrides what is in it.
    let mut top = entry.auth;
    top.extend(entry.top);
    if let Some(url) = top.get("auth_url") {
        let fill = |url: String, (key, value): (&String, &String)| {
            url.replace(&format!("{{{key}}}"), value)
        };
        let public =
            top.iter().filter(|(key, _)| ["region_name", "interface"].contains(&key.as_str()));
        let url = public.fold(url.clone(), fill);
        anyhow::ensure!(
            !url.contains('{'),
            "auth_url has a placeholder that cannot be filled in; set region_name, or write the URL out"
        );
        top.insert("auth_url".to_owned(), url);
    }
    Ok(top)
}

/// A project was once called a tenant.
fn canonical(key: &str) -> String {
    key.to_lowercase().replace('-', "_").replace("tenant_", "project_")
}

fn from_files(name: &str) -> anyhow::Result<Entry> {
    let found = read("clouds", "OS_CLIENT_CONFIG_FILE")?;
    let (path, mut clouds) =
        found.context("no clouds.yaml is here, in ~/.config/openstack or in /etc/openstack")?;
    let entry = clouds.remove(name).with_context(|| {
        let names = enumerate(&Vec::from_iter(clouds.keys()));
        format!("{} has no cloud {name:?}; it has: {names}", path.display())
    })?;
    let entry_in = |stem, variable, name: &str| {
        anyhow::Ok(read(stem, variable)?.and_then(|(_, mut clouds)| clouds.remove(name)?))
    };
    let secure = entry_in("secure", "OS_CLIENT_SECURE_FILE", name)?;
    let mut entry = entry.unwrap_or_default().with(secure.unwrap_or_default());
    let Some(profile) = entry.top.remove("profile").or(entry.top.remove("cloud")) else {
        return Ok(entry);
    };
    let shared =
        entry_in("clouds-public", "OS_CLIENT_VENDOR_FILE", &profile)?.with_context(|| {
            format!(
                "the cloud {name:?} has the profile {:?}, which no clouds-public.yaml defines. The \
             client's built-in profiles are not supported, so put auth.auth_url in its place",
                excerpt(&profile)
            )
        })?;
    Ok(shared.with(entry))
}

impl Entry {
    fn with(mut self, later: Self) -> Self {
        // A region that the later one names alone replaces the earlier one's list.
        if !later.regions.is_empty() || later.top.contains_key("region_name") {
            let chosen = later.top.get("region_name").filter(|_| later.regions.is_empty());
            self.regions.retain(|region| Some(&region.name) == chosen);
            self.regions.extend(later.regions);
        }
        self.top.extend(later.top);
        self.auth.extend(later.auth);
        self
    }

    /// Applies the region that is asked for, or else the first.
    fn in_region(mut self, wanted: Option<&String>) -> anyhow::Result<Self> {
        let mut regions = std::mem::take(&mut self.regions);
        if regions.is_empty() {
            let names = self.top.get("region_name").into_iter().flat_map(|list| list.split(','));
            regions.extend(names.map(|name| Region { name: name.to_owned(), ..Region::default() }));
        }
        let names = Vec::from_iter(regions.iter().map(|region| region.name.clone()));
        match regions.into_iter().find(|region| wanted.is_none_or(|name| *name == region.name)) {
            Some(Region { name, mut values }) => {
                values.top.insert("region_name".to_owned(), name);
                Ok(self.with(values))
            }
            None if names.len() <= 1 => Ok(self),
            None => {
                bail!("OS_REGION_NAME is none of the regions in clouds.yaml: {}", enumerate(&names))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

/// Values are read as the text that was typed, so that a password such as `0123` stays whole.
/// Settings that have no bearing on a login may have any shape.
impl<'de> Visitor<'de> for Entry {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a cloud's settings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let key = canonical(&key);
            let is_text = LOGIN.iter().any(|start| key.starts_with(start))
                || key.split_once('_').is_some_and(|(service, _)| SERVICES.contains(&service));
            match key.as_str() {
                "auth" => self.auth = map.next_value::<Option<Self>>()?.unwrap_or_default().top,
                "regions" => self.regions = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "auth_methods" => {
                    map.next_value::<IgnoredAny>()?;
                    self.top.insert(key, "a list".to_owned());
                }
                _ if is_text && !key.ends_with("_codes") && !key.ends_with("_properties") => {
                    self.top.extend(map.next_value::<Option<String>>()?.map(|value| (key, value)));
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Region {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Region {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a region's name, or its name and values")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self, E> {
        Ok(Self { name: name.to_owned(), ..self })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "name" => self.name = map.next_value()?,
                "values" => self.values = map.next_value::<Option<_>>()?.unwrap_or_default(),
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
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
