//! Reading identities, one or many.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use super::{Error, Identities};
use crate::domain::access::Caller;
use crate::domain::identity::Identity;
use crate::domain::text::is_plain_name;
use crate::wire::identity::PageQuery;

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
    pub async fn find(&self, id: &str) -> Result<Option<Identity>, Error> {
        Ok(self.store.get(id).await?)
    }

    /// Another caller's identity is reported as unknown.
    pub async fn get(&self, caller: &Caller, region: &str, id: &str) -> Result<Identity, Error> {
        let record = self.store.get(id).await?;
        let visible = record.filter(|it| it.region == region && caller.manages(it));
        visible.ok_or(Error::UnknownIdentity)
    }

    /// The identities that `caller` manages in a region, oldest first.
    pub async fn list(&self, caller: &Caller, region: &str) -> Result<Vec<Identity>, Error> {
        let mut records = self.store.list(region).await?;
        records.retain(|record| caller.manages(record));
        records.sort_by(|a, b| a.order().cmp(&b.order()));
        Ok(records)
    }

    /// Those of that list that `query` asks for. A page comes from memory, so in a cluster it may lag
    /// by a moment.
    pub async fn page(
        &self,
        caller: &Caller,
        region: &str,
        has_region: bool,
        query: &PageQuery,
    ) -> Result<Page<Identity>, Error> {
        if query.limit.is_none() && query.after.is_none() {
            let mut items = self.list(caller, region).await?;
            items.retain(|record| query.matches(record, has_region));
            return Ok(Page { items, next: None });
        }
        self.page_of(caller, query, |id| (id == region).then_some(has_region)).await
    }

    /// A page over several regions. `has_region` is `None` for a region that is left out, and
    /// otherwise says whether its Region still exists.
    pub async fn page_of(
        &self,
        caller: &Caller,
        query: &PageQuery,
        has_region: impl Fn(&str) -> Option<bool>,
    ) -> Result<Page<Identity>, Error> {
        let limit = query.limit.map_or(usize::MAX, |limit| limit.get() as usize);
        let after = query.after.as_deref().map(Cursor::from_str).transpose()?;
        let after = after.as_ref().map(|cursor| (cursor.created, cursor.id.as_str()));
        let overview = self.store.overview().await?;
        let all = overview.whole(|unreadable| has_region(&unreadable.region).is_some())?;
        let rest = all[all.partition_point(|record| Some(record.order()) <= after)..].iter();
        let mut rest = rest.filter(|record| {
            caller.manages(record)
                && has_region(&record.region).is_some_and(|exists| query.matches(record, exists))
        });
        let items: Vec<_> =
            rest.by_ref().take(limit).map(|record| Identity::clone(record)).collect();
        let last = rest.next().and(items.last());
        Ok(Page {
            next: last.map(|last| Cursor { created: last.created, id: last.id.clone() }),
            items,
        })
    }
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
            let (nanoseconds, id) = text.split_once('_').filter(|it| is_plain_name(it.1))?;
            let created =
                Timestamp::from_nanosecond(nanoseconds.parse::<i64>().ok()?.into()).ok()?;
            Some(Self { created, id: id.to_owned() })
        };
        let fix = "after is not a place in the list; take it from the page before";
        parse().ok_or_else(|| Error::InvalidRequest(fix.to_owned()))
    }
}
