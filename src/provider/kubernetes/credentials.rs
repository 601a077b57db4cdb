//! All that a cluster's Secrets say. No message quotes one.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use secrecy::SecretString;
use serde_json::Value;

use super::capacity::ClusterAccess;
use super::kubeconfig;
use crate::manifest::{OtherSecrets, SecretData};

pub const IMPERSONATOR: &str = "impersonatorSecret";
pub const PROXY_HEADERS: &str = "proxyHeaderSecret";
const MAX_HEADERS: usize = 64;

pub struct Credentials {
    pub access: ClusterAccess,
    /// The token for the cluster proxy. A fault in it stops nothing else.
    pub impersonator: Option<Result<SecretString, String>>,
}

/// An error goes on from the name of `secret`.
pub fn read(
    secret: &SecretData,
    others: &OtherSecrets,
    section: &Value,
) -> Result<Credentials, String> {
    let mut access = kubeconfig::access(secret, section)?;
    if let Some(headers) = read_other(others, PROXY_HEADERS, proxy_headers) {
        let has_http_proxy = access.proxy_scheme().is_some_and(|it| it.starts_with("http"));
        let headers = headers.and_then(|headers| match has_http_proxy {
            true => Ok(headers),
            false => Err("it needs an http or https proxyURL".to_owned()),
        });
        access.proxy_headers =
            headers.map_err(|why| format!("waits for {PROXY_HEADERS}: {why}"))?;
    }
    Ok(Credentials { access, impersonator: read_other(others, IMPERSONATOR, SecretData::token) })
}

fn read_other<T>(
    others: &OtherSecrets,
    field: &str,
    read: impl FnOnce(&SecretData) -> Result<T, String>,
) -> Option<Result<T, String>> {
    let found = others.get(field)?.as_ref().map_err(String::clone);
    Some(found.and_then(|(data, name)| read(data).map_err(|why| format!("Secret {name:?} {why}"))))
}

fn proxy_headers(secret: &SecretData) -> Result<HeaderMap, String> {
    let text =
        secret.get("headers")?.ok_or("needs the key headers, with lines like Name: value")?;
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        let mut value = HeaderValue::from_str(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((name.trim().parse::<HeaderName>().ok()?, value))
    };
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let headers = lines.map(|(number, line)| {
        header(line).ok_or(format!("has headers whose line {number} is not like Name: value"))
    });
    match text.lines().count() {
        0..=MAX_HEADERS => headers.collect(),
        _ => Err(format!("has over {MAX_HEADERS} lines of headers")),
    }
}
