//! Turns a Region manifest and its Secret into a [`Declaration`]. This never fails: a bad Region
//! is still declared, so that the API can say what is wrong with it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::region::{Organization, RegionSpec, SecretRef, Security, SharingRules};
use super::{DESCRIPTION_ANNOTATION, NAME_LABEL, SecretData, unknown_fields};
use crate::domain::access::Audience;
use crate::domain::peer::Sharing;
use crate::domain::region::{Credentials, Declaration, Meta, Provider, Rules};
use crate::domain::taint::MAX_TAINTS;
use crate::domain::text::{excerpt, fingerprint, is_plain_name, is_private};
use crate::provider::kubernetes::{self, kubeconfig};
use crate::provider::openstack;

/// Checks a Region. `first_seen` stands in for a missing `creationTimestamp`.
pub fn declare(
    manifest: &Value,
    first_seen: Timestamp,
    find_secret: impl FnOnce(&SecretRef) -> Result<SecretData, String>,
) -> Declaration {
    let (metadata, raw) = (&manifest["metadata"], &manifest["spec"]);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let id = text(&metadata["name"]).unwrap_or_default();

    let unknown = unknown_fields::find::<RegionSpec>(manifest);
    let mut warnings = unknown.warnings;
    let spec = check_id(&id).and_then(|()| match unknown.errors.as_slice() {
        [] => {
            parse::<RegionSpec>(raw).map_err(|error| [&[error], &warnings[..]].concat().join("; "))
        }
        errors => Err(errors.join("; ")),
    });
    let rules = spec.as_ref().map_err(String::clone).and_then(|spec| rules(spec, &mut warnings));
    // Read by themselves, so that a password can still be changed while something else is wrong.
    // Where the provider is not valid, `rules` says so, and the section shows what was meant.
    let meant =
        if raw["kubernetes"].is_object() { Provider::Kubernetes } else { Provider::OpenStack };
    let provider = Provider::deserialize(&raw["provider"]).unwrap_or(meant);
    let credentials = credentials(provider, raw, find_secret);
    if let Ok(Credentials::Kubernetes(access)) = &credentials
        && (access.skip_tls_verify || !is_private(&access.server))
    {
        warnings
            .push("the cluster's certificate is not verified, so its token can be stolen".into());
    }

    let meta = Meta {
        name: text(&metadata["labels"][NAME_LABEL]).unwrap_or_else(|| id.clone()),
        description: text(&metadata["annotations"][DESCRIPTION_ANNOTATION]),
        created: text(&metadata["creationTimestamp"])
            .and_then(|time| time.parse().ok())
            .unwrap_or(first_seen),
        provider,
        taints: spec.as_ref().map(|spec| spec.taints.clone()).unwrap_or_default(),
        sharing: spec.as_ref().map(|spec| sharing(&spec.sharing)).unwrap_or_default(),
        audience: match &spec {
            Ok(spec) => audience(&spec.security),
            Err(error) if mentions_security(&format!("{raw} {error}")) => Audience::ADMINS,
            Err(_) => Audience::Everyone,
        },
        deleting: metadata["deletionTimestamp"].is_string(),
        id,
    };
    let trust = ["/openstack/endpoint", "/openstack/image", "/security", "/sharing"];
    let trust = trust.map(|path| raw.pointer(path).map(Value::to_string).unwrap_or_default());
    Declaration {
        revision: fingerprint([
            format!("{meta:?} {} {raw} {:?} {warnings:?}", metadata["generation"], unknown.errors),
            credentials.as_ref().map_or_else(String::clone, Credentials::fingerprint),
        ]),
        trust_revision: fingerprint(trust.iter().chain(&unknown.errors)),
        generation: metadata["generation"].as_i64(),
        meta,
        rules,
        credentials,
        warnings,
    }
}

fn rules(spec: &RegionSpec, warnings: &mut Vec<String>) -> Result<Rules, String> {
    if spec.taints.len() > MAX_TAINTS || spec.taints.iter().any(|taint| taint.key.is_empty()) {
        return Err(format!(
            "spec.taints can have up to {MAX_TAINTS} entries, and each needs a key"
        ));
    }
    Ok(match spec.provider {
        Provider::OpenStack => {
            let section = spec.openstack.as_ref().ok_or("spec.openstack is missing; add it")?;
            Rules::OpenStack(Arc::new(openstack::settings::check(section, warnings)?))
        }
        Provider::Kubernetes => {
            let section = spec.kubernetes.as_ref().ok_or("spec.kubernetes is missing; add it")?;
            Rules::Kubernetes(Arc::new(kubernetes::settings::check(section)?))
        }
    })
}

fn credentials(
    provider: Provider,
    raw: &Value,
    find_secret: impl FnOnce(&SecretRef) -> Result<SecretData, String>,
) -> Result<Credentials, String> {
    let (section, field) = match provider {
        Provider::OpenStack => (&raw["openstack"], "serviceAccountSecret"),
        Provider::Kubernetes => (&raw["kubernetes"], "kubeConfigSecret"),
    };
    let named =
        SecretRef::deserialize(&section[field]).map_err(|_| format!("{field} needs a name"))?;
    let secret = find_secret(&named)?;
    let credentials = match provider {
        Provider::OpenStack => secret.account().map(Credentials::OpenStack),
        Provider::Kubernetes => kubeconfig::access(&secret, section).map(Credentials::Kubernetes),
    };
    credentials.map_err(|why| format!("Secret {:?} {why}", named.name))
}

pub(super) fn audience(security: &Security) -> Audience {
    let ids = |all: &Vec<Organization>| all.iter().map(|it| it.id.clone()).collect();
    security.organizations.as_ref().map(ids).map_or(Audience::Everyone, Audience::Organizations)
}

fn sharing(rules: &SharingRules) -> Sharing {
    let SharingRules { peers, max_identities, exclusions } = rules.clone();
    Sharing { peers: peers.into_iter().collect(), max_identities, exclusions }
}

fn check_id(id: &str) -> Result<(), String> {
    if is_plain_name(id) {
        return Ok(());
    }
    Err(format!(
        "metadata.name must be up to 63 lower-case letters, digits, dots and dashes, with a letter \
         or digit at each end; put a display name in the label {NAME_LABEL}"
    ))
}

pub(super) fn parse<Spec: DeserializeOwned>(raw: &Value) -> Result<Spec, String> {
    if raw.is_null() {
        return Err("spec is missing; add it".to_owned());
    }
    serde_path_to_error::deserialize(without_nulls(raw)).map_err(|error| {
        let (path, cause) = (
            format!("spec.{}", error.path()),
            excerpt(&without_strings(&error.inner().to_string())),
        );
        let fix = if cause.ends_with("expected a string") { "; put it in quotes" } else { "" };
        format!("{}: {cause}{fix}", path.trim_end_matches('.'))
    })
}

/// Serde quotes a string that it did not expect, and that can be a pasted private key.
fn without_strings(message: &str) -> String {
    match message.split_once('"').zip(message.rsplit_once('"')) {
        Some(((before, _), (_, after))) => format!("{}{after}", before.trim_end()),
        None => message.to_owned(),
    }
}

/// A section whose lines are all commented out reads as null, and means its default.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// An unreadable Region that may have meant to hide itself stays hidden.
fn mentions_security(text: &str) -> bool {
    let text = text.to_lowercase();
    text.contains("security") || text.contains("organi")
}
