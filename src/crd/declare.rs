//! Turns a Region manifest and its Secret into a [`Declaration`]. This never fails: a bad Region
//! is still declared, so that the API can say what is wrong with it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::region::{RegionSpec, SecretRef};
use super::{DESCRIPTION_ANNOTATION, NAME_LABEL, SecretData, settings, unknown_fields};
use crate::domain::access::Audience;
use crate::domain::region::{Account, Declaration, Meta};
use crate::domain::text::{excerpt, fingerprint, is_plain_name};

/// Checks a Region. `first_seen` stands in for a missing `creationTimestamp`.
pub fn declare(
    manifest: &Value,
    first_seen: Timestamp,
    find_secret: impl FnOnce(&SecretRef) -> Result<SecretData, String>,
) -> Declaration {
    let (metadata, raw) = (&manifest["metadata"], &manifest["spec"]);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let id = text(&metadata["name"]).unwrap_or_default();

    let unknown = unknown_fields::find(manifest);
    let mut warnings = unknown.warnings;
    let spec = check_id(&id).and_then(|()| match unknown.errors.as_slice() {
        [] => parse(raw).map_err(|error| [&[error], &warnings[..]].concat().join("; ")),
        errors => Err(errors.join("; ")),
    });
    let openstack = spec.as_ref().map_err(String::clone).and_then(|spec| {
        spec.openstack.as_ref().ok_or_else(|| "spec.openstack is missing; add it".to_owned())
    });
    let settings = openstack.and_then(|it| settings::check(it, &mut warnings));
    // Read by itself, so that a password can still be changed while something else is wrong.
    let secret = SecretRef::deserialize(&raw["openstack"]["serviceAccountSecret"]);
    let account =
        secret.map_err(|_| "serviceAccountSecret needs a name".to_owned()).and_then(|secret| {
            find_secret(&secret)?.account().map_err(|why| format!("Secret {:?} {why}", secret.name))
        });

    let meta = Meta {
        name: text(&metadata["labels"][NAME_LABEL]).unwrap_or_else(|| id.clone()),
        description: text(&metadata["annotations"][DESCRIPTION_ANNOTATION]),
        created: text(&metadata["creationTimestamp"])
            .and_then(|time| time.parse().ok())
            .unwrap_or(first_seen),
        audience: match spec.map(|spec| spec.security.organizations) {
            Ok(None) => Audience::Everyone,
            Ok(Some(all)) => Audience::Organizations(all.into_iter().map(|it| it.id).collect()),
            Err(error) if mentions_security(&format!("{raw} {error}")) => Audience::ADMINS,
            Err(_) => Audience::Everyone,
        },
        deleting: metadata["deletionTimestamp"].is_string(),
        id,
    };
    let trust = ["/openstack/endpoint", "/openstack/image", "/security"];
    let trust = trust.map(|path| raw.pointer(path).map(Value::to_string).unwrap_or_default());
    Declaration {
        revision: fingerprint([
            format!("{meta:?} {} {raw} {:?} {warnings:?}", metadata["generation"], unknown.errors),
            account.as_ref().map_or_else(String::clone, Account::fingerprint),
        ]),
        trust_revision: fingerprint(trust.iter().chain(&unknown.errors)),
        generation: metadata["generation"].as_i64(),
        meta,
        settings: settings.map(Arc::new),
        account,
        warnings,
    }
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

fn parse(raw: &Value) -> Result<RegionSpec, String> {
    if raw.is_null() {
        return Err("spec is missing; add it".to_owned());
    }
    serde_path_to_error::deserialize(without_nulls(raw)).map_err(|error| {
        let (path, cause) = (
            format!("spec.{}", error.path()),
            excerpt(&without_strings(&error.inner().to_string())),
        );
        let mend = if cause.ends_with("expected a string") { "; put it in quotes" } else { "" };
        format!("{}: {cause}{mend}", path.trim_end_matches('.'))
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
