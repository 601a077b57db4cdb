//! Passing a caller's work on identities to the site that keeps them.
//!
//! Each call goes out once, with the caller's name and idempotency key, so a retry through any
//! replica of the hub meets the site's own exactly-once promise. A credential is pinned only while
//! its reply is.

mod limits;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use reqwest::header::LINK;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::timeout;
use url::form_urlencoded;

use self::limits::Addition;
use super::site_call::{self, adopt, on_behalf_of, send_change};
use super::{Error, IdentityApi, Regions};
use crate::domain::deletion::Report;
use crate::domain::peer::hub_id;
use crate::domain::text::is_plain_name;
use crate::identity::{self, AccessChange, Actor, Change, Cursor, Lane, Page, Verdict};
use crate::peering::hub::call::LISTING_MIB;
use crate::peering::{Error as SiteError, Peer};
use crate::ports::{SiteCall, SiteReply};
use crate::telemetry::traces;
use crate::wire::identity::{
    Credential, CredentialRequest, DeleteQuery, Identity, IdentityPatch, IdentityRequest, PageQuery,
};

/// A forced deletion waits for servers, after perhaps waiting its turn.
const CHANGE_TIMEOUT: Duration = Duration::from_mins(4);
const PIN_TIMEOUT: Duration = Duration::from_secs(10);

/// How many changes may wait for one site.
const CHANGES_PER_SITE: usize = 256;
/// This many more are kept for those that stop a leak.
const ACCESS_CHANGES_PER_SITE: usize = 64;

/// The identities of a region that a peer serves.
#[derive(Clone)]
pub struct Relay {
    pub regions: Arc<Regions>,
    pub peer: Arc<Peer>,
    /// The site's own ID for it.
    pub region: String,
    pub actor: Actor,
}

#[async_trait]
impl IdentityApi for Relay {
    async fn create(
        &self,
        mut request: IdentityRequest,
        idempotency_key: Option<String>,
    ) -> Result<Identity, Error> {
        let offered = self.check_offered().await.map_err(Error::Site);
        let mut call = offered.and_then(|()| self.call(Method::POST, &[]));
        let addition = self.settle_creation(&mut request, idempotency_key.as_deref());
        if let Ok(call) = &mut call {
            self.peer.pinning.traffic.note_creation();
            call.body = Some(json!(request));
            call.headers.extend(idempotency_key.map(|key| ("idempotency-key", key)));
        }
        self.issue("create", None, call.and_then(|call| Ok((call, addition?)))).await
    }

    async fn list(&self, query: &PageQuery) -> Result<Page<Identity>, Error> {
        let call = SiteCall {
            query: query.pairs(),
            limit_mib: LISTING_MIB,
            ..self.call(Method::GET, &[])?
        };
        let reply = self.read(call).await?;
        let items =
            reply.parse::<Vec<Identity>>()?.into_iter().map(|identity| self.adopt(identity));
        Ok(Page {
            items: items.collect::<Result<_, _>>()?,
            next: reply.header(LINK).and_then(next_page),
        })
    }

    async fn get(&self, id: &str) -> Result<Identity, Error> {
        Ok(self.adopt(self.read(self.call(Method::GET, &[id])?).await?.parse()?)?)
    }

    async fn update(&self, id: &str, mut patch: IdentityPatch) -> Result<Identity, Error> {
        let call = self.settle_change(id, &mut patch).await.and_then(|addition| {
            Ok((
                SiteCall { body: Some(json!(patch)), ..self.call(Method::PATCH, &[id])? },
                addition,
            ))
        });
        let change = self.change("update", Some(id));
        self.within_limits(change, call, Lane::Change, |this, reply, _| this.adopt(reply.parse()?))
            .await
    }

