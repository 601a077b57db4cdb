//! Passing a caller's work on identities to the site that keeps them.
//!
//! Each call goes out once, with the caller's name and idempotency key, so a retry through any
//! replica of the hub meets the site's own exactly-once promise. A credential is pinned only while
//! its reply is.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use reqwest::header::LINK;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tokio::time::timeout;

use super::call::LISTING_MIB;
use crate::domain::access::Role;
use crate::domain::deletion::Report;
use crate::domain::peer::hub_id;
use crate::domain::text::is_plain_name;
use crate::identity::{self, AccessChange, Actor, Change, Page, Verdict};
use crate::peering::{Error, Peer, Peers};
use crate::ports::{SiteCall, SiteReply};
use crate::telemetry::traces;
use crate::wire::identity::{
    Credential, CredentialRequest, DeleteQuery, Identity, IdentityPatch, IdentityRequest, PageQuery,
};
use crate::wire::peer::OnBehalf;

/// A forced deletion waits for servers, after perhaps waiting its turn.
const CHANGE_TIMEOUT: Duration = Duration::from_mins(4);
const PIN_TIMEOUT: Duration = Duration::from_secs(10);

/// How many changes may wait for one site. Those that stop a leak have room of their own.
enum Lane {
    Usual = 256,
    Urgent = 320,
}

/// One caller's way to the identities of one peered region.
#[derive(Clone)]
pub struct Relay {
    peers: Arc<Peers>,
    peer: Arc<Peer>,
    /// The site's own ID.
    region: String,
    actor: Actor,
}

impl Peers {
    /// `None` for a region that is no peer's. One that is withdrawn still has its identities.
    pub fn relay(self: &Arc<Self>, actor: &Actor, id: &str) -> Option<Relay> {
        let (peer, region) = self.behind(&actor.caller, id).filter(|it| is_plain_name(it.1))?;
        Some(Relay { peers: self.clone(), peer, region: region.to_owned(), actor: actor.clone() })
    }
}

impl Relay {
    pub async fn create(
        self,
        request: IdentityRequest,
        key: Option<String>,
    ) -> Result<Identity, Error> {
        let mut call = self.check_offered().await.and_then(|()| self.call(Method::POST, &[]));
        if let Ok(call) = &mut call {
            self.peer.pinning.traffic.note_creation();
            call.body = Some(json!(request));
            call.headers.extend(key.map(|key| ("idempotency-key", key)));
        }
        self.issue("create", None, call).await
    }

    pub async fn rotate(self, id: &str, request: CredentialRequest) -> Result<Identity, Error> {
        let call = self.call(Method::POST, &[id, "credentials"]);
        self.issue("rotate", Some(id), call.map(|it| SiteCall { body: Some(json!(request)), ..it }))
            .await
    }

    pub async fn delete(self, id: &str, query: DeleteQuery) -> Result<Report, Error> {
        let DeleteQuery { force, purge, abandon, dry_run } = query;
        // Only what is set, so that a site which lacks an option refuses just those who use it.
        let options = [("force", force), ("purge", purge), ("dryRun", dry_run)].into_iter();
        let options =
            options.filter(|(_, is_set)| *is_set).map(|(name, _)| (name, "true".to_owned()));
        let call = match self.call(Method::DELETE, &[id]) {
            Ok(_) if abandon => Err(Error::refused(403, identity::Error::AbandonForbidden)),
            call => {
                call.map(|it| SiteCall { query: options.collect(), limit_mib: LISTING_MIB, ..it })
            }
        };
        if dry_run {
            return self.send(SiteCall { timeout: CHANGE_TIMEOUT, ..call? }).await?.parse();
        }
        let change = self.change(query.consent().action(), Some(id));
        self.audited(change, call, Lane::Usual, |_, reply, change| {
            change.report = reply.parse()?;
            Ok(change.report.clone())
        })
        .await
    }

