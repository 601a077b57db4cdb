//! Reading identities, one or many.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use super::{Error, Identities};
use crate::api::identity::PageQuery;
use crate::domain::access::Caller;
use crate::domain::identity::Identity;

/// A place in a list. It holds even if the identity that it was taken from is deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    created: Timestamp,
    id: String,
}

/// Some of a list, and where the rest starts if there is any.
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<Cursor>,
}

impl Identities {
    /// Another caller's identity is reported as unknown.
    pub async fn get(&self, caller: &Caller, region: &str, id: &str) -> Result<Identity, Error> {
        let record = self.store.get(id).await?;
        let visible = record.filter(|it| it.region == region && caller.manages(&it.owner));
        visible.ok_or(Error::UnknownIdentity)
    }

    /// The identities that `caller` manages in a region, oldest first.
    pub async fn list(&self, caller: &Caller, region: &str) -> Result<Vec<Identity>, Error> {
        let mut records = self.store.list(region).await?;
        records.retain(|record| caller.manages(&record.owner));
        records.sort_by(|a, b| order(a).cmp(&order(b)));
        Ok(records)
    }

    /// That list or a part of it. A part comes from memory, so in a cluster it may lag by a moment.
    pub async fn page(
        &self,
        caller: &Caller,
        region: &str,
        query: &PageQuery,
    ) -> Result<Page<Identity>, Error> {
        if query.limit.is_none() && query.after.is_none() {
            return Ok(Page { items: self.list(caller, region).await?, next: None });
        }
        let limit = query.limit.map_or(usize::MAX, |limit| limit.get() as usize);
        let after = query.after.as_deref().map(Cursor::from_str).transpose()?;
        let after = after.as_ref().map(|cursor| (cursor.created, cursor.id.as_str()));
        let mut records = self.store.overview().await?;
        records.retain(|it| {
            Some(order(it)) > after && it.region == region && caller.manages(&it.owner)
        });
        let has_more = records.len() > limit;
        if has_more {
            records.select_nth_unstable_by(limit, |a, b| order(a).cmp(&order(b)));
            records.truncate(limit);
        }
        records.sort_by(|a, b| order(a).cmp(&order(b)));
        let last = records.last().filter(|_| has_more);
        Ok(Page {
            next: last.map(|it| Cursor { created: it.created, id: it.id.clone() }),
            items: records.iter().map(|record| Identity::clone(record)).collect(),
        })
    }
}

fn order(record: &Identity) -> (Timestamp, &str) {
    (record.created, &record.id)
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.created.as_nanosecond(), self.id)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (nanoseconds, id) = text.split_once('_')?;
            let created =
                Timestamp::from_nanosecond(nanoseconds.parse::<i64>().ok()?.into()).ok()?;
            Some(Self { created, id: id.to_owned() })
        };
        let mend = "after is not a place in the list; take it from the Link header of a page";
        parse().ok_or_else(|| Error::InvalidRequest(mend.to_owned()))
    }
}
