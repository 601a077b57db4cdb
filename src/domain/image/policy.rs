//! Which images are trusted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DIGEST_PROPERTIES, Image, RawImage, VERSION_PROPERTIES};
use crate::domain::content;
use crate::domain::exclusion::{Reason, Rejection};
use crate::domain::rule::{self, Rule, Ruling, membership};
use crate::domain::signature::{PublicKey, Verdicts};

/// What a signature covers: the image's ID alone, or also its bytes and advertised properties.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[derive(PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Coverage {
    #[default]
    Id,
    Content,
}

/// A signature that was verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Signature)]
pub struct Verified {
    /// `sha256:` and the hash of the signer's public key in DER form.
    pub key: String,
    /// The stronger of the two, where both are valid.
    pub covers: Coverage,
}

/// A region's rules for images.
#[derive(Clone, Debug)]
pub struct ImagePolicy {
    /// In lower case.
    pub denied_ids: Vec<String>,
    pub visibilities: Vec<String>,
    /// Empty allows every owner.
    pub owners: Vec<String>,
    pub required_properties: Vec<String>,
    /// Empty asks for no signature.
    pub keys: Vec<PublicKey>,
    pub required_coverage: Coverage,
    pub digest_properties: Vec<String>,
    pub version_properties: Vec<String>,
}

impl Default for ImagePolicy {
    fn default() -> Self {
        Self {
            denied_ids: Vec::new(),
            visibilities: vec!["public".to_owned()],
            owners: Vec::new(),
            required_properties: Vec::new(),
            keys: Vec::new(),
            required_coverage: Coverage::Id,
            digest_properties: DIGEST_PROPERTIES.map(String::from).into(),
            version_properties: VERSION_PROPERTIES.map(String::from).into(),
        }
    }
}

const RULES: [Rule<ImagePolicy, RawImage>; 6] = [
    Rule {
        name: "not denied",
        reason: Reason::Denied,
        holds: |policy, raw| !policy.denied_ids.contains(&raw.id.to_lowercase()),
        facts: |policy, raw| {
            membership(&raw.id.to_lowercase(), &policy.denied_ids, "image.deniedIds")
        },
    },
    Rule {
        name: "active",
        reason: Reason::NotActive,
        holds: |_, raw| raw.status == "active",
        facts: |_, raw| format!("its status in Glance is {:?}", raw.status),
    },
    Rule {
        name: "not hidden",
        reason: Reason::Hidden,
        holds: |_, raw| !raw.hidden,
        facts: |_, raw| format!("its os_hidden in Glance is {}", raw.hidden),
    },
    Rule {
        name: "visibility",
        reason: Reason::VisibilityNotAllowed,
        holds: |policy, raw| policy.visibilities.contains(&raw.visibility),
        facts: |policy, raw| {
            membership(&raw.visibility, &policy.visibilities, "image.visibilities")
        },
    },
    Rule {
        name: "owner",
        reason: Reason::OwnerNotAllowed,
        holds: |policy, raw| {
            policy.owners.is_empty()
                || raw.owner.as_ref().is_some_and(|it| policy.owners.contains(it))
        },
        facts: |policy, raw| {
            membership(&raw.owner.clone().unwrap_or_default(), &policy.owners, "image.owners")
        },
    },
    Rule {
        name: "properties",
        reason: Reason::MissingProperty,
        holds: |policy, raw| policy.missing_property(raw).is_none(),
        facts: |policy, raw| match policy.missing_property(raw) {
            Some(name) => format!(
                "it lacks the property {name}; set that on the image, or remove it from image.propertiesInclude"
            ),
            None => "it has every property that image.propertiesInclude lists".to_owned(),
        },
    },
];

