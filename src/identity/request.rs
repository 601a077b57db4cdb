//! Requests for an identity and for a change to one, checked.

use std::time::Duration;

use super::Error;
use super::credentials::check_in_use;
use crate::domain::access::Caller;
use crate::domain::gpu_quota::GpuQuota;
use crate::domain::identity::{Idempotency, Identity, Tag};
use crate::domain::quota::{IdentityQuotas, Quotas};
use crate::domain::taint::Toleration;
use crate::domain::text::fingerprint;
use crate::domain::units::parse_duration;
use crate::wire::identity::{IdentityPatch, IdentityRequest, QuotaRequest, TagRequest};

const LONGEST_NAME: usize = 255;
const LONGEST_TAG_VALUE: usize = 1024;
/// With our own, this stays within the 80 that Keystone allows on a project.
const MAX_TAGS: usize = 64;

/// What a caller wants.
#[derive(Clone, Debug)]
pub struct CreateRequest {
    pub(super) name: Option<String>,
    pub(super) organization: Option<String>,
    /// The ID of a project.
    pub(super) adopt: Option<String>,
    pub(super) tags: Vec<Tag>,
    pub(super) ttl: Option<Duration>,
    pub(super) purge: bool,
    pub(super) credential_ttl: Option<Duration>,
    pub(super) quotas: Quotas,
    pub(super) gpus: Option<GpuQuota>,
    pub(super) tolerations: Vec<Toleration>,
    pub(super) key: Option<String>,
}

/// What a caller wants changed. What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amendment {
    pub(super) name: Option<String>,
    pub(super) organization: Option<Option<String>>,
    pub(super) tags: Option<Vec<Tag>>,
    pub(super) ttl: Option<Option<Duration>>,
    /// All the identity's quotas are set again, with these in place of their namesakes.
    pub(super) quotas: Option<Quotas>,
    /// Only with `quotas`.
    pub(super) gpus: Option<GpuQuota>,
}

impl Amendment {
    pub fn new(patch: IdentityPatch) -> Result<Self, Error> {
        patch.name.iter().try_for_each(|name| check_length("name", name, 1, LONGEST_NAME))?;
        patch
            .organization
            .iter()
            .flatten()
            .try_for_each(|name| check_length("organization", name, 1, LONGEST_NAME))?;
        let (quotas, gpus) = patch.quotas.map(split).unzip();
        Ok(Self {
            name: patch.name,
            organization: patch.organization,
            tags: patch.tags.map(check_tags).transpose()?,
            ttl: patch.ttl.map(|ttl| parse_ttl("ttl", ttl.as_deref())).transpose()?,
            quotas,
            gpus: gpus.flatten(),
        })
    }
}

impl CreateRequest {
    pub fn new(request: IdentityRequest, idempotency_key: Option<String>) -> Result<Self, Error> {
        let tags = check_tags(request.tags.unwrap_or_default())?;
        for (field, text) in [
            ("name", &request.name),
            ("organization", &request.organization),
            ("Idempotency-Key", &idempotency_key),
        ] {
            text.iter().try_for_each(|text| check_length(field, text, 1, LONGEST_NAME))?;
        }
        let tolerations = request.tolerations.unwrap_or_default();
        Toleration::check_all(&tolerations).map_err(Error::InvalidRequest)?;
        let is_id = |id: &String| {
            (1..=64).contains(&id.len())
                && id.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        if !request.adopt.iter().all(is_id) {
            return Err(Error::InvalidRequest(
                "adopt must be the ID of a project, not its name".to_owned(),
            ));
        }
        let (quotas, gpus) = request.quotas.map(split).unwrap_or_default();
        Ok(Self {
            tolerations,
            organization: request.organization,
            adopt: request.adopt,
            name: request.name,
            tags,
            ttl: parse_ttl("ttl", request.ttl.as_deref())?,
            purge: request.purge,
            credential_ttl: parse_ttl("credentialTtl", request.credential_ttl.as_deref())?,
            quotas,
            gpus,
            key: idempotency_key,
        })
    }

    /// What an edited manifest asks of an identity in use. Its `ttl` goes apart from this, as no
    /// failure here may hold that up.
    pub fn amendment(&self, record: &Identity) -> Option<Amendment> {
        let is_granted =
            |asked: &GpuQuota| record.gpus.quota.as_ref().is_some_and(|it| asked.is_met_by(it));
        let organization =
            (self.organization != record.organization).then(|| self.organization.clone());
        let gpus = self.gpus.clone().filter(|asked| !is_granted(asked));
        let amendment = Amendment {
            organization,
            name: self.name.clone().filter(|name| *name != record.name),
            tags: (self.tags != record.tags).then(|| self.tags.clone()),
            ttl: None,
            quotas: Some(self.quotas.unlike(record.quotas))
                .filter(|quotas| !quotas.is_empty() || gpus.is_some()),
            gpus,
        };
        (check_in_use(record).is_ok() && amendment != Amendment::default()).then_some(amendment)
    }

    /// Covers what the request means, not how its JSON was laid out.
    pub(super) fn idempotency(&self, caller: &Caller, region: &str) -> Option<Idempotency> {
        let Self {
            name,
            organization,
            adopt,
            tags,
            ttl,
            purge,
            credential_ttl,
            quotas,
            gpus,
            key,
            tolerations: _,
        } = self;
        let meaning = serde_json::json!([region, name, tags, ttl, credential_ttl, quotas]);
        // Stored keys must still match, so a request without these keeps its hash.
        let more = [
            purge.then(|| "purge".to_owned()),
            organization.as_ref().map(|name| format!("organization {name}")),
            adopt.as_ref().map(|id| format!("adopt {id}")),
            gpus.as_ref().map(|quota| format!("gpus {}", serde_json::json!(quota))),
        ];
        let request = fingerprint([Some(meaning.to_string())].into_iter().chain(more).flatten());
        Some(Idempotency { key: hash_key(&caller.name, key.as_ref()?, caller.hub()), request })
    }
}

/// An `Idempotency-Key` as it is stored. `hub` is the user name of the hub that the caller comes through.
pub fn hash_key(caller: &str, key: &str, hub: Option<&str>) -> String {
    fingerprint([caller, key].into_iter().chain(hub))
}

fn split(request: QuotaRequest) -> (Quotas, Option<GpuQuota>) {
    IdentityQuotas::from(request).split()
}

/// Reads an optional lifetime from a request.
pub fn parse_ttl(field: &str, text: Option<&str>) -> Result<Option<Duration>, Error> {
    let parsed = text.map(parse_duration).transpose();
    parsed.map_err(|error| Error::InvalidRequest(format!("{field}: {error}")))
}

fn check_tags(tags: Vec<TagRequest>) -> Result<Vec<Tag>, Error> {
    if tags.len() > MAX_TAGS {
        return Err(Error::InvalidRequest(format!("give at most {MAX_TAGS} tags")));
    }
    for TagRequest { name, value } in &tags {
        check_length("a tag's name", name, 1, LONGEST_NAME)?;
        check_length("a tag's value", value, 0, LONGEST_TAG_VALUE)?;
    }
    Ok(tags.into_iter().map(Tag::from).collect())
}

fn check_length(field: &str, text: &str, least: usize, most: usize) -> Result<(), Error> {
    if (least..=most).contains(&text.chars().count()) {
        return Ok(());
    }
    Err(Error::InvalidRequest(format!("{field} must have {least} to {most} characters")))
}
