//! The files that carry a credential to a workload.

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use crate::domain::identity::CLOUD_NAME;

/// What a client needs to log in with an application credential.
pub struct ClientConfig<'a> {
    pub auth_url: &'a Url,
    pub region: Option<&'a str>,
    pub interface: &'a str,
    pub id: &'a str,
    pub secret: &'a SecretString,
    pub has_ca: bool,
    pub has_load_balancers: bool,
    pub external_network_id: Option<&'a str>,
}

impl ClientConfig<'_> {
    /// It names no project or domain: with either, Keystone refuses an application credential.
    /// Python's clients read `interface`, and Cluster API only `endpoint_type`.
    pub fn clouds_yaml(&self) -> SecretString {
        let region = self.region.map(|name| format!("    region_name: {}\n", quoted(name)));
        let interface = quoted(self.interface);
        format!(
            "clouds:
  {CLOUD_NAME}:
    auth_type: v3applicationcredential
    auth:
      auth_url: {}
      application_credential_id: {}
      application_credential_secret: {}
{}    interface: {interface}
    endpoint_type: {interface}
    identity_api_version: \"3\"
",
            quoted(self.auth_url.as_str()),
            quoted(self.id),
            quoted(self.secret.expose_secret()),
            region.unwrap_or_default(),
        )
        .into()
    }

    /// The cloud controller manager mounts its Secret at `/etc/config`, with `cacert` beside this.
    pub fn cloud_conf(&self) -> SecretString {
        let global = [
            ("auth-url", Some(self.auth_url.as_str())),
            ("application-credential-id", Some(self.id)),
            ("application-credential-secret", Some(self.secret.expose_secret())),
            ("region", self.region),
            ("os-endpoint-type", Some(self.interface)),
            ("ca-file", self.has_ca.then_some("/etc/config/cacert")),
        ];
        // Unless it is told otherwise, it exits without Octavia, and takes the first external network.
        let balancers = match self.has_load_balancers {
            true => lines(&[("floating-network-id", self.external_network_id)]),
            false => "enabled=false\n".to_owned(),
        };
        format!("[Global]\n{}\n[LoadBalancer]\n{balancers}", lines(&global)).into()
    }
}

fn lines(settings: &[(&str, Option<&str>)]) -> String {
    settings
        .iter()
        .filter_map(|&(key, value)| Some(format!("{key}={}\n", quoted(value?))))
        .collect()
}

/// Always quoted, since YAML readers differ on whether an ID such as `12e34` is a number.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reader_finds_the_settings_that_it_needs() {
        let (auth_url, secret) = ("https://keystone.example/v3".parse().unwrap(), "s".into());
        let mut config = ClientConfig {
            auth_url: &auth_url,
            region: None,
            interface: "internal",
            id: "12e34",
            secret: &secret,
            has_ca: false,
            has_load_balancers: true,
            external_network_id: Some("net"),
        };
        let clouds: Value = serde_saphyr::from_str(config.clouds_yaml().expose_secret()).unwrap();
        for key in ["interface", "endpoint_type"] {
            assert_eq!(clouds["clouds"][CLOUD_NAME][key], "internal");
        }
        let ends_with =
            |config: &ClientConfig, end| config.cloud_conf().expose_secret().ends_with(end);
        assert!(ends_with(&config, "\n[LoadBalancer]\nfloating-network-id=\"net\"\n"));
        config.has_load_balancers = false;
        assert!(ends_with(&config, "\n[LoadBalancer]\nenabled=false\n"));
    }
}