    pub async fn revoke(self, id: &str, credential: &str) -> Result<(), Error> {
        let (call, change) = (
            self.call(Method::DELETE, &[id, "credentials", credential]),
            self.change("revoke", Some(id)),
        );
        // An unknown ID is not logged: it may be a secret pasted in the wrong place.
        let credential = credential.to_owned();
        self.audited(change, call, Lane::Urgent, |_, reply, change| {
            change.credential = Some(credential);
            reply.parse::<IgnoredAny>().map(drop)
        })
        .await
    }

    /// A revocation here is of every credential.
    pub async fn change_access(self, id: &str, asked: &AccessChange) -> Result<Identity, Error> {
        let call = match asked {
            AccessChange::Suspend => self.call(Method::POST, &[id, "suspend"]),
            AccessChange::Resume => self.call(Method::POST, &[id, "resume"]),
            AccessChange::Revoke(_) => self.call(Method::DELETE, &[id, "credentials"]),
        };
        let change = self.change(asked.action(), Some(id));
        self.audited(change, call, Lane::Urgent, |this, reply, _| this.adopt(reply.parse()?)).await
    }

    pub async fn update(self, id: &str, patch: IdentityPatch) -> Result<Identity, Error> {
        let call =
            self.call(Method::PATCH, &[id]).map(|it| SiteCall { body: Some(json!(patch)), ..it });
        let change = self.change("update", Some(id));
        self.audited(change, call, Lane::Usual, |this, reply, _| this.adopt(reply.parse()?)).await
    }

    pub async fn get(&self, id: &str) -> Result<Identity, Error> {
        self.adopt(self.read(&[id]).await?)
    }

    pub async fn credentials(&self, id: &str) -> Result<Vec<Credential>, Error> {
        self.read(&[id, "credentials"]).await
    }

    pub async fn page(
        &self,
        PageQuery { limit, after }: &PageQuery,
    ) -> Result<Page<Identity>, Error> {
        let query = [("limit", limit.map(|it| it.to_string())), ("after", after.clone())];
        let query = query.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let reply = self
            .send(SiteCall { query, limit_mib: LISTING_MIB, ..self.call(Method::GET, &[])? })
            .await?;
        let next = reply
            .header(LINK)
            .and_then(|link| link.split_once("after=")?.1.split_once('>')?.0.parse().ok());
        let items = reply.parse::<Vec<Identity>>()?.into_iter().map(|it| self.adopt(it));
        Ok(Page { items: items.collect::<Result<_, _>>()?, next })
    }

    fn hub_id(&self) -> String {
        hub_id(&self.peer.declaration.name, &self.region)
    }

    /// Nothing is made until the Peer is pinned, which takes a moment once it is established.
    async fn wait_for_pin(&self) -> Result<(), Error> {
        let is_pinned =
            |peer: Arc<Peer>| peer.is_active() && peer.declaration.pinned == self.peer.pinning.site;
        let changes = self.peers.changes();
        let wait = async {
            while !self.peers.get(&self.peer.declaration.name).is_some_and(is_pinned) {
                changes.next().await;
            }
        };
        let unpinned =
            |_| Error::refused(503, "the peering is not recorded yet; try again shortly");
        timeout(PIN_TIMEOUT, wait).await.map_err(unpinned)
    }

