//! What a hold needs to know of the identity that it is for.

use jiff::Timestamp;

use super::{Error, Identities};
use crate::domain::identity::Identity;
use crate::domain::units::earlier;
use crate::domain::usage::{OVERLAP, Sighting};

impl Identities {
    /// An identity's servers, with those that were deleted since about `since`.
    pub async fn servers(
        &self,
        record: Identity,
        since: Timestamp,
    ) -> Result<Vec<Sighting>, Error> {
        let Some(project_id) = record.project_id.clone() else { return Ok(Vec::new()) };
        let records = self.job(record).await?.tenancy.server_records(&project_id);
        Ok(records.list(earlier(since, OVERLAP)).await?)
    }
}
