//! [`ServerRecords`] from Nova.
//!
//! Under the stock policy only a token for a project can read its usage. So the account keeps the
//! role `reader` on each, and a session there, unless an override lets its own token read them all.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::keystone::Keystone;
use super::project_access::Access;
use crate::domain::units::{earlier, later};
use crate::domain::usage::{Action, OVERLAP, Sighting};
use crate::ports::{CloudError, ServerRecords};
use crate::provider::openstack::client::call::{Call, Error, Service, Tolerate, parse_time};
use crate::provider::openstack::client::session::Session;

const MAX_PAGES: usize = 100;
/// How long a refusal of the account's own token is remembered.
const REFUSAL_KEPT: Duration = Duration::from_hours(1);
/// A session that has not been used for this long is of a project that is gone.
const SESSION_KEPT: Duration = Duration::from_hours(2);
const NEEDS_POLICY: &str =
    "Nova's policy rule os_compute_api:os-simple-tenant-usage:show must allow a project's reader";

/// The account's ways into the projects of one domain.
pub struct Readers {
    keystone: Keystone,
    home: Arc<Session>,
    home_refused: Mutex<Option<Instant>>,
    /// By project, each with when it was last used.
    sessions: Mutex<HashMap<String, (Arc<Session>, Instant)>>,
}

pub struct NovaRecords {
    pub project_id: String,
    pub way: Way,
}

pub enum Way {
    Inside(Arc<Session>),
    Readers(Arc<Readers>),
}

#[derive(Deserialize)]
struct ServerUsage {
    instance_id: String,
    flavor: String,
    state: String,
    started_at: String,
    ended_at: Option<String>,
}

impl Readers {
    pub fn new(keystone: Keystone, home: Arc<Session>) -> Self {
        Self { keystone, home, home_refused: Mutex::default(), sessions: Mutex::default() }
    }

    async fn enter(&self, project_id: &str) -> Result<Arc<Session>, Error> {
        if let Some((session, used)) = self.sessions.lock().get_mut(project_id) {
            *used = Instant::now();
            return Ok(session.clone());
        }
        let session = Access::with_role(&self.keystone, project_id, "reader").await?.session;
        let mut sessions = self.sessions.lock();
        if sessions.len() == sessions.capacity() {
            sessions.retain(|_, (_, used)| used.elapsed() < SESSION_KEPT);
        }
        sessions.insert(project_id.to_owned(), (session.clone(), Instant::now()));
        Ok(session)
    }
}

impl NovaRecords {
    async fn inside(&self) -> Result<Arc<Session>, Error> {
        match &self.way {
            Way::Inside(session) => Ok(session.clone()),
            Way::Readers(readers) => readers.enter(&self.project_id).await,
        }
    }

    async fn list_as(&self, session: &Session, since: Timestamp) -> Result<Vec<Sighting>, Error> {
        let token = session.token().await?;
        let own = token.catalog.region(session.address())?.unwrap_or_default();
        let mut sightings = Vec::new();
        for (region, endpoint) in token.catalog.everywhere(Service::Nova, session.address())? {
            // Nova cuts the end to its own time.
            let call =
                Service::Nova.get(&["os-simple-tenant-usage", &self.project_id]).at(&endpoint);
            let call = call
                .query("start", &plain(since))
                .query("end", &plain(later(Timestamp::now(), OVERLAP)));
            for server in read_pages(session, &call).await? {
                let time = |text: &str| {
                    parse_time(text)
                        .ok_or_else(|| call.unavailable("gave a time that cannot be read"))
                };
                sightings.push(Sighting {
                    id: server.instance_id,
                    elsewhere: (region != own).then(|| region.clone()),
                    flavor: server.flavor,
                    launched: time(&server.started_at)?,
                    ended: server.ended_at.as_deref().map(time).transpose()?,
                    is_offloaded: server.state == "shelved_offloaded",
                });
            }
        }
        Ok(sightings)
    }

    /// A session in the project, and `call` aimed at the Nova that has `server`.
    async fn aim(&self, call: Call, server: &Sighting) -> Result<(Arc<Session>, Call), Error> {
        let session = self.inside().await?;
        let novas = session.token().await?.catalog.everywhere(Service::Nova, session.address())?;
        let other = novas.iter().find(|(region, _)| server.elsewhere.as_ref() == Some(region));
        Ok((session, other.into_iter().fold(call, |call, (_, endpoint)| call.at(endpoint))))
    }
}