    async fn check_offered(&self) -> Result<(), Error> {
        let name = &self.peer.declaration.name;
        match (self.peers.catalog.get(&self.hub_id()), self.peer.outage()) {
            (Some(_), _) if self.peer.is_active() => self.wait_for_pin().await,
            (_, Some(outage)) => Err(outage),
            _ if self.peer.is_active() => Err(Error::refused(
                404,
                format!("no such region; the peer {name} does not offer it"),
            )),
            _ => Err(Error::refused(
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
            Some(0) => return Err(Error::refused(404, identity::Error::UnknownIdentity)),
            Some(_) => return Err(Error::refused(404, identity::Error::UnknownCredential)),
            None => {}
        }
        let Actor { caller, request_id } = &self.actor;
        let caller = OnBehalf { name: caller.name.clone(), is_admin: caller.holds(Role::Admin) };
        let headers =
            vec![(OnBehalf::HEADER, caller.to_header()), ("x-request-id", request_id.clone())];
        Ok(SiteCall {
            headers,
            ..SiteCall::new(method, &[&["regions", &self.region, "identities"], path].concat())
        })
    }

    async fn read<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Error> {
        self.send(self.call(Method::GET, path)?).await?.parse()
    }

    async fn send(&self, call: SiteCall) -> Result<SiteReply, Error> {
        let (transport, name) = (self.peer.verified_transport()?, &self.peer.declaration.name);
        call.send(transport).await.map_err(|error| match error.status() {
            // These are about the hub, and the caller would take them to be about itself.
            Some(401 | 403) => {
                self.peer.pull_soon.notify_one();
                Error::refused(
                    502,
                    format!("the site of the peer {name} refuses this hub: {error}"),
                )
            }
            Some(400 | 404 | 409 | 413 | 429 | 502 | 503) | None => error,
            Some(status) => Error::refused(502, format!("the site answered {status}: {error}")),
        })
    }

    /// An identity in the hub's terms. What is not the caller's is never passed on.
    fn adopt(&self, mut identity: Identity) -> Result<Identity, Error> {
        let caller = &self.actor.caller;
        let is_callers = caller.holds(Role::Admin) || identity.spec.owner == caller.name;
        if !is_callers || !is_plain_name(&identity.metadata.id) {
            return Err(Error::InvalidReply(
                "an identity has the wrong owner, or a bad ID".to_owned(),
            ));
        }
        (identity.spec.region_id, identity.spec.peer) = (self.hub_id(), None);
        Ok(identity)
    }

    fn change(&self, action: &'static str, id: Option<&str>) -> Change {
        Change {
            site: Some(self.peer.declaration.name.clone()),
            ..Change::new(action, &self.hub_id(), id)
        }
    }

    async fn issue(
        self,
        action: &'static str,
        id: Option<&str>,
        call: Result<SiteCall, Error>,
    ) -> Result<Identity, Error> {
        let change = self.change(action, id);
        self.audited(change, call, Lane::Usual, |this, reply, change| {
            let identity = this.adopt(reply.parse()?)?;
            change.identity = Some(identity.metadata.id.clone());
            change.credential =
                identity.spec.openstack.credential_id.clone().filter(|id| is_plain_name(id));
            Ok(identity)
        })
        .await
    }

    /// In a task of its own, so that it is audited even if the caller hangs up.
    async fn audited<T: Send + 'static>(
        self,
        mut change: Change,
        call: Result<SiteCall, Error>,
        lane: Lane,
        read: impl FnOnce(&Self, SiteReply, &mut Change) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let changes = self.peer.pinning.traffic.under_way.clone();
        let busy = || Error::refused(503, "too many changes wait for this site; try again shortly");
        let call =
            call.and_then(|call| (changes.len() < lane as usize).then_some(call).ok_or_else(busy));
        let work = async move {
            let reply = async { self.send(SiteCall { timeout: CHANGE_TIMEOUT, ..call? }).await };
            let outcome = reply.await.and_then(|reply| read(&self, reply, &mut change));
            let verdict = match outcome.as_ref().map_err(Error::status) {
                Ok(_) => Verdict::Success,
                Err(Some(..500)) => Verdict::Refused,
                Err(_) => Verdict::Failure,
            };
            change.record(&self.peers.metrics, &self.actor, verdict, outcome.as_ref().err());
            // The count of identities has changed, or the offer has.
            self.peer.pull_soon.notify_one();
            outcome
        };
        let outcome = changes.spawn(traces::carry(work)).await;
        outcome.unwrap_or_else(|_| Err(Error::refused(500, identity::Error::Crashed)))
    }
}
