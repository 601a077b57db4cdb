//! One service in one region, as a [`Kind`](super::Kind) calls it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::OnceCell;
use tokio::time::Instant;
use url::Url;

use crate::provider::openstack::client::call::{Call, Error, Service, Tolerate};
use crate::provider::openstack::client::session::Session;

/// For one resource. A deletion that takes longer is resumed later.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

type Listed = Result<Vec<Value>, Error>;

pub struct ProjectApi<'a> {
    pub session: &'a Session,
    pub service: Service,
    pub region: String,
    pub endpoint: Url,
    pub domain_id: &'a str,
    pub project_id: &'a str,
    /// By URL. Several kinds may need the same list, and one survey reads it once.
    pub lists: Mutex<HashMap<Url, Arc<OnceCell<Listed>>>>,
}

/// A resource as its service describes it.
#[derive(Deserialize)]
pub struct Record {
    pub id: String,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl ProjectApi<'_> {
    pub fn get(&self, path: &[&str]) -> Call {
        self.service.get(path).at(&self.endpoint)
    }

    pub fn put(&self, path: &[&str], body: Value) -> Call {
        self.service.put(path, body).at(&self.endpoint)
    }

    /// Every action here does no more when it is repeated.
    pub fn action(&self, path: &[&str], body: Value) -> Call {
        self.service.post(&[path, &["action"]].concat(), body).at(&self.endpoint).repeatable()
    }

    pub fn delete(&self, path: &[&str]) -> Call {
        self.service.delete(path).at(&self.endpoint)
    }

    pub async fn list(&self, call: &Call, key: &str) -> Result<Vec<Record>, Error> {
        self.list_as(call, key).await
    }

    pub async fn list_as<T: DeserializeOwned>(
        &self,
        call: &Call,
        key: &str,
    ) -> Result<Vec<T>, Error> {
        let list = self.lists.lock().entry(call.url(&self.endpoint)).or_default().clone();
        let items = list.get_or_init(|| self.session.list(call, key)).await.clone()?;
        items.into_iter().map(|item| call.decode_value(item, key)).collect()
    }

    /// Lists only what the project owns: a token also sees what is shared, and an admin's sees all.
    pub async fn list_own(&self, call: Call, key: &str) -> Result<Vec<Record>, Error> {
        let mut records = self.list(&call.query("project_id", self.project_id), key).await?;
        records.retain(|record| self.owns(record));
        Ok(records)
    }

    pub fn owns(&self, record: &Record) -> bool {
        record.text("project_id") == self.project_id
    }

    /// Sends a step of a removal. A resource that is already gone needs none.
    pub async fn change(&self, call: &Call) -> Result<(), Error> {
        self.session.send(call).await.tolerate(404).map(drop)
    }

    /// Reads a resource until it is gone or `is_ready`, and returns it unless it is gone.
    pub async fn wait_for(
        &self,
        read: &Call,
        key: &str,
        is_ready: fn(&Record) -> bool,
    ) -> Result<Option<Record>, Error> {
        let started = Instant::now();
        loop {
            match self.session.fetch::<Record>(read, key).await.tolerate(404)? {
                Some(record) if !is_ready(&record) => {}
                settled => return Ok(settled),
            }
            if started.elapsed() > LONGEST_WAIT {
                return Err(read.unavailable(&format!("shows that the {key} is still busy")));
            }
            tokio::time::sleep((started.elapsed() / 4).max(Duration::from_millis(100))).await;
        }
    }

    pub async fn wait_until_gone(&self, read: &Call, key: &str) -> Result<(), Error> {
        self.wait_for(read, key, |_| false).await.map(drop)
    }
}

impl Record {
    /// For services that keep the ID or the name under another key.
    pub fn new(id: &str, name: &str) -> Self {
        Self { id: id.to_owned(), fields: Map::from_iter([("name".to_owned(), name.into())]) }
    }

    pub fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    /// Empty if it is not set.
    pub fn text(&self, name: &str) -> &str {
        self.field(name).as_str().unwrap_or_default()
    }

    /// The IDs in these fields, each of which holds one or a list.
    pub fn ids(&self, names: &[&str]) -> Vec<String> {
        let values = names.iter().flat_map(|name| match self.field(name) {
            Value::Array(all) => all.as_slice(),
            one => std::slice::from_ref(one),
        });
        values.filter_map(as_id).collect()
    }

    /// The IDs under `key` in a list of objects.
    pub fn ids_within(&self, list: &str, key: &str) -> Vec<String> {
        let objects = self.field(list).as_array().into_iter().flatten();
        objects.filter_map(|object| as_id(&object[key])).collect()
    }
}

fn as_id(value: &Value) -> Option<String> {
    value.as_str().filter(|id| !id.is_empty()).map(str::to_owned)
}
