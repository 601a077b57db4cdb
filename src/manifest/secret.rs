//! Reading Secrets. No message here quotes a value.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::domain::text::decode_base64_text;

const KEYS: [&str; 11] = [
    "domain-id",
    "user-id",
    "password",
    "project-id",
    "tls.crt",
    "tls.key",
    "kubeconfig",
    "token",
    "caBundle",
    "ca.crt",
    "headers",
];

/// The keys of a Secret that we read, each with its text or with what is wrong with it.
#[derive(Clone, Debug, Default)]
pub struct SecretData(BTreeMap<&'static str, Result<SecretString, &'static str>>);

impl SecretData {
    /// Reads `data` and `stringData` from a manifest. As in Kubernetes, `stringData` wins.
    pub fn from_manifest(manifest: &Value) -> Self {
        const NOT_TEXT: &str = "is not a string; put it in quotes";
        const NOT_BASE64: &str = "is not base64 of text; encode it, or move it to stringData";
        let mut keys = BTreeMap::new();
        for section in ["data", "stringData"] {
            for key in KEYS {
                let Some(value) = manifest[section].get(key) else { continue };
                let text = value.as_str().ok_or(NOT_TEXT).and_then(|text| match section {
                    "data" => decode_base64_text(text).ok_or(NOT_BASE64),
                    _ => Ok(text.to_owned()),
                });
                keys.insert(key, text.map(SecretString::from));
            }
        }
        Self(keys)
    }

    pub fn get(&self, key: &str) -> Result<Option<&str>, String> {
        match self.0.get(key) {
            Some(Err(fault)) => Err(format!("has a {key} that {fault}")),
            Some(Ok(text)) => Ok(Some(text.expose_secret()).filter(|it| !it.trim().is_empty())),
            None => Ok(None),
        }
    }

    /// The key `token`, which must be fit for a header.
    pub fn token(&self) -> Result<SecretString, String> {
        match self.get("token")?.map(str::trim) {
            Some(token) if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
            _ => Err("needs the key token, with the token and nothing else".to_owned()),
        }
    }
}

/// The further Secrets that a Region names, by the field that names each. Each comes with its name.
pub type OtherSecrets = BTreeMap<&'static str, Result<(SecretData, String), String>>;

impl PartialEq for SecretData {
    fn eq(&self, other: &Self) -> bool {
        KEYS.iter().all(|key| self.get(key) == other.get(key))
    }
}