    async fn delete(&self, id: &str, query: DeleteQuery) -> Result<Report, Error> {
        let DeleteQuery { force, purge, abandon, dry_run } = query;
        let options = [("force", force), ("purge", purge), ("dryRun", dry_run)].into_iter();
        let options =
            options.filter(|(_, is_set)| *is_set).map(|(name, _)| (name, "true".to_owned()));
        let call = match self.call(Method::DELETE, &[id]) {
            Ok(_) if abandon => Err(identity::Error::ABANDON_FORBIDDEN.into()),
            call => call.map(|call| SiteCall {
                query: options.collect(),
                limit_mib: LISTING_MIB,
                ..call
            }),
        };
        if dry_run {
            return Ok(self.read(SiteCall { timeout: CHANGE_TIMEOUT, ..call? }).await?.parse()?);
        }
        let change = self.change(query.consent().action(), Some(id));
        self.audited(change, call, Lane::Change, |_, reply, change| {
            change.report = reply.parse()?;
            Ok(change.report.clone())
        })
        .await
    }

    async fn release(&self, id: &str) -> Result<Identity, Error> {
        let refused = Err(identity::Error::RELEASE_FORBIDDEN.into());
        let change = self.change("release", Some(id));
        self.audited(change, refused, Lane::Change, |this, reply, _| this.adopt(reply.parse()?))
            .await
    }

    async fn issue_credential(
        &self,
        id: &str,
        request: CredentialRequest,
    ) -> Result<Identity, Error> {
        let call = self.call(Method::POST, &[id, "credentials"]);
        let call =
            call.map(|call| (SiteCall { body: Some(json!(request)), ..call }, Addition::default()));
        self.issue("rotate", Some(id), call).await
    }

    async fn credentials(&self, id: &str) -> Result<Vec<Credential>, Error> {
        Ok(self.read(self.call(Method::GET, &[id, "credentials"])?).await?.parse()?)
    }

    async fn revoke_credential(&self, id: &str, credential: &str) -> Result<(), Error> {
        let call = self.call(Method::DELETE, &[id, "credentials", credential]);
        // An unknown ID is not logged: it may be a secret pasted in the wrong place.
        let credential = credential.to_owned();
        self.audited(self.change("revoke", Some(id)), call, Lane::Access, |_, reply, change| {
            change.credential = Some(credential);
            reply.parse::<IgnoredAny>().map(drop)
        })
        .await
    }

    async fn change_access(&self, id: &str, asked: AccessChange) -> Result<Identity, Error> {
        let call = match asked {
            AccessChange::Suspend => self.call(Method::POST, &[id, "suspend"]),
            AccessChange::Resume => self.call(Method::POST, &[id, "resume"]),
            AccessChange::Revoke(_) => self.call(Method::DELETE, &[id, "credentials"]),
        };
        let change = self.change(asked.action(), Some(id));
        self.audited(change, call, Lane::Access, |this, reply, _| this.adopt(reply.parse()?)).await
    }
}

/// Where the next page starts, from a site's `Link: <?limit=…&after=…>; rel="next"`.
fn next_page(link: &str) -> Option<Cursor> {
    let (query, _) = link.split_once('?')?.1.split_once('>')?;
    form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "after")?.1.parse().ok()
}

impl Relay {
    fn hub_id(&self) -> String {
        hub_id(&self.peer.declaration.name, &self.region)
    }

    /// Nothing is made until the Peer is pinned, which takes a moment once it is established.
    async fn wait_for_pin(&self) -> Result<(), SiteError> {
        let is_pinned =
            |peer: Arc<Peer>| peer.is_active() && peer.declaration.pinned == self.peer.pinning.site;
        let changes = self.regions.peers.changes();
        let wait = async {
            while !self.regions.peers.get(&self.peer.declaration.name).is_some_and(is_pinned) {
                changes.next().await;
            }
        };
        let unpinned =
            |_| SiteError::refused(503, "the peering is not recorded yet; try again shortly");
        timeout(PIN_TIMEOUT, wait).await.map_err(unpinned)
    }

    async fn check_offered(&self) -> Result<(), SiteError> {
        let name = &self.peer.declaration.name;
        match (self.regions.catalog.get(&self.hub_id()), self.peer.outage()) {
            (Some(_), _) if self.peer.is_active() => self.wait_for_pin().await,
            (_, Some(outage)) => Err(outage),
            _ if self.peer.is_active() => Err(SiteError::refused(
                404,
                format!("no such region; the peer {name} does not offer it"),
            )),
            _ => Err(SiteError::refused(
                409,
                format!("the peer {name} is disconnecting; use another region"),
            )),
        }
    }

