//! Which regions exist, as far as a caller can tell.

use std::sync::Arc;

use axum::http::StatusCode;

use super::{App, Error};
use crate::catalog::Region;
use crate::domain::access::Caller;
use crate::domain::region::Feature;

impl App {
    /// In order of ID.
    pub(super) fn regions(&self, caller: &Caller) -> Vec<Arc<Region>> {
        let mut regions = self.catalog.all();
        regions.retain(|region| caller.sees(&region.meta));
        regions
    }

    /// A region that is hidden from the caller is answered exactly like one that does not exist.
    pub(super) fn region(&self, caller: &Caller, id: &str) -> Result<Arc<Region>, Error> {
        let find = || self.catalog.get(id).filter(|region| caller.sees(&region.meta));
        if let Some(region) = find() {
            return Ok(region);
        }
        if let Some(outage) = self.peers.behind(caller, id).and_then(|(peer, _)| peer.outage()) {
            return Err(outage.into());
        }
        // An outage may have ended since the first look.
        find().ok_or_else(|| {
            Error::new(StatusCode::NOT_FOUND, "no such region; GET /api/v1/regions lists them")
        })
    }

    /// Like [`App::region`], but one that is removed, or no longer offered to a hub, lives on for
    /// callers that have identities in it. Returns whether the Region is still there.
    pub(super) async fn region_or_remains(&self, caller: &Caller, id: &str) -> Result<bool, Error> {
        let cloud = self.catalog.own(id).filter(|it| it.has(Feature::Identities));
        let is_withdrawn =
            cloud.as_ref().is_none_or(|it| caller.via.is_some() && !caller.sees(&it.meta));
        if is_withdrawn && !self.identities.list(caller, id).await?.is_empty() {
            return Ok(cloud.is_some());
        }
        self.region(caller, id)?.require(Feature::Identities)?;
        Ok(true)
    }
}
