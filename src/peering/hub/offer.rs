//! Pulling a site's offer, and checking it. What has not changed is not read again.
//!
//! Each region is read by itself, so one that fails, hangs or is too large costs only its own listings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use reqwest::Method;
use reqwest::header::ETAG;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::budget::Budget;
use super::call::Error;
use super::contents::{Contents, Reader};
use crate::domain::taint::MAX_TAINTS;
use crate::domain::text::{excerpt, is_plain_name};
use crate::ports::{SiteCall, Transport};
use crate::support::background::compute;
use crate::wire::peer::{Installation, OfferedRegion};

const MAX_REGIONS: usize = 256;
const INDEX_MIB: u32 = 4;
const CONCURRENT_REGIONS: usize = 4;
/// The regions get half of the Peer's `ttl`, so that the offer is renewed in time, and at most this.
const LONGEST_PULL: Duration = Duration::from_mins(1);
/// How long a region that is too large is left alone, if nothing about it is seen to change.
const OVERSIZE_PAUSE: Duration = Duration::from_mins(10);

/// What a site offers.
pub struct Offer {
    pub index: Arc<Index>,
    index_version: Option<String>,
    /// By the site's own ID.
    pub regions: BTreeMap<String, Pulled>,
}

pub struct Index {
    pub installation: Installation,
    /// Our user name at the site.
    pub user: String,
    pub regions: BTreeMap<String, OfferedRegion>,
    /// How many entries could not be used.
    pub passed_over: usize,
    pub identities: BTreeMap<String, u32>,
}

/// What came of reading one region. After a passing failure, it has both its last contents and the error.
#[derive(Clone, Default)]
pub struct Pulled {
    pub contents: Option<Contents>,
    pub error: Option<Error>,
    /// When it was last tried, if that failed.
    failed_at: Option<Instant>,
    oversize: Option<Oversize>,
}

/// The circumstances in which a region was found too large.
#[derive(Clone)]
struct Oversize {
    version: Option<String>,
    free: usize,
    until: Instant,
}

impl Offer {
    /// If not, another pull should come soon.
    pub fn is_whole(&self) -> bool {
        let is_current = |(id, pulled): (&String, &Pulled)| {
            let offered = self.index.regions.get(id);
            let is_listed = offered.is_some_and(|it| it.version.is_some() && !it.is_starting());
            is_listed && (pulled.error.is_none() || pulled.oversize.is_some())
        };
        self.regions.iter().all(is_current)
    }
}

/// One pull.
pub struct Pull {
    pub transport: Arc<dyn Transport>,
    pub budget: Arc<Budget>,
    pub hub: Installation,
    pub earlier: Option<Arc<Offer>>,
    /// Without them, it only counts the identities.
    pub wants_contents: bool,
    pub ttl: Duration,
}

impl Pull {
    pub async fn run(self) -> Result<Offer, Error> {
        let (index, index_version) = self.index().await?;
        let earlier = |id: &String| self.earlier.as_ref().and_then(|offer| offer.regions.get(id));
        let mut due: Vec<_> = index.regions.iter().filter(|_| self.wants_contents).collect();
        // Those that failed go last and take turns, so that they cannot use up the time of the others.
        due.sort_by_key(|(id, _)| earlier(id).and_then(|pulled| pulled.failed_at));
        let deadline = Instant::now() + LONGEST_PULL.min(self.ttl / 2);
        let reads: Vec<_> = due
            .into_iter()
            .map(|(id, offered)| {
                self.region(id, offered, earlier(id), deadline)
                    .map(|pulled| (id.clone(), pulled))
                    .boxed()
            })
            .collect();
        let mut regions: BTreeMap<_, _> =
            futures::stream::iter(reads).buffer_unordered(CONCURRENT_REGIONS).collect().await;

        let mut errors = regions.values().filter_map(|pulled| pulled.error.as_ref());
        if let Some(refusal) = errors.find(|error| error.status() == Some(401)) {
            return Err(refusal.clone());
        }
        // Old listings count until they are replaced, so a large change takes several pulls. Once
        // nothing more can be replaced, the rest must go to make space for their successors.
        let is_replaced = |(id, pulled): (&String, &Pulled)| {
            let before = earlier(id).and_then(|earlier| earlier.contents.as_ref());
            before.zip(pulled.contents.as_ref()).is_some_and(|(before, after)| {
                !Arc::ptr_eq(&before.snapshot.value, &after.snapshot.value)
            })
        };
        if !regions.iter().any(is_replaced) {
            let too_large = regions
                .values_mut()
                .filter(|pulled| matches!(pulled.error, Some(Error::TooLarge(_))));
            too_large.for_each(|pulled| pulled.contents = None);
        }
        for oversize in regions.values_mut().filter_map(|pulled| pulled.oversize.as_mut()) {
            oversize.free = oversize.free.min(self.budget.free());
        }
        Ok(Offer { index, index_version, regions })
    }

