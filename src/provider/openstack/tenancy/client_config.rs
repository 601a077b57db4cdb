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
}

impl ClientConfig<'_> {
    /// It names no project or domain: with either, Keystone refuses an application credential.
    pub fn clouds_yaml(&self) -> SecretString {
        let region = self.region.map(|name| format!("    region_name: {}\n", quoted(name)));
        format!(
            "clouds:
  {CLOUD_NAME}:
    auth_type: v3applicationcredential
    auth:
      auth_url: {}
      application_credential_id: {}
      application_credential_secret: {}
{}    interface: {}
    identity_api_version: \"3\"
",
            quoted(self.auth_url.as_str()),
            quoted(self.id),
            quoted(self.secret.expose_secret()),
            region.unwrap_or_default(),
            quoted(self.interface),
        )
        .into()
    }

    /// The cloud controller manager mounts its Secret at `/etc/config`, with `cacert` beside this.
    pub fn cloud_conf(&self, has_ca: bool) -> SecretString {
        let settings = [
            ("auth-url", Some(self.auth_url.as_str())),
            ("application-credential-id", Some(self.id)),
            ("application-credential-secret", Some(self.secret.expose_secret())),
            ("region", self.region),
            ("os-endpoint-type", Some(self.interface)),
            ("ca-file", has_ca.then_some("/etc/config/cacert")),
        ];
        let lines = settings
            .into_iter()
            .filter_map(|(key, value)| Some(format!("{key}={}\n", quoted(value?))));
        format!("[Global]\n{}", lines.collect::<String>()).into()
    }
}

/// Always quoted, since YAML readers differ on whether an ID such as `12e34` is a number.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
