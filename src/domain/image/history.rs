//! Noticing that an advertised image has lost its signature.
//!
//! Such an image looks like any other that was never signed, so only memory can tell them apart.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Coverage, ImagePolicy, RawImage};
use crate::domain::exclusion::{Exclusion, Kind, Reason};
use crate::domain::text::digest;

/// The strongest signature with which each image has been advertised.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SignatureHistory {
    /// By a hash of the ID, which is smaller, and in order.
    strongest: Vec<([u8; 16], Coverage)>,
    /// The IDs of the images that no longer have it.
    pub lost: Vec<String>,
}

impl SignatureHistory {
    /// Takes in a pass over `images`, of which `exclusions` were hidden.
    pub fn after(
        &self,
        policy: &ImagePolicy,
        images: &[RawImage],
        exclusions: &[Exclusion],
    ) -> Self {
        let mut next = Self::default();
        if policy.keys.is_empty() {
            return next;
        }
        let hidden = exclusions.iter().filter(|exclusion| exclusion.kind == Kind::Image);
        let reasons: HashMap<&str, Reason> = hidden.map(|it| (it.id.as_str(), it.reason)).collect();
        for image in images {
            let (key, reason) = (digest([&image.id]), reasons.get(image.id.as_str()));
            let (before, now) = (self.get(key), policy.claimed_coverage(image));
            // One that is denied or deactivated has been dealt with.
            if now < before && matches!(reason, None | Some(Reason::Unsigned)) {
                next.lost.push(image.id.clone());
            }
            let strongest = before.max(now.filter(|_| reason.is_none()));
            next.strongest.extend(strongest.map(|coverage| (key, coverage)));
        }
        next.strongest.sort_unstable();
        next
    }

    fn get(&self, key: [u8; 16]) -> Option<Coverage> {
        let index = self.strongest.binary_search_by_key(&key, |(key, _)| *key).ok()?;
        Some(self.strongest[index].1)
    }
}