    async fn index(&self) -> Result<(Arc<Index>, Option<String>), Error> {
        let mut call = SiteCall { limit_mib: INDEX_MIB, ..SiteCall::new(Method::GET, &["offer"]) };
        call.headers.push((Installation::HEADER, self.hub.to_header()));
        let earlier = self.earlier.as_deref();
        call.headers.extend(
            earlier.and_then(|offer| Some(("if-none-match", offer.index_version.clone()?))),
        );
        let reply = call.send(&*self.transport).await?;
        if let Some(unchanged) = earlier.filter(|_| reply.status == 304) {
            return Ok((unchanged.index.clone(), unchanged.index_version.clone()));
        }
        let version = reply.header(ETAG).map(str::to_owned);
        Ok((Arc::new(compute(move || Index::check(reply.parse()?)).await?), version))
    }

    async fn region(
        &self,
        id: &str,
        offered: &OfferedRegion,
        earlier: Option<&Pulled>,
        deadline: Instant,
    ) -> Pulled {
        let is_still_too_large = |Oversize { version, free, until }: &Oversize| {
            // The margin is for the other regions' capacity, whose size wavers.
            *version == offered.version
                && self.budget.free() < free + (1 << 20)
                && Instant::now() < *until
        };
        if let Some(refused) =
            earlier.filter(|pulled| pulled.oversize.as_ref().is_some_and(is_still_too_large))
        {
            return refused.clone();
        }
        let failed_before = earlier.and_then(|pulled| pulled.failed_at);
        let earlier = earlier.and_then(|pulled| pulled.contents.as_ref());
        let last_good = earlier.filter(|contents| contents.confirmed.elapsed() < self.ttl).cloned();
        if offered.version.is_none() {
            // A site that is only starting has withdrawn nothing.
            let contents = last_good.filter(|_| offered.is_starting());
            return Pulled { contents, ..Pulled::default() };
        }
        let late = || Error::Unreachable("did not send this region in time".to_owned());
        if Instant::now() >= deadline {
            return Pulled {
                contents: last_good,
                error: Some(late()),
                failed_at: failed_before,
                oversize: None,
            };
        }
        let read = Reader::new(&*self.transport, &self.budget, id, offered).read(earlier);
        let error = match timeout_at(deadline, read).await {
            Ok(Ok(contents)) => return Pulled { contents: Some(contents), ..Pulled::default() },
            Ok(Err(error)) => error,
            Err(_) => late(),
        };
        let is_too_large = matches!(error, Error::TooLarge(_));
        let may_pass = is_too_large || matches!(error, Error::Unreachable(_));
        // How much is free is filled in once the other regions have been read.
        let oversize = Oversize {
            version: offered.version.clone(),
            free: usize::MAX,
            until: Instant::now() + OVERSIZE_PAUSE,
        };
        Pulled {
            contents: last_good.filter(|_| may_pass),
            error: Some(error),
            failed_at: Some(Instant::now()),
            oversize: (is_too_large && earlier.is_none()).then_some(oversize),
        }
    }
}

/// The offer, with each region left unread, so that one which a newer site describes in new terms
/// hides only itself.
#[derive(Deserialize)]
struct RawIndex {
    installation: Installation,
    peer: String,
    regions: Vec<Box<RawValue>>,
    identities: BTreeMap<String, u32>,
}

impl Index {
    fn check(
        RawIndex { installation, peer, regions: raw, identities }: RawIndex,
    ) -> Result<Self, Error> {
        if raw.len().max(identities.len()) > MAX_REGIONS {
            return Err(Error::InvalidReply(format!("it has over {MAX_REGIONS} regions")));
        }
        if !installation.is_well_formed() || !identities.keys().all(|id| is_plain_name(id)) {
            return Err(Error::InvalidReply("a name in it is not valid".to_owned()));
        }
        let is_usable = |OfferedRegion { region, .. }: &OfferedRegion| {
            // One more taint is that of a region which is not ready.
            is_plain_name(&region.metadata.id)
                && region.spec.origin.is_none()
                && region.status.taints.len() <= MAX_TAINTS + 1
        };
        let regions =
            raw.iter().filter_map(|it| serde_json::from_str(it.get()).ok()).filter(is_usable);
        let regions: BTreeMap<_, _> =
            regions.map(|it| (it.region.metadata.id.clone(), it)).collect();
        Ok(Self {
            installation,
            user: excerpt(&peer),
            passed_over: raw.len() - regions.len(),
            regions,
            identities,
        })
    }
}
