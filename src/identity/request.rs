//! Requests for an identity and for a change to one, checked.

use std::time::Duration;

use super::Error;
use super::credentials::check_in_use;
use crate::domain::access::Caller;
use crate::domain::identity::{Idempotency, Identity, Tag};
use crate::domain::quota::Quotas;
use crate::domain::taint::Toleration;
use crate::domain::text::fingerprint;
use crate::domain::units::parse_duration;
use crate::wire::identity::{IdentityPatch, IdentityRequest, TagRequest};

const LONGEST_NAME: usize = 255;
const LONGEST_TAG_VALUE: usize = 1024;
/// With our own, this stays within the 80 that Keystone allows on a project.
const MAX_TAGS: usize = 64;

/// What a caller wants.
#[derive(Clone, Debug)]
pub struct CreateRequest {
    pub(super) name: Option<String>,
    pub(super) tags: Vec<Tag>,
    pub(super) ttl: Option<Duration>,
    pub(super) purge: bool,
    pub(super) credential_ttl: Option<Duration>,
    pub(super) quotas: Quotas,
    pub(super) tolerations: Vec<Toleration>,
    pub(super) key: Option<String>,
}

/// What a caller wants changed. What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amendment {
    pub(super) name: Option<String>,
    pub(super) tags: Option<Vec<Tag>>,
    pub(super) ttl: Option<Option<Duration>>,
    /// All the identity's quotas are set again, with these in place of their namesakes.
    pub(super) quotas: Option<Quotas>,
}

impl Amendment {
    pub fn new(patch: IdentityPatch) -> Result<Self, Error> {
        patch.name.iter().try_for_each(|name| check_length("name", name, 1, LONGEST_NAME))?;
        Ok(Self {
            name: patch.name,
            tags: patch.tags.map(check_tags).transpose()?,
            ttl: patch.ttl.map(|ttl| parse_ttl("ttl", ttl.as_deref())).transpose()?,
            quotas: patch.quotas.map(Quotas::from),
        })
    }
}

impl CreateRequest {
    pub fn new(request: IdentityRequest, idempotency_key: Option<String>) -> Result<Self, Error> {
        let tags = check_tags(request.tags.unwrap_or_default())?;
        for (field, text) in [("name", &request.name), ("Idempotency-Key", &idempotency_key)] {
            text.iter().try_for_each(|text| check_length(field, text, 1, LONGEST_NAME))?;
        }
        let tolerations = request.tolerations.unwrap_or_default();
        Toleration::check_all(&tolerations).map_err(Error::InvalidRequest)?;
        Ok(Self {
            tolerations,
            name: request.name,
            tags,
            ttl: parse_ttl("ttl", request.ttl.as_deref())?,
            purge: request.purge,
            credential_ttl: parse_ttl("credentialTtl", request.credential_ttl.as_deref())?,
            quotas: request.quotas.map(Quotas::from).unwrap_or_default(),
            key: idempotency_key,
        })
    }

    /// What an edited manifest asks of an identity in use. Its `ttl` goes apart from this, as no
    /// failure here may hold that up.
    pub fn amendment(&self, record: &Identity) -> Option<Amendment> {
        let amendment = Amendment {
            name: self.name.clone().filter(|name| *name != record.name),
            tags: (self.tags != record.tags).then(|| self.tags.clone()),
            ttl: None,
            quotas: Some(self.quotas.unlike(record.quotas)).filter(|quotas| !quotas.is_empty()),
        };
        (check_in_use(record).is_ok() && amendment != Amendment::default()).then_some(amendment)
    }

    /// Covers what the request means, not how its JSON was laid out.
    pub(super) fn idempotency(&self, caller: &Caller, region: &str) -> Option<Idempotency> {
        let Self { name, tags, ttl, purge, credential_ttl, quotas, key, tolerations: _ } = self;
        let meaning = serde_json::json!([region, name, tags, ttl, credential_ttl, quotas]);
        // Stored keys must still match, so a request without `purge` keeps its hash.
        let meaning = [meaning.to_string()].into_iter().chain(purge.then(|| "purge".to_owned()));
        let key =
            fingerprint([caller.name.as_str(), key.as_ref()?].into_iter().chain(caller.hub()));
        Some(Idempotency { key, request: fingerprint(meaning) })
    }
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
