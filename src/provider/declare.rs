//! Turns a Region manifest and its Secret into a [`Declaration`]. This never fails: a bad Region
//! is still declared, so that the API can say what is wrong with it.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use strum::IntoEnumIterator;

use crate::catalog::Declaration;
use crate::domain::access::Audience;
use crate::domain::peer::Sharing;
use crate::domain::region::{Meta, ProviderKind};
use crate::domain::taint::MAX_TAINTS;
use crate::domain::text::is_plain_name;
use crate::manifest::region::{RegionSpec, SecretRef, SharingRules};
use crate::manifest::{
    DESCRIPTION_ANNOTATION, NAME_LABEL, OtherSecrets, SecretData, parse, unknown_fields,
};

/// Checks a Region. `first_seen` stands in for a missing `creationTimestamp`.
pub fn declare(
    manifest: &Value,
    first_seen: Timestamp,
    find_secret: impl Fn(&SecretRef) -> Result<SecretData, String>,
) -> Declaration {
    let (metadata, raw) = (&manifest["metadata"], &manifest["spec"]);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let id = text(&metadata["name"]).unwrap_or_default();
    let provider = provider_of(raw);
    let (driver, section) = (super::driver(provider), &raw[provider.to_string()]);

    let unknown = unknown_fields::find::<RegionSpec>(manifest);
    let mut warnings = unknown.warnings;
    let spec = check_id(&id).and_then(|()| match unknown.errors.as_slice() {
        [] => {
            parse::<RegionSpec>(raw).map_err(|error| [&[error], &warnings[..]].concat().join("; "))
        }
        errors => Err(errors.join("; ")),
    });
    let settings = spec.as_ref().map_err(String::clone).and_then(|spec| {
        check_taints(spec)?;
        driver.settings(spec, &mut warnings)
    });

    // The Secret is read by itself, so that a password can be changed while the spec is wrong.
    let named_by = |field: &str| {
        let named = SecretRef::deserialize(&section[field]);
        let named = named.map_err(|_| format!("{field} needs a name"))?;
        Ok((find_secret(&named)?, named.name))
    };
    let secret = named_by(driver.secret_field());
    let given = driver.other_secret_fields().iter().filter(|field| !section[**field].is_null());
    let others: OtherSecrets = given.map(|field| (*field, named_by(field))).collect();
    let credentials = secret.as_ref().map_err(String::clone).and_then(|(data, name)| {
        let credentials = driver.credentials(data, &others, section, &mut warnings);
        credentials.map_err(|why| format!("Secret {name:?} {why}"))
    });

    let meta = Meta {
        name: text(&metadata["labels"][NAME_LABEL]).unwrap_or_else(|| id.clone()),
        description: text(&metadata["annotations"][DESCRIPTION_ANNOTATION]),
        created: Timestamp::deserialize(&metadata["creationTimestamp"]).unwrap_or(first_seen),
        provider,
        capabilities: driver.capabilities(),
        taints: spec.as_ref().map(|spec| spec.taints.clone()).unwrap_or_default(),
        sharing: spec.as_ref().map(|spec| sharing(&spec.sharing)).unwrap_or_default(),
        audience: match &spec {
            Ok(spec) => spec.security.audience(),
            Err(_) if unknown_fields::may_limit_audience(manifest) => Audience::ADMINS,
            Err(_) => Audience::Everyone,
        },
        deleting: metadata["deletionTimestamp"].is_string(),
        id,
    };
    let trust = driver.trust_fields().iter().map(|field| &section[field]);
    let trust = trust.chain([&raw["security"], &raw["sharing"]]).cloned();
    Declaration {
        // An unknown field that is an error may be a misspelt safeguard.
        trust: trust.chain(unknown.errors.into_iter().map(Value::from)).collect(),
        generation: metadata["generation"].as_i64(),
        source: (raw.clone(), secret.ok().map(|(data, _)| data), others),
        meta,
        driver,
        settings,
        credentials,
        warnings,
    }
}

/// Where `spec.provider` is not valid, the section that is present shows what was meant.
fn provider_of(spec: &Value) -> ProviderKind {
    let has_section = |kind: &ProviderKind| spec[kind.to_string()].is_object();
    let named = ProviderKind::deserialize(&spec["provider"]).ok();
    named.or_else(|| ProviderKind::iter().find(has_section)).unwrap_or_default()
}

fn check_taints(spec: &RegionSpec) -> Result<(), String> {
    if spec.taints.len() > MAX_TAINTS || spec.taints.iter().any(|taint| taint.key.is_empty()) {
        return Err(format!(
            "spec.taints can have up to {MAX_TAINTS} entries, and each needs a key"
        ));
    }
    Ok(())
}

fn sharing(rules: &SharingRules) -> Sharing {
    let SharingRules { peers, max_identities, exclusions, proxy } = rules.clone();
    Sharing { peers: peers.into_iter().collect(), max_identities, exclusions, proxy }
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