#[async_trait]
impl ServerRecords for NovaRecords {
    async fn list(&self, since: Timestamp) -> Result<Vec<Sighting>, CloudError> {
        if let Way::Readers(readers) = &self.way
            && readers.home_refused.lock().is_none_or(|time| time.elapsed() > REFUSAL_KEPT)
        {
            match self.list_as(&readers.home, since).await.tolerate(403)? {
                Some(sightings) => return Ok(sightings),
                None => *readers.home_refused.lock() = Some(Instant::now()),
            }
        }
        let outcome = self.list_as(&*self.inside().await?, since).await;
        // Someone may have taken the role away, so the next reading grants it again.
        if let (Way::Readers(readers), Err(_)) = (&self.way, &outcome) {
            readers.sessions.lock().remove(&self.project_id);
        }
        Ok(outcome.map_err(|error| error.advise(403, NEEDS_POLICY))?)
    }

    async fn is_settled(&self) -> Result<bool, CloudError> {
        let session = self.inside().await?;
        let is_busy = |server: &Value| {
            server["status"] == "BUILD"
                || server["OS-EXT-STS:task_state"].as_str().is_some_and(|it| it != "deleting")
        };
        for (_, endpoint) in
            session.token().await?.catalog.everywhere(Service::Nova, session.address())?
        {
            let call = Service::Nova.get(&["servers", "detail"]).at(&endpoint);
            if session.list::<Value>(&call, "servers").await?.iter().any(is_busy) {
                return Ok(false);
            }
        }
        // The usage records leave out a server that was launched within the present second.
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(true)
    }

    async fn actions(&self, server: &Sighting) -> Result<Vec<Action>, CloudError> {
        #[derive(Deserialize)]
        struct Logged {
            action: String,
            start_time: String,
            updated_at: Option<String>,
            /// Only one that failed has any.
            message: Option<String>,
        }

        let call = Service::Nova.get(&["servers", &server.id, "os-instance-actions"]);
        let (session, call) = self.aim(call, server).await?;
        let log: Option<Vec<Logged>> =
            session.fetch(&call, "instanceActions").await.tolerate(404)?;
        let action = |logged: Logged| {
            let started = parse_time(&logged.start_time)
                .filter(|_| logged.message.is_none_or(|it| it.is_empty()))?;
            let finished = logged.updated_at.as_deref().and_then(parse_time).unwrap_or(started);
            Some(Action { name: logged.action, started, finished })
        };
        Ok(log.into_iter().flatten().filter_map(action).collect())
    }

    async fn extra_specs(
        &self,
        server: &Sighting,
    ) -> Result<Option<BTreeMap<String, String>>, CloudError> {
        let specs = |server: &Value| BTreeMap::deserialize(&server["flavor"]["extra_specs"]).ok();
        let (session, call) = self.aim(Service::Nova.get(&["servers", &server.id]), server).await?;
        if let Some(shown) = session.fetch::<Value>(&call, "server").await.tolerate(404)? {
            return Ok(specs(&shown));
        }
        // A deleted server shows only among the recent changes.
        let since = plain(earlier(server.ended.unwrap_or(server.launched), OVERLAP));
        let call = Service::Nova.get(&["servers", "detail"]).query("changes-since", &since);
        let (session, call) = self.aim(call, server).await?;
        let changed: Vec<Value> = session.list(&call, "servers").await?;
        Ok(changed.iter().find(|it| it["id"] == *server.id).and_then(specs))
    }
}

/// The list is inside the reply's object, unlike any other of Nova's.
async fn read_pages(session: &Session, first: &Call) -> Result<Vec<ServerUsage>, Error> {
    #[derive(Deserialize)]
    struct Page {
        #[serde(default)]
        server_usages: Vec<ServerUsage>,
    }

    let (mut servers, mut call) = (Vec::new(), first.clone());
    for _ in 0..MAX_PAGES {
        let mut reply = call.json(&session.send(&call).await?)?;
        let has_next =
            reply["tenant_usage_links"].as_array().is_some_and(|links| !links.is_empty());
        let usage = reply.get_mut("tenant_usage").map(Value::take).unwrap_or_default();
        let Page { server_usages } = call.decode_value(usage, "tenant_usage")?;
        let marker = server_usages.last().filter(|_| has_next).map(|last| last.instance_id.clone());
        servers.extend(server_usages);
        match marker {
            Some(marker) => call = first.clone().query("marker", &marker),
            None => return Ok(servers),
        }
    }
    Err(first.unavailable(&format!("lists over {MAX_PAGES} pages")))
}

fn plain(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S").to_string()
}