impl ImagePolicy {
    /// Stops trusting ID signatures where any owner could choose the ID, and says so.
    pub fn make_safe(&mut self) -> Option<&'static str> {
        let accepts_id = !self.keys.is_empty() && self.required_coverage == Coverage::Id;
        let is_public_only = self.visibilities.iter().all(|it| it == "public");
        if !accepts_id || is_public_only || !self.owners.is_empty() {
            return None;
        }
        self.required_coverage = Coverage::Content;
        Some(
            "image.visibilities lets in images that are not public, whose owners can choose their \
             IDs, so a signature of the ID proves nothing, and none is accepted; set image.owners, \
             or image.requiredSignature: content",
        )
    }

    /// Decides on one image. The signature comes last, as it costs the most.
    pub fn judge(&self, raw: &RawImage, verdicts: &Verdicts) -> Result<Image, Rejection> {
        rule::enforce(&RULES, self, raw)?;
        Ok(raw.describe(&self.version_properties, self.check_signature(raw, verdicts)?))
    }

    /// Every step of [`ImagePolicy::judge`].
    pub fn explain(&self, raw: &RawImage) -> Vec<Ruling> {
        let signature =
            self.check_signature(raw, &Verdicts::default()).map(|verified| match verified {
                Some(Verified { key, covers }) => format!("its {covers} is signed by {key}"),
                None => "the Region has no signing key, so none is checked".to_owned(),
            });
        [rule::explain(&RULES, self, raw), vec![Ruling::new("signature", signature)]].concat()
    }

    /// The one verdict on an image's signatures. `None` if the region asks for none.
    ///
    /// A content signature that is there and wrong means an edit, which no ID signature makes good.
    pub fn check_signature(
        &self,
        raw: &RawImage,
        verdicts: &Verdicts,
    ) -> Result<Option<Verified>, Rejection> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        let accepts_id = self.required_coverage == Coverage::Id;
        if accepts_id && self.claimed_coverage(raw) != Some(Coverage::Content) {
            return self.check_id(raw, verdicts).map(Some);
        }
        let verified = self.check_content(raw, verdicts)?;
        let covered = content::covered(raw);
        let Some(name) = self.version_properties.iter().find(|it| !covered.contains(it.as_str()))
        else {
            return Ok(Some(verified));
        };
        let by_id = accepts_id.then(|| self.check_id(raw, verdicts).ok()).flatten();
        by_id.map(Some).ok_or_else(|| {
            Reason::InvalidSignature.because(format!(
                "its signature does not cover {name}; sign it again with --cover {name}"
            ))
        })
    }

    /// The stronger signature that an image has, whether or not it is valid.
    pub fn claimed_coverage(&self, raw: &RawImage) -> Option<Coverage> {
        match raw.properties.contains_key(content::SIGNATURE_PROPERTY) {
            true => Some(Coverage::Content),
            false => raw.first_property(&self.digest_properties).map(|_| Coverage::Id),
        }
    }

    pub fn check_id(&self, raw: &RawImage, verdicts: &Verdicts) -> Result<Verified, Rejection> {
        let signature = raw.first_property(&self.digest_properties);
        let signature = signature.ok_or_else(|| unsigned(&self.digest_properties.join(" or ")))?;
        let key = verdicts.signer(&self.keys, raw.id.as_bytes(), signature).ok_or_else(|| {
            Reason::InvalidSignature.because(
                "its digest is not a signature of its ID by any of the keys; \
                 sign it again, or add the signer's key to image.signingKeys",
            )
        })?;
        Ok(Verified { key: key.id().to_owned(), covers: Coverage::Id })
    }

    pub fn check_content(
        &self,
        raw: &RawImage,
        verdicts: &Verdicts,
    ) -> Result<Verified, Rejection> {
        let signature = raw.properties.get(content::SIGNATURE_PROPERTY);
        let signature = signature.ok_or_else(|| unsigned(content::SIGNATURE_PROPERTY))?;
        let message = content::message(raw);
        let key = message.and_then(|it| verdicts.signer(&self.keys, it.as_bytes(), signature));
        let key = key.ok_or_else(|| {
            Reason::InvalidSignature.because(
                "its bytes, name or properties are not those that any of the keys signed; \
                 find out who changed them before you sign it again",
            )
        })?;
        Ok(Verified { key: key.id().to_owned(), covers: Coverage::Content })
    }

    fn missing_property(&self, raw: &RawImage) -> Option<&str> {
        self.required_properties
            .iter()
            .map(String::as_str)
            .find(|key| !raw.properties.contains_key(key))
    }
}

fn unsigned(property: &str) -> Rejection {
    Reason::Unsigned
        .because(format!("it has no {property} property; sign it with `regiond image sign`"))
}
