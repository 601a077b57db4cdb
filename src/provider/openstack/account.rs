//! The login that regiond uses in a cloud.

use secrecy::{ExposeSecret, SecretString};

use crate::domain::text::fingerprint;
use crate::manifest::SecretData;
use crate::support::tls::ClientCertificate;

/// The service account that manages a cloud's domain.
#[derive(Clone, Debug)]
pub struct Account {
    pub domain_id: String,
    pub user_id: String,
    pub password: SecretString,
    pub project_id: Option<String>,
    pub certificate: Option<ClientCertificate>,
}

impl Account {
    /// An error completes a sentence that starts with the Secret's name.
    pub fn from_secret(secret: &SecretData) -> Result<Self, String> {
        let required = |key| {
            secret.get(key)?.ok_or_else(|| {
                format!("has no {key}; it needs the keys domain-id, user-id and password")
            })
        };
        let certificate = match (secret.get("tls.crt")?, secret.get("tls.key")?) {
            (None, None) => None,
            (Some(pem), Some(key)) => {
                Some(ClientCertificate { certificate: pem.into(), key: key.into() })
            }
            _ => return Err("has only one of tls.crt and tls.key; add the other".to_owned()),
        };
        Ok(Self {
            certificate,
            domain_id: required("domain-id")?.trim().to_owned(),
            user_id: required("user-id")?.trim().to_owned(),
            // `echo` and editors add a newline. Trying with and without it could lock the account.
            password: required("password")?.trim_end_matches(['\r', '\n']).into(),
            project_id: secret.get("project-id")?.map(|id| id.trim().to_owned()),
        })
    }

    /// Tells accounts apart in memory. It covers the password, so it is never shown or stored.
    pub fn fingerprint(&self) -> String {
        let project = self.project_id.as_deref().unwrap_or_default();
        let certificate =
            self.certificate.as_ref().map(ClientCertificate::fingerprint).unwrap_or_default();
        fingerprint([
            &self.domain_id,
            &self.user_id,
            self.password.expose_secret(),
            project,
            &certificate,
        ])
    }
}