    /// A call under the region's identities. An ID that could lead to another route is unknown.
    fn call(&self, method: Method, path: &[&str]) -> Result<SiteCall, Error> {
        let is_id =
            |it: &&str| it.starts_with(|c: char| c.is_ascii_alphanumeric()) && it.len() <= 255;
        match path.iter().position(|segment| !is_id(segment)) {
            Some(0) => return Err(identity::Error::UnknownIdentity.into()),
            Some(_) => return Err(identity::Error::UnknownCredential.into()),
            None => {}
        }
        let headers = on_behalf_of(&self.actor);
        Ok(SiteCall {
            headers,
            ..SiteCall::new(method, &[&["regions", &self.region, "identities"], path].concat())
        })
    }

    async fn read(&self, call: SiteCall) -> Result<SiteReply, Error> {
        let _ticket = self.regions.admit_read(&self.actor.caller, &self.hub_id())?;
        Ok(site_call::read(&self.peer, &self.actor.caller, call).await?)
    }

    fn adopt(&self, identity: Identity) -> Result<Identity, SiteError> {
        adopt(&self.actor.caller, self.hub_id(), identity)
    }

    fn change(&self, action: &'static str, id: Option<&str>) -> Change {
        Change {
            site: Some(self.peer.declaration.name.clone()),
            ..Change::new(action, &self.hub_id(), id)
        }
    }

    async fn issue(
        &self,
        action: &'static str,
        id: Option<&str>,
        call: Result<(SiteCall, Addition), Error>,
    ) -> Result<Identity, Error> {
        let change = self.change(action, id);
        self.within_limits(change, call, Lane::Change, |this, reply, change| {
            let identity = this.adopt(reply.parse()?)?;
            change.identity = Some(identity.metadata.id.clone());
            change.credential =
                identity.spec.openstack.credential_id.clone().filter(|id| is_plain_name(id));
            Ok(identity)
        })
        .await
    }

    /// For a call that adds nothing to any organization.
    async fn audited<T: Send + 'static>(
        &self,
        change: Change,
        call: Result<SiteCall, Error>,
        lane: Lane,
        read: impl FnOnce(&Self, SiteReply, &mut Change) -> Result<T, SiteError> + Send + 'static,
    ) -> Result<T, Error> {
        self.within_limits(change, call.map(|call| (call, Addition::default())), lane, read).await
    }

    /// In a task of its own, so that it is audited even if the caller hangs up.
    async fn within_limits<T: Send + 'static>(
        &self,
        mut change: Change,
        call: Result<(SiteCall, Addition), Error>,
        lane: Lane,
        read: impl FnOnce(&Self, SiteReply, &mut Change) -> Result<T, SiteError> + Send + 'static,
    ) -> Result<T, Error> {
        let changes = self.peer.pinning.traffic.under_way.clone();
        let bound =
            CHANGES_PER_SITE + if lane == Lane::Access { ACCESS_CHANGES_PER_SITE } else { 0 };
        let ticket =
            self.regions.identities.admission.enter(lane, &self.actor.caller, &self.hub_id());
        let call = match &ticket {
            Err(overload) => Err(identity::Error::from(overload.clone()).into()),
            Ok(_) if changes.len() >= bound => Err(SiteError::refused(
                503,
                "too many changes wait for this site; try again shortly",
            )
            .into()),
            Ok(_) => call,
        };
        let this = self.clone();
        let work = async move {
            let _ticket = ticket;
            let reply = async {
                let (call, Addition { organization, limits, wanted }) = call?;
                let send = send_change(&this.peer, SiteCall { timeout: CHANGE_TIMEOUT, ..call });
                let sent = this.regions.identities.within_limits(
                    organization.as_deref(),
                    &limits,
                    &wanted,
                    send,
                );
                Ok::<_, Error>(sent.await??)
            };
            let outcome = reply.await.and_then(|reply| Ok(read(&this, reply, &mut change)?));
            let verdict = Verdict::of(outcome.as_ref().err(), Error::is_failure);
            change.record(&this.regions.metrics, &this.actor, verdict, outcome.as_ref().err());
            // The count of identities has changed, or the offer has.
            this.peer.pull_soon.notify_one();
            outcome
        };
        let outcome = changes.spawn(traces::carry(work)).await;
        outcome.map_err(|_| identity::Error::Crashed)?
    }
}
